//! A buffer's bytes seen as an array, so that what a loop touches is a few boxes.

use std::ops::Range;

use crate::piece::Piece;
use crate::region::{Block, Point};

/// Any shape fits any buffer, and one that the program does not share merely makes for more and
/// larger boxes. The last row may reach past the buffer's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub extents: Point,
    pub pitches: Point,
}

impl Shape {
    pub fn new(extents: Point) -> Shape {
        let pitches = std::array::from_fn(|axis| extents[axis + 1..].iter().product());
        Shape { extents, pitches }
    }

    /// The outermost axis that steps of this many bytes follow.
    pub fn axis_of(&self, stride: i64) -> usize {
        let follows = |&axis: &usize| self.extents[axis] > 1 && stride % self.pitches[axis] == 0;
        (0..3).find(follows).unwrap_or(3)
    }

    /// The blocks of a box that starts at this byte. It may run over the ends of its rows into
    /// the next ones, and beyond the buffer.
    pub fn cover(&self, first: i64, lengths: Point, blocks: &mut Vec<Block>) {
        self.carry(3, Block { start: [0, 0, 0, first], end: lengths }, blocks);
    }

    pub fn blocks_of(&self, bytes: Range<u64>) -> Vec<Block> {
        let mut blocks = Vec::new();
        if !bytes.is_empty() {
            self.cover(
                bytes.start as i64,
                [1, 1, 1, (bytes.end - bytes.start) as i64],
                &mut blocks,
            );
        }
        blocks
    }

    /// Those that make up these pieces, with any gaps filled that do not follow the shape.
    pub fn blocks_around(&self, pieces: &[Piece]) -> Vec<Block> {
        let mut blocks = Vec::new();
        for &Piece { start, counts, pitches } in pieces {
            let mut lengths = [1; 4];
            for (count, pitch) in counts.into_iter().zip(pitches) {
                let axis = self.axis_of(pitch as i64);
                lengths[axis] += ((count - 1) * pitch) as i64 / self.pitches[axis];
            }
            self.cover(start as i64, lengths, &mut blocks);
        }
        blocks
    }

    /// Up to `axis`, the block has lengths in place of ends.
    fn carry(&self, axis: usize, mut block: Block, blocks: &mut Vec<Block>) {
        let (start, end) = (block.start[axis], block.start[axis] + block.end[axis]);
        if axis == 0 {
            block.end[0] = end;
            return blocks.push(block);
        }
        let extent = self.extents[axis];
        let (first, last) = (start.div_euclid(extent), (end - 1).div_euclid(extent));
        let (head, tail) = (start - first * extent, end - last * extent);
        let mut part = |along: Range<i64>, turns: Range<i64>| {
            if !along.is_empty() && !turns.is_empty() {
                let mut part = block;
                (part.start[axis], part.end[axis]) = (along.start, along.end);
                part.start[axis - 1] += turns.start;
                part.end[axis - 1] += turns.end - turns.start - 1;
                self.carry(axis - 1, part, blocks);
            }
        };
        if first == last {
            return part(head..tail, first..first + 1);
        }
        let whole = first + i64::from(head > 0)..last + i64::from(tail == extent);
        part(head..extent, first..whole.start);
        part(0..extent, whole.clone());
        part(0..tail, whole.end..last + 1);
    }

    /// The block must lie in the buffer.
    pub fn piece(&self, block: &Block) -> Piece {
        let start = (0..4).map(|axis| block.start[axis] * self.pitches[axis]).sum::<i64>() as u64;
        let length = |axis: usize| (block.end[axis] - block.start[axis]) as u64;
        (0..3).rev().fold(Piece::run(start..start + length(3)), |piece, axis| {
            piece.repeated(length(axis), self.pitches[axis] as u64)
        })
    }
}
