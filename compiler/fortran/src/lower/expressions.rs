//! Expressions and designators.

use halocline_ir::{self as ir, Ty, Value};

use super::operand::{LONGEST_LIST, Operand, Parts};
use super::place::Place;
use super::types::INDEX;
use super::{Lowered, Lowerer, Type, convert, fold, long, trip_count};
use crate::ast::*;
use crate::program::Key;

impl<'a> Lowerer<'a> {
    pub(super) fn expr(&mut self, expr: &'a Expr) -> Lowered<Operand<'a>> {
        let at = expr.at;
        self.deeper(at, |this| match &expr.kind {
            ExprKind::Number(digits, kind) => this.literal(digits, kind.as_deref(), at),
            ExprKind::Logical(truth) => {
                Ok(Operand::scalar(this.logical(), vec![ir::Expr::bool(*truth)]))
            }
            ExprKind::Bits(bits) => Ok(Operand::number(long(*bits as i64))),
            ExprKind::Complex(real, imaginary) => {
                let (real, imaginary) = (this.expr(real)?, this.expr(imaginary)?);
                let ty = match real.ty.common(imaginary.ty) {
                    Some(Type::Real(ty)) => ty,
                    _ => this.default_real(),
                };
                this.complex(real, imaginary, ty, at)
            }
            ExprKind::Name(_) | ExprKind::Apply(..) | ExprKind::Member(..) => {
                let place = this.place(expr)?;
                this.value(place, at)
            }
            ExprKind::Parenthesised(inner) => this.expr(inner),
            ExprKind::Unary(op, operand) => this.unary(op, operand, at),
            ExprKind::Binary(op, a, b) => this.binary(op, a, b, at),
            ExprKind::Constructor(spec, items) => this.constructor(spec.as_deref(), items, at),
            ExprKind::Text => Err(this.unsupported(at, "characters on the device")),
            _ => Err(this.unsupported(at, "this expression on the device")),
        })
    }

    /// Of any expression: only a variable's can be assigned.
    pub fn operand_place(&mut self, expr: &'a Expr) -> Lowered<Place<'a>> {
        if expr.root().is_some() { self.place(expr) } else { self.expr(expr).map(Place::of_value) }
    }

    pub fn place(&mut self, expr: &'a Expr) -> Lowered<Place<'a>> {
        let at = expr.at;
        self.deeper(at, |this| match &expr.kind {
            _ if let Some(value) = this.thread_variable(expr) => {
                Ok(Place::of_value(Operand::number(value)))
            }
            ExprKind::Name(name) => {
                let entity = this.look_up(name, at)?;
                this.variable(entity, at)
            }
            ExprKind::Member(base, name) => {
                let base = this.place(base)?;
                this.member(base, name, at)
            }
            ExprKind::Apply(base, args) => match this.function_call(base, args, at)? {
                Some(result) => Ok(Place::of_value(result)),
                None => {
                    let array = this.place(base)?;
                    this.subscript(array, args, at)
                }
            },
            _ => Err(this.error(at, "expected a variable")),
        })
    }

    /// A scalar, converted to `ty`.
    pub(super) fn scalar(&mut self, expr: &'a Expr, ty: Type) -> Lowered<ir::Expr> {
        let value = self.expr(expr)?;
        if value.rank() > 0 {
            return Err(self.error(expr.at, "expected a scalar"));
        }
        self.coerce(value, ty, expr.at)?.number_at(self, &[])
    }

    pub(super) fn index(&mut self, expr: &'a Expr) -> Lowered<ir::Expr> {
        self.scalar(expr, INDEX)
    }

    pub(super) fn integers(&mut self, expr: &'a Expr) -> Lowered<Operand<'a>> {
        let value = self.expr(expr)?;
        self.coerce(value, INDEX, expr.at)
    }

    pub(super) fn condition(&mut self, expr: &'a Expr) -> Lowered<ir::Expr> {
        self.scalar(expr, self.logical())
    }

    pub(super) fn mask(&mut self, expr: &'a Expr) -> Lowered<Operand<'a>> {
        let value = self.expr(expr)?;
        self.coerce(value, self.logical(), expr.at)
    }

    fn literal(&mut self, digits: &str, kind: Option<&'a Expr>, at: At) -> Lowered<Operand<'a>> {
        let defaults = self.program.defaults;
        let (like, default) = match digits.find(['.', 'e', 'd', 'q']) {
            None => (INDEX, defaults.integer),
            _ if digits.contains('q') => (Type::Real(Ty::F64), 16),
            _ if digits.contains('d') => (Type::Real(Ty::F64), defaults.double()),
            _ => (Type::Real(Ty::F64), defaults.real),
        };
        let kind = kind.map_or(Ok(default.into()), |kind| self.constant(kind))?;
        let digits = digits.replace('d', "e");
        let value = match self.with_kind(like, kind, at)? {
            Type::Real(Ty::F32) => digits.parse().ok().map(Value::f32),
            Type::Integer(ty) => {
                digits.parse::<u64>().ok().map(|number| Value::int(ty, number as i64))
            }
            _ => digits.parse().ok().map(Value::f64),
        };
        Ok(Operand::number(value.ok_or_else(|| self.error(at, "this number is too large"))?.into()))
    }

    pub(super) fn complex(
        &mut self,
        real: Operand<'a>,
        imaginary: Operand<'a>,
        ty: Ty,
        at: At,
    ) -> Lowered<Operand<'a>> {
        let parts = vec![
            self.coerce(real, Type::Real(ty), at)?,
            self.coerce(imaginary, Type::Real(ty), at)?,
        ];
        self.elemental(Type::Complex(ty), parts, at, |_, parts| Ok(parts.concat()))
    }

    fn constructor(
        &mut self,
        spec: Option<&'a TypeSpec>,
        items: &'a [Expr],
        at: At,
    ) -> Lowered<Operand<'a>> {
        let mut ty = spec.map(|spec| self.resolve_type(spec, at)).transpose()?;
        let mut elements = Vec::new();
        self.gather(items, &mut ty, &mut elements)?;
        Ok(Operand::list(ty.unwrap_or(INDEX), elements))
    }

    fn gather(
        &mut self,
        items: &'a [Expr],
        ty: &mut Option<Type>,
        elements: &mut Vec<Parts>,
    ) -> Lowered {
        for item in items {
            let ExprKind::ImpliedDo(inner, counter) = &item.kind else {
                let value = self.expr(item)?;
                let to = *ty.get_or_insert(value.ty);
                let value = self.coerce(value, to, item.at)?;
                // Each is read before the statement assigns anything.
                for parts in self.enumerate(&value, item.at)? {
                    elements.push(parts.into_iter().map(|part| self.temporary(part)).collect());
                }
                continue;
            };
            let (first, last) = (self.index(&counter.first)?, self.index(&counter.last)?);
            let step = counter.step.as_ref().map_or(Ok(long(1)), |it| self.index(it))?;
            let count = trip_count(first.clone(), last, step.clone());
            let (entity, counter_ty) = self.counter_entity(&counter.variable, None)?;
            for index in self.all_indices(&[count], item.at)? {
                if elements.len() > LONGEST_LIST as usize {
                    return Err(self.unsupported(item.at, "a constructor this long on the device"));
                }
                let value = convert(
                    fold(first.clone() + fold(index[0].clone() * step.clone())),
                    counter_ty,
                );
                let bound = vec![(entity.key(), Place::of_value(Operand::number(value)))];
                self.binding(bound, |this| this.gather(inner, ty, elements))?;
            }
        }
        Ok(())
    }

    /// Gives names other places for the time of `lower`.
    pub(super) fn binding<T>(
        &mut self,
        bound: Vec<(Key<'a>, Place<'a>)>,
        lower: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer: Vec<_> =
            bound.into_iter().map(|(key, place)| (key, self.places.insert(key, place))).collect();
        let result = lower(self);
        for (key, place) in outer.into_iter().rev() {
            self.places.remove(&key);
            self.places.extend(place.map(|place| (key, place)));
        }
        result
    }
}
