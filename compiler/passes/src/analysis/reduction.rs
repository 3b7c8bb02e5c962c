//! Recognises the scalars that a loop only accumulates into.

use halocline_ir::{
    BinOp, CmpOp, Expr, ReduceOp, Reduction, Span, Stmt, Ty, VarId, walk, walk_mut,
};

use crate::flow::mentions;

/// The operator, if `body` reads `var` only to update it, and always with that operator.
pub fn recognise(body: &[Stmt], var: VarId, ty: Ty) -> Option<ReduceOp> {
    let total = Total { var, ty };
    let (mut ops, mut constants) = (Vec::new(), Vec::new());
    walk(body, &mut |stmt| match stmt {
        Stmt::Assign(to, Expr::Const(value)) if *to == var => constants.push(value.as_f64()),
        Stmt::Assign(to, value) if *to == var => ops.push(total.operator(value)),
        _ if stmt.assigned().contains(&var) => ops.push(None),
        _ if stmt.exprs().iter().any(|expr| mentions(expr, var)) => ops.push(None),
        _ => {}
    });
    let op = (*ops.first()?)?;
    // Setting the value that absorbs all others is an update too.
    let absorbs = |&value: &f64| matches!((op, value), (ReduceOp::Any, 1.0) | (ReduceOp::All, 0.0));
    let fits = ty != Ty::Ptr && ops.iter().all(|&each| each == Some(op));
    (fits && constants.iter().all(absorbs)).then_some(op)
}

/// Writes each update of a maximum or minimum as `var = max(var, term)`.
pub fn normalise(body: &mut [Stmt], Reduction { var, op }: Reduction) {
    walk_mut(body, &mut |stmt| {
        if let Stmt::Assign(to, value) = stmt
            && *to == var
            && matches!(op, ReduceOp::Max | ReduceOp::Min)
            && let Some(term) = (Total { var, ty: value.ty() }).extremum(value, op)
        {
            *value = op.combine(Expr::Var(var, term.ty()), term);
        }
    });
}

#[derive(Clone, Copy)]
struct Total {
    var: VarId,
    ty: Ty,
}

impl Total {
    fn operator(self, value: &Expr) -> Option<ReduceOp> {
        use ReduceOp::*;
        let fits = |&op: &ReduceOp| match op {
            All | Any => self.is_logical(value, op),
            _ if self.ty == Ty::Bool => false,
            Max | Min => self.extremum(value, op).is_some(),
            _ => self.is_arithmetic(value, op),
        };
        [Sum, Product, Max, Min, BitAnd, BitOr, BitXor, All, Any].into_iter().find(fits)
    }

    fn is_free(self, expr: &Expr) -> bool {
        !mentions(expr, self.var)
    }

    /// Whether this is the variable's value, in any type that holds it.
    fn is(self, expr: &Expr) -> bool {
        matches!(unwidened(expr), Expr::Var(var, _) if *var == self.var)
    }

    /// Whether `expr` is the variable combined by `op` with values that do not depend on it.
    fn is_arithmetic(self, expr: &Expr, op: ReduceOp) -> bool {
        let joins = |a, b| self.is_free(b) && self.is_arithmetic(a, op);
        match (expr, op) {
            (Expr::Var(var, _), _) => *var == self.var,
            // Wrapping at a greater width changes nothing; a truncation at each step would.
            (Expr::Cast(to, a), _) => {
                to.is_float() == self.ty.is_float()
                    && *to != Ty::Bool
                    && to.bytes() >= self.ty.bytes()
                    && self.is_arithmetic(a, op)
            }
            (Expr::Select(cond, a, b), _) => joins(a, cond) && self.is_arithmetic(b, op),
            (Expr::Binary(BinOp::Sub, a, b), ReduceOp::Sum) => joins(a, b),
            (Expr::Fma(a, b, c), ReduceOp::Sum) => self.is_free(a) && joins(c, b),
            (Expr::Binary(BinOp::Add, a, b), ReduceOp::Sum)
            | (Expr::Binary(BinOp::Mul, a, b), ReduceOp::Product)
            | (Expr::Binary(BinOp::And, a, b), ReduceOp::BitAnd)
            | (Expr::Binary(BinOp::Or, a, b), ReduceOp::BitOr)
            | (Expr::Binary(BinOp::Xor, a, b), ReduceOp::BitXor) => joins(a, b) || joins(b, a),
            _ => false,
        }
    }

    /// Whether `expr` is 0 or 1, and is the truth of the variable joined by `&&` or `||` to others.
    fn is_logical(self, expr: &Expr, op: ReduceOp) -> bool {
        unwidened(expr).ty() == Ty::Bool && self.has_truth(expr, op)
    }

    fn has_truth(self, expr: &Expr, op: ReduceOp) -> bool {
        let joins = |a, b| self.is_free(b) && self.has_truth(a, op);
        let either = |a, b| joins(a, b) || joins(b, a);
        let is = |expr: &Expr, truth| expr.as_const().is_some_and(|value| value.is_true() == truth);
        match (unwidened(expr), op) {
            (Expr::Var(var, _), _) => *var == self.var,
            (Expr::Cast(Ty::Bool, a), _) => self.has_truth(a, op),
            (Expr::Compare(CmpOp::Ne, a, zero), _) => is(zero, false) && self.has_truth(a, op),
            (Expr::Binary(BinOp::Or, a, b), ReduceOp::Any) => either(a, b),
            (Expr::Binary(BinOp::And, a, b), ReduceOp::All) => {
                (self.ty == Ty::Bool || b.ty() == Ty::Bool) && either(a, b)
            }
            (Expr::Select(a, b, c), ReduceOp::All) if is(c, false) => either(a, b),
            (Expr::Select(a, b, c), ReduceOp::Any) if is(b, true) => either(a, c),
            // `t = var; if (t) t = x`, and its twin for `||`.
            (Expr::Select(a, b, c), ReduceOp::All) => same(a, c) && joins(a, b),
            (Expr::Select(a, b, c), ReduceOp::Any) => same(a, &!(**c).clone()) && joins(c, b),
            _ => false,
        }
    }

    /// The term that `expr` combines with the variable by `op`, which is `Max` or `Min`.
    fn extremum(self, expr: &Expr, op: ReduceOp) -> Option<Expr> {
        let ty = expr.ty();
        if self.is(expr) {
            return Some(op.identity(self.ty).cast(ty).into());
        }
        match expr {
            Expr::Binary(which @ (BinOp::Max | BinOp::Min), a, b) => {
                let (inner, term) = if self.is_free(b) { (a, b) } else { (b, a) };
                if !self.is_free(term) || (*which == BinOp::Max) != (op == ReduceOp::Max) {
                    None
                } else if self.is(inner) {
                    Some((**term).clone())
                } else {
                    Some(self.extremum(inner, op)?.binary(*which, (**term).clone()))
                }
            }
            Expr::Cast(_, a) if holds(ty, self.ty) => {
                let term = self.extremum(a, op)?;
                let narrow = unwidened(&term);
                if holds(ty, narrow.ty()) {
                    Some(narrow.clone().cast(ty))
                } else {
                    ty.is_float().then(|| term.cast(ty))
                }
            }
            Expr::Select(cond, a, b) if self.is_free(cond) => {
                Some((**cond).clone().select(self.extremum(a, op)?, self.extremum(b, op)?))
            }
            Expr::Select(cond, a, b) if self.is(b) && self.is_free(a) => self.chosen(cond, a, op),
            Expr::Select(cond, a, b) if self.is(a) && self.is_free(b) => {
                self.chosen(&!(**cond).clone(), b, op)
            }
            _ => None,
        }
    }

    /// The term, if `cond` says that `value` beats the variable.
    fn chosen(self, cond: &Expr, value: &Expr, op: ReduceOp) -> Option<Expr> {
        let guarded = |guard: &Expr, cond: &Expr| {
            let nothing = op.identity(self.ty).cast(value.ty()).into();
            let term = self.chosen(cond, value, op).filter(|_| self.is_free(guard))?;
            Some(guard.clone().select(term, nothing))
        };
        let (cond, negated) = match cond {
            Expr::Unary(_, inner) => (&**inner, true),
            Expr::Select(a, b, never) if **never == Expr::bool(false) => {
                return guarded(a, b).or_else(|| guarded(b, a).filter(|_| !b.may_trap()));
            }
            Expr::Binary(BinOp::And, a, b) => return guarded(a, b).or_else(|| guarded(b, a)),
            _ => (cond, false),
        };
        let Expr::Compare(how, left, right) = cond else { return None };
        let left_is_greater = match how {
            CmpOp::Gt | CmpOp::Ge => !negated,
            CmpOp::Lt | CmpOp::Le => negated,
            CmpOp::Eq | CmpOp::Ne => return None,
        };
        let (winner, loser) =
            if left_is_greater == (op == ReduceOp::Max) { (left, right) } else { (right, left) };
        let rounded =
            matches!(value, Expr::Cast(Ty::F32, a) if same(unwidened(a), unwidened(winner)));
        (self.is(loser) && (rounded || same(unwidened(value), unwidened(winner))))
            .then(|| value.clone())
    }
}

/// Whether every value of `narrow` is one of `wide`.
fn holds(wide: Ty, narrow: Ty) -> bool {
    match (wide.is_float(), narrow.is_float()) {
        (true, true) => wide.bytes() >= narrow.bytes(),
        (true, false) => wide.bytes() > narrow.bytes(),
        (false, true) => false,
        (false, false) => {
            let ((least, most), (low, high)) = (wide.int_range(), narrow.int_range());
            least <= low && high <= most
        }
    }
}

/// Without the conversions that keep the value.
fn unwidened(expr: &Expr) -> &Expr {
    match expr {
        Expr::Cast(to, a) if holds(*to, a.ty()) => unwidened(a),
        _ => expr,
    }
}

/// Equal but for where they were written.
fn same(a: &Expr, b: &Expr) -> bool {
    let plain = |expr: &Expr| {
        let mut expr = expr.clone();
        expr.rewrite(&mut |node| {
            if let Expr::Load { at, .. } = node {
                *at = Span::default();
            }
        });
        expr
    };
    plain(a) == plain(b)
}
