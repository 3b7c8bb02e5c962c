//! A pass as the planner sees it: a loop nest, all of whose axes are parallel.

use std::sync::Arc;

use halocline_codegen::access::{Access, Spread};
use halocline_codegen::fuse::{Footprint, Form, Fused, Nest, Signature, Tapped};
use halocline_codegen::specialise::{IndexBox, shifted};
use halocline_ir::{Span, Ty};
use halocline_plan::Reach;

#[derive(Default)]
pub struct Outline {
    pub extents: Vec<i64>,
    pub parallel: Vec<bool>,
    /// The place of each buffer among the pass's. One that is written in place is there twice, and here once.
    pub buffers: Vec<usize>,
    pub accesses: Vec<Access>,
    pub reaches: Vec<Reach>,
    pub spares: Vec<usize>,
    pub idle_loads: Vec<Access>,
    /// For each tap: the place of its buffer, which is not among the others, and its stores.
    pub taps: Vec<(usize, Arc<Access>)>,
    pub tap_iterations: Vec<IndexBox>,
}

impl Outline {
    pub fn of(fused @ Fused { signature, form, .. }: &Fused) -> Outline {
        let Signature { inputs, outputs, in_place, scattered, taps, .. } = signature;
        let is_tapped = |input| taps.iter().any(|tap| tap.1.cells.buffer == Some(input));
        let (mut outline, mut numbers) = (Outline::default(), Vec::new());
        for (place, &input) in inputs.iter().enumerate() {
            numbers.push(outline.buffers.len());
            outline.buffers.extend((!is_tapped(input)).then_some(place));
        }
        for (place, output) in (inputs.len()..).zip(outputs) {
            let input = inputs.iter().position(|input| input == output && in_place.contains(input));
            let number = input.map_or(outline.buffers.len(), |input| numbers[input]);
            outline.buffers.extend(input.is_none().then_some(place));
            outline.spares.extend((!in_place.contains(output)).then_some(number));
            numbers.push(number);
        }
        let (origin, footprints, periods) = fused.grid().unwrap_or_default();
        match form {
            Form::Tiles(tiles) => {
                outline.extents = (0..3).map(|dim| tiles.bounds[dim].end - origin[dim]).collect();
            }
            Form::Nest(Nest { extents, accesses, footprints: Some(_), .. }) => {
                let renumbered =
                    |it: &Access| Access { buffer: it.buffer.map(|it| numbers[it]), ..it.clone() };
                outline.extents = extents.clone();
                outline.idle_loads = accesses.iter().map(renumbered).collect();
            }
            Form::Nest(Nest { extents, accesses, .. }) => {
                (outline.extents, outline.accesses) = (extents.clone(), accesses.clone());
            }
        }
        for footprint in footprints {
            outline
                .accesses
                .push(counted_from(origin, access(footprint, numbers[footprint.buffer])));
            outline.reaches.push(Reach { offsets: footprint.reach, periods });
        }
        for (place, &input) in inputs.iter().enumerate() {
            if scattered.contains(&input) && !is_tapped(input) {
                outline.accesses.push(any_cell(numbers[place], &outline.extents));
                outline.reaches.push(Reach::default());
            }
        }
        for (_, Tapped { cells, .. }) in taps {
            let place = inputs.iter().position(|&input| cells.buffer == Some(input));
            let cells =
                Access { buffer: None, spread: Vec::new(), ..counted_from(origin, cells.clone()) };
            outline.tap_iterations.push(cells.within.clone());
            outline.taps.push((place.expect("a tap takes its buffer's address"), cells.into()));
        }
        Outline { parallel: vec![true; outline.extents.len()], ..outline }
    }
}

fn access(footprint: &Footprint, buffer: usize) -> Access {
    let &Footprint { writes, ty, offset, strides, .. } = footprint;
    Access {
        param: None,
        buffer: Some(buffer),
        ty,
        writes,
        atomic: false,
        certain: false,
        within: footprint.cells.clone(),
        offset,
        strides: strides.into(),
        spread: Vec::new(),
        at: Span::default(),
    }
}

/// A read that each iteration may make anywhere in a buffer.
fn any_cell(buffer: usize, extents: &[i64]) -> Access {
    let cells = extents.iter().map(|&extent| 0..extent).collect();
    let (strides, reach) = Default::default();
    let first = Footprint { buffer, writes: false, ty: Ty::U8, offset: 0, strides, cells, reach };
    Access { spread: vec![Spread::over(1, &(0..i64::MAX))], ..access(&first, buffer) }
}

/// An access by the cells of the grid, as one by the planner's iterations.
fn counted_from(origin: [i64; 3], access: Access) -> Access {
    Access {
        within: shifted(&access.within, origin.map(|start| -start)),
        offset: access.offset + (0..3).map(|dim| access.strides[dim] * origin[dim]).sum::<i64>(),
        ..access
    }
}
