//! Types, kinds and the layout of derived types.

use halocline_ir::{self as ir, Ty};

use super::descriptors::descriptor_bytes;
use super::{Lowered, Lowerer, known};
use crate::ast::*;
use crate::program::Entity;

/// Each has the IR's type for a value in memory, or for a part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Integer(Ty),
    Real(Ty),
    Complex(Ty),
    Logical(Ty),
    Record(ScopeId),
}

pub const INDEX: Type = Type::Integer(Ty::I64);

impl Type {
    pub fn stored(self) -> Option<Ty> {
        match self {
            Type::Integer(ty) | Type::Real(ty) | Type::Complex(ty) | Type::Logical(ty) => Some(ty),
            Type::Record(_) => None,
        }
    }

    /// The types of the variables that hold one value. A record has none.
    pub fn parts(self) -> Vec<Ty> {
        match self {
            Type::Integer(ty) | Type::Real(ty) => vec![ty],
            Type::Complex(ty) => vec![ty, ty],
            Type::Logical(_) => vec![Ty::Bool],
            Type::Record(_) => Vec::new(),
        }
    }

    pub fn is_numeric(self) -> bool {
        matches!(self, Type::Integer(_) | Type::Real(_) | Type::Complex(_))
    }

    /// The type of `a + b`.
    pub fn common(self, other: Type) -> Option<Type> {
        use Type::*;
        Some(match (self, other) {
            (Integer(a), Integer(b)) => Integer(a.max(b)),
            (Logical(a), Logical(b)) => Logical(a.max(b)),
            (Real(a), Real(b)) => Real(a.max(b)),
            (Real(a) | Complex(a), Real(b) | Complex(b)) => Complex(a.max(b)),
            (Integer(_), wider @ (Real(_) | Complex(_)))
            | (wider @ (Real(_) | Complex(_)), Integer(_)) => wider,
            _ => return None,
        })
    }

    /// As a declaration spells it.
    pub fn spelling(self) -> Option<String> {
        let name = match self {
            Type::Integer(_) => "integer",
            Type::Real(_) => "real",
            Type::Complex(_) => "complex",
            Type::Logical(_) => "logical",
            Type::Record(_) => return None,
        };
        Some(format!("{name}({})", self.stored()?.bytes()))
    }
}

impl<'a> Lowerer<'a> {
    /// `like`, with another kind.
    pub(super) fn with_kind(&self, like: Type, kind: i64, at: At) -> Lowered<Type> {
        let integer = [Ty::I8, Ty::I16, Ty::I32, Ty::I64].into_iter();
        let of_size = |ty: &Ty| i64::from(ty.bytes()) == kind;
        let (integer, real) =
            (integer.clone().find(of_size), [Ty::F32, Ty::F64].into_iter().find(of_size));
        let found = match like {
            Type::Integer(_) => integer.map(Type::Integer),
            Type::Logical(_) => integer.map(Type::Logical),
            Type::Real(_) => real.map(Type::Real),
            Type::Complex(_) => real.map(Type::Complex),
            Type::Record(_) => None,
        };
        found.ok_or_else(|| {
            let error = self.unsupported(at, format!("kind {kind} of this type, on the device"));
            error.help("the device has reals of 4 and 8 bytes, and integers of 1 to 8")
        })
    }

    pub(super) fn default_integer(&self) -> Ty {
        if self.program.defaults.integer == 8 { Ty::I64 } else { Ty::I32 }
    }

    pub(super) fn default_real(&self) -> Ty {
        if self.program.defaults.real == 8 { Ty::F64 } else { Ty::F32 }
    }

    pub(super) fn logical(&self) -> Type {
        Type::Logical(self.default_integer())
    }

    /// The value of an integer constant expression.
    pub fn constant(&mut self, expr: &'a Expr) -> Lowered<i64> {
        let (_, value) = self.nested(|this| this.index(expr))?;
        known(&value).ok_or_else(|| self.error(expr.at, "this has to be a constant"))
    }

    pub(super) fn resolve_type(&mut self, spec: &'a TypeSpec, used_at: At) -> Lowered<Type> {
        let defaults = self.program.defaults;
        let (like, kind) = match &spec.base {
            BaseType::Integer => (INDEX, defaults.integer),
            BaseType::Logical => (self.logical(), defaults.integer),
            BaseType::Real => (Type::Real(Ty::F32), defaults.real),
            BaseType::Double => (Type::Real(Ty::F32), defaults.double()),
            BaseType::Complex => {
                (Type::Complex(Ty::F32), spec.bytes.map_or(defaults.real, |it| it / 2))
            }
            BaseType::DoubleComplex => (Type::Complex(Ty::F32), defaults.double()),
            BaseType::Derived(name) | BaseType::Class(name) => return self.record(name, used_at),
            BaseType::Character => {
                let help = "a region may compare texts, and pass on those that the host knows; \
                            for one that an iteration picks, pass its number";
                return Err(self.unsupported(used_at, "characters on the device").help(help));
            }
            BaseType::Procedure => {
                return Err(self.unsupported(used_at, "a procedure pointer on the device"));
            }
        };
        let kind = match &spec.kind {
            Some(kind) => self.constant(kind)?,
            None => spec.bytes.filter(|_| spec.base != BaseType::Complex).unwrap_or(kind).into(),
        };
        self.with_kind(like, kind, used_at)
    }

    fn record(&self, name: &str, at: At) -> Lowered<Type> {
        match self.program.find(self.scope, name).map(|it| &it.symbol.meaning) {
            Some(Meaning::Type(id)) => Ok(Type::Record(*id)),
            _ => Err(self
                .unsupported(at, format!("the type `{name}`, whose source is not in this build"))),
        }
    }

    pub fn type_of(&mut self, entity: Entity<'a>, at: At) -> Lowered<Type> {
        let name = entity.name;
        match self.program.type_spec(entity) {
            Some(Some((spec, scope))) => {
                self.deeper(at, |this| this.within(scope, |this| this.resolve_type(spec, at)))
            }
            Some(None) => {
                Err(self.error(at, format!("`{name}` is not declared in any source of this build")))
            }
            None if name.starts_with(|c| matches!(c, 'i'..='n')) => {
                Ok(Type::Integer(self.default_integer()))
            }
            None => Ok(Type::Real(self.default_real())),
        }
    }

    pub(super) fn parent_type(&self, record: ScopeId) -> Option<ScopeId> {
        let name = self.program.scopes[record].ancestor.as_ref()?;
        match self.program.find(record, name)?.symbol.meaning {
            // A type comes after the one that it extends, unless the program is wrong.
            Meaning::Type(parent) if parent != record => Some(parent),
            _ => None,
        }
    }

    /// A type and those that it extends.
    pub(super) fn lineage(&self, record: ScopeId) -> Vec<ScopeId> {
        std::iter::successors(Some(record), |&it| self.parent_type(it)).take(64).collect()
    }

    /// In order, the inherited ones first.
    pub(super) fn components(&self, record: ScopeId) -> Vec<Entity<'a>> {
        let program = self.program;
        let own = |scope: ScopeId| {
            let Scope { members, symbols, .. } = &program.scopes[scope];
            members.iter().map(move |name| Entity { scope, name, symbol: &symbols[name] })
        };
        self.lineage(record).into_iter().rev().flat_map(own).collect()
    }

    /// Whether it holds arrays of its own elsewhere. An array of such records stays on the host.
    pub fn is_container(&self, ty: Type) -> bool {
        let (Type::Record(record), mut seen) = (ty, Vec::new()) else { return false };
        let mut pending = vec![record];
        while let Some(record) = pending.pop() {
            seen.push(record);
            for component in self.components(record) {
                if component.symbol.is_indirect() {
                    return true;
                }
                if let Some(TypeSpec { base: BaseType::Derived(name), .. }) = &component.symbol.ty
                    && let Some(&Meaning::Type(inner)) =
                        self.program.find(component.scope, name).map(|it| &it.symbol.meaning)
                {
                    pending.extend((!seen.contains(&inner)).then_some(inner));
                }
            }
        }
        false
    }

    /// Size and alignment.
    pub(super) fn measure(&mut self, ty: Type, at: At) -> Lowered<(u64, u64)> {
        match (ty, ty.stored()) {
            (Type::Record(record), _) => {
                let (end, alignment) = self.deeper(at, |this| this.lay_out(record, None, at))?;
                Ok((end.next_multiple_of(alignment), alignment))
            }
            (_, stored) => {
                let bytes = u64::from(stored.map_or(1, Ty::bytes));
                Ok((bytes * ty.parts().len() as u64, bytes))
            }
        }
    }

    pub(super) fn bytes(&mut self, ty: Type, at: At) -> Lowered<ir::Expr> {
        Ok(ir::Expr::i64(self.measure(ty, at)?.0 as i64))
    }

    /// Where the component `until` of this very type starts, or else where the last one ends; and
    /// the alignment so far.
    pub(super) fn lay_out(
        &mut self,
        record: ScopeId,
        until: Option<&str>,
        at: At,
    ) -> Lowered<(u64, u64)> {
        let scope = &self.program.scopes[record];
        if let Some(&line) = scope.unread.first() {
            let error =
                self.unsupported(at, "a derived type with this component, in device memory");
            return Err(error.at(&self.span(self.program.whole_line(line)), "declared here"));
        }
        let (mut offset, mut widest) = match self.parent_type(record) {
            Some(parent) => self.measure(Type::Record(parent), at)?,
            None => (0, 1),
        };
        for name in &scope.members {
            let (bytes, alignment) = self.measure_component(
                Entity { scope: record, name, symbol: &scope.symbols[name] },
                at,
            )?;
            offset = offset.next_multiple_of(alignment);
            if until == Some(name) {
                break;
            }
            (offset, widest) = (offset.saturating_add(bytes).min(1 << 60), widest.max(alignment));
        }
        Ok((offset, widest))
    }

    fn measure_component(&mut self, component: Entity<'a>, at: At) -> Lowered<(u64, u64)> {
        let symbol = component.symbol;
        let spec = symbol.ty.as_ref();
        let (bytes, alignment) = match spec.map(|it| &it.base) {
            Some(BaseType::Class(_)) => {
                return Err(
                    self.unsupported(at, "a type with a polymorphic component, in device memory")
                );
            }
            Some(BaseType::Character) if !symbol.is_indirect() => {
                let length = match spec.and_then(|it| it.kind.as_ref()) {
                    Some(length) => {
                        self.within(component.scope, |this| this.constant(length))? as u64
                    }
                    None => 1,
                };
                (spec.and_then(|it| it.bytes).map_or(length, u64::from), 1)
            }
            Some(BaseType::Character) => self.type_of(component, at).map(|_| (1, 1))?,
            _ if symbol.is_indirect() => return Ok((descriptor_bytes(symbol.dims.len()), 8)),
            _ => {
                let ty = self.type_of(component, at)?;
                self.measure(ty, at)?
            }
        };
        Ok((bytes.saturating_mul(self.constant_count(component, at)?), alignment))
    }

    /// How many elements an entity of constant shape has.
    pub(super) fn constant_count(&mut self, entity: Entity<'a>, at: At) -> Lowered<u64> {
        let (_, bounds) = self.nested(|this| this.declared_bounds(entity))?;
        let extents = bounds.iter().map(|it| it.extent.as_ref().and_then(known));
        let count =
            extents.into_iter().try_fold(1u64, |count, extent| count.checked_mul(extent? as u64));
        count.ok_or_else(|| {
            self.unsupported(at, format!("`{}`, whose shape is not constant", entity.name))
        })
    }
}
