//! `_Complex` arithmetic, part by part, rounded as the host's compiler rounds it.

use std::ops::Range;

use halocline_ir::{self as ir, BinOp, CmpOp, Ty, UnOp};

use super::{Lowered, Lowerer, Place, convert, fold, truth};
use crate::ast::*;

/// The real part, and the imaginary one unless the number is real.
type Parts = (ir::Expr, Option<ir::Expr>);

fn widened((real, imaginary): Parts, ty: Ty) -> Parts {
    (convert(real, ty), imaginary.map(|part| convert(part, ty)))
}

fn both((real, imaginary): Parts) -> [ir::Expr; 2] {
    let zero = ir::Expr::int(real.ty(), 0);
    [real, imaginary.unwrap_or(zero)]
}

impl<'a> Lowerer<'a> {
    /// The value of an operator that takes or gives a complex number. `None` for any other node.
    pub fn complex(&mut self, expr: &'a Expr) -> Lowered<Option<ir::Expr>> {
        let (file, at) = (self.file, &expr.range);
        let is = |operand: &Expr| file.complex(&operand.ty).is_some();
        let parts = match &expr.kind {
            ExprKind::Cast(a, _) if is(a) && expr.ty == Type::Number(Ty::Bool) => {
                return self.is_nonzero(a).map(Some);
            }
            ExprKind::Cast(a, _) if is(a) || is(expr) => self.parts(a)?,
            ExprKind::Unary(op, a) if is(a) => {
                let [real, imaginary] = both(self.parts(a)?);
                // GNU's `~` conjugates.
                (
                    if *op == UnOp::Neg { real.unary(UnOp::Neg) } else { real },
                    Some(imaginary.unary(UnOp::Neg)),
                )
            }
            ExprKind::Binary(op, a, b) if is(a) || is(b) => {
                let (a, b) = (self.parts(a)?, self.parts(b)?);
                self.combine(*op, a, b)
            }
            ExprKind::Compare(op, a, b) if is(a) || is(b) => {
                let (a, b) = (self.parts(a)?, self.parts(b)?);
                let ty = a.0.ty().max(b.0.ty());
                let ([a, b], [c, d]) = (both(widened(a, ty)), both(widened(b, ty)));
                let same = a.compare(CmpOp::Eq, c) & b.compare(CmpOp::Eq, d);
                (if *op == CmpOp::Eq { same } else { !same }, None)
            }
            ExprKind::Update { op, target, value, yields_old } if is(target) || is(value) => {
                let (operand, place) = (self.parts(value)?, self.place(target)?);
                let old = self.read(&place, &target.ty, at)?;
                let old = self.split(old, &target.ty, at);
                let new = self.combine(*op, old.clone(), operand);
                let new = self.join(new, &target.ty, at)?;
                self.write(&place, &target.ty, new.clone(), &target.range)?;
                return if *yields_old {
                    self.join(old, &target.ty, at).map(Some)
                } else {
                    Ok(Some(new))
                };
            }
            _ => return Ok(None),
        };
        self.join(parts, &expr.ty, at).map(Some)
    }

    /// The functions of <complex.h> that only pick or place parts.
    pub fn complex_function(
        &mut self,
        name: &str,
        call: &Expr,
        args: &'a [Expr],
    ) -> Lowered<Option<ir::Expr>> {
        let parts = match (name, args) {
            ("creal" | "crealf", [a]) => (self.parts(a)?.0, None),
            ("cimag" | "cimagf", [a]) => (both(self.parts(a)?)[1].clone(), None),
            ("conj" | "conjf", [a]) => {
                let [real, imaginary] = both(self.parts(a)?);
                (real, Some(imaginary.unary(UnOp::Neg)))
            }
            ("complex", [a, b]) if self.file.complex(&call.ty).is_some() => {
                (self.parts(a)?.0, Some(self.parts(b)?.0))
            }
            _ => return Ok(None),
        };
        self.join(parts, &call.ty, &call.range).map(Some)
    }

    pub fn is_nonzero(&mut self, expr: &'a Expr) -> Lowered<ir::Expr> {
        let [real, imaginary] = both(self.parts(expr)?);
        Ok(truth(real) | truth(imaginary))
    }

    fn parts(&mut self, expr: &'a Expr) -> Lowered<Parts> {
        let value = self.value(expr)?;
        Ok(self.split(value, &expr.ty, &expr.range))
    }

    /// `value` is a number, or the address of a complex one.
    fn split(&mut self, value: ir::Expr, ty: &Type, at: &Range<usize>) -> Parts {
        let Some(part) = self.file.complex(ty) else { return (self.temporary(value), None) };
        let [real, imaginary] = [0, part.bytes().into()].map(|offset| {
            let address = fold(value.clone().offset(ir::Expr::i64(offset)));
            self.temporary(ir::Expr::load(part, address, self.span(at)))
        });
        (real, Some(imaginary))
    }

    fn join(&mut self, parts: Parts, ty: &Type, at: &Range<usize>) -> Lowered<ir::Expr> {
        let Some(part) = self.file.complex(ty) else {
            return Ok(convert(parts.0, self.scalar(ty, at)?));
        };
        let place = self.new_local("", ty, at)?;
        let address = self.read(&place, ty, at)?;
        for (value, offset) in both(widened(parts, part)).into_iter().zip([0, part.bytes().into()])
        {
            let cell = Place::Memory(fold(address.clone().offset(ir::Expr::i64(offset))));
            self.write(&cell, &Type::Number(part), value, at)?;
        }
        Ok(address)
    }

    /// A real operand has no imaginary zero that could change a sign.
    fn combine(&mut self, op: BinOp, left: Parts, right: Parts) -> Parts {
        let ty = left.0.ty().max(right.0.ty());
        match (op, widened(left, ty), widened(right, ty)) {
            (BinOp::Mul | BinOp::Div, (a, b), (c, None)) => {
                (a.binary(op, c.clone()), b.map(|b| b.binary(op, c)))
            }
            (BinOp::Mul, (a, None), (c, Some(d))) => (a.clone() * c, Some(a * d)),
            (BinOp::Mul, (a, Some(b)), (c, Some(d))) => {
                (a.clone() * c.clone() - b.clone() * d.clone(), Some(a * d + b * c))
            }
            (BinOp::Div, left, right) => self.divide(left, right),
            (_, (a, Some(b)), (c, Some(d))) => (a.binary(op, c), Some(b.binary(op, d))),
            (BinOp::Sub, (a, None), (c, d)) => (a - c, d.map(|d| d.unary(UnOp::Neg))),
            (_, (a, b), (c, d)) => (a.binary(op, c), b.or(d)),
        }
    }

    /// As libgcc does: floats in double precision, and doubles by Smith's method.
    fn divide(&mut self, left: Parts, right: Parts) -> Parts {
        let ty = left.0.ty();
        let ([a, b], [c, d]) = (both(widened(left, Ty::F64)), both(widened(right, Ty::F64)));
        if ty == Ty::F32 {
            let norm = self.temporary(c.clone() * c.clone() + d.clone() * d.clone());
            let real = (a.clone() * c.clone() + b.clone() * d.clone()) / norm.clone();
            return widened((real, Some((b * c - a * d) / norm)), ty);
        }
        let is_steep = self
            .temporary(c.clone().unary(UnOp::Abs).compare(CmpOp::Lt, d.clone().unary(UnOp::Abs)));
        let mut either = |x: &ir::Expr, y: &ir::Expr| {
            self.temporary(is_steep.clone().select(x.clone(), y.clone()))
        };
        let (small, large, first, second) =
            (either(&c, &d), either(&d, &c), either(&a, &b), either(&b, &a));
        let ratio = self.temporary(small.clone() / large.clone());
        let divisor = self.temporary(small * ratio.clone() + large);
        let imaginary =
            is_steep.select(b.clone() * ratio.clone() - a.clone(), b - a * ratio.clone());
        ((first * ratio + second) / divisor.clone(), Some(imaginary / divisor))
    }
}
