//! Decides whether two accesses to one array can meet in different iterations of a loop.
//!
//! Independence is proven by comparing ranges of addresses with strides, which needs no
//! knowledge of the array's shape. A conflict is proven by finding two iterations that meet.

use std::collections::{BTreeMap, HashMap};

use halocline_ir::VarId;
use num_integer::gcd;

use super::access::{Access, Accesses, Origin};
use super::poly::{Atom, Poly};

/// From the most harmless to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    Absent,
    /// The sizes at a launch decide.
    Pending,
    /// A subscript is beyond this analysis, and probably beyond the launch's.
    Obscure,
    /// A subscript comes from memory, or a write does not move with the loop.
    Unknowable,
    /// Iterations this far apart meet, unless a guard or a short loop keeps them from it.
    Likely(i128),
    Proven(i128),
}

/// How far apart two iterations may be for a conflict to be likely, in a loop of unknown length.
const LIKELY_DISTANCE: i128 = 8;
/// The search for two iterations that meet tries three values for each loop.
const MOST_LOOPS: usize = 7;

/// The dependences across the iterations of one loop.
///
/// Unrolled block solvers have thousands of accesses that differ only in a constant. Only the
/// difference of two such constants matters, so most pairs repeat an earlier one.
pub struct Dependences<'a> {
    found: &'a Accesses,
    index: VarId,
    known: HashMap<([Pattern<'a>; 2], i128), Dependence>,
}

/// All that decides about an access, but for the constant in its offset.
type Pattern<'a> = (Atom, Poly, i128, &'a [VarId], &'a [Atom]);

impl<'a> Dependences<'a> {
    pub fn across(found: &'a Accesses, index: VarId) -> Dependences<'a> {
        Dependences { found, index, known: HashMap::new() }
    }

    /// What links two accesses that share a base.
    pub fn between(&mut self, write: &'a Access, other: &'a Access) -> Dependence {
        let patterns = [write, other].map(|it| {
            let varying = &it.offset - &it.offset.offset().into();
            (it.base, varying, it.bytes, &it.loops[..], &it.guards[..])
        });
        let gap = write.offset.offset().saturating_sub(other.offset.offset());
        let known = self.known.entry((patterns, gap));
        *known.or_insert_with(|| dependence(self.found, self.index, write, other))
    }
}

fn dependence(found: &Accesses, index: VarId, write: &Access, other: &Access) -> Dependence {
    let depth = found.loops[&index].depth;
    let sides = [write, other].map(|access| Side { access, loops: &access.loops[depth..] });
    let pair = Pair { found, index, sides, bounds: Bounds::new(found, &sides) };
    let moving = |side: &Side, atom: Atom| pair.moves(side, atom);
    let tangled = |test: fn(&super::access::AtomFacts) -> bool| {
        sides.iter().any(|side| {
            let atoms = side.access.offset.atoms().chain([side.access.base]);
            atoms.filter(|&atom| moving(side, atom)).any(|atom| test(found.atom(atom)))
        })
    };
    let stands_still = write.offset.split(found.loops[&index].index).0.is_zero();

    if let (Some(a), Some(b)) = (pair.affine(&sides[0]), pair.affine(&sides[1])) {
        if pair.never_meet(&a, &b) {
            return Dependence::Absent;
        }
        if let Some(distance) = pair.meeting(&a, &b, 1).filter(|_| pair.is_certain()) {
            return Dependence::Proven(distance);
        }
        let coloured = (write.guards.iter().map(|&guard| found.atom(guard)))
            .any(|guard| guard.from_parity && guard.varies.contains(&index));
        return match pair.meeting(&a, &b, LIKELY_DISTANCE) {
            Some(distance) if stands_still || !coloured => Dependence::Likely(distance),
            None if stands_still => Dependence::Unknowable,
            _ => Dependence::Pending,
        };
    }
    if stands_still || tangled(|atom| atom.from_memory) {
        Dependence::Unknowable
    } else if write.offset == other.offset || tangled(|atom| atom.from_parity) {
        Dependence::Pending
    } else {
        Dependence::Obscure
    }
}

/// One access, with the loop in question and those inside it.
#[derive(Clone, Copy)]
struct Side<'a> {
    access: &'a Access,
    loops: &'a [VarId],
}

/// An offset as `rest + Σ stride * index`, with a stride for each of a side's loops.
#[derive(Clone)]
struct Affine {
    strides: Vec<Poly>,
    rest: Poly,
}

/// A loop's share in the distance between two accesses: `stride` times a number in a range.
struct Freedom {
    stride: Poly,
    least: i128,
    most: i128,
    is_carrier: bool,
}

struct Pair<'a> {
    found: &'a Accesses,
    index: VarId,
    sides: [Side<'a>; 2],
    bounds: Bounds,
}

impl Pair<'_> {
    fn moves(&self, side: &Side, atom: Atom) -> bool {
        // What an inner loop leaves behind varies with the loops around that one.
        side.loops.iter().any(|index| self.found.atom(atom).varies.contains(index))
    }

    fn affine(&self, side: &Side) -> Option<Affine> {
        let mut rest = side.access.offset.clone();
        let mut strides = Vec::new();
        for index in side.loops {
            let stride;
            (stride, rest) = rest.split(self.found.loops[index].index);
            strides.push(stride);
        }
        let mut atoms =
            strides.iter().chain([&rest]).flat_map(Poly::atoms).chain([side.access.base]);
        let is_fixed = !atoms.any(|atom| self.moves(side, atom));
        drop(atoms);
        is_fixed.then_some(Affine { strides, rest })
    }

    /// The least and greatest value of an offset over all of a side's iterations.
    fn range(&self, side: &Side, offset: &Affine) -> Option<[Poly; 2]> {
        let loops = side.loops.iter().map(|index| &self.found.loops[index]);
        let whole = (loops.clone().zip(&offset.strides))
            .fold(offset.rest.clone(), |sum, (facts, stride)| {
                &sum + &(stride * &facts.index.into())
            });
        let greatest = |poly: Poly| {
            let bound = loops.clone().try_rfold(poly, |poly, facts| {
                let (stride, rest) = poly.split(facts.index);
                if self.bounds.is_at_least(&-&stride, 0) {
                    Some(rest)
                } else {
                    let last = &facts.count - &1.into();
                    self.bounds.is_at_least(&stride, 0).then(|| &rest + &(&stride * &last))
                }
            })?;
            let is_fixed = !bound.atoms().any(|atom| self.moves(side, atom));
            is_fixed.then_some(bound)
        };
        Some([-&greatest(-&whole)?, greatest(whole)?])
    }

    /// The least and greatest value of `a - b`.
    fn gap(&self, a: &Affine, b: &Affine) -> Option<[Poly; 2]> {
        let [a_low, a_high] = self.range(&self.sides[0], a)?;
        let [b_low, b_high] = self.range(&self.sides[1], b)?;
        Some([&a_low - &b_high, &a_high - &b_low])
    }

    fn bytes(&self) -> i128 {
        self.sides[0].access.bytes.max(self.sides[1].access.bytes)
    }

    /// Whether `a` and `b` always lie closer together than one `stride`.
    fn within(&self, a: &Affine, b: &Affine, stride: &Poly) -> bool {
        self.gap(a, b).is_some_and(|[low, high]| {
            [stride.clone(), -stride].iter().any(|size| {
                self.bounds.is_at_least(&(size - &high), self.bytes())
                    && self.bounds.is_at_least(&(size + &low), self.bytes())
            })
        })
    }

    fn never_meet(&self, a: &Affine, b: &Affine) -> bool {
        if self.found.loops[&self.index].count.constant().is_some_and(|count| count < 2)
            || self.keep_apart(a, b)
            || self.interleave(a, b)
        {
            return true;
        }
        // An inner loop with a greater stride, as down a column: look at one of its steps alone.
        a.strides[1..].iter().chain(&b.strides[1..]).filter(|m| !m.is_zero()).any(|modulus| {
            let reduce = |offset: &Affine, rest: Poly| {
                let kept = |stride: &Poly| match stride.divide(modulus).1.is_zero() {
                    true => Poly::default(),
                    false => stride.clone(),
                };
                Affine { strides: offset.strides.iter().map(kept).collect(), rest }
            };
            let rest = (&a.rest - &b.rest).divide(modulus).1;
            let (a, b) = (reduce(a, rest), reduce(b, Poly::default()));
            self.within(&a, &b, modulus) && self.keep_apart(&a, &b)
        })
    }

    /// Whether the accesses cover separate ranges, or each iteration keeps to a range of its own.
    fn keep_apart(&self, a: &Affine, b: &Affine) -> bool {
        let separate = self.gap(a, b).is_some_and(|[low, high]| {
            self.bounds.is_at_least(&low, self.bytes())
                || self.bounds.is_at_least(&-&high, self.bytes())
        });
        let in_one_iteration = |offset: &Affine| {
            let mut offset = offset.clone();
            offset.strides[0] = Poly::default();
            offset
        };
        separate
            || a.strides[0] == b.strides[0]
                && self.within(&in_one_iteration(a), &in_one_iteration(b), &a.strides[0])
    }

    /// Whether every stride steps over the other access, as with odd and even cells.
    fn interleave(&self, a: &Affine, b: &Affine) -> bool {
        let gap = &a.rest - &b.rest;
        let varying = gap.terms().filter(|(atoms, _)| !atoms.is_empty());
        let step = (a.strides.iter().chain(&b.strides).flat_map(Poly::terms).chain(varying))
            .fold(0, |step, (_, factor)| gcd(step, factor));
        step != 0 && (self.bytes()..=step - self.bytes()).contains(&gap.offset().rem_euclid(step))
    }

    /// Whether both accesses happen in every iteration, at the addresses worked out here.
    fn is_certain(&self) -> bool {
        let outer_guards = self.found.loops[&self.index].guards;
        self.sides.iter().all(|side| {
            let mut counts =
                side.loops.iter().flat_map(|index| self.found.loops[index].count.atoms());
            let is_index = |atom| matches!(self.found.atom(atom).origin, Origin::Index(_));
            side.access.guards.len() == outer_guards
                && !side.access.offset.atoms().any(|atom| self.found.atom(atom).from_memory)
                && counts.all(|atom| is_index(atom) || !self.moves(side, atom))
        })
    }

    /// The distance between two iterations that meet. A loop of unknown length is taken to allow
    /// `reach` for the loop in question, and 1 for the others, unless constants forbid it.
    fn meeting(&self, a: &Affine, b: &Affine, reach: i128) -> Option<i128> {
        let last = |index: &VarId, unknown: i128| match self.found.loops[index].count.constant() {
            Some(count) => count - 1,
            None => self.found.most_iterations(*index).map_or(unknown, |it| unknown.min(it - 1)),
        };
        if self.sides.iter().flat_map(|side| &side.access.loops).any(|index| last(index, 1) < 0) {
            return None;
        }
        let most = last(&self.index, reach);
        let mut free =
            vec![Freedom { stride: a.strides[0].clone(), least: -most, most, is_carrier: true }];
        for (side, offset, sign) in [(&self.sides[0], a, 1), (&self.sides[1], b, -1)] {
            for (index, stride) in side.loops.iter().zip(&offset.strides).skip(1) {
                let last = last(index, 1);
                let (least, most) = if sign > 0 { (0, last) } else { (-last, 0) };
                match free[1..].iter_mut().find(|known| known.stride == *stride) {
                    Some(known) => {
                        (known.least, known.most) = (known.least + least, known.most + most)
                    }
                    None => free.push(Freedom {
                        stride: stride.clone(),
                        least,
                        most,
                        is_carrier: false,
                    }),
                }
            }
        }
        if a.strides[0] != b.strides[0] || free.len() > MOST_LOOPS {
            return None;
        }
        free.sort_by_key(|freedom| std::cmp::Reverse(freedom.stride.magnitude()));
        solve(&free, &(&b.rest - &a.rest))
    }
}

/// Spends `gap` on the strides, greatest first, and gives the distance along the carrier.
fn solve(free: &[Freedom], gap: &Poly) -> Option<i128> {
    let Some((first, others)) = free.split_first() else { return gap.is_zero().then_some(0) };
    let guess = gap.divide(&first.stride).0.offset();
    [guess, guess + 1, guess - 1].into_iter().find_map(|times| {
        if !(first.least..=first.most).contains(&times) || first.is_carrier && times == 0 {
            return None;
        }
        let distance = solve(others, &(gap - &(&first.stride * &times.into())))?;
        Some(if first.is_carrier { times.abs() } else { distance })
    })
}

/// The least value of some atoms, given that the loops around both accesses run at all.
struct Bounds(BTreeMap<Atom, i128>);

impl Bounds {
    fn new(found: &Accesses, sides: &[Side]) -> Bounds {
        let mut least = BTreeMap::new();
        for facts in sides.iter().flat_map(|side| &side.access.loops).map(|id| &found.loops[id]) {
            least.insert(facts.index, 0);
            let count = &facts.count;
            if let Some(atom) = count.atoms().next()
                && let Some(extra) = (count - &atom.into()).constant()
            {
                let known = least.entry(atom).or_insert(1 - extra);
                *known = (1 - extra).max(*known);
            }
        }
        Bounds(least)
    }

    /// Counts each atom from its least value; then no term may be negative.
    fn is_at_least(&self, poly: &Poly, floor: i128) -> bool {
        let matters =
            |(atom, least): &(&Atom, &i128)| **least != 0 && poly.atoms().any(|it| it == **atom);
        let shifted =
            self.0.iter().filter(matters).fold(poly - &floor.into(), |poly, (&atom, &least)| {
                poly.substitute(atom, &(&Poly::from(atom) + &least.into()))
            });
        shifted
            .terms()
            .all(|(atoms, factor)| factor > 0 && atoms.iter().all(|atom| self.0.contains_key(atom)))
    }
}
