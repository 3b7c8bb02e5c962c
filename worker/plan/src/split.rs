//! Deals the iterations of a launch out to the ranks: each computes the cells that it is home to.

use std::cmp::{Ordering, Reverse};
use std::rc::Rc;

use halocline_codegen::access::{Access, Spread};
use halocline_codegen::fuse::GRAIN;
use halocline_codegen::specialise::{IndexBox, intersect, volume};
use halocline_ir::Span;

use crate::Rank;
use crate::grid::{Grid, Ranks};
use crate::layout::Layout;
use crate::loans::Takers;
use crate::region::Block;
use crate::shape::Shape;
use crate::work::{Work, cover};

/// A launch that stays within this many rows or cells runs where the first of them is.
pub const NARROW: i64 = 8;

/// Why a launch was not split.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unsplit {
    /// No loop may run in any order.
    Sequential,
    /// It works within a row or two, so it runs where those rows are.
    Narrow,
    /// Its arrays are a coarse level, which one rank holds.
    Coarse,
    /// Different ranks' iterations would write into the same stretch of this buffer.
    ScatteredWrite { buffer: Option<usize>, at: Span },
}

/// What the ranks along one axis of the grid get.
#[derive(Clone)]
enum Deal {
    /// This one gets all.
    One(usize),
    /// The `n`th gets the indices between cuts `n` and `n + 1` of a loop. They may run backwards.
    /// A cut is worked out when it is asked for, since a rank needs only a few of them.
    Cut { axis: usize, cut: Rc<dyn Fn(usize) -> i64> },
}

impl Deal {
    fn along(work: Work, axis: usize, cut: impl Fn(usize) -> i64 + 'static) -> Deal {
        let (grain, extent) = (grain(work, axis), work.extents[axis]);
        let aligned = move |at: i64| if at < extent { at - at % grain } else { at };
        Deal::Cut { axis, cut: Rc::new(move |nth| aligned(cut(nth))) }
    }
}

#[derive(Clone)]
pub struct Split {
    pub grid: Grid,
    deals: [Deal; 3],
    pub whole: IndexBox,
    pub unsplit: Option<Unsplit>,
    margins: [i64; 3],
}

impl Split {
    pub fn new(work: Work, layouts: &[Layout], ranks: usize) -> Split {
        let lone = |unsplit| Split {
            grid: Grid::LONE,
            deals: [0; 3].map(Deal::One),
            whole: work.whole(),
            unsplit: Some(unsplit),
            margins: work.margins,
        };
        let candidates = || (0..work.extents.len()).filter(|&axis| work.parallel[axis]);
        let length = |&axis: &usize| (work.extents[axis].min(64 * ranks as i64), Reverse(axis));
        let longest = candidates().max_by_key(length);
        if longest.is_none() && !work.extents.is_empty() {
            return lone(Unsplit::Sequential);
        }

        let mut split = lone(Unsplit::Narrow);
        let followed = anchor(work, layouts).and_then(|(anchor, layout)| {
            let [z, y, x] = [0, 1, 2].map(|axis| follow(work, anchor, layout, axis));
            Some((layout.grid(), [z?, y?, x?]))
        });
        let followed_lone = followed.as_ref().is_some_and(|it| it.0 == Grid::LONE);
        match (followed, longest) {
            (Some(followed), _) => (split.grid, split.deals) = followed,
            (None, Some(axis)) => {
                let extent = work.extents[axis] as u128;
                let cut = move |rank| (extent * rank as u128).div_ceil(ranks as u128) as i64;
                split.grid = Grid::of([ranks, 1, 1]);
                split.deals[0] = Deal::along(work, axis, cut);
            }
            (None, None) => {}
        }
        if split.cut_axes().next().is_some() {
            split.unsplit = None;
        } else if followed_lone {
            split.unsplit = Some(Unsplit::Coarse);
        }
        match (0..layouts.len())
            .find_map(|buffer| split.shared_write(work, buffer, &layouts[buffer]))
        {
            Some(Access { buffer, at, .. }) => {
                lone(Unsplit::ScatteredWrite { buffer: *buffer, at: at.clone() })
            }
            None => split,
        }
    }

    /// The iterations of these ranks, if they have any.
    pub fn parts(&self, ranks: &Ranks) -> Option<IndexBox> {
        let mut part = self.whole.clone();
        for (deal, ranks) in self.deals.iter().zip(ranks) {
            match deal {
                Deal::One(nth) => ranks.contains(nth).then_some(())?,
                Deal::Cut { axis, cut } => {
                    let (a, b) = (cut(ranks.start), cut(ranks.end));
                    part[*axis] = a.min(b).max(part[*axis].start)..a.max(b).min(part[*axis].end);
                }
            }
        }
        (volume(&part) > 0).then_some(())?;
        for ((own, whole), margin) in part.iter_mut().zip(&self.whole).zip(self.margins) {
            *own = (own.start - margin).max(0)..(own.end + margin).min(whole.end);
        }
        Some(part)
    }

    pub fn without_margins(&self) -> Split {
        Split { margins: [0; 3], ..self.clone() }
    }

    pub fn part(&self, rank: Rank) -> Option<IndexBox> {
        self.parts(&self.grid.place(rank)?)
    }

    /// The ranks that have any of these iterations, and those that each has.
    pub fn takers(&self, iterations: &IndexBox) -> Takers {
        let own = |ranks: &Ranks| intersect(&self.parts(ranks)?, iterations);
        let ranks = self.grid.search(0, &|ranks| own(ranks).is_some()).into_iter();
        ranks.filter_map(|rank| Some((rank, own(&self.grid.place(rank)?)?))).collect()
    }

    pub fn cut_axes(&self) -> impl Iterator<Item = usize> {
        self.deals.iter().filter_map(|deal| match deal {
            Deal::Cut { axis, .. } => Some(*axis),
            Deal::One(_) => None,
        })
    }

    /// An access that writes into a stretch which another rank writes into as well.
    fn shared_write<'a>(
        &self,
        work: Work<'a>,
        buffer: usize,
        layout: &Layout,
    ) -> Option<&'a Access> {
        let writes: Vec<usize> =
            work.accesses_to(buffer).filter(|&at| work.accesses[at].writes).collect();
        let first = &work.accesses[*writes.first()?];
        let meet = |a: &[Block], b: &[Block]| a.iter().any(|a| b.iter().any(|b| a.meets(b)));
        let is_shared = |(deal, ranks): (&Deal, usize)| {
            let &Deal::Cut { axis, ref cut } = deal else { return false };
            let sides = |cut: i64| {
                [0..cut, cut..work.extents[axis]].map(|side| {
                    let mut part = self.whole.clone();
                    part[axis] = side;
                    part
                })
            };
            // Writes that move together meet across any cut only if they do across the first.
            let together =
                writes.iter().all(|&at| work.accesses[at].strides[axis] == first.strides[axis]);
            if together && work.extents[axis] > 1 {
                let [before, after] = sides(1).map(|side| {
                    let mut blocks = Vec::new();
                    for access in writes.iter().map(|&at| &work.accesses[at]) {
                        let mut indices = access.within.clone();
                        indices[axis] = side[axis].clone();
                        cover(access, indices.into_iter(), layout.shape(), &mut blocks);
                    }
                    blocks
                });
                if !meet(&before, &after) {
                    return false;
                }
            }
            (1..ranks).any(|nth| {
                let [before, after] =
                    sides(cut(nth)).map(|side| work.touched(&writes, &side, layout.shape()));
                meet(&before, &after)
            })
        };
        self.deals.iter().zip(self.grid.counts).any(is_shared).then_some(first)
    }
}

/// A loop is cut only at multiples of this.
pub fn grain(work: Work, axis: usize) -> i64 {
    if work.is_pass() && axis + 1 == work.extents.len() { GRAIN } else { 1 }
}

/// The access whose homes the iterations go to: what is written, unless that is a coarse level and
/// a finer one is read.
pub fn anchor<'a, 'l>(work: Work<'a>, layouts: &'l [Layout]) -> Option<(&'a Access, &'l Layout)> {
    let is_moving = |access: &&Access| {
        work.extents.is_empty()
            || access.strides.iter().zip(work.parallel).any(|it| *it.0 != 0 && *it.1)
    };
    let moving = work.accesses.iter().filter(is_moving);
    let is_bounded = |(access, layout): &(&Access, &Layout)| {
        let Shape { extents, pitches } = layout.shape();
        access.hull().end - access.hull().start <= 2 * i128::from(extents[0] * pitches[0])
    };
    let candidates =
        moving.filter_map(|access| Some((access, &layouts[access.buffer?]))).filter(is_bounded);
    let size =
        |(access, layout): &(&Access, &Layout)| (volume(&access.within), layout.shape().pitches[0]);
    let first = candidates.clone().min_by_key(|it| (!it.0.writes, Reverse(size(it))))?;
    let is_finer = |it: &(&Access, &Layout)| {
        it.1.grid().ranks() > first.1.grid().ranks()
            && size(it).1 > size(&first).1
            && 2 * size(it).0 > size(&first).0
    };
    let finer = candidates.filter(is_finer).min_by_key(|it| Reverse(size(it)));
    (!first.1.is_parked()).then_some(finer.unwrap_or(first))
}

/// Whether a loop's steps go across an axis of the grid. A flat loop crosses the rows as well.
pub fn crosses(term: Spread, shape: &Shape, axis: usize) -> bool {
    match shape.axis_of(term.stride).cmp(&(axis + 1)) {
        Ordering::Less => false,
        Ordering::Equal => length(term) > 0,
        Ordering::Greater => length(term) > 2 * i128::from(shape.pitches[axis + 1]),
    }
}

/// Whether such a loop goes across it more than once.
pub fn wraps(term: Spread, shape: &Shape, axis: usize) -> bool {
    length(term) > i128::from(shape.pitches[axis]) + 2 * i128::from(shape.pitches[axis + 1])
}

fn length(term: Spread) -> i128 {
    term.reach().1 - term.reach().0
}

/// The parallel loop with the longest steps across an axis.
pub fn leading(work: Work, access: &Access, shape: &Shape, axis: usize) -> Option<(usize, Spread)> {
    let loops = access.terms().zip(work.parallel).enumerate();
    let crossing = loops.filter(|(_, (term, parallel))| **parallel && crosses(*term, shape, axis));
    crossing.map(|(at, (term, _))| (at, term)).max_by_key(|it| it.1.stride.unsigned_abs())
}

/// The deal along an axis of the grid that gives each rank the cells of `anchor` that it is home to.
fn follow(work: Work, anchor: &Access, layout: &Layout, axis: usize) -> Option<Deal> {
    let (shape, ranks) = (layout.shape(), layout.grid().counts[axis]);
    if ranks == 1 {
        return Some(Deal::One(0));
    }
    let (around, pitch) = (i128::from(shape.pitches[axis]), i128::from(shape.pitches[axis + 1]));
    let terms: Vec<_> = anchor.terms().collect();
    let leading = leading(work, anchor, shape, axis).map(|leading| leading.0);
    let others = (0..terms.len()).filter(|&term| Some(term) != leading);
    let first = others.fold(i128::from(anchor.offset), |byte, term| byte + terms[term].reach().0);
    let layout = *layout;
    let cut = move |nth| i128::from(layout.cut(axis, nth)) * pitch;
    let Some(leading) = leading else {
        let step = if axis == 2 { anchor.ty.bytes().into() } else { pitch };
        let span: i128 =
            terms.iter().filter(|it| crosses(**it, shape, axis)).map(|it| length(*it)).sum();
        let byte = first.rem_euclid(around);
        let holds = |ranks: &Ranks| (cut(ranks[0].start)..cut(ranks[0].end)).contains(&byte);
        let owner = *Grid::of([ranks, 1, 1]).search(0, &holds).first()?;
        return (span <= i128::from(NARROW) * step).then_some(Deal::One(owner));
    };
    if wraps(terms[leading], shape, axis) {
        return None;
    }

    let (stride, (low, high)) = (i128::from(terms[leading].stride), terms[leading].reach());
    let first = first - (first + (low + high) / 2).div_euclid(around) * around;
    let extent = work.extents[leading];
    // What falls outside the array, under a guard, goes to the nearest rank.
    let [at_start, at_end] = if stride > 0 { [0, extent] } else { [extent, 0] };
    let index = move |nth: usize| match cut(nth) {
        0 => at_start,
        byte if byte == around => at_end,
        byte if stride > 0 => (-(first - byte).div_euclid(stride)).clamp(0, extent.into()) as i64,
        byte => ((first - byte).div_euclid(-stride) + 1).clamp(0, extent.into()) as i64,
    };
    Some(Deal::along(work, leading, index))
}
