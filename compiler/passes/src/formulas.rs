//! Makes formulas of the mathematical functions, which stay calls until the kernels are cut.
//!
//! Before: `exp(x) { <calls, and structs in private memory> }`
//! After:  `exp(x) { r = call "formula:exp"(x) }`, and the formula as plain arithmetic
//!
//! A formula is many times as long as its call, and tells the passes nothing. So it is simplified
//! once, and they see one assignment wherever it is used.

use std::collections::BTreeSet;

use halocline_ir::{Diagnostic, FORMULA, Listing, Routine, Stmt, Ty, VarId, walk};

use crate::flow;
use crate::forward_copies::forward_copies;
use crate::inline::{Inliner, Routines};
use crate::narrow::narrow;
use crate::prune::prune;
use crate::scalarise::scalarise_body;
use crate::tidy::tidy;

/// A shorter routine may be a maximum or a sum, which the search for reductions has to see.
const FEWEST_STATEMENTS: usize = 12;

pub fn make_formulas(Listing { routines, constructs, .. }: &mut Listing) {
    // The library's routines have no place in any source.
    let is_users = |routine: &&Routine| routine.at.line != 0;
    let bodies = constructs.iter().map(|it| &it.body);
    let mut called = BTreeSet::new();
    for body in bodies.chain(routines.iter().filter(is_users).map(|it| &it.body)) {
        walk(body, &mut |stmt| called.extend(stmt.routine()));
    }
    let by_symbol: Routines = routines.iter().map(|it| (&it.symbol[..], it)).collect();
    let of = |it: &Routine| {
        (!is_users(&it) && called.contains(&it.symbol[..])).then(|| formula(it, &by_symbol))?
    };
    let formulas = Vec::from_iter(routines.iter().map(of));
    for (routine, formula) in routines.iter_mut().zip(&formulas) {
        let Some(Routine { symbol, at, .. }) = formula else { continue };
        let args = routine.params.iter().map(|&it| routine.frame.read(it)).collect();
        let (symbol, result, at) = (symbol.clone(), routine.result, at.clone());
        routine.body = vec![Stmt::Call { symbol, args, result, at }];
        routine.frame.locals.clear();
    }
    routines.extend(formulas.into_iter().flatten());
}

pub fn expand_formulas(listing: &mut Listing) -> Result<(), Diagnostic> {
    let routines: Routines = listing.routines.iter().map(|it| (&it.symbol[..], it)).collect();
    let constructs = listing.constructs.iter_mut().map(|it| (&mut it.frame, &mut it.body));
    constructs
        .chain(listing.kernels.iter_mut().map(|it| (&mut it.frame, &mut it.body)))
        .try_for_each(|(frame, body)| Inliner::new(frame, &routines, Stmt::formula).expand(body))
}

/// The routine as arithmetic and branches alone, if it is that, and long.
fn formula(routine: &Routine, routines: &Routines) -> Option<Routine> {
    let result = routine.result.filter(|&it| routine.frame.ty(it).is_float())?;
    let mut formula = Routine { symbol: format!("{FORMULA}{}", routine.symbol), ..routine.clone() };
    let Routine { frame, params, body, result: returned, .. } = &mut formula;
    Inliner::new(frame, routines, Stmt::routine).expand(body).ok()?;
    tidy(body);
    while {
        let is_changed = scalarise_body(body, frame, params);
        forward_copies(body, frame);
        prune(body, &[result].into(), &[]);
        is_changed
    } {}
    narrow(body);

    let (mut statements, mut is_plain) = (0, !flow::any_expr(body, &|it| it.ty() == Ty::Ptr));
    walk(body, &mut |stmt| {
        statements += 1;
        is_plain &= !flow::is_loop(stmt) && !matches!(stmt, Stmt::Call { .. });
    });
    if !is_plain || statements < FEWEST_STATEMENTS {
        return None;
    }
    // Every copy would otherwise bring along all the names that are no longer used.
    let mut used = flow::assigned(body);
    used.extend(flow::exposed(body).iter().chain(&*params).chain([&result]));
    let used = Vec::from_iter(used);
    let renumber = |var: &mut _| {
        *var = VarId(used.partition_point(|it| it < var) as u32);
    };
    halocline_ir::rename_vars(body, &mut &renumber);
    params.iter_mut().chain(returned).for_each(renumber);
    frame.vars = used.iter().map(|it| frame.vars[it.index()].clone()).collect();
    frame.locals.clear();
    Some(formula)
}
