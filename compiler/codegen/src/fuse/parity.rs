//! What a stage comes to on one colour of a chequerboard.
//!
//! A red-black sweep tests whether a sum of coordinates is odd. Code that knows which of its cells
//! have odd coordinates needs no such test, and computes nothing for those that the sweep skips.

use std::borrow::Cow;

use halocline_ir::{BinOp, Bounds, Expr, Ty, UnOp, Value, binary_bounds};

use super::graph::{Graph, Node, NodeId};
use super::{FlowStage, Pipeline, Read, Tap};

/// Whether a cell's z, y and x are odd, as far as that is known.
pub type Colour = [Option<bool>; 3];

/// A stage's arithmetic for the cells of one colour.
pub struct Coloured<'a> {
    pub graph: Cow<'a, Graph>,
    /// The new number of each of the stage's nodes.
    pub ids: Vec<NodeId>,
    pub order: Vec<NodeId>,
    /// Those that may store on this colour, with the new numbers.
    pub taps: Vec<Tap>,
}

impl Coloured<'_> {
    /// The plane whose cell one of the stage's nodes merely takes over.
    pub fn copied(&self, value: NodeId) -> Option<usize> {
        match self.graph.nodes[self.ids[value]] {
            Node::Read(Read { source, offset: [0, 0, 0], .. }) => Some(source),
            _ => None,
        }
    }
}

/// What is known of an integer.
#[derive(Clone, Copy, Default)]
struct Known {
    is_odd: Option<bool>,
    bounds: Option<Bounds>,
}

impl Known {
    fn exactly(value: Value) -> Known {
        let number = value.ty().is_int().then(|| i128::from(value.as_i64()));
        Known { is_odd: number.map(|it| it & 1 == 1), bounds: number.map(|it| (it, it)) }
            .within(value.ty())
    }

    /// What wraps keeps its lowest bit.
    fn within(self, ty: Ty) -> Known {
        if !ty.is_int() {
            return Known::default();
        }
        let (least, most) = ty.int_range();
        Known { bounds: self.bounds.filter(|it| least <= it.0 && it.1 <= most), ..self }
    }

    fn apply(op: BinOp, a: Known, b: Known) -> Known {
        let both = a.is_odd.zip(b.is_odd);
        let is_odd = match op {
            BinOp::Add | BinOp::Sub | BinOp::Xor => both.map(|(a, b)| a != b),
            BinOp::Mul | BinOp::And if [a.is_odd, b.is_odd].contains(&Some(false)) => Some(false),
            BinOp::Mul | BinOp::And => both.map(|_| true),
            _ => None,
        };
        let is_last_bit = match (op, b.bounds) {
            (BinOp::And, Some((1, 1))) => true,
            // The remainder of an odd number has its sign.
            (BinOp::Rem, Some((2, 2))) => {
                a.is_odd == Some(false) || a.bounds.is_some_and(|it| it.0 >= 0)
            }
            _ => false,
        };
        match a.is_odd.filter(|_| is_last_bit) {
            Some(is_odd) => Known::exactly(Value::int(Ty::I32, is_odd.into())),
            None => {
                let bounds = a.bounds.zip(b.bounds).and_then(|(a, b)| binary_bounds(op, a, b));
                Known { is_odd, bounds }
            }
        }
    }
}

impl FlowStage {
    /// Without them it is the same on all colours.
    pub(super) fn uses_coordinates(&self) -> bool {
        self.order.iter().any(|&id| matches!(self.graph.nodes[id], Node::Coord(_)))
    }

    /// By node, the value that it has on all the domain's cells of this colour.
    fn constants(&self, colour: Colour) -> Vec<Option<Value>> {
        let (mut known, mut constants) = (Vec::<Known>::new(), Vec::new());
        for (id, node) in self.graph.nodes.iter().enumerate() {
            let of = |operand: &Expr| match operand {
                Expr::Var(var, _) => known[var.index()],
                constant => constant.as_const().map(Known::exactly).unwrap_or_default(),
            };
            let ty = self.graph.operand(id).ty();
            let found = match node {
                &Node::Coord(dim) => {
                    let ends = (self.domain[dim].start.into(), (self.domain[dim].end - 1).into());
                    Known { is_odd: colour[dim], bounds: Some(ends) }
                }
                Node::Op(Expr::Cast(_, a)) => of(a),
                Node::Op(Expr::Unary(UnOp::Neg, a)) => {
                    Known::apply(BinOp::Sub, of(&Expr::i64(0)), of(a))
                }
                Node::Op(Expr::Binary(op, a, b)) => Known::apply(*op, of(a), of(b)),
                _ => Known::default(),
            };
            let found = found.within(ty);
            let only = found.bounds.filter(|(least, most)| least == most);
            constants.push(only.map(|(number, _)| Value::int(ty, number as i64)));
            known.push(found);
        }
        constants
    }

    /// `roots` are the nodes that are wanted besides its taps', by their numbers in the stage.
    pub fn on_colour(&self, colour: Colour, roots: impl Iterator<Item = NodeId>) -> Coloured<'_> {
        let (graph, ids) = if self.uses_coordinates() {
            let constants = self.constants(colour);
            let (graph, ids) = self.graph.replacing(|id, _| constants[id].map(Node::Const));
            (Cow::Owned(graph), ids)
        } else {
            (Cow::Borrowed(&self.graph), (0..self.graph.nodes.len()).collect())
        };
        let mut taps = Vec::from_iter(self.taps.iter().map(|tap| tap.renumbered(&ids)));
        taps.retain(|tap| graph.operand(tap.is_made) != Expr::bool(false));
        let tapped = taps.iter().flat_map(|tap| tap.nodes());
        let order = graph.needed(roots.map(|root| ids[root]).chain(tapped));
        Coloured { graph, ids, order, taps }
    }
}

impl Pipeline {
    /// The axes along which some stage treats odd and even cells differently.
    pub(super) fn find_colours(&self) -> [bool; 3] {
        // A torus with an odd extent has a seam where two cells of a colour meet.
        let even = self.periods.map(|period| period.is_none_or(|it| it % 2 == 0).then_some(false));
        [0, 1, 2].map(|dim| {
            let mut others = even;
            others[dim] = None;
            self.core_flow.live_stages().filter(|it| it.1.uses_coordinates()).any(|(_, stage)| {
                let [with, without] = [even, others].map(|colour| stage.constants(colour));
                stage.order.iter().any(|&id| with[id] != without[id])
            })
        })
    }

    /// For a stage of its flow.
    pub(crate) fn on_each_colour<'a>(&self, stage: &'a FlowStage) -> Vec<(Colour, Coloured<'a>)> {
        let form = |colour| (colour, stage.on_colour(colour, self.flow.roots(stage)));
        colours(self.colours).into_iter().map(form).collect()
    }

    /// The axes with colours along which a thread with so many columns and rows knows its cells' colours.
    pub(crate) fn colours_known(&self, columns: i64, rows: i64) -> [bool; 3] {
        let is_even = [true, rows % 2 == 0, columns % 2 == 0];
        [0, 1, 2].map(|dim| self.colours[dim] && is_even[dim])
    }
}

/// All the colours that these axes tell apart.
pub fn colours(axes: [bool; 3]) -> Vec<Colour> {
    let mut colours =
        Vec::from_iter((0..8).map(|bits| colour_of([bits >> 2, bits >> 1, bits], axes)));
    colours.sort();
    colours.dedup();
    colours
}

pub fn colour_of(cell: [i64; 3], axes: [bool; 3]) -> Colour {
    [0, 1, 2].map(|dim| axes[dim].then_some(cell[dim] & 1 == 1))
}

/// Of the cell that lies at `offset` from one of this colour.
pub fn shifted_colour(colour: Colour, offset: [i64; 3]) -> Colour {
    [0, 1, 2].map(|dim| colour[dim].map(|is_odd| is_odd != (offset[dim] & 1 == 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value of `test(z, x)` on the four colours of a grid of 9 × 9 cells.
    fn on_each_colour(test: fn(Expr, Expr) -> Expr) -> Vec<Option<i64>> {
        let mut graph = Graph::default();
        let [z, x] = [0, 2].map(|dim| graph.add(Node::Coord(dim)));
        let [z, x] = [z, x].map(|id| graph.operand(id).cast(Ty::I32));
        let root = graph.build(test(z, x));
        let stage = FlowStage {
            domain: vec![0..9, 0..1, 0..9],
            graph,
            planes: Vec::new(),
            terms: Vec::new(),
            taps: Vec::new(),
            order: (0..=root).collect(),
            reach: [(0, 0); 3],
        };
        let value = |colour| {
            let Coloured { graph, ids, .. } = stage.on_colour(colour, [root].into_iter());
            graph.operand(ids[root]).as_const().map(Value::as_i64)
        };
        colours([true, false, true]).into_iter().map(value).collect()
    }

    #[test]
    fn a_test_of_the_last_bit_is_settled() {
        assert_eq!(on_each_colour(|z, x| (z + x + 1) % 2), [1, 0, 0, 1].map(Some));
        assert_eq!(on_each_colour(|z, x| (z * 4 - x) & 1), [0, 1, 0, 1].map(Some));
    }

    #[test]
    fn what_the_colour_does_not_decide_is_left() {
        assert_eq!(on_each_colour(|z, x| (z - x) % 2), [Some(0), None, None, Some(0)]);
        assert_eq!(on_each_colour(|z, x| (z + x) % 4), [None; 4]);
        assert_eq!(on_each_colour(|z, x| ((z >> 1) + x) & 1), [None; 4]);
    }
}
