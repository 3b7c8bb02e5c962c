//! The processes that a test starts, and those that they start.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let (done, result) = mpsc::channel();
    std::thread::spawn(move || done.send(child.and_then(Child::wait_with_output)).ok());
    let output = result.recv_timeout(super::PATIENCE);
    let Output { status, stdout, stderr } =
        output.unwrap_or_else(|_| panic!("{command:?} hangs")).unwrap();
    let stdout = String::from_utf8_lossy(&stdout).into_owned();
    assert!(
        status.success(),
        "{command:?}: {status}\n{stdout}{}",
        String::from_utf8_lossy(&stderr)
    );
    stdout
}

pub fn signal(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid as i32), signal);
}

/// A process that a test started. If the test fails, its log is shown.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn start(mut command: Command, log: PathBuf) -> Daemon {
        let file = File::options().create(true).append(true).open(&log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        // SAFETY: one system call. It stops the process if the tests themselves are killed.
        unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGINT)?)) };
        Daemon { child: command.spawn().unwrap(), log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Returns whether it exited with status 0.
    pub fn stop(&mut self, with: Signal) -> bool {
        if self.is_running() {
            signal(self.pid(), with);
            signal(self.pid(), Signal::SIGCONT);
        }
        self.child.wait().unwrap().success()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- {}\n{}",
                self.log.display(),
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
        self.stop(Signal::SIGINT);
    }
}

/// The living processes that work in `folder` or have part of it mounted, with their command lines.
pub fn processes_in(folder: &Path) -> Vec<(u32, String)> {
    // A mount is listed by its path within its file system, so the part above may be missing.
    let mark = folder.strip_prefix(std::env::temp_dir()).unwrap().display().to_string();
    let describe = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let read = |name| {
            fs::read(entry.path().join(name))
                .map(|bytes| String::from_utf8_lossy(&bytes).replace('\0', " "))
        };
        let cwd = entry.path().join("cwd").read_link().ok()?.display().to_string();
        let line = read("cmdline").ok()?;
        [&cwd, &line, &read("mountinfo").ok()?]
            .iter()
            .any(|text| text.contains(&mark))
            .then_some((pid, line))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
}
