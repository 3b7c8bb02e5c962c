//! Moves a kernel's stores after the loads that follow them.
//!
//! The assembler cannot tell that two arrays are apart. Left alone, a kernel that updates six in
//! place waits for memory six times in a row.

use halocline_ir::{Expr, Space, Stmt};

use crate::specialise::Specialised;

pub fn sunk(specialised: &Specialised) -> Specialised {
    let buffer = |addr: &Expr| {
        Some(specialised.pointers.get(specialised.origin(addr)?.0.index()).copied()??.0)
    };
    let (mut body, mut waiting): (Vec<Stmt>, Vec<(usize, &Stmt)>) = (Vec::new(), Vec::new());
    for stmt in &specialised.kernel.body {
        let may_pass = match stmt {
            Stmt::Store { addr, value, .. } if !value.reads_memory() && !addr.reads_memory() => {
                if let Some(written) = buffer(addr) {
                    waiting.push((written, stmt));
                    continue;
                }
                false
            }
            Stmt::Assign(var, value) => waiting.iter().all(|&(written, store)| {
                let sees_it = |node: &Expr| {
                    matches!(node, Expr::Load { addr, space, .. }
                        if *space != Space::ReadOnly && buffer(addr).is_none_or(|read| read == written))
                };
                let is_var = |node: &Expr| matches!(node, Expr::Var(used, _) if used == var);
                !value.any(&sees_it) && !store.exprs().into_iter().any(|operand| operand.any(&is_var))
            }),
            _ => false,
        };
        if !may_pass {
            body.extend(waiting.drain(..).map(|store| store.1.clone()));
        }
        body.push(stmt.clone());
    }
    body.extend(waiting.into_iter().map(|store| store.1.clone()));
    let mut sunk = specialised.clone();
    sunk.kernel.body = body;
    sunk
}
