//! `break`, `continue`, `return`, `switch` and `goto`, as exits from blocks.

use halocline_ir::{self as ir, CmpOp, Label, Ty, VarId, always_exits, block};

use super::{Lowered, Lowerer, fold};
use crate::ast::*;

/// Where each kind of jump goes from the statement being lowered.
#[derive(Default)]
pub struct Targets<'a> {
    pub on_break: Option<Label>,
    pub on_continue: Option<Label>,
    on_return: Option<Label>,
    /// The labels of all enclosing lists.
    labels: Vec<(&'a str, Label, Option<Resume>)>,
}

/// A jump back sets this variable to this number, to say where the list is to resume.
type Resume = (VarId, i64);

impl<'a> Lowerer<'a> {
    pub fn jump(&mut self, stmt: &'a Stmt) -> Lowered {
        let (word, target) = match &stmt.kind {
            StmtKind::Break => ("break", self.jumps.on_break),
            StmtKind::Continue => ("continue", self.jumps.on_continue),
            StmtKind::Goto(name) => {
                let found = self.jumps.labels.iter().rfind(|(label, ..)| label == name).copied();
                if let Some((.., Some((resume, number)))) = found {
                    self.assign(resume, ir::Expr::int(Ty::I32, number));
                }
                let Some((_, label, _)) = found else {
                    return Err(self.unsupported(
                        &stmt.range,
                        "a `goto` into a block, or out of a compute region",
                    ));
                };
                ("goto", Some(label))
            }
            kind => {
                match (kind, self.result.clone()) {
                    (StmtKind::Return(Some(value)), Some(place)) => {
                        let lowered = self.value(value)?;
                        self.write(&place, &value.ty, lowered, &value.range)?;
                    }
                    (StmtKind::Return(Some(value)), None) => self.effect(value)?,
                    _ => {}
                }
                ("return", self.jumps.on_return)
            }
        };
        let Some(label) = target else {
            let error = self.error(&stmt.range, format!("`{word}` leaves a compute region"));
            return Err(error.help("set a flag, and test it after the region"));
        };
        self.emit(ir::Stmt::Exit(label));
        Ok(())
    }

    pub fn returning(&mut self, body: &'a Stmt) -> Lowered {
        let end = self.frame.new_label();
        self.jumps.on_return = Some(end);
        let (body, ()) = self.nested(|this| this.stmt(body))?;
        self.out.extend(block(end, body));
        Ok(())
    }

    /// Lowers a list of statements. Each label closes a block that began at the top of the list.
    /// If some `goto` jumps back, the whole list becomes a loop that starts by jumping forward.
    pub fn sequence(&mut self, list: &'a [Stmt]) -> Lowered {
        let mut marks = Vec::new();
        for (index, stmt) in list.iter().enumerate() {
            if let StmtKind::Label(name) = &stmt.kind {
                marks.push((index, name.as_str(), self.frame.new_label()));
            }
        }
        let Some(&(first, ..)) = marks.first() else {
            return list.iter().try_for_each(|stmt| self.stmt(stmt));
        };
        let jumps_back = marks.iter().any(|&(index, name, _)| {
            let is_jump = |stmt: &Stmt| matches!(&stmt.kind, StmtKind::Goto(to) if to == name);
            list[index..].iter().any(|stmt| Node::Stmt(stmt).any_stmt(is_jump))
        });
        let (again, done) = (self.frame.new_label(), self.frame.new_label());
        let resume = jumps_back.then(|| self.frame.new_var("", Ty::I32));
        let mut body = Vec::new();
        let outer = self.jumps.labels.len();
        for (number, &(_, name, label)) in (1..).zip(&marks) {
            self.jumps.labels.push((name, label, None));
            if let Some(resume) = resume {
                let is_chosen =
                    self.frame.read(resume).compare(CmpOp::Eq, ir::Expr::int(Ty::I32, number));
                body.push(ir::Stmt::when(is_chosen, vec![ir::Stmt::Exit(label)]));
            }
        }
        let mut start = 0;
        for (number, &(index, name, label)) in (1..).zip(&marks) {
            body.extend(self.nested(|this| this.sequence(&list[start..index]))?.0);
            body = block(label, body);
            self.jumps.labels.push((name, again, resume.map(|resume| (resume, number))));
            start = index + 1;
        }
        body.extend(self.nested(|this| this.sequence(&list[start..]))?.0);
        self.jumps.labels.truncate(outer);
        if let Some(resume) = resume {
            self.assign(resume, ir::Expr::int(Ty::I32, 0));
            body.push(ir::Stmt::Exit(done));
            body = block(
                done,
                vec![ir::Stmt::Loop {
                    body: block(again, body),
                    at: self.span(&list[first].range),
                }],
            );
        }
        self.out.extend(body);
        Ok(())
    }

    /// Each case becomes an `if` that also holds for the cases that fall into it.
    pub fn switch(&mut self, value: &'a Expr, list: &'a [Stmt]) -> Lowered {
        let value = self.value(value)?;
        let value = self.temporary(value);
        let test =
            |op, bound: ir::Value| fold(value.clone().compare(op, bound.cast(value.ty()).into()));
        let matches = |(low, high)| match low == high {
            true => test(CmpOp::Eq, low),
            false => test(CmpOp::Ge, low) & test(CmpOp::Le, high),
        };
        let case =
            |stmt: &Stmt| if let StmtKind::Case(range) = stmt.kind { Some(range) } else { None };
        let listed: Vec<ir::Expr> = list.iter().filter_map(case).flatten().map(matches).collect();
        if listed.len() > super::MAX_DEPTH / 2 {
            let what =
                format!("a `switch` of more than {} cases on the device", super::MAX_DEPTH / 2);
            return Err(self.unsupported(&list[0].range, what).help("use a table"));
        }

        let end = self.frame.new_label();
        let outer = self.jumps.on_break.replace(end);
        let mut pieces = list.split(|stmt| case(stmt).is_some());
        // What stands before the first case can declare variables, but never runs.
        self.nested(|this| this.sequence(pieces.next().unwrap_or_default()))?;
        let (mut body, mut falling) = (Vec::new(), None);
        for (range, piece) in list.iter().filter_map(case).zip(pieces) {
            let unlisted = || {
                listed.iter().cloned().reduce(|a, b| a | b).map_or(ir::Expr::bool(true), |any| !any)
            };
            let own = range.map_or_else(unlisted, matches);
            let cond = falling.take().into_iter().fold(own, |own, earlier: ir::Expr| earlier | own);
            let (then, ()) = self.nested(|this| this.sequence(piece))?;
            falling = (!always_exits(&then)).then(|| cond.clone());
            body.extend((!then.is_empty()).then(|| ir::Stmt::when(cond, then)));
        }
        self.jumps.on_break = outer;
        self.out.extend(block(end, body));
        Ok(())
    }
}
