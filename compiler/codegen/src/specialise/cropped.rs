//! A kernel for one rank's part of a launch, whose buffers are cropped.

use halocline_ir::{Expr, Stmt, Ty, VarId};
use rustc_hash::FxHashMap;

use super::control::Unrolling;
use super::symbolic::{self, Run, Sym};
use super::{Affine, IndexBox, Specialised, specialise};
use crate::code::{ge, min};
use crate::crop::{Crop, Window};

/// A sum that may be larger may have wrapped round, and its terms then say nothing apart.
const MOST_TURNS: i128 = 1 << 30;

impl Specialised {
    /// The kernel whose iterations are those of `part`, counted from its first. A ragged nest may have
    /// fewer. `crops` is by buffer, and the kernel takes one more pointer into each that it uses.
    pub fn cropped(&self, part: &IndexBox, crops: &[Crop]) -> Specialised {
        let (mut kernel, mut indices) = (self.kernel.clone(), FxHashMap::<VarId, Expr>::default());
        for (axis, range) in kernel.axes.iter_mut().zip(part) {
            axis.count.rewrite(&mut |node| {
                if let Expr::Var(var, _) = node
                    && let Some(index) = indices.get(var)
                {
                    *node = index.clone();
                }
            });
            axis.count = min(axis.count.clone(), range.end) - range.start;
            let old = std::mem::replace(&mut axis.index, kernel.frame.new_var("", Ty::I64));
            indices.insert(old, kernel.frame.read(axis.index) + range.start);
            kernel.body.insert(0, Stmt::Assign(old, indices[&old].clone()));
        }
        let (moved, _) = symbolic::run(&kernel, &self.args(), None, Unrolling::SHORT, crops);
        specialise(&moved.kernel, &moved.args()).0
    }
}

impl Run<'_> {
    /// Where this byte of a buffer lies, if that is cropped.
    pub(super) fn cropped_address(&mut self, buffer: usize, byte: Affine) -> Option<Expr> {
        let crop = self.crops.get(buffer).filter(|it| !it.is_whole())?;
        let byte = crop.0.iter().fold(byte, |byte, window| {
            let turn = self.turn(window, &byte);
            byte.plus(&turn, -window.dropped())
        });
        // With the place of the first access in a parameter, most ranks have the same code.
        let known = self.origins.iter().find(|it| it.1.0 == buffer).copied();
        let (param, (_, offset)) = known.unwrap_or_else(|| {
            let origin = (self.new_param(Ty::Ptr), (buffer, byte.constant));
            self.origins.push(origin);
            origin
        });
        Some(self.address(&self.frame.read(param), &byte.shifted(offset.wrapping_neg())))
    }

    /// The number of the window's period in which a byte lies.
    fn turn(&mut self, window: &Window, byte: &Affine) -> Affine {
        let mut whole = Affine::default();
        for &(var, factor) in &byte.terms {
            whole = whole.plus(&Affine::of(var), window.turns_in(factor));
        }
        let rest = byte.plus(&whole, -window.period).shifted(-window.start);
        let cases = self.facts.cases(&[&rest], &self.live);
        let ranges = cases.iter().map(|(part, forms)| self.facts.range(&forms[0], part));
        let (low, high) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        let [first, last] = [low, high].map(|end| end.div_euclid(window.period.into()));
        // No byte of a buffer lies before the period that ends at the window's start.
        let (whole, rest, first, last) = match first < -MOST_TURNS || last > MOST_TURNS {
            true => (Affine::default(), byte.shifted(-window.start), -1, i64::MAX / window.period),
            false => (whole, rest, first as i64, last as i64),
        };
        if first == last {
            return whole.shifted(first);
        }
        let beyond = self.operand(&Sym::Int(Ty::I64, rest.shifted(-first * window.period)));
        let more = match last - first {
            1 => ge(beyond, window.period).cast(Ty::I64),
            _ => beyond / window.period,
        };
        let more = self.define(more, Some((0, (last - first).into())), None);
        whole.shifted(first).plus(more.form().expect("it is an integer"), 1)
    }
}
