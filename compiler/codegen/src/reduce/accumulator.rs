//! The code that gathers a thread's terms and merges them into a slot.

use halocline_ir::{
    AtomicOp, BinOp, Expr, ReduceOp, ShuffleMode, Simt, Space, Span, Stmt, ThreadIndex, Ty, UnOp,
    Value, VarId, walk,
};

use super::binned::{Bins, FLUSHING_LANES};
use super::foreseen::Foreseen;
use super::together::deal_to_lanes;
use super::{Slot, reflect_negatives, signed_twin};
use crate::code::{Code, Reg, eq, gt, load, lt, ne, store};

/// Which form of a floating maximum or minimum is cheapest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Gpu,
    /// C compilers vectorise an integer maximum, and a floating one only with fast-math.
    Cpu,
}

#[derive(Clone, Copy)]
pub struct Accumulator {
    slot: Slot,
    /// No term is negative, not even -0.
    magnitudes: bool,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Plain(Reg),
    /// A float as a signed integer of the same order.
    Ordered(Reg),
    Binned(Bins),
    Foreseen(Foreseen),
}

/// Whether `var` only ever holds an absolute value, the identity of a maximum, or a NaN.
pub fn is_magnitude(body: &[Stmt], var: VarId) -> bool {
    fn holds(body: &[Stmt], value: &Expr, depth: u32) -> bool {
        match value {
            Expr::Unary(UnOp::Abs, _) => true,
            Expr::Const(value) => is_magnitude_value(*value),
            Expr::Cast(_, a) => a.ty().is_float() && holds(body, a, depth),
            Expr::Select(_, a, b) | Expr::Binary(BinOp::Max, a, b) => {
                holds(body, a, depth) && holds(body, b, depth)
            }
            Expr::Var(var, _) if depth > 0 => {
                let (mut found, mut all) = (false, true);
                walk(body, &mut |stmt| {
                    if stmt.assigned().contains(var) {
                        found = true;
                        all &=
                            matches!(stmt, Stmt::Assign(_, value) if holds(body, value, depth - 1));
                    }
                });
                found && all
            }
            _ => false,
        }
    }
    holds(body, &Expr::Var(var, Ty::F64), 6)
}

pub fn is_magnitude_value(value: Value) -> bool {
    value.as_f64().is_sign_positive() || value.as_f64() == f64::NEG_INFINITY
}

impl Accumulator {
    pub fn new(code: &mut Code, slot: Slot, style: Style, magnitudes: bool) -> Accumulator {
        let identity = Expr::Const(slot.op.identity(slot.ty));
        let extreme =
            slot.ty.is_float() && matches!(slot.op.ordering(), ReduceOp::Max | ReduceOp::Min);
        let state = if slot.is_binned() {
            State::Binned(Bins::new(code))
        } else if extreme && style == Style::Cpu {
            State::Ordered(code.var(reflect_negatives(identity.bitcast(signed_twin(slot.ty)))))
        } else {
            State::Plain(code.var(identity))
        };
        Accumulator {
            slot,
            magnitudes: magnitudes && extreme && slot.op.ordering() == ReduceOp::Max,
            state,
        }
    }

    /// As `new`, but a floating sum declares the parameters that [`super::foresee`] gives.
    pub fn foreseen(code: &mut Code, slot: Slot, style: Style, magnitudes: bool) -> Accumulator {
        if !slot.is_binned() {
            return Accumulator::new(code, slot, style, magnitudes);
        }
        Accumulator { slot, magnitudes: false, state: State::Foreseen(Foreseen::new(code, style)) }
    }

    /// A foreseen sum needs this after 2^16 terms at the latest.
    pub fn carry(&self, code: &mut Code) {
        if let State::Foreseen(sum) = self.state {
            sum.carry(code);
        }
    }

    pub fn is_idempotent(&self) -> bool {
        self.slot.is_idempotent()
    }

    pub fn is_binned(&self) -> bool {
        self.slot.is_binned()
    }

    /// The register that holds it all, if one atomic operation can merge that into the results.
    pub(super) fn single_value(&self) -> Option<(Slot, Reg)> {
        let State::Plain(value) = self.state else { return None };
        self.slot.word_op().map(|_| (self.slot, value))
    }

    /// Whether this term is known to change nothing.
    pub fn ignores(&self, term: &Expr) -> bool {
        term.as_const() == Some(self.slot.op.identity(self.slot.ty))
    }

    pub fn add(&self, code: &mut Code, term: Expr) {
        self.add_if(code, None, term);
    }

    pub fn add_if(&self, code: &mut Code, counts: Option<Expr>, term: Expr) {
        let Slot { op, ty, .. } = self.slot;
        let identity = Expr::Const(op.identity(ty));
        let term = code.var(term);
        if let (State::Plain(so_far), true, ReduceOp::Maximum) = (self.state, self.magnitudes, op) {
            // As integers, magnitudes have their own order with NaNs last, and the identity first.
            // That spares the double-precision unit, which bounds a fused stencil.
            let bits = |it: Reg| it.get().bitcast(Ty::I64);
            let beats = match ty {
                Ty::F64 => gt(bits(term), bits(so_far)),
                _ => gt(term, so_far) | ne(term, term),
            };
            let wins = counts.into_iter().fold(beats, |a, b| a & b);
            return code.set(so_far, wins.select(term.get(), so_far.get()));
        }
        if let (State::Plain(so_far), true, Ty::F64) = (self.state, self.magnitudes, ty) {
            // The GPU has no instruction for a double's maximum, and with one zero this is exact.
            let larger = counts.into_iter().fold(gt(term, so_far), |a, b| a & b);
            return code.set(so_far, larger.select(term.get(), so_far.get()));
        }
        if let (State::Plain(so_far), Some(counts)) = (self.state, &counts) {
            // This becomes one instruction under a predicate.
            let more = op.combine(so_far.get(), term.get());
            return code.set(so_far, counts.clone().select(more, so_far.get()));
        }
        if let Some(counts) = counts {
            code.set(term, counts.select(term.get(), identity.clone()));
        }
        match self.state {
            State::Plain(so_far) => code.set(so_far, op.combine(so_far.get(), term.get())),
            State::Ordered(so_far) => {
                let beats = if op == ReduceOp::Max {
                    gt(term, identity.clone())
                } else {
                    lt(term, identity.clone())
                };
                let number = match op == op.ordering() {
                    true => beats.select(term.get(), identity),
                    false => self.slot.with_extreme_nan(term.get()),
                };
                let bits = code.var(number.bitcast(so_far.ty));
                // The identity is the one negative value among magnitudes, and `flush` mends it.
                let key = if self.magnitudes { bits.get() } else { reflect_negatives(bits.get()) };
                code.set(so_far, op.ordering().combine(so_far.get(), key));
            }
            State::Binned(bins) => bins.add(code, term.get()),
            State::Foreseen(sum) => sum.add(code, term.get()),
        }
    }

    /// Adds `count` doubles from memory to a floating sum.
    pub fn add_all(&self, code: &mut Code, terms: &Expr, count: Reg) {
        if let State::Binned(bins) = self.state {
            bins.add_all(code, terms, count);
        }
    }

    /// Forgets the terms so far.
    pub fn clear(&self, code: &mut Code) {
        let identity = Expr::Const(self.slot.op.identity(self.slot.ty));
        match self.state {
            State::Plain(so_far) => code.set(so_far, identity),
            State::Ordered(so_far) => {
                code.set(so_far, reflect_negatives(identity.bitcast(so_far.ty)))
            }
            State::Binned(bins) => {
                for reg in bins.counts.into_iter().chain([bins.top, bins.flags]) {
                    code.set(reg, 0);
                }
                bins.raise(code, bins.top.get());
            }
            State::Foreseen(sum) => sum.clear(code),
        }
    }

    /// Merges this thread's part into the results. A floating sum may go on afterwards.
    pub fn flush(&self, code: &mut Code, results: Reg) {
        self.flush_as(code, results, None);
    }

    /// Only a floating sum takes a `lane`.
    fn flush_as(&self, code: &mut Code, results: Reg, lane: Option<Reg>) {
        let Slot { op, ty, word } = self.slot;
        let addr = results.get().offset(Expr::i64(8 * word as i64));
        let value = match self.state {
            State::Binned(bins) => return bins.flush(code, addr, lane),
            State::Foreseen(sum) => return sum.flush(code, addr, lane),
            State::Plain(value) => value.get(),
            State::Ordered(key) if self.magnitudes => {
                lt(key, 0).select(op.identity(ty).into(), key.get().bitcast(ty))
            }
            State::Ordered(key) => reflect_negatives(key.get()).bitcast(ty),
        };
        let value = code.var(value);
        let word = code.var(self.slot.encode(value.get()));
        let at = Span::default();
        match self.slot.word_op() {
            Some(op) => code.when(ne(word, 0), |code| {
                code.push(Stmt::Atomic { op, addr, value: word.get(), old: None, at });
            }),
            None => {
                let (expected, seen) =
                    (code.var(Expr::int(Ty::U64, 1)), code.var(Expr::int(Ty::U64, 0)));
                code.repeat(ne(expected, seen) & ne(word, 0), |code| {
                    code.set(expected, seen);
                    let op = AtomicOp::CompareExchange(expected.get());
                    let value = self.slot.merged(expected.get(), word.get());
                    code.push(Stmt::Atomic { op, addr, value, old: Some(seen.var), at });
                });
            }
        }
    }

    /// Bytes of shared memory that `flush_block` uses for each warp.
    pub const SHARED_BYTES_PER_WARP: u32 = 40;

    /// Merges the parts of a block's `warps` warps, and flushes them once. Every thread
    /// must come here. `shared` is an offset that no other call uses.
    pub(super) fn flush_block(&self, code: &mut Code, results: Reg, warps: u32, shared: u32) {
        let thread = code.var(Expr::Thread(ThreadIndex::Thread, 0));
        let lanes = if self.is_binned() { FLUSHING_LANES } else { 1 };
        self.carry(code);
        if warps > 1 {
            let (counts, others) = match self.state {
                State::Plain(value) | State::Ordered(value) => (Vec::new(), vec![value]),
                State::Binned(bins) => (bins.counts.into(), vec![bins.top, bins.flags]),
                State::Foreseen(sum) => (sum.counts.into(), vec![sum.largest]),
            };
            let regs = [&counts[..], &others].concat();
            self.merge_all_but_counts(code, 32);
            let place = |warp: Expr, part: i64| {
                warp * i64::from(Self::SHARED_BYTES_PER_WARP) + (i64::from(shared) + 8 * part)
            };
            if !counts.is_empty() {
                let total = deal_to_lanes(code, ReduceOp::Sum, &counts, thread);
                let own = place(thread >> 5, 0) + (thread & 31) * 8;
                code.when(lt(thread & 31, counts.len() as i64), |code| {
                    code.push(store(own, total.get(), Space::Shared));
                });
            }
            code.when(eq(thread & 31, 0), |code| {
                for (part, reg) in (0..).zip(&regs).skip(counts.len()) {
                    code.push(store(place(thread >> 5, part), reg.get(), Space::Shared));
                }
            });
            code.push(Stmt::Simt(Simt::Barrier));
            code.when(lt(thread, 32), |code| {
                self.clear(code);
                code.when(lt(thread, i64::from(warps)), |code| {
                    for (part, &reg) in (0..).zip(&regs) {
                        code.set(reg, load(reg.ty, place(thread.get(), part), Space::Shared));
                    }
                });
                self.merge_lanes(code, warps.max(lanes).next_power_of_two());
            });
        } else {
            self.merge_lanes(code, 32);
        }
        code.when(lt(thread, i64::from(lanes)), |code| self.flush_as(code, results, Some(thread)));
    }

    /// Leaves the merged parts of each group of `lanes` lanes in all of them.
    fn merge_lanes(&self, code: &mut Code, lanes: u32) {
        self.merge_all_but_counts(code, lanes);
        if let State::Binned(Bins { counts, .. }) | State::Foreseen(Foreseen { counts, .. }) =
            self.state
        {
            counts.into_iter().for_each(|count| butterfly(code, count, ReduceOp::Sum, lanes));
        }
    }

    /// The same, but the counts of a floating sum are only brought to the same bins.
    fn merge_all_but_counts(&self, code: &mut Code, lanes: u32) {
        match self.state {
            State::Plain(value) | State::Ordered(value) => {
                butterfly(code, value, self.slot.op, lanes)
            }
            State::Binned(bins) => {
                let top = code.var(bins.top);
                butterfly(code, top, ReduceOp::Max, lanes);
                bins.raise(code, top.get());
                butterfly(code, bins.flags, ReduceOp::BitOr, lanes);
            }
            State::Foreseen(sum) => butterfly(code, sum.largest, ReduceOp::Max, lanes),
        }
    }
}

/// Leaves each lane with `op` over the values of `reg` in its group of `lanes`.
pub fn butterfly(code: &mut Code, reg: Reg, op: ReduceOp, lanes: u32) {
    for step in 0..lanes.ilog2() {
        let other = code.shuffle(reg.get(), ShuffleMode::Xor, 1 << step);
        code.set(reg, op.combine(reg.get(), other.get()));
    }
}
