//! Turns an explicit kernel, which is the code of one thread, into loops over its grid.
//!
//! Before: `region { grid(n, 256); i = block * 256 + thread; if i < m { a[i] = 0 } }`
//! After:  `region { for i in 0..min(256 * n, m) independent { a[i] = 0 } }`
//!
//! Threads that never meet become a plain nest, which is split and fused like any other. Threads
//! that share memory or wait for each other stay together in one iteration for each block.
//!
//! A kernel that was tuned for a GPU hides its nest. Where undoing the tuning rests on something
//! that only a launch knows, such as the block's size or that two arrays are apart, the host tests
//! that, and otherwise runs the kernel as it was written.
//!
//! Needs every routine to be inlined.

mod blocks;
mod forms;
mod ghosts;
mod marching;
mod nest;
mod strides;
mod tiles;
mod totals;
mod trees;
mod untune;
mod values;
mod widths;

pub use blocks::in_phases;
pub use values::propagate;

use std::collections::BTreeSet;

use halocline_ir::{
    AtomicOp, Builtin, Construct, Diagnostic, Expr, For, Frame, LocalId, LoopInfo, Privates,
    Region, Schedule, Space, Span, Stmt, ThreadIndex, Ty, VarId, walk, walk_mut,
};

use crate::flow::{self, Vars};
use crate::follow_rows::follow;
use crate::plain_atomics::OPERATIONS;
use crate::report::{Remark, Topic};
use crate::scalarise::scalarise_body;
use values::{NO_LOADS, is_closed, simplify};

/// All are `I64`, along x, y and z.
#[derive(Clone)]
struct Grid {
    blocks: [Expr; 3],
    threads: [Expr; 3],
    shared_bytes: Expr,
    /// The variables that place a thread.
    block: [VarId; 3],
    thread: [VarId; 3],
    at: Span,
}

/// A loop over threads or blocks.
struct Level {
    name: String,
    index: VarId,
    count: Expr,
    schedule: Schedule,
}

pub fn builtin(stmt: &Stmt) -> Option<Builtin> {
    if let Stmt::Call { symbol, .. } = stmt { Builtin::of(symbol) } else { None }
}

fn threads_meet(body: &[Stmt]) -> bool {
    flow::any_stmt(body, &|stmt| builtin(stmt).is_some())
}

fn declares_shared(stmt: &Stmt) -> bool {
    matches!(builtin(stmt), Some(Builtin::Shared | Builtin::SharedOfLaunch))
}

pub fn unfold_grids(
    construct: &mut Construct,
    remarks: &mut Vec<Remark>,
) -> Result<(), Diagnostic> {
    let is_grid = |stmt: &Stmt| builtin(stmt) == Some(Builtin::Grid);
    for stmt in std::mem::take(&mut construct.body) {
        match stmt {
            Stmt::Region(region) if let Some(start) = region.body.iter().position(is_grid) => {
                construct.body.extend(unfold(*region, start, &mut construct.frame, remarks)?)
            }
            other => construct.body.push(other),
        }
    }
    let mut stray = None;
    walk(&construct.body, &mut |stmt| stray = stray.or(builtin(stmt).map(|_| stmt)));
    match stray {
        Some(Stmt::Call { at, .. }) => {
            Err(Diagnostic::error("only the threads of an explicit kernel can do this")
                .at(at, "")
                .at(&construct.at, "reached from this directive"))
        }
        _ => Ok(()),
    }
}

/// Gives the host's code for a region whose statement number `start` names the grid.
fn unfold(
    mut region: Region,
    start: usize,
    frame: &mut Frame,
    remarks: &mut Vec<Remark>,
) -> Result<Vec<Stmt>, Diagnostic> {
    let mut body = region.body.split_off(start);
    let sizes = body.remove(0);
    let sizes = sizes.exprs().into_iter().map(|size| pinned(size, frame, &mut region.body));
    let grid = Grid::new(sizes.collect(), region.at.clone(), frame);
    region.privates = Privates::default();
    // The host can test only what it can work out.
    let is_scalar = |stmt: &Stmt| matches!(stmt, Stmt::Assign(..));
    let host_can_test = region.body.iter().all(is_scalar) && !flow::touches_memory(&region.body);
    let mut code = if host_can_test { std::mem::take(&mut region.body) } else { Vec::new() };

    walk_mut(&mut body, &mut |stmt| grid.answer_index(stmt, frame));
    if host_can_test {
        scalarise_body(&mut body, frame, &[]);
    }
    start_afresh(&mut body, frame);
    simplify(&mut body, frame, NO_LOADS);
    if host_can_test {
        code.extend(fetch_members(&mut body, frame)?);
    }
    marching::solve(&mut body, frame, NO_LOADS);
    drop_unused_shared(&mut body);
    code.extend(match host_can_test {
        true => launch(&grid, body, &region, frame, remarks),
        false => as_written(&grid, body, &region, frame, remarks),
    });
    Ok(code)
}

/// The host's code for a launch whose sizes and arguments it knows.
fn launch(
    grid: &Grid,
    mut body: Vec<Stmt>,
    region: &Region,
    frame: &mut Frame,
    remarks: &mut Vec<Remark>,
) -> Vec<Stmt> {
    // A launch through a pointer is a choice between kernels, which the host can make.
    let varying = grid.varying(&body);
    if let [Stmt::If { cond, then, otherwise }] = &mut body[..]
        && !otherwise.is_empty()
        && is_closed(cond, &varying, NO_LOADS)
    {
        for arm in [then, otherwise] {
            *arm = launch(grid, std::mem::take(arm), region, frame, remarks);
        }
        return body;
    }
    let Some(untuned) = untune::untune(grid, &body, region, frame) else {
        return as_written(grid, body, region, frame, remarks);
    };
    remarks.push(Remark::new(&grid.at, Topic::Parallel, untuned.describe()));
    // The report is of the version that is meant to run, and leaves out a region with no place.
    let region = Region { at: Span::default(), ..region.clone() };
    let fallback = as_written(grid, body, &region, frame, &mut Vec::new());
    untuned.or_else(fallback, frame)
}

fn as_written(
    grid: &Grid,
    mut body: Vec<Stmt>,
    region: &Region,
    frame: &mut Frame,
    remarks: &mut Vec<Remark>,
) -> Vec<Stmt> {
    let (mut region, is_fence) = (region.clone(), |it: &Stmt| builtin(it) == Some(Builtin::Fence));
    let has_fence = flow::any_stmt(&body, &is_fence);
    flow::retain(&mut body, &|stmt| !is_fence(stmt));
    if threads_meet(&body) {
        let why = "its threads share memory or wait for each other, so it runs block by block";
        remarks.push(Remark::new(&grid.at, Topic::Sequential, why));
        region.body.extend(blocks::by_blocks(grid, body, frame));
    } else {
        region.body.extend(nest::Nest::new(grid, body, frame).into_loops(frame));
    }
    // Threads that run one after the other need no fence.
    if has_fence {
        let why = "it has a memory fence, so threads that may pass each other values run in order";
        remarks.push(Remark::new(&grid.at, Topic::Sequential, why));
        flow::each_loop_mut(&mut region.body, |counted| match counted.info.schedule {
            Schedule::Independent => counted.info.schedule = Schedule::Auto,
            Schedule::Threads => counted.info.schedule = Schedule::Seq,
            _ => {}
        });
    }
    vec![Stmt::Region(region.into())]
}

/// Has the host read the members of the structs that a kernel takes by value. They then are
/// arguments like the others, which bounds and the host's tests can use.
fn fetch_members(body: &mut Vec<Stmt>, frame: &mut Frame) -> Result<Vec<Stmt>, Diagnostic> {
    let set = flow::assigned(body);
    let is_member = |value: &Expr| {
        let Expr::Load { addr, space: Space::ReadOnly, .. } = value else { return false };
        let (base, bytes) = base_and_bytes(addr);
        matches!(base, Expr::Var(var, _) if !set.contains(var)) && bytes.as_const().is_some()
    };
    let mut loads = Vec::new();
    for stmt in body.iter_mut() {
        if let Stmt::Assign(_, value) = stmt
            && is_member(value)
        {
            let fetched = frame.new_var("", value.ty());
            loads.push(Stmt::Assign(fetched, std::mem::replace(value, frame.read(fetched))));
        }
    }
    if loads.is_empty() {
        return Ok(loads);
    }
    let lookups = follow(&mut loads, frame)?;
    body.splice(..0, loads);
    simplify(body, frame, NO_LOADS);
    Ok(lookups)
}

/// Shared memory that nothing uses does not keep a block's threads together.
fn drop_unused_shared(body: &mut Vec<Stmt>) {
    let mut rest = body.clone();
    flow::retain(&mut rest, &|stmt| !declares_shared(stmt));
    let used = flow::locals(&rest);
    flow::retain(body, &|stmt| {
        !declares_shared(stmt) || !flow::locals(std::slice::from_ref(stmt)).is_disjoint(&used)
    });
}

/// What a thread reads before setting it must not look as if it came from another thread.
fn start_afresh(body: &mut Vec<Stmt>, frame: &Frame) {
    let unset = flow::carried(body).into_iter();
    let unset = Vec::from_iter(unset.map(|var| Stmt::Assign(var, Expr::int(frame.ty(var), 0))));
    body.splice(..0, unset);
}

/// An `I64` that keeps its value.
pub fn pinned(value: &Expr, frame: &mut Frame, code: &mut Vec<Stmt>) -> Expr {
    let value = value.clone().cast(Ty::I64);
    value.constant().map(Expr::from).unwrap_or_else(|| {
        let var = frame.new_var("", Ty::I64);
        code.push(Stmt::Assign(var, value));
        frame.read(var)
    })
}

impl Grid {
    /// `sizes` are the arguments of [`Builtin::Grid`].
    fn new(sizes: Vec<Expr>, at: Span, frame: &mut Frame) -> Grid {
        Grid {
            blocks: [0, 1, 2].map(|axis| sizes[axis].clone()),
            threads: [3, 4, 5].map(|axis| sizes[axis].clone()),
            shared_bytes: sizes[6].clone(),
            block: [(); 3].map(|()| frame.new_var("", Ty::I64)),
            thread: [(); 3].map(|()| frame.new_var("", Ty::I64)),
            at,
        }
    }

    fn answer_index(&self, stmt: &mut Stmt, frame: &Frame) {
        let Some(Builtin::Index(index, axis)) = builtin(stmt) else { return };
        let value = match (index, usize::from(axis)) {
            (ThreadIndex::Thread, axis) => frame.read(self.thread[axis]),
            (ThreadIndex::Block, axis) => frame.read(self.block[axis]),
            (ThreadIndex::BlockSize, axis) => self.threads[axis].clone(),
            (ThreadIndex::GridSize, axis) => self.blocks[axis].clone(),
        };
        *stmt = match stmt.assigned() {
            [result] => Stmt::Assign(*result, value.cast(frame.ty(*result))),
            _ => Stmt::when(Expr::bool(false), Vec::new()),
        };
    }

    /// The variables that may differ between the threads of the grid, or as one runs `body`.
    fn varying(&self, body: &[Stmt]) -> Vars {
        flow::assigned(body).into_iter().chain(self.block).chain(self.thread).collect()
    }

    /// The variables that are never negative while a thread runs `body`.
    fn naturals(&self, body: &[Stmt]) -> Vars {
        let sizes = self.blocks.iter().chain(&self.threads).flat_map(flow::reads);
        let indices = flow::loops(body).into_iter().map(|it| it.index);
        sizes.chain(indices).chain(self.block).chain(self.thread).collect()
    }

    fn counted(
        &self,
        name: &str,
        (index, count): (VarId, Expr),
        schedule: Schedule,
        body: Vec<Stmt>,
    ) -> For {
        For {
            index,
            count,
            body,
            info: LoopInfo {
                name: name.into(),
                at: self.at.clone(),
                schedule,
                ..LoopInfo::default()
            },
        }
    }

    /// Puts `body` in `loops`, the innermost first.
    fn nest(&self, loops: Vec<Level>, mut body: Vec<Stmt>) -> Vec<Stmt> {
        let mut locals = Vec::from_iter(free_locals(&body));
        for Level { name, index, count, schedule } in loops {
            let mut counted = self.counted(&name, (index, count), schedule, body);
            counted.info.privates.locals = std::mem::take(&mut locals);
            body = vec![Stmt::For(counted.into())];
        }
        body
    }
}

impl Level {
    /// The loop over the `counts` along which nothing tells threads apart. Those are nearly always 1,
    /// and as a parallel loop they would seem to race.
    fn of_copies(counts: Vec<Expr>, schedule: Schedule, frame: &mut Frame) -> Option<Level> {
        let count = counts.into_iter().filter(|it| *it != Expr::i64(1)).reduce(|a, b| a * b)?;
        let index = frame.new_var("", Ty::I64);
        Some(Level { name: "threads that do the same".into(), index, count, schedule })
    }
}

/// Whether it stores to the device's memory at a place that owes nothing to what a thread has found.
fn writes_known_cells(body: &[Stmt]) -> bool {
    let found = flow::assigned(body);
    flow::any_stmt(body, &|stmt| match stmt {
        Stmt::Store { addr, .. } => {
            !addr.any(&|it| matches!(it, Expr::Local(_))) && flow::reads(addr).is_disjoint(&found)
        }
        _ => false,
    })
}

pub fn answer_atomic(stmt: &mut Stmt) {
    let (builtin, Stmt::Call { args, result, at, .. }) = (builtin(stmt), &*stmt) else { return };
    let op = match (builtin, &args[..]) {
        (Some(Builtin::Atomic(op)), [_, _]) => {
            OPERATIONS.into_iter().find(|it| Some(it.0) == op).map_or(AtomicOp::Exchange, |it| it.1)
        }
        (Some(Builtin::CompareExchange), [_, _, expected]) => {
            AtomicOp::CompareExchange(expected.clone())
        }
        _ => return,
    };
    *stmt = Stmt::Atomic {
        op,
        addr: args[0].clone(),
        value: args[1].clone(),
        old: *result,
        at: at.clone(),
    };
}

/// The locals of `body` that no loop in it owns.
fn free_locals(body: &[Stmt]) -> BTreeSet<LocalId> {
    let owned =
        flow::loops(body).into_iter().flat_map(|it| it.info.privates.locals.clone()).collect();
    &flow::locals(body) - &owned
}

/// An address as the pointer that it starts from, and the bytes after that.
fn base_and_bytes(address: &Expr) -> (&Expr, Expr) {
    match address {
        Expr::Offset(base, more) => {
            let (base, bytes) = base_and_bytes(base);
            (base, (bytes + (**more).clone()).folded())
        }
        _ => (address, Expr::i64(0)),
    }
}

/// The address of each load, store and atomic of a statement itself, and whether it writes.
fn own_accesses(stmt: &Stmt) -> Vec<(&Expr, bool)> {
    let mut found = Vec::new();
    for expr in stmt.exprs() {
        expr.walk(&mut |node| {
            if let Expr::Load { addr, .. } = node {
                found.push((&**addr, false));
            }
        });
    }
    if let Stmt::Store { addr, .. } | Stmt::Atomic { addr, .. } = stmt {
        found.push((addr, true));
    }
    found
}
