//! `exit`, `cycle`, `return` and `go to`, as exits from blocks.

use std::collections::BTreeSet;

use halocline_ir::{self as ir, Label, block};

use super::{Lowered, Lowerer};
use crate::ast::*;

/// Where the jumps of the region or procedure in hand may go.
#[derive(Default)]
pub struct Targets<'a> {
    /// Each open construct, with its end, and for a loop the end of an iteration.
    constructs: Vec<(&'a Stmt, Label, Option<Label>)>,
    labels: Vec<(u32, Label)>,
    on_return: Option<Label>,
}

fn gotos(body: &[Stmt]) -> BTreeSet<u32> {
    let mut found = BTreeSet::new();
    walk(body, &mut |stmt| {
        found.extend(if let StmtKind::Goto(label) = stmt.kind { Some(label) } else { None })
    });
    found
}

fn jumps_into(from: &[Stmt], to: &[Stmt]) -> bool {
    let targets = gotos(from);
    to.iter().any(|stmt| stmt.label.is_some_and(|label| targets.contains(&label)))
}

impl<'a> Lowerer<'a> {
    /// Lowers `body` in a block that a jump to `number` leaves.
    fn labelled(
        &mut self,
        number: Option<u32>,
        body: impl FnOnce(&mut Self, Label) -> Lowered,
    ) -> Lowered {
        let (label, outer) = (self.frame.new_label(), self.targets.labels.len());
        self.targets.labels.extend(number.map(|number| (number, label)));
        let body = self.collect(|this| body(this, label));
        self.targets.labels.truncate(outer);
        self.out.extend(block(label, body?));
        Ok(())
    }

    /// A construct that `exit` may name.
    pub(super) fn construct(
        &mut self,
        stmt: &'a Stmt,
        body: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered {
        self.labelled(stmt.end_label, |this, end| {
            this.targets.constructs.push((stmt, end, None));
            body(this).map(|()| _ = this.targets.constructs.pop())
        })
    }

    /// One pass through the body of a loop that ends at `end`.
    pub(super) fn iteration(&mut self, stmt: &'a Stmt, end: Label, body: &'a [Stmt]) -> Lowered {
        self.labelled(stmt.end_label, |this, next| {
            this.targets.constructs.push((stmt, end, Some(next)));
            this.sequence(body).map(|()| _ = this.targets.constructs.pop())
        })
    }

    pub(super) fn procedure_body(&mut self, procedure: &'a Scope) -> Lowered {
        let outer = std::mem::take(&mut self.targets);
        let outcome = self.labelled(self.program.lines[procedure.body_end].label, |this, end| {
            this.targets.on_return = Some(end);
            this.sequence(&procedure.body)
        });
        self.targets = outer;
        outcome
    }

    pub(super) fn jump(&mut self, stmt: &'a Stmt) -> Lowered {
        let Targets { constructs, labels, on_return } = &self.targets;
        let named = |name: &Option<String>| {
            constructs.iter().rfind(|(stmt, _, next)| {
                if name.is_some() { stmt.name == *name } else { next.is_some() }
            })
        };
        let label = match &stmt.kind {
            StmtKind::Exit(name) => named(name).map(|it| it.1),
            StmtKind::Cycle(name) => named(name).and_then(|it| it.2),
            StmtKind::Goto(number) => labels.iter().rfind(|it| it.0 == *number).map(|it| it.1),
            _ => *on_return,
        };
        let lost = || {
            self.unsupported(
                stmt.at,
                "a jump out of a compute region, or into the middle of a loop",
            )
        };
        self.emit(ir::Stmt::Exit(label.ok_or_else(lost)?));
        Ok(())
    }

    pub fn sequence(&mut self, list: &'a [Stmt]) -> Lowered {
        self.stretch(list, false)
    }

    /// `is_looping` says that jumps back to the first statement are taken care of.
    fn stretch(&mut self, list: &'a [Stmt], is_looping: bool) -> Lowered {
        let first = usize::from(is_looping);
        let labelled =
            || (first.min(list.len())..list.len()).filter(|&it| list[it].label.is_some());
        let is_forward = |&at: &usize| {
            jumps_into(&list[..at], &list[at..=at]) && !jumps_into(&list[at..], &list[first..at])
        };
        if let Some(target) = labelled().rfind(is_forward) {
            self.labelled(list[target].label, |this, _| this.stretch(&list[..target], is_looping))?;
            return self.sequence(&list[target..]);
        }
        let Some(start) = labelled().find(|&at| jumps_into(&list[at..], &list[at..=at])) else {
            return list.iter().try_for_each(|stmt| self.stmt(stmt));
        };
        let is_whole = |&end: &usize| !jumps_into(&list[end..], &list[start..end]);
        let end = (start + 1..list.len()).find(is_whole).unwrap_or(list.len());
        self.stretch(&list[..start], is_looping)?;
        self.labelled(None, |this, done| {
            let body = this.collect(|this| {
                this.labelled(list[start].label, |this, _| {
                    this.stretch(&list[start..end], true).map(|()| this.emit(ir::Stmt::Exit(done)))
                })
            })?;
            this.emit(ir::Stmt::Loop { body, at: this.span(list[start].at) });
            Ok(())
        })?;
        self.sequence(&list[end..])
    }
}
