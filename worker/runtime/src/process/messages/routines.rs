//! The common routines, of which it is known which bytes they use, and until when.

use std::ffi::c_int;

use mpi::ffi::{
    self, MPI_Comm as Comm, MPI_Datatype as Type, MPI_Op as Op, MPI_Request as Request,
    MPI_Status as Status,
};

use super::loopback;
use super::pairwise::{message, nonblocking, through_mpi, to_itself, wait_for_itself};
use super::requests::{self, Kind};
use super::staging::Buffer;
use super::staging::Use::{self, Changed, Received, Sent};
use crate::engine::Carrier;

/// How a collective uses a buffer. MPI does the arithmetic of a reduction on the host.
const OUT: (Use, Carrier) = (Sent, Carrier::Mpi);
const INTO: (Use, Carrier) = (Changed, Carrier::Mpi);
const TERMS: (Use, Carrier) = (Sent, Carrier::Host);
const TOTALS: (Use, Carrier) = (Changed, Carrier::Host);

/// In a body, the name after `=` is the library's own routine.
macro_rules! routines {
    ($($($name:ident)+ ($($arg:ident: $ty:ty),*) = $next:ident $body:block)*) => {$(
        routines!(@each [$($name)+] ($($arg: $ty),*) $next $body);
    )*};
    (@each [$($name:ident)+] $parameters:tt $next:ident $body:block) => {$(
        routines!(@one $name $parameters $next $body);
    )+};
    (@one $name:ident ($($arg:ident: $ty:ty),*) $next:ident $body:block) => {
        interpose! {
            #[allow(clippy::too_many_arguments)]
            fn $name($($arg: $ty),*) -> c_int {
                let $next = next!($name: unsafe extern "C-unwind" fn($($ty),*) -> c_int);
                $body
            }
        }
    };
}

/// Makes a blocking call, with the address that MPI is to get for each buffer, and room for a status.
///
/// # Safety
/// The status must be valid, or one to ignore.
unsafe fn blocking<const N: usize>(
    mut buffers: [Buffer; N],
    status: Option<*mut Status>,
    call: impl FnOnce([u64; N], *mut Status) -> c_int,
) -> c_int {
    // SAFETY: as the caller promises, and a status is only integers.
    unsafe {
        let mut own = std::mem::zeroed();
        let status = status.filter(|&it| it != ffi::RSMPI_STATUS_IGNORE).unwrap_or(&raw mut own);
        buffers.iter_mut().for_each(|buffer| buffer.start(false));
        if buffers.iter().any(Buffer::is_on_device) {
            crate::host::work_beside_messages();
        }
        let error =
            super::with_buffers_lent(|| call(buffers.each_ref().map(|it| it.address), status));
        buffers.iter_mut().for_each(|buffer| buffer.finish(status));
        error
    }
}

/// The cells of a collective's buffer.
#[derive(Clone, Copy)]
enum Cells {
    One(c_int),
    ForEachRank(c_int),
    /// The count and the start of each rank's part.
    Parts(*const c_int, *const c_int),
}
use Cells::{ForEachRank, One, Parts};

/// With a `root`, it is a buffer on that rank alone.
///
/// # Safety
/// The arguments must be those of a valid call.
unsafe fn part(
    address: u64,
    cells: Cells,
    ty: Type,
    root: Option<c_int>,
    comm: Comm,
    usage: (Use, Carrier),
) -> Buffer {
    // SAFETY: as the caller promises.
    unsafe {
        let count = || {
            let [mut is_between_groups, mut rank, mut ranks] = [0; 3];
            ffi::MPI_Comm_test_inter(comm, &mut is_between_groups);
            if is_between_groups != 0 {
                super::keep_open("a collective between two groups", address);
                return 0;
            }
            ffi::MPI_Comm_rank(comm, &mut rank);
            ffi::MPI_Comm_size(comm, &mut ranks);
            match cells {
                _ if root.is_some_and(|root| root != rank) => 0,
                One(count) => count.into(),
                ForEachRank(count) => i64::from(count) * i64::from(ranks),
                Parts(counts, starts) => (0..ranks as usize)
                    .filter(|&rank| *counts.add(rank) > 0)
                    .map(|rank| i64::from(*starts.add(rank)) + i64::from(*counts.add(rank)))
                    .fold(0, i64::max),
            }
        };
        Buffer::new(address, count, ty, usage)
    }
}

/// # Safety
/// There must be as many as `count` says, unless that is not positive.
unsafe fn listed(count: *const c_int, indices: *const c_int) -> Vec<c_int> {
    // SAFETY: as the caller promises.
    unsafe { (0..*count).map(|at| *indices.add(at as usize)).collect() }
}

routines! {
    MPI_Send PMPI_Send (out: u64, count: c_int, ty: Type, to: c_int, tag: c_int, comm: Comm) = next {
        let (data, envelope) = ((out, count, ty), (to, tag, comm));
        wait_for_itself(data, envelope, Sent, ffi::RSMPI_STATUS_IGNORE).unwrap_or_else(|| {
            let (buffer, (_, count, ty)) = message(data, envelope, Sent);
            blocking([buffer], None, |[out], _| next(out, count, ty, to, tag, comm))
        })
    }
    MPI_Ssend PMPI_Ssend MPI_Bsend PMPI_Bsend MPI_Rsend PMPI_Rsend
    (out: u64, count: c_int, ty: Type, to: c_int, tag: c_int, comm: Comm) = next {
        let (buffer, (_, count, ty)) = message((out, count, ty), (to, tag, comm), Sent);
        blocking([buffer], None, |[out], _| next(out, count, ty, to, tag, comm))
    }
    MPI_Recv PMPI_Recv
    (into: u64, count: c_int, ty: Type, from: c_int, tag: c_int, comm: Comm, status: *mut Status) = next {
        let (data, envelope) = ((into, count, ty), (from, tag, comm));
        wait_for_itself(data, envelope, Received, status).unwrap_or_else(|| {
            let (buffer, (_, count, ty)) = message(data, envelope, Received);
            blocking([buffer], Some(status), |[into], status| next(into, count, ty, from, tag, comm, status))
        })
    }
    MPI_Sendrecv PMPI_Sendrecv
    (out: u64, sent: c_int, out_ty: Type, to: c_int, out_tag: c_int, into: u64, room: c_int, ty: Type,
     from: c_int, tag: c_int, comm: Comm, status: *mut Status) = next {
        let (data, envelope, mut request) = ((into, room, ty), (from, tag, comm), ffi::RSMPI_REQUEST_NULL);
        if let Some(error) = to_itself(data, envelope, Received, Kind::StandIn, &mut request) {
            let error = if error == 0 { ffi::MPI_Send(out as _, sent, out_ty, to, out_tag, comm) } else { error };
            return if error == 0 { ffi::MPI_Wait(&mut request, status) } else { error };
        }
        let (sending, (_, sent, out_ty)) = message((out, sent, out_ty), (to, out_tag, comm), Sent);
        let (receiving, (_, room, ty)) = message(data, envelope, Received);
        blocking([sending, receiving], Some(status), |[out, into], status| {
            next(out, sent, out_ty, to, out_tag, into, room, ty, from, tag, comm, status)
        })
    }
    MPI_Sendrecv_replace PMPI_Sendrecv_replace
    (both: u64, count: c_int, ty: Type, to: c_int, out_tag: c_int, from: c_int, tag: c_int, comm: Comm,
     status: *mut Status) = next {
        loopback::announce(from, tag, comm);
        let envelope = if to == ffi::RSMPI_PROC_NULL { (from, tag, comm) } else { (to, out_tag, comm) };
        let (buffer, (_, count, ty)) = message((both, count, ty), envelope, Changed);
        blocking([buffer], Some(status), |[both], status| next(both, count, ty, to, out_tag, from, tag, comm, status))
    }

    MPI_Isend PMPI_Isend
    (out: u64, count: c_int, ty: Type, to: c_int, tag: c_int, comm: Comm, request: *mut Request) = next {
        nonblocking((out, count, ty), (to, tag, comm), Sent, Kind::Single, request, next)
    }
    MPI_Send_init PMPI_Send_init
    (out: u64, count: c_int, ty: Type, to: c_int, tag: c_int, comm: Comm, request: *mut Request) = next {
        nonblocking((out, count, ty), (to, tag, comm), Sent, Kind::Persistent, request, next)
    }
    MPI_Issend PMPI_Issend MPI_Ibsend PMPI_Ibsend MPI_Irsend PMPI_Irsend
    (out: u64, count: c_int, ty: Type, to: c_int, tag: c_int, comm: Comm, request: *mut Request) = next {
        through_mpi((out, count, ty), (to, tag, comm), Sent, Kind::Single, request, next)
    }
    MPI_Ssend_init PMPI_Ssend_init MPI_Bsend_init PMPI_Bsend_init MPI_Rsend_init PMPI_Rsend_init
    (out: u64, count: c_int, ty: Type, to: c_int, tag: c_int, comm: Comm, request: *mut Request) = next {
        through_mpi((out, count, ty), (to, tag, comm), Sent, Kind::Persistent, request, next)
    }
    MPI_Irecv PMPI_Irecv
    (into: u64, count: c_int, ty: Type, from: c_int, tag: c_int, comm: Comm, request: *mut Request) = next {
        nonblocking((into, count, ty), (from, tag, comm), Received, Kind::Single, request, next)
    }
    MPI_Recv_init PMPI_Recv_init
    (into: u64, count: c_int, ty: Type, from: c_int, tag: c_int, comm: Comm, request: *mut Request) = next {
        nonblocking((into, count, ty), (from, tag, comm), Received, Kind::Persistent, request, next)
    }

    MPI_Probe PMPI_Probe (from: c_int, tag: c_int, comm: Comm, status: u64) = next {
        loopback::announce(from, tag, comm);
        next(from, tag, comm, status)
    }
    MPI_Iprobe PMPI_Iprobe MPI_Mprobe PMPI_Mprobe (from: c_int, tag: c_int, comm: Comm, found: u64, status: u64) = next {
        loopback::announce(from, tag, comm);
        next(from, tag, comm, found, status)
    }
    MPI_Improbe PMPI_Improbe (from: c_int, tag: c_int, comm: Comm, flag: u64, found: u64, status: u64) = next {
        loopback::announce(from, tag, comm);
        next(from, tag, comm, flag, found, status)
    }

    MPI_Start PMPI_Start (request: *mut Request) = next {
        if requests::is_known(*request) { requests::start(&mut *request) } else { next(request) }
    }
    MPI_Startall PMPI_Startall (count: c_int, all: *mut Request) = next {
        let each = (0..count).map(|number| all.add(number as usize));
        match each.clone().any(|request| requests::is_known(*request)) {
            true => each.map(|request| ffi::MPI_Start(request)).find(|error| *error != 0).unwrap_or(0),
            false => next(count, all),
        }
    }
    MPI_Cancel PMPI_Cancel (request: *mut Request) = next {
        loopback::unpark(&[*request]);
        next(request)
    }
    MPI_Request_get_status PMPI_Request_get_status (request: Request, flag: u64, status: u64) = next {
        loopback::unpark(&[request]);
        next(request, flag, status)
    }
    MPI_Request_free PMPI_Request_free (request: *mut Request) = next {
        requests::free(*request);
        next(request)
    }
    MPI_Wait PMPI_Wait (request: *mut Request, status: *mut Status) = next {
        requests::end(request, 1, (status, 1), |status| next(request, status), || vec![0])
    }
    MPI_Test PMPI_Test (request: *mut Request, flag: *mut c_int, status: *mut Status) = next {
        let ended = || Vec::from_iter((*flag != 0).then_some(0));
        requests::end(request, 1, (status, 1), |status| next(request, flag, status), ended)
    }
    MPI_Waitall PMPI_Waitall (count: c_int, all: *mut Request, statuses: *mut Status) = next {
        requests::end(all, count, (statuses, count), |statuses| next(count, all, statuses), || (0..count).collect())
    }
    MPI_Testall PMPI_Testall (count: c_int, all: *mut Request, flag: *mut c_int, statuses: *mut Status) = next {
        let ended = || (0..count).filter(|_| *flag != 0).collect();
        requests::end(all, count, (statuses, count), |statuses| next(count, all, flag, statuses), ended)
    }
    MPI_Waitany PMPI_Waitany (count: c_int, all: *mut Request, index: *mut c_int, status: *mut Status) = next {
        requests::end(all, count, (status, 1), |status| next(count, all, index, status), || vec![*index])
    }
    MPI_Testany PMPI_Testany
    (count: c_int, all: *mut Request, index: *mut c_int, flag: *mut c_int, status: *mut Status) = next {
        requests::end(all, count, (status, 1), |status| next(count, all, index, flag, status), || vec![*index])
    }
    MPI_Waitsome PMPI_Waitsome MPI_Testsome PMPI_Testsome
    (count: c_int, all: *mut Request, many: *mut c_int, indices: *mut c_int, statuses: *mut Status) = next {
        let call = |statuses| next(count, all, many, indices, statuses);
        requests::end(all, count, (statuses, count), call, || listed(many, indices))
    }

    MPI_Bcast PMPI_Bcast (both: u64, count: c_int, ty: Type, root: c_int, comm: Comm) = next {
        blocking([part(both, One(count), ty, None, comm, INTO)], None, |[both], _| next(both, count, ty, root, comm))
    }
    MPI_Reduce PMPI_Reduce (out: u64, into: u64, count: c_int, ty: Type, op: Op, root: c_int, comm: Comm) = next {
        let buffers = [part(out, One(count), ty, None, comm, TERMS), part(into, One(count), ty, Some(root), comm, TOTALS)];
        blocking(buffers, None, |[out, into], _| next(out, into, count, ty, op, root, comm))
    }
    MPI_Allreduce PMPI_Allreduce MPI_Scan PMPI_Scan MPI_Exscan PMPI_Exscan
    (out: u64, into: u64, count: c_int, ty: Type, op: Op, comm: Comm) = next {
        let buffers = [part(out, One(count), ty, None, comm, TERMS), part(into, One(count), ty, None, comm, TOTALS)];
        blocking(buffers, None, |[out, into], _| next(out, into, count, ty, op, comm))
    }
    MPI_Gather PMPI_Gather
    (out: u64, sent: c_int, out_ty: Type, into: u64, each: c_int, ty: Type, root: c_int, comm: Comm) = next {
        let gathered = part(into, ForEachRank(each), ty, Some(root), comm, INTO);
        blocking([part(out, One(sent), out_ty, None, comm, OUT), gathered], None, |[out, into], _| {
            next(out, sent, out_ty, into, each, ty, root, comm)
        })
    }
    MPI_Gatherv PMPI_Gatherv
    (out: u64, sent: c_int, out_ty: Type, into: u64, counts: *const c_int, starts: *const c_int, ty: Type,
     root: c_int, comm: Comm) = next {
        let gathered = part(into, Parts(counts, starts), ty, Some(root), comm, INTO);
        blocking([part(out, One(sent), out_ty, None, comm, OUT), gathered], None, |[out, into], _| {
            next(out, sent, out_ty, into, counts, starts, ty, root, comm)
        })
    }
    MPI_Scatter PMPI_Scatter
    (out: u64, each: c_int, out_ty: Type, into: u64, room: c_int, ty: Type, root: c_int, comm: Comm) = next {
        let scattered = part(out, ForEachRank(each), out_ty, Some(root), comm, OUT);
        blocking([scattered, part(into, One(room), ty, None, comm, INTO)], None, |[out, into], _| {
            next(out, each, out_ty, into, room, ty, root, comm)
        })
    }
    MPI_Scatterv PMPI_Scatterv
    (out: u64, counts: *const c_int, starts: *const c_int, out_ty: Type, into: u64, room: c_int, ty: Type,
     root: c_int, comm: Comm) = next {
        let scattered = part(out, Parts(counts, starts), out_ty, Some(root), comm, OUT);
        blocking([scattered, part(into, One(room), ty, None, comm, INTO)], None, |[out, into], _| {
            next(out, counts, starts, out_ty, into, room, ty, root, comm)
        })
    }
    MPI_Allgather PMPI_Allgather
    (out: u64, sent: c_int, out_ty: Type, into: u64, each: c_int, ty: Type, comm: Comm) = next {
        let gathered = part(into, ForEachRank(each), ty, None, comm, INTO);
        blocking([part(out, One(sent), out_ty, None, comm, OUT), gathered], None, |[out, into], _| {
            next(out, sent, out_ty, into, each, ty, comm)
        })
    }
    MPI_Allgatherv PMPI_Allgatherv
    (out: u64, sent: c_int, out_ty: Type, into: u64, counts: *const c_int, starts: *const c_int, ty: Type,
     comm: Comm) = next {
        let gathered = part(into, Parts(counts, starts), ty, None, comm, INTO);
        blocking([part(out, One(sent), out_ty, None, comm, OUT), gathered], None, |[out, into], _| {
            next(out, sent, out_ty, into, counts, starts, ty, comm)
        })
    }
    MPI_Alltoall PMPI_Alltoall
    (out: u64, sent: c_int, out_ty: Type, into: u64, each: c_int, ty: Type, comm: Comm) = next {
        let gathered = part(into, ForEachRank(each), ty, None, comm, INTO);
        blocking([part(out, ForEachRank(sent), out_ty, None, comm, OUT), gathered], None, |[out, into], _| {
            next(out, sent, out_ty, into, each, ty, comm)
        })
    }
    MPI_Alltoallv PMPI_Alltoallv
    (out: u64, out_counts: *const c_int, out_starts: *const c_int, out_ty: Type, into: u64,
     counts: *const c_int, starts: *const c_int, ty: Type, comm: Comm) = next {
        let scattered = part(out, Parts(out_counts, out_starts), out_ty, None, comm, OUT);
        blocking([scattered, part(into, Parts(counts, starts), ty, None, comm, INTO)], None, |[out, into], _| {
            next(out, out_counts, out_starts, out_ty, into, counts, starts, ty, comm)
        })
    }
}
