//! Allocations that a host loop keeps on the device, for pointers that no clause bounds.
//!
//! Only a launch finds out what such a pointer leads to, so these are held here, and not by
//! `support/keep.c`, which holds the sections. That code says when they have to go back.

use std::ops::Range;

use anyhow::Result;

use super::Host;
use super::construct::Visit;
use super::copies::Cause;

/// Host code reads and writes a scalar without notice, so nothing that small is kept.
const SCALAR_BYTES: u64 = 16;
/// An allocation may be this many times the part in use, which bounds the cost of keeping in vain.
const MAX_WIDENING: u64 = 4;

impl Host {
    /// The allocation to map in the place of the bytes that are used through `pointer`.
    pub fn block_to_keep(
        &mut self,
        visit: &Visit,
        pointer: u64,
        used: &Range<u64>,
    ) -> Result<Option<Range<u64>>> {
        let Some(block) = visit.may_keep.then(|| super::heap::block_around(pointer)).flatten()
        else {
            return Ok(None);
        };
        let bytes = block.end - block.start;
        let used = used.end.min(block.end).saturating_sub(used.start.max(block.start));
        let is_free =
            self.present.all_overlapping(&block).all(|it| visit.temporary.contains(&it.host.start));
        let is_worth_it = bytes > SCALAR_BYTES && bytes <= MAX_WIDENING * used;
        Ok((is_free && is_worth_it && self.queue.engine().has_room_for(bytes)?).then_some(block))
    }

    /// Maps a whole allocation, until the visit ends or for as long as it may be kept.
    pub fn map_block(
        &mut self,
        visit: &mut Visit,
        block: Range<u64>,
        (name, at): Cause,
    ) -> Result<()> {
        match visit.may_keep && block.end - block.start > SCALAR_BYTES {
            true => _ = self.present.kept_blocks.insert(block.start),
            false => visit.temporary.push(block.start),
        }
        self.map_temporary(block, name, at, true)
    }

    /// Maps the allocation that a pointer leads into, if it is known.
    pub fn map_if_absent(&mut self, visit: &mut Visit, pointer: u64, cause: Cause) -> Result<()> {
        match super::heap::block_around(pointer) {
            Some(block) if self.present.overlapping(&block).is_none() => {
                self.map_block(visit, block, cause)
            }
            _ => Ok(()),
        }
    }

    /// Lets a temporary mapping outlast its visit.
    pub fn keep(&mut self, visit: &mut Visit, start: u64) {
        if let Some(index) = visit.temporary.iter().position(|it| *it == start) {
            self.present.kept_blocks.insert(visit.temporary.swap_remove(index));
        }
    }

    /// Copies back those that share a byte with `bytes`. Says whether any others are left.
    pub fn release_kept(&mut self, bytes: &Range<u64>) -> Result<bool> {
        let starts = self.present.all_overlapping(bytes).map(|it| it.host.start);
        for start in Vec::from_iter(starts.filter(|it| self.present.kept_blocks.contains(it))) {
            self.unmap_temporary(start)?;
        }
        Ok(!self.present.kept_blocks.is_empty())
    }
}
