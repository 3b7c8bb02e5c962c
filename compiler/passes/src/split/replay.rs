//! Works out on the host the scalars that a kernel leaves behind, where that needs no memory and
//! no loop. A loop variable that is declared outside the region then costs no wait for the device.
//!
//! Before: `for k < n { j = k + 1; a[j] = 0 }`, wanting `j`
//! After:  `if n > 0 { k = n - 1; j = k + 1 }`

use halocline_ir::{CmpOp, Expr, For, Stmt, free_exits, walk, walk_mut};

use crate::flow::{self, Vars};
use crate::prune::prune;

/// Host code that sets as many of `wanted` as it can to what `body` would, and those that are left.
/// It may also spoil the other variables that `body` sets.
pub fn replay(body: &[Stmt], wanted: &Vars) -> (Vec<Stmt>, Vars) {
    if let Some(code) = on_host(body, wanted) {
        return (code, Vars::new());
    }
    let (easy, hard) = wanted.iter().partition(|&&var| on_host(body, &[var].into()).is_some());
    on_host(body, &easy).map_or_else(|| (Vec::new(), wanted.clone()), |code| (code, hard))
}

/// The part of `body` that computes `wanted`, without its stores.
pub fn slice(body: &[Stmt], wanted: &Vars) -> Vec<Stmt> {
    let mut slice = body.to_vec();
    flow::retain(&mut slice, &|stmt| !flow::is_write(stmt) || !stmt.assigned().is_empty());
    prune(&mut slice, wanted, &[]);
    slice
}

fn on_host(body: &[Stmt], wanted: &Vars) -> Option<Vec<Stmt>> {
    if wanted.is_empty() {
        return Some(Vec::new());
    }
    let mut code = slice(body, wanted);
    walk_mut(&mut code, &mut |stmt| {
        if let Stmt::For(counted) = stmt
            && last_iteration_decides(counted)
        {
            let For { index, count, body, .. } = (**counted).clone();
            let last = [vec![Stmt::Assign(index, count.clone() - 1)], body].concat();
            *stmt = Stmt::when(count.compare(CmpOp::Gt, Expr::i64(0)), last);
        }
    });
    (!flow::touches_memory(&code) && !flow::any_stmt(&code, &flow::is_loop)).then_some(code)
}

fn last_iteration_decides(For { index, body, .. }: &For) -> bool {
    if !flow::carried(body).is_empty() || !free_exits(body).is_empty() {
        return false;
    }
    let mut varying = Vars::from([*index]);
    let mut branches_differ = false;
    // With nothing carried, a value flows only forward.
    walk(body, &mut |stmt| {
        if stmt.exprs().iter().any(|expr| !flow::reads(expr).is_disjoint(&varying)) {
            varying.extend(stmt.assigned());
            branches_differ |= !stmt.bodies().is_empty();
        }
    });
    !branches_differ || flow::assigned(body).into_iter().all(|var| flow::always_sets(body, var))
}
