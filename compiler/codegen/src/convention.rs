//! The words that a loop nest is called with, on every device and at every level.

use std::ops::Range;

use halocline_ir::{Expr, Kernel, Ty};

use crate::code::{Code, Reg, min};

/// The words for running the iterations in `part`. `threads` tells generic GPU code how its
/// block is shaped; `args` are the kernel's own parameters.
pub fn nest_words(results: u64, threads: u64, part: &[Range<i64>], args: &[u64]) -> Vec<u64> {
    let bounds = part.iter().flat_map(|range| [range.start as u64, range.end as u64]);
    [results, threads].into_iter().chain(bounds).chain(args.iter().copied()).collect()
}

/// The same words, as the code sees them.
pub(crate) struct NestParams {
    pub results: Reg,
    pub threads: Reg,
    pub starts: Vec<Reg>,
    ends: Vec<Reg>,
}

impl NestParams {
    pub fn declare(code: &mut Code, kernel: &Kernel) -> NestParams {
        let (results, threads) = (code.param(Ty::Ptr), code.param(Ty::U32));
        let bounds = kernel.axes.iter().map(|_| (code.param(Ty::I64), code.param(Ty::I64)));
        let (starts, ends) = bounds.unzip();
        code.adopt_params(&kernel.params);
        NestParams { results, threads, starts, ends }
    }

    /// Where an axis ends, given the indices of the outer ones.
    pub fn end(&self, code: &mut Code, kernel: &Kernel, axis: usize) -> Reg {
        if follows_outer_axes(kernel, axis) {
            code.var(min(self.ends[axis], kernel.axes[axis].count.clone()))
        } else {
            self.ends[axis]
        }
    }
}

/// Whether the count of an axis depends on the indices of others.
pub(crate) fn follows_outer_axes(kernel: &Kernel, axis: usize) -> bool {
    let is_index = |node: &Expr| matches!(node, Expr::Var(var, _) if !kernel.params.contains(var));
    kernel.axes[axis].count.any(&is_index)
}

/// Runs one iteration, which leaves its terms in the reductions' variables.
pub(crate) fn iteration(code: &mut Code, kernel: &Kernel) {
    reset_terms(code, kernel);
    code.extend(&kernel.body);
}

pub(crate) fn reset_terms(code: &mut Code, kernel: &Kernel) {
    for reduction in &kernel.reductions {
        let term = code.reg(reduction.var);
        code.set(term, Expr::Const(reduction.op.identity(term.ty)));
    }
}
