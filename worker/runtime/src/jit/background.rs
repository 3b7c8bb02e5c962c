//! The threads that build code, and what becomes of them when the program exits.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::cache::{self, Cache};
use super::delays::{holding_up, ignore_this_thread};

/// How long exit waits for code that the next run could use. A cold run may take a second longer than one at `--opt 0`.
/// If that was in vain, the next run waits longer, or a short program would never get its code.
const GRACES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
/// On a machine that others keep busy, code must still get built.
const NICENESS: c_int = 8;

/// The recursion over a kernel is as deep as the user's code. The main thread has as much.
const STACK_BYTES: usize = 8 << 20;

static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
/// The builds that exit waits for, by the key that says one took too long, each with how often it has.
static AWAITED: Mutex<BTreeMap<String, (Arc<Cache>, usize)>> = Mutex::new(BTreeMap::new());

pub fn is_building() -> bool {
    UNDER_WAY.load(Ordering::Acquire) > 0
}

pub fn in_background(work: impl FnOnce() + Send + 'static) {
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            UNDER_WAY.fetch_sub(1, Ordering::AcqRel);
        }
    }
    UNDER_WAY.fetch_add(1, Ordering::AcqRel);
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let _until_the_end = Counted;
        let _own = crate::process::InRuntime::enter();
        crate::process::handlers::drop_those_of_this_thread();
        ignore_this_thread();
        work();
    });
    thread.expect("a thread can be started");
}

/// Lets the thread that drives a GPU go before this one, and before those that this one starts.
pub fn give_way() {
    // SAFETY: on Linux it changes only this thread's priority.
    unsafe { libc::nice(NICENESS) };
}

/// A thread of the runtime's own for each core, up to so many.
pub fn workers(most: usize) -> anyhow::Result<rayon::ThreadPool> {
    let count = std::thread::available_parallelism()?.get().min(most);
    let for_good = |_| {
        std::mem::forget(crate::process::InRuntime::enter());
        ignore_this_thread();
    };
    Ok(rayon::ThreadPoolBuilder::new().num_threads(count).start_handler(for_good).build()?)
}

fn awaited() -> MutexGuard<'static, BTreeMap<String, (Arc<Cache>, usize)>> {
    AWAITED.lock().expect("no holder panics")
}

/// While it lives, exit waits a little for a build, unless earlier runs have done so in vain.
pub struct Awaited(String);

impl Awaited {
    pub fn new(cache: &Arc<Cache>, build: &str) -> Awaited {
        let key = cache::key(&["outlasts exit", build]);
        let failures = cache.get(&key).map_or(0, |marks| marks.len());
        if failures < GRACES.len() {
            awaited().insert(key.clone(), (cache.clone(), failures));
        }
        Awaited(key)
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        awaited().remove(&self.0);
    }
}

/// Makes `exit` on this thread begin with `linger`: only a thread's own destructors come before all handlers.
pub fn linger_at_exit() {
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) {
            if !crate::process::is_child() {
                holding_up(linger);
            }
        }
    }
    thread_local!(static GUARD: Guard = const { Guard });
    GUARD.with(|_| ());
}

fn linger() {
    let start = Instant::now();
    while awaited().values().any(|it| start.elapsed() < GRACES[it.1]) {
        std::thread::sleep(Duration::from_millis(1));
    }
    awaited().iter().for_each(|(key, (cache, failures))| cache.put(key, &vec![0; failures + 1]));
}

#[cfg(test)]
mod tests {
    use std::ffi::c_void;

    use super::*;

    #[test]
    fn only_handlers_from_the_foreground_are_run() {
        type Handler = unsafe extern "C" fn(*mut c_void);
        unsafe extern "C" {
            fn __cxa_atexit(handler: Handler, argument: *mut c_void, object: *mut c_void) -> c_int;
            fn __cxa_finalize(object: *mut c_void);
        }
        static RUN: AtomicUsize = AtomicUsize::new(0);
        unsafe extern "C" fn handler(amount: *mut c_void) {
            RUN.fetch_add(amount as usize, Ordering::Relaxed);
        }
        let object = || RUN.as_ptr().cast::<c_void>();
        // SAFETY: the handler only counts, and no library has this address as its handle.
        let register = move |amount: usize| unsafe { __cxa_atexit(handler, amount as _, object()) };

        let (sender, status) = std::sync::mpsc::channel();
        in_background(move || sender.send(register(10)).unwrap());
        assert_eq!((status.recv(), register(1)), (Ok(0), 0));
        // SAFETY: it runs only the handlers above.
        unsafe { __cxa_finalize(object()) };
        assert_eq!(RUN.load(Ordering::Relaxed), 1);
    }

    #[test]
    fn exit_leaves_a_slow_build_behind_and_waits_for_it_only_once_more() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Arc::new(Cache::at(Some(folder.path().into()), 1 << 20));
        let is_awaited = |build| {
            let build = Awaited::new(&cache, build);
            awaited().contains_key(&build.0)
        };

        let (release, released) = std::sync::mpsc::channel::<()>();
        in_background(move || assert!(released.recv().is_err()));
        drop(Awaited::new(&cache, "quick"));
        for _ in GRACES {
            assert!(is_awaited("slow"));
            let _endless = Awaited::new(&cache, "slow");
            std::thread::spawn(linger_at_exit).join().unwrap();
        }
        assert!(is_building());
        drop(release);
        assert_eq!((is_awaited("slow"), is_awaited("quick")), (false, true));
    }
}
