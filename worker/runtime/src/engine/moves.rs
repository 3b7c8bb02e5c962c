//! Gives a buffer's cells new homes, or new places in a rank's memory.

use anyhow::{Context, Result};
use halocline_plan::{BufferId, Cropping, Move, Piece, Plan, Transfer};

use super::Engine;
use super::memory::FORMER;
use crate::device::Stream;

/// Where memory is spared, cells move in so many rounds, and each gives up the memory that they leave.
const ROUNDS: usize = 8;
/// A rank's own go through the mailbox, so many bytes at a time.
const COPIED_AT_ONCE: u64 = 8 << 20;

impl Engine {
    /// One of the moves of this plan, whose row in the profile is given.
    pub(super) fn lay_out(&mut self, step: &Move, plan: &Plan, row: usize) -> Result<()> {
        let (buffer, me) = (step.buffer, self.comm.rank);
        if self.memory.cropping(buffer).is_some() {
            self.store_anew(buffer, None, &self.memory.contents(buffer), None)?;
        }
        let at_once = step.hops.len() - usize::from(step.frees && self.may_crop());
        for transfers in &step.hops[..at_once] {
            self.hold(buffer, &Vec::from_iter(transfers.iter().map(|it| it.piece)))?;
            self.exchange_now(transfers, row)?;
        }
        if !step.frees {
            return Ok(());
        }
        // The directory is past this launch, which may still read a copy that it overwrites.
        let used = plan.holds.iter().find(|hold| hold.0 == buffer);
        let kept = self.directory.kept(buffer, used.map_or(&[], |hold| &hold.1));
        let Some(last) = step.hops.get(at_once) else {
            return self.memory.trim(&*self.device, buffer, &kept);
        };

        let [sent, received] = [true, false].map(|is_sent| {
            Vec::from_iter(last.iter().filter(|it| (it.from == me) == is_sent).map(|it| it.piece))
        });
        self.hold(buffer, &sent)?;
        let Some(cropping) = self.cropping_for(buffer, &kept) else {
            return self.in_rounds([buffer; 2], &kept, Some((last, row)));
        };
        let (own, backed) =
            (self.directory.without(buffer, &kept, &received), self.memory.contents(buffer));
        let staying =
            own.iter().flat_map(|it| backed.iter().flat_map(|run| it.within(&run.hull())));
        self.store_anew(buffer, Some(cropping), &Vec::from_iter(staying), Some((last, row)))
    }

    /// Takes these cells to new memory. Some transfers, with their row in the profile, may go from
    /// the old to the new memory of other ranks meanwhile.
    pub(super) fn store_anew(
        &mut self,
        buffer: BufferId,
        cropping: Option<Cropping>,
        staying: &[Piece],
        transfers: Option<(&[Transfer], usize)>,
    ) -> Result<()> {
        self.memory.renew(&*self.device, buffer, cropping)?;
        self.take_from_annex(buffer)?;
        self.in_rounds([FORMER, buffer], staying, transfers)?;
        self.memory.release(&*self.device, FORMER)
    }

    /// The two may be one, and what stays is then not copied.
    fn in_rounds(
        &mut self,
        [old, new]: [BufferId; 2],
        staying: &[Piece],
        transfers: Option<(&[Transfer], usize)>,
    ) -> Result<()> {
        let ((transfers, row), me) = (transfers.unwrap_or_default(), self.comm.rank);
        let (copied, kept) = if old == new { (&[][..], staying) } else { (staying, &[][..]) };
        for round in 0..ROUNDS {
            let now = |piece: &Piece| piece.shares(round..round + 1, ROUNDS);
            self.copy_within(old, new, &Vec::from_iter(copied.iter().flat_map(now)))?;
            let mut due = Vec::new();
            for &Transfer { piece, from, to, .. } in transfers {
                let buffer = if from == me { old } else { new };
                let pieces = now(&piece);
                self.memory.hold(&*self.device, buffer, &pieces)?;
                due.extend(pieces.into_iter().map(|piece| Transfer { buffer, piece, from, to }));
            }
            self.exchange_now(&due, row)?;
            let sent = transfers.iter().filter(|it| it.from == me).map(|it| &it.piece);
            let later = |piece: &Piece| piece.shares(round + 1..ROUNDS, ROUNDS);
            let needed = copied.iter().chain(sent).flat_map(later).chain(kept.iter().copied());
            self.memory.trim(&*self.device, old, &Vec::from_iter(needed))?;
        }
        Ok(())
    }

    /// From one place in this rank's memory to another. The cells must be held at the first.
    pub(super) fn copy_within(
        &mut self,
        from: BufferId,
        to: BufferId,
        pieces: &[Piece],
    ) -> Result<()> {
        let (device, memory) = (&*self.device, &mut self.memory);
        let links = self.links.as_mut().context("a lone rank has no blocks")?;
        links.reserve(device, COPIED_AT_ONCE)?;
        memory.hold(device, to, pieces)?;
        let mut pieces = pieces.iter().flat_map(|it| it.cut(COPIED_AT_ONCE)).peekable();
        while pieces.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(piece) = pieces.next_if(|it| bytes + it.bytes() <= COPIED_AT_ONCE) {
                batch.push((piece, links.mailbox.start + bytes));
                bytes += piece.bytes().next_multiple_of(16);
            }
            for (buffer, packs) in [(from, true), (to, false)] {
                let place = |(piece, packed): &(Piece, u64)| {
                    (memory.stored(buffer, piece), memory.address(buffer), *packed)
                };
                let placed = Vec::from_iter(batch.iter().map(place));
                links.packer.run(device, Stream::Main, &placed, packs)?;
            }
        }
        // A copy to the host on the rim's stream may want these cells next, or the mailbox.
        device.follow(Stream::Rim, &device.mark(Stream::Main)?)
    }
}
