//! Unrolls a loop over the components of a grid, or over the members of its structs.

use crate::fuse::grid::{MAX_COMPONENTS, moving_axes};
use crate::specialise::{Specialised, widen};

/// A boundary kernel often has such a loop where the `main` one has none. `None` if it has not.
pub fn without_components(kernel: &Specialised, main: &Specialised) -> Option<Specialised> {
    let strides = || {
        let accesses = main.accesses.iter();
        accesses.flat_map(|access| moving_axes(access).map(|axis| access.strides[axis]))
    };
    let on_grid = strides().filter(|&stride| stride > 0).min()?..=strides().max()?;
    let counts_components = |&axis: &usize| {
        let leaves_grid = |stride: i64| stride > 0 && !on_grid.contains(&stride);
        (2..=MAX_COMPONENTS).contains(&kernel.extents[axis])
            && kernel
                .accesses
                .iter()
                .any(|access| access.writes && leaves_grid(access.strides[axis]))
    };
    let is_plain = kernel.kernel.reductions.is_empty()
        && (0..kernel.extents.len()).all(|axis| !kernel.is_ragged(axis));
    let axis = (0..kernel.extents.len()).find(counts_components).filter(|_| is_plain)?;
    Some(widen(kernel, axis, kernel.extents[axis], 1))
}
