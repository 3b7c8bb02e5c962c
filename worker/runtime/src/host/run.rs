//! Runs the user's `main`, and answers its calls.

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use halocline_ir::{Construct, Diagnostic, Ty};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Host;
use super::construct::Known;
use crate::builtins::Builtin;
use crate::config::Switches;
use crate::crash;
use crate::engine::Engine;
use crate::process::guards::{self, Need};
use crate::process::{self, InRuntime, program};

/// Whichever thread holds the lock drives the device, so a reduction's value crosses no thread.
static HOST: OnceLock<Mutex<Host>> = OnceLock::new();
/// By their numbers, and those numbers by key.
static CONSTRUCTS: OnceLock<(Vec<Known>, FxHashMap<u64, usize>)> = OnceLock::new();

/// Whether the program calls MPI itself, and other ranks may still be waiting for this one.
static IN_MPI: AtomicBool = AtomicBool::new(false);

/// How often work that the host has left waiting is looked for.
const PAUSE: Duration = Duration::from_millis(2);

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    static environ: *const *const c_char;
}

pub fn with_host(work: impl FnOnce(&mut Host) -> Result<()>) {
    with_host_as_it_is(|host| host.catch_up().and_then(|()| work(host)));
}

fn with_host_as_it_is(work: impl FnOnce(&mut Host) -> Result<()>) {
    let Some(host) = HOST.get() else { return };
    process::apart(|float_modes| {
        if process::is_child() {
            let error =
                Diagnostic::unsupported("a directive in a process that the program has forked");
            let error =
                error.at(&crash::user_frame().unwrap_or_default(), "the device is the parent's");
            crash::fail(error.help("start ranks with `--ranks`, or with MPI").into());
        }
        let mut host = host.lock().unwrap_or_else(PoisonError::into_inner);
        host.float_modes = float_modes;
        host.queue.engine().profile.ledger().into_iter().for_each(|ledger| ledger.pause());
        if let Err(error) = host.queue.engine().enter().and_then(|()| work(&mut host)) {
            host.outputs.take();
            crash::fail(error);
        }
        host.queue.engine().profile.ledger().into_iter().for_each(|ledger| ledger.resume());
    })
}

pub fn answer_fault(address: u64) {
    with_host(|host| host.answer_fault(address));
}

pub fn expose(bytes: Range<u64>, need: Need) {
    if guards::are_any() {
        with_host(|host| host.expose(&bytes, need));
    }
}

pub fn evict(bytes: Range<u64>, needs_contents: bool) {
    with_host(|host| host.evict(&bytes, needs_contents));
}

pub fn builtin(builtin: Builtin, ty: Ty) -> &'static Known {
    let all = &CONSTRUCTS.get().expect("the program is running").0;
    &all[builtin.construct(ty, all.len())]
}

/// # Safety
/// `words` must hold a word for each input of the construct.
pub unsafe fn construct(key: u64, words: *mut u64) {
    let Some(known) = CONSTRUCTS.get().and_then(|all| Some(&all.0[*all.1.get(&key)?])) else {
        crash::fail(anyhow!("the program names a directive that its bundle lacks"));
    };
    let Construct { inputs, outputs, .. } = known.construct;
    // The words may share a guarded page with a local array, and the runtime itself must not fault.
    // SAFETY: as the caller promises.
    let mut own =
        SmallVec::<u64, 64>::from_iter((0..inputs.len()).map(|index| unsafe { *words.add(index) }));
    with_host(|host| host.carry_out(known, &mut own));
    for (index, _) in inputs.iter().enumerate().filter(|(_, input)| outputs.contains(input)) {
        // SAFETY: as the caller promises.
        unsafe { *words.add(index) = own[index] };
    }
}

pub fn finish() {
    if !process::is_child() {
        with_host(|host| host.queue.finish());
    }
}

pub fn leave_mpi() {
    IN_MPI.store(false, Ordering::Relaxed);
}

/// Only returns on an error: the process ends as the program does.
pub fn run_program(engine: Engine, switches: &Switches, argv: Vec<OsString>) -> Result<()> {
    type Main = unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) -> c_int;
    let bundle = engine.bundle;
    IN_MPI.store(engine.bundle.uses_mpi, Ordering::Relaxed);
    let constructs = || bundle.program.constructs.iter().enumerate();
    // The program's own come first, and keep their keys if a built-in one has the same.
    let numbers = constructs().rev().map(|(number, it)| (it.key, number)).collect();
    let _ =
        CONSTRUCTS.set((constructs().map(|(number, it)| Known::of(number, it)).collect(), numbers));
    let _ = HOST.set(Mutex::new(Host::new(engine, switches)?));
    // SAFETY: the handler is registered before the program's own, and so runs after them. Rust
    // ignores SIGPIPE, which a C program does not expect.
    unsafe {
        on_exit(at_exit, std::ptr::null_mut());
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
    }

    // A sanitizer's red zones lie in the pages that would be copied whole.
    process::start(switches.guards && bundle.address_sanitizer.is_none());
    process::apart(|_| std::thread::spawn(watch));
    program::load(bundle).context("cannot load the program")?;
    let main = program::find(c"main").context("the program has no `main`")?;
    // SAFETY: that is the type of `main`, or one that takes fewer of these arguments.
    let main = unsafe { std::mem::transmute::<*mut c_void, Main>(main) };
    let args =
        argv.into_iter().map(|arg| Ok(CString::new(arg.into_vec())?.into_raw().cast_const()));
    let args = args.chain([Ok(std::ptr::null())]).collect::<Result<Vec<_>>>()?;
    // The program's own time is counted from the end of a call.
    with_host(|_| Ok(()));
    // SAFETY: the arguments are C strings, ended by a null pointer.
    unsafe { libc::exit(main(args.len() as c_int - 1, args.as_ptr(), environ)) }
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    // The program's destructors may still use the device.
    program::end();
    if process::is_child() {
        crash::exit(status);
    }
    // What nobody has waited for may be bound for a stack that is gone.
    with_host_as_it_is(|host| {
        if host.outputs.is_some() {
            host.record_kept()?;
        }
        host.outputs.take().map(|mut outputs| outputs.flush()).transpose()?;
        // Waiting for the others could hang. The launcher ends them, and says why.
        if IN_MPI.load(Ordering::Relaxed) {
            return exit(host, status);
        }
        host.queue.stop()?;
        exit(host, if host.checks { super::check::checker().verdict(status) } else { status })
    });
}

/// A launcher reports a signal as a status too, so the results say which the program chose.
fn exit(host: &mut Host, status: c_int) -> Result<()> {
    if let Some(folder) = &host.queue.engine().options.results {
        std::fs::write(folder.join("exit-status"), format!("{}\n", status as u8))?;
    }
    crash::exit(status)
}

/// Starts deferred work, and writes out the history, once the host has gone quiet.
fn watch() {
    let _own = InRuntime::enter();
    let mut pause = PAUSE;
    loop {
        std::thread::sleep(pause);
        let Some(Ok(mut host)) = HOST.get().map(Mutex::try_lock) else {
            pause = (2 * pause).min(10 * PAUSE);
            continue;
        };
        let mut tend = || -> Result<bool> {
            host.outputs.as_mut().map(|outputs| outputs.flush_now_and_then()).transpose()?;
            host.queue.tend()
        };
        let waiting = tend().unwrap_or_else(|error| crash::fail(error));
        pause = if waiting { PAUSE } else { (2 * pause).min(10 * PAUSE) };
    }
}
