//! Every pass, in order.

use halocline_ir::{Construct, Diagnostic, Program, Unit, validate, validate_unit};

use crate::check_pointers::check_pointers;
use crate::contract::contract;
use crate::follow_rows::follow_rows;
use crate::gather_updates::gather_updates;
use crate::grid::unfold_grids;
use crate::inline::{Routines, inline};
use crate::log_prints::log_prints;
use crate::narrow::narrow;
use crate::privatise::privatise;
use crate::prune::prune;
use crate::scalarise::scalarise;
use crate::size_locals::size_locals;
use crate::solve_counters::solve_counters;
use crate::split::split;
use crate::tidy::tidy;
use crate::{RegionReport, Report, explain};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Contract `a * b + c` into one rounding.
    pub fma: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Linked {
    pub program: Program,
    pub report: Report,
    pub warnings: Vec<Diagnostic>,
}

/// Makes one program of all its files. A failure lists every fault found, and the warnings too.
pub fn link(units: Vec<Unit>, options: &Options) -> Result<Linked, Vec<Diagnostic>> {
    let broken =
        |maker: &str, why| vec![Diagnostic::internal(format!("{maker} made bad IR: {why}"))];
    units.iter().try_for_each(validate_unit).map_err(|why| broken("the front end", why))?;
    let (constructs, routines): (Vec<_>, Vec<_>) =
        units.into_iter().map(|unit| (unit.constructs, unit.routines)).unzip();
    let routines: Routines =
        routines.iter().flatten().map(|each| (&each.symbol[..], each)).collect();

    let mut linked = Linked::default();
    for construct in constructs.into_iter().flatten() {
        if let Err(fault) = lower(construct, &routines, &mut linked) {
            linked.warnings.push(fault);
        }
    }
    // A routine shows its faults in each region that calls it.
    linked.warnings.dedup();
    if linked.warnings.iter().any(Diagnostic::is_fatal) {
        return Err(linked.warnings);
    }
    // Last, because the search for reductions knows sums as sums.
    if options.fma {
        linked.program.kernels.iter_mut().for_each(contract);
    }
    validate(&linked.program).map_err(|why| broken("a pass", why))?;
    Ok(linked)
}

fn lower(
    mut construct: Construct,
    routines: &Routines,
    linked: &mut Linked,
) -> Result<(), Diagnostic> {
    let Linked { program, report, warnings } = linked;
    let outputs = construct.outputs.iter().copied().collect();
    let mut remarks = explain::copies(&construct.body, &construct.at);

    inline(&mut construct, routines)?;
    unfold_grids(&mut construct, &mut remarks)?;
    log_prints(&mut construct);
    tidy(&mut construct.body);
    scalarise(&mut construct);
    // Before the first pruning, which cannot see what a size reads.
    size_locals(&mut construct)?;
    prune(&mut construct.body, &outputs, &[]);
    // Pruning leaves more pointers with one value: those that methods return, and lambdas capture.
    while scalarise(&mut construct) {
        prune(&mut construct.body, &outputs, &[]);
    }
    // After pruning, which drops the pointers that a copy of a struct loads for nothing.
    follow_rows(&mut construct)?;
    check_pointers(&construct)?;
    // A branch becomes a select only once the first round has cleared its arms.
    for _ in 0..2 {
        gather_updates(&mut construct.body, &construct.frame);
        prune(&mut construct.body, &outputs, &[]);
    }
    // After gathering, which brings a widening and its narrowing together.
    narrow(&mut construct.body);
    solve_counters(&mut construct.body, &mut construct.frame);
    prune(&mut construct.body, &outputs, &[]);
    privatise(&mut construct, &mut remarks);
    split(&mut construct, &mut program.kernels, &mut remarks, warnings);
    tidy(&mut construct.body);
    prune(&mut construct.body, &outputs, &program.kernels);

    if !remarks.is_empty() {
        let Construct { at, function, directive, .. } = construct.clone();
        report.add(RegionReport { at, function, directive, remarks });
    }
    program.constructs.push(construct);
    Ok(())
}
