//! The words that a pipeline is called with, on every device.

use halocline_ir::{BinOp, Expr, Space, Ty, UnOp};

use super::{Graph, Node, NodeId, Pipeline, Tile, Views};
use crate::code::{Code, Reg, load};
use crate::reduce::{Accumulator, Style};

/// `tiles` is the address of [`Tile::words`]: of the one tile on a CPU, and of each block's on a
/// GPU. `args` are the addresses of the inputs and of the outputs, the pipeline's scalars, and what
/// is foreseen of its floating sums.
pub fn pass_words(results: u64, tiles: u64, args: &[u64]) -> Vec<u64> {
    [&[results, tiles], args].concat()
}

/// The same words, as the code sees them, and its tile.
pub(crate) struct PassParams {
    pub results: Reg,
    pub views: Views,
    pub params: Vec<Reg>,
    /// The start and end of the tile's own cells along z, y and x.
    pub own: [(Reg, Reg); 3],
    /// Along z, which is unused, y and x.
    pub corner: [Reg; 3],
    pub guarded: Reg,
}

impl PassParams {
    /// `tile` is the `I64` number of the tile, and `ty` the type for coordinates.
    pub fn declare(code: &mut Code, pipeline: &Pipeline, tile: Expr, ty: Ty) -> PassParams {
        let (results, tiles) = (code.param(Ty::Ptr), code.param(Ty::Ptr));
        let views = Views::declare(pipeline, |ty| code.param(ty));
        let params = pipeline.param_types().iter().map(|&ty| code.param(ty)).collect();
        let start = code.var(tiles.get().offset(tile * (4 * Tile::WORDS as i64)));
        let words: [Reg; Tile::WORDS] = std::array::from_fn(|word| {
            code.var(
                load(Ty::I32, start.get().offset(Expr::i64(4 * word as i64)), Space::ReadOnly)
                    .cast(ty),
            )
        });
        let own = [0, 2, 4].map(|word| (words[word], words[word + 1]));
        PassParams {
            results,
            views,
            params,
            own,
            corner: [words[0], words[6], words[7]],
            guarded: words[8],
        }
    }
}

/// One for each slot of the pipeline. They declare the last parameters.
pub(crate) fn accumulators(code: &mut Code, pipeline: &Pipeline, style: Style) -> Vec<Accumulator> {
    let magnitudes = |slot: usize| {
        let mut terms = pipeline
            .flow
            .stages
            .iter()
            .flat_map(|stage| stage.terms.iter().map(move |term| (stage, term)));
        terms.all(|(stage, term)| term.0 != slot || is_magnitude(&stage.graph, term.1))
    };
    let new = if pipeline.signature.foresees { Accumulator::foreseen } else { Accumulator::new };
    let slots = pipeline.signature.slots.iter().enumerate();
    slots.map(|(number, &slot)| new(code, slot, style, magnitudes(number))).collect()
}

/// As [`crate::reduce::is_magnitude`], for a node.
fn is_magnitude(graph: &Graph, id: NodeId) -> bool {
    let operand = |operand: &Expr| match operand {
        Expr::Var(var, _) => is_magnitude(graph, var.index()),
        constant => constant.as_const().is_some_and(crate::reduce::is_magnitude_value),
    };
    match &graph.nodes[id] {
        Node::Op(Expr::Unary(UnOp::Abs, _)) => true,
        Node::Op(Expr::Select(_, a, b) | Expr::Binary(BinOp::Max, a, b)) => {
            operand(a) && operand(b)
        }
        Node::Op(Expr::Cast(_, a)) => a.ty().is_float() && operand(a),
        _ => false,
    }
}
