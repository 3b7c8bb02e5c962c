//! Finds the scratch arrays of a group: what it writes that is overwritten before anything reads it.

use std::ops::Range;

use super::{Graph, Group, Node, SMALL};
use crate::access::{Access, covers, fills_cell_of, would_overlap};
use crate::fuse::MAX_LAUNCHES;
use crate::specialise::volume;

/// An access is taken apart along an axis of at most this length, such as one over components.
const MAX_SLICES: i64 = 32;

/// What becomes of the values that one launch writes to one buffer.
#[derive(Clone, Copy)]
struct Fate {
    buffer: usize,
    /// The last launch that may read one of them, and the launch by which all are overwritten.
    last_read: usize,
    overwritten: Option<usize>,
}

pub struct Liveness<'a> {
    graph: &'a Graph,
    /// For each launch from `first` on.
    fates: Vec<Vec<Fate>>,
    first: usize,
    /// By buffer: each of the launches that name it, and the next from there on that fills much of it
    /// before anything reads those cells.
    fillers: Vec<Vec<(usize, Option<usize>)>>,
}

impl Liveness<'_> {
    /// For groups within these launches.
    pub fn of(graph: &Graph, launches: Range<usize>) -> Liveness<'_> {
        let of = |at: usize| graph.nodes[at].writes().map(|it| fate(graph, at, it)).collect();
        let fillers = (0..graph.sizes.len()).map(|buffer| fillers(graph, buffer)).collect();
        Liveness { graph, first: launches.start, fates: launches.map(of).collect(), fillers }
    }

    /// These launches as a group that has no ways yet. One that `may_expect` counts on the launches
    /// that are only expected, where that spares it a store and can be undone.
    pub fn group(&self, launches: Range<usize>, may_expect: bool) -> Group {
        let fates = self.fates[launches.start - self.first..launches.end - self.first].concat();
        let mut written = Vec::from_iter(fates.iter().map(|fate| fate.buffer));
        written.sort();
        written.dedup();
        let unread = |horizon: usize| {
            let is_dead = |fate: &Fate| {
                fate.last_read < launches.end && fate.overwritten.is_some_and(|at| at < horizon)
            };
            let all_dead = |&it: &usize| fates.iter().filter(|fate| fate.buffer == it).all(is_dead);
            Vec::from_iter(written.iter().copied().filter(all_dead))
        };
        let (proven, mut expected) = (unread(self.graph.issued), unread(usize::MAX));
        // Leaving out a wall is not worth a replay.
        let nodes = &self.graph.nodes[launches.clone()];
        let largest = nodes.iter().map(Node::cells).max().unwrap_or(0);
        let writers = || nodes.iter().filter(|node| node.cells() * SMALL >= largest);
        expected.retain(|it| {
            proven.contains(it) || writers().any(|node| node.writes().any(|own| own == *it))
        });
        let is_spared = |buffer: &usize| written.contains(buffer) && !expected.contains(buffer);
        let is_provisional = may_expect && proven != expected && {
            let later = self.graph.nodes[launches.end..self.graph.due].iter();
            let mut changed = later.flat_map(|node| node.writes()).filter(|it| !is_spared(it));
            changed.all(|buffer| self.can_be_replayed(&launches, buffer))
        };
        let unstored = if is_provisional { expected.clone() } else { proven };
        let filler = |&buffer: &usize| {
            let later = self.fillers[buffer].partition_point(|it| it.0 < launches.end);
            Some((buffer, self.fillers[buffer].get(later)?.1?))
        };
        let stored = written.iter().filter(|it| !unstored.contains(it));
        let mostly_dead = stored.filter_map(filler).collect();
        Group { launches, ways: Vec::new(), unstored, is_provisional, mostly_dead, obstacle: None }
    }

    /// Whether the launches after a group leave alone the cells of a buffer that a replay from the
    /// group's start would read before it has written them itself.
    fn can_be_replayed(&self, group: &Range<usize>, buffer: usize) -> bool {
        let accesses = self.graph.nodes[group.start..self.graph.due].iter();
        let Some(accesses) = accesses.map(|it| it.accesses(buffer)).collect::<Option<Vec<_>>>()
        else {
            return false;
        };
        let writes =
            |launches: Range<usize>| accesses[launches].iter().flatten().filter(|it| it.writes);
        accesses.iter().enumerate().all(|(at, own)| {
            own.iter().filter(|it| !it.writes).flat_map(|read| slices(read)).all(|read| {
                writes(0..at).any(|write| covers(write, &read))
                    || !writes(group.len()..accesses.len()).any(|write| would_overlap(write, &read))
            })
        })
    }
}

fn fate(graph: &Graph, writer: usize, buffer: usize) -> Fate {
    let live = Fate { buffer, last_read: usize::MAX, overwritten: None };
    let Some(own) = graph.nodes[writer].accesses(buffer) else { return live };
    let mut left = Vec::from_iter(own.into_iter().filter(|it| it.writes).flat_map(slices));
    let (mut last_read, mut newer) = (writer, Vec::<&Access>::new());
    for (at, node) in graph.nodes.iter().enumerate().skip(writer + 1) {
        let Some(accesses) = node.accesses(buffer) else { return live };
        let reads = reads_of_older_values(&accesses);
        // Kernels that share a scratch array may each use a part of another shape.
        let is_newer = |read: &Access| newer.iter().any(|write| covers(write, read));
        let mut reads = reads.filter(|read| left.iter().any(|cells| would_overlap(cells, read)));
        if reads.any(|read| !slices(read).iter().all(is_newer)) {
            last_read = at;
        }
        if accesses.iter().any(|access| access.writes) {
            newer = accesses.iter().copied().filter(|access| access.writes).collect();
        }
        // No group is long enough to hold both the writer and this reader.
        if last_read >= writer + MAX_LAUNCHES {
            return live;
        }
        left.retain(|cells| !accesses.iter().any(|write| write.writes && covers(write, cells)));
        if left.is_empty() {
            return Fate { buffer, last_read, overwritten: Some(at) };
        }
    }
    Fate { buffer, last_read, overwritten: graph.freed.contains(&buffer).then_some(writer) }
}

fn reads_of_older_values<'a>(accesses: &[&'a Access]) -> impl Iterator<Item = &'a Access> {
    accesses.iter().enumerate().filter_map(|(number, &access)| {
        let is_own = accesses[..number].iter().any(|write| fills_cell_of(write, access));
        (access.atomic || !access.writes && !is_own).then_some(access)
    })
}

/// Among the launches that the host has issued.
fn fillers(graph: &Graph, buffer: usize) -> Vec<(usize, Option<usize>)> {
    let (mut fillers, mut next) = (Vec::new(), None::<(usize, Vec<&Access>)>);
    let nodes = graph.nodes[..graph.issued].iter().enumerate().rev();
    for (at, node) in nodes.filter(|it| it.1.buffers.contains(&buffer)) {
        next = node.accesses(buffer).and_then(|accesses| {
            let writes = Vec::from_iter(accesses.iter().copied().filter(|it| it.writes));
            let bytes = |it: &&Access| volume(&it.within).saturating_mul(it.ty.bytes().into());
            let filled =
                writes.iter().filter(|it| it.certain).map(bytes).fold(0, u64::saturating_add);
            let (writer, writes) =
                if filled > graph.sizes[buffer] / 2 { (at, writes) } else { next.take()? };
            let mut reads = reads_of_older_values(&accesses);
            let is_read = reads.any(|read| writes.iter().any(|write| would_overlap(write, read)));
            (!is_read).then_some((writer, writes))
        });
        fillers.push((at, next.as_ref().map(|it| it.0)));
    }
    fillers.reverse();
    fillers
}

/// One launch may write all components in a loop, and another each in a statement of its own.
fn slices(access: &Access) -> Vec<Access> {
    let length = |axis: usize| access.within[axis].end - access.within[axis].start;
    let axes = (0..access.strides.len()).filter(|&axis| (2..=MAX_SLICES).contains(&length(axis)));
    let Some(axis) = axes.min_by_key(|&axis| length(axis)) else { return vec![access.clone()] };
    let slice = |index: i64| {
        let mut slice = access.clone();
        slice.within[axis] = index..index + 1;
        slice
    };
    access.within[axis].clone().map(slice).collect()
}
