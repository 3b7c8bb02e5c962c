//! The process that the runtime shares with the user's program.
//!
//! An array can stay on the device only if the host cannot look at it unnoticed. [`blocks`] gives
//! arrays pages of their own, and [`guards`] closes those pages. The program's own code then
//! faults, which [`signals`] catches. The kernel and the network do not fault, so [`calls`] and
//! [`messages`] stand in front of the C library and MPI, for every library in the process.

#[macro_use]
mod interposing;

pub mod blank;
pub mod blocks;
mod calls;
pub mod children;
pub mod floats;
pub mod guards;
pub mod handlers;
mod messages;
pub mod program;
mod signals;
mod sockets;
mod statuses;
mod threads;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

pub use threads::{has_threads, is_on_stack};

static RUNS_PROGRAM: AtomicBool = AtomicBool::new(false);
static IS_CHILD: AtomicBool = AtomicBool::new(false);
thread_local!(static IN_RUNTIME: Cell<bool> = const { Cell::new(false) });

/// Call it on the thread that will run the program, before the program is loaded.
pub fn start(may_guard: bool) {
    extern "C" fn before_fork() {
        if is_program() {
            crate::host::expose(0..u64::MAX, guards::Need::Write);
            children::take_turn();
        }
    }
    extern "C" fn in_parent() {
        if is_program() {
            children::end_turn();
        }
    }
    extern "C" fn in_child() {
        IS_CHILD.store(true, Ordering::Relaxed);
        RUNS_PROGRAM.store(false, Ordering::Relaxed);
    }
    interposing::find_all();
    guards::start(may_guard);
    signals::start();
    threads::start();
    // SAFETY: the handlers are functions that stay.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    RUNS_PROGRAM.store(true, Ordering::Release);
}

/// The program has forked, and this copy has neither the device nor the runtime's threads.
/// It must take none of the runtime's locks, since one of those threads may have held it.
pub fn is_child() -> bool {
    IS_CHILD.load(Ordering::Relaxed)
}

/// Whether a call on this thread may be the program's, or that of one of its libraries.
fn is_program() -> bool {
    RUNS_PROGRAM.load(Ordering::Acquire) && !IN_RUNTIME.get()
}

/// While it lives, this thread's calls are the runtime's own, and go straight to the libraries.
pub struct InRuntime {
    was: bool,
}

impl InRuntime {
    pub fn enter() -> InRuntime {
        InRuntime { was: IN_RUNTIME.replace(true) }
    }
}

impl Drop for InRuntime {
    fn drop(&mut self) {
        IN_RUNTIME.set(self.was);
    }
}

/// Runs the runtime's work on a thread of the program's, apart from what the program has set up:
/// its floating-point modes, its signal handlers and its `errno`.
pub fn apart<T>(work: impl FnOnce(floats::Modes) -> T) -> T {
    // SAFETY: every thread has an `errno`.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: as above.
    let before = unsafe { *errno };
    let _deferred = signals::defer();
    let _own = InRuntime::enter();
    let result = floats::with_defaults(work);
    // SAFETY: as above.
    unsafe { *errno = before };
    result
}
