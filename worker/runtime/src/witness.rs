//! Names a rank that is killed. It cannot say so itself, and the launcher is kept quiet.

use std::fs::File;
use std::os::fd::{IntoRawFd, RawFd};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use halocline_ir::{Diagnostic, Sources};

/// No program has a use for it.
const ORPHANED: i32 = libc::SIGPWR;

/// Where they go, and what they are.
static LAST_WORDS: OnceLock<(RawFd, String)> = OnceLock::new();

fn obituary(how: &str) -> String {
    let rank = ["PMIX_RANK", "PMI_RANK"].into_iter().find_map(|name| std::env::var(name).ok());
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let message =
        format!("rank {}, on {}, was killed{how}", rank.as_deref().unwrap_or("0"), host.trim());
    let help = "if no person did that, the node may have run out of memory";
    Diagnostic::error(message).help(help).render(&Sources::new(), false) + "\n"
}

/// Splits the process in two, and returns in the child. Whichever is killed, the other tells of
/// it. The launcher ends a job by signalling both at once, so that goes untold.
///
/// Open MPI stops reading a rank's output as soon as the parent dies. So the child tells of that
/// on `console`, the launcher's own stderr, if it can be opened.
///
/// # Safety
/// The process must have no other thread.
pub unsafe fn split(console: Option<&Path>) -> Result<()> {
    // SAFETY: as the caller promises.
    let child = unsafe { libc::fork() };
    ensure!(child >= 0, "cannot start a rank: {}", std::io::Error::last_os_error());
    if child == 0 {
        let console = console.and_then(|path| File::options().append(true).open(path).ok());
        LAST_WORDS
            .get_or_init(|| (console.map_or(libc::STDERR_FILENO, File::into_raw_fd), obituary("")));
        // SAFETY: the handler calls only what a handler may.
        unsafe {
            libc::signal(ORPHANED, on_orphaned as *const () as usize);
            libc::prctl(libc::PR_SET_PDEATHSIG, ORPHANED);
        }
        return Ok(());
    }
    let mut status = 0;
    // SAFETY: the call only sets the status.
    while unsafe { libc::waitpid(child, &mut status, 0) } < 0
        && std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted
    {}
    if libc::WIFSIGNALED(status) {
        let signal = libc::WTERMSIG(status);
        if signal != libc::SIGPIPE {
            eprint!("{}", obituary(&format!(" by signal {signal}")));
        }
        leave(128 + signal)
    }
    leave(libc::WEXITSTATUS(status))
}

/// MPICH's launcher would report the signal with which it ends the other ranks, unless it is told
/// the status as `MPI_Abort` tells it.
fn leave(status: i32) -> ! {
    let launcher = std::env::var("PMI_FD").ok().and_then(|text| text.parse().ok());
    if let Some(socket) = launcher.filter(|_| status != 0) {
        let words = format!("cmd=abort exitcode={status}\n");
        // SAFETY: the call only reads the words. After a clean end, nobody listens any more.
        unsafe { libc::send(socket, words.as_ptr().cast(), words.len(), libc::MSG_NOSIGNAL) };
    }
    crate::crash::exit(status)
}

extern "C" fn on_orphaned(_: i32) {
    // SAFETY: both calls are safe in a handler.
    unsafe {
        if let Some((console, words)) = LAST_WORDS.get() {
            libc::write(*console, words.as_ptr().cast(), words.len());
        }
        libc::_exit(128 + libc::SIGKILL)
    }
}
