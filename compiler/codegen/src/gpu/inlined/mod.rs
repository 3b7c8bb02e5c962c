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

mod cells;
mod effort;

use std::collections::BTreeSet;

use halocline_ir::{Axis, Expr, Frame, Independence, Kernel, Reduction, Simt, Span, Stmt, Ty};

pub use effort::{Effort, effort};

use super::strip::Strip;
use super::{Mapping, division, nest, prefetch, ptx};
use crate::access::Access;
use crate::code::{Code, Reg, all, ge, lt};
use crate::fuse::{Field, Nest, Pipeline, Plane, Views, X, Y, Z};
use crate::specialise::IndexBox;
use cells::{Cells, Place};

/// Loads of up to so many words are all started before any arithmetic.
const EARLY_WORDS: u32 = 100;

/// The registers for a thread that loads up to so many words.
const REGISTERS: [(u32, u32); 2] = [(40, 64), (64, 80)];

pub fn inlined_ptx(
    pipeline: &Pipeline,
    [rows, columns]: [i64; 2],
    widest: u32,
    prefetches: bool,
    registers: Option<u32>,
) -> Option<(String, Nest)> {
    let brick = [rows, 1, columns];
    let (mut code, names) = Names::declare(pipeline);
    let [words, edge_words] = effort(pipeline, [rows, columns])?.map(|it| it.words);
    let mut of = |place, brick| {
        let loads_first = match place {
            Place::Core => words <= EARLY_WORDS,
            Place::Edge => edge_words <= EARLY_WORDS,
            Place::Anywhere => false,
        };
        Cells::new(&mut code, pipeline, &names, place, brick).compute(loads_first)
    };
    let (core, edge, single) =
        (of(Place::Core, brick), of(Place::Edge, brick), of(Place::Anywhere, [1; 3]));
    let loads = [of(Place::Core, [1; 3]).loads, of(Place::Edge, [1; 3]).loads].concat();
    // A vector brings along cells on either side of those that are needed.
    let shifts = BTreeSet::from([1 - columns, 0, columns - 1]);
    let shifted =
        |it: &Access, by: i64| Access { offset: it.offset + by * it.strides[X], ..it.clone() };
    let loads = shifts.iter().flat_map(|&by| loads.iter().map(move |it| shifted(it, by))).collect();
    let slots = &pipeline.signature.slots;
    let mut reductions = |cells: i64| {
        let slots = slots.iter().cycle().take(slots.len() * cells as usize);
        Vec::from_iter(slots.map(|slot| Reduction { var: code.unset(slot.ty).var, op: slot.op }))
    };
    let (of_single, of_strip) = (reductions(1), reductions(rows * columns));
    let [planes, other] = [&core, &edge].map(|it| it.planes.clone());
    let within = planes.start.max(other.start)..planes.end.min(other.end);
    let cond = names.is_in_core(pipeline, brick, widest);
    let mut body = if prefetches { names.prefetch(&mut code, pipeline, rows) } else { Vec::new() };
    body.push(Stmt::If { cond, then: core.body(&of_strip), otherwise: edge.body(&of_strip) });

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
        params: names.views.params().chain(&names.params).map(|it| it.var).collect(),
        axes: names.indices.iter().zip(&extents).map(axis).collect(),
        body: single.body(&of_single),
        reductions: of_single,
    };
    let strip = Kernel { frame: Frame::default(), body, reductions: of_strip, ..kernel.clone() };
    let strip = Strip { kernel: strip, axis: Z, spacing: 1, within: Some(within) };
    let registers =
        registers.unwrap_or(REGISTERS.iter().find(|it| words <= it.0).map_or(128, |it| it.1));
    let threads = [X, Y, Z].map(|dim| (extents[dim] + brick[dim] - 1) / brick[dim]);
    let block = Mapping::block_for(threads.into_iter(), widest, nest::THREADS);
    let bytes = leading_reads(pipeline).map(|(field, _)| i64::from(field.ty.bytes())).sum::<i64>();
    let mapping = Mapping {
        block: Some(block),
        rows,
        columns,
        band: prefetches.then(|| prefetch::band(rows * extents[X] * bytes, extents[Y], block)),
        skew: (columns > 1).then(|| pipeline.bounds[X].start.rem_euclid(columns)),
        blocks: super::REGISTERS / (registers * nest::THREADS),
        ..Mapping::generic(&kernel)
    }
    .marching(&extents);
    let mut function = nest::schedule(&kernel, &mapping, Some(&strip), None);
    division::rewrite(&mut function, division::Scope::Constants);
    let source = ptx::write(&function, mapping.threads, mapping.blocks)?;
    let footprints =
        Some(([Z, Y, X].map(|dim| pipeline.bounds[dim].start), pipeline.footprints(false)));
    Some((source, Nest { extents, accesses: loads, footprints, weight: 1, mapping: Some(mapping) }))
}

/// The fields that the core loads, each with how far along z it reads beyond a cell.
fn leading_reads(pipeline: &Pipeline) -> impl Iterator<Item = (&Field, i64)> {
    pipeline.core_flow.inputs().into_iter().map(|plane| {
        let Plane { field, reach, .. } = pipeline.core_flow.planes[plane];
        (&pipeline.fields[field], reach.unwrap_or_default()[Z].1)
    })
}

/// The kernel's parameters, and the index of a thread's first cell within the pipeline's bounds.
struct Names {
    views: Views,
    params: Vec<Reg>,
    indices: [Reg; 3],
}

impl Names {
    fn declare(pipeline: &Pipeline) -> (Code, Names) {
        let mut code = Code::default();
        let names = Names {
            views: Views::declare(pipeline, |ty| code.unset(ty)),
            params: pipeline.param_types().iter().map(|&ty| code.unset(ty)).collect(),
            indices: [(); 3].map(|()| code.unset(Ty::I64)),
        };
        (code, names)
    }

    /// Asks for the planes that the thread above this one will be the first to read.
    fn prefetch(&self, code: &mut Code, pipeline: &Pipeline, rows: i64) -> Vec<Stmt> {
        let bounds = &pipeline.bounds;
        let is_inside = lt(self.indices[Z] + (2 * rows - 1), bounds[Z].end - bounds[Z].start);
        let prefetches = code.capture(|code| {
            for (field, ahead) in leading_reads(pipeline) {
                let &Field { buffer, offset, strides, .. } = field;
                let along = |dim: usize| {
                    (self.indices[dim] + bounds[dim].start) * self.views.stride(strides, dim)
                };
                let (base, offset) = self.views.origin(pipeline.input_of(buffer), offset, strides);
                let own = code.var(base.offset(along(Z) + along(Y) + along(X)));
                for row in rows..2 * rows {
                    let later =
                        self.views.moved(own.get(), strides, [row + ahead, 0, 0], offset.clone());
                    code.push(Stmt::Simt(Simt::Prefetch(later)));
                }
            }
        });
        vec![Stmt::when(is_inside, prefetches)]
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
