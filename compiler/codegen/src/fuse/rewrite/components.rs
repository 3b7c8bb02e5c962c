//! Unrolls a loop over the components of a grid, or over the members of its structs.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::access::{Access, hull_of};
use crate::fuse::grid::{MAX_COMPONENTS, moving_axes};
use crate::fuse::taps::restricts;
use crate::specialise::{Specialised, widen};

/// An axis no longer than this is likelier to count components than to be a dimension of the grid.
const FEW_COMPONENTS: i64 = 8;

/// The least and the greatest stride of a step along the grid. There is one range for each way to
/// read the `largest` kernel, the likeliest first: its shortest axis may count components.
pub fn grid_strides(kernels: &[Cow<Specialised>], largest: usize) -> Vec<RangeInclusive<i64>> {
    let axes = |kernel: &Specialised| kernel.extents.iter().filter(|&&extent| extent > 1).count();
    // A flat loop says nothing of the grid, so the largest nest beside it does.
    let nests = kernels.iter().filter(|it| axes(&kernels[largest]) == 1 && axes(it) > 1);
    let nests =
        nests.filter(|it| 2 * MAX_COMPONENTS as u64 * it.cells() >= kernels[largest].cells());
    let main = nests.max_by_key(|it| it.cells()).unwrap_or(&kernels[largest]);
    let without = |skipped: Option<usize>| {
        let strides = main.accesses.iter().flat_map(move |access| {
            moving_axes(access).filter(move |&it| Some(it) != skipped).map(|it| access.strides[it])
        });
        let least = strides.clone().filter(|&stride| stride > 0).min().unwrap_or(0);
        least..=strides.max().filter(|_| least > 0).unwrap_or(i64::MAX)
    };
    let counts =
        |&axis: &usize| axes(main) > 2 && (2..=MAX_COMPONENTS).contains(&main.extents[axis]);
    let shortest = (0..main.extents.len()).filter(counts).min_by_key(|&axis| main.extents[axis]);
    let Some(axis) = shortest else { return vec![without(None)] };

    let mut readings = vec![without(None), without(Some(axis))];
    // Arrays of other shapes have strides between the two.
    let next = main.accesses.iter().map(|it| it.strides[axis]).filter(|it| it > readings[1].end());
    if let Some(next) = next.min() {
        readings[1] = *readings[1].start()..=readings[1].end().midpoint(next);
    }
    let takes_whole_cells = |kernel: &Cow<Specialised>| {
        axes(kernel) + 1 == axes(main)
            && 2 * kernel.cells() * main.extents[axis] as u64 > main.cells()
    };
    if main.extents[axis] <= FEW_COMPONENTS && kernels.iter().any(takes_whole_cells) {
        readings.reverse();
    }
    readings
}

/// Makes a flat loop over all the components of an array into one over the cells of the first.
/// `beside` gives the bytes of one of its buffers, and the accesses that the other launches make to that.
pub fn over_one_component<'a>(
    flat: &Specialised,
    beside: &dyn Fn(usize) -> (u64, Vec<&'a Access>),
) -> Option<Specialised> {
    let &[cells] = &flat.extents[..] else { return None };
    let count = |access: &Access| {
        let (bytes, mut others) = beside(access.buffer?);
        others.retain(|it| moving_axes(it).count() > 1);
        let fits = |&count: &i64| {
            let part = i128::from(bytes) / i128::from(count);
            let hulls = others.iter().map(|it| {
                let own = it.terms().filter(|term| i128::from(term.stride) != part);
                hull_of(it.offset, it.ty.bytes().into(), own)
            });
            cells % count == 0
                && hulls.clone().all(|it| it.start / part == (it.end - 1) / part)
                && hulls.into_iter().any(|it| 2 * (it.end - it.start) > part)
        };
        let is_whole = cells.checked_mul(access.strides[0]) == bytes.try_into().ok();
        (2..=MAX_COMPONENTS).rev().filter(|_| is_whole).find(fits)
    };
    let count =
        flat.accesses.iter().find_map(count).filter(|_| flat.kernel.reductions.is_empty())?;
    Some(widen(flat, 0, count, cells / count))
}

/// `None` if the kernel has no short loop that moves by another stride than those `on_grid`.
pub fn without_components(
    kernel: &Specialised,
    on_grid: &RangeInclusive<i64>,
) -> Option<Arc<Specialised>> {
    let counts_components = |&axis: &usize| {
        let leaves_grid = |stride: i64| stride > 0 && !on_grid.contains(&stride);
        (2..=MAX_COMPONENTS).contains(&kernel.extents[axis])
            && kernel.accesses.iter().any(|access| {
                access.writes && !restricts(access) && leaves_grid(access.strides[axis])
            })
    };
    let is_plain = kernel.kernel.reductions.is_empty()
        && (0..kernel.extents.len()).all(|axis| !kernel.is_ragged(axis));
    let axis = (0..kernel.extents.len()).find(counts_components).filter(|_| is_plain)?;
    Some(kernel.unrolled_along(axis))
}
