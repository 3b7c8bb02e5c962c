//! The value of each operation: what constant folding and the host side of a region compute.

use std::cmp::Ordering;

use crate::{BinOp, CmpOp, Expr, Ty, UnOp, Value, VarId};

impl Value {
    pub fn unary(self, op: UnOp) -> Value {
        let ty = self.ty();
        let sign = 1 << (ty.bytes() * 8 - 1);
        match op {
            UnOp::Neg if ty.is_float() => Value::from_bits(ty, self.bits() ^ sign),
            UnOp::Abs if ty.is_float() => Value::from_bits(ty, self.bits() & !sign),
            UnOp::Neg => Value::from_bits(ty, self.bits().wrapping_neg()),
            UnOp::Abs => Value::from_bits(ty, self.as_i128().unsigned_abs() as u64),
            UnOp::Not if ty == Ty::Bool => Value::bool(!self.is_true()),
            UnOp::Not => Value::from_bits(ty, !self.bits()),
            UnOp::Sqrt => Value::float(ty, self.as_f64().sqrt()),
            UnOp::Floor => Value::float(ty, self.as_f64().floor()),
            UnOp::Ceil => Value::float(ty, self.as_f64().ceil()),
            UnOp::Trunc => Value::float(ty, self.as_f64().trunc()),
            UnOp::Rint => Value::float(ty, self.as_f64().round_ties_even()),
        }
    }

    /// `None` for a division by zero, or an operation that the type lacks.
    pub fn binary(self, op: BinOp, other: Value) -> Option<Value> {
        let ty = self.ty();
        if ty.is_float() {
            // A double has more than twice a float's digits, so rounding twice loses nothing.
            let (a, b) = (self.as_f64(), other.as_f64());
            let result = match op {
                BinOp::Add => a + b,
                BinOp::Sub => a - b,
                BinOp::Mul => a * b,
                BinOp::Div => a / b,
                BinOp::Min | BinOp::Max if a.is_nan() => b,
                BinOp::Min | BinOp::Max if b.is_nan() => a,
                BinOp::Min => std::cmp::min_by(a, b, f64::total_cmp),
                BinOp::Max => std::cmp::max_by(a, b, f64::total_cmp),
                _ => return None,
            };
            return Some(Value::float(ty, result));
        }
        let (a, b) = (self.as_i128(), other.as_i128());
        let shift = b as u32 % (ty.bytes() * 8);
        let result = match op {
            BinOp::Add => a + b,
            BinOp::Sub => a - b,
            BinOp::Mul => a.wrapping_mul(b),
            BinOp::Div => a.checked_div(b)?,
            BinOp::Rem => a.checked_rem(b)?,
            BinOp::Min => a.min(b),
            BinOp::Max => a.max(b),
            BinOp::And => a & b,
            BinOp::Or => a | b,
            BinOp::Xor => a ^ b,
            BinOp::Shl => a << shift,
            BinOp::Shr => a >> shift,
        };
        Some(Value::from_bits(ty, result as u64))
    }

    pub fn compare(self, op: CmpOp, other: Value) -> bool {
        let order = if self.ty().is_float() {
            self.as_f64().partial_cmp(&other.as_f64())
        } else {
            Some(self.as_i128().cmp(&other.as_i128()))
        };
        match op {
            CmpOp::Eq => order == Some(Ordering::Equal),
            CmpOp::Ne => order != Some(Ordering::Equal),
            CmpOp::Lt => order == Some(Ordering::Less),
            CmpOp::Gt => order == Some(Ordering::Greater),
            CmpOp::Le => order.is_some_and(Ordering::is_le),
            CmpOp::Ge => order.is_some_and(Ordering::is_ge),
        }
    }

    pub fn cast(self, to: Ty) -> Value {
        match (self.ty().is_float(), to) {
            (_, Ty::Bool) => Value::bool(self.is_true()),
            (false, Ty::F32) => Value::f32(self.as_i128() as f32),
            (_, Ty::F32 | Ty::F64) => Value::float(to, self.as_f64()),
            (true, _) => Value::from_bits(to, self.as_f64() as i128 as u64),
            (false, _) => Value::from_bits(to, self.bits()),
        }
    }

    pub fn fma(self, factor: Value, addend: Value) -> Value {
        let (a, b, c) = (self.as_f64(), factor.as_f64(), addend.as_f64());
        match self.ty() {
            Ty::F32 => Value::f32((a as f32).mul_add(b as f32, c as f32)),
            _ => Value::f64(a.mul_add(b, c)),
        }
    }
}

impl Expr {
    /// The value of an expression that needs only variables.
    pub fn eval_with(&self, var: impl Fn(VarId) -> Option<Value>) -> Option<Value> {
        self.eval(&|leaf| if let Expr::Var(id, _) = leaf { var(*id) } else { None })
    }

    /// The value, with `leaf` asked for each variable, load, local and thread index.
    /// `None` if it has no answer, or on a division by zero.
    pub fn eval(&self, leaf: &impl Fn(&Expr) -> Option<Value>) -> Option<Value> {
        Some(match self {
            Expr::Const(value) => *value,
            Expr::Var(..) | Expr::Local(_) | Expr::Load { .. } | Expr::Thread(..) => leaf(self)?,
            Expr::Offset(base, bytes) => {
                let sum = base.eval(leaf)?.bits().wrapping_add(bytes.eval(leaf)?.bits());
                Value::from_bits(Ty::Ptr, sum)
            }
            Expr::Unary(op, a) => a.eval(leaf)?.unary(*op),
            Expr::Binary(op, a, b) => a.eval(leaf)?.binary(*op, b.eval(leaf)?)?,
            Expr::Compare(op, a, b) => Value::bool(a.eval(leaf)?.compare(*op, b.eval(leaf)?)),
            Expr::Cast(ty, a) => a.eval(leaf)?.cast(*ty),
            Expr::Bitcast(ty, a) => Value::from_bits(*ty, a.eval(leaf)?.bits()),
            Expr::Select(cond, a, b) => {
                if cond.eval(leaf)?.is_true() { a } else { b }.eval(leaf)?
            }
            Expr::Fma(a, b, c) => a.eval(leaf)?.fma(b.eval(leaf)?, c.eval(leaf)?),
        })
    }

    /// The value, if it needs only constants.
    pub fn constant(&self) -> Option<Value> {
        self.eval(&|_| None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_wrap_at_their_own_width() {
        assert_eq!((Expr::int(Ty::U8, 250) + 10).constant(), Some(Value::int(Ty::U8, 4)));
        assert_eq!((Expr::int(Ty::I32, -7) >> 1).constant(), Some(Value::int(Ty::I32, -4)));
        assert_eq!((Expr::int(Ty::U32, -8) >> 29).constant(), Some(Value::int(Ty::U32, 7)));
        assert_eq!((Expr::int(Ty::I32, -7) % 2).constant(), Some(Value::int(Ty::I32, -1)));
        assert_eq!((Expr::i64(1) / 0).constant(), None);
    }

    #[test]
    fn max_drops_a_nan_and_orders_the_zeros() {
        let max = |a, b| Value::f64(a).binary(BinOp::Max, Value::f64(b));
        assert_eq!(max(f64::NAN, -1.0), Some(Value::f64(-1.0)));
        assert_eq!(max(0.0, -0.0), Some(Value::f64(0.0)));
        assert_eq!(max(-0.0, 0.0), Some(Value::f64(0.0)));
    }

    #[test]
    fn a_long_rounds_to_float_in_one_step() {
        let just_above_a_tie = Value::int(Ty::I64, (1 << 60) + (1 << 36) + 1);
        assert_eq!(just_above_a_tie.cast(Ty::F32).as_f64(), ((1u64 << 60) + (1 << 37)) as f64);
    }
}
