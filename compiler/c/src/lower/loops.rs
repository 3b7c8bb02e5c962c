//! Loops, and what directives say of their schedule.

use halocline_ir::{self as ir, Diagnostic, For, LoopInfo, Privates, Schedule, Severity, Ty};

use super::counted::{Parts, recognise};
use super::{Lowered, Lowerer, Place, fold};
use crate::ast::*;

/// What a directive says of one loop.
#[derive(Clone)]
pub struct Plan {
    schedule: Schedule,
    privates: Privates,
}

/// The loop that `stmt` is, or is a mere pair of braces around.
fn as_loop(stmt: &Stmt) -> Option<(&Stmt, &Loop)> {
    match &stmt.kind {
        StmtKind::Loop(repeated) => Some((stmt, repeated)),
        StmtKind::Block(body) if body.len() == 1 => as_loop(&body[0]),
        _ => None,
    }
}

/// The only loop directly in `body`, whatever stands beside it.
fn inner_loop(body: &Stmt) -> Option<(&Stmt, &Loop)> {
    match &body.kind {
        StmtKind::Block(list) => {
            let mut loops = list.iter().filter_map(inner_loop);
            loops.next().filter(|_| loops.next().is_none())
        }
        StmtKind::Directive(placed) => inner_loop(placed.body.as_ref()?),
        _ => as_loop(body),
    }
}

impl<'a> Lowerer<'a> {
    /// Lowers the statement after `loop`, or after a compute directive that ends in `loop`.
    pub fn directed_loop(&mut self, placed: &'a Placed, privates: Privates) -> Lowered {
        let (pragma, source) = (&self.cx.pragmas[placed.pragma], self.cx.source);
        let directive = &pragma.directive;
        let looping = directive.looping.clone().unwrap_or_default();
        let Some((outermost, mut repeated)) = placed.body.as_deref().and_then(as_loop) else {
            let error =
                Diagnostic::error(format!("`{}` must be followed by a loop", directive.name));
            return Err(error.at(&pragma.at(source), ""));
        };
        let (mut depth, mut depth_at) = (looping.tiled as i128, &directive.name_at);
        if let Some(text) = &looping.collapse {
            let count =
                placed.operand(text).constant().filter(|it| it.ty().is_int() && it.as_i128() > 0);
            let wrong = || {
                Diagnostic::error("`collapse` takes a positive constant")
                    .at(&pragma.span(source, text), "")
            };
            (depth, depth_at) = (depth.max(count.ok_or_else(wrong)?.as_i128()), text);
        }

        let promised = if self.region.map_or(looping.has_level, |region| directive.promises(region))
        {
            Schedule::Independent
        } else {
            Schedule::Auto
        };
        let schedule = looping.schedule.unwrap_or(promised);
        let mut nest = vec![outermost.id];
        for found in 1..depth {
            let Some((stmt, inner)) = inner_loop(&repeated.body) else {
                let message = format!(
                    "the directive applies to {depth} nested loops, but finds only {found}"
                );
                return Err(Diagnostic::error(message).at(&pragma.span(source, depth_at), ""));
            };
            nest.push(stmt.id);
            repeated = inner;
        }
        let plan = Plan { schedule, privates };
        self.plans.extend(nest.into_iter().map(|id| (id, plan.clone())));
        self.stmt(outermost)
    }

    fn with_copy_of(&mut self, counter: Option<VariableId>, body: &'a Stmt) -> Lowered {
        let Some(id) = counter else { return self.stmt(body) };
        let (Variable { name, ty, .. }, at) = (&self.file[id], &body.range);
        let (original, copy) = (self.variable(id, at)?, self.new_local(name, ty, at)?);
        let value = self.read(&original, ty, at)?;
        self.write(&copy, ty, value, at)?;
        self.places.insert(id, copy);
        self.stmt(body)?;
        self.places.insert(id, original);
        Ok(())
    }

    pub fn repeat(&mut self, stmt: &'a Stmt, repeated: &'a Loop) -> Lowered {
        let (plan, at) =
            (self.plans.remove(&stmt.id), self.span(&(stmt.range.start..stmt.range.start)));
        // A directive promises that the body leaves the counter alone, so a reference gets a copy.
        let counter = repeated.step.as_ref().and_then(Expr::changed).and_then(Expr::variable);
        let copied = counter.filter(|id| {
            plan.is_some()
                && stmt.range.contains(&self.file[*id].declared_at)
                && self.addressed.remove(id)
        });
        let (init, ()) =
            self.nested(|this| repeated.init.iter().try_for_each(|init| this.stmt(init)))?;
        let (before_test, cond) = self.nested(|this| {
            repeated.cond.as_ref().map_or(Ok(ir::Expr::bool(true)), |it| this.condition(it))
        })?;
        let (step, ()) =
            self.nested(|this| repeated.step.iter().try_for_each(|step| this.effect(step)))?;

        let (end, next) = (self.frame.new_label(), self.frame.new_label());
        let outer_break = self.jumps.on_break.replace(end);
        let outer_continue = self.jumps.on_continue.replace(next);
        let outer_locals = std::mem::take(&mut self.owned);
        let body =
            ir::block(next, self.nested(|this| this.with_copy_of(copied, &repeated.body))?.0);
        let locals = std::mem::replace(&mut self.owned, outer_locals);
        (self.jumps.on_break, self.jumps.on_continue) = (outer_break, outer_continue);

        let mut parts = Parts { init, before_test, cond, step, body };
        let is_pure = |symbol: &str| self.cx.pure.contains(symbol);
        let counted = match repeated.body_first {
            true => None,
            false => recognise(&mut parts, &mut self.frame, plan.is_some(), &is_pure),
        };
        let Plan { schedule, mut privates } =
            plan.unwrap_or(Plan { schedule: Schedule::Auto, privates: Privates::default() });
        privates.locals.extend(locals);
        self.out.extend(parts.init);

        let mut stmts = Vec::new();
        if let Some(counted) = counted {
            let index = self.frame.new_var("", Ty::I64);
            let mut body = counted.start_of(self.frame.read(index));
            body.extend(parts.body.into_iter().chain(parts.step));
            let info = LoopInfo {
                name: self.frame.name(counted.var).into(),
                at,
                schedule,
                privates,
                keeps_nans: false,
            };
            stmts.push(ir::Stmt::For(
                For { index, count: counted.count.clone(), body, info }.into(),
            ));
            let is_it = |place: &Place| matches!(place, Place::Var(var) if *var == counted.var);
            let is_read = self.places.iter().filter(|(_, place)| is_it(place)).any(|(id, _)| {
                self.cx.liveness.after(stmt, *id) || self.file[*id].storage != Storage::Automatic
            });
            if is_read {
                stmts.extend(counted.start_of(fold(
                    counted.count.clone().binary(ir::BinOp::Max, ir::Expr::i64(0)),
                )));
            }
        } else if repeated.body_first
            && parts.before_test.is_empty()
            && parts.cond == ir::Expr::bool(false)
        {
            // The `do … while (0)` of a macro.
            self.owned.extend(privates.locals);
            stmts = parts.body;
        } else {
            if schedule == Schedule::Independent {
                let warning =
                    Diagnostic::new(Severity::Warning, "this loop runs in order, on one thread")
                        .at(&at, "its number of iterations is not known when it starts")
                        .help(
                            "write it as `for (i = start; i < end; i += step)`, \
                 with integers that the body leaves alone",
                        );
                self.warnings.push(warning);
            }
            self.owned.extend(privates.locals);
            let mut test = parts.before_test;
            if parts.cond != ir::Expr::bool(true) {
                test.push(ir::Stmt::when(fold(!parts.cond), vec![ir::Stmt::Exit(end)]));
            }
            let body = match repeated.body_first {
                true => [parts.body, test].concat(),
                false => [test, parts.body, parts.step].concat(),
            };
            stmts.push(ir::Stmt::Loop { body, at });
        }
        self.out.extend(ir::block(end, stmts));
        Ok(())
    }
}
