//! `acc atomic`. On a scalar it is the plain statement, since scalars are never shared.

use halocline_directives::Atomic;
use halocline_ir::{self as ir, AtomicOp, BinOp};

use super::expressions::common_type;
use super::{Lowered, Lowerer, Place, convert, fold};
use crate::ast::*;

/// A statement that changes `target`.
pub struct Change<'a> {
    pub target: &'a Expr,
    /// With none, `operand` replaces the value.
    pub op: Option<BinOp>,
    pub operand: &'a Expr,
    /// As in `x = operand - x`.
    pub reversed: bool,
    yields_old: bool,
}

fn uncast(expr: &Expr) -> &Expr {
    if let ExprKind::Cast(inner, _) = &expr.kind { uncast(inner) } else { expr }
}

impl<'a> Lowerer<'a> {
    pub fn atomic(&mut self, atomic: Atomic, body: &'a Stmt) -> Lowered {
        let list =
            if let StmtKind::Block(list) = &body.kind { list } else { std::slice::from_ref(body) };
        let exprs: Vec<&Expr> = (list.iter())
            .filter_map(
                |stmt| if let StmtKind::Expr(expr) = &stmt.kind { Some(expr) } else { None },
            )
            .collect();
        let parsed = match (atomic, &exprs[..]) {
            (Atomic::Compare, _) => return self.in_order(body),
            _ if exprs.len() != list.len() => None,
            // An aligned load is indivisible on every device.
            (Atomic::Read, [_]) => return self.stmt(body),
            (Atomic::Write, [expr]) => self.change(expr).map(|change| (change, None)),
            (Atomic::Update, [expr]) => {
                self.change(expr).filter(|it| it.op.is_some()).map(|change| (change, None))
            }
            (Atomic::Capture, [Expr { kind: ExprKind::Assign(copy, value), .. }]) => {
                self.change(uncast(value)).map(|change| (change, Some(&**copy)))
            }
            (Atomic::Capture, [first, second]) => {
                self.capturing(first, second, true).or_else(|| self.capturing(second, first, false))
            }
            _ => None,
        };
        let Some((change, copy)) = parsed else {
            let error =
                self.error(&body.range, "this statement does not fit its `atomic` directive");
            return Err(error.help(
                "the forms are `x op= e`, `x = x op e` and `x++`; `x = e` under `write`; \
                                   and `v = x++` or `{ v = x; x op= e; }` under `capture`",
            ));
        };
        let is_private = |id: VariableId| self.file.is_owned(id, &self.scope);
        let is_scalar =
            |id: VariableId| is_private(id) || !self.scope.contains(&self.file[id].declared_at);
        if change.target.variable().is_some_and(is_scalar)
            || self.region.is_none() && change.target.owner().is_some_and(is_private)
        {
            return self.stmt(body);
        }
        if !matches!(change.target.ty, Type::Number(ty) if ty.bytes() >= 4) {
            return self.in_order(body);
        }
        let (old, new) = self.apply(&change)?;
        if let Some(copy) = copy {
            let place = self.place(copy)?;
            self.write(&place, &copy.ty, if change.yields_old { old } else { new }, &copy.range)?;
        }
        Ok(())
    }

    /// For what devices have no indivisible operation for.
    fn in_order(&mut self, body: &'a Stmt) -> Lowered {
        self.is_ordered = true;
        self.stmt(body)
    }

    fn same(&self, a: &Expr, b: &Expr) -> bool {
        let text =
            |expr: &Expr| self.cx.source.code(&uncast(expr).range).replace([' ', '(', ')'], "");
        text(a) == text(b)
    }

    pub fn change(&self, expr: &'a Expr) -> Option<Change<'a>> {
        let (target, op, operand, reversed, yields_old) = match &expr.kind {
            ExprKind::Update { op, target, value, yields_old } => {
                (target, Some(*op), value, false, *yields_old)
            }
            ExprKind::Assign(target, value) => match &uncast(value).kind {
                ExprKind::Binary(op, a, b) if self.same(a, target) => {
                    (target, Some(*op), b, false, false)
                }
                ExprKind::Binary(op, a, b) if self.same(b, target) => {
                    (target, Some(*op), a, true, false)
                }
                _ => (target, None, value, false, false),
            },
            _ => return None,
        };
        Some(Change { target, op, operand, reversed, yields_old })
    }

    fn capturing(
        &self,
        read: &'a Expr,
        change: &'a Expr,
        yields_old: bool,
    ) -> Option<(Change<'a>, Option<&'a Expr>)> {
        let (ExprKind::Assign(copy, value), Some(change)) = (&read.kind, self.change(change))
        else {
            return None;
        };
        self.same(value, change.target).then_some((Change { yields_old, ..change }, Some(&**copy)))
    }

    /// Gives the value before and after.
    pub fn apply(&mut self, change: &Change<'a>) -> Lowered<(ir::Expr, ir::Expr)> {
        let (target, range) = (change.target, &change.target.range);
        let (ty, at) = (self.scalar(&target.ty, range)?, self.span(range));
        let Place::Memory(addr) = self.place(target)? else {
            return Err(self.unsupported(range, "changing this on the device"));
        };
        let operand = self.value(change.operand)?;
        let operand = self.temporary(operand);
        let old_var = self.frame.new_var("", ty);
        let (old, mut new) = (self.frame.read(old_var), convert(operand.clone(), ty));
        let mut direct = Some((AtomicOp::Exchange, new.clone()));
        if let Some(op) = change.op {
            let (a, b) = if change.reversed { (&operand, &old) } else { (&old, &operand) };
            let common = common_type(op, a.ty(), b.ty());
            let narrowed = std::mem::replace(
                &mut new,
                convert(convert(a.clone(), common).binary(op, convert(b.clone(), common)), ty),
            );
            direct = match op {
                _ if common != ty && common.is_float() => None,
                BinOp::Add => Some((AtomicOp::Add, narrowed)),
                BinOp::Sub if !change.reversed => {
                    Some((AtomicOp::Add, fold(narrowed.unary(ir::UnOp::Neg))))
                }
                BinOp::And => Some((AtomicOp::And, narrowed)),
                BinOp::Or => Some((AtomicOp::Or, narrowed)),
                BinOp::Xor => Some((AtomicOp::Xor, narrowed)),
                _ => None,
            };
        }
        if let Some((op, value)) = direct {
            self.emit(ir::Stmt::Atomic { op, addr, value, old: Some(old_var), at });
            return Ok((old, new));
        }
        let addr = self.temporary(addr);
        self.out.extend(ir::update_by_exchange(
            &mut self.frame,
            addr,
            old_var,
            vec![],
            new.clone(),
            at,
        ));
        Ok((old, new))
    }
}
