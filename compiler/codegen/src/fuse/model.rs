//! A rough model of time, in the cycles of one GPU processor or of one core.

use std::cell::OnceCell;

use super::parity::{Colour, Coloured, colours};
use super::{Block, Flow, FlowStage, Graph, Node, NodeId, Pipeline, Read, X, Y, Z};
use crate::costs::{CPU, GPU, Machine};
use crate::gpu::{self, Needs, most_registers};
use crate::reduce::Accumulator;
use crate::specialise::{IndexBox, volume};

/// Beyond this many operations in a step of the front, code takes too long to build.
const MAX_CODE: f64 = 6000.0;
/// With more in a group's step, the values that a stage holds on its way do not fit the registers.
const MAX_STREAMED_CODE: f64 = 2000.0;
/// A thread that repeats more operations than these for its neighbours runs out of registers.
const MAX_INLINED: f64 = 300.0;

/// With so many inputs, a tile in 3-D is short of the registers for their loads. With still more, as
/// on a lattice, taking them through shared memory costs more than the waiting does.
const MANY_INPUTS: std::ops::Range<usize> = 5..16;
/// With so many operations and a division or a root, the assembler waits for loads too soon.
const MANY_OPERATIONS: f64 = 200.0;

/// What a launch asks of a machine.
#[derive(Default)]
pub struct Load {
    pub operations: f64,
    /// The bytes that go from and to memory, and those that it loads from anywhere.
    pub moved: f64,
    pub loaded: f64,
}

impl Load {
    /// Its time as a kernel of its own.
    pub fn time(&self, machine: Machine) -> f64 {
        let Load { operations, moved, loaded } = *self;
        match machine {
            Machine::Gpu { processors, .. } => {
                let on_chip = operations / GPU.operations + loaded / GPU.first_cache_bytes;
                overlapped(moved / GPU.memory_bytes, on_chip) / f64::from(processors) + GPU.launch
            }
            Machine::Cpu { threads } => {
                overlapped(moved / CPU.memory_bytes, operations / CPU.operations) / threads as f64
            }
        }
    }
}

pub struct Model<'a> {
    pipeline: &'a Pipeline,
    cells: f64,
    /// For one cell: the cost of all stages, and the bytes that go from and to memory.
    pub operations: f64,
    /// The cost for code that knows the colour of each cell.
    operations_by_colour: f64,
    read: f64,
    written: f64,
    /// A group's launches are chosen by the model alone, where a time loop's depth is timed. So for
    /// a group it also counts what hurts only some pipelines.
    is_cautious: bool,
    cached_bytes: OnceCell<i64>,
    /// Of a core tile and of a guarded one.
    needs: OnceCell<[Needs<'a>; 2]>,
}

impl<'a> Model<'a> {
    pub fn of(pipeline: &'a Pipeline, is_cautious: bool) -> Model<'a> {
        let core = &pipeline.core_flow;
        let bytes = |planes: &[usize]| planes.iter().map(|&it| size_of(pipeline, core, it)).sum();
        Model {
            pipeline,
            cells: volume(&pipeline.bounds) as f64,
            operations: operations(pipeline, [false; 3]),
            operations_by_colour: operations(pipeline, pipeline.colours),
            read: bytes(&core.inputs())
                + core
                    .live_stages()
                    .map(|(_, it)| gathered(&it.graph, &it.order, &it.domain))
                    .sum::<f64>(),
            written: bytes(&core.outputs),
            is_cautious,
            cached_bytes: OnceCell::new(),
            needs: OnceCell::new(),
        }
    }

    fn needs(&self) -> &[Needs<'a>; 2] {
        let Pipeline { core_flow, flow, .. } = self.pipeline;
        self.needs.get_or_init(|| [core_flow, flow].map(|flow| Needs::of(self.pipeline, flow)))
    }

    /// The time of one pass, or `None` if the block cannot run it.
    pub fn fused(&self, block: Block, machine: Machine) -> Option<f64> {
        match (block, machine) {
            (
                Block::Gpu { columns, rows, warps } | Block::Rereading { columns, rows, warps },
                Machine::Gpu { processors, shared_bytes, .. },
            ) => self.in_streams([columns, rows, warps], processors, shared_bytes),
            (Block::Level { columns }, Machine::Gpu { processors, shared_bytes, .. }) => {
                self.in_streams([columns, 1, 1], processors, shared_bytes)
            }
            (
                Block::Patch { columns, rows, warps },
                Machine::Gpu { processors, shared_bytes, .. },
            ) => self.in_patches([columns, rows, warps], processors, shared_bytes),
            (Block::Inlined { rows, columns, prefetches, .. }, Machine::Gpu { processors, .. }) => {
                self.inlined([rows, columns], prefetches, processors)
            }
            (Block::Cpu { columns, rows }, Machine::Cpu { threads }) => {
                self.in_rings(columns, rows, threads)
            }
            _ => None,
        }
    }

    /// The [ring](super::Candidate::ring) that a block that streams has room for.
    pub fn ring(&self, block: Block, machine: Machine) -> Option<i64> {
        let Machine::Gpu { shared_bytes, copies_ahead: true, .. } = machine else { return None };
        let share @ [columns, rows, warps] = match block {
            Block::Gpu { columns, rows, warps } | Block::Rereading { columns, rows, warps } => {
                [columns, rows, warps]
            }
            Block::Level { columns } => [columns, 1, 1],
            _ => return None,
        };
        let Pipeline { flow, core_flow, .. } = self.pipeline;
        let threads = 32 * if warps == 1 { gpu::ABREAST } else { warps };
        let bytes = |flow: &Flow| {
            flow.inputs().into_iter().map(|it| size_of(self.pipeline, flow, it)).sum::<f64>()
        };
        let slot = bytes(flow).max(bytes(core_flow)) * (threads * rows * columns) as f64;
        // The rows that are ahead, and the blocks that a processor should still have room for.
        let rings: &[(i64, u32)] = match warps {
            1 if flow.inputs().len() <= gpu::FEW_FIELDS => &[(3, 4), (2, 4), (1, 2)],
            1 => &[(2, 4), (1, 2)],
            _ => &[(2, 1), (1, 1)],
        };
        let others = self.shared_bytes(share) + self.sums_bytes(gpu::ABREAST);
        let fits = |&&(ahead, blocks): &&(i64, u32)| {
            others + (ahead + 1) as f64 * slot <= f64::from(shared_bytes / blocks)
        };
        rings.iter().find(fits).filter(|_| self.pipeline.dims > 1).map(|it| it.0)
    }

    /// Whether a ring is likely to pay. It slows a light flow, whose loads need few registers.
    pub fn wants_ring(&self) -> bool {
        let is_slow = |stage: &FlowStage| {
            let varies = |id: usize| !stage.graph.is_uniform_division(id);
            stage.order.iter().any(|&id| stage.graph.nodes[id].has_a_slow_path() && varies(id))
        };
        let core = &self.pipeline.core_flow;
        let is_heavy =
            self.operations > MANY_OPERATIONS && core.live_stages().any(|it| is_slow(it.1));
        match core.inputs().len() {
            inputs if inputs >= MANY_INPUTS.start && !self.pipeline.is_planar() => {
                MANY_INPUTS.contains(&inputs)
            }
            _ => is_heavy,
        }
    }

    /// Of a block that streams, without its rings.
    fn shared_bytes(&self, [columns, rows, warps]: [i64; 3]) -> f64 {
        let published = self.needs()[1].published_rows(rows);
        let sizes = published.iter().map(|row| size_of(self.pipeline, &self.pipeline.flow, row.0));
        2.0 * sizes.sum::<f64>() * (32 * warps * columns) as f64 + self.sums_bytes(warps)
    }

    fn in_streams(&self, block: [i64; 3], processors: u32, shared_bytes: u32) -> Option<f64> {
        let Model { pipeline, cells, read, written, .. } = *self;
        let ([columns, rows, warps], core) = (block, &pipeline.core_flow);
        let (operations, share) = self.operations_in(columns, rows);
        let held = (rows * columns) as f64;
        let [needed, wanted] = self.needs().each_ref().map(|it| it.registers(columns, rows));
        (needed <= most_registers(warps)).then_some(())?;
        let tiling = gpu::tiling(pipeline, &self.needs()[1], block)?;

        let code =
            operations * held * if pipeline.colours_known(columns, rows)[Z] { 2.0 } else { 1.0 };
        if self.shared_bytes(block) > f64::from(shared_bytes)
            || code > if self.is_cautious && warps == 1 { MAX_STREAMED_CODE } else { MAX_CODE }
        {
            return None;
        }

        let least = if warps > 1 && self.is_cautious { GPU.least_registers } else { 0 };
        let registers = wanted.max(least).min(most_registers(warps)) as f64;
        let resident =
            ((2048.0 / registers / warps as f64).floor().max(1.0) * warps as f64).min(32.0);
        let tiles_across =
            tiling.overhead() * self.extent(Y) * self.extent(X) / (32.0 * held * warps as f64);
        let bands = (resident * f64::from(processors) / warps as f64 / tiles_across).max(1.0);
        let redundancy = tiling.overhead()
            * (1.0 + (tiling.warm_up() + 2) as f64 / (self.extent(Z) / bands).clamp(1.0, 500.0));
        let [known, all] = [(operations, share), (self.operations, 1.0)]
            .map(|(operations, share)| operations + borrowing(pipeline, columns, rows) * share);
        let saving = if warps > 1 && self.is_cautious { GPU.colours_saving } else { 1.0 };
        let per_cell =
            all - saving * (all - known) + (20.0 + 4.0 * core.stages.len() as f64) / held;
        let busy = (0.45 + resident / 30.0).min(1.0);
        // The warps of a larger block wait for each other, and so fetch their code together.
        let fetching =
            if warps == 1 { (code / GPU.cached_code).max(1.0).powf(GPU.fetching) } else { 1.0 };
        let compute = per_cell * redundancy * tiling.drag() * fetching / GPU.operations / busy;
        let memory = (read * redundancy.sqrt() + written) / GPU.memory_bytes;
        let (mut time, mut least) = (overlapped(compute, memory), 0.0);
        if self.is_cautious {
            let cell =
                core.inputs().iter().map(|&it| size_of(pipeline, core, it)).fold(4.0, f64::max);
            let both = if warps > 1 {
                let short_rows = GPU.tiled_memory + GPU.short_row_bytes / (cell * columns as f64);
                GPU.tiled_overlap * compute.hypot(memory * short_rows)
            } else {
                (GPU.streamed_overlap * compute.hypot(memory)).max(GPU.streamed_memory * memory)
            };
            time = both * self.friction(wanted, warps, cell * columns as f64);
            // A grid with few tiles takes as long as one of them, which goes a row at a time.
            let steps = (self.extent(Z) / bands).max(1.0) + (tiling.warm_up() + 2) as f64;
            let step = per_cell * held * (32 * warps) as f64 / GPU.operations;
            least = steps * (GPU.chain_round + step + GPU.barrier * core.stages.len() as f64 / 3.0);
        }
        Some((cells * time / f64::from(processors)).max(least) + GPU.pass)
    }

    /// How much slower tiles are than their arithmetic and their traffic say. A thread wants so many
    /// registers, and holds so many bytes of a row.
    fn friction(&self, wanted: i64, warps: i64, row_bytes: f64) -> f64 {
        let pressure = wanted as f64 / most_registers(warps) as f64;
        let crowding = 1.0 + GPU.crowding.1 * (pressure - GPU.crowding.0).max(0.0);
        let vectors = row_bytes / gpu::VECTOR_BYTES as f64;
        let factors = [
            (pressure > GPU.harmless_spilling, GPU.spilling),
            (warps > 1, crowding),
            (self.pipeline.core_flow.is_rereading, GPU.rereading),
            (vectors > 1.0, GPU.long_rows.powf(vectors.log2())),
        ];
        factors.into_iter().filter(|it| it.0).map(|it| it.1).product()
    }

    fn inlined(&self, [rows, columns]: [i64; 2], prefetches: bool, processors: u32) -> Option<f64> {
        (self.operations <= MAX_INLINED).then_some(())?;
        let [core, edge] = gpu::effort(self.pipeline, [rows, columns])?;
        let cells = (rows * columns) as f64;
        let on_chip = |it: gpu::Effort| {
            // A warp's load takes one more cycle where it straddles two lines.
            let bytes = 4.0 * f64::from(it.words) + 2.5 * f64::from(it.loads);
            // Loads that find their cells in the cache need not all be on their way at once.
            let spills = (f64::from(it.words) / if prefetches { 250.0 } else { 150.0 }).max(1.0);
            let issued = (it.operations + f64::from(it.loads) + 40.0) / GPU.operations;
            overlapped(issued, bytes / GPU.first_cache_bytes) * spills / cells
        };
        let edges = (64.0 * columns as f64 / self.extent(X)).min(1.0);
        let compute = (1.0 - edges) * on_chip(core) + edges * 1.3 * on_chip(edge);
        // The planes beside a thread's own come from the second cache.
        let (core, moved) = (&self.pipeline.core_flow, self.read + self.written);
        let again = |plane: usize| {
            let (before, after) = core.planes[plane].reach.unwrap_or_default()[Z];
            size_of(self.pipeline, core, plane) * (after - before) as f64 / rows as f64
        };
        let cached = moved + core.inputs().into_iter().map(again).sum::<f64>();
        let memory = (moved / GPU.memory_bytes).max(cached / GPU.second_cache_bytes);
        // On a small grid, all wait for the threads at its two ends, which take a row at a time.
        let instructions = edge.operations + 4.0 * f64::from(edge.loads);
        let latency = GPU.launch + GPU.chain_round * cells + GPU.instruction * instructions;
        Some(self.cells * overlapped(compute, memory) / f64::from(processors) + latency)
    }

    fn in_patches(&self, block: [i64; 3], processors: u32, shared_bytes: u32) -> Option<f64> {
        let (&Model { pipeline, read, written, .. }, [columns, rows, warps]) = (self, block);
        let (operations, share) = self.operations_in(columns, rows);
        let (flow, held) = (&pipeline.flow, (rows * columns) as f64);
        let needs = &self.needs()[1];
        let wanted = needs.registers(columns, rows);
        if wanted > most_registers(warps) || operations * held > MAX_CODE {
            return None;
        }
        let published = flow.live_stages().map(|(stage, _)| {
            let rows = needs.rows_read_by(stage, rows);
            rows.iter().map(|row| size_of(pipeline, flow, row.0)).sum::<f64>()
        });
        let published = Vec::from_iter(published.filter(|&bytes| bytes > 0.0));
        let widest = published.iter().copied().fold(0.0, f64::max);
        let shared = 2.0 * widest * (32 * warps * columns) as f64 + self.sums_bytes(warps);
        let tiling =
            gpu::tiling(pipeline, needs, block).filter(|_| shared <= f64::from(shared_bytes))?;

        let (tiles, guarded) = tiling.count_all();
        let rounds = (tiles / f64::from(processors)).ceil();
        // In a single round, all wait for a guarded tile.
        let drag = 1.0 + 0.5 * (guarded / tiles).max(1.0 / rounds);
        let per_cell = operations * drag + borrowing(pipeline, columns, rows) * share;
        // The assembler spills a little before the estimate says so.
        let spills = if wanted + 12 > most_registers(warps) { 1.15 } else { 1.0 };
        let busy = (0.35 + warps as f64 / 32.0).min(0.85) / spills;
        let per_cell = per_cell / GPU.operations / busy + (read + written) / GPU.second_cache_bytes;
        let waits = GPU.barrier * (published.len() + 8) as f64;
        Some(rounds * (per_cell * held * (32 * warps) as f64 + waits) + GPU.pass)
    }

    fn in_rings(&self, columns: i64, rows: i64, threads: usize) -> Option<f64> {
        let Model { pipeline, cells, operations, operations_by_colour, read, written, .. } = *self;
        let (flow, size) = (&pipeline.flow, crate::cpu::tile_size(pipeline, columns, rows));
        let kept = *self.cached_bytes.get_or_init(|| crate::cpu::cached_bytes(pipeline)) as f64;
        let ring_bytes =
            kept * (size[0] as f64).min(self.extent(Y)) * (size[1] as f64).min(self.extent(X));
        let reach = flow.reach();
        let spread = |dim: usize, own: f64| {
            if own < self.extent(dim) { (reach[dim].1 - reach[dim].0) as f64 / own } else { 0.0 }
        };
        let (across, along) =
            (spread(Y, rows as f64) + spread(X, columns as f64), spread(Z, 300.0));
        let share = operations_by_colour / operations.max(1.0);
        let per_stage = 3.0 * share + 400.0 / (columns as f64).min(self.extent(X));
        let per_cell = operations_by_colour + flow.stages.len() as f64 * per_stage;
        let compute = per_cell * (1.0 + (across + along) / 2.0) / CPU.operations
            * (ring_bytes / CPU.cache_bytes).max(1.0).sqrt();
        let memory = (read * (1.0 + across + along) + 2.0 * written) / CPU.memory_bytes;
        (operations < MAX_CODE).then_some(cells * overlapped(compute, memory) / threads as f64)
    }

    /// For a GPU thread of this shape, and what share that is of computing every cell.
    fn operations_in(&self, columns: i64, rows: i64) -> (f64, f64) {
        if self.pipeline.colours_known(columns, rows) == self.pipeline.colours {
            (self.operations_by_colour, self.operations_by_colour / self.operations.max(1.0))
        } else {
            (self.operations, 1.0)
        }
    }

    fn extent(&self, dim: usize) -> f64 {
        (self.pipeline.bounds[dim].end - self.pipeline.bounds[dim].start) as f64
    }

    /// Of shared memory.
    fn sums_bytes(&self, warps: i64) -> f64 {
        (self.pipeline.signature.slots.len() as i64
            * warps
            * i64::from(Accumulator::SHARED_BYTES_PER_WARP)
            + 16) as f64
    }
}

fn size_of(pipeline: &Pipeline, flow: &Flow, plane: usize) -> f64 {
    pipeline.fields[flow.planes[plane].field].ty.bytes().into()
}

/// The bytes that these nodes gather for each cell of `domain`, from arrays which are too large for
/// any cache to keep. A read across a periodic edge is made for one face only.
pub fn gathered(graph: &Graph, order: &[NodeId], domain: &IndexBox) -> f64 {
    let bytes = |&id: &NodeId| match &graph.nodes[id] {
        Node::Gather(it)
            if (0..3).all(|dim| it.strides[dim] != 0 || it.within[dim].clone().count() == 1) =>
        {
            f64::from(it.ty.bytes()) * volume(&it.within) as f64
        }
        _ => 0.0,
    };
    order.iter().map(bytes).sum::<f64>() / volume(domain).max(1) as f64
}

fn overlapped(a: f64, b: f64) -> f64 {
    a.max(b) + 0.4 * a.min(b)
}

/// For one cell away from the edges, through all the stages, with its colour known along `axes`.
fn operations(pipeline: &Pipeline, axes: [bool; 3]) -> f64 {
    let (flow, colours) = (&pipeline.core_flow, colours(axes));
    let of = |stage: &FlowStage, colour: Colour| {
        let Coloured { graph, ids, order, .. } = stage.on_colour(colour, flow.roots(stage));
        let terms =
            stage.terms.iter().filter(|term| graph.operand(ids[term.1]).as_const().is_none());
        let terms =
            terms.map(|term| if pipeline.signature.slots[term.0].is_binned() { 12.0 } else { 4.0 });
        graph.cost(order) + terms.sum::<f64>()
    };
    let all = flow.live_stages().flat_map(|(_, stage)| colours.iter().map(|&it| of(stage, it)));
    all.sum::<f64>() / colours.len() as f64
}

/// What it costs each cell to get its neighbours from other threads.
fn borrowing(pipeline: &Pipeline, columns: i64, rows: i64) -> f64 {
    let reads = pipeline.core_flow.stages.iter().flat_map(|stage| stage.reads());
    let of = |read: &Read| {
        let share = |dim: usize, of: i64| (read.offset[dim].abs().min(of) as f64) / of as f64;
        let [along, across] =
            if pipeline.core_flow.rereads(read.source) { [4.0, 5.5] } else { [3.0, 4.0] };
        f64::from(read.ty.bytes()) / 4.0 * (along * share(X, columns) + across * share(Y, rows))
    };
    reads.map(of).sum()
}
