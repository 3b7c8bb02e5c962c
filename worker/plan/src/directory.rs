//! One rank's view of all buffers, and its plan for each launch.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use halocline_codegen::fold::Fold;
use halocline_codegen::specialise::{IndexBox, around, volume};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::arrange::{arrange, dealing, fold, gathering_loop};
use crate::costs::Topology;
use crate::cropping::Cropping;
use crate::entry::{Entry, Flows, Transfer, transfers};
use crate::families::{Families, Usage};
use crate::found::{Marks, Stretch};
use crate::grid::Grid;
use crate::layout::Layout;
use crate::loans::{self, Lending, Loan, Takers, Tap};
use crate::piece::Piece;
use crate::region::{Block, Region};
use crate::rim::{Awaited, interior};
use crate::split::{Split, Unsplit};
use crate::work::{Work, cover, fills};
use crate::{BufferId, Rank};

/// One rank's share of a launch. Its transfers are those from and to this rank, and two ranks list
/// theirs in the same order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub unsplit: Option<Unsplit>,
    /// The ranks along each axis.
    pub grid: [usize; 3],
    /// The bytes that need memory behind them, once cells have moved.
    pub holds: Vec<(BufferId, Vec<Piece>)>,
    /// First, one after the other, the buffers that are laid out anew.
    pub moves: Vec<Move>,
    /// Then the cells that ranks need of each other.
    pub halos: Vec<Transfer>,
    /// With this, the boxes below are those of the nest that it makes of a flat loop.
    pub fold: Option<Fold>,
    /// Equal, on all ranks, for plans of one launch that would deal it out alike.
    pub dealing: u64,
    /// The iterations, if this rank has any.
    pub part: Option<IndexBox>,
    /// Those that may run while the halos travel, and the rest.
    pub interior: Option<IndexBox>,
    pub rim: Vec<IndexBox>,
    /// Last, the cells that were written away from home.
    pub returns: Vec<Transfer>,
    /// For each tap, if there are several ranks.
    pub takers: Vec<Takers>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub buffer: BufferId,
    /// Each list must end before the next begins.
    pub hops: Vec<Vec<Transfer>>,
    /// Whether the memory behind its old homes is likely to be needed no more.
    pub frees: bool,
}

impl Plan {
    /// That of a rank which has no peers.
    pub fn alone(whole: IndexBox) -> Plan {
        Plan { grid: [1; 3], interior: Some(whole.clone()), part: Some(whole), ..Plan::default() }
    }

    /// The iterations in one of its boxes, as boxes of the launch's own loops.
    pub fn iterations(&self, part: &IndexBox) -> Vec<IndexBox> {
        self.fold.as_ref().map_or_else(|| vec![part.clone()], |fold| fold.stretches(part))
    }

    /// The number of this rank's iterations.
    pub fn cells(&self) -> u64 {
        match (&self.part, &self.fold) {
            (Some(part), Some(fold)) => fold.clip(part).map(|it| volume(&it)).sum(),
            (part, _) => part.as_deref().map_or(0, volume),
        }
    }
}

pub struct Directory {
    me: Rank,
    ranks: usize,
    families: Families,
    spares_memory: bool,
    entries: FxHashMap<BufferId, Arc<Entry>>,
    loans: FxHashMap<BufferId, Vec<Loan>>,
    /// A time loop takes its buffers through the same few states again and again. Equal states are
    /// one allocation, so its address says which it is, and each plan is made once.
    states: FxHashSet<Arc<Entry>>,
    plans: FxHashMap<(u64, Vec<(BufferId, usize)>), Outcome>,
    lone_plans: FxHashMap<u64, Arc<Plan>>,
}

struct Outcome {
    plan: Arc<Plan>,
    /// The state of each of its buffers afterwards.
    after: Vec<Arc<Entry>>,
    /// What it adds to the accounts of families.
    usages: Vec<(usize, Usage)>,
}

const MAX_REMEMBERED: usize = 4096;

impl Directory {
    pub fn new(me: Rank, topology: Topology) -> Directory {
        Directory {
            me,
            ranks: topology.ranks,
            families: Families::new(topology),
            spares_memory: false,
            entries: FxHashMap::default(),
            loans: FxHashMap::default(),
            states: FxHashSet::default(),
            plans: FxHashMap::default(),
            lone_plans: FxHashMap::default(),
        }
    }

    /// A new buffer, laid out like another if one is named.
    pub fn create(&mut self, buffer: BufferId, bytes: u64, like: Option<BufferId>) {
        let layout =
            like.map_or(Layout::flat(bytes, self.ranks), |other| self.entries[&other].layout);
        self.entries.insert(buffer, Arc::new(Entry::new(bytes, layout)));
        self.families.bytes_in_all += bytes;
        // Spares come when arrays have their layouts, and only if there is room for them.
        self.spares_memory |=
            like.is_none() && self.families.topology.spares_memory(self.families.bytes_in_all);
    }

    pub fn remove(&mut self, buffer: BufferId) {
        self.loans.remove(&buffer);
        self.families.bytes_in_all -= self.entries.remove(&buffer).map_or(0, |entry| entry.bytes);
    }

    pub fn bytes(&self, buffer: BufferId) -> u64 {
        self.entries[&buffer].bytes
    }

    /// The stretches of a buffer that an inspector has marked.
    pub fn marked(&self, buffer: BufferId, marks: Marks) -> Vec<Stretch> {
        marks.stretches(self.entries[&buffer].layout.shape(), self.bytes(buffer))
    }

    fn entry(&mut self, buffer: BufferId) -> &mut Entry {
        Arc::make_mut(self.entries.get_mut(&buffer).expect("a buffer is created before it is used"))
    }

    /// Where bytes from the host go: to their homes, or to every rank. Only rank 0 learns of all.
    pub fn upload(
        &mut self,
        buffer: BufferId,
        bytes: Range<u64>,
        everywhere: bool,
    ) -> Vec<(Rank, Piece)> {
        let ranks = if self.me == 0 { 0..self.ranks } else { self.me..self.me + 1 };
        if self.ranks == 1 {
            return vec![(0, Piece::run(bytes))];
        }
        let entry = self.entry(buffer);
        entry.write(&entry.layout.shape().blocks_of(bytes.clone()), bytes.clone());
        if !everywhere {
            return self.homes_of(buffer, bytes);
        }

        entry.everywhere.insert(bytes.clone());
        ranks.map(|rank| (rank, Piece::run(bytes.clone()))).collect()
    }

    /// Where bytes for the host come from. Only rank 0 learns of all. The range is the part of
    /// them that the pieces cover: the rest has never been written.
    pub fn download(
        &self,
        buffer: BufferId,
        bytes: Range<u64>,
    ) -> (Range<u64>, Vec<(Rank, Piece)>) {
        if self.ranks == 1 {
            return (bytes.clone(), vec![(0, Piece::run(bytes))]);
        }
        let written = &self.entries[&buffer].written;
        let [start, end] =
            [written.start, written.end].map(|end| end.clamp(bytes.start, bytes.end));
        (start..end, self.homes_of(buffer, start..end))
    }

    fn homes_of(&self, buffer: BufferId, bytes: Range<u64>) -> Vec<(Rank, Piece)> {
        let layout = &self.entries[&buffer].layout;
        let blocks = layout.shape().blocks_of(bytes);
        let ranks = if self.me == 0 { layout.owners(0, &blocks) } else { vec![self.me] };
        let mut pieces = Vec::new();
        for rank in ranks {
            let own = Region::common(&blocks, layout.home(rank).as_slice());
            pieces.extend(own.blocks().iter().map(|block| (rank, layout.shape().piece(block))));
        }
        pieces
    }

    /// Lends the cells that a pass's taps write. Their buffers must be recalled before any other use.
    pub fn lend(&mut self, taps: &[Tap]) -> Lending {
        let (me, mut lending) = (self.me, Lending::default());
        for buffer in BTreeSet::from_iter(taps.iter().map(|tap| tap.buffer)) {
            let own = Vec::from_iter(taps.iter().filter(|tap| tap.buffer == buffer));
            let mut loans = self.loans.remove(&buffer).unwrap_or_default();
            loans::lend(&mut loans, self.entry(buffer), &own, me, &mut lending);
            self.loans.insert(buffer, loans);
        }
        lending
    }

    /// The transfers that take a buffer's lent cells home.
    pub fn recall(&mut self, buffer: BufferId) -> Vec<Transfer> {
        let (me, loans) = (self.me, self.loans.remove(&buffer).unwrap_or_default());
        loans::recall(&loans, self.entry(buffer), me)
    }

    /// The bytes whose memory this rank must keep if it has `used` these, each of them once.
    pub fn kept(&self, buffer: BufferId, used: &[Piece]) -> Vec<Piece> {
        let entry = &self.entries[&buffer];
        let (shape, mut kept) = (entry.layout.shape(), Region::default());
        kept.extend(entry.everywhere.iter().flat_map(|bytes| shape.blocks_of(bytes.clone())));
        kept.extend(entry.layout.home(self.me));
        kept.extend(shape.blocks_around(used));
        pieces(entry, kept.blocks())
    }

    /// These pieces without those, all of which follow the buffer's layout.
    pub fn without(&self, buffer: BufferId, all: &[Piece], holes: &[Piece]) -> Vec<Piece> {
        let entry = &self.entries[&buffer];
        let shape = entry.layout.shape();
        let mut rest = Region::from_iter(shape.blocks_around(all));
        rest.remove(&shape.blocks_around(holes));
        pieces(entry, rest.blocks())
    }

    /// Whether a rank is to crop those buffers that it can. Once so, it stays so.
    pub fn spares_memory(&self) -> bool {
        self.spares_memory
    }

    /// The narrowest that has this rank's home.
    pub fn cropping(&self, buffer: BufferId) -> Option<Cropping> {
        Cropping::of(&self.entries[&buffer].layout, self.bytes(buffer), self.me)
    }

    /// Plans a launch, and records the state after it.
    ///
    /// One rank may remember a plan that another makes anew, so both ways must leave the families alike.
    pub fn plan(&mut self, work: Work) -> Arc<Plan> {
        if self.ranks == 1 {
            return self.plan_alone(work);
        }
        let address = |buffer: &BufferId| (*buffer, Arc::as_ptr(&self.entries[buffer]) as usize);
        let key = (work.key, work.buffers.iter().map(address).collect());
        let revisions = self.families.revisions;
        let known = self.plans.get(&key);
        let is_noted = known.is_some();
        if let Some(Outcome { plan, after, usages }) = known {
            usages.iter().for_each(|&(family, usage)| self.families.note(family, usage));
            if self.families.revisions == revisions {
                self.entries.extend(work.buffers.iter().copied().zip(after.iter().cloned()));
                return plan.clone();
            }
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
        let (plan, usages) = self.make_plan(work, is_noted);
        let plan = Arc::new(plan);
        let after = work.buffers.iter().map(|&buffer| self.share(buffer)).collect();
        self.plans.insert((work.key, before), Outcome { plan: plan.clone(), after, usages });
        if self.families.revisions != revisions {
            self.plans.clear();
        }
        plan
    }

    /// A lone rank's buffers have no state that a plan depends on.
    fn plan_alone(&mut self, work: Work) -> Arc<Plan> {
        if self.lone_plans.len() > MAX_REMEMBERED {
            self.lone_plans.clear();
        }
        self.lone_plans.entry(work.key).or_insert_with(|| Plan::alone(work.whole()).into()).clone()
    }

    /// Replaces a buffer's state by the one allocation for it.
    fn share(&mut self, buffer: BufferId) -> Arc<Entry> {
        let state =
            self.states.get(&self.entries[&buffer]).unwrap_or(&self.entries[&buffer]).clone();
        self.states.insert(state.clone());
        self.entries.insert(buffer, state.clone());
        state
    }

    fn make_plan(&mut self, work: Work, is_noted: bool) -> (Plan, Vec<(usize, Usage)>) {
        let entries = Vec::from_iter(work.buffers.iter().map(|buffer| &*self.entries[buffer]));
        let (mut layouts, usages) = arrange(work, &entries, &mut self.families, is_noted);
        let only = gathering_loop(work, &layouts);
        let only = only.map(|only| Vec::from_iter((0..work.parallel.len()).map(|it| it == only)));
        let work = Work { parallel: only.as_deref().unwrap_or(work.parallel), ..work };
        let (dealing, fold) = (dealing(work, &layouts), fold(work, &layouts));

        // From here on the launch is the nest, and touches what its inspectors have found.
        let is_found = |access| work.found.iter().any(|found| found.stands_for(access));
        let mut accesses = Vec::from_iter(work.accesses.iter().filter(|it| !is_found(it)).cloned());
        let (mut extents, mut parallel) = (work.extents.to_vec(), work.parallel.to_vec());
        if let Some(fold) = &fold {
            (extents, parallel) = (fold.extents(&extents), fold.repeat(&parallel));
            accesses = accesses.iter().flat_map(|access| fold.accesses(access)).collect();
        }
        accesses.extend(work.found.iter().flat_map(|found| found.accesses(&fold, &extents)));
        let work = Work { extents: &extents, parallel: &parallel, accesses: &accesses, ..work };

        let split = Split::new(work, &layouts, self.ranks);
        // What one rank rewrites stays with it, in case that happens again.
        let is_lone = split.grid == Grid::LONE && split.unsplit != Some(Unsplit::Coarse);
        for (number, layout) in layouts.iter_mut().enumerate().filter(|_| is_lone) {
            let written = work.touched(&writes(work, number), &split.whole, layout.shape());
            let bytes = entries[number].bytes;
            if 2 * Region::common(&written, &layout.shape().blocks_of(0..bytes)).bytes()
                > bytes as i64
            {
                *layout = layout.parked();
            }
        }
        (Plan { fold, dealing, ..self.transfers(work, &layouts, &split) }, usages)
    }

    fn transfers(&mut self, work: Work, layouts: &[Layout], split: &Split) -> Plan {
        let (me, ranks) = (self.me, self.ranks);
        let mut plan = Plan {
            unsplit: split.unsplit.clone(),
            grid: split.grid.counts,
            part: split.part(me),
            takers: work.taps.iter().map(|tap| split.takers(tap)).collect(),
            ..Plan::default()
        };
        let mut awaited = Vec::new();
        for (number, (&buffer, layout)) in work.buffers.iter().zip(layouts).enumerate() {
            let (all, writes): (Vec<_>, _) =
                (work.accesses_to(number).collect(), writes(work, number));
            let entry = self.entry(buffer);
            if work.spares.contains(&number) {
                entry.written = 0..0;
            }
            let frees = !entry.layout.is_parked() && !layout.is_parked();
            let (filling, needs): (Vec<_>, Vec<_>) =
                all.iter().partition(|&&at| fills(&work.accesses[at], layout.shape()));
            let dead = || {
                let touched = |accesses| work.touched(accesses, &split.whole, layout.shape());
                let mut dead = Region::from_iter(touched(&filling));
                dead.remove(&touched(&needs));
                dead
            };
            let hops = entry.lay_out(buffer, me, ranks, *layout, dead);
            plan.moves.extend((!hops.is_empty()).then_some(Move { buffer, hops, frees }));

            let mut halos = entry.strays(me, work, &needs, split);
            entry.fetch(&mut halos);
            plan.halos.extend(transfers(buffer, layout, &halos));
            let received =
                halos.iter().filter(|flow| flow.0.1 == me).flat_map(|flow| flow.1.blocks());
            awaited.push(Awaited {
                blocks: received.copied().collect(),
                accesses: all.clone(),
                shape: layout.shape(),
            });

            let stays_zero = work.only_clears && entry.written.is_empty();
            if !writes.is_empty() && !stays_zero {
                let written = work.touched(&writes, &split.whole, layout.shape());
                let hulls = pieces(entry, &written).into_iter().map(|piece| piece.hull());
                let hull = hulls.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
                entry.write(&written, hull.unwrap_or_default());
                // A rank has the values of all that it writes, but only its own go to their homes.
                entry.fetch(&mut entry.strays(me, work, &writes, split));
                let strays = entry.strays(me, work, &writes, &split.without_margins()).into_iter();
                let returns: Flows =
                    strays.map(|((home, writer), region)| ((writer, home), region)).collect();
                plan.returns.extend(transfers(buffer, layout, &returns));
            }

            let touched = plan.part.as_ref().map(|part| work.touched(&all, part, layout.shape()));
            let mut touched = touched.unwrap_or_default();
            for access in work.idle_loads.iter().filter(|access| access.buffer == Some(number)) {
                plan.part.iter().for_each(|part| {
                    cover(access, part.iter().cloned(), layout.shape(), &mut touched)
                });
            }
            let travelling = plan.halos.iter().chain(&plan.returns);
            let travelling = travelling.filter(|transfer| transfer.buffer == buffer);
            let mut holds = pieces(entry, &touched);
            holds.extend(travelling.map(|transfer| transfer.piece));
            plan.holds.push((buffer, holds));
        }

        plan.interior = plan.part.clone().and_then(|part| interior(work, split, part, &awaited));
        plan.rim =
            plan.part.clone().map_or(Vec::new(), |part| around(part, plan.interior.as_ref()));
        plan
    }
}

fn writes(work: Work, buffer: usize) -> Vec<usize> {
    work.accesses_to(buffer).filter(|&at| work.accesses[at].writes).collect()
}

/// The parts of these blocks that lie in the buffer.
fn pieces(entry: &Entry, blocks: &[Block]) -> Vec<Piece> {
    let shape = entry.layout.shape();
    let whole = shape.blocks_of(0..entry.bytes);
    let inside = blocks.iter().flat_map(|a| whole.iter().filter_map(|b| a.common(b)));
    inside.map(|block| shape.piece(&block)).collect()
}
