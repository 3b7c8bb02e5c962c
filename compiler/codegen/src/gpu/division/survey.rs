//! What a function's variables say of its divisions.

use halocline_ir::{BinOp, Expr, Stmt, Ty, UnOp, VarId, walk, walk_exprs};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::Function;

/// The most tests around a value that are followed.
const MAX_GUARDS: usize = 8;

/// By variable: how often it is set, and how often it is read.
pub struct Counts(Vec<(u32, u32)>);

impl Counts {
    pub fn of(function: &Function) -> Counts {
        let mut counts = Vec::from_iter(function.sets().into_iter().map(|sets| (sets, 0)));
        walk_exprs(&function.body, &mut |expr| {
            if let Expr::Var(var, _) = expr {
                counts[var.index()].1 += 1;
            }
        });
        Counts(counts)
    }

    fn is_set_once(&self, var: VarId) -> bool {
        self.0[var.index()].0 == 1
    }
}

/// The variables that follow from the parameters alone, and that divide something which does not.
pub fn uniform_divisors(function: &Function, counts: &Counts) -> Vec<VarId> {
    let params = function.params.iter().filter(|it| counts.is_set_once(**it));
    let (mut uniform, mut divisors) = (FxHashSet::from_iter(params), Vec::new());
    walk(&function.body, &mut |stmt| {
        let Stmt::Assign(to, value) = stmt else { return };
        let varies = value.any(&|node| match node {
            Expr::Var(var, _) => !uniform.contains(var),
            _ => matches!(node, Expr::Load { .. } | Expr::Thread(..)),
        });
        if !varies && counts.is_set_once(*to) {
            uniform.insert(to);
        } else if let Expr::Binary(BinOp::Div, _, divisor) = value
            && let Expr::Var(var, Ty::F32 | Ty::F64) = **divisor
            && uniform.contains(&var)
            && !divisors.contains(&var)
        {
            divisors.push(var);
        }
    });
    divisors
}

/// A truth that a value is used under, as in `if (depth > 0) speed = flow / depth`.
#[derive(Clone, Copy, PartialEq)]
pub struct Guard {
    pub var: VarId,
    holds: bool,
}

impl Guard {
    fn negated(self) -> Guard {
        Guard { holds: !self.holds, ..self }
    }

    pub fn fails(self) -> Expr {
        let truth = Expr::Var(self.var, Ty::Bool);
        if self.holds { !truth } else { truth }
    }
}

/// For the variables of this body that are used only under a test that comes before them, the innermost such.
pub fn guards(body: &[Stmt], counts: &Counts) -> FxHashMap<VarId, Guard> {
    let places = body.iter().enumerate();
    let places = places.flat_map(|(at, stmt)| stmt.assigned().iter().map(move |&var| (var, at)));
    let places = FxHashMap::from_iter(places.filter(|it| counts.is_set_once(it.0)));
    let plain = |cond: &Expr| match *cond {
        Expr::Var(var, _) if places.contains_key(&var) => Some(Guard { var, holds: true }),
        _ => None,
    };
    // An `else` negates its test only when it needs that.
    let guard_of = |cond: &Expr| {
        let guard = plain(cond)?;
        let Stmt::Assign(_, Expr::Unary(UnOp::Not, test)) = &body[places[&guard.var]] else {
            return Some(guard);
        };
        plain(test).filter(|it| places[&it.var] < places[&guard.var]).map(Guard::negated)
    };
    // The reads that have been met, and the guards that they all have, the innermost first.
    let mut reads: FxHashMap<VarId, (u32, Vec<Guard>)> = FxHashMap::default();
    let mut guards = FxHashMap::default();
    for (at, stmt) in body.iter().enumerate().rev() {
        let Stmt::Assign(to, value) = stmt else { continue };
        let is_sure = counts.is_set_once(*to) && !value.may_trap();
        let all_met = reads.remove(to).filter(|it| is_sure && it.0 == counts.0[to.index()].1);
        let mut own = all_met.map_or(Vec::new(), |it| it.1);
        own.retain(|it| places[&it.var] < at);
        guards.extend(own.first().map(|it| (*to, *it)));
        let mut meet = |operand: &Expr, inner: Option<Guard>| {
            let Expr::Var(var, _) = operand else { return };
            let under = Vec::from_iter(inner.into_iter().chain(own.clone()).take(MAX_GUARDS));
            let (count, common) = reads.entry(*var).or_insert_with(|| (0, under.clone()));
            *count += 1;
            common.retain(|it| under.contains(it));
        };
        if let Expr::Select(cond, a, b) = value {
            let guard = guard_of(cond);
            meet(cond, None);
            meet(a, guard);
            meet(b, guard.map(Guard::negated));
        } else {
            value.operands().for_each(|it| meet(it, None));
        }
    }
    guards
}
