//! Cuts the body of a marked nest into phases, each of which runs for all rows before the next.
//!
//! Before: `for j { w = a[j][0]; for i { a[j][i] /= w } }`, where `w` keeps `i` from being an axis
//! After:  `[j] { kept[j] = a[j][0] }`, then `[j, i] { a[j][i] /= kept[j] }`
//!
//! A loop that reduces into a scalar of the row is a phase of its own, with [subtotals](super::subtotals).
//! A sequential loop around such a one goes to the host, and repeats its phases.

use halocline_ir::{Axis, Expr, For, HostOp, Independence, Schedule, Stmt, Value, free_exits};

use super::gangs::fails;
use super::nest::Nest;
use super::rows::{MOST_ROWS, Rows, Table};
use super::subtotals::{BAND, LEAST_TERMS};
use super::{Splitter, Stuck};
use crate::flow::{self, Vars};
use crate::report::{Remark, Topic};

/// One thread ends a shorter loop that reduces nothing sooner than a second launch would start.
pub const LEAST_ITERATIONS: i64 = 128;

pub(super) struct Phased {
    pub rows: Rows,
    /// Each is a reason to run the nest in this way.
    pub gains: Vec<Expr>,
    /// The host's code that comes first.
    pub before: Vec<Stmt>,
    pub phases: Vec<Phase>,
}

impl Phased {
    fn of(rows: Rows) -> Phased {
        Phased { rows, gains: Vec::new(), before: Vec::new(), phases: Vec::new() }
    }
}

pub(super) enum Phase {
    Rows(Vec<Stmt>),
    /// The last axis, the body, and the user's loops that it deals out.
    Lanes(Axis, Vec<Stmt>, Vars),
    /// A loop without its body, and the phases of each turn.
    Repeated(For, Vec<Phase>),
}

impl Splitter<'_> {
    /// Gives when it pays. `None` if it cannot be done, or would make no further loop parallel.
    pub(super) fn phased(&mut self, top: &For, after: &Vars) -> Option<(Expr, Phased)> {
        let totals = self.totals_of(top);
        let is_level = |it: &For| {
            self.is_promised(it)
                && it.info.privates.locals.is_empty()
                && self.totals_of(it).is_subset(&totals)
        };
        if !is_level(top) || !(&flow::assigned(&top.body) & after).is_subset(&totals) {
            return None;
        }
        let (rows, body) = Rows::of(top, totals.clone(), is_level);
        let mut phased = Phased::of(rows);
        self.add_phases(&mut phased, body)?;
        Some((phased.gains.drain(..).reduce(|a, b| a | b)?, phased))
    }

    fn add_phases(&mut self, phased: &mut Phased, mut body: Vec<Stmt>) -> Option<()> {
        while let Some(cut) = self.cut_at_reduction(&body, &phased.rows) {
            body = self.add_subtotals(phased, cut)?;
        }
        self.add_rest(phased, body);
        Some(())
    }

    /// Adds statements among which no reducing loop stands, unless inside a sequential one.
    pub(super) fn add_rest(&mut self, phased: &mut Phased, body: Vec<Stmt>) {
        let repeated = (0..body.len()).find_map(|place| self.repeated(&phased.rows, &body, place));
        let Some((before, mut inner, counted, after)) = repeated else {
            return self.add_rows(phased, body);
        };
        phased.rows = inner.rows;
        phased.gains.append(&mut inner.gains);
        phased.before.append(&mut inner.before);
        self.add_rows(phased, before);
        phased.phases.push(Phase::Repeated(counted, inner.phases));
        self.add_rest(phased, after);
    }

    /// If the statement at `place` is a loop for the host to repeat: what comes before it, the
    /// phases of a turn, the loop itself, and what comes after it.
    fn repeated(
        &mut self,
        rows: &Rows,
        body: &[Stmt],
        place: usize,
    ) -> Option<(Vec<Stmt>, Phased, For, Vec<Stmt>)> {
        let (before, [Stmt::For(counted), after @ ..]) = body.split_at(place) else { return None };
        let is_sequential = self.verdicts[&counted.index].basis.is_err()
            || !self.totals_of(counted).is_subset(&rows.totals);
        let can_leave = is_sequential
            && counted.info.schedule != Schedule::Threads
            && counted.info.privates.locals.is_empty()
            && free_exits(&counted.body).is_empty();
        let count = rows.for_host(before, counted.count.clone()).filter(|_| can_leave)?;
        self.cut_at_reduction(&counted.body, rows)?;

        let (mut inner, mut before) = (Phased::of(rows.clone()), before.to_vec());
        let outlive = &flow::exposed(&counted.body) | &flow::exposed(after);
        let carried = &flow::assigned(&counted.body) & &outlive;
        let [stores, loads] = inner.rows.carry(self.frame, &mut before, &carried)?;
        let [turn, after] =
            [[&loads, &counted.body[..], &stores].concat(), [&loads, after].concat()];
        let start = inner.rows.hand_on(self.frame, &mut before, &[&turn[..], &after].concat())?;
        self.add_phases(&mut inner, [&start[..], &turn].concat())?;
        let shell =
            For { index: counted.index, count, body: Vec::new(), info: counted.info.clone() };
        (!inner.gains.is_empty()).then(|| (before, inner, shell, [start, after].concat()))
    }

    /// Adds `body` as one phase, or as one for each marked loop if more of those are then axes.
    fn add_rows(&mut self, phased: &mut Phased, body: Vec<Stmt>) {
        let left_out = |splitter: &Self, rows: &Rows, body: &[Stmt]| -> Vars {
            splitter.left_out(&rows.around(body.to_vec())).iter().map(|it| it.index).collect()
        };
        let stuck = left_out(self, &phased.rows, &body);
        let mut rows = phased.rows.clone();
        let pieces = (!stuck.is_empty()).then(|| self.cut_at_loops(&body, &mut rows)).flatten();
        let mut gains = Vec::new();
        for piece in pieces.iter().flatten() {
            let freed = &stuck - &left_out(self, &rows, piece);
            for (place, stmt) in piece.iter().enumerate() {
                let loops = flow::loops(std::slice::from_ref(stmt));
                let Some(counted) = loops.iter().find(|it| freed.contains(&it.index)) else {
                    continue;
                };
                let terms = rows.for_host(&piece[..place], self.terms(counted));
                gains.push(rows.are_few_and_long(terms, LEAST_ITERATIONS));
            }
        }
        gains.retain(|it| !fails(it));
        match pieces {
            Some(pieces) if !gains.is_empty() => {
                phased.rows = rows;
                phased.gains.append(&mut gains);
                phased.phases.extend(pieces.into_iter().map(Phase::Rows));
            }
            _ => phased.phases.push(Phase::Rows(body)),
        }
    }

    /// Starts a piece at each statement that holds a marked loop.
    fn cut_at_loops(&mut self, body: &[Stmt], rows: &mut Rows) -> Option<Vec<Vec<Stmt>>> {
        let (mut pieces, mut piece) = (Vec::new(), Vec::new());
        for (place, stmt) in body.iter().enumerate() {
            if !self.marked_loops(std::slice::from_ref(stmt)).is_empty() {
                let start = rows.hand_on(self.frame, &mut piece, &body[place..])?;
                pieces.push(std::mem::replace(&mut piece, start));
            }
            piece.push(stmt.clone());
        }
        pieces.push(piece);
        Some(pieces)
    }

    /// The host's code. `repeats` says that a loop of the host's lies around it.
    pub(super) fn in_phases(
        &mut self,
        Phased { rows, before: mut code, phases, .. }: Phased,
        after: &Vars,
        repeats: bool,
    ) -> Result<Vec<Stmt>, Stuck> {
        let outermost = rows.axes().remove(0);
        for Table { pointer, ty, cells } in &rows.tables {
            let scratch = |cells: Expr| {
                let (pointer, bytes) = (*pointer, cells * i64::from(ty.bytes()));
                Stmt::host(HostOp::Scratch { pointer, bytes, at: outermost.at.clone() })
            };
            // Scratch memory lasts until the construct ends, so a loop must not ask for it each time.
            if repeats {
                let each = cells.as_const().map_or(BAND, Value::as_i64);
                self.scratch.push(scratch(Expr::i64(MOST_ROWS * each)));
            } else {
                code.push(scratch(rows.count() * cells.clone()));
            }
        }
        Ok([code, self.run_phases(&rows, phases, after)?].concat())
    }

    fn run_phases(
        &mut self,
        rows: &Rows,
        phases: Vec<Phase>,
        after: &Vars,
    ) -> Result<Vec<Stmt>, Stuck> {
        let mut code = Vec::new();
        let mut reductions = self.verdicts[&rows.axes()[0].index].reductions.clone();
        reductions.retain(|it| after.contains(&it.var));
        for phase in phases {
            code.extend(match phase {
                Phase::Rows(body) => self.parallel(rows.around(body), after)?,
                Phase::Repeated(mut counted, phases) => {
                    let repeats = std::mem::replace(&mut self.repeats, true);
                    counted.body = self.run_phases(rows, phases, after)?;
                    (counted.info.privates, self.repeats) = (Default::default(), repeats);
                    vec![Stmt::For(counted.into())]
                }
                Phase::Lanes(lanes, body, dealt) => {
                    let (at, axes) = (lanes.at.clone(), [rows.axes(), vec![lanes]].concat());
                    let indices = axes.iter().map(|axis| axis.index).chain(dealt);
                    self.axes.extend(indices.map(|index| (index, Independence::Promised)));
                    let text = format!(
                        "threads make subtotals, if it has {LEAST_TERMS} terms or more and the loops around it are short"
                    );
                    self.remarks.push(Remark::new(&at, Topic::Reduction, text));
                    self.launch(Nest { axes, body }, &reductions, &at)
                }
            });
        }
        Ok(code)
    }
}
