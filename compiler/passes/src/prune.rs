//! Drops the statements whose results nothing needs.
//!
//! Before: `t = a[i]; n = n + 1; t = 0; b[i] = t`
//! After:  `t = 0; b[i] = t`, if `n` is not wanted afterwards.

use std::collections::BTreeMap;
use std::slice::from_ref;

use halocline_ir::{Kernel, Stmt, VarId, free_exits, walk};

use crate::flow::{self, Liveness, Vars};

/// `wanted` is read after `body`. `kernels` are those that its launches name.
pub fn prune(body: &mut Vec<Stmt>, wanted: &Vars, kernels: &[Kernel]) {
    let count = |body: &[Stmt]| {
        let mut statements = 0;
        walk(body, &mut |_| statements += 1);
        statements
    };
    let mut liveness = Liveness { kernels, ..Liveness::default() };
    loop {
        let before = count(body);
        let useful = useful(body, wanted, &liveness);
        flow::retain(body, &|stmt| computed(stmt).is_none_or(|var| useful.contains(&var)));
        drop_dead(body, wanted.clone(), &mut liveness);
        if count(body) == before {
            return;
        }
    }
}

/// The variable that a statement sets, if it does nothing else.
fn computed(stmt: &Stmt) -> Option<VarId> {
    match stmt {
        Stmt::Assign(var, _) => Some(*var),
        Stmt::Call { result, .. } => stmt.formula().and(*result),
        _ => None,
    }
}

/// The variables that feed an effect, a branch or a wanted value. Liveness alone would keep a
/// counter that only feeds itself.
fn useful(body: &[Stmt], wanted: &Vars, liveness: &Liveness) -> Vars {
    let mut sources: BTreeMap<VarId, Vars> = BTreeMap::new();
    let mut pending: Vec<VarId> = wanted.iter().copied().collect();
    walk(body, &mut |stmt| match computed(stmt) {
        Some(var) => sources.entry(var).or_default().extend(liveness.own_reads(stmt)),
        None => pending.extend(liveness.own_reads(stmt)),
    });
    let mut useful = Vars::new();
    while let Some(var) = pending.pop() {
        useful.insert(var);
        pending.extend(sources.remove(&var).into_iter().flatten());
    }
    useful
}

fn drop_dead(body: &mut Vec<Stmt>, mut live: Vars, liveness: &mut Liveness) {
    let mut kept = Vec::with_capacity(body.len());
    while let Some(mut stmt) = body.pop() {
        if is_idle(&stmt, &live) {
            continue;
        }
        if !stmt.bodies().is_empty() {
            let end = liveness.enter(&stmt, &live);
            for inner in stmt.bodies_mut() {
                drop_dead(inner, end.clone(), liveness);
            }
        }
        live = liveness.before_stmt(&stmt, live);
        kept.push(stmt);
    }
    kept.reverse();
    *body = kept;
}

fn is_idle(stmt: &Stmt, live: &Vars) -> bool {
    let matters = |stmt: &Stmt| match stmt {
        Stmt::Store { .. } | Stmt::Atomic { .. } | Stmt::Host(_) => true,
        Stmt::Call { .. } if stmt.formula().is_none() => true,
        // The serial build never gets past an endless loop.
        Stmt::Loop { body, .. } => free_exits(body).is_empty(),
        _ => stmt.assigned().iter().any(|var| live.contains(var)),
    };
    !flow::any_stmt(from_ref(stmt), &matters) && free_exits(from_ref(stmt)).is_empty()
}
