//! Cells that the taps of passes write away from their homes.
//!
//! A probe is stored by the rank that has the cell which it reads, and at another place in each
//! step. To send it home at once would take a second exchange for each pass, and a new plan. So its
//! cells are *lent* to that rank, and go home together when anything else names their buffer.
//!
//! No cell is ever lent twice, so the order in which they go home does not matter. Every rank keeps
//! the same loans.

use std::ops::Range;
use std::sync::Arc;

use halocline_codegen::access::{Access, Spread, may_overlap};
use halocline_codegen::specialise::IndexBox;

use crate::entry::{Entry, Transfer};
use crate::layout::Layout;
use crate::piece::Piece;
use crate::region::{Block, Region};
use crate::{BufferId, Rank};

/// A tap that may not store needs the old values of its cells. It gets them for this many steps at once.
const STEPS_AHEAD: i64 = 256;
/// Each new loan is compared with all the others.
const MAX_LOANS: usize = 256;

/// The ranks that make a tap's stores, each with its iterations.
pub type Takers = Arc<[(Rank, IndexBox)]>;

/// The stores of one tap in one pass.
#[derive(Clone)]
pub struct Tap {
    pub buffer: BufferId,
    /// They lie in the buffer, and no two are the same.
    pub cells: Arc<Access>,
    pub takers: Takers,
    /// The bytes that its cursor adds to their offset now, and that each further step would.
    pub moved: i64,
    pub step: i64,
}

/// What has to happen before a pass with taps, in this order.
#[derive(Debug, Default)]
pub struct Lending {
    /// Cells of earlier loans that go home.
    pub returns: Vec<Transfer>,
    /// The old values of cells that the pass may leave as they are.
    pub advances: Vec<Transfer>,
    /// What this rank is going to write.
    pub holds: Vec<(BufferId, Vec<Piece>)>,
}

/// A tap's cells in `count` steps.
#[derive(Clone)]
pub struct Loan {
    first: Tap,
    count: i64,
}

impl Loan {
    /// Of a tap's cells now, and in as many of the next `steps` as it needs and can have.
    fn of(tap: &Tap, steps: i64, bytes: u64) -> Loan {
        let now = Loan { first: tap.clone(), count: 1 };
        if tap.cells.certain || tap.step <= 0 {
            return now;
        }
        let room = (bytes as i64 - now.hull().end as i64) / tap.step;
        let next = Tap { moved: tap.moved + tap.step, ..tap.clone() };
        let later = Loan { first: next, count: room.min(steps - 1) };
        if later.count > 0 && !later.meets(&now) {
            Loan { count: later.count + 1, ..now }
        } else {
            now
        }
    }

    fn cells(&self) -> Access {
        let Tap { cells, moved, step, .. } = &self.first;
        let spread = vec![Spread::over(*step, &(0..self.count))];
        Access { buffer: None, offset: cells.offset + moved, spread, ..Access::clone(cells) }
    }

    /// From its first byte to past its last.
    fn hull(&self) -> Range<i128> {
        let Tap { cells, moved, step, .. } = &self.first;
        let hull = cells.hull();
        hull.start + i128::from(*moved)..hull.end + i128::from(moved + step * (self.count - 1))
    }

    fn meets(&self, other: &Loan) -> bool {
        let [own, others] = [self, other].map(Loan::hull);
        own.start < others.end
            && others.start < own.end
            && may_overlap(&self.cells(), &other.cells())
    }

    /// How far a tap lies from its first step, if it is the same in all else.
    fn distance_to(&self, tap: &Tap) -> Option<i64> {
        let is_same = self.first.cells == tap.cells && self.first.takers == tap.takers;
        is_same.then(|| tap.moved - self.first.moved)
    }

    fn includes(&self, tap: &Tap) -> bool {
        let step = self.first.step;
        let is_later =
            |it: i64| step > 0 && it % step == 0 && (0..self.count).contains(&(it / step));
        self.distance_to(tap).is_some_and(|distance| distance == 0 || is_later(distance))
    }

    /// Takes in a loan that goes on where it ends, and says whether it has.
    fn extend(&mut self, next: &Loan) -> bool {
        let Some(distance) = self.distance_to(&next.first).filter(|it| *it > 0) else {
            return false;
        };
        // A probe that is recorded every few steps moves by more than its cursor's step.
        let step = if self.count == 1 { distance } else { self.first.step };
        let follows = distance == step * self.count && (next.count == 1 || next.first.step == step);
        if follows {
            (self.first.step, self.count) = (step, self.count + next.count);
        }
        follows
    }

    /// The bytes that each rank has.
    fn shares(&self) -> impl Iterator<Item = (Rank, Vec<Piece>)> {
        let share = |within: &IndexBox| pieces(&Access { within: within.clone(), ..self.cells() });
        self.first.takers.iter().map(move |(rank, within)| (*rank, share(within)))
    }

    /// From the ranks that have its cells to their homes, as far as `me` is one of the two.
    fn returns(&self, me: Rank, layout: &Layout) -> Vec<Transfer> {
        let (buffer, mut transfers) = (self.first.buffer, Vec::new());
        for (from, pieces) in self.shares() {
            let homes = pieces.into_iter().flat_map(|piece| by_home(layout, piece));
            let own = homes.filter(|&(to, _)| from != to && [from, to].contains(&me));
            transfers.extend(own.map(|(to, piece)| Transfer { buffer, piece, from, to }));
        }
        transfers
    }
}

/// Adds the taps of a pass, all of which write the buffer of this entry, to its loans.
pub fn lend(loans: &mut Vec<Loan>, entry: &mut Entry, taps: &[&Tap], me: Rank, to: &mut Lending) {
    let exact = || Vec::from_iter(taps.iter().map(|tap| Loan::of(tap, 1, 0)));
    let (all, new) = with_taps(loans.clone(), taps, entry.bytes).unwrap_or_else(|| {
        to.returns.extend(recall(loans, entry, me));
        with_taps(Vec::new(), taps, entry.bytes).unwrap_or_else(|| (exact(), exact()))
    });
    *loans = all;
    for loan in new {
        let buffer = loan.first.buffer;
        to.holds.extend(loan.shares().filter(|it| it.0 == me).map(|it| (buffer, it.1)));
        if !loan.first.cells.certain {
            let reversed = |it: Transfer| Transfer { from: it.to, to: it.from, ..it };
            to.advances.extend(loan.returns(me, &entry.layout).into_iter().map(reversed));
        }
    }
}

/// All the loans, and what is new of them. `None` if a cell would be lent twice.
fn with_taps(mut loans: Vec<Loan>, taps: &[&Tap], bytes: u64) -> Option<(Vec<Loan>, Vec<Loan>)> {
    let mut new = Vec::new();
    for tap in taps {
        if loans.iter().any(|loan| loan.includes(tap)) {
            continue;
        }
        let next = Loan::of(tap, STEPS_AHEAD, bytes);
        if loans.len() >= MAX_LOANS || loans.iter().any(|loan| loan.meets(&next)) {
            return None;
        }
        if !loans.iter_mut().any(|loan| loan.extend(&next)) {
            loans.push(next.clone());
        }
        new.push(next);
    }
    Some((loans, new))
}

/// Ends the loans of the buffer of this entry. Gives the transfers from and to `me`.
pub fn recall(loans: &[Loan], entry: &mut Entry, me: Rank) -> Vec<Transfer> {
    for hull in loans.iter().map(Loan::hull) {
        let bytes = hull.start as u64..hull.end as u64;
        entry.write(&entry.layout.shape().blocks_of(bytes.clone()), bytes);
    }
    loans.iter().flat_map(|loan| loan.returns(me, &entry.layout)).collect()
}

/// Just the bytes that an access touches. Unlike a launch's, the gaps between them may be another rank's.
fn pieces(access: &Access) -> Vec<Piece> {
    let step = |it: Spread| (it.stride.unsigned_abs(), (it.bounds.1 - it.bounds.0 + 1) as u64);
    let mut steps = Vec::from_iter(access.terms().map(step).filter(|it| it.1 > 1));
    steps.sort();
    let start = access.hull().start as u64;
    let mut pieces = vec![Piece::run(start..start + u64::from(access.ty.bytes()))];
    for (pitch, count) in steps {
        let repeated = |piece: Piece| match piece.nested(count, pitch) {
            Some(whole) => vec![whole],
            None => {
                (0..count).map(|at| Piece { start: piece.start + at * pitch, ..piece }).collect()
            }
        };
        pieces = pieces.into_iter().flat_map(repeated).collect();
    }
    pieces
}

/// Cuts a piece into parts that have one home each.
fn by_home(layout: &Layout, piece: Piece) -> Vec<(Rank, Piece)> {
    let (shape, mut lengths, mut blocks) = (layout.shape(), [1; 4], Vec::new());
    for (count, pitch) in piece.counts.into_iter().zip(piece.pitches).filter(|it| it.0 > 1) {
        let axis = shape.axis_of(pitch as i64);
        lengths[axis] += ((count - 1) * pitch) as i64 / shape.pitches[axis];
    }
    shape.cover(piece.start as i64, lengths, &mut blocks);
    let is_exact = blocks.iter().map(Block::bytes).sum::<i64>() as u64 == piece.bytes();
    match &layout.owners(0, &blocks)[..] {
        &[owner] => vec![(owner, piece)],
        owners if is_exact => {
            let own = |&rank: &Rank| {
                let own = Region::common(&blocks, layout.home(rank).as_slice());
                Vec::from_iter(own.blocks().iter().map(|block| (rank, shape.piece(block))))
            };
            owners.iter().flat_map(own).collect()
        }
        _ => {
            let parts = piece.cut(piece.bytes().div_ceil(2).max(piece.counts[0]));
            parts.into_iter().flat_map(|part| by_home(layout, part)).collect()
        }
    }
}
