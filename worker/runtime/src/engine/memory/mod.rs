//! A rank's buffers: each has its whole range of addresses, and memory only where it is used.

mod reservation;
mod roofline;
mod twins;

use std::ops::Range;

use anyhow::Result;
use halocline_codegen::crop::Crop;
use halocline_ir::Diagnostic;
use halocline_plan::{BufferId, Cropping, Piece};
use rangemap::RangeSet;
use rustc_hash::{FxHashMap, FxHashSet};

pub use twins::{FORMER, annex_of};

use crate::command::Origin;
use crate::device::{Device, Stream};
use reservation::Reservation;

/// A rank's share is backed in so many pieces, of at most this size, so that a part can be given up later.
const PIECES: u64 = 16;
const PIECE: u64 = 64 << 20;
/// Freed buffers that are kept, because a region with no data region around it comes again.
const MAX_IDLE: usize = 16;
const MAX_KNOWN: usize = 1024;

pub struct Memory {
    buffers: FxHashMap<BufferId, (Reservation, Origin)>,
    croppings: FxHashMap<BufferId, Cropping>,
    /// What the last kernel called each buffer. A helper's parameter may have mapped them all.
    pub aliases: FxHashMap<BufferId, &'static str>,
    idle: Vec<Reservation>,
    limit: u64,
    held: u64,
    pub peak: u64,
}

impl Memory {
    pub fn new(device: &dyn Device, limit: Option<u64>) -> Result<Memory> {
        let limit = limit.map_or_else(|| device.free_bytes(), Ok)?;
        Ok(Memory {
            buffers: FxHashMap::default(),
            croppings: FxHashMap::default(),
            aliases: FxHashMap::default(),
            idle: Vec::new(),
            limit,
            held: 0,
            peak: 0,
        })
    }

    /// The bytes that may still be held.
    pub fn room(&self) -> u64 {
        self.limit.saturating_sub(self.held)
    }

    pub fn address(&self, buffer: BufferId) -> u64 {
        self.buffers[&buffer].0.start
    }

    pub fn cropping(&self, buffer: BufferId) -> Option<&Cropping> {
        self.croppings.get(&buffer)
    }

    pub fn crop(&self, buffer: BufferId) -> &Crop {
        const WHOLE: &Crop = &Crop(Vec::new());
        self.cropping(buffer).map_or(WHOLE, Cropping::crop)
    }

    /// Where a piece that is held lies, from the buffer's address on.
    pub fn stored(&self, buffer: BufferId, piece: &Piece) -> Piece {
        let Some(cropping) = self.cropping(buffer) else { return *piece };
        piece.in_crop(cropping.crop()).expect("what is held lies in the windows")
    }

    /// All of a buffer that has memory behind it.
    pub fn contents(&self, buffer: BufferId) -> Vec<Piece> {
        let Reservation { backed, size, .. } = &self.buffers[&buffer].0;
        backed
            .iter()
            .flat_map(|it| Piece::stored_in(it.clone(), self.crop(buffer), *size))
            .collect()
    }

    /// The name and the size of the array that a buffer mirrors.
    pub fn array(&self, buffer: BufferId) -> (&str, u64) {
        let (reservation, origin) = &self.buffers[&buffer];
        (self.aliases.get(&buffer).copied().unwrap_or(&origin.name), reservation.size)
    }

    /// With `ranks`, it is shared out among so many, and may be laid out anew.
    pub fn create(
        &mut self,
        device: &dyn Device,
        buffer: BufferId,
        bytes: u64,
        origin: Origin,
        ranks: Option<u64>,
    ) -> Result<()> {
        let granule = device.granule(bytes.max(1));
        let (size, bytes) = (bytes, bytes.max(1).next_multiple_of(granule));
        let reservation = match self.idle.iter().rposition(|idle| idle.bytes == bytes) {
            Some(at) => {
                let reused = self.idle.remove(at);
                reused
                    .backed
                    .iter()
                    .try_for_each(|backed| device.clear(reused.addresses(backed)))?;
                self.held += reused.held();
                Reservation { size, ..reused }
            }
            None => {
                let start = device.reserve(bytes).map_err(|_| self.exhausted(&origin, bytes))?;
                Reservation {
                    start,
                    size,
                    bytes,
                    granule,
                    piece: match ranks.filter(|_| !device.unbacks_parts()) {
                        Some(ranks) => {
                            bytes.div_ceil(ranks * PIECES).min(PIECE).next_multiple_of(granule)
                        }
                        None => bytes,
                    },
                    pieces: Vec::new(),
                    backed: RangeSet::new(),
                    known: FxHashSet::default(),
                }
            }
        };
        self.peak = self.peak.max(self.held);
        self.buffers.insert(buffer, (reservation, origin));
        Ok(())
    }

    /// Gives a new buffer the name and the crop of another.
    pub fn make_like(&mut self, buffer: BufferId, like: BufferId) {
        self.aliases.extend(self.aliases.get(&like).map(|&alias| (buffer, alias)));
        self.croppings.extend(self.cropping(like).map(|it| (buffer, it.clone())));
    }

    pub fn origin(&self, buffer: BufferId) -> &Origin {
        &self.buffers[&buffer].1
    }

    pub fn has(&self, buffer: BufferId) -> bool {
        self.buffers.contains_key(&buffer)
    }

    /// The bytes that a buffer would hold with these pieces too.
    pub fn held_with(&self, buffer: BufferId, pieces: &[Piece]) -> u64 {
        let own = &self.buffers[&buffer].0;
        let stretches = own.stretches(pieces.iter().map(|piece| self.stored(buffer, piece)));
        let gaps = stretches.iter().flat_map(|it| own.backed.gaps(it));
        own.held() + gaps.map(|gap| gap.end - gap.start).sum::<u64>()
    }

    /// As `free`, but its memory is not kept for another buffer.
    pub fn release(&mut self, device: &dyn Device, buffer: BufferId) -> Result<()> {
        self.croppings.remove(&buffer);
        let Some((reservation, _)) = self.buffers.remove(&buffer) else { return Ok(()) };
        self.held -= reservation.held();
        reservation.release(device)
    }

    pub fn free(&mut self, device: &dyn Device, buffer: BufferId) -> Result<()> {
        self.release(device, annex_of(buffer))?;
        self.aliases.remove(&buffer);
        self.croppings.remove(&buffer);
        if let Some((reservation, _)) = self.buffers.remove(&buffer) {
            self.held -= reservation.held();
            self.idle.push(reservation);
        }
        self.release_idle(device, MAX_IDLE)
    }

    fn release_idle(&mut self, device: &dyn Device, keep: usize) -> Result<()> {
        while self.idle.len() > keep {
            self.idle.remove(0).release(device)?;
        }
        Ok(())
    }

    /// Makes sure that there is memory behind these pieces, which lie in the buffer's windows.
    pub fn hold(&mut self, device: &dyn Device, buffer: BufferId, pieces: &[Piece]) -> Result<()> {
        let known = &self.buffers[&buffer].0.known;
        let stored = pieces.iter().map(|piece| self.stored(buffer, piece));
        let new = Vec::from_iter(stored.filter(|piece| !known.contains(piece)));
        if new.is_empty() {
            return Ok(());
        }
        let stretches = self.buffers[&buffer].0.stretches(new.iter().copied());
        stretches.iter().try_for_each(|bytes| self.hold_stretch(device, buffer, bytes))?;
        let known = &mut self.buffers.get_mut(&buffer).expect("it was there above").0.known;
        if known.len() > MAX_KNOWN {
            known.clear();
        }
        known.extend(new);
        Ok(())
    }

    fn hold_stretch(
        &mut self,
        device: &dyn Device,
        buffer: BufferId,
        bytes: &Range<u64>,
    ) -> Result<()> {
        let reservation = &self.buffers[&buffer].0;
        let (gaps, most): (Vec<_>, _) =
            (reservation.backed.gaps(bytes).collect(), reservation.piece);
        let needed: u64 = gaps.iter().map(|gap| gap.end - gap.start).sum();
        if needed == 0 {
            return Ok(());
        }
        if self.held + needed + self.idle.iter().map(Reservation::held).sum::<u64>() > self.limit {
            self.release_idle(device, 0)?;
        }
        let pieces = gaps.iter().flat_map(|gap| {
            gap.clone().step_by(most as usize).map(|start| start..gap.end.min(start + most))
        });
        let fits = self.held + needed <= self.limit;
        for piece in pieces {
            let addresses = self.buffers[&buffer].0.addresses(&piece);
            let backed = fits
                && (device.back(addresses.clone())?
                    || self.release_idle(device, 0).and_then(|()| device.back(addresses))?);
            if !backed {
                return Err(self.exhausted(&self.buffers[&buffer].1, needed).into());
            }
            self.held += piece.end - piece.start;
            let reservation = &mut self.buffers.get_mut(&buffer).expect("it was there above").0;
            reservation.backed.insert(piece.clone());
            reservation.pieces.push(piece);
        }
        self.peak = self.peak.max(self.held);
        Ok(())
    }

    /// Gives up the memory of a buffer that holds none of `keep`.
    pub fn trim(&mut self, device: &dyn Device, buffer: BufferId, keep: &[Piece]) -> Result<()> {
        device.mark(Stream::Main)?.wait()?;
        let keep = Vec::from_iter(keep.iter().map(|piece| self.stored(buffer, piece)));
        let Some((reservation, _)) = self.buffers.get_mut(&buffer) else { return Ok(()) };
        reservation.known.clear();
        let keep = reservation.stretches(keep.into_iter());
        if device.unbacks_parts() {
            let unwanted =
                RangeSet::from_iter(reservation.backed.iter().flat_map(|it| keep.gaps(it)));
            let wanted = reservation.backed.iter().flat_map(|it| unwanted.gaps(it));
            reservation.pieces = wanted.chain(unwanted.iter().cloned()).collect();
        }
        for piece in
            reservation.pieces.extract_if(.., |piece| !keep.overlaps(piece)).collect::<Vec<_>>()
        {
            device.unback(reservation.addresses(&piece))?;
            self.held -= piece.end - piece.start;
            reservation.backed.remove(piece);
        }
        Ok(())
    }

    fn exhausted(&self, origin: &Origin, bytes: u64) -> Diagnostic {
        let mebibytes = |bytes: u64| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
        let (needed, held, limit) = (mebibytes(bytes), mebibytes(self.held), mebibytes(self.limit));
        Diagnostic::error(format!("too little device memory for `{}`", origin.name))
            .at(
                &origin.at,
                format!(
                    "this rank needs {needed} for it, and holds {held} of the {limit} it may use"
                ),
            )
            .help("run on more ranks, each with a device of its own, or use a smaller grid")
    }
}

/// Zeroed memory for the runtime's own use, which is never freed.
pub fn permanent(device: &dyn Device, bytes: u64) -> Result<u64> {
    let bytes = bytes.max(1).next_multiple_of(device.granule(bytes.max(1)));
    let start = device.reserve(bytes)?;
    anyhow::ensure!(device.back(start..start + bytes)?, "the device has no memory left");
    Ok(start)
}
