//! What one rank knows of one buffer, and the transfers that follow from it.

use std::collections::BTreeMap;
use std::ops::Range;

use rangemap::RangeSet;

use crate::grid::Ranks;
use crate::layout::Layout;
use crate::piece::Piece;
use crate::region::{Block, Region};
use crate::shape::Shape;
use crate::split::Split;
use crate::work::Work;
use crate::{BufferId, Rank};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub buffer: BufferId,
    pub piece: Piece,
    pub from: Rank,
    pub to: Rank,
}

/// The bytes that go from one rank to another.
pub type Flows = BTreeMap<(Rank, Rank), Region>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Entry {
    pub bytes: u64,
    pub layout: Layout,
    /// Nothing has written outside this. Such bytes are zero on every rank.
    pub written: Range<u64>,
    /// What the host has sent to every rank.
    pub everywhere: RangeSet<u64>,
    /// The copies that are still valid, by their home and their holder. This rank is one of the two.
    copies: Flows,
}

impl Entry {
    pub fn new(bytes: u64, layout: Layout) -> Entry {
        Entry { bytes, layout, written: 0..0, everywhere: RangeSet::new(), copies: Flows::new() }
    }

    /// Notes that these blocks change, which lie within `bytes`.
    pub fn write(&mut self, blocks: &[Block], bytes: Range<u64>) {
        if bytes.is_empty() {
            return;
        }
        self.copies.values_mut().for_each(|copies| copies.remove(blocks));
        self.copies.retain(|_, copies| !copies.is_empty());
        self.everywhere.remove(bytes.clone());
        self.written = match self.written.is_empty() {
            true => bytes,
            false => self.written.start.min(bytes.start)..self.written.end.max(bytes.end),
        };
    }

    /// The bytes that a rank may lack.
    fn scarce(&self, layout: &Layout) -> Vec<Block> {
        self.everywhere
            .gaps(&self.written)
            .flat_map(|bytes| layout.shape().blocks_of(bytes))
            .collect()
    }

    /// What these accesses touch away from home, from the home to the rank that touches it.
    pub fn strays(&self, me: Rank, work: Work, accesses: &[usize], split: &Split) -> Flows {
        let (layout, scarce) = (&self.layout, self.scarce(&self.layout));
        let touched = |ranks: &Ranks| {
            split
                .parts(ranks)
                .map_or(Vec::new(), |part| work.touched(accesses, &part, layout.shape()))
        };
        let touched_by = |rank| split.grid.place(rank).map_or(Vec::new(), |place| touched(&place));
        let share = |blocks: &[Block], home: Rank| {
            let home = layout.home(home);
            Region::common(blocks, Region::common(&scarce, home.as_slice()).blocks())
        };
        let (own, home) = (touched_by(me), Region::common(&scarce, layout.home(me).as_slice()));
        let users =
            split.grid.search(me, &|ranks| touched(ranks).iter().any(|block| home.meets(block)));
        let inwards = layout
            .owners(me, &own)
            .into_iter()
            .filter(|&from| from != me)
            .map(|from| ((from, me), share(&own, from)));
        let outwards = users
            .into_iter()
            .filter(|&to| to != me)
            .map(|to| ((me, to), share(&touched_by(to), me)));
        inwards.chain(outwards).collect()
    }

    /// Leaves in `needed` what is not valid yet, and notes that it will be.
    pub fn fetch(&mut self, needed: &mut Flows) {
        for (&pair, needed) in needed.iter_mut().filter(|flow| !flow.1.is_empty()) {
            let copies = self.copies.entry(pair).or_default();
            needed.remove(copies.blocks());
            copies.extend(needed.blocks().iter().copied());
        }
    }

    /// Gives the cells new homes. Each list of transfers must end before the next begins.
    /// Those in `dead`, which has the new shape, need not take their values along.
    pub fn lay_out(
        &mut self,
        buffer: BufferId,
        me: Rank,
        ranks: usize,
        new: Layout,
        dead: impl Fn() -> Region,
    ) -> Vec<Vec<Transfer>> {
        let old = std::mem::replace(&mut self.layout, new);
        if old.homing() == new.homing() {
            return Vec::new();
        }
        self.copies.clear();
        // Blocks of one shape are no boxes in another, but slabs are a few in any.
        let flat = Layout::flat(self.bytes, ranks);
        let direct = old.shape() == new.shape() || old.is_slabs() || new.is_slabs();
        let stops = if direct { vec![old, new] } else { vec![old, flat, new] };
        let hop = |pair: &[Layout]| {
            let frame = if pair[0].is_slabs() { &pair[1] } else { &pair[0] };
            let mut live = Region::from_iter(self.scarce(frame));
            if frame.shape() == new.shape() {
                live.remove(dead().blocks());
            }
            let flows = moves(me, [&pair[0], &pair[1]], frame.shape(), live.blocks());
            transfers(buffer, frame, &flows).collect()
        };
        stops.windows(2).map(hop).collect()
    }
}

/// What becomes of these blocks when one layout replaces another.
fn moves(me: Rank, [old, new]: [&Layout; 2], shape: &Shape, blocks: &[Block]) -> Flows {
    let home = |layout: &Layout, rank| {
        let home = layout.grid().place(rank).map(|place| layout.homes_in(shape, &place));
        Region::common(&home.unwrap_or_default(), blocks)
    };
    let partners = |own: &Layout, other: &Layout| {
        let own = home(own, me);
        let found = other
            .grid()
            .search(me, &|ranks| other.homes_in(shape, ranks).iter().any(|block| own.meets(block)));
        found.into_iter().filter(|&rank| rank != me)
    };
    let pairs =
        partners(old, new).map(|to| (me, to)).chain(partners(new, old).map(|from| (from, me)));
    let flow =
        |(from, to)| ((from, to), Region::common(home(old, from).blocks(), home(new, to).blocks()));
    pairs.map(flow).collect()
}

pub fn transfers<'a>(
    buffer: BufferId,
    layout: &'a Layout,
    flows: &'a Flows,
) -> impl Iterator<Item = Transfer> + 'a {
    flows.iter().flat_map(move |(&(from, to), region)| {
        let transfer =
            move |block| Transfer { buffer, piece: layout.shape().piece(block), from, to };
        region.blocks().iter().map(transfer)
    })
}
