//! Which of the buffers that its launches write a pipeline stores, and where.

use std::cell::LazyCell;

use halocline_ir::Span;

use super::{Field, Flow, Origin, Pipeline, Schedule, Sequence, Signature, X};
use crate::Machine;
use crate::access::{Access, covers};
use crate::specialise::{IndexBox, contains, hull, intersect};

/// The core gives up so many cells at each end, if an array is then dead in all of it.
const MOST_SHRINKING: i64 = 3;

#[derive(Clone, Copy, Debug)]
pub enum Stores<'a> {
    /// Every one, to a spare.
    All,
    /// The same, but for those that the sequence overwrites unread if it goes on repeating.
    WhileRepeating,
    /// All but the `unstored`. With `in_place`, where they lie if that is safe on the machine. Nothing
    /// reads the cells of the `dead` writes before those are made, so the core need not store them.
    AllBut { unstored: &'a [usize], dead: &'a [Access], in_place: bool, machine: Machine },
}

impl Sequence {
    /// A signature with its outputs, and with what is not stored.
    pub(super) fn what_is_stored(&self, launches: &[usize], stores: Stores) -> Signature {
        let stages = || launches.iter().flat_map(|&launch| &self.stages[launch]);
        let (mut outputs, mut unstored) = (Vec::new(), Vec::new());
        for field in stages().flat_map(|stage| &stage.stores).map(|store| store.0) {
            let buffer = self.fields[field].buffer;
            let stale_for = match stores {
                Stores::All => None,
                Stores::AllBut { unstored, .. } => unstored.contains(&buffer).then_some(0),
                Stores::WhileRepeating => {
                    let written = stages().filter(|it| it.stores.iter().any(|it| it.0 == field));
                    let boxes = written.map(|stage| &stage.domain).collect();
                    self.launches_to_rewrite(field, boxes, launches.len())
                }
            };
            match stale_for {
                Some(launches) => unstored.push((buffer, launches)),
                None if !outputs.contains(&buffer) => outputs.push(buffer),
                None => {}
            }
        }
        unstored.retain(|unstored| !outputs.contains(&unstored.0));
        let stale_for = unstored.iter().map(|unstored| unstored.1).max().unwrap_or(0);
        let mut unstored = Vec::from_iter(unstored.into_iter().map(|unstored| unstored.0));
        unstored.sort();
        unstored.dedup();
        Signature { outputs, unstored, stale_for, ..Signature::default() }
    }

    /// After how many launches from `phase` on these boxes of a field have been overwritten unread.
    fn launches_to_rewrite(
        &self,
        field: usize,
        mut boxes: Vec<&IndexBox>,
        phase: usize,
    ) -> Option<usize> {
        for count in 1..=self.launches() {
            let stages = &self.stages[(phase + count - 1) % self.launches()];
            for stage in stages {
                if stage.reads().any(|read| {
                    read.source == field
                        && boxes.iter().any(|stale| intersect(stale, &read.cells()).is_some())
                }) {
                    return None;
                }
            }
            for stage in
                stages.iter().filter(|stage| stage.stores.iter().any(|store| store.0 == field))
            {
                boxes.retain(|stale| !contains(&stage.domain, stale));
            }
            if boxes.is_empty() {
                return Some(count);
            }
        }
        None
    }
}

impl Pipeline {
    /// The outputs of which no tile reads a cell that has been changed.
    pub(super) fn written_in_place(&self, stores: Stores) -> Vec<usize> {
        let Stores::AllBut { in_place: true, machine, .. } = stores else { return Vec::new() };
        // A pass is run again if a floating sum is of another size than was foreseen.
        if self.signature.foresees && self.signature.slots.iter().any(|slot| slot.is_binned()) {
            return Vec::new();
        }
        let demand = LazyCell::new(|| self.flow.demand(|field| self.fields[field].cells()));
        // What is needed only where no stage writes is stored as it was loaded.
        let is_border = |field: usize| {
            let (is_read, domains) = (self.flow.planes[field].read, self.domains_of(field));
            if is_read && domains.iter().any(|domain| contains(domain, &self.core)) {
                return false;
            }
            let is_plain = !is_read && domains.windows(2).all(|pair| pair[0] == pair[1]);
            is_plain || !domains.iter().any(|domain| demand[field].meets(domain))
        };
        let flows = [&self.flow, &self.core_flow].map(|flow| (flow, Schedule::of(flow, 1)));
        let is_own = |field: usize, (flow, schedule): &(&Flow, Schedule)| {
            let Some(reach) = flow.planes[field].reach else { return true };
            // A GPU thread holds a cell from its load on. A CPU reads it where it lies.
            let is_loaded_first = |&output: &usize| {
                flow.planes[output].field != field || schedule.lags[field] <= schedule.lags[output]
            };
            let is_gpu = matches!(machine, Machine::Gpu { .. });
            is_gpu && reach == [(0, 0); 3] && flow.outputs.iter().all(is_loaded_first)
        };
        let outputs = self.signature.outputs.iter().copied();
        let suits = |&buffer: &usize| {
            let mut fields = (0..self.fields.len()).filter(|&it| self.fields[it].buffer == buffer);
            fields.all(|field| flows.iter().all(|flow| is_own(field, flow)) || is_border(field))
        };
        outputs.filter(suits).collect()
    }

    /// If every output is written in place, nothing has to be done beyond the stages' domains. Along
    /// x the bounds stay at multiples of `columns`.
    pub(super) fn leave_out_borders(&mut self, columns: i64) {
        let domains = self.flow.stages.iter().map(|stage| stage.domain.clone());
        if let Some(mut cells) = domains.reduce(|a, b| hull(&a, &b))
            && self.signature.in_place == self.signature.outputs
        {
            cells[X] = cells[X].start & -columns..(cells[X].end + columns - 1) & -columns;
            self.bounds = intersect(&cells, &self.bounds).expect("the bounds hold every stage");
        }
    }

    /// Of the stages that write a field.
    fn domains_of(&self, field: usize) -> Vec<&IndexBox> {
        let own = self.flow.planes.iter().filter(|plane| plane.field == field);
        Vec::from_iter(own.filter_map(|plane| match plane.origin {
            Origin::Stage { stage, .. } => Some(&self.flow.stages[stage].domain),
            Origin::Memory => None,
        }))
    }

    /// The fields whose cells in the core will be overwritten unread. The core shrinks a little if
    /// that makes them more.
    pub(super) fn dead_in_core(&mut self, stores: Stores) -> Vec<usize> {
        let Stores::AllBut { dead: dead @ [_, ..], .. } = stores else { return Vec::new() };
        let dead_within = |by: i64| {
            let shrunk = |dim: usize| {
                let (cells, by) = (&self.core[dim], if self.spans(dim) { by } else { 0 });
                cells.start + by..cells.end - by
            };
            let core = intersect(&[0, 1, 2].map(shrunk), &self.core)?;
            let is_dead = |&field: &usize| {
                let cells = self.fields[field].access_to(core.clone());
                dead.iter().any(|write| write.buffer == cells.buffer && covers(write, &cells))
            };
            Some((Vec::from_iter((0..self.fields.len()).filter(is_dead)), core))
        };
        let choices = (0..=MOST_SHRINKING).rev().filter_map(dead_within);
        let Some((fields, core)) = choices.max_by_key(|it| it.0.len()) else { return Vec::new() };
        self.core = core;
        fields
    }
}

impl Field {
    fn access_to(&self, cells: IndexBox) -> Access {
        Access {
            param: None,
            buffer: Some(self.buffer),
            ty: self.ty,
            writes: false,
            atomic: false,
            certain: false,
            within: cells,
            offset: self.offset,
            strides: self.strides.into(),
            spread: Vec::new(),
            at: Span::default(),
        }
    }
}
