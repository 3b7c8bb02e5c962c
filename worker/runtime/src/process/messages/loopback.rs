//! Messages from a rank's device memory to its own, as on a periodic axis with one rank along it.
//!
//! The first of a send and its receive is parked: MPI has a request for it that is not started.
//! When the other comes, the device copies the cells: if they are rows, in a launch that waits like
//! any other. MPI then passes blank bytes, so that requests and statuses are its own.
//!
//! That pairs them as MPI would only if MPI holds no other message or receive that they could
//! match. So a tag on which it has ever been given one is left to it from then on.

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mpi::ffi::{self, MPI_Comm as Comm, MPI_Datatype as Type, MPI_Request as Request};

use super::layout::Layout;
use super::requests;
use crate::engine::Carrier;
use crate::host::{Parcel, Rows, copy_rows_for, is_device};
use crate::process::is_program;

/// With more tags left to MPI, the next takes all those of its communicator with it.
const MAX_TAGS: usize = 64;

/// A send or a receive that may be parked.
#[derive(Clone, Copy)]
pub struct End {
    comm: Comm,
    tag: c_int,
    is_send: bool,
    address: u64,
    layout: Layout,
}

struct State {
    /// The oldest is first.
    parked: Vec<(Request, End)>,
    /// A communicator, and a tag or `MPI_ANY_TAG`.
    left_to_mpi: Vec<(Comm, c_int)>,
}

// SAFETY: a program with threads has MPI at the level `Multiple`, where any of them may use a handle.
unsafe impl Send for State {}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State { parked: Vec::new(), left_to_mpi: Vec::new() });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn is_left_to_mpi(&self, comm: Comm, tag: c_int) -> bool {
        // SAFETY: it is a constant.
        [tag, unsafe { ffi::RSMPI_ANY_TAG }]
            .iter()
            .any(|&it| self.left_to_mpi.contains(&(comm, it)))
    }

    fn leave_to_mpi(&mut self, comm: Comm, tag: c_int) {
        if !self.is_left_to_mpi(comm, tag) {
            let is_full = self.left_to_mpi.len() >= MAX_TAGS;
            // SAFETY: it is a constant.
            let any_tag = unsafe { ffi::RSMPI_ANY_TAG };
            self.left_to_mpi.push((comm, if is_full { any_tag } else { tag }));
        }
        for (mut request, end) in std::mem::take(&mut self.parked) {
            match self.is_left_to_mpi(end.comm, end.tag) {
                true => _ = requests::hand_over(&mut request, false),
                false => self.parked.push((request, end)),
            }
        }
    }
}

/// # Safety
/// The communicator must be valid.
unsafe fn is_own_rank(peer: c_int, comm: Comm) -> bool {
    let [mut is_between_groups, mut rank] = [0; 2];
    // SAFETY: as the caller promises.
    unsafe {
        ffi::MPI_Comm_test_inter(comm, &mut is_between_groups);
        ffi::MPI_Comm_rank(comm, &mut rank);
    }
    is_between_groups == 0 && rank == peer
}

/// MPI is about to be given a send, a receive or a probe.
///
/// # Safety
/// The communicator must be valid.
pub unsafe fn announce(peer: c_int, tag: c_int, comm: Comm) {
    // SAFETY: as the caller promises.
    if is_program() && unsafe { peer == ffi::RSMPI_ANY_SOURCE || is_own_rank(peer, comm) } {
        state().leave_to_mpi(comm, tag);
    }
}

impl End {
    /// # Safety
    /// The arguments must be those of a valid call.
    pub unsafe fn of(
        (address, count, ty): (u64, c_int, Type),
        (peer, tag, comm): (c_int, c_int, Comm),
        is_send: bool,
    ) -> Option<End> {
        // SAFETY: as the caller promises.
        unsafe {
            (is_program() && is_device(address) && tag >= 0 && is_own_rank(peer, comm))
                .then_some(())?;
            Some(End { comm, tag, is_send, address, layout: Layout::of(ty, count.into())? })
        }
    }

    /// Whether the device can copy between the two, in which case it has been told to.
    fn copy_with(self, other: End) -> bool {
        let [send, receive] = if self.is_send { [self, other] } else { [other, self] };
        let [from, to] = [send, receive].map(|it| it.address.wrapping_add_signed(it.layout.offset));
        let (cells, room) = (send.layout.piece, receive.layout.piece);
        if cells.bytes() > room.bytes() {
            return false;
        }
        if let Some((bytes, count, [from_pitch, to_pitch])) = send.layout.as_rows(receive.layout) {
            let to = Rows { start: to, pitch: to_pitch };
            copy_rows_for("MPI", to, Rows { start: from, pitch: from_pitch }, bytes, count);
            return true;
        }
        let Some(mut parcel) = Parcel::new(from, cells, Carrier::Device) else { return false };
        parcel.pack();
        parcel.unpack_to(to, room, cells.bytes());
        true
    }

    /// In the place of `MPI_Start`.
    pub fn start(self, mut request: Request) -> c_int {
        let mut state = state();
        let matches =
            |it: &End| (it.comm, it.tag, it.is_send) == (self.comm, self.tag, !self.is_send);
        match state.parked.iter().position(|it| matches(&it.1)) {
            None if !state.is_left_to_mpi(self.comm, self.tag) => {
                state.parked.push((request, self));
                return 0;
            }
            Some(at) if self.copy_with(state.parked[at].1) => {
                requests::hand_over(&mut state.parked.remove(at).0, true);
                return requests::hand_over(&mut request, true);
            }
            _ => state.leave_to_mpi(self.comm, self.tag),
        }
        requests::hand_over(&mut request, false)
    }
}

/// MPI is about to be asked about these requests, so it has to have started them.
pub fn unpark(requests: &[Request]) {
    if is_program() {
        let mut state = state();
        while let Some(&(_, end)) = state.parked.iter().find(|it| requests.contains(&it.0)) {
            state.leave_to_mpi(end.comm, end.tag);
        }
    }
}
