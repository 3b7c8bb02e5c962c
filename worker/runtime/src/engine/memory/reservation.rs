//! The addresses of one buffer, and which of them have memory behind them.

use std::ops::Range;

use anyhow::Result;
use halocline_plan::{PAGE, Piece};
use rangemap::RangeSet;
use rustc_hash::FxHashSet;

use crate::device::{Device, Stream};

/// Each stretch is a mapping of the process, of which it may have some tens of thousands.
const MAX_STRETCHES: u64 = 512;

pub struct Reservation {
    pub start: u64,
    /// What was asked for, and that in whole granules.
    pub size: u64,
    pub bytes: u64,
    pub granule: u64,
    /// The most that is backed at a time.
    pub piece: u64,
    pub pieces: Vec<Range<u64>>,
    pub backed: RangeSet<u64>,
    /// What has been found to be backed. A block has thousands of rows, and comes at every step.
    pub known: FxHashSet<Piece>,
}

impl Reservation {
    pub fn held(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.end - piece.start).sum()
    }

    /// The whole granules that have to be backed for these pieces.
    pub fn stretches(&self, pieces: impl Iterator<Item = Piece>) -> RangeSet<u64> {
        let (granule, gap) = (self.granule, (self.bytes / MAX_STRETCHES).clamp(4096, PAGE));
        let stretches = pieces
            .flat_map(|piece| piece.stretches(gap.max(granule)))
            .filter(|bytes| !bytes.is_empty());
        stretches.map(|it| it.start / granule * granule..it.end.next_multiple_of(granule)).collect()
    }

    pub fn addresses(&self, bytes: &Range<u64>) -> Range<u64> {
        self.start + bytes.start..self.start + bytes.end
    }

    pub fn release(self, device: &dyn Device) -> Result<()> {
        device.mark(Stream::Main)?.wait()?;
        self.pieces.iter().try_for_each(|piece| device.unback(self.addresses(piece)))?;
        device.unreserve(self.start, self.bytes)
    }
}
