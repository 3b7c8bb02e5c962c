//! C for the CPU. The runtime hands each of its threads a box of iterations.

mod c;
mod debuggable;
mod nest;
mod parts;
mod rings;
mod shallow;
mod tiles;

use std::collections::HashSet;

use halocline_ir::Kernel;

pub use self::debuggable::debuggable_c;
use self::parts::Parts;
pub(crate) use self::rings::cached_bytes;
use crate::code::Function;
use crate::fuse::{Pipeline, Tiling, X};
use crate::specialise::Specialised;

/// The bytes of C that clang takes about half a second to optimise.
const LONG_TEXT: usize = 200_000;

/// A kernel's C is up to this many times as long as its source, unless calls have multiplied it.
const USUAL_GROWTH: usize = 16;

/// One file with a function for each kernel, named as the kernel is. So that a build's time grows
/// with the `source_bytes` of its program, a kernel that is out of all proportion is not optimised.
pub fn generic_c(kernels: &[Kernel], source_bytes: usize) -> String {
    let functions = Vec::from_iter(kernels.iter().map(generic));
    let (mut parts, mut places) = (Parts::for_repeats_in(&functions), HashSet::new());
    let texts = kernels.iter().zip(&functions).map(|(kernel, function)| {
        let text = c::write_from(function, &mut parts, None, "");
        // A second kernel for one loop is for odd sizes or overlapping arrays, and seldom runs.
        let is_fallback = !places.insert(&kernel.at);
        let allowed = if is_fallback { 0 } else { source_bytes.saturating_mul(USUAL_GROWTH) };
        let manner = if text.len() > allowed.max(LONG_TEXT) { "UNOPTIMISED " } else { "" };
        format!("{manner}{text}\n")
    });
    let texts = String::from_iter(texts);
    [c::PRELUDE, &parts.text, &texts].concat()
}

fn generic(kernel: &Kernel) -> Function {
    let order: Vec<usize> = (0..kernel.axes.len()).collect();
    let mut function = nest::schedule(kernel, &order, false);
    shallow::make_shallow(&mut function.frame, &mut function.body);
    function
}

/// `parallel` says which axes may run in any order.
pub fn specialised_c(specialised: &Specialised, parallel: &[bool]) -> String {
    let order = crate::loop_order(specialised, parallel);
    let vectorise = order.last().is_some_and(|&axis| parallel[axis]);
    c::PRELUDE.to_owned() + &c::write(&nest::schedule(&specialised.kernel, &order, vectorise))
}

/// Tiles start at multiples of this many cells, which keeps their rows aligned alike.
const ALIGN: i64 = 16;

/// The cells that a tile holds, for it to own this many.
pub(crate) fn tile_size(pipeline: &Pipeline, columns: i64, rows: i64) -> [i64; 2] {
    let [_, y, x] = pipeline.flow.reach();
    let whole = |cells: i64| (cells + ALIGN - 1) / ALIGN * ALIGN;
    let limits = &pipeline.limits()[X];
    let widest = whole(limits.end - limits.start) + ALIGN;
    [rows - y.0 + y.1, whole(columns).min(widest) + whole(-x.0) + whole(x.1)]
}

pub(crate) fn fused_c(pipeline: &Pipeline, columns: i64, rows: i64) -> Option<(String, Tiling)> {
    let size = tile_size(pipeline, columns, rows);
    let tiling = Tiling::new(pipeline, size, [1, ALIGN], None)?;
    let function = c::write(&tiles::schedule(pipeline, size));
    Some((format!("#define WHOLE_VECTORS\n{}{function}", c::PRELUDE), tiling))
}
