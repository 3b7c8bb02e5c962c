//! Arithmetic, logic and comparisons.

use std::cmp::Ordering;

use super::number::{Number, Type, with_type};
use super::{Decoded, Decoder, unknown};

/// An estimate takes and gives only the upper half of a double, and no subnormal number.
fn rough(number: f64) -> f64 {
    let kept = if number.is_subnormal() { 1 << 63 } else { !0 << 32 };
    f64::from_bits(number.to_bits() & kept)
}

impl Decoder<'_> {
    pub(super) fn arithmetic(&mut self, name: &str) -> Decoded {
        let ty = self.ty()?;
        match (name, ty) {
            (_, Type::F32 | Type::F64) => self.floating(name, ty),
            ("and", _) => self.lanewise(ty, [ty; 2], |[a, b]| a & b),
            ("or", _) => self.lanewise(ty, [ty; 2], |[a, b]| a | b),
            ("xor", _) => self.lanewise(ty, [ty; 2], |[a, b]| a ^ b),
            // Only the lowest bit of a predicate counts.
            ("not", _) => self.lanewise(ty, [ty], |[a]| !a),
            ("mul" | "mad", _) => self.multiply(name == "mad", ty),
            _ => self.integer(name, ty),
        }
    }

    fn unary<T: Number>(&mut self, f: impl Fn(T) -> T + Send + Sync + 'static) -> Decoded {
        self.lanewise(T::TYPE, [T::TYPE], move |[a]| f(T::of(a)).word())
    }

    fn binary<T: Number>(&mut self, f: impl Fn(T, T) -> T + Send + Sync + 'static) -> Decoded {
        self.lanewise(T::TYPE, [T::TYPE; 2], move |[a, b]| f(T::of(a), T::of(b)).word())
    }

    fn floating(&mut self, name: &str, ty: Type) -> Decoded {
        if ty == Type::F64 && self.has("approx") && self.has("ftz") {
            return match name {
                "rcp" => self.unary(|a| rough(rough(a).recip())),
                "rsqrt" => self.unary(|a| rough(rough(a).sqrt().recip())),
                _ => Err(unknown()),
            };
        }
        let rounds = matches!(name, "add" | "sub" | "mul" | "div" | "rcp" | "sqrt" | "fma");
        if rounds && !self.has("rn") {
            return Err("without `.rn` the assembler may change the result".into());
        }
        let sign = 1 << (ty.bits() - 1);
        with_type!(ty, T in [f32 f64], match name {
            "add" => self.binary(|a: T, b| a + b),
            "sub" => self.binary(|a: T, b| a - b),
            "mul" => self.binary(|a: T, b| a * b),
            "div" => self.binary(|a: T, b| a / b),
            "rcp" => self.unary(T::recip),
            "sqrt" => self.unary(T::sqrt),
            "fma" => self.lanewise(ty, [ty; 3], |[a, b, c]| T::of(a).mul_add(T::of(b), T::of(c)).word()),
            "neg" => self.lanewise(ty, [ty], move |[a]| a ^ sign),
            "abs" => self.lanewise(ty, [ty], move |[a]| a & !sign),
            // A NaN loses, and -0 is less than +0.
            "min" => self.binary(|a: T, b| if b.is_nan() || a < b || a == b && a.is_sign_negative() { a } else { b }),
            "max" => self.binary(|a: T, b| if b.is_nan() || a > b || a == b && a.is_sign_positive() { a } else { b }),
            _ => Err(unknown()),
        })
    }

    fn integer(&mut self, name: &str, ty: Type) -> Decoded {
        with_type!(ty, T in [u16 u32 u64 i16 i32 i64], match name {
            "add" => self.binary(T::wrapping_add),
            "sub" => self.binary(T::wrapping_sub),
            // Dividing by zero gives some number, and no trap.
            "div" => self.binary(|a: T, b| if b == 0 { !0 } else { a.wrapping_div(b) }),
            "rem" => self.binary(|a: T, b| if b == 0 { !0 } else { a.wrapping_rem(b) }),
            "min" => self.binary(T::min),
            "max" => self.binary(T::max),
            "neg" if ty.is_signed() => self.unary(T::wrapping_neg),
            "abs" if ty.is_signed() => self.unary(|a: T| a.max(a.wrapping_neg())),
            // A count beyond the width shifts everything out.
            "shl" => self.lanewise(ty, [ty, Type::U32], |[a, n]| T::of(a).unbounded_shl(n as u32).word()),
            "shr" => self.lanewise(ty, [ty, Type::U32], |[a, n]| T::of(a).unbounded_shr(n as u32).word()),
            _ => Err(unknown()),
        })
    }

    fn multiply(&mut self, adds: bool, ty: Type) -> Decoded {
        let part = self.one_of(&["lo", "hi", "wide"]);
        with_type!(ty, T in [u16 u32 u64 i16 i32 i64], match (part, ty.bits()) {
            (Some("lo"), _) => self.product(adds, ty, ty, |a, b| T::of(a).wrapping_mul(T::of(b)).word()),
            (Some("hi"), _) => self.product(adds, ty, ty, |a, b| {
                (T::TYPE.integer(a).wrapping_mul(T::TYPE.integer(b)) >> T::BITS) as u64
            }),
            (Some("wide"), bits @ (16 | 32)) => {
                let wide = if bits == 16 { Type::U32 } else { Type::U64 };
                self.product(adds, wide, ty, |a, b| T::of(a).word().wrapping_mul(T::of(b).word()))
            }
            _ => Err(unknown()),
        })
    }

    fn product(
        &mut self,
        adds: bool,
        to: Type,
        from: Type,
        f: impl Fn(u64, u64) -> u64 + Send + Sync + 'static,
    ) -> Decoded {
        match adds {
            true => self.lanewise(to, [from, from, to], move |[a, b, c]| f(a, b).wrapping_add(c)),
            false => self.lanewise(to, [from; 2], move |[a, b]| f(a, b)),
        }
    }

    pub(super) fn select(&mut self) -> Decoded {
        let ty = self.ty()?;
        self.lanewise(ty, [ty, ty, Type::Pred], |[a, b, cond]| if cond & 1 != 0 { a } else { b })
    }

    pub(super) fn compare(&mut self) -> Decoded {
        let ty = self.ty()?;
        let name = if self.modifiers.is_empty() { "" } else { self.modifiers.remove(0) };
        let is_unsigned = !ty.is_float() && !ty.is_signed();
        let (order, if_nan) = match name {
            "lo" if is_unsigned => ("lt", false),
            "ls" if is_unsigned => ("le", false),
            "hi" if is_unsigned => ("gt", false),
            "hs" if is_unsigned => ("ge", false),
            "nan" if ty.is_float() => ("never", true),
            "num" if ty.is_float() => ("always", false),
            _ => name
                .strip_suffix('u')
                .filter(|_| ty.is_float())
                .map_or((name, false), |order| (order, true)),
        };
        let [if_less, if_equal, if_greater] = match order {
            "eq" => [false, true, false],
            "ne" => [true, false, true],
            "lt" => [true, false, false],
            "le" => [true, true, false],
            "gt" => [false, false, true],
            "ge" => [false, true, true],
            "never" => [false; 3],
            "always" => [true; 3],
            _ => return Err(unknown()),
        };
        with_type!(ty, T in [u16 u32 u64 i16 i32 i64 f32 f64], self.lanewise(Type::Pred, [ty; 2], move |[a, b]| {
            u64::from(match T::of(a).partial_cmp(&T::of(b)) {
                Some(Ordering::Less) => if_less,
                Some(Ordering::Equal) => if_equal,
                Some(Ordering::Greater) => if_greater,
                None => if_nan,
            })
        }))
    }
}
