//! Transcendental functions, as calls of the device's math library, and their complex forms.

use halocline_ir::{self as ir, CmpOp, Ty, UnOp};

use super::arithmetic::{folded, real};
use super::intrinsics::copy_sign;
use super::operand::{Parts, select};
use super::{Lowered, Lowerer, compare, fold};
use crate::ast::At;

type Folder = Option<fn(f64, f64) -> f64>;

/// Fortran's name, C's if that is another, and how to fold a call on constants, as gfortran does.
pub const FUNCTIONS: [(&str, &str, Folder); 24] = [
    ("sin", "", Some(|x, _| x.sin())),
    ("cos", "", Some(|x, _| x.cos())),
    ("tan", "", Some(|x, _| x.tan())),
    ("asin", "", Some(|x, _| x.asin())),
    ("acos", "", Some(|x, _| x.acos())),
    ("atan", "", Some(|x, _| x.atan())),
    ("atan2", "", Some(f64::atan2)),
    ("sinh", "", Some(|x, _| x.sinh())),
    ("cosh", "", Some(|x, _| x.cosh())),
    ("tanh", "", Some(|x, _| x.tanh())),
    ("asinh", "", None),
    ("acosh", "", None),
    ("atanh", "", None),
    ("exp", "", Some(|x, _| x.exp())),
    ("log", "", Some(|x, _| x.ln())),
    ("log10", "", Some(|x, _| x.log10())),
    ("hypot", "", Some(f64::hypot)),
    ("erf", "", None),
    ("erfc", "", None),
    ("gamma", "tgamma", None),
    ("log_gamma", "lgamma", None),
    ("**", "pow", Some(f64::powf)),
    ("anint", "round", Some(|x, _| x.round())),
    ("mod", "fmod", Some(|x, y| x % y)),
];

impl Lowerer<'_> {
    /// By either of its names.
    pub(super) fn math(&mut self, name: &str, args: Parts, at: At) -> ir::Expr {
        let found = FUNCTIONS.iter().find(|it| it.0 == name || it.1 == name);
        let (ty, constants) =
            (args[0].ty(), args[0].as_const().zip(args[args.len() - 1].as_const()));
        if let (Some((.., Some(function))), Some((a, b))) = (found, constants) {
            return real(ty, function(a.as_f64(), b.as_f64()));
        }
        let name = found.map(|it| it.1).filter(|it| !it.is_empty()).unwrap_or(name);
        let (symbol, result) =
            (format!("{name}{}", if ty == Ty::F32 { "f" } else { "" }), self.frame.new_var("", ty));
        self.emit(ir::Stmt::Call { symbol, args, result: Some(result), at: self.span(at) });
        self.frame.read(result)
    }

    pub(super) fn complex_function(&mut self, name: &str, z: Parts, at: At) -> Lowered<Parts> {
        if name == "aimag" {
            return Ok(vec![z[1].clone()]);
        }
        let [x, y] = [0, 1].map(|part| self.reusable(z[part].clone()));
        let ty = x.ty();
        let mut call = |name: &str, args: &[&ir::Expr]| {
            self.math(name, args.iter().copied().cloned().collect(), at)
        };
        let parts = match name {
            "conjg" => vec![x, y.unary(UnOp::Neg)],
            "abs" => vec![call("hypot", &[&x, &y])],
            "exp" => {
                let size = call("exp", &[&x]);
                vec![size.clone() * call("cos", &[&y]), size * call("sin", &[&y])]
            }
            "log" => {
                let size = call("hypot", &[&x, &y]);
                vec![call("log", &[&size]), call("atan2", &[&y, &x])]
            }
            "sin" => vec![
                call("sin", &[&x]) * call("cosh", &[&y]),
                call("cos", &[&x]) * call("sinh", &[&y]),
            ],
            "cos" => {
                let imaginary = call("sin", &[&x]) * call("sinh", &[&y]);
                vec![call("cos", &[&x]) * call("cosh", &[&y]), imaginary.unary(UnOp::Neg)]
            }
            "sqrt" => {
                let sum = call("hypot", &[&x, &y]) + x.clone().unary(UnOp::Abs);
                let large = self.temporary(folded((real(ty, 0.5) * sum).unary(UnOp::Sqrt)));
                let ratio = real(ty, 0.5) * (y.clone().unary(UnOp::Abs) / large.clone());
                let small = fold(compare(&large, CmpOp::Eq, 0).select(real(ty, 0.0), ratio));
                let parts = select(
                    &compare(&x, CmpOp::Lt, 0),
                    vec![small.clone(), large.clone()],
                    vec![large, small],
                );
                vec![parts[0].clone(), copy_sign(parts[1].clone(), y)]
            }
            _ => {
                return Err(
                    self.unsupported(at, format!("`{name}` of a complex number, on the device"))
                );
            }
        };
        Ok(parts.into_iter().map(folded).collect())
    }
}
