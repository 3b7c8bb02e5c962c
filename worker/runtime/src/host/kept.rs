//! Memory that host and device share as one: what a region uses outside any data region, and all of
//! it under managed memory.
//!
//! Such a mapping is *kept* when its region ends. [`coherence`](super::coherence) sees to it that
//! either side finds the other's values. This file decides what is kept, and for how long.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;

use super::Host;
use super::construct::Visit;
use super::copies::Cause;
use super::present::Mapping;
use crate::command::Origin;
use crate::process::blocks::{self, Block};
use crate::process::guards::{Need, pages_of};

/// What cannot be guarded is compared with a copy at each region, which pays only up to this size.
const MAX_COMPARED_BYTES: u64 = 16 << 20;
/// Ranges that overlap become one, unless they are a window that slides along a far larger array.
const MAX_GROWTH: u64 = 3;
const MAX_KEPT: usize = 16_384;
const MAX_SCALAR_BYTES: u64 = 16;

pub struct Kept {
    /// Outside a block, nothing tells when its variable has gone.
    pub block: Option<Block>,
    /// The last visit that used it, and the last whose clauses named it.
    pub used_in: u64,
    pub named_in: u64,
    largest_request: u64,
    /// It goes when the visit ends.
    pub is_fleeting: bool,
    /// What the device holds for pages that the host can write unnoticed, by their first byte here.
    pub shadows: BTreeMap<u64, Box<[u8]>>,
    /// The last bytes that a fault has opened, and the faults since a kernel used it.
    pub streak: (Range<u64>, u32),
    /// How often a part of it has had to come back between two kernels.
    pub returns: u32,
    /// A kernel has written it since the results got it as a field.
    pub is_unrecorded: bool,
}

pub fn length(bytes: &Range<u64>) -> u64 {
    bytes.end - bytes.start
}

pub fn holds(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

pub fn union(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.min(b.start)..a.end.max(b.end)
}

impl Host {
    /// Makes these bytes, which no data clause holds, part of a kept mapping. Gives its start.
    /// `pointer` is the address of their array's element zero, and `is_whole` says that they are all of it.
    pub fn keep(
        &mut self,
        pointer: u64,
        wanted: Range<u64>,
        is_whole: bool,
        (name, at): Cause,
    ) -> Result<u64> {
        let (visit, block) = (self.present.visit, blocks::around(wanted.start));
        // Whether an earlier mapping is of this same array, and all its memory is still there.
        let is_same = |old: &Mapping, kept: &Kept| match &kept.block {
            _ if kept.used_in == visit => true,
            Some(own) => block.as_ref().is_some_and(|it| it.bytes == own.bytes),
            None => {
                let is_there = pages_of(&old.host) == pages_of(&wanted)
                    || crate::process::is_on_stack(&old.host);
                old.base == pointer && is_there && block.is_none()
            }
        };
        let is_reusable = |old: &&Mapping| {
            holds(&old.host, &wanted) && old.kept.as_ref().is_some_and(|kept| is_same(old, kept))
        };
        if let Some(start) =
            self.present.overlapping(&wanted).filter(is_reusable).map(|it| it.host.start)
        {
            self.present.kept(start).used_in = visit;
            return Ok(start);
        }

        // The next region may well want the rest, as the rim after the interior.
        let whole = block.as_ref().map(|it| it.bytes.clone()).filter(|whole| {
            !is_whole
                && holds(whole, &wanted)
                && 4 * length(&wanted) > 3 * length(whole)
                && self.present.held(whole).is_none()
        });
        let (mut bytes, mut largest_request) = (whole.unwrap_or(wanted.clone()), length(&wanted));
        let mut named_in = 0;
        for old in self.present.all_overlapping(&bytes.clone()) {
            let Some(kept) = old.kept.as_ref().filter(|kept| is_same(old, kept)) else { continue };
            let (joined, largest) =
                (union(&bytes, &old.host), largest_request.max(kept.largest_request));
            if kept.used_in == visit || length(&joined) <= MAX_GROWTH * largest {
                (bytes, largest_request) = (joined, largest);
                named_in = named_in.max(kept.named_in);
            }
        }
        if self.present.kept_count >= MAX_KEPT {
            self.evict_idle(MAX_KEPT / 2)?;
        }
        self.map(bytes.clone(), Origin { name: name.into(), at: at.clone() }, false)?;
        let block = blocks::claim(&bytes);
        let is_guarded = block.as_ref().is_some_and(|it| it.is_constant || !it.pages.is_empty());
        // The checker follows each copy that another compiler would make.
        let is_fleeting = self.checks || !is_guarded && length(&bytes) > MAX_COMPARED_BYTES;
        self.present.kept_count += 1;
        self.present.fleeting.extend(is_fleeting.then_some(bytes.start));
        let mapping = self.present.at(bytes.start);
        (mapping.base, mapping.copied_in) = (pointer, true);
        mapping.stale.insert(bytes.clone());
        mapping.kept = Some(Kept {
            block,
            used_in: visit,
            named_in,
            largest_request,
            is_fleeting,
            shadows: BTreeMap::new(),
            streak: (0..0, 0),
            returns: 0,
            is_unrecorded: false,
        });
        Ok(bytes.start)
    }

    /// Keeps the whole array that a pointer leads into, if its bounds are known.
    pub fn keep_whole(&mut self, visit: &mut Visit, pointer: u64, cause: Cause) -> Result<()> {
        if let Some(bounds) = self.bounds_around(pointer)
            && self.present.held(&bounds).is_none()
            && self.present.locate(pointer, &visit.entered).is_none_or(|it| it.0.is_kept_or_home())
        {
            self.keep(bounds.start, bounds, true, cause)?;
        }
        Ok(())
    }

    /// The array that an address lies in, as far as an allocation or a clause tells.
    pub fn bounds_around(&self, address: u64) -> Option<Range<u64>> {
        // The bounds of a scalar may have outlived it.
        let named = || self.shared.around(address).filter(|it| length(it) > MAX_SCALAR_BYTES);
        blocks::around(address).map(|it| it.bytes).or_else(named)
    }

    /// Ends the kept mappings that share a byte with these. The host gets their values, unless it is
    /// about to free them.
    pub fn evict(&mut self, bytes: &Range<u64>, needs_contents: bool) -> Result<()> {
        self.end_surveys(bytes)?;
        for start in self.present.kept_in(bytes) {
            let mapping = self.present.at(start);
            let (host, is_field) = (mapping.host.clone(), mapping.is_unrecorded());
            if !(needs_contents || is_field && self.outputs.is_some()) {
                self.present.forget_newer(start, &host);
            }
            self.expose(&host, Need::Write)?;
            self.bring(start, &host)?;
            self.unmap(start)?;
        }
        Ok(())
    }

    /// Evicts so many of the mappings that this visit has not used, the longest idle first.
    fn evict_idle(&mut self, count: usize) -> Result<()> {
        self.present.idle().into_iter().take(count).try_for_each(|host| self.evict(&host, true))
    }

    /// Keeping must not cost the program memory that it needs. Says whether there is room.
    pub fn make_room(&mut self, bytes: u64) -> Result<bool> {
        let mut idle = None;
        while !self.queue.engine().has_room_for(bytes)? {
            match idle.get_or_insert_with(|| self.present.idle().into_iter()).next() {
                Some(host) => self.evict(&host, true)?,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Gives the results the arrays that are still on the device when the program ends.
    pub fn record_kept(&mut self) -> Result<()> {
        for start in self.present.kept_in(&(0..u64::MAX)) {
            let mapping = self.present.at(start);
            if let (host, true) = (mapping.host.clone(), mapping.is_unrecorded()) {
                self.expose(&host, Need::Read)?;
            }
        }
        Ok(())
    }
}
