//! Floating division by a number that does not change, with the bits of a true division.
//!
//! With `r = 1 / d` correctly rounded, `q = x × r` corrected once by its remainder is the correctly
//! rounded `x / d` (Brisebarre, Muller and Raina), as long as nothing overflows or underflows.
//! That takes three operations, where the GPU's own division takes ten and a branch. Here one
//! branch serves all of a thread's cells, so their arithmetic stays interleaved.

use halocline_ir::{BinOp, Expr, Stmt, Ty, UnOp, Value};

use crate::code::{Code, Function, Reg, all, eq, gt, lt};

/// The exponents within which a divisor, and a quotient, are safe.
fn limits(ty: Ty) -> (i32, [i32; 2]) {
    if ty == Ty::F32 { (40, [-60, 80]) } else { (200, [-700, 700]) }
}

fn power_of_two(ty: Ty, exponent: i32) -> Expr {
    Value::float(ty, 2f64.powi(exponent)).into()
}

/// A NaN for a divisor that is not safe, which sends every cell the slow way.
pub fn reciprocal(divisor: Expr) -> Expr {
    let (ty, size) = (divisor.ty(), divisor.clone().unary(UnOp::Abs));
    let limit = limits(ty).0;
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

pub fn divide(code: &mut Code, dividends: &[Expr], divisor: &Expr, reciprocal: &Expr) -> Vec<Reg> {
    let ty = divisor.ty();
    let size = |value: Expr| halves(value).0 & 0x7fff_ffff;
    let [least, most] = limits(ty)
        .1
        .map(|exponent| size(power_of_two(ty, exponent)).constant().map_or(0, Value::as_i64));
    let fma = |a: Expr, b: &Expr, c: Expr| Expr::Fma(a.into(), b.clone().into(), c.into());
    let (mut quotients, mut safe) = (Vec::new(), Vec::new());
    for dividend in dividends {
        let guess = code.var(dividend.clone() * reciprocal.clone());
        let excess = code.var(fma(guess.get(), divisor, dividend.clone().unary(UnOp::Neg)));
        let quotient = code.var(fma(excess.get().unary(UnOp::Neg), reciprocal, guess.get()));
        // Under a negative divisor, the correction would lose the sign of a zero.
        if divisor.as_const().is_none_or(|value| value.as_f64() < 0.0) {
            let sign = Expr::Const(Value::float(ty, -0.0)).bitcast(ty.unsigned());
            let [own, guessed] = [quotient, guess].map(|value| value.get().bitcast(ty.unsigned()));
            code.set(quotient, (own | (guessed & sign)).bitcast(ty));
        }
        let guessed = code.var(size(guess.get()));
        let is_zero = eq(guessed | size(dividend.clone()) | halves(dividend.clone()).1, 0);
        safe.push(code.var(lt(guessed - least, most - least) | is_zero).get());
        quotients.push(quotient);
    }
    code.when(!all(safe), |code| {
        for (&quotient, dividend) in quotients.iter().zip(dividends) {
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
                *value =
                    divide(code, &[dividend], divisor, &reciprocal((**divisor).clone()))[0].get();
            }
            code.push(stmt);
        }
    })
}
