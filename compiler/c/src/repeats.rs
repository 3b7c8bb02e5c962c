//! Finds the copies that a time loop's data directives make at every step, for the report.

use std::collections::BTreeSet;

use halocline_bundle::RepeatedCopy;
use halocline_directives::{Kind, Map};
use halocline_ir::Span;

use crate::Context;
use crate::ast::*;
use crate::effects::reachable;

pub fn repeated_copies(cx: &Context) -> Vec<RepeatedCopy> {
    let mut finder = Finder { cx, followed: BTreeSet::new(), found: Vec::new() };
    cx.file.definitions().for_each(|(_, it)| finder.stmt(&it.body, None, false));
    finder.found
}

struct Finder<'a> {
    cx: &'a Context<'a>,
    followed: BTreeSet<FunctionId>,
    found: Vec<RepeatedCopy>,
}

impl<'a> Finder<'a> {
    fn computes(&self, stmt: &'a Stmt) -> bool {
        let is_region = |node| matches!(node, Node::Stmt(stmt) if self.cx.is_region(stmt));
        let callees = reachable(self.cx.file, [Node::Stmt(stmt)]);
        let bodies =
            callees.into_iter().filter_map(|id| Some(&self.cx.file[id].definition.as_ref()?.body));
        bodies.chain([stmt]).any(|code| Node::Stmt(code).any(&is_region))
    }

    /// `in_loop` is the loop that runs `stmt` in every pass. `is_mapped` says that a data region lies around.
    fn stmt(&mut self, stmt: &'a Stmt, in_loop: Option<&Span>, mut is_mapped: bool) {
        let (own, mut in_loop) = (std::cell::OnceCell::new(), in_loop);
        match &stmt.kind {
            StmtKind::Loop(_) if !self.computes(stmt) => return,
            StmtKind::Loop(_) => {
                in_loop =
                    in_loop.or_else(|| {
                        Some(own.get_or_init(|| {
                            self.cx.source.span(&(stmt.range.start..stmt.range.start))
                        }))
                    })
            }
            StmtKind::If(..) | StmtKind::Switch(..) => in_loop = None,
            StmtKind::Directive(placed) => {
                in_loop.into_iter().for_each(|at| self.directive(placed, at, is_mapped));
                is_mapped = true;
            }
            StmtKind::Expr(_) | StmtKind::Declare { .. } if in_loop.is_some() => {
                for id in Node::Stmt(stmt).functions() {
                    if let (Some(callee), true) =
                        (&self.cx.file[id].definition, self.followed.insert(id))
                    {
                        self.stmt(&callee.body, in_loop, is_mapped);
                    }
                }
            }
            _ => {}
        }
        for child in Node::Stmt(stmt).children() {
            if let Node::Stmt(child) = child {
                self.stmt(child, in_loop, is_mapped);
            }
        }
    }

    fn directive(&mut self, placed: &Placed, in_loop: &Span, is_mapped: bool) {
        let (cx, pragma) = (self.cx, &self.cx.pragmas[placed.pragma]);
        let directive = &pragma.directive;
        let may_be_present =
            is_mapped || cx.data_directives.iter().any(|it| cx.kind(it) == Kind::EnterData);
        let mut items = Vec::from_iter(directive.updates.iter().map(|it| &it.1));
        if directive.kind == Kind::Data && !may_be_present {
            items.extend(
                directive
                    .maps
                    .iter()
                    .filter(|it| matches!(it.0, Map::Copy | Map::CopyIn | Map::CopyOut))
                    .map(|it| &it.1),
            );
        }
        items.retain(|item| placed.operand(&item.base).ty.element().is_some());
        let arrays: BTreeSet<String> =
            items.iter().map(|item| pragma.text(&item.base).into()).collect();
        if !arrays.is_empty() && !directive.is_conditional() {
            self.found.push(RepeatedCopy {
                at: pragma.at(cx.source),
                in_loop: in_loop.clone(),
                arrays,
            });
        }
    }
}
