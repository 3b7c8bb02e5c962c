//! Stores a rank's block of a buffer without the cells beside it, which a GPU's pages would span.
//!
//! Plans name cells by their offsets in the whole buffer. Each rank decides alone what it crops, and
//! stores a buffer anew, or whole, whenever a plan needs cells outside its windows.

use anyhow::Result;
use halocline_codegen::Machine;
use halocline_codegen::crop::Crop;
use halocline_plan::{BufferId, Cropping, Piece};

use super::Engine;

/// Of a buffer with fewer granules, a rank holds nearly all however it is stored.
const LEAST_GRANULES: u64 = 4;
/// A buffer whose layout keeps changing is not worth a copy each time.
const MOST_CROPPINGS: u8 = 4;

impl Engine {
    /// Whether buffers that are laid out now are cropped, where that saves memory.
    pub fn may_crop(&self) -> bool {
        matches!(self.machine(), Machine::Gpu { .. }) && self.directory.spares_memory()
    }

    /// Makes sure that there is memory behind these pieces.
    pub(super) fn hold(&mut self, buffer: BufferId, pieces: &[Piece]) -> Result<()> {
        if let Some(cropping) = self.memory.cropping(buffer).filter(|it| !it.has_room_for(pieces)) {
            self.recrop(buffer, cropping.clone().around(pieces))?;
        }
        self.memory.hold(&*self.device, buffer, pieces)
    }

    /// Stores a buffer with wider margins, or with `None` whole.
    fn recrop(&mut self, buffer: BufferId, cropping: Option<Cropping>) -> Result<()> {
        if self.memory.cropping(buffer) == cropping.as_ref() {
            return Ok(());
        }
        let contents = self.memory.contents(buffer);
        let cropping = cropping.and_then(|it| it.around(&contents));
        if cropping.is_none() {
            let note = format!(
                "a rank holds whole rows or planes of `{}`, since it uses the array far from its block, \
                 or in code that cannot take a cropped one",
                self.memory.array(buffer).0
            );
            self.profile.notes.add(&self.memory.origin(buffer).at, note);
        }
        self.store_anew(buffer, cropping, &contents, None)
    }

    pub(super) fn store_whole(&mut self, buffers: &[BufferId]) -> Result<()> {
        buffers.iter().try_for_each(|&buffer| self.recrop(buffer, None))
    }

    /// `None` if all are stored whole.
    pub(super) fn crops_of(&self, buffers: &[BufferId]) -> Option<Vec<Crop>> {
        let is_cropped = buffers.iter().any(|&it| self.memory.cropping(it).is_some());
        is_cropped.then(|| buffers.iter().map(|&it| self.memory.crop(it).clone()).collect())
    }

    /// Gives these buffers the same margins, or else stores them all whole.
    pub(super) fn crop_alike(&mut self, buffers: &[BufferId]) -> Result<()> {
        let mut croppings = buffers.iter().map(|&buffer| self.memory.cropping(buffer));
        let first = croppings.next().flatten().cloned();
        let widest = croppings.fold(first, |widest, it| widest?.with_margins_of(it?));
        buffers.iter().try_for_each(|&buffer| self.recrop(buffer, widest.clone()))
    }

    /// The cropping for a buffer that has a new layout, and of which the rank has to keep these pieces.
    pub(super) fn cropping_for(&mut self, buffer: BufferId, kept: &[Piece]) -> Option<Cropping> {
        let bytes = self.directory.bytes(buffer);
        (bytes >= LEAST_GRANULES * self.device.granule(bytes)).then_some(())?;
        let cropping = self.directory.cropping(buffer)?.around(kept)?;
        self.jit.as_ref()?.expect_crops();
        let count = self.times_cropped.entry(buffer).or_default();
        *count = count.saturating_add(1);
        (*count <= MOST_CROPPINGS).then_some(cropping)
    }
}
