//! Keeps the cells that a run of statements updates in registers, and stores them at its end.
//!
//! Before: `a[i] = a[i] * p; b[i] = b[i] * p; a[i + 1] = a[i + 1] - a[i]; a[i] = a[i] + b[i]`
//! After:  three loads, the arithmetic, and three stores
//!
//! The assembler cannot tell that two arrays are apart. Left alone, a kernel that updates six in
//! place waits for memory six times in a row, and one that inverts a 5 × 5 block hundreds of times.

use halocline_ir::{Expr, Space, Stmt, Ty, VarId};

use crate::specialise::{Affine, Specialised};

/// Each takes up to two of a thread's 255 registers.
const MAX_WAITING: usize = 64;
const MAX_KNOWN: usize = 96;

pub fn sunk(specialised: &Specialised) -> Specialised {
    let mut sunk = specialised.clone();
    sink(specialised, &mut sunk.kernel.body);
    sunk
}

#[derive(Clone, PartialEq)]
struct Cell {
    buffer: usize,
    param: VarId,
    bytes: Affine,
    ty: Ty,
}

impl Cell {
    fn at(specialised: &Specialised, addr: &Expr, ty: Ty) -> Option<Cell> {
        let (param, bytes) = specialised.origin(addr)?;
        let (buffer, _) = specialised.pointers.get(param.index()).copied()??;
        Some(Cell { buffer, param, bytes, ty })
    }

    fn may_overlap(&self, other: &Cell) -> bool {
        let distance = self.bytes.constant.wrapping_sub(other.bytes.constant);
        let is_near =
            -i64::from(self.ty.bytes()) < distance && distance < i64::from(other.ty.bytes());
        self.buffer == other.buffer
            && (self.param != other.param || self.bytes.terms != other.bytes.terms || is_near)
    }
}

/// The statements since the last that was neither an assignment nor a plain store.
struct Run<'a> {
    specialised: &'a Specialised,
    done: Vec<Stmt>,
    /// Stores that have not been made yet, in order.
    waiting: Vec<(Cell, Stmt)>,
    /// What cells hold once those are made, the one unused for longest first.
    known: Vec<(Cell, Expr)>,
}

fn sink(specialised: &Specialised, body: &mut Vec<Stmt>) {
    let mut run = Run { specialised, done: Vec::new(), waiting: Vec::new(), known: Vec::new() };
    for mut stmt in std::mem::take(body) {
        match stmt {
            Stmt::Assign(var, value) => run.assign(var, value),
            Stmt::Store {
                ref addr, value: ref value @ (Expr::Var(..) | Expr::Const(_)), ..
            } if let Some(cell) = Cell::at(specialised, addr, value.ty()) => {
                run.store(cell, value.clone(), stmt)
            }
            _ => {
                run.flush();
                run.known.clear();
                stmt.bodies_mut().into_iter().for_each(|inner| sink(specialised, inner));
                run.done.push(stmt);
            }
        }
    }
    run.flush();
    *body = run.done;
}

impl Run<'_> {
    fn flush(&mut self) {
        self.done.extend(self.waiting.drain(..).map(|store| store.1));
    }

    fn learn(&mut self, cell: Cell, value: Expr) {
        self.known.drain(..self.known.len().saturating_sub(MAX_KNOWN - 1));
        self.known.push((cell, value));
    }

    fn store(&mut self, cell: Cell, value: Expr, store: Stmt) {
        self.known.retain(|known| !known.0.may_overlap(&cell));
        self.learn(cell.clone(), value);
        self.waiting.retain(|earlier| earlier.0 != cell);
        if self.waiting.len() == MAX_WAITING {
            self.flush();
        }
        self.waiting.push((cell, store));
    }

    fn assign(&mut self, var: VarId, mut value: Expr) {
        let specialised = self.specialised;
        // The outer option is for a load that a store could reach, and the inner for its cell.
        let loaded = |node: &Expr| match node {
            Expr::Load { ty, addr, space, .. } if *space != Space::ReadOnly => {
                Some(Cell::at(specialised, addr, *ty))
            }
            _ => None,
        };
        let cell = loaded(&value).flatten();
        if let Some(at) = self.known.iter().position(|known| Some(&known.0) == cell.as_ref()) {
            value = self.known.remove(at).1;
        }
        let sees_a_store = |node: &Expr| {
            loaded(node).is_some_and(|read| {
                read.is_none_or(|read| self.waiting.iter().any(|it| it.0.may_overlap(&read)))
            })
        };
        let uses_var = |expr: &Expr| expr.any(&|it| matches!(it, Expr::Var(v, _) if *v == var));
        let operands = || self.waiting.iter().flat_map(|store| store.1.exprs());
        if value.any(&sees_a_store) || operands().any(uses_var) {
            self.flush();
        }
        self.known.retain(|known| !uses_var(&known.1));
        cell.into_iter().for_each(|cell| self.learn(cell, Expr::Var(var, value.ty())));
        self.done.push(Stmt::Assign(var, value));
    }
}
