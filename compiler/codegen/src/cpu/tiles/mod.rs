//! A pipeline on the CPU: a thread streams along z through its tile, with every plane in a small
//! ring of rows that stays in its cache. Each stage runs a row at a time, in a loop that a C
//! compiler vectorises to the machine's width.

mod line;
mod prefetch;
mod row;

use std::ops::Range;

use halocline_ir::{Expr, Schedule as Loop, Ty};

use self::line::{Line, copy};
use super::rings::{Home, Placement, place};
use crate::code::{Code, Function, Reg, eq, ge, lt, max, min};
use crate::fuse::{Field, PassParams, Pipeline, Schedule, X, Y, Z, accumulators};
use crate::reduce::{Accumulator, Style};
use crate::specialise::{IndexBox, contains};

/// Before a ring's first row and after each row or half of one, for reads that run past the edge of
/// the grid. It also keeps rows from falling into the same sets of the cache.
const PADDING: i64 = 192;
/// Of the cache, and of the widest vector.
const LINE: i64 = 64;

/// A row of a tile, along z and y.
#[derive(Clone, Copy)]
struct Row {
    /// As the tile counts, which may be beyond the edge of a grid that wraps.
    in_tile: [Reg; 2],
    on_grid: [Reg; 2],
    /// What the tile adds to the grid's columns.
    lap: Reg,
}

struct Tile<'a> {
    pipeline: &'a Pipeline,
    params: PassParams,
    sums: Vec<Accumulator>,
    schedule: Schedule,
    homes: Vec<Home>,
    /// The memory and rows of each ring.
    rings: Vec<(Reg, i64)>,
    is_split: bool,
    size: [i64; 2],
    limits: IndexBox,
}

/// `size` is the cells that a tile holds along y and x.
pub fn schedule(pipeline: &Pipeline, size: [i64; 2]) -> Function {
    let (flow, mut code) = (&pipeline.flow, Code::default());
    let schedule = Schedule::of(flow, 0);
    let params = PassParams::declare(&mut code, pipeline, Expr::i64(0), Ty::I64);
    let sums = accumulators(&mut code, pipeline, Style::Cpu);
    let Placement { homes, rings, is_split } = place(pipeline, &schedule);
    let rings = Vec::from_iter(rings.iter().map(|ring| {
        let bytes = PADDING + ring.depth() * size[0] * pitch(ring.ty, size, is_split);
        let memory = code.frame.new_local("", Expr::i64(bytes));
        (code.var(Expr::Local(memory)), ring.depth())
    }));
    let limits = pipeline.limits();
    let tile = Tile { pipeline, params, sums, schedule, homes, rings, is_split, size, limits };

    let ((start, end), fronts) = (tile.params.own[Z], tile.schedule.fronts);
    let first = code.var(start + fronts.0);
    code.count(end + fronts.1 - first, Loop::Auto, |code, step| {
        let front = code.var(first + step);
        tile.load_inputs(code, front);
        tile.run_stages(code, front);
        tile.store_outputs(code, front);
    });
    tile.sums.iter().for_each(|sum| sum.flush(&mut code, tile.params.results));
    code.finish(&pipeline.name)
}

fn pitch(ty: Ty, size: [i64; 2], is_split: bool) -> i64 {
    size[1] * i64::from(ty.bytes()) + PADDING * if is_split { 2 } else { 1 }
}

fn within(coordinate: impl Into<Expr> + Clone, range: &Range<i64>) -> Expr {
    ge(coordinate.clone(), range.start) & lt(coordinate, range.end)
}

fn clamp(value: Expr, range: &Range<i64>) -> Expr {
    min(max(value, range.start), range.end - 1)
}

fn each(
    code: &mut Code,
    (start, end): (Reg, Reg),
    schedule: Loop,
    body: impl FnOnce(&mut Code, Reg),
) {
    code.count(end - start, schedule, |code, step| {
        let coordinate = code.var(start + step);
        body(code, coordinate);
    });
}

/// The part of `outer` in `start..end`; if there is none, an empty range at its end or start.
fn narrowed(code: &mut Code, outer: (Reg, Reg), start: Expr, end: Expr) -> (Reg, Reg) {
    let start = code.var(min(max(outer.0, start), outer.1));
    (start, code.var(max(min(outer.1, end), start)))
}

/// Runs `body` for the parts of `outer` before and after `inner`, with one copy of its code.
fn each_side(
    code: &mut Code,
    outer: (Reg, Reg),
    inner: (Reg, Reg),
    body: impl FnOnce(&mut Code, (Reg, Reg)),
) {
    code.count(Expr::i64(2), Loop::Seq, |code, side| {
        let start = code.var(eq(side, 0).select(outer.0.get(), inner.1.get()));
        let end = code.var(eq(side, 0).select(inner.0.get(), outer.1.get()));
        body(code, (start, end));
    });
}

impl Tile<'_> {
    fn field(&self, plane: usize) -> &Field {
        &self.pipeline.fields[self.pipeline.flow.planes[plane].field]
    }

    /// Those that are not read where they lie.
    fn load_inputs(&self, code: &mut Code, front: Reg) {
        let (flow, homes) = (&self.pipeline.flow, &self.homes);
        for plane in flow.inputs().into_iter().filter(|&it| homes[it] != Home::Input) {
            let z = code.var(front - self.schedule.lags[plane]);
            let reach = flow.planes[plane].reach.unwrap_or_default();
            let (cells, width) =
                (self.widened(code, reach, &self.limits), self.field(plane).extents[X]);
            self.each_row(code, z, cells, |code, row, columns| {
                let [to, from] =
                    [homes[plane], Home::Input].map(|it| self.row(code, plane, it, row, [0; 3]));
                let columns = narrowed(code, columns, Expr::i64(0), Expr::i64(width));
                copy(code, to, from, columns);
            });
        }
    }

    fn run_stages(&self, code: &mut Code, front: Reg) {
        let (flow, core) = (&self.pipeline.flow, &self.pipeline.core);
        let busy = flow.live_stages().filter(|(_, stage)| contains(&stage.domain, core));
        let busy: Vec<usize> = busy.map(|(number, _)| number).collect();
        for (number, stage) in flow.live_stages() {
            // What differs from step to step is worked out here, so that the steps share their code.
            let z = code.var(front - self.schedule.stage_lags[number]);
            let cells = self.widened(code, stage.reach, &self.limits);
            let turn = busy.iter().position(|&busy| busy == number);
            let ahead = turn.map(|turn| self.ahead(code, front, turn, busy.len()));
            code.apart(|code| {
                self.each_row(code, z, cells, |code, row, columns| {
                    ahead.iter().for_each(|ahead| self.prefetch(code, ahead, row, cells[Y]));
                    self.run_row(code, stage, row, columns);
                });
            });
        }
    }

    /// Those that their stages have not written there themselves.
    fn store_outputs(&self, code: &mut Code, front: Reg) {
        let homes = &self.homes;
        for &plane in self.pipeline.flow.outputs.iter().filter(|&&it| homes[it] != Home::Output) {
            let z = code.var(front - self.schedule.lags[plane]);
            let cells = self.widened(code, [(0, 0); 3], &self.field(plane).cells());
            self.each_row(code, z, cells, |code, row, columns| {
                let [to, from] =
                    [Home::Output, homes[plane]].map(|it| self.row(code, plane, it, row, [0; 3]));
                copy(code, to, from, columns);
            });
        }
    }

    /// The tile's own cells widened by `reach`, as far as they are among `cells`.
    fn widened(
        &self,
        code: &mut Code,
        reach: [(i64, i64); 3],
        cells: &IndexBox,
    ) -> [(Reg, Reg); 3] {
        [Z, Y, X].map(|dim| {
            let (start, end) = self.params.own[dim];
            let start = code.var(max(start + reach[dim].0, cells[dim].start));
            (start, code.var(max(min(end + reach[dim].1, cells[dim].end), start)))
        })
    }

    /// Runs `body` for each row of these cells at `z`, with its columns on the grid. A row that
    /// crosses an edge which wraps comes once for each side.
    fn each_row(
        &self,
        code: &mut Code,
        z: Reg,
        [zs, ys, xs]: [(Reg, Reg); 3],
        body: impl FnOnce(&mut Code, Row, (Reg, Reg)),
    ) {
        code.when(ge(z, zs.0) & lt(z, zs.1), |code| {
            each(code, ys, Loop::Seq, |code, y| {
                let on_grid = [(Z, z), (Y, y)]
                    .map(|(dim, at)| code.var(self.pipeline.wrapped(dim, at.get())));
                let lap = code.var(xs.0 - self.pipeline.wrapped(X, xs.0.get()));
                let row = Row { in_tile: [z, y], on_grid, lap };
                let Some(period) = self.pipeline.periods[X] else { return body(code, row, xs) };
                code.repeat(lt(lap, xs.1), |code| {
                    let columns = (
                        code.var(max(xs.0 - lap.get(), 0)),
                        code.var(min(xs.1 - lap.get(), period)),
                    );
                    body(code, row, columns);
                    code.set(lap, lap + period);
                });
            })
        });
    }

    fn row(&self, code: &mut Code, plane: usize, home: Home, row: Row, offset: [i64; 3]) -> Line {
        let (field, [z, y]) = (
            self.field(plane),
            if matches!(home, Home::Ring(_)) { row.in_tile } else { row.on_grid },
        );
        let (z, y, lap) = (z + offset[Z], y + offset[Y], row.lap);
        let buffer = match home {
            Home::Ring(ring) => {
                let (memory, depth) = self.rings[ring];
                let slot = ((z + (depth << 31)).cast(Ty::U64) % depth).cast(Ty::I64);
                let row =
                    slot * self.size[0] + clamp(y - self.params.corner[Y], &(0..self.size[0]));
                let (ty, stride) = (field.ty, field.ty.bytes().into());
                let pitch = pitch(ty, self.size, self.is_split);
                // Corners are even, and so are the laps of an axis with colours.
                let first = (lap - self.params.corner[X]) >> i64::from(self.is_split);
                let start = code.var(memory.get().offset(row * pitch + first * stride + PADDING));
                return Line { start, stride, ty, odd: self.is_split.then_some(pitch / 2) };
            }
            Home::Input => self.pipeline.input_of(field.buffer),
            Home::Output => self.pipeline.output_of(field.buffer),
        };
        let bytes = self.nearest(field, Z, z) * field.strides[Z]
            + self.nearest(field, Y, y) * field.strides[Y]
            + field.offset;
        let start = code.var(self.params.views.buffers[buffer].get().offset(bytes));
        Line { start, stride: field.strides[X], ty: field.ty, odd: None }
    }

    /// The cell of an array that stands for a neighbour beyond its edge. A read is made even where
    /// its value is not used, and this is the one cell that the rank is then sure to hold.
    fn nearest(&self, field: &Field, dim: usize, coordinate: Expr) -> Expr {
        clamp(self.pipeline.wrapped(dim, coordinate), &field.cells()[dim])
    }
}
