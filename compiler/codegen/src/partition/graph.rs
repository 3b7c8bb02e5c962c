//! Launches that wait, with the buffers that link them.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use halocline_ir::Span;

use super::{Group, Subject, Target};
use crate::access::Access;
use crate::fuse::Obstacle;
use crate::specialise::Specialised;

/// The number of a buffer that a launch names and does not use.
pub const UNTOUCHED: usize = usize::MAX;

/// A launch's code, which is compared by its digest.
#[derive(Clone, Debug)]
pub struct Known {
    pub digest: u128,
    pub specialised: Arc<Specialised>,
    /// Whether all its axes may run in any order.
    pub is_parallel: bool,
}

impl PartialEq for Known {
    fn eq(&self, other: &Known) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Known {}

impl Hash for Known {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

/// One launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub at: Span,
    /// Or else why nothing is known of the cells that it uses. It may then read all of its buffers.
    pub code: Result<Known, &'static str>,
    /// For each of the launch's buffers, its number in the graph, and whether the launch writes it.
    pub buffers: Vec<usize>,
    pub written: Vec<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Graph {
    /// In the program's order. The first `due` are to be run now, the host has issued the first
    /// `issued`, and the others are only expected.
    pub nodes: Vec<Node>,
    pub due: usize,
    pub issued: usize,
    /// The bytes of each buffer.
    pub sizes: Vec<u64>,
    /// Buffers that the host has freed after the launches that it has issued.
    pub freed: Vec<usize>,
}

impl Node {
    pub fn known(&self) -> Option<&Known> {
        self.code.as_ref().ok()
    }

    /// Its iterations, if they are known.
    pub(super) fn cells(&self) -> u64 {
        self.known().map_or(0, |known| known.specialised.cells())
    }

    /// What keeps it out of every group.
    pub(super) fn obstacle(&self) -> Option<Obstacle> {
        let reason = match &self.code {
            Err(reason) => reason,
            Ok(known) if !known.is_parallel => "this loop has to run in order",
            Ok(_) => return None,
        };
        Some(Obstacle::new(&self.at, reason))
    }

    pub(super) fn shares_a_buffer_with(&self, other: &Node) -> bool {
        self.buffers.iter().any(|buffer| *buffer != UNTOUCHED && other.buffers.contains(buffer))
    }

    pub(super) fn writes(&self) -> impl Iterator<Item = usize> {
        self.buffers.iter().zip(&self.written).filter(|it| *it.1).map(|it| *it.0)
    }

    /// Those to a buffer of the graph. `None` if it uses the buffer in a way that is not known.
    pub(super) fn accesses(&self, buffer: usize) -> Option<Vec<&Access>> {
        let Some(own) = self.buffers.iter().position(|&it| it == buffer) else {
            return Some(Vec::new());
        };
        let accesses = self.known()?.specialised.accesses.iter();
        Some(accesses.filter(|access| access.buffer == Some(own)).collect())
    }

    fn renumbered(&self, mut number: impl FnMut(usize) -> usize) -> Node {
        let buffers = self.buffers.iter().map(|&it| if it == UNTOUCHED { it } else { number(it) });
        Node { buffers: buffers.collect(), ..self.clone() }
    }
}

impl Graph {
    /// This graph, and after it the launches of `next`, as issued or as only expected. `shared` has
    /// the number here of each of its buffers that this one has too.
    pub fn followed_by(&self, next: &Graph, shared: &[Option<usize>], is_issued: bool) -> Graph {
        let number = |buffer: usize| shared[buffer].unwrap_or(self.sizes.len() + buffer);
        let mut graph = self.clone();
        graph.nodes.extend(next.nodes.iter().map(|node| node.renumbered(number)));
        graph.sizes.extend(&next.sizes);
        if is_issued {
            graph.issued = graph.nodes.len();
            graph.freed.extend(next.freed.iter().map(|&buffer| number(buffer)));
        }
        graph
    }

    /// A group on its own, and the number here of each of its buffers.
    pub fn subject(&self, group: &Group, target: Target) -> (Subject, Vec<usize>) {
        let mut buffers: Vec<usize> = Vec::new();
        let mut number = |buffer: usize| {
            buffers.iter().position(|&known| known == buffer).unwrap_or_else(|| {
                buffers.push(buffer);
                buffers.len() - 1
            })
        };
        let nodes = self.nodes[group.launches.clone()].iter();
        let nodes = nodes.map(|node| node.renumbered(&mut number)).collect();
        let mut unstored = Vec::from_iter(group.unstored.iter().map(|&buffer| number(buffer)));
        unstored.sort();
        let mut dead = Vec::new();
        for &(buffer, writer) in &group.mostly_dead {
            let (writes, buffer) = (self.nodes[writer].accesses(buffer), Some(number(buffer)));
            let nameless =
                |it: &Access| Access { buffer, param: None, at: Span::default(), ..it.clone() };
            dead.extend(writes.into_iter().flatten().filter(|it| it.writes).map(nameless));
        }
        let sizes = buffers.iter().map(|&buffer| self.sizes[buffer]).collect();
        let in_place = !group.is_provisional;
        let Target { ranks, may_crop, .. } = target;
        (Subject { nodes, sizes, unstored, dead, ranks, may_crop, in_place }, buffers)
    }

    /// The time steps in some launches: how often the largest comes again to work on new values.
    pub fn steps_in(&self, launches: Range<usize>) -> u32 {
        let nodes = &self.nodes[launches];
        let Some(largest) = nodes.iter().rev().max_by_key(|node| node.cells()) else { return 0 };
        let (mut steps, mut fresh) = (0, Vec::new());
        for node in nodes {
            let reads_fresh = || {
                let mut accesses = fresh.iter().filter_map(|&it| node.accesses(it)).flatten();
                accesses.any(|access| !access.writes)
            };
            if node.code == largest.code && (steps == 0 || reads_fresh()) {
                steps += 1;
                fresh.clear();
            }
            fresh.extend(node.writes());
        }
        steps
    }

    /// Whether some launches stop part of the way through a step that they have taken before.
    pub(super) fn ends_within_a_step(&self, launches: Range<usize>) -> bool {
        let Some(next) = self.nodes[..self.due].get(launches.end) else { return false };
        let nodes = &self.nodes[launches];
        let times = |node: &Node| nodes.iter().filter(|it| it.code == node.code).count();
        let first = nodes.iter().find(|node| times(node) > 1);
        times(next) > 1 && first.is_some_and(|first| first.code != next.code)
    }

    /// `obstacles` has what stops each launch from making a pipeline with the next.
    pub(super) fn why_alone(&self, at: usize, obstacles: &[Option<Obstacle>]) -> Obstacle {
        let node = &self.nodes[at];
        let before = at.checked_sub(1).and_then(|before| obstacles[before].clone());
        let reason = match self.due {
            1 => "the host needs a result, or an array, both before and after it",
            _ => "no launch beside it has enough in common with it",
        };
        let found = node.obstacle().or_else(|| obstacles[at].clone()).or(before);
        found.unwrap_or_else(|| Obstacle::new(&node.at, reason))
    }
}
