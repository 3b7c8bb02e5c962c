//! Clean-ups between and after the symbolic runs.

use std::collections::{BTreeMap, HashMap};

use halocline_ir::{Expr, Kernel, LocalId, Stmt, Ty, VarId, walk, walk_exprs, walk_mut};

fn local_cell(addr: &Expr) -> Option<(LocalId, i64)> {
    match addr {
        Expr::Local(local) => Some((*local, 0)),
        Expr::Offset(base, bytes) => Some((local_cell(base)?.0, bytes.as_const()?.as_i64())),
        _ => None,
    }
}

/// Turns each private array that is only used at constant offsets into variables, and says
/// whether there was one.
pub fn promote_locals(kernel: &mut Kernel) -> bool {
    if kernel.frame.locals.is_empty() {
        return false;
    }
    let mut mentions: HashMap<LocalId, usize> = HashMap::new();
    let mut uses: BTreeMap<LocalId, Vec<(i64, Ty)>> = BTreeMap::new();
    let mut note = |addr: &Expr, ty| {
        if let Some((local, offset)) = local_cell(addr) {
            uses.entry(local).or_default().push((offset, ty));
        }
    };
    walk_exprs(&kernel.body, &mut |expr| match expr {
        Expr::Local(local) => *mentions.entry(*local).or_default() += 1,
        Expr::Load { ty, addr, .. } => note(addr, *ty),
        _ => {}
    });
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Store { addr, value, .. } = stmt {
            note(addr, value.ty());
        }
    });

    let mut vars = HashMap::new();
    for (local, mut cells) in uses {
        let escapes =
            cells.len() != mentions[&local] || kernel.frame.locals[local.index()].is_shared;
        cells.sort();
        cells.dedup();
        let overlap = |pair: &[(i64, Ty)]| pair[0].0 + i64::from(pair[0].1.bytes()) > pair[1].0;
        if !escapes && !cells.windows(2).any(overlap) {
            for (offset, ty) in cells {
                vars.insert((local, offset), kernel.frame.new_var("", ty));
            }
        }
    }
    let var_at = |addr: &Expr| vars.get(&local_cell(addr)?).copied();
    walk_mut(&mut kernel.body, &mut |stmt| {
        for expr in stmt.exprs_mut() {
            expr.rewrite(&mut |node| {
                if let Expr::Load { ty, addr, .. } = node
                    && let Some(var) = var_at(addr)
                {
                    *node = Expr::Var(var, *ty);
                }
            });
        }
        if let Stmt::Store { addr, value, .. } = stmt
            && let Some(var) = var_at(addr)
        {
            *stmt = Stmt::Assign(var, value.clone());
        }
    });
    !vars.is_empty()
}

/// Drops the assignments that no store, jump or reduction needs.
pub fn drop_dead_code(kernel: &mut Kernel) {
    loop {
        let mut definitions = vec![Vec::new(); kernel.frame.vars.len()];
        let mut pending: Vec<&Expr> = Vec::new();
        walk(&kernel.body, &mut |stmt| match stmt {
            Stmt::Assign(var, value) => definitions[var.index()].push(value),
            // A branch that only assigns is needed only if one of its variables is.
            Stmt::If { cond, .. } => match only_assigned(stmt) {
                Some(vars) => vars.into_iter().for_each(|var| definitions[var.index()].push(cond)),
                None => pending.push(cond),
            },
            _ => pending.extend(stmt.exprs()),
        });
        let mut needed = vec![false; definitions.len()];
        for reduction in &kernel.reductions {
            needed[reduction.var.index()] = true;
            pending.extend(&definitions[reduction.var.index()]);
        }
        while let Some(expr) = pending.pop() {
            expr.walk(&mut |node| {
                if let Expr::Var(var, _) = node
                    && !std::mem::replace(&mut needed[var.index()], true)
                {
                    pending.extend(&definitions[var.index()]);
                }
            });
        }
        if !sweep(&mut kernel.body, &|var| needed[var.index()]) {
            return;
        }
    }
}

/// The variables that a branch assigns, unless it does anything else.
fn only_assigned(branch: &Stmt) -> Option<Vec<VarId>> {
    let mut vars = Vec::new();
    for stmt in branch.bodies().into_iter().flatten() {
        match stmt {
            Stmt::Assign(var, _) => vars.push(*var),
            Stmt::If { .. } => vars.extend(only_assigned(stmt)?),
            _ => return None,
        }
    }
    Some(vars)
}

/// Returns whether a branch or loop went, since its condition may then be dead too.
fn sweep(body: &mut Vec<Stmt>, needed: &impl Fn(VarId) -> bool) -> bool {
    let mut control_went = false;
    body.retain_mut(|stmt| {
        for inner in stmt.bodies_mut() {
            control_went |= sweep(inner, needed);
        }
        match stmt {
            Stmt::Assign(var, _) => needed(*var),
            Stmt::If { .. } | Stmt::For(_) | Stmt::Block { .. } => {
                let empty = stmt.bodies().iter().all(|inner| inner.is_empty());
                control_went |= empty;
                !empty
            }
            _ => true,
        }
    });
    control_went
}
