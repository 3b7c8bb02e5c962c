//! The cells that a launch touches, and whether its iterations get in each other's way.

use std::ops::Range;

use halocline_ir::{Span, Ty};
use serde::{Deserialize, Serialize};

use crate::specialise::IndexBox;

/// Iteration `i` of `within` touches the cell at `offset + Σ strides[d] × i[d]` bytes into its
/// buffer, plus some multiple from each spread.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    /// `None` for a pointer that cannot be traced to a parameter: it may touch anything.
    pub param: Option<usize>,
    pub buffer: Option<usize>,
    pub ty: Ty,
    pub writes: bool,
    pub atomic: bool,
    /// Every iteration of `within` makes this access, and at exactly that cell.
    pub certain: bool,
    pub within: IndexBox,
    pub offset: i64,
    pub strides: Vec<i64>,
    pub spread: Vec<Spread>,
    pub at: Span,
}

/// A part of an address that is only known to lie in a range, with both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spread {
    pub stride: i64,
    pub bounds: (i128, i128),
}

impl Spread {
    pub fn over(stride: i64, range: &Range<i64>) -> Spread {
        Spread { stride, bounds: (range.start.into(), i128::from(range.end) - 1) }
    }

    fn negated(self) -> Spread {
        Spread { stride: self.stride.wrapping_neg(), ..self }
    }

    /// Clamped to well beyond any buffer, so that sums cannot overflow.
    pub fn reach(&self) -> (i128, i128) {
        let ends = [self.bounds.0, self.bounds.1]
            .map(|end| end.saturating_mul(self.stride.into()).clamp(-1 << 100, 1 << 100));
        (ends[0].min(ends[1]), ends[0].max(ends[1]))
    }
}

impl Access {
    /// The axes and the spreads, as ranges alike.
    pub fn terms(&self) -> impl Iterator<Item = Spread> {
        let axes = self.strides.iter().zip(&self.within);
        axes.map(|(&stride, range)| Spread::over(stride, range)).chain(self.spread.iter().copied())
    }

    /// From the first byte that it may touch to past the last.
    pub fn hull(&self) -> Range<i128> {
        hull_of(self.offset, self.ty.bytes().into(), self.terms())
    }

    /// Its first byte, and each stride with the number of its multiples, the shortest first.
    fn lattice(&self) -> (i128, Vec<(i128, i128)>) {
        let step = |it: Spread| (i128::from(it.stride).abs(), it.bounds.1 - it.bounds.0 + 1);
        let mut steps = Vec::from_iter(self.terms().map(step).filter(|it| it.0 > 0 && it.1 > 1));
        steps.sort();
        steps.insert(0, (1, self.ty.bytes().into()));
        (self.hull().start, steps)
    }
}

pub(crate) fn hull_of(offset: i64, bytes: i64, terms: impl Iterator<Item = Spread>) -> Range<i128> {
    let first = i128::from(offset)..i128::from(offset) + i128::from(bytes);
    terms.fold(first, |hull, term| hull.start + term.reach().0..hull.end + term.reach().1)
}

/// Two iterations that differ along an axis and touch one cell, one of them writing it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub proven: bool,
    /// Indices into the accesses.
    pub write: usize,
    pub other: usize,
}

/// The worst conflict along each of `axes` axes.
pub fn conflicts(accesses: &[Access], axes: usize) -> Vec<Option<Conflict>> {
    let mut worst: Vec<Option<Conflict>> = vec![None; axes];
    for (write, a) in accesses.iter().enumerate().filter(|(_, a)| a.writes) {
        for (other, b) in accesses.iter().enumerate() {
            let traced = a.buffer.is_some() && b.buffer.is_some();
            if (traced && a.buffer != b.buffer)
                || (a.atomic && b.atomic)
                || (b.writes && other < write)
            {
                continue;
            }
            let (first, second) = (a.hull(), b.hull());
            if traced && (first.end <= second.start || second.end <= first.start) {
                continue;
            }
            for (axis, worst) in worst.iter_mut().enumerate() {
                let verdict = if traced { meet(a, b, axis) } else { None };
                let proven = verdict == Some(true) && a.certain && b.certain;
                if verdict != Some(false)
                    && worst.as_ref().is_none_or(|known| proven && !known.proven)
                {
                    *worst = Some(Conflict { proven, write, other });
                }
            }
        }
    }
    worst
}

/// Whether `a` at iteration x and `b` at iteration y overlap for some x and y that differ on
/// `axis`. `None` if that cannot be told.
fn meet(a: &Access, b: &Access, axis: usize) -> Option<bool> {
    let others =
        |access| Access::terms(access).enumerate().filter(|term| term.0 != axis).map(|term| term.1);
    let mut terms: Vec<Spread> = others(a).chain(others(b).map(Spread::negated)).collect();

    // With x = y + distance, the axis adds a's stride × distance + the strides' difference × y.
    let (x, y) = (
        Spread::over(a.strides[axis], &a.within[axis]),
        Spread::over(b.strides[axis], &b.within[axis]),
    );
    terms.push(Spread { stride: x.stride.wrapping_sub(y.stride), ..y });
    let (least, greatest) = (x.bounds.0 - y.bounds.1, x.bounds.1 - y.bounds.0);
    let mut verdict = Some(false);
    for bounds in [(least.max(1), greatest), (least, greatest.min(-1))] {
        if bounds.0 <= bounds.1 {
            match solvable(terms.iter().copied().chain([Spread { bounds, ..x }]), overlap(a, b)) {
                // With unequal strides, x may have left its range.
                Some(true) if x.stride == y.stride => return Some(true),
                Some(false) => {}
                _ => verdict = None,
            }
        }
    }
    verdict
}

/// Whether any iterations of two accesses to known buffers might touch one cell.
pub fn may_overlap(a: &Access, b: &Access) -> bool {
    a.buffer == b.buffer && would_overlap(a, b)
}

/// The same, if they are to one buffer. Two launches may have different numbers for it.
pub fn would_overlap(a: &Access, b: &Access) -> bool {
    solvable(a.terms().chain(b.terms().map(Spread::negated)), overlap(a, b)) != Some(false)
}

/// Whether each iteration that makes the `other` access is sure to `write` that very cell, if they
/// are to one buffer.
pub fn fills_cell_of(write: &Access, other: &Access) -> bool {
    let is_plain = write.writes && write.certain && !write.atomic && write.ty == other.ty;
    if !is_plain || !write.spread.is_empty() || !other.spread.is_empty() {
        return false;
    }
    let mut distance = i128::from(write.offset) - i128::from(other.offset);
    for ((own, theirs), cells) in write.strides.iter().zip(&other.strides).zip(&other.within) {
        if own != theirs && cells.end - cells.start > 1 {
            return false;
        }
        distance += (i128::from(*own) - i128::from(*theirs)) * i128::from(cells.start);
    }
    distance == 0 && crate::specialise::contains(&write.within, &other.within)
}

/// Whether `write` is sure to fill every byte that `other` may touch, if they are to one buffer.
pub fn covers(write: &Access, other: &Access) -> bool {
    let (start, steps) = write.lattice();
    // The written bytes as runs within runs, the shortest first.
    let mut runs: Vec<(i128, i128)> = Vec::new();
    for (stride, count) in steps {
        match runs.last_mut() {
            Some(inner) if inner.0 * inner.1 == stride => inner.1 *= count,
            Some(inner) if inner.0 * inner.1 > stride => return false,
            _ => runs.push((stride, count)),
        }
    }
    // The place of the other's furthest byte in each run.
    let (first, steps) = other.lattice();
    let mut places = vec![0i128; runs.len()];
    for (mut bytes, count) in steps.into_iter().chain([(first - start, 2)]) {
        for (place, (stride, _)) in places.iter_mut().zip(&runs).rev() {
            *place = place.saturating_add((bytes / stride).saturating_mul(count - 1));
            bytes %= stride;
        }
    }
    let is_plain = write.writes && write.certain && !write.atomic;
    is_plain && first >= start && places.iter().zip(&runs).all(|(place, run)| *place < run.1)
}

/// The least and the most by which `a` moves further than `b` when the two overlap.
fn overlap(a: &Access, b: &Access) -> (i128, i128) {
    let gap = i128::from(b.offset) - i128::from(a.offset);
    (gap - i128::from(a.ty.bytes()) + 1, gap + i128::from(b.ty.bytes()) - 1)
}

/// Whether some choice of multiples sums to a number within `target`.
fn solvable(terms: impl Iterator<Item = Spread>, target: (i128, i128)) -> Option<bool> {
    // Terms with one stride act as a single term over the sum of their ranges.
    let mut merged: Vec<Spread> = Vec::new();
    for Spread { stride, bounds: (low, high) } in terms.filter(|term| term.stride != 0) {
        let (low, high) = if stride < 0 { (-high, -low) } else { (low, high) };
        let stride = stride.checked_abs()?;
        match merged.iter_mut().find(|term| term.stride == stride) {
            Some(term) => term.bounds = (term.bounds.0 + low, term.bounds.1 + high),
            None => merged.push(Spread { stride, bounds: (low, high) }),
        }
    }
    merged.sort_by_key(|term| std::cmp::Reverse(term.stride));
    search(&merged, target, &mut 2000)
}

/// Tries each multiple of the widest stride that the rest could make up for. In a grid there are
/// one or two of those.
fn search(terms: &[Spread], (low, high): (i128, i128), budget: &mut u32) -> Option<bool> {
    let Some((widest, rest)) = terms.split_first() else { return Some(low <= 0 && 0 <= high) };
    let divisor = terms.iter().fold(0, |divisor, term| gcd(divisor, term.stride.into()));
    if high.div_euclid(divisor) * divisor < low {
        return Some(false);
    }
    let slack = rest.iter().map(Spread::reach).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
    let stride = i128::from(widest.stride);
    let first = widest.bounds.0.max(-(slack.1 - low).div_euclid(stride));
    let last = widest.bounds.1.min((high - slack.0).div_euclid(stride));
    for multiple in first..=last {
        *budget = budget.checked_sub(1)?;
        if search(rest, (low - multiple * stride, high - multiple * stride), budget)? {
            return Some(true);
        }
    }
    Some(false)
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a[(j + down) * pitch + i + right]` over 50 × `width` iterations.
    fn cell(writes: bool, pitch: i64, width: i64, down: i64, right: i64) -> Access {
        Access {
            param: Some(0),
            buffer: Some(0),
            ty: Ty::F64,
            writes,
            atomic: false,
            certain: true,
            within: vec![0..50, 0..width],
            offset: 8 * (down * pitch + right),
            strides: vec![8 * pitch, 8],
            spread: vec![],
            at: Span::default(),
        }
    }

    fn proven(accesses: &[Access]) -> Vec<Option<bool>> {
        conflicts(accesses, 2).into_iter().map(|conflict| Some(conflict?.proven)).collect()
    }

    #[test]
    fn an_update_in_place_is_independent() {
        assert_eq!(proven(&[cell(true, 100, 98, 1, 1), cell(false, 100, 98, 1, 1)]), [None, None]);
    }

    #[test]
    fn a_neighbour_conflicts_along_its_own_axis_only() {
        let write = cell(true, 100, 98, 1, 1);
        assert_eq!(proven(&[write.clone(), cell(false, 100, 98, 0, 1)]), [Some(true), None]);
        assert_eq!(proven(&[write, cell(false, 100, 98, 1, 0)]), [None, Some(true)]);
    }

    #[test]
    fn rows_longer_than_the_pitch_overlap() {
        assert_eq!(proven(&[cell(true, 100, 101, 0, 0)]), [Some(true), Some(true)]);
    }

    #[test]
    fn a_write_covers_only_the_cells_of_its_own_box() {
        let write = cell(true, 100, 98, 1, 1);
        assert!(covers(&write, &write) && covers(&write, &cell(false, 100, 97, 1, 2)));
        for (down, right) in [(0, 1), (2, 1), (1, 0), (1, 2)] {
            assert!(!covers(&write, &cell(false, 100, 98, down, right)));
        }
        assert!(!covers(&Access { certain: false, ..write.clone() }, &write));
        // Whole rows make one run, in which a row may go on into the next.
        assert!(covers(&cell(true, 200, 200, 0, 0), &cell(false, 100, 98, 3, 50)));
        let every_other = Access { strides: vec![1600, 16], ..cell(true, 200, 98, 0, 0) };
        assert!(!covers(&every_other, &cell(false, 200, 2, 0, 0)));
    }

    #[test]
    fn an_indirect_write_cannot_be_told() {
        let spread = vec![Spread { stride: 8, bounds: Ty::I32.int_range() }];
        let write = Access { certain: false, spread, ..cell(true, 100, 98, 0, 0) };
        assert_eq!(proven(&[write]), [Some(false), Some(false)]);
    }
}
