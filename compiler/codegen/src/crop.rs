//! Where a buffer's bytes lie on a rank that keeps only a part of each row, or of each plane.
//!
//! Before: `u[y][x]` of `u[1000][1000]` is cell `1000*y + x`, on a rank that uses `x` up to 520
//! After:  it is cell `520*y + x`
//!
//! A GPU's pages span many rows, so a rank would otherwise hold the cells beside its block too.

use crate::access::{Spread, hull_of};

/// Every byte keeps its place within a run of so many, so vectors and sectors stay aligned.
pub const ALIGNMENT: i64 = 32;

/// Of each `period` bytes from `start` on, only the first `kept` are stored. It may run over the
/// end of a row into the next, so the ghosts of a periodic axis can lie in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub period: i64,
    pub start: i64,
    pub kept: i64,
}

impl Window {
    pub fn dropped(&self) -> i64 {
        self.period - self.kept
    }

    /// The whole periods that are nearest to a step of so many bytes.
    pub(crate) fn turns_in(&self, stride: i64) -> i64 {
        stride.wrapping_add(self.period / 2).div_euclid(self.period)
    }

    fn stride(&self, stride: i64) -> i64 {
        stride.wrapping_sub(self.turns_in(stride).wrapping_mul(self.dropped()))
    }

    fn place(&self, offset: i64, terms: &mut [Spread], bytes: i64) -> Option<i64> {
        let rest = |it: &Spread| Spread {
            stride: it.stride.wrapping_sub(self.turns_in(it.stride).wrapping_mul(self.period)),
            ..*it
        };
        let hull = hull_of(offset - self.start, bytes, terms.iter().map(rest));
        let turn = hull.start.div_euclid(self.period.into());
        (hull.end - turn * i128::from(self.period) <= self.kept.into()).then_some(())?;
        terms.iter_mut().for_each(|it| it.stride = self.stride(it.stride));
        Some(offset - turn as i64 * self.dropped())
    }
}

/// Each window applies to what the one before it has kept. With none, every byte is at its offset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Crop(pub Vec<Window>);

impl Crop {
    pub fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    /// What becomes of a step between two cells in the windows.
    pub fn stride(&self, stride: i64) -> i64 {
        self.0.iter().fold(stride, |stride, window| window.stride(stride))
    }

    /// What becomes of `offset`, for the runs of `bytes` at `offset + Σ terms`. Their strides change
    /// as [`Crop::stride`] says. `None` if any of them is outside a window, or beyond its gap.
    pub fn place(&self, offset: i64, terms: &[Spread], bytes: i64) -> Option<i64> {
        let mut terms = terms.to_vec();
        self.0.iter().try_fold(offset, |offset, window| window.place(offset, &mut terms, bytes))
    }
}
