//! The cells of one row of a plane, in an array or in a ring.

use halocline_ir::{Expr, Schedule as Loop, Space, Stmt, Ty};

use super::{each, each_side, narrowed};
use crate::code::{Code, Reg, load, store};

#[derive(Clone, Copy)]
pub struct Line {
    /// The address that column 0 would have.
    pub start: Reg,
    pub stride: i64,
    pub ty: Ty,
    /// If the odd columns lie apart from the even ones: the bytes from column 0 to column 1.
    pub odd: Option<i64>,
}

#[derive(Clone)]
pub enum Column {
    At(Expr),
    /// Twice the first number, plus the second.
    InPair(Reg, i64),
}

impl Column {
    pub fn get(&self) -> Expr {
        match self {
            Column::At(x) => x.clone(),
            Column::InPair(pair, more) => *pair * 2 + *more,
        }
    }

    pub fn beside(&self, shift: i64) -> Column {
        match self {
            Column::At(x) => Column::At(x.clone() + shift),
            Column::InPair(pair, more) => Column::InPair(*pair, more + shift),
        }
    }
}

impl Line {
    pub fn cell(self, column: &Column) -> Expr {
        let bytes = match (self.odd, column) {
            (None, _) => column.get() * self.stride,
            (Some(odd), Column::At(x)) => (x.clone() >> 1) * self.stride + (x.clone() & 1) * odd,
            (Some(odd), &Column::InPair(pair, more)) => {
                pair * self.stride + ((more >> 1) * self.stride + (more & 1) * odd)
            }
        };
        self.start.get().offset(bytes)
    }

    pub fn load(self, column: &Column) -> Expr {
        load(self.ty, self.cell(column), Space::Any)
    }

    pub fn store(self, column: &Column, value: Expr) -> Stmt {
        store(self.cell(column), value, Space::Any)
    }
}

/// The pairs whose even or odd column is among these.
pub fn pairs(code: &mut Code, columns: (Reg, Reg), half: i64) -> (Reg, Reg) {
    (code.var((columns.0 + (1 - half)) >> 1), code.var((columns.1 + (1 - half)) >> 1))
}

pub fn copy(code: &mut Code, to: Line, from: Line, columns: (Reg, Reg)) {
    let one = |code: &mut Code, x: Column| code.push(to.store(&x, from.load(&x)));
    if to.odd.is_none() && from.odd.is_none() {
        return each(code, columns, Loop::Independent, |code, x| one(code, Column::At(x.get())));
    }
    let whole = narrowed(code, columns, (columns.0 + 1) & -2, columns.1 & -2);
    let pairs = pairs(code, whole, 0);
    each(code, pairs, Loop::Independent, |code, pair| {
        (0..2).for_each(|half| one(code, Column::InPair(pair, half)));
    });
    each_side(code, columns, whole, |code, side| {
        each(code, side, Loop::Seq, |code, x| one(code, Column::At(x.get())));
    });
}
