//! Sends and receives, each of which goes through MPI or [stays on the device](super::loopback).

use std::ffi::c_int;

use mpi::ffi::{
    self, MPI_Comm as Comm, MPI_Datatype as Type, MPI_Request as Request, MPI_Status as Status,
};

use super::loopback::{self, End};
use super::requests::{self, Kind};
use super::staging::Use::{self, Changed, Sent};
use super::staging::{Buffer, Data};
use crate::engine::Carrier;

/// A message's peer, tag and communicator.
type Envelope = (c_int, c_int, Comm);
/// A routine that makes a request for a message.
type Post =
    unsafe extern "C-unwind" fn(u64, c_int, Type, c_int, c_int, Comm, *mut Request) -> c_int;

/// # Safety
/// The call must set the request if it succeeds.
unsafe fn post(
    (mut buffer, data): (Buffer, Data),
    (kind, end): (Kind, Option<End>),
    request: *mut Request,
    call: impl FnOnce(Data) -> c_int,
) -> c_int {
    if kind == Kind::Single {
        buffer.start(false);
    }
    let error = super::with_buffers_lent(|| call(data));
    if error == 0 {
        // SAFETY: as the caller promises.
        requests::remember(unsafe { *request }, buffer, kind, end);
    }
    error
}

/// The buffer of a message that goes through MPI, and what MPI is given for it. Nothing travels to
/// or from `MPI_PROC_NULL`, so the device need not catch up for that.
///
/// # Safety
/// The arguments must be those of a valid call.
pub unsafe fn message(data: Data, (peer, tag, comm): Envelope, usage: Use) -> (Buffer, Data) {
    // `MPI_Sendrecv_replace` makes a copy of its own, which not every library can do on a device.
    let carrier = if usage == Changed { Carrier::Host } else { Carrier::Mpi };
    // SAFETY: as the caller promises.
    unsafe {
        loopback::announce(peer, tag, comm);
        match peer == ffi::RSMPI_PROC_NULL {
            true => (Buffer::plain(data.0), data),
            false => Buffer::packed(data, usage, carrier),
        }
    }
}

/// Makes the request for a message that may stay on the device. `None` for any other.
///
/// # Safety
/// The arguments must be those of a valid call.
pub unsafe fn to_itself(
    data: Data,
    envelope @ (peer, tag, comm): Envelope,
    usage: Use,
    kind: Kind,
    request: *mut Request,
) -> Option<c_int> {
    // SAFETY: as the caller promises.
    unsafe {
        let end = End::of(data, envelope, usage == Sent)?;
        let init =
            if usage == Sent { next!(PMPI_Send_init: Post) } else { next!(PMPI_Recv_init: Post) };
        // MPI passes blank bytes the soonest on the host.
        let buffer = Buffer::packed(data, usage, Carrier::Host);
        let error = post(buffer, (kind, Some(end)), request, |(at, count, ty)| {
            init(at, count, ty, peer, tag, comm, request)
        });
        Some(if error == 0 && kind == Kind::StandIn {
            requests::start(&mut *request)
        } else {
            error
        })
    }
}

/// The same for a blocking call, which it carries out.
///
/// # Safety
/// The arguments must be those of a valid call.
pub unsafe fn wait_for_itself(
    data: Data,
    envelope: Envelope,
    usage: Use,
    status: *mut Status,
) -> Option<c_int> {
    // SAFETY: as the caller promises.
    unsafe {
        let mut request = ffi::RSMPI_REQUEST_NULL;
        let error = to_itself(data, envelope, usage, Kind::StandIn, &mut request)?;
        Some(if error == 0 { ffi::MPI_Wait(&mut request, status) } else { error })
    }
}

/// # Safety
/// The arguments must be those of a valid call of `routine`.
pub unsafe fn through_mpi(
    data: Data,
    envelope @ (peer, tag, comm): Envelope,
    usage: Use,
    kind: Kind,
    request: *mut Request,
    routine: Post,
) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        let call = |(address, count, ty)| routine(address, count, ty, peer, tag, comm, request);
        post(message(data, envelope, usage), (kind, None), request, call)
    }
}

/// As [`through_mpi`], for a receive or a send in the standard mode.
pub unsafe fn nonblocking(
    data: Data,
    envelope: Envelope,
    usage: Use,
    kind: Kind,
    request: *mut Request,
    routine: Post,
) -> c_int {
    let parked = if kind == Kind::Single { Kind::StandIn } else { kind };
    // SAFETY: as the caller promises.
    unsafe {
        to_itself(data, envelope, usage, parked, request)
            .unwrap_or_else(|| through_mpi(data, envelope, usage, kind, request, routine))
    }
}
