//! Puts a loop of one iteration around each outermost marked loop with a floating product.
//!
//! Before: `for i independent { p = p * a[i] }`
//! After:  `q = p; p = 1; for once independent { r = q; for i independent { r = r * a[i] }; p = p * r }`
//!
//! No accumulator makes a product independent of its order, so a kernel with one runs in order.
//! The product of one row can have subtotals, which the counts alone decide. A short one keeps its bits.

use halocline_ir::{Expr, For, Frame, LoopInfo, ReduceOp, Schedule, Stmt, Ty, VarId, free_exits};

use crate::analysis::reduction::recognise;
use crate::flow;

pub fn enclose_products(body: &mut Vec<Stmt>, frame: &mut Frame) {
    for mut stmt in std::mem::take(body) {
        match stmt {
            Stmt::For(counted) if counted.info.schedule == Schedule::Independent => {
                body.extend(enclosed(*counted, frame))
            }
            _ => {
                stmt.bodies_mut().into_iter().for_each(|inner| enclose_products(inner, frame));
                body.push(stmt);
            }
        }
    }
}

fn enclosed(mut counted: For, frame: &mut Frame) -> Vec<Stmt> {
    let op = |var: VarId| recognise(&counted.body, var, frame.ty(var));
    let carried = flow::carried(&counted.body);
    let is_product = |var: &VarId| frame.ty(*var).is_float() && op(*var) == Some(ReduceOp::Product);
    let products = Vec::from_iter(carried.iter().copied().filter(is_product));
    if products.is_empty()
        || carried.iter().any(|&var| op(var).is_none())
        || !free_exits(&counted.body).is_empty()
    {
        return vec![Stmt::For(counted.into())];
    }
    let (mut before, mut start, mut end) = (Vec::new(), Vec::new(), Vec::new());
    let LoopInfo { name, at, schedule, .. } = counted.info.clone();
    let mut info = LoopInfo { name, at, schedule, ..LoopInfo::default() };
    info.privates.reductions.clone_from(&counted.info.privates.reductions);
    for var in products {
        let (name, ty) = (frame.name(var).to_owned(), frame.ty(var));
        let (incoming, own) = (frame.new_var("", ty), frame.new_var(name, ty));
        before.push(Stmt::Assign(incoming, frame.read(var)));
        before.push(Stmt::Assign(var, ReduceOp::Product.identity(ty).into()));
        start.push(Stmt::Assign(own, frame.read(incoming)));
        end.push(Stmt::Assign(var, frame.read(var) * frame.read(own)));
        flow::substitute(&mut counted.count, var, &frame.read(incoming));
        flow::rename(&mut counted.body, var, own);
    }
    let body = [start, vec![Stmt::For(counted.into())], end].concat();
    let once = For { index: frame.new_var("", Ty::I64), count: Expr::i64(1), body, info };
    before.push(Stmt::For(once.into()));
    before
}
