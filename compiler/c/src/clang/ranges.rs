//! `for (auto &x : all)`, as a counted loop, where the elements lie side by side.
#![allow(non_upper_case_globals)]

use std::ops::Range;

use clang_sys::*;
use halocline_ir::{BinOp, CmpOp, Ty, Value};

use super::api::Cursor;
use super::declarations::Importer;
use super::expressions::{address_of, convert, deref};
use crate::ast::*;

const INDEX: Type = Type::Number(Ty::I64);

impl<'a> Importer<'a> {
    pub fn range_loop(
        &mut self,
        variable: Cursor<'a>,
        all: Cursor<'a>,
        body: Cursor<'a>,
    ) -> StmtKind {
        let (id, range, all) = (self.declare(variable, false).0, all.range(), self.expr(all));
        let (ty, unwritten) = (self.file[id].ty.clone(), range.start..range.start);
        let new = |kind, ty: &Type| Expr::new(kind, ty.clone(), &unwritten);
        let (first, count) = self.elements(&all, &unwritten).unwrap_or_else(|| {
            let unknown = |ty: &Type| {
                Expr::new(
                    ExprKind::Opaque(
                        "a loop over this kind of range",
                        vec![address_of(all.clone())],
                    ),
                    ty.clone(),
                    &range,
                )
            };
            (unknown(&Type::Pointer(ty.clone().into())), unknown(&INDEX))
        });
        let counter = self.add_variable(&variable.name(), INDEX, variable.offset());
        let (index, number) = (
            || new(ExprKind::Variable(counter), &INDEX).into(),
            |it| new(ExprKind::Const(Value::int(Ty::I64, it)), &INDEX),
        );
        let element = deref(
            new(ExprKind::Binary(BinOp::Add, first.clone().into(), index()), &first.ty),
            unwritten.clone(),
        );
        let element = if element.ty == ty { element } else { convert(element, &ty) };
        let value = if self.file[id].is_reference { address_of(element) } else { element };
        let [init, declaration] = [(counter, number(0)), (id, value)].map(|(id, value)| {
            self.new_stmt(
                StmtKind::Declare {
                    variable: Some(id),
                    lengths: Vec::new(),
                    init: Some(vec![(0, value)]),
                },
                range.clone(),
            )
        });
        let list = vec![declaration, self.stmt(body)];
        StmtKind::Loop(Box::new(Loop {
            init: Some(init),
            cond: Some(new(
                ExprKind::Compare(CmpOp::Lt, index(), count.into()),
                &Type::Number(Ty::Bool),
            )),
            step: Some(new(
                ExprKind::Update {
                    op: BinOp::Add,
                    target: index(),
                    value: number(1).into(),
                    yields_old: false,
                },
                &INDEX,
            )),
            body: self.new_stmt(StmtKind::Block(list), body.range()),
            body_first: false,
        }))
    }

    /// The address of the first, and their number.
    fn elements(&mut self, all: &Expr, at: &Range<usize>) -> Option<(Expr, Expr)> {
        // It is evaluated for each element.
        let repeats = |it: &Expr| {
            matches!(it.kind, ExprKind::Call(..) | ExprKind::Update { .. } | ExprKind::Assign(..))
        };
        let count =
            |length: u64| Expr::new(ExprKind::Const(Value::int(Ty::I64, length as i64)), INDEX, at);
        let record = match &all.ty {
            _ if self.scope.is_host || Node::Expr(all).any_expr(repeats) => return None,
            Type::Array(_, Extent::Fixed(length)) => {
                return Some((convert(all.clone(), &all.ty.clone().decayed()), count(*length)));
            }
            Type::Record(record) => *record,
            _ => return None,
        };
        let methods = self.methods(*self.classes.get(&record)?);
        let [first, end] = ["begin", "end"].map(|name| {
            let method = methods.iter().find(|it| {
                it.name() == name && it.parameters().is_empty() && it.kind() == CXCursor_CXXMethod
            })?;
            let iterator = self.invoke(*method, vec![address_of(all.clone())], at);
            match iterator.ty {
                Type::Pointer(_) => Some(iterator),
                // That of `std::vector`, which only wraps a pointer.
                Type::Record(record) if self.file[record].name.contains("__normal_iterator<") => {
                    let Field { name, ty, .. } = self.file[record].fields.first()?;
                    let member = Member {
                        record,
                        name: name.clone(),
                        offset: 0,
                        in_union: false,
                        is_bit_field: false,
                    };
                    Some(Expr::new(ExprKind::Member(iterator.into(), member), ty.clone(), at))
                }
                _ => None,
            }
        });
        Some((
            first.clone()?,
            Expr::new(ExprKind::Binary(BinOp::Sub, end?.into(), first?.into()), INDEX, at),
        ))
    }
}
