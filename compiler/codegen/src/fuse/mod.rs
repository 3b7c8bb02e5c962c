//! Turns a sequence of launches into one pass over memory.
//!
//! Each launch becomes [`Stage`]s: pure functions of a cell's neighbours, on one grid that all the
//! sequence's arrays share. A run of launches then becomes a [`Pipeline`], in which every stage reads
//! the planes that earlier ones made, and only what later launches need goes back to memory.
//! Unless it is asked to, a pipeline never writes its input, so it can be run ahead of the host and
//! thrown away.

mod candidates;
mod choices;
mod convention;
mod demand;
mod extract;
mod footprint;
mod fused;
mod generate;
mod graph;
mod grid;
mod model;
mod parity;
mod periodic;
mod pipeline;
mod print;
mod rewrite;
mod schedule;
mod stores;
mod taps;
mod targets;
mod tiling;
mod turned;
mod views;

use std::borrow::Cow;
use std::ops::RangeInclusive;

use halocline_ir::Span;
use serde::{Deserialize, Serialize};

pub(crate) use candidates::MAX_PARAMS;
pub use candidates::{Estimate, MAX_LAUNCHES, shortlist};
pub use convention::pass_words;
pub(crate) use convention::{PassParams, accumulators};
pub use footprint::{Footprint, GRAIN};
pub use fused::{ForCrops, Form, Fused, Nest, Signature, Tiles};
pub use generate::CroppedPipeline;
pub(crate) use graph::{Gather, Graph, Node, NodeId, Values};
pub use grid::X;
pub(crate) use grid::{Field, Y, Z};
pub(crate) use parity::{Colour, Coloured, colour_of, colours, shifted_colour};
pub use periodic::Periods;
pub use pipeline::Pipeline;
pub(crate) use pipeline::{Flow, FlowStage, Origin, Plane, Read};
pub(crate) use schedule::Schedule;
pub use stores::Stores;
pub(crate) use taps::Tap;
pub use taps::Tapped;
pub use tiling::{Capacity, Tile, Tiling};
pub(crate) use views::Views;
pub use views::{View, view_words};

use crate::access::Access;
use crate::reduce::{Slot, slots};
use crate::specialise::{IndexBox, Specialised, volume};
use grid::Leeway;

/// Twice the widest stencil, for arrays whose borders differ.
const MAX_OFFSET: i64 = 8;
/// A rank cannot tell which cells a pass would look up, so it holds all of such an array, up to these bytes.
const MAX_HELD_WHOLE: u64 = 256 << 10;

/// One launch of a sequence.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub specialised: &'a Specialised,
    /// For each of the launch's buffers, its number in the sequence.
    pub buffers: &'a [usize],
}

impl<'a> Launch<'a> {
    fn accesses(&self) -> impl Iterator<Item = &'a Access> + use<'a> {
        self.specialised.accesses.iter()
    }

    /// Those to one of the sequence's buffers whose subscripts follow from the iteration.
    fn regular_accesses(&self, buffer: usize) -> impl Iterator<Item = &'a Access> + use<'a> {
        let own = self.buffers.iter().position(|&it| it == buffer);
        self.accesses().filter(move |it| own.is_some() && it.buffer == own && it.spread.is_empty())
    }
}

/// Why launches are not fused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// A stage with these has nothing else, and comes before its launch's others.
    taps: Vec<(Tap, Tapped)>,
}

impl Stage {
    fn roots(&self) -> impl Iterator<Item = NodeId> {
        let taps = self.taps.iter().flat_map(|tap| tap.0.nodes());
        self.stores.iter().map(|store| store.1).chain(self.terms.iter().copied()).chain(taps)
    }

    fn reads(&self) -> impl Iterator<Item = &Read> {
        self.graph.reads(self.roots())
    }

    /// Without the nodes of its launch's other stages, which every pipeline would have to copy.
    fn pruned(self) -> Stage {
        let (graph, ids) = self.graph.pruned(self.roots());
        Stage {
            graph,
            stores: self.stores.iter().map(|&(field, value)| (field, ids[value])).collect(),
            terms: self.terms.iter().map(|&term| ids[term]).collect(),
            taps: self.taps.into_iter().map(|(tap, cells)| (tap.renumbered(&ids), cells)).collect(),
            domain: self.domain,
        }
    }
}

/// Launches on one grid. A pipeline that is longer than they are takes them again and again.
pub struct Sequence {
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

impl Sequence {
    /// `largest` is the launch with the most cells, and `sizes` has the bytes of each buffer. Every
    /// axis of every launch must be parallel. Only a pass that is never undone `may_tap`.
    pub fn analyse(
        launches: &[Launch],
        largest: usize,
        sizes: &[u64],
        ranks: usize,
        may_tap: bool,
    ) -> Result<Sequence, Obstacle> {
        let cells = Vec::from_iter(launches.iter().map(|launch| launch.specialised.cells()));
        // A loop's launches are looked at once, however often they come.
        let (all, mut launches, mut numbers) = (launches, Vec::<Launch>::new(), Vec::new());
        for launch in all {
            let is_same = |it: &Launch| {
                std::ptr::eq(it.specialised, launch.specialised) && it.buffers == launch.buffers
            };
            numbers.push(launches.iter().position(is_same).unwrap_or(launches.len()));
            launches.extend((numbers.last() == Some(&launches.len())).then_some(*launch));
        }
        let (launches, largest) = (&launches[..], numbers[largest]);
        let mut kernels = Vec::from_iter(launches.iter().map(|it| Cow::Borrowed(it.specialised)));
        rewrite_each(&mut kernels, &|_, kernel| rewrite::forwards(kernel));
        let fine_strides = |at: usize, buffer: usize| {
            let is_finer =
                |it: &&Launch| it.specialised.cells() > 2 * launches[at].specialised.cells();
            let finer = launches.iter().filter(is_finer);
            let accesses = finer.flat_map(|it| it.regular_accesses(launches[at].buffers[buffer]));
            accesses.flat_map(|it| it.strides.iter().copied()).collect()
        };
        let beside = |at: usize, buffer: usize| {
            let buffer = launches[at].buffers[buffer];
            (sizes[buffer], launches.iter().flat_map(|it| it.regular_accesses(buffer)).collect())
        };
        // What looks like a flat loop or a chequerboard may be a line or an array of structs.
        let rewrites: [&Rewrite; 6] = [
            &|at, it| rewrite::over_one_component(it, &|buffer| beside(at, buffer)),
            &|at, it| rewrite::in_rows(it, &|buffer| sizes[launches[at].buffers[buffer]]),
            &|_, kernel| rewrite::over_all_cells(kernel),
            &|_, kernel| rewrite::by_cases(kernel),
            &|at, it| rewrite::over_fine_cells(it, &|buffer| fine_strides(at, buffer)),
            &|_, kernel| rewrite::has_few_places(all).then(|| rewrite::place_by_place(kernel))?,
        ];
        let on_grid = |kernels: &[_], looks_up| {
            on_grid(launches, kernels, largest, sizes, Leeway { looks_up, taps: may_tap })
        };
        let mut found = on_grid(&kernels, 0);
        for rewrite in rewrites {
            if found.is_err() && rewrite_each(&mut kernels, rewrite) {
                found = on_grid(&kernels, 0);
            }
        }
        let is_indirect =
            |it: &Cow<Specialised>| it.accesses.iter().any(|it| !it.spread.is_empty());
        if found.is_err() && kernels.iter().any(is_indirect) {
            found = on_grid(&kernels, if ranks == 1 { u64::MAX } else { MAX_HELD_WHOLE });
        }
        let (grid, stages) = found?;
        let (launches, stages) =
            (all, Vec::from_iter(numbers.iter().map(|&it| stages[it].clone())));
        taps::check(&taps_of(&stages), sizes, ranks)?;
        Ok(Sequence {
            dims: grid.dims,
            is_flat: false,
            periods: periodic::periods(launches, &stages, &grid.fields)?,
            fields: grid.fields,
            stages,
            slots: launches.iter().map(|launch| slots(&launch.specialised.kernel)).collect(),
            cells,
            name: format!("fused_{}", kernels[largest].kernel.name),
        })
    }

    pub fn launches(&self) -> usize {
        self.stages.len()
    }

    /// What one of the launches takes when it runs on its own.
    fn load_of(&self, launch: usize) -> model::Load {
        let mut load = model::Load::default();
        for stage in &self.stages[launch] {
            let (cells, bytes) = (volume(&stage.domain) as f64, |field: usize| {
                f64::from(self.fields[field].ty.bytes())
            });
            let mut read = Vec::from_iter(stage.reads().map(|read| read.source));
            load.loaded += cells * read.iter().copied().map(bytes).sum::<f64>();
            read.sort();
            read.dedup();
            let fields = read.into_iter().chain(stage.stores.iter().map(|store| store.0));
            let order = stage.graph.needed(stage.roots());
            load.moved += cells
                * (fields.map(bytes).sum::<f64>()
                    + model::gathered(&stage.graph, &order, &stage.domain));
            load.operations += cells * stage.graph.cost(order);
        }
        load
    }
}

/// Each with the place of its launch among these.
fn taps_of<'a>(launches: impl IntoIterator<Item = &'a Vec<Stage>>) -> Vec<(usize, Tapped)> {
    let own = |(at, stages): (usize, &'a Vec<Stage>)| {
        stages.iter().flat_map(|stage| &stage.taps).map(move |tap| (at, tap.1.clone()))
    };
    launches.into_iter().enumerate().flat_map(own).collect()
}

/// The grid that the launches share, and the stages of each, with `kernels` in place of their own.
fn on_grid(
    launches: &[Launch],
    kernels: &[Cow<Specialised>],
    largest: usize,
    sizes: &[u64],
    leeway: Leeway,
) -> Result<(grid::Grid, Vec<Vec<Stage>>), Obstacle> {
    let on = |strides: RangeInclusive<i64>| {
        let unrolled =
            Vec::from_iter(kernels.iter().map(|it| rewrite::without_components(it, &strides)));
        let launches: Vec<Launch> = (launches.iter().zip(kernels).zip(&unrolled))
            .map(|((launch, kernel), unrolled)| Launch {
                specialised: unrolled.as_deref().unwrap_or(kernel),
                ..*launch
            })
            .collect();
        let grid = grid::Grid::infer(&launches, sizes, leeway)?;
        let stages = launches.iter().map(|launch| extract::stages(&grid, launch));
        let stages = stages.collect::<Result<_, _>>()?;
        Ok((grid, stages))
    };
    let mut readings = rewrite::grid_strides(kernels, largest).into_iter().map(on);
    let first = readings.next().expect("there is one at least");
    first.or_else(|obstacle| readings.find(Result::is_ok).unwrap_or(Err(obstacle)))
}

/// It takes the number of a launch and its kernel, and gives `None` where it does not apply.
type Rewrite<'a> = dyn Fn(usize, &Specialised) -> Option<Specialised> + 'a;

/// Returns whether any kernel has changed.
fn rewrite_each(kernels: &mut [Cow<Specialised>], rewrite: &Rewrite) -> bool {
    let mut has_changed = false;
    for (at, kernel) in kernels.iter_mut().enumerate() {
        if let Some(rewritten) = rewrite(at, kernel) {
            (*kernel, has_changed) = (Cow::Owned(rewritten), true);
        }
    }
    has_changed
}

/// A way to run a sequence that is worth timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Candidate {
    /// The launches in one pass.
    pub launches: usize,
    pub block: Block,
    /// The most that a GPU thread may use. With fewer, a processor holds more blocks.
    pub registers: Option<u32>,
    /// How many rows ahead its inputs are copied to shared memory, if they are not loaded to registers.
    pub ring: Option<i64>,
}

/// The share of a plane that one GPU block or one CPU task holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Block {
    /// Each thread has `rows` × `columns` cells, and the warps lie one below the other.
    Gpu { columns: i64, rows: i64, warps: i64 },
    /// The same, but a thread loads its neighbours' cells of the inputs itself.
    Rereading { columns: i64, rows: i64, warps: i64 },
    /// As the first, for a 2-D grid that is laid flat.
    Patch { columns: i64, rows: i64, warps: i64 },
    /// One warp, which streams along y through one level of a 3-D grid.
    Level { columns: i64 },
    /// No tile: a thread of a plain nest computes all that so many cells along z and x need.
    /// A block has 2^`widest` threads along x. One that `prefetches` does so for the block above it.
    Inlined { rows: i64, columns: i64, widest: u32, prefetches: bool },
    /// In cells that the task owns.
    Cpu { columns: i64, rows: i64 },
}
