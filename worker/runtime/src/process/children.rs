//! Processes that the runtime starts while the program runs.
//!
//! A child of this process would answer the program's `wait`, and bring it a `SIGCHLD`. So each is
//! started by a go-between that sends no signal at its end, which hides it from `wait`.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::{AsRawFd, FromRawFd};
use std::process::{ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};

use crate::object::in_memory;

const STACK_BYTES: usize = 1 << 20;
/// Nobody can wait for the command, so its status follows its complaints.
const WITH_STATUS: &str = r#""$@"; printf '\n%s' $? >&2"#;

/// A fork during a start would inherit the writing end of the pipe, and keep its reader waiting.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub(super) fn take_turn() {
    while IS_TAKEN.swap(true, Ordering::Acquire) {
        std::thread::yield_now();
    }
}

pub(super) fn end_turn() {
    IS_TAKEN.store(false, Ordering::Release);
}

/// A command that is no child of this process.
pub struct Orphan {
    output: ChildStdout,
    complaints: File,
}

impl Orphan {
    /// It has the `held` file open for as long as it runs.
    pub fn start(command: &Command, input: &[u8], held: Option<&File>) -> Result<Orphan> {
        let (mut input, complaints) = (in_memory(input, false)?, in_memory(&[], false)?);
        input.rewind()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WITH_STATUS, "sh"]).arg(command.get_program()).args(command.get_args());
        shell.stdin(input).stdout(Stdio::piped()).stderr(complaints.try_clone()?);
        let mut started = None;
        take_turn();
        // SAFETY: a duplicate is new, and stays open across `exec`.
        let inherited = held.map(|it| unsafe { libc::dup(it.as_raw_fd()) }).filter(|&it| it >= 0);
        let outcome = in_go_between(&mut || started = Some(shell.spawn()));
        // SAFETY: nothing else owns it.
        drop(inherited.map(|it| unsafe { File::from_raw_fd(it) }));
        end_turn();
        let output = outcome.map(|()| started)?.transpose()?.and_then(|shell| shell.stdout);
        Ok(Orphan { output: output.context("a process was killed as it started")?, complaints })
    }

    /// What it writes to stdout. If it fails, the error is what it has written to stderr.
    pub fn output(mut self) -> Result<Vec<u8>> {
        let (mut output, mut complaints) = (Vec::new(), Vec::new());
        self.output.read_to_end(&mut output)?;
        self.complaints.rewind()?;
        self.complaints.read_to_end(&mut complaints)?;
        ensure!(complaints.ends_with(b"\n0"), "{}", String::from_utf8_lossy(&complaints));
        Ok(output)
    }
}

/// Runs `work` in a process that has this one's memory and files, while this thread waits.
fn in_go_between(mut work: &mut dyn FnMut()) -> std::io::Result<()> {
    extern "C" fn enter(work: *mut c_void) -> c_int {
        // SAFETY: the work outlives the go-between. A shell cannot wait if `SIGCHLD` is ignored.
        unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            (*work.cast::<&mut dyn FnMut()>())();
        }
        0
    }
    let (_own, _held_back) = (super::InRuntime::enter(), super::signals::hold_back());
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_VFORK;
    // SAFETY: this thread is stopped for as long as the go-between uses its thread-local data.
    unsafe {
        let id = libc::clone(enter, top.cast(), flags, (&raw mut work).cast());
        if id < 0 || libc::waitpid(id, std::ptr::null_mut(), libc::__WCLONE) < 0 {
            return Err(std::io::Error::last_os_error());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(line: &str) -> Result<Vec<u8>> {
        Orphan::start(Command::new("sh").args(["-c", line]), b"input", None)?.output()
    }

    #[test]
    fn a_command_gives_its_output_or_its_complaints() {
        assert_eq!(shell("cat; echo warning >&2").unwrap(), b"input");
        assert_eq!(shell("cat; printf wrong >&2; exit 10").unwrap_err().to_string(), "wrong\n10");
    }
}
