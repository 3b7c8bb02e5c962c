//! What the planner has to know of a launch, and the bytes that a box of its iterations touches.

use std::ops::Range;
use std::sync::Arc;

use halocline_codegen::access::{Access, Spread};
use halocline_codegen::fuse::{GRAIN, X};
use halocline_codegen::specialise::IndexBox;

use crate::BufferId;
use crate::found::Found;
use crate::region::Block;
use crate::shape::Shape;

/// An access that may stray further than this from its buffer is taken to touch all of it.
const FAR: i128 = 1 << 56;

#[derive(Clone, Copy, Default)]
pub struct Work<'a> {
    /// Equal for works that differ at most in their buffers.
    pub key: u64,
    pub extents: &'a [i64],
    /// Which axes may run in any order.
    pub parallel: &'a [bool],
    pub accesses: &'a [Access],
    /// What the buffer numbers in the accesses stand for.
    pub buffers: &'a [BufferId],
    /// Whether it writes only zeros. A new buffer is zero on every rank, and so can still move for free.
    pub only_clears: bool,
    /// Only a fused pass has these, one for each access. It is cut along its last axis only at
    /// multiples of [`halocline_codegen::fuse::GRAIN`].
    pub reaches: &'a [Reach],
    /// The buffers that a pass fills, and whose old contents do not count.
    pub spares: &'a [usize],
    /// Loads that need memory behind them, and no right values.
    pub idle_loads: &'a [Access],
    /// How far along each axis a pass also computes its neighbours' cells, so that the next passes
    /// need no exchange.
    pub margins: [i64; 3],
    /// The iterations at which each of a pass's taps stores. Their buffers are not among its own.
    pub taps: &'a [IndexBox],
    /// The buffers that it reads at subscripts which follow from its indices in no plain way.
    pub gathered: &'a [usize],
    /// What inspectors have found of accesses whose subscripts do not tell.
    pub found: &'a [Arc<Found>],
    /// For an inspector, the buffers that it reads. It is dealt out as its launch, and touches no others.
    pub inspects: Option<&'a [usize]>,
}

/// How far around its own cells a part of a pass reads. Where that is beyond the cells of the
/// access, it reads the nearest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    pub offsets: [(i64, i64); 3],
    /// Along an axis that wraps around, indices count modulo this.
    pub periods: [Option<i64>; 3],
}

impl<'a> Work<'a> {
    pub(crate) fn is_pass(&self) -> bool {
        !self.reaches.is_empty()
    }

    /// The accesses that may touch a buffer, by their numbers.
    pub(crate) fn accesses_to(&self, buffer: usize) -> impl Iterator<Item = usize> {
        let is_made = move |access: &Access| {
            self.inspects.is_none_or(|loads| !access.writes && loads.contains(&buffer))
        };
        (0..self.accesses.len()).filter(move |&at| {
            self.accesses[at].buffer.is_none_or(|own| own == buffer) && is_made(&self.accesses[at])
        })
    }

    /// The accesses to a buffer whose subscripts say where they are.
    pub(crate) fn bounded(self, buffer: usize, bytes: u64) -> impl Iterator<Item = &'a Access> {
        self.accesses.iter().filter(move |access| {
            access.buffer == Some(buffer)
                && access.hull().end - access.hull().start <= 2 * i128::from(bytes)
        })
    }

    pub(crate) fn whole(&self) -> IndexBox {
        self.extents.iter().map(|&extent| 0..extent).collect()
    }

    /// All that these accesses may touch in the iterations of `part`. More iterations never touch less.
    pub(crate) fn touched(
        &self,
        accesses: &[usize],
        part: &[Range<i64>],
        shape: &Shape,
    ) -> Vec<Block> {
        let mut blocks = Vec::new();
        for &number in accesses {
            let access = &self.accesses[number];
            match self.reaches.get(number).filter(|_| !access.writes) {
                Some(reach) => {
                    for cells in reach.around(&access.within, part) {
                        cover(access, cells.into_iter(), shape, &mut blocks);
                    }
                }
                None => {
                    let common =
                        |(a, b): (&Range<i64>, &Range<i64>)| a.start.max(b.start)..a.end.min(b.end);
                    let indices = part.iter().zip(&access.within).map(common);
                    if !indices.clone().any(|range| range.is_empty()) {
                        cover(access, indices, shape, &mut blocks);
                    }
                }
            }
        }
        blocks
    }
}

impl Reach {
    /// The boxes of these cells that a part reads.
    pub fn around(&self, cells: &[Range<i64>], part: &[Range<i64>]) -> Vec<IndexBox> {
        let mut boxes = vec![Vec::new()];
        for (axis, own) in part.iter().enumerate() {
            let (start, end) = (own.start + self.offsets[axis].0, own.end + self.offsets[axis].1);
            let laps = match self.periods[axis] {
                Some(period) => {
                    let (first, length) = (start.rem_euclid(period), (end - start).min(period));
                    [first..period.min(first + length), 0..first + length - period]
                }
                None => [start..end, 0..0],
            };
            let Range { start: first, end: beyond } = cells[axis];
            // The nearest cell is loaded with the rest of its vector.
            let least = if axis == X { GRAIN.min(beyond - first) } else { 1 };
            let laps = laps.into_iter().filter(|lap| !lap.is_empty()).map(|lap| {
                lap.start.clamp(first, beyond - least)..lap.end.clamp(first + least, beyond)
            });
            let longer =
                |outer: IndexBox| laps.clone().map(move |lap| [&outer[..], &[lap]].concat());
            boxes = boxes.into_iter().flat_map(longer).collect();
        }
        boxes
    }
}

/// Adds the blocks that an access touches over these indices, with the gaps between its steps filled.
pub fn cover(
    access: &Access,
    indices: impl Iterator<Item = Range<i64>>,
    shape: &Shape,
    blocks: &mut Vec<Block>,
) {
    let axes =
        access.strides.iter().zip(indices).map(|(&stride, range)| Spread::over(stride, &range));
    let (mut first, mut lengths) = (i128::from(access.offset), [1, 1, 1, access.ty.bytes().into()]);
    let mut is_far = access.buffer.is_none();
    for term in axes.chain(access.spread.iter().copied()) {
        let ((low, high), axis) = (term.reach(), shape.axis_of(term.stride));
        first += low;
        is_far |= high - low > FAR;
        if !is_far {
            lengths[axis] += (high - low) as i64 / shape.pitches[axis];
        }
    }
    if is_far || first.abs() > FAR {
        blocks.push(Block { start: [0; 4], end: shape.extents });
    } else {
        shape.cover(first as i64, lengths, blocks);
    }
}

/// Whether an access is sure to write every byte of the blocks that `cover` gives for it.
pub fn fills(access: &Access, shape: &Shape) -> bool {
    let is_tight = |stride: i64| match shape.axis_of(stride) {
        3 => stride.unsigned_abs() == access.ty.bytes().into(),
        axis => stride.abs() == shape.pitches[axis],
    };
    let mut strides = access.strides.iter().filter(|&&stride| stride != 0);
    access.writes && access.certain && !access.atomic && strides.all(|&stride| is_tight(stride))
}
