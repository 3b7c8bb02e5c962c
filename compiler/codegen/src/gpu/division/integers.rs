//! Division of integers by constants.

use halocline_ir::{BinOp, Expr, Ty};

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
