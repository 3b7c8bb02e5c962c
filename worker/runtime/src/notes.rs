//! What the runtime decided and why, by source line: the half of the report that needs numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use halocline_ir::Span;
use serde_json::json;

const MAX_NOTES: usize = 1000;

#[derive(Default)]
pub struct Notes {
    reasons: BTreeSet<(Span, String)>,
    /// By the loop's largest kernel. A later choice replaces an earlier one.
    fusions: BTreeMap<Span, String>,
}

impl Notes {
    pub fn add(&mut self, at: &Span, message: String) {
        if self.reasons.len() < MAX_NOTES {
            self.reasons.insert((at.clone(), message));
        }
    }

    pub fn has_fused(&self, at: &Span) -> bool {
        self.fusions.contains_key(at)
    }

    pub fn fused<'a>(&mut self, at: &Span, kernels: impl Iterator<Item = &'a Span>, steps: u32) {
        let kernels: BTreeSet<_> = kernels.map(|kernel| (&kernel.file, kernel.line)).collect();
        let kernels: Vec<_> = kernels.iter().map(|(file, line)| format!("{file}:{line}")).collect();
        let depth = if steps == 1 { "one time step".into() } else { format!("{steps} time steps") };
        let message = format!("fused: {depth} of {} in each pass over memory", kernels.join(", "));
        self.fusions.insert(at.clone(), message);
    }

    fn by_line(&self) -> BTreeSet<(&Span, &String)> {
        self.reasons.iter().map(|(at, message)| (at, message)).chain(&self.fusions).collect()
    }

    pub fn to_json(&self) -> Vec<serde_json::Value> {
        let note = |(at, message): (&Span, _)| json!({"at": (at.line > 0).then(|| at.to_string()), "message": message});
        self.by_line().into_iter().map(note).collect()
    }
}

impl fmt::Display for Notes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.by_line().into_iter().try_for_each(|(at, message)| match at.line {
            0 => writeln!(f, "{message}"),
            _ => writeln!(f, "{at}: {message}"),
        })
    }
}
