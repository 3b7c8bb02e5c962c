//! Puts the expression of a one-line function in the place of its call.
//!
//! Before: `error = std::max(error, v[i])`, which passes and returns addresses
//! After:  `error = error < v.start[i] ? v.start[i] : error`
//!
//! All calls are inlined later in any case. But by then it is decided which loops are counted and
//! which variables need memory, and C++ hides both behind such functions.

use std::ops::Range;

use super::declarations::Importer;
use super::expressions::{address_of, deref, node};
use crate::ast::*;

/// Each use of a parameter repeats its argument.
const MOST_NODES: usize = 2000;

fn does_nothing(stmt: &Stmt) -> bool {
    fn is_false(expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::And(first, _) | ExprKind::Cast(first, _) => is_false(first),
            _ => expr.constant().is_some_and(|it| !it.is_true()),
        }
    }
    match &stmt.kind {
        StmtKind::Block(list) => list.iter().all(does_nothing),
        StmtKind::If(cond, _, None) => is_false(cond),
        StmtKind::Loop(it) => {
            it.body_first && it.cond.as_ref().is_some_and(is_false) && does_nothing(&it.body)
        }
        StmtKind::Declare { variable: None, lengths, .. } => lengths.is_empty(),
        _ => false,
    }
}

/// What statements return, if they do nothing but choose that.
fn returned(list: &[&Stmt]) -> Option<Expr> {
    let (first, rest) = list.split_first()?;
    let followed = |stmts: &[&Stmt]| returned(&[stmts, rest].concat());
    match &first.kind {
        _ if does_nothing(first) => returned(rest),
        StmtKind::Return(value) => value.clone(),
        StmtKind::Block(inner) => followed(&Vec::from_iter(inner)),
        StmtKind::If(cond, then, otherwise) => {
            let (a, b) = (returned(&[then])?, followed(&Vec::from_iter(otherwise.as_deref()))?);
            let ty = a.ty.clone();
            Some(Expr::new(
                ExprKind::Conditional(cond.clone().into(), a.into(), b.into()),
                ty,
                &first.range,
            ))
        }
        _ => None,
    }
}

impl Importer<'_> {
    pub fn inlined(&self, id: FunctionId, args: &[Expr], range: &Range<usize>) -> Option<Expr> {
        let definition = self.file[id]
            .definition
            .as_ref()
            .filter(|it| it.params.len() == args.len() && it.result.scalar().is_some())?;
        let value = returned(&[&definition.body])?;
        let is_copy = |id| definition.params.contains(&id) && !self.file[id].is_reference;
        let needs_copy = |it: &Expr| it.addressed().and_then(Expr::owner).is_some_and(is_copy);
        if self.scope.is_host
            || !args.iter().chain([&value]).all(|it| self.has_no_effect(it))
            || Node::Expr(&value).any_expr(needs_copy)
        {
            return None;
        }
        let bound = |(param, arg): (&VariableId, &Expr)| match self.file[*param].is_reference {
            true => (
                *param,
                deref(
                    arg.clone(),
                    arg.changed().map_or(range.start..range.start, |it| it.range.clone()),
                ),
            ),
            false => (*param, arg.clone()),
        };
        let value = substitute(
            &value,
            &Vec::from_iter(definition.params.iter().zip(args).map(bound)),
            range.start,
        )?;
        let mut nodes = 0;
        Node::Expr(&value).each_expr(|_| nodes += 1);
        let range = if value.range.is_empty() { range.clone() } else { value.range.clone() };
        (nodes <= MOST_NODES).then_some(Expr { range, ..value })
    }

    fn has_no_effect(&self, expr: &Expr) -> bool {
        !Node::Expr(expr).any(&|node| match node {
            Node::Expr(call @ Expr { kind: ExprKind::Call(_, args), .. }) => {
                let is_math = |id: FunctionId| {
                    self.file[id].is_system
                        && self.file[id].definition.is_none()
                        && self.file[id].name != "putchar"
                };
                !(call.callee().is_some_and(is_math)
                    && args.iter().all(|it| matches!(it.ty, Type::Number(_))))
            }
            Node::Expr(expr) => matches!(
                expr.kind,
                ExprKind::Assign(..)
                    | ExprKind::Update { .. }
                    | ExprKind::Literal(_)
                    | ExprKind::Opaque(..)
            ),
            Node::Stmt(_) => true,
        })
    }
}

/// The new nodes stand at `at`, and have no text.
fn substitute(expr: &Expr, bound: &[(VariableId, Expr)], at: usize) -> Option<Expr> {
    use ExprKind::*;
    let new = |inner: &Expr| substitute(inner, bound, at).map(Box::new);
    let kind = match &expr.kind {
        Variable(id) if let Some((_, arg)) = bound.iter().find(|it| it.0 == *id) => {
            return Some(arg.clone());
        }
        Const(_) | Variable(_) | Function(_) => expr.kind.clone(),
        AddressOf(a) => return Some(address_of(*new(a)?)),
        Deref(a) => return Some(deref(*new(a)?, at..at)),
        Decay(a) => Decay(new(a)?),
        Member(a, member) => Member(new(a)?, member.clone()),
        Unary(op, a) => Unary(*op, new(a)?),
        Not(a) => Not(new(a)?),
        Cast(a, lengths) if lengths.is_empty() => Cast(new(a)?, Vec::new()),
        Binary(op, a, b) => Binary(*op, new(a)?, new(b)?),
        Compare(op, a, b) => Compare(*op, new(a)?, new(b)?),
        And(a, b) => And(new(a)?, new(b)?),
        Or(a, b) => Or(new(a)?, new(b)?),
        Conditional(a, b, c) => Conditional(new(a)?, new(b)?, new(c)?),
        Call(callee, args) => Call(
            new(callee)?,
            args.iter().map(|it| substitute(it, bound, at)).collect::<Option<_>>()?,
        ),
        _ => return None,
    };
    Some(node(kind, expr.ty.clone(), at..at))
}
