//! Which of the buffers that its launches write a pipeline stores, and where.

use super::{Flow, Origin, Pipeline, Schedule, Sequence, Signature, X};
use crate::Machine;
use crate::specialise::{IndexBox, contains, hull, intersect};

#[derive(Clone, Copy, Debug)]
pub enum Stores<'a> {
    /// Every one, to a spare.
    All,
    /// The same, but for those that the sequence overwrites unread if it goes on repeating.
    WhileRepeating,
    /// All but the `unstored`. With `in_place`, where they lie if that is safe on the machine.
    AllBut { unstored: &'a [usize], in_place: bool, machine: Machine },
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
        let flows = [&self.flow, &self.core_flow].map(|flow| (flow, Schedule::of(flow, 1)));
        let is_safe = |field: usize, (flow, schedule): &(&Flow, Schedule)| {
            let Some(reach) = flow.planes[field].reach else { return true };
            // What is needed only where no stage writes is stored as it was loaded.
            let is_border = !flow.planes[field].read && self.has_one_domain(field);
            // A GPU thread holds a cell from its load on. A CPU reads it where it lies.
            let is_loaded_first = |&output: &usize| {
                flow.planes[output].field != field || schedule.lags[field] <= schedule.lags[output]
            };
            let is_own = reach == [(0, 0); 3] && flow.outputs.iter().all(is_loaded_first);
            is_border || (is_own && matches!(machine, Machine::Gpu { .. }))
        };
        let outputs = self.signature.outputs.iter().copied();
        let suits = |&buffer: &usize| {
            let mut fields = (0..self.fields.len()).filter(|&it| self.fields[it].buffer == buffer);
            fields.all(|field| flows.iter().all(|flow| is_safe(field, flow)))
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

    /// Whether all the stages that write a field write the same cells.
    fn has_one_domain(&self, field: usize) -> bool {
        let own = self.flow.planes.iter().filter(|plane| plane.field == field);
        let domains = Vec::from_iter(own.filter_map(|plane| match plane.origin {
            Origin::Stage { stage, .. } => Some(&self.flow.stages[stage].domain),
            Origin::Memory => None,
        }));
        domains.windows(2).all(|pair| pair[0] == pair[1])
    }
}
