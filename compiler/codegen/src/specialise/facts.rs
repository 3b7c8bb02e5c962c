//! What is known of the integers in a specialised kernel.
//!
//! Every integer has a range. One that depends only on the iteration may also be known piece by
//! piece: `i > 0 ? i - 1 : 0` is 0 on one box of iterations and `i - 1` on another. That is how
//! guards, clamped edges and periodic subscripts come out as exact stencils.

use std::collections::BTreeMap;

use halocline_ir::{BinOp, Bounds, CmpOp, Ty, UnOp, Value, VarId};

use super::affine::{Affine, IndexBox, coalesce, intersect, volume};

/// Disjoint boxes, each with the value on it.
pub type Pieces = Vec<(IndexBox, Affine)>;

const MAX_PIECES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    /// The variable of each axis.
    pub indices: Vec<VarId>,
    pub bounds: BTreeMap<VarId, Bounds>,
    pub pieces: BTreeMap<VarId, Pieces>,
    /// Pointers that are a parameter or a private array plus a number of bytes.
    pub addresses: BTreeMap<VarId, (halocline_ir::Expr, Affine)>,
}

pub fn fits(bounds: Bounds, ty: Ty) -> bool {
    let (least, greatest) = ty.int_range();
    least <= bounds.0 && bounds.1 <= greatest
}

impl Facts {
    pub fn axis_of(&self, var: VarId) -> Option<usize> {
        self.indices.iter().position(|&index| index == var)
    }

    pub fn range(&self, form: &Affine, within: &IndexBox) -> Bounds {
        let start = i128::from(form.constant);
        form.terms.iter().fold((start, start), |(low, high), &(var, factor)| {
            let (least, greatest) = match self.axis_of(var) {
                Some(axis) => (within[axis].start.into(), i128::from(within[axis].end) - 1),
                None => self.bounds[&var],
            };
            let ends = [least, greatest].map(|end| end.saturating_mul(factor.into()));
            (low.saturating_add(ends[0].min(ends[1])), high.saturating_add(ends[0].max(ends[1])))
        })
    }

    /// The forms on each part of `live` where the pieces of their variables are the same.
    pub fn cases(&self, forms: &[&Affine], live: &[IndexBox]) -> Vec<(IndexBox, Vec<Affine>)> {
        let own: Vec<Affine> = forms.iter().map(|&form| form.clone()).collect();
        let mut cases: Vec<_> = live.iter().map(|part| (part.clone(), own.clone())).collect();
        let mut vars: Vec<VarId> = forms.iter().flat_map(|f| &f.terms).map(|term| term.0).collect();
        vars.sort();
        vars.dedup();
        for var in vars {
            let Some(pieces) = self.pieces.get(&var) else { continue };
            let finer: Vec<_> = (cases.iter())
                .flat_map(|(part, forms)| {
                    pieces.iter().filter_map(move |(piece, value)| {
                        let common = intersect(part, piece)?;
                        Some((common, forms.iter().map(|form| form.replace(var, value)).collect()))
                    })
                })
                .collect();
            if finer.len() <= MAX_PIECES {
                cases = finer;
            }
        }
        cases
    }

    /// Applies `operation` to each case of the operands, whose type is `ty`.
    pub fn piecewise(
        &self,
        ty: Ty,
        operands: &[&Affine],
        live: &[IndexBox],
        operation: impl Fn(IndexBox, &[Affine]) -> Option<Pieces>,
    ) -> Option<Pieces> {
        let mut pieces = Pieces::new();
        for (part, forms) in self.cases(operands, live) {
            // An inner loop's count is worked out even if the outer one has no iterations.
            if volume(&part) == 0 || !forms.iter().all(|form| fits(self.range(form, &part), ty)) {
                return None;
            }
            pieces.extend(operation(part, &forms)?);
        }
        coalesce(&mut pieces);
        (pieces.len() <= MAX_PIECES).then_some(pieces)
    }

    /// Cuts `part` into boxes on which `form` is negative, and boxes on which it is not.
    fn by_sign(&self, form: &Affine, part: IndexBox) -> Option<Vec<(IndexBox, bool)>> {
        let (low, high) = self.range(form, &part);
        if high < 0 || low >= 0 {
            return Some(vec![(part, high < 0)]);
        }
        let &[(var, factor)] = form.terms.as_slice() else { return None };
        let axis = self.axis_of(var)?;
        let (constant, factor) = (i128::from(form.constant), i128::from(factor));
        let cut = if factor > 0 {
            -constant.div_euclid(factor)
        } else {
            constant.div_euclid(-factor) + 1
        };
        let (mut before, mut after) = (part.clone(), part);
        before[axis].end = cut as i64;
        after[axis].start = cut as i64;
        Some(vec![(before, factor > 0), (after, factor < 0)])
    }

    /// `below` where `test` is negative, and `other` elsewhere.
    fn choose(
        &self,
        test: &Affine,
        part: IndexBox,
        below: &Affine,
        other: &Affine,
    ) -> Option<Pieces> {
        let parts = self.by_sign(test, part)?.into_iter();
        Some(
            parts
                .map(|(part, negative)| (part, if negative { below } else { other }.clone()))
                .collect(),
        )
    }

    pub fn compare(&self, op: CmpOp, part: IndexBox, a: &Affine, b: &Affine) -> Option<Pieces> {
        // The difference is taken modulo 2^64, so it must be known not to wrap.
        let (left, right) = (self.range(a, &part), self.range(b, &part));
        if !fits((left.0 - right.1 - 1, left.1 - right.0), Ty::I64) {
            return None;
        }
        let difference = a.plus(b, -1);
        let truth = |sign: i64| Value::int(Ty::I64, sign).compare(op, Value::int(Ty::I64, 0));
        let [less, equal, greater] = [-1, 0, 1].map(|sign| Affine::constant(truth(sign).into()));
        if less == equal {
            return self.choose(&difference.shifted(-1), part, &less, &greater);
        }
        let mut pieces = Pieces::new();
        for (part, negative) in self.by_sign(&difference, part)? {
            if negative || equal == greater {
                pieces.push((part, if negative { &less } else { &equal }.clone()));
            } else {
                pieces.extend(self.choose(&difference.shifted(-1), part, &equal, &greater)?);
            }
        }
        Some(pieces)
    }

    pub fn unary(&self, op: UnOp, ty: Ty, part: IndexBox, a: &Affine) -> Option<Pieces> {
        match op {
            UnOp::Abs => self.choose(a, part, &a.times(-1), a),
            UnOp::Not if ty == Ty::Bool => Some(vec![(part, a.times(-1).shifted(1))]),
            _ => None,
        }
    }

    pub fn binary(
        &self,
        op: BinOp,
        ty: Ty,
        part: IndexBox,
        a: &Affine,
        b: &Affine,
    ) -> Option<Pieces> {
        let whole = |form| Some(vec![(part.clone(), form)]);
        let small =
            |form| self.range(form, &part).0 > -(1 << 62) && self.range(form, &part).1 < 1 << 62;
        match (op, a.as_constant(), b.as_constant()) {
            (_, Some(a), Some(b)) => {
                whole(Affine::constant(Value::int(ty, a).binary(op, Value::int(ty, b))?.as_i64()))
            }
            (BinOp::Add, ..) => whole(a.plus(b, 1)),
            (BinOp::Sub, ..) => whole(a.plus(b, -1)),
            (BinOp::Mul, Some(scale), _) => whole(b.times(scale)),
            (BinOp::Mul, _, Some(scale)) => whole(a.times(scale)),
            (BinOp::And, Some(0), _) | (BinOp::And, _, Some(0)) => whole(Affine::constant(0)),
            (BinOp::Min, ..) if small(a) && small(b) => self.choose(&a.plus(b, -1), part, a, b),
            (BinOp::Max, ..) if small(a) && small(b) => self.choose(&a.plus(b, -1), part, b, a),
            (BinOp::Rem, _, Some(modulus)) if modulus > 0 => {
                let mut pieces = Pieces::new();
                for (part, is_negative) in self.by_sign(a, part)? {
                    let sign = if is_negative { -1 } else { 1 };
                    let wrapped = self.wrap(&a.times(sign).divided(modulus).1, part, modulus)?;
                    pieces.extend(wrapped.into_iter().map(|(part, form)| (part, form.times(sign))));
                }
                Some(pieces)
            }
            (BinOp::Div, _, Some(divisor)) if divisor > 0 && self.range(a, &part).0 >= 0 => {
                whole(self.quotient(a, &part, divisor)?)
            }
            (BinOp::Shr, _, Some(count @ 0..31)) => whole(self.quotient(a, &part, 1 << count)?),
            (BinOp::And, _, Some(mask))
                if (1..1 << 62).contains(&mask) && mask & (mask + 1) == 0 =>
            {
                self.wrap(&a.divided(mask + 1).1, part, mask + 1)
            }
            _ => None,
        }
    }

    /// Rounded down, if what does not divide evenly stays between two multiples.
    fn quotient(&self, form: &Affine, part: &IndexBox, divisor: i64) -> Option<Affine> {
        let (quotient, rest) = form.divided(divisor);
        let (low, high) = self.range(&rest, part);
        let [low, high] = [low, high].map(|end| end.div_euclid(divisor.into()));
        (low == high).then(|| quotient.shifted(low as i64))
    }

    /// `form` modulo `modulus`, if it wraps at most twice.
    fn wrap(&self, form: &Affine, part: IndexBox, modulus: i64) -> Option<Pieces> {
        let (low, high) = self.range(form, &part);
        let first = low.div_euclid(modulus.into());
        if high.div_euclid(modulus.into()) - first > 2 {
            return None;
        }
        let reduced = form.shifted((first as i64).wrapping_mul(-modulus));
        let mut pieces = Pieces::new();
        for (part, in_first) in self.by_sign(&reduced.shifted(-modulus), part)? {
            if in_first {
                pieces.push((part, reduced.clone()));
            } else {
                pieces.extend(self.wrap(&reduced, part, modulus)?);
            }
        }
        Some(pieces)
    }
}
