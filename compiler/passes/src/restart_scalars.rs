//! Starts a scalar afresh in each iteration of a marked loop, where it only seems to be carried.
//!
//! Before: `for i independent { if mode == 1 { w = a } else if mode == 2 { w = b }; c = w }`
//! After:  `w0 = w; for i independent { w1 = w0; if mode == 1 { w1 = a } else if …; c = w1 }`
//!
//! The user has promised that no iteration reads another's value. That is believed if a clause
//! names the scalar, or if branches that the analysis cannot match up explain why it looks carried.
//! A scalar that plainly is carried keeps its loop in order, with a warning.

use std::slice::from_ref;

use halocline_ir::{Expr, For, Frame, RegionKind, Schedule, Stmt, VarId, walk, walk_mut};

use crate::analysis::reduction::recognise;
use crate::flow;

pub fn restart_scalars(body: &mut Vec<Stmt>, frame: &mut Frame) {
    for mut stmt in std::mem::take(body) {
        if let Stmt::For(counted) = &mut stmt {
            for var in flow::carried(&counted.body) {
                if is_own(counted, var, frame) {
                    let (ty, name) = (frame.ty(var), frame.name(var).to_owned());
                    let (initial, own) = (frame.new_var("", ty), frame.new_var(name, ty));
                    body.push(Stmt::Assign(initial, frame.read(var)));
                    flow::rename(&mut counted.body, var, own);
                    restart(counted, Stmt::Assign(own, frame.read(initial)), own);
                    pass_on(&mut counted.body, own, var, &frame.read(initial));
                }
            }
        }
        if !matches!(&stmt, Stmt::Region(region) if region.kind == RegionKind::Serial) {
            stmt.bodies_mut().into_iter().for_each(|inner| restart_scalars(inner, frame));
        }
        body.push(stmt);
    }
}

/// In the innermost parallel loop that holds every use.
fn restart(counted: &mut For, assignment: Stmt, var: VarId) {
    let uses = |stmt: &&mut Stmt| {
        let stmt = from_ref(&**stmt);
        flow::assigned(stmt).contains(&var) || flow::exposed(stmt).contains(&var)
    };
    match &mut counted.body.iter_mut().filter(uses).collect::<Vec<_>>()[..] {
        [Stmt::For(inner)] if inner.info.schedule == Schedule::Independent => {
            restart(inner, assignment, var);
        }
        _ => counted.body.insert(0, assignment),
    }
}

/// Has each real assignment of `own` set `var` too, for whatever reads that after the loop.
fn pass_on(body: &mut Vec<Stmt>, own: VarId, var: VarId, initial: &Expr) {
    for mut stmt in std::mem::take(body) {
        stmt.bodies_mut().into_iter().for_each(|inner| pass_on(inner, own, var, initial));
        let sets = stmt.assigned() == [own] && stmt.exprs()[..] != [initial];
        body.push(stmt);
        body.extend(sets.then(|| Stmt::Assign(var, Expr::Var(own, initial.ty()))));
    }
}

/// A statement that reads or sets the scalar.
struct Use<'a> {
    /// It does not read it.
    is_fresh: bool,
    /// The conditions around it, each with the value that it has there.
    guards: Vec<(&'a Expr, bool)>,
    /// The outermost loop around it that is not marked.
    in_loop: Option<VarId>,
}

fn gather<'a>(body: &'a [Stmt], var: VarId, around: &Use<'a>, uses: &mut Vec<Use<'a>>) {
    for stmt in body {
        let here = || Use { guards: around.guards.clone(), ..*around };
        let reads = stmt.exprs().iter().any(|expr| flow::mentions(expr, var));
        if reads || stmt.assigned().contains(&var) {
            uses.push(Use { is_fresh: !reads, ..here() });
        }
        for (arm, inner) in stmt.bodies().into_iter().enumerate() {
            let mut inside = here();
            match stmt {
                Stmt::If { cond, .. } => inside.guards.push((cond, arm == 0)),
                Stmt::For(it) if it.info.schedule != Schedule::Independent => {
                    inside.in_loop.get_or_insert(it.index);
                }
                _ => {}
            }
            gather(inner, var, &inside, uses);
        }
    }
}

fn is_own(counted: &For, var: VarId, frame: &Frame) -> bool {
    let is_named = counted.info.privates.vars.contains(&var);
    if !is_named && counted.info.schedule != Schedule::Independent
        || recognise(&counted.body, var, frame.ty(var)).is_some()
    {
        return false;
    }
    let mut uses = Vec::new();
    gather(
        &counted.body,
        var,
        &Use { is_fresh: false, guards: Vec::new(), in_loop: None },
        &mut uses,
    );
    let (sets, first) = (uses.iter().take_while(|it| it.is_fresh).count(), &uses[0]);
    let (setters, rest) = uses.split_at(sets);
    let is_uniform = |it: &Use, heeds_counts| {
        let per_iteration = following_index(counted, heeds_counts);
        it.guards
            .iter()
            .all(|(cond, _)| !cond.reads_memory() && flow::reads(cond).is_disjoint(&per_iteration))
    };

    // `if (k > 1) flux = …last…; last = …` in a column, or `if (k == 1) last = 0` before it.
    // The columns may differ in length, as an ocean's do.
    let is_of_inner_loop = first.in_loop.is_some()
        && uses.iter().all(|it| it.in_loop == first.in_loop)
        && !first.guards.is_empty()
        && (is_named || is_uniform(first, false))
        && uses.iter().any(|it| it.is_fresh);
    // The arms of an `else if` chain or a `switch` that has no default, or a mode that is fixed.
    let is_chosen =
        sets > 1 || sets == 1 && is_uniform(first, true) && rest.iter().all(|it| !it.is_fresh);
    // `if (c) w = …; …; if (c) … = w`
    let is_covered = |read: &Use| {
        let holds_there = |(cond, value): &(&Expr, bool)| {
            read.guards.iter().any(|it| it.1 == *value && it.0.is_like(cond))
        };
        setters
            .iter()
            .any(|setter| !setter.guards.is_empty() && setter.guards.iter().all(holds_there))
    };
    let only_read_later = flow::sets_of(&counted.body, var) == sets;
    is_of_inner_loop
        || sets > 0 && (is_named || is_chosen && only_read_later || rest.iter().all(is_covered))
        || lacks_only_defaults(&counted.body, var, frame)
}

/// Whether no iteration would read another's value, if each `else if` chain whose arms all set
/// the scalar also set it when none is taken.
fn lacks_only_defaults(body: &[Stmt], var: VarId, frame: &Frame) -> bool {
    let mut body = body.to_vec();
    walk_mut(&mut body, &mut |stmt| {
        if let Stmt::If { then, otherwise, .. } = stmt
            && let Some(Stmt::If { then: last, otherwise: default, .. }) = otherwise.last_mut()
            && default.is_empty()
            && flow::always_sets(then, var)
            && flow::always_sets(last, var)
        {
            default.push(Stmt::Assign(var, Expr::int(frame.ty(var), 0)));
        }
    });
    !flow::exposed(&body).contains(&var)
}

/// The variables whose values may differ between two iterations of the loop, or of a marked one in it.
/// Unless it `heeds_counts`, it compares the same trip of each inner loop.
fn following_index(counted: &For, heeds_counts: bool) -> flow::Vars {
    let (mut varying, mut steered) = (flow::carried(&counted.body), flow::Vars::new());
    let marked = flow::loops(&counted.body)
        .into_iter()
        .filter(|it| it.info.schedule == Schedule::Independent);
    varying.extend(marked.chain([counted]).map(|it| it.index));
    loop {
        walk(&counted.body, &mut |stmt| {
            let varies = |it: &&Expr| it.reads_memory() || !flow::reads(it).is_disjoint(&varying);
            let steers = heeds_counts || !matches!(stmt, Stmt::For(_));
            if steers && stmt.exprs().iter().any(varies) {
                steered.extend(flow::assigned(from_ref(stmt)));
            }
        });
        if steered.is_subset(&varying) {
            return varying;
        }
        varying.append(&mut steered);
    }
}
