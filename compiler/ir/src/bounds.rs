//! Interval arithmetic on integers.

use crate::BinOp;

/// The least and the greatest value.
pub type Bounds = (i128, i128);

/// The range of an operation's result, given those of its operands; `None` if it is the type's.
pub fn binary_bounds(op: BinOp, a: Bounds, b: Bounds) -> Option<Bounds> {
    let corners = |apply: fn(i128, i128) -> i128| {
        let values = [apply(a.0, b.0), apply(a.0, b.1), apply(a.1, b.0), apply(a.1, b.1)];
        Some((values.into_iter().min()?, values.into_iter().max()?))
    };
    match op {
        BinOp::Add => corners(|a, b| a + b),
        BinOp::Sub => corners(|a, b| a - b),
        BinOp::Mul => corners(i128::saturating_mul),
        BinOp::Min => corners(i128::min),
        BinOp::Max => corners(i128::max),
        BinOp::Div if b.0 > 0 => corners(|a, b| a / b),
        BinOp::Shr if b.0 >= 0 && b.1 < 32 => corners(|a, b| a >> b),
        BinOp::Rem if b.0 > 0 => Some((a.0.clamp(1 - b.1, 0), a.1.clamp(0, b.1 - 1))),
        BinOp::And if b.0 >= 0 => Some((0, b.1)),
        BinOp::And if a.0 >= 0 => Some((0, a.1)),
        BinOp::Or | BinOp::Xor if a.0 >= 0 && b.0 >= 0 => {
            Some((0, ((a.1.max(b.1) + 1) as u128).next_power_of_two() as i128 - 1))
        }
        _ => None,
    }
}
