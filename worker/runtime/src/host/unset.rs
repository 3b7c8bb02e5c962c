//! The cells of a `create` or `copyout` mapping that nothing has written yet.
//!
//! A copy to the host leaves them out, so they keep the value that the serial build has there.
//! Regular writes say exactly which cells they set. Before any other, the rest is filled from the host.

use std::ops::Range;

use anyhow::Result;
use halocline_ir::Direction;
use rangemap::RangeSet;
use rustc_hash::FxHashSet;

use super::Host;
use super::footprints::{Lattice, accesses};
use crate::engine::Shape;

const MAX_LATTICES: usize = 256;
/// Listing shorter runs would take longer than copying them.
const MIN_RUN_BYTES: i128 = 128;
const FEW_RUNS: i128 = 4096;

/// All ranges count from the mapping's start.
#[derive(Default)]
pub struct Unset {
    uploaded: RangeSet<u64>,
    written: FxHashSet<Lattice>,
    /// The shapes whose writes are counted, with the number of this buffer in each.
    seen: FxHashSet<(usize, usize)>,
}

impl Unset {
    pub fn upload(&mut self, runs: &[Range<u64>]) {
        self.uploaded.extend(runs.iter().filter(|run| !run.is_empty()).cloned());
    }

    /// The unset parts of a run, in order.
    pub fn gaps(&self, run: &Range<u64>) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        for rest in self.uploaded.gaps(run) {
            let (mut set, all) = (Vec::new(), i128::from(rest.start)..i128::from(rest.end));
            self.written.iter().for_each(|lattice| lattice.runs_in(&all, &mut set));
            set.sort_by_key(|run| run.start);
            let mut done = all.start;
            for run in set.into_iter().chain(Some(all.end..all.end)) {
                gaps.extend((done < run.start).then_some(done as u64..run.start as u64));
                done = done.max(run.end);
            }
        }
        gaps
    }

    /// Says whether it could count all the writes of a launch.
    fn count(&mut self, shape: &Shape, buffer: usize, bytes: u64) -> bool {
        let is_short = |it: &Lattice| {
            let runs = it.steps.iter().fold(1i128, |runs, step| runs.saturating_mul(step.1));
            it.first.end - it.first.start < MIN_RUN_BYTES && runs > FEW_RUNS
        };
        let writes = accesses(shape, buffer).filter(|it| it.writes);
        let regular =
            writes.map(|it| Lattice::of(it).filter(|lattice| !it.atomic && !is_short(lattice)));
        let Some(lattices) = regular.collect::<Option<Vec<_>>>() else { return false };
        if self.written.len() + lattices.len() > MAX_LATTICES {
            return false;
        }
        for lattice in lattices {
            let [start, end] =
                [lattice.first.start, lattice.first.end].map(|it| it.clamp(0, bytes.into()));
            match lattice.steps.is_empty() {
                true => self.upload(std::slice::from_ref(&(start as u64..end as u64))),
                false => _ = self.written.insert(lattice),
            }
        }
        true
    }

    fn is_all_set(&self, bytes: u64) -> bool {
        self.uploaded.gaps(&(0..bytes)).next().is_none()
    }
}

impl Host {
    /// A launch of this shape is about to write the mapping at `start`.
    pub fn set_by(&mut self, start: u64, shape: &Shape, buffer: usize) -> Result<()> {
        let mapping = self.present.at(start);
        let bytes = mapping.bytes();
        let Some(unset) = &mut mapping.unset else { return Ok(()) };
        if !unset.seen.insert((shape.id, buffer)) {
            return Ok(());
        }
        if !unset.count(shape, buffer, bytes) {
            return self.fill(start);
        }
        mapping.unset.take_if(|unset| unset.is_all_set(bytes));
        Ok(())
    }

    /// Gives the unset cells the host's values. New device memory holds zeros already.
    pub fn fill(&mut self, start: u64) -> Result<()> {
        let mapping = self.present.at(start);
        let origin = mapping.origin.clone();
        let Some(unset) = mapping.unset.take() else { return Ok(()) };
        let offsets = |bytes: &Range<u64>| bytes.start - start..bytes.end - start;
        let addresses = |bytes: Range<u64>| start + bytes.start..start + bytes.end;
        let gaps =
            |bytes: &Range<u64>| unset.gaps(&offsets(bytes)).into_iter().map(addresses).collect();
        let runs = Vec::from_iter(self.values_in(start, gaps)?.iter().map(offsets));
        if runs.is_empty() {
            return Ok(());
        }
        // SAFETY: the runs are parts of a section, and have memory.
        unsafe { self.exchange(start, &runs, start, Direction::Device, origin.cause()) }
    }
}
