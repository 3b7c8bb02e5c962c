//! Makes a reduction of the atomic updates that all threads make to one cell.
//!
//! Before: `for i { atomic add(sum, a[i]) }`
//! After:  `total = 0; for i { total += a[i] }; sum[0] += total`
//!
//! Ranks can then share the launch, and the sum no longer depends on the order of its terms.

use std::slice::from_ref;

use halocline_ir::{
    AtomicOp, Builtin, CmpOp, Expr, Frame, HostOp, ReduceOp, Reduction, Region, RegionKind, Span,
    Stmt, Ty, free_exits, walk, walk_mut,
};

use super::values::{NO_LOADS, changing, copy_values, is_closed, simplify, with};
use super::{Grid, base_and_bytes, builtin, own_accesses};
use crate::analysis::roots::Roots;
use crate::flow;
use crate::split::resolve;

/// Each takes registers and a slot of the launch's results.
const MOST_TOTALS: usize = 16;

const OPERATIONS: [(AtomicOp, ReduceOp); 6] = [
    (AtomicOp::Add, ReduceOp::Sum),
    (AtomicOp::Min, ReduceOp::Min),
    (AtomicOp::Max, ReduceOp::Max),
    (AtomicOp::And, ReduceOp::BitAnd),
    (AtomicOp::Or, ReduceOp::BitOr),
    (AtomicOp::Xor, ReduceOp::BitXor),
];

pub fn reduction_of(op: &AtomicOp) -> Option<ReduceOp> {
    OPERATIONS.iter().find(|it| it.0 == *op).map(|it| it.1)
}

struct Total {
    address: Expr,
    op: AtomicOp,
    reduction: Reduction,
    at: Span,
}

#[derive(Default)]
pub struct Totals(Vec<Total>);

impl Totals {
    /// No thread may be able to tell how far a total has come. Needs different pointers to lead to
    /// different arrays.
    pub fn of(grid: &Grid, body: &[Stmt], frame: &mut Frame) -> Totals {
        let (varying, mut totals, mut others) =
            (grid.varying(body), Vec::<Total>::new(), Vec::new());
        let (roots, mut may_wait) = (Roots::of(body, &flow::exposed(body)), false);
        walk(body, &mut |stmt| {
            let mut accesses = own_accesses(stmt);
            may_wait |= matches!(stmt, Stmt::Atomic { old: Some(_), .. });
            if let Stmt::Atomic { op, addr, value, at, .. } = stmt
                && let Some(reduce) = reduction_of(op)
                && !addr.may_trap()
                && flow::reads(addr).is_disjoint(&varying)
                && let Expr::Var(pointer, _) = *base_and_bytes(addr).0
            {
                let known = totals.iter().find(|it| it.address == *addr);
                if known.is_none_or(|it| it.op == *op && frame.ty(it.reduction.var) == value.ty()) {
                    accesses.pop();
                }
                if known.is_none() {
                    let var = frame.new_var(frame.name(pointer).to_owned(), value.ty());
                    let reduction = Reduction { var, op: reduce };
                    totals.push(Total {
                        address: addr.clone(),
                        op: op.clone(),
                        reduction,
                        at: at.clone(),
                    });
                }
            }
            others.extend(accesses.into_iter().map(|(address, _)| roots.root(address)));
        });
        // Two addresses in one array may be of one cell, whose updates must then commute.
        let kinds =
            Vec::from_iter(totals.iter().map(|it| (roots.root(&it.address), it.op.clone())));
        totals.retain(|it| {
            let root = roots.root(&it.address);
            let commutes = kinds.iter().all(|(other, op)| *other != root || *op == it.op);
            !may_wait && commutes && !others.contains(&root)
        });
        totals.truncate(MOST_TOTALS);
        Totals(totals)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The reduction that a statement adds to, and its term.
    pub fn term<'a>(&self, stmt: &'a Stmt) -> Option<(Reduction, &'a Expr)> {
        let Stmt::Atomic { addr, value, .. } = stmt else { return None };
        self.0.iter().find(|it| it.address == *addr).map(|it| (it.reduction, value))
    }

    /// Moves each update up to where its term is made. One that adds nothing for spare threads so
    /// comes inside the test that keeps those out, which can then become the bounds of the nest.
    pub fn gather(&self, body: &mut Vec<Stmt>, before: &[Stmt]) {
        let mut position = 0;
        while position < body.len() {
            let mut at = position;
            position += 1;
            while at > 0
                && let Some((reduction, term)) = self.term(&body[at])
                && !term.reads_memory()
            {
                let nothing = Some(reduction.op.identity(term.ty()));
                let (term, earlier) = (term.clone(), [before, &body[..at - 1]].concat());
                match &mut body[at - 1..=at] {
                    [Stmt::Assign(var, value), Stmt::Atomic { value: own, .. }]
                        if !flow::mentions(&term, *var) || flow::size(value) <= 2 =>
                    {
                        flow::substitute(own, *var, value)
                    }
                    [other, _] if self.term(other).is_some() => {}
                    [Stmt::If { then, otherwise, .. }, update]
                        if otherwise.is_empty()
                            && free_exits(then).is_empty()
                            && resolve(&earlier, term).and_then(|it| it.constant()) == nothing =>
                    {
                        then.push(update.clone());
                        self.gather(then, &earlier);
                        body.remove(at);
                        position -= 1;
                        break;
                    }
                    _ => break,
                }
                body.swap(at - 1, at);
                at -= 1;
            }
        }
    }

    pub fn reduce_in(&self, region: &mut Region, frame: &Frame) {
        region.privates.reductions = self.0.iter().map(|it| it.reduction).collect();
        walk_mut(&mut region.body, &mut |stmt| {
            if let Some((Reduction { var, op }, term)) = self.term(stmt) {
                *stmt = Stmt::Assign(var, op.combine(frame.read(var), term.clone()));
            }
        });
    }

    /// The host's code that starts the totals, runs `region`, and adds them to their cells.
    pub fn around(self, region: Region, frame: &mut Frame) -> Vec<Stmt> {
        let mut code = vec![Stmt::Region(region.into())];
        for Total { address, op, reduction, at } in self.0 {
            let (value, result) = (frame.read(reduction.var), frame.new_var("", Ty::Bool));
            let nothing = Expr::from(reduction.op.identity(value.ty()));
            code.insert(0, Stmt::Assign(reduction.var, nothing.clone()));
            let update =
                Stmt::Atomic { op, addr: address.clone(), value: value.clone(), old: None, at };
            let (at, privates) = Default::default();
            let on_device = Region { kind: RegionKind::Serial, at, privates, body: vec![update] };
            let add = vec![
                Stmt::host(HostOp::Combine {
                    address,
                    op: reduction.op,
                    value: value.clone(),
                    result,
                }),
                Stmt::when(!frame.read(result), vec![Stmt::Region(on_device.into())]),
            ];
            // The pointer may be null if no thread has used it.
            code.push(Stmt::when(value.compare(CmpOp::Ne, nothing), add));
        }
        code
    }
}

/// Where a block's sum only goes into one cell by an atomic, has each thread add its own term.
/// Says whether the kernel takes any such sum, of whatever use.
pub fn spread_block_sums(grid: &Grid, body: &mut Vec<Stmt>, frame: &mut Frame) -> bool {
    let mut sums = flow::Vars::new();
    walk(body, &mut |stmt| {
        sums.extend(stmt.assigned().iter().filter(|_| builtin(stmt) == Some(Builtin::Sum)))
    });
    if sums.is_empty() {
        return false;
    }
    let changing = &changing(body) - &sums;
    copy_values(body, &changing, frame, NO_LOADS);
    simplify(body, frame, NO_LOADS);
    for sum in sums {
        let mut uses = 0;
        walk(body, &mut |it| {
            uses += it.exprs().iter().filter(|it| flow::mentions(it, sum)).count()
        });
        if uses == 1 {
            spread(grid, body, &frame.read(sum));
        }
    }
    true
}

/// Only the first thread has the sum, so only that one can be meant to pass the tests around it.
fn spread(grid: &Grid, body: &mut Vec<Stmt>, sum: &Expr) -> Option<()> {
    let (varying, changing) = (grid.varying(body), changing(body));
    let call =
        body.iter().position(|it| matches!(sum, Expr::Var(var, _) if it.assigned() == [*var]))?;
    let reads_sum = |it: &Stmt| flow::any_expr(from_ref(it), &|node| node == sum);
    let user = body.iter().position(reads_sum).filter(|&user| user > call)?;
    free_exits(&body[call..user]).is_empty().then_some(())?;

    let first = grid.thread.map(|var| (var, Expr::i64(0)));
    let (mut stmt, mut tests) = (&body[user], Vec::new());
    while let Stmt::If { cond, then, otherwise } = stmt
        && let ([only], []) = (&then[..], &otherwise[..])
        && is_closed(cond, &changing, NO_LOADS)
    {
        tests.push(with(cond, &first));
        stmt = only;
    }
    let mut update = stmt.clone();
    let Stmt::Atomic { op: AtomicOp::Add, addr, value, old: None, .. } = &mut update else {
        return None;
    };
    (value == sum && is_closed(addr, &varying, NO_LOADS)).then_some(())?;
    *value = body[call].exprs()[0].clone();
    body.remove(user);
    tests.retain(|test| *test != Expr::bool(true));
    body[call] = tests.into_iter().rfold(update, |inner, test| Stmt::when(test, vec![inner]));
    Some(())
}
