//! Merges a GPU block's reductions into the results, like ones side by side.
//!
//! A pass has a residual for each of its steps, and all its blocks end at about the same time.
//! One by one, the residuals would take a barrier each, and queue up for one line of memory.

use halocline_ir::{Expr, ReduceOp, ShuffleMode, Simt, Space, Span, Stmt, ThreadIndex, Ty};

use super::{Accumulator, Slot};
use crate::code::{Code, Reg, eq, load, lt, ne, store};

/// Every thread of the block's `warps` warps must come here. From offset 0 on, it uses
/// [`Accumulator::SHARED_BYTES_PER_WARP`] for each warp and sum.
pub fn flush_block(code: &mut Code, sums: &[Accumulator], results: Reg, warps: u32) {
    let mut groups: Vec<Vec<(Slot, Reg)>> = Vec::new();
    let mut shared = 0;
    for sum in sums {
        let Some(own @ (Slot { op, ty, .. }, _)) = sum.single_value() else {
            sum.flush_block(code, results, warps, shared);
            shared += warps * Accumulator::SHARED_BYTES_PER_WARP;
            continue;
        };
        let has_room = |group: &&mut Vec<(Slot, Reg)>| {
            group.len() < 32 && (group[0].0.op, group[0].0.ty) == (op, ty)
        };
        match groups.iter_mut().find(has_room) {
            Some(group) => group.push(own),
            None => groups.push(vec![own]),
        }
    }
    for group in groups {
        flush_group(code, &group, results, warps, shared.into());
        shared += warps * 8 * group.len() as u32;
    }
}

fn flush_group(code: &mut Code, group: &[(Slot, Reg)], results: Reg, warps: u32, shared: i64) {
    let (slot, count) = (group[0].0, group.len() as i64);
    let thread = code.var(Expr::Thread(ThreadIndex::Thread, 0));
    let values = Vec::from_iter(group.iter().map(|member| member.1));
    let total = deal_to_lanes(code, slot.op, &values, thread);
    let place = |warp: Expr| (warp * count + (thread & 31)) * 8 + shared;
    if warps > 1 {
        code.when(lt(thread & 31, count), |code| {
            code.push(store(place(thread >> 5), total.get(), Space::Shared));
        });
        code.push(Stmt::Simt(Simt::Barrier));
    }
    code.when(lt(thread, count), |code| {
        let word = code.var(slot.encode(total.get()));
        for warp in 1..warps {
            let theirs = load(total.ty, place(Expr::int(Ty::U32, warp.into())), Space::Shared);
            let theirs = code.var(theirs);
            let theirs = code.var(slot.encode(theirs.get()));
            code.set(word, slot.merged(word.get(), theirs.get()));
        }
        let offset = code.var(Expr::i64(8 * slot.word as i64));
        for (lane, (slot, _)) in (0..).zip(group).skip(1) {
            code.set(
                offset,
                eq(thread, lane).select(Expr::i64(8 * slot.word as i64), offset.get()),
            );
        }
        let op = slot.word_op().expect("a single value has one");
        let (addr, value) = (results.get().offset(offset.get()), word.get());
        code.when(ne(word, 0), |code| {
            code.push(Stmt::Atomic { op, addr, value, old: None, at: Span::default() });
        });
    });
}

/// Leaves in lane `n` the warp's total of the `n`th of the values. At each exchange a lane gives
/// away half of its values, so there is about one shuffle for each.
pub(super) fn deal_to_lanes(code: &mut Code, op: ReduceOp, values: &[Reg], thread: Reg) -> Reg {
    let mut values = values.to_vec();
    for lanes in [1, 2, 4, 8, 16] {
        let is_upper = code.var(ne(thread & i64::from(lanes), 0));
        let exchange = |pair: &[Reg]| {
            let [kept, value] = match *pair {
                [lower, upper] => [(upper, lower), (lower, upper)]
                    .map(|(a, b)| code.var(is_upper.get().select(a.get(), b.get())).get()),
                _ => [pair[0].get(), pair[0].get()],
            };
            let theirs = code.shuffle(value, ShuffleMode::Xor, lanes);
            code.var(op.combine(kept, theirs.get()))
        };
        values = values.chunks(2).map(exchange).collect();
    }
    values[0]
}
