//! A 2-D loop seen as one plane of a 3-D grid.
//!
//! Tiles stream along z. A small grid has so few rows for each that warming up is most of the
//! work. Laid flat, it is cut into patches, each of which one block holds whole.

use super::{Field, Gather, Node, Read, Stage, TimeLoop, Y, Z};

impl TimeLoop {
    pub(super) fn laid_flat(&self) -> TimeLoop {
        let field = |field: &Field| Field {
            strides: turned(field.strides),
            extents: turned(field.extents),
            ..*field
        };
        TimeLoop {
            dims: self.dims,
            is_flat: true,
            fields: self.fields.iter().map(field).collect(),
            periods: turned(self.periods),
            stages: self.stages.iter().map(|own| own.iter().map(stage).collect()).collect(),
            slots: self.slots.clone(),
            cells: self.cells.clone(),
            name: format!("{}_flat", self.name),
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
        other @ (Node::Const(_) | Node::Param(..) | Node::Op(_)) => other,
    });
    Stage {
        domain: turned(stage.domain.clone()),
        graph,
        stores: stage.stores.iter().map(|&(field, value)| (field, ids[value])).collect(),
        terms: stage.terms.iter().map(|&term| ids[term]).collect(),
    }
}

fn turned<A: AsMut<[T]>, T>(mut by_axis: A) -> A {
    by_axis.as_mut().swap(Z, Y);
    by_axis
}
