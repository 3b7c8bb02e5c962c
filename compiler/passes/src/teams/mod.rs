//! Turns OpenMP's teams and threads into loops, where the program can tell how many there are.
//!
//! Before: `teams(n) { parallel(m) { a[team_number * m + thread_number] = 0 } }`
//! After:  `for team < n independent { for thread < m independent { a[team * m + thread] = 0 } }`
//!
//! That takes a clause that gives the number, and code that asks which team or thread it is, or
//! whose effects add up. Any other construct runs once, as one team or thread, and its loops are
//! left for `split` to spread over the device. Threads that meet at a barrier are cut into phases,
//! like those of an explicit kernel.
//!
//! Needs every routine to be inlined.

mod sharing;

use std::collections::BTreeMap;

use halocline_ir::{
    BinOp, Builtin, CmpOp, Construct, Diagnostic, Expr, For, Frame, LocalId, Marker, Schedule,
    Stmt, Ty, VarId, var_counts, walk, walk_mut,
};

use crate::flow::{self, Liveness, Vars};
use crate::grid::{in_phases, pinned};

/// What differs between teams and threads.
struct Level {
    name: &'static str,
    construct: Marker,
    number: Marker,
    count: Marker,
    sharing: &'static [Marker],
}

const TEAMS: Level = Level {
    name: "team",
    construct: Marker::Teams,
    number: Marker::TeamNumber,
    count: Marker::TeamCount,
    sharing: &[Marker::Distribute],
};

const THREADS: Level = Level {
    name: "thread",
    construct: Marker::Parallel,
    number: Marker::ThreadNumber,
    count: Marker::ThreadCount,
    sharing: &[Marker::Workshare, Marker::Single],
};

/// What holds around the statement in hand.
#[derive(Clone, Default)]
struct Around {
    thread_limit: Option<Expr>,
    is_in_parallel: bool,
}

struct Unfolder<'a> {
    frame: &'a mut Frame,
    /// By the index of each construct's loop, the variables that it declares.
    declared: BTreeMap<VarId, Vars>,
    /// All iterations of some loop were told the same team or thread, and share what that picks.
    shares_numbers: bool,
}

/// The marker that a block or a loop begins with.
fn opening(stmt: &Stmt) -> Option<Marker> {
    let marker = match stmt {
        Stmt::For(counted) => Marker::of(counted.body.first()?)?,
        Stmt::Block { body, .. } => Marker::of(body.first()?)?,
        _ => return None,
    };
    let of_loop = matches!(marker, Marker::Teams | Marker::Parallel);
    let of_block =
        [TEAMS.sharing, THREADS.sharing, &[Marker::ThreadLimit]].concat().contains(&marker);
    if matches!(stmt, Stmt::For(_)) { of_loop } else { of_block }.then_some(marker)
}

/// Takes the marker off `body`, and gives its number unless the program gave none.
fn take_number(body: &mut Vec<Stmt>) -> Option<Expr> {
    body.remove(0).exprs().pop().cloned().filter(|number| *number != Expr::i64(0))
}

/// Visits the statements of one construct, inner ones first, but none of a `parallel` inside it
/// unless `is_deep`.
fn each_own(body: &mut [Stmt], is_deep: bool, visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in body.iter_mut().filter(|it| is_deep || opening(it) != Some(Marker::Parallel)) {
        stmt.bodies_mut().into_iter().for_each(|inner| each_own(inner, is_deep, visit));
        visit(stmt);
    }
}

fn answer(stmt: &mut Stmt, value: Expr) {
    let result = stmt.assigned().last().map(|&var| Stmt::Assign(var, value.cast(Ty::I32)));
    *stmt = result.unwrap_or_else(nothing);
}

fn nothing() -> Stmt {
    Stmt::when(Expr::bool(false), Vec::new())
}

pub fn unfold_teams(construct: &mut Construct) -> Result<(), Diagnostic> {
    let declared = declared(construct);
    let mut unfolder = Unfolder { frame: &mut construct.frame, declared, shares_numbers: false };
    unfolder.body(&mut construct.body, &Around::default(), &mut Vec::new())?;
    if unfolder.shares_numbers {
        walk_mut(&mut construct.body, &mut |stmt| match stmt {
            Stmt::For(it) if it.info.schedule == Schedule::Independent => {
                let is_unfolded = unfolder.declared.contains_key(&it.index);
                it.info.schedule = if is_unfolded { it.info.schedule } else { Schedule::Auto };
            }
            _ => {}
        });
    }
    let outputs = construct.outputs.iter().copied().collect();
    if flow::loops(&construct.body).iter().any(|it| it.info.schedule == Schedule::Threads) {
        order_phases(&mut construct.body, outputs, &mut Liveness::default());
    }
    Ok(())
}

fn declared(construct: &Construct) -> BTreeMap<VarId, Vars> {
    let (mut found, mut everywhere) = (BTreeMap::new(), None);
    walk(&construct.body, &mut |stmt| {
        let (Stmt::For(counted), Some(_)) = (stmt, opening(stmt)) else { return };
        let everywhere = everywhere.get_or_insert_with(|| var_counts(&construct.body));
        let own = var_counts(&counted.body).into_iter().filter(|(var, count)| {
            *var > counted.index && everywhere[var] == *count && !construct.inputs.contains(var)
        });
        found.insert(counted.index, own.map(|(var, _)| var).collect());
    });
    found
}

impl Unfolder<'_> {
    /// `owned` are the locals of the loop around `body`.
    fn body(
        &mut self,
        body: &mut Vec<Stmt>,
        around: &Around,
        owned: &mut Vec<LocalId>,
    ) -> Result<(), Diagnostic> {
        for mut stmt in std::mem::take(body) {
            match (opening(&stmt), Marker::of(&stmt), &mut stmt) {
                (Some(_), _, Stmt::For(counted)) => {
                    self.construct((**counted).clone(), around, owned, body)?;
                    continue;
                }
                // What is still shared out here is shared by one team or thread.
                (Some(marker), _, Stmt::Block { body: inner, .. }) => {
                    let (mut around, number) = (around.clone(), take_number(inner));
                    if let (Marker::ThreadLimit, Some(limit)) = (marker, number) {
                        around.thread_limit = Some(pinned(&limit, self.frame, body));
                    }
                    self.body(inner, &around, owned)?;
                    body.append(inner);
                    continue;
                }
                (_, Some(Marker::Barrier | Marker::Broadcast), _) => continue,
                (_, Some(Marker::TeamNumber | Marker::ThreadNumber), stmt) => {
                    self.shares_numbers = true;
                    answer(stmt, Expr::i64(0));
                }
                (_, Some(Marker::TeamCount | Marker::ThreadCount), stmt) => {
                    answer(stmt, Expr::i64(1))
                }
                (_, Some(Marker::InParallel), stmt) => answer(stmt, Expr::i64(0)),
                (_, Some(Marker::MostThreads), stmt) => {
                    answer(stmt, around.thread_limit.clone().unwrap_or(Expr::i64(1)))
                }
                (_, _, Stmt::For(it)) => {
                    self.body(&mut it.body, around, &mut it.info.privates.locals)?
                }
                (_, _, stmt) => {
                    stmt.bodies_mut().into_iter().try_for_each(|it| self.body(it, around, owned))?
                }
            }
            body.push(stmt);
        }
        Ok(())
    }

    fn construct(
        &mut self,
        mut counted: For,
        around: &Around,
        owned: &mut Vec<LocalId>,
        code: &mut Vec<Stmt>,
    ) -> Result<(), Diagnostic> {
        let is_teams = Marker::of(&counted.body[0]) == Some(TEAMS.construct);
        let (level, asked) =
            (if is_teams { &TEAMS } else { &THREADS }, take_number(&mut counted.body));
        let count = match (asked, around.thread_limit.clone().filter(|_| !is_teams)) {
            _ if around.is_in_parallel => None,
            (Some(asked), Some(limit)) => {
                let is_open = asked.clone().compare(CmpOp::Eq, Expr::i64(0));
                Some(is_open.select(limit.clone(), asked.binary(BinOp::Min, limit)))
            }
            (asked, limit) => asked.or(limit),
        };
        let count = count.map(|it| pinned(&it.binary(BinOp::Max, Expr::i64(1)), self.frame, code));
        let count = count.filter(|count| *count != Expr::i64(1));
        let around =
            Around { is_in_parallel: around.is_in_parallel || !is_teams, ..around.clone() };
        if let Some(count) = &count {
            each_own(&mut counted.body, is_teams, &mut |stmt| match Marker::of(stmt) {
                Some(marker) if marker == level.count => answer(stmt, count.clone()),
                Some(Marker::InParallel) if !is_teams => answer(stmt, Expr::i64(1)),
                _ => {}
            });
        }
        let mut private = self.declared[&counted.index].clone();
        private.extend(&counted.info.privates.vars);
        let Some(count) = count.filter(|_| sharing::can_tell(&counted, level, &private)) else {
            owned.append(&mut counted.info.privates.locals);
            self.body(&mut counted.body, &around, owned)?;
            code.append(&mut counted.body);
            return Ok(());
        };

        let (own, mut after) = (self.frame.read(counted.index), Vec::new());
        each_own(&mut counted.body, is_teams, &mut |stmt| {
            if Marker::of(stmt) == Some(level.number) {
                answer(stmt, own.clone());
            }
        });
        let deals = sharing::deal_out(&mut counted.body, level, [&own, &count], self.frame);
        let meets = !is_teams && mark_barriers(&mut counted.body)?;
        let first_new = self.frame.vars.len() as u32;
        self.body(&mut counted.body, &around, &mut counted.info.privates.locals)?;
        self.give_copies(&mut counted, &mut private, code, &mut after);
        private.extend((first_new..self.frame.vars.len() as u32).map(VarId));

        if meets {
            let shared = &flow::assigned(&counted.body) - &private;
            for local in flow::locals(&counted.body) {
                let mut owners = flow::loops(&counted.body).into_iter().chain([&counted]);
                let is_own = owners.any(|it| it.info.privates.locals.contains(&local));
                self.frame.locals[local.index()].is_shared |= !is_own;
            }
            let first_local = self.frame.locals.len() as u32;
            let For { index, body, info, .. } = counted;
            let mut phases = in_phases(count, index, body, &shared, &info.at, self.frame);
            if deals {
                flow::each_loop_mut(&mut phases, run_in_order);
            }
            owned.extend(info.privates.locals);
            owned.extend((first_local..self.frame.locals.len() as u32).map(LocalId));
            code.extend(phases);
        } else {
            // An array reduction on a loop that is dealt out ends with an update by each.
            let schedule = if deals { Schedule::Auto } else { Schedule::Independent };
            (counted.count, counted.info.name, counted.info.schedule) =
                (count, level.name.into(), schedule);
            code.push(Stmt::For(counted.into()));
        }
        code.append(&mut after);
        Ok(())
    }

    /// Has each team or thread start its variables afresh, and add its part to each reduction.
    fn give_copies(
        &mut self,
        counted: &mut For,
        private: &mut Vars,
        before: &mut Vec<Stmt>,
        after: &mut Vec<Stmt>,
    ) {
        let (frame, For { body, info, .. }) = (&mut *self.frame, counted);
        let (assigned, exposed) = (flow::assigned(body), flow::exposed(body));
        for &var in private.intersection(&assigned) {
            let mut first = Expr::int(frame.ty(var), 0);
            if info.privates.vars.contains(&var) {
                let outer = frame.new_var("", frame.ty(var));
                before.push(Stmt::Assign(outer, frame.read(var)));
                after.push(Stmt::Assign(var, frame.read(outer)));
                first = frame.read(outer);
            }
            body.splice(..0, exposed.contains(&var).then_some(Stmt::Assign(var, first)));
        }
        for reduction in &info.privates.reductions {
            let (var, ty) = (reduction.var, frame.ty(reduction.var));
            let part = frame.new_var(frame.name(var).to_owned(), ty);
            flow::rename(body, var, part);
            body.insert(0, Stmt::Assign(part, reduction.op.identity(ty).into()));
            body.push(Stmt::Assign(var, reduction.op.combine(frame.read(var), frame.read(part))));
        }
    }
}

/// Turns the barriers that threads have to meet at into those of a grid, and says if there are any.
fn mark_barriers(body: &mut Vec<Stmt>) -> Result<bool, Diagnostic> {
    while body.pop_if(|last| Marker::of(last) == Some(Marker::Barrier)).is_some() {}
    let mut outcome = Ok(false);
    each_own(body, false, &mut |stmt| match (Marker::of(stmt), stmt) {
        (Some(Marker::Barrier), Stmt::Call { symbol, .. }) => {
            *symbol = Builtin::Barrier.symbol();
            outcome = outcome.clone().map(|_| true);
        }
        (Some(Marker::Broadcast), Stmt::Call { at, .. }) => {
            let error = Diagnostic::unsupported("`copyprivate` in a team of several threads");
            outcome = Err(error.at(at, "").help("assign a variable that the threads share"));
        }
        _ => {}
    });
    outcome
}

fn run_in_order(counted: &mut For) {
    if counted.info.schedule == Schedule::Threads {
        counted.info.schedule = Schedule::Seq;
    }
}

/// A GPU's threads have no scalars in common, and each runs for itself what lies between two
/// phases. So one thread runs the team if a scalar outlives a phase, or if that code reads memory.
fn order_phases(body: &mut [Stmt], mut live: Vars, liveness: &mut Liveness) {
    let is_phase = |it: &Stmt| matches!(it, Stmt::For(it) if it.info.schedule == Schedule::Threads);
    for stmt in body.iter_mut().rev() {
        let end = liveness.enter(stmt, &live);
        let outlives = is_phase(stmt) && !flow::assigned(stmt.bodies()[0]).is_disjoint(&end);
        for inner in stmt.bodies_mut() {
            order_phases(inner, end.clone(), liveness);
        }
        if let Stmt::For(counted) = stmt {
            let mut between = counted.body.clone();
            flow::retain(&mut between, &|stmt| !is_phase(stmt));
            if outlives {
                run_in_order(counted);
            } else if flow::any_expr(&between, &|node| matches!(node, Expr::Load { .. })) {
                flow::each_loop_mut(&mut counted.body, run_in_order);
            }
        }
        live = liveness.before_stmt(stmt, live);
    }
}
