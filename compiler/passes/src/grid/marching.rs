//! Frees the loop of a thread that marches along an axis from what it hands on between iterations.
//!
//! Before: `here = a[k]; for z { behind = here; k += n; here = a[k]; b[k] = here - behind }`
//! After:  `for z { b[k + (z + 1) * n] = a[k + (z + 1) * n] - a[k + z * n] }`
//!
//! The loop can then be an axis of the nest. Only running subscripts are solved, unless the caller
//! knows of arrays that stay the same.

use halocline_ir::{BinOp, CmpOp, Expr, For, Frame, Stmt, Ty, VarId, free_exits, walk, walk_mut};

use super::base_and_bytes;
use super::forms::Forms;
use super::values::{IsSteady, changing, copy_values, is_closed, simplify, with};
use crate::analysis::reduction::recognise;
use crate::flow::{self, Vars};
use crate::prune::prune;

/// A queue of registers that is longer than any stencil's gives expressions beyond this size.
const LARGEST_SOLUTION: usize = 2000;
/// Each loop costs a pass over the whole kernel.
const MOST_LOOPS: usize = 16;

/// The variables that link the iterations of a loop, other than its sums and their kin.
fn links(counted: &For, frame: &Frame) -> Vars {
    let mut carried = flow::carried(&counted.body);
    carried.retain(|&var| recognise(&counted.body, var, frame.ty(var)).is_none());
    carried
}

fn is_candidate(counted: &For, frame: &Frame) -> bool {
    free_exits(&counted.body).is_empty() && !links(counted, frame).is_empty()
}

/// Whether a loop of unknown length hands something on, in variables or in a private array.
pub fn may_march(body: &[Stmt], frame: &Frame) -> bool {
    let has_queue = |it: &For| it.count.as_const().is_none() && !flow::locals(&it.body).is_empty();
    flow::loops(body).into_iter().any(|it| is_candidate(it, frame) || has_queue(it))
}

/// Says whether it has freed any loop wholly.
pub fn solve(body: &mut Vec<Stmt>, frame: &mut Frame, is_steady: IsSteady) -> bool {
    let loops = flow::loops(body).into_iter().filter(|it| is_candidate(it, frame));
    let indices = Vec::from_iter(loops.map(|it| it.index).take(MOST_LOOPS));
    for &index in &indices {
        solve_loop(body, index, frame, is_steady);
    }
    flow::loops(body).iter().any(|it| indices.contains(&it.index) && !is_candidate(it, frame))
}

/// Stands for what a variable holds before the loop, and at the start and the end of an iteration.
struct Probes {
    var: VarId,
    first: VarId,
    start: VarId,
    end: VarId,
}

fn in_loop(body: &mut [Stmt], index: VarId, mut change: impl FnMut(For) -> Vec<Stmt>) {
    walk_mut(body, &mut |stmt| match stmt {
        Stmt::For(counted) if counted.index == index => {
            *stmt = Stmt::when(Expr::bool(true), change((**counted).clone()))
        }
        _ => {}
    });
}

fn solve_loop(body: &mut Vec<Stmt>, index: VarId, frame: &mut Frame, is_steady: IsSteady) {
    let Some(counted) = flow::loops(body).into_iter().find(|it| it.index == index) else { return };
    let probes = Vec::from_iter(links(counted, frame).into_iter().map(|var| {
        let [first, start, end] = [(); 3].map(|()| frame.new_var("", frame.ty(var)));
        Probes { var, first, start, end }
    }));
    let (mut probed, changing) = (body.clone(), changing(body));
    in_loop(&mut probed, index, |mut counted| {
        let copy = |to, from| Stmt::Assign(to, frame.read(from));
        counted.body.splice(..0, probes.iter().map(|it| copy(it.var, it.start)));
        counted.body.extend(probes.iter().map(|it| copy(it.end, it.var)));
        probes.iter().map(|it| copy(it.first, it.var)).chain([Stmt::For(counted.into())]).collect()
    });
    copy_values(&mut probed, &changing, frame, is_steady);
    let closed_value = |probe: VarId| {
        let mut found = None;
        walk(&probed, &mut |stmt| match stmt {
            Stmt::Assign(var, value) if *var == probe => found = Some(value.clone()),
            _ => {}
        });
        found.filter(|value| is_closed(value, &changing, is_steady))
    };

    // Each solution is what the variable holds at the start of the iteration `index`.
    let mut solutions: Vec<(VarId, Expr)> = Vec::new();
    let mut unsolved = Vars::from_iter(probes.iter().map(|it| it.start));
    while let Some(solved) =
        probes.iter().filter(|it| unsolved.contains(&it.start)).find_map(|it| {
            let (first, end) = (closed_value(it.first)?, with(&closed_value(it.end)?, &solutions));
            let solution = match flow::reads(&end).is_disjoint(&unsolved) {
                true => handed_on(first, &end, index),
                false => stepped(&first, &end, it.start, index, &unsolved)?,
            };
            (flow::size(&solution) <= LARGEST_SOLUTION).then_some((it.start, solution))
        })
    {
        unsolved.remove(&solved.0);
        solutions.push(solved);
    }
    if solutions.is_empty() {
        return;
    }
    in_loop(&mut probed, index, |mut counted| {
        let trips = counted.count.clone().binary(BinOp::Max, Expr::i64(0));
        let is_counted_anew = is_closed(&trips, &changing, is_steady);
        let (mut start, mut after) = (Vec::new(), Vec::new());
        for it in &probes {
            let solution = solutions.iter().find(|solution| solution.0 == it.start).map(|it| &it.1);
            start.push(Stmt::Assign(it.start, solution.cloned().unwrap_or(frame.read(it.var))));
            let last = solution.map(|value| with(value, &[(index, trips.clone())]));
            after.extend(last.filter(|_| is_counted_anew).map(|last| Stmt::Assign(it.var, last)));
        }
        counted.body.splice(..0, start);
        [vec![Stmt::For(counted.into())], after].concat()
    });
    prune(&mut probed, &Vars::new(), &[]);
    simplify(&mut probed, frame, is_steady);
    *body = probed;
}

/// For a variable that ends each iteration with the value `end`, whatever it held.
fn handed_on(first: Expr, end: &Expr, index: VarId) -> Expr {
    let trip = Expr::Var(index, Ty::I64);
    let (earlier, mut forms) = (with(end, &[(index, trip.clone() - 1)]), Forms::default());
    if forms.normal(&with(&earlier, &[(index, Expr::i64(0))])) == forms.normal(&first) {
        return earlier;
    }
    trip.compare(CmpOp::Eq, Expr::i64(0)).select(first, earlier)
}

/// For a variable that goes from `start` to `end` by the same step in every iteration.
fn stepped(first: &Expr, end: &Expr, start: VarId, index: VarId, unsolved: &Vars) -> Option<Expr> {
    let is_fixed = |it: &Expr| !flow::mentions(it, index) && flow::reads(it).is_disjoint(unsolved);
    let (ty, trip) = (end.ty(), Expr::Var(index, Ty::I64));
    match end {
        Expr::Var(var, _) if *var == start => Some(first.clone()),
        Expr::Select(cond, a, b) if is_fixed(cond) => {
            let [a, b] = [a, b].map(|arm| stepped(first, arm, start, index, unsolved));
            Some((**cond).clone().select(a?, b?))
        }
        Expr::Offset(..) => {
            let (base, step) = base_and_bytes(end);
            let fits = *base == Expr::Var(start, ty) && is_fixed(&step) && !step.may_trap();
            fits.then(|| first.clone().offset(trip * step))
        }
        _ if adds_to(end, start, ty) => {
            let step = with(end, &[(start, Expr::int(ty, 0))]);
            (is_fixed(&step) && !step.may_trap()).then(|| first.clone() + trip.cast(ty) * step)
        }
        _ => None,
    }
}

/// Whether `sum` is the integer `var` plus other terms, with none of the bits of `ty` lost on the way.
fn adds_to(sum: &Expr, var: VarId, ty: Ty) -> bool {
    let keeps = |part, other| adds_to(part, var, ty) && !flow::mentions(other, var);
    sum.ty().is_int()
        && sum.ty().bytes() >= ty.bytes()
        && match sum {
            Expr::Var(own, _) => *own == var,
            Expr::Cast(_, inner) => adds_to(inner, var, ty),
            Expr::Binary(BinOp::Add, a, b) => keeps(a, b) || keeps(b, a),
            Expr::Binary(BinOp::Sub, a, b) => keeps(a, b),
            _ => false,
        }
}
