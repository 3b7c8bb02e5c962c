//! The value of an expression. An array is never stored: it is a rule for each element.

use std::rc::Rc;

use halocline_ir::{self as ir, CmpOp, Ty};

use super::{Lowered, Lowerer, Type, compare, convert, fold, known, long};
use crate::ast::At;

/// One element: a number, the two parts of a complex one, or all the numbers in a record.
pub type Parts = Vec<ir::Expr>;

type Rule<'a> = Rc<dyn Fn(&mut Lowerer<'a>, &[ir::Expr]) -> Lowered<Parts> + 'a>;

/// The most elements that an array may have if each is written out.
pub const LONGEST_LIST: i64 = 1 << 14;

#[derive(Clone)]
pub struct Operand<'a> {
    pub ty: Type,
    /// The `I64` extents. One that is negative stands for 0.
    pub shape: Vec<ir::Expr>,
    /// Takes `I64` indices that count from 0.
    rule: Rule<'a>,
}

impl<'a> Operand<'a> {
    pub fn new(
        ty: Type,
        shape: Vec<ir::Expr>,
        rule: impl Fn(&mut Lowerer<'a>, &[ir::Expr]) -> Lowered<Parts> + 'a,
    ) -> Operand<'a> {
        Operand { ty, shape, rule: Rc::new(rule) }
    }

    pub fn scalar(ty: Type, parts: Parts) -> Operand<'a> {
        Operand::new(ty, Vec::new(), move |_, _| Ok(parts.clone()))
    }

    pub fn number(value: ir::Expr) -> Operand<'a> {
        let ty = match value.ty() {
            Ty::Bool => Type::Logical(Ty::I32),
            ty if ty.is_float() => Type::Real(ty),
            ty => Type::Integer(ty),
        };
        Operand::scalar(ty, vec![value])
    }

    pub fn list(ty: Type, items: Vec<Parts>) -> Operand<'a> {
        Operand::new(ty, vec![long(items.len() as i64)], move |this, index| {
            let index = this.reusable(index[0].clone());
            Ok(match items.is_empty() {
                true => ty.parts().into_iter().map(|ty| ir::Expr::int(ty, 0)).collect(),
                false => choose(&items, 0, &index),
            })
        })
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// A scalar has the same value at any index.
    pub fn at(&self, lowerer: &mut Lowerer<'a>, index: &[ir::Expr]) -> Lowered<Parts> {
        (self.rule)(lowerer, index)
    }

    /// The first part, which for most types is all.
    pub fn number_at(&self, lowerer: &mut Lowerer<'a>, index: &[ir::Expr]) -> Lowered<ir::Expr> {
        Ok(self.at(lowerer, index)?.into_iter().next().unwrap_or(long(0)))
    }
}

/// Finds `items[index - first]` by bisection.
fn choose(items: &[Parts], first: usize, index: &ir::Expr) -> Parts {
    let (low, high) = items.split_at(items.len() / 2);
    if low.is_empty() {
        return high[0].clone();
    }
    let (middle, is_low) =
        (first + low.len(), compare(index, CmpOp::Lt, (first + low.len()) as i64));
    match is_low.as_const().map(ir::Value::is_true) {
        Some(true) => choose(low, first, index),
        Some(false) => choose(high, middle, index),
        None => select(&is_low, choose(low, first, index), choose(high, middle, index)),
    }
}

pub fn select(cond: &ir::Expr, a: Parts, b: Parts) -> Parts {
    let pick =
        |(a, b): (ir::Expr, ir::Expr)| if a == b { a } else { fold(cond.clone().select(a, b)) };
    a.into_iter().zip(b).map(pick).collect()
}

impl<'a> Lowerer<'a> {
    /// Applies `rule` to each element of operands that have one shape, or are scalars.
    pub(super) fn elemental(
        &mut self,
        ty: Type,
        operands: Vec<Operand<'a>>,
        at: At,
        rule: impl Fn(&mut Self, Vec<Parts>) -> Lowered<Parts> + 'a,
    ) -> Lowered<Operand<'a>> {
        let shape = self.common_shape(&operands, at)?;
        let result = Operand::new(ty, shape, move |this, index| {
            let elements = operands.iter().map(|it| it.at(this, index)).collect::<Lowered<_>>()?;
            rule(this, elements)
        });
        self.settle(result)
    }

    pub(super) fn common_shape(&self, operands: &[Operand<'a>], at: At) -> Lowered<Vec<ir::Expr>> {
        let mut arrays = operands.iter().filter(|it| it.rank() > 0);
        let mut shape = arrays.next().map(|it| it.shape.clone()).unwrap_or_default();
        for other in arrays {
            if other.rank() != shape.len() {
                return Err(self.error(at, "the arrays here have different ranks"));
            }
            for (extent, other) in shape.iter_mut().zip(&other.shape) {
                if known(extent).is_none() && known(other).is_some() {
                    *extent = other.clone();
                }
            }
        }
        Ok(shape)
    }

    /// A scalar is worked out where it is written, and once.
    pub(super) fn settle(&mut self, operand: Operand<'a>) -> Lowered<Operand<'a>> {
        match operand.rank() {
            0 => Ok(Operand::scalar(operand.ty, operand.at(self, &[])?)),
            _ => Ok(operand),
        }
    }

    /// Converts as an assignment does.
    pub(super) fn coerce(
        &mut self,
        operand: Operand<'a>,
        to: Type,
        at: At,
    ) -> Lowered<Operand<'a>> {
        match (operand.ty, to) {
            (from, _) if from == to => return Ok(operand),
            (Type::Logical(_), Type::Logical(_)) => return Ok(Operand { ty: to, ..operand }),
            // gfortran lets integers and logicals be assigned to each other.
            (Type::Logical(_), Type::Integer(_)) | (Type::Integer(_), Type::Logical(_)) => {}
            (from, _) if from.is_numeric() && to.is_numeric() => {}
            _ => return Err(self.error(at, "the types here do not fit each other")),
        }
        self.elemental(to, vec![operand], at, move |_, elements| {
            let mut given = elements.into_iter().flatten();
            let part = |ty| given.next().map_or(ir::Expr::int(ty, 0), |it| convert(it, ty));
            Ok(to.parts().into_iter().map(part).collect())
        })
    }

    /// All elements in Fortran's order.
    pub(super) fn enumerate(&mut self, operand: &Operand<'a>, at: At) -> Lowered<Vec<Parts>> {
        let indices = self.all_indices(&operand.shape, at)?;
        indices.iter().map(|index| operand.at(self, index)).collect()
    }

    pub(super) fn all_indices(&self, shape: &[ir::Expr], at: At) -> Lowered<Vec<Vec<ir::Expr>>> {
        let extents: Option<Vec<i64>> = shape.iter().map(|it| Some(known(it)?.max(0))).collect();
        let count = extents.iter().flatten().try_fold(1, |count: i64, it| count.checked_mul(*it));
        let (Some(extents), Some(count @ ..=LONGEST_LIST)) = (extents, count) else {
            let what = "an array here, unless it is small and its size is a constant";
            return Err(self.unsupported(at, what).help("write a loop"));
        };
        let index = |mut rest: i64| {
            let digit = |extent: &i64| {
                let digit = rest % extent;
                rest /= extent;
                long(digit)
            };
            extents.iter().map(digit).collect()
        };
        Ok((0..count).map(index).collect())
    }
}
