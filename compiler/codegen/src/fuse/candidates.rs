//! A rough model of time, which picks the depths and tiles that are worth building and timing.
//!
//! Times are in the cycles of one GPU processor, or of one core.

use super::{Block, Candidate, Flow, Pipeline, Read, Schedule, TimeLoop, X, Y, Z};
use crate::gpu::{self, most_registers, published_rows, registers, rows_read_by};
use crate::specialise::volume;

/// What code is generated for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    Gpu { processors: u32, shared_bytes: u32 },
    Cpu { threads: usize },
}

/// Of main memory, in a cycle, for a GPU processor and for a core.
const GPU_BYTES: f64 = 12.0;
/// Of the first cache.
const GPU_CACHE_BYTES: f64 = 100.0;
const CPU_BYTES: f64 = 3.5;
/// Units of `Graph::cost` in a cycle.
const GPU_OPERATIONS: f64 = 90.0;
const CPU_OPERATIONS: f64 = 20.0;
/// From one launch to the next, where the host waits for a reduction.
const GPU_LATENCY: f64 = 12_000.0;
const CPU_CACHE_BYTES: f64 = 400e3;
/// A GPU takes 4 KiB of parameters.
const MAX_PARAMS: usize = 400;
/// Of shared memory.
const SUMS_BYTES: f64 = 4096.0;
const MAX_LAUNCHES: usize = 64;
/// Beyond this many operations in a step of the front, code takes too long to build.
const MAX_CODE: f64 = 6000.0;
/// On a larger grid, tiles that stream are tall enough to beat patches.
const MAX_FLAT_CELLS: u64 = 3 << 20;
/// What a GPU processor gets from the second cache in a cycle, and the cycles lost at a barrier.
const GPU_L2_BYTES: f64 = 25.0;
const GPU_BARRIER: f64 = 150.0;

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
        let mut candidates = Vec::new();
        // A launch alone is better off as a plain kernel.
        for &launches in counts.iter().filter(|launches| (2..=MAX_LAUNCHES).contains(launches)) {
            let pipeline = self.pipeline(launches, complete);
            if pipeline.params.len() + 2 * pipeline.slots.len() > MAX_PARAMS {
                break;
            }
            let bytes = self.unfused_bytes() * launches as f64 / self.launches() as f64;
            let operations = operations(&pipeline);
            let work = operations * volume(&pipeline.bounds) as f64;
            let (blocks, unfused) = match machine {
                Machine::Gpu { processors, .. } => {
                    let on_chip = work / GPU_OPERATIONS
                        + loaded_bytes(&pipeline) * volume(&pipeline.bounds) as f64
                            / GPU_CACHE_BYTES;
                    let time = overlapped(bytes / GPU_BYTES, on_chip) / f64::from(processors);
                    let blocks = if self.is_flat { patches() } else { gpu_blocks(self.dims) };
                    (blocks, time + GPU_LATENCY * launches as f64 / 2.0)
                }
                Machine::Cpu { threads } => (
                    cpu_blocks(self.dims),
                    overlapped(bytes / CPU_BYTES, work / CPU_OPERATIONS) / threads as f64,
                ),
            };
            let shallower = candidates.len();
            for block in blocks {
                let speed = time(&pipeline, operations, block, machine).map(|time| unfused / time);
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

fn overlapped(a: f64, b: f64) -> f64 {
    a.max(b) + 0.4 * a.min(b)
}

/// For one cell away from the edges, through all the stages.
fn operations(pipeline: &Pipeline) -> f64 {
    let of = |(_, stage): (usize, &super::Pass)| {
        let terms = stage
            .terms
            .iter()
            .map(|term| if pipeline.slots[term.0].is_binned() { 12.0 } else { 4.0 });
        stage.graph.cost(stage.order.iter().copied()) + terms.sum::<f64>()
    };
    pipeline.core_flow.live_stages().map(of).sum()
}

/// What it costs each cell to get its neighbours from other threads.
fn borrowing(pipeline: &Pipeline, columns: i64, rows: i64) -> f64 {
    let reads = pipeline.core_flow.stages.iter().flat_map(|stage| stage.reads());
    let of = |read: &Read| {
        let share = |dim: usize, of: i64| (read.offset[dim].abs().min(of) as f64) / of as f64;
        f64::from(read.ty.bytes()) / 4.0 * (3.0 * share(X, columns) + 4.0 * share(Y, rows))
    };
    reads.map(of).sum()
}

/// What the stages load for one cell, when each is a kernel of its own.
fn loaded_bytes(pipeline: &Pipeline) -> f64 {
    pipeline
        .core_flow
        .stages
        .iter()
        .flat_map(|stage| stage.reads())
        .map(|read| f64::from(read.ty.bytes()))
        .sum()
}

/// The time of one pass, or `None` if the block cannot run it.
fn time(pipeline: &Pipeline, operations: f64, block: Block, machine: Machine) -> Option<f64> {
    let size_of =
        |flow: &Flow, plane: usize| f64::from(pipeline.fields[flow.planes[plane].field].ty.bytes());
    let core = &pipeline.core_flow;
    let (read, written): (f64, f64) = (
        core.inputs().iter().map(|&plane| size_of(core, plane)).sum(),
        core.outputs.iter().map(|&plane| size_of(core, plane)).sum(),
    );
    let extent = |dim: usize| (pipeline.bounds[dim].end - pipeline.bounds[dim].start) as f64;
    let cells = volume(&pipeline.bounds) as f64;
    match (block, machine) {
        (Block::Gpu { columns, rows, warps }, Machine::Gpu { processors, shared_bytes }) => {
            let tiling = gpu::tiling(pipeline, columns, rows, warps)?;
            let (flow, held) = (&pipeline.flow, (rows * columns) as f64);
            let schedule = Schedule::of(flow, 1);
            let [needed, wanted] =
                [core, flow].map(|flow| registers(pipeline, flow, columns, rows));

            let published: f64 =
                published_rows(flow, &schedule, rows).iter().map(|row| size_of(flow, row.0)).sum();
            let shared = 2.0 * published * (32 * warps * columns) as f64;
            let code = operations * held;
            if needed > most_registers(warps)
                || shared + SUMS_BYTES > f64::from(shared_bytes)
                || code > MAX_CODE
            {
                return None;
            }

            let registers = wanted.min(most_registers(warps)) as f64;
            let resident =
                ((2048.0 / registers / warps as f64).floor().max(1.0) * warps as f64).min(32.0);
            let tiles_across =
                tiling.overhead() * extent(Y) * extent(X) / (32.0 * held * warps as f64);
            let bands = (resident * f64::from(processors) / warps as f64 / tiles_across).max(1.0);
            let redundancy = tiling.overhead()
                * (1.0 + (tiling.warm_up() + 2) as f64 / (extent(Z) / bands).clamp(1.0, 500.0));
            let per_cell = operations
                + borrowing(pipeline, columns, rows)
                + (20.0 + 4.0 * core.stages.len() as f64) / held;
            let busy = (0.45 + resident / 30.0).min(1.0);
            let compute = per_cell * redundancy * tiling.drag() / GPU_OPERATIONS / busy;
            let memory = (read * redundancy.sqrt() + written) / GPU_BYTES;
            Some(cells * overlapped(compute, memory) / f64::from(processors) + GPU_LATENCY)
        }
        (Block::Patch { columns, rows, warps }, Machine::Gpu { processors, shared_bytes }) => {
            let (flow, held) = (&pipeline.flow, (rows * columns) as f64);
            let wanted = registers(pipeline, flow, columns, rows);
            if wanted > most_registers(warps) || operations * held > MAX_CODE {
                return None;
            }
            let schedule = Schedule::of(flow, 0);
            let published = flow.live_stages().map(|(stage, _)| {
                let rows = rows_read_by(flow, &schedule, stage, rows);
                rows.iter().map(|row| size_of(flow, row.0)).sum::<f64>()
            });
            let published = Vec::from_iter(published.filter(|&bytes| bytes > 0.0));
            let widest = published.iter().copied().fold(0.0, f64::max);
            let shared = 2.0 * widest * (32 * warps * columns) as f64 + SUMS_BYTES;
            let tiling = gpu::tiling(pipeline, columns, rows, warps)
                .filter(|_| shared <= f64::from(shared_bytes))?;

            let (tiles, guarded) = tiling.count_all();
            let rounds = (tiles / f64::from(processors)).ceil();
            // In a single round, all wait for a guarded tile.
            let drag = 1.0 + 0.5 * (guarded / tiles).max(1.0 / rounds);
            let per_cell = operations * drag + borrowing(pipeline, columns, rows);
            // The assembler spills a little before the estimate says so.
            let spills = if wanted + 12 > most_registers(warps) { 1.15 } else { 1.0 };
            let busy = (0.35 + warps as f64 / 32.0).min(0.85) / spills;
            let per_cell = per_cell / GPU_OPERATIONS / busy + (read + written) / GPU_L2_BYTES;
            let waits = GPU_BARRIER * (published.len() + 8) as f64;
            Some(rounds * (per_cell * held * (32 * warps) as f64 + waits) + GPU_LATENCY)
        }
        (Block::Cpu { columns, rows }, Machine::Cpu { threads }) => {
            let (flow, size) = (&pipeline.flow, crate::cpu::tile_size(pipeline, columns, rows));
            let schedule = Schedule::of(flow, 0);
            let kept: f64 = (0..flow.planes.len())
                .map(|plane| schedule.windows[plane] as f64 * size_of(flow, plane))
                .sum();
            let ring_bytes =
                kept * (size[0] as f64).min(extent(Y)) * (size[1] as f64).min(extent(X));
            let reach = flow.reach();
            let spread = |dim: usize, own: f64| {
                if own < extent(dim) { (reach[dim].1 - reach[dim].0) as f64 / own } else { 0.0 }
            };
            let (across, along) =
                (spread(Y, rows as f64) + spread(X, columns as f64), spread(Z, 300.0));
            let per_cell = operations
                + flow.stages.len() as f64 * (3.0 + 400.0 / (columns as f64).min(extent(X)));
            let compute = per_cell * (1.0 + (across + along) / 2.0) / CPU_OPERATIONS
                * (ring_bytes / CPU_CACHE_BYTES).max(1.0).sqrt();
            let memory = (read * (1.0 + across + along) + 2.0 * written) / CPU_BYTES;
            (operations < MAX_CODE).then_some(cells * overlapped(compute, memory) / threads as f64)
        }
        _ => None,
    }
}
