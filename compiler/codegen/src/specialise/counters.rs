//! Counters of which a kernel only asks whether they are odd, as in `(i + j + sweep) % 2 == 0`.

use halocline_ir::{BinOp, CmpOp, Expr, Kernel, Stmt, Ty, VarId, walk};

/// Whether the kernel does the same for all values of this parameter that have the same lowest bit.
pub fn only_parity_matters(kernel: &Kernel, param: VarId) -> bool {
    let mut sums = Sums(vec![param]);
    loop {
        let (known, mut is_hidden) = (sums.0.len(), true);
        walk(&kernel.body, &mut |stmt| match stmt {
            Stmt::Assign(var, value) if sums.is_sum(value) && sums.shows(value) => {
                sums.0.extend((!sums.0.contains(var)).then_some(var));
            }
            _ => is_hidden &= stmt.exprs().into_iter().all(|it| !sums.shows(it)),
        });
        if sums.0.len() == known {
            return is_hidden && kernel.reductions.iter().all(|it| !sums.0.contains(&it.var));
        }
    }
}

/// The variables of which only the lowest bit stays the same when the parameter changes by 2.
struct Sums(Vec<VarId>);

impl Sums {
    /// Whether the lowest bit of this value stays the same.
    fn is_sum(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Var(..) => true,
            Expr::Binary(BinOp::Add | BinOp::Sub, a, b) if expr.ty().is_int() => {
                self.is_sum(a) && self.is_sum(b)
            }
            // A remainder also has the sign of its dividend, so it is no more than such a sum.
            Expr::Binary(BinOp::Rem, a, b) if is_constant(b, 2) => self.is_sum(a),
            Expr::Cast(_, a) if expr.ty().is_int() && a.ty().is_int() => self.is_sum(a),
            _ => !self.shows(expr),
        }
    }

    /// Whether this value may change.
    fn shows(&self, expr: &Expr) -> bool {
        let is_zero_test = |it: &Expr| match it {
            Expr::Binary(BinOp::Rem, a, b) if is_constant(b, 2) => self.is_sum(a),
            _ => !self.shows(it),
        };
        match expr {
            Expr::Var(var, _) => self.0.contains(var),
            Expr::Binary(BinOp::And, a, b) if is_constant(b, 1) => !self.is_sum(a),
            Expr::Compare(CmpOp::Eq | CmpOp::Ne, a, b) if is_constant(b, 0) => !is_zero_test(a),
            Expr::Cast(Ty::Bool, a) => !is_zero_test(a),
            _ => expr.operands().any(|it| self.shows(it)),
        }
    }
}

fn is_constant(expr: &Expr, number: i64) -> bool {
    expr.ty().is_int() && expr.as_const().is_some_and(|it| it.as_i64() == number)
}
