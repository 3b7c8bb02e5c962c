//! The nonblocking and persistent requests whose buffers need care.

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mpi::ffi::{self, MPI_Request, MPI_Status};

use super::loopback::{self, End};
use super::staging::{Buffer, prepare_thread};

/// What MPI takes a request for, and what the program does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Single,
    Persistent,
    /// MPI has a persistent one, so that it can be parked. It is freed when it ends.
    StandIn,
}

struct Pending {
    request: MPI_Request,
    buffer: Buffer,
    kind: Kind,
    end: Option<End>,
    /// MPI is using the buffer's contents.
    is_active: bool,
}

// SAFETY: a request is only compared.
unsafe impl Send for Pending {}

/// Another thread may get a request's handle as soon as that has ended. So a request is taken out of
/// here before any call that may end it.
fn pending() -> MutexGuard<'static, Vec<Pending>> {
    static PENDING: Mutex<Vec<Pending>> = Mutex::new(Vec::new());
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The lock is not held while a buffer is copied, since the runtime calls MPI too.
fn take(request: MPI_Request) -> Option<Pending> {
    let mut all = pending();
    all.iter().position(|it| it.request == request).map(|at| all.remove(at))
}

pub fn remember(request: MPI_Request, buffer: Buffer, kind: Kind, end: Option<End>) {
    if !buffer.is_plain() {
        pending().push(Pending { request, buffer, kind, end, is_active: kind == Kind::Single });
    }
}

pub fn is_known(request: MPI_Request) -> bool {
    pending().iter().any(|it| it.request == request)
}

/// In the place of `MPI_Start`.
pub fn start(request: &mut MPI_Request) -> c_int {
    let end = pending().iter().find(|it| it.request == *request).and_then(|it| it.end);
    match end {
        Some(end) => end.start(*request),
        None => hand_over(request, false),
    }
}

/// Has MPI start a persistent request. If it `is_blank`, the device sees to its cells.
pub fn hand_over(request: &mut MPI_Request, is_blank: bool) -> c_int {
    type Start = unsafe extern "C-unwind" fn(*mut MPI_Request) -> c_int;
    let mut known = take(*request);
    known.iter_mut().for_each(|it| it.buffer.start(is_blank));
    // SAFETY: that is the routine's type, and the program has made the request.
    let error = unsafe { next!(PMPI_Start: Start)(request) };
    // Open MPI gives a buffered send a new handle if its last message is still under way.
    pending().extend(known.map(|it| Pending { request: *request, is_active: !is_blank, ..it }));
    error
}

pub fn free(request: MPI_Request) {
    // MPI goes on using the buffer of an active request, and never says for how long.
    loopback::unpark(&[request]);
    take(request)
        .filter(|it| it.is_active || it.end.is_some())
        .into_iter()
        .for_each(std::mem::forget);
}

/// Makes a call that may end some of these requests. It is given room for `room` statuses, and
/// `ended` then lists the number of each request that it has ended, in the order of their statuses.
///
/// # Safety
/// There must be `count` requests, and `room` statuses unless those are to be ignored.
pub unsafe fn end(
    requests: *mut MPI_Request,
    count: c_int,
    (statuses, room): (*mut MPI_Status, c_int),
    call: impl FnOnce(*mut MPI_Status) -> c_int,
    ended: impl FnOnce() -> Vec<c_int>,
) -> c_int {
    if count <= 0 || !crate::process::is_program() || pending().is_empty() {
        return call(statuses);
    }
    // SAFETY: as the caller promises. The call overwrites the handles, so they are copied first.
    unsafe {
        let handles = std::slice::from_raw_parts(requests, count as usize).to_vec();
        let mut own = vec![std::mem::zeroed(); room as usize];
        let is_ignored = [ffi::RSMPI_STATUS_IGNORE, ffi::RSMPI_STATUSES_IGNORE].contains(&statuses);
        let statuses = if is_ignored { own.as_mut_ptr() } else { statuses };
        loopback::unpark(&handles);
        prepare_thread();
        let mut awaited = Vec::from_iter(handles.into_iter().map(take));
        if awaited.iter().flatten().any(|it| it.is_active && it.buffer.is_on_device()) {
            crate::host::work_beside_messages();
        }
        let error = call(statuses);
        for (place, number) in ended().into_iter().enumerate() {
            let Some(mut known) = awaited.get_mut(number as usize).and_then(Option::take) else {
                continue;
            };
            if std::mem::take(&mut known.is_active) {
                known.buffer.finish(statuses.add(place));
            }
            match known.kind {
                Kind::Single => {}
                Kind::Persistent => pending().push(known),
                Kind::StandIn => _ = ffi::MPI_Request_free(requests.add(number as usize)),
            }
        }
        pending().extend(awaited.into_iter().flatten());
        error
    }
}
