//! Elements and sections of an array.

use std::rc::Rc;

use halocline_ir as ir;

use super::place::{Axis, Bounds, Choice, Packing, Place, Positions, Root};
use super::{Lowered, Lowerer, Type, fold, long, trip_count};
use crate::ast::*;

impl<'a> Lowerer<'a> {
    pub(super) fn subscript(
        &mut self,
        mut place: Place<'a>,
        subscripts: &'a [Expr],
        at: At,
    ) -> Lowered<Place<'a>> {
        if matches!(place.root, Root::Absent) {
            let rank = subscripts.iter().filter(|it| matches!(it.kind, ExprKind::Range(_))).count();
            let bounds = vec![Bounds { lower: long(1), extent: Some(long(0)) }; rank];
            return Ok(Place { axes: Axis::packed(bounds, long(0)), ..place });
        }
        // In `cells%corner(2)`, the subscripts are those of the component alone.
        let is_component = self.program.text(at).contains('%') && place.rank() > subscripts.len();
        let mut skipped = if is_component { place.rank() - subscripts.len() } else { 0 };
        if place.rank() != subscripts.len() + skipped {
            let message = format!(
                "this array has rank {}, and {} subscripts here",
                place.rank(),
                subscripts.len()
            );
            return Err(self.error(at, message));
        }
        let (mut subscripts, mut written) = (subscripts.iter(), Some(Vec::new()));
        // After a dimension that is not taken whole, any other run leaves gaps.
        let mut is_cut = false;
        for axis in &mut place.axes {
            let Choice::Run(bounds, position) = axis.choice.clone() else { continue };
            if skipped > 0 {
                skipped -= 1;
                continue;
            }
            let Some(subscript) = subscripts.next() else { break };
            let lower = bounds.lower.clone();
            let (extent, positions): (ir::Expr, Positions) =
                if let ExprKind::Range(parts) = &subscript.kind {
                    let [first, step, count] = self.triplet(parts, &bounds, subscript.at)?;
                    if is_cut || parts[2].is_some() {
                        place.packing = Packing::Scattered;
                    }
                    is_cut |= first != lower || Some(&count) != bounds.extent.as_ref();
                    let start = fold(first - lower);
                    (
                        count,
                        Rc::new(move |this, index| {
                            position(this, fold(start.clone() + fold(index * step.clone())))
                        }),
                    )
                } else {
                    let value = self.integers(subscript)?;
                    if value.rank() == 0 {
                        let value = value.number_at(self, &[])?;
                        written.iter_mut().for_each(|all| all.push(value.clone()));
                        axis.choice = Choice::One(position(self, fold(value - lower))?);
                        is_cut = true;
                        continue;
                    }
                    place.packing = Packing::Scattered;
                    (
                        value.shape[0].clone(),
                        Rc::new(move |this, index| {
                            let chosen = value.number_at(this, &[index])?;
                            position(this, fold(chosen - lower.clone()))
                        }),
                    )
                };
            written = None;
            axis.choice = Choice::Run(Bounds { lower: long(1), extent: Some(extent) }, positions);
        }
        let path = place.host.take().filter(|_| matches!(place.ty, Type::Record(_)));
        place.host =
            path.zip(written).and_then(|(path, written)| self.host_element(path, &written));
        if place.host.is_some() && self.is_container(place.ty) {
            (place.root, place.axes) = (Root::Host, Vec::new());
        }
        Ok(place)
    }

    /// The first subscript, the step and the count.
    pub(super) fn triplet(
        &mut self,
        parts: &'a [Option<Box<Expr>>; 3],
        bounds: &Bounds,
        at: At,
    ) -> Lowered<[ir::Expr; 3]> {
        let mut part = |number: usize| -> Lowered<_> {
            let value = parts[number].as_ref().map(|it| self.index(it)).transpose()?;
            Ok(value.map(|value| if self.pins { self.temporary(value) } else { value }))
        };
        let (first, last, step) = (part(0)?, part(1)?, part(2)?);
        if let (None, None, None, Some(extent)) = (&first, &last, &step, &bounds.extent) {
            return Ok([bounds.lower.clone(), long(1), extent.clone()]);
        }
        let upper =
            bounds.extent.clone().map(|extent| fold(extent + fold(bounds.lower.clone() - 1)));
        let last = last
            .or(upper)
            .ok_or_else(|| self.error(at, "an assumed size needs an upper bound here"))?;
        let (first, step) = (first.unwrap_or(bounds.lower.clone()), step.unwrap_or(long(1)));
        Ok([first.clone(), step.clone(), trip_count(first, last, step)])
    }
}
