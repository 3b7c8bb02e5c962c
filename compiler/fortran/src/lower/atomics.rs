//! `atomic`. On a scalar it is the plain statement, since scalars are never shared.

use halocline_directives::Atomic;
use halocline_ir::{self as ir, AtomicOp, BinOp, UnOp};

use super::operand::Operand;
use super::place::{Place, Root, from_stored};
use super::{Lowered, Lowerer, convert, fold};
use crate::ast::*;

/// The one instruction that makes `new` of `old`, if there is one.
pub fn instruction(old: &ir::Expr, new: &ir::Expr) -> Option<(AtomicOp, ir::Expr)> {
    let is_free = |operand: &ir::Expr| !operand.any(&|node| node == old);
    let (op, operand) = match new {
        _ if is_free(new) => return Some((AtomicOp::Exchange, new.clone())),
        ir::Expr::Binary(BinOp::Sub, a, b) if **a == *old => {
            (BinOp::Add, fold(b.clone().unary(UnOp::Neg)))
        }
        ir::Expr::Binary(op, a, b) if **a == *old => (*op, (**b).clone()),
        ir::Expr::Binary(op, a, b) if **b == *old => (*op, (**a).clone()),
        _ => return None,
    };
    let op = match op {
        BinOp::Add => AtomicOp::Add,
        _ if old.ty().is_float() => return None,
        BinOp::Min => AtomicOp::Min,
        BinOp::Max => AtomicOp::Max,
        BinOp::And => AtomicOp::And,
        BinOp::Or => AtomicOp::Or,
        BinOp::Xor => AtomicOp::Xor,
        _ => return None,
    };
    is_free(&operand).then_some((op, operand))
}

impl<'a> Lowerer<'a> {
    pub(super) fn atomic(&mut self, atomic: Atomic, body: &'a [Stmt], at: At) -> Lowered {
        let sides = |stmt: &'a Stmt| {
            if let StmtKind::Assign(a, b) = &stmt.kind { Some((a, b)) } else { None }
        };
        let same =
            |a: &Expr, b: &Expr| self.program.code(a.at).text == self.program.code(b.at).text;
        let ((target, value), capture) =
            match (atomic, &body.iter().map(sides).collect::<Vec<_>>()[..]) {
                // An aligned load is indivisible on every device.
                (Atomic::Read, [Some(_)]) => return self.sequence(body),
                (Atomic::Write | Atomic::Update, &[Some(change)]) => (change, None),
                (Atomic::Capture, &[Some(read), Some(change)]) if same(read.1, change.0) => {
                    (change, Some((read.0, true)))
                }
                (Atomic::Capture, &[Some(change), Some(read)]) if same(read.1, change.0) => {
                    (change, Some((read.0, false)))
                }
                _ => {
                    let error =
                        self.error(at, "the statements here do not fit their `atomic` directive");
                    return Err(error.help(
                        "the forms are `x = x op e` and `x = max(x, e)`; `x = e` under `write`; \
                     and with `v = x` before or after under `capture`",
                    ));
                }
            };
        let place = self.place(target)?;
        if !matches!(&place.root, Root::Memory(memory) if !matches!(memory.base, ir::Expr::Local(_)))
        {
            return self.sequence(body);
        }
        let (old, new) =
            self.update_atomically(&place, target.at, |this, _| this.scalar(value, place.ty))?;
        let Some((copy, takes_old)) = capture else { return Ok(()) };
        let destination = self.place(copy)?;
        self.assign_to(
            &destination,
            Operand::scalar(place.ty, vec![if takes_old { old } else { new }]),
            copy.at,
        )
    }

    /// Gives the value before and after. `change` may read the cell, or use the value that it is given.
    pub(super) fn update_atomically(
        &mut self,
        place: &Place<'a>,
        at: At,
        change: impl FnOnce(&mut Self, ir::Expr) -> Lowered<ir::Expr>,
    ) -> Lowered<(ir::Expr, ir::Expr)> {
        let is_plain =
            |ty: &ir::Ty| ty.bytes() >= 4 && place.ty.parts().len() == 1 && place.rank() == 0;
        let (Root::Memory(memory), Some(ty)) = (&place.root, place.ty.stored().filter(is_plain))
        else {
            return Err(self.unsupported(
                at,
                "`atomic` on anything but an integer, real or logical of 4 or 8 bytes",
            ));
        };
        let (addr, old_var, span) =
            (self.addresses(place, memory).remove(0), self.frame.new_var("", ty), self.span(at));
        let old = self.frame.read(old_var);
        let (mut steps, new) =
            self.nested(|this| change(this, from_stored(old.clone(), place.ty)))?;
        let mut stored = convert(new, ty);
        let mut replace = |node: &mut ir::Expr| {
            if matches!(node, ir::Expr::Load { addr: read, .. } if **read == addr) {
                *node = old.clone();
            }
        };
        stored.rewrite(&mut replace);
        ir::walk_mut(&mut steps, &mut |stmt| {
            stmt.exprs_mut().into_iter().for_each(|it| it.rewrite(&mut replace))
        });
        let mut is_needed_early = false;
        ir::walk_exprs(&steps, &mut |node| is_needed_early |= *node == old);

        if let Some((op, operand)) = instruction(&old, &stored).filter(|_| !is_needed_early) {
            self.out.extend(steps);
            self.emit(ir::Stmt::Atomic { op, addr, value: operand, old: Some(old_var), at: span });
        } else {
            let new = stored.clone();
            self.out.extend(ir::update_by_exchange(
                &mut self.frame,
                addr,
                old_var,
                steps,
                new,
                span,
            ));
        }
        Ok((from_stored(old, place.ty), from_stored(stored, place.ty)))
    }
}
