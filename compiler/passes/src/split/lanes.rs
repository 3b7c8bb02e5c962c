//! Deals out the iterations of an inner loop whose count each outer iteration reads from memory.
//!
//! Before: `[j, k < length[j]] { body }`, which no launch can size
//! After:  `[j, lane < lanes] { for k = lane, lane + lanes, .. < length[j] { body } }`
//!
//! The lanes are as many as fill a GPU, so short rows waste little.

use halocline_ir::{BinOp, CmpOp, Expr, For, Frame, Independence, LoopInfo, Schedule, Stmt, Ty};

use super::gangs::ENOUGH_THREADS;
use super::nest::{Nest, Plan};
use crate::flow::{self, Vars};

const MOST_LANES: i64 = 128;

/// Gives when it pays. `None` if there is nothing to deal out, or a loop must keep its order.
pub fn deal(plan: &mut Plan, frame: &mut Frame) -> Option<Expr> {
    let mut pays: Option<Expr> = None;
    for nest in &mut plan.nests {
        let ragged = ragged(nest);
        if !ragged.is_empty() {
            let is_narrow = deal_nest(nest, &ragged, frame)?;
            pays = Some(pays.map_or(is_narrow.clone(), |others| others & is_narrow));
        }
    }
    pays.filter(|it| it.constant().is_none_or(|it| it.is_true()))
}

/// The indices of the axes whose counts the host cannot work out.
fn ragged(nest: &Nest) -> Vars {
    let (mut outer, mut ragged) = (Vars::new(), Vars::new());
    for axis in &nest.axes {
        let follows = |indices: &Vars| !flow::reads(&axis.count).is_disjoint(indices);
        if axis.count.reads_memory() && follows(&outer) || follows(&ragged) {
            ragged.insert(axis.index);
        }
        outer.insert(axis.index);
    }
    ragged
}

fn deal_nest(nest: &mut Nest, ragged: &Vars, frame: &mut Frame) -> Option<Expr> {
    let indices: Vars = nest.axes.iter().map(|axis| axis.index).collect();
    let mut threads = Expr::i64(1);
    for axis in &nest.axes {
        let is_known = !axis.count.may_trap() && flow::reads(&axis.count).is_disjoint(&indices);
        if axis.independence != Independence::Promised {
            return None;
        } else if !ragged.contains(&axis.index) {
            threads = threads * is_known.then(|| within(axis.count.clone(), ENOUGH_THREADS))?;
            threads = within(threads, ENOUGH_THREADS);
        }
    }
    let pays = threads.clone().compare(CmpOp::Le, Expr::i64(ENOUGH_THREADS / 2));
    // The innermost loop has the first choice, since its lanes touch neighbouring cells.
    for axis in nest.axes.iter_mut().rev().filter(|axis| ragged.contains(&axis.index)) {
        let room = Expr::i64(ENOUGH_THREADS).binary(BinOp::Div, threads.clone());
        let (lanes, lane) = (within(room, MOST_LANES), frame.read(axis.index));
        let [index, iteration] = ["", &axis.name].map(|name| frame.new_var(name, Ty::I64));
        let left = std::mem::replace(&mut axis.count, lanes.clone()) - lane.clone();
        let count = (left + lanes.clone() - 1).binary(BinOp::Div, lanes.clone());
        let mut body = std::mem::take(&mut nest.body);
        flow::rewrite_exprs(&mut body, &mut |node| {
            if *node == lane {
                *node = frame.read(iteration);
            }
        });
        body.insert(0, Stmt::Assign(iteration, lane + frame.read(index) * lanes.clone()));
        let (name, at) = (axis.name.clone(), axis.at.clone());
        let info = LoopInfo { name, at, schedule: Schedule::Seq, ..LoopInfo::default() };
        nest.body = vec![Stmt::For(For { index, count, body, info }.into())];
        threads = threads * lanes;
    }
    Some(pays)
}

pub fn within(count: Expr, most: i64) -> Expr {
    count.binary(BinOp::Max, Expr::i64(1)).binary(BinOp::Min, Expr::i64(most))
}
