//! For `--check`: tells the runtime what other compilers would do with a scalar's copy on the device.

use halocline_directives::{Item, Mappings};
use halocline_ir::{DataAction, HostOp, RegionKind, ScalarDeed, VarId};

use super::HostCode;
use super::compute::Offload;
use super::declared::declared_as;
use crate::ast::*;
use crate::lower::{Lowered, Lowerer};
use crate::program::Entity;

impl<'a> HostCode<'a, '_> {
    fn watch(
        &self,
        lowerer: &mut Lowerer<'a>,
        (entity, at): (Entity<'a>, At),
        deed: ScalarDeed,
    ) -> Lowered<Option<HostOp>> {
        let Some([address, value]) = lowerer.address_and_value(entity, at)? else {
            return Ok(None);
        };
        Ok(Some(HostOp::Watch {
            name: entity.name.into(),
            at: self.program.span(at),
            address,
            value,
            deed,
        }))
    }

    /// For the scalars that a data directive names.
    pub(super) fn watch_clauses(
        &self,
        lowerer: &mut Lowerer<'a>,
        placed: &'a Placed,
        mappings: &mut Mappings,
    ) -> Lowered {
        let directive = &placed.directive;
        let mut deeds: Vec<(&Item, ScalarDeed)> =
            directive.updates.iter().map(|(_, item)| (item, ScalarDeed::Update)).collect();
        for (map, item) in &directive.maps {
            let enter = if map.action() == DataAction::CopyIn {
                ScalarDeed::CopyIn
            } else {
                ScalarDeed::Create
            };
            deeds.extend([(item, enter), (item, ScalarDeed::Exit)]);
        }
        for (item, deed) in deeds {
            let operand = &placed.operands[&item.base.start];
            let Some(entity) = operand.name().map(|name| self.program.entity(self.scope, name))
            else {
                continue;
            };
            let watch = self.watch(lowerer, (entity, operand.at), deed)?;
            watch.into_iter().for_each(|it| mappings.watch(it, deed == ScalarDeed::Exit));
        }
        Ok(())
    }

    /// For the scalars that a region would share with the directives around it.
    pub(super) fn watch_region(&self, offload: &mut Offload<'a>, outputs: &[VarId]) -> Lowered {
        let scalars =
            offload.lowerer.captures.scalars.iter().filter(|it| it.path.name == it.path.root.name);
        for (entity, at, var) in
            scalars.map(|it| (it.path.root, it.first_use, it.vars[0])).collect::<Vec<_>>()
        {
            let names = |placed: &Placed, item: &Item| {
                placed.operands[&item.base.start].name() == Some(entity.name)
            };
            let is_mapped = self
                .enclosing()
                .any(|placed| placed.directive.maps.iter().any(|(_, item)| names(placed, item)));
            let is_private = |placed: &Placed| {
                placed
                    .directive
                    .private
                    .iter()
                    .chain(&placed.directive.firstprivate)
                    .any(|it| names(placed, it))
            };
            let is_visible = offload.kind == RegionKind::Kernels
                || is_mapped
                || declared_as(self.program, entity).is_some();
            let is_used = is_visible
                && !offload.stmt.placed().is_some_and(is_private)
                && self.flow.is_live_before(offload.stmt, entity);
            for (happens, deed) in
                [(is_used, ScalarDeed::Use), (outputs.contains(&var), ScalarDeed::Update)]
            {
                if happens
                    && let Some(watch) = self.watch(&mut offload.lowerer, (entity, at), deed)?
                {
                    offload.mappings.watch(watch, deed == ScalarDeed::Update);
                }
            }
        }
        Ok(())
    }
}
