//! Standing in front of a library's C functions, and finding the definitions behind ours.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The definition of a C function that this binary's own hides.
macro_rules! next {
    ($name:ident: $ty:ty) => {{
        use crate::process::interposing::{HIDDEN, Hidden};
        #[linkme::distributed_slice(HIDDEN)]
        static DEFINITION: Hidden = Hidden::new(concat!(stringify!($name), "\0"));
        std::mem::transmute::<usize, $ty>(DEFINITION.address())
    }};
}

/// Defines C functions for the whole process. Nothing here calls them, so each is also named in a
/// static, or the linker would leave it out. A thread that is cancelled unwinds through them.
macro_rules! interpose {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $ty:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        const _: () = {
            $(#[$doc])*
            #[unsafe(export_name = stringify!($name))]
            #[inline(never)]
            #[allow(unused_unsafe)]
            #[allow(invalid_runtime_symbol_definitions, reason = "the registers are the same")]
            unsafe extern "C-unwind" fn function($($arg: $ty),*) $(-> $result)? {
                // SAFETY: the caller keeps the contract of the function that this one stands for.
                unsafe { $body }
            }
            #[used]
            static KEPT: unsafe extern "C-unwind" fn($($ty),*) $(-> $result)? = function;
        };
    )*};
}

#[linkme::distributed_slice]
pub static HIDDEN: [Hidden];

pub struct Hidden {
    name: &'static str,
    address: AtomicUsize,
}

/// Looks up every hidden definition, so that no call of the program's has to.
///
/// `dlsym` is not safe in a signal handler, and wipes the message that `dlerror` holds. It also
/// frees that message before it forgets it, so a lookup from within that `free` frees it twice.
pub fn find_all() {
    HIDDEN.iter().for_each(|hidden| _ = hidden.find());
    // SAFETY: it only takes the message of a lookup that failed, as for a routine that this MPI lacks.
    unsafe { libc::dlerror() };
}

impl Hidden {
    pub const fn new(name: &'static str) -> Hidden {
        Hidden { name, address: AtomicUsize::new(0) }
    }

    pub fn address(&self) -> usize {
        self.find().unwrap_or_else(|| panic!("no library has {}", self.name))
    }

    fn find(&self) -> Option<usize> {
        thread_local!(static IS_LOOKING: Cell<bool> = const { Cell::new(false) });
        extern "C" fn nothing() {}
        match self.address.load(Ordering::Relaxed) {
            // `dlsym` may free an old message while it looks for `free`.
            0 if IS_LOOKING.replace(true) => Some(nothing as *const () as usize),
            0 => {
                // SAFETY: the name ends in a zero.
                let found = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr().cast()) };
                IS_LOOKING.set(false);
                self.address.store(found as usize, Ordering::Relaxed);
                (!found.is_null()).then_some(found as usize)
            }
            known => Some(known),
        }
    }
}
