//! Calls of the user's procedures, each expanded in place with its dummies bound to the actuals.

use halocline_ir as ir;

use super::operand::Operand;
use super::place::{Axis, Bounds, Memory, Packing, Place, Root};
use super::{Lowered, Lowerer, Type, long};
use crate::ast::*;
use crate::program::Entity;

/// An actual argument, with its keyword.
pub type Argument<'a> = (Option<&'a str>, Place<'a>);

/// The argument for each of `names`. `None` if some argument fits no name.
pub fn arrange<T>(
    names: &[impl AsRef<str>],
    args: impl IntoIterator<Item = (Option<impl AsRef<str>>, T)>,
) -> Option<Vec<Option<T>>> {
    let mut slots: Vec<Option<T>> = names.iter().map(|_| None).collect();
    for (position, (keyword, value)) in args.into_iter().enumerate() {
        let position = match keyword {
            Some(keyword) => names.iter().position(|name| name.as_ref() == keyword.as_ref())?,
            None => position,
        };
        *slots.get_mut(position)? = Some(value);
    }
    Some(slots)
}

pub fn keyworded(arg: &Expr) -> (Option<&str>, &Expr) {
    match &arg.kind {
        ExprKind::Keyword(keyword, value) => (Some(keyword), value),
        _ => (None, arg),
    }
}

impl<'a> Lowerer<'a> {
    /// What a dummy or an associate name stands for, fixed as it is now.
    pub(super) fn actual(&mut self, expr: &'a Expr) -> Lowered<Place<'a>> {
        if let Some(text) = self.text(expr)? {
            return Ok(Place::new(self.logical(), Root::Text(text), Vec::new()));
        }
        let outer = std::mem::replace(&mut self.pins, true);
        let place = self.operand_place(expr);
        self.pins = outer;
        let mut place = place?;
        self.pin(&mut place);
        if let Root::Value(_) = place.root {
            let (bounds, value) = (place.bounds(), self.value(place, expr.at)?);
            if value.rank() > 0 {
                return Ok(self.materialise(value, expr.at)?.rebound(bounds));
            }
            let parts = value.at(self, &[])?.into_iter().map(|part| self.temporary(part)).collect();
            place = Place::of_value(Operand::scalar(value.ty, parts));
        }
        Ok(place)
    }

    pub(super) fn arguments(&mut self, args: &'a [Expr]) -> Lowered<Vec<Argument<'a>>> {
        args.iter()
            .map(keyworded)
            .map(|(keyword, value)| Ok((keyword, self.actual(value)?)))
            .collect()
    }

    /// `None` if `head(args)` is a part of an array.
    pub(super) fn function_call(
        &mut self,
        head: &'a Expr,
        args: &'a [Expr],
        at: At,
    ) -> Lowered<Option<Operand<'a>>> {
        let Some(name) = head.name() else {
            let method = self.method(head, args)?;
            return method.map(|(procedure, args)| self.function(procedure, args, at)).transpose();
        };
        let found = self.program.find(self.scope, name);
        if self.program.unread_declaration(self.scope, name).is_some() {
            return Ok(None);
        }
        match found.map(|it| (it, &it.symbol.meaning)) {
            Some((_, Meaning::Alias(_))) => return Ok(None),
            Some((entity, Meaning::Data)) if !entity.symbol.dims.is_empty() => return Ok(None),
            Some((function, Meaning::StatementFunction(dummies, value))) => {
                return self.statement_function(function, dummies, value, args).map(Some);
            }
            _ => {}
        }
        if let Some((procedure, args)) = self.generic(name, args, at)? {
            return self.function(procedure, args, at).map(Some);
        }
        if let Some(Meaning::Type(record)) = found.map(|it| &it.symbol.meaning) {
            return self.structure(*record, args, at).map(Some);
        }
        let is_own = found.is_some_and(|it| it.symbol.is(Attribute::External) || self.has_body(it));
        let real_name = found.map_or(name, |it| it.name);
        if !is_own && let Some(value) = self.intrinsic(real_name, args, at)? {
            return Ok(Some(value));
        }
        let (procedure, args) = (self.procedure(name, head.at)?, self.arguments(args)?);
        self.function(procedure, args, at).map(Some)
    }

    pub(super) fn call(&mut self, call: &'a Call, at: At) -> Lowered {
        if call.launch.is_some() {
            return Err(self.unsupported(at, "a launch from the device"));
        }
        let Some(name) = call.callee.name() else {
            let unknown = self.unsupported(at, "this call through a component, on the device");
            let (procedure, args) = self.method(&call.callee, &call.args)?.ok_or(unknown)?;
            return self.subroutine(procedure, args, at);
        };
        let is_own = self.program.find(self.scope, name).is_some_and(|it| self.has_body(it));
        if !is_own && self.builtin_subroutine(name, &call.args, at)? {
            return Ok(());
        }
        let (procedure, args) = match self.generic(name, &call.args, at)? {
            Some(chosen) => chosen,
            None => (self.procedure(name, call.callee.at)?, self.arguments(&call.args)?),
        };
        self.subroutine(procedure, args, at)
    }

    fn has_body(&self, entity: Entity<'a>) -> bool {
        matches!(entity.symbol.meaning, Meaning::Procedure(id) if self.body_of(id).is_some())
    }

    fn body_of(&self, procedure: ScopeId) -> Option<ScopeId> {
        let scope = &self.program.scopes[procedure];
        if scope.is(Prefix::Interface) {
            self.program.definition(&scope.name, scope.is(Prefix::Module))
        } else {
            Some(procedure)
        }
    }

    pub(super) fn procedure(&mut self, name: &'a str, at: At) -> Lowered<ScopeId> {
        let found = self.program.find(self.scope, name);
        if found.is_some_and(|it| {
            self.program.scopes[it.scope].members.iter().any(|dummy| dummy == it.name)
        }) {
            return Err(self.unsupported(at, "a procedure that is an argument, on the device"));
        }
        match found.map(|it| &it.symbol.meaning) {
            Some(Meaning::Procedure(id)) => Ok(*id),
            _ => self.program.definition(name, false).ok_or_else(|| self.no_source(name, at)),
        }
    }

    fn no_source(&self, name: &'a str, at: At) -> ir::Diagnostic {
        let declared = self.program.find(self.scope, name).and_then(|it| it.symbol.ty.as_ref());
        if declared.is_some_and(|it| it.base == BaseType::Character) {
            let error =
                self.unsupported(at, format!("this part of the text `{name}` on the device"));
            return error
                .help("a region may compare a substring with literal bounds, or one letter");
        }
        self.unsupported(at, format!("`{name}` on the device")).help(
            "a region may call most numeric intrinsics, the procedures of modules, and external \
             procedures whose source is on the same command line",
        )
    }

    pub(super) fn generic(
        &mut self,
        name: &'a str,
        args: &'a [Expr],
        at: At,
    ) -> Lowered<Option<(ScopeId, Vec<Argument<'a>>)>> {
        if self.program.specifics(self.scope, name).iter().all(|&it| self.body_of(it).is_none()) {
            return Ok(None);
        }
        let (code, args) = self.nested(|this| this.arguments(args))?;
        let chosen = self.choose_specific(name, &args, at);
        self.out.extend(code.into_iter().filter(|_| chosen.is_some()));
        Ok(chosen.map(|procedure| (procedure, args)))
    }

    /// The procedure behind a generic name that takes these arguments. An elemental one comes last.
    pub(super) fn choose_specific(
        &mut self,
        name: &str,
        args: &[Argument<'a>],
        at: At,
    ) -> Option<ScopeId> {
        let program = self.program;
        let mut candidates = program.specifics(self.scope, name);
        candidates.sort_by_key(|&it| program.scopes[it].is(Prefix::Elemental));
        candidates.into_iter().find(|&id| {
            let scope = &program.scopes[id];
            let slots =
                arrange(&scope.members, args.iter().map(|(keyword, place)| (*keyword, place)));
            slots.is_some_and(|slots| {
                scope.members.iter().zip(slots).all(|(name, actual)| {
                    let dummy = program.entity(id, name);
                    actual.map_or(dummy.symbol.is(Attribute::Optional), |actual| {
                        if let Root::Text(_) = actual.root {
                            return dummy
                                .symbol
                                .ty
                                .as_ref()
                                .is_some_and(|it| it.base == BaseType::Character);
                        }
                        (scope.is(Prefix::Elemental) || actual.rank() == dummy.symbol.dims.len())
                            && self.type_of(dummy, at).is_ok_and(|ty| self.fits(actual.ty, ty))
                    })
                })
            })
        })
    }

    fn fits(&self, actual: Type, dummy: Type) -> bool {
        match (actual, dummy) {
            (Type::Record(actual), Type::Record(dummy)) => self.lineage(actual).contains(&dummy),
            (Type::Logical(_), Type::Logical(_)) => true,
            _ => actual == dummy,
        }
    }

    /// A type-bound procedure, which no other type may override.
    fn method(
        &mut self,
        head: &'a Expr,
        args: &'a [Expr],
    ) -> Lowered<Option<(ScopeId, Vec<Argument<'a>>)>> {
        let (ExprKind::Member(object, name), program) = (&head.kind, self.program) else {
            return Ok(None);
        };
        let binds = |&id: &ScopeId| {
            program.scopes[id].kind == ScopeKind::Type
                && program.scopes[id].generics.contains_key(name)
        };
        let binders: Vec<ScopeId> = (0..program.scopes.len()).filter(binds).collect();
        if binders.is_empty() {
            return Ok(None);
        }
        let object = self.actual(object)?;
        let Type::Record(record) = object.ty else { return Ok(None) };
        let Some(owner) = self.lineage(record).into_iter().find(binds) else { return Ok(None) };
        if binders.iter().any(|&other| other != record && self.lineage(other).contains(&record)) {
            return Err(self.unsupported(
                head.at,
                format!("`{name}`, which another type overrides, on the device"),
            ));
        }
        let procedure = self.within(owner, |this| {
            this.procedure(&program.scopes[owner].generics[name][0], head.at)
        })?;
        Ok(Some((procedure, [vec![(None, object)], self.arguments(args)?].concat())))
    }

    fn statement_function(
        &mut self,
        function: Entity<'a>,
        dummies: &'a [Expr],
        value: &'a Expr,
        args: &'a [Expr],
    ) -> Lowered<Operand<'a>> {
        let mut bound = Vec::new();
        for (dummy, arg) in dummies.iter().zip(args) {
            let dummy = self.program.entity(function.scope, dummy.name().unwrap_or_default());
            let (ty, value) = (self.type_of(dummy, arg.at)?, self.expr(arg)?);
            let value = self.coerce(value, ty, arg.at)?;
            bound.push((dummy.key(), self.materialise(value, arg.at)?));
        }
        let result =
            self.binding(bound, |this| this.within(function.scope, |this| this.expr(value)))?;
        let ty = self.type_of(function, value.at)?;
        self.coerce(result, ty, value.at)
    }

    fn structure(&mut self, record: ScopeId, args: &'a [Expr], at: At) -> Lowered<Operand<'a>> {
        let (components, place) =
            (self.components(record), self.allocate("", Type::Record(record), Vec::new(), at)?);
        let names: Vec<&str> = components.iter().map(|it| it.name).collect();
        let given = arrange(&names, args.iter().map(keyworded));
        for (component, given) in
            components.into_iter().zip(given.ok_or_else(|| self.error(at, "too many components"))?)
        {
            let value = match given {
                Some(given) => self.expr(given)?,
                None => self.default_component(component, at)?,
            };
            let mut member = place.clone();
            self.component(&mut member, component, at)?;
            self.assign_to(&member, value, at)?;
        }
        self.value(place, at)
    }

    /// The shape that an elemental procedure is applied over; empty for any other.
    fn elemental_shape(
        &self,
        procedure: ScopeId,
        args: &[Argument<'a>],
        at: At,
    ) -> Lowered<Vec<ir::Expr>> {
        let array = args.iter().find(|(_, place)| {
            place.rank() > 0 && self.program.scopes[procedure].is(Prefix::Elemental)
        });
        array.map_or(Ok(Vec::new()), |(_, place)| self.shape(place, at))
    }

    fn elements_of(
        &mut self,
        args: &[Argument<'a>],
        index: &[ir::Expr],
    ) -> Lowered<Vec<Argument<'a>>> {
        let element = |(keyword, place): &Argument<'a>| {
            Ok((
                *keyword,
                if index.is_empty() { place.clone() } else { self.element(place, index)? },
            ))
        };
        args.iter().map(element).collect()
    }

    pub(super) fn function(
        &mut self,
        procedure: ScopeId,
        args: Vec<Argument<'a>>,
        at: At,
    ) -> Lowered<Operand<'a>> {
        let Some(result) = &self.program.scopes[procedure].result else {
            return Err(self.error(at, "this is a subroutine, not a function"));
        };
        let shape = self.elemental_shape(procedure, &args, at)?;
        let apply = move |this: &mut Self, index: &[ir::Expr]| {
            let args = this.elements_of(&args, index)?;
            let result = this.expand(procedure, args, at)?;
            this.value(
                result.ok_or_else(|| this.error(at, "this is a subroutine, not a function"))?,
                at,
            )
        };
        if shape.is_empty() {
            return apply(self, &[]);
        }
        let ty = self.type_of(self.program.entity(procedure, result), at)?;
        Ok(Operand::new(ty, shape, move |this, index| apply(this, index)?.at(this, &[])))
    }

    pub(super) fn subroutine(
        &mut self,
        procedure: ScopeId,
        args: Vec<Argument<'a>>,
        at: At,
    ) -> Lowered {
        let shape = self.elemental_shape(procedure, &args, at)?;
        self.nest(&shape, ir::Schedule::Auto, at, &|this, index| {
            let args = this.elements_of(&args, index)?;
            this.expand(procedure, args, at).map(drop)
        })
    }

    /// Gives the place of a function's result.
    pub(super) fn expand(
        &mut self,
        procedure: ScopeId,
        args: Vec<Argument<'a>>,
        at: At,
    ) -> Lowered<Option<Place<'a>>> {
        let (program, declared) = (self.program, &self.program.scopes[procedure]);
        let name = &declared.name;
        let id = self.body_of(procedure).ok_or_else(|| self.no_source(name, at))?;
        if self.activations.iter().any(|it| it.scope == id)
            || program.outwards(self.site).any(|it| it == id)
        {
            let error = self.unsupported(at, format!("`{name}` is recursive, on the device"));
            return Err(error.help("write the recursion as a loop"));
        }
        let scope = &program.scopes[id];
        let slots =
            arrange(&declared.members, args).filter(|slots| slots.len() == scope.members.len());
        let slots =
            slots.ok_or_else(|| self.error(at, format!("these arguments do not fit `{name}`")))?;
        let mut dummies: Vec<_> =
            scope.members.iter().map(|it| program.entity(id, it)).zip(slots).collect();
        // Bounds may use the other dummies.
        dummies.sort_by_key(|(dummy, _)| {
            let is_explicit = |dim: &Expr| !matches!(dim.kind, ExprKind::Range([_, None, _]));
            (!dummy.symbol.dims.is_empty(), dummy.symbol.dims.iter().any(is_explicit))
        });
        let (pins, named) = (std::mem::take(&mut self.pins), self.named.clone());
        // Two activations, so that the procedure's own variables are set up after its dummies.
        let outcome = self.activate(id, |this| {
            for (dummy, actual) in dummies {
                let place = this.bind(dummy, actual, at)?;
                this.places.insert(dummy.key(), place.clone());
                if dummy.symbol.is(Attribute::Out) {
                    this.undefine(dummy, &place, at)?;
                }
            }
            this.activate(id, |this| {
                this.procedure_body(scope)?;
                scope
                    .result
                    .as_ref()
                    .map(|result| this.variable(program.entity(id, result), at))
                    .transpose()
            })
        });
        (self.pins, self.named) = (pins, named);
        let is_elsewhere =
            |error: &ir::Diagnostic| error.labels.iter().all(|label| label.0 != program.span(at));
        outcome.map_err(|error| match is_elsewhere(&error) {
            true => error.at(&program.span(at), format!("device code calls `{name}` here")),
            false => error,
        })
    }

    /// What `intent(out)` does to an argument as the procedure starts.
    fn undefine(&mut self, dummy: Entity<'a>, place: &Place<'a>, at: At) -> Lowered {
        let is_allocatable = |it: &Entity| it.symbol.is(Attribute::Allocatable);
        let components =
            if let Type::Record(id) = place.ty { self.components(id) } else { Vec::new() };
        if matches!(place.root, Root::Absent) || dummy.symbol.is(Attribute::Pointer) {
            Ok(())
        } else if let Some(freed) = components.iter().chain([&dummy]).find(|it| is_allocatable(it))
        {
            let what = format!("`intent(out)`, which deallocates `{}`, on the device", freed.name);
            Err(self.unsupported(dummy.symbol.at, what).help("make it `intent(inout)`"))
        } else if components.is_empty() || place.bounds().iter().any(|it| it.extent.is_none()) {
            Ok(())
        } else {
            self.initialise(place, at)
        }
    }

    fn bind(&mut self, dummy: Entity<'a>, actual: Option<Place<'a>>, at: At) -> Lowered<Place<'a>> {
        if let Some(text @ Place { root: Root::Text(_), .. }) = actual {
            // Any other length would cut the text short.
            let length = dummy.symbol.ty.as_ref().filter(|it| it.base == BaseType::Character);
            return match length.is_some_and(|it| self.program.code(it.at).text.contains("*)")) {
                true => Ok(text),
                false => Err(self.unsupported(
                    at,
                    format!("a text for `{}`, whose length is not `*`, on the device", dummy.name),
                )),
            };
        }
        let (name, symbol, ty) = (dummy.name, dummy.symbol, self.type_of(dummy, at)?);
        let Some(mut actual) = actual.filter(|it| !matches!(it.root, Root::Absent)) else {
            if !symbol.is(Attribute::Optional) {
                return Err(self.error(at, format!("this call has no argument for `{name}`")));
            }
            let empty = vec![Bounds { lower: long(1), extent: Some(long(0)) }; symbol.dims.len()];
            return Ok(Place::new(ty, Root::Absent, Axis::packed(empty, long(0))));
        };
        let is_assumed = |dim: &Expr| matches!(dim.kind, ExprKind::Range([_, None, _]));
        let keeps_shape = symbol.dims.iter().all(is_assumed);
        if !self.fits(actual.ty, ty) || keeps_shape && actual.rank() != symbol.dims.len() {
            let error = self.error(
                at,
                format!("the argument for `{name}` has another type or rank than `{name}`"),
            );
            return Err(error.at(&self.span(symbol.at), "declared here"));
        }
        if symbol.is(Attribute::Value) {
            let value = self.value(actual, at)?;
            let copy = self.allocate(name, ty, Place::of_value(value.clone()).bounds(), at)?;
            return self.assign_to(&copy, value, at).map(|()| copy);
        }
        if symbol.dims.is_empty() || symbol.is_indirect() {
            return Ok(actual);
        }
        let mut bounds = self.declared_bounds(dummy)?;
        self.pin_bounds(&mut bounds);
        if keeps_shape || bounds.len() == 1 && actual.rank() == 1 {
            return Ok(actual.rebound(bounds));
        }
        // The dummy lays its own shape over the elements that follow the actual's first.
        if matches!(actual.root, Root::Value(_)) {
            let value = self.value(actual, at)?;
            actual = self.materialise(value, at)?;
        }
        let (Root::Memory(memory), Packing::Contiguous | Packing::Like(_)) =
            (&actual.root, &actual.packing)
        else {
            let error = self.unsupported(
                at,
                format!("passing what is not contiguous for the explicit-shape `{name}`"),
            );
            return Err(
                error.help(format!("declare `{name}` with an assumed shape, as in `{name}(:, :)`"))
            );
        };
        if let Packing::Like(array) = &actual.packing {
            let message = format!("what is passed for {name} must be contiguous");
            self.captures.checks.push((format!("hc_is_contiguous({array})"), message, at));
        }
        let base = self.element(&actual, &[])?.address(memory);
        let memory = Memory { base, offset: 0, sharing: memory.sharing };
        Ok(Place::new(ty, Root::Memory(memory), Axis::packed(bounds, self.bytes(ty, at)?)))
    }
}
