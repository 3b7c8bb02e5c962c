//! PTX's types, and the Rust types that stand for them.

/// The untyped `.b` types count as unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Pred,
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    F32,
    F64,
}

impl Type {
    pub fn parse(name: &str) -> Option<Type> {
        Some(match name {
            "pred" => Type::Pred,
            "b8" | "u8" => Type::U8,
            "b16" | "u16" => Type::U16,
            "b32" | "u32" => Type::U32,
            "b64" | "u64" => Type::U64,
            "s8" => Type::S8,
            "s16" => Type::S16,
            "s32" => Type::S32,
            "s64" => Type::S64,
            "f32" => Type::F32,
            "f64" => Type::F64,
            _ => return None,
        })
    }

    pub const fn bits(self) -> u32 {
        match self {
            Type::Pred => 1,
            Type::U8 | Type::S8 => 8,
            Type::U16 | Type::S16 => 16,
            Type::U32 | Type::S32 | Type::F32 => 32,
            Type::U64 | Type::S64 | Type::F64 => 64,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    pub const fn is_signed(self) -> bool {
        matches!(self, Type::S8 | Type::S16 | Type::S32 | Type::S64)
    }

    /// The low bits of `word`, extended as this type is.
    #[inline(always)]
    pub const fn extend(self, word: u64) -> u64 {
        let spare = 64 - self.bits();
        if self.is_signed() {
            ((word << spare) as i64 >> spare) as u64
        } else {
            word << spare >> spare
        }
    }

    /// The number that the low bits of `word` stand for, in an integer type.
    #[inline(always)]
    pub const fn integer(self, word: u64) -> i128 {
        if self.is_signed() { self.extend(word) as i64 as i128 } else { self.extend(word) as i128 }
    }
}

pub trait Number: Copy + PartialOrd + 'static {
    const TYPE: Type;
    fn of(word: u64) -> Self;
    fn word(self) -> u64;
}

macro_rules! integers {
    ($($rust:ident $ty:ident),*) => {$(
        impl Number for $rust {
            const TYPE: Type = Type::$ty;
            fn of(word: u64) -> Self {
                word as $rust
            }
            fn word(self) -> u64 {
                self as u64
            }
        }
    )*};
}

integers!(u8 U8, u16 U16, u32 U32, u64 U64, i8 S8, i16 S16, i32 S32, i64 S64);

impl Number for f32 {
    const TYPE: Type = Type::F32;
    fn of(word: u64) -> Self {
        f32::from_bits(word as u32)
    }
    /// In single precision, every NaN that an operation gives is the same one.
    fn word(self) -> u64 {
        if self.is_nan() { 0x7fff_ffff } else { self.to_bits().into() }
    }
}

impl Number for f64 {
    const TYPE: Type = Type::F64;
    fn of(word: u64) -> Self {
        f64::from_bits(word)
    }
    fn word(self) -> u64 {
        self.to_bits()
    }
}

/// Evaluates `$body` with `$alias` naming the Rust type for `$ty`, which must be among those listed.
macro_rules! with_type {
    ($ty:expr, $alias:ident in [$($rust:ident)*], $body:expr) => {
        match $ty {
            $(ty if ty == <$rust as $crate::decode::number::Number>::TYPE => {
                type $alias = $rust;
                $body
            })*
            _ => Err($crate::decode::unknown()),
        }
    };
}

pub(super) use with_type;
