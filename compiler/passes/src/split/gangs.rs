//! Three more ways to run a parallel loop whose few iterations each hold a long marked loop.
//!
//! - If only its private arrays keep the inner loops from being axes, each iteration gets a part
//!   of one array in device memory.
//! - If it is very short, as over the members of an ensemble, the host runs it and launches the
//!   inner loops.
//! - If scalars tie the inner loops to the rest of the iteration, it is cut into [phases](super::phases).
//!
//! Each pays only for some sizes, so the host chooses when it knows them.

use halocline_ir::{
    BinOp, CmpOp, Expr, For, HostOp, LocalId, LoopInfo, ReduceOp, Reduction, Schedule, Stmt, Ty,
};

use super::lanes::within;
use super::nest::{Plan, Planner, resolve};
use super::phases::Phased;
use super::workspace::padded;
use super::{Splitter, Stuck};
use crate::analysis::roots::Roots;
use crate::flow::{self, Liveness, Vars};
use crate::report::{Remark, Topic};

/// With this many iterations, one thread for each fills a GPU.
pub const ENOUGH_THREADS: i64 = 1 << 16;
/// The most device memory that the private arrays of all iterations may take.
pub const MOST_BYTES: i64 = 1 << 30;
/// A launch and the wait for its sum take about as long as one GPU thread needs for a few hundred
/// iterations, so these leave a wide margin.
const MOST_ON_HOST: i64 = 32;
const LEAST_LAUNCHED: i64 = 1 << 14;

impl Splitter<'_> {
    /// `repeats` says that a loop of the host's lies around it.
    pub(super) fn gang_loop(
        &mut self,
        top: For,
        after: &Vars,
        liveness: &mut Liveness,
        repeats: bool,
    ) -> Result<Vec<Stmt>, Stuck> {
        if top.count.reads_memory() || self.marked_loops(&top.body).is_empty() {
            return self.parallel(top, after);
        }
        let left_out = self.left_out(&top);
        // Scratch memory lasts until the construct ends, so a loop must not ask for it each time.
        let spread =
            (!repeats && !left_out.is_empty()).then(|| self.with_arrays_spread(&top)).flatten();
        let (whole, fits, scratch) = match &spread {
            Some((fits, scratch, wider)) => (wider, fits.clone(), scratch.clone()),
            None => (&top, Expr::bool(true), Vec::new()),
        };
        let phased = (!left_out.is_empty()).then(|| self.phased(whole, after)).flatten();
        let phased = phased.map(|(pays, it)| (fits & pays, scratch, Better::Phased(it)));
        let mut before = Vec::new();
        let ways = match spread {
            Some((cond, scratch, wider)) if self.left_out(&wider).len() < left_out.len() => {
                [phased, Some((cond, scratch, Better::Spread(wider)))]
            }
            _ => {
                let cond = self.host_condition(&top, &left_out, &mut before)?;
                [Some((cond, Vec::new(), Better::OnHost)), phased]
            }
        };

        // The first way whose condition holds runs.
        let (mut choices, mut last) = (Vec::new(), None);
        for (cond, scratch, better) in ways.into_iter().flatten().filter(|it| !fails(&it.0)) {
            for stmt in &scratch {
                let Stmt::Host(op) = stmt else { continue };
                let HostOp::Scratch { pointer, .. } = **op else { continue };
                let name = self.frame.name(pointer);
                let text = format!(
                    "each iteration has its `{name}` in device memory, so that its inner loops are parallel too"
                );
                self.remarks.push(Remark::new(&top.info.at, Topic::Private, text));
            }
            let code = match better {
                Better::Spread(wider) => self.parallel(wider, after)?,
                Better::Phased(phased) => self.in_phases(phased, after, repeats)?,
                Better::OnHost => {
                    self.on_host(Stmt::For(top.clone().into()), after, liveness, repeats)?
                }
            };
            self.repeats = repeats;
            let code = [scratch, code].concat();
            if cond.constant().is_some() {
                last = Some(code);
                break;
            }
            choices.push((cond, code));
        }
        let last = last.map_or_else(|| self.parallel(top, after), Ok)?;
        let choose = |otherwise, (cond, then)| vec![Stmt::If { cond, then, otherwise }];
        Ok([before, choices.into_iter().rfold(last, choose)].concat())
    }

    pub(super) fn marked_loops<'b>(&self, body: &'b [Stmt]) -> Vec<&'b For> {
        let mut loops = flow::loops(body);
        loops.retain(|it| it.info.schedule == Schedule::Independent && self.is_parallel(it, true));
        loops
    }

    /// The marked loops inside `top` that would run in order.
    pub(super) fn left_out<'b>(&self, top: &'b For) -> Vec<&'b For> {
        let (reductions, none) = (&self.verdicts[&top.index].reductions, Vars::new());
        let Plan { nests, .. } = Planner::new(top, &self.verdicts, reductions, &none).plan(top);
        let axes: Vars = nests.iter().flat_map(|nest| &nest.axes).map(|axis| axis.index).collect();
        let mut loops = self.marked_loops(&top.body);
        loops.retain(|it| !axes.contains(&it.index));
        loops
    }

    /// Gives when it pays, the allocations, and the loop that uses them.
    fn with_arrays_spread(&mut self, top: &For) -> Option<(Expr, Vec<Stmt>, For)> {
        let (mut wider, mut all) = (top.clone(), Vec::new());
        let varying = &flow::assigned(&top.body) | &Vars::from([top.index]);
        let count = within(top.count.clone(), ENOUGH_THREADS);
        let owners = Owners { count, number: self.frame.read(top.index) };
        self.take_locals(&mut wider, (&[], &varying), owners, &mut all);

        let (mut scratch, mut total, mut most) = (Vec::new(), Expr::i64(0), Expr::i64(0));
        for (id, Owners { count, number }) in all {
            let local = self.frame.locals[id.index()].clone();
            let (pointer, each) = (self.frame.new_var(local.name, Ty::Ptr), padded(&local.bytes));
            let own = self.frame.read(pointer).offset(number * each.clone());
            flow::rewrite_exprs(&mut wider.body, &mut |node| {
                if *node == Expr::Local(id) {
                    *node = own.clone();
                }
            });
            let bytes = each * count.clone();
            (total, most) = (total + bytes.clone(), most.binary(BinOp::Max, count));
            scratch.push(Stmt::host(HostOp::Scratch { pointer, bytes, at: top.info.at.clone() }));
        }
        let pays = most.compare(CmpOp::Lt, Expr::i64(ENOUGH_THREADS))
            & total.compare(CmpOp::Le, Expr::i64(MOST_BYTES));
        (!scratch.is_empty()).then_some((pays, scratch, wider))
    }

    /// Takes the private arrays from the outermost marked loops that have some, and other marked
    /// loops inside. `before` has run before `level`, and the host knows none of `varying`.
    fn take_locals(
        &self,
        level: &mut For,
        (before, varying): (&[&[Stmt]], &Vars),
        owners: Owners,
        all: &mut Vec<(LocalId, Owners)>,
    ) {
        if level.info.schedule != Schedule::Independent || self.marked_loops(&level.body).is_empty()
        {
            return;
        }
        let locals = std::mem::take(&mut level.info.privates.locals);
        if !locals.is_empty() {
            return all.extend(locals.into_iter().map(|id| (id, owners.clone())));
        }
        let is_known = |it: &Expr| !it.may_trap() && flow::reads(it).is_disjoint(varying);
        for place in 0..level.body.len() {
            let (earlier, [Stmt::For(inner), ..]) = level.body.split_at_mut(place) else {
                continue;
            };
            let before = [before, &[earlier]].concat();
            let own = before.iter().try_rfold(inner.count.clone(), |own, part| resolve(part, own));
            let Some(own) = own.filter(is_known) else { continue };
            let count = owners.count.clone() * within(own.clone(), ENOUGH_THREADS);
            let number = owners.number.clone() * own + self.frame.read(inner.index);
            let owners = Owners { count: within(count, ENOUGH_THREADS), number };
            self.take_locals(inner, (&before, varying), owners, all);
        }
    }
}

/// The iterations that each have a private array of their own.
#[derive(Clone)]
struct Owners {
    /// At least one, and too many to pay if it has been clipped.
    count: Expr,
    /// That of the iteration in hand.
    number: Expr,
}

enum Better {
    Spread(For),
    OnHost,
    Phased(Phased),
}

/// Whether a condition is false for any sizes.
pub fn fails(cond: &Expr) -> bool {
    match cond {
        Expr::Binary(BinOp::And, a, b) => fails(a) || fails(b),
        Expr::Binary(BinOp::Or, a, b) => fails(a) && fails(b),
        _ => cond.constant().is_some_and(|it| !it.is_true()),
    }
}

impl Splitter<'_> {
    /// Whether `top` is very short, and one of the loops `left_out` that stand directly in it very
    /// long. If their counts differ or lie in memory, `before` gets the code that finds the longest.
    fn host_condition(
        &mut self,
        top: &For,
        left_out: &[&For],
        before: &mut Vec<Stmt>,
    ) -> Result<Expr, Stuck> {
        let is_short = top.count.clone().compare(CmpOp::Le, Expr::i64(MOST_ON_HOST));
        if fails(&is_short) || left_out.is_empty() {
            return Ok(Expr::bool(false));
        }
        let changed = flow::assigned(&top.body);
        let roots = Roots::of(&top.body, &flow::exposed(&top.body));
        let written = roots.written(&top.body);
        let count_of = |(place, stmt): (usize, &Stmt)| {
            let Stmt::For(inner) = stmt else { return None };
            left_out.iter().find(|it| it.index == inner.index)?;
            // As a kernel of its own, a floating product would run in order.
            let is_product =
                |it: &Reduction| it.op == ReduceOp::Product && self.frame.ty(it.var).is_float();
            (!self.verdicts[&inner.index].reductions.iter().any(is_product)).then_some(())?;
            let count = resolve(&top.body[..place], self.terms(inner))?;
            let is_steady = flow::reads(&count).is_disjoint(&changed)
                && roots.read([&count]).is_disjoint(&written);
            // Without a total of its own, such a loop is an axis or is dealt out to lanes.
            let is_searched = count.may_trap() || flow::mentions(&count, top.index);
            let mut totals = self.verdicts[&inner.index].reductions.iter();
            let has_own_total = totals.any(|it| !self.verdicts[&top.index].reductions.contains(it));
            (is_steady && (has_own_total || !is_searched)).then_some(count)
        };
        let counts = top.body.iter().enumerate().filter_map(count_of);
        let Some(mut longest) = counts.reduce(|a, b| a.binary(BinOp::Max, b)) else {
            return Ok(Expr::bool(false));
        };
        if longest.may_trap() || flow::mentions(&longest, top.index) {
            let [index, found] = [(); 2].map(|()| self.frame.new_var("", Ty::I64));
            flow::substitute(&mut longest, top.index, &self.frame.read(index));
            let count = std::mem::replace(&mut longest, self.frame.read(found));
            let body = vec![Stmt::Assign(found, longest.clone().binary(BinOp::Max, count))];
            let info = LoopInfo { at: top.info.at.clone(), ..LoopInfo::default() };
            let search = Stmt::For(For { index, count: top.count.clone(), body, info }.into());
            let told = self.remarks.len();
            let search = self.serial(vec![search], &[found].into(), &mut Liveness::default())?;
            self.remarks.truncate(told);
            before
                .extend([Stmt::Assign(found, Expr::i64(0)), Stmt::when(is_short.clone(), search)]);
        }
        let is_long = longest.compare(CmpOp::Ge, Expr::i64(LEAST_LAUNCHED));
        Ok(is_long & is_short)
    }
}
