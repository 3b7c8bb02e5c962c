//! Finds the parts of the host's arrays that hold more than zeros.
//!
//! Only those need go to the [unset](super::unset) cells of a new mapping. To look through a model's
//! outputs takes longer than its kernel runs. So where a launch has had to wait for that, the array
//! is from then on *surveyed* by its data clause, and watched until the result is needed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use anyhow::Result;
use rangemap::RangeSet;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Host;
use super::copies::host_bytes;
use super::kept::length;
use crate::command::Origin;
use crate::process::guards::{self, Need, PAGE, common};
use crate::process::{blank, blocks};

/// What one thread looks at in one go.
const PIECE: u64 = 1 << 18;
/// More threads would only wait for the memory.
const MOST_THREADS: usize = 16;
/// A smaller array is looked through by one thread, when that is needed.
const LARGE: u64 = 4 << 20;

#[derive(Default)]
pub struct Surveys {
    /// By the start of their watched pages: the end of those, and the parts that hold values.
    watched: BTreeMap<u64, (u64, RangeSet<u64>)>,
    /// By a clause's line and its array's name: whether a launch has waited, in this run or another.
    has_delayed: FxHashMap<String, bool>,
}

fn subject(Origin { name, at }: &Origin) -> String {
    format!("survey {name} at {at}")
}

/// Leaves the blank pages out of these bytes, if there are enough bytes to repay the asking.
fn touched(mut bytes: RangeSet<u64>) -> RangeSet<u64> {
    if bytes.iter().map(length).sum::<u64>() >= PIECE {
        blank::among(&bytes).into_iter().for_each(|pages| bytes.remove(pages));
    }
    bytes
}

/// Leaves out of these runs, which the host may read, most of what is zero.
fn with_values(runs: impl Iterator<Item = Range<u64>>) -> RangeSet<u64> {
    static THREADS: LazyLock<Option<rayon::ThreadPool>> =
        LazyLock::new(|| crate::jit::workers(MOST_THREADS).ok());
    let cut = |run: Range<u64>| {
        run.clone().step_by(PIECE as usize).map(move |start| start..run.end.min(start + PIECE))
    };
    let has_values = |piece: &Range<u64>| {
        // SAFETY: the piece is part of a section, and has memory.
        unsafe { host_bytes(piece) }.chunks(4096).any(|part| *part != [0; 4096][..part.len()])
    };
    let pieces = Vec::from_iter(runs.flat_map(cut));
    let is_large = pieces.iter().map(length).sum::<u64>() >= LARGE;
    match is_large.then(|| THREADS.as_ref()).flatten() {
        Some(threads) => RangeSet::from_iter(
            threads.install(|| Vec::from_par_iter(pieces.into_par_iter().filter(has_values))),
        ),
        None => pieces.into_iter().filter(has_values).collect(),
    }
}

impl Host {
    /// The mapping at `start` is new, and has unset cells.
    pub fn survey(&mut self, start: u64) {
        let mapping = self.present.at(start);
        let (host, jit) = (mapping.host.clone(), self.queue.engine().jit());
        if length(&host) < LARGE {
            return;
        }
        let known = self.surveys.has_delayed.entry(subject(&mapping.origin));
        let is_wanted =
            *known.or_insert_with_key(|it| jit.and_then(|jit| jit.recall(it)).unwrap_or(false));
        let Some(block) = is_wanted.then(|| blocks::claim(&host)).flatten() else { return };
        let pages =
            common(&(host.start.next_multiple_of(*PAGE)..host.end / *PAGE * *PAGE), &block.pages);
        if pages.is_empty() {
            return;
        }
        guards::watch(&pages);
        // A message may be on its way into some of them.
        let mut values = RangeSet::from_iter(guards::unbarred(&pages, Need::Write));
        values.extend(with_values(touched(RangeSet::from_iter([pages.clone()])).into_iter()));
        self.surveys.watched.insert(pages.start, (pages.end, values));
    }

    /// These bytes are about to be written, or to lose their mapping or their memory.
    pub fn end_surveys(&mut self, bytes: &Range<u64>) -> Result<()> {
        let overlaps = |_: &u64, survey: &mut (u64, _)| survey.0 > bytes.start;
        for (start, (end, _)) in self.surveys.watched.extract_if(..bytes.end, overlaps) {
            guards::barred(&(start..end), Need::Write)
                .iter()
                .try_for_each(|pages| guards::open(pages, Need::Write))?;
        }
        Ok(())
    }

    /// The addresses of those cells of the mapping at `start` that may hold values, of the ones
    /// that `wanted` picks from a run of addresses.
    pub fn values_in(
        &mut self,
        start: u64,
        wanted: impl Fn(&Range<u64>) -> Vec<Range<u64>>,
    ) -> Result<RangeSet<u64>> {
        let mapping = self.present.at(start);
        let (host, subject) = (mapping.host.clone(), subject(&mapping.origin));
        self.expose(&host, Need::Read)?;
        let mut doubtful = RangeSet::from_iter([host.clone()]);
        for (&first, (end, values)) in self.surveys.watched.range(host.clone()) {
            values.gaps(&(first..*end)).for_each(|zeros| doubtful.remove(zeros));
        }
        let runs = Vec::from_iter(touched(doubtful).iter().flat_map(wanted));
        let is_long = runs.iter().map(length).sum::<u64>() >= LARGE;
        let values = with_values(runs.into_iter());
        if let Some(known @ false) = self.surveys.has_delayed.get_mut(&subject).filter(|_| is_long)
        {
            *known = true;
            self.queue.engine().jit().iter().for_each(|jit| jit.remember(&subject, &true));
        }
        Ok(values)
    }
}
