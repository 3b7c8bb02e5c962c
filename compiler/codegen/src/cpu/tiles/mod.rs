//! A pipeline on the CPU: a thread streams along z through its tile, with every plane in a small
//! ring of rows that stays in its cache. Each stage runs a row at a time, in a loop that a C
//! compiler vectorises to the machine's width.

mod prefetch;

use std::ops::Range;

use halocline_ir::{Expr, Schedule as Loop, Space, Stmt, Ty};

use super::rings::{Home, place};
use crate::code::{Code, Function, Reg, all, eq, ge, load, lt, max, min, ne, store};
use crate::fuse::{
    Field, Node, Origin, Pass, PassParams, Pipeline, Read, Schedule, Values, X, Y, Z, accumulators,
};
use crate::reduce::{Accumulator, Style};
use crate::specialise::{IndexBox, contains, intersect};

/// Before a ring's first row and after each, for reads that run past the edge of the grid. It
/// also keeps rows from falling into the same sets of the cache.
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

/// The cells of one row of a plane.
#[derive(Clone, Copy)]
struct Line {
    /// The address that column 0 would have.
    start: Reg,
    stride: i64,
    ty: Ty,
}

impl Line {
    fn cell(self, x: Expr) -> Expr {
        self.start.get().offset(x * self.stride)
    }

    fn load(self, x: Expr) -> Expr {
        load(self.ty, self.cell(x), Space::Any)
    }

    fn store(self, x: Reg, value: Expr) -> Stmt {
        store(self.cell(x.get()), value, Space::Any)
    }
}

struct Tile<'a> {
    pipeline: &'a Pipeline,
    params: PassParams,
    sums: Vec<Accumulator>,
    schedule: Schedule,
    homes: Vec<Home>,
    /// The memory and rows of each ring.
    rings: Vec<(Reg, i64)>,
    size: [i64; 2],
    limits: IndexBox,
}

/// `size` is the cells that a tile holds along y and x.
pub fn schedule(pipeline: &Pipeline, size: [i64; 2]) -> Function {
    let (flow, mut code) = (&pipeline.flow, Code::default());
    let schedule = Schedule::of(flow, 0);
    let params = PassParams::declare(&mut code, pipeline, Expr::i64(0), Ty::I64);
    let sums = accumulators(&mut code, pipeline, Style::Cpu);
    let (homes, depths) = place(pipeline, &schedule);
    let rings = depths.into_iter().enumerate().map(|(ring, depth)| {
        let plane = homes.iter().position(|&home| home == Home::Ring(ring)).unwrap_or_default();
        let pitch = pitch(&pipeline.fields[flow.planes[plane].field], size);
        let memory = code.frame.new_local("", Expr::i64(PADDING + depth * size[0] * pitch));
        (code.var(Expr::Local(memory)), depth)
    });
    let (rings, limits) = (rings.collect(), pipeline.limits());
    let tile = Tile { pipeline, params, sums, schedule, homes, rings, size, limits };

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

fn pitch(field: &Field, size: [i64; 2]) -> i64 {
    size[1] * i64::from(field.ty.bytes()) + PADDING
}

fn within(coordinate: Reg, range: &Range<i64>) -> Expr {
    ge(coordinate, range.start) & lt(coordinate, range.end)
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

fn copy(code: &mut Code, to: Line, from: Line, columns: (Reg, Reg)) {
    each(code, columns, Loop::Independent, |code, x| code.push(to.store(x, from.load(x.get()))));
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
            let turn = turn.map(|turn| code.var(Expr::i64(turn as i64)));
            code.apart(|code| {
                let ahead = turn.map(|turn| self.ahead(code, front, z, turn, busy.len() as i64));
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
                let stride = field.ty.bytes().into();
                let bytes = row * pitch(field, self.size)
                    + (lap - self.params.corner[X].get()) * stride
                    + PADDING;
                return Line { start: code.var(memory.get().offset(bytes)), stride, ty: field.ty };
            }
            Home::Input => self.pipeline.input_of(field.buffer),
            Home::Output => self.pipeline.output_of(field.buffer),
        };
        let cells = field.cells();
        let bytes = clamp(z, &cells[Z]) * field.strides[Z]
            + clamp(y, &cells[Y]) * field.strides[Y]
            + field.offset;
        let start = code.var(self.params.buffers[buffer].get().offset(bytes));
        Line { start, stride: field.strides[X], ty: field.ty }
    }

    fn run_row(&self, code: &mut Code, stage: &Pass, at: Row, columns: (Reg, Reg)) {
        let (domain, [z, y]) = (&stage.domain, at.on_grid);
        let in_rows = code.var(within(z, &domain[Z]) & within(y, &domain[Y]));
        let start = in_rows.get().select(Expr::i64(domain[X].start), columns.1.get());
        let computed = narrowed(code, columns, start, Expr::i64(domain[X].end));
        for &plane in &stage.planes {
            let Origin::Stage { outside: Some(earlier), .. } =
                self.pipeline.flow.planes[plane].origin
            else {
                continue;
            };
            let cells = self.field(plane).cells();
            if self.homes[earlier] != self.homes[plane] {
                let has_rim = lt(columns.0, computed.0) | lt(computed.1, columns.1);
                code.when(has_rim & within(z, &cells[Z]) & within(y, &cells[Y]), |code| {
                    let [to, from] = [plane, earlier]
                        .map(|plane| self.row(code, plane, self.homes[plane], at, [0; 3]));
                    each_side(code, columns, computed, |code, side| {
                        let side = narrowed(code, side, Expr::i64(0), Expr::i64(cells[X].end));
                        copy(code, to, from, side);
                        self.prefetch_rim(code, earlier, from, side);
                    });
                });
            }
        }

        code.when(lt(computed.0, computed.1), |code| {
            // Every cell that is computed is right, so a maximum may count a neighbour's too.
            let counts_once = stage.terms.iter().any(|term| !self.sums[term.0].is_idempotent());
            let plain = self.plain_columns(stage);
            let mut middle = narrowed(code, computed, Expr::i64(plain.start), Expr::i64(plain.end));
            if counts_once {
                let (start, end) = self.params.own[X];
                middle = narrowed(code, middle, start - at.lap.get(), end - at.lap.get());
            }
            let middle = self.run_vectors(code, stage, at, middle, &plain, counts_once);
            each_side(code, computed, middle, |code, side| {
                self.run_cells(code, stage, at, side, None)
            });
            stage.terms.iter().for_each(|term| self.sums[term.0].carry(code));
        });
    }

    /// Runs as many of these columns as it can in whole vectors, and says which.
    fn run_vectors(
        &self,
        code: &mut Code,
        stage: &Pass,
        at: Row,
        columns: (Reg, Reg),
        plain: &Range<i64>,
        counts_once: bool,
    ) -> (Reg, Reg) {
        let widths = stage.planes.iter().map(|&plane| self.field(plane).ty);
        let widths = widths.chain(stage.reads().map(|read| read.ty)).map(|ty| ty.bytes().into());
        let lanes = LINE / widths.max().unwrap_or(8).max(4);
        if plain.end - plain.start < lanes {
            return (columns.0, columns.0);
        }
        // A store that straddles two lines takes twice as long.
        let (start, end) = ((columns.0 + (lanes - 1)) & -lanes, columns.1 & -lanes);
        let aligned = narrowed(code, columns, start, end);
        let is_overwritten =
            |read: &Read| stage.planes.iter().any(|&it| self.homes[it] == self.homes[read.source]);
        if counts_once || stage.reads().any(is_overwritten) {
            self.run_cells(code, stage, at, aligned, Some(plain));
            return aligned;
        }
        // A cell may be computed twice, so one more vector at each end does the few that are left.
        let is_long = code.var(ge(columns.1 - columns.0, lanes));
        code.count(is_long.get().select(Expr::i64(3), Expr::i64(0)), Loop::Seq, |code, part| {
            let choose = |code: &mut Code, [first, middle, last]: [Expr; 3]| {
                code.var(eq(part, 0).select(first, eq(part, 1).select(middle, last)))
            };
            let start = choose(code, [columns.0.get(), aligned.0.get(), columns.1 - lanes]);
            let end = choose(code, [columns.0 + lanes, aligned.1.get(), columns.1.get()]);
            let is_needed = ne(start & (lanes - 1), 0) | eq(part, 1);
            code.when(is_needed, |code| self.run_cells(code, stage, at, (start, end), Some(plain)));
        });
        (columns.0, code.var(is_long.get().select(columns.1.get(), columns.0.get())))
    }

    /// The columns of a stage over which its tests do not change, and its reads stay in their arrays.
    fn plain_columns(&self, stage: &Pass) -> Range<i64> {
        let ranges = stage.order.iter().filter_map(|&id| match &stage.graph.nodes[id] {
            Node::Inside(cells) => Some(cells[X].clone()),
            Node::Read(read) => Some(read.within[X].clone()),
            Node::Gather(gather) => Some(gather.within[X].clone()),
            _ => None,
        });
        ranges.fold(stage.domain[X].clone(), |plain, range| {
            let common = plain.start.max(range.start)..plain.end.min(range.end);
            if 2 * (common.end - common.start) > plain.end - plain.start { common } else { plain }
        })
    }

    /// With `plain`, the columns lie in that range, and are the tile's own if that matters.
    fn run_cells(
        &self,
        code: &mut Code,
        stage: &Pass,
        at: Row,
        columns: (Reg, Reg),
        plain: Option<&Range<i64>>,
    ) {
        let known = [plain.unwrap_or(&stage.domain[X]).clone()];
        let owns = |dim: usize, coordinate: Expr| {
            ge(coordinate.clone(), self.params.own[dim].0) & lt(coordinate, self.params.own[dim].1)
        };
        let ([z, y], owns_row) =
            (at.on_grid, code.var(owns(Z, at.in_tile[0].get()) & owns(Y, at.in_tile[1].get())));
        // A ring holds the neighbours on the torus, and an array holds them where they are.
        let offset = |read: &Read| {
            if self.homes[read.source] == Home::Input { read.distance() } else { read.offset }
        };

        let targets: Vec<Line> = stage
            .planes
            .iter()
            .map(|&plane| self.row(code, plane, self.homes[plane], at, [0; 3]))
            .collect();
        let sources: Vec<Line> = stage
            .reads()
            .map(|read| self.row(code, read.source, self.homes[read.source], at, offset(read)))
            .collect();

        each(
            code,
            columns,
            if plain.is_some() { Loop::Independent } else { Loop::Seq },
            |code, x| {
                let column = |shift: i64, valid: &Range<i64>| {
                    let safe =
                        valid.start <= known[0].start + shift && known[0].end + shift <= valid.end;
                    if safe { x + shift } else { clamp(x + shift, valid) }
                };
                let mut sources = sources.iter();
                let mut values = Values::new();
                stage.graph.evaluate(&stage.order, &mut values, |node| {
                    let value = match node {
                        Node::Const(value) => Expr::Const(*value),
                        Node::Param(param, _) => self.params.params[*param].get(),
                        Node::Coord(dim) => [z, y, x][*dim].get(),
                        Node::Inside(cells) if intersect(&cells[X..], &known).is_none() => {
                            Expr::bool(false)
                        }
                        Node::Inside(cells) => {
                            let along_x =
                                (!contains(&cells[X..], &known)).then(|| within(x, &cells[X]));
                            all([within(z, &cells[Z]), within(y, &cells[Y])]
                                .into_iter()
                                .chain(along_x))
                        }
                        Node::Read(read) => {
                            let row = *sources.next().expect("there is a row for each read");
                            let (valid, shift) = (self.field(read.source).cells(), offset(read)[X]);
                            let x = if self.homes[read.source] == Home::Input {
                                column(shift, &valid[X])
                            } else {
                                x + shift
                            };
                            row.load(x)
                        }
                        Node::Gather(gather) => {
                            let (valid, strides) = (&gather.within, gather.strides);
                            let bytes = clamp(z.get(), &valid[Z]) * strides[Z]
                                + clamp(y.get(), &valid[Y]) * strides[Y]
                                + gather.offset;
                            let base = self.params.buffers[self.pipeline.input_of(gather.buffer)];
                            load(
                                gather.ty,
                                base.get().offset(bytes).offset(column(0, &valid[X]) * strides[X]),
                                Space::Any,
                            )
                        }
                        Node::Op(expr) => expr.clone(),
                    };
                    code.var(value).get()
                });
                for (&plane, &row) in stage.planes.iter().zip(&targets) {
                    if let Origin::Stage { value, .. } = self.pipeline.flow.planes[plane].origin {
                        code.push(row.store(x, values[&value].clone()));
                    }
                }
                for &(slot, term) in &stage.terms {
                    let (sum, term) = (&self.sums[slot], values[&term].clone());
                    match plain {
                        _ if sum.is_idempotent() => sum.add(code, term),
                        Some(_) => sum.add_if(code, Some(owns_row.get()), term),
                        None => sum.add_if(code, Some(owns_row & owns(X, x + at.lap.get())), term),
                    }
                }
            },
        );
    }
}
