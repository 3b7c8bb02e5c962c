//! MPI's routines that take a buffer, whichever language or library calls them.
//!
//! Another process or a network card may use such a buffer, and neither faults. The common
//! [`routines`] have their exact bytes lent, or copied from the device. For every other buffer the
//! size and the end of use are not known here, so its whole block stays open from then on.

mod envelope;
mod layout;
mod loopback;
mod pairwise;
mod requests;
mod routines;
mod staging;

use std::cell::Cell;

use halocline_ir::Diagnostic;

use super::blocks;

thread_local!(static HAS_LENT: Cell<bool> = const { Cell::new(false) });

/// The library may serve one routine by calling others.
fn with_buffers_lent<T>(call: impl FnOnce() -> T) -> T {
    staging::prepare_thread();
    let had_lent = HAS_LENT.replace(true);
    let result = call();
    HAS_LENT.set(had_lent);
    result
}

#[rustfmt::skip]
type Routine = unsafe extern "C-unwind" fn(
    usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize,
) -> usize;

/// `names => positions` says which arguments are buffers. No routine has more than 13, and all are
/// integers or pointers. Fortran's bindings call the `PMPI_` twins.
macro_rules! routines {
    ($($($name:ident $twin:ident),* => $buffers:expr;)*) => {$(
        routines!(@each $buffers, $($name $twin)*);
    )*};
    (@each $buffers:expr, $($name:ident)*) => {$(
        interpose! {
            fn $name(
                a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize,
                i: usize, j: usize, k: usize, l: usize, m: usize
            ) -> usize {
                $buffers.into_iter().for_each(|at: usize| keep_open(stringify!($name), [a, b, c, d, e, f, g][at] as u64));
                next!($name: Routine)(a, b, c, d, e, f, g, h, i, j, k, l, m)
            }
        }
    )*};
}

fn keep_open(routine: &str, buffer: u64) {
    if HAS_LENT.get() || !super::is_program() {
        return;
    }
    // A type may be made from the distance between two such addresses.
    if crate::host::is_device(buffer) && !routine.ends_with("Get_address") {
        let routine = routine.trim_start_matches('P');
        let error = Diagnostic::unsupported(format!("an address on the device in {routine}"))
            .at(&crate::crash::user_frame().unwrap_or_default(), "in this call")
            .help("update the host's copy, and pass that");
        crate::crash::fail(error.into());
    }
    blocks::pin(buffer as usize);
}

routines! {
    MPI_Mrecv PMPI_Mrecv, MPI_Imrecv PMPI_Imrecv, MPI_Ibcast PMPI_Ibcast,
    MPI_Get_address PMPI_Get_address, MPI_Win_create PMPI_Win_create, MPI_Put PMPI_Put,
    MPI_Rput PMPI_Rput, MPI_Get PMPI_Get, MPI_Rget PMPI_Rget, MPI_Accumulate PMPI_Accumulate,
    MPI_Raccumulate PMPI_Raccumulate => [0];

    MPI_Ireduce PMPI_Ireduce, MPI_Iallreduce PMPI_Iallreduce, MPI_Iscan PMPI_Iscan,
    MPI_Iexscan PMPI_Iexscan, MPI_Reduce_scatter PMPI_Reduce_scatter,
    MPI_Ireduce_scatter PMPI_Ireduce_scatter, MPI_Reduce_scatter_block PMPI_Reduce_scatter_block,
    MPI_Ireduce_scatter_block PMPI_Ireduce_scatter_block, MPI_Fetch_and_op PMPI_Fetch_and_op => [0, 1];

    MPI_Igather PMPI_Igather, MPI_Igatherv PMPI_Igatherv, MPI_Iscatter PMPI_Iscatter,
    MPI_Iallgather PMPI_Iallgather, MPI_Iallgatherv PMPI_Iallgatherv, MPI_Ialltoall PMPI_Ialltoall,
    MPI_Neighbor_allgather PMPI_Neighbor_allgather, MPI_Ineighbor_allgather PMPI_Ineighbor_allgather,
    MPI_Neighbor_allgatherv PMPI_Neighbor_allgatherv,
    MPI_Ineighbor_allgatherv PMPI_Ineighbor_allgatherv, MPI_Neighbor_alltoall PMPI_Neighbor_alltoall,
    MPI_Ineighbor_alltoall PMPI_Ineighbor_alltoall, MPI_Get_accumulate PMPI_Get_accumulate,
    MPI_Rget_accumulate PMPI_Rget_accumulate => [0, 3];

    MPI_Iscatterv PMPI_Iscatterv, MPI_Ialltoallv PMPI_Ialltoallv, MPI_Alltoallw PMPI_Alltoallw,
    MPI_Ialltoallw PMPI_Ialltoallw, MPI_Neighbor_alltoallv PMPI_Neighbor_alltoallv,
    MPI_Ineighbor_alltoallv PMPI_Ineighbor_alltoallv, MPI_Neighbor_alltoallw PMPI_Neighbor_alltoallw,
    MPI_Ineighbor_alltoallw PMPI_Ineighbor_alltoallw => [0, 4];

    MPI_Compare_and_swap PMPI_Compare_and_swap => [0, 1, 2];

    // A blocking read or write by one process goes through the C library, which opens its buffer.
    MPI_Win_attach PMPI_Win_attach, MPI_File_read_all PMPI_File_read_all,
    MPI_File_write_all PMPI_File_write_all, MPI_File_iread PMPI_File_iread,
    MPI_File_iwrite PMPI_File_iwrite, MPI_File_iread_all PMPI_File_iread_all,
    MPI_File_iwrite_all PMPI_File_iwrite_all, MPI_File_read_ordered PMPI_File_read_ordered,
    MPI_File_write_ordered PMPI_File_write_ordered, MPI_File_read_all_begin PMPI_File_read_all_begin,
    MPI_File_write_all_begin PMPI_File_write_all_begin => [1];

    MPI_File_read_at_all PMPI_File_read_at_all, MPI_File_write_at_all PMPI_File_write_at_all,
    MPI_File_iread_at PMPI_File_iread_at, MPI_File_iwrite_at PMPI_File_iwrite_at,
    MPI_File_iread_at_all PMPI_File_iread_at_all, MPI_File_iwrite_at_all PMPI_File_iwrite_at_all,
    MPI_File_read_at_all_begin PMPI_File_read_at_all_begin,
    MPI_File_write_at_all_begin PMPI_File_write_at_all_begin => [2];
}
