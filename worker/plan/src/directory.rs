//! Which bytes are valid on which rank, and the transfers that follow from it.

use std::ops::Range;
use std::sync::Arc;

use rangemap::{RangeMap, RangeSet};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::layout::Layout;
use crate::split::{Split, Touch, Unsplit, Work, split};
use crate::{BufferId, Rank};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub buffer: BufferId,
    pub bytes: Range<u64>,
    pub from: Rank,
    pub to: Rank,
}

/// One rank's share of a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// `Err` if each rank with a part runs the whole launch.
    pub axis: Result<usize, Unsplit>,
    /// The indices along the axis; without one, `0..1` or empty.
    pub part: Range<i64>,
    /// The indices of the part that may run while the transfers are under way.
    pub interior: Range<i64>,
    /// Whether this rank's reductions count: not if it only repeats another's work.
    pub counts: bool,
    /// The bytes that need memory behind them.
    pub holds: Vec<(BufferId, Range<u64>)>,
    /// Those from and to this rank, in an order that all ranks share.
    pub transfers: Vec<Transfer>,
    /// The most that any rank sends and receives, so that all pick the same way to move it.
    pub most_bytes: u64,
    /// Buffers that were laid out anew, so that memory may be held which is no longer needed.
    pub moved: Vec<BufferId>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Entry {
    bytes: u64,
    layout: Layout,
    /// Sorted. Bytes that nothing has written are valid nowhere, and read as zero.
    holders: RangeMap<u64, Vec<Rank>>,
}

pub struct Directory {
    me: Rank,
    ranks: usize,
    entries: FxHashMap<BufferId, Arc<Entry>>,
    /// A time loop takes its buffers through the same few states again and again. Equal states are
    /// one allocation, so its address says which it is, and each plan is made once.
    states: FxHashSet<Arc<Entry>>,
    plans: FxHashMap<(u64, Vec<(BufferId, usize)>), Outcome>,
}

/// A plan, and the state of each of its buffers afterwards.
type Outcome = (Arc<Plan>, Vec<Arc<Entry>>);

const MAX_REMEMBERED: usize = 4096;

impl Directory {
    pub fn new(me: Rank, ranks: usize) -> Directory {
        Directory {
            me,
            ranks,
            entries: FxHashMap::default(),
            states: FxHashSet::default(),
            plans: FxHashMap::default(),
        }
    }

    /// A new buffer, laid out like another if one is named.
    pub fn create(&mut self, buffer: BufferId, bytes: u64, like: Option<BufferId>) {
        let layout = like.map_or(Layout::flat(bytes), |other| self.entries[&other].layout);
        self.entries.insert(buffer, Arc::new(Entry { bytes, layout, holders: RangeMap::new() }));
    }

    pub fn remove(&mut self, buffer: BufferId) {
        self.entries.remove(&buffer);
    }

    fn entry(&mut self, buffer: BufferId) -> &mut Entry {
        Arc::make_mut(self.entries.get_mut(&buffer).expect("a buffer is created before it is used"))
    }

    /// Where bytes from the host go: to their homes, or to every rank.
    pub fn upload(
        &mut self,
        buffer: BufferId,
        bytes: Range<u64>,
        everywhere: bool,
    ) -> Vec<Transfer> {
        let ranks = self.ranks;
        let entry = self.entry(buffer);
        let transfer = |bytes, to| Transfer { buffer, bytes, from: 0, to };
        if everywhere || ranks == 1 {
            entry.holders.insert(bytes.clone(), (0..ranks).collect());
            return (0..ranks).map(|to| transfer(bytes.clone(), to)).collect();
        }
        let (mut transfers, mut start) = (Vec::new(), bytes.start);
        while start < bytes.end {
            let owner = entry.layout.owner(start, ranks);
            let end = start - start % entry.layout.component + entry.layout.home(owner, ranks).end;
            let piece = start..end.min(bytes.end);
            start = piece.end;
            entry.holders.insert(piece.clone(), vec![owner]);
            transfers.push(transfer(piece, owner));
        }
        transfers
    }

    /// Where bytes for the host come from. What is left out has never been written.
    pub fn download(&self, buffer: BufferId, bytes: Range<u64>) -> Vec<Transfer> {
        let pieces = self.entries[&buffer].holders.overlapping(&bytes);
        pieces
            .map(|(held, by)| Transfer { buffer, bytes: common(held, &bytes), from: by[0], to: 0 })
            .collect()
    }

    /// The bytes that are valid on this rank.
    pub fn valid_here(&self, buffer: BufferId) -> RangeSet<u64> {
        let pieces = self.entries[&buffer].holders.iter();
        pieces.filter(|(_, by)| by.contains(&self.me)).map(|(bytes, _)| bytes.clone()).collect()
    }

    /// Plans a launch, and records the state after it.
    pub fn plan(&mut self, work: Work) -> Arc<Plan> {
        let address = |buffer: &BufferId| (*buffer, Arc::as_ptr(&self.entries[buffer]) as usize);
        let key = (work.key, work.buffers.iter().map(address).collect());
        if let Some((plan, after)) = self.plans.get(&key) {
            self.entries.extend(work.buffers.iter().copied().zip(after.iter().cloned()));
            return plan.clone();
        }
        if self.states.len().max(self.plans.len()) > MAX_REMEMBERED {
            self.plans.clear();
            self.states.clear();
        }
        let before = work
            .buffers
            .iter()
            .map(|&buffer| (buffer, Arc::as_ptr(&self.share(buffer)) as usize))
            .collect();
        let plan = Arc::new(self.make_plan(work));
        let after = work.buffers.iter().map(|&buffer| self.share(buffer)).collect();
        self.plans.insert((work.key, before), (plan.clone(), after));
        plan
    }

    /// Replaces a buffer's state by the one allocation for it.
    fn share(&mut self, buffer: BufferId) -> Arc<Entry> {
        let state =
            self.states.get(&self.entries[&buffer]).unwrap_or(&self.entries[&buffer]).clone();
        self.states.insert(state.clone());
        self.entries.insert(buffer, state.clone());
        state
    }

    fn make_plan(&mut self, work: Work) -> Plan {
        let mut moved = Vec::new();
        let mut buffers = Vec::new();
        for (number, &buffer) in work.buffers.iter().enumerate() {
            let entry = self.entry(buffer);
            let accesses: Vec<_> =
                work.accesses.iter().filter(|access| access.buffer == Some(number)).collect();
            let before = entry.layout;
            entry.layout.revise(entry.bytes, &accesses, work.parallel);
            if entry.layout.component != before.component {
                moved.push(buffer);
            }
            buffers.push((entry.bytes, entry.layout));
        }
        // A flat loop deals its output out as its input is, so that nothing has to move.
        for number in 0..buffers.len() {
            let (bytes, layout) = buffers[number];
            if let Some(&(_, twin)) = buffers
                .iter()
                .find(|other| layout.is_flat() && other.0 == bytes && !other.1.is_flat())
            {
                buffers[number].1 = twin;
                self.entry(work.buffers[number]).layout = twin;
            }
        }

        let Split { axis, parts, touches } = split(work, &buffers, self.ranks);
        let (mut transfers, mut traffic) = (Vec::new(), vec![0; self.ranks]);
        let mut holds = Vec::new();
        for (number, &buffer) in work.buffers.iter().enumerate() {
            let bytes_of = |part: &Range<i64>, wanted: &dyn Fn(&Touch) -> bool| -> RangeSet<u64> {
                let own = touches.iter().filter(|touch| touch.buffer == number && wanted(touch));
                own.filter_map(|touch| touch.bytes_for(part)).collect()
            };
            holds.extend(
                bytes_of(&parts[self.me], &|_| true).into_iter().map(|bytes| (buffer, bytes)),
            );
            let entry = self.entry(buffer);
            let mut missing = Vec::new();
            for (rank, part) in parts.iter().enumerate() {
                for needed in bytes_of(part, &|touch| !(touch.writes && work.overwrites)) {
                    entry.find_missing(buffer, needed, rank, &mut missing);
                }
            }
            for transfer in &missing {
                entry.add_holder(&transfer.bytes, transfer.to);
                traffic[transfer.from] += transfer.bytes.end - transfer.bytes.start;
                traffic[transfer.to] += transfer.bytes.end - transfer.bytes.start;
            }
            let runners: Vec<Rank> =
                (0..parts.len()).filter(|&rank| !parts[rank].is_empty()).collect();
            for &rank in &runners {
                for written in bytes_of(&parts[rank], &|touch| touch.writes) {
                    entry
                        .holders
                        .insert(written, if axis.is_ok() { vec![rank] } else { runners.clone() });
                }
            }
            transfers.extend(missing.into_iter().filter(|t| t.from == self.me || t.to == self.me));
        }

        let part = parts[self.me].clone();
        let busy = transfers.iter().flat_map(|transfer| {
            // What is received must have arrived, and what is sent must not change before it leaves.
            let receives = transfer.to == self.me;
            let waiting = touches.iter().filter(move |t| {
                work.buffers[t.buffer] == transfer.buffer && (receives || t.writes)
            });
            waiting.map(|touch| touch.iterations_in(&transfer.bytes))
        });
        let busy: RangeSet<i64> = busy.filter(|indices| !indices.is_empty()).collect();
        let interior = if part.is_empty() {
            None
        } else {
            busy.gaps(&part).max_by_key(|gap| gap.end - gap.start)
        };
        let interior = interior.unwrap_or(part.start..part.start);
        let counts = axis.is_ok() || parts[..self.me].iter().all(Range::is_empty);
        let most_bytes = traffic.into_iter().max().unwrap_or(0);
        Plan { axis, part, interior, counts, holds, transfers, most_bytes, moved }
    }
}

fn common(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl Entry {
    fn find_missing(
        &self,
        buffer: BufferId,
        needed: Range<u64>,
        to: Rank,
        missing: &mut Vec<Transfer>,
    ) {
        for (held, by) in
            self.holders.overlapping(&needed).filter(|(_, by)| by.binary_search(&to).is_err())
        {
            let from =
                *by.iter().min_by_key(|rank| rank.abs_diff(to)).expect("held bytes have a holder");
            let bytes = common(held, &needed);
            match missing.last_mut() {
                Some(last) if (last.from, last.to, last.bytes.end) == (from, to, bytes.start) => {
                    last.bytes.end = bytes.end
                }
                _ => missing.push(Transfer { buffer, bytes, from, to }),
            }
        }
    }

    fn add_holder(&mut self, bytes: &Range<u64>, rank: Rank) {
        let pieces: Vec<_> = self
            .holders
            .overlapping(bytes)
            .map(|(held, by)| (common(held, bytes), by.clone()))
            .collect();
        for (piece, mut by) in pieces {
            by.insert(by.partition_point(|&other| other < rank), rank);
            self.holders.insert(piece, by);
        }
    }
}
