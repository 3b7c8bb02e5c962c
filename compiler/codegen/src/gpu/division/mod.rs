//! Divisions and roots that share their branches.
//!
//! The assembler follows each with a branch for rare operands, and interleaves nothing across that. A
//! thread with many registers has few others to hide its waits. So several are gathered into a
//! batch, which takes the [`quick`] way and then branches once.

mod integers;
mod quick;
mod survey;

use std::collections::VecDeque;

use halocline_ir::{BinOp, Expr, Simt, Stmt, Ty, UnOp, VarId, walk};
use rustc_hash::{FxHashMap, FxHashSet};

pub use integers::of_integers;

use crate::code::{Code, Function, all};
use quick::Quick;
use survey::{Counts, Guard};

/// How many statements ahead the other members of a batch are looked for.
const SOUGHT: usize = 600;

#[derive(Clone, Copy)]
pub enum Scope {
    /// Only divisions by constants, one at a time. That suits short threads, which hide each other's waits.
    Constants,
    /// All, up to so many in a batch.
    All { together: usize },
}

pub fn rewrite(function: &mut Function, scope: Scope) {
    let counts = matches!(scope, Scope::All { .. }).then(|| Counts::of(function));
    let mut code = Code::within(std::mem::take(&mut function.frame));
    let (mut reciprocals, mut guards) = (FxHashMap::default(), FxHashMap::default());
    if let Some(counts) = counts {
        let reciprocal = |it: VarId| (it, code.unset(code.frame.ty(it)).var);
        reciprocals.extend(survey::uniform_divisors(function, &counts).into_iter().map(reciprocal));
        guards = survey::guards(&function.body, &counts);
        walk(&function.body, &mut |stmt| {
            stmt.bodies().into_iter().for_each(|it| guards.extend(survey::guards(it, &counts)));
        });
    }
    let rewriter = Rewriter { scope, reciprocals, guards };
    function.params.iter().for_each(|&param| rewriter.invert(&mut code, param));
    rewriter.body(&mut code, std::mem::take(&mut function.body));
    (function.body, function.frame) = (code.take(), code.frame);
}

struct Rewriter {
    scope: Scope,
    /// For each uniform divisor, the variable with its [`quick::reciprocal`].
    reciprocals: FxHashMap<VarId, VarId>,
    /// A pipeline computes both arms of a test, and the idle one often divides by zero.
    guards: FxHashMap<VarId, Guard>,
}

impl Rewriter {
    fn invert(&self, code: &mut Code, var: VarId) {
        if let Some(&reciprocal) = self.reciprocals.get(&var) {
            code.set(code.reg(reciprocal), quick::reciprocal(code.reg(var).get()));
        }
    }

    fn reciprocal_of(&self, divisor: &Expr) -> Option<Expr> {
        match *divisor {
            Expr::Const(value) if value.ty().is_float() => Some(quick::reciprocal(value.into())),
            Expr::Var(var, ty) => self.reciprocals.get(&var).map(|&it| Expr::Var(it, ty)),
            _ => None,
        }
    }

    fn has_a_quick_way(&self, stmt: &Stmt) -> bool {
        let takes_any = |it: &Expr| it.ty() == Ty::F64 && matches!(self.scope, Scope::All { .. });
        match stmt {
            Stmt::Assign(to, _) if self.reciprocals.contains_key(to) => false,
            Stmt::Assign(_, Expr::Binary(BinOp::Div, _, divisor)) => {
                takes_any(divisor) || self.reciprocal_of(divisor).is_some()
            }
            Stmt::Assign(_, Expr::Unary(UnOp::Sqrt, square)) => takes_any(square),
            _ => false,
        }
    }

    fn guard_of(&self, stmt: &Stmt) -> Option<Guard> {
        self.guards.get(stmt.assigned().first()?).copied().filter(|_| self.has_a_quick_way(stmt))
    }

    fn body(&self, code: &mut Code, body: Vec<Stmt>) {
        let mut left = VecDeque::from(body);
        while let Some(first) = left.front() {
            if self.has_a_quick_way(first) {
                let batch = self.gather(&mut left);
                self.batch(code, batch);
            } else {
                self.plain(code, left.pop_front().expect("it has a first"));
            }
        }
    }

    fn plain(&self, code: &mut Code, mut stmt: Stmt) {
        for inner in stmt.bodies_mut() {
            *inner = code.capture(|code| self.body(code, std::mem::take(inner)));
        }
        let assigned = stmt.assigned().first().copied();
        code.push(stmt);
        assigned.into_iter().for_each(|var| self.invert(code, var));
    }

    /// Takes out the first statement, the next ones like it that need no result of the batch, and
    /// what has to come before those.
    fn gather(&self, left: &mut VecDeque<Stmt>) -> Vec<Stmt> {
        let together = if let Scope::All { together } = self.scope { together } else { 1 };
        let (mut waiting, mut members) = (Uses::default(), 0);
        let mut is_taken = Vec::new();
        for stmt in left.iter().take(SOUGHT).take_while(|it| can_move(it)) {
            let awaits_guard = self.guard_of(stmt).is_some_and(|it| waiting.set.contains(&it.var));
            let is_free = !waiting.conflicts_with(stmt) && !awaits_guard;
            let is_quick = self.has_a_quick_way(stmt);
            let is_member = is_free && is_quick && members < together;
            if is_quick || !is_free {
                waiting.add(stmt);
            }
            members += usize::from(is_member);
            is_taken.push(is_member);
            if members == together {
                break;
            }
        }
        let (mut moved, mut taken, mut passed) = (Uses::default(), Vec::new(), Vec::new());
        for (stmt, is_taken) in left.drain(..is_taken.len()).zip(is_taken).rev() {
            if is_taken || moved.conflicts_with(&stmt) {
                moved.add(&stmt);
                moved.read.extend(self.guard_of(&stmt).map(|it| it.var));
                taken.push(stmt);
            } else {
                passed.push(stmt);
            }
        }
        passed.into_iter().for_each(|stmt| left.push_front(stmt));
        taken.reverse();
        taken
    }

    fn batch(&self, code: &mut Code, batch: Vec<Stmt>) {
        let (mut results, mut slow, mut tests) = (Vec::new(), Vec::new(), Vec::new());
        for stmt in batch {
            if !self.has_a_quick_way(&stmt) {
                self.plain(code, stmt);
                continue;
            }
            let guard = self.guard_of(&stmt);
            let Stmt::Assign(to, mut exact) = stmt else { unreachable!("it has a quick way") };
            for operand in exact.operands_mut().filter(|it| it.operands().next().is_some()) {
                *operand = code.var(operand.clone()).get();
            }
            let Quick { value, is_right } = match &exact {
                Expr::Binary(_, dividend, divisor) => match self.reciprocal_of(divisor) {
                    Some(reciprocal) => quick::by_reciprocal(code, dividend, divisor, &reciprocal),
                    None => quick::quotient(code, dividend, divisor),
                },
                Expr::Unary(_, square) => quick::root(code, square),
                _ => unreachable!("nothing else has a quick way"),
            };
            results.push(Stmt::Assign(to, value.get()));
            if let Some(is_right) = is_right {
                let suits = guard.into_iter().fold(is_right, |test, guard| test | guard.fails());
                tests.push(code.var(suits).get());
                slow.push(Stmt::Assign(value.var, exact));
            }
        }
        if !slow.is_empty() {
            code.push(Stmt::when(!all(tests), slow));
        }
        code.extend(&results);
    }
}

/// Whether it only sets variables.
fn can_move(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Assign(..) | Stmt::Simt(Simt::Shuffle { .. } | Simt::LoadVector { .. }))
}

/// The variables that some statements read, and those that they set.
#[derive(Default)]
struct Uses {
    read: FxHashSet<VarId>,
    set: FxHashSet<VarId>,
}

impl Uses {
    fn add(&mut self, stmt: &Stmt) {
        self.set.extend(stmt.assigned());
        for expr in stmt.exprs() {
            expr.walk(&mut |node| {
                if let Expr::Var(var, _) = node {
                    self.read.insert(*var);
                }
            });
        }
    }

    /// Whether its order among them matters.
    fn conflicts_with(&self, stmt: &Stmt) -> bool {
        let is_set = |node: &Expr| matches!(node, Expr::Var(var, _) if self.set.contains(var));
        stmt.assigned().iter().any(|it| self.read.contains(it) || self.set.contains(it))
            || stmt.exprs().iter().any(|expr| expr.any(&is_set))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::{Reg, gt};

    /// The quotients on the slow side of each branch, and the truths that the branches read.
    fn branches(build: impl FnOnce(&mut Code, [Reg; 3])) -> (Vec<usize>, Vec<VarId>) {
        let mut code = Code::default();
        let lane = Expr::Thread(halocline_ir::ThreadIndex::Thread, 0).cast(Ty::F64);
        let values = [(); 3].map(|()| code.var(lane.clone()));
        build(&mut code, values);
        let mut function = code.finish("");
        rewrite(&mut function, Scope::All { together: 4 });
        let (mut sizes, mut tests) = (Vec::new(), Uses::default());
        for stmt in &function.body {
            match stmt {
                Stmt::If { then, .. } => sizes.push(then.len()),
                Stmt::Assign(_, value) if value.ty() == Ty::Bool => tests.add(stmt),
                _ => {}
            }
        }
        let truths = tests.read.into_iter().filter(|&it| function.frame.ty(it) == Ty::Bool);
        (sizes, truths.collect())
    }

    #[test]
    fn divisions_share_a_branch_unless_one_needs_the_other() {
        let (sizes, _) = branches(|code, [a, b, c]| {
            let first = code.var(a / b);
            code.var(first.get().unary(UnOp::Sqrt));
            let sum = code.var(b + c);
            code.var(a / sum);
            code.var(c / a);
        });
        assert_eq!(sizes, [3, 1]);
    }

    #[test]
    fn a_division_does_not_pass_a_new_value_of_what_an_earlier_one_reads() {
        let (sizes, _) = branches(|code, [a, b, c]| {
            code.var(a / b);
            code.set(b, c);
            code.var(a / b);
        });
        assert_eq!(sizes, [1, 1]);
    }

    #[test]
    fn only_a_quotient_that_one_arm_alone_uses_is_excused_by_its_test() {
        for is_used_elsewhere in [false, true] {
            let mut test = None;
            let (_, truths) = branches(|code, [a, b, c]| {
                let is_wet = *test.insert(code.var(gt(b, 0)));
                let quotient = code.var(a / b);
                let twice = code.var(quotient + quotient);
                let speed = code.var(is_wet.get().select(twice.get(), c.get()));
                let is_inside = code.var(gt(c, 0));
                code.var(is_inside.get().select(speed.get(), c.get()));
                code.var(if is_used_elsewhere { quotient } else { c });
            });
            assert_eq!(truths.contains(&test.unwrap().var), !is_used_elsewhere);
        }
    }
}
