//! Integers as linear forms, and boxes of iterations.

use std::ops::Range;

use halocline_ir::VarId;

/// `constant + Σ factor × variable`, modulo 2^64. Terms are sorted, and no factor is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Affine {
    pub constant: i64,
    pub terms: Vec<(VarId, i64)>,
}

impl Affine {
    pub fn constant(constant: i64) -> Affine {
        Affine { constant, terms: Vec::new() }
    }

    pub fn of(var: VarId) -> Affine {
        Affine { constant: 0, terms: vec![(var, 1)] }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn factor(&self, var: VarId) -> i64 {
        self.terms.iter().find(|term| term.0 == var).map_or(0, |term| term.1)
    }

    /// `self + other × scale`.
    pub fn plus(&self, other: &Affine, scale: i64) -> Affine {
        let mut terms = self.terms.clone();
        for &(var, factor) in &other.terms {
            let factor = factor.wrapping_mul(scale);
            match terms.binary_search_by_key(&var, |term| term.0) {
                Ok(at) => terms[at].1 = terms[at].1.wrapping_add(factor),
                Err(at) => terms.insert(at, (var, factor)),
            }
        }
        terms.retain(|term| term.1 != 0);
        Affine { constant: self.constant.wrapping_add(other.constant.wrapping_mul(scale)), terms }
    }

    pub fn times(&self, scale: i64) -> Affine {
        Affine::default().plus(self, scale)
    }

    pub fn shifted(&self, by: i64) -> Affine {
        Affine { constant: self.constant.wrapping_add(by), terms: self.terms.clone() }
    }

    /// The terms that `divisor` divides, divided by it, and the rest.
    pub fn divided(&self, divisor: i64) -> (Affine, Affine) {
        let (mut whole, rest): (Vec<_>, _) =
            self.terms.iter().partition(|term: &&(VarId, i64)| term.1 % divisor == 0);
        whole.iter_mut().for_each(|term: &mut (VarId, i64)| term.1 /= divisor);
        (Affine { constant: 0, terms: whole }, Affine { constant: self.constant, terms: rest })
    }

    pub fn replace(&self, var: VarId, with: &Affine) -> Affine {
        let factor = self.factor(var);
        self.plus(&Affine::of(var), factor.wrapping_neg()).plus(with, factor)
    }
}

/// A range along each axis.
pub type IndexBox = Vec<Range<i64>>;

pub fn intersect(a: &[Range<i64>], b: &[Range<i64>]) -> Option<IndexBox> {
    let common = a.iter().zip(b).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end));
    common.map(|range| (!range.is_empty()).then_some(range)).collect()
}

pub fn contains(outer: &[Range<i64>], inner: &[Range<i64>]) -> bool {
    outer.iter().zip(inner).all(|(a, b)| a.start <= b.start && b.end <= a.end)
}

pub fn hull(a: &[Range<i64>], b: &[Range<i64>]) -> IndexBox {
    a.iter().zip(b).map(|(a, b)| a.start.min(b.start)..a.end.max(b.end)).collect()
}

/// The boxes that make up `part` without `hole`.
pub fn around(mut part: IndexBox, hole: Option<&IndexBox>) -> Vec<IndexBox> {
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

pub fn shifted(cells: &[Range<i64>], by: [i64; 3]) -> IndexBox {
    cells.iter().zip(by).map(|(range, by)| range.start + by..range.end + by).collect()
}

pub fn volume(range: &[Range<i64>]) -> u64 {
    range.iter().fold(1, |cells, axis| cells.saturating_mul((axis.end - axis.start).max(0) as u64))
}

/// Joins boxes with equal values wherever two make up one box.
pub fn coalesce<T: PartialEq>(parts: &mut Vec<(IndexBox, T)>) {
    let joinable = |a: &IndexBox, b: &IndexBox| {
        let mut differing = a.iter().zip(b).filter(|(a, b)| a != b);
        let touch = differing.next().is_none_or(|(a, b)| a.start <= b.end && b.start <= a.end);
        touch && differing.next().is_none()
    };
    let pairs = |count: usize| (0..count).flat_map(move |a| (a + 1..count).map(move |b| (a, b)));
    while let Some((a, b)) = pairs(parts.len())
        .find(|&(a, b)| parts[a].1 == parts[b].1 && joinable(&parts[a].0, &parts[b].0))
    {
        let (other, _) = parts.remove(b);
        parts[a].0 = hull(&parts[a].0, &other);
    }
}
