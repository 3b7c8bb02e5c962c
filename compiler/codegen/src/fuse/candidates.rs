//! The depths and tiles that are worth building and timing.

use super::model::Model;
use super::{Block, Candidate, TimeLoop};

/// What code is generated for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    Gpu { processors: u32, shared_bytes: u32 },
    Cpu { threads: usize },
}

/// A GPU takes 4 KiB of parameters.
const MAX_PARAMS: usize = 400;
const MAX_LAUNCHES: usize = 64;
/// On a larger grid, tiles that stream are tall enough to beat patches.
const MAX_FLAT_CELLS: u64 = 3 << 20;

impl TimeLoop {
    /// The depths, in time steps, that are worth a look.
    pub fn depths(&self) -> &'static [usize] {
        if self.dims == 3 { &[1, 2, 3, 4, 6] } else { &[1, 2, 3, 4, 6, 8, 10, 12, 16] }
    }

    /// Candidates for passes of these numbers of launches, the likeliest first, each with its
    /// predicted speed relative to running launch by launch.
    pub fn candidates(
        &self,
        counts: &[usize],
        complete: bool,
        machine: Machine,
    ) -> Vec<(Candidate, f64)> {
        let mut candidates = self.own_candidates(counts, complete, machine);
        let is_small = self.cells.iter().all(|&cells| cells <= MAX_FLAT_CELLS);
        if self.dims == 2 && is_small && matches!(machine, Machine::Gpu { .. }) {
            candidates.extend(self.laid_flat().own_candidates(counts, complete, machine));
        }
        candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
        candidates
    }

    fn own_candidates(
        &self,
        counts: &[usize],
        complete: bool,
        machine: Machine,
    ) -> Vec<(Candidate, f64)> {
        let blocks = match machine {
            Machine::Gpu { .. } if self.is_flat => patches(),
            Machine::Gpu { .. } => gpu_blocks(self.dims),
            Machine::Cpu { .. } => cpu_blocks(self.dims),
        };
        let mut candidates = Vec::new();
        // A launch alone is better off as a plain kernel.
        for &launches in counts.iter().filter(|launches| (2..=MAX_LAUNCHES).contains(launches)) {
            let pipeline = self.pipeline(launches, complete);
            if pipeline.params.len() + 2 * pipeline.slots.len() > MAX_PARAMS {
                break;
            }
            let bytes = self.unfused_bytes() * launches as f64 / self.launches() as f64;
            let model = Model::of(&pipeline);
            let unfused = model.unfused(launches, bytes, machine);
            let shallower = candidates.len();
            for &block in &blocks {
                let speed = model.fused(block, machine).map(|time| unfused / time);
                candidates.extend(speed.map(|speed| (Candidate { launches, block }, speed)));
            }
            // What no block can run only gets harder.
            if candidates.len() == shallower {
                break;
            }
        }
        candidates
    }
}

fn patches() -> Vec<Block> {
    let with = |(rows, warps)| [1, 2, 4, 8].map(|columns| Block::Patch { columns, rows, warps });
    let most_rows = [(8, 4), (16, 8), (24, 5), (32, 4)].into_iter();
    let shapes = most_rows.flat_map(|(warps, most)| (1..=most).map(move |rows| (rows, warps)));
    shapes.flat_map(with).collect()
}

fn gpu_blocks(dims: usize) -> Vec<Block> {
    let shapes: &[(i64, i64)] = if dims == 3 {
        &[(1, 16), (2, 8), (2, 16), (3, 12), (4, 8), (6, 8), (8, 4)]
    } else {
        &[(1, 1)]
    };
    let with = |&(rows, warps): &(i64, i64)| {
        [1, 2, 4, 8].map(|columns| Block::Gpu { columns, rows, warps })
    };
    shapes.iter().flat_map(with).collect()
}

fn cpu_blocks(dims: usize) -> Vec<Block> {
    let shapes: &[(i64, i64)] = if dims == 3 {
        &[(1024, 8), (1024, 16), (1024, 32), (1024, 64)]
    } else {
        &[(512, 1), (1024, 1), (2048, 1)]
    };
    shapes.iter().map(|&(columns, rows)| Block::Cpu { columns, rows }).collect()
}
