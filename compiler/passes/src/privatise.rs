//! Makes scratch arrays private to the deepest loop that they can be private to.
//!
//! Before: `local f; for y { for x { f[0] = ..; .. = f[0] } }`
//! After:  `for y { for x private(f) { .. } }`
//!
//! A scalar that each iteration sets before reading needs nothing here.
//! A small host array that a loop uses as scratch space becomes a private one, and the last
//! iteration's values are stored back at the end of the region.

use std::collections::{BTreeMap, BTreeSet};

use halocline_ir::{
    Construct, Expr, For, Frame, HostOp, LocalId, Region, RegionKind, Schedule, Span, Stmt, Ty,
    VarId, free_exits, walk, walk_mut,
};

use crate::analysis::access::{Access, Accesses, Origin};
use crate::analysis::coverage::{cells, reads_only_own_writes};
use crate::analysis::verdict::unrolled_size;
use crate::flow;
use crate::report::{Remark, Topic};
use crate::split::if_apart;

/// Each cell of a host array comes back as a reduction of its own.
const MOST_HOST_CELLS: usize = 64;

pub fn privatise(construct: &mut Construct, remarks: &mut Vec<Remark>) {
    let host_arrays = fixed_arrays(&construct.body);
    let frame = &mut construct.frame;
    walk_mut(&mut construct.body, &mut |stmt| {
        let Stmt::Region(region) = stmt else { return };
        if region.kind == RegionKind::Serial {
            return;
        }
        sink_locals(region, frame);
        let fallback =
            Region { kind: RegionKind::Serial, at: Span::default(), ..(**region).clone() };
        let pointers: Vec<VarId> = flow::exposed(&region.body)
            .into_iter()
            .filter(|&var| frame.ty(var) == Ty::Ptr)
            .collect();
        let mut pairs = BTreeSet::new();
        for (&array, &bytes) in host_arrays.iter().filter(|(array, _)| pointers.contains(array)) {
            if replace_host_array(region, frame, array, bytes, remarks).is_some() {
                pairs.extend(
                    pointers.iter().filter(|&&other| other != array).map(|&other| (array, other)),
                );
            }
        }
        if !pairs.is_empty() {
            let fallback = vec![Stmt::Region(Box::new(fallback))];
            let body = if_apart(frame, &pairs, vec![stmt.clone()], fallback);
            *stmt = Stmt::Block { label: frame.new_label(), body };
        }
    });
}

/// Afterwards each array is listed by exactly those loops that it is private to.
fn sink_locals(region: &mut Region, frame: &Frame) {
    let found = Accesses::of(&region.body, frame);
    let mut owned: BTreeMap<VarId, Vec<LocalId>> = BTreeMap::new();
    for local in flow::locals(&region.body) {
        let bytes = frame.locals[local.index()].bytes.as_const().map(|bytes| bytes.as_i128());
        let is_private = |counted: &For| {
            let uses = uses_of(&found, counted, Origin::Local(local));
            let guards = found.loops[&counted.index].guards;
            // Independent iterations that all write the same cells must each mean their own.
            let is_implied = counted.info.schedule == Schedule::Independent
                && uses.iter().any(|each| each.stored.is_some() && each.guards.len() == guards)
                && uses
                    .iter()
                    .all(|each| each.offset.split(found.loops[&counted.index].index).0.is_zero());
            counted.info.privates.locals.contains(&local)
                || is_implied
                || uses.first().is_some_and(|one| {
                    reads_only_own_writes(&found, counted.index, one.base, bytes)
                })
        };
        for owner in owners(&region.body, &Expr::Local(local), &is_private).unwrap_or_default() {
            owned.entry(owner).or_default().push(local);
        }
    }
    walk_mut(&mut region.body, &mut |stmt| {
        if let Stmt::For(counted) = stmt {
            counted.info.privates.locals = owned.remove(&counted.index).unwrap_or_default();
        }
    });
}

fn uses_of<'a>(found: &'a Accesses, counted: &For, array: Origin) -> Vec<&'a Access> {
    found
        .within(counted.index)
        .iter()
        .filter(|each| found.atom(each.base).origin == array)
        .collect()
}

/// The deepest loops that pass `is_private` and hold every mention of `array` between them.
fn owners(body: &[Stmt], array: &Expr, is_private: &impl Fn(&For) -> bool) -> Option<Vec<VarId>> {
    let mut found = Vec::new();
    for stmt in body {
        if stmt.exprs().iter().any(|expr| expr.any(&|node| node == array)) {
            return None;
        }
        for inner in stmt.bodies() {
            found.extend(owners(inner, array, is_private).or_else(|| match stmt {
                Stmt::For(counted) if is_private(counted) => Some(vec![counted.index]),
                _ => None,
            })?);
        }
    }
    Some(found)
}

/// The pointers to arrays that the construct maps with a constant size, and that size in bytes.
fn fixed_arrays(body: &[Stmt]) -> BTreeMap<VarId, i64> {
    let mut arrays = BTreeMap::new();
    walk(body, &mut |stmt| {
        if let Stmt::Host(op) = stmt
            && let HostOp::Enter { section, .. } = &**op
            && let (Expr::Var(array, _), Some(outermost)) = (&section.base, section.dims.first())
            && let end =
                (outermost.start.clone() + outermost.length.clone()) * outermost.stride.clone()
            && let Some(bytes) = end.constant()
        {
            arrays.insert(*array, bytes.as_i64());
        }
    });
    let moved = flow::assigned(body);
    arrays.retain(|array, _| !moved.contains(array));
    arrays
}

/// The cells that each iteration writes, if it writes no others and reads only those.
fn scratch_cells(
    found: &Accesses,
    counted: &For,
    array: VarId,
    bytes: i64,
) -> Option<(Ty, BTreeSet<i128>)> {
    let uses = uses_of(found, counted, Origin::Input(array));
    let (first, guards) = (uses.first()?, found.loops[&counted.index].guards);
    let is_short = |counted: &For| unrolled_size(found, counted).is_some();
    if matches!(counted.info.schedule, Schedule::Seq | Schedule::Threads)
        || is_short(counted)
        || !flow::loops(&counted.body).into_iter().all(is_short)
        || !free_exits(&counted.body).is_empty()
        || uses.iter().any(|each| each.ty != first.ty || each.is_atomic)
    {
        return None;
    }
    let (mut always, mut ever) = (BTreeSet::new(), BTreeSet::new());
    for write in uses.iter().filter(|each| each.stored.is_some()) {
        let cells = cells(found, counted.index, write)?;
        always.extend(cells.iter().filter(|_| write.guards.len() == guards));
        ever.extend(cells);
    }
    let fits = always == ever
        && (1..=MOST_HOST_CELLS).contains(&ever.len())
        && ever.iter().all(|cell| (0..=i128::from(bytes) - first.bytes).contains(cell))
        && reads_only_own_writes(found, counted.index, first.base, Some(bytes.into()));
    fits.then_some((first.ty, ever))
}

fn replace_host_array(
    region: &mut Region,
    frame: &mut Frame,
    array: VarId,
    bytes: i64,
    remarks: &mut Vec<Remark>,
) -> Option<()> {
    // Spare the analysis to the many arrays that are far too large.
    if bytes > 8 * MOST_HOST_CELLS as i64 {
        return None;
    }
    let (found, pointer) = (Accesses::of(&region.body, frame), frame.read(array));
    let scratch = |counted: &For| scratch_cells(&found, counted, array, bytes);
    let owners = owners(&region.body, &pointer, &|counted| scratch(counted).is_some())?;
    let loops = flow::loops(&region.body).into_iter().filter(|each| owners.contains(&each.index));
    let mut shapes: BTreeSet<_> = loops.filter_map(scratch).collect();
    let (ty, cells) = shapes.pop_first().filter(|_| shapes.is_empty())?;

    let name = frame.name(array).to_owned();
    let local = frame.new_local(&name, Expr::i64(bytes));
    let written = frame.new_var("", Ty::Bool);
    let cells: Vec<_> =
        cells.into_iter().map(|at| (Expr::i64(at as i64), frame.new_var("", ty))).collect();
    walk_mut(&mut region.body, &mut |stmt| {
        let Stmt::For(counted) = stmt else { return };
        if !owners.contains(&counted.index) {
            return;
        }
        flow::rewrite_exprs(&mut counted.body, &mut |node| {
            flow::substitute_leaf(node, array, &Expr::Local(local))
        });
        counted.info.privates.locals.push(local);
        counted.body.push(Stmt::Assign(written, Expr::bool(true)));
        counted.body.extend(cells.iter().map(|(at, last)| {
            Stmt::Assign(
                *last,
                Expr::load(ty, Expr::Local(local).offset(at.clone()), Span::default()),
            )
        }));
        let text = format!(
            "`{name}` is scratch space, so it is made private (inferred; a `private({name})` clause would spare copying it back)"
        );
        remarks.push(Remark::new(&counted.info.at, Topic::Private, text));
    });
    let stores = (cells.iter()).map(|(at, last)| {
        Stmt::store(pointer.clone().offset(at.clone()), frame.read(*last), region.at.clone())
    });
    region.body.push(Stmt::when(frame.read(written), stores.collect()));
    region.body.insert(0, Stmt::Assign(written, Expr::bool(false)));
    Some(())
}
