//! Constructors, as functions that return their object, and the members that they leave unnamed.
#![allow(non_upper_case_globals)]

use std::ops::Range;

use clang_sys::*;

use super::api::Cursor;
use super::classes::{holds, inherits};
use super::declarations::Importer;
use super::expressions::{address_of, copy_of};
use crate::ast::*;

/// A longer array of objects with constructors is refused.
const MOST_ELEMENTS: u64 = 256;

pub fn is_written(method: Cursor) -> bool {
    !method.is_defaulted() && !method.is_deleted()
}

pub fn is_written_constructor(member: Cursor) -> bool {
    member.kind() == CXCursor_Constructor && is_written(member)
}

fn has_work(destructor: Cursor) -> bool {
    let is_empty = |it: &Cursor| it.kind() == CXCursor_CompoundStmt && it.children().is_empty();
    destructor.kind() == CXCursor_Destructor
        && is_written(destructor)
        && !destructor.definition().children().iter().any(is_empty)
}

impl<'a> Importer<'a> {
    pub fn construct(&mut self, cursor: Cursor<'a>, constructor: Cursor<'a>, ty: Type) -> Expr {
        let (range, is_copy) = (cursor.range(), |it: Cursor| it.copies() || it.moves());
        let is_memberwise = !is_written(constructor) && is_copy(constructor);
        let refusal = if self.scope.is_host && !is_memberwise {
            Some("a constructor")
        } else if holds(cursor.ty(), &has_work) {
            Some("an object with a destructor")
        } else if is_memberwise {
            holds(cursor.ty(), &|it| is_copy(it) && is_written(it))
                .then_some("copying an object whose parts have copy constructors")
        } else {
            None
        };
        let kind = match (refusal, &cursor.parameters()[..]) {
            (Some(what), given) => ExprKind::Opaque(what, self.arguments(constructor, given)),
            (_, []) if !is_written(constructor) || ty.is_array() => {
                let mut values = Vec::new();
                self.default_construct(&ty, 0, &range, &mut values);
                ExprKind::Literal(values)
            }
            // What receives an unwritten copy makes one of its own.
            (_, [original]) if !is_written(constructor) && original.range() == range => {
                return self.expr(*original);
            }
            (_, [original]) if !is_written(constructor) => return copy_of(self.expr(*original)),
            (_, given) => {
                let args = self.arguments(constructor, given);
                return self.invoke(constructor, args, &range);
            }
        };
        Expr { kind, ty, range }
    }

    /// What `T object;` does. The rest becomes zero.
    pub fn default_construct(
        &mut self,
        ty: &Type,
        at: u64,
        range: &Range<usize>,
        values: &mut Initialiser,
    ) {
        let refused = |what| (at, Expr::new(ExprKind::Opaque(what, Vec::new()), ty.clone(), range));
        match ty {
            Type::Array(element, Extent::Fixed(length)) => {
                let mut one = Vec::new();
                self.default_construct(element, 0, range, &mut one);
                let size = self.file.bytes(element).unwrap_or(0);
                match *length {
                    _ if one.is_empty() => {}
                    ..=MOST_ELEMENTS => values.extend((0..*length).flat_map(|index| {
                        one.iter()
                            .map(move |(offset, value)| (at + index * size + offset, value.clone()))
                    })),
                    _ => values.push(refused("constructing so long an array")),
                }
            }
            Type::Record(record) if let Some(&class) = self.classes.get(record) => {
                let is_it =
                    |it: Cursor| it.kind() == CXCursor_Constructor && it.needs_no_arguments();
                match self.methods(class).into_iter().find(|it| is_it(*it) && is_written(*it)) {
                    Some(constructor) => {
                        let args = self.arguments(constructor, &[]);
                        values.push((at, self.invoke(constructor, args, range)));
                    }
                    None => {
                        let outer = self.scope.object.take();
                        self.initialise_members(*record, &[], at, range, values);
                        self.scope.object = outer;
                    }
                }
            }
            _ => {}
        }
    }

    /// The `1` of `int count = 1;` in a class.
    pub fn default_value(&self, field: Cursor<'a>) -> Option<Cursor<'a>> {
        field.operands().pop().filter(|value| {
            let start = value.range().start.max(field.offset());
            let (before, after) =
                (&self.source.text[field.offset()..start], &self.source.text[start..]);
            field.kind() == CXCursor_FieldDecl
                && (before.contains(&b'=')
                    || after.starts_with(b"{")
                    || matches!(value.kind(), CXCursor_CallExpr))
        })
    }

    /// Initialises each base and field from what `written`, a constructor's list, has for it.
    fn initialise_members(
        &mut self,
        record: RecordId,
        written: &[Cursor<'a>],
        at: u64,
        range: &Range<usize>,
        values: &mut Initialiser,
    ) {
        let (class, mut has_base) = (self.classes[&record], false);
        let given = |kind: CXCursorKind| {
            written.windows(2).filter(move |pair| {
                pair[1].is_expression()
                    && (pair[0].kind() == CXCursor_MemberRef) == (kind == CXCursor_MemberRef)
            })
        };
        for pair in given(CXCursor_TypeRef) {
            // The arguments of a base's template stand among the values.
            let Type::Record(base) = self.ty(pair[1].ty()) else { continue };
            let mut value = self.expr(pair[1]);
            if base == record {
                return values.push((at, value));
            } else if !self.starts_with(record, base) {
                value.kind =
                    ExprKind::Opaque("a base class that is virtual or not the first", Vec::new());
            }
            values.push((at, value));
            has_base = true;
        }
        let base = self.file[record]
            .fields
            .first()
            .filter(|it| it.name.is_empty() && it.offset == 0)
            .map(|it| it.ty.clone());
        let fields = class.ty().fields();
        let is_foreign = |it: Cursor<'a>| {
            it.parent().offset() != class.offset()
                && (is_written_constructor(it) || self.default_value(it).is_some())
        };
        match base {
            _ if has_base => {}
            Some(base) if fields.len() < self.file[record].fields.len() => {
                self.default_construct(&base, at, range, values)
            }
            _ if self.file[record].overlapping && inherits(class, &is_foreign) => {
                values.push((
                    at,
                    Expr::new(
                        ExprKind::Opaque("constructing the bases of this class", Vec::new()),
                        Type::Record(record),
                        range,
                    ),
                ));
            }
            _ => {}
        }
        for field in fields {
            let (ty, at) = (self.ty(field.ty()), at + field.field_bit().unwrap_or(0) / 8);
            let listed =
                given(CXCursor_MemberRef).find(|pair| pair[0].referenced().key() == field.key());
            match listed.map(|pair| pair[1]).or_else(|| self.default_value(field)) {
                Some(_) if field.is_bit_field() => values
                    .push((at, Expr::new(ExprKind::Opaque("a bit-field", Vec::new()), ty, range))),
                Some(value) if field.ty().is_reference() => values.push((at, self.bind(value))),
                Some(value) => values.extend(
                    self.initialiser(value, &ty)
                        .into_iter()
                        .map(|(offset, value)| (at + offset, value)),
                ),
                None => self.default_construct(&ty, at, range, values),
            }
        }
        if given(CXCursor_MemberRef).any(|pair| pair[0].referenced().parent().is_anonymous()) {
            values.push((
                at,
                Expr::new(
                    ExprKind::Opaque("constructing an anonymous union", Vec::new()),
                    Type::Record(record),
                    range,
                ),
            ));
        }
    }

    /// Declares the object. `head` is what stands before the constructor's body.
    pub fn begin_constructor(&mut self, cursor: Cursor<'a>, head: &[Cursor<'a>]) -> Stmt {
        let (ty, start) = (self.ty(cursor.parent().ty()), cursor.range().start);
        let variable = self.add_variable("", ty.clone(), start);
        let built = Expr::new(ExprKind::Variable(variable), ty.clone(), &(start..start));
        (self.scope.object, self.scope.built) = (Some(address_of(built.clone())), Some(built));
        let mut values = Vec::new();
        if let Type::Record(record) = ty {
            self.initialise_members(record, head, 0, &cursor.range(), &mut values);
        }
        self.new_stmt(
            StmtKind::Declare { variable: Some(variable), lengths: Vec::new(), init: Some(values) },
            cursor.range(),
        )
    }

    pub fn end_constructor(&mut self, mut list: Vec<Stmt>, body: Stmt, mut built: Expr) -> Stmt {
        let (range, object) = (body.range.clone(), built.variable());
        list.push(body);
        // The object is returned by a copy, which such a pointer would not follow.
        let is_inside = |value: &Expr| {
            let is_address =
                |it: &Expr| it.addressed().is_some_and(|place| place.owner() == object);
            value.ty.is_pointer() && Node::Expr(value).any_expr(is_address)
        };
        let keeps_address = |node| match node {
            Node::Expr(Expr { kind: ExprKind::Assign(target, value), .. }) => {
                target.variable().is_none() && is_inside(value)
            }
            Node::Stmt(Stmt {
                kind: StmtKind::Declare { variable, init: Some(init), .. }, ..
            }) => *variable == object && init.iter().any(|(_, value)| is_inside(value)),
            _ => false,
        };
        if list.iter().any(|stmt| Node::Stmt(stmt).any(&keeps_address)) {
            built = Expr::new(
                ExprKind::Opaque("an object that points into itself", Vec::new()),
                built.ty,
                &range,
            );
        }
        list.push(self.new_stmt(StmtKind::Return(Some(built)), range.clone()));
        self.new_stmt(StmtKind::Block(list), range)
    }
}
