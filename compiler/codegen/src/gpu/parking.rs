//! Keeps a thread's values in shared memory while it has no use for them.
//!
//! Before: `u0 = …; u1 = …; … u63 = …; … t1 = f(u1); t0 = f(u0)`, with more values than registers
//! After:  `u0 = …; shared[0] = u0; … u0 = shared[0]; t0 = f(u0)`
//!
//! The assembler would spill some by itself. But it also takes those that are still on their way from
//! memory, and then the thread has to wait for them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use halocline_ir::{Expr, Kernel, Space, Stmt, ThreadIndex, Ty, VarId, walk, walk_exprs};

use super::Mapping;
use crate::code::{load, store};

/// Parks the values that lie idle longest, up to so many `bytes` for each thread.
pub fn park(kernel: &mut Kernel, mapping: &Mapping, bytes: u32) {
    let mut waits = longest_waits(kernel);
    waits.sort_by_key(|(var, wait)| (Reverse(wait.len()), *var));
    let mut used = 0;
    waits.retain(|(var, _)| {
        used += kernel.frame.ty(*var).bytes();
        used <= bytes
    });
    // With the widest first, each is aligned.
    waits.sort_by_key(|(var, _)| Reverse(kernel.frame.ty(*var).bytes()));

    let mut placed = Vec::from_iter((0..).step_by(3).zip(std::mem::take(&mut kernel.body)));
    let mut start = mapping.bytes_for_reductions();
    for (var, wait) in waits {
        let ty = kernel.frame.ty(var);
        let slot = Expr::Thread(ThreadIndex::Thread, 0) * i64::from(ty.bytes()) + i64::from(start);
        start += mapping.threads * ty.bytes();
        placed.push((3 * wait.start + 1, store(slot.clone(), Expr::Var(var, ty), Space::Shared)));
        placed.push((3 * wait.end - 1, Stmt::Assign(var, load(ty, slot, Space::Shared))));
    }
    placed.sort_by_key(|it| it.0);
    kernel.body = placed.into_iter().map(|it| it.1).collect();
}

/// For each floating value, the two statements of the body that name it with the most others between.
fn longest_waits(kernel: &Kernel) -> Vec<(VarId, Range<usize>)> {
    let mut latest: BTreeMap<VarId, usize> = BTreeMap::new();
    let mut longest: BTreeMap<VarId, Range<usize>> = BTreeMap::new();
    for (number, stmt) in kernel.body.iter().enumerate() {
        let (stmt, mut named, mut loads) = (std::slice::from_ref(stmt), Vec::new(), Vec::new());
        walk_exprs(stmt, &mut |expr| {
            named.extend(if let Expr::Var(var, _) = expr { Some(*var) } else { None });
        });
        walk(stmt, &mut |inner| match inner {
            Stmt::Assign(var, value) if !matches!(value, Expr::Load { .. }) => named.push(*var),
            _ => loads.extend(inner.assigned()),
        });
        for var in named.into_iter().filter(|&it| matches!(kernel.frame.ty(it), Ty::F32 | Ty::F64))
        {
            if let Some(before) = latest.insert(var, number)
                && number - before > longest.get(&var).map_or(1, Range::len)
            {
                longest.insert(var, before..number);
            }
        }
        // The wait that begins with a load is there to hide it.
        loads.iter().for_each(|var| _ = latest.remove(var));
    }
    longest.into_iter().collect()
}
