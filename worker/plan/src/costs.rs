//! Which grid of ranks suits an array: what each would send, hold and leave unhidden in a step.

use std::collections::BTreeSet;

use crate::grid::Grid;
use crate::{Rank, Transfer};

/// In cells sent to another node. A message costs as much as this many, whatever its length.
pub const LATENCY: f64 = 8192.0;
/// A cell sent within a node.
const NEARBY: f64 = 0.25;
/// A cell that is packed, along each axis. Along the last, each lies in a line of its own.
const PACKING: [f64; 3] = [0.02, 0.03, 0.6];
/// A cell that the fullest rank holds.
const HOLDING: f64 = 0.03;
/// The cells that a fused pass computes in a second, in a plane and in three dimensions, as
/// measured on an H100.
const RATES: [f64; 2] = [1.1e12, 4e11];
/// A rim along the last axis takes as long as this many columns, since a warp's lanes lie along it.
pub const RIM_COLUMNS: f64 = 64.0;
/// A cell that the interior does not hide.
const EXPOSED: f64 = 100.0;
/// To hide more, the arrays so far may take this share of a device. The rest is for their spares,
/// and for arrays that come later.
const LAVISH: f64 = 0.25;
/// Memory comes in pages of this size, so a rank also holds what lies close to its own cells.
pub const PAGE: u64 = 2 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Topology {
    pub ranks: usize,
    /// Each node has this many ranks in a row.
    pub per_node: usize,
    pub device_bytes: u64,
    /// What a rank can send to another node in a second.
    pub network_bytes_per_second: f64,
    /// The ranks along each axis, the outermost first, if the user has chosen.
    pub grid: Option<[usize; 3]>,
}

/// What the choice of a grid depends on. An axis that the array lacks has one cell.
#[derive(Clone, Copy)]
pub struct Array {
    pub cells: [i64; 3],
    pub cell_bytes: i64,
    /// The axes along which the step cannot be dealt out.
    pub swept: [bool; 3],
}

/// Of a step, for the rank that is worst off.
struct Cost {
    grid: Grid,
    /// The swept axes that it cuts. Each makes whole arrays travel.
    transposed: usize,
    /// Of sending and packing, and of the memory.
    plain: f64,
    holding: f64,
    /// The cells for other nodes that the interior is too short to hide.
    exposed: f64,
    /// The time of the rims along the last axis, in such cells.
    rim: f64,
    /// Of the whole array.
    share_held: f64,
}

impl Topology {
    /// The least time in which the other nodes get what a rank sends them.
    pub fn crossing_seconds(&self, rank: Rank, transfers: &[Transfer]) -> f64 {
        let is_far =
            |it: &&Transfer| it.from == rank && it.to / self.per_node != rank / self.per_node;
        let far = transfers.iter().filter(is_far);
        let messages = BTreeSet::from_iter(far.clone().map(|it| it.to)).len() as f64;
        let bytes = far.map(|it| it.piece.bytes()).sum::<u64>() as f64;
        (bytes + 8.0 * LATENCY * messages) / self.network_bytes_per_second
    }

    /// Whether blocks are to take no more memory than slabs, though their code is then slower to
    /// build. That is so once memory is no longer free, and for blocks that the user has asked for.
    pub(crate) fn spares_memory(&self, bytes_in_all: u64) -> bool {
        let is_tight = bytes_in_all as f64 > LAVISH * self.device_bytes as f64;
        self.ranks > 1 && (is_tight || self.grid.is_some_and(|grid| grid[0] < self.ranks))
    }

    /// `bytes_in_all` are those of all the buffers that there are.
    pub(crate) fn choose(&self, array: Array, bytes_in_all: u64) -> Grid {
        let axes: Vec<usize> = (0..3).filter(|&axis| array.cells[axis] > 1).collect();
        if let Some(wanted) = self.grid.or((axes.len() < 2).then_some([self.ranks, 1, 1])) {
            // The last axis that the array has takes the ranks of those that it lacks.
            let mut counts = [1; 3];
            for (nth, count) in wanted.into_iter().enumerate() {
                counts[axes.get(nth).or(axes.last()).copied().unwrap_or(2)] *= count;
            }
            return Grid::of(counts);
        }
        let mut costs = Vec::new();
        for counts in factors(self.ranks) {
            if (0..3).all(|axis| counts[axis] == 1 || axes.contains(&axis)) {
                costs.extend(self.numberings(counts).map(|grid| self.cost(grid, array)));
            }
        }
        // To leave most ranks with no cells is worse than a transposition.
        let is_filled =
            |cost: &Cost| (0..3).all(|axis| cost.grid.counts[axis] as i64 <= array.cells[axis]);
        let order = |cost: &Cost| (!is_filled(cost), cost.transposed);
        let first = costs.iter().map(order).min();
        costs.retain(|cost| Some(order(cost)) == first);

        let least = |of: &dyn Fn(&Cost) -> Option<f64>| {
            let known = costs.iter().filter_map(|cost| Some((of(cost)?, cost)));
            known.min_by(|a, b| a.0.total_cmp(&b.0)).map(|least| least.1)
        };
        let thrifty =
            least(&|cost| Some(cost.plain + cost.holding)).expect("slabs are always among them");
        if thrifty.exposed == 0.0 {
            return thrifty.grid;
        }
        // Memory that nothing else would use is free.
        let affordable = LAVISH * self.device_bytes as f64 / bytes_in_all as f64;
        let fast = least(&|cost| {
            (cost.share_held <= affordable.max(thrifty.share_held))
                .then_some(cost.plain + EXPOSED * (cost.exposed + cost.rim))
        });
        fast.unwrap_or(thrifty).grid
    }

    /// The plain one, and each in which a node's ranks are a brick.
    fn numberings(&self, counts: [usize; 3]) -> impl Iterator<Item = Grid> {
        let fits =
            move |brick: &[usize; 3]| (0..3).all(|axis| counts[axis].is_multiple_of(brick[axis]));
        let is_one_node = self.ranks <= self.per_node;
        let bricks = factors(self.per_node).filter(move |brick| !is_one_node && fits(brick));
        [Grid::of(counts)].into_iter().chain(bricks.map(move |brick| Grid { counts, brick }))
    }

    fn cost(&self, grid: Grid, Array { cells, cell_bytes, swept }: Array) -> Cost {
        let Grid { counts, brick } = grid;
        let own = [0, 1, 2].map(|axis| (cells[axis] as u64).div_ceil(counts[axis] as u64) as f64);
        let volume: f64 = own.iter().product();
        let (mut plain, mut far) = (0.0, 0.0);
        for axis in 0..3 {
            let (area, faces) = (volume / own[axis], (counts[axis] - 1).min(2) as f64);
            let far_faces = match brick[axis] {
                _ if self.ranks <= self.per_node || brick[axis] == counts[axis] => 0.0,
                1 => faces,
                _ => 1.0,
            };
            plain += (area + LATENCY) * (far_faces + (faces - far_faces) * NEARBY);
            plain += faces * area * PACKING[axis];
            far += far_faces * area;
        }
        let page = PAGE as f64 / cell_bytes as f64;
        let row = (own[2] + page).min(cells[2] as f64);
        let held = own[0] * (own[1] * row + page).min(cells[1] as f64 * row);
        // The cells that are computed while one goes to another node.
        let hidden = RATES[usize::from(cells.iter().all(|&count| count > 1))] * 8.0
            / self.network_bytes_per_second;
        Cost {
            grid,
            transposed: (0..3).filter(|&axis| swept[axis] && counts[axis] > 1).count(),
            plain,
            holding: HOLDING * held,
            exposed: (far - volume / hidden).max(0.0),
            rim: (counts[2] - 1).min(2) as f64 * own[0] * own[1] * RIM_COLUMNS / hidden,
            share_held: held / cells.iter().map(|&count| count as f64).product::<f64>(),
        }
    }
}

/// Each three that have this product, from the most along the first axis on.
fn factors(product: usize) -> impl Iterator<Item = [usize; 3]> {
    divisors(product).flat_map(move |p| divisors(product / p).map(move |q| [p, q, product / p / q]))
}

/// The greatest first.
pub fn divisors(number: usize) -> impl Iterator<Item = usize> {
    let small = (1..=number.isqrt()).filter(move |count| number.is_multiple_of(*count));
    let large = small.clone().map(move |count| number / count);
    large.chain(small.rev().filter(move |count| count * count != number))
}
