//! Lambdas, as structs of their captures.
//!
//! libclang does not say what a field of one captures. But the field stands where the capture is
//! first written, so the word there names it.
#![allow(non_upper_case_globals)]

use std::collections::HashMap;
use std::ops::Range;

use clang_sys::*;

use super::api::Cursor;
use super::declarations::Importer;
use super::expressions::{address_of, deref};
use super::functions::is_class;
use crate::ast::*;
use crate::source::tokens;

impl<'a> Importer<'a> {
    pub fn is_lambda(&self, class: Cursor) -> bool {
        self.source.is_cxx && is_class(class) && self.source.text.get(class.offset()) == Some(&b'[')
    }

    pub fn enclosing_class(&self, lambda: Cursor<'a>) -> Option<Cursor<'a>> {
        lambda.ancestors().find(|it| is_class(*it) && !self.is_lambda(*it))
    }

    pub fn field_name(&self, field: Cursor) -> String {
        if !self.is_lambda(field.parent()) {
            return field.name();
        }
        let word = tokens(&self.source.text[field.offset()..])
            .map(|(_, word)| word)
            .find(|it| !matches!(*it, b"*" | b"&"));
        String::from_utf8_lossy(word.unwrap_or_default()).into_owned()
    }

    /// A use of each variable that the code names, and that is declared before `start`.
    fn outer_variables(code: Cursor<'a>, start: usize) -> HashMap<String, Cursor<'a>> {
        let mut found = HashMap::new();
        code.descend(&mut |it| {
            let variable = it.referenced();
            if it.kind() == CXCursor_DeclRefExpr
                && matches!(
                    variable.kind(),
                    CXCursor_VarDecl | CXCursor_ParmDecl | CXCursor_UnexposedDecl
                )
                && variable.offset() < start
            {
                found.insert(variable.name(), it);
            }
        });
        found
    }

    fn holds_this(&self, field: Cursor<'a>, variables: &HashMap<String, Cursor<'a>>) -> bool {
        let ty = field.ty().canonical();
        let class = if ty.kind() == CXType_Pointer { ty.pointee() } else { ty }.declaration();
        self.enclosing_class(field.parent()).is_some_and(|it| it.key() == class.key())
            && !variables.contains_key(&self.field_name(field))
    }

    pub fn lambda(&mut self, cursor: Cursor<'a>, ty: Type) -> Expr {
        let (range, class) = (cursor.range(), cursor.ty().canonical().declaration());
        if self.has_host_directive(cursor) {
            self.define_all_in(class);
        }
        let body = cursor.children().pop().unwrap_or(cursor);
        let (variables, mut values) = (Self::outer_variables(body, body.range().start), Vec::new());
        for field in class.ty().fields() {
            let (ty, unwritten) = (self.ty(field.ty()), range.start..range.start);
            let value = match variables.get(&self.field_name(field)) {
                // As in `[half = n / 2]`.
                Some(used)
                    if range.contains(&used.referenced().offset())
                        && let Some(init) = used.referenced().initialiser() =>
                {
                    self.expr(init)
                }
                Some(used) => self.reference(*used, ty.clone()),
                None if !self.holds_this(field, &variables) => continue,
                None if ty.is_pointer() => self.this(&unwritten),
                None => deref(self.this(&unwritten), unwritten),
            };
            values.push((
                field.field_bit().unwrap_or(0) / 8,
                if field.ty().is_reference() { address_of(value) } else { value },
            ));
        }
        Expr { kind: ExprKind::Literal(values), ty, range }
    }

    /// A variable as the lambda being imported sees it, if that has captured it.
    pub fn captured(&mut self, variable: Cursor<'a>, range: &Range<usize>) -> Option<Expr> {
        let (operator, _) = self
            .scope
            .lambda
            .filter(|(_, start)| variable.offset() < *start && !variable.is_static())?;
        let field = operator
            .parent()
            .ty()
            .fields()
            .into_iter()
            .find(|it| self.field_name(*it) == variable.name())?;
        let value = self.capture(field, range)?;
        if !field.ty().is_reference() {
            return Some(value);
        }
        // As a member, it can come from the host if no device code assigns it.
        let (ty, ExprKind::Member(_, member)) = (value.ty.element()?.clone(), &value.kind) else {
            return None;
        };
        let member = Member { name: format!("*{}", member.name), offset: 0, ..member.clone() };
        let holder = Expr::new(
            ExprKind::Deref(value.into()),
            Type::Record(member.record),
            &(range.start..range.start),
        );
        Some(Expr::new(ExprKind::Member(holder.into(), member), ty, range))
    }

    pub fn captured_this(&mut self, range: &Range<usize>) -> Option<Expr> {
        let (operator, start) = self.scope.lambda?;
        let variables = Self::outer_variables(operator, start);
        let field = operator
            .parent()
            .ty()
            .fields()
            .into_iter()
            .find(|it| self.holds_this(*it, &variables))?;
        self.capture(field, range)
            .map(|value| if value.ty.is_pointer() { value } else { address_of(value) })
    }

    fn capture(&mut self, field: Cursor<'a>, range: &Range<usize>) -> Option<Expr> {
        let whole = deref(self.scope.object.clone()?, range.start..range.start);
        let Type::Record(record) = whole.ty else { return None };
        let member = Member {
            record,
            name: self.field_name(field),
            offset: field.field_bit()? / 8,
            in_union: false,
            is_bit_field: false,
        };
        Some(Expr::new(ExprKind::Member(whole.into(), member), self.ty(field.ty()), range))
    }
}
