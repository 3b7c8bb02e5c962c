//! Does in single precision what C sends through double for no change in the result.
//!
//! Before: `f32(max(f64(e), abs(f64(d))))`
//! After:  `max(e, abs(d))`
//!
//! Operations that are exact move inside the widening, which then meets the narrowing. One
//! rounded operation may stand between the two: a double has more than twice a float's digits,
//! so rounding a sum, product, quotient or root twice gives what rounding it once does.

use halocline_ir::{BinOp, Expr, Stmt, Ty, UnOp};

use crate::flow;

pub fn narrow(body: &mut [Stmt]) {
    flow::rewrite_exprs(body, &mut |node| {
        if let Some(narrower) = exact(node) {
            *node = narrower;
        }
    });
}

fn exact(node: &Expr) -> Option<Expr> {
    Some(match node {
        Expr::Unary(op, a) if *op != UnOp::Sqrt => single(a)?.unary(*op).cast(Ty::F64),
        Expr::Binary(op @ (BinOp::Min | BinOp::Max), a, b) => {
            single(a)?.binary(*op, single(b)?).cast(Ty::F64)
        }
        Expr::Select(cond, a, b) if a.as_const().and(b.as_const()).is_none() => {
            let (a, b) = (single(a)?, single(b)?);
            (**cond).clone().select(a, b).cast(Ty::F64)
        }
        Expr::Compare(op, a, b) => single(a)?.compare(*op, single(b)?),
        Expr::Cast(Ty::F32, a) if a.ty() == Ty::F64 => rounded(a)?,
        _ => return None,
    })
}

/// The float that this double is, if it is one.
fn single(double: &Expr) -> Option<Expr> {
    match double {
        Expr::Cast(Ty::F64, a) if a.ty() == Ty::F32 => Some((**a).clone()),
        Expr::Const(value) if value.ty() == Ty::F64 => {
            let float = value.cast(Ty::F32);
            (float.cast(Ty::F64) == *value).then(|| float.into())
        }
        _ => None,
    }
}

/// A cheaper way to round this double to a float, if there is one.
fn rounded(double: &Expr) -> Option<Expr> {
    let either = |a: &Expr, b: &Expr| {
        let (x, y) = (rounded(a), rounded(b));
        let or_cast =
            |found: Option<Expr>, a: &Expr| found.unwrap_or_else(|| a.clone().cast(Ty::F32));
        (x.is_some() || y.is_some()).then(|| (or_cast(x, a), or_cast(y, b)))
    };
    match double {
        Expr::Unary(UnOp::Sqrt, a) => Some(single(a)?.unary(UnOp::Sqrt)),
        Expr::Unary(op @ (UnOp::Neg | UnOp::Abs), a) => Some(rounded(a)?.unary(*op)),
        // Rounding keeps the order of its arguments.
        Expr::Binary(op @ (BinOp::Min | BinOp::Max), a, b) => {
            either(a, b).map(|(a, b)| a.binary(*op, b))
        }
        Expr::Binary(op, a, b) => Some(single(a)?.binary(*op, single(b)?)),
        Expr::Select(cond, a, b) => either(a, b).map(|(a, b)| (**cond).clone().select(a, b)),
        _ => single(double),
    }
}
