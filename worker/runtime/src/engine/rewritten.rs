//! The form in which a rank runs its part of a nest: folded to follow the grid, and cropped.

use std::sync::Arc;

use anyhow::Result;
use halocline_codegen::access::Access;
use halocline_codegen::crop::Crop;
use halocline_codegen::fold::Fold;
use halocline_codegen::specialise::{IndexBox, Specialised, intersect, volume};
use halocline_plan::{BufferId, Plan};

use super::{Engine, Shape, Shaped};

/// Each stretch of a flat loop is a launch, unless the kernel is folded.
const MAX_STRETCHES: u64 = 4;

/// The part of a nest that code is made for, and the crop of each of its buffers.
pub type CroppedPart = (IndexBox, Vec<Crop>);

/// How the iterations of a plan become those of the code that runs.
#[derive(Default)]
pub struct Rewriting {
    pub is_folded: bool,
    pub cropped: Option<CroppedPart>,
}

impl Rewriting {
    /// `nest` is the loop's own, or the plan's if that `is_folded`.
    pub fn new(
        nest: &Specialised,
        is_folded: bool,
        plan: &Plan,
        crops: Option<Vec<Crop>>,
    ) -> Rewriting {
        let part = || plan.part.clone().filter(|_| is_folded == plan.fold.is_some());
        let cropped = crops.map(|crops| (part().unwrap_or_else(|| nest.domain()), crops));
        Rewriting { is_folded, cropped }
    }

    /// Some of a plan's boxes, as the code takes them. `extents` are those of its nest.
    pub fn boxes(&self, plan: &Plan, parts: &[IndexBox], extents: &[i64]) -> Vec<IndexBox> {
        let own = |part: &IndexBox| match &plan.fold {
            Some(fold) if self.is_folded => fold.clip(part).collect(),
            _ => plan.iterations(part),
        };
        let boxes = parts.iter().flat_map(own);
        let Some((part, _)) = &self.cropped else { return boxes.collect() };
        let counted = |cells: IndexBox| {
            let ranges = cells.iter().zip(part).zip(extents).map(|((it, part), &extent)| {
                it.start - part.start..extent.min(it.end - part.start)
            });
            ranges.map(|range| (!range.is_empty()).then_some(range)).collect()
        };
        boxes.filter_map(counted).collect()
    }
}

#[derive(Default)]
pub struct Rewritten {
    /// `None` if the launch's own code serves.
    pub shape: Option<Arc<Shape>>,
    pub rewriting: Rewriting,
    /// The bytes by which that code's buffers have moved, if any are cropped.
    pub shifts: Vec<i64>,
}

impl Engine {
    /// A kernel whose bounds keep changing would wait for new code at every launch.
    pub(super) fn needs_whole_buffers(
        &self,
        Shaped { launch, shape, .. }: &Shaped,
        plan: &Plan,
    ) -> bool {
        self.crops_of(&launch.buffers).is_some_and(|crops| {
            self.shapes.is_one_of_many(shape) && shifts(&shape.specialised, plan, &crops).is_none()
        })
    }

    /// The plan must have been prepared.
    pub(super) fn rewritten(&mut self, shaped: &Shaped, plan: &Plan) -> Result<Rewritten> {
        let Shaped { launch, shape, .. } = shaped;
        if self.needs_whole_buffers(shaped, plan) {
            self.store_whole(&launch.buffers)?;
        }
        let crops = self.crops_of(&launch.buffers);
        if let Some(shifts) = crops.as_ref().and_then(|it| shifts(&shape.specialised, plan, it)) {
            return Ok(Rewritten { shifts, ..Rewritten::default() });
        }
        let pays = |fold: &&Fold| {
            let outer = |part: &IndexBox| volume(&part[fold.axis..][..fold.steps.len() - 1]);
            crops.is_some() || plan.part.iter().map(outer).sum::<u64>() > MAX_STRETCHES
        };
        let folded = plan.fold.as_ref().filter(pays).and_then(|it| self.shapes.folded(shaped, it));
        let nest = folded.as_ref().unwrap_or(shape);
        let rewriting = Rewriting::new(&nest.specialised, folded.is_some(), plan, crops);
        let cropped = rewriting.cropped.as_ref().map(|it| self.shapes.cropped(launch, nest, it));
        // A part of a ragged nest may have no iteration, and then any code will do.
        if cropped.as_ref().is_some_and(|it| it.cells == 0) {
            return Ok(Rewritten::default());
        }
        Ok(Rewritten { shape: cropped.or(folded), rewriting, shifts: Vec::new() })
    }

    /// The pointers that a cropped kernel takes after the nest's own `words`.
    pub(super) fn origins(
        &self,
        kernel: &Specialised,
        words: usize,
        buffers: &[BufferId],
    ) -> Vec<u64> {
        let address = |&(buffer, offset): &(usize, i64)| {
            self.memory.address(buffers[buffer]).wrapping_add_signed(offset)
        };
        kernel.pointers[words..].iter().flatten().map(address).collect()
    }
}

/// How far the cells of each buffer have moved, if all that the rank touches have moved alike.
/// That is so for a probe, or within a row, and such a launch needs no code of its own.
fn shifts(nest: &Specialised, plan: &Plan, crops: &[Crop]) -> Option<Vec<i64>> {
    let Some(part) = &plan.part else { return Some(Vec::new()) };
    (plan.fold.is_none() && nest.idle_reads.is_empty()).then_some(())?;
    let mut shifts = vec![None; crops.len()];
    for access in &nest.accesses {
        let buffer = access.buffer?;
        let within = intersect(&access.within, part).filter(|_| !crops[buffer].is_whole());
        let Some(hull) = within.map(|within| Access { within, ..access.clone() }.hull()) else {
            continue;
        };
        let (start, bytes) =
            (hull.start.try_into().ok()?, (hull.end - hull.start).try_into().ok()?);
        let shift = crops[buffer].place(start, &[], bytes)? - start;
        (*shifts[buffer].get_or_insert(shift) == shift).then_some(())?;
    }
    Some(shifts.into_iter().map(Option::unwrap_or_default).collect())
}
