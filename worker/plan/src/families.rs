//! One grid of ranks for all the arrays of a step.
//!
//! Arrays of the same proportions are a family: the fields of a model, and the levels of a
//! multigrid. Every launch adds to the family's account of the axes that it could be dealt out
//! along, so the launches that repeat decide, and not those that came first.

use crate::costs::{Array, LATENCY, Topology, divisors};
use crate::grid::Grid;

/// Arrays whose extents differ by no more than this are cut at the same indices.
const STAGGER: i64 = 16;
/// A program whose sizes never repeat has nothing to gain from a longer memory.
const MAX_KNOWN: usize = 256;
/// A coarse level leaves no rank fewer cells than this, since its exchanges would take longer
/// than its sweeps.
const LEAST_CELLS: i64 = 4 * LATENCY as i64;
/// An axis is not cut while its hindrance is more than the first share of the work, and may be
/// again once it is less than the second.
const SHARES: [u64; 2] = [8, 32];
/// After so many passes over an array the account is halved, so that a new phase is noticed.
const MEMORY: u64 = 8192;

/// How an array is dealt out: its axes are cut as evenly as those of one with `cells`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    pub grid: Grid,
    pub cells: [i64; 3],
}

/// What launches have done with arrays, in bytes touched.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub work: u64,
    /// What a cut along each axis would have cost them.
    pub hindrance: [u64; 3],
}

struct Family {
    /// Its largest member.
    array: Array,
    usage: Usage,
    grid: Grid,
}

pub struct Families {
    pub topology: Topology,
    /// Of all the buffers that there are.
    pub bytes_in_all: u64,
    /// How often something has happened that may change an array's partition.
    pub revisions: u64,
    sizes: Vec<[i64; 3]>,
    families: Vec<Family>,
}

fn volume(cells: [i64; 3]) -> i64 {
    cells.iter().product()
}

fn are_near(a: [i64; 3], b: [i64; 3]) -> bool {
    a.into_iter().zip(b).all(|(a, b)| (a - b).abs() <= STAGGER.min(a.min(b) / 8))
}

fn are_alike(a: [i64; 3], b: [i64; 3]) -> bool {
    let ratios = (0..3).filter(|&axis| a[axis] > 1).map(|axis| a[axis] as f64 / b[axis] as f64);
    let (least, most) =
        (ratios.clone().fold(f64::MAX, f64::min), ratios.clone().fold(0.0, f64::max));
    a.map(|cells| cells > 1) == b.map(|cells| cells > 1)
        && ratios.count() > 1
        && most <= 1.5 * least
}

impl Families {
    pub fn new(topology: Topology) -> Families {
        Families {
            topology,
            bytes_in_all: 0,
            revisions: 0,
            sizes: Vec::new(),
            families: Vec::new(),
        }
    }

    /// An array with one axis has none.
    pub fn number_of(&self, cells: [i64; 3]) -> Option<usize> {
        self.families.iter().position(|family| are_alike(family.array.cells, cells))
    }

    /// An axis that the array lacks has one cell.
    pub fn partition(&mut self, cells: [i64; 3], cell_bytes: i64) -> Partition {
        // A level's worth of cells, such as a model's surface, is cut as the levels are.
        let mut tall =
            self.families.iter().filter(|it| it.grid.counts[0] == 1 && it.array.cells[0] > 1);
        let level = |family: &Family| [family.array.cells[1], 1, family.array.cells[2]];
        if let Some(family) = tall.find(|it| it.array.cells[1] > 1 && are_near(level(it), cells)) {
            let [counts, brick] =
                [family.grid.counts, family.grid.brick].map(|[_, y, x]| [y, 1, x]);
            return Partition { grid: Grid { counts, brick }, cells: level(family) };
        }
        let known = self.sizes.iter().copied().find(|&known| are_near(known, cells));
        self.sizes.extend((known.is_none() && self.sizes.len() < MAX_KNOWN).then_some(cells));
        let cells = known.unwrap_or(cells);
        let array = Array { cells, cell_bytes, swept: [false; 3] };
        let Some(number) = self.number_of(cells) else {
            let is_founded = are_alike(cells, cells) && self.families.len() < MAX_KNOWN;
            // What is not remembered must come out the same every time.
            let grid =
                self.topology.choose(array, if is_founded { self.bytes_in_all } else { u64::MAX });
            self.families.extend(is_founded.then_some(Family {
                array,
                usage: Usage::default(),
                grid,
            }));
            self.revisions += u64::from(is_founded);
            return Partition { grid, cells };
        };
        let family = &mut self.families[number];
        if volume(cells) > volume(family.array.cells) {
            family.array = Array { swept: family.array.swept, ..array };
            // Those that were the largest may be coarse now.
            self.revisions += 1;
            self.choose_again(number);
        }
        let Family { array: largest, grid, .. } = self.families[number];
        let is_coarse = 3 * volume(cells) <= volume(largest.cells);
        Partition { grid: if is_coarse { gathered(grid, cells) } else { grid }, cells }
    }

    /// Adds a launch to a family's account.
    pub fn note(&mut self, number: usize, launch: Usage) {
        let Family { array, usage, .. } = &mut self.families[number];
        let (bytes, before) = ((volume(array.cells) * array.cell_bytes) as u64, array.swept);
        let shift = u32::from(usage.work > MEMORY.saturating_mul(bytes));
        usage.work = (usage.work >> shift).saturating_add(launch.work);
        for axis in 0..3 {
            let hindrance = (usage.hindrance[axis] >> shift).saturating_add(launch.hindrance[axis]);
            usage.hindrance[axis] = hindrance;
            // The walls that a step begins with are no reason to move whole arrays.
            array.swept[axis] =
                hindrance > bytes && hindrance > usage.work / SHARES[usize::from(before[axis])];
        }
        if array.swept != before {
            self.choose_again(number);
        }
    }

    fn choose_again(&mut self, number: usize) {
        let family = &mut self.families[number];
        let grid = self.topology.choose(family.array, self.bytes_in_all);
        self.revisions += u64::from(std::mem::replace(&mut family.grid, grid) != grid);
    }
}

/// The grid with neighbours joined, along the axis where parts are thinnest, until each has enough cells.
fn gathered(mut grid: Grid, cells: [i64; 3]) -> Grid {
    while volume(cells) < LEAST_CELLS * grid.ranks() as i64 {
        let cut = (0..3).filter(|&axis| grid.counts[axis] > 1);
        let Some(axis) = cut.min_by_key(|&axis| cells[axis] / grid.counts[axis] as i64) else {
            break;
        };
        grid = Grid::of(grid.counts);
        grid.counts[axis] = divisors(grid.counts[axis]).nth(1).unwrap_or(1);
    }
    grid
}
