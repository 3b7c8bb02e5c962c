//! A sequence with z and y exchanged.
//!
//! Tiles stream along z. A small 2-D grid has so few rows for each that warming up is most of the
//! work. Laid flat, it is cut into patches, each of which one block holds whole. In a 3-D grid whose
//! stencils stay within their level, a tile that streams along y needs no other warp's rows.

use super::{Field, Gather, Node, Read, Sequence, Stage, Y, Z};

impl Sequence {
    /// Whether it has three dimensions, and no stage reads another level than its own.
    pub(super) fn stays_in_levels(&self) -> bool {
        let mut reads = self.stages.iter().flatten().flat_map(Stage::reads);
        self.dims == 3 && reads.all(|read| read.distance()[Z] == 0)
    }

    pub(super) fn turned(&self) -> Sequence {
        let field = |field: &Field| Field {
            strides: turned(field.strides),
            extents: turned(field.extents),
            ..*field
        };
        Sequence {
            dims: self.dims,
            is_flat: self.dims == 2,
            fields: self.fields.iter().map(field).collect(),
            periods: turned(self.periods),
            stages: self.stages.iter().map(|own| own.iter().map(stage).collect()).collect(),
            slots: self.slots.clone(),
            cells: self.cells.clone(),
            name: format!("{}_{}", self.name, if self.dims == 2 { "flat" } else { "levels" }),
        }
    }
}

fn stage(stage: &Stage) -> Stage {
    let (graph, ids) = stage.graph.map_leaves(|node| match node.clone() {
        Node::Coord(dim) => Node::Coord(turned([0, 1, 2])[dim]),
        Node::Inside(cells) => Node::Inside(turned(cells)),
        Node::Read(read) => Node::Read(Read {
            offset: turned(read.offset),
            laps: turned(read.laps),
            within: turned(read.within),
            ..read
        }),
        Node::Gather(gather) => Node::Gather(Gather {
            strides: turned(gather.strides),
            within: turned(gather.within),
            ..gather
        }),
        other @ (Node::Const(_) | Node::Param(..) | Node::Base(_) | Node::Op(_)) => other,
    });
    Stage {
        domain: turned(stage.domain.clone()),
        graph,
        stores: stage.stores.iter().map(|&(field, value)| (field, ids[value])).collect(),
        terms: stage.terms.iter().map(|&term| ids[term]).collect(),
        taps: stage
            .taps
            .iter()
            .map(|(tap, cells)| (tap.renumbered(&ids), cells.turned()))
            .collect(),
    }
}

fn turned<A: AsMut<[T]>, T>(mut by_axis: A) -> A {
    by_axis.as_mut().swap(Z, Y);
    by_axis
}
