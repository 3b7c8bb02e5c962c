//! The intrinsic operators, each with the very operations that gfortran gives it, in their order.

use halocline_ir::{self as ir, BinOp, CmpOp, Ty, UnOp, Value};

use super::operand::{Operand, Parts, select};
use super::place::Place;
use super::{Lowered, Lowerer, Type, compare, convert, fold, known};
use crate::ast::*;

/// GCC's addition chains: `x**n` is `x**(n - k) * x**k`, with `k` at place `n`.
const CHAINS: [u8; 33] = [
    0, 1, 1, 2, 2, 3, 3, 4, 4, 6, 5, 6, 6, 10, 7, 9, 8, 16, 9, 16, 10, 12, 11, 13, 12, 17, 13, 18,
    14, 24, 15, 26, 16,
];

pub fn real(ty: Ty, number: f64) -> ir::Expr {
    Value::float(ty, number).into()
}

/// Folds from the leaves up.
pub fn folded(mut expr: ir::Expr) -> ir::Expr {
    expr.rewrite(&mut |node| *node = fold(std::mem::replace(node, ir::Expr::bool(false))));
    expr
}

/// A constant's power, rounded once, as gfortran folds it. It works in pairs of doubles.
fn exact_power(base: f64, exponent: i64) -> f64 {
    let times = |a: (f64, f64), b: (f64, f64)| {
        let high = a.0 * b.0;
        let low = a.0.mul_add(b.0, -high) + (a.0 * b.1 + a.1 * b.0);
        (high + low, low - (high + low - high))
    };
    let (mut result, mut square, mut rest) = ((1.0, 0.0), (base, 0.0), exponent.unsigned_abs());
    while rest > 0 {
        result = if rest % 2 == 1 { times(result, square) } else { result };
        (square, rest) = (times(square, square), rest / 2);
    }
    let guess = 1.0 / result.0;
    let exact = if exponent < 0 {
        guess + guess * ((-guess).mul_add(result.0, 1.0) - guess * result.1)
    } else {
        result.0
    };
    if exact.is_normal() { exact } else { base.powf(exponent as f64) }
}

impl<'a> Lowerer<'a> {
    pub(super) fn unary(
        &mut self,
        op: &Operator,
        operand: &'a Expr,
        at: At,
    ) -> Lowered<Operand<'a>> {
        let value = self.expr(operand)?;
        let op = match (op, value.ty) {
            (Operator::Arithmetic(BinOp::Add), ty) if ty.is_numeric() => return Ok(value),
            (Operator::Arithmetic(BinOp::Sub), ty) if ty.is_numeric() => UnOp::Neg,
            (Operator::Not, Type::Logical(_)) => UnOp::Not,
            _ => return self.defined_operator(op, vec![value], at),
        };
        self.elemental(value.ty, vec![value], at, move |_, parts| {
            Ok(parts.into_iter().flatten().map(|part| fold(part.unary(op))).collect())
        })
    }

    pub(super) fn binary(
        &mut self,
        op: &Operator,
        a: &'a Expr,
        b: &'a Expr,
        at: At,
    ) -> Lowered<Operand<'a>> {
        if let Some(truth) = self.compare_texts(op, [a, b])? {
            return Ok(Operand::number(truth));
        }
        let a = self.expr(a)?;
        let (effects, b) = self.nested(|this| this.expr(b))?;
        // gfortran leaves out the right side where the left decides, and programs rely on it.
        if let (Operator::Logic(logic @ (Logic::And | Logic::Or)), 0, Type::Logical(_), false) =
            (op, a.rank() + b.rank(), b.ty, effects.is_empty())
            && matches!(a.ty, Type::Logical(_))
        {
            let (left, right) = (a.number_at(self, &[])?, b.number_at(self, &[])?);
            let result = self.new_var(left);
            let (so_far, rest) = (
                self.frame.read(result),
                [effects, vec![ir::Stmt::Assign(result, right)]].concat(),
            );
            self.emit(ir::Stmt::when(if *logic == Logic::Or { !so_far } else { so_far }, rest));
            return Ok(Operand::scalar(a.ty, vec![self.frame.read(result)]));
        }
        self.out.extend(effects);
        self.operate(op, a, b, at)
    }

    pub(super) fn operate(
        &mut self,
        op: &Operator,
        a: Operand<'a>,
        b: Operand<'a>,
        at: At,
    ) -> Lowered<Operand<'a>> {
        let is_intrinsic = |ty: &Type| match op {
            Operator::Arithmetic(_) | Operator::Power | Operator::Compare(_) => ty.is_numeric(),
            Operator::Logic(_) => !ty.is_numeric(),
            Operator::Not | Operator::Concatenate | Operator::Defined(_) => false,
        };
        let Some(ty) = a.ty.common(b.ty).filter(is_intrinsic) else {
            return self.defined_operator(op, vec![a, b], at);
        };
        let counts = *op == Operator::Power
            && matches!((ty, b.ty), (Type::Real(_) | Type::Complex(_), Type::Integer(_)));
        let operands =
            vec![self.coerce(a, ty, at)?, if counts { b } else { self.coerce(b, ty, at)? }];
        let result = if matches!(op, Operator::Compare(_)) { self.logical() } else { ty };
        let op = op.clone();
        self.elemental(result, operands, at, move |this, mut parts| {
            let (b, a) = (parts.remove(1), parts.remove(0));
            match op {
                Operator::Compare(op) => {
                    let tests = a.into_iter().zip(b).map(|(a, b)| fold(a.compare(op, b)));
                    let join = |a, b| fold(if op == CmpOp::Ne { a | b } else { a & b });
                    Ok(Vec::from_iter(tests.reduce(join)))
                }
                Operator::Arithmetic(op) => Ok(this.arithmetic(op, a, b)),
                Operator::Logic(op) => Ok(vec![logic(op, a[0].clone(), b[0].clone())]),
                _ => this.power(a, b, at),
            }
        })
    }

    fn defined_operator(
        &mut self,
        op: &Operator,
        operands: Vec<Operand<'a>>,
        at: At,
    ) -> Lowered<Operand<'a>> {
        let args: Vec<_> = operands.into_iter().map(|it| (None, Place::of_value(it))).collect();
        let Some(procedure) = self.choose_specific(op.name(), &args, at) else {
            return Err(self.unsupported(
                at,
                format!("`{}` on operands of these types, on the device", op.name()),
            ));
        };
        self.function(procedure, args, at)
    }

    pub(super) fn arithmetic(&mut self, op: BinOp, a: Parts, b: Parts) -> Parts {
        if a.len() == 1 || !matches!(op, BinOp::Mul | BinOp::Div) {
            return a.into_iter().zip(b).map(|(a, b)| fold(a.binary(op, b))).collect();
        }
        let [ar, ai, br, bi] = [&a[0], &a[1], &b[0], &b[1]].map(|part| self.reusable(part.clone()));
        let times = |a: &ir::Expr, b: &ir::Expr| fold(a.clone() * b.clone());
        if op == BinOp::Mul {
            return vec![
                fold(times(&ar, &br) - times(&ai, &bi)),
                fold(times(&ar, &bi) + times(&ai, &br)),
            ];
        }
        // Smith's division, which scales by the larger part of the divisor.
        let is_upright =
            br.clone().unary(UnOp::Abs).compare(CmpOp::Lt, bi.clone().unary(UnOp::Abs));
        let is_upright = self.temporary(folded(is_upright));
        let sorted = select(&is_upright, vec![br.clone(), bi.clone()], vec![bi, br]);
        let [small, large] = [0, 1].map(|part| self.temporary(sorted[part].clone()));
        let ratio = self.temporary(fold(small.clone() / large.clone()));
        let divisor = self.temporary(fold(times(&small, &ratio) + large));
        let upright =
            vec![fold(times(&ar, &ratio) + ai.clone()), fold(times(&ai, &ratio) - ar.clone())];
        let flat = vec![fold(times(&ai, &ratio) + ar.clone()), fold(ai - times(&ar, &ratio))];
        select(&is_upright, upright, flat)
            .into_iter()
            .map(|part| fold(part / divisor.clone()))
            .collect()
    }

    fn power(&mut self, base: Parts, exponent: Parts, at: At) -> Lowered<Parts> {
        let ty = base[0].ty();
        if exponent[0].ty().is_float() {
            if base.len() == 2 {
                let logarithm = self.complex_function("log", base, at)?;
                let product = self.arithmetic(BinOp::Mul, exponent, logarithm);
                return self.complex_function("exp", product, at);
            }
            // GCC's own shortcuts, which are exact.
            return Ok(match exponent[0].as_const().map(Value::as_f64) {
                Some(whole @ (-1.0 | 0.0 | 1.0 | 2.0)) => {
                    self.power(base, vec![ir::Expr::i64(whole as i64)], at)?
                }
                _ => vec![self.math("pow", [base, exponent].concat(), at)],
            });
        }
        let one: Parts =
            (0..base.len()).map(|part| ir::Expr::int(ty, i64::from(part == 0))).collect();
        let base: Parts = base.into_iter().map(|part| self.reusable(part)).collect();
        let count = self.reusable(convert(exponent[0].clone(), Ty::I64));
        let positive = match (known(&count), base[0].as_const()) {
            (Some(count), Some(value)) if ty.is_float() && base.len() == 1 => {
                return Ok(vec![real(ty, exact_power(value.as_f64(), count))]);
            }
            (Some(0), _) => return Ok(one),
            (Some(count), _) => self.chain(&base, count.unsigned_abs(), &mut Vec::new()),
            (None, _) => self.repeated_squaring(&base, &one, &count, at),
        };
        let is_negative = compare(&count, CmpOp::Lt, 0);
        let inverse = match ty.is_float() {
            _ if is_negative == ir::Expr::bool(false) => return Ok(positive),
            true => self.arithmetic(BinOp::Div, one, positive.clone()),
            false => {
                let is_unit = compare(&fold(base[0].clone().unary(UnOp::Abs)), CmpOp::Eq, 1);
                select(&is_unit, positive.clone(), vec![ir::Expr::int(ty, 0)])
            }
        };
        Ok(select(&is_negative, inverse, positive))
    }

    fn chain(&mut self, base: &Parts, count: u64, done: &mut Vec<(u64, Parts)>) -> Parts {
        if let Some((_, parts)) = done.iter().find(|it| it.0 == count) {
            return parts.clone();
        }
        let part = match CHAINS.get(count as usize) {
            _ if count == 1 => return base.clone(),
            Some(&part) => part.into(),
            None if count % 2 == 1 => count % 8,
            None => count / 2,
        };
        let (a, b) = (self.chain(base, count - part, done), self.chain(base, part, done));
        let product: Parts =
            self.arithmetic(BinOp::Mul, a, b).into_iter().map(|it| self.reusable(it)).collect();
        done.push((count, product.clone()));
        product
    }

    fn repeated_squaring(&mut self, base: &Parts, one: &Parts, count: &ir::Expr, at: At) -> Parts {
        let [result, square] = [one, base]
            .map(|parts| parts.iter().map(|it| self.new_var(it.clone())).collect::<Vec<_>>());
        let (rest, done) = (self.new_var(count.clone().unary(UnOp::Abs)), self.frame.new_label());
        let read = |this: &Self, vars: &[ir::VarId]| -> Parts {
            vars.iter().map(|&var| this.frame.read(var)).collect()
        };
        let mut multiply = |into: &[ir::VarId]| {
            let outer = std::mem::take(&mut self.out);
            let product = self.arithmetic(BinOp::Mul, read(self, into), read(self, &square));
            let product: Parts = product.into_iter().map(|part| self.temporary(part)).collect();
            into.iter().zip(product).for_each(|(&var, part)| self.assign(var, part));
            std::mem::replace(&mut self.out, outer)
        };
        let (accumulate, double) = (multiply(&result), multiply(&square));
        let left = self.frame.read(rest);
        let mut body = vec![
            ir::Stmt::when(compare(&(left.clone() & 1), CmpOp::Ne, 0), accumulate),
            ir::Stmt::Assign(rest, left.clone() >> 1),
            ir::Stmt::when(compare(&left, CmpOp::Le, 0), vec![ir::Stmt::Exit(done)]),
        ];
        body.extend(double);
        self.out.extend(ir::block(done, vec![ir::Stmt::Loop { body, at: self.span(at) }]));
        read(self, &result)
    }
}

pub fn logic(op: Logic, a: ir::Expr, b: ir::Expr) -> ir::Expr {
    let truth = a.as_const().map(Value::is_true);
    match op {
        Logic::And if b.may_trap() || truth.is_some() => fold(a.select(b, ir::Expr::bool(false))),
        Logic::Or if b.may_trap() || truth.is_some() => fold(a.select(ir::Expr::bool(true), b)),
        Logic::And => a & b,
        Logic::Or => a | b,
        Logic::NotEquivalent => fold(a ^ b),
        Logic::Equivalent => fold(a ^ fold(!b)),
    }
}
