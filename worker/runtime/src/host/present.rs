//! The one table that says, for each range of host addresses, what the device has of it.
//!
//! A mapping is *held* by data clauses, and then host and device have a copy each. Or it is
//! [kept](super::kept), and they share one value.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use anyhow::Result;
use halocline_codegen::access::Access;
use halocline_ir::{Direction, Span, Ty};
use halocline_plan::BufferId;
use rangemap::RangeSet;
use rustc_hash::FxHashMap;

use super::Host;
use super::clauses::Part;
use super::copies::host_bytes;
use super::kept::Kept;
use super::pointers::Table;
use super::rows::Reservation;
use super::unset::Unset;
use crate::command::Origin;
use crate::process::guards::{Need, common, parts};

/// The address that the program sees for something on the device is its host address with this
/// bit set. Pointer arithmetic works on it, and the host faults if it looks there.
pub const DEVICE_TAG: u64 = 1 << 54;

pub fn is_device(address: u64) -> bool {
    address & DEVICE_TAG != 0 && (address as i64) > 0
}
const MAX_OLD_TABLES: usize = 64;

pub struct Mapping {
    pub host: Range<u64>,
    /// The address of element zero, which need not be mapped.
    pub base: u64,
    pub buffer: BufferId,
    pub origin: Origin,
    pub element: Option<Ty>,
    /// The type for which a kernel of the program's has last taken its cells.
    pub used_as: Option<Ty>,
    /// The strides of its dimensions in bytes, outermost first, as far as they are known.
    pub strides: Vec<u64>,
    /// Structured and dynamic references.
    pub counts: [u32; 2],
    /// The sections that it was made of.
    pub parts: Vec<Part>,
    pub kept: Option<Kept>,
    /// It is an array that a region declares, and the host never sees.
    pub is_scratch: bool,
    /// The host gave it contents, and gets them back.
    pub copied_in: bool,
    pub written: bool,
    /// Where kernels may have written since the last copy, and where the host may have written a
    /// kept mapping. Rows have these in their home, in its addresses.
    pub newer: RangeSet<u64>,
    pub stale: RangeSet<u64>,
    pub unset: Option<Unset>,
    /// What the host's copy held at the last write, if it is small and held by clauses.
    pub host_at_write: Option<Box<[u8]>>,
    /// Cells that were read since the last write, by their offset and size.
    pub fetched: FxHashMap<(u64, u64), u64>,
    /// The number of the last upload, and the contents since, while it is a table.
    pub table: Option<(u64, Vec<u8>)>,
    /// The launches that have used it as they would a table, while it was none.
    pub lookups: u32,
    /// For a row, or what `acc_map_data` maps, which lies in another mapping's buffer: that
    /// mapping's start, and the offset.
    pub home: Option<(u64, u64)>,
    /// The starts of the mappings that it holds a reference to: the rows behind its pointers.
    pub rows: Vec<u64>,
    /// Set if its addresses are made up: it is the home of rows, or comes from `acc_malloc`.
    pub reservation: Option<Reservation>,
    /// It is the home of kept rows.
    pub has_kept_rows: bool,
}

impl Mapping {
    pub fn new(host: Range<u64>, buffer: BufferId, origin: Origin, copied_in: bool) -> Mapping {
        Mapping {
            base: host.start,
            host,
            buffer,
            origin,
            element: None,
            used_as: None,
            strides: Vec::new(),
            counts: [0, 0],
            parts: Vec::new(),
            kept: None,
            is_scratch: false,
            copied_in,
            written: false,
            newer: RangeSet::new(),
            stale: RangeSet::new(),
            unset: None,
            host_at_write: None,
            fetched: FxHashMap::default(),
            table: None,
            lookups: 0,
            home: None,
            rows: Vec::new(),
            reservation: None,
            has_kept_rows: false,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.host.end - self.host.start
    }

    pub fn is_kept_or_home(&self) -> bool {
        self.kept.is_some() || self.has_kept_rows
    }

    pub fn is_unrecorded(&self) -> bool {
        self.kept.as_ref().is_some_and(|kept| kept.is_unrecorded)
    }

    /// A flattened array shows its dimensions only in how kernels walk through it.
    pub fn learn_from(&mut self, access: &Access) {
        let mut strides: Vec<u64> =
            access.strides.iter().map(|stride| stride.unsigned_abs()).collect();
        strides.sort_by(|a, b| b.cmp(a));
        let nested = strides.last() == Some(&access.ty.bytes().into())
            && self.bytes().is_multiple_of(strides[0])
            && strides.windows(2).all(|pair| pair[0] > pair[1] && pair[0].is_multiple_of(pair[1]));
        if nested && strides.len() > self.strides.len() {
            self.strides = strides;
        }
        if self.kept.is_some() && self.parts.is_empty() {
            self.element = Some(access.ty);
        }
    }
}

#[derive(Default)]
pub struct Present {
    pub by_start: BTreeMap<u64, Mapping>,
    /// Tables that were unmapped. A region in a time loop maps the same ones at every step.
    old_tables: Vec<Mapping>,
    /// The element zero and the start of each held section that does not hold the former.
    offset_sections: BTreeSet<(u64, u64)>,
    /// The held mappings that were removed last, each with the clause that did it.
    pub removed: VecDeque<(Range<u64>, Span)>,
    /// The number of the latest visit to a construct.
    pub visit: u64,
    pub kept_count: usize,
    /// The kept bytes in use that no guard covers, and the mappings that end with this visit.
    pub unguarded: RangeSet<u64>,
    pub fleeting: Vec<u64>,
    /// Counts the changes that a visit could notice: to the mappings, and to where their values are.
    pub changes: u64,
    /// The tables of pointers that were followed since the last change, by address and stride.
    pub tables: FxHashMap<(u64, u64), Table>,
}

impl Present {
    /// A mapping that shares a byte with `bytes`.
    pub fn overlapping(&self, bytes: &Range<u64>) -> Option<&Mapping> {
        self.all_overlapping(bytes).next()
    }

    /// All of those, from the last to the first.
    pub fn all_overlapping(&self, bytes: &Range<u64>) -> impl Iterator<Item = &Mapping> {
        let earlier = self.by_start.range(..bytes.end).rev().map(|entry| entry.1);
        earlier.take_while(|mapping| mapping.host.end > bytes.start)
    }

    /// One of those that is not kept.
    pub fn held(&self, bytes: &Range<u64>) -> Option<&Mapping> {
        self.all_overlapping(bytes).find(|mapping| mapping.kept.is_none())
    }

    /// The starts of those that are kept.
    pub fn kept_in(&self, bytes: &Range<u64>) -> Vec<u64> {
        let all = (self.kept_count > 0).then(|| self.all_overlapping(bytes)).into_iter().flatten();
        all.filter(|it| it.kept.is_some()).map(|it| it.host.start).collect()
    }

    /// The kept mappings that this visit has not used, the longest idle first.
    pub fn idle(&self) -> Vec<Range<u64>> {
        let last_use = |it: &Mapping| Some((it.kept.as_ref()?.used_in, it.host.clone()));
        let mut idle = Vec::from_iter(self.by_start.values().filter_map(last_use));
        idle.sort_by_key(|it| it.0);
        idle.into_iter().filter(|it| it.0 != self.visit).map(|it| it.1).collect()
    }

    /// The starts of the kept mappings that lie in the buffer of the one at `owner`.
    pub fn kept_parts(&self, owner: u64) -> Vec<u64> {
        let is_row = |it: &&Mapping| it.kept.is_some() && it.home.is_some_and(|it| it.0 == owner);
        match &self.by_start[&owner] {
            home if home.has_kept_rows => {
                self.by_start.values().filter(is_row).map(|it| it.host.start).collect()
            }
            mapping => Vec::from_iter(mapping.kept.as_ref().map(|_| owner)),
        }
    }

    /// Lets a pointer to a section's element zero find it.
    pub fn set_base(&mut self, start: u64, base: u64) {
        let mapping = self.at(start);
        mapping.base = base;
        if !mapping.host.contains(&base) {
            self.offset_sections.insert((base, start));
        }
    }

    /// The mapping that a kernel's pointer means. `entered` are the sections of its own construct.
    pub fn resolve(&self, pointer: u64, entered: &[(u64, u64)]) -> Option<&Mapping> {
        // A kept mapping outside any block may be of a variable that has gone.
        let is_alive = |mapping: &&Mapping| {
            mapping.kept.as_ref().is_none_or(|it| it.block.is_some() || it.used_in == self.visit)
        };
        let containing =
            |address: u64| self.overlapping(&(address..address.checked_add(1)?)).filter(is_alive);
        let mut named = entered.iter().filter(|section| section.0 == pointer);
        named.find_map(|section| containing(section.1)).or_else(|| {
            let around = containing(pointer);
            let offset = || {
                let (_, start) =
                    self.offset_sections.range((pointer, 0)..=(pointer, u64::MAX)).next()?;
                self.by_start.get(start)
            };
            around.filter(|it| it.kept.is_none()).or_else(offset).or(around)
        })
    }

    /// The mapping whose buffer a pointer leads into, and the pointer as an address of that mapping.
    pub fn locate(&self, pointer: u64, entered: &[(u64, u64)]) -> Option<(&Mapping, u64)> {
        let pointer = pointer & !DEVICE_TAG;
        let mapping = self.resolve(pointer, entered)?;
        Some(match mapping.home {
            None => (mapping, pointer),
            Some((home, offset)) => (
                &self.by_start[&home],
                (home + offset).wrapping_add(pointer.wrapping_sub(mapping.host.start)),
            ),
        })
    }

    /// The mapping that owns the buffer of the one at `start`, and the latter's offset in it.
    pub fn owner(&mut self, start: u64) -> (&mut Mapping, u64) {
        let (owner, offset) = self.at(start).home.unwrap_or((start, 0));
        (self.at(owner), offset)
    }

    pub fn at(&mut self, start: u64) -> &mut Mapping {
        self.by_start.get_mut(&start).expect("the mapping was just looked up")
    }

    pub fn kept(&mut self, start: u64) -> &mut Kept {
        self.at(start).kept.as_mut().expect("the mapping is a kept one")
    }

    /// The bytes of the mapping at `start`, and what turns their addresses into its owner's.
    pub fn place(&self, start: u64) -> (Range<u64>, u64) {
        let mapping = &self.by_start[&start];
        let shift = mapping.home.map_or(0, |(home, offset)| (home + offset).wrapping_sub(start));
        (mapping.host.clone(), shift)
    }

    /// The owner of the mapping at `start`, and those of these bytes that it has, in its addresses.
    fn in_owner(
        &mut self,
        start: u64,
        bytes: &Range<u64>,
    ) -> Option<(&mut Mapping, Range<u64>, u64)> {
        let (host, shift) = self.place(start);
        let own = Some(common(bytes, &host)).filter(|own| !own.is_empty())?;
        Some((self.owner(start).0, shifted(&own, shift), shift.wrapping_neg()))
    }

    /// Those of these bytes that a kernel may have written in the mapping at `start`.
    pub fn newer(&mut self, start: u64, bytes: &Range<u64>) -> Vec<Range<u64>> {
        let Some((owner, own, back)) = self.in_owner(start, bytes) else { return Vec::new() };
        parts(&owner.newer, &own).iter().map(|part| shifted(part, back)).collect()
    }

    /// Gives those, and takes them to be the same on both sides from now on.
    pub fn forget_newer(&mut self, start: u64, bytes: &Range<u64>) -> Vec<Range<u64>> {
        self.changes += 1;
        let newer = self.newer(start, bytes);
        self.in_owner(start, bytes).into_iter().for_each(|(owner, own, _)| owner.newer.remove(own));
        newer
    }

    pub fn stale(&mut self, start: u64) -> Vec<Range<u64>> {
        let Some((owner, own, back)) = self.in_owner(start, &(0..u64::MAX)) else {
            return Vec::new();
        };
        parts(&owner.stale, &own).iter().map(|part| shifted(part, back)).collect()
    }

    pub fn make_stale(&mut self, start: u64, bytes: &Range<u64>) {
        self.changes += 1;
        self.in_owner(start, bytes).into_iter().for_each(|(owner, own, _)| owner.stale.insert(own));
    }
}

fn shifted(bytes: &Range<u64>, by: u64) -> Range<u64> {
    bytes.start.wrapping_add(by)..bytes.end.wrapping_add(by)
}

impl Host {
    /// Enters a mapping of bytes that no other holds. Kept ones give way.
    pub fn insert(&mut self, mapping: Mapping) -> Result<()> {
        self.evict(&mapping.host, true)?;
        self.present.tables.clear();
        self.present.changes += 1;
        self.present.by_start.insert(mapping.host.start, mapping);
        Ok(())
    }

    pub fn map(
        &mut self,
        host: Range<u64>,
        origin: Origin,
        copied_in: bool,
    ) -> Result<&mut Mapping> {
        self.evict(&host, true)?;
        if copied_in {
            self.expose(&host, Need::Read)?;
        }
        let unchanged = |old: &Mapping| {
            // SAFETY: it is about to be copied in.
            copied_in
                && old.host == host
                && old.table.as_ref().is_some_and(|table| table.1 == unsafe { host_bytes(&host) })
        };
        let (buffer, table) = match self.present.old_tables.iter().position(unchanged) {
            Some(at) => {
                let old = self.present.old_tables.remove(at);
                (old.buffer, old.table)
            }
            None => {
                if self.present.kept_count > 0 {
                    self.make_room(host.end - host.start)?;
                }
                (self.queue.create(host.end - host.start, origin.clone())?, None)
            }
        };
        let (start, uploaded) = (host.start, table.is_some());
        self.insert(Mapping { table, ..Mapping::new(host.clone(), buffer, origin, copied_in) })?;
        if copied_in && !uploaded {
            let origin = self.present.at(start).origin.clone();
            self.transfer(start, vec![host], Direction::Device, origin.cause())?;
        }
        Ok(self.present.at(start))
    }

    pub fn unmap(&mut self, start: u64) -> Result<()> {
        self.present.tables.clear();
        self.present.changes += 1;
        let mut gone = self.present.by_start.remove(&start);
        if let Some(mapping) = &gone {
            self.end_surveys(&mapping.host)?;
            self.present.offset_sections.remove(&(mapping.base, start));
            self.present.kept_count -= usize::from(mapping.kept.is_some());
        }
        for row in gone.iter_mut().flat_map(|mapping| std::mem::take(&mut mapping.rows)) {
            self.release(row)?;
        }
        if let Some((home, _)) = gone.as_ref().and_then(|mapping| mapping.home) {
            return self.release(home);
        }
        let is_reusable =
            |it: &mut Mapping| it.table.is_some() && it.reservation.is_none() && it.kept.is_none();
        if let Some(table) = gone.take_if(is_reusable) {
            let old = &mut self.present.old_tables;
            let stale = old
                .iter()
                .position(|old| old.host == table.host)
                .or((old.len() >= MAX_OLD_TABLES).then_some(0));
            gone = stale.map(|at| old.remove(at));
            old.push(table);
        }
        gone.map_or(Ok(()), |mapping| self.free(mapping.buffer))
    }

    pub fn free(&mut self, buffer: BufferId) -> Result<()> {
        if self.checks {
            super::check::checker().freed(buffer);
        }
        self.queue.free(buffer)
    }

    /// Drops a reference that another mapping held.
    pub fn release(&mut self, start: u64) -> Result<()> {
        let Some(mapping) = self.present.by_start.get_mut(&start) else { return Ok(()) };
        mapping.counts[0] = mapping.counts[0].saturating_sub(1);
        if mapping.counts == [0, 0] { self.unmap(start) } else { Ok(()) }
    }
}
