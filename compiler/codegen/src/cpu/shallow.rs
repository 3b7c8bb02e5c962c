//! Cuts deep expressions into statements: clang overflows its stack on a sum of 900 terms.

use halocline_ir::{Expr, Frame, Stmt};

const MAX_DEPTH: usize = 32;

pub fn make_shallow(frame: &mut Frame, body: &mut Vec<Stmt>) {
    for mut stmt in std::mem::take(body) {
        for expr in stmt.exprs_mut() {
            cut(frame, expr, body);
        }
        stmt.bodies_mut().into_iter().for_each(|inner| make_shallow(frame, inner));
        body.push(stmt);
    }
}

/// Returns the depth that is left. What is cut out goes to the end of `before`.
fn cut(frame: &mut Frame, expr: &mut Expr, before: &mut Vec<Stmt>) -> usize {
    let depth = if let Expr::Select(cond, a, b) = expr {
        // What is cut out of an arm must still run only if that arm is chosen.
        let (mut then, mut otherwise) = (Vec::new(), Vec::new());
        let depth = cut(frame, cond, before).max(cut(frame, a, &mut then)).max(cut(
            frame,
            b,
            &mut otherwise,
        ));
        if !then.is_empty() || !otherwise.is_empty() {
            before.push(Stmt::If { cond: (**cond).clone(), then, otherwise });
        }
        depth
    } else {
        expr.operands_mut().map(|operand| cut(frame, operand, before)).max().unwrap_or(0)
    };
    if depth < MAX_DEPTH {
        return depth + 1;
    }
    let var = frame.new_var("", expr.ty());
    before.push(Stmt::Assign(var, std::mem::replace(expr, frame.read(var))));
    1
}
