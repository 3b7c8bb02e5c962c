//! Reductions: the words that a kernel leaves behind, and what they mean.
//!
//! Each reduction owns a run of 64-bit words that start as zero, so every encoding here makes
//! zero the identity. Threads, launches and ranks merge into the words in any order, and the
//! result does not depend on it.

mod accumulator;
mod binned;
mod foreseen;
mod together;

use halocline_ir::{AtomicOp, Expr, Kernel, ReduceOp, Ty, Value};

pub(crate) use accumulator::{Accumulator, Style, butterfly, is_magnitude, is_magnitude_value};
pub(crate) use binned::TERMS_BETWEEN_FLUSHES;
pub(crate) use together::flush_block;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Slot {
    pub op: ReduceOp,
    pub ty: Ty,
    /// The first of its words.
    pub word: usize,
}

/// The slots of a kernel's reductions, side by side.
pub fn slots(kernel: &Kernel) -> Vec<Slot> {
    let mut slots: Vec<Slot> = Vec::new();
    for reduction in &kernel.reductions {
        let word = words_of(&slots);
        slots.push(Slot::new(reduction.op, kernel.frame.ty(reduction.var), word));
    }
    slots
}

pub fn words_of(slots: &[Slot]) -> usize {
    slots.last().map_or(0, |slot| slot.word + slot.words())
}

/// What a fused pass must be told of each floating sum, for sums of the size of these results.
/// `None` if one is too large for it. A pass's own results hold only if they give what it was told.
pub fn foresee(slots: &[Slot], words: &[u64]) -> Option<Vec<[u64; 2]>> {
    let sums = slots.iter().filter(|slot| slot.is_binned());
    sums.map(|slot| foreseen::rounders(binned::top(&words[slot.word..]))).collect()
}

impl Slot {
    pub fn new(op: ReduceOp, ty: Ty, word: usize) -> Slot {
        let op = match op {
            ReduceOp::Sum | ReduceOp::Max if ty == Ty::Bool => ReduceOp::Any,
            ReduceOp::Product | ReduceOp::Min if ty == Ty::Bool => ReduceOp::All,
            op => op,
        };
        Slot { op, ty, word }
    }

    pub fn is_binned(self) -> bool {
        self.op == ReduceOp::Sum && self.ty.is_float()
    }

    /// Whether a term may be added twice.
    pub fn is_idempotent(self) -> bool {
        !matches!(self.op, ReduceOp::Sum | ReduceOp::Product | ReduceOp::BitXor)
    }

    /// A floating product rounds differently in any other order.
    pub fn needs_serial_order(self) -> bool {
        self.op == ReduceOp::Product && self.ty.is_float()
    }

    pub fn words(self) -> usize {
        if self.is_binned() { binned::WORDS } else { 1 }
    }

    /// How two encoded words merge. A product has no such operation.
    fn word_op(self) -> Option<AtomicOp> {
        match self.op {
            ReduceOp::Sum => Some(AtomicOp::Add),
            ReduceOp::Max | ReduceOp::Min | ReduceOp::Maximum | ReduceOp::Minimum => {
                Some(AtomicOp::Max)
            }
            ReduceOp::BitXor => Some(AtomicOp::Xor),
            ReduceOp::BitAnd | ReduceOp::BitOr | ReduceOp::All | ReduceOp::Any => {
                Some(AtomicOp::Or)
            }
            ReduceOp::Product => None,
        }
    }

    /// The `U64` word for a value.
    fn encode(self, value: Expr) -> Expr {
        let identity = Expr::Const(self.op.identity(self.ty));
        match self.op {
            ReduceOp::Max => rank_of(value) - rank_of(identity),
            ReduceOp::Min => rank_of(identity) - rank_of(value),
            ReduceOp::Maximum => rank_of(self.with_extreme_nan(value)) - rank_of(identity),
            ReduceOp::Minimum => rank_of(identity) - rank_of(self.with_extreme_nan(value)),
            ReduceOp::All => (!value.cast(Ty::Bool)).cast(Ty::U64),
            ReduceOp::Any => value.cast(Ty::Bool).cast(Ty::U64),
            _ => bits_of(value) ^ bits_of(identity),
        }
    }

    /// In the place of any NaN, the one whose bits rank beyond every number.
    fn with_extreme_nan(self, value: Expr) -> Expr {
        let nan = if self.op == ReduceOp::Maximum { f64::NAN } else { -f64::NAN };
        let is_nan = crate::code::ne(value.clone(), value.clone());
        is_nan.select(Value::float(self.ty, nan).into(), value)
    }

    /// The value for a word.
    fn decode(self, word: u64) -> Value {
        let (ty, identity) = (self.ty, self.op.identity(self.ty));
        // This undoes itself.
        let reflected = |value: Value| {
            let sign = 1 << (8 * ty.bytes() - 1);
            let is_negative = ty.is_float() && value.bits() & sign != 0;
            Value::from_bits(ty, value.bits() ^ if is_negative { sign - 1 } else { 0 })
        };
        let of_rank = |rank: u64| reflected(Value::from_bits(ty, rank));
        match self.op.ordering() {
            ReduceOp::Max => of_rank(reflected(identity).bits().wrapping_add(word)),
            ReduceOp::Min => of_rank(reflected(identity).bits().wrapping_sub(word)),
            ReduceOp::All => Value::bool(word == 0).cast(ty),
            ReduceOp::Any => Value::bool(word != 0).cast(ty),
            _ => Value::from_bits(ty, word ^ identity.bits()),
        }
    }

    fn merged(self, a: Expr, b: Expr) -> Expr {
        match self.word_op() {
            Some(AtomicOp::Add) => a + b,
            Some(AtomicOp::Max) => crate::code::max(a, b),
            Some(AtomicOp::Xor) => a ^ b,
            Some(_) => a | b,
            None => {
                let factor =
                    |word| from_bits(self.ty, word ^ bits_of(self.op.identity(self.ty).into()));
                self.encode(factor(a) * factor(b))
            }
        }
    }

    /// Merges this slot's words of another rank into `into`.
    pub fn merge(self, into: &mut [u64], from: &[u64]) {
        let (into, from) = (&mut into[self.word..], &from[self.word..]);
        if self.is_binned() {
            binned::merge(into, from);
        } else {
            into[0] = value_of(self.merged(word(into[0]), word(from[0]))).bits();
        }
    }

    /// The variable's value after the loop, given the one before it.
    pub fn result(self, incoming: Value, words: &[u64]) -> Value {
        let words = &words[self.word..];
        if self.is_binned() {
            return Value::float(self.ty, incoming.as_f64() + binned::total(words));
        }
        // No term counted: a NaN that came in stays, as it does in the serial loop.
        if words[0] == 0 && self.ty.is_float() && matches!(self.op, ReduceOp::Max | ReduceOp::Min) {
            return incoming;
        }
        value_of(self.op.combine(incoming.into(), self.decode(words[0]).into()))
    }
}

fn word(bits: u64) -> Expr {
    Value::from_bits(Ty::U64, bits).into()
}

fn value_of(expr: Expr) -> Value {
    expr.constant().expect("encodings use constants only, and no division")
}

fn bits_of(value: Expr) -> Expr {
    let ty = value.ty();
    if ty.is_float() { value.bitcast(ty.unsigned()) } else { value }.cast(Ty::U64)
}

fn from_bits(ty: Ty, word: Expr) -> Expr {
    if ty.is_float() { word.cast(ty.unsigned()).bitcast(ty) } else { word.cast(ty) }
}

fn signed_twin(float: Ty) -> Ty {
    if float == Ty::F32 { Ty::I32 } else { Ty::I64 }
}

/// Turns the bits of a float into a signed integer of the same order, and back.
fn reflect_negatives(bits: Expr) -> Expr {
    let ty = bits.ty();
    let magnitude = Expr::int(ty, ty.int_range().1 as i64);
    bits.clone() ^ ((bits >> i64::from(ty.bytes() * 8 - 1)) & magnitude)
}

/// A `U64` whose wrapping differences follow the order of the values.
fn rank_of(value: Expr) -> Expr {
    let ty = value.ty();
    if ty.is_float() { reflect_negatives(value.bitcast(signed_twin(ty))) } else { value }
        .cast(Ty::U64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reduce(op: ReduceOp, terms: &[Value]) -> Value {
        let slot = Slot::new(op, terms[0].ty(), 0);
        let mut words = [0];
        for &term in &terms[1..] {
            slot.merge(&mut words, &[value_of(slot.encode(term.into())).bits()]);
        }
        slot.result(terms[0], &words)
    }

    #[test]
    fn merged_words_give_what_the_operator_gives() {
        use ReduceOp::*;
        for ty in [Ty::I8, Ty::U16, Ty::I32, Ty::U32, Ty::I64, Ty::U64] {
            for op in [Sum, Product, Max, Min, BitAnd, BitOr, BitXor, All, Any] {
                let terms = [5, -3, 77, -100, 13].map(|number| Value::int(ty, number));
                let direct = terms.map(Expr::from).into_iter().reduce(|a, b| op.combine(a, b));
                assert_eq!(reduce(op, &terms), value_of(direct.unwrap()), "{op:?} on {ty:?}");
            }
        }
    }

    #[test]
    fn floats_keep_their_order_across_zero() {
        for ty in [Ty::F32, Ty::F64] {
            let terms = [-4.0, -7.5, -0.0, -1e-30].map(|number| Value::float(ty, number));
            assert_eq!(reduce(ReduceOp::Max, &terms), terms[2]);
            assert_eq!(reduce(ReduceOp::Min, &terms), terms[1]);
        }
    }
}
