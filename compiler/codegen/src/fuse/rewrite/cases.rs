//! Takes apart a read whose subscript has only a few values.
//!
//! Before: `odd[y][h + (y & 1)]`, or `u[donor]` after `if (flux > 0) donor = i - 1; else donor = i;`
//! After:  `(y & 1) == 0 ? odd[y][h] : odd[y][h + 1]`, or `flux > 0 ? u[i - 1] : u[i]`, each arm of
//!         which is a neighbour

use std::collections::HashMap;

use halocline_ir::{Expr, Stmt, Ty, VarId, walk, walk_mut};

use crate::code::eq;
use crate::specialise::{Affine, Specialised, specialise};

/// The most values of a subscript that is known only by its range.
const MAX_CASES: i128 = 4;
/// The most tests that one subscript may depend on, as the nearest corner of a cube does.
const MAX_TESTS: usize = 3;
/// A subscript is written out without its variables, and so could double with each of them.
const MAX_NODES: usize = 200;

/// `None` if there is no such read.
pub fn by_cases(source: &Specialised) -> Option<Specialised> {
    let choices = Choices::of(source);
    let chosen = replace_loads(source, |load| choices.cases(load, &mut Vec::new()));
    let source = chosen.as_ref().unwrap_or(source);
    replace_loads(source, |load| in_range(source, load)).or(chosen)
}

fn replace_loads(
    source: &Specialised,
    cases: impl Fn(&Expr) -> Option<Expr>,
) -> Option<Specialised> {
    let (mut kernel, mut has_changed) = (source.kernel.clone(), false);
    walk_mut(&mut kernel.body, &mut |stmt| {
        if let Stmt::Assign(_, value) = stmt
            && unknown_in(source, value).is_some()
            && let Some(cases) = cases(value)
        {
            (*value, has_changed) = (cases, true);
        }
    });
    has_changed.then(|| specialise(&kernel, &source.args()).0)
}

/// A variable of a load's address that the iteration does not decide.
fn unknown_in(source: &Specialised, load: &Expr) -> Option<VarId> {
    let (Expr::Load { addr, .. }, facts) = (load, &source.facts) else { return None };
    let mut vars = source.origin(addr)?.1.terms.into_iter().map(|term| term.0);
    vars.find(|&var| facts.axis_of(var).is_none() && !facts.pieces.contains_key(&var))
}

fn in_range(source: &Specialised, load: &Expr) -> Option<Expr> {
    let Expr::Load { ty, addr, at, .. } = load else { return None };
    let ((base, form), frame) = (source.origin(addr)?, &source.kernel.frame);
    let var = unknown_in(source, load)?;
    let (least, most) = source.facts.bounds[&var];
    (most - least < MAX_CASES).then_some(())?;
    let read = |value: i64| {
        let Affine { constant, terms } = form.replace(var, &Affine::constant(value));
        let terms = terms.into_iter().map(|(var, factor)| frame.read(var).cast(Ty::I64) * factor);
        let bytes = terms.fold(Expr::i64(constant), |sum, term| sum + term);
        Expr::load(*ty, frame.read(base).offset(bytes), at.clone())
    };
    let is = |value: i64| eq(frame.read(var).cast(Ty::I64), value);
    let others = least as i64..most as i64;
    Some(others.fold(read(most as i64), |other, value| is(value).select(read(value), other)))
}

/// The values of a kernel's variables. One at which the arms of a branch meet is a select.
struct Choices<'a> {
    source: &'a Specialised,
    values: HashMap<VarId, Expr>,
}

/// Why an address cannot be written in terms of the iteration.
enum Open {
    Test(Expr),
    Data,
}

impl Choices<'_> {
    fn of(source: &Specialised) -> Choices<'_> {
        let mut assignments: HashMap<VarId, Vec<&Expr>> = HashMap::new();
        walk(&source.kernel.body, &mut |stmt| {
            if let Stmt::Assign(var, value) = stmt {
                assignments.entry(*var).or_default().push(value);
            }
        });
        let once = assignments.iter().filter(|it| it.1.len() == 1);
        let mut values = HashMap::from_iter(once.map(|(var, values)| (*var, values[0].clone())));
        walk(&source.kernel.body, &mut |stmt| {
            let Stmt::If { cond, then, otherwise } = stmt else { return };
            for var in then.iter().flat_map(Stmt::assigned) {
                if let Some(&[a, b]) = assignments.get(var).map(Vec::as_slice)
                    && otherwise.iter().any(|it| it.assigned().contains(var))
                {
                    values.insert(*var, cond.clone().select(a.clone(), b.clone()));
                }
            }
        });
        Choices { source, values }
    }

    /// A select of loads, given the outcomes of the `tests` around it.
    fn cases(&self, load: &Expr, tests: &mut Vec<(Expr, bool)>) -> Option<Expr> {
        let Expr::Load { ty, addr, at, .. } = load else { return None };
        match self.written_out(addr, tests, &mut { MAX_NODES }) {
            Ok(addr) if !tests.is_empty() => Some(Expr::load(*ty, addr, at.clone())),
            Err(Open::Test(test)) if tests.len() < MAX_TESTS => {
                let [a, b] = [true, false].map(|holds| {
                    tests.push((test.clone(), holds));
                    let arm = self.cases(load, tests);
                    tests.pop();
                    arm
                });
                Some(test.select(a?, b?))
            }
            _ => None,
        }
    }

    fn written_out(
        &self,
        expr: &Expr,
        tests: &[(Expr, bool)],
        nodes: &mut usize,
    ) -> Result<Expr, Open> {
        *nodes = nodes.checked_sub(1).ok_or(Open::Data)?;
        let Specialised { kernel, facts, .. } = self.source;
        let is_by_iteration =
            |test: &Expr| matches!(test, Expr::Var(var, _) if facts.pieces.contains_key(var));
        match expr {
            Expr::Var(var, _) if kernel.params.contains(var) || facts.axis_of(*var).is_some() => {
                Ok(expr.clone())
            }
            Expr::Var(var, _) => {
                self.written_out(self.values.get(var).ok_or(Open::Data)?, tests, nodes)
            }
            Expr::Select(test, a, b) if !is_by_iteration(test) => {
                let known = tests.iter().find(|it| it.0 == **test);
                let holds = known.ok_or_else(|| Open::Test((**test).clone()))?.1;
                self.written_out(if holds { a } else { b }, tests, nodes)
            }
            _ if expr.may_trap() || expr.ty().is_float() => Err(Open::Data),
            _ => {
                let mut expr = expr.clone();
                for operand in expr.operands_mut() {
                    *operand = self.written_out(operand, tests, nodes)?;
                }
                Ok(expr)
            }
        }
    }
}
