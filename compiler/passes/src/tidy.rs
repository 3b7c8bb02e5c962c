//! Folds constants, and turns `continue` and early `return` into plain branches.
//!
//! Before: `block L { if c { r = a; exit L }; r = b; exit L }`
//! After:  `if c { r = a } else { r = b }`

use halocline_ir::{Expr, Label, Stmt, free_exits};

use crate::flow;

/// Each exit that becomes an `else` nests the rest one level deeper, so a long chain is left alone.
const DEEPEST: usize = 48;

pub fn tidy(body: &mut Vec<Stmt>) {
    flow::rewrite_exprs(body, &mut fold);
    straighten(body, &[], 0);
}

fn fold(node: &mut Expr) {
    if let Expr::Select(cond, a, b) = node
        && let Some(truth) = cond.as_const()
    {
        *node = if truth.is_true() { (**a).clone() } else { (**b).clone() };
    } else if node.operands().all(|operand| operand.as_const().is_some())
        && let Some(value) = node.constant()
        // The sign of a NaN that an operation makes is the machine's affair.
        && !value.as_f64().is_nan()
    {
        *node = value.into();
    }
}

/// Falling off the end of `body` is the same as leaving any of the blocks in `tail`.
fn straighten(body: &mut Vec<Stmt>, tail: &[Label], depth: usize) {
    let leaves = |arm: &[Stmt]| matches!(arm.last(), Some(Stmt::Exit(to)) if tail.contains(to));
    let mut rest = std::mem::take(body);
    rest.reverse();
    while let Some(mut stmt) = rest.pop() {
        match &mut stmt {
            Stmt::Exit(label) => {
                if !tail.contains(label) {
                    body.push(stmt);
                }
                return;
            }
            Stmt::If { cond, then, otherwise } => {
                if let Some(truth) = cond.as_const() {
                    rest.extend(if truth.is_true() { then } else { otherwise }.drain(..).rev());
                    continue;
                }
                if depth < DEEPEST && leaves(then) {
                    otherwise.extend(rest.drain(..).rev());
                } else if depth < DEEPEST && leaves(otherwise) {
                    then.extend(rest.drain(..).rev());
                }
                let tail = if rest.is_empty() { tail } else { &[] };
                straighten(then, tail, depth + 1);
                straighten(otherwise, tail, depth + 1);
                if then.is_empty() {
                    std::mem::swap(then, otherwise);
                    *cond = !cond.clone();
                }
            }
            Stmt::Block { label, body: inner } => {
                let outer = if rest.is_empty() { tail } else { &[] };
                straighten(inner, &[outer, &[*label]].concat(), depth);
                if !free_exits(inner).contains(label) {
                    body.append(inner);
                    continue;
                }
            }
            _ => stmt.bodies_mut().into_iter().for_each(|inner| straighten(inner, &[], depth + 1)),
        }
        body.push(stmt);
    }
}
