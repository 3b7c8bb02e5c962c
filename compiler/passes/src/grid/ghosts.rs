//! Takes the stores to ghost cells out of a kernel, as copies that follow it.
//!
//! Before: `a[y][x] = v; if y == 1 { a[n][x] = v }`
//! After:  `a[y][x] = v`, and then for all threads `if y == 1 { a[n][x] = a[y][x] }`
//!
//! The kernel then stores cell by cell, and the copy is one that a fused pass knows. Needs different
//! pointers to lead to different arrays, and threads that never meet.

use halocline_ir::{CmpOp, Expr, Stmt, free_exits, walk};

use super::own_accesses;
use super::values::{NO_LOADS, changing, is_closed};
use crate::analysis::roots::{Root, Roots};
use crate::flow::{self, Vars};

/// Gives a thread's code for each copy, in order.
pub fn peel(body: &mut Vec<Stmt>) -> Vec<Vec<Stmt>> {
    let roots = Roots::of(body, &flow::exposed(body));
    let mut uses = Vec::new();
    walk(body, &mut |stmt| uses.extend(own_accesses(stmt).iter().map(|it| roots.root(it.0))));
    let mut peeler = Peeler { roots, uses, changing: changing(body), copies: Vec::new() };
    peeler.body(body, &[]);
    peeler.copies
}

struct Peeler {
    roots: Roots,
    /// The array of each load and store of the kernel.
    uses: Vec<Root>,
    changing: Vars,
    copies: Vec<Vec<Stmt>>,
}

impl Peeler {
    fn is_closed(&self, expr: &Expr) -> bool {
        is_closed(expr, &self.changing, NO_LOADS)
    }

    /// `path` holds the conditions that lead here.
    fn body(&mut self, body: &mut Vec<Stmt>, path: &[Expr]) {
        let mut position = 0;
        while position < body.len() && free_exits(&body[..=position]).is_empty() {
            if let Stmt::If { cond, then, otherwise } = &mut body[position]
                && self.is_closed(cond)
            {
                self.body(then, &[path, std::slice::from_ref(cond)].concat());
                self.body(otherwise, &[path, &[!cond.clone()]].concat());
            }
            let copies = self.copies_after(&body[position], &body[position + 1..]);
            body.drain(position + 1..position + 1 + copies.len());
            let guard = |inner, cond: &Expr| vec![Stmt::when(cond.clone(), inner)];
            self.copies.extend(copies.into_iter().map(|it| path.iter().rfold(vec![it], guard)));
            position += 1;
        }
    }

    /// The statements right after a store that repeat it elsewhere, if nothing else uses its array.
    fn copies_after(&self, store: &Stmt, rest: &[Stmt]) -> Vec<Stmt> {
        let Stmt::Store { addr: source, value, .. } = store else { return Vec::new() };
        let root = self.roots.root(source);
        let as_copy = |stmt: &Stmt| {
            let Stmt::If { cond, then, otherwise } = stmt else { return None };
            let ([Stmt::Store { addr, value: own, at, .. }], []) = (&then[..], &otherwise[..])
            else {
                return None;
            };
            let is_ghost = matches!(cond, Expr::Compare(CmpOp::Eq, ..))
                && own.is_like(value)
                && self.roots.root(addr) == root
                && [cond, addr, source].into_iter().all(|it| self.is_closed(it));
            let value = Expr::load(value.ty(), source.clone(), at.clone());
            is_ghost.then(|| {
                Stmt::when(cond.clone(), vec![Stmt::store(addr.clone(), value, at.clone())])
            })
        };
        let copies = Vec::from_iter(rest.iter().map_while(as_copy));
        let is_alone = self.uses.iter().filter(|it| **it == root).count() == 1 + copies.len();
        if is_alone && matches!(root, Root::Entry(_)) { copies } else { Vec::new() }
    }
}
