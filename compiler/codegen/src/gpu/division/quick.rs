//! Correctly rounded quotients and roots of ordinary numbers, with no branch.
//!
//! With `r = 1 / d` correctly rounded, `q = x × r` corrected once by its remainder is the correctly
//! rounded `x / d` (Markstein; Brisebarre, Muller and Raina), as long as nothing overflows or underflows.
//! Zeros take this way too, since fields at rest are full of them.

use halocline_ir::{Expr, Simt, Stmt, Ty, UnOp, Value};

use crate::code::{Code, Reg, all, eq, gt, lt, max};

/// The least exponent of a double whose remainder, two mantissas further down, is surely exact.
const LEAST_OPERAND: i32 = -960;
/// Doubles whose exponents are within this either way are normal, and so are their reciprocals.
const NORMAL: i32 = 1000;

pub struct Quick {
    pub value: Reg,
    /// `None` if it always is.
    pub is_right: Option<Expr>,
}

/// A divisor that is not a constant is safe if its exponent is within this either way.
fn most_exponent(ty: Ty) -> i32 {
    if ty == Ty::F32 { 40 } else { 100 }
}

/// A quotient is safe if its exponent is within this either way: its product with the divisor then
/// has two mantissas of room below it, so the remainder is exact.
fn most_quotient_exponent(divisor: &Expr) -> i32 {
    let (ty, most) = (divisor.ty(), most_exponent(divisor.ty()));
    let known = divisor.as_const().map(|it| it.as_f64().abs().log2().abs().ceil() as i32);
    let room = if ty == Ty::F32 { 100 } else { 960 };
    room - known.map_or(most, |exponent| exponent.min(most))
}

fn power_of_two(ty: Ty, exponent: i32) -> Expr {
    Value::float(ty, 2f64.powi(exponent)).into()
}

/// A NaN for a divisor that is not safe, which sends every cell the slow way.
pub fn reciprocal(divisor: Expr) -> Expr {
    let (ty, size) = (divisor.ty(), divisor.clone().unary(UnOp::Abs));
    let limit = most_exponent(ty);
    let is_safe = gt(size.clone(), power_of_two(ty, -limit)) & lt(size, power_of_two(ty, limit));
    let reciprocal =
        is_safe.select(power_of_two(ty, 0) / divisor, Value::float(ty, f64::NAN).into());
    reciprocal.constant().map_or(reciprocal, Expr::Const)
}

/// The 32 bits with a float's sign and exponent, and its others. Integers leave the floating unit free.
fn halves(value: Expr) -> (Expr, Expr) {
    let bits = value.clone().bitcast(value.ty().unsigned());
    match value.ty() {
        Ty::F32 => (bits, Expr::int(Ty::U32, 0)),
        _ => ((bits.clone() >> 32).cast(Ty::U32), bits.cast(Ty::U32)),
    }
}

/// Read as a float, a double's upper half keeps its order, and is a NaN from 2^1017 on.
fn size(value: &Expr) -> Expr {
    halves(value.clone()).0.bitcast(Ty::F32).unary(UnOp::Abs)
}

fn bound(ty: Ty, exponent: i32) -> Expr {
    size(&power_of_two(ty, exponent)).constant().expect("it is a number").into()
}

/// This is false for a double too, if it is near the top of the range.
fn exceeds(value: &Expr, exponent: i32) -> Expr {
    gt(size(value), bound(value.ty(), exponent))
}

fn may_be_zero(value: &Expr) -> bool {
    value.as_const().is_none_or(|it| it.as_f64() == 0.0)
}

/// Whether the dividend is a zero, and the reciprocal has kept it one.
fn stays_zero(dividend: &Expr, guess: &Expr) -> Expr {
    let (upper, lower) = halves(dividend.clone());
    eq((halves(guess.clone()).0 | upper) & 0x7fff_ffff | lower, 0)
}

fn fma(code: &mut Code, a: &Expr, b: &Expr, c: &Expr) -> Expr {
    let [a, b, c] = [a, b, c].map(|it| Box::new(it.clone()));
    code.var(Expr::Fma(a, b, c)).get()
}

fn minus(value: &Expr) -> Expr {
    value.clone().unary(UnOp::Neg)
}

fn double(number: f64) -> Expr {
    Value::f64(number).into()
}

fn estimate(code: &mut Code, of: Expr, is_of_root: bool) -> Expr {
    let to = code.unset(Ty::F64);
    code.push(Stmt::Simt(Simt::Estimate { to: to.var, of, is_of_root }));
    to.get()
}

/// The product with the reciprocal, and the quotient.
fn corrected(code: &mut Code, dividend: &Expr, divisor: &Expr, reciprocal: &Expr) -> (Expr, Reg) {
    let ty = divisor.ty();
    let guess = code.var(dividend.clone() * reciprocal.clone()).get();
    let excess = fma(code, &guess, divisor, &minus(dividend));
    let mut quotient = fma(code, &minus(&excess), reciprocal, &guess);
    // Under a negative divisor, the correction would lose the sign of a zero.
    if may_be_zero(dividend) && divisor.as_const().is_none_or(|value| value.as_f64() < 0.0) {
        let sign = Expr::Const(Value::float(ty, -0.0)).bitcast(ty.unsigned());
        let [own, guessed] = [quotient, guess.clone()].map(|it| it.bitcast(ty.unsigned()));
        quotient = (own | (guessed & sign)).bitcast(ty);
    }
    (guess, code.var(quotient))
}

/// For a divisor whose [`reciprocal`] is at hand.
pub fn by_reciprocal(code: &mut Code, dividend: &Expr, divisor: &Expr, reciprocal: &Expr) -> Quick {
    let is_known = reciprocal.as_const().is_some_and(|it| it.as_f64().is_finite());
    // The reciprocal of a power of two is exact, so a product with it is the quotient.
    if is_known && divisor.as_const().is_some_and(|it| it.as_f64().to_bits() << 12 == 0) {
        return Quick { value: code.var(dividend.clone() * reciprocal.clone()), is_right: None };
    }
    let (guess, value) = corrected(code, dividend, divisor, reciprocal);
    let (ty, limit) = (divisor.ty(), most_quotient_exponent(divisor));
    let below = (ty == Ty::F32).then(|| lt(size(&guess), bound(ty, limit)));
    let is_within = all([exceeds(&guess, -limit)].into_iter().chain(below));
    let is_zero = if is_known { eq(dividend.clone(), 0) } else { stays_zero(dividend, &guess) };
    Quick { value, is_right: Some(is_within | is_zero) }
}

/// For doubles. The assembler lets divisions by one number share its reciprocal.
pub fn quotient(code: &mut Code, dividend: &Expr, divisor: &Expr) -> Quick {
    // From exactly a half, the steps would round down for a divisor whose bits are all ones.
    let rough = (estimate(code, divisor.clone(), false).bitcast(Ty::U64) | 1).bitcast(Ty::F64);
    let error = fma(code, &minus(divisor), &rough, &double(1.0));
    let series = fma(code, &error, &error, &error);
    let faithful = fma(code, &rough, &series, &rough);
    let error = fma(code, &minus(divisor), &faithful, &double(1.0));
    let reciprocal = fma(code, &faithful, &error, &faithful);

    let (guess, value) = corrected(code, dividend, divisor, &reciprocal);
    let is_within = exceeds(dividend, LEAST_OPERAND) & exceeds(&guess, -NORMAL);
    let suits =
        if may_be_zero(dividend) { is_within | stays_zero(dividend, &guess) } else { is_within };
    Quick { value, is_right: Some(suits & exceeds(divisor, -NORMAL)) }
}

/// For a double.
pub fn root(code: &mut Code, square: &Expr) -> Quick {
    let (upper, lower) = halves(square.clone());
    let [least, infinite] =
        [2f64.powi(LEAST_OPERAND), f64::INFINITY].map(|it| (it.to_bits() >> 32) as i64);
    // A zero gets a finite estimate, and then comes through the steps with its sign.
    let raised = max(upper.clone().bitcast(Ty::I32), least).cast(Ty::U64) << 32;
    let rough = estimate(code, raised.bitcast(Ty::F64), true);
    let squared = code.var(rough.clone() * rough.clone()).get();
    let error = fma(code, &minus(&squared), square, &double(1.0));
    let series = fma(code, &error, &double(0.375), &double(0.5));
    let inverse = fma(code, &series, &(rough.clone() * error), &rough);

    let guess = code.var(inverse.clone() * square.clone()).get();
    let remainder = fma(code, &minus(&guess), &guess, square);
    let half = inverse * double(0.5);
    let root = fma(code, &remainder, &half, &guess);
    let is_within = lt(upper.clone() - least, infinite - least);
    Quick { value: code.var(root), is_right: Some(is_within | eq(upper & 0x7fff_ffff | lower, 0)) }
}
