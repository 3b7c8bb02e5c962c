//! Turns the launches of a time loop into one pass over memory.
//!
//! Each launch becomes [`Stage`]s: pure functions of a cell's neighbours, on one grid that all the
//! loop's arrays share. A run of launches then becomes a [`Pipeline`], in which every stage reads
//! the planes that earlier ones made, and only what the next launches need goes back to memory.
//! A pipeline never writes its input, so it can run ahead of the host and be thrown away.

mod candidates;
mod choices;
mod convention;
mod extract;
mod flat;
mod footprint;
mod graph;
mod grid;
mod model;
mod parity;
mod periodic;
mod pipeline;
mod rewrite;
mod schedule;
mod targets;
mod tiling;

use std::borrow::Cow;

use halocline_ir::Span;

pub use candidates::Machine;
pub use convention::pass_words;
pub(crate) use convention::{PassParams, accumulators};
pub use footprint::{Footprint, GRAIN};
pub(crate) use graph::{Gather, Graph, Node, NodeId, Values};
pub(crate) use grid::{Field, X, Y, Z};
pub(crate) use parity::{Colour, Coloured, colour_of, colours, shifted_colour};
pub use periodic::Periods;
pub use pipeline::Pipeline;
pub(crate) use pipeline::{Flow, Origin, Pass, Read};
pub(crate) use schedule::Schedule;
pub use tiling::{Capacity, Tile, Tiling};

use crate::reduce::{Slot, slots};
use crate::specialise::{IndexBox, Specialised, volume};

/// Twice the widest stencil, for arrays whose rims differ.
const MAX_OFFSET: i64 = 8;

/// One launch of the loop.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub specialised: &'a Specialised,
    /// For each of the launch's buffers, its number in the loop.
    pub buffers: &'a [usize],
}

/// Why a loop runs launch by launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub at: Span,
    pub reason: String,
}

impl Obstacle {
    pub fn new(at: &Span, reason: impl Into<String>) -> Obstacle {
        Obstacle { at: at.clone(), reason: reason.into() }
    }
}

/// What a launch does at one place relative to its iteration. Its reads see the fields as they
/// were before the launch. Its own cell is the exception: only another iteration can have written
/// that in an earlier stage, so this one does not use it, but may have to keep it.
#[derive(Clone, Debug)]
struct Stage {
    domain: IndexBox,
    graph: Graph,
    /// A field, and its new value on the whole domain.
    stores: Vec<(usize, NodeId)>,
    /// One for each of the launch's reductions, in its first stage only.
    terms: Vec<NodeId>,
}

impl Stage {
    fn roots(&self) -> impl Iterator<Item = NodeId> {
        self.stores.iter().map(|store| store.1).chain(self.terms.iter().copied())
    }

    fn reads(&self) -> impl Iterator<Item = &Read> {
        self.graph.reads(self.roots())
    }
}

/// One period of a time loop.
pub struct TimeLoop {
    /// How many of z, y and x the grid has. A 2-D grid has z and x, or y and x if it is flat.
    pub dims: usize,
    is_flat: bool,
    fields: Vec<Field>,
    periods: Periods,
    /// By launch.
    stages: Vec<Vec<Stage>>,
    slots: Vec<Vec<Slot>>,
    cells: Vec<u64>,
    name: String,
}

impl TimeLoop {
    /// `largest` is the step with the most cells, and `sizes` has the bytes of each buffer. Every
    /// axis of every step must be parallel.
    pub fn analyse(steps: &[Step], largest: usize, sizes: &[u64]) -> Result<TimeLoop, Obstacle> {
        let cells: Vec<u64> = steps.iter().map(|step| volume(&step.specialised.domain())).collect();
        let mut kernels = Vec::from_iter(steps.iter().map(|step| Cow::Borrowed(step.specialised)));
        rewrite_each(&mut kernels, |_, kernel| rewrite::forwards(kernel));
        // What looks like a flat loop or a chequerboard may be a line or an array of structs.
        let mut found = on_grid(steps, &kernels, largest, sizes);
        if found.is_err()
            && rewrite_each(&mut kernels, |at, kernel| {
                rewrite::in_rows(kernel, &|buffer| sizes[steps[at].buffers[buffer]])
            })
        {
            found = on_grid(steps, &kernels, largest, sizes);
        }
        if found.is_err() && rewrite_each(&mut kernels, |_, kernel| rewrite::over_all_cells(kernel))
        {
            found = on_grid(steps, &kernels, largest, sizes);
        }
        let (grid, stages) = found?;
        Ok(TimeLoop {
            dims: grid.dims,
            is_flat: false,
            periods: periodic::periods(steps, &stages, &grid.fields)?,
            fields: grid.fields,
            stages,
            slots: steps.iter().map(|step| slots(&step.specialised.kernel)).collect(),
            cells,
            name: format!("fused_{}", kernels[largest].kernel.name),
        })
    }

    pub fn launches(&self) -> usize {
        self.stages.len()
    }

    /// The bytes that a period moves when each launch runs on its own.
    pub fn unfused_bytes(&self) -> f64 {
        let of = |stage: &Stage| {
            let mut read: Vec<usize> = stage.reads().map(|read| read.source).collect();

            read.sort();
            read.dedup();
            let fields = read.into_iter().chain(stage.stores.iter().map(|store| store.0));
            volume(&stage.domain) as f64
                * fields.map(|field| f64::from(self.fields[field].ty.bytes())).sum::<f64>()
        };
        self.stages.iter().flatten().map(of).sum()
    }
}

/// The grid that the steps share, and the stages of each, with `kernels` in place of their own.
fn on_grid(
    steps: &[Step],
    kernels: &[Cow<Specialised>],
    largest: usize,
    sizes: &[u64],
) -> Result<(grid::Grid, Vec<Vec<Stage>>), Obstacle> {
    let unrolled: Vec<_> = kernels
        .iter()
        .map(|kernel| rewrite::without_components(kernel, &kernels[largest]))
        .collect();
    let steps: Vec<Step> = (steps.iter().zip(kernels).zip(&unrolled))
        .map(|((step, kernel), unrolled)| Step {
            specialised: unrolled.as_ref().unwrap_or(kernel),
            ..*step
        })
        .collect();
    let grid = grid::Grid::infer(&steps, sizes)?;
    let stages = steps.iter().map(|step| extract::stages(&grid, step)).collect::<Result<_, _>>()?;
    Ok((grid, stages))
}

/// Returns whether any kernel has changed.
fn rewrite_each(
    kernels: &mut [Cow<Specialised>],
    rewrite: impl Fn(usize, &Specialised) -> Option<Specialised>,
) -> bool {
    let mut has_changed = false;
    for (at, kernel) in kernels.iter_mut().enumerate() {
        if let Some(rewritten) = rewrite(at, kernel) {
            (*kernel, has_changed) = (Cow::Owned(rewritten), true);
        }
    }
    has_changed
}

/// A way to run a time loop that is worth timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Candidate {
    /// The launches in one pass.
    pub launches: usize,
    pub block: Block,
}

/// The share of a plane that one GPU block or one CPU task holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Block {
    /// Each thread has `rows` × `columns` cells, and the warps lie one below the other.
    Gpu { columns: i64, rows: i64, warps: i64 },
    /// The same, for a 2-D grid that is laid flat.
    Patch { columns: i64, rows: i64, warps: i64 },
    /// In cells that the task owns.
    Cpu { columns: i64, rows: i64 },
}

/// A pipeline as source, with what it takes to launch it.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Fused {
    pub entry: String,
    pub source: String,
    pub tiling: Tiling,
    /// The cells that the ranks share out.
    pub bounds: IndexBox,
    pub periods: Periods,

    pub footprints: Vec<Footprint>,
}

impl Fused {
    /// How far beyond its own cells a part of a pass reads, along each axis.
    pub fn reach(&self) -> [i64; 3] {
        let reaches = |dim: usize| {
            self.footprints.iter().map(move |it| (-it.reach[dim].0).max(it.reach[dim].1))
        };
        let [z, y, x] = [Z, Y, X].map(|dim| reaches(dim).max().unwrap_or(0));
        [z, y, (x + GRAIN - 1) / GRAIN * GRAIN]
    }
}

impl TimeLoop {
    /// The pipeline, and its code unless the block is too small. One that is not to be `complete`
    /// counts on the loop going on.
    pub fn generate(&self, candidate: Candidate, complete: bool) -> (Pipeline, Option<Fused>) {
        let flat = matches!(candidate.block, Block::Patch { .. }).then(|| self.laid_flat());
        let pipeline = flat.as_ref().unwrap_or(self).pipeline(candidate.launches, complete);
        let fused = pipeline.generate(candidate.block);
        (pipeline, fused)
    }
}

impl Pipeline {
    fn generate(&self, block: Block) -> Option<Fused> {
        let (source, tiling) = match block {
            Block::Gpu { columns, rows, warps } | Block::Patch { columns, rows, warps } => {
                crate::gpu::fused_ptx(self, columns, rows, warps)?
            }
            Block::Cpu { columns, rows } => crate::cpu::fused_c(self, columns, rows)?,
        };
        Some(Fused {
            entry: self.name.clone(),
            source,
            tiling,
            bounds: self.bounds.clone(),
            periods: self.periods,
            footprints: self.footprints(!matches!(block, Block::Cpu { .. })),
        })
    }
}
