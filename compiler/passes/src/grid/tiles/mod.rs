//! Has a kernel read its arrays where it read tiles of them in shared memory.
//!
//! Before: `s[t + 1] = a[i]; if t == 0 { s[0] = a[i - 1] }; barrier; b[i] = s[t]`
//! After:  `b[i] = a[i - 1]`
//!
//! With the block's size known, each thread's stores to the tiles are listed cell by cell. A read
//! is then traced back, for every thread, to the load that filled its cell. If one expression in
//! the thread's place in the whole grid gives all those values, it takes the read's place. The
//! threads no longer meet, and the runtime makes tiles of its own across kernels and time steps.
//!
//! Needs the subscripts of tiles to depend on the thread alone, and the tiles to be filled from
//! arrays that the kernel does not write, or from each other. They may be used in one loop.

mod facts;
mod history;
mod ordering;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::slice::from_ref;

use halocline_ir::{
    Builtin, CmpOp, Expr, Frame, LocalId, Span, Stmt, Ty, Value, VarId, free_exits, walk,
};

use super::forms::Forms;
use super::values::{self, IsSteady, changing, is_closed, simplify, with};
use super::{Grid, base_and_bytes, builtin, declares_shared, threads_meet};
use crate::analysis::poly::Poly;
use crate::flow::{self, Vars};
use history::{Class, Fill, Histories, March, Source};

/// A stencil's read has a few kinds of thread: the inner ones, and those at each face and corner.
const MOST_CLASSES: usize = 128;

/// A thread's place in its block.
type Thread = [i64; 3];
/// A byte of a tile.
type Cell = (LocalId, i64);

/// Gives what the host has to test. On failure, `body` is of no further use.
pub fn dissolve(
    grid: &Grid,
    body: &mut Vec<Stmt>,
    frame: &mut Frame,
    is_steady: IsSteady,
) -> Option<Vec<Expr>> {
    let [x, y, z] = grid.threads.each_ref().map(|size| Some(size.as_const()?.as_i64()));
    let size = [x?, y?, z?];
    let place = |number| [number % size[0], number / size[0] % size[1], number / size[0] / size[1]];
    let threads = Vec::from_iter((0..size.iter().product()).map(place));
    simplify(body, frame, is_steady);
    values::unroll_loops_over_locals(body, frame, &|count| {
        let counts = threads.iter().map(|thread| for_thread(grid, count, *thread));
        counts.collect::<Option<Vec<_>>>()?.into_iter().max_by_key(|it| it.as_i64())
    });
    simplify(body, frame, is_steady);

    let mut tiles = BTreeSet::new();
    walk(body, &mut |stmt| {
        tiles.extend(
            declares_shared(stmt).then(|| flow::locals(from_ref(stmt))).into_iter().flatten(),
        )
    });
    // The arrays whose size the launch gives are all one.
    let of_launch = flow::any_stmt(body, &|stmt| builtin(stmt) == Some(Builtin::SharedOfLaunch));
    (!tiles.is_empty() && (!of_launch || tiles.len() == 1)).then_some(())?;
    flow::retain(body, &|stmt| !declares_shared(stmt));
    let conditions = ordering::without_barriers(grid, size, body)?;
    (!threads_meet(body)).then_some(())?;

    let cell = [(); 3].map(|()| frame.new_var("", Ty::I64));
    let room =
        |tile: &LocalId| Some((*tile, frame.locals[tile.index()].bytes.constant()?.as_i64()));
    let mut tracer = Tracer {
        grid,
        size,
        threads: &threads,
        tiles: &tiles,
        room: tiles.iter().filter(|_| !of_launch).filter_map(room).collect(),
        changing: changing(body),
        is_steady,
        histories: Histories::new(
            grid,
            size,
            cell,
            Forms::knowing(&grid.naturals(body) | &cell.into()),
        ),
        ty: HashMap::new(),
        paths: HashMap::new(),
        has_left_loop: false,
    };
    // A read in a loop may find what a later statement has stored, so all stores are listed first.
    tracer.body(body, &[], false, &mut 0)?;
    tracer.has_left_loop = false;
    tracer.body(body, &[], true, &mut 0)?;
    flow::retain(
        body,
        &|stmt| !matches!(stmt, Stmt::Store { addr, .. } if tracer.tile(addr).is_some()),
    );
    simplify(body, frame, is_steady);
    flow::locals(body)
        .is_disjoint(&tiles)
        .then(|| [conditions, tracer.histories.conditions].concat())
}

fn for_thread(grid: &Grid, expr: &Expr, thread: Thread) -> Option<Value> {
    expr.eval(&|leaf| {
        let axis = grid.thread.iter().position(|var| *leaf == Expr::Var(*var, Ty::I64))?;
        Some(Value::int(Ty::I64, thread[axis]))
    })
}

struct Tracer<'a> {
    grid: &'a Grid,
    size: Thread,
    threads: &'a [Thread],
    tiles: &'a BTreeSet<LocalId>,
    /// The bytes of those whose size is known. A cell beyond shows a wrong guess at the block's size.
    room: HashMap<LocalId, i64>,
    changing: Vars,
    is_steady: IsSteady<'a>,
    histories: Histories<'a>,
    /// The one type of each tile's cells.
    ty: HashMap<LocalId, Ty>,
    /// Each condition as every thread sees it, by its number among the histories' expressions.
    paths: HashMap<Expr, Vec<usize>>,
    has_left_loop: bool,
}

impl Tracer<'_> {
    fn tile(&self, address: &Expr) -> Option<LocalId> {
        let Expr::Local(local) = base_and_bytes(address).0 else { return None };
        self.tiles.get(local).copied()
    }

    fn uses_tiles(&self, body: &[Stmt]) -> bool {
        !flow::locals(body).is_disjoint(self.tiles)
    }

    fn is_closed(&self, expr: &Expr) -> bool {
        is_closed(expr, &self.changing, self.is_steady)
    }

    /// Lists the stores, or else `replaces` the reads. `path` holds the conditions that lead here,
    /// and `order` counts the statements.
    fn body(
        &mut self,
        body: &mut [Stmt],
        path: &[Expr],
        replaces: bool,
        order: &mut usize,
    ) -> Option<()> {
        let mut may_have_left = false;
        for stmt in body {
            *order += 1;
            let uses_tiles = self.uses_tiles(from_ref(stmt));
            (!uses_tiles || !may_have_left && !self.has_left_loop).then_some(())?;
            may_have_left |= !free_exits(from_ref(stmt)).is_empty();
            if !uses_tiles {
                continue;
            }
            if let Stmt::Store { addr, value, .. } = stmt
                && self.tile(addr).is_some()
            {
                if !replaces {
                    self.list(addr, value, path, *order)?;
                }
                continue;
            }
            for expr in stmt.exprs_mut().into_iter().filter(|_| replaces) {
                self.replace_reads(expr, path, *order)?;
            }
            match stmt {
                Stmt::If { cond, then, otherwise } => {
                    for (arm, cond) in [(then, cond.clone()), (otherwise, !cond.clone())] {
                        self.body(arm, &[path, &[cond]].concat(), replaces, order)?;
                    }
                }
                Stmt::For(counted) => {
                    let is_uniform = is_closed(
                        &counted.count,
                        &self.grid.varying(&counted.body),
                        values::NO_LOADS,
                    );
                    let march =
                        March { index: counted.index, count: counted.count.clone(), start: *order };
                    (is_uniform && self.is_closed(&march.count)).then_some(())?;
                    (self.histories.march.get_or_insert(march).index == counted.index)
                        .then_some(())?;
                    free_exits(&counted.body).is_empty().then_some(())?;
                    self.body(&mut counted.body, path, replaces, order)?;
                    self.has_left_loop = true;
                }
                Stmt::Block { body, .. } => self.body(body, path, replaces, order)?,
                Stmt::Loop { .. } => return None,
                _ => {}
            }
        }
        Some(())
    }

    /// `expr` for one thread, in terms of that thread's place in the whole grid.
    fn as_seen_by(&mut self, expr: &Expr, thread: Thread) -> Option<usize> {
        let values: [(VarId, Expr); 3] =
            [0, 1, 2].map(|axis| (self.grid.thread[axis], Expr::i64(thread[axis])));
        let forms: &mut Forms = &mut self.histories.forms;
        forms.multiples = Vec::from_iter((0..3).map(|axis| {
            let start = &Poly::from(forms.var(self.histories.cell[axis]))
                - &Poly::from(i128::from(thread[axis]));
            (forms.var(self.grid.block[axis]), self.size[axis].into(), start)
        }));
        let seen = forms.normal(&with(expr, &values));
        forms.multiples.clear();
        flow::reads(&seen).is_disjoint(&self.grid.block.into()).then(|| self.histories.number(seen))
    }

    /// The same for a condition, and each thread.
    fn path(&mut self, cond: &Expr) -> Option<Vec<usize>> {
        if !self.paths.contains_key(cond) {
            let seen = self.threads.iter().map(|thread| self.as_seen_by(cond, *thread));
            let seen = seen.collect::<Option<_>>()?;
            self.paths.insert(cond.clone(), seen);
        }
        self.paths.get(cond).cloned()
    }

    fn cell(&mut self, address: &Expr, ty: Ty, thread: Thread) -> Option<Cell> {
        let (tile, bytes) = (self.tile(address)?, base_and_bytes(address).1);
        let bytes = for_thread(self.grid, &bytes, thread)?.as_i64();
        let is_whole =
            *self.ty.entry(tile).or_insert(ty) == ty && bytes % i64::from(ty.bytes()) == 0;
        let is_inside = self.room.get(&tile).is_none_or(|room| (0..*room).contains(&bytes));
        (is_whole && is_inside).then_some((tile, bytes))
    }

    fn list(&mut self, address: &Expr, value: &Expr, path: &[Expr], order: usize) -> Option<()> {
        let guard = all(path);
        self.is_closed(&guard).then_some(())?;
        for (&thread, guard) in self.threads.iter().zip(self.path(&guard)?) {
            if self.histories.is_never(guard) {
                continue;
            }
            let cell = self.cell(address, value.ty(), thread)?;
            let source = match value {
                Expr::Load { addr, ty, .. } if self.tile(addr).is_some() => {
                    let (tile, bytes) = self.cell(addr, *ty, thread)?;
                    Source::Cell(tile, bytes - cell.1)
                }
                _ if self.is_closed(value) => Source::Value(self.as_seen_by(value, thread)?),
                _ => return None,
            };
            self.histories.fills.entry(cell).or_default().push(Fill {
                order,
                thread,
                guard,
                source,
            });
        }
        Some(())
    }

    fn replace_reads(&mut self, expr: &mut Expr, path: &[Expr], order: usize) -> Option<()> {
        match expr {
            Expr::Load { ty, addr, at, .. } if self.tile(addr).is_some() => {
                *expr = self.traced(addr, *ty, at, path, order)?
            }
            Expr::Select(cond, a, b) => {
                self.replace_reads(cond, path, order)?;
                for (arm, cond) in [(a, (**cond).clone()), (b, !(**cond).clone())] {
                    self.replace_reads(arm, &[path, &[cond]].concat(), order)?;
                }
            }
            _ => expr.operands_mut().try_for_each(|it| self.replace_reads(it, path, order))?,
        }
        Some(())
    }

    fn traced(
        &mut self,
        address: &Expr,
        ty: Ty,
        at: &Span,
        path: &[Expr],
        order: usize,
    ) -> Option<Expr> {
        // To know less of when a read happens is safe.
        let known = Vec::from_iter(
            path.iter().filter(|it| !it.reads_memory() && self.is_closed(it)).cloned(),
        );
        let (mut classes, mut cells) = (Vec::<Class>::new(), HashSet::new());
        for (&thread, path) in self.threads.iter().zip(self.path(&all(&known))?) {
            if self.histories.is_never(path) {
                continue;
            }
            let cell = self.cell(address, ty, thread)?;
            // Threads that read the same cell, as in a product of matrices, gain by their tile.
            cells.insert(cell).then_some(())?;
            let class = self.histories.class(cell, thread, path)?;
            match classes.iter_mut().find(|it| it.is_like(&class)) {
                Some(known) => known.admit(thread),
                None => classes.push(class),
            }
            (classes.len() <= MOST_CLASSES).then_some(())?;
        }
        let value = self.histories.common_value(&classes, order, ty)?;
        let place = |axis: usize| {
            let [block, thread] =
                [self.grid.block, self.grid.thread].map(|it| Expr::Var(it[axis], Ty::I64));
            (self.histories.cell[axis], block * self.size[axis] + thread)
        };
        let mut value = with(&value, &[0, 1, 2].map(place));
        value.rewrite(&mut |node| match node {
            Expr::Load { at: own, .. } => *own = at.clone(),
            // Its subscripts are sums of 64 bits, in which a huge number does not subtract.
            Expr::Var(_, Ty::U32) => {
                let half = Expr::int(Ty::U32, i32::MAX.into());
                self.histories.require(node.clone().compare(CmpOp::Le, half));
            }
            _ => {}
        });
        Some(value)
    }
}

/// Each is worked out only where those before it hold.
fn all(conditions: &[Expr]) -> Expr {
    let and = |rest, cond: &Expr| cond.clone().select(rest, Expr::bool(false));
    conditions.iter().rfold(Expr::bool(true), and)
}
