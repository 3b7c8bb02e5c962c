//! Statements, and the directives among them.

use halocline_directives::{Atomic, Kind};
use halocline_ir::{self as ir, CmpOp};

use super::arithmetic::logic;
use super::{Lowered, Lowerer, fold};
use crate::ast::*;

impl<'a> Lowerer<'a> {
    pub(super) fn stmt(&mut self, stmt: &'a Stmt) -> Lowered {
        let at = stmt.at;
        self.deeper(at, |this| match &stmt.kind {
            StmtKind::Assign(target, value) => this.assignment(target, value, at),
            StmtKind::Call(call) => this.call(call, at),
            StmtKind::If(arms) => this.construct(stmt, |this| {
                this.branches(arms.iter().collect(), &|this, test| this.condition(test))
            }),
            StmtKind::Select(value, arms) => {
                this.construct(stmt, |this| this.select_case(value, arms))
            }
            StmtKind::Where(arms) => this.masked(arms, at),
            StmtKind::Forall(header, body) => this.forall(header, body),
            StmtKind::Do(control, body) => this.repeat(stmt, control, body),
            StmtKind::Block(scope, body) => this.construct(stmt, |this| this.block(*scope, body)),
            StmtKind::Exit(_) | StmtKind::Cycle(_) | StmtKind::Goto(_) | StmtKind::Return => {
                this.jump(stmt)
            }
            StmtKind::Continue => Ok(()),
            StmtKind::Directive(placed) => this.directive(stmt, placed),
            StmtKind::Point(..) => {
                let error = this.unsupported(at, "this pointer assignment on the device");
                Err(error.help("make the pointer `private`, and point it in one block only"))
            }
            StmtKind::Allocate(_) | StmtKind::Deallocate(_) => Err(this
                .unsupported(at, "allocating on the device")
                .help("give the array an explicit shape")),
            StmtKind::Sentinel | StmtKind::Other(_) => this.other_statement(stmt),
        })
    }

    fn directive(&mut self, stmt: &'a Stmt, placed: &'a Placed) -> Lowered {
        let is_in_procedure =
            self.activations.iter().any(|it| self.program.scopes[it.scope].is_procedure());
        match placed.directive.kind {
            // An aligned load is indivisible on every device.
            Kind::Atomic(Atomic::Read) => self.sequence(&placed.body),
            Kind::Atomic(atomic) => self
                .indivisibly(atomic == Atomic::Write, stmt.at, |this| this.sequence(&placed.body)),
            Kind::Hint => Ok(()),
            Kind::Loop | Kind::Scope | Kind::Barrier => self.directed(stmt, placed),
            // A procedure that is called from the host as well may have regions of its own.
            Kind::Compute(_) if is_in_procedure || placed.directive.is_bare_loop() => {
                self.directed(stmt, placed)
            }
            _ if is_in_procedure => self.sequence(&placed.body),
            _ => {
                Err(self
                    .error(stmt.at, format!("`{}` inside a compute region", placed.directive.name)))
            }
        }
    }

    pub(super) fn indivisibly(
        &mut self,
        only_writes: bool,
        at: At,
        lower: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered {
        let (code, at) = (self.collect(lower)?, self.span(at));
        self.out.extend(ir::indivisible(&mut self.frame, code, only_writes, &at));
        Ok(())
    }

    /// An arm is taken if one of its tests holds, or if it has none.
    fn branches(
        &mut self,
        mut arms: Vec<&'a Arm>,
        test: &dyn Fn(&mut Self, &'a Expr) -> Lowered<ir::Expr>,
    ) -> Lowered {
        if arms.is_empty() {
            return Ok(());
        }
        let arm = arms.remove(0);
        let tests = arm.tests.iter().map(|it| test(self, it)).collect::<Lowered<Vec<_>>>()?;
        let cond =
            tests.into_iter().reduce(|a, b| logic(Logic::Or, a, b)).unwrap_or(ir::Expr::bool(true));
        match cond.as_const() {
            Some(truth) if truth.is_true() => self.sequence(&arm.body),
            Some(_) => self.branches(arms, test),
            None => {
                self.branches += 1;
                let then = self.collect(|this| this.sequence(&arm.body))?;
                let otherwise = self.collect(|this| {
                    this.deeper(arm.tests[0].at, |this| this.branches(arms, test))
                })?;
                self.branches -= 1;
                self.emit(ir::Stmt::If { cond, then, otherwise });
                Ok(())
            }
        }
    }

    fn select_case(&mut self, selector: &'a Expr, arms: &'a [Arm]) -> Lowered {
        let mut arms: Vec<&Arm> = arms.iter().collect();
        arms.sort_by_key(|arm| arm.tests.is_empty());
        if let Some(text) = self.text(selector)? {
            return self.branches(arms, &|this, case| this.is_case(text.clone(), case));
        }
        let value = self.expr(selector)?;
        let (ty, value) = (value.ty, value.number_at(self, &[])?);
        let value = self.temporary(value);
        self.branches(arms, &|this, case| {
            let mut holds = |op, bound: Option<&'a Expr>| match bound {
                Some(bound) => {
                    this.scalar(bound, ty).map(|bound| fold(value.clone().compare(op, bound)))
                }
                None => Ok(ir::Expr::bool(true)),
            };
            match &case.kind {
                ExprKind::Range([low, high, _]) => Ok(logic(
                    Logic::And,
                    holds(CmpOp::Ge, low.as_deref())?,
                    holds(CmpOp::Le, high.as_deref())?,
                )),
                _ => holds(CmpOp::Eq, Some(case)),
            }
        })
    }

    fn block(&mut self, scope: ScopeId, body: &'a [Stmt]) -> Lowered {
        let mut bound = Vec::new();
        for (name, symbol) in &self.program.scopes[scope].symbols {
            if let Meaning::Alias(selector) = &symbol.meaning {
                bound.push(((scope, &name[..]), self.actual(selector)?));
            }
        }
        self.activate(scope, |this| {
            this.places.extend(bound);
            this.sequence(body)
        })
    }
}
