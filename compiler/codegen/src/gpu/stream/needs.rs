//! What a flow asks of a thread and its block, for the code and for the model that picks tiles.

use std::collections::BTreeSet;

use crate::fuse::{Flow, FlowStage, Pipeline, Schedule, Y, Z};

/// The front's steps in one turn of the loop. With three, the rows of a reach of one rotate
/// through their registers and are never copied.
const UNROLL: i64 = 3;
/// With so many operations for each word that a cell keeps, copying those costs little. Code of a
/// third the size then builds in a third of the time, and stays in the cache of instructions.
const OPERATIONS_PER_COPY: f64 = 6.0;
const HEAVY: f64 = 150.0;
/// With more stages that only a guarded tile has, its code would take seconds to build.
const MANY_WALLS: usize = 16;
/// More fields than this keep memory busy with one row in flight.
pub const FEW_FIELDS: usize = 3;

pub struct Needs<'a> {
    pipeline: &'a Pipeline,
    flow: &'a Flow,
    pub schedule: Schedule,
    /// The cost of one cell through all the stages.
    pub operations: f64,
    /// How many rows ahead of the front the fields are loaded.
    pub rows_ahead: i64,
    /// The words of one cell that outlive a step of the front.
    kept: i64,
    /// In a patch, the words of one cell that are live in each stage, and those that it makes.
    live: Vec<(i64, i64)>,
    /// The registers that do not depend on the thread's cells.
    fixed: i64,
    is_unrolled: bool,
}

impl<'a> Needs<'a> {
    pub fn of(pipeline: &'a Pipeline, flow: &'a Flow) -> Needs<'a> {
        let schedule = Schedule::of(flow, (!pipeline.is_flat).into());
        let words = |plane| words(pipeline, flow, plane);
        let windows = schedule.windows.iter().enumerate();
        let kept = windows.map(|(plane, window)| (window - 1).max(0) * words(plane)).sum();
        let live = if pipeline.is_flat { live_words(flow, words) } else { Vec::new() };
        let sums = pipeline.signature.slots.iter().map(|slot| match slot.is_binned() {
            true if pipeline.signature.foresees => 5,
            true => 10,
            false => i64::from(slot.ty.bytes().div_ceil(4)),
        });
        let divides = |(_, stage): &(usize, &FlowStage)| {
            stage.order.iter().any(|&id| stage.graph.is_uniform_division(id))
        };
        let fixed = 24 + sums.sum::<i64>() + 2 * flow.live_stages().filter(divides).count() as i64;
        let costs = flow.stages.iter().map(|stage| stage.graph.cost(stage.order.iter().copied()));
        let operations = costs.sum::<f64>();
        let is_short = pipeline.is_planar() && pipeline.core_flow.inputs().len() <= FEW_FIELDS;
        let is_heavy = operations > HEAVY && operations > OPERATIONS_PER_COPY * kept as f64;
        let is_crowded =
            flow.live_stages().count() > pipeline.core_flow.live_stages().count() + MANY_WALLS;
        // Unrolled, it would keep the address of each cell that it rereads three times.
        let is_unrolled = is_short || !(is_heavy || is_crowded || flow.only_rereads());
        let rows_ahead = if is_short { UNROLL } else { 1 };
        Needs { pipeline, flow, schedule, operations, rows_ahead, kept, live, fixed, is_unrolled }
    }

    /// The front's steps in one turn of the loop. An even number keeps each row's colour.
    pub fn steps_per_turn(&self, colours: [bool; 3]) -> i64 {
        let steps = if self.is_unrolled { UNROLL } else { 1 };
        if self.pipeline.dims == 1 { 1 } else { steps << u32::from(colours[Z]) }
    }

    /// Roughly the registers of a thread that holds so many cells of a plane.
    pub fn registers(&self, columns: i64, rows: i64) -> i64 {
        let Needs { pipeline, flow, .. } = *self;
        if pipeline.is_flat {
            // Row by row, what a stage makes takes the place of what it has read for the last time.
            let each = self.live.iter().map(|(live, made)| live * rows + made * rows.min(3));
            return each.max().unwrap_or(0) * columns + self.fixed;
        }
        let inputs = flow.inputs().into_iter().map(|plane| words(pipeline, flow, plane));
        let loading = (self.rows_ahead + 1) * inputs.sum::<i64>();
        (self.kept + loading + 2) * columns * rows + self.fixed
    }

    /// The plane, age and row of all that a thread with `rows` rows shows to other warps.
    pub fn published_rows(&self, rows: i64) -> BTreeSet<(usize, usize, i64)> {
        self.flow.live_stages().flat_map(|(stage, _)| self.rows_read_by(stage, rows)).collect()
    }

    /// The same, for one stage.
    pub fn rows_read_by(&self, stage: usize, rows: i64) -> BTreeSet<(usize, usize, i64)> {
        let (Needs { flow, schedule, .. }, mut published) = (self, BTreeSet::new());
        for read in flow.stages[stage].reads().filter(|read| !flow.rereads(read.source)) {
            let age = schedule.stage_lags[stage] - read.offset[Z] - schedule.lags[read.source];
            let beyond =
                (0..rows).map(|row| row + read.offset[Y]).filter(|row| !(0..rows).contains(row));
            published.extend(beyond.map(|row| (read.source, age as usize, row.rem_euclid(rows))));
        }
        published
    }
}

fn words(pipeline: &Pipeline, flow: &Flow, plane: usize) -> i64 {
    pipeline.fields[flow.planes[plane].field].ty.bytes().div_ceil(4).into()
}

fn live_words(flow: &Flow, words: impl Fn(usize) -> i64) -> Vec<(i64, i64)> {
    let mut live: BTreeSet<usize> = flow.outputs.iter().copied().collect();
    let all = |live: &BTreeSet<usize>| live.iter().map(|&plane| words(plane)).sum::<i64>();
    let of = |stage: &FlowStage| {
        let after = all(&live);
        live.retain(|plane| !stage.planes.contains(plane));
        let made = after - all(&live);
        live.extend(flow.used_by(stage));
        (after.max(all(&live)), made)
    };
    flow.stages.iter().rev().map(of).collect()
}

/// What each thread of a block can have.
pub fn most_registers(warps: i64) -> i64 {
    (2048 / warps).min(255)
}
