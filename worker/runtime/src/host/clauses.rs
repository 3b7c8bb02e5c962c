//! Data clauses: entering and leaving sections, and `update`.

use std::ops::Range;

use anyhow::{Result, bail};
use halocline_ir::{Counter, DataAction, Diagnostic, Direction, Ty};

use super::Host;
use super::construct::Visit;
use super::copies::host_bytes;
use super::kept::{holds, length, union};
use super::present::{Mapping, Present};
use super::section::{Extent, runs};
use super::unset::Unset;
use crate::command::Origin;
use crate::process::guards::Need;

/// So many of the last mappings to be removed can be named in a message.
const MAX_REMOVED: usize = 1024;

/// A section that is, or has joined, a held mapping.
pub struct Part {
    hull: Range<u64>,
    dims: Vec<(u64, u64)>,
    cell_bytes: u64,
    /// The visit that entered it.
    visit: u64,
    /// Its own references, once it is one of several.
    counts: [u32; 2],
}

impl Part {
    fn of(extent: &Extent, visit: u64) -> Part {
        let (hull, dims) = (extent.hull.clone(), extent.dims.clone());
        Part { hull, dims, cell_bytes: extent.cell_bytes(), visit, counts: [0, 0] }
    }

    fn is(&self, extent: &Extent) -> bool {
        self.hull == extent.hull && self.dims == extent.dims
    }

    /// Sections with strides may lie between each other's cells.
    fn meets(&self, extent: &Extent) -> bool {
        let is_dense = self.dims.iter().map(|dim| dim.0).product::<u64>() * self.cell_bytes
            >= length(&self.hull);
        if self.is(extent) || is_dense && holds(&self.hull, &extent.hull) {
            return true;
        }
        let own = runs(self.hull.start, &self.dims, self.cell_bytes);
        extent.runs().iter().any(|run| {
            own.get(own.partition_point(|it| it.end <= run.start))
                .is_some_and(|it| it.start < run.end)
        })
    }
}

impl Mapping {
    /// The number of the part that has this section.
    fn part(&self, extent: &Extent) -> Option<usize> {
        let has_it = |part: &Part| holds(&part.hull, &extent.hull) && part.meets(extent);
        self.parts
            .iter()
            .position(|it| it.is(extent))
            .or_else(|| self.parts.iter().position(has_it))
    }
}

impl Present {
    /// The start of the held mapping that has the section.
    pub fn find(&self, extent: &Extent) -> Result<Option<u64>> {
        let Extent { section, hull, .. } = extent;
        let found = match extent.has_bounds() {
            true => self.held(hull),
            false => self.resolve(extent.base, &[]).filter(|it| it.kept.is_none()),
        };
        match found {
            Some(mapping)
                if extent.has_bounds() && !section.implicit && !holds(&mapping.host, hull) =>
            {
                bail!(partly_present(extent, mapping))
            }
            found => Ok(found.map(|mapping| mapping.host.start)),
        }
    }

    pub fn absent(&self, Extent { section, hull, .. }: &Extent) -> Diagnostic {
        let error = Diagnostic::error(format!("`{}` is not present on the device", section.name))
            .at(&section.at, "it is needed here");
        match self.removed.iter().rfind(|it| it.0.contains(&hull.start)) {
            Some((_, at)) if at.line > 0 => error
                .at(at, "its memory last left the device here")
                .help("remove it later, or map it again first"),
            _ => {
                error.help("name it in `copyin` or `create`, on a data directive that comes first")
            }
        }
    }

    /// The held mappings that a new section becomes one with. That is when they share no cell with
    /// it, or come from the same directive.
    fn to_join(&self, extent: &Extent) -> Vec<u64> {
        let all = || self.all_overlapping(&extent.hull).filter(|it| it.kept.is_none());
        let may_join = |it: &Mapping| {
            let is_plain = it.home.is_none() && it.rows.is_empty() && it.reservation.is_none();
            let is_apart = |part: &Part| part.visit == self.visit || !part.meets(extent);
            is_plain
                && !it.parts.is_empty()
                && it.part(extent).is_none()
                && it.parts.iter().all(is_apart)
        };
        let is_plain = extent.has_bounds() && extent.rows.is_none() && !extent.section.implicit;
        if is_plain && all().all(may_join) {
            all().map(|it| it.host.start).collect()
        } else {
            Vec::new()
        }
    }
}

fn partly_present(extent: &Extent, Mapping { host, origin, .. }: &Mapping) -> Diagnostic {
    let elements = |bytes: &Range<u64>| {
        let index = |address: u64| {
            address.wrapping_sub(extent.base) as i64 / extent.cell_bytes().max(1) as i64
        };
        format!("elements {} to {}", index(bytes.start), index(bytes.end) - 1)
    };
    Diagnostic::error(format!("`{}` is only partly present on the device", extent.section.name))
        .at(&extent.section.at, format!("this needs {}", elements(&extent.hull)))
        .at(&origin.at, format!("`{}` was mapped here with {}", origin.name, elements(host)))
        .help("map all that is needed in the outermost data clause")
}

impl Host {
    /// Enters a section of a compute construct. The host does not run before that ends, so a copy in
    /// and out means the same as one shared value, and the array can stay on the device.
    pub fn enter_for_region(
        &mut self,
        visit: &mut Visit,
        extent: &Extent,
        action: DataAction,
    ) -> Result<()> {
        let Extent { section, base, hull, .. } = extent;
        let is_plain = *base != 0 && !hull.is_empty() && extent.rows.is_none();
        if !is_plain || self.present.held(hull).is_some() {
            return self.enter(extent, action, Counter::Structured);
        }
        let (is_shared, copies_out) = (self.is_shared(hull), visit.copies_out(section));
        let is_kept = match action {
            DataAction::Share => false,
            DataAction::Require | DataAction::Skip if self.is_kept_now(hull) => return Ok(()),
            DataAction::Require | DataAction::Skip => false,
            _ if is_shared => true,
            DataAction::Zero => false,
            _ if self.is_kept_now(hull) => true,
            _ if self.checks => false,
            DataAction::CopyIn => true,
            DataAction::Create => copies_out,
        };
        if !is_kept {
            return self.enter(extent, action, Counter::Structured);
        }
        let start =
            self.keep(*base, hull.clone(), section.implicit, (&section.name, &section.at))?;
        let (number, mapping) = (self.present.visit, self.present.at(start));
        if mapping.parts.is_empty() {
            mapping.element = section.element;
            mapping.strides = extent.dims.iter().map(|dim| dim.1).collect();
            mapping.parts.push(Part::of(extent, number));
        }
        self.present.kept(start).named_in = number;
        // A `firstprivate` array is the region's own even under managed memory.
        match copies_out || is_shared && !section.implicit {
            true => visit.copied_out.push(hull.clone()),
            false => visit.only_copied_in.push(hull.clone()),
        }
        if is_shared {
            self.shared.enter(extent);
        }
        Ok(())
    }

    /// Whether a clause of this visit has had some of these bytes kept.
    pub fn is_kept_now(&self, bytes: &Range<u64>) -> bool {
        let is_named =
            |it: &Mapping| it.kept.as_ref().is_some_and(|it| it.named_in == self.present.visit);
        self.present.all_overlapping(bytes).any(is_named)
    }

    pub fn enter(&mut self, extent: &Extent, action: DataAction, counter: Counter) -> Result<()> {
        let Extent { section, base, hull, dims, rows } = extent;
        if *base == 0 || (extent.has_bounds() && hull.is_empty()) {
            return Ok(());
        }
        let copies = matches!(action, DataAction::CopyIn | DataAction::Create | DataAction::Zero);
        let others = if copies { self.present.to_join(extent) } else { Vec::new() };
        if !others.is_empty() {
            self.join(&others, extent, action)?;
        }
        let start = match (self.present.find(extent)?, action) {
            (Some(start), _) if counter == Counter::Dynamic && self.adds_rows(start, extent) => {
                return extent
                    .each_row()
                    .iter()
                    .try_for_each(|row| self.enter(row, action, counter));
            }
            (Some(start), _) => start,
            (None, _) if action == DataAction::Share || self.is_shared(hull) => {
                self.shared.enter(extent);
                return Ok(());
            }
            (None, DataAction::Require) => bail!(self.present.absent(extent)),
            (None, DataAction::Skip) => return Ok(()),
            (None, _) if !extent.has_bounds() => {
                let name = &section.name;
                let error = Diagnostic::error(format!("the size of `{name}` is not known"))
                    .at(&section.at, "it is a pointer");
                bail!(error.help(format!("give a section, as in `{name}[0:n]`")));
            }
            (None, _) => {
                let origin = Origin { name: section.name.clone(), at: section.at.clone() };
                // The checker has to see the cells that nothing sets.
                let has_unset = action == DataAction::Create && rows.is_none() && !self.checks;
                let part = Part::of(extent, self.present.visit);
                let mapping = self.map(hull.clone(), origin, action == DataAction::CopyIn)?;
                mapping.element = section.element.filter(|_| rows.is_none());
                mapping.strides = dims.iter().map(|dim| dim.1).collect();
                (mapping.parts, mapping.unset) = (vec![part], has_unset.then(Unset::default));
                self.present.set_base(hull.start, *base);
                if rows.is_some() {
                    self.enter_rows(extent, action)?;
                } else if action == DataAction::Zero {
                    self.zero(hull.start)?;
                } else if has_unset {
                    self.survey(hull.start);
                }
                hull.start
            }
        };
        let mapping = self.present.at(start);
        mapping.counts[counter as usize] += 1;
        if let Some(part) = (mapping.parts.len() > 1).then(|| mapping.part(extent)).flatten() {
            mapping.parts[part].counts[counter as usize] += 1;
        }
        Ok(())
    }

    /// Makes one mapping of those at `starts` and a new section.
    fn join(&mut self, starts: &[u64], extent: &Extent, action: DataAction) -> Result<()> {
        let hulls = starts.iter().map(|start| self.present.by_start[start].host.clone());
        let all = hulls.fold(extent.hull.clone(), |all, hull| union(&all, &hull));
        let at = |bytes: &Range<u64>| {
            (bytes.start - all.start) as usize..(bytes.end - all.start) as usize
        };
        self.evict(&all, true)?;
        self.expose(&all, Need::Read)?;
        // SAFETY: each byte lies within the hull of one of the program's sections.
        let mut contents = unsafe { host_bytes(&all) }.to_vec();
        let (mut parts, mut counts, mut newer) = (Vec::new(), [0, 0], Vec::new());
        let first = self.present.at(starts[starts.len() - 1]);
        let (origin, base, element) = (first.origin.clone(), first.base, first.element);
        for &start in starts {
            self.fill(start)?;
            let old = self.present.at(start);
            if let [only] = &mut old.parts[..] {
                only.counts = old.counts;
            }
            counts = [0, 1].map(|counter| counts[counter] + old.counts[counter]);
            newer.extend(std::mem::take(&mut old.newer));
            let (bytes, own) = (old.bytes(), std::mem::take(&mut old.parts));
            let values = self.fetch(start, 0..bytes)?;
            for run in
                own.iter().flat_map(|part| runs(part.hull.start, &part.dims, part.cell_bytes))
            {
                contents[at(&run)].copy_from_slice(
                    &values[(run.start - start) as usize..][..length(&run) as usize],
                );
            }
            parts.extend(own);
            self.unmap(start)?;
        }
        for run in extent.runs().iter().filter(|_| action == DataAction::Zero) {
            contents[at(run)].fill(0);
        }
        parts.push(Part::of(extent, self.present.visit));
        self.map(all.clone(), origin, false)?;
        self.store(all.start, 0, &contents)?;
        self.present.set_base(all.start, base);
        let joined = self.present.at(all.start);
        (joined.parts, joined.counts, joined.element) = (parts, counts, element);
        (joined.copied_in, joined.newer) = (true, newer.into_iter().collect());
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
        let Some(start) = self.present.find(extent)? else {
            self.shared.exit(extent, finalize);
            return Ok(());
        };
        if counter == Counter::Dynamic && self.adds_rows(start, extent) {
            let exit = |row| self.exit(row, copy_out, counter, finalize, host_has_run);
            return extent.each_row().iter().try_for_each(exit);
        }
        let mapping = self.present.at(start);
        let part = (mapping.parts.len() > 1).then(|| mapping.part(extent)).flatten();
        let own = part.map_or(mapping.counts, |part| mapping.parts[part].counts)[counter as usize];
        let dropped = if finalize { own } else { own.min(1) };
        mapping.counts[counter as usize] = mapping.counts[counter as usize].saturating_sub(dropped);
        if let Some(part) = part.filter(|_| mapping.counts != [0, 0]) {
            mapping.parts[part].counts[counter as usize] -= dropped;
            let has_ended =
                mapping.parts.extract_if(part..=part, |it| it.counts == [0, 0]).count() > 0;
            return if has_ended && copy_out {
                self.copy(start, extent, Direction::Host)
            } else {
                Ok(())
            };
        }
        if mapping.counts != [0, 0] {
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
        let host = self.present.at(start).host.clone();
        if self.present.removed.len() == MAX_REMOVED {
            self.present.removed.pop_front();
        }
        self.present.removed.push_back((host, extent.section.at.clone()));
        self.unmap(start)
    }

    pub fn update(&mut self, extent: &Extent, to: Direction, if_present: bool) -> Result<()> {
        if extent.has_bounds() && extent.hull.is_empty() {
            return Ok(());
        }
        match self.present.find(extent)? {
            Some(start) => self.copy(start, extent, to),
            None if if_present
                || self.is_shared(&extent.hull)
                || self.is_kept_now(&extent.hull) =>
            {
                Ok(())
            }
            None => bail!(self.present.absent(extent)),
        }
    }
}
