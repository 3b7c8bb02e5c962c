//! A grid whose threads work together, as one iteration for each block.
//!
//! Before: `s[t] = a[i]; barrier; b[i] = s[t + 1]`
//! After:  `for block { for t { s[t] = a[i] }; for t { b[i] = s[t + 1] } }`
//!
//! The code between two meetings is a *phase*: a loop over the threads. A variable that outlives
//! its phase gets a cell for each thread. A thread that jumps out of a phase *waits*, skipping the
//! phases that follow, until the block that it left has ended.

use std::collections::BTreeMap;

use halocline_ir::{
    BinOp, Builtin, CmpOp, Expr, Frame, Label, LocalId, Schedule, ShuffleMode, Span, Stmt, Ty,
    VarId, free_exits, walk, walk_mut,
};

use super::{Grid, Level, builtin, declares_shared, free_locals, pinned, writes_known_cells};
use crate::flow::{self, Vars};
use crate::prune::prune;

const WARP: i64 = 32;

struct Phases<'a> {
    grid: &'a Grid,
    frame: &'a mut Frame,
    /// How many threads a block has, and the number of the one in hand.
    count: Expr,
    number: VarId,
    /// One more than the label that the thread waits for, or 0.
    waiting: VarId,
    has_waits: bool,
    /// Those that differ between the threads of a block.
    varying: Vars,
    /// The phase in hand: what every thread does first, and what those do that are not waiting.
    first: Vec<Stmt>,
    run: Vec<Stmt>,
    out: Vec<Stmt>,
}

fn meets(stmt: &Stmt) -> bool {
    flow::any_stmt(std::slice::from_ref(stmt), &|it| builtin(it).is_some())
}

pub fn by_blocks(grid: &Grid, mut body: Vec<Stmt>, frame: &mut Frame) -> Vec<Stmt> {
    let (mut code, product) =
        (Vec::new(), |[x, y, z]: &[Expr; 3]| x.clone() * y.clone() * z.clone());
    let count = pinned(&product(&grid.threads), frame, &mut code);
    share(grid, &mut body, frame);
    prune(&mut body, &Vars::new(), &[]);
    let reads = flow::exposed(&body);
    let body = cut(grid, count, body, &Vars::new(), frame);

    let (mut loops, mut copies) = (Vec::new(), Vec::new());
    let level = |name, index, count| Level { name, index, count, schedule: Schedule::Independent };
    for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
        let (block, count) = (grid.block[axis], grid.blocks[axis].clone());
        match reads.contains(&block) {
            true => loops.push(level(format!("block {name}"), block, count)),
            false => copies.push(count),
        }
    }
    // One loop is needed in any case, to own the shared arrays.
    if loops.is_empty() {
        let count = if writes_known_cells(&body) { Expr::i64(1) } else { product(&grid.blocks) };
        copies.retain(|_| count == Expr::i64(1));
        loops.push(level("block".into(), frame.new_var("", Ty::I64), count));
    }
    loops.extend(Level::of_copies(copies, Schedule::Seq, frame));
    code.extend(grid.nest(loops, body));
    code
}

/// The phases of `count` threads in a row, whose numbers `body` reads from `thread`. They have the
/// variables `shared` in common.
pub fn in_phases(
    count: Expr,
    thread: VarId,
    body: Vec<Stmt>,
    shared: &Vars,
    at: &Span,
    frame: &mut Frame,
) -> Vec<Stmt> {
    let [y, z] = [(); 2].map(|()| frame.new_var("", Ty::I64));
    let grid = Grid {
        blocks: [1; 3].map(Expr::i64),
        threads: [count.clone(), Expr::i64(1), Expr::i64(1)],
        shared_bytes: Expr::i64(0),
        block: [y; 3],
        thread: [thread, y, z],
        at: at.clone(),
    };
    cut(&grid, count, body, shared, frame)
}

fn cut(grid: &Grid, count: Expr, body: Vec<Stmt>, shared: &Vars, frame: &mut Frame) -> Vec<Stmt> {
    let mut varying = flow::assigned(&body);
    varying.extend(grid.thread);
    let (number, waiting) = (frame.new_var("", Ty::I64), frame.new_var("", Ty::I32));
    let first = vec![Stmt::Assign(waiting, Expr::int(Ty::I32, 0))];
    let (run, out) = Default::default();
    let mut phases =
        Phases { grid, frame, count, number, waiting, has_waits: false, varying, first, run, out };
    phases.body(body);
    phases.first.retain(|_| !phases.run.is_empty());
    phases.end_phase();
    phases.keep_between_phases(shared)
}

/// Sets a place along x, y and z from its number.
fn place([x, y, z]: [VarId; 3], number: Expr, [width, height, depth]: &[Expr; 3]) -> [Stmt; 3] {
    if [height, depth] == [&Expr::i64(1); 2] {
        return [(x, number), (y, Expr::i64(0)), (z, Expr::i64(0))]
            .map(|it| Stmt::Assign(it.0, it.1));
    }
    let row = number.clone() / width.clone();
    [(x, number % width.clone()), (y, row.clone() % height.clone()), (z, row / height.clone())]
        .map(|(var, value)| Stmt::Assign(var, value))
}

/// Marks the locals that the kernel declares shared, and drops those declarations.
fn share(grid: &Grid, body: &mut Vec<Stmt>, frame: &mut Frame) {
    let (mut shared, of_launch) =
        (BTreeMap::new(), frame.new_local("the launch's shared memory", grid.shared_bytes.clone()));
    walk(body, &mut |stmt| {
        for local in
            flow::locals(std::slice::from_ref(stmt)).into_iter().filter(|_| declares_shared(stmt))
        {
            shared.insert(
                local,
                if builtin(stmt) == Some(Builtin::Shared) { local } else { of_launch },
            );
        }
    });
    shared.values().for_each(|local| frame.locals[local.index()].is_shared = true);
    flow::retain(body, &|stmt| !declares_shared(stmt));
    flow::rewrite_exprs(body, &mut |node| {
        if let Expr::Local(local) = node {
            *local = shared.get(local).copied().unwrap_or(*local);
        }
    });
    walk_mut(body, &mut |stmt| {
        if let Stmt::For(counted) = stmt {
            counted.info.privates.locals.retain(|local| !shared.contains_key(local));
        }
    });
}

impl Phases<'_> {
    fn body(&mut self, body: Vec<Stmt>) {
        for stmt in body {
            match stmt {
                _ if !meets(&stmt) => self.run.push(stmt),
                Stmt::Block { label, body } => self.block(label, body),
                Stmt::If { cond, then, otherwise } => {
                    let (skip, end) = (self.frame.new_label(), self.frame.new_label());
                    let first = [
                        vec![Stmt::when(!cond, vec![Stmt::Exit(skip)])],
                        then,
                        vec![Stmt::Exit(end)],
                    ]
                    .concat();
                    self.block(
                        end,
                        [vec![Stmt::Block { label: skip, body: first }], otherwise].concat(),
                    );
                }
                Stmt::For(mut counted)
                    if !counted.count.may_trap()
                        && flow::reads(&counted.count).is_disjoint(&self.varying) =>
                {
                    self.varying.remove(&counted.index);
                    counted.body = self.apart(|this| this.body(std::mem::take(&mut counted.body)));
                    (counted.info.schedule, counted.info.privates) =
                        (Schedule::Seq, Default::default());
                    self.out.push(Stmt::For(counted));
                }
                Stmt::For(counted) => {
                    let (end, count, index) = (
                        self.frame.new_label(),
                        self.frame.new_var("", Ty::I64),
                        self.frame.read(counted.index),
                    );
                    self.run.extend([
                        Stmt::Assign(count, counted.count),
                        Stmt::Assign(counted.index, Expr::i64(0)),
                    ]);
                    let test = Stmt::when(
                        index.clone().compare(CmpOp::Ge, self.frame.read(count)),
                        vec![Stmt::Exit(end)],
                    );
                    let body =
                        [vec![test], counted.body, vec![Stmt::Assign(counted.index, index + 1)]]
                            .concat();
                    self.block(end, vec![Stmt::Loop { body, at: counted.info.at }]);
                }
                Stmt::Loop { body, at } => {
                    let (end, flag) =
                        (self.frame.new_label(), self.shared_array("a flag", Expr::i64(4)));
                    let set = |to| Stmt::store(flag.clone(), Expr::int(Ty::I32, to), at.clone());
                    let mut body = self.apart(|this| {
                        this.first.push(set(0));
                        this.body(body);
                        this.run.push(set(1));
                    });
                    let is_over = Expr::load(Ty::I32, flag.clone(), at.clone())
                        .compare(CmpOp::Eq, Expr::int(Ty::I32, 0));
                    body.push(Stmt::when(is_over, vec![Stmt::Exit(end)]));
                    self.out.push(Stmt::Block { label: end, body: vec![Stmt::Loop { body, at }] });
                }
                call => self.meet(call),
            }
        }
    }

    /// The phases that `add` makes, and no others.
    fn apart(&mut self, add: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        self.end_phase();
        let outer = std::mem::take(&mut self.out);
        add(self);
        self.end_phase();
        std::mem::replace(&mut self.out, outer)
    }

    fn block(&mut self, label: Label, body: Vec<Stmt>) {
        let is_left = free_exits(&body).contains(&label);
        self.body(body);
        if is_left {
            if !self.run.is_empty() {
                self.end_phase();
            }
            let is_due = self.frame.read(self.waiting).compare(CmpOp::Eq, awaiting(label));
            self.first
                .push(Stmt::when(is_due, vec![Stmt::Assign(self.waiting, Expr::int(Ty::I32, 0))]));
        }
    }

    fn end_phase(&mut self) {
        let (mut body, mut run, done) = (
            std::mem::take(&mut self.first),
            std::mem::take(&mut self.run),
            self.frame.new_label(),
        );
        if body.is_empty() && run.is_empty() {
            return;
        }
        let left = free_exits(&run);
        self.has_waits |= !left.is_empty();
        walk_mut(&mut run, &mut |stmt| {
            if let Stmt::Exit(label) = *stmt
                && left.contains(&label)
            {
                *stmt = Stmt::when(
                    Expr::bool(true),
                    vec![Stmt::Assign(self.waiting, awaiting(label)), Stmt::Exit(done)],
                );
            }
        });
        let is_active = self.frame.read(self.waiting).compare(CmpOp::Eq, Expr::int(Ty::I32, 0));
        body.push(Stmt::when(is_active, vec![Stmt::Block { label: done, body: run }]));
        let index = self.frame.new_var("", Ty::I64);
        let phase =
            self.grid.counted("thread", (index, self.count.clone()), Schedule::Threads, body);
        self.out.push(Stmt::For(phase.into()));
    }

    fn shared_array(&mut self, name: &str, bytes: Expr) -> Expr {
        let local = self.frame.new_local(name, bytes);
        self.frame.locals[local.index()].is_shared = true;
        Expr::Local(local)
    }

    /// Gives the address of a thread's cell in a new array.
    fn cells(&mut self, name: &str, bytes: Expr) -> impl Fn(Expr) -> Expr + use<> {
        let array = self.shared_array(name, self.count.clone() * bytes.clone());
        move |thread| array.clone().offset(thread * bytes.clone())
    }

    /// Each thread leaves a value for the others, and reads theirs in the next phase.
    fn meet(&mut self, call: Stmt) {
        let (Some(builtin), Stmt::Call { args, result: Some(result), at, .. }) =
            (builtin(&call), call)
        else {
            return self.end_phase();
        };
        let (own, ty) = (self.frame.read(self.number), args[0].ty());
        let cell = self.cells("values that threads exchange", Expr::i64(ty.bytes().into()));
        // A thread that is waiting has no vote.
        self.first.push(Stmt::store(cell(own.clone()), Expr::int(ty, 0), at.clone()));
        self.run.push(Stmt::store(cell(own.clone()), args[0].clone(), at.clone()));
        self.end_phase();

        let result_ty = self.frame.ty(result);
        if let Builtin::Shuffle(mode) = builtin {
            let source = shuffle_source(mode, own, &args, self.count.clone());
            self.run.push(Stmt::Assign(result, Expr::load(ty, cell(source), at).cast(result_ty)));
            return;
        }
        if builtin == Builtin::Sum {
            return self.add_up(&cell, result, &at);
        }
        let (index, is_ballot) = (self.frame.new_var("", Ty::I64), builtin == Builtin::Ballot);
        let start = own & -WARP;
        let (start, count) = match is_ballot {
            true => {
                (start.clone(), (self.count.clone() - start).binary(BinOp::Min, Expr::i64(WARP)))
            }
            false => (Expr::i64(0), self.count.clone()),
        };
        let vote =
            Expr::load(ty, cell(start + self.frame.read(index)), at).cast(Ty::Bool).cast(result_ty);
        let vote = if is_ballot { vote << self.frame.read(index).cast(result_ty) } else { vote };
        let add = vec![Stmt::Assign(result, self.frame.read(result) + vote)];
        let tally = self.grid.counted("voter", (index, count), Schedule::Seq, add);
        self.run.extend([Stmt::Assign(result, Expr::int(result_ty, 0)), Stmt::For(tally.into())]);
    }

    /// The first warp sums the threads' cells into its own, and then the first thread sums those.
    fn add_up(&mut self, cell: &dyn Fn(Expr) -> Expr, result: VarId, at: &Span) {
        let (own, ty) = (self.frame.read(self.number), self.frame.ty(result));
        let lanes = self.count.clone().binary(BinOp::Min, Expr::i64(WARP));
        for (workers, end) in [(WARP, self.count.clone()), (1, lanes)] {
            let index = self.frame.new_var("", Ty::I64);
            let term =
                Expr::load(ty, cell(own.clone() + self.frame.read(index) * workers), at.clone());
            let add = vec![Stmt::Assign(result, self.frame.read(result) + term)];
            let count = (end - own.clone() + (workers - 1)) / workers;
            let sum = vec![
                Stmt::For(self.grid.counted("term", (index, count), Schedule::Seq, add).into()),
                Stmt::store(cell(own.clone()), self.frame.read(result), at.clone()),
            ];
            let works = own.clone().compare(CmpOp::Lt, Expr::i64(workers));
            self.first.extend([Stmt::Assign(result, Expr::int(ty, 0)), Stmt::when(works, sum)]);
            if workers > 1 {
                self.end_phase();
            }
        }
    }

    /// Gives the phases, each loading and storing what its thread keeps.
    fn keep_between_phases(mut self, shared: &Vars) -> Vec<Stmt> {
        let mut body = std::mem::take(&mut self.out);
        let (mut set, mut needed, mut homes) =
            (Vars::new(), Vars::new(), BTreeMap::<LocalId, usize>::new());
        each_phase(&mut body, &mut |_, phase| {
            if !self.has_waits {
                flow::rewrite_exprs(phase, &mut |node| {
                    flow::substitute_leaf(node, self.waiting, &Expr::int(Ty::I32, 0))
                });
            }
            set.extend(flow::assigned(phase));
            needed.extend(flow::exposed(phase));
            flow::locals(phase).into_iter().for_each(|local| *homes.entry(local).or_default() += 1);
        });
        let own = self.frame.read(self.number);
        let mut cells = BTreeMap::new();
        for var in &(&set & &needed) - shared {
            let (name, bytes) = (self.frame.name(var).to_string(), self.frame.ty(var).bytes());
            cells.insert(var, self.cells(&name, Expr::i64(bytes.into()))(own.clone()));
        }
        // A phase in a loop meets itself again, so only one outside any can keep an array to itself.
        let mut repeated = body.clone();
        repeated
            .retain(|stmt| !matches!(stmt, Stmt::For(it) if it.info.schedule == Schedule::Threads));
        let (repeated, mut arrays) = (free_locals(&repeated), BTreeMap::new());
        for (local, phases) in homes {
            let halocline_ir::Local { name, bytes, is_shared } =
                self.frame.locals[local.index()].clone();
            if !is_shared && (phases > 1 || repeated.contains(&local)) {
                arrays.insert(local, self.cells(&name, (bytes + 7) & -8)(own.clone()));
            }
        }

        let (frame, at) = (&*self.frame, &self.grid.at);
        each_phase(&mut body, &mut |index, phase| {
            flow::rewrite_exprs(phase, &mut |node| {
                if let Expr::Local(local) = node
                    && let Some(address) = arrays.get(local)
                {
                    *node = address.clone();
                }
            });
            let (read, written) = (flow::exposed(phase), flow::assigned(phase));
            let is_loaded = |var: &VarId| {
                read.contains(var) || written.contains(var) && !flow::always_sets(phase, *var)
            };
            let loads = cells.iter().filter(|(var, _)| is_loaded(var)).map(|(var, cell)| {
                Stmt::Assign(*var, Expr::load(frame.ty(*var), cell.clone(), at.clone()))
            });
            let start = [Stmt::Assign(self.number, frame.read(index))].into_iter().chain(place(
                self.grid.thread,
                own.clone(),
                &self.grid.threads,
            ));
            let start: Vec<Stmt> = start.chain(loads).collect();
            phase.splice(..0, start);
            phase.extend(
                cells
                    .iter()
                    .filter(|(var, _)| written.contains(var))
                    .map(|(var, cell)| Stmt::store(cell.clone(), frame.read(*var), at.clone())),
            );
        });
        body
    }
}

/// The thread whose value the thread number `own` of `count` gets from a shuffle with these arguments.
pub fn shuffle_source(mode: ShuffleMode, own: Expr, args: &[Expr], count: Expr) -> Expr {
    let [distance, width] =
        [1, 2].map(|it| args.get(it).cloned().unwrap_or(Expr::i64(WARP)).cast(Ty::I64));
    let start = own.clone() & !(width.clone() - 1);
    let source = match mode {
        ShuffleMode::Lane => start.clone() + (distance & (width.clone() - 1)),
        ShuffleMode::Up => own.clone() - distance,
        ShuffleMode::Down => own.clone() + distance,
        ShuffleMode::Xor => own.clone() ^ distance,
    };
    let least = if mode == ShuffleMode::Up { start.clone() } else { own.clone() & -WARP };
    let end = (start + width).binary(BinOp::Min, count);
    let exists = source.clone().compare(CmpOp::Ge, least) & source.clone().compare(CmpOp::Lt, end);
    exists.select(source, own)
}

fn awaiting(label: Label) -> Expr {
    Expr::int(Ty::I32, i64::from(label.0) + 1)
}

fn each_phase(body: &mut [Stmt], visit: &mut impl FnMut(VarId, &mut Vec<Stmt>)) {
    walk_mut(body, &mut |stmt| {
        if let Stmt::For(counted) = stmt
            && counted.info.schedule == Schedule::Threads
        {
            visit(counted.index, &mut counted.body);
        }
    });
}
