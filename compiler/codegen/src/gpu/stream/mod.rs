//! A pipeline on the GPU: a block streams along z through its tile, with every plane in registers.
//!
//! Each thread holds a few columns, and in three dimensions a few rows. Neighbours along x come
//! by shuffle, and those along y through shared memory, with one barrier for each step of the
//! front. Cells near the tile's border are spoilt a little more by each stage; they lie in the
//! margin, and are neither stored nor counted. Loads are clamped rather than guarded, so the body
//! has no branches, and a core tile has no tests at all.
//!
//! A flow may instead reread from the cache those cells of its inputs that other threads hold. Its
//! first stages then need no margin, and a lone wide stencil needs no shared memory either.

mod memory;
mod needs;
mod patch;
mod ring;
mod stage;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use halocline_ir::{Expr, ShuffleMode, Simt, Space, Stmt, ThreadIndex, Ty, VarId};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use memory::{load_cells, store_cells, widest_vector};
pub use needs::{FEW_FIELDS, Needs, most_registers};

use crate::code::{Code, Function, Reg, ge, lt, max, min, ne};
use crate::fuse::{Field, Flow, PassParams, Pipeline, Tiling, X, Y, Z, accumulators};
use crate::reduce::{Accumulator, Style, flush_block};
use crate::specialise::IndexBox;
use memory::Landing;
use ring::Rings;

/// The function, and the bytes of shared memory that it needs.
pub fn schedule(
    pipeline: &Pipeline,
    tiling: &Tiling,
    [columns, rows, warps]: [i64; 3],
    ring: Option<i64>,
) -> (Function, u32) {
    let mut code = Code::default();
    let mut tile = Expr::Thread(ThreadIndex::Block, 0);
    if tiling.abreast > 1 {
        // After a shuffle the assembler knows that all lanes have the same tile, and branch alike.
        let warp = code.shuffle(Expr::Thread(ThreadIndex::Thread, 0) >> 5, ShuffleMode::Lane, 0);
        tile = tile * tiling.abreast + warp.get();
    }
    let params = PassParams::declare(&mut code, pipeline, tile.cast(Ty::I64), Ty::I32);
    let sums = accumulators(&mut code, pipeline, Style::Gpu);
    let thread = code.var(Expr::Thread(ThreadIndex::Thread, 0).cast(Ty::I32));
    let (lane, warp) = (
        code.var(thread & 31),
        code.var(if warps > 1 { thread >> 5 } else { Expr::int(Ty::I32, 0) }),
    );
    let first = [
        code.unset(Ty::I32),
        code.var(params.corner[Y] + warp * rows),
        code.var(params.corner[X] + lane * columns),
    ];

    let all_warps = (warps * tiling.abreast) as u32;
    let sums_bytes = sums.len() as u32 * all_warps * Accumulator::SHARED_BYTES_PER_WARP;
    let shared_start = i64::from(if all_warps > 1 { sums_bytes } else { 0 }.next_multiple_of(16));
    let mut shared_end = shared_start;
    let mut body_of = |guarded: bool| {
        let flow = if guarded { &pipeline.flow } else { &pipeline.core_flow };
        code.capture(|code| {
            let first_inner = code.frame.vars.len() as u32;
            let mut stream = Stream {
                code,
                pipeline,
                flow,
                needs: Needs::of(pipeline, flow),
                params: &params,
                sums: &sums,
                guarded,
                share: Share { columns, rows, warps, threads: tiling.threads.into() },
                colours: pipeline.colours_known(columns, rows),
                thread,
                lane,
                warp,
                first,
                step: 0,
                first_inner,
                before_loop: Vec::new(),
                invariants: FxHashMap::default(),
                is_invariant: FxHashSet::default(),
                computed: FxHashMap::default(),
                windows: Vec::new(),
                borrowed: FxHashMap::default(),
                shared: BTreeMap::new(),
                half: lane,
                rings: None,
            };
            let shared_start = ring.map_or(shared_start, |it| stream.place_rings(it, shared_start));
            let emit = if pipeline.is_flat { Stream::emit_patch } else { Stream::emit };
            shared_end = shared_end.max(emit(&mut stream, shared_start));
        })
    };
    match (body_of(true), tiling.has_core.then(|| body_of(false))) {
        (then, Some(otherwise)) => {
            code.push(Stmt::If { cond: ne(params.guarded, 0), then, otherwise })
        }
        (body, None) => code.extend(&body),
    }
    flush_block(&mut code, &sums, params.results, all_warps);
    (code.finish(&pipeline.name), shared_end as u32)
}

#[derive(Clone, Copy)]
struct Share {
    columns: i64,
    rows: i64,
    warps: i64,
    /// Of the block, which may have several tiles.
    threads: i64,
}

/// A thread's part of one row along z of a plane: by its own row, then column.
type Cells = Vec<Vec<Reg>>;

struct Stream<'a> {
    code: &'a mut Code,
    pipeline: &'a Pipeline,
    flow: &'a Flow,
    needs: Needs<'a>,
    params: &'a PassParams,
    sums: &'a [Accumulator],
    guarded: bool,
    share: Share,
    /// The axes along which the front, and the thread's first cell, are known to be even.
    colours: [bool; 3],
    thread: Reg,
    lane: Reg,
    warp: Reg,
    /// The front at the top of the loop, and the thread's first y and x.
    first: [Reg; 3],
    /// The front's steps since the top of the loop.
    step: i64,

    /// Variables before this one, but for the front, do not change in the loop.
    first_inner: u32,
    before_loop: Vec<Stmt>,
    invariants: FxHashMap<Expr, Reg>,
    is_invariant: FxHashSet<VarId>,
    /// What this step has computed.
    computed: FxHashMap<Expr, Reg>,

    /// By plane, the newest row first.
    windows: Vec<VecDeque<Cells>>,
    /// Cells of other threads that this step has fetched, by plane, age, row and column.
    borrowed: FxHashMap<(usize, usize, i64, i64), Reg>,
    /// Where in a half of the shared memory each published row lies.
    shared: BTreeMap<(usize, usize, i64), i64>,
    /// The half that this step uses: a fast warp may publish while a slow one still reads.
    half: Reg,
    rings: Option<Rings>,
}

impl Stream<'_> {
    /// Returns the end of the shared memory used.
    fn emit(&mut self, shared_start: i64) -> i64 {
        let half_bytes = self.place_rows(self.needs.published_rows(self.share.rows));
        self.half = self.code.var(Expr::int(Ty::I32, shared_start));
        let (front, (own_start, own_end)) = (self.first[Z], self.params.own[Z]);
        let start = own_start + self.needs.schedule.fronts.0;
        self.code.set(front, if self.colours[Z] { start & -2 } else { start });

        let carried: Vec<Vec<Cells>> = (0..self.flow.planes.len())
            .map(|plane| {
                (1..self.needs.schedule.windows[plane]).map(|_| self.zeros(plane)).collect()
            })
            .collect();
        let ahead = self.needs.rows_ahead;
        let mut loaded = self.flow.inputs();
        loaded.retain(|&plane| !self.has_ring(plane));
        let pending: Vec<(usize, Vec<Cells>)> = loaded
            .into_iter()
            .map(|plane| (plane, (0..ahead).map(|_| self.zeros(plane)).collect()))
            .collect();
        let first_loads = self.capture(|stream| {
            for (plane, pending) in &pending {
                for (ahead, cells) in (0..).zip(pending) {
                    stream.load_row(*plane, ahead, Landing::Registers(cells));
                }
            }
            stream.fill_rings();
        });

        let steps = self.needs.steps_per_turn(self.colours);
        let body = self.capture(|stream| {
            stream.windows = carried.iter().map(|rows| rows.iter().cloned().collect()).collect();
            for step in 0..steps {
                stream.step = step;
                stream.advance(&pending, 2 * shared_start + half_bytes);
            }
            let moves: Vec<(Reg, Reg)> = (carried.iter().zip(&stream.windows))
                .flat_map(|(carried, window)| {
                    carried.iter().flatten().flatten().zip(window.iter().flatten().flatten())
                })
                .map(|(&to, &from)| (to, from))
                .collect();
            let copies: Vec<Reg> = moves.iter().map(|&(_, from)| stream.code.var(from)).collect();
            moves.iter().zip(copies).for_each(|(&(to, _), copy)| stream.code.set(to, copy));
            stream.code.set(front, front + steps);
            stream.turn_rings(steps);
        });
        let owns_lane = self.owns(X, 0);
        self.code.extend(&self.before_loop);
        self.code.extend(&first_loads);
        self.code
            .repeat(lt(front, own_end + self.needs.schedule.fronts.1), |code| code.extend(&body));
        self.drain_rings();
        self.drop_terms_unless(owns_lane);
        shared_start + 2 * half_bytes
    }

    /// Returns the bytes that they take.
    fn place_rows(&mut self, rows: BTreeSet<(usize, usize, i64)>) -> i64 {
        let Share { columns, warps, .. } = self.share;
        self.shared.clear();
        rows.into_iter().fold(0, |bytes, row| {
            self.shared.insert(row, bytes);
            bytes + warps * 32 * columns * i64::from(self.field(row.0).ty.bytes())
        })
    }

    /// Shows the rows that have a place to the other warps.
    fn publish(&mut self) {
        for row @ (plane, age, own) in Vec::from_iter(self.shared.keys().copied()) {
            let cells = self.row(plane, age)[own as usize].clone();
            for (addr, cells) in self.shared_vectors(row, 0, &cells) {
                self.code.push(store_cells(addr, cells, Space::Shared));
            }
        }
        self.code.push(Stmt::Simt(Simt::Barrier));
    }

    /// In a core tile, a lane's columns are all its own or none.
    fn drop_terms_unless(&mut self, owns_lane: Expr) {
        if !self.guarded {
            self.code.when(!owns_lane, |code| self.sums.iter().for_each(|sum| sum.clear(code)));
        }
    }

    /// Moves the front on by one row.
    fn advance(&mut self, pending: &[(usize, Vec<Cells>)], both_halves: i64) {
        self.computed.clear();
        self.borrowed.clear();
        for (window, &length) in self.windows.iter_mut().zip(&self.needs.schedule.windows) {
            window.push_front(Cells::new());
            window.truncate(length as usize);
        }
        for (plane, pending) in pending {
            let cells = &pending[self.step as usize % pending.len()];
            self.windows[*plane][0] = cells
                .iter()
                .map(|row| row.iter().map(|&cell| self.code.var(cell)).collect())
                .collect();
            if self.pipeline.dims > 1 {
                self.load_row(*plane, pending.len() as i64, Landing::Registers(cells));
            }
        }
        self.advance_rings();
        if !self.shared.is_empty() {
            self.code.set(self.half, Expr::int(Ty::I32, both_halves) - self.half);
            self.publish();
        } else if self.share.warps > 1 {
            // Warps that keep in step find each other's rows in the cache.
            self.code.push(Stmt::Simt(Simt::Barrier));
        }
        for (number, stage) in self.flow.live_stages() {
            self.run_stage(stage, self.needs.schedule.stage_lags[number]);
        }
        self.flow.outputs.iter().for_each(|&plane| self.store_row(plane));
        self.save_rows();
    }

    /// A plane's cell, with z relative to the front, and y and x to the thread's first.
    fn cell(&mut self, plane: usize, [z, row, column]: [i64; 3]) -> Reg {
        let Share { columns, rows, .. } = self.share;
        let (age, ty) = ((-z - self.needs.schedule.lags[plane]) as usize, self.field(plane).ty);
        let (lanes_away, warps_away) = (column.div_euclid(columns), row.div_euclid(rows));
        if lanes_away == 0 && warps_away == 0 {
            return self.row(plane, age)[row as usize][column as usize];
        }
        if !self.borrowed.contains_key(&(plane, age, row, column)) {
            if self.flow.rereads(plane) {
                let cells = self.reread(plane, [z, row, column]).into_iter();
                self.borrowed.extend(cells.map(|(at, cell)| ((plane, age, row, at), cell)));
            } else if lanes_away != 0 {
                let own = self.cell(plane, [z, row, column.rem_euclid(columns)]).get();
                let mode = if lanes_away < 0 { ShuffleMode::Up } else { ShuffleMode::Down };
                let theirs = self.code.shuffle(own, mode, lanes_away.unsigned_abs() as u32);
                self.borrowed.insert((plane, age, row, column), theirs);
            } else {
                let cells: Vec<Reg> = (0..columns).map(|_| self.code.unset(ty)).collect();
                for (addr, cells) in
                    self.shared_vectors((plane, age, row.rem_euclid(rows)), warps_away, &cells)
                {
                    self.code.push(load_cells(cells, addr, Space::Shared));
                }
                self.borrowed.extend(
                    (0..).zip(cells).map(|(column, cell)| ((plane, age, row, column), cell)),
                );
            }
        }
        self.borrowed[&(plane, age, row, column)]
    }

    /// The address of each vector of a published row, in the warp that many away. Lanes lie side
    /// by side, so no two use one bank.
    fn shared_vectors<'c>(
        &mut self,
        row: (usize, usize, i64),
        warps_away: i64,
        cells: &'c [Reg],
    ) -> Vec<(Expr, &'c [Reg])> {
        let (size, width) =
            (i64::from(cells[0].ty.bytes()), widest_vector(cells[0].ty, self.share.columns));
        let warp = min(max(self.warp + warps_away, 0), self.share.warps - 1);
        let place =
            self.value(warp * (32 * self.share.columns * size) + self.lane * (width * size));
        let place = self.value((self.half + place).cast(Ty::U32));
        let vector = |(number, cells): (i64, _)| {
            (place.clone() + (self.shared[&row] + number * 32 * width * size), cells)
        };
        (0..).zip(cells.chunks(width as usize)).map(vector).collect()
    }

    /// A core tile does not reach the edge.
    fn on_grid(&mut self, dim: usize, coordinate: Expr) -> Expr {
        match self.pipeline.periods[dim] {
            Some(_) if self.guarded => self.value(self.pipeline.wrapped(dim, coordinate)),
            _ => coordinate,
        }
    }

    fn coordinate(&self, dim: usize, at: i64) -> Expr {
        self.first[dim] + if dim == Z { at + self.step } else { at }
    }

    fn owns(&mut self, dim: usize, at: i64) -> Expr {
        if !self.pipeline.spans(dim) {
            return Expr::bool(true);
        }
        let (start, end) = self.params.own[dim];
        let length = self.value((end - start).cast(Ty::U32));
        let first = self.value(self.first[dim] - start);
        self.value(lt((first + if dim == Z { at + self.step } else { at }).cast(Ty::U32), length))
    }

    fn inside(&mut self, cells: &IndexBox, at: [i64; 3]) -> Expr {
        let tests = self.inside_along(cells, at);
        self.conjunction(tests)
    }

    /// A test for each axis.
    fn inside_along(&mut self, cells: &IndexBox, at: [i64; 3]) -> Vec<Expr> {
        let dims = [X, Y, Z].into_iter().filter(|&dim| self.pipeline.spans(dim));
        let tests = dims.map(|dim| {
            let coordinate = self.on_grid(dim, self.coordinate(dim, at[dim]));
            self.value(ge(coordinate.clone(), cells[dim].start) & lt(coordinate, cells[dim].end))
        });
        tests.collect()
    }

    /// Joins the tests that do not change in the loop first, so that this happens before it.
    fn conjunction(&mut self, mut tests: Vec<Expr>) -> Expr {
        tests.retain(|test| *test != Expr::bool(true));
        let (fixed, moving): (Vec<_>, Vec<_>) = tests.into_iter().partition(|it| self.stays(it));
        let [fixed, moving] =
            [fixed, moving].map(|tests| tests.into_iter().reduce(|a, b| self.value(a & b)));
        let both = fixed.into_iter().chain(moving).reduce(|a, b| self.value(a & b));
        both.unwrap_or(Expr::bool(true))
    }

    fn stays(&self, expr: &Expr) -> bool {
        let changes = |var: &VarId| {
            *var == self.first[Z].var
                || (var.0 >= self.first_inner && !self.is_invariant.contains(var))
        };
        !self.pipeline.is_flat
            && !expr.any(&|node| matches!(node, Expr::Var(var, _) if changes(var)))
    }

    /// Computes something once: before the loop if it can, else in this step.
    fn value(&mut self, expr: Expr) -> Expr {
        if let Some(known) = self.invariants.get(&expr).or_else(|| self.computed.get(&expr)) {
            return known.get();
        }
        let reg = self.code.unset(expr.ty());
        if self.stays(&expr) {
            self.before_loop.push(Stmt::Assign(reg.var, expr.clone()));
            self.is_invariant.insert(reg.var);
            self.invariants.insert(expr, reg);
        } else {
            self.code.set(reg, expr.clone());
            self.computed.insert(expr, reg);
        }
        reg.get()
    }

    fn capture(&mut self, build: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let outer = self.code.take();
        build(self);
        let inner = self.code.take();
        self.code.extend(&outer);
        inner
    }

    fn field(&self, plane: usize) -> &Field {
        &self.pipeline.fields[self.flow.planes[plane].field]
    }

    fn zeros(&mut self, plane: usize) -> Cells {
        let zero = Expr::int(self.field(plane).ty, 0);
        (0..self.share.rows)
            .map(|_| (0..self.share.columns).map(|_| self.code.var(zero.clone())).collect())
            .collect()
    }
}
