//! Cuts the grid into tiles, each of which runs a whole pipeline for its own cells.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Pipeline, X, Y, Z};
use crate::specialise::{IndexBox, contains, intersect};

/// With this, a thread's terms stay within what a floating sum takes between carries.
const MAX_ROWS: i64 = 1000;

/// A GPU that writes only a part of these bytes may have to read the rest.
const SECTOR_BYTES: i64 = 32;
/// With so many outputs, the cache seldom keeps a sector until the next tile fills it. Whole ones
/// are then worth so many times as many tiles.
const MANY_OUTPUTS: usize = 6;
const MORE_TILES_FOR_SECTORS: f64 = 1.3;
/// Tiny values make a division or a root slow. With more of those, that shows in a tile's time.
const FEW_SLOW_PATHS: usize = 12;

/// A line of a billion cells has millions of tiles, so these are kept off the heap.
type Cells = [Range<i64>; 3];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tile {
    /// The cells that it stores, and counts in reductions.
    own: Cells,
    /// The first y and x of the cells that it holds.
    corner: [i64; 2],
    /// Whether an edge, a boundary stage or a source has a say in its cells.
    guarded: bool,
}

/// How many tiles a device runs at a time, and how many of them keep it busy.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub resident: i64,
    pub saturating: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tiling {
    bounds: IndexBox,
    limits: IndexBox,
    core: IndexBox,
    holes: Vec<IndexBox>,
    /// The cells that a tile holds along y and x, margins included.
    size: [i64; 2],
    /// Corners along y and x are multiples of these.
    align: [i64; 2],
    /// Before and after its own cells along each dimension; for a core tile, and a guarded one.
    margins: [[(i64, i64); 3]; 2],
    /// The same, for all that a core tile's cells depend on.
    reach: [(i64, i64); 3],
    /// Whether the code has a faster form for core tiles.
    pub(crate) has_core: bool,
    /// Of a guarded row, in tenths of a core tile's.
    guarded_cost: i64,
    /// Their own cells along x end at a multiple of this.
    sector: i64,
    /// Whether some tiles may take several times as long as others, by the values that they meet.
    is_uneven: bool,
    /// The tiles of a GPU block, and its threads.
    pub abreast: i64,
    pub threads: u32,
    pub shared_bytes: u32,
}

impl Tiling {
    /// `None` if the margins leave a tile no cells of its own. Code with one form for all tiles
    /// has no `guarded_cost`.
    pub(crate) fn new(
        pipeline: &Pipeline,
        size: [i64; 2],
        align: [i64; 2],
        guarded_cost: Option<i64>,
    ) -> Option<Tiling> {
        let has_core = guarded_cost.is_some();
        let core_flow = if has_core { &pipeline.core_flow } else { &pipeline.flow };
        let aligned = |reach: [(i64, i64); 3]| {
            let mut margins = reach.map(|(least, most)| (-least, most));
            for (margins, align) in margins[Y..].iter_mut().zip(align) {
                *margins = (round_up(margins.0, align), round_up(margins.1, align));
            }
            margins
        };
        let outputs = pipeline.flow.outputs.iter().map(|&it| pipeline.flow.planes[it].field);
        let strides = outputs.map(|field| pipeline.fields[field].strides[X]);
        let tiling = Tiling {
            bounds: pipeline.bounds.clone(),
            limits: pipeline.limits(),
            core: pipeline.core.clone(),
            holes: pipeline.holes.clone(),
            size,
            align,
            margins: [core_flow, &pipeline.flow].map(|flow| aligned(flow.margin())),
            reach: aligned(core_flow.reach()),
            has_core,
            guarded_cost: guarded_cost.unwrap_or(10),
            sector: 1,
            is_uneven: pipeline.leaves().filter(|it| it.1.has_a_slow_path()).count()
                > FEW_SLOW_PATHS,
            abreast: 1,
            threads: 0,
            shared_bytes: 0,
        };
        [Y, X].iter().all(|&dim| tiling.capacity(dim, true) >= align[dim - 1]).then_some(())?;
        let sector = (SECTOR_BYTES / strides.min().unwrap_or(SECTOR_BYTES)).max(align[1]);
        let has_many = pipeline.core_flow.outputs.len() >= MANY_OUTPUTS;
        Some(tiling.in_sectors(sector, if has_many { MORE_TILES_FOR_SECTORS } else { 1.0 }))
    }

    /// The same with this sector, unless that takes more than `most` times as many tiles.
    fn in_sectors(self, sector: i64, most: f64) -> Tiling {
        let (capacity, whole) =
            (self.capacity(X, !self.has_core), Tiling { sector, ..self.clone() });
        let pays = capacity % sector == 0
            || capacity > sector && whole.count(X).0 <= most * self.count(X).0;
        if pays { whole } else { self }
    }

    fn capacity(&self, dim: usize, guarded: bool) -> i64 {
        let (before, after) = self.margins[usize::from(guarded)][dim];
        self.size[dim - 1] - before - after
    }

    /// The tiles along an axis, and how many of them meet no edge.
    fn count(&self, dim: usize) -> (f64, f64) {
        let Range { start, end } = self.bounds[dim];
        // The middle of a long axis is all alike.
        let capacity = self.capacity(dim, !self.has_core);
        let pitch = capacity - if dim == X { capacity % self.sector } else { 0 };
        let alike = ((end - start) / pitch - 100).max(0);
        let cuts = self.cuts(dim, start + alike * pitch..end, !self.has_core);
        let clear =
            cuts.iter().filter(|own| contains(&self.core[dim..=dim], &[self.widened(dim, own)]));
        ((alike + cuts.len() as i64) as f64, (alike + clear.count() as i64) as f64)
    }

    /// The cells that tiles hold for each that the grid has, in a plane.
    pub(crate) fn overhead(&self) -> f64 {
        let along = |dim: usize| {
            self.count(dim).0 * self.size[dim - 1] as f64
                / (self.bounds[dim].end - self.bounds[dim].start) as f64
        };
        along(Y) * along(X)
    }

    /// The tiles in a plane, and how many of them are guarded.
    pub(crate) fn count_all(&self) -> (f64, f64) {
        let [y, x] = [Y, X].map(|dim| self.count(dim));
        (y.0 * x.0, y.0 * x.0 - y.1 * x.1)
    }

    pub fn in_a_plane(&self) -> u64 {
        self.count_all().0 as u64
    }

    /// How much longer a plane takes than if no tile were guarded.
    pub(crate) fn drag(&self) -> f64 {
        let (tiles, guarded) = self.count_all();
        1.0 + guarded / tiles * (self.guarded_cost - 10) as f64 / 10.0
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
        corner - corner.rem_euclid(self.align[dim - 1])
    }

    fn cuts(&self, dim: usize, range: Range<i64>, guarded: bool) -> Vec<Range<i64>> {
        let (mut cuts, mut start) = (Vec::new(), range.start);
        while start < range.end {
            let end_as = |guarded: bool| {
                let held_end = self.corner(dim, start, guarded) + self.size[dim - 1];
                let at_edge = held_end >= self.limits[dim].end;
                let end = held_end - self.margins[usize::from(guarded)][dim].1;
                let whole = end - end.rem_euclid(self.sector);
                let end = if dim == X && whole > start && whole % self.align[1] == 0 {
                    whole
                } else {
                    end
                };
                if at_edge { range.end } else { range.end.min(end) }
            };
            let clear = !guarded
                && contains(&self.core[dim..=dim], &[self.widened(dim, &(start..end_as(false)))]);
            cuts.push(start..end_as(!clear));
            start = end_as(!clear);
        }
        cuts
    }

    fn widened(&self, dim: usize, own: &Range<i64>) -> Range<i64> {
        own.start - self.reach[dim].0..own.end + self.reach[dim].1
    }

    fn is_core(&self, own: &Cells) -> bool {
        let needed = [Z, Y, X].map(|dim| self.widened(dim, &own[dim]));
        self.has_core
            && own[X].start % self.align[1] == 0
            && own[X].end % self.align[1] == 0
            && contains(&self.core, &needed)
            && self.holes.iter().all(|hole| intersect(hole, &needed).is_none())
    }

    /// The columns through all the rows of `part`, cut where they enter and leave the core. Each
    /// comes with whether it is guarded.
    fn columns(&self, part: &IndexBox) -> Vec<(Cells, bool)> {
        let across = |part: &[Range<i64>], guarded| -> Vec<Cells> {
            let (ys, xs) =
                (self.cuts(Y, part[Y].clone(), guarded), self.cuts(X, part[X].clone(), guarded));
            ys.iter()
                .flat_map(|y| xs.iter().map(|x| [part[Z].clone(), y.clone(), x.clone()]))
                .collect()
        };

        let mut columns: Vec<(Cells, bool)> = Vec::new();
        let ((before, after), mut cuts) = (self.margins[0][Z], Vec::new());
        for column in across(part, !self.has_core) {
            let mut plane = column.clone();
            plane[Z] = self.core[Z].clone();
            let needed = [Z, Y, X].map(|dim| self.widened(dim, &plane[dim]));
            cuts.splice(.., [part[Z].start, part[Z].end]);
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

        columns
    }

    /// The tiles for these cells, the slowest first. Empty ones fill the last block.
    pub fn tiles(&self, parts: &[IndexBox], capacity: Capacity) -> Vec<[i32; Tile::WORDS]> {
        let columns: Vec<_> = parts.iter().flat_map(|part| self.columns(part)).collect();
        let cost = |rows: i64, guarded: bool| {
            let (before, after) = self.margins[usize::from(guarded)][Z];
            (rows + before + after + 2) * if guarded { self.guarded_cost } else { 10 }
        };
        let length = |column: &Cells| column[Z].end - column[Z].start;
        let bands = |length: i64, guarded: bool, budget: i64| {
            let rows = (budget - cost(0, guarded)) / (cost(1, guarded) - cost(0, guarded));
            let rows = rows.clamp(1, MAX_ROWS);
            (length + rows - 1) / rows
        };
        let mut kinds: BTreeMap<(i64, bool), i64> = BTreeMap::new();
        for (column, guarded) in &columns {
            *kinds.entry((length(column), *guarded)).or_default() += 1;
        }
        // Tall tiles waste the least on warming up, and short ones on waiting for the last.
        let time = |&budget: &i64| {
            let (mut work, mut long_tiles, mut longest) = (0, 0, 0);
            for (&(length, guarded), alike) in &kinds {
                let count = bands(length, guarded, budget);
                let each = cost((length + count - 1) / count, guarded);
                (work, longest) = (work + alike * count * each, longest.max(each));
                long_tiles += if 2 * each > budget { alike * count } else { 0 };
            }

            let Capacity { resident, saturating } = capacity;
            let last_round = long_tiles % resident;
            let idle = if last_round > 0 { (saturating - last_round).max(0) } else { 0 };
            ((long_tiles + idle) * longest).max(work)
                + longest * resident * if self.is_uneven { 8 } else { 1 } / 5
        };
        let budgets =
            std::iter::successors(Some(cost(2, true)), |budget| Some(budget + budget / 32 + 1));
        let budget = budgets
            .take_while(|&budget| budget <= cost(MAX_ROWS, true))
            .min_by_key(time)
            .unwrap_or(1);

        // A processor with one tile fewer than the others would wait for them, so some columns
        // get one band more, until the last round is full.
        let each =
            |(column, guarded): &(Cells, bool), count: i64| cost(length(column) / count, *guarded);
        let mut counts: Vec<i64> = columns
            .iter()
            .map(|(column, guarded)| bands(length(column), *guarded, budget))
            .collect();
        let mut long: Vec<usize> =
            (0..columns.len()).filter(|&at| 2 * each(&columns[at], counts[at]) > budget).collect();
        let spare = (-long.iter().map(|&at| counts[at]).sum::<i64>()).rem_euclid(capacity.resident);

        long.sort_by_key(|&at| Reverse(each(&columns[at], counts[at])));
        long.retain(|&at| counts[at] < length(&columns[at].0));
        long.into_iter().take(spare as usize).for_each(|at| counts[at] += 1);

        // Most columns are cut alike, so there are far fewer bands to sort than tiles.
        let mut kinds: BTreeMap<_, Vec<Tile>> = BTreeMap::new();
        for (entry @ (own @ [z, y, x], guarded), count) in columns.iter().zip(counts) {
            let corner = [self.corner(Y, y.start, *guarded), self.corner(X, x.start, *guarded)];
            let kind = (Reverse(each(entry, count)), z.start, length(own), count);
            kinds.entry(kind).or_default().push(Tile {
                own: own.clone(),
                corner,
                guarded: *guarded,
            });
        }
        let mut bands = Vec::new();
        for (&(size, start, length, count), alike) in &kinds {
            let cut = |band: i64| start + length * band / count;
            bands.extend((0..count).map(|band| (size, cut(band)..cut(band + 1), alike)));
        }
        // Tiles that run together lie side by side, and so find each other's margins in the cache.
        bands.sort_by_key(|band| (band.0, band.1.start));
        let count = bands.iter().map(|band| band.2.len()).sum::<usize>();
        let mut tiles = Vec::with_capacity(count + self.abreast as usize);
        for (_, rows, alike) in &bands {
            tiles.extend(alike.iter().map(|column| column.words(rows)));
        }
        if let Some((_, rows, [.., last])) = bands.last().map(|it| (it.0, &it.1, &it.2[..])) {
            let empty = last.words(&(rows.end..rows.end));
            tiles.resize(count.next_multiple_of(self.abreast as usize), empty);
        }
        tiles
    }
}

fn round_up(number: i64, multiple: i64) -> i64 {
    (number + multiple - 1).div_euclid(multiple) * multiple
}

impl Tile {
    pub const WORDS: usize = 9;

    /// Its part in the rows `z`, as the code reads that: each end of its own cells, its corner, and
    /// whether it is guarded.
    fn words(&self, z: &Range<i64>) -> [i32; Tile::WORDS] {
        let [_, y, x] = &self.own;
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
