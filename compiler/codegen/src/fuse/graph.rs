//! A stage's arithmetic for one cell, with no control flow left in it.

use std::ops::Range;

use halocline_ir::{BinOp, Expr, Ty, UnOp, Value, VarId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Read;
use crate::access::{Spread, hull_of};
use crate::specialise::IndexBox;

pub type NodeId = usize;
pub type Values = FxHashMap<NodeId, Expr>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Node {
    Const(Value),
    /// A word of the launch, or in a pipeline a word of the pass.
    Param(usize, Ty),
    /// The cell's `I64` coordinate along z, y or x.
    Coord(usize),
    /// Whether the cell lies in this box.
    Inside(IndexBox),
    Read(Read),
    Gather(Gather),
    /// The address of a buffer that the sequence never writes, or only taps.
    Base(usize),
    /// One operation, whose variables are the numbers of earlier nodes.
    Op(Expr),
}

impl Node {
    pub fn has_a_slow_path(&self) -> bool {
        matches!(self, Node::Op(it @ (Expr::Unary(UnOp::Sqrt, _) | Expr::Binary(BinOp::Div, ..))) if it.ty().is_float())
    }
}

/// A read of a buffer that the sequence never writes, at `offset + Σ strides × coordinates` bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Gather {
    pub buffer: usize,
    pub ty: Ty,
    pub offset: i64,
    pub strides: [i64; 3],
    /// The cells for which that address is valid.
    pub within: IndexBox,
}

impl Gather {
    /// From the first byte that it reads to past the last.
    pub fn hull(&self) -> Range<i128> {
        let axes = self.strides.iter().zip(&self.within);
        let terms = axes.map(|(&stride, range)| Spread::over(stride, range));
        hull_of(self.offset, self.ty.bytes().into(), terms)
    }
}

/// What a node's value changes with: a bit for each of z, y and x, and one for the cells' contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Varies(u8);

impl Varies {
    const CONTENTS: Varies = Varies(8);

    /// Whether it follows from the cell's coordinates.
    pub fn is_by_place(self) -> bool {
        (1..Varies::CONTENTS.0).contains(&self.0)
    }

    /// Whether it is the same for a whole row or column, so that many cells share its cost.
    fn is_shared(self) -> bool {
        self.0 < Varies::CONTENTS.0 && self.0.count_ones() <= 1
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Graph {
    pub nodes: Vec<Node>,
    varies: Vec<Varies>,
    numbers: FxHashMap<Node, NodeId>,
}

impl Graph {
    pub fn add(&mut self, node: Node) -> NodeId {
        *self.numbers.entry(node).or_insert_with_key(|node| {
            let of = |operand: &Expr| match operand {
                Expr::Var(var, _) => self.varies[var.index()].0,
                _ => 0,
            };
            let varies = match node {
                Node::Const(_) | Node::Param(..) | Node::Base(_) => Varies::default(),
                Node::Coord(dim) => Varies(1 << dim),
                Node::Inside(_) => Varies(7),
                Node::Read(_) | Node::Gather(_) => Varies::CONTENTS,
                Node::Op(expr) => Varies(expr.operands().fold(0, |all, it| all | of(it))),
            };
            self.varies.push(varies);
            self.nodes.push(node.clone());
            self.nodes.len() - 1
        })
    }

    pub fn varies(&self, id: NodeId) -> Varies {
        self.varies[id]
    }

    /// A node as the operand of another.
    pub fn operand(&self, id: NodeId) -> Expr {
        let ty = match &self.nodes[id] {
            Node::Const(value) => return Expr::Const(*value),
            Node::Param(_, ty) | Node::Read(Read { ty, .. }) | Node::Gather(Gather { ty, .. }) => {
                *ty
            }
            Node::Base(_) => Ty::Ptr,
            Node::Coord(_) => Ty::I64,
            Node::Inside(_) => Ty::Bool,
            Node::Op(expr) => expr.ty(),
        };
        Expr::Var(VarId(id as u32), ty)
    }

    /// Adds the nodes of an expression over `operand`s, and folds what known truths decide.
    pub fn build(&mut self, mut expr: Expr) -> NodeId {
        for operand in expr.operands_mut() {
            let id = self.build(std::mem::replace(operand, Expr::i64(0)));
            *operand = self.operand(id);
        }
        if let Expr::Binary(op @ BinOp::Div, _, divisor) = &mut expr
            && let Some(reciprocal) = divisor.as_const().and_then(exact_reciprocal)
        {
            (*op, **divisor) = (BinOp::Mul, reciprocal.into());
        }
        if let Expr::Select(cond, a, b) = &mut expr {
            (**a, **b) = (self.assuming(cond, true, a), self.assuming(cond, false, b));
        }
        let truth = |expr: &Expr| {
            expr.as_const().filter(|value| value.ty() == Ty::Bool).map(Value::is_true)
        };
        let simpler = match &expr {
            Expr::Var(var, _) => return var.index(),
            Expr::Select(_, a, b) if a == b => Some(a),
            Expr::Select(cond, a, b) => truth(cond).map(|holds| if holds { a } else { b }),
            Expr::Binary(op @ (BinOp::And | BinOp::Or), a, b) => {
                let decides = |holds: bool| holds == (*op == BinOp::Or);
                let left = truth(a).map(|holds| if decides(holds) { a } else { b });
                left.or_else(|| truth(b).map(|holds| if decides(holds) { b } else { a }))
            }
            _ => None,
        };
        match (simpler, expr.constant()) {
            (Some(simpler), _) => self.build((**simpler).clone()),
            (None, Some(value)) => self.add(Node::Const(value)),
            (None, None) => self.add(Node::Op(expr)),
        }
    }

    /// The nodes that `roots` need, in an order in which they can be computed.
    pub fn needed(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let mut needed = vec![false; self.nodes.len()];
        roots.into_iter().for_each(|root| needed[root] = true);
        for id in (0..self.nodes.len()).rev() {
            if let (true, Node::Op(expr)) = (needed[id], &self.nodes[id]) {
                for operand in expr.operands() {
                    if let Expr::Var(var, _) = operand {
                        needed[var.index()] = true;
                    }
                }
            }
        }
        (0..needed.len()).filter(|&id| needed[id]).collect()
    }

    pub fn reads(&self, roots: impl IntoIterator<Item = NodeId>) -> impl Iterator<Item = &Read> {
        self.needed(roots)
            .into_iter()
            .filter_map(|id| if let Node::Read(read) = &self.nodes[id] { Some(read) } else { None })
    }

    pub fn reads_among(&self, order: &[NodeId]) -> impl Iterator<Item = &Read> {
        let read = |&id: &NodeId| match &self.nodes[id] {
            Node::Read(read) => Some(read),
            _ => None,
        };
        order.iter().filter_map(read)
    }

    /// A copy with only the nodes that `roots` need, and the new number of each of those.
    pub fn pruned(&self, roots: impl IntoIterator<Item = NodeId>) -> (Graph, Vec<NodeId>) {
        let (mut graph, mut ids) = (Graph::default(), vec![NodeId::MAX; self.nodes.len()]);
        for id in self.needed(roots) {
            ids[id] = graph.add(match &self.nodes[id] {
                Node::Op(expr) => Node::Op(substitute(expr, |id| graph.operand(ids[id]))),
                leaf => leaf.clone(),
            });
        }
        (graph, ids)
    }

    /// A copy with `leaf` applied to all but the operations, and the new number of each node.
    pub fn map_leaves(&self, mut leaf: impl FnMut(&Node) -> Node) -> (Graph, Vec<NodeId>) {
        self.replacing(|_, node| (!matches!(node, Node::Op(_))).then(|| leaf(node)))
    }

    /// The same, with a leaf in the place of any node for which `leaf` gives one.
    pub fn replacing(
        &self,
        mut leaf: impl FnMut(NodeId, &Node) -> Option<Node>,
    ) -> (Graph, Vec<NodeId>) {
        let (mut graph, mut ids) = (Graph::default(), Vec::new());
        graph.numbers.reserve(self.nodes.len());
        for (id, node) in self.nodes.iter().enumerate() {
            ids.push(match (leaf(id, node), node) {
                (None, Node::Op(expr)) => {
                    graph.build(substitute(expr, |id| graph.operand(ids[id])))
                }
                (leaf, _) => graph.add(leaf.unwrap_or_else(|| node.clone())),
            });
        }
        (graph, ids)
    }

    /// Whether this node divides a float by one that is the same for all cells.
    pub fn is_uniform_division(&self, id: NodeId) -> bool {
        let Node::Op(Expr::Binary(BinOp::Div, dividend, divisor)) = &self.nodes[id] else {
            return false;
        };
        let is_uniform = |operand: &Expr| !matches!(operand, Expr::Var(var, _) if self.varies(var.index()) != Varies::default());
        divisor.ty().is_float() && is_uniform(divisor) && !is_uniform(dividend)
    }

    /// Roughly the instructions that `roots` take for one cell.
    pub fn cost(&self, roots: impl IntoIterator<Item = NodeId>) -> f64 {
        self.needed(roots).into_iter().map(|id| self.cost_of(id)).sum()
    }

    pub fn cost_of(&self, id: NodeId) -> f64 {
        match &self.nodes[id] {
            Node::Op(Expr::Unary(UnOp::Abs | UnOp::Neg, _)) => 0.0,
            Node::Op(_) if self.varies(id).is_shared() => 0.25,
            Node::Op(expr) if self.is_uniform_division(id) => 4.0 + f64::from(expr.ty().bytes()),
            Node::Op(Expr::Unary(UnOp::Sqrt, _) | Expr::Binary(BinOp::Div | BinOp::Rem, ..)) => {
                20.0
            }
            Node::Op(Expr::Load { .. }) => 4.0,
            Node::Op(expr) if expr.ty().bytes() == 8 => 2.0,
            Node::Op(_) => 1.0,
            Node::Gather(_) => 4.0,
            _ => 0.0,
        }
    }

    /// Computes the `values` that one cell still lacks. `emit` gets each node, an operation with its operands
    /// filled in, and returns what holds its value.
    pub fn evaluate(
        &self,
        order: &[NodeId],
        values: &mut Values,
        mut emit: impl FnMut(&Node) -> Expr,
    ) {
        for &id in order {
            if values.contains_key(&id) {
                continue;
            }
            let value = match &self.nodes[id] {
                Node::Const(value) => Expr::Const(*value),
                Node::Op(expr) => emit(&Node::Op(substitute(expr, |id| values[&id].clone()))),
                leaf => emit(leaf),
            };
            values.insert(id, value);
        }
    }
}

/// Of a floating power of two, well within the range of any float.
fn exact_reciprocal(value: Value) -> Option<Value> {
    let number = value.ty().is_float().then(|| value.as_f64())?;
    let is_power = number.to_bits() << 12 == 0 && (1e-30..1e30).contains(&number.abs());
    is_power.then(|| Value::float(value.ty(), 1.0 / number))
}

fn substitute(expr: &Expr, value: impl Fn(NodeId) -> Expr) -> Expr {
    let mut expr = expr.clone();
    for operand in expr.operands_mut() {
        if let Expr::Var(var, _) = operand {
            *operand = value(var.index());
        }
    }
    expr
}
