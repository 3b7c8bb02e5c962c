//! Division by a number that does not change, with the bits of a true division.
//!
//! For floats: with `r = 1 / d` correctly rounded, `q = x × r` corrected once by its remainder is the correctly
//! rounded `x / d` (Brisebarre, Muller and Raina), as long as nothing overflows or underflows.
//! That takes three operations, where the GPU's own division takes ten and a branch. Here one
//! branch serves all of a thread's cells, so their arithmetic stays interleaved.

use halocline_ir::{BinOp, Expr, Stmt, Ty, UnOp, Value};

use crate::code::{Code, Function, Reg, all, eq, gt, lt};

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

/// A division by a number whose [`reciprocal`] is at hand.
pub struct Division {
    pub dividend: Expr,
    pub divisor: Expr,
    pub reciprocal: Expr,
}

/// Whether the guess is in the range where one correction is right, or is that of a zero.
fn is_safe(dividend: &Expr, divisor: &Expr, guess: Expr) -> Expr {
    let (ty, limit) = (divisor.ty(), most_quotient_exponent(divisor));
    // Read as a float, a double's upper half keeps its order, and is a NaN from 2^1017 on.
    let size = |value: Expr| halves(value).0.bitcast(Ty::F32).unary(UnOp::Abs);
    let bound =
        |exponent| size(power_of_two(ty, exponent)).constant().expect("it is a number").into();
    let [least, most]: [Expr; 2] = [-limit, limit].map(bound);
    let below = (ty == Ty::F32).then(|| lt(size(guess.clone()), most));
    let is_within = all([gt(size(guess.clone()), least)].into_iter().chain(below));
    let is_zero = if reciprocal(divisor.clone()).as_const().is_some_and(|it| !it.as_f64().is_nan())
    {
        eq(dividend.clone(), Expr::int(ty, 0))
    } else {
        let (upper, lower) = halves(dividend.clone());
        eq((halves(guess).0 | upper) & 0x7fff_ffff | lower, 0)
    };
    is_within | is_zero
}

pub fn divide(code: &mut Code, divisions: &[Division]) -> Vec<Reg> {
    let fma = |a: Expr, b: &Expr, c: Expr| Expr::Fma(a.into(), b.clone().into(), c.into());
    let (mut quotients, mut safe) = (Vec::new(), Vec::new());
    for Division { dividend, divisor, reciprocal } in divisions {
        // The reciprocal of a power of two is exact, so a product with it is the quotient.
        let fraction = |it: Value| it.as_f64().to_bits() << 12;
        if divisor.as_const().is_some_and(|it| fraction(it) == 0)
            && reciprocal.as_const().is_some_and(|it| it.as_f64().is_finite())
        {
            quotients.push(code.var(dividend.clone() * reciprocal.clone()));
            continue;
        }
        let ty = divisor.ty();
        let guess = code.var(dividend.clone() * reciprocal.clone());
        let excess = code.var(fma(guess.get(), divisor, dividend.clone().unary(UnOp::Neg)));
        let quotient = code.var(fma(excess.get().unary(UnOp::Neg), reciprocal, guess.get()));
        // Under a negative divisor, the correction would lose the sign of a zero.
        if divisor.as_const().is_none_or(|value| value.as_f64() < 0.0) {
            let sign = Expr::Const(Value::float(ty, -0.0)).bitcast(ty.unsigned());
            let [own, guessed] = [quotient, guess].map(|value| value.get().bitcast(ty.unsigned()));
            code.set(quotient, (own | (guessed & sign)).bitcast(ty));
        }
        safe.push(code.var(is_safe(dividend, divisor, guess.get())).get());
        quotients.push(quotient);
    }
    if safe.is_empty() {
        return quotients;
    }
    code.when(!all(safe), |code| {
        for (&quotient, Division { dividend, divisor, .. }) in quotients.iter().zip(divisions) {
            code.set(quotient, dividend.clone() / divisor.clone());
        }
    });
    quotients
}

/// Rewrites each assignment of a quotient whose divisor is a constant.
pub fn by_constants(function: &mut Function) {
    let mut code = Code::within(std::mem::take(&mut function.frame));
    function.body = rewritten(&mut code, std::mem::take(&mut function.body));
    function.frame = code.frame;
}

fn rewritten(code: &mut Code, body: Vec<Stmt>) -> Vec<Stmt> {
    code.capture(|code| {
        for mut stmt in body {
            for inner in stmt.bodies_mut() {
                *inner = rewritten(code, std::mem::take(inner));
            }
            if let Stmt::Assign(_, value) = &mut stmt
                && let Expr::Binary(BinOp::Div, dividend, divisor) = value
                && divisor.as_const().is_some_and(|divisor| divisor.ty().is_float())
            {
                let dividend = code.var((**dividend).clone()).get();
                let (divisor, reciprocal) = ((**divisor).clone(), reciprocal((**divisor).clone()));
                *value = divide(code, &[Division { dividend, divisor, reciprocal }])[0].get();
            }
            code.push(stmt);
        }
    })
}

/// A division or remainder of integers by a constant, as a product and shifts. The assembler
/// would take some twenty instructions, or in 64 bits call a routine.
pub fn of_integers(expr: &Expr) -> Option<Expr> {
    let Expr::Binary(op @ (BinOp::Div | BinOp::Rem), dividend, divisor) = expr else { return None };
    let (ty, x) = (divisor.ty(), (**dividend).clone());
    let divisor = divisor.as_const().filter(|_| !ty.is_float())?.as_i64();
    // The dividend is repeated, so it must be cheap and have no such division in it.
    let is_costly =
        |node: &Expr| matches!(node, Expr::Load { .. } | Expr::Binary(BinOp::Div | BinOp::Rem, ..));
    (divisor > 1 && !x.any(&is_costly)).then_some(())?;
    let (shift, top) = (i64::from((divisor - 1).ilog2() + 1), 8 * i64::from(ty.bytes()) - 1);
    let factor = |bits: i64| (1i128 << (bits + shift)) / i128::from(divisor) + 1;

    let quotient = match ty {
        Ty::U32 | Ty::U64 if divisor.count_ones() == 1 => x.clone() >> shift,
        Ty::I32 | Ty::I64 if divisor.count_ones() == 1 => {
            (x.clone() + ((x.clone() >> top) & (divisor - 1))) >> shift
        }
        Ty::U32 => {
            let wide = x.clone().cast(Ty::U64);
            ((((wide.clone() * i64::from(factor(32) as u32)) >> 32) + wide) >> shift).cast(ty)
        }
        Ty::I32 => {
            ((x.clone().cast(Ty::I64) * factor(31) as i64) >> (31 + shift)).cast(ty)
                - (x.clone() >> top)
        }
        _ => return None,
    };
    Some(if *op == BinOp::Div { quotient } else { x - quotient * divisor })
}

#[cfg(test)]
mod tests {
    use halocline_ir::VarId;

    use super::*;

    #[test]
    fn integers_divide_as_they_did() {
        let divisors = [2, 3, 7, 32, 100, 641, 8194, 1 << 30, (1 << 30) + 1, i64::from(i32::MAX)];
        for (ty, op) in [Ty::I32, Ty::U32, Ty::I64, Ty::U64]
            .into_iter()
            .flat_map(|ty| [(ty, BinOp::Div), (ty, BinOp::Rem)])
        {
            for divisor in
                divisors.into_iter().filter(|divisor| ty.bytes() == 4 || divisor.count_ones() == 1)
            {
                let plain = Expr::Var(VarId(0), ty).binary(op, Expr::int(ty, divisor));
                let (least, most) = ty.int_range();
                let near = [
                    least,
                    -i128::from(divisor),
                    0,
                    divisor.into(),
                    most / i128::from(divisor) * i128::from(divisor),
                    most,
                ];
                for x in near.into_iter().flat_map(|x| [x - 1, x, x + 1]) {
                    let [fast, slow] =
                        [of_integers(&plain).unwrap(), plain.clone()].map(|mut expr| {
                            expr.rewrite(&mut |node| {
                                if let Expr::Var(..) = node {
                                    *node = Expr::int(ty, x as i64);
                                }
                            });
                            expr.constant().unwrap()
                        });
                    assert_eq!(fast, slow, "{x} {op:?} {divisor} in {ty:?}");
                }
            }
        }
    }
}
