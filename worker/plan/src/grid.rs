//! The ranks as a grid, and which grid suits an array.

use std::ops::Range;

use crate::Rank;

/// In cells sent to another node. A message costs as much as this many, whatever its length.
const LATENCY: f64 = 8192.0;
/// A cell sent within a node.
const NEARBY: f64 = 0.25;
/// A cell that is packed, along each axis. Along the last, each lies in a line of its own.
const PACKING: [f64; 3] = [0.02, 0.03, 0.6];
/// A cell that the fullest rank holds.
const HOLDING: f64 = 0.03;
/// A fused pass computes about this many cells while one goes to another node, in a plane and in
/// three dimensions.
const HIDDEN: [f64; 2] = [400.0, 140.0];
/// A rim along the last axis takes as long as this many columns, since a warp's lanes lie along it.
pub const RIM_COLUMNS: f64 = 64.0;
/// A cell that the interior does not hide.
const EXPOSED: f64 = 100.0;
/// To hide more, the arrays so far may take this share of a device. The rest is for their spares,
/// and for arrays that come later.
const LAVISH: f64 = 1.0 / 6.0;
/// Memory comes in pages of this size, so a rank also holds what lies close to its own cells.
pub const PAGE: u64 = 2 << 20;
/// Arrays whose extents differ by no more than this are cut at the same indices.
const STAGGER: i64 = 16;

#[derive(Clone, Copy, Debug)]
pub struct Topology {
    pub ranks: usize,
    /// Each node has this many ranks in a row.
    pub per_node: usize,
    pub device_bytes: u64,
    /// The ranks along each axis, the outermost first, if the user has chosen.
    pub grid: Option<[usize; 3]>,
}

/// The ranks along each of three axes. They are numbered along the last first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid(pub [usize; 3]);

/// A box of ranks in a grid.
pub type Ranks = [Range<usize>; 3];

impl Grid {
    /// Rank 0 by itself.
    pub const LONE: Grid = Grid([1; 3]);

    pub fn place(self, rank: Rank) -> Option<Ranks> {
        let [p, q, r] = self.0;
        (rank < p * q * r).then(|| [rank / (q * r), rank / r % q, rank % r].map(|at| at..at + 1))
    }

    /// The ranks for which `holds` is true, in rising order. It must be true of every box around
    /// such a rank. Those next to `near` or at the grid's ends take no longer to find in a larger
    /// grid, and others are found by halving.
    pub fn search(self, near: Rank, holds: &impl Fn(&Ranks) -> bool) -> Vec<Rank> {
        let near = self.place(near).map_or([0; 3], |place| place.map(|at| at.start));
        let (mut found, mut boxes) = (Vec::new(), vec![self.0.map(|count| 0..count)]);
        while let Some(ranks) = boxes.pop() {
            if !holds(&ranks) {
                continue;
            }
            let Some(axis) = (0..3).find(|&axis| ranks[axis].len() > 1) else {
                found.push(
                    (ranks[0].start * self.0[1] + ranks[1].start) * self.0[2] + ranks[2].start,
                );
                continue;
            };
            let Range { start, end } = ranks[axis];
            let likely = [near[axis].saturating_sub(1), near[axis] + 2, 1, self.0[axis] - 1];
            let cut = likely.into_iter().find(|&cut| start < cut && cut < end);
            let (mut lower, mut upper) = (ranks.clone(), ranks);
            lower[axis].end = cut.unwrap_or(start.midpoint(end));
            upper[axis].start = lower[axis].end;
            boxes.extend([upper, lower]);
        }
        found
    }
}

/// How an array is dealt out: its axes are cut as evenly as those of one with `cells`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    pub grid: Grid,
    pub cells: [i64; 3],
}

/// The partitions so far. Arrays of about one size share one, so a cell's neighbours in the other
/// arrays have the same home.
pub struct Partitions {
    pub topology: Topology,
    /// Of all the buffers that there are.
    pub bytes_in_all: u64,
    known: Vec<Partition>,
    slabs_only: bool,
}

impl Partitions {
    pub fn new(topology: Topology) -> Partitions {
        Partitions { topology, bytes_in_all: 0, known: Vec::new(), slabs_only: false }
    }

    /// Gives up blocks, unless the user wants them. Returns whether that changes anything.
    pub fn keep_to_slabs(&mut self) -> bool {
        let changes = !self.slabs_only && self.topology.grid.is_none();
        if changes {
            (self.slabs_only, self.known) = (true, Vec::new());
        }
        changes
    }

    /// An axis that the array lacks has one cell.
    pub fn of(&mut self, cells: [i64; 3], cell_bytes: i64) -> Partition {
        let is_near = |known: &&Partition| {
            let near = |(&a, b): (&i64, i64)| (a - b).abs() <= STAGGER.min(a.min(b) / 8);
            known.cells.iter().zip(cells).all(near)
        };
        self.known.iter().find(is_near).copied().unwrap_or_else(|| {
            let partition = Partition { grid: self.choose(cells, cell_bytes), cells };
            // A program whose sizes never repeat has nothing to gain from them.
            if self.known.len() < 256 {
                self.known.push(partition);
            }
            partition
        })
    }

    fn choose(&self, cells: [i64; 3], cell_bytes: i64) -> Grid {
        let Topology { ranks, grid: wanted, .. } = self.topology;
        let axes: Vec<usize> = (0..3).filter(|&axis| cells[axis] > 1).collect();
        if let Some(wanted) =
            wanted.or((self.slabs_only || axes.len() < 2).then_some([ranks, 1, 1]))
        {
            // The last axis that the array has takes the ranks of those that it lacks.
            let mut grid = [1; 3];
            for (nth, count) in wanted.into_iter().enumerate() {
                grid[axes.get(nth).or(axes.last()).copied().unwrap_or(2)] *= count;
            }
            return Grid(grid);
        }
        let grids = divisors(ranks)
            .flat_map(|p| divisors(ranks / p).map(move |q| Grid([p, q, ranks / p / q])));
        let costs: Vec<Cost> = grids
            .filter(|grid| (0..3).all(|axis| grid.0[axis] == 1 || axes.contains(&axis)))
            .map(|grid| self.cost(grid, cells, cell_bytes))
            .collect();
        let least = |of: &dyn Fn(&Cost) -> Option<f64>| {
            let known = costs.iter().filter_map(|cost| Some((of(cost)?, cost)));
            known.min_by(|a, b| a.0.total_cmp(&b.0)).map(|least| least.1)
        };
        let thrifty = least(&|cost| Some(cost.plain)).expect("slabs are always among them");
        if thrifty.exposed == 0.0 {
            return thrifty.grid;
        }
        let affordable = LAVISH * self.topology.device_bytes as f64 / self.bytes_in_all as f64;
        let fast = least(&|cost| {
            (cost.share_held <= affordable.max(thrifty.share_held))
                .then_some(cost.plain + EXPOSED * (cost.exposed + cost.rim))
        });
        fast.unwrap_or(thrifty).grid
    }

    fn cost(&self, Grid(grid): Grid, cells: [i64; 3], cell_bytes: i64) -> Cost {
        let own = [0, 1, 2].map(|axis| (cells[axis] as u64).div_ceil(grid[axis] as u64) as f64);
        let volume: f64 = own.iter().product();
        let (mut plain, mut far) = (0.0, 0.0);
        for axis in 0..3 {
            let is_nearby = grid[axis..].iter().product::<usize>() <= self.topology.per_node;
            let (area, faces) = (volume / own[axis], (grid[axis] - 1).min(2) as f64);
            let sending = (area + LATENCY) * if is_nearby { NEARBY } else { 1.0 };
            plain += faces * (sending + area * PACKING[axis]);
            far += if is_nearby { 0.0 } else { faces * area };
        }
        let page = PAGE as f64 / cell_bytes as f64;
        let row = (own[2] + page).min(cells[2] as f64);
        let held = own[0] * (own[1] * row + page).min(cells[1] as f64 * row);
        let hidden = HIDDEN[usize::from(cells.iter().all(|&count| count > 1))];
        Cost {
            grid: Grid(grid),
            plain: plain + HOLDING * held,
            exposed: (far - volume / hidden).max(0.0),
            rim: (grid[2] - 1).min(2) as f64 * own[0] * own[1] * RIM_COLUMNS / hidden,
            share_held: held / cells.iter().map(|&count| count as f64).product::<f64>(),
        }
    }
}

/// Of a step, for the rank that is worst off.
struct Cost {
    grid: Grid,
    plain: f64,
    /// The cells for other nodes that the interior is too short to hide.
    exposed: f64,
    /// The time of the rims along the last axis, in such cells.
    rim: f64,
    /// Of the whole array.
    share_held: f64,
}

/// The greatest first.
fn divisors(number: usize) -> impl Iterator<Item = usize> {
    let small = (1..=number.isqrt()).filter(move |count| number.is_multiple_of(*count));
    let large = small.clone().map(move |count| number / count);
    large.chain(small.rev().filter(move |count| count * count != number))
}
