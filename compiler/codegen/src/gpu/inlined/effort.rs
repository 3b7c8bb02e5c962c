//! What a thread of an inlined pipeline has to do. The model asks this of many pipelines, so it is
//! counted without writing the code.

use rustc_hash::FxHashSet;

use crate::fuse::{Flow, Node, Origin, Pipeline, X};
use crate::gpu::stream::widest_vector;

/// A thread's cells may take so many nodes in all. More would take too long to build.
const MAX_NODES: usize = 2500;

/// Offsets from a thread's first cell.
type Places = FxHashSet<[i64; 3]>;

/// What a thread does for all its cells.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    pub operations: f64,
    pub loads: u32,
    pub words: u32,
}

/// For a thread with so many cells along z and x, in the core and at an edge. `None` if it is too much.
pub fn effort(pipeline: &Pipeline, brick: [i64; 2]) -> Option<[Effort; 2]> {
    (pipeline.dims > 1 && pipeline.periods == [None; 3]).then_some(())?;
    Some([of(pipeline, &pipeline.core_flow, brick)?, of(pipeline, &pipeline.flow, brick)?])
}

fn of(pipeline: &Pipeline, flow: &Flow, [rows, columns]: [i64; 2]) -> Option<Effort> {
    let own = Places::from_iter((0..rows * columns).map(|it| [it / columns, 0, it % columns]));
    let mut wanted = vec![Places::default(); flow.planes.len()];
    flow.outputs.iter().for_each(|&plane| wanted[plane].clone_from(&own));
    let (mut effort, mut nodes) = (Effort::default(), 0);
    for stage in flow.stages.iter().rev() {
        let mut roots = Vec::from_iter(stage.outflow().map(|root| (root, own.clone())));
        for &plane in &stage.planes {
            let Origin::Stage { value, outside, .. } = flow.planes[plane].origin else { continue };
            let places = std::mem::take(&mut wanted[plane]);
            if let Some(earlier) = outside.filter(|&earlier| !flow.is_only_a_border(earlier)) {
                wanted[earlier].extend(&places);
            }
            roots.push((value, places));
        }
        let mut by_node = vec![Places::default(); stage.graph.nodes.len()];
        for (root, places) in roots {
            stage.graph.needed([root]).into_iter().for_each(|id| by_node[id].extend(&places));
        }
        for (id, places) in by_node.iter().enumerate() {
            effort.operations += stage.graph.cost_of(id) * places.len() as f64;
            nodes += places.len();
            if let Node::Read(read) = &stage.graph.nodes[id] {
                let moved = |at: &[i64; 3]| [0, 1, 2].map(|dim| at[dim] + read.offset[dim]);
                wanted[read.source].extend(places.iter().map(moved));
            }
        }
        (nodes <= MAX_NODES).then_some(())?;
    }
    for (field, places) in pipeline.fields.iter().zip(&wanted) {
        let width = field.vector_width(widest_vector(field.ty, columns));
        let vectors = places.iter().map(|at| [at[0], at[1], at[X].div_euclid(width)]);
        effort.loads += Places::from_iter(vectors).len() as u32;
        effort.words += places.len() as u32 * field.ty.bytes().div_ceil(4);
    }
    Some(effort)
}
