//! Cuts a graph of waiting launches into groups, each of which runs as one kernel.
//!
//! A group is a run of consecutive launches. It becomes a pipeline of tiles ([`crate::fuse`]), one
//! loop nest ([`joined::merged`]), or a chain of small launches in one block ([`joined::chained`]).
//! A launch that suits none of these is a group of one. Of all the ways to cut, [`cuts`]
//! takes the one that the cost model says saves the most time.
//!
//! It touches no device, file or clock: equal graphs give equal plans.

mod cuts;
mod graph;
mod joined;
mod liveness;
mod subject;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use graph::{Graph, Known, Node, UNTOUCHED};
pub use joined::specialise_joined;
pub use subject::{Subject, Way};

use crate::Machine;
use crate::fuse::{MAX_LAUNCHES, Obstacle};
use cuts::Offer;
use liveness::Liveness;
use subject::{Assessment, Kind};

/// A launch with fewer cells than the largest of its group by this factor is a wall or a source.
const SMALL: u64 = 16;
/// Over no more cells than this, a chain is faster than any pipeline.
const TINY: u64 = 5000;
/// One more launch seldom mends a group that cannot be a pipeline, and two more never do.
const MAX_FAILURES: usize = 2;

/// Longer groups are slow to assess, and one time step more or less makes little difference to them.
const DEPTHS: [u32; 9] = [1, 2, 3, 4, 6, 8, 10, 12, 16];
/// From this depth on, the same holds for part of a step.
const WHOLE_STEPS: u32 = 3;

/// A wide launch reads so many cells of one array, over a grid that no cache holds.
const WIDE: usize = 19;
const WIDE_CELLS: u64 = 1 << 20;

/// On a grid with fewer cells, little pays.
pub const SMALL_GRID: u64 = 1 << 19;

/// What a plan is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub machine: Machine,
    pub ranks: usize,
    /// Whether they may crop their buffers.
    pub may_crop: bool,
    /// Whether a group may hold several time steps.
    pub spans_steps: bool,
    /// Whether launches on a small grid are to be fused even where that does not pay, as for a test.
    pub insists: bool,
    /// The most ways of running one group that are to be timed.
    pub ways: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// In order, they hold all the launches that are due.
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub launches: Range<usize>,
    /// The likeliest first. With none, it is one launch, which runs as it is.
    pub ways: Vec<Way>,
    /// Buffers that it writes and need not store, since that is overwritten before it is read.
    pub unstored: Vec<usize>,
    /// Whether some of those are overwritten only by launches that are expected. It then changes
    /// none of its inputs, and running it and the later groups again would give every value.
    pub is_provisional: bool,
    /// Other buffers that it writes, each with a later launch that overwrites most of that unread.
    pub mostly_dead: Vec<(usize, usize)>,
    /// Why a group of one is not larger.
    pub obstacle: Option<Obstacle>,
}

impl Group {
    fn alone(launch: usize, obstacle: Option<Obstacle>) -> Group {
        let (ways, unstored, mostly_dead) = Default::default();
        Group {
            launches: launch..launch + 1,
            ways,
            unstored,
            is_provisional: false,
            mostly_dead,
            obstacle,
        }
    }
}

type Verdict = Arc<OnceLock<Result<Assessment, Obstacle>>>;

/// It remembers what it has found of each run of launches, since the next graph has most of them too.
pub struct Partitioner {
    target: Target,
    verdicts: Mutex<FxHashMap<(Subject, Kind), Verdict>>,
}

impl Partitioner {
    pub fn new(target: Target) -> Partitioner {
        Partitioner { target, verdicts: Mutex::default() }
    }

    pub fn partition(&self, graph: &Graph) -> Plan {
        let liveness = Liveness::of(graph, 0..graph.due);
        let starts = (0..graph.due).into_par_iter();
        let (offers, obstacles): (Vec<_>, Vec<_>) =
            starts.map(|start| self.offers(graph, &liveness, start)).unzip();

        let mut chosen = cuts::choose(&offers).into_iter().map(|offer| &offer.group).peekable();
        let (mut plan, mut start) = (Plan::default(), 0);
        while start < graph.due {
            let alone = || Group::alone(start, Some(graph.why_alone(start, &obstacles)));
            let group =
                chosen.next_if(|it| it.launches.start == start).cloned().unwrap_or_else(alone);
            start = group.launches.end;
            plan.groups.push(group);
        }
        plan
    }

    /// The groups that could begin with this launch, and what stops it from joining the next.
    fn offers(
        &self,
        graph: &Graph,
        liveness: &Liveness,
        start: usize,
    ) -> (Vec<Offer>, Option<Obstacle>) {
        let (mut offers, mut obstacle) = (Vec::new(), None);
        let (mut may_merge, mut may_chain, mut failures) = (true, self.target.ranks == 1, 0);
        let cells = |at: usize| graph.nodes[at].cells();
        let joins = |&last: &usize| graph.nodes[last].obstacle().is_none();
        let lasts = (start..graph.due.min(start + MAX_LAUNCHES)).take_while(joins);
        let shortest = if self.is_wide(&graph.nodes[start]) { 1 } else { 2 };
        for launches in lasts.skip(shortest - 1).map(|last| start..last + 1) {
            let is_over = !may_merge && !may_chain && failures >= MAX_FAILURES;
            let steps = graph.steps_in(launches.clone());
            if is_over || (!self.target.spans_steps && steps > 1) {
                break;
            }
            let mut offer_as = |kind: Kind, mut group: Group| {
                let subject = graph.subject(&group, self.target).0;
                let (code, Assessment { ways, gain }) = self.assess(subject, kind)?;
                group.ways = ways;
                let insists =
                    self.target.insists && launches.clone().all(|at| cells(at) < SMALL_GRID);
                offers.push(Offer { group, gain: gain.max(insists.into()), code });
                Ok::<(), Obstacle>(())
            };
            let mut offer = |kind: Kind| {
                let mut group = liveness.group(launches.clone(), kind == Kind::Tiles);
                group.mostly_dead.retain(|_| kind == Kind::Tiles);
                // Leaving an array out may save less than writing the others in place does.
                let certain = group.is_provisional.then(|| liveness.group(launches.clone(), false));
                let outcome = offer_as(kind, group);
                certain.map_or(outcome.clone(), |group| offer_as(kind, group).or(outcome))
            };
            if launches.len() == 1 {
                obstacle = offer(Kind::Tiles).err();
                continue;
            }
            may_chain = may_chain && offer(Kind::Chained).is_ok();
            may_merge = may_merge && offer(Kind::Merged).is_ok();
            // A cut between two walls would multiply the pipelines to look at, for no gain.
            let largest = launches.clone().map(cells).max().unwrap_or(0);
            let is_small = |at: usize| at < graph.due && cells(at) * SMALL < largest;
            let splits_walls = |at: usize| at > 0 && is_small(at - 1) && is_small(at);
            let is_clean =
                !splits_walls(launches.end) && (!splits_walls(start) || launches.len() < 4);
            let (last, earlier) = graph.nodes[launches.clone()].split_last().expect("it has two");
            let is_linked = earlier.iter().any(|node| node.shares_a_buffer_with(last));
            let is_tiny = may_chain && largest <= TINY;
            let has_a_depth = DEPTHS.contains(&steps)
                && (steps < WHOLE_STEPS || !graph.ends_within_a_step(launches.clone()));
            let is_worth_a_look = is_clean && is_linked && has_a_depth;
            if !may_merge && !is_tiny && failures < MAX_FAILURES && is_worth_a_look {
                let failure = offer(Kind::Tiles).err();
                failures = if failure.is_some() { failures + 1 } else { 0 };
                obstacle = obstacle.or(failure.filter(|_| launches.len() == 2));
            }
        }
        (offers, obstacle)
    }

    /// Whether a launch reads so many neighbours that tiles may beat the cache even for it alone.
    fn is_wide(&self, node: &Node) -> bool {
        let Some(kernel) = node.known().map(|it| &it.specialised) else { return false };
        let mut reads =
            Vec::from_iter(kernel.accesses.iter().filter(|it| !it.writes).map(|it| it.buffer));
        reads.sort();
        let widest = reads.chunk_by(PartialEq::eq).map(<[_]>::len).max().unwrap_or(0);
        let is_gpu = matches!(self.target.machine, Machine::Gpu { .. });
        is_gpu && kernel.extents.len() == 3 && widest >= WIDE && kernel.cells() >= WIDE_CELLS
    }

    /// With a number that only equal subjects of this kind share.
    fn assess(&self, subject: Subject, kind: Kind) -> Result<(usize, Assessment), Obstacle> {
        let key = (subject, kind);
        let verdicts = || self.verdicts.lock().expect("no holder panics");
        let verdict = verdicts().entry(key.clone()).or_default().clone();
        let assessment = verdict.get_or_init(|| key.0.assess(kind, self.target)).clone()?;
        Ok((Arc::as_ptr(&verdict).addr(), assessment))
    }
}

impl Plan {
    /// Whether the launches that the host has issued in `graph` overwrite, before they read it, all
    /// that the provisional groups have not stored. `graph` is the plan's own, with those added.
    pub fn is_borne_out_by(&self, graph: &Graph) -> bool {
        self.groups.iter().filter(|group| group.is_provisional).all(|group| {
            let liveness = Liveness::of(graph, group.launches.clone());
            let proven = liveness.group(group.launches.clone(), false).unstored;
            group.unstored.iter().all(|buffer| proven.contains(buffer))
        })
    }

    /// A line for each group.
    pub fn display<'a>(&'a self, graph: &'a Graph) -> impl fmt::Display + 'a {
        let line = |group: &Group| {
            let lines = graph.nodes[group.launches.clone()].iter().map(|it| it.at.line.to_string());
            let mut text = format!("[{}]", Vec::from_iter(lines).join(" "));
            text += match group.ways.first() {
                None => " alone",
                Some(Way::Tiles(_)) => " tiles",
                Some(Way::Merged(_)) => " merged",
                Some(Way::Chained) => " chained",
            };
            if !group.unstored.is_empty() {
                let how = if group.is_provisional { "for now" } else { "ever" };
                text += &format!(", buffers {:?} not stored {how}", group.unstored);
            }
            if !group.mostly_dead.is_empty() {
                let buffers = Vec::from_iter(group.mostly_dead.iter().map(|it| it.0));
                text += &format!(", buffers {buffers:?} stored only at the edges");
            }
            text + "\n"
        };
        String::from_iter(self.groups.iter().map(line))
    }
}
