//! The depths and tiles that are worth building and timing.

use std::collections::HashMap;

use super::model::Model;
use super::{Block, Candidate, Sequence, Signature, Stores, X};
use crate::Machine;

/// A GPU takes 4 KiB of parameters.
pub(crate) const MAX_PARAMS: usize = 400;
/// In one pass.
pub const MAX_LAUNCHES: usize = 64;
/// With more launches, a thread would compute too much of its neighbours' work.
const MAX_INLINED: usize = 12;
/// Vectors gain an inlined pipeline less than this.
const FAR_SLOWER: f64 = 1.6;
/// On a larger grid, tiles that stream are tall enough to beat patches.
const MAX_FLAT_CELLS: u64 = 3 << 20;
/// The arrays of a smaller grid mostly stay in the cache.
const UNCACHED_CELLS: u64 = 1 << 22;

/// What the model predicts of a candidate: the time of one pass, and of its launches one by one.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Estimate {
    pub candidate: Candidate,
    pub unfused: f64,
    pub fused: f64,
    /// The cost of one cell through all its stages.
    pub operations: f64,
    /// The ring that its block has room for, whether or not the candidate has it.
    pub ring: Option<i64>,
}

impl Estimate {
    pub fn gain(&self) -> f64 {
        self.unfused / self.fused
    }

    /// The same with a ring if it has none, and else without.
    pub fn twin(self) -> Option<Estimate> {
        let ring = Some(self.ring?).xor(self.candidate.ring);
        Some(Estimate { candidate: Candidate { ring, ..self.candidate }, ..self })
    }
}

impl Sequence {
    /// The depths, in time steps, that are worth a look.
    pub fn depths(&self) -> &'static [usize] {
        if self.dims == 3 { &[1, 2, 3, 4, 6] } else { &[1, 2, 3, 4, 6, 8, 10, 12, 16] }
    }

    /// Candidates for passes of these numbers of launches, the likeliest first.
    pub fn candidates(&self, counts: &[usize], stores: Stores, machine: Machine) -> Vec<Estimate> {
        let is_small = self.cells.iter().all(|&cells| cells <= MAX_FLAT_CELLS);
        let (blocks, turned) = match machine {
            Machine::Cpu { .. } => (cpu_blocks(self.dims), Vec::new()),
            Machine::Gpu { .. } if self.dims == 2 && is_small => (gpu_blocks(2), patches()),
            Machine::Gpu { .. } if self.stays_in_levels() => (gpu_blocks(3), levels()),
            Machine::Gpu { .. } => (gpu_blocks(self.dims), Vec::new()),
        };
        let mut estimates = self.estimates(counts, stores, machine, &blocks);
        if !turned.is_empty() {
            estimates.extend(self.turned().estimates(counts, stores, machine, &turned));
        }
        estimates.sort_by(|a, b| b.gain().total_cmp(&a.gain()));
        estimates
    }

    fn estimates(
        &self,
        counts: &[usize],
        stores: Stores,
        machine: Machine,
        blocks: &[Block],
    ) -> Vec<Estimate> {
        let mut estimates = Vec::new();
        let alone = Vec::from_iter((0..self.launches()).map(|it| self.load_of(it).time(machine)));
        for &launches in counts.iter().filter(|launches| (1..=MAX_LAUNCHES).contains(launches)) {
            let pipeline = self.pipeline(launches, stores);
            let Signature { params, slots, outputs, .. } = &pipeline.signature;
            let is_idle = outputs.is_empty() && slots.is_empty();
            if is_idle || params.len() + 2 * slots.len() > MAX_PARAMS {
                break;
            }
            let unfused = alone.iter().cycle().take(launches).sum();
            let (is_group, shallower) = (matches!(stores, Stores::AllBut { .. }), estimates.len());
            let estimate = |model: &Model, block: Block| {
                let (fused, operations) = (model.fused(block, machine)?, model.operations);
                let ring = model.ring(block, machine);
                let likely = ring.filter(|_| model.wants_ring());
                let candidate = Candidate { launches, block, registers: None, ring: likely };
                Some(Estimate { candidate, unfused, fused, operations, ring })
            };
            let model = Model::of(&pipeline, is_group);
            estimates.extend(blocks.iter().filter_map(|&block| estimate(&model, block)));
            let is_upright = matches!(blocks[0], Block::Gpu { .. });
            if is_upright && is_group && launches <= MAX_INLINED {
                for blocks in self.inlined() {
                    // More rows only make more code, and vectors mend no block that is far too slow.
                    let count = estimates.len();
                    estimates.extend(blocks.into_iter().map_while(|block| estimate(&model, block)));
                    let fastest = |all: &[Estimate]| {
                        all.iter().map(|it| it.fused).fold(f64::INFINITY, f64::min)
                    };
                    if fastest(&estimates[count..])
                        > FAR_SLOWER * fastest(&estimates[shallower..]).min(unfused)
                    {
                        break;
                    }
                }
                let may_pay = estimates[shallower..]
                    .iter()
                    .any(|it| matches!(it.candidate.block, Block::Inlined { .. }));
                let blocks = self.prefetching().filter(|_| may_pay && slots.is_empty());
                estimates.extend(blocks.filter_map(|block| estimate(&model, block)).last());
            }
            // Loading a cell again keeps a thread waiting, which the many steps of a time loop cannot afford.
            let may_reread = is_group || pipeline.core_flow.loads_each_cell_once();
            if is_upright && may_reread && self.dims == 3 && !pipeline.is_planar() {
                let pipeline = pipeline.rereading();
                let is_narrower = pipeline.core_flow.margin() != pipeline.core_flow.reach();
                let model = Model::of(&pipeline, is_group);
                let blocks = rereading_blocks().filter(|_| is_narrower);
                estimates.extend(blocks.filter_map(|block| estimate(&model, block)));
            }
            // What no block can run only gets harder.
            if estimates.len() == shallower {
                break;
            }
        }
        estimates
    }

    /// For threads with one cell along x, and for those with a vector: the blocks, by their rows.
    fn inlined(&self) -> impl Iterator<Item = [Block; 3]> {
        let is_narrow = self.fields.iter().all(|field| field.extents[X] <= 128);
        let vector = Some(self.vector_width()).filter(|&width| width > 1);
        [1].into_iter().chain(vector).map(move |columns| {
            let widest = match self.dims {
                2 => 7,
                _ => 6 - u32::from(is_narrow) - u32::from(columns > 1),
            };
            [1, 2, 4].map(|rows| Block::Inlined { rows, columns, widest, prefetches: false })
        })
    }

    /// The blocks for a grid that no cache holds, the best last. A thread that need not wait long
    /// for memory can have more rows. Blocks with sums march along z instead.
    fn prefetching(&self) -> impl Iterator<Item = Block> {
        let is_large = self.dims == 3 && self.cells.iter().any(|&it| it >= UNCACHED_CELLS);
        let columns = self.vector_width();
        let widest = 6 - columns.ilog2();
        let block = move |rows| Block::Inlined { rows, columns, widest, prefetches: true };
        [2, 4].map(block).into_iter().filter(move |_| is_large)
    }

    /// The cells that a thread can move at once in every field.
    fn vector_width(&self) -> i64 {
        let widths = self.fields.iter().map(|it| it.vector_width(16 / i64::from(it.ty.bytes())));
        widths.min().unwrap_or(1)
    }
}

/// The likeliest few, but no more than half of them of one depth, if there are several: the model
/// is surer of tiles than of depths. It is least sure of the kind of tile, so the likeliest of each
/// kind come first. With one depth, the kinds go on taking turns.
pub fn shortlist(estimates: Vec<Estimate>, count: usize) -> Vec<Estimate> {
    let depth = |entry: &Estimate| entry.candidate.launches;
    let is_uniform = estimates.iter().all(|entry| depth(entry) == depth(&estimates[0]));
    let mut taken = HashMap::new();
    let turn = |entry: Estimate| {
        let block = entry.candidate.block;
        let prefetches = matches!(block, Block::Inlined { prefetches: true, .. });
        let turn = taken.entry((std::mem::discriminant(&block), prefetches)).or_insert(0);
        *turn += 1;
        (if is_uniform { *turn } else { (*turn).min(2) }, entry)
    };
    let mut estimates = Vec::from_iter(estimates.iter().copied().map(turn));
    estimates.sort_by_key(|it| it.0);
    let mut kept: Vec<Estimate> = Vec::new();
    for (_, entry) in estimates {
        let alike = kept.iter().filter(|other| depth(other) == depth(&entry)).count();
        if kept.len() < count && (is_uniform || kept.len() < 2 || alike < count.div_ceil(2)) {
            kept.push(entry);
        }
    }
    kept
}

fn levels() -> Vec<Block> {
    [1, 2, 4, 8].map(|columns| Block::Level { columns }).into()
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

fn rereading_blocks() -> impl Iterator<Item = Block> {
    let with = |(rows, warps)| [1, 2, 4].map(|columns| Block::Rereading { columns, rows, warps });
    [(1, 8), (1, 16), (2, 8)].into_iter().flat_map(with)
}

fn cpu_blocks(dims: usize) -> Vec<Block> {
    let shapes: &[(i64, i64)] = if dims == 3 {
        &[(1024, 8), (1024, 16), (1024, 32), (1024, 64)]
    } else {
        &[(512, 1), (1024, 1), (2048, 1)]
    };
    shapes.iter().map(|&(columns, rows)| Block::Cpu { columns, rows }).collect()
}
