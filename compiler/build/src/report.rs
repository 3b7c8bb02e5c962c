//! Adds to the passes' report what only a front end knows: the copies in the host's loops.

use halocline_bundle::{KeepingLoop, Module, RepeatedCopy};
use halocline_passes::{RegionReport, Remark, Report, Topic};

/// Puts one entry for each loop in the place of those for the constructs that it uses.
pub fn explain_keeping(modules: &[Module], report: &mut Report) {
    report.regions.retain(|region| region.directive != Module::KEEP);
    for KeepingLoop { at, function, arrays, releases } in
        modules.iter().flat_map(|it| it.keeping_loops.clone())
    {
        let names: Vec<String> = arrays.iter().map(|name| format!("`{name}`")).collect();
        let kept = format!(
            "keeps {} on the device until the loop ends or the host needs them",
            names.join(", ")
        );
        let mut remarks = vec![Remark::new(&at, Topic::Data, kept)];
        let why = "copies them back first, since this host code may use any of them";
        remarks.extend(releases.iter().map(|at| Remark::new(at, Topic::Data, why)));
        report.add(RegionReport { at, function, directive: "host loop".into(), remarks });
    }
}

pub fn warn_of_repeated_copies(modules: &[Module], report: &mut Report) {
    for RepeatedCopy { at, in_loop, arrays } in modules.iter().flat_map(|it| &it.repeated_copies) {
        let Some(region) = report.regions.iter().find(|region| region.at == *at) else { continue };
        let names = arrays.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
        let text = format!(
            "warning: copies {names} in every pass of the loop at {in_loop}; \
             steps are fused only between copies"
        );
        report.add(RegionReport {
            remarks: vec![Remark::new(at, Topic::Warning, text)],
            ..region.clone()
        });
    }
}
