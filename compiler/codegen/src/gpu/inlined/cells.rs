//! The loads, arithmetic and stores of one thread of an inlined pipeline.

use std::ops::Range;

use halocline_ir::{Expr, Reduction, Space, Span, Stmt, Ty, VarId};
use rustc_hash::FxHashMap;

use super::Names;
use crate::access::Access;
use crate::code::{Code, Reg, ge, load, lt, max, min};
use crate::fuse::{Field, Flow, Gather, Node, NodeId, Origin, Pipeline, Tap, X, Y, Z};
use crate::gpu::stream::{load_cells, store_cells, widest_vector};
use crate::specialise::IndexBox;

/// Where the cells of a thread lie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// No edge and no boundary stage has a say in them.
    Core,
    /// A neighbour may be beyond the end of its row, but is within its array.
    Edge,
    Anywhere,
}

/// The code for a thread's cells, as it is being written. Offsets count from the first of them.
pub struct Cells<'a> {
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
    /// By plane and first cell.
    vectors: FxHashMap<(usize, [i64; 3]), Vector>,
    written: Written,
}

/// Cells that one instruction can load, and those of them that are used.
struct Vector {
    load: Stmt,
    cells: Vec<Reg>,
    used: Vec<VarId>,
}

pub struct Written {
    stmts: Vec<Stmt>,
    /// By cell, and then by slot.
    terms: Vec<Expr>,
    /// The first indices along z for which every unconditional load stays within its array.
    pub planes: Range<i64>,
    pub loads: Vec<Access>,
}

impl Written {
    pub fn body(self, reductions: &[Reduction]) -> Vec<Stmt> {
        let terms = reductions.iter().zip(self.terms).map(|(it, term)| Stmt::Assign(it.var, term));
        self.stmts.into_iter().chain(terms).collect()
    }
}

impl<'a> Cells<'a> {
    pub(super) fn new(
        code: &'a mut Code,
        pipeline: &'a Pipeline,
        names: &'a Names,
        place: Place,
        brick: [i64; 3],
    ) -> Cells<'a> {
        let flow = if place == Place::Core { &pipeline.core_flow } else { &pipeline.flow };
        let (cells, nodes, computed, early, vectors) = Default::default();
        let (stmts, terms, loads) = Default::default();
        let written = Written { stmts, terms, planes: 0..i64::MAX, loads };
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

    pub fn compute(mut self, loads_first: bool) -> Written {
        let (flow, mut stores, [rows, _, columns]) = (self.flow, Vec::new(), self.brick);
        for at in (0..rows * columns).map(|it| [it / columns, 0, it % columns]) {
            for &plane in &flow.outputs {
                stores.extend(self.store(plane, at));
            }
            let identities =
                self.pipeline.signature.slots.iter().map(|it| it.op.identity(it.ty).into());
            let mut terms: Vec<Expr> = identities.collect();
            for (number, stage) in flow.live_stages() {
                for &(slot, term) in &stage.terms {
                    let (term, counts) =
                        (self.node(number, term, at), self.inside(&stage.domain, at));
                    terms[slot] = self.select(counts, term, terms[slot].clone());
                }
                for tap in &stage.taps {
                    let values = tap.nodes().map(|id| self.node(number, id, at));
                    stores.push(Tap::stmt(values, self.inside(&stage.domain, at)));
                }
            }
            self.written.terms.extend(terms);
        }
        // The assembler moves no load across the branch of a division. A cell that is written in
        // place must be read first.
        let mut stmts = self.code.take();
        self.join_loads(&mut stmts);
        if loads_first {
            stmts.sort_by_key(|it| !it.assigned().iter().any(|var| self.early.contains(var)));
        }
        Written { stmts: [stmts, stores].concat(), ..self.written }
    }

    /// The store of the vector that starts at this cell, if one does.
    fn store(&mut self, plane: usize, at: [i64; 3]) -> Option<Stmt> {
        let (field, width) = (self.field(plane), self.vector_width(plane));
        if at[X] % width != 0 {
            return None;
        }
        let cells = (at[X]..at[X] + width).map(|x| {
            let value = self.cell(plane, [at[Z], at[Y], x]);
            self.code.var(value)
        });
        let cells = Vec::from_iter(cells);
        let addr = self.address(self.pipeline.output_of(field.buffer), field, at);
        let is_inside = self.inside(&field.cells(), at);
        Some(when(is_inside, store_cells(addr, &cells, Space::Global)))
    }

    fn vector_width(&self, plane: usize) -> i64 {
        let field = self.field(plane);
        field.vector_width(widest_vector(field.ty, self.brick[X]))
    }

    /// Where several cells of a vector are loaded, the first of those loads takes it whole.
    fn join_loads(&mut self, stmts: &mut Vec<Stmt>) {
        let mut joined: FxHashMap<VarId, Option<Stmt>> = FxHashMap::default();
        for Vector { load, used, .. } in self.vectors.values().filter(|it| it.used.len() > 1) {
            joined.extend(used.iter().map(|&var| (var, (var == used[0]).then(|| load.clone()))));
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
        let (Names { views, indices, .. }, strides) = (self.names, field.strides);
        let (base, offset) = views.origin(buffer, field.offset, strides);
        let steps = [Z, Y, X].map(|dim| indices[dim] * views.stride(strides, dim));
        let bytes = steps.into_iter().reduce(|a, b| a + b).expect("there are three");
        let bytes = self.value(bytes);
        let first = self.value(base.offset(bytes.clone()));
        for value in [&bytes, &first] {
            self.early.extend(if let Expr::Var(var, _) = value { Some(*var) } else { None });
        }
        let cells = [Z, Y, X].map(|dim| self.pipeline.bounds[dim].start + at[dim]);
        views.moved(first, strides, cells, offset)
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
        let width = self.vector_width(plane);
        let first = [at[Z], at[Y], at[X] - at[X].rem_euclid(width)];
        let addr = self.address(self.pipeline.input_of(field.buffer), field, first);
        let (read, space) = (self.read(field, at), self.space(field));
        let Vector { cells, used, .. } = self.vectors.entry((plane, first)).or_insert_with(|| {
            let cells = Vec::from_iter((0..width).map(|_| self.code.unset(field.ty)));
            Vector { load: load_cells(&cells, addr, space), cells, used: Vec::new() }
        });
        let to = cells[(at[X] - first[X]) as usize];
        used.push(to.var);
        self.code.set(to, read);
        self.early.push(to.var);
        to.get()
    }

    fn cell(&mut self, plane: usize, at: [i64; 3]) -> Expr {
        if let Some(known) = self.cells.get(&(plane, at)) {
            return known.clone();
        }
        let value = match self.flow.planes[plane].origin {
            Origin::Memory => self.load(plane, at),
            Origin::Stage { stage, value, outside: None } => self.node(stage, value, at),
            Origin::Stage { stage, value, outside: Some(earlier) } => {
                let value = self.node(stage, value, at);
                let is_inside = self.inside(&self.flow.stages[stage].domain, at);
                if self.flow.is_only_a_border(earlier) {
                    let to = self.code.var(value);
                    self.load_if(!is_inside, to, earlier, at);
                    to.get()
                } else {
                    let earlier = self.cell(earlier, at);
                    self.select(is_inside, value, earlier)
                }
            }
        };
        self.cells.insert((plane, at), value.clone());
        value
    }

    fn node(&mut self, stage: usize, root: NodeId, at: [i64; 3]) -> Expr {
        let graph = &self.flow.stages[stage].graph;
        for id in graph.needed([root]) {
            if self.nodes.contains_key(&(stage, id, at)) {
                continue;
            }
            let value = match &graph.nodes[id] {
                Node::Const(value) => Expr::Const(*value),
                Node::Param(param, _) => self.names.params[*param].get(),
                Node::Base(buffer) => {
                    self.names.views.buffers[self.pipeline.input_of(*buffer)].get()
                }
                Node::Coord(dim) => self.coordinate(*dim, at[*dim]).cast(Ty::I64),
                Node::Inside(cells) if self.place == Place::Core => {
                    Expr::bool(crate::specialise::contains(cells, &self.pipeline.core))
                }
                Node::Inside(cells) => self.inside(cells, at),
                Node::Read(read) => {
                    self.cell(read.source, [Z, Y, X].map(|it| at[it] + read.offset[it]))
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
        self.nodes[&(stage, root, at)].clone()
    }

    fn gather(&mut self, gather: &Gather, at: [i64; 3]) -> Expr {
        let (views, input) = (&self.names.views, self.pipeline.input_of(gather.buffer));
        let (mut addr, offset) = views.origin(input, gather.offset, gather.strides);
        for dim in [X, Y, Z].into_iter().filter(|&dim| gather.strides[dim] != 0) {
            let (coordinate, valid) = (self.coordinate(dim, at[dim]), &gather.within[dim]);
            let nearest = self.value(min(max(coordinate, valid.start), valid.end - 1));
            let stride = views.stride(gather.strides, dim);
            addr = self.value(addr.offset(nearest.cast(Ty::I64) * stride));
        }
        self.value(load(gather.ty, addr.offset(offset), Space::ReadOnly))
    }
}

fn when(cond: Expr, stmt: Stmt) -> Stmt {
    if cond == Expr::bool(true) { stmt } else { Stmt::when(cond, vec![stmt]) }
}
