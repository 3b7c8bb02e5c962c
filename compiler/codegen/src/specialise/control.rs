//! The symbolic run of statements: branches, loops, and the places where paths meet.

use halocline_ir::{BinOp, Bounds, Expr, For, ReduceOp, Stmt, Ty, Value, VarId, walk, walk_exprs};
use rustc_hash::FxHashMap;

use super::affine::{Affine, IndexBox, coalesce, hull, intersect};
use super::facts::Pieces;
use super::symbolic::{Run, Sym};

/// The largest loop that is unrolled.
#[derive(Clone, Copy)]
pub struct Unrolling {
    trips: i64,
    /// Of the loop alone, and with the loops around it.
    nodes: i64,
    nested_nodes: i64,
}

impl Unrolling {
    /// Enough for the 27 directions of a lattice, a radius of 16, or a matrix on 19 directions. A C
    /// compiler takes minutes over a whole small plane.
    pub const SHORT: Unrolling = Unrolling { trips: 33, nodes: 6000, nested_nodes: 12_000 };
    /// Enough for a sweep through the levels of a weather model.
    pub const COLUMNS: Unrolling = Unrolling { trips: 140, nodes: 30_000, nested_nodes: 30_000 };

    /// `copies` is how often the unrolled loops around this one repeat it.
    pub fn allows(self, trips: i64, body: &[Stmt], copies: i64) -> bool {
        trips <= self.trips && {
            let nodes = trips * size(body);
            nodes <= self.nodes && copies * nodes <= self.nested_nodes
        }
    }
}

/// No more loops are unrolled once the kernel has this many variables.
const MAX_VARS: usize = 20_000;
const MAX_LIVE_BOXES: usize = 32;

/// A place where paths meet. Each path leaves the values that it changed in `cells`.
pub struct Join {
    vars: Vec<VarId>,
    cells: Vec<VarId>,
    /// Variables from this number on were made after the paths parted.
    first_inner: u32,
    arrivals: Vec<Arrival>,
}

struct Arrival {
    live: Vec<IndexBox>,
    certain: bool,
    values: Vec<Option<Sym>>,
}

impl Run<'_> {
    pub fn body(&mut self, body: &[Stmt]) {
        self.depth += 1;
        for stmt in body {
            if self.live.is_empty() {
                break;
            }
            self.stmt(stmt);
        }
        self.depth -= 1;
    }

    /// The variables that the bodies of the statement in hand set, and that outlive them.
    fn assigned(&self, bodies: &[&[Stmt]]) -> Vec<VarId> {
        let mut vars: Vec<VarId> = Vec::new();
        bodies.iter().for_each(|body| walk(body, &mut |stmt| vars.extend(stmt.assigned())));
        vars.retain(|var| self.depths[var.index()] <= self.depth);
        vars.sort();
        vars.dedup();
        vars
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Assign(var, value) => {
                self.in_shape = self.shaping.contains(var);
                let value = self.first_term(*var, value).unwrap_or(value);
                self.env[var.index()] = Some(self.eval(value));
                self.in_shape = false;
            }
            Stmt::Store { addr, value, at, .. } => self.store(addr, value, at),
            Stmt::Atomic { op, addr, value, old, at } => self.atomic(op, addr, value, *old, at),
            Stmt::If { cond, then, otherwise } => {
                let cond = self.eval(cond);
                let vars = self.assigned(&[then, otherwise]);
                self.branch(&cond, vars, |run, arm| run.body([then, otherwise][arm]));
            }
            Stmt::For(counted) => self.counted(counted),
            Stmt::Loop { body, at } => {
                let (_, body) = self.looped(body, |_| {});
                self.out.push(Stmt::Loop { body, at: at.clone() });
                self.live.clear();
            }
            Stmt::Block { label, body } => {
                let (new_label, join) =
                    (self.frame.new_label(), self.new_join(self.assigned(&[body])));
                self.blocks.push((*label, new_label, join));
                let mut join = None;
                let body = self.scoped(|run| {
                    run.body(body);
                    let (.., mut own) = run.blocks.pop().expect("this block is the innermost");
                    run.arrive(&mut own);
                    join = Some(own);
                });
                self.out.push(Stmt::Block { label: new_label, body });
                self.leave(join.expect("the scope ran"));
            }
            Stmt::Exit(label) => {
                let at = self.blocks.iter().rposition(|block| block.0 == *label);
                let at = at.expect("a validated exit has its block");
                let mut block = self.blocks.remove(at);
                self.arrive(&mut block.2);
                self.out.push(Stmt::Exit(block.1));
                self.blocks.insert(at, block);
                self.exits_taken += 1;
                self.live.clear();
            }
            Stmt::Call { .. } | Stmt::Region(_) | Stmt::Host(_) | Stmt::Simt(_) => {
                unreachable!("a validated kernel holds no call, region, host or GPU operation")
            }
        }
    }

    /// In `sum = sum + x`, with `sum` still the identity, the term is `x`. That is not exact for
    /// a NaN or a negative zero, but no reduction tells the difference.
    fn first_term<'e>(&self, var: VarId, value: &'e Expr) -> Option<&'e Expr> {
        let op = self.source.reductions.iter().find(|reduction| reduction.var == var)?.op;
        let Expr::Binary(applied, a, b) = value else { return None };
        let is_var = |side: &Expr| matches!(side, Expr::Var(read, _) if *read == var);
        let term = if is_var(a) { b } else { is_var(b).then_some(a)? };
        let same = matches!(
            (op, applied),
            (ReduceOp::Sum, BinOp::Add) | (ReduceOp::Max, BinOp::Max) | (ReduceOp::Min, BinOp::Min)
        );
        (same && self.read(var).as_const() == Some(op.identity(term.ty()))).then_some(term)
    }

    /// The iterations that may find `cond` true, those that may find it false, and whether the
    /// iteration alone decides.
    pub fn split(&self, cond: &Sym) -> ([Vec<IndexBox>; 2], bool) {
        let mut regions = [Vec::new(), Vec::new()];
        let mut exact = true;
        let form = cond.form().expect("a condition is a truth");
        for (part, forms) in self.facts.cases(&[form], &self.live) {
            let (low, high) = self.facts.range(&forms[0], &part);
            exact &= low == high;
            if (low, high) != (0, 0) {
                regions[0].push(part.clone());
            }
            if low <= 0 {
                regions[1].push(part);
            }
        }
        (regions, exact)
    }

    /// Runs arm 0 where `cond` holds and arm 1 where not. The arms may assign `vars`.
    fn branch(&mut self, cond: &Sym, vars: Vec<VarId>, mut arm: impl FnMut(&mut Self, usize)) {
        let (regions, exact) = self.split(cond);
        if let Some(dead) = regions.iter().position(Vec::is_empty) {
            return arm(self, 1 - dead);
        }
        let cond = self.operand(cond);
        let (live, certain, exits_taken) = (self.live.clone(), self.certain, self.exits_taken);
        let before: Vec<_> = vars.iter().map(|var| self.env[var.index()].clone()).collect();
        let mut join = self.new_join(vars);
        let [then, otherwise] = [0, 1].map(|side| {
            (self.live, self.certain) = (regions[side].clone(), certain && exact);
            for (var, value) in join.vars.iter().zip(&before) {
                self.env[var.index()].clone_from(value);
            }
            self.scoped(|run| {
                arm(run, side);
                run.arrive(&mut join);
            })
        });
        self.out.push(Stmt::If { cond, then, otherwise });
        self.leave(join);
        if self.exits_taken == exits_taken && !self.live.is_empty() {
            (self.live, self.certain) = (live, certain);
        }
    }

    pub fn select_by_branch(&mut self, cond: &Sym, arms: [&Expr; 2]) -> Sym {
        // A slot past the source's variables carries the value through the join.
        let slot = VarId(self.env.len() as u32);
        self.env.push(Some(Sym::constant(Value::int(arms[0].ty(), 0))));
        self.branch(cond, vec![slot], |run, arm| run.env[slot.index()] = Some(run.eval(arms[arm])));
        self.env.pop().flatten().expect("both arms set the slot")
    }

    fn counted(&mut self, counted: &For) {
        self.in_shape = true;
        let count = self.eval(&counted.count);
        self.in_shape = false;
        let most = self.bounds(&count).1;
        if most <= 0 {
            return;
        }
        if let Some(trips) = count.as_const().map(Value::as_i64)
            && counted.info.schedule != halocline_ir::Schedule::Threads
            && self.unrolling.allows(trips, &counted.body, self.copies)
            && self.frame.vars.len() < MAX_VARS
        {
            self.copies *= trips;
            for trip in 0..trips {
                self.env[counted.index.index()] = Some(Sym::Int(Ty::I64, Affine::constant(trip)));
                self.body(&counted.body);
            }
            self.copies /= trips;
            return;
        }
        let (count, index) = (self.operand(&count), self.new_var(Ty::I64));
        self.facts.bounds.insert(index, (0, most - 1));
        let (live, certain, exits_taken) = (self.live.clone(), self.certain, self.exits_taken);
        let (join, body) = self.looped(&counted.body, |run| {
            run.env[counted.index.index()] = Some(Sym::of(index, Ty::I64));
        });
        self.out.push(Stmt::For(Box::new(For { index, count, body, info: counted.info.clone() })));
        (self.live, self.certain) = (live, certain && self.exits_taken == exits_taken);
        self.reload(&join);
    }

    /// The body of a loop that stays a loop. Nothing is known of what it carries round.
    fn looped(&mut self, body: &[Stmt], start: impl FnOnce(&mut Self)) -> (Join, Vec<Stmt>) {
        let mut join = self.new_join(self.assigned(&[body]));
        self.arrive(&mut join);
        self.forget_memory();
        self.certain = false;
        let body = self.scoped(|run| {
            run.reload(&join);
            start(run);
            run.body(body);
            run.arrive(&mut join);
        });
        self.forget_memory();
        (join, body)
    }

    fn reload(&mut self, join: &Join) {
        for (var, &cell) in join.vars.iter().zip(&join.cells) {
            self.env[var.index()] = Some(self.define(self.frame.read(cell), None, None));
        }
    }

    fn scoped(&mut self, build: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.out);
        self.known.push(FxHashMap::default());
        build(self);
        self.known.pop();
        std::mem::replace(&mut self.out, outer)
    }

    fn new_join(&mut self, vars: Vec<VarId>) -> Join {
        let first_inner = self.frame.vars.len() as u32;
        let ty = |run: &Self, var: VarId| match &run.env[var.index()] {
            Some(Sym::Int(ty, _)) => *ty,
            Some(Sym::Float(value)) => value.ty(),
            Some(Sym::Ptr(..)) => Ty::Ptr,
            None => run.source.frame.ty(var),
        };
        let cells = vars.iter().map(|&var| self.new_var(ty(self, var))).collect();
        Join { vars, cells, first_inner, arrivals: Vec::new() }
    }

    fn arrive(&mut self, join: &mut Join) {
        if self.live.is_empty() {
            return;
        }
        let values: Vec<_> = join.vars.iter().map(|var| self.env[var.index()].clone()).collect();
        for (value, &cell) in values.iter().zip(&join.cells) {
            if let Some(value) = value {
                let value = self.operand(value);
                self.out.push(Stmt::Assign(cell, value));
            }
        }
        join.arrivals.push(Arrival { live: self.live.clone(), certain: self.certain, values });
    }

    fn leave(&mut self, join: Join) {
        let mut live: Vec<_> =
            join.arrivals.iter().flat_map(|a| &a.live).map(|part| (part.clone(), ())).collect();
        coalesce(&mut live);
        self.live = live.into_iter().map(|(part, ())| part).collect();
        self.certain = join.arrivals.iter().all(|arrival| arrival.certain);
        let apart = |a: &Arrival, b: &Arrival| {
            a.live.iter().all(|a| b.live.iter().all(|b| intersect(a, b).is_none()))
        };
        let exact = (join.arrivals.iter().enumerate())
            .all(|(at, a)| join.arrivals[..at].iter().all(|b| apart(a, b)));
        if self.live.len() > MAX_LIVE_BOXES {
            self.live = self.live.drain(..).reduce(|a, b| hull(&a, &b)).into_iter().collect();
            self.certain = false;
        }
        for (at, var) in join.vars.iter().enumerate() {
            self.env[var.index()] = self.merged(&join, at, exact);
        }
    }

    /// The value of the join's variable number `at`, whichever path was taken.
    fn merged(&mut self, join: &Join, at: usize, exact: bool) -> Option<Sym> {
        let values: Vec<(&Arrival, &Sym)> =
            join.arrivals.iter().filter_map(|a| Some((a, a.values[at].as_ref()?))).collect();
        let first = values.first()?.1;
        let outer = |expr: &Expr| !matches!(expr, Expr::Var(var, _) if var.0 >= join.first_inner);
        let outer_form = |form: &Affine| form.terms.iter().all(|term| term.0.0 < join.first_inner);
        let from_outside = match first {
            Sym::Int(_, form) => outer_form(form),
            Sym::Float(value) => outer(value),
            Sym::Ptr(base, form) => outer(base) && outer_form(form),
        };
        if from_outside && values.iter().all(|value| value.1 == first) {
            return Some(first.clone());
        }

        let cell = self.frame.read(join.cells[at]);
        let mut pieces = Pieces::new();
        for (arrival, value) in &values {
            let cases = value.form().map(|form| self.facts.cases(&[form], &arrival.live));
            pieces.extend(
                cases.into_iter().flatten().map(|(part, mut forms)| (part, forms.remove(0))),
            );
        }
        let ranges = pieces.iter().map(|(part, form)| self.facts.range(form, part));
        let bounds: Option<Bounds> = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        coalesce(&mut pieces);
        let whole = values.len() == join.arrivals.len();
        let pieces =
            (exact && whole && pieces.iter().all(|piece| outer_form(&piece.1))).then_some(pieces);
        Some(match first {
            Sym::Int(..) => self.define(cell, bounds, pieces),
            Sym::Ptr(base, _)
                if outer(base)
                    && values.iter().all(|v| matches!(v.1, Sym::Ptr(b, _) if b == base)) =>
            {
                let bytes =
                    self.define(cell.cast(Ty::I64) - base.clone().cast(Ty::I64), bounds, pieces);
                Sym::Ptr(base.clone(), bytes.form()?.clone())
            }
            _ => self.define(cell, None, None),
        })
    }
}

fn size(body: &[Stmt]) -> i64 {
    let mut nodes = 0;
    walk_exprs(body, &mut |_| nodes += 1);
    nodes
}
