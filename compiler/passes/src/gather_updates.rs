//! Brings each update of a scalar that a loop carries into one assignment, where the search for
//! reductions can see it.
//!
//! Before: `a = m; if x > a { r = x } else { r = a }; m = r`, as an inlined `max` leaves it
//! After:  `m = x > m ? x : m`, once the dead assignments are pruned
//!
//! Only copies, and values that are read once, are moved, so no work is ever repeated.

use std::collections::BTreeMap;
use std::slice::from_ref;

use halocline_ir::{Expr, Frame, Stmt, Ty, VarId, walk_exprs, walk_mut};

use crate::flow::{self, Vars};

/// Keeps a long recurrence from becoming one deep expression.
const LARGEST_MOVED: usize = 200;

pub fn gather_updates(body: &mut [Stmt], frame: &Frame) {
    let mut uses = vec![0; frame.vars.len()];
    walk_exprs(body, &mut |node| {
        if let Expr::Var(var, _) = node {
            uses[var.index()] += 1;
        }
    });
    walk_mut(body, &mut |stmt| {
        if let Stmt::For(counted) = stmt {
            let carried = flow::carried(&counted.body);
            Gatherer { frame, uses: &uses, carried }.body(
                &mut counted.body,
                &mut Known::new(),
                false,
            );
        }
    });
}

/// The temporaries that derive from a carried variable, with what they now equal.
type Known = BTreeMap<VarId, Expr>;

struct Gatherer<'a> {
    frame: &'a Frame,
    uses: &'a [usize],
    carried: Vars,
}

impl Gatherer<'_> {
    /// `is_steered` says that a carried variable decides whether `body` runs.
    fn body(&self, body: &mut [Stmt], known: &mut Known, is_steered: bool) {
        for stmt in body {
            for expr in stmt.exprs_mut() {
                expr.rewrite(&mut |node| {
                    if let Expr::Var(var, _) = node
                        && let Some(value) = known.get(var)
                    {
                        *node = value.clone();
                    }
                });
            }
            let repeats = flow::is_loop(stmt);
            let steers = is_steered || stmt.exprs().iter().any(|expr| self.derives(expr));
            for inner in stmt.bodies_mut().into_iter().filter(|_| !repeats) {
                self.body(inner, &mut known.clone(), steers);
            }
            if let Some(assignment) = self.as_select(stmt, known) {
                *stmt = assignment;
            }
            let changed = flow::assigned(from_ref(stmt));
            let writes = flow::any_stmt(from_ref(stmt), &flow::is_write);
            known.retain(|var, value| {
                !changed.contains(var)
                    && flow::reads(value).is_disjoint(&changed)
                    && !(writes && value.reads_memory())
            });
            if let Stmt::Assign(var, value) = stmt
                && !self.carried.contains(var)
                && (is_steered || self.derives(value))
                && !flow::mentions(value, *var)
                && (is_copy(value) || self.is_single_use(*var, value))
            {
                known.insert(*var, value.clone());
            }
        }
    }

    fn derives(&self, expr: &Expr) -> bool {
        !flow::reads(expr).is_disjoint(&self.carried)
    }

    /// `&&` and `||` leave a temporary that is read once as a condition and once as a value.
    fn is_single_use(&self, var: VarId, value: &Expr) -> bool {
        let most = if value.ty() == Ty::Bool { 2 } else { 1 };
        self.uses[var.index()] <= most && flow::size(value) <= LARGEST_MOVED
    }

    /// A branch on a carried variable that only chooses the value of one scalar.
    fn as_select(&self, stmt: &Stmt, known: &Known) -> Option<Stmt> {
        let Stmt::If { cond, then, otherwise } = stmt else { return None };
        let [Stmt::Assign(var, chosen)] = &then[..] else { return None };
        let other = match &otherwise[..] {
            [] => known.get(var).cloned().unwrap_or_else(|| self.frame.read(*var)),
            [Stmt::Assign(same, other)] if same == var => other.clone(),
            _ => return None,
        };
        self.derives(cond).then(|| Stmt::Assign(*var, cond.clone().select(chosen.clone(), other)))
    }
}

fn is_copy(value: &Expr) -> bool {
    match value {
        Expr::Cast(_, a) => matches!(**a, Expr::Var(..)),
        _ => matches!(value, Expr::Var(..)),
    }
}
