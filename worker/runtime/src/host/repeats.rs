//! Answers a visit that is like an earlier one with that one's launches.
//!
//! On a small grid, looking up a region's arrays and its shape takes longer than its kernel runs.
//! A visit that has changed nothing in the table of mappings is therefore traced. Until that table
//! changes, a visit with the same addresses and bounds takes the same way, and only its other
//! scalars have to be filled in.

use std::sync::Arc;

use anyhow::Result;
use halocline_ir::{Counter, Expr, HostOp, Kernel, Stmt, Ty, Value, VarId};

use super::Host;
use super::construct::Visit;
use super::launches::Backing;
use crate::command::{Arg, Few};
use crate::engine::Shaped;
use crate::process::floats::Modes;
use crate::process::guards;

/// A routine of a multigrid solver has two for each level.
const MAX_TRACES: usize = 32;
const MAX_STEPS: usize = 256;

/// One thing that a visit has done.
enum Step {
    Assign(VarId, &'static Expr),
    /// The runtime has answered a question.
    Set(VarId, Value),
    /// The way of the visit, or a section, depends on this.
    Observe(&'static Expr),
    Launch(Arc<Shaped>, Few<Backing>),
    NoteCells(u64),
}

/// Of a visit that is being traced: its variables at the start, and its steps so far.
#[derive(Default)]
pub struct Tracer(Option<(Vec<Value>, Vec<Step>)>);

struct Trace {
    /// The values at its start that its way depends on.
    given: Vec<(VarId, u64)>,
    steps: Vec<Step>,
    /// The small mappings whose bytes on the host are noted before it writes them.
    noted: Vec<u64>,
    /// Whether a launch suits only some values of a scalar, as that of a [restless](super::restless) kernel does.
    is_choosy: bool,
}

/// Those of one construct.
#[derive(Default)]
pub struct Traces {
    /// The state of the table, and the thread's modes, for which they hold.
    state: (u64, Modes),
    all: Vec<Trace>,
}

impl Tracer {
    fn push(&mut self, step: Step) {
        if let Some((_, steps)) = &mut self.0 {
            steps.push(step);
        }
    }

    /// The visit does something that a repeat would have to do too.
    pub fn give_up(&mut self) {
        self.0 = None;
    }

    pub fn launched(&mut self, shaped: &Arc<Shaped>, backings: &Few<Backing>) {
        if self.0.is_some() {
            self.push(Step::Launch(shaped.clone(), backings.clone()));
        }
    }

    pub fn noted_cells(&mut self, start: u64) {
        self.push(Step::NoteCells(start));
    }

    /// Call it before a statement is carried out.
    pub fn before(&mut self, stmt: &'static Stmt) {
        if self.0.is_none() {
            return;
        }
        let is_traced = match stmt {
            Stmt::Assign(var, value) => return self.push(Step::Assign(*var, value)),
            Stmt::Host(op) => matches!(
                **op,
                HostOp::Enter { counter: Counter::Structured, .. }
                    | HostOp::Exit { counter: Counter::Structured, .. }
                    | HostOp::Launch(_)
                    | HostOp::Apart { .. }
                    | HostOp::FlushModes { .. }
                    | HostOp::Async { .. }
                    | HostOp::Wait
            ),
            _ => matches!(stmt, Stmt::If { .. } | Stmt::Block { .. } | Stmt::Exit(_)),
        };
        stmt.exprs().into_iter().for_each(|expr| self.push(Step::Observe(expr)));
        if !is_traced {
            self.give_up();
        }
    }

    pub fn set(&mut self, var: VarId, value: Value) {
        self.push(Step::Set(var, value));
    }
}

impl Trace {
    /// The variables at the start that decide a visit's way, or an argument that `is_pinned`.
    /// `None` if a result of the visit's own does.
    fn deciding(
        steps: &[Step],
        visit: &Visit,
        kernels: &[&Kernel],
        is_pinned: fn(&Arg) -> bool,
    ) -> Option<Vec<bool>> {
        let mut matters = vec![false; visit.vars.len()];
        let mark = |expr: &Expr, matters: &mut [bool]| {
            expr.walk(&mut |node| {
                if let Expr::Var(var, _) = node {
                    matters[var.index()] = true;
                }
            })
        };
        for step in steps.iter().rev() {
            match step {
                Step::Assign(var, value) if std::mem::take(&mut matters[var.index()]) => {
                    mark(value, &mut matters)
                }
                Step::Assign(..) | Step::NoteCells(_) => {}
                Step::Set(var, _) => matters[var.index()] = false,
                Step::Observe(expr) => mark(expr, &mut matters),
                Step::Launch(shaped, _) => {
                    let Kernel { params, reductions, .. } = kernels[shaped.launch.kernel.index()];
                    reductions.iter().all(|it| !matters[it.var.index()]).then_some(())?;
                    let fixed = params.iter().zip(&shaped.launch.args);
                    let fixed = fixed.filter(|(param, arg)| {
                        is_pinned(arg) || visit.construct.frame.ty(**param) == Ty::Ptr
                    });
                    fixed.for_each(|(param, _)| matters[param.index()] = true);
                }
            }
        }
        Some(matters)
    }

    fn of(steps: Vec<Step>, visit: &Visit, start: &[Value], kernels: &[&Kernel]) -> Option<Trace> {
        // The ranges are checked before the first step, when there is no result yet.
        Trace::deciding(&steps, visit, kernels, |arg| !matches!(arg, Arg::Free(_)))?;
        let is_pinned = |arg: &Arg| !matches!(arg, Arg::Free(_) | Arg::Ranging(..) | Arg::Odd(_));
        let mut matters = Trace::deciding(&steps, visit, kernels, is_pinned)?;
        visit.construct.cells.iter().for_each(|cell| matters[cell.address.index()] = true);
        let given = visit.construct.inputs.iter().filter(|input| matters[input.index()]);
        let is_needed = |step: &Step| !matches!(step, Step::Observe(_));
        let noted =
            |step: &Step| if let Step::NoteCells(start) = step { Some(*start) } else { None };
        let noted = Vec::from_iter(steps.iter().filter_map(noted));
        // A cell may lie in what the visit writes, and would have to be read again.
        (noted.is_empty() || visit.construct.cells.is_empty()).then_some(())?;
        Some(Trace {
            noted,
            given: given.map(|input| (*input, start[input.index()].bits())).collect(),
            is_choosy: steps.iter().any(|step| {
                let is_bound = |arg: &Arg| matches!(arg, Arg::Ranging(..) | Arg::Odd(_));
                matches!(step, Step::Launch(it, _) if it.launch.args.iter().any(is_bound))
            }),
            steps: steps.into_iter().filter(is_needed).collect(),
        })
    }

    fn suits(&self, visit: &Visit, kernels: &[&Kernel]) -> bool {
        self.given.iter().all(|(var, bits)| visit.vars[var.index()].bits() == *bits)
            && (!self.is_choosy || self.suits_its_launches(visit.vars.clone(), kernels))
    }

    fn suits_its_launches(&self, mut vars: Vec<Value>, kernels: &[&Kernel]) -> bool {
        self.steps.iter().all(|step| match step {
            Step::Assign(var, value) => value
                .eval_with(|var| Some(vars[var.index()]))
                .map(|it| vars[var.index()] = it)
                .is_some(),
            Step::Set(var, value) => {
                vars[var.index()] = *value;
                true
            }
            Step::Launch(shaped, _) => {
                let params = &kernels[shaped.launch.kernel.index()].params;
                params.iter().zip(&shaped.launch.args).all(|(param, arg)| match *arg {
                    Arg::Ranging(_, most) => {
                        (0..=most.into()).contains(&vars[param.index()].as_i128())
                    }
                    Arg::Odd(is_odd) => vars[param.index()].bits() & 1 == u64::from(is_odd),
                    _ => true,
                })
            }
            Step::Observe(_) | Step::NoteCells(_) => true,
        })
    }
}

impl Host {
    /// Says whether it has carried the visit out. If not, it may have begun to trace it.
    pub fn repeat(&mut self, visit: &mut Visit) -> Result<bool> {
        let (state, number) = ((self.present.changes, self.float_modes), visit.number());
        let traces = &mut self.traces[number];
        if traces.state != state {
            *traces = Traces { state, all: Vec::new() };
            return Ok(false);
        }
        let Some(found) = traces.all.iter().position(|it| it.suits(visit, &self.kernels)) else {
            if traces.all.len() < MAX_TRACES && !self.checks {
                visit.tracer = Tracer(Some((visit.vars.clone(), Vec::new())));
            }
            return Ok(false);
        };
        // Looking at guarded memory may change the table, which a trace cannot follow.
        let is_guarded = |start: &u64| {
            let pages = guards::pages_of(&self.present.by_start[start].host);
            guards::are_any() && !guards::barred(&pages, guards::Need::Read).is_empty()
        };
        if traces.all[found].noted.iter().any(is_guarded) {
            return Ok(false);
        }
        let mut steps = std::mem::take(&mut traces.all[found].steps);
        for step in &mut steps {
            match step {
                Step::Assign(var, value) => visit.vars[var.index()] = visit.eval(value)?,
                Step::Set(var, value) => visit.vars[var.index()] = *value,
                Step::Observe(_) => {}
                Step::NoteCells(start) => _ = self.note_change(*start)?,
                Step::Launch(shaped, backings) => {
                    let params = &self.kernels[shaped.launch.kernel.index()].params;
                    for (word, param) in params.iter().enumerate() {
                        let bits = visit.vars[param.index()].bits();
                        let arg = match shaped.launch.args[word] {
                            Arg::Free(_) => Arg::Free(bits),
                            Arg::Ranging(_, most) => Arg::Ranging(bits as u32, most),
                            _ => continue,
                        };
                        if arg != shaped.launch.args[word] {
                            let own = Arc::make_mut(shaped);
                            (own.launch.args[word], own.words[word]) = (arg, bits);
                        }
                    }
                    self.issue(visit, shaped, backings)?;
                }
            }
        }
        self.traces[number].all[found].steps = steps;
        Ok(true)
    }

    /// The visit has ended.
    pub fn keep_trace(&mut self, visit: &mut Visit) {
        let Some((start, steps)) = visit.tracer.0.take() else { return };
        let traces = &mut self.traces[visit.number()];
        if traces.state.0 == self.present.changes
            && visit.saved.is_empty()
            && steps.len() <= MAX_STEPS
        {
            traces.all.extend(Trace::of(steps, visit, &start, &self.kernels));
        }
    }
}
