//! Keeps the few cells of a cropped buffer that a rank uses far from its home, as for receivers.
//!
//! Windows wide enough for those would cost more than their pages do. So the buffer gets an *annex*,
//! which is stored whole and stands in for it during such a launch. A cell within the windows has its
//! value there, and is copied to the annex and back. Any other has its value in the annex.

use anyhow::Result;
use halocline_plan::{BufferId, Piece, Plan};

use super::Engine;
use super::memory::annex_of;

/// Buffers for which their annexes stand in, each with the cells that have been copied.
pub type StandIns = Vec<(BufferId, Vec<Piece>)>;

impl Engine {
    /// Has annexes stand in wherever that takes less memory than to make room for a plan's cells.
    /// If its code `needs_whole` buffers, no window is wide enough.
    pub(super) fn stand_in(&mut self, plan: &Plan, needs_whole: bool) -> Result<StandIns> {
        let mut stand_ins = Vec::new();
        for (buffer, pieces) in plan.holds.iter().filter(|it| !it.1.is_empty()) {
            let Some(own) = self.memory.cropping(*buffer) else { continue };
            if !needs_whole && own.has_room_for(pieces) {
                continue;
            }
            let wider = (!needs_whole).then(|| own.clone().around(pieces)).flatten();
            let growth = wider.map_or(1.0, |it| it.share()) / own.share() - 1.0;
            let within = own.within_windows(pieces);
            let device = &*self.device;
            self.memory.add_annex(device, *buffer)?;
            let cost = self.memory.held_with(annex_of(*buffer), pieces);
            if cost as f64 >= growth * self.memory.held_with(*buffer, &[]) as f64 {
                continue;
            }
            self.memory.hold(device, *buffer, &within)?;
            self.copy_within(*buffer, annex_of(*buffer), &within)?;
            self.memory.swap_with_annex(*buffer);
            stand_ins.push((*buffer, within));
        }
        Ok(stand_ins)
    }

    pub(super) fn stand_down(&mut self, stand_ins: StandIns) -> Result<()> {
        stand_ins.into_iter().try_for_each(|(buffer, within)| {
            self.memory.swap_with_annex(buffer);
            self.copy_within(annex_of(buffer), buffer, &within)
        })
    }

    /// Gives a buffer that has just got wider windows, or none, those cells of its annex that lie in them.
    pub(super) fn take_from_annex(&mut self, buffer: BufferId) -> Result<()> {
        let annex = annex_of(buffer);
        if !self.memory.has(annex) {
            return Ok(());
        }
        let contents = self.memory.contents(annex);
        match self.memory.cropping(buffer) {
            Some(cropping) => self.copy_within(annex, buffer, &cropping.within_windows(&contents)),
            None => {
                self.copy_within(annex, buffer, &contents)?;
                self.memory.release(&*self.device, annex)
            }
        }
    }
}
