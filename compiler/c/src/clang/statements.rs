//! Imports statements from libclang, and turns probes back into directives.
#![allow(non_upper_case_globals)]

use std::collections::BTreeMap;

use clang_sys::*;

use super::api::Cursor;
use super::declarations::{Importer, evaluate};
use crate::ast::*;
use crate::source::tokens;

impl Importer<'_> {
    fn new_stmt(&mut self, kind: StmtKind, cursor: Cursor) -> Stmt {
        self.statements += 1;
        Stmt { id: StmtId(self.statements), kind, range: cursor.range() }
    }

    /// The statements of a compound statement, or any other statement as a list.
    pub fn block(&mut self, cursor: Cursor) -> Vec<Stmt> {
        let mut list = Vec::new();
        let is_compound = cursor.kind() == CXCursor_CompoundStmt;
        for child in if is_compound { cursor.children() } else { vec![cursor] } {
            self.append(child, &mut list);
        }
        list
    }

    fn append(&mut self, cursor: Cursor, list: &mut Vec<Stmt>) {
        let kind = match cursor.kind() {
            CXCursor_DeclStmt => {
                return cursor
                    .children()
                    .into_iter()
                    .for_each(|it| list.extend(self.declaration(it)));
            }
            CXCursor_LabelStmt => StmtKind::Label(cursor.name()),
            CXCursor_DefaultStmt => StmtKind::Case(None),
            CXCursor_CaseStmt => {
                let mut bounds = cursor.children();
                bounds.pop();
                let bounds: Vec<_> =
                    bounds.iter().filter_map(|it| evaluate(*it, &self.ty(it.ty()))).collect();
                StmtKind::Case(bounds.first().copied().zip(bounds.last().copied()))
            }
            _ => return list.push(self.stmt(cursor)),
        };
        list.push(self.new_stmt(kind, cursor));
        if let Some(labelled) = cursor.children().pop() {
            self.append(labelled, list);
        }
    }

    fn declaration(&mut self, cursor: Cursor) -> Option<Stmt> {
        let kind = match cursor.kind() {
            CXCursor_TypedefDecl => {
                StmtKind::Declare { variable: None, lengths: self.typedef(cursor), init: None }
            }
            CXCursor_VarDecl if cursor.linkage() == CXLinkage_NoLinkage => {
                let (variable, lengths) = self.declare(cursor, false);
                let ty = self.file[variable].ty.clone();
                let init = cursor.initialiser().map(|init| self.initialiser(init, &ty));
                StmtKind::Declare { variable: Some(variable), lengths, init }
            }
            CXCursor_VarDecl => {
                self.declare(cursor, false);
                return None;
            }
            _ => return None,
        };
        Some(self.new_stmt(kind, cursor))
    }

    pub fn stmt(&mut self, cursor: Cursor) -> Stmt {
        let children = if cursor.is_expression() { Vec::new() } else { cursor.children() };
        let kind = match (cursor.kind(), &children[..]) {
            _ if cursor.is_expression() => StmtKind::Expr(self.expr(cursor)),
            (CXCursor_CompoundStmt | CXCursor_DeclStmt, _)
            | (CXCursor_LabelStmt | CXCursor_CaseStmt | CXCursor_DefaultStmt, _) => {
                StmtKind::Block(self.block(cursor))
            }
            (CXCursor_NullStmt, _) => StmtKind::Block(Vec::new()),
            (CXCursor_IfStmt, [cond, then, otherwise @ ..]) => {
                match self.probes.get(&cursor.range().start) {
                    Some(&pragma) => self.directive(pragma, *cond, otherwise.first()),
                    None => StmtKind::If(
                        self.expr(*cond),
                        self.stmt(*then).into(),
                        otherwise.first().map(|it| self.stmt(*it).into()),
                    ),
                }
            }
            (CXCursor_ForStmt, [header @ .., body]) => self.for_loop(cursor, header, *body),
            (CXCursor_WhileStmt, [cond, body]) | (CXCursor_DoStmt, [body, cond]) => {
                let body_first = cursor.kind() == CXCursor_DoStmt;
                let (cond, body) = (Some(self.expr(*cond)), self.stmt(*body));
                StmtKind::Loop(Loop { init: None, cond, step: None, body, body_first }.into())
            }
            (CXCursor_SwitchStmt, [value, body]) => {
                StmtKind::Switch(self.expr(*value), self.block(*body))
            }
            (CXCursor_GotoStmt, [label]) => StmtKind::Goto(label.name()),
            (CXCursor_BreakStmt, _) => StmtKind::Break,
            (CXCursor_ContinueStmt, _) => StmtKind::Continue,
            (CXCursor_ReturnStmt, _) => StmtKind::Return(children.first().map(|it| self.expr(*it))),
            // A statement with attributes, such as `#pragma unroll`.
            (CXCursor_UnexposedStmt, [.., inner]) => return self.stmt(*inner),
            _ => {
                let kind = self.opaque("inline assembly or a computed `goto`", cursor);
                StmtKind::Expr(Expr { kind, ty: Type::Void, range: cursor.range() })
            }
        };
        self.new_stmt(kind, cursor)
    }

    /// libclang leaves out the empty parts of the header, so the semicolons tell which is which.
    fn for_loop(&mut self, cursor: Cursor, header: &[Cursor], body: Cursor) -> StmtKind {
        let start = cursor.range().start;
        let mut depth = 0;
        let mut semicolons = Vec::new();
        for (at, token) in tokens(&self.source.text[start..body.range().start.max(start)]) {
            match token {
                b"(" | b"{" => depth += 1,
                b")" | b"}" => depth -= 1,
                b";" if depth == 1 => semicolons.push(start + at),
                _ => {}
            }
        }
        let part = |index| {
            let place = |part: &Cursor| semicolons.partition_point(|&at| at < part.range().start);
            header.iter().copied().find(|part| place(part) == index)
        };
        StmtKind::Loop(Box::new(Loop {
            init: part(0).map(|init| self.stmt(init)),
            cond: part(1).map(|cond| self.expr(cond)),
            step: part(2).map(|step| self.expr(step)),
            body: self.stmt(body),
            body_first: false,
        }))
    }

    fn directive(&mut self, pragma: usize, cond: Cursor, body: Option<&Cursor>) -> StmtKind {
        let directive = &self.pragmas[pragma].directive;
        // `((a, b), c), 0` leans left, so the last operand comes off first.
        let (mut rest, mut listed) = (self.expr(cond), Vec::new());
        while let ExprKind::Comma(before, last) = rest.kind {
            listed.push(*last);
            rest = *before;
        }
        listed.push(rest);
        let mut operands = BTreeMap::new();
        for (text, cast) in directive.expressions().into_iter().zip(listed.into_iter().rev()) {
            let operand = if let ExprKind::Cast(inner, _) = cast.kind { *inner } else { cast };
            operands.insert(text.start, operand.undecayed().clone());
        }
        let body = body.filter(|_| directive.kind.has_body()).map(|body| self.stmt(*body).into());
        let whole = directive.items().filter(|item| item.subscripts.is_empty());
        let mut names: Vec<usize> = whole.map(|item| item.base.start).collect();
        names
            .retain(|start| operands.get(start).is_some_and(|it| matches!(it.ty, Type::Number(_))));
        StmtKind::Directive(Placed { pragma, operands, names, instance: None, body })
    }
}
