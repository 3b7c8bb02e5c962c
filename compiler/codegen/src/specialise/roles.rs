//! Which parameters are worth fixing.

use halocline_ir::{Expr, Kernel, Stmt, Ty, VarId, walk, walk_exprs};
use rustc_hash::FxHashSet;

use super::counters::only_parity_matters;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Pointer,
    /// Decides an address or a count, so nothing can be planned without its value.
    Shape,
    /// Decides only where something is stored, as the step's number does for a probe.
    Cursor,
    /// An integer that decides a branch. Fixing it pays as long as it seldom changes.
    Guard,
    /// One that does so only by being odd or even, as a sweep's number gives its colour.
    Parity,
    Data,
}

pub fn roles(kernel: &Kernel) -> Vec<Role> {
    let (shaping, reading) = (shaping_vars(kernel), shaping_but(kernel, true));
    let mut conditions = Vec::new();
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::If { cond, .. } = stmt {
            conditions.push(cond);
        }
    });
    walk_exprs(&kernel.body, &mut |expr| {
        if let Expr::Select(cond, ..) = expr {
            conditions.push(cond);
        }
    });
    let guarding = sources(kernel, conditions);
    let role = |param: &VarId| match kernel.frame.ty(*param) {
        Ty::Ptr => Role::Pointer,
        ty if ty.is_int() && shaping.contains(param) && !reading.contains(param) => Role::Cursor,
        _ if shaping.contains(param) => Role::Shape,
        ty if ty.is_int() && guarding.contains(param) && only_parity_matters(kernel, *param) => {
            Role::Parity
        }
        ty if guarding.contains(param) && !ty.is_float() => Role::Guard,
        _ => Role::Data,
    };
    kernel.params.iter().map(role).collect()
}

/// The variables that an address, a count or a size depends on.
pub(super) fn shaping_vars(kernel: &Kernel) -> FxHashSet<VarId> {
    shaping_but(kernel, false)
}

fn shaping_but(kernel: &Kernel, skips_stores: bool) -> FxHashSet<VarId> {
    let mut roots: Vec<&Expr> = kernel.axes.iter().map(|axis| &axis.count).collect();
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::Store { .. } if skips_stores => {}
        Stmt::Store { addr, .. } | Stmt::Atomic { addr, .. } => roots.push(addr),
        Stmt::For(counted) => roots.push(&counted.count),
        _ => {}
    });
    walk_exprs(&kernel.body, &mut |expr| match expr {
        Expr::Load { addr, .. } => roots.push(addr),
        Expr::Local(local) => roots.push(&kernel.frame.locals[local.index()].bytes),
        _ => {}
    });
    sources(kernel, roots)
}

/// The variables whose values flow into `roots`. A float ends the flow: a position that comes
/// from floating arithmetic is no stencil, whatever is known.
fn sources<'a>(kernel: &'a Kernel, mut pending: Vec<&'a Expr>) -> FxHashSet<VarId> {
    let mut definitions = vec![Vec::new(); kernel.frame.vars.len()];
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Assign(var, value) = stmt {
            definitions[var.index()].push(value);
        }
    });
    let in_counts = |var: VarId| {
        let reads = |count: &Expr| count.any(&|node| matches!(node, Expr::Var(v, _) if *v == var));
        kernel.axes.iter().any(|axis| reads(&axis.count))
    };
    let mut found = FxHashSet::default();
    while let Some(expr) = pending.pop() {
        expr.walk(&mut |node| {
            if let Expr::Var(var, ty) = *node
                && (!ty.is_float() || in_counts(var))
                && found.insert(var)
            {
                pending.extend(&definitions[var.index()]);
            }
        });
    }
    found
}
