//! Specialises kernels, and writes them as PTX or C.
//!
//! The bundle gets each kernel's generic code. At run time [`specialise`] fills a kernel in with
//! the numbers of a launch, and a schedule turns it into a [`code::Function`] for a writer to print.

pub mod access;
mod code;
mod convention;
mod costs;
pub mod cpu;
pub mod crop;
pub mod fold;
pub mod fuse;
pub mod gpu;
pub mod inspector;
pub mod partition;
pub mod reduce;
#[cfg(test)]
mod snapshots;
pub mod specialise;

pub use convention::nest_words;
pub use costs::Machine;
pub use cpu::generic_c;
pub use gpu::generic_ptx;

use specialise::Specialised;

/// The axes from the outermost loop to the innermost: where the order is free, the one that moves
/// through memory in the smallest steps comes last.
fn loop_order(specialised: &Specialised, parallel: &[bool]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..parallel.len()).collect();
    if order
        .iter()
        .all(|&axis| parallel[axis] && !convention::follows_outer_axes(&specialised.kernel, axis))
    {
        let distance = |axis: usize| -> u64 {
            let steps = specialised.accesses.iter().map(|access| {
                let weight = if access.writes { 2 } else { 1 };
                weight * access.strides[axis].unsigned_abs().min(1 << 40)
            });
            if specialised.extents[axis] == 1 { u64::MAX } else { steps.sum() }
        };
        order.sort_by_key(|&axis| std::cmp::Reverse(distance(axis)));
    }
    order
}
