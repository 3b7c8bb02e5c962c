//! Settles the selects that the conditions around them decide.
//!
//! `if (c) a[i] = x; else a[i] = y;` first becomes `!c ? y : (c ? x : a[i])`. Left so, a pass would
//! load the old `a`, and store every array that seems to be read again.

use std::collections::HashMap;

use halocline_ir::{BinOp, Expr, UnOp};

use super::graph::{Graph, Node, NodeId};

/// The truth of each of six unknowns, in each of the 64 cases.
const UNKNOWNS: [u64; 6] = [
    0xaaaa_aaaa_aaaa_aaaa,
    0xcccc_cccc_cccc_cccc,
    0xf0f0_f0f0_f0f0_f0f0,
    0xff00_ff00_ff00_ff00,
    0xffff_0000_ffff_0000,
    0xffff_ffff_0000_0000,
];
/// The most arms of a chain of `else if` that are looked at.
const MAX_ARMS: usize = 8;

/// For each condition, the cases in which it holds.
#[derive(Default)]
struct Cases {
    known: HashMap<NodeId, u64>,
    unknowns: usize,
}

impl Cases {
    /// `None` if there are too many unknowns.
    fn of(&mut self, graph: &Graph, cond: &Expr) -> Option<u64> {
        let Expr::Var(var, _) = cond else {
            return cond.as_const().map(|value| if value.is_true() { !0 } else { 0 });
        };
        if let Some(&cases) = self.known.get(&var.index()) {
            return Some(cases);
        }
        let cases = match &graph.nodes[var.index()] {
            Node::Op(Expr::Unary(UnOp::Not, a)) => !self.of(graph, a)?,
            Node::Op(Expr::Binary(BinOp::And, a, b)) => self.of(graph, a)? & self.of(graph, b)?,
            Node::Op(Expr::Binary(BinOp::Or, a, b)) => self.of(graph, a)? | self.of(graph, b)?,
            _ => {
                self.unknowns += 1;
                *UNKNOWNS.get(self.unknowns - 1)?
            }
        };
        self.known.insert(var.index(), cases);
        Some(cases)
    }
}

impl Graph {
    /// An operand that equals `value` wherever `cond` is `holds`.
    pub fn assuming(&mut self, cond: &Expr, holds: bool, value: &Expr) -> Expr {
        let mut cases = Cases::default();
        match self.as_select(value).and_then(|_| cases.of(self, cond)) {
            Some(given) => {
                self.settle(value, if holds { given } else { !given }, &mut cases, MAX_ARMS)
            }
            None => value.clone(),
        }
    }

    fn settle(&mut self, value: &Expr, given: u64, cases: &mut Cases, arms: usize) -> Expr {
        let select = self.as_select(value).filter(|_| arms > 0);
        let Some(([cond, a, b], holds)) =
            select.and_then(|select| cases.of(self, &select[0]).map(|holds| (select, holds)))
        else {
            return value.clone();
        };
        if given & !holds == 0 {
            return self.settle(&a, given, cases, arms - 1);
        }
        let otherwise = self.settle(&b, given & !holds, cases, arms - 1);
        if given & holds == 0 || otherwise == a {
            return otherwise;
        }
        let id = self.add(Node::Op(cond.select(a, otherwise)));
        self.operand(id)
    }

    fn as_select(&self, value: &Expr) -> Option<[Expr; 3]> {
        let Expr::Var(var, _) = value else { return None };
        let Node::Op(Expr::Select(cond, a, b)) = &self.nodes[var.index()] else { return None };
        Some([cond, a, b].map(|operand| (**operand).clone()))
    }
}

#[cfg(test)]
mod tests {
    use halocline_ir::Ty;

    use super::*;

    /// Whether the old value is still needed after a store under each of these conditions.
    fn keeps_old(conditions: fn([Expr; 3]) -> Vec<Expr>) -> bool {
        let mut graph = Graph::default();
        let tests = [0, 1, 2].map(|word| graph.add(Node::Param(word, Ty::Bool)));
        let old = graph.add(Node::Param(3, Ty::I64));
        let stores = (0..).zip(conditions(tests.map(|id| graph.operand(id))));
        let last = stores.fold(old, |before, (new, cond)| {
            graph.build(cond.select(Expr::i64(new), graph.operand(before)))
        });
        graph.needed([last]).contains(&old)
    }

    #[test]
    fn a_cell_that_every_arm_stores_is_not_read() {
        assert!(!keeps_old(|[a, ..]| vec![a.clone(), !a]));
        assert!(!keeps_old(|[a, b, _]| vec![a.clone(), !a.clone() & b.clone(), !a & !b]));
        assert!(!keeps_old(|[a, b, _]| vec![a.clone() & b.clone(), a.clone() & !b, !a]));
    }

    #[test]
    fn a_cell_that_some_arm_leaves_is_kept() {
        assert!(keeps_old(|[a, b, _]| vec![a.clone(), !a & b]));
        assert!(keeps_old(|[a, b, c]| vec![a.clone() & b.clone(), a.clone() & !b, !a & c]));
    }
}
