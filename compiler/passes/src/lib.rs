//! Turns compute regions into kernels, and explains them.

mod report;

use halocline_ir::{Diagnostic, Program, Unit};

pub use report::{RegionReport, Remark, Report, Topic};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Contract `a * b + c` into one rounding.
    pub fma: bool,
}

#[derive(Clone, Debug)]
pub struct Linked {
    pub program: Program,
    pub report: Report,
    pub warnings: Vec<Diagnostic>,
}

pub fn link(_units: Vec<Unit>, _options: &Options) -> Result<Linked, Vec<Diagnostic>> {
    Err(vec![Diagnostic::internal("the passes are not written yet")])
}
