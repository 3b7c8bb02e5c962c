//! How much of each row and plane a rank stores: its home, and a margin that grows with its needs.

use std::ops::Range;

use halocline_codegen::crop::{ALIGNMENT, Crop, Window};

use crate::Rank;
use crate::costs::PAGE;
use crate::layout::Layout;
use crate::piece::Piece;
use crate::shape::Shape;

/// The narrowest margins have so many cells and rows, or this share of the home.
const LEAST_MARGINS: [i64; 2] = [4, 2];
const MARGIN_SHARE: i64 = 128;
/// A window has to save this share of what it keeps.
const LEAST_SAVING: i64 = 16;

/// An axis that ranks share, inside one that makes it repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Axis {
    /// In bytes along a row, and in rows across a plane.
    extent: i64,
    home: Range<i64>,
    margin: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cropping {
    shape: Shape,
    bytes: u64,
    /// Along a row, and across a plane.
    axes: [Option<Axis>; 2],
    crop: Crop,
}

impl Cropping {
    /// With the narrowest margins. `None` if the rank's home leaves no gaps within pages.
    pub(crate) fn of(layout: &Layout, bytes: u64, rank: Rank) -> Option<Cropping> {
        let (home, extents) =
            (layout.home(rank).filter(|it| it.bytes() > 0)?, layout.shape().extents);
        let axes = [(3, layout.guess.cell), (2, 1)].map(|(axis, cell)| {
            let home = home.start[axis]..home.end[axis];
            let margin =
                cell * LEAST_MARGINS[3 - axis].max((home.end - home.start) / cell / MARGIN_SHARE);
            let repeats = extents[1..axis].iter().any(|&count| count > 1);
            let is_cut = layout.grid().counts[axis - 1] > 1;
            (repeats && is_cut).then_some(Axis { extent: extents[axis], home, margin })
        });
        Cropping { shape: *layout.shape(), bytes, axes, crop: Crop::default() }.with_windows()
    }

    /// Those that its margins call for.
    fn with_windows(self) -> Option<Cropping> {
        let (mut windows, mut row) =
            (Vec::new(), Window { period: 0, start: 0, kept: self.shape.extents[3] });
        for (number, axis) in self.axes.iter().enumerate() {
            let Some(Axis { extent, home, margin }) = axis else { continue };
            let (unit, first) = if number == 0 { (1, 0) } else { (row.kept, row.start) };
            let grain = ALIGNMENT >> unit.trailing_zeros().min(ALIGNMENT.ilog2());
            let dropped = (extent - (home.end - home.start) - 2 * margin) / grain * grain * unit;
            let (period, start) = (extent * unit, first + (home.start - margin) * unit);
            // Whole pages between a rank's cells have no memory behind them anyway.
            if dropped.min(PAGE as i64) * LEAST_SAVING > period - dropped {
                row = Window { period, start, kept: period - dropped };
                windows.push(row);
            }
        }
        (!windows.is_empty()).then_some(Cropping { crop: Crop(windows), ..self })
    }

    pub fn crop(&self) -> &Crop {
        &self.crop
    }

    /// Of the bytes of a row or a plane, it keeps this part.
    pub fn share(&self) -> f64 {
        self.crop.0.iter().map(|it| it.kept as f64 / it.period as f64).product()
    }

    pub fn has_room_for(&self, pieces: &[Piece]) -> bool {
        pieces.iter().all(|piece| piece.in_crop(&self.crop).is_some())
    }

    /// The parts of these pieces that it has room for.
    pub fn within_windows(&self, pieces: &[Piece]) -> Vec<Piece> {
        let windows =
            self.shape.blocks_around(&Piece::stored_in(0..u64::MAX, &self.crop, self.bytes));
        let blocks = self.shape.blocks_around(pieces);
        let common = blocks.iter().flat_map(|a| windows.iter().filter_map(|b| a.common(b)));
        common.map(|block| self.shape.piece(&block)).collect()
    }

    /// With margins that have room for these pieces. `None` if that leaves nothing to drop.
    pub fn around(mut self, pieces: &[Piece]) -> Option<Cropping> {
        loop {
            let holds = |count: usize| {
                let inner = Crop(self.crop.0[..count].to_vec());
                pieces.iter().all(|piece| piece.in_crop(&inner).is_some())
            };
            let Some(narrow) = (0..self.crop.0.len()).find(|&at| !holds(at + 1)) else {
                return Some(self);
            };
            let is_across = self.crop.0[narrow].period != self.shape.extents[3];
            self.axes[usize::from(is_across)].as_mut()?.margin *= 2;
            self = self.with_windows()?;
        }
    }

    /// With the wider margins of the two, if they have the same home.
    pub fn with_margins_of(mut self, other: &Cropping) -> Option<Cropping> {
        for (own, other) in self.axes.iter_mut().flatten().zip(other.axes.iter().flatten()) {
            (own.extent == other.extent && own.home == other.home).then_some(())?;
            own.margin = own.margin.max(other.margin);
        }
        self.with_windows()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::families::Partition;
    use crate::grid::Grid;
    use crate::guess::Guess;
    use crate::region::Block;

    fn bytes_of(pieces: &[Piece]) -> Vec<u64> {
        pieces.iter().flat_map(Piece::runs).flatten().collect()
    }

    #[test]
    fn each_byte_near_a_home_has_an_aligned_place_of_its_own() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let (cells, cell) = ([3, rng.i64(30..50), rng.i64(70..130)], 1 << rng.u32(..4));
            let counts = [[1, 2, 1], [1, 1, 3], [1, 3, 2]][rng.usize(..3)];
            let shape = Shape::new([2, cells[0], cells[1], cells[2] * cell]);
            let partition = Partition { grid: Grid::of(counts), cells };
            let layout = Layout { guess: Guess { shape, cell, weight: 1 }, partition };
            let (bytes, rank) = (2 * shape.pitches[0] as u64, rng.usize(..partition.grid.ranks()));
            let Some(cropping) = Cropping::of(&layout, bytes, rank) else {
                assert!(cell <= 2, "{layout:?}");
                continue;
            };

            // A shifted home runs over the ends of rows and planes, as periodic ghosts do.
            let (Block { start, end }, mut blocks) = (layout.home(rank).unwrap(), Vec::new());
            let first =
                (start[2] + rng.i64(-3..4)) * shape.pitches[2] + start[3] + rng.i64(-9..10) * cell;
            shape.cover(
                shape.pitches[1] + first,
                [1, 1, end[2] - start[2], end[3] - start[3]],
                &mut blocks,
            );
            blocks.push(Block { start, end });
            let wanted = Vec::from_iter(blocks.iter().map(|it| shape.piece(it)));
            let Some(cropping) = cropping.around(&wanted) else { continue };

            let all = Piece::stored_in(0..u64::MAX, cropping.crop(), bytes);
            let stored = Vec::from_iter(all.iter().map(|it| it.in_crop(cropping.crop()).unwrap()));
            let (offsets, places) = (bytes_of(&all), bytes_of(&stored));
            assert!(
                offsets.iter().zip(&places).all(|(a, b)| a.abs_diff(*b) % ALIGNMENT as u64 == 0)
            );
            let places = BTreeSet::from_iter(places);
            assert_eq!(places.len(), offsets.len());
            assert_eq!(places.last().unwrap() - places.first().unwrap() + 1, offsets.len() as u64);
            assert!(places.last() < Some(&bytes));
            let [wanted, within] = [&wanted, &cropping.within_windows(&wanted)]
                .map(|it| BTreeSet::from_iter(bytes_of(it)));
            assert_eq!(within, wanted);
        }
    }
}
