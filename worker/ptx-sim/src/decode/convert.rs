//! Moves and conversions.

use super::number::{Number, Type, with_type};
use super::{Action, Decoded, Decoder, unknown};
use crate::syntax::Operand;
use crate::warp::{LOCAL_WINDOW, SHARED_WINDOW, lanes};

impl Decoder<'_> {
    pub(super) fn mov(&mut self) -> Decoded {
        let ty = self.ty()?;
        let half = if ty == Type::U64 { Type::U32 } else { Type::U16 };
        let can_split = matches!(ty, Type::U32 | Type::U64);
        match self.operands()? {
            [Operand::Vector(halves), whole] if can_split && halves.len() == 2 => {
                let whole = self.source(whole, ty)?;
                let (low, high) =
                    (self.register(&halves[0], half)?, self.register(&halves[1], half)?);
                Ok(Action::Compute(Box::new(move |warp, mask| {
                    for lane in lanes(mask) {
                        let word = warp.rows[whole][lane];
                        (warp.rows[low][lane], warp.rows[high][lane]) = (word, word >> half.bits());
                    }
                })))
            }
            [whole, Operand::Vector(halves)] if can_split && halves.len() == 2 => {
                let whole = self.register(whole, ty)?;
                let halves = [self.source(&halves[0], half)?, self.source(&halves[1], half)?];
                Ok(Action::Compute(Box::new(move |warp, mask| {
                    warp.map(mask, whole, halves, |[low, high]| {
                        half.extend(low) | high << half.bits()
                    });
                })))
            }
            _ => self.lanewise(ty, [ty], |[word]| word),
        }
    }

    pub(super) fn convert_address(&mut self) -> Decoded {
        let window = match self.one_of(&["global", "shared", "local"]).ok_or_else(unknown)? {
            "shared" => SHARED_WINDOW,
            "local" => LOCAL_WINDOW,
            _ => 0,
        };
        let (shift, ty) = (if self.has("to") { window.wrapping_neg() } else { window }, self.ty()?);
        self.lanewise(ty, [ty], move |[address]| address.wrapping_add(shift))
    }

    pub(super) fn convert(&mut self) -> Decoded {
        let (from, to) = (self.ty()?, self.ty()?);
        match (from, to) {
            (Type::Pred, _) | (_, Type::Pred) => Err(unknown()),
            (Type::F32, Type::F64) => self.lanewise(to, [from], |[a]| f64::from(f32::of(a)).word()),
            (Type::F64, Type::F32) if self.has("rn") => {
                self.lanewise(to, [from], |[a]| (f64::of(a) as f32).word())
            }
            (Type::F64, Type::F32) => Err("expected `.rn`".into()),
            (Type::F32 | Type::F64, _) => self.convert_to_whole(from, to),
            (_, Type::F32 | Type::F64) if !self.has("rn") => Err("expected `.rn`".into()),
            (_, Type::F32 | Type::F64) => with_type!(to, T in [f32 f64], match from.is_signed() {
                true => self.lanewise(to, [from], move |[a]| (from.extend(a) as i64 as T).word()),
                false => self.lanewise(to, [from], move |[a]| (from.extend(a) as T).word()),
            }),
            (Type::S32, Type::S64 | Type::U64) => {
                self.lanewise(to, [from], |[a]| i32::of(a).word())
            }
            _ => self.lanewise(to, [from], move |[a]| to.extend(from.extend(a))),
        }
    }

    fn convert_to_whole(&mut self, from: Type, to: Type) -> Decoded {
        let round = match self.one_of(&["rzi", "rmi", "rpi", "rni"]) {
            Some("rzi") => f64::trunc,
            Some("rmi") => f64::floor,
            Some("rpi") => f64::ceil,
            Some("rni") => f64::round_ties_even,
            _ => return Err("expected a way to round".into()),
        };
        let whole =
            move |word| round(if from == Type::F32 { f32::of(word).into() } else { f64::of(word) });
        let of_nan = match to.is_float() {
            true => f64::NAN.to_bits() | 0x7fff_ffff,
            false if from == Type::F64 || to.bits() == 64 => to.extend(1 << (to.bits() - 1)),
            false => 0,
        };
        // What is out of range saturates, in PTX as in Rust.
        with_type!(to, T in [u8 u16 u32 u64 i8 i16 i32 i64 f32 f64], self.lanewise(to, [from], move |[a]| {
            let whole: f64 = whole(a);
            if whole.is_nan() { of_nan } else { (whole as T).word() }
        }))
    }
}
