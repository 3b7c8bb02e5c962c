//! A run of launches as one flow of planes.
//!
//! A plane is a field as it is after some stage. On the stage's domain it is the stage's value.
//! Elsewhere it is still the *same field's* earlier plane, so each buffer keeps its own border.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use halocline_ir::{Expr, Ty, Value};
use serde::{Deserialize, Serialize};

use super::graph::{Gather, Graph, Node, NodeId};
use super::grid::Field;
use super::views::Crops;
use super::{Periods, Sequence, Signature, Stores, Tap, X, Y, taps_of};
use crate::Machine;
use crate::reduce::{Slot, words_of};
use crate::specialise::{IndexBox, contains, hull, intersect, shifted, volume};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Read {
    /// A field in a sequence's stage, and a plane in a flow's.
    pub source: usize,
    pub offset: [i64; 3],
    /// A read of the far side of the grid is one of a near cell on a torus. This is what its
    /// offset lacks: a whole extent, along an axis where it wraps.
    pub laps: [i64; 3],
    /// The cells that really make this read. For the others its value does not matter.
    pub within: IndexBox,
    pub ty: Ty,
}

impl Read {
    /// The offset in the array.
    pub fn distance(&self) -> [i64; 3] {
        [0, 1, 2].map(|dim| self.offset[dim] + self.laps[dim])
    }

    pub fn cells(&self) -> IndexBox {
        shifted(&self.within, self.distance())
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Origin {
    Memory,
    /// `outside` is the earlier plane, unless nothing looks beyond the stage's domain.
    Stage {
        stage: usize,
        value: NodeId,
        outside: Option<usize>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plane {
    pub field: usize,
    pub origin: Origin,
    /// How far around a tile's own cells it is needed, as the least and greatest offset along
    /// each dimension. `None` if it is not needed at all.
    pub reach: Option<[(i64, i64); 3]>,
    /// Whether it is needed other than as the border of a later plane.
    pub read: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FlowStage {
    pub domain: IndexBox,
    pub graph: Graph,
    /// The planes that it makes and something needs.
    pub planes: Vec<usize>,
    /// An index into the pipeline's slots, and the term.
    pub terms: Vec<(usize, NodeId)>,
    pub taps: Vec<Tap>,
    /// The nodes to compute, and how far around a tile's own cells.
    pub order: Vec<NodeId>,
    pub reach: [(i64, i64); 3],
}

impl FlowStage {
    /// The nodes that it reduces or taps, for a tile's own cells.
    pub fn outflow(&self) -> impl Iterator<Item = NodeId> {
        self.terms.iter().map(|term| term.1).chain(self.taps.iter().flat_map(|tap| tap.nodes()))
    }

    pub fn reads(&self) -> impl Iterator<Item = &Read> {
        self.graph.reads_among(&self.order)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Flow {
    /// The first ones are the fields in memory.
    pub planes: Vec<Plane>,
    pub stages: Vec<FlowStage>,
    /// The planes that go to the spare buffers.
    pub outputs: Vec<usize>,
    /// Whether a GPU thread loads its neighbours' cells of the fields itself.
    pub is_rereading: bool,
}

/// Its code takes the address of the results, a word for the schedule, the addresses of the
/// inputs and of the outputs, and the parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pipeline {
    pub name: String,
    pub dims: usize,
    pub(crate) is_flat: bool,
    pub(super) crops: Crops,
    pub signature: Signature,
    pub(crate) fields: Vec<Field>,
    pub(crate) bounds: IndexBox,
    pub(crate) periods: Periods,
    pub(crate) flow: Flow,
    /// The flow where no edge, boundary stage or source has a say: within `core`, and not in a hole.
    pub(crate) core_flow: Flow,
    pub(crate) core: IndexBox,
    pub(crate) holes: Vec<IndexBox>,
    /// The axes along which cells alternate in colour.
    pub(crate) colours: [bool; 3],
    pub(super) param_types: Vec<Ty>,
}

impl Sequence {
    /// The pipeline for the first `count` launches.
    pub(super) fn pipeline(&self, count: usize, stores: Stores) -> Pipeline {
        let launches: Vec<usize> = (0..count).map(|launch| launch % self.launches()).collect();
        let mut signature = self.what_is_stored(&launches, stores);
        // A group has a sum or two among many loads, which hide the branch of one that is not foreseen.
        signature.foresees = !matches!(stores, Stores::AllBut { machine: Machine::Gpu { .. }, .. });
        signature.cells = launches.iter().map(|&launch| self.cells[launch]).sum();
        signature.taps = taps_of(launches.iter().map(|&launch| &self.stages[launch]));
        for slot in launches.iter().flat_map(|&launch| &self.slots[launch]) {
            signature.slots.push(Slot { word: words_of(&signature.slots), ..*slot });
        }
        let mut pipeline = Pipeline {
            name: self.name.clone(),
            dims: self.dims,
            is_flat: self.is_flat,
            crops: Crops::None,
            signature,
            fields: self.fields.clone(),
            bounds: Vec::new(),
            periods: self.periods,
            flow: Flow::default(),
            core_flow: Flow::default(),
            core: Vec::new(),
            holes: Vec::new(),
            colours: [false; 3],
            param_types: Vec::new(),
        };
        pipeline.flow = self.unroll(&launches, &mut pipeline, false);
        pipeline.flow.find_demand(&self.fields);
        pipeline.find_inputs_and_core();
        let dead = pipeline.dead_in_core(stores);
        let mut core_flow = self.unroll(&launches, &mut pipeline, true);
        core_flow.outputs.retain(|&plane| !dead.contains(&core_flow.planes[plane].field));
        pipeline.core_flow = core_flow.clone();
        pipeline.core_flow.find_demand(&self.fields);
        pipeline.signature.in_place = pipeline.written_in_place(stores);
        // A field that only walls write needs no store in the core, if it stays where it is.
        let stays = |&plane: &usize| {
            self.fields
                .get(plane)
                .is_some_and(|it| pipeline.signature.in_place.contains(&it.buffer))
        };
        if core_flow.outputs.iter().any(stays) {
            core_flow.outputs.retain(|plane| !stays(plane));
            core_flow.find_demand(&self.fields);
            pipeline.core_flow = core_flow;
        }
        if !pipeline.flow.covers(&pipeline.core_flow) {
            (pipeline.core_flow, pipeline.core) = (pipeline.flow.clone(), vec![0..0; 3]);
        }
        pipeline.colours = pipeline.find_colours();
        pipeline
    }

    fn unroll(&self, launches: &[usize], pipeline: &mut Pipeline, in_core: bool) -> Flow {
        let in_memory = |field| Plane { field, origin: Origin::Memory, reach: None, read: false };
        let mut flow =
            Flow { planes: (0..self.fields.len()).map(in_memory).collect(), ..Flow::default() };
        let mut current: Vec<usize> = (0..self.fields.len()).collect();
        let mut first_slot = 0;
        let core = pipeline.core.clone();
        for (position, &launch) in launches.iter().enumerate() {
            let before = current.clone();
            for stage in self.stages[launch]
                .iter()
                .filter(|stage| !in_core || contains(&stage.domain, &core))
            {
                let (graph, ids) = stage.graph.map_leaves(|node| match node {
                    Node::Param(word, ty) => Node::Param(pipeline.param(position, *word, *ty), *ty),
                    Node::Inside(cells) if in_core => {
                        Node::Const(Value::bool(contains(cells, &core)))
                    }
                    Node::Read(read) => {
                        // Where a stage does not store, it must keep what the launch's other stages have.
                        let planes = if read.distance() == [0; 3] { &current } else { &before };
                        let source = flow.look_through(planes[read.source], &read.cells());
                        Node::Read(Read { source, ..read.clone() })
                    }
                    _ => node.clone(),
                });
                let mut pass = FlowStage {
                    domain: stage.domain.clone(),
                    graph,
                    planes: Vec::new(),
                    terms: stage
                        .terms
                        .iter()
                        .enumerate()
                        .map(|(slot, &term)| (first_slot + slot, ids[term]))
                        .collect(),
                    taps: stage.taps.iter().map(|tap| tap.0.renumbered(&ids)).collect(),
                    order: Vec::new(),
                    reach: [(0, 0); 3],
                };
                for &(field, value) in &stage.stores {
                    let outside = (!in_core).then_some(current[field]);
                    let (stage, value) = flow
                        .copied_from(&pass, ids[value], current[field])
                        .unwrap_or((flow.stages.len(), ids[value]));
                    current[field] = flow.planes.len();
                    flow.stages.get_mut(stage).unwrap_or(&mut pass).planes.push(current[field]);
                    flow.planes.push(Plane {
                        field,
                        origin: Origin::Stage { stage, value, outside },
                        reach: None,
                        read: false,
                    });
                }
                flow.stages.push(pass);
            }
            first_slot += self.slots[launch].len();
        }
        let of_buffer = |buffer: usize| {
            (0..self.fields.len()).filter(move |&field| self.fields[field].buffer == buffer)
        };
        flow.outputs = pipeline
            .signature
            .outputs
            .iter()
            .flat_map(|&buffer| of_buffer(buffer))
            .filter(|&field| !in_core || contains(&self.fields[field].cells(), &core))
            .map(|field| current[field])
            .collect();
        flow
    }
}

impl Flow {
    /// The earliest plane that is the same as `plane` on these cells.
    fn look_through(&self, plane: usize, cells: &IndexBox) -> usize {
        match self.planes[plane].origin {
            Origin::Stage { stage, outside: Some(earlier), .. }
                if intersect(&self.stages[stage].domain, cells).is_none() =>
            {
                self.look_through(earlier, cells)
            }
            _ => plane,
        }
    }

    /// If `value` only copies what a stage with the same domain has computed, that stage can
    /// make the new plane as well: that removes a copy-back.
    fn copied_from(
        &self,
        pass: &FlowStage,
        value: NodeId,
        earlier: usize,
    ) -> Option<(usize, NodeId)> {
        let Node::Read(Read { source, offset: [0, 0, 0], .. }) = pass.graph.nodes[value] else {
            return None;
        };
        let Origin::Stage { stage, value, .. } = self.planes[source].origin else { return None };
        let border_is_ready = !matches!(self.planes[earlier].origin, Origin::Stage { stage: maker, .. } if maker >= stage);
        (border_is_ready && self.stages.get(stage)?.domain == pass.domain).then_some((stage, value))
    }

    /// Works back from the outputs and the terms to what each plane is needed for.
    fn find_demand(&mut self, fields: &[Field]) {
        let mut wanted: Vec<Option<IndexBox>> = vec![None; self.planes.len()];
        let want = |plane: &mut Plane,
                    number: usize,
                    cells: IndexBox,
                    reach: [(i64, i64); 3],
                    wanted: &mut Vec<Option<IndexBox>>| {
            plane.reach = Some(widest(plane.reach.unwrap_or(reach), reach));
            wanted[number] =
                Some(wanted[number].as_ref().map_or(cells.clone(), |known| hull(known, &cells)));
        };
        for &output in &self.outputs {
            let plane = &mut self.planes[output];
            plane.read = true;
            want(plane, output, fields[plane.field].cells(), [(0, 0); 3], &mut wanted);
        }
        for stage in self.stages.iter_mut().rev() {
            stage.planes.retain(|&plane| self.planes[plane].reach.is_some());
            let reaches = stage.planes.iter().filter_map(|&plane| self.planes[plane].reach);
            stage.reach = reaches
                .chain(stage.outflow().map(|_| [(0, 0); 3]))
                .reduce(widest)
                .unwrap_or_default();
            let mut roots: Vec<NodeId> = stage.outflow().collect();
            for &plane in &stage.planes {
                let Origin::Stage { value, outside, .. } = &mut self.planes[plane].origin else {
                    continue;
                };
                let cells = wanted[plane].clone().unwrap_or_default();
                roots.push(*value);
                outside.take_if(|_| contains(&stage.domain, &cells));
                if let Some(earlier) = *outside {
                    want(&mut self.planes[earlier], earlier, cells, stage.reach, &mut wanted);
                }
            }
            stage.order = stage.graph.needed(roots);
            for read in stage.reads() {
                let reach = [0, 1, 2].map(|dim| {
                    (stage.reach[dim].0 + read.offset[dim], stage.reach[dim].1 + read.offset[dim])
                });
                self.planes[read.source].read = true;
                want(&mut self.planes[read.source], read.source, read.cells(), reach, &mut wanted);
            }
        }
    }

    /// Whether this loads all that `other` does. Without its boundary stages, a flow can come to
    /// need a field that they overwrite.
    fn covers(&self, other: &Flow) -> bool {
        other.inputs().into_iter().all(|plane| {
            let reaches = self.planes[plane].reach.zip(other.planes[plane].reach);
            reaches.is_some_and(|(own, theirs)| widest(own, theirs) == own)
        })
    }

    /// The stages that have anything to compute.
    pub fn live_stages(&self) -> impl Iterator<Item = (usize, &FlowStage)> {
        self.stages.iter().enumerate().filter(|(_, stage)| !stage.order.is_empty())
    }

    /// How far around a tile's own cells anything is needed.
    pub fn reach(&self) -> [(i64, i64); 3] {
        self.planes.iter().filter_map(|plane| plane.reach).fold([(0, 0); 3], widest)
    }

    /// How far around its own cells a tile holds any.
    pub fn margin(&self) -> [(i64, i64); 3] {
        let computed = self.live_stages().map(|stage| stage.1.reach).fold([(0, 0); 3], widest);
        let [z, y, x] = self.reach();
        if self.is_rereading { [z, computed[Y], computed[X]] } else { [z, y, x] }
    }

    /// Whether another thread's cells of this plane come from memory.
    pub fn rereads(&self, plane: usize) -> bool {
        self.is_rereading && matches!(self.planes[plane].origin, Origin::Memory)
    }

    /// Whether each field is read at one offset alone, as on a lattice.
    pub fn loads_each_cell_once(&self) -> bool {
        let (mut offsets, reads) = (BTreeMap::new(), self.stages.iter().flat_map(FlowStage::reads));
        reads
            .filter(|read| matches!(self.planes[read.source].origin, Origin::Memory))
            .all(|read| *offsets.entry(read.source).or_insert(read.offset) == read.offset)
    }

    /// Whether its tiles have no margin, since threads take nothing from each other.
    pub fn only_rereads(&self) -> bool {
        self.is_rereading && self.margin()[Y..] == [(0, 0); 2]
    }

    /// The nodes whose values a stage keeps or reduces.
    pub fn roots(&self, stage: &FlowStage) -> impl Iterator<Item = NodeId> {
        let value = |&plane: &usize| match self.planes[plane].origin {
            Origin::Stage { value, .. } => Some(value),
            Origin::Memory => None,
        };
        stage.planes.iter().filter_map(value).chain(stage.terms.iter().map(|term| term.1))
    }

    /// The earlier plane that this one is beyond its stage's domain, if that is needed.
    pub fn border_of(&self, plane: usize) -> Option<usize> {
        match self.planes[plane].origin {
            Origin::Stage { outside, .. } => outside,
            Origin::Memory => None,
        }
    }

    /// Whether a plane is a field in memory that only gives later planes their border.
    pub fn is_only_a_border(&self, plane: usize) -> bool {
        matches!(self.planes[plane].origin, Origin::Memory) && !self.planes[plane].read
    }

    /// The planes that a stage takes a border from.
    pub fn borders(&self, stage: &FlowStage) -> impl Iterator<Item = usize> {
        stage.planes.iter().filter_map(|&plane| self.border_of(plane))
    }

    /// The planes that a stage reads, or takes a border from.
    pub fn used_by(&self, stage: &FlowStage) -> impl Iterator<Item = usize> {
        stage.reads().map(|read| read.source).chain(self.borders(stage))
    }

    /// The planes in memory that are needed, in the order of their first use.
    pub fn inputs(&self) -> Vec<usize> {
        let used = self.stages.iter().flat_map(|stage| self.used_by(stage));
        let mut inputs = Vec::new();
        for plane in used.chain(self.outputs.iter().copied()) {
            if matches!(self.planes[plane].origin, Origin::Memory) && !inputs.contains(&plane) {
                inputs.push(plane);
            }
        }
        inputs
    }
}

fn widest(a: [(i64, i64); 3], b: [(i64, i64); 3]) -> [(i64, i64); 3] {
    [0, 1, 2].map(|dim| (a[dim].0.min(b[dim].0), a[dim].1.max(b[dim].1)))
}

impl Pipeline {
    /// The same, for threads that reread their neighbours' inputs.
    pub(super) fn rereading(mut self) -> Pipeline {
        self.name += "_rereading";
        (self.flow.is_rereading, self.core_flow.is_rereading) = (true, true);
        self
    }

    fn param(&mut self, launch: usize, word: usize, ty: Ty) -> usize {
        let params = &mut self.signature.params;
        params.iter().position(|&known| known == (launch, word)).unwrap_or_else(|| {
            params.push((launch, word));
            self.param_types.push(ty);
            params.len() - 1
        })
    }

    /// Whether cells differ along this axis.
    pub(crate) fn spans(&self, dim: usize) -> bool {
        [!self.is_flat, self.dims == 3 || self.is_flat, true][dim]
    }

    /// Whether tiles stream along z, and need no cell of another row along y.
    pub(crate) fn is_planar(&self) -> bool {
        self.dims > 1 && !self.is_flat && self.flow.reach()[Y] == (0, 0)
    }

    pub(crate) fn param_types(&self) -> &[Ty] {
        &self.param_types
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = (&FlowStage, &Node)> {
        self.flow
            .stages
            .iter()
            .flat_map(|stage| stage.order.iter().map(move |&id| (stage, &stage.graph.nodes[id])))
    }

    fn find_inputs_and_core(&mut self) {
        let base = |(_, node): (_, &Node)| if let Node::Base(it) = node { Some(*it) } else { None };
        self.signature.scattered =
            BTreeSet::from_iter(self.leaves().filter_map(base)).into_iter().collect();
        let gathered = self.leaves().filter_map(|(_, node)| match node {
            Node::Gather(Gather { buffer, .. }) | Node::Base(buffer) => Some(*buffer),
            _ => None,
        });
        for buffer in self
            .flow
            .inputs()
            .into_iter()
            .map(|plane| self.fields[plane].buffer)
            .chain(gathered)
            .collect::<Vec<_>>()
        {
            if !self.signature.inputs.contains(&buffer) {
                self.signature.inputs.push(buffer);
            }
        }

        let stored = self
            .flow
            .outputs
            .iter()
            .map(|&plane| self.fields[self.flow.planes[plane].field].cells());
        let mut boxes: Vec<IndexBox> =
            stored.chain(self.flow.stages.iter().map(|stage| stage.domain.clone())).collect();
        self.bounds = boxes.iter().cloned().reduce(|a, b| hull(&a, &b)).unwrap_or_default();
        boxes.extend(self.leaves().filter_map(|(_, node)| {
            if let Node::Inside(cells) = node { Some(cells.clone()) } else { None }
        }));
        // The core lies in every box that covers most of the grid. Any other box that it meets
        // either cuts a slice off one side, or is a hole.
        boxes.sort_by_key(|cells| std::cmp::Reverse(volume(cells)));
        self.core = self.bounds.clone();
        for cells in boxes {
            let Some(common) = intersect(&cells, &self.core) else { continue };
            if 2 * volume(&common) > volume(&self.core) {
                self.core = common;
            } else if !self.holes.contains(&common) {
                self.holes.push(common);
            }
        }
    }

    /// The position of a field's buffer among the addresses that the code takes.
    pub(crate) fn input_of(&self, buffer: usize) -> usize {
        self.signature
            .inputs
            .iter()
            .position(|&input| input == buffer)
            .expect("every buffer read is an input")
    }

    pub(crate) fn output_of(&self, buffer: usize) -> usize {
        self.signature.inputs.len()
            + self
                .signature
                .outputs
                .iter()
                .position(|&output| output == buffer)
                .expect("every buffer stored is an output")
    }

    /// The cells that any stage computes or any field has. An axis that wraps has no end.
    pub(crate) fn limits(&self) -> IndexBox {
        let mut limits = self
            .fields
            .iter()
            .fold(self.bounds.clone(), |limits, field| hull(&limits, &field.cells()));
        (0..3)
            .filter(|&dim| self.periods[dim].is_some())
            .for_each(|dim| limits[dim] = -1 << 40..1 << 40);
        limits
    }

    /// The coordinate on the grid of a cell that may lie beyond its edge.
    pub(crate) fn wrapped(&self, dim: usize, coordinate: Expr) -> Expr {
        let Some(period) = self.periods[dim] else { return coordinate };
        // Unsigned, the remainder is cheaper. No tile strays as far as is added.
        let (ty, ahead) = (coordinate.ty(), (1u64 << 16).next_multiple_of(period as u64) as i64);
        ((coordinate + ahead).cast(Ty::U32) % period).cast(ty)
    }
}
