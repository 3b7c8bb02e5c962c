//! Gives each iteration of a grid-stride loop a thread of its own.
//!
//! Before: `for c in 0..threads { for (i = c; i < n; i += threads) { a[i] = 0 } }`
//! After:  `for c in 0..n { a[c] = 0 }`
//!
//! One thread ran its iterations in order, so the caller must not promise that they are independent.

use halocline_ir::{BinOp, Expr, For, Frame, Stmt, Ty, VarId, free_exits, walk, walk_mut};

use super::forms::Forms;
use super::totals::Totals;
use super::{base_and_bytes, own_accesses};
use crate::analysis::atoms::Atoms;
use crate::analysis::poly::Poly;
use crate::analysis::reduction::recognise;
use crate::flow::{self, Vars};

/// `place` tells apart so many `threads`. Gives how many there have to be from now on.
pub fn dissolve(
    body: &mut Vec<Stmt>,
    (place, threads): (VarId, &Expr),
    varying: &Vars,
    totals: &Totals,
    frame: &mut Frame,
) -> Option<Expr> {
    // To take a loop out of another would change the order of one thread's iterations.
    let mut counted =
        outermost_loops(body).into_iter().find(|it| flow::mentions(&it.count, place))?.clone();
    let end = reach(&counted.count, place, threads)?;
    (!end.may_trap() && flow::reads(&end).is_disjoint(varying)).then_some(())?;
    let (parts, joined) = ([counted.index, place], frame.new_var("", Ty::I64));
    flow::rewrite_exprs(&mut counted.body, &mut |node| Atoms::join(node, parts, threads, joined));
    let is_own = |local| counted.info.privates.locals.contains(local);
    let is_apart = flow::exposed(&counted.body).is_disjoint(&parts.into())
        && free_exits(&counted.body).is_empty()
        && flow::locals(&counted.body).iter().all(is_own)
        && is_free_of_order(&counted.body, joined);
    let replaced = |by: &[Stmt]| {
        let mut body = body.clone();
        walk_mut(&mut body, &mut |stmt| {
            if matches!(stmt, Stmt::For(it) if it.index == parts[0]) {
                *stmt = Stmt::when(Expr::bool(true), by.to_vec());
            }
        });
        body
    };
    (is_apart && only_serves(&replaced(&[]), &counted, place, totals, frame)).then_some(())?;
    flow::rename(&mut counted.body, joined, place);
    *body = replaced(&counted.body);
    crate::tidy::tidy(body);
    Some(end)
}

fn outermost_loops(body: &[Stmt]) -> Vec<&For> {
    let found = body.iter().flat_map(|stmt| match stmt {
        Stmt::For(counted) => vec![&**counted],
        Stmt::Loop { .. } => Vec::new(),
        _ => stmt.bodies().into_iter().flat_map(|inner| outermost_loops(inner)).collect(),
    });
    found.collect()
}

/// The end of `place + index * threads`, if `count` is what it takes to get there.
fn reach(count: &Expr, place: VarId, threads: &Expr) -> Option<Expr> {
    let (mut count, mut atoms) = (count.clone(), Atoms::default());
    let threads = atoms.poly(threads);
    count.rewrite(&mut |node| match node {
        Expr::Binary(BinOp::Max, a, one) if **one == Expr::i64(1) && atoms.poly(a) == threads => {
            *node = (**a).clone()
        }
        _ => {}
    });
    let mut count = &count;
    let (span, step) = loop {
        match count {
            Expr::Binary(BinOp::Max, a, zero) if **zero == Expr::int(zero.ty(), 0) => count = a,
            Expr::Cast(Ty::I64, a) => count = a,
            Expr::Binary(BinOp::Div, span, step) if span.ty().is_signed() => break (span, step),
            _ => return None,
        }
    };
    let (factor, rest) = atoms.poly(span).split(atoms.atom(&Expr::Var(place, Ty::I64)));
    let end = &(&rest - &threads) + &Poly::from(1);
    (atoms.poly(step) == threads && factor.constant() == Some(-1))
        .then(|| atoms.expr(&end, Ty::I64))
}

/// Whether a launch is likely to prove the iterations independent. If not, they would all run in order.
fn is_free_of_order(body: &[Stmt], index: VarId) -> bool {
    let (mut forms, mut accesses) = (Forms::default(), Vec::new());
    walk(body, &mut |stmt| {
        let mut own = own_accesses(stmt);
        own.pop_if(|_| matches!(stmt, Stmt::Atomic { .. }));
        for (address, writes) in own {
            let (base, bytes) = base_and_bytes(address);
            accesses.push((base, forms.subscript(&bytes), writes));
        }
    });
    let (mut changing, atom) = (super::values::changing(body), forms.var(index));
    changing.insert(index);
    let is_plain = |it: &Expr| !it.reads_memory() && flow::reads(it).is_disjoint(&changing);
    let is_linear = |it: &Poly| it.atoms().all(|own| own == atom || is_plain(forms.atoms.get(own)));
    let mut writes = accesses.iter().filter(|it| it.2 && !matches!(it.0, Expr::Local(_)));
    writes.all(|(base, written, _)| {
        let pitch = written.split(atom).0;
        let keeps_clear = |other: &Poly| {
            let (iterations, rest) = (other - written).divide(&pitch);
            is_linear(other)
                && other.split(atom).0 == pitch
                && (iterations.is_zero() || !rest.is_zero())
        };
        flow::reads(base).is_disjoint(&changing)
            && !pitch.is_zero()
            && accesses.iter().filter(|it| it.0.is_like(base)).all(|it| keeps_clear(&it.1))
    })
}

/// Whether the `rest` of a thread does nothing of its own, but for adding up what the loop sums.
fn only_serves(rest: &[Stmt], counted: &For, place: VarId, totals: &Totals, frame: &Frame) -> bool {
    let (set, mut sums, mut serves) = (flow::assigned(&counted.body), Vars::new(), true);
    walk(rest, &mut |stmt| match totals.term(stmt) {
        Some((total, &Expr::Var(var, ty))) if set.contains(&var) => {
            let start = Stmt::Assign(var, total.op.identity(ty).into());
            serves &= recognise(&counted.body, var, frame.ty(var)) == Some(total.op)
                && flow::sets_of(rest, var) == 1
                && flow::any_stmt(rest, &|it| *it == start);
            sums.insert(var);
        }
        _ => {
            let reads = Vars::from_iter(stmt.exprs().into_iter().flat_map(flow::reads));
            serves &= !flow::is_write(stmt)
                && !matches!(stmt, Stmt::Call { .. })
                && !reads.contains(&place)
                && reads.is_disjoint(&set);
        }
    });
    serves && flow::carried(&counted.body).is_subset(&sums)
}
