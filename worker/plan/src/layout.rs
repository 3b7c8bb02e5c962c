//! Where the bytes of a buffer belong.

use std::ops::Range;

use halocline_codegen::access::Access;

use crate::Rank;

/// Enough for the directions of any lattice.
pub const MAX_COMPONENTS: u64 = 64;

/// A buffer is a run of equal components, and each component is dealt out to the ranks in slabs
/// of whole rows. It is a guess from the accesses seen so far: a wrong one costs only transfers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub component: u64,
    pub row: u64,
    /// How much the launch that suggested it counts for.
    weight: u64,
}

impl Layout {
    /// The layout of a buffer that no launch has used as a grid.
    pub fn flat(bytes: u64) -> Layout {
        Layout { component: bytes.max(1), row: 16, weight: 0 }
    }

    pub fn is_flat(&self) -> bool {
        self.weight == 0
    }

    /// The bytes of each component that belong to `rank`.
    pub fn home(&self, rank: Rank, ranks: usize) -> Range<u64> {
        let rows = u128::from(self.component.div_ceil(self.row));
        let cut = |rank: Rank| {
            ((rows * rank as u128).div_ceil(ranks as u128) as u64 * self.row).min(self.component)
        };
        cut(rank)..cut(rank + 1)
    }

    pub fn owner(&self, byte: u64, ranks: usize) -> Rank {
        let rows = u128::from(self.component.div_ceil(self.row));
        (u128::from(byte % self.component / self.row) * ranks as u128 / rows) as Rank
    }

    /// Takes up what the accesses of one launch to this buffer suggest, if they count for more.
    pub fn revise(&mut self, bytes: u64, accesses: &[&Access], parallel: &[bool]) {
        let Some((weight, row)) =
            accesses.iter().filter_map(|a| suggestion(a, bytes, parallel)).max()
        else {
            return;
        };
        let inside = |component: u64| {
            accesses.iter().all(|access| {
                let span = span_of_rows(access, row);
                let (first, last) = (span.start.max(0), span.end.min(bytes.into()) - 1);
                first / i128::from(component) == last / i128::from(component)
            })
        };
        if weight > 2 * self.weight || (weight >= self.weight && !inside(self.component)) {
            let fitting = |count: &u64| bytes.is_multiple_of(count * row) && inside(bytes / count);
            let components = (2..=MAX_COMPONENTS).rev().find(fitting).unwrap_or(1);
            *self = Layout { component: bytes / components, row, weight };
        }
    }
}

/// The bytes that an access covers within one component.
pub fn span_of_rows(access: &Access, row: u64) -> Range<i128> {
    let first = i128::from(access.offset);
    access.terms().fold(first..first + i128::from(access.ty.bytes()), |span, term| {
        let (low, high) = term.reach();
        span.start + low..span.end + if term.stride.unsigned_abs() > row { low } else { high }
    })
}

/// The weight and row size that an access speaks for, unless it is flat.
fn suggestion(access: &Access, bytes: u64, parallel: &[bool]) -> Option<(u64, u64)> {
    let mut axes: Vec<(u64, u64)> = (access.strides.iter().zip(&access.within).zip(parallel))
        .filter(|((stride, range), parallel)| {
            **stride != 0 && range.end - range.start > 1 && **parallel
        })
        .map(|((stride, range), _)| (stride.unsigned_abs(), (range.end - range.start) as u64))
        .collect();
    axes.sort();
    // A short axis around a much longer one counts components, and those are never split.
    while let [.., (_, inner), (_, outer)] = axes[..]
        && outer <= 32
        && inner >= if axes.len() > 2 { 4 } else { 16 } * outer
    {
        axes.pop();
    }
    let row = axes.last()?.0;
    let hull = access.hull();
    let bounded = hull.end - hull.start <= 2 * i128::from(bytes);
    let cells = axes.iter().fold(1u64, |cells, axis| cells.saturating_mul(axis.1));
    let weight = if axes.len() > 1 { cells.saturating_mul(4) } else { cells };
    (bounded && row > access.ty.bytes().into() && row < bytes).then_some((weight, row))
}
