//! C for the CPU. The runtime hands each of its threads a box of iterations.

mod c;
mod nest;

use halocline_ir::Kernel;

use crate::specialise::Specialised;

/// One file with a function for each kernel, named as the kernel is.
pub fn generic_c(kernels: &[Kernel]) -> String {
    let function = |kernel: &Kernel| {
        let order: Vec<usize> = (0..kernel.axes.len()).collect();
        c::write(&nest::schedule(kernel, &order, false))
    };
    kernels.iter().map(function).fold(c::PRELUDE.into(), |file, function| file + &function + "\n")
}

/// `parallel` says which axes may run in any order.
pub fn specialised_c(specialised: &Specialised, parallel: &[bool]) -> String {
    let order = crate::loop_order(specialised, parallel);
    let vectorise = order.last().is_some_and(|&axis| parallel[axis]);
    c::PRELUDE.to_owned() + &c::write(&nest::schedule(&specialised.kernel, &order, vectorise))
}
