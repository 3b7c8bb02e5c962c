//! What a designator stands for: a variable, or a view of an array.

use std::rc::Rc;

use halocline_ir::{self as ir, CmpOp, Ty, VarId};

use super::assignments::Element;
use super::captures::HostPath;
use super::operand::{Operand, Parts};
use super::{Lowered, Lowerer, Type, at_least_zero, compare, convert, fold, known, long};
use crate::ast::*;
use crate::program::Entity;

#[derive(Clone)]
pub struct Place<'a> {
    pub ty: Type,
    pub root: Root<'a>,
    /// Those of the whole array that it is a view of, and then those of a component's.
    pub axes: Vec<Axis<'a>>,
    /// How the host would name it, while it is a whole variable or component.
    pub host: Option<HostPath<'a>>,
    pub packing: Packing,
}

#[derive(Clone)]
pub enum Root<'a> {
    /// One for each part.
    Vars(Vec<VarId>),
    Memory(Memory),
    /// A constant or an expression, which has no address.
    Value(Operand<'a>),
    /// A record that stays on the host, which supplies each component that is used.
    Host,
    /// The place's type means nothing.
    Text(super::texts::Text),
    /// An optional argument that the call leaves out.
    Absent,
}

#[derive(Clone)]
pub struct Memory {
    /// The first element of the whole array.
    pub base: ir::Expr,
    /// The bytes from an element to the component meant.
    pub offset: i64,
    pub sharing: Sharing,
}

/// Whether another name may stand for the same memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    Never,
    Target,
    Pointer,
}

/// Whether the elements of a view follow one another in memory.
#[derive(Clone, PartialEq)]
pub enum Packing {
    Contiguous,
    /// If those of the host's array of this name do.
    Like(String),
    Scattered,
}

#[derive(Clone)]
pub struct Axis<'a> {
    /// In bytes.
    pub stride: ir::Expr,
    /// Of the whole array. An assumed size has none.
    pub length: Option<ir::Expr>,
    pub choice: Choice<'a>,
}

pub type Positions<'a> = Rc<dyn Fn(&mut Lowerer<'a>, ir::Expr) -> Lowered<ir::Expr> + 'a>;

/// Which positions along an axis, counted from 0, a view holds.
#[derive(Clone)]
pub enum Choice<'a> {
    One(ir::Expr),
    /// A dimension of the view, and the position of each of its elements.
    Run(Bounds, Positions<'a>),
}

#[derive(Clone)]
pub struct Bounds {
    pub lower: ir::Expr,
    pub extent: Option<ir::Expr>,
}

impl<'a> Axis<'a> {
    pub fn whole(bounds: Bounds, stride: ir::Expr) -> Axis<'a> {
        let length = bounds.extent.clone();
        Axis { stride, length, choice: Choice::Run(bounds, Rc::new(|_, index| Ok(index))) }
    }

    pub fn packed(bounds: Vec<Bounds>, element_bytes: ir::Expr) -> Vec<Axis<'a>> {
        let mut stride = element_bytes;
        let axis = |bounds: Bounds| {
            let next = fold(stride.clone() * bounds.extent.clone().unwrap_or(long(1)));
            Axis::whole(bounds, std::mem::replace(&mut stride, next))
        };
        bounds.into_iter().map(axis).collect()
    }
}

impl<'a> Place<'a> {
    pub fn new(ty: Type, root: Root<'a>, axes: Vec<Axis<'a>>) -> Place<'a> {
        Place { ty, root, axes, host: None, packing: Packing::Contiguous }
    }

    pub fn of_value(value: Operand<'a>) -> Place<'a> {
        let bounds = |extent: &ir::Expr| Bounds { lower: long(1), extent: Some(extent.clone()) };
        let axes = value.shape.iter().map(|it| Axis::whole(bounds(it), long(0))).collect();
        Place { packing: Packing::Scattered, ..Place::new(value.ty, Root::Value(value), axes) }
    }

    pub fn bounds(&self) -> Vec<Bounds> {
        let run = |axis: &Axis| match &axis.choice {
            Choice::Run(bounds, _) => Some(bounds.clone()),
            Choice::One(_) => None,
        };
        self.axes.iter().filter_map(run).collect()
    }

    pub fn rank(&self) -> usize {
        self.axes.iter().filter(|axis| matches!(axis.choice, Choice::Run(..))).count()
    }

    /// The same elements under other subscripts. Where `bounds` give no extent, the old one stays.
    pub fn rebound(mut self, bounds: Vec<Bounds>) -> Place<'a> {
        let mut bounds = bounds.into_iter();
        for axis in &mut self.axes {
            if let Choice::Run(old, _) = &mut axis.choice
                && let Some(Bounds { lower, extent }) = bounds.next()
            {
                if lower != old.lower {
                    self.host = None;
                }
                *old = Bounds { lower, extent: extent.or(old.extent.take()) };
            }
        }
        self
    }

    pub fn positions(&self) -> Vec<ir::Expr> {
        let position = |axis: &Axis| match &axis.choice {
            Choice::One(position) => position.clone(),
            Choice::Run(..) => long(0),
        };
        self.axes.iter().map(position).collect()
    }

    /// Of an element.
    pub fn address(&self, memory: &Memory) -> ir::Expr {
        let steps = self.axes.iter().zip(self.positions()).rev();
        let bytes = steps.fold(long(0), |sum, (axis, position)| {
            fold(sum + fold(position * axis.stride.clone()))
        });
        fold(memory.base.clone().offset(fold(bytes + memory.offset)))
    }
}

impl<'a> Lowerer<'a> {
    /// Memory of the device's own.
    pub(super) fn allocate(
        &mut self,
        name: &str,
        ty: Type,
        bounds: Vec<Bounds>,
        at: At,
    ) -> Lowered<Place<'a>> {
        if bounds.is_empty() && ty.stored().is_some() {
            let vars = ty.parts().into_iter().map(|ty| self.frame.new_var(name, ty)).collect();
            return Ok(Place::new(ty, Root::Vars(vars), Vec::new()));
        }
        let element = self.bytes(ty, at)?;
        let mut bytes = element.clone();
        for Bounds { extent, .. } in &bounds {
            let unknown = || self.error(at, format!("the size of `{name}` is not known"));
            bytes = fold(bytes * at_least_zero(extent.clone().ok_or_else(unknown)?));
        }
        let memory =
            Memory { base: self.new_local(name, bytes), offset: 0, sharing: Sharing::Never };
        Ok(Place::new(ty, Root::Memory(memory), Axis::packed(bounds, element)))
    }

    /// A copy that has an address, or is a variable.
    pub(super) fn materialise(&mut self, value: Operand<'a>, at: At) -> Lowered<Place<'a>> {
        let copy = self.allocate("", value.ty, Place::of_value(value.clone()).bounds(), at)?;
        self.assign_to(&copy, value, at)?;
        Ok(copy)
    }

    /// The element at `index`, which counts from 0.
    pub(super) fn element(&mut self, place: &Place<'a>, index: &[ir::Expr]) -> Lowered<Place<'a>> {
        let (mut element, mut index) = (place.clone(), index.iter());
        for axis in &mut element.axes {
            if let Choice::Run(_, position) = &axis.choice {
                element.host = None;
                axis.choice =
                    Choice::One(position(self, index.next().cloned().unwrap_or(long(0)))?);
            }
        }
        Ok(element)
    }

    pub(super) fn member(
        &mut self,
        mut place: Place<'a>,
        name: &str,
        at: At,
    ) -> Lowered<Place<'a>> {
        let record = match (place.ty, name) {
            (Type::Record(record), _) => record,
            (Type::Complex(ty), "re" | "im") => {
                return self.complex_part(place, ty, usize::from(name == "im"), at);
            }
            _ => return Err(self.error(at, format!("`{name}` is not a component of this"))),
        };
        if let Some(parent) = self
            .lineage(record)
            .into_iter()
            .skip(1)
            .find(|&it| self.program.scopes[it].name == name)
        {
            return Ok(Place { ty: Type::Record(parent), packing: Packing::Scattered, ..place });
        }
        let Some(component) = self.components(record).into_iter().find(|it| it.name == name) else {
            return Err(self.error(at, format!("`{name}` is not a component of this")));
        };
        self.component(&mut place, component, at)?;
        Ok(place)
    }

    pub(super) fn component(
        &mut self,
        place: &mut Place<'a>,
        component: Entity<'a>,
        at: At,
    ) -> Lowered {
        let path = place.host.take().map(|path| path.member(component));
        match (&place.root, path) {
            (Root::Host, Some(path)) => *place = self.capture(path, component, at)?,
            (_, Some(path)) if component.symbol.is_indirect() => {
                *place = self.capture(path, component, at)?
            }
            (Root::Absent, _) => place.ty = self.type_of(component, at)?,
            _ if component.symbol.is_indirect() => {
                *place = self.follow_component(place, component, at)?
            }
            (Root::Memory(memory), path) => {
                let offset = memory.offset
                    + self.lay_out(component.scope, Some(component.name), at)?.0 as i64;
                place.root = Root::Memory(Memory { offset, ..memory.clone() });
                place.packing =
                    if place.rank() == 0 { Packing::Contiguous } else { Packing::Scattered };
                (place.ty, place.host) = (self.type_of(component, at)?, path);
                place.axes.extend(Axis::packed(
                    self.declared_bounds(component)?,
                    self.bytes(place.ty, at)?,
                ));
            }
            _ => {
                let value = self.value(place.clone(), at)?;
                *place = self.materialise(value, at)?;
                self.component(place, component, at)?;
            }
        }
        Ok(())
    }

    pub fn unreachable_component(&self, name: &str, at: At) -> ir::Diagnostic {
        let what = format!(
            "the allocatable or pointer component `{name}` of a record that the device picks in this way"
        );
        self.unsupported(at, what).help(
            "keep the records in an array of rank one, or pick one with a loop around the region",
        )
    }

    fn complex_part(
        &mut self,
        place: Place<'a>,
        ty: Ty,
        part: usize,
        at: At,
    ) -> Lowered<Place<'a>> {
        let root = match &place.root {
            Root::Vars(vars) => Root::Vars(vec![vars[part]]),
            Root::Memory(memory) => Root::Memory(Memory {
                offset: memory.offset + i64::from(ty.bytes()) * part as i64,
                ..memory.clone()
            }),
            _ => {
                let value = self.value(place, at)?;
                let pick =
                    move |_: &mut Self, elements: Vec<Parts>| Ok(vec![elements[0][part].clone()]);
                return Ok(Place::of_value(self.elemental(
                    Type::Real(ty),
                    vec![value],
                    at,
                    pick,
                )?));
            }
        };
        Ok(Place {
            ty: Type::Real(ty),
            root,
            axes: place.axes,
            host: None,
            packing: Packing::Scattered,
        })
    }

    pub(super) fn shape(&self, place: &Place<'a>, at: At) -> Lowered<Vec<ir::Expr>> {
        let shape: Option<_> = place.bounds().into_iter().map(|it| it.extent).collect();
        shape.ok_or_else(|| self.error(at, "the size of an assumed-size array is not known"))
    }

    pub(super) fn value(&mut self, place: Place<'a>, at: At) -> Lowered<Operand<'a>> {
        let value = Operand::new(place.ty, self.shape(&place, at)?, move |this, index| {
            let element = this.element(&place, index)?;
            this.load(&element, at)
        });
        self.settle(value)
    }

    /// Each number in a record.
    fn leaves(&mut self, place: &Place<'a>, at: At) -> Lowered<Vec<Place<'a>>> {
        let Type::Record(record) = place.ty else { return Ok(vec![place.clone()]) };
        let mut leaves = Vec::new();
        for component in self.components(record) {
            if component.symbol.is_indirect() {
                return Err(self.unsupported(
                    at,
                    "copying a record with allocatable or pointer components, on the device",
                ));
            }
            let mut member = place.clone();
            self.component(&mut member, component, at)?;
            for index in self.all_indices(&self.shape(&member, at)?, at)? {
                let element = self.element(&member, &index)?;
                leaves.extend(self.deeper(at, |this| this.leaves(&element, at))?);
            }
        }
        Ok(leaves)
    }

    /// The address of each part of an element.
    pub(super) fn addresses(&mut self, place: &Place<'a>, memory: &Memory) -> Vec<ir::Expr> {
        let step = i64::from(place.ty.stored().map_or(0, Ty::bytes));
        let address = |part: usize| {
            let address = place
                .address(&Memory { offset: memory.offset + step * part as i64, ..memory.clone() });
            self.elements.entry(address.clone()).or_insert_with(|| Element::of(place, memory));
            address
        };
        (0..place.ty.parts().len()).map(address).collect()
    }

    pub(super) fn load(&mut self, place: &Place<'a>, at: At) -> Lowered<Parts> {
        Ok(match (&place.root, place.ty.stored()) {
            (Root::Value(value), _) => value.at(self, &place.positions())?,
            (Root::Vars(vars), _) => vars.iter().map(|&var| self.frame.read(var)).collect(),
            (Root::Memory(memory), Some(ty)) => {
                let span = self.span(at);
                let load = |addr| from_stored(ir::Expr::load(ty, addr, span.clone()), place.ty);
                self.addresses(place, memory).into_iter().map(load).collect()
            }
            (_, Some(_)) => place.ty.parts().into_iter().map(|ty| ir::Expr::int(ty, 0)).collect(),
            (_, None) => {
                let leaves = self.leaves(place, at)?;
                leaves.iter().map(|leaf| self.load(leaf, at)).collect::<Lowered<Vec<_>>>()?.concat()
            }
        })
    }

    pub(super) fn store(&mut self, place: &Place<'a>, mut parts: Parts, at: At) -> Lowered {
        // One part may be worked out from what another replaces.
        if parts.len() > 1 {
            parts = parts.into_iter().map(|part| self.temporary(part)).collect();
        }
        let mut parts = parts.into_iter();
        for leaf in self.leaves(place, at)? {
            match (&leaf.root, leaf.ty.stored()) {
                (Root::Vars(vars), _) => {
                    vars.iter().zip(&mut parts).for_each(|(&var, part)| self.set(var, part, false));
                }
                (Root::Memory(memory), Some(ty)) => {
                    for (addr, part) in self.addresses(&leaf, memory).into_iter().zip(&mut parts) {
                        self.emit(ir::Stmt::store(addr, convert(part, ty), self.span(at)));
                    }
                }
                (Root::Absent, _) => {}
                _ => return Err(self.error(at, "this cannot be assigned to")),
            }
        }
        Ok(())
    }

    /// Assigns a variable of the user's.
    pub(super) fn set(&mut self, var: VarId, value: ir::Expr, is_counting: bool) {
        if !self.private.contains(&var) {
            *self.changed.entry(var).or_insert(true) &= is_counting;
        }
        self.assign(var, value);
    }

    /// Fixes the subscripts of an element as they are now.
    pub(super) fn pin(&mut self, place: &mut Place<'a>) {
        for axis in &mut place.axes {
            if let Choice::One(position) = &mut axis.choice
                && known(position).is_none()
            {
                *position = self.temporary(position.clone());
            }
        }
    }
}

pub fn from_stored(value: ir::Expr, ty: Type) -> ir::Expr {
    if matches!(ty, Type::Logical(_)) { compare(&value, CmpOp::Ne, 0) } else { value }
}
