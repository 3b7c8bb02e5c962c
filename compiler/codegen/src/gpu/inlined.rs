//! A shallow pipeline as a plain loop nest, in which each thread works out all that its cells need.
//!
//! Before: `p = r + b * p` on every cell, and then `q = 6 * p - p[x - 1] - …`
//! After:  `q = 6 * (r + b * p) - (r[x - 1] + b * p[x - 1]) - …`, with the new `p` stored beside it
//!
//! That repeats arithmetic and loads, which the first cache serves. In return threads share nothing,
//! so there is no barrier and no margin, and every store fills whole lines of memory. Such a kernel
//! moves its bytes as fast as a copy, where tiles in three dimensions reach two thirds of that.
//!
//! A thread has a brick of cells, which share their neighbours. Where rows are aligned, it moves its
//! cells along x as vectors.

use std::ops::Range;

use halocline_ir::{
    Axis, Expr, Frame, Independence, Kernel, Reduction, Space, Span, Stmt, Ty, VarId,
};
use rustc_hash::FxHashMap;

use super::stream::{load_cells, store_cells, widest_vector};
use super::strip::Strip;
use super::{Mapping, division, nest, ptx};
use crate::access::Access;
use crate::code::{Code, Reg, all, ge, load, lt, max, min};
use crate::fuse::{Field, Flow, Gather, Nest, Node, NodeId, Origin, Pipeline, Tap, X, Y, Z};
use crate::specialise::IndexBox;

/// A thread's cells may take so many nodes in all. More would take too long to build.
const MAX_NODES: usize = 2500;
/// Loads of up to so many words are all started before any arithmetic.
const EARLY_WORDS: u32 = 100;

/// The registers for a thread that loads up to so many words.
const REGISTERS: [(u32, u32); 2] = [(40, 64), (64, 80)];

/// What a thread does for all its cells.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    pub operations: f64,
    pub loads: u32,
    pub words: u32,
}

/// Where the cells of a thread lie.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// No edge and no boundary stage has a say in them.
    Core,
    /// A neighbour may be beyond the end of its row, but is within its array.
    Edge,
    Anywhere,
}

/// For a thread with so many cells along z and x, in the core and at an edge. `None` if it is too much.
pub fn effort(pipeline: &Pipeline, [rows, columns]: [i64; 2]) -> Option<[Effort; 2]> {
    let brick = [rows, 1, columns];
    let (mut code, names) = Names::declare(pipeline);
    let mut of =
        |place| Cells::new(&mut code, pipeline, &names, place, brick).compute().map(|it| it.effort);
    (pipeline.dims > 1 && pipeline.periods == [None; 3]).then_some(())?;
    Some([of(Place::Core)?, of(Place::Edge)?])
}

pub fn inlined_ptx(
    pipeline: &Pipeline,
    [rows, columns]: [i64; 2],
    widest: u32,
    registers: Option<u32>,
) -> Option<(String, Nest)> {
    let brick = [rows, 1, columns];
    let (mut code, names) = Names::declare(pipeline);
    let mut of = |place, brick| Cells::new(&mut code, pipeline, &names, place, brick).compute();
    let (core, edge, single) =
        (of(Place::Core, brick)?, of(Place::Edge, brick)?, of(Place::Anywhere, [1; 3])?);
    let loads = [of(Place::Core, [1; 3])?.loads, of(Place::Edge, [1; 3])?.loads].concat();
    let slots = &pipeline.signature.slots;
    let mut reductions = |cells: i64| {
        let slots = slots.iter().cycle().take(slots.len() * cells as usize);
        Vec::from_iter(slots.map(|slot| Reduction { var: code.unset(slot.ty).var, op: slot.op }))
    };
    let (of_single, of_strip) = (reductions(1), reductions(rows * columns));
    let [planes, other] = [&core, &edge].map(|it| it.planes.clone());
    let within = planes.start.max(other.start)..planes.end.min(other.end);
    let (cond, words) = (names.is_in_core(pipeline, brick, widest), core.effort.words);
    let body = vec![Stmt::If { cond, then: core.body(&of_strip), otherwise: edge.body(&of_strip) }];

    let extents = Vec::from_iter(pipeline.bounds.iter().map(|range| range.end - range.start));
    let axis = |(index, &count): (&Reg, &i64)| Axis {
        index: index.var,
        count: Expr::i64(count),
        name: String::new(),
        at: Span::default(),
        independence: Independence::Promised,
    };
    let kernel = Kernel {
        name: format!("{}_inlined", pipeline.name),
        at: Span::default(),
        frame: code.frame,
        params: names.buffers.iter().chain(&names.params).map(|it| it.var).collect(),
        axes: names.indices.iter().zip(&extents).map(axis).collect(),
        body: single.body(&of_single),
        reductions: of_single,
    };
    let strip = Kernel { frame: Frame::default(), body, reductions: of_strip, ..kernel.clone() };
    let strip = Strip { kernel: strip, axis: Z, spacing: 1, within: Some(within) };
    let registers =
        registers.unwrap_or(REGISTERS.iter().find(|it| words <= it.0).map_or(128, |it| it.1));
    let threads = [X, Y, Z].map(|dim| (extents[dim] + brick[dim] - 1) / brick[dim]);
    let mapping = Mapping {
        block: Some(Mapping::block_for(threads.into_iter(), widest, nest::THREADS)),
        rows,
        columns,
        skew: (columns > 1).then(|| pipeline.bounds[X].start.rem_euclid(columns)),
        blocks: super::REGISTERS / (registers * nest::THREADS),
        ..Mapping::generic(&kernel)
    }
    .marching(&extents);
    let mut function = nest::schedule(&kernel, &mapping, Some(&strip), None);
    division::by_constants(&mut function);
    let source = ptx::write(&function, mapping.threads, mapping.blocks)?;
    let footprints =
        Some(([Z, Y, X].map(|dim| pipeline.bounds[dim].start), pipeline.footprints(false)));
    Some((source, Nest { extents, accesses: loads, footprints, weight: 1, mapping: Some(mapping) }))
}

/// The kernel's parameters, and the index of a thread's first cell within the pipeline's bounds.
struct Names {
    buffers: Vec<Reg>,
    params: Vec<Reg>,
    indices: [Reg; 3],
}

impl Names {
    fn declare(pipeline: &Pipeline) -> (Code, Names) {
        let (mut code, signature) = (Code::default(), &pipeline.signature);
        let buffers = signature.inputs.iter().chain(&signature.outputs);
        let names = Names {
            buffers: buffers.map(|_| code.unset(Ty::Ptr)).collect(),
            params: pipeline.param_types().iter().map(|&ty| code.unset(ty)).collect(),
            indices: [(); 3].map(|()| code.unset(Ty::I64)),
        };
        (code, names)
    }

    /// Of all the cells of the thread's warp, so that it takes one branch or the other.
    fn is_in_core(&self, pipeline: &Pipeline, brick: [i64; 3], widest: u32) -> Expr {
        let reach = pipeline.core_flow.reach();
        let needed = [Z, Y, X].map(|dim| {
            let index = self.indices[dim].cast(Ty::I32);
            let (start, count) = (pipeline.bounds[dim].start, brick[dim]);
            let (first, count) = if dim == X {
                let (skew, lanes) = (start.rem_euclid(count), 1 << widest.min(5));
                (((index + skew) & -(lanes * count)) + (start - skew), lanes * count)
            } else {
                (index + start, count)
            };
            (first.clone() + reach[dim].0, first + (count - 1 + reach[dim].1))
        });
        let along = |cells: &IndexBox, swap: bool| {
            all(needed.iter().zip(cells).map(|((first, last), range)| {
                let (low, high) = if swap { (last, first) } else { (first, last) };
                ge(low.clone(), range.start) & lt(high.clone(), range.end)
            }))
        };
        pipeline.holes.iter().fold(along(&pipeline.core, false), |it, hole| it & !along(hole, true))
    }
}

/// The code for a thread's cells, as it is being written. Offsets count from the first of them.
struct Cells<'a> {
    code: &'a mut Code,
    pipeline: &'a Pipeline,
    flow: &'a Flow,
    names: &'a Names,
    place: Place,
    brick: [i64; 3],
    /// By plane and offset, and by stage, node and offset.
    cells: FxHashMap<(usize, [i64; 3]), Expr>,
    nodes: FxHashMap<(usize, NodeId, [i64; 3]), Expr>,
    computed: FxHashMap<Expr, Reg>,
    /// The variables that hold an address, or what an unconditional load has read.
    early: Vec<VarId>,
    /// By plane and first cell: the load of each vector, and those of its cells that are used.
    vectors: FxHashMap<(usize, [i64; 3]), (Stmt, Vec<Reg>, Vec<VarId>)>,
    written: Written,
}

struct Written {
    stmts: Vec<Stmt>,
    /// By cell, and then by slot.
    terms: Vec<Expr>,
    /// The first indices along z for which every unconditional load stays within its array.
    planes: Range<i64>,
    loads: Vec<Access>,
    effort: Effort,
}

impl Written {
    fn body(self, reductions: &[Reduction]) -> Vec<Stmt> {
        let terms = reductions.iter().zip(self.terms).map(|(it, term)| Stmt::Assign(it.var, term));
        self.stmts.into_iter().chain(terms).collect()
    }
}

impl<'a> Cells<'a> {
    fn new(
        code: &'a mut Code,
        pipeline: &'a Pipeline,
        names: &'a Names,
        place: Place,
        brick: [i64; 3],
    ) -> Cells<'a> {
        let flow = if place == Place::Core { &pipeline.core_flow } else { &pipeline.flow };
        let (cells, nodes, computed, early, vectors) = Default::default();
        let (stmts, terms, loads, effort) = Default::default();
        let written = Written { stmts, terms, planes: 0..i64::MAX, loads, effort };
        code.take();
        Cells {
            code,
            pipeline,
            flow,
            names,
            place,
            brick,
            cells,
            nodes,
            computed,
            early,
            vectors,
            written,
        }
    }

    fn compute(mut self) -> Option<Written> {
        let (flow, mut stores, [rows, _, columns]) = (self.flow, Vec::new(), self.brick);
        for at in (0..rows * columns).map(|it| [it / columns, 0, it % columns]) {
            for &plane in &flow.outputs {
                stores.extend(self.store(plane, at)?);
            }
            let identities =
                self.pipeline.signature.slots.iter().map(|it| it.op.identity(it.ty).into());
            let mut terms: Vec<Expr> = identities.collect();
            for (number, stage) in flow.live_stages() {
                for &(slot, term) in &stage.terms {
                    let (term, counts) =
                        (self.node(number, term, at)?, self.inside(&stage.domain, at));
                    terms[slot] = self.select(counts, term, terms[slot].clone());
                }
                for tap in &stage.taps {
                    let [is_made, address, value] = tap.nodes().map(|id| self.node(number, id, at));
                    stores.push(Tap::stmt(
                        [is_made?, address?, value?],
                        self.inside(&stage.domain, at),
                    ));
                }
            }
            self.written.terms.extend(terms);
        }
        // The assembler moves no load across the branch of a division. A cell that is written in
        // place must be read first.
        let mut stmts = self.code.take();
        self.join_loads(&mut stmts);
        if self.written.effort.words <= EARLY_WORDS && self.place != Place::Anywhere {
            stmts.sort_by_key(|it| !it.assigned().iter().any(|var| self.early.contains(var)));
        }
        Some(Written { stmts: [stmts, stores].concat(), ..self.written })
    }

    /// The store of the vector that starts at this cell, if one does.
    fn store(&mut self, plane: usize, at: [i64; 3]) -> Option<Option<Stmt>> {
        let (field, width) = (self.field(plane), self.vector_width(plane));
        if at[X] % width != 0 {
            return Some(None);
        }
        let cells = (at[X]..at[X] + width).map(|x| {
            let value = self.cell(plane, [at[Z], at[Y], x])?;
            Some(self.code.var(value))
        });
        let cells = cells.collect::<Option<Vec<_>>>()?;
        let addr = self.address(self.pipeline.output_of(field.buffer), field, at);
        let is_inside = self.inside(&field.cells(), at);
        Some(Some(when(is_inside, store_cells(addr, &cells, Space::Global))))
    }

    fn vector_width(&self, plane: usize) -> i64 {
        let field = self.field(plane);
        field.vector_width(widest_vector(field.ty, self.brick[X]))
    }

    /// Where several cells of a vector are loaded, the first of those loads takes it whole.
    fn join_loads(&mut self, stmts: &mut Vec<Stmt>) {
        let mut joined: FxHashMap<VarId, Option<Stmt>> = FxHashMap::default();
        for (load, _, used) in self.vectors.values().filter(|it| it.2.len() > 1) {
            joined.extend(used.iter().map(|&var| (var, (var == used[0]).then(|| load.clone()))));
            self.written.effort.loads -= used.len() as u32 - 1;
        }
        let replaced = |stmt: Stmt| match stmt.assigned() {
            [var] => joined.remove(var).unwrap_or(Some(stmt)),
            _ => Some(stmt),
        };
        *stmts = std::mem::take(stmts).into_iter().filter_map(replaced).collect();
    }

    fn field(&self, plane: usize) -> &'a Field {
        &self.pipeline.fields[self.flow.planes[plane].field]
    }

    fn value(&mut self, expr: Expr) -> Expr {
        self.computed.entry(expr).or_insert_with_key(|expr| self.code.var(expr.clone())).get()
    }

    fn select(&mut self, cond: Expr, a: Expr, b: Expr) -> Expr {
        if cond == Expr::bool(true) { a } else { self.value(cond.select(a, b)) }
    }

    fn coordinate(&mut self, dim: usize, at: i64) -> Expr {
        let index = self.value(self.names.indices[dim].cast(Ty::I32));
        self.value(index + (self.pipeline.bounds[dim].start + at))
    }

    /// In the core, the flow has only stages whose domains hold all its cells.
    fn inside(&mut self, cells: &IndexBox, at: [i64; 3]) -> Expr {
        let mut holds = Expr::bool(true);
        let dims: &[usize] = if self.place == Place::Core { &[] } else { &[X, Y, Z] };
        for &dim in dims {
            let (bounds, range) = (&self.pipeline.bounds[dim], &cells[dim]);
            if range.start > bounds.start + at[dim] || range.end < bounds.end + at[dim] {
                let coordinate = self.coordinate(dim, at[dim]);
                let along =
                    self.value(ge(coordinate.clone(), range.start) & lt(coordinate, range.end));
                holds = if holds == Expr::bool(true) { along } else { self.value(holds & along) };
            }
        }
        holds
    }

    /// `buffer` is a place among the addresses that the code takes.
    fn address(&mut self, buffer: usize, field: &Field, at: [i64; 3]) -> Expr {
        let steps = [Z, Y, X].map(|dim| self.names.indices[dim] * field.strides[dim]);
        let bytes = steps.into_iter().reduce(|a, b| a + b).expect("there are three");
        let bytes = self.value(bytes);
        let first = self.value(self.names.buffers[buffer].get().offset(bytes.clone()));
        for value in [&bytes, &first] {
            self.early.extend(if let Expr::Var(var, _) = value { Some(*var) } else { None });
        }
        let along = |dim: usize| (self.pipeline.bounds[dim].start + at[dim]) * field.strides[dim];
        first.offset(Expr::i64(field.offset + (0..3).map(along).sum::<i64>()))
    }

    /// Sets `to` from memory if the cell is `wanted` and in its array.
    fn load_if(&mut self, wanted: Expr, to: Reg, plane: usize, at: [i64; 3]) {
        let field = self.field(plane);
        let is_inside = self.inside(&field.cells(), at);
        let (wanted, read) = (self.value(wanted & is_inside), self.read(field, at));
        self.code.push(when(wanted, Stmt::Assign(to.var, read)));
    }

    fn read(&mut self, field: &Field, at: [i64; 3]) -> Expr {
        let addr = self.address(self.pipeline.input_of(field.buffer), field, at);
        load(field.ty, addr, self.space(field))
    }

    fn space(&self, field: &Field) -> Space {
        let is_written = self.pipeline.signature.in_place.contains(&field.buffer);
        if is_written { Space::Global } else { Space::ReadOnly }
    }

    fn load(&mut self, plane: usize, at: [i64; 3]) -> Expr {
        let (field, bounds) = (self.field(plane), &self.pipeline.bounds);
        if self.place == Place::Anywhere {
            let to = self.code.var(Expr::int(field.ty, 0));
            self.load_if(Expr::bool(true), to, plane, at);
            return to.get();
        }
        // The planes by which the first and the last cell of a plane lie beyond that plane.
        let beyond = |y: i64, x: i64| {
            ((y + at[Y]) * field.strides[Y] + (x + at[X]) * field.strides[X])
                .div_euclid(field.strides[Z])
        };
        let (z, planes) = (bounds[Z].start + at[Z], &mut self.written.planes);
        planes.start = planes.start.max(-z - beyond(bounds[Y].start, bounds[X].start));
        let [y, x] = [Y, X].map(|dim| bounds[dim].end - self.brick[dim]);
        planes.end = planes.end.min(field.extents[Z] - z - beyond(y, x));
        let first = [Z, Y, X].map(|dim| (bounds[dim].start + at[dim]) * field.strides[dim]);
        self.written.loads.push(Access {
            param: None,
            buffer: Some(self.pipeline.input_of(field.buffer)),
            ty: field.ty,
            writes: false,
            atomic: false,
            certain: false,
            within: bounds.iter().map(|range| 0..range.end - range.start).collect(),
            offset: field.offset + first.iter().sum::<i64>(),
            strides: field.strides.into(),
            spread: Vec::new(),
            at: Span::default(),
        });
        self.written.effort.loads += 1;
        self.written.effort.words += field.ty.bytes().div_ceil(4);
        let width = self.vector_width(plane);
        let first = [at[Z], at[Y], at[X] - at[X].rem_euclid(width)];
        let addr = self.address(self.pipeline.input_of(field.buffer), field, first);
        let (read, space) = (self.read(field, at), self.space(field));
        let (_, cells, used) = self.vectors.entry((plane, first)).or_insert_with(|| {
            let cells = Vec::from_iter((0..width).map(|_| self.code.unset(field.ty)));
            (load_cells(&cells, addr, space), cells, Vec::new())
        });
        let to = cells[(at[X] - first[X]) as usize];
        used.push(to.var);
        self.code.set(to, read);
        self.early.push(to.var);
        to.get()
    }

    fn cell(&mut self, plane: usize, at: [i64; 3]) -> Option<Expr> {
        if let Some(known) = self.cells.get(&(plane, at)) {
            return Some(known.clone());
        }
        let value = match self.flow.planes[plane].origin {
            Origin::Memory => self.load(plane, at),
            Origin::Stage { stage, value, outside: None } => self.node(stage, value, at)?,
            Origin::Stage { stage, value, outside: Some(earlier) } => {
                let value = self.node(stage, value, at)?;
                let is_inside = self.inside(&self.flow.stages[stage].domain, at);
                let border = &self.flow.planes[earlier];
                if matches!(border.origin, Origin::Memory) && !border.read {
                    let to = self.code.var(value);
                    self.load_if(!is_inside, to, earlier, at);
                    to.get()
                } else {
                    let earlier = self.cell(earlier, at)?;
                    self.select(is_inside, value, earlier)
                }
            }
        };
        self.cells.insert((plane, at), value.clone());
        Some(value)
    }

    fn node(&mut self, stage: usize, root: NodeId, at: [i64; 3]) -> Option<Expr> {
        let graph = &self.flow.stages[stage].graph;
        for id in graph.needed([root]) {
            if self.nodes.contains_key(&(stage, id, at)) {
                continue;
            }
            (self.nodes.len() < MAX_NODES).then_some(())?;
            self.written.effort.operations += graph.cost_of(id);
            let value = match &graph.nodes[id] {
                Node::Const(value) => Expr::Const(*value),
                Node::Param(param, _) => self.names.params[*param].get(),
                Node::Base(buffer) => self.names.buffers[self.pipeline.input_of(*buffer)].get(),
                Node::Coord(dim) => self.coordinate(*dim, at[*dim]).cast(Ty::I64),
                Node::Inside(cells) if self.place == Place::Core => {
                    Expr::bool(crate::specialise::contains(cells, &self.pipeline.core))
                }
                Node::Inside(cells) => self.inside(cells, at),
                Node::Read(read) => {
                    self.cell(read.source, [Z, Y, X].map(|it| at[it] + read.offset[it]))?
                }
                Node::Gather(gather) => self.gather(gather, at),
                Node::Op(expr) => {
                    let mut expr = expr.clone();
                    for operand in expr.operands_mut() {
                        if let Expr::Var(var, _) = operand {
                            *operand = self.nodes[&(stage, var.index(), at)].clone();
                        }
                    }
                    self.value(expr)
                }
            };
            self.nodes.insert((stage, id, at), value);
        }
        Some(self.nodes[&(stage, root, at)].clone())
    }

    fn gather(&mut self, gather: &Gather, at: [i64; 3]) -> Expr {
        let mut addr = self.names.buffers[self.pipeline.input_of(gather.buffer)].get();
        for dim in [X, Y, Z].into_iter().filter(|&dim| gather.strides[dim] != 0) {
            let (coordinate, valid) = (self.coordinate(dim, at[dim]), &gather.within[dim]);
            let nearest = self.value(min(max(coordinate, valid.start), valid.end - 1));
            addr = self.value(addr.offset(nearest.cast(Ty::I64) * gather.strides[dim]));
        }
        self.value(load(gather.ty, addr.offset(Expr::i64(gather.offset)), Space::ReadOnly))
    }
}

fn when(cond: Expr, stmt: Stmt) -> Stmt {
    if cond == Expr::bool(true) { stmt } else { Stmt::when(cond, vec![stmt]) }
}
