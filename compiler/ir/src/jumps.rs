//! Builds the blocks and loops that stand for the front ends' jumps.

use std::collections::{BTreeSet, VecDeque};

use crate::{CmpOp, Expr, Frame, Label, Span, Stmt, Ty};

/// `body` as a block, or bare if `else` branches can stand for all its exits.
pub fn block(label: Label, mut body: Vec<Stmt>) -> Vec<Stmt> {
    drop_final_exits(&mut body, label, 0);
    if exits_to(&body, label) { vec![Stmt::Block { label, body }] } else { body }
}

/// Turns `if c { a; exit }; b` into `if c { a } else { b }`.
fn drop_final_exits(body: &mut Vec<Stmt>, label: Label, depth: usize) {
    /// Each rewrite nests the rest one level deeper.
    const MAX_NESTING: usize = 100;
    let Some(index) = body.iter().position(|stmt| exits_to(std::slice::from_ref(stmt), label))
    else {
        return;
    };
    let mut rest = body.split_off(index + 1);
    match &mut body[index] {
        Stmt::Exit(_) => return body.truncate(index),
        Stmt::If { then, otherwise, .. } if depth < MAX_NESTING => {
            if always_exits(then) {
                otherwise.append(&mut rest);
            } else if always_exits(otherwise) {
                then.append(&mut rest);
            }
            if rest.is_empty() {
                drop_final_exits(then, label, depth + 1);
                drop_final_exits(otherwise, label, depth + 1);
            }
        }
        _ => {}
    }
    body.append(&mut rest);
}

fn exits_to(body: &[Stmt], label: Label) -> bool {
    body.iter().any(|stmt| {
        *stmt == Stmt::Exit(label) || stmt.bodies().into_iter().any(|inner| exits_to(inner, label))
    })
}

pub fn always_exits(body: &[Stmt]) -> bool {
    body.iter().any(|stmt| match stmt {
        Stmt::If { then, otherwise, .. } => always_exits(then) && always_exits(otherwise),
        _ => matches!(stmt, Stmt::Exit(_)),
    })
}

/// Gives structure to a list of statements that `goto` moves about in. Each piece is the code of one
/// statement with its label, and a `goto` to that label, from before or after, is an exit to it.
pub fn with_labels(
    frame: &mut Frame,
    pieces: Vec<(Option<Label>, Vec<Stmt>)>,
    at: &Span,
) -> Vec<Stmt> {
    let (mut code, mut rest) = (Vec::new(), VecDeque::from(pieces));
    while let Some(head) = rest.front().map(|piece| piece.0) {
        let Some(length) = head.and_then(|_| cycle_length(rest.make_contiguous())) else {
            code = head.into_iter().fold(code, |code, label| block(label, code));
            code.extend(rest.pop_front().into_iter().flat_map(|piece| piece.1));
            continue;
        };
        let mut cycle: Vec<_> = rest.drain(..length).collect();
        let [entry, again, done] = [(); 3].map(|()| frame.new_label());
        let labels: Vec<Label> = cycle.iter().filter_map(|piece| piece.0).collect();
        // A jump into the middle enters at the top, and notes where to go on from there.
        let (mut dispatch, mut resume) = (Vec::new(), None);
        for (number, &label) in (1..).zip(&labels[1..]) {
            if exits_to(&code, label) {
                let resume = *resume.get_or_insert_with(|| frame.new_var("", Ty::I64));
                let set = |number| Stmt::Assign(resume, Expr::i64(number));
                redirect(&mut code, label, &[set(number), Stmt::Exit(entry)]);
                let is_due = frame.read(resume).compare(CmpOp::Eq, Expr::i64(number));
                dispatch.push(Stmt::when(is_due, vec![set(0), Stmt::Exit(label)]));
            }
        }
        code.splice(..0, resume.map(|resume| Stmt::Assign(resume, Expr::i64(0))));
        redirect(&mut code, labels[0], &[Stmt::Exit(entry)]);
        cycle.iter_mut().for_each(|piece| redirect(&mut piece.1, labels[0], &[Stmt::Exit(again)]));
        cycle[0].0 = None;
        cycle.insert(0, (None, dispatch));
        let mut body = with_labels(frame, cycle, at);
        body.push(Stmt::Exit(done));
        code = block(entry, code);
        code.extend(block(done, vec![Stmt::Loop { body: block(again, body), at: at.clone() }]));
    }
    code
}

/// How many pieces make up the loop that starts at the first, if some jump goes back to that.
fn cycle_length(pieces: &[(Option<Label>, Vec<Stmt>)]) -> Option<usize> {
    let last_jump = |label| pieces.iter().rposition(|piece| exits_to(&piece.1, label));
    let (mut last, mut next) = (last_jump(pieces[0].0?)?, 1);
    while next <= last {
        last = last.max(pieces[next].0.and_then(last_jump).unwrap_or(0));
        next += 1;
    }
    Some(last + 1)
}

fn redirect(body: &mut Vec<Stmt>, label: Label, instead: &[Stmt]) {
    for mut stmt in std::mem::take(body) {
        stmt.bodies_mut().into_iter().for_each(|inner| redirect(inner, label, instead));
        if stmt == Stmt::Exit(label) { body.extend_from_slice(instead) } else { body.push(stmt) }
    }
}

/// The blocks around `body` that it may leave.
pub fn free_exits(body: &[Stmt]) -> BTreeSet<Label> {
    let mut labels = BTreeSet::new();
    for stmt in body {
        labels.extend(stmt.bodies().into_iter().flat_map(|inner| free_exits(inner)));
        match stmt {
            Stmt::Exit(label) => labels.insert(*label),
            Stmt::Block { label, .. } => labels.remove(label),
            _ => false,
        };
    }
    labels
}
