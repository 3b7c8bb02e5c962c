//! The guards inside an expression: round each cell that it uses, and each call that may use any.

use std::ops::Range;

use super::cxx::Object;
use super::{AS_BEFORE, Guard, PAUSE, marker, mode};
use crate::ast::*;

impl<'a> Guard<'a, '_> {
    pub(super) fn expr(&mut self, expr: &'a Expr) {
        let Range { start, end } = expr.range;
        match &expr.kind {
            ExprKind::Decay(place) | ExprKind::AddressOf(place) => self.address(place),
            _ if self.needs_notice(expr) && is_addressable(expr) && self.cx.source.is_cxx => {
                self.announce("__hc_use", expr, Self::address)
            }
            ExprKind::Call(_, args) if self.functions.is_quiet_call(expr) => {
                for (index, arg) in args.iter().enumerate() {
                    let is_handed = self.functions.is_handed(expr, index);
                    match self.functions.object(arg).filter(|_| is_handed) {
                        Some(Object::Place(place)) => {
                            self.announce("__hc_use", place, Self::address)
                        }
                        Some(Object::Element(sum)) => self.announce("__hc_use", sum, Self::expr),
                        Some(Object::Pointer(it)) => self.announce("__hc_use_at", it, Self::expr),
                        Some(Object::This) => {
                            self.output.edits.insert(arg.range.start, "__hc_use_at(this)->")
                        }
                        Some(Object::Value) | None => self.expr(arg),
                    }
                }
            }
            _ if self.needs_notice(expr) && is_addressable(expr) => {
                let cell = format!("__hc_c{start}");
                self.output.edits.insert(start, &format!("(*({{__auto_type {cell}=&("));
                self.address(expr);
                self.output
                    .edits
                    .insert(end, &format!(");__hc_touch({cell},sizeof*{cell});{cell};}}))"));
            }
            ExprKind::Call(..)
                if !expr.callee().is_some_and(|id| self.functions.guarded.contains(&id)) =>
            {
                let first = match expr.callee().filter(|_| self.is_foreign(expr)) {
                    Some(id) => {
                        let marker = marker(&self.cx.file[id]);
                        format!(
                            "extern char {marker} __asm__(\"{marker}\")__attribute__((weak));{}",
                            mode(&format!("&{marker}?{AS_BEFORE}:{PAUSE}"))
                        )
                    }
                    None => {
                        self.note_release(&expr.range);
                        mode(PAUSE)
                    }
                };
                self.output.edits.insert(start, &format!("({{{first}"));
                self.children(Node::Expr(expr));
                self.output.edits.insert(end, ";})");
            }
            _ => self.children(Node::Expr(expr)),
        }
    }

    /// Passes an expression through one of the functions of `prelude.hpp`.
    fn announce(&mut self, function: &str, expr: &'a Expr, inside: fn(&mut Self, &'a Expr)) {
        self.output.edits.insert(expr.range.start, &format!("{function}(("));
        inside(self, expr);
        self.output.edits.insert(expr.range.end, "))");
    }

    /// Guards what it takes to find a place.
    fn address(&mut self, place: &'a Expr) {
        match &place.kind {
            ExprKind::Member(whole, _) if is_addressable(whole) => self.address(whole),
            ExprKind::Deref(_) | ExprKind::Member(..) | ExprKind::Variable(_) => {
                self.children(Node::Expr(place))
            }
            _ => self.expr(place),
        }
    }
}

fn is_addressable(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Member(whole, _) => is_addressable(whole),
        ExprKind::Deref(_) => expr.ty != Type::Void,
        _ => expr.variable().is_some(),
    }
}
