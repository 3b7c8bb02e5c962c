//! One rank's view of all buffers, and its plan for each launch.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use halocline_codegen::specialise::{IndexBox, volume};
use rangemap::RangeSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::entry::{Entry, Flows, Transfer, transfers};
use crate::grid::{Grid, Partitions, Topology};
use crate::layout::Layout;
use crate::piece::Piece;
use crate::region::{Block, Region};
use crate::split::{Split, Unsplit, grain};
use crate::work::Work;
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
    /// First, one list after the other, the cells of buffers that are laid out anew.
    pub moves: Vec<Vec<Transfer>>,
    /// Then the cells that ranks need of each other.
    pub halos: Vec<Transfer>,
    /// The iterations, if this rank has any.
    pub part: Option<IndexBox>,
    /// Those that may run while the halos travel, and the rest.
    pub interior: Option<IndexBox>,
    pub rim: Vec<IndexBox>,
    /// Last, the cells that were written away from home.
    pub returns: Vec<Transfer>,
    /// Buffers for which memory may be held that is no longer needed.
    pub moved: Vec<BufferId>,
}

pub struct Directory {
    me: Rank,
    ranks: usize,
    partitions: Partitions,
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
    pub fn new(me: Rank, topology: Topology) -> Directory {
        Directory {
            me,
            ranks: topology.ranks,
            partitions: Partitions::new(topology),
            entries: FxHashMap::default(),
            states: FxHashSet::default(),
            plans: FxHashMap::default(),
        }
    }

    /// A new buffer, laid out like another if one is named.
    pub fn create(&mut self, buffer: BufferId, bytes: u64, like: Option<BufferId>) {
        let layout =
            like.map_or(Layout::flat(bytes, self.ranks), |other| self.entries[&other].layout);
        self.entries.insert(buffer, Arc::new(Entry::new(bytes, layout)));
        self.partitions.bytes_in_all += bytes;
    }

    pub fn remove(&mut self, buffer: BufferId) {
        self.partitions.bytes_in_all -= self.entries.remove(&buffer).map_or(0, |entry| entry.bytes);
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
        entry.write(&entry.layout.shape.blocks_of(bytes.clone()), bytes.clone());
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
        let blocks = layout.shape.blocks_of(bytes);
        let ranks = if self.me == 0 { layout.owners(0, &blocks) } else { vec![self.me] };
        let mut pieces = Vec::new();
        for rank in ranks {
            let own = Region::common(&blocks, layout.home(rank).as_slice());
            pieces.extend(own.blocks().iter().map(|block| (rank, layout.shape.piece(block))));
        }
        pieces
    }

    /// The bytes whose memory this rank must keep.
    pub fn kept(&self, buffer: BufferId) -> RangeSet<u64> {
        let entry = &self.entries[&buffer];
        let mut kept = entry.everywhere.clone();
        let home = pieces(entry, entry.layout.home(self.me).as_slice());
        kept.extend(home.iter().flat_map(Piece::stretches));
        kept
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

    /// The layout that each of the work's buffers should have, and the split that goes with them.
    fn arrange(&mut self, work: Work) -> (Vec<Layout>, Split) {
        let mut layouts = Vec::new();
        for (number, buffer) in work.buffers.iter().enumerate() {
            let Entry { bytes, layout, .. } = *self.entries[buffer];
            let accesses: Vec<_> =
                work.accesses.iter().filter(|access| access.buffer == Some(number)).collect();
            layouts.push(layout.revised(bytes, &accesses, work.parallel, &mut self.partitions));
        }
        // A flat loop deals its output out as its input is, so that nothing has to move.
        let bytes = |number: usize| self.entries[&work.buffers[number]].bytes;
        for number in 0..layouts.len() {
            let is_twin =
                |&other: &usize| bytes(other) == bytes(number) && !layouts[other].is_flat();
            if let Some(twin) =
                (0..layouts.len()).find(is_twin).filter(|_| layouts[number].is_flat())
            {
                layouts[number] = layouts[twin];
            }
        }
        let split = Split::new(work, &layouts, self.ranks);
        if split.wants_slabs && self.partitions.keep_to_slabs() {
            self.plans.clear();
            return self.arrange(work);
        }
        // What one rank rewrites stays with it, in case that happens again.
        for (number, layout) in layouts.iter_mut().enumerate().filter(|_| split.grid == Grid::LONE)
        {
            let written = work.touched(&writes(work, number), &split.whole, &layout.shape);
            let entry = &self.entries[&work.buffers[number]];
            if 2 * Region::common(&written, &layout.shape.blocks_of(0..entry.bytes)).bytes()
                > entry.bytes as i64
            {
                *layout = layout.lone();
            }
        }
        (layouts, split)
    }

    fn make_plan(&mut self, work: Work) -> Plan {
        if self.ranks == 1 {
            let part = Some(work.extents.iter().map(|&extent| 0..extent).collect());
            return Plan { grid: [1; 3], interior: part.clone(), part, ..Plan::default() };
        }
        let (me, ranks, (layouts, split)) = (self.me, self.ranks, self.arrange(work));
        let mut plan = Plan {
            unsplit: split.unsplit.clone(),
            grid: split.grid.0,
            part: split.part(me),
            ..Plan::default()
        };
        let mut busy = Vec::new();
        for (number, (&buffer, layout)) in work.buffers.iter().zip(&layouts).enumerate() {
            let (all, writes): (Vec<_>, _) =
                (work.accesses_to(number).collect(), writes(work, number));
            let entry = self.entry(buffer);
            if work.is_pass() && !writes.is_empty() {
                entry.written = 0..0;
            }
            let grids = [entry.layout.grid(), layout.grid()];
            if !entry.layout.has_homes_of(layout) && !grids.contains(&Grid::LONE) {
                plan.moved.push(buffer);
            }
            for (hop, transfers) in
                entry.lay_out(buffer, me, ranks, *layout).into_iter().enumerate()
            {
                plan.moves.resize(plan.moves.len().max(hop + 1), Vec::new());
                plan.moves[hop].extend(transfers);
            }

            let mut halos = entry.strays(me, work, &all, &split);
            entry.fetch(&mut halos);
            plan.halos.extend(transfers(buffer, layout, &halos));
            // What is received must have arrived, and what is sent must not change before it leaves.
            for (&(_, to), region) in &halos {
                let waiting = if to == me { &all } else { &writes };
                busy.extend(region.blocks().iter().map(|&block| (block, waiting.clone(), layout)));
            }

            if !writes.is_empty() {
                let written = work.touched(&writes, &split.whole, &layout.shape);
                let hulls = pieces(entry, &written).into_iter().map(|piece| piece.hull());
                let hull = hulls.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
                entry.write(&written, hull.unwrap_or_default());
                // A rank has the values of all that it writes, but only its own go to their homes.
                entry.fetch(&mut entry.strays(me, work, &writes, &split));
                let strays = entry.strays(me, work, &writes, &split.without_margins()).into_iter();
                let returns: Flows =
                    strays.map(|((home, writer), region)| ((writer, home), region)).collect();
                plan.returns.extend(transfers(buffer, layout, &returns));
            }

            let touched = plan.part.as_ref().map(|part| work.touched(&all, part, &layout.shape));
            let travelling = plan.halos.iter().chain(&plan.returns);
            let travelling = travelling.filter(|transfer| transfer.buffer == buffer);
            let mut holds = pieces(entry, &touched.unwrap_or_default());
            holds.extend(travelling.map(|transfer| transfer.piece));
            plan.holds.push((buffer, holds));
        }

        // Once the faces are out of the way, so are most edges and corners.
        busy.sort_by_key(|busy| Reverse(busy.0.bytes()));
        plan.interior = plan.part.clone().and_then(|part| {
            busy.iter().try_fold(part, |part, (block, accesses, layout)| {
                let meets = |part: &IndexBox| {
                    work.touched(accesses, part, &layout.shape).iter().any(|own| own.meets(block))
                };
                avoid(work, &split, part, &meets)
            })
        });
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
    let shape = entry.layout.shape;
    let whole = shape.blocks_of(0..entry.bytes);
    let inside = blocks.iter().flat_map(|a| whole.iter().filter_map(|b| a.common(b)));
    inside.map(|block| shape.piece(&block)).collect()
}

/// The most of `part` for which `meets` is false, with one side cut off if need be.
fn avoid(
    work: Work,
    split: &Split,
    part: IndexBox,
    meets: &dyn Fn(&IndexBox) -> bool,
) -> Option<IndexBox> {
    if !meets(&part) {
        return Some(part);
    }
    let trim = |axis: usize, from_start: bool| {
        let (grain, Range { start, end }) = (grain(work, axis), part[axis].clone());
        let grains = (end - start + grain - 1) / grain;
        let keeping = |kept: i64| {
            let mut rest = part.clone();
            rest[axis] = if from_start {
                start + (grains - kept) * grain..end
            } else {
                start..end.min(start + kept * grain)
            };
            rest
        };
        let (mut clear, mut meeting) = (1, grains);
        if meets(&keeping(clear)) {
            return None;
        }
        while meeting - clear > 1 {
            let middle = clear.midpoint(meeting);
            *(if meets(&keeping(middle)) { &mut meeting } else { &mut clear }) = middle;
        }
        Some(keeping(clear))
    };
    let sides = split.cut_axes().flat_map(|axis| [trim(axis, true), trim(axis, false)]);
    sides.flatten().max_by_key(|rest| volume(rest))
}

/// The boxes that make up `part` without `hole`.
fn around(mut part: IndexBox, hole: Option<&IndexBox>) -> Vec<IndexBox> {
    let Some(hole) = hole else { return vec![part] };
    let mut boxes = Vec::new();
    for (axis, inner) in hole.iter().enumerate() {
        let outer = std::mem::replace(&mut part[axis], inner.clone());
        for side in [outer.start..inner.start, inner.end..outer.end]
            .into_iter()
            .filter(|side| !side.is_empty())
        {
            boxes.push([&part[..axis], &[side], &part[axis + 1..]].concat());
        }
    }
    boxes
}
