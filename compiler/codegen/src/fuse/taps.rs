//! Small stores to an array that is not on the grid: probes, receivers, faces packed for a message,
//! and the cells of a coarser grid.
//!
//! Before: `for i { traces[t * n + i] = u[13][i] }`, as a launch between two steps
//! After:  the tile that owns a cell of row 13 stores it there, as it passes by
//!
//! A tap writes its array where it lies, so nothing in the same pass may read that array, and no
//! two taps may write one cell. On several ranks, the planner lends each the cells that it writes.

use halocline_ir::{Expr, Space, Stmt, Ty, Value, walk};
use serde::{Deserialize, Serialize};

use super::graph::NodeId;
use super::targets::Placement;
use super::{Launch, Obstacle, Signature, Y, Z};
use crate::access::{Access, Spread, conflicts, may_overlap};
use crate::code::store;
use crate::specialise::{Arg, Specialised, specialise};

/// A tap's launch has at most this share of the largest one's cells.
const SMALL: u64 = 16;

/// One store, which a stage makes for each cell of its domain.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tap {
    pub is_made: NodeId,
    pub address: NodeId,
    pub value: NodeId,
}

impl Tap {
    pub fn nodes(self) -> [NodeId; 3] {
        [self.is_made, self.address, self.value]
    }

    pub fn renumbered(self, ids: &[NodeId]) -> Tap {
        let [is_made, address, value] = self.nodes().map(|id| ids[id]);
        Tap { is_made, address, value }
    }

    /// Given its nodes' values, and whether the cell is this thread's to store.
    pub fn stmt([is_made, address, value]: [Expr; 3], is_own: Expr) -> Stmt {
        Stmt::when(is_made & is_own, vec![store(address, value, Space::Global)])
    }
}

/// The cells that a tap may write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tapped {
    /// Its buffer has the sequence's number, and its iterations are the stage's cells along z, y and x.
    pub cells: Access,
    /// For each of its spreads, the word of the launch that says how far, and that word's type.
    words: Vec<(usize, Ty)>,
}

impl Tapped {
    /// `None` if the address depends on more than the iteration and the launch's words.
    pub(super) fn by(
        launch: &Launch,
        Placement { domain, pitches }: &Placement,
        address: &Expr,
        like: &Access,
    ) -> Option<Tapped> {
        let Specialised { kernel, facts, pointers, .. } = launch.specialised;
        let (param, form) = launch.specialised.origin(address)?;
        let (own, start) = pointers.get(param.index()).copied()??;
        let (mut words, mut spread) = (Vec::new(), Vec::new());
        for &(var, stride) in form.terms.iter().filter(|term| facts.axis_of(term.0).is_none()) {
            words.push((kernel.params.iter().position(|&it| it == var)?, kernel.frame.ty(var)));
            spread.push(Spread { stride, bounds: facts.bounds[&var] });
        }
        let along = |dim: usize| {
            facts.indices.iter().zip(pitches).map(|(&index, by)| form.factor(index) * by[dim]).sum()
        };
        let strides = Vec::from_iter((0..3).map(along));
        let first: i64 = strides.iter().zip(domain).map(|(stride, it)| stride * it.start).sum();
        let cells = Access {
            buffer: Some(launch.buffers[own]),
            within: domain.clone(),
            offset: form.constant.wrapping_add(start).wrapping_sub(first),
            strides,
            spread,
            ..like.clone()
        };
        Some(Tapped { cells, words })
    }

    /// The same, for a grid with z and y exchanged.
    pub(super) fn turned(&self) -> Tapped {
        let mut turned = self.clone();
        turned.cells.within.swap(Z, Y);
        turned.cells.strides.swap(Z, Y);
        turned
    }

    /// The bytes that these words of its launch add to its offset.
    fn moved(&self, word: impl Fn(usize) -> u64) -> i64 {
        let by = |(&(at, ty), spread): (&(usize, Ty), &Spread)| {
            Value::from_bits(ty, word(at)).as_i64().wrapping_mul(spread.stride)
        };
        self.words.iter().zip(&self.cells.spread).map(by).fold(0, i64::wrapping_add)
    }

    fn cells_moved_by(&self, bytes: i64) -> Access {
        let offset = self.cells.offset.wrapping_add(bytes);
        Access { offset, spread: Vec::new(), ..self.cells.clone() }
    }
}

/// A restriction moves by half a cell of its array for each cell of the grid.
pub(super) fn restricts(access: &Access) -> bool {
    access.strides.iter().any(|&stride| 2 * stride == access.ty.bytes().into())
}

/// Whether taps could make all the launches' accesses to this buffer.
pub(super) fn can_be_tapped(launches: &[Launch], buffer: usize) -> bool {
    let largest = launches.iter().map(|it| it.specialised.cells()).max().unwrap_or(0);
    launches.iter().all(|launch| {
        let is_small = launch.specialised.cells().saturating_mul(SMALL) <= largest;
        let mut own =
            launch.accesses().filter(|it| it.buffer.map(|own| launch.buffers[own]) == Some(buffer));
        own.all(|access| access.writes && !access.atomic && (is_small || restricts(access)))
    })
}

/// Refuses taps that are known to meet before the launches' words are, and those whose cells could
/// not be lent to the ranks that write them. `sizes` has the bytes of each buffer.
pub(super) fn check(taps: &[(usize, Tapped)], sizes: &[u64], ranks: usize) -> Result<(), Obstacle> {
    for (_, tap @ Tapped { cells, .. }) in taps.iter().filter(|_| ranks > 1) {
        let (hull, size) = (cells.hull(), cells.buffer.map_or(0, |buffer| sizes[buffer]));
        if hull.start < 0 || hull.end > size.into() {
            return Err(Obstacle::new(
                &cells.at,
                "only a test keeps this subscript inside its array",
            ));
        }
        if conflicts(&[tap.cells_moved_by(0)], 3).iter().any(Option::is_some) {
            return Err(Obstacle::new(
                &cells.at,
                "this store does not step through the grid cell by cell",
            ));
        }
    }
    let fixed =
        Vec::from_iter(taps.iter().filter(|it| it.1.words.is_empty()).map(|it| it.1.cells.clone()));
    let reason = "this stores to a cell that another launch beside it stores to";
    first_that_meets(&fixed).map_or(Ok(()), |access| Err(Obstacle::new(&access.at, reason)))
}

fn first_that_meets(all: &[Access]) -> Option<&Access> {
    // A deep pass over a list of receivers has hundreds, and this is asked before each.
    let mut sorted = Vec::from_iter(all.iter().map(|it| (it.buffer, it.hull(), it)));
    sorted.sort_by_key(|it| (it.0, it.1.start));
    sorted.iter().enumerate().find_map(|(at, (buffer, hull, access))| {
        let mut near =
            sorted[at + 1..].iter().take_while(|it| it.0 == *buffer && it.1.start < hull.end);
        near.find(|it| may_overlap(access, it.2)).map(|it| it.2)
    })
}

impl Signature {
    /// Whether no two taps write one cell, given a word of each launch. The code is right only then.
    pub fn has_taps_apart(&self, word: impl Fn(usize, usize) -> u64) -> bool {
        let cells =
            |(launch, tap): &(usize, Tapped)| tap.cells_moved_by(tap.moved(|at| word(*launch, at)));
        first_that_meets(&Vec::from_iter(self.taps.iter().map(cells))).is_none()
    }

    /// For each tap, given the code's scalars: the bytes that those add to its offset, and that one
    /// more step of its cursor would.
    pub fn moves_of_taps(&self, scalars: &[u64]) -> impl Iterator<Item = (i64, i64)> {
        self.taps.iter().map(|(launch, tap)| {
            let scalar = |word| {
                let place = self.params.iter().position(|&it| it == (*launch, word));
                scalars[place.expect("the code computes the address from it")]
            };
            (tap.moved(scalar), tap.cells.spread.first().map_or(0, |it| it.stride))
        })
    }
}

impl Specialised {
    /// Whether one of its words decides where it stores.
    pub fn has_cursor(&self) -> bool {
        let mut has_one = false;
        walk(&self.kernel.body, &mut |stmt| {
            let Stmt::Store { addr, .. } = stmt else { return };
            let terms = self.origin(addr).map_or(Vec::new(), |origin| origin.1.terms.to_vec());
            has_one |= terms.iter().any(|term| self.kernel.params.contains(&term.0));
        });
        has_one
    }

    /// What its code reads, and what that writes while the cursor `param` has these bits.
    pub fn accesses_at(&self, param: usize, bits: u64) -> Vec<Access> {
        let mut args = self.args();
        args[param] =
            Arg::Fixed(Value::from_bits(self.kernel.frame.ty(self.kernel.params[param]), bits));
        let writes = specialise(&self.kernel, &args).0.accesses.into_iter().filter(|it| it.writes);
        self.accesses.iter().filter(|it| !it.writes).cloned().chain(writes).collect()
    }
}
