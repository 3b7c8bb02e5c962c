//! Where the bytes of a buffer belong.

use std::ops::Range;

use halocline_codegen::access::Access;
use halocline_codegen::fuse::GRAIN;

use crate::Rank;
use crate::grid::{Grid, Partition, Partitions, Ranks};
use crate::region::Block;
use crate::shape::Shape;

/// Enough for the directions of any lattice.
const MAX_COMPONENTS: i64 = 64;

/// A buffer is a run of equal components, and each component is dealt out to the ranks in blocks.
/// It is a guess from the accesses seen so far: a wrong one costs only transfers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub shape: Shape,
    /// The bytes of a cell along the last axis.
    cell: i64,
    partition: Partition,
    /// How much the launch that suggested it counts for.
    weight: u64,
}

impl Layout {
    /// The layout of a buffer that no launch has used as a grid.
    pub fn flat(bytes: u64, ranks: usize) -> Layout {
        let partition =
            Partition { grid: Grid([1, 1, ranks]), cells: [1, 1, bytes.div_ceil(8) as i64] };
        Layout { shape: Shape::new([1, 1, 1, bytes.max(1) as i64]), cell: 8, partition, weight: 0 }
    }

    /// All on rank 0, until a launch suggests better.
    pub fn lone(self) -> Layout {
        Layout { partition: Partition { grid: Grid::LONE, ..self.partition }, weight: 0, ..self }
    }

    pub fn grid(&self) -> Grid {
        self.partition.grid
    }

    pub fn is_flat(&self) -> bool {
        self.shape.extents[1] == 1
    }

    /// Whether each rank has one run of bytes in each component.
    pub fn is_slabs(&self) -> bool {
        let first = (0..3).find(|&axis| self.shape.extents[axis + 1] > 1).unwrap_or(2);
        self.grid().0[first + 1..].iter().all(|&count| count == 1)
    }

    pub fn has_homes_of(&self, other: &Layout) -> bool {
        Layout { weight: other.weight, ..*self } == *other
    }

    /// Where the `nth` rank's cells start, along an axis of the grid.
    pub fn cut(&self, axis: usize, nth: usize) -> i64 {
        let (extent, ranks) = (self.shape.extents[axis + 1], self.grid().0[axis]);
        let cells = (self.partition.cells[axis] as u64 * nth as u64).div_ceil(ranks as u64) as i64;
        match axis {
            _ if nth == ranks => extent,
            2 => extent.min((cells + GRAIN / 2) / GRAIN * GRAIN * self.cell),
            _ => extent.min(cells),
        }
    }

    pub fn homes(&self, ranks: &Ranks) -> Block {
        let corner = |component, nth: fn(&Range<usize>) -> usize| {
            let [z, y, x] = [0, 1, 2].map(|axis| self.cut(axis, nth(&ranks[axis])));
            [component, z, y, x]
        };
        Block {
            start: corner(0, |ranks| ranks.start),
            end: corner(self.shape.extents[0], |ranks| ranks.end),
        }
    }

    pub fn home(&self, rank: Rank) -> Option<Block> {
        self.grid().place(rank).map(|place| self.homes(&place))
    }

    /// The homes of these ranks in another shape. That must be the same, or this be slabs.
    pub fn homes_in(&self, shape: &Shape, ranks: &Ranks) -> Vec<Block> {
        let homes = self.homes(ranks);
        match homes.bytes() {
            0 => Vec::new(),
            _ if *shape == self.shape => vec![homes],
            _ => self.shape.piece(&homes).runs().flat_map(|run| shape.blocks_of(run)).collect(),
        }
    }

    /// The ranks that are home to any of these blocks. Those beside `near` are the soonest found.
    pub fn owners(&self, near: Rank, blocks: &[Block]) -> Vec<Rank> {
        self.grid().search(near, &|ranks| {
            let homes = self.homes(ranks);
            blocks.iter().any(|block| block.meets(&homes))
        })
    }

    /// Takes up what the accesses of one launch to this buffer suggest, if they count for more.
    pub fn revised(
        self,
        bytes: u64,
        accesses: &[&Access],
        parallel: &[bool],
        partitions: &mut Partitions,
    ) -> Layout {
        let suggestions = accesses.iter().filter_map(|access| suggestion(access, bytes, parallel));
        let mut layout = self;
        if let Some((weight, strides)) = suggestions.max() {
            let (bytes, row) = (bytes as i64, strides.last().copied().unwrap_or(1));
            let inside = |component: i64| {
                accesses.iter().all(|access| {
                    let span = span_of_rows(access, row);
                    let (first, last) = (span.start.max(0), span.end.min(bytes.into()) - 1);
                    first / i128::from(component) == last / i128::from(component)
                })
            };
            if weight > 2 * self.weight || (weight >= self.weight && !inside(self.shape.pitches[0]))
            {
                let fitting = |count: &i64| bytes % (count * row) == 0 && inside(bytes / count);
                let components = (2..=MAX_COMPONENTS).rev().find(fitting).unwrap_or(1);
                let (component, rows) = (bytes / components, (bytes / components + row - 1) / row);
                let is_dense = accesses.iter().any(|access| row == access.ty.bytes().into());
                let (extents, cell) = match strides[..] {
                    // A loop along one row of a grid says nothing of the rest.
                    [_] if is_dense && 2 * weight < rows as u64 => (self.shape.extents, 0),
                    [cell] if is_dense => ([components, 1, 1, component], cell),
                    [.., cell, middle, _] if row % middle == 0 => {
                        ([components, rows, row / middle, middle], cell)
                    }
                    [.., cell, _] => ([components, rows, 1, row], cell),
                    _ => ([components, rows, 1, row], row),
                };
                if cell > 0 {
                    layout = Layout { shape: Shape::new(extents), cell, weight, ..self };
                }
            }
        }
        if layout.weight > 0 {
            let [_, z, y, row] = layout.shape.extents;
            layout.partition = partitions.of([z, y, (row / layout.cell).max(1)], layout.cell);
        }
        layout
    }
}

/// The bytes that an access covers within one component.
fn span_of_rows(access: &Access, row: i64) -> Range<i128> {
    let first = i128::from(access.offset);
    access.terms().fold(first..first + i128::from(access.ty.bytes()), |span, term| {
        let (low, high) = term.reach();
        span.start + low
            ..span.end + if term.stride.unsigned_abs() > row as u64 { low } else { high }
    })
}

/// The weight of an access, and its strides in rising order.
fn suggestion(access: &Access, bytes: u64, parallel: &[bool]) -> Option<(u64, Vec<i64>)> {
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
    let hull = access.hull();
    let bounded = hull.end - hull.start <= 2 * i128::from(bytes) && axes.last()?.0 < bytes;
    let cells = axes.iter().fold(1u64, |cells, axis| cells.saturating_mul(axis.1)).min(1 << 60);
    let weight = if axes.len() > 1 { 4 * cells } else { cells };
    bounded.then(|| (weight, axes.iter().map(|axis| axis.0 as i64).collect()))
}
