//! Cuts the grid into tiles, each of which runs a whole pipeline for its own cells.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::grid::Grid;
use super::{Pipeline, X, Y, Z};
use crate::specialise::{IndexBox, contains, intersect};

/// A guarded row takes about this much longer, in tenths.
const GUARDED_COST: i64 = 17;
/// With this, a thread's terms stay within what a floating sum takes between flushes.
const MAX_ROWS: i64 = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tile {
    /// The cells that it stores, and counts in reductions.
    pub own: IndexBox,
    /// The first y and x of the cells that it holds.
    pub corner: [i64; 2],
    /// Whether an edge, a boundary stage or a source has a say in its cells.
    pub guarded: bool,
}

/// How many tiles a device runs at a time, and how many of them keep it busy.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub resident: i64,
    pub saturating: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tiling {
    dims: usize,
    bounds: IndexBox,
    limits: IndexBox,
    core: IndexBox,
    holes: Vec<IndexBox>,
    /// The cells that a tile holds along y and x, margins included.
    size: [i64; 2],
    /// Corners along x are multiples of this.
    align: i64,
    /// Before and after its own cells along each dimension; for a core tile, and a guarded one.
    margins: [[(i64, i64); 3]; 2],
    /// Whether the code has a faster form for core tiles.
    has_core: bool,
    pub threads: u32,
    pub shared_bytes: u32,
}

impl Tiling {
    /// `None` if the margins leave a tile no cells of its own.
    pub(crate) fn new(
        pipeline: &Pipeline,
        size: [i64; 2],
        align: i64,
        has_core: bool,
    ) -> Option<Tiling> {
        let core_flow = if has_core { &pipeline.core_flow } else { &pipeline.flow };
        let margins = [core_flow, &pipeline.flow].map(|flow| {
            let mut margins = flow.reach().map(|(least, most)| (-least, most));
            margins[X] = (round_up(margins[X].0, align), round_up(margins[X].1, align));
            margins
        });
        let (dims, bounds, core, holes) =
            (pipeline.dims, pipeline.bounds.clone(), pipeline.core.clone(), pipeline.holes.clone());
        let tiling = Tiling {
            dims,
            bounds,
            limits: pipeline.limits(),
            core,
            holes,
            size,
            align,
            margins,
            has_core,
            threads: 0,
            shared_bytes: 0,
        };
        [Y, X]
            .iter()
            .all(|&dim| tiling.capacity(dim, true) >= if dim == X { align } else { 1 })
            .then_some(tiling)
    }

    fn capacity(&self, dim: usize, guarded: bool) -> i64 {
        let (before, after) = self.margins[usize::from(guarded)][dim];
        self.size[dim - 1] - before - after
    }

    /// The cells that tiles hold for each that the grid has, in a plane.
    pub(crate) fn overhead(&self) -> f64 {
        let along = |dim: usize| {
            let held = self.cuts(dim, self.bounds[dim].clone(), !self.has_core).len() as i64
                * self.size[dim - 1];
            held as f64 / (self.bounds[dim].end - self.bounds[dim].start) as f64
        };
        along(Y) * along(X)
    }

    /// The rows that a tile runs through besides its own.
    pub(crate) fn warm_up(&self) -> i64 {
        self.margins[0][Z].0 + self.margins[0][Z].1
    }

    /// The first cell held by a tile whose own cells start here. No stage reads beyond the grid,
    /// so a tile at its edge needs no margin there.
    fn corner(&self, dim: usize, start: i64, guarded: bool) -> i64 {
        let corner = start - self.margins[usize::from(guarded)][dim].0;
        let corner = corner.max(self.limits[dim].start);
        if dim == X { corner.div_euclid(self.align) * self.align } else { corner }
    }

    fn cuts(&self, dim: usize, range: Range<i64>, guarded: bool) -> Vec<Range<i64>> {
        let (mut cuts, mut start) = (Vec::new(), range.start);
        while start < range.end {
            let end_as = |guarded: bool| {
                let held_end = self.corner(dim, start, guarded) + self.size[dim - 1];
                let at_edge = held_end >= self.limits[dim].end;
                if at_edge {
                    range.end
                } else {
                    range.end.min(held_end - self.margins[usize::from(guarded)][dim].1)
                }
            };
            let clear = !guarded
                && contains(&self.core[dim..=dim], &[self.widened(dim, &(start..end_as(false)))]);
            cuts.push(start..end_as(!clear));
            start = end_as(!clear);
        }
        cuts
    }

    fn widened(&self, dim: usize, own: &Range<i64>) -> Range<i64> {
        own.start - self.margins[0][dim].0..own.end + self.margins[0][dim].1
    }

    fn is_core(&self, own: &IndexBox) -> bool {
        let needed: IndexBox = (0..3).map(|dim| self.widened(dim, &own[dim])).collect();
        self.has_core
            && own[X].start % self.align == 0
            && own[X].end % self.align == 0
            && contains(&self.core, &needed)
            && self.holes.iter().all(|hole| intersect(hole, &needed).is_none())
    }

    /// The tiles for these rows along the outermost dimension, the slowest first.
    pub fn tiles(&self, rows: Range<i64>, capacity: Capacity) -> Vec<Tile> {
        let mut part = self.bounds.clone();
        part[Grid::outermost(self.dims)] = rows;
        let across = |part: &IndexBox, guarded| -> Vec<IndexBox> {
            let (ys, xs) =
                (self.cuts(Y, part[Y].clone(), guarded), self.cuts(X, part[X].clone(), guarded));
            ys.iter()
                .flat_map(|y| xs.iter().map(|x| vec![part[Z].clone(), y.clone(), x.clone()]))
                .collect()
        };

        // Columns through all the rows, cut where they enter and leave the core.
        let mut columns: Vec<(IndexBox, bool)> = Vec::new();
        let (before, after) = self.margins[0][Z];
        for column in across(&part, !self.has_core) {
            let mut plane = column.clone();
            plane[Z] = self.core[Z].clone();
            let needed: IndexBox = (0..3).map(|dim| self.widened(dim, &plane[dim])).collect();
            let mut cuts = vec![part[Z].start, part[Z].end];
            if self.has_core && contains(&self.core[Y..], &needed[Y..]) {
                cuts.extend([self.core[Z].start + before, self.core[Z].end - after]);
                let holes = self.holes.iter().filter(|hole| intersect(hole, &needed).is_some());
                cuts.extend(holes.flat_map(|hole| [hole[Z].start - after, hole[Z].end + before]));
            }
            cuts.retain(|cut| (part[Z].start..=part[Z].end).contains(cut));
            cuts.sort();
            cuts.dedup();
            for pair in cuts.windows(2) {
                plane[Z] = pair[0]..pair[1];
                if self.is_core(&plane) {
                    columns.push((plane.clone(), false));
                } else {
                    columns.extend(across(&plane, true).into_iter().map(|piece| (piece, true)));
                }
            }
        }

        let cost = |rows: i64, guarded: bool| {
            (rows + self.warm_up() + 2) * if guarded && self.has_core { GUARDED_COST } else { 10 }
        };
        let length = |column: &IndexBox| column[Z].end - column[Z].start;
        let bands = |(column, guarded): &(IndexBox, bool), budget: i64| {
            let rows = ((budget - cost(0, *guarded)) / (cost(1, *guarded) - cost(0, *guarded)))
                .clamp(1, MAX_ROWS);
            (length(column) + rows - 1) / rows
        };
        // Tall tiles waste the least on warming up, and short ones on waiting for the last.
        let time = |&budget: &i64| {
            let (mut work, mut long_tiles, mut longest) = (0, 0, 0);
            for column in &columns {
                let count = bands(column, budget);
                let each = cost((length(&column.0) + count - 1) / count, column.1);
                (work, longest) = (work + count * each, longest.max(each));
                long_tiles += if 2 * each > budget { count } else { 0 };
            }
            let Capacity { resident, saturating } = capacity;
            let last_round = long_tiles % resident;
            let idle = if last_round > 0 { (saturating - last_round).max(0) } else { 0 };
            ((long_tiles + idle) * longest).max(work) + longest * resident / 4
        };
        let budgets =
            std::iter::successors(Some(cost(2, true)), |budget| Some(budget + budget / 32 + 1));
        let budget = budgets
            .take_while(|&budget| budget <= cost(MAX_ROWS, true))
            .min_by_key(time)
            .unwrap_or(1);

        let mut tiles = Vec::new();
        for entry @ (column, guarded) in &columns {
            let (count, corner) = (
                bands(entry, budget),
                [Y, X].map(|dim| self.corner(dim, column[dim].start, *guarded)),
            );
            let cut = |band: i64| column[Z].start + length(column) * band / count;
            let own = |band| vec![cut(band)..cut(band + 1), column[Y].clone(), column[X].clone()];
            tiles.extend((0..count).map(|band| Tile { own: own(band), corner, guarded: *guarded }));
        }
        // Tiles that run together lie side by side, and so find each other's margins in the cache.
        tiles.sort_by_key(|tile| {
            (2 * cost(length(&tile.own), tile.guarded) <= budget, tile.own[Z].start)
        });
        tiles
    }
}

fn round_up(number: i64, multiple: i64) -> i64 {
    (number + multiple - 1).div_euclid(multiple) * multiple
}

impl Tile {
    pub const WORDS: usize = 9;

    /// As the code reads it: each end of its own cells, its corner, and whether it is guarded.
    pub fn words(&self) -> [i32; Tile::WORDS] {
        let [z, y, x] = [Z, Y, X].map(|dim| &self.own[dim]);
        [
            z.start,
            z.end,
            y.start,
            y.end,
            x.start,
            x.end,
            self.corner[0],
            self.corner[1],
            self.guarded.into(),
        ]
        .map(|word| word as i32)
    }
}
