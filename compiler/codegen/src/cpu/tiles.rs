//! A pipeline on the CPU: a thread streams along z through its tile, with every plane in a small
//! ring of rows that stays in its cache. Each stage runs a row at a time, in a loop that a C
//! compiler vectorises to the machine's width.

use std::collections::HashSet;
use std::ops::Range;

use halocline_ir::{Expr, Schedule as Loop, Simt, Space, Stmt, Ty};

use super::rings::{Home, place};
use crate::code::{Code, Function, Reg, all, eq, ge, load, lt, max, min, store};
use crate::fuse::{
    Field, Node, Origin, Pass, PassParams, Pipeline, Read, Schedule, Values, X, Y, Z, accumulators,
};
use crate::reduce::{Accumulator, Style};
use crate::specialise::{IndexBox, contains, intersect};

/// Before a ring's first row and after each, for reads that run past the edge of the grid. It
/// also keeps rows from falling into the same sets of the cache.
const PADDING: i64 = 192;
const LINE: i64 = 64;
/// In cells.
const VECTOR: i64 = 8;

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
    let mut local = |bytes| {
        let memory = code.frame.new_local("", Expr::i64(bytes));
        code.var(Expr::Local(memory))
    };
    let rings = (0..depths.len())
        .map(|ring| {
            let plane = homes.iter().position(|&home| home == Home::Ring(ring)).unwrap_or_default();
            let pitch = pitch(&pipeline.fields[flow.planes[plane].field], size);
            (local(PADDING + depths[ring] * size[0] * pitch), depths[ring])
        })
        .collect();

    let tile = Tile { pipeline, params, sums, homes, rings, size, limits: pipeline.limits() };

    let busy = flow.live_stages().filter(|(_, stage)| contains(&stage.domain, &pipeline.core));
    let busy: Vec<usize> = busy.map(|(number, _)| number).collect();
    let (start, end) = tile.params.own[Z];
    let first = code.var(start + schedule.fronts.0);
    code.count(end + schedule.fronts.1 - first, Loop::Auto, |code, step| {
        for (number, stage) in flow.live_stages() {
            let z = code.var(first + step - schedule.stage_lags[number]);
            // What differs from step to step is worked out here, so that the steps share their code.
            let cells = tile.widened(code, stage.reach, &tile.limits);
            let turn = busy
                .iter()
                .position(|&busy| busy == number)
                .map(|turn| code.var(Expr::i64(turn as i64)));
            let next_front = code.var(first + step + 1);
            code.apart(|code| {
                tile.each_row(code, z, cells, |code, row, columns| {
                    if let Some(turn) = turn {
                        let next = Row { on_grid: [next_front, row.on_grid[1]], ..row };
                        tile.prefetch(code, &schedule, next, columns, (turn, busy.len() as i64));
                    }
                    tile.run_row(code, stage, row, columns);
                });
            });
        }

        for &plane in flow.outputs.iter().filter(|&&plane| tile.homes[plane] != Home::Output) {
            let (z, field) = (code.var(first + step - schedule.lags[plane]), tile.field(plane));
            let cells = tile.widened(code, [(0, 0); 3], &field.cells());
            tile.each_row(code, z, cells, |code, row, columns| {
                let (to, from) = (
                    tile.row(code, plane, Home::Output, row, [0; 3]),
                    tile.row(code, plane, tile.homes[plane], row, [0; 3]),
                );
                copy(code, to, from, columns);
            });
        }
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

    /// Memory would be idle while the stages in the middle run, so each stage in turn asks for a
    /// share of the rows that the next fronts read and write.
    fn prefetch(
        &self,
        code: &mut Code,
        schedule: &Schedule,
        at: Row,
        columns: (Reg, Reg),
        (turn, turns): (Reg, i64),
    ) {
        let flow = &self.pipeline.flow;
        let inputs = flow
            .inputs()
            .into_iter()
            .filter(|&plane| flow.planes[plane].read)
            .map(|plane| (plane, Home::Input));
        let mut asked = HashSet::new();
        for (plane, home) in inputs.chain(flow.outputs.iter().map(|&plane| (plane, Home::Output))) {
            // The members of a struct share their lines.
            let Field { buffer, offset, strides, .. } = *self.field(plane);
            if !asked.insert((buffer, offset / strides[X], home == Home::Input)) {
                continue;
            }
            let row = self.row(code, plane, home, at, [-schedule.lags[plane], 0, 0]);
            let share = code.var((columns.1 - columns.0) * row.stride / (LINE * turns) + 1);
            let first = code.var(row.cell(columns.0.get()).offset(share * (turn * LINE)));
            code.count(share.get(), Loop::Seq, |code, line| {
                code.push(Stmt::Simt(Simt::Prefetch(first.get().offset(line * LINE))))
            });
        }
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
            // Whole, aligned vectors in the middle. A store that straddles two lines takes twice as long.
            let (start, end) = ((middle.0 + (VECTOR - 1)) & -VECTOR, middle.1 & -VECTOR);
            let middle = narrowed(code, middle, start, end);
            if plain.end - plain.start >= VECTOR {
                self.run_cells(code, stage, at, middle, Some(&plain));
            }
            each_side(code, computed, middle, |code, side| {
                self.run_cells(code, stage, at, side, None)
            });
            stage.terms.iter().for_each(|term| self.sums[term.0].carry(code));
        });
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
