//! Scalar types and their values.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ty {
    /// The result of a comparison. In memory, one byte that holds 0 or 1.
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    Ptr,
}

impl Ty {
    pub const fn bytes(self) -> u32 {
        match self {
            Ty::Bool | Ty::I8 | Ty::U8 => 1,
            Ty::I16 | Ty::U16 => 2,
            Ty::I32 | Ty::U32 | Ty::F32 => 4,
            Ty::I64 | Ty::U64 | Ty::F64 | Ty::Ptr => 8,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Ty::F32 | Ty::F64)
    }

    pub const fn is_int(self) -> bool {
        !matches!(self, Ty::Bool | Ty::F32 | Ty::F64 | Ty::Ptr)
    }

    pub const fn is_signed(self) -> bool {
        matches!(self, Ty::I8 | Ty::I16 | Ty::I32 | Ty::I64)
    }

    /// The unsigned integer type of the same size.
    pub const fn unsigned(self) -> Ty {
        match self.bytes() {
            1 => Ty::U8,
            2 => Ty::U16,
            4 => Ty::U32,
            _ => Ty::U64,
        }
    }

    /// The least and greatest value of a type that is not floating.
    pub const fn int_range(self) -> (i128, i128) {
        let bits = self.bytes() * 8;
        match self {
            Ty::Bool => (0, 1),
            _ if self.is_signed() => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            _ => (0, (1 << bits) - 1),
        }
    }
}

/// A scalar. Two values are equal when their bits are, so a NaN equals itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Value {
    ty: Ty,
    bits: u64,
}

impl Value {
    /// The value held in the low `ty.bytes()` bytes of `word`; the other bytes are ignored.
    pub const fn from_bits(ty: Ty, word: u64) -> Value {
        let spare = 64 - ty.bytes() * 8;
        let bits = match ty {
            Ty::Bool => (word as u8 != 0) as u64,
            _ if ty.is_signed() => ((word << spare) as i64 >> spare) as u64,
            _ => word << spare >> spare,
        };
        Value { ty, bits }
    }

    /// `number` converted to `ty` as C would.
    pub fn int(ty: Ty, number: i64) -> Value {
        match ty {
            Ty::Bool => Value::bool(number != 0),
            Ty::F32 => Value::f32(number as f32),
            Ty::F64 => Value::f64(number as f64),
            _ => Value::from_bits(ty, number as u64),
        }
    }

    /// `number` rounded to the floating type `ty`.
    pub fn float(ty: Ty, number: f64) -> Value {
        if ty == Ty::F32 { Value::f32(number as f32) } else { Value::f64(number) }
    }

    pub const fn bool(truth: bool) -> Value {
        Value { ty: Ty::Bool, bits: truth as u64 }
    }

    pub const fn f32(number: f32) -> Value {
        Value { ty: Ty::F32, bits: number.to_bits() as u64 }
    }

    pub const fn f64(number: f64) -> Value {
        Value { ty: Ty::F64, bits: number.to_bits() }
    }

    pub const fn ty(self) -> Ty {
        self.ty
    }

    /// The bits: sign-extended for a signed type, zero-extended for the rest.
    pub const fn bits(self) -> u64 {
        self.bits
    }

    pub const fn as_i64(self) -> i64 {
        self.bits as i64
    }

    /// The mathematical value of an integer.
    pub const fn as_i128(self) -> i128 {
        if self.ty.is_signed() { self.bits as i64 as i128 } else { self.bits as i128 }
    }

    /// The nearest double to a value of any type.
    pub fn as_f64(self) -> f64 {
        match self.ty {
            Ty::F32 => f64::from(f32::from_bits(self.bits as u32)),
            Ty::F64 => f64::from_bits(self.bits),
            _ => self.as_i128() as f64,
        }
    }

    pub fn is_true(self) -> bool {
        if self.ty.is_float() { self.as_f64() != 0.0 } else { self.bits != 0 }
    }
}
