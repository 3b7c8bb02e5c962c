//! `reduction` on an array. A short one becomes a scalar for each element, so that its floating
//! sums do not depend on the order. A long one of integers is updated atomically.

use halocline_directives::{Item, Kind, Subscript};
use halocline_ir::{self as ir, BinOp, CmpOp, Privates, ReduceOp, Reduction, Ty, VarId};

use super::atomics::Change;
use super::{Lowered, Lowerer, Place, convert, fold};
use crate::ast::*;

/// Each update tests its subscript against every element.
const MOST_SCALARS: i64 = 16;

#[derive(Clone)]
pub struct ArrayReduction {
    array: VariableId,
    /// The subscript, variable and store of each element. With none, updates are atomic.
    scalars: Vec<(i64, VarId, ir::Stmt)>,
}

/// The `i` of `a[i]`, if `a` is a variable.
fn subscript(element: &Expr) -> Option<&Expr> {
    let ExprKind::Deref(pointer) = &element.kind else { return None };
    let ExprKind::Binary(BinOp::Add, array, index) = &pointer.kind else { return None };
    array.undecayed().variable().map(|_| &**index)
}

impl<'a> Lowerer<'a> {
    /// Says whether the reduction can run in parallel. Then [`Lowerer::end_array_reductions`] must follow.
    pub fn begin_array_reduction(
        &mut self,
        placed: &'a Placed,
        item: &Item,
        op: ReduceOp,
        privates: &mut Privates,
    ) -> Lowered<bool> {
        let operand = placed.operand(&item.base);
        let (Some(array), Some(body)) = (operand.variable(), &placed.body) else {
            return Ok(false);
        };
        if self.array_reductions.iter().any(|it| it.array == array) {
            return Ok(true);
        }
        let Some(changes) = self.accumulations(array, op, body) else { return Ok(false) };
        let known = |text| placed.operand(text).constant().map(|it| it.as_i64());
        let span = match (&item.subscripts[..], &operand.ty) {
            ([], Type::Array(_, Extent::Fixed(length))) => Some((0, *length as i64)),
            ([Subscript::Range { start, length: Some(length) }], _) => {
                start.as_ref().map_or(Some(0), known).zip(known(length))
            }
            _ => None,
        };
        let is_integer = |it: &Expr| matches!(it.ty, Type::Number(ty) if !ty.is_float());
        let mut scalars = Vec::new();
        if let (Some((start, length @ 1..=MOST_SCALARS)), Some(&Type::Number(ty))) =
            (span, operand.ty.element())
            && changes.iter().all(|it| subscript(it.target).is_some())
        {
            let (base, at) = (self.value(operand)?, self.span(&body.range));
            for index in start..start + length {
                let var = self.frame.new_var(format!("{}[{index}]", self.file[array].name), ty);
                let address =
                    fold(base.clone().offset(ir::Expr::i64(index * i64::from(ty.bytes()))));
                self.assign(var, ir::Expr::load(ty, address.clone(), at.clone()));
                privates.reductions.push(Reduction { var, op });
                scalars.push((
                    index,
                    var,
                    ir::Stmt::store(address, self.frame.read(var), at.clone()),
                ));
            }
        } else {
            // An array of the region's own cannot be updated atomically.
            let is_shared = self.host_can_name(array) && !self.replaced.contains(&array);
            let is_exact = |it: &Change| {
                is_integer(it.target)
                    && is_integer(it.operand)
                    && self.file.bytes(&it.target.ty) >= Some(4)
            };
            if !is_shared || !changes.iter().all(is_exact) {
                return Ok(false);
            }
        }
        self.array_reductions.push(ArrayReduction { array, scalars });
        Ok(true)
    }

    /// Ends all but the first `outer`.
    pub fn end_array_reductions(&mut self, outer: usize) {
        let ended = self.array_reductions.split_off(outer);
        self.out.extend(ended.into_iter().flat_map(|it| it.scalars).map(|(.., store)| store));
    }

    /// The updates of an array, if `code` uses it in no other way.
    fn accumulations(
        &self,
        array: VariableId,
        op: ReduceOp,
        code: &'a Stmt,
    ) -> Option<Vec<Change<'a>>> {
        let uses = |node: Node| {
            let mut count = 0;
            node.each_expr(|it| count += usize::from(it.variable() == Some(array)));
            count
        };
        let fits = |change: &Change| match change.op {
            Some(BinOp::Sub) => op == ReduceOp::Sum && !change.reversed,
            own => [
                (ReduceOp::Sum, BinOp::Add),
                (ReduceOp::Product, BinOp::Mul),
                (ReduceOp::BitAnd, BinOp::And),
                (ReduceOp::BitOr, BinOp::Or),
                (ReduceOp::BitXor, BinOp::Xor),
            ]
            .iter()
            .any(|pair| (pair.0, Some(pair.1)) == (op, own)),
        };
        let (mut others, mut changes) = (uses(Node::Stmt(code)), Vec::new());
        Node::Stmt(code).walk(&mut |node| {
            let Node::Stmt(stmt) = node else { return false };
            match &stmt.kind {
                StmtKind::Expr(expr)
                    if let Some(change) = self.accumulation(array, expr).filter(fits)
                        && uses(Node::Expr(change.target)) == 1 =>
                {
                    others -= uses(node) - uses(Node::Expr(change.operand));
                    changes.push(change);
                }
                // `atomic` has a way of its own to lower its statement.
                StmtKind::Directive(placed) if matches!(self.cx.kind(placed), Kind::Atomic(_)) => {
                    return false;
                }
                StmtKind::Directive(placed) => {
                    others -= placed.operands.values().map(|it| uses(Node::Expr(it))).sum::<usize>()
                }
                _ => {}
            }
            true
        });
        (others == 0).then_some(changes)
    }

    fn accumulation(&self, array: VariableId, expr: &'a Expr) -> Option<Change<'a>> {
        let change = self.change(expr).filter(|it| {
            [it.target, it.operand].iter().all(|it| matches!(it.ty, Type::Number(_)))
        })?;
        let ExprKind::Deref(pointer) = &change.target.kind else { return None };
        (change.target.owner().or(pointer.without_offsets().variable()) == Some(array))
            .then_some(change)
    }

    /// Lowers an expression that stands as a statement.
    pub fn statement(&mut self, expr: &'a Expr) -> Lowered {
        let found = self
            .array_reductions
            .iter()
            .find_map(|it| Some((self.accumulation(it.array, expr)?, it.scalars.clone())));
        let Some((change, scalars)) = found else { return self.effect(expr) };
        let (Some(index), Some(op), false) =
            (subscript(change.target), change.op, scalars.is_empty())
        else {
            return self.apply(&change).map(drop);
        };
        let (index, term) = (convert(self.value(index)?, Ty::I64), self.value(change.operand)?);
        let (index, term, (ty, at)) =
            (self.temporary(index), self.temporary(term), (&change.target.ty, &expr.range));
        for (own, var, _) in scalars {
            let update = |this: &mut Self| {
                let new = this.operate(op, this.frame.read(var), ty, term.clone(), at)?;
                this.write(&Place::Var(var), ty, new, at)
            };
            self.branch(
                fold(index.clone().compare(CmpOp::Eq, ir::Expr::i64(own))),
                update,
                |_| Ok(()),
            )?;
        }
        Ok(())
    }
}
