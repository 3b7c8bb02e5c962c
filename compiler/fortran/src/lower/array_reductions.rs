//! `reduction` on memory, as a rewrite of the statements under the directive.
//!
//! A few cells become a scalar each, so that their floating sums do not depend on the order. Many
//! integers are updated atomically.

use halocline_ir::{self as ir, CmpOp, Schedule, Ty};

use super::atomics::instruction;
use super::place::{Place, Root};
use super::{Lowerer, fold, known, long};
use crate::ast::At;

/// Each update tests its address against every cell.
const MOST_SCALARS: i64 = 16;

/// The bytes from `base` to `addr`, if that is how the address is written.
fn offset_from(base: &ir::Expr, addr: &ir::Expr) -> Option<ir::Expr> {
    match addr {
        ir::Expr::Offset(start, bytes) if **start == *base => Some((**bytes).clone()),
        _ => (addr == base).then(|| long(0)),
    }
}

/// A statement's value, with `old` for the cell that it stores to.
fn updated(addr: &ir::Expr, value: &ir::Expr, old: &ir::Expr) -> ir::Expr {
    let mut value = value.clone();
    value.rewrite(&mut |node| {
        if matches!(node, ir::Expr::Load { addr: read, .. } if **read == *addr) {
            *node = old.clone();
        }
    });
    value
}

impl<'a> Lowerer<'a> {
    /// Where that cannot be done, the loops in `code` are parallel only if that is proven.
    pub(super) fn reduce_memory(&mut self, place: &Place<'a>, code: &mut Vec<ir::Stmt>, at: At) {
        if self.accumulate(place, code, at).is_none() {
            self.share(at, "only a reduction on scalars, integers or a few reals runs in parallel");
            ir::walk_mut(code, &mut |stmt| match stmt {
                ir::Stmt::For(it) if it.info.schedule == Schedule::Independent => {
                    it.info.schedule = Schedule::Auto
                }
                _ => {}
            });
        }
    }

    fn accumulate(&mut self, place: &Place<'a>, code: &mut Vec<ir::Stmt>, at: At) -> Option<()> {
        let (Root::Memory(memory), &[ty]) = (&place.root, &place.ty.parts()[..]) else {
            return None;
        };
        let (base, old) = (&memory.base, ir::Expr::Var(self.frame.new_var("", ty), ty));
        let count = place
            .bounds()
            .iter()
            .try_fold(1i64, |count, it| count.checked_mul(known(it.extent.as_ref()?)?));
        let cells = self
            .all_indices(&self.shape(place, at).ok()?, at)
            .ok()
            .filter(|_| count.is_some_and(|it| it <= MOST_SCALARS));

        // The memory must be used in no other way than to update a cell.
        let (mut uses, mut updates, mut are_single) =
            (0, 0, ty.is_int() && ty.bytes() >= 4 && matches!(base, ir::Expr::Var(..)));
        ir::walk_exprs(code, &mut |node| uses += usize::from(node == base));
        ir::walk(code, &mut |stmt| {
            if let ir::Stmt::Store { addr, value, .. } = stmt
                && offset_from(base, addr).is_some()
            {
                let value = updated(addr, value, &old);
                updates += usize::from(value.any(&|it| *it == old) && !value.any(&|it| it == base));
                are_single &= instruction(&old, &value).is_some();
            }
        });
        (ty != Ty::Bool && uses == 2 * updates && (cells.is_some() || are_single)).then_some(())?;

        let mut scalars = Vec::new();
        for index in cells.iter().flatten() {
            let addr = self.element(place, index).ok()?.address(memory);
            scalars.push((
                offset_from(base, &addr)?,
                self.frame.new_var(self.program.text(at), ty),
                addr,
            ));
        }
        ir::walk_mut(code, &mut |stmt| {
            let ir::Stmt::Store { addr, value, at, .. } = stmt.clone() else { return };
            let Some(offset) = offset_from(base, &addr) else { return };
            let update = |(own, var, _): &(ir::Expr, ir::VarId, ir::Expr)| {
                let new = ir::Stmt::Assign(*var, updated(&addr, &value, &ir::Expr::Var(*var, ty)));
                ir::Stmt::when(fold(offset.clone().compare(CmpOp::Eq, own.clone())), vec![new])
            };
            *stmt = match instruction(&old, &updated(&addr, &value, &old))
                .filter(|_| cells.is_none())
            {
                Some((op, value)) => ir::Stmt::Atomic { op, addr, value, old: None, at },
                None => ir::Stmt::when(ir::Expr::bool(true), scalars.iter().map(update).collect()),
            };
        });
        for (_, var, addr) in scalars {
            code.insert(0, ir::Stmt::Assign(var, ir::Expr::load(ty, addr.clone(), self.span(at))));
            code.push(ir::Stmt::store(addr, self.frame.read(var), self.span(at)));
        }
        Some(())
    }
}
