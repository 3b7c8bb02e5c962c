//! Joins a parallel loop over tiles with the parallel loop inside each tile.
//!
//! Before: `for t < tiles { for k < min(size, n - t * size) { a[t * size + k] = 0 } }`
//! After:  `for c < min(tiles * size, n) { a[c] = 0 }`
//!
//! Tiles are written for a cache. They hide from the runtime which cells a nest touches, and it
//! picks tiles of its own. Other parallel loops may stand between the two, but no other work.

use std::collections::BTreeMap;

use halocline_ir::{
    BinOp, CmpOp, Construct, Expr, For, Frame, Schedule, Stmt, Ty, VarId, free_exits, walk,
};

use crate::analysis::atoms::Atoms;
use crate::analysis::poly::Poly;
use crate::analysis::reduction::recognise;
use crate::flow::{self, Liveness, Vars};
use crate::grid::propagate;
use crate::prune::prune;

/// The variables that only ever hold the value of an input or a constant, with that value.
type Copies = BTreeMap<VarId, Expr>;

pub fn untile(Construct { body, frame, inputs, outputs, .. }: &mut Construct) {
    if !flow::loops(body).iter().any(|it| is_marked(it) && inner_loop(it).is_some()) {
        return;
    }
    let (assigned, mut copies, mut seen) =
        (flow::assigned(body), Copies::new(), Vars::from_iter(inputs.clone()));
    walk(body, &mut |stmt| {
        for &var in stmt.assigned() {
            match (seen.insert(var), stmt) {
                (true, Stmt::Assign(_, value @ (Expr::Var(..) | Expr::Const(_))))
                    if flow::reads(value).is_disjoint(&assigned) =>
                {
                    copies.insert(var, value.clone())
                }
                _ => copies.remove(&var),
            };
        }
    });
    each_nest(body, outputs.iter().copied().collect(), &mut Liveness::default(), &copies, frame);
}

fn each_nest(
    body: &mut [Stmt],
    mut live: Vars,
    liveness: &mut Liveness,
    copies: &Copies,
    frame: &mut Frame,
) {
    for stmt in body.iter_mut().rev() {
        if let Stmt::For(counted) = stmt
            && let Some(joined) = joined(counted, &live, copies, frame)
        {
            **counted = joined;
        }
        let end = liveness.enter(stmt, &live);
        for inner in stmt.bodies_mut() {
            each_nest(inner, end.clone(), liveness, copies, frame);
        }
        live = liveness.before_stmt(stmt, live);
    }
}

fn is_marked(counted: &For) -> bool {
    counted.info.schedule == Schedule::Independent
}

/// The marked loop that `outer` ends with, if only scalars are set before it.
fn inner_loop(outer: &For) -> Option<&For> {
    let (Stmt::For(inner), before) = outer.body.split_last()? else { return None };
    (is_marked(inner) && before.iter().all(|it| matches!(it, Stmt::Assign(..)))).then_some(inner)
}

/// `after` is live after the loop.
fn joined(tiles: &For, after: &Vars, copies: &Copies, frame: &mut Frame) -> Option<For> {
    let is_cut = |node: &Expr| node.ty().is_int() && as_minimum(node).is_some();
    inner_loop(tiles).filter(|_| is_marked(tiles) && flow::any_expr(&tiles.body, &is_cut))?;
    // The iterations change their order, so only totals may outlive them.
    let assigned = flow::assigned(&tiles.body);
    let totals = &assigned & &(after | &flow::carried(&tiles.body));
    if totals.iter().any(|&var| recognise(&tiles.body, var, frame.ty(var)).is_none())
        || !free_exits(&tiles.body).is_empty()
    {
        return None;
    }
    let mut tiles = tiles.clone();
    let indices: Vars = flow::loops(&tiles.body).iter().map(|it| it.index).collect();
    propagate(&mut tiles.body, &mut copies.clone(), &(&assigned - &indices), &mut Frame::default());
    prune(&mut tiles.body, &totals, &[]);

    let mut varying = assigned;
    varying.insert(tiles.index);
    let mut nest = std::iter::successors(inner_loop(&tiles), |it| inner_loop(it));
    let (within, [size, total]) =
        nest.find_map(|it| Some((it.clone(), extents(&it.count, tiles.index, &varying)?)))?;
    let (tile, cell) = (tiles.index, frame.new_var("", Ty::I64));
    remove(&mut tiles, &within);
    flow::rewrite_exprs(&mut tiles.body, &mut |node| {
        Atoms::join(node, [tile, within.index], &size, cell)
    });
    prune(&mut tiles.body, &totals, &[]);
    if !flow::exposed(&tiles.body).is_disjoint(&[tile, within.index].into()) {
        return None;
    }
    let covered = tiles.count.clone().binary(BinOp::Max, Expr::i64(0)) * size;
    let count = covered.binary(BinOp::Min, total);
    (tiles.index, tiles.count) = (cell, count.constant().map_or(count, Expr::from));
    (tiles.info.name, tiles.info.at) = (within.info.name, within.info.at);
    Some(tiles)
}

/// Puts the body of `within` in its place.
fn remove(outer: &mut For, within: &For) {
    match outer.body.pop() {
        Some(Stmt::For(mut inner)) if inner.index != within.index => {
            remove(&mut inner, within);
            outer.body.push(Stmt::For(inner));
        }
        _ => {
            outer.body.extend_from_slice(&within.body);
            outer.info.privates.locals.extend(&within.info.privates.locals);
        }
    }
}

fn as_minimum(expr: &Expr) -> Option<[&Expr; 2]> {
    match expr {
        Expr::Binary(BinOp::Min, a, b) => Some([a, b]),
        Expr::Select(cond, a, b) => match &**cond {
            Expr::Compare(CmpOp::Lt | CmpOp::Le, x, y) if [x, y] == [a, b] => Some([a, b]),
            Expr::Compare(CmpOp::Gt | CmpOp::Ge, x, y) if [y, x] == [a, b] => Some([a, b]),
            _ => None,
        },
        _ => None,
    }
}

/// The size and the total, if `count` is `min(size, total - tile * size)`.
fn extents(count: &Expr, tile: VarId, varying: &Vars) -> Option<[Expr; 2]> {
    let mut atoms = Atoms::default();
    let (count, tile) = (atoms.poly(count), atoms.atom(&Expr::Var(tile, Ty::I64)));
    let minimum = count.atoms().find(|atom| as_minimum(atoms.get(*atom)).is_some())?;
    let (one, rest) = count.split(minimum);
    let sides = as_minimum(atoms.get(minimum))?.map(Expr::clone);
    let [a, b] = sides.map(|side| &rest + &atoms.poly(&side));
    let (size, remaining) = if a.split(tile).0.is_zero() { (a, b) } else { (b, a) };
    let total = &remaining + &(&size * &Poly::from(tile));
    let extents = [size, total].map(|it| atoms.expr(&it, Ty::I64));
    let is_fixed = |it: &Expr| !it.may_trap() && flow::reads(it).is_disjoint(varying);
    (one.constant() == Some(1) && extents.iter().all(is_fixed)).then_some(extents)
}
