//! Computes a running subscript or pointer from the loop's index, so that it links no iterations.
//!
//! Before: `for i < n { a[k] = 0; k = k + 2 }`
//! After:  `for i < n { r = k + i * 2; a[r] = 0 }; k = k + max(n, 0) * 2`
//!
//! What follows the loop is a step of the same kind, so the loop around it can be solved in turn.

use halocline_ir::{BinOp, Expr, For, Frame, Stmt, Ty, VarId, free_exits};

use crate::analysis::reduction::recognise;
use crate::flow;

pub fn solve_counters(body: &mut Vec<Stmt>, frame: &mut Frame) {
    for mut stmt in std::mem::take(body) {
        stmt.bodies_mut().into_iter().for_each(|inner| solve_counters(inner, frame));
        let mut totals = Vec::new();
        if let Stmt::For(counted) = &mut stmt {
            let carried = flow::carried(&counted.body);
            totals.extend(carried.into_iter().filter_map(|var| solve(counted, var, frame)));
        }
        body.push(stmt);
        body.append(&mut totals);
    }
}

/// Gives the statement that makes up for all the steps, after the loop.
fn solve(counted: &mut For, var: VarId, frame: &mut Frame) -> Option<Stmt> {
    let (ty, start) = (frame.ty(var), frame.read(var));
    let position = counted.body.iter().position(|stmt| stmt.assigned() == [var])?;
    let step = match &counted.body[position] {
        Stmt::Assign(_, Expr::Offset(base, step)) if **base == start => (**step).clone(),
        Stmt::Assign(_, Expr::Binary(op, base, step)) if ty.is_int() && **base == start => match op
        {
            BinOp::Add => (**step).clone(),
            BinOp::Sub => Expr::int(ty, 0) - (**step).clone(),
            _ => return None,
        },
        _ => return None,
    };
    let mut changing = flow::assigned(&counted.body);
    changing.insert(counted.index);
    // What follows the loop evaluates both, even if the loop is empty.
    let is_fixed = |expr: &Expr| !expr.may_trap() && flow::reads(expr).is_disjoint(&changing);
    if flow::sets_of(&counted.body, var) != 1
        || !is_fixed(&step)
        || !is_fixed(&counted.count)
        || !free_exits(&counted.body).is_empty()
        || recognise(&counted.body, var, ty).is_some()
    {
        return None;
    }

    let after = |steps: Expr| match ty {
        Ty::Ptr => start.clone().offset(steps * step.clone()),
        _ => start.clone() + steps.cast(ty) * step.clone(),
    };
    let running = frame.new_var(frame.name(var).to_owned(), ty);
    let current = frame.read(running);
    flow::rewrite_exprs(&mut counted.body, &mut |node| flow::substitute_leaf(node, var, &current));
    let index = frame.read(counted.index);
    counted.body[position] = Stmt::Assign(running, after(index.clone() + 1));
    counted.body.insert(0, Stmt::Assign(running, after(index)));
    Some(Stmt::Assign(var, after(counted.count.clone().binary(BinOp::Max, Expr::i64(0)))))
}
