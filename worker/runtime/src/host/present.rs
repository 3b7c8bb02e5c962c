//! Which host memory has a copy on the device, and the data clauses that change it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Result, bail};
use halocline_codegen::access::Access;
use halocline_ir::{Counter, DataAction, Diagnostic, Direction, Span, Ty};
use halocline_plan::BufferId;
use rustc_hash::FxHashMap;

use super::Host;
use super::copies::host_bytes;
use super::heap::is_managed;
use super::pointers::Table;
use super::rows::Reservation;
use super::section::Extent;
use crate::command::Origin;

/// The address that the program sees for something on the device is its host address with this
/// bit set. Pointer arithmetic works on it, and the host faults if it looks there.
pub const DEVICE_TAG: u64 = 1 << 54;
const MAX_KEPT_TABLES: usize = 64;

pub struct Mapping {
    pub host: Range<u64>,
    /// The address of element zero, which need not be mapped.
    pub base: u64,
    pub buffer: BufferId,
    pub origin: Origin,
    pub element: Option<Ty>,
    /// The strides of its dimensions in bytes, outermost first, as far as they are known.
    pub strides: Vec<u64>,
    /// Structured and dynamic references.
    pub counts: [u32; 2],
    /// No clause asked for it.
    pub temporary: bool,
    /// The host gave it contents, and gets them back.
    pub copied_in: bool,
    pub written: bool,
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
}

impl Mapping {
    pub fn new(host: Range<u64>, buffer: BufferId, origin: Origin, copied_in: bool) -> Mapping {
        Mapping {
            base: host.start,
            host,
            buffer,
            origin,
            element: None,
            strides: Vec::new(),
            counts: [0, 0],
            temporary: false,
            copied_in,
            written: false,
            table: None,
            lookups: 0,
            home: None,
            rows: Vec::new(),
            reservation: None,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.host.end - self.host.start
    }

    /// Whether it mirrors memory that the host has filled.
    pub fn is_host_data(&self) -> bool {
        self.copied_in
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
        if self.temporary {
            self.element = Some(access.ty);
        }
    }
}

#[derive(Default)]
pub struct Present {
    pub by_start: BTreeMap<u64, Mapping>,
    /// Tables that were unmapped. A region in a time loop maps the same ones at every step.
    old_tables: Vec<Mapping>,
    /// The starts of the allocations that a host loop keeps.
    pub kept_blocks: BTreeSet<u64>,
    pub uploads: u64,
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

    /// The mapping that a kernel's pointer means. `entered` are the sections of its own construct.
    pub fn resolve(&self, pointer: u64, entered: &[(u64, u64)]) -> Option<&Mapping> {
        let containing = |address: u64| self.overlapping(&(address..address.checked_add(1)?));
        let named = entered
            .iter()
            .filter(|section| section.0 == pointer)
            .find_map(|section| containing(section.1));
        named
            .or_else(|| containing(pointer))
            .or_else(|| self.by_start.values().find(|mapping| mapping.base == pointer))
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

    /// The start of the mapping that holds the section.
    pub fn find(&self, extent: &Extent) -> Result<Option<u64>> {
        let Extent { section, hull, .. } = extent;
        let found = if extent.has_bounds() {
            self.overlapping(hull)
        } else {
            self.resolve(extent.base, &[])
        };
        let Some(Mapping { host, origin, .. }) = found else { return Ok(None) };
        if extent.has_bounds()
            && !section.implicit
            && (hull.start < host.start || host.end < hull.end)
        {
            let elements = |bytes: &Range<u64>| {
                let index = |address: u64| {
                    address.wrapping_sub(extent.base) as i64 / extent.cell_bytes().max(1) as i64
                };
                format!("elements {} to {}", index(bytes.start), index(bytes.end) - 1)
            };
            bail!(
                Diagnostic::error(format!(
                    "`{}` is only partly present on the device",
                    section.name
                ))
                .at(&section.at, format!("this needs {}", elements(hull)))
                .at(
                    &origin.at,
                    format!("`{}` was mapped here with {}", origin.name, elements(host))
                )
                .help("map all that is needed in the outermost data clause")
            );
        }
        Ok(Some(host.start))
    }
}

pub fn absent(extent: &Extent) -> Diagnostic {
    let name = &extent.section.name;
    Diagnostic::error(format!("`{name}` is not present on the device"))
        .at(&extent.section.at, "it is needed here")
        .help(format!(
            "map it first, with `copyin({name}[0:n])` or `create({name}[0:n])` \
             on an enclosing data directive"
        ))
}

impl Host {
    pub fn enter(&mut self, extent: &Extent, action: DataAction, counter: Counter) -> Result<()> {
        let Extent { section, base, hull, dims, rows } = extent;
        if *base == 0 || (extent.has_bounds() && hull.is_empty()) {
            return Ok(());
        }
        let start = match (self.present.find(extent)?, action) {
            (Some(start), _) if counter == Counter::Dynamic && self.adds_rows(start, extent) => {
                return extent
                    .each_row()
                    .iter()
                    .try_for_each(|row| self.enter(row, action, counter));
            }
            (Some(start), _) => start,
            (None, DataAction::Require) if is_managed(extent.hull.start) => return Ok(()),
            (None, DataAction::Require) => bail!(absent(extent)),
            (None, DataAction::Skip) => return Ok(()),
            (None, _) if !extent.has_bounds() => {
                let name = &section.name;
                let error = Diagnostic::error(format!("the size of `{name}` is not known"))
                    .at(&section.at, "it is a pointer");
                bail!(error.help(format!("give a section, as in `{name}[0:n]`")));
            }
            (None, _) => {
                let origin = Origin { name: section.name.clone(), at: section.at.clone() };
                let mapping = self.map(hull.clone(), origin, action == DataAction::CopyIn)?;
                (mapping.base, mapping.element) =
                    (*base, section.element.filter(|_| rows.is_none()));
                mapping.strides = dims.iter().map(|dim| dim.1).collect();
                if rows.is_some() {
                    self.enter_rows(extent, action)?;
                } else if action == DataAction::Zero {
                    self.zero(hull.start)?;
                }
                hull.start
            }
        };
        self.present.at(start).counts[counter as usize] += 1;
        Ok(())
    }

    pub fn exit(
        &mut self,
        extent: &Extent,
        copy_out: bool,
        counter: Counter,
        finalize: bool,
        host_has_run: bool,
    ) -> Result<()> {
        if extent.base == 0 || (extent.has_bounds() && extent.hull.is_empty()) {
            return Ok(());
        }
        let Some(start) = self.present.find(extent)? else { return Ok(()) };
        if counter == Counter::Dynamic && self.adds_rows(start, extent) {
            let exit = |row| self.exit(row, copy_out, counter, finalize, host_has_run);
            return extent.each_row().iter().try_for_each(exit);
        }
        let mapping = self.present.at(start);
        let count = &mut mapping.counts[counter as usize];
        *count = if finalize { 0 } else { count.saturating_sub(1) };
        if mapping.counts != [0, 0] || mapping.temporary {
            return Ok(());
        }
        // What no kernel wrote need not come back, and may lie in read-only memory, unless the host
        // has changed its own copy meanwhile.
        // Members live on the host, so a struct is not put back.
        let is_numbers =
            extent.section.element.map_or(extent.section.element_bytes == 1, |ty| ty != Ty::Ptr);
        let may_differ =
            host_has_run && is_numbers && mapping.copied_in && !extent.section.implicit;
        if copy_out
            && (extent.rows.is_some()
                || self.present.owner(start).0.written
                || may_differ && self.differs(start)?)
        {
            self.copy(start, extent, Direction::Host)?;
        }
        self.unmap(start)
    }

    pub fn update(&mut self, extent: &Extent, to: Direction, if_present: bool) -> Result<()> {
        if extent.has_bounds() && extent.hull.is_empty() {
            return Ok(());
        }
        match self.present.find(extent)? {
            Some(start) => self.copy(start, extent, to),
            None if if_present || is_managed(extent.hull.start) => Ok(()),
            None => bail!(absent(extent)),
        }
    }

    pub fn map_temporary(
        &mut self,
        host: Range<u64>,
        name: &str,
        at: &Span,
        copy_in: bool,
    ) -> Result<()> {
        self.map(host, Origin { name: name.into(), at: at.clone() }, copy_in)?.temporary = true;
        Ok(())
    }

    pub fn unmap_temporary(&mut self, start: u64) -> Result<()> {
        let is_written = self.present.owner(start).0.written;
        let mapping = self.present.at(start);
        if is_written && mapping.copied_in {
            let (runs, origin) = (vec![mapping.host.clone()], mapping.origin.clone());
            self.transfer(start, runs, Direction::Host, (&origin.name, &origin.at))?;
        }
        self.unmap(start)
    }

    pub fn map(
        &mut self,
        host: Range<u64>,
        origin: Origin,
        copied_in: bool,
    ) -> Result<&mut Mapping> {
        let unchanged = |kept: &Mapping| {
            // SAFETY: it is about to be copied in.
            copied_in
                && kept.host == host
                && kept.table.as_ref().is_some_and(|table| table.1 == unsafe { host_bytes(&host) })
        };
        let (buffer, table) = match self.present.old_tables.iter().position(unchanged) {
            Some(at) => {
                let kept = self.present.old_tables.remove(at);
                (kept.buffer, kept.table)
            }
            None => (self.queue.create(host.end - host.start, origin.clone())?, None),
        };
        let (start, uploaded) = (host.start, table.is_some());
        self.present.tables.clear();
        self.present.by_start.insert(
            start,
            Mapping { table, ..Mapping::new(host.clone(), buffer, origin, copied_in) },
        );
        if copied_in && !uploaded {
            let origin = self.present.at(start).origin.clone();
            self.transfer(start, vec![host], Direction::Device, (&origin.name, &origin.at))?;
        }
        Ok(self.present.at(start))
    }

    pub fn unmap(&mut self, start: u64) -> Result<()> {
        self.present.tables.clear();
        self.present.kept_blocks.remove(&start);
        let mut gone = self.present.by_start.remove(&start);
        for row in gone.iter_mut().flat_map(|mapping| std::mem::take(&mut mapping.rows)) {
            self.release(row)?;
        }
        if let Some((home, _)) = gone.as_ref().and_then(|mapping| mapping.home) {
            return self.release(home);
        }
        if let Some(table) =
            gone.take_if(|mapping| mapping.table.is_some() && mapping.reservation.is_none())
        {
            let kept = &mut self.present.old_tables;
            let stale = kept
                .iter()
                .position(|old| old.host == table.host)
                .or((kept.len() >= MAX_KEPT_TABLES).then_some(0));
            gone = stale.map(|at| kept.remove(at));
            kept.push(table);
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
