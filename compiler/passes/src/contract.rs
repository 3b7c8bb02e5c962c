//! Contracts a product and a sum into one rounding, which changes the last bits.
//!
//! Before: `a * b - c`
//! After:  `fma(a, b, -c)`

use halocline_ir::{BinOp, Expr, Kernel, UnOp};

use crate::flow;

pub fn contract(kernel: &mut Kernel) {
    // A reduction starts each iteration from zero, and adding that is free as it stands.
    let is_total = |expr: &Expr| match expr {
        Expr::Var(var, _) => kernel.reductions.iter().any(|each| each.var == *var),
        _ => false,
    };
    flow::rewrite_exprs(&mut kernel.body, &mut |node| {
        let Expr::Binary(op @ (BinOp::Add | BinOp::Sub), left, right) = &*node else { return };
        if !right.ty().is_float() || is_total(left) || is_total(right) {
            return;
        }
        let signed = |expr: &Expr| match op {
            BinOp::Sub => Box::new(expr.clone().unary(UnOp::Neg)),
            _ => Box::new(expr.clone()),
        };
        *node = match (&**left, &**right) {
            (_, Expr::Binary(BinOp::Mul, a, b)) => Expr::Fma(signed(a), b.clone(), left.clone()),
            (Expr::Binary(BinOp::Mul, a, b), _) => Expr::Fma(a.clone(), b.clone(), signed(right)),
            _ => return,
        };
    });
}
