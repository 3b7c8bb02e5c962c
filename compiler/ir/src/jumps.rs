//! Builds the blocks that the front ends' jumps leave.

use crate::{Label, Stmt};

/// `body` as a block, or bare if `else` branches can stand for all its exits.
pub fn block(label: Label, mut body: Vec<Stmt>) -> Vec<Stmt> {
    drop_final_exits(&mut body, label, 0);
    if exits_to(&body, label) { vec![Stmt::Block { label, body }] } else { body }
}

/// Turns `if c { a; exit }; b` into `if c { a } else { b }`.
fn drop_final_exits(body: &mut Vec<Stmt>, label: Label, depth: usize) {
    /// Each rewrite nests the rest one level deeper.
    const MAX_NESTING: usize = 100;
    let Some(index) = body.iter().position(|stmt| exits_to(std::slice::from_ref(stmt), label))
    else {
        return;
    };
    let mut rest = body.split_off(index + 1);
    match &mut body[index] {
        Stmt::Exit(_) => return body.truncate(index),
        Stmt::If { then, otherwise, .. } if depth < MAX_NESTING => {
            if always_exits(then) {
                otherwise.append(&mut rest);
            } else if always_exits(otherwise) {
                then.append(&mut rest);
            }
            if rest.is_empty() {
                drop_final_exits(then, label, depth + 1);
                drop_final_exits(otherwise, label, depth + 1);
            }
        }
        _ => {}
    }
    body.append(&mut rest);
}

fn exits_to(body: &[Stmt], label: Label) -> bool {
    body.iter().any(|stmt| {
        *stmt == Stmt::Exit(label) || stmt.bodies().into_iter().any(|inner| exits_to(inner, label))
    })
}

pub fn always_exits(body: &[Stmt]) -> bool {
    body.iter().any(|stmt| match stmt {
        Stmt::If { then, otherwise, .. } => always_exits(then) && always_exits(otherwise),
        _ => matches!(stmt, Stmt::Exit(_)),
    })
}
