//! Deals out a long marked loop that reduces into a scalar of one iteration of the loops around it.
//!
//! Before: `for j { s = 0; for k { s += a[j][k] }; b[j] = s }`
//! After:  `[j, lane] { s = 0; for its share of k { s += a[j][k] }; parts[j][lane] = s }`,
//!         then `[j] { s = parts[j][0] + parts[j][1] + ..; b[j] = s }`
//!
//! Only the counts decide who adds what, so the bits are the same on every device and rank count.
//! A short loop goes to one lane whole, and keeps the serial bits.

use std::slice::from_ref;

use halocline_ir::{
    Axis, BinOp, CmpOp, Expr, For, Independence, LoopInfo, ReduceOp, Reduction, Schedule, Stmt, Ty,
    Value, VarId,
};

use super::Splitter;
use super::gangs::fails;
use super::nest::resolve;
use super::phases::{Phase, Phased};
use super::results::flag_value;
use super::rows::{MOST_ROWS, Rows, closing_loop};
use crate::analysis::reduction::{WithNan, update, with_nan};
use crate::analysis::verdict::{Basis, Verdict};
use crate::flow::{self, Vars};

/// One thread ends a shorter loop in about the time that a second launch takes.
pub const LEAST_TERMS: i64 = 1 << 10;
/// So many lanes take neighbouring iterations, which fill a line of a GPU's cache. Each such band
/// has a stretch of the loop to itself, so that a CPU's cache holds what its lanes read in turn.
pub const BAND: i64 = 16;
/// One thread joins a row's subtotals, so there must not be too many.
const MOST_BANDS: i64 = 64;
const LEAST_TERMS_OF_BAND: i64 = 4 * BAND;
/// Counts are clipped to this, so that their product cannot overflow.
const MANY: i64 = 1 << 20;

/// A row's body, cut around a reducing loop. The loop has no iteration if no branch leads to it.
pub(super) struct Cut {
    before: Vec<Stmt>,
    reducing: For,
    after: Vec<Stmt>,
    /// The size of the loop's nest, if the host knows it, and the variable that holds it in a row.
    terms: (Option<Expr>, VarId),
}

/// How a loop changes a scalar of the row.
#[derive(Clone, Copy)]
enum Total {
    Reduced(ReduceOp),
    /// It may set it to this value, and does not read it.
    Flag(Value),
}

impl Splitter<'_> {
    pub(super) fn cut_at_reduction(&mut self, body: &[Stmt], rows: &Rows) -> Option<Cut> {
        let sizes = [(); 2].map(|()| self.frame.new_var("", Ty::I64));
        self.cut_around(body, &[], rows, sizes)
    }

    /// Adds the phases up to the one that makes the subtotals, and gives the rest of the row's body.
    pub(super) fn add_subtotals(&mut self, phased: &mut Phased, mut cut: Cut) -> Option<Vec<Stmt>> {
        let (known, terms) = cut.terms;
        let pays = phased.rows.are_few_and_long(known.clone(), LEAST_TERMS);
        let room = Expr::i64(MOST_ROWS) / phased.rows.count().binary(BinOp::Max, Expr::i64(1));
        let most = known.iter().map(|terms| terms.clone() / LEAST_TERMS_OF_BAND);
        let bands = most.chain([Expr::i64(MOST_BANDS)]).fold(room, |a, b| a.binary(BinOp::Min, b));
        let [chosen, index] = [(); 2].map(|()| self.frame.new_var("", Ty::I64));
        phased.before.push(Stmt::Assign(chosen, pays.clone().select(bands * BAND, Expr::i64(1))));
        phased.gains.push(pays);

        let count = self.frame.read(chosen);
        let is_long = self.frame.read(terms).compare(CmpOp::Ge, Expr::i64(LEAST_TERMS));
        let used = if known.is_some() {
            count.clone()
        } else {
            is_long.select(count.clone(), Expr::i64(1))
        };
        let LoopInfo { name, at, .. } = cut.reducing.info.clone();
        let lanes = Axis { index, count, name, at, independence: Independence::Promised };
        let dealt = self.nest_of(&cut.reducing).iter().map(|it| it.index).collect();
        let [share, joining] = self.deal_out(cut.reducing, &lanes, used, &mut phased.rows);
        let later = [&share[..], &joining, &cut.after].concat();
        let start = phased.rows.hand_on(self.frame, &mut cut.before, &later)?;
        self.add_rest(phased, cut.before);
        phased.phases.push(Phase::Lanes(lanes, [start.clone(), share].concat(), dealt));
        Some([start, joining, cut.after].concat())
    }

    /// About how many iterations a loop and those nested tightly in it have. An inner loop counts
    /// as long as it is halfway through the outer ones.
    pub(super) fn terms(&self, counted: &For) -> Expr {
        let clipped = |it: Expr| it.binary(BinOp::Min, Expr::i64(MANY));
        let (nest, changed) = (self.nest_of(counted), flow::assigned(&counted.body));
        let (mut terms, mut before) = (clipped(counted.count.clone()), Vec::new());
        for (outer, inner) in nest.iter().zip(&nest[1..]) {
            before.push(Stmt::Assign(outer.index, outer.count.clone() / 2));
            before.extend_from_slice(&outer.body[..outer.body.len() - 1]);
            let count = resolve(&before, inner.count.clone());
            let Some(count) = count.filter(|it| flow::reads(it).is_disjoint(&changed)) else {
                break;
            };
            let is_reached = terms.clone().compare(CmpOp::Gt, Expr::i64(0));
            terms = is_reached.select(clipped(terms * clipped(count)), Expr::i64(0));
        }
        terms
    }

    pub(super) fn totals_of(&self, counted: &For) -> Vars {
        self.verdicts[&counted.index].reductions.iter().map(|it| it.var).collect()
    }

    pub(super) fn is_promised(&self, counted: &For) -> bool {
        self.verdicts[&counted.index].basis == Ok(Basis::Promised)
    }

    /// Whether the order of a loop's iterations matters to nothing but the rounding of its totals.
    fn is_free_of_order(&self, counted: &For) -> bool {
        self.is_promised(counted)
            || self.verdicts[&counted.index].is_linked_by_memory_alone
                && counted.info.schedule != Schedule::Threads
                && !flow::any_stmt(&counted.body, &flow::is_write)
    }

    /// The loop, and those nested so tightly in it that several threads can each run what stands
    /// between them. The last is a marked one, unless it is the only one.
    fn nest_of<'b>(&self, counted: &'b For) -> Vec<&'b For> {
        let totals = self.totals_of(counted);
        let writes = flow::any_stmt(&counted.body, &flow::is_write);
        let inner = |outer: &&'b For| {
            let (before, inner) = closing_loop(&outer.body, &totals)?;
            let loads = flow::touches_memory(before) || inner.count.reads_memory();
            let suits = self.is_free_of_order(inner)
                && !self.verdicts[&inner.index].is_short
                && self.totals_of(inner).is_subset(&totals)
                && outer.info.privates.locals.is_empty();
            (suits && !(loads && writes)).then_some(inner)
        };
        let mut nest = Vec::from_iter(std::iter::successors(Some(counted), inner));
        nest.truncate(1 + nest.iter().rposition(|it| self.is_promised(it)).unwrap_or(0));
        nest
    }

    /// The scalars of one row that a loop accumulates.
    fn own_totals(&self, counted: &For, rows: &Rows) -> Vec<(VarId, Total)> {
        let reductions = self.verdicts[&counted.index].reductions.iter();
        let reduced = reductions.map(|&Reduction { var, op }| (var, Total::Reduced(op)));
        let flags = flow::assigned(&counted.body).into_iter().filter_map(|var| {
            let value = flag_value(&counted.body, var)?;
            (value.ty().is_int() || value.ty() == Ty::Bool).then_some((var, Total::Flag(value)))
        });
        reduced.chain(flags).filter(|it| !rows.totals.contains(&it.0)).collect()
    }

    fn can_have_subtotals(&self, counted: &For, rows: &Rows) -> bool {
        self.is_free_of_order(counted)
            && self.nest_of(counted).last().is_some_and(|it| self.is_promised(it))
            && !self.own_totals(counted, rows).is_empty()
    }

    /// Cuts around the first loop that may be worth it. `path` has run before `body`. The first
    /// part sets the two `sizes` to the loop's count and to its [`Self::terms`].
    fn cut_around(
        &mut self,
        body: &[Stmt],
        path: &[Stmt],
        rows: &Rows,
        sizes: [VarId; 2],
    ) -> Option<Cut> {
        let has_such_loop = |it: &Stmt| {
            flow::loops(from_ref(it)).iter().any(|it| self.can_have_subtotals(it, rows))
        };
        let places = Vec::from_iter((0..body.len()).filter(|&place| has_such_loop(&body[place])));
        places.into_iter().find_map(|place| {
            let path = [path, &body[..place]].concat();
            let mut cut = match &body[place] {
                Stmt::For(counted) if self.can_have_subtotals(counted, rows) => {
                    let terms = rows.for_host(&path, self.terms(counted));
                    (!fails(&rows.are_few_and_long(terms.clone(), LEAST_TERMS))).then_some(())?;
                    let values = [counted.count.clone(), self.terms(counted)];
                    let before = sizes.into_iter().zip(values).map(|it| Stmt::Assign(it.0, it.1));
                    let reducing = For { count: self.frame.read(sizes[0]), ..(**counted).clone() };
                    Cut {
                        before: before.collect(),
                        reducing,
                        after: Vec::new(),
                        terms: (terms, sizes[1]),
                    }
                }
                Stmt::If { cond, then, otherwise } => {
                    let mut arms =
                        [(cond.clone(), then, otherwise), (!cond.clone(), otherwise, then)]
                            .into_iter();
                    let (cond, inner, other) = arms.find_map(|(cond, arm, other)| {
                        Some((cond, self.cut_around(arm, &path, rows, sizes)?, other))
                    })?;
                    let taken = self.frame.new_var("", Ty::Bool);
                    let branch = |then, otherwise| Stmt::If {
                        cond: self.frame.read(taken),
                        then,
                        otherwise,
                    };
                    let mut before = sizes.map(|var| Stmt::Assign(var, Expr::i64(0))).to_vec();
                    before.extend([Stmt::Assign(taken, cond), branch(inner.before, Vec::new())]);
                    Cut { before, after: vec![branch(inner.after, other.clone())], ..inner }
                }
                _ => return None,
            };
            cut.before.splice(..0, body[..place].iter().cloned());
            cut.after.extend_from_slice(&body[place + 1..]);
            let mut left_behind = &flow::assigned(&cut.reducing.body) - &rows.totals;
            self.own_totals(&cut.reducing, rows)
                .iter()
                .for_each(|it| _ = left_behind.remove(&it.0));
            left_behind.is_disjoint(&flow::exposed(&cut.after)).then_some(cut)
        })
    }

    /// Gives the code of one of the `lanes`, of which the row has `used`, and the code that joins them.
    fn deal_out(
        &mut self,
        mut reducing: For,
        lanes: &Axis,
        used: Expr,
        rows: &mut Rows,
    ) -> [Vec<Stmt>; 2] {
        let (own, depth) = (self.own_totals(&reducing, rows), self.nest_of(&reducing).len());
        let (lane, other) = (self.frame.read(lanes.index), self.frame.new_var("", Ty::I64));
        let (mut share, mut stores) = (Vec::new(), Vec::new());
        let (mut joining, mut joins) = (Vec::new(), Vec::new());
        for (var, kind) in own {
            let (total, ty) = (self.frame.read(var), self.frame.ty(var));
            let name = format!("subtotals of {}", self.frame.name(var));
            let parts = rows.table(self.frame, name, ty, lanes.count.clone());
            let cell = |lane: Expr| parts.clone().offset(lane * i64::from(ty.bytes()));
            let part = |lane| Expr::load(ty, cell(lane), lanes.at.clone());
            // Under the other operators, every lane may start from the value that the row has so far.
            if let Total::Reduced(op @ (ReduceOp::Sum | ReduceOp::Product | ReduceOp::BitXor)) =
                kind
            {
                let is_signed = ty.is_float() && op == ReduceOp::Sum;
                let nothing = if is_signed { Value::float(ty, -0.0) } else { op.identity(ty) };
                let is_first = lane.clone().compare(CmpOp::Eq, Expr::i64(0));
                share.push(Stmt::Assign(var, is_first.select(total.clone(), nothing.into())));
            }
            stores.push(Stmt::store(cell(lane.clone()), total.clone(), lanes.at.clone()));
            joining.push(Stmt::Assign(var, part(Expr::i64(0))));
            let next = part(self.frame.read(other) + 1);
            joins.extend(match kind {
                Total::Flag(value) => {
                    let is_set = next.compare(CmpOp::Eq, value.into());
                    vec![Stmt::when(is_set, vec![Stmt::Assign(var, value.into())])]
                }
                // A truth that no iteration updates keeps its value, which need not be 1.
                Total::Reduced(op @ (ReduceOp::All | ReduceOp::Any)) => {
                    let differs = total.compare(CmpOp::Ne, next.clone());
                    vec![Stmt::when(differs, update(self.frame, var, op, next))]
                }
                Total::Reduced(op)
                    if ty.is_float() && with_nan(&reducing.body, var) >= WithNan::Replaced =>
                {
                    update(self.frame, var, op.keeping_nans(), next)
                }
                Total::Reduced(op) => update(self.frame, var, op, next),
            });
        }
        let info = LoopInfo { at: lanes.at.clone(), ..LoopInfo::default() };
        let join = For { index: other, count: used.clone() - 1, body: joins, info };
        joining.push(Stmt::For(join.into()));
        self.verdicts.insert(other, Verdict::in_order("it joins subtotals"));

        self.keep_share(&mut reducing, depth, lane, used);
        share.push(Stmt::For(reducing.into()));
        [[share, stores].concat(), joining]
    }

    /// Leaves a nest of this depth with the iterations of one lane. Bands share out its outermost
    /// loop, and the lanes of a band its innermost.
    fn keep_share(&mut self, nest: &mut For, depth: usize, lane: Expr, used: Expr) {
        let width = used.clone().binary(BinOp::Min, Expr::i64(BAND));
        let (bands, length) = (used / width.clone(), nest.count.clone());
        let stretch = (length.clone().binary(BinOp::Max, Expr::i64(0)) + bands.clone() - 1) / bands;
        let stretch = if depth == 1 { (stretch + (BAND - 1)) & -BAND } else { stretch };
        let first = lane.clone() / width.clone() * stretch.clone();
        nest.count = stretch.binary(BinOp::Min, length - first.clone());
        self.renumber(nest, |turn| first + turn);

        let mut innermost = nest;
        for _ in 1..depth {
            let Some(Stmt::For(inner)) = innermost.body.last_mut() else {
                unreachable!("each loop of a nest ends with the next")
            };
            innermost = inner;
        }
        let place = lane % width.clone();
        let left = innermost.count.clone() - place.clone();
        innermost.count = (left + width.clone() - 1) / width.clone();
        self.renumber(innermost, |turn| place + turn * width);
    }

    /// Gives a loop a new index, from which each iteration works out the old one.
    fn renumber(&mut self, counted: &mut For, old: impl FnOnce(Expr) -> Expr) {
        let turn = self.frame.new_var("", Ty::I64);
        let index = std::mem::replace(&mut counted.index, turn);
        counted.body.insert(0, Stmt::Assign(index, old(self.frame.read(turn))));
        counted.info.schedule = Schedule::Auto;
    }
}
