//! Handlers for `exit` that the threads which build code register.
//!
//! The driver may load its assembler late, and `exit` would then destroy that before any handler of ours
//! runs, under the threads that are using it. So the handlers that those threads register are dropped.
//! What was registered before the program started never runs, since our own handler ends the process.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

type Handler = unsafe extern "C" fn(*mut c_void);

thread_local!(static ARE_DROPPED: Cell<bool> = const { Cell::new(false) });

pub fn drop_those_of_this_thread() {
    ARE_DROPPED.set(true);
}

interpose! {
    /// This is behind `atexit` and the destructors of C++.
    fn __cxa_atexit(handler: Handler, argument: *mut c_void, object: *mut c_void) -> c_int {
        type Register = unsafe extern "C" fn(Handler, *mut c_void, *mut c_void) -> c_int;
        if ARE_DROPPED.get() { 0 } else { next!(__cxa_atexit: Register)(handler, argument, object) }
    }
}
