//! Turns the launches of a time loop into one pass over memory.
//!
//! Each launch becomes [`Stage`]s: pure functions of a cell's neighbours, on one grid that all the
//! loop's arrays share. A run of launches then becomes a [`Pipeline`], in which every stage reads
//! the planes that earlier ones made, and only what the next launches need goes back to memory.
//! A pipeline never writes its input, so it can run ahead of the host and be thrown away.

mod candidates;
mod convention;
mod extract;
mod graph;
mod grid;
mod pipeline;
mod schedule;
mod tiling;

use halocline_ir::Span;

pub use candidates::Machine;
pub use convention::pass_words;
pub(crate) use convention::{PassParams, accumulators};
pub(crate) use graph::{Gather, Node};
use graph::{Graph, NodeId};
pub(crate) use grid::{Field, X, Y, Z};
pub(crate) use pipeline::{Flow, Origin, Pass, Read};
pub use pipeline::{Footprint, Pipeline};
pub(crate) use schedule::Schedule;
pub use tiling::{Capacity, Tile, Tiling};

use crate::reduce::{Slot, slots};
use crate::specialise::{IndexBox, Specialised, volume};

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
/// were before the launch.
#[derive(Clone, Debug)]
struct Stage {
    domain: IndexBox,
    graph: Graph,
    /// A field, and its new value on the whole domain.
    stores: Vec<(usize, NodeId)>,
    /// One for each of the launch's reductions, in its first stage only.
    terms: Vec<NodeId>,
}

/// One period of a time loop.
pub struct TimeLoop {
    /// How many of z, y and x the grid has. A 2-D grid has z and x.
    pub dims: usize,
    fields: Vec<Field>,
    /// By launch.
    stages: Vec<Vec<Stage>>,
    slots: Vec<Vec<Slot>>,
    name: String,
}

impl TimeLoop {
    /// `sizes` has the bytes of each buffer. Every axis of every step must be parallel.
    pub fn analyse(steps: &[Step], sizes: &[u64]) -> Result<TimeLoop, Obstacle> {
        let grid = grid::Grid::infer(steps, sizes)?;
        let stages =
            steps.iter().map(|step| extract::stages(&grid, step)).collect::<Result<_, _>>()?;
        let slots = steps.iter().map(|step| slots(&step.specialised.kernel)).collect();
        let largest = steps.iter().rev().max_by_key(|step| volume(&step.specialised.domain()));
        let name = format!("fused_{}", largest.map_or("", |step| &step.specialised.kernel.name));
        Ok(TimeLoop { dims: grid.dims, fields: grid.fields, stages, slots, name })
    }

    pub fn launches(&self) -> usize {
        self.stages.len()
    }

    /// The bytes that a period moves when each launch runs on its own.
    pub fn unfused_bytes(&self) -> f64 {
        let of = |stage: &Stage| {
            let roots = stage.stores.iter().map(|store| store.1).chain(stage.terms.iter().copied());
            let mut read: Vec<usize> = stage.graph.reads(roots).map(|read| read.source).collect();
            read.sort();
            read.dedup();
            let fields = read.into_iter().chain(stage.stores.iter().map(|store| store.0));
            volume(&stage.domain) as f64
                * fields.map(|field| f64::from(self.fields[field].ty.bytes())).sum::<f64>()
        };
        self.stages.iter().flatten().map(of).sum()
    }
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
    /// In cells that the task owns.
    Cpu { columns: i64, rows: i64 },
}

/// A pipeline as source, with what it takes to launch it.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Fused {
    pub entry: String,
    pub source: String,
    pub tiling: Tiling,
    /// The rows along the outermost dimension, which the ranks share out.
    pub rows: std::ops::Range<i64>,
    pub footprints: Vec<Footprint>,
}

impl Pipeline {
    /// `None` if a block is too small for so deep a pipeline.
    pub fn generate(&self, block: Block) -> Option<Fused> {
        let (source, tiling, slack) = match block {
            Block::Gpu { columns, rows, warps } => {
                let (source, tiling) = crate::gpu::fused_ptx(self, columns, rows, warps)?;
                // In one dimension, a vector load can run past the cells that are needed.
                (source, tiling, if self.dims == 1 { columns } else { 0 })
            }
            Block::Cpu { columns, rows } => {
                let (source, tiling) = crate::cpu::fused_c(self, columns, rows)?;
                (source, tiling, 0)
            }
        };
        Some(Fused {
            entry: self.name.clone(),
            source,
            tiling,
            rows: self.rows(),
            footprints: self.footprints(slack),
        })
    }
}
