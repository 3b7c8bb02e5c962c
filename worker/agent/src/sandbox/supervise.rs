//! Runs a sandbox to its end, and holds it to its bounds.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use halocline_api::FailureKind;
use halocline_api::agent::Failure;
use humantime_serde::re::humantime::format_duration;
use serde::{Deserialize, Serialize};

use super::Sandbox;
use super::usage::{self, Family};
use crate::folders::Folder;

const TICK: Duration = Duration::from_millis(40);

#[derive(Clone, Serialize, Deserialize)]
pub struct Bounds {
    pub time: Duration,
    pub memory: u64,
    pub processes: u32,
    /// What the writable folders may grow by.
    pub disk: u64,
    pub output: u64,
    /// The least time between two walks of those folders, unless another supervisor walks them.
    pub disk_interval: Option<Duration>,
}

pub struct Sinks {
    pub stdout: File,
    pub stderr: File,
}

impl Sinks {
    /// Adds to an attempt's stderr, and to its file of the name `stdout`.
    pub fn in_folder(folder: &Folder, stdout: &str) -> io::Result<Sinks> {
        Ok(Sinks { stdout: folder.append_to(stdout)?, stderr: folder.append_to("stderr")? })
    }
}

pub enum Ending {
    /// As a shell gives it: 128 more than the number of a fatal signal.
    Status(i32),
    /// The message continues "the program …".
    Exceeded(Failure),
    /// Because `should_stop` said so.
    Stopped,
}

fn exceeded(kind: FailureKind, message: String) -> Option<Ending> {
    Some(Ending::Exceeded(Failure { kind, message }))
}

/// Returns once every process of the sandbox is gone. An error is the system's fault.
pub fn supervise(
    sandbox: &Sandbox,
    arguments: &[OsString],
    bounds: &Bounds,
    sinks: Sinks,
    should_stop: &dyn Fn() -> bool,
) -> Result<Ending> {
    let measured = sandbox.mounts.iter().filter(|mount| mount.2 && bounds.disk_interval.is_some());
    let folders: Vec<_> = measured.map(|mount| mount.0.clone()).collect();
    let disk_before = folders.iter().filter_map(|folder| usage::tree_bytes(folder).ok()).sum();
    let device = sandbox.mounts[0].0.metadata()?.dev();
    let (mut line, far_end) = UnixStream::pair()?;
    // Output comes through pipes, so that the job can do nothing to the files but add to them.
    let mut child = (sandbox.command(bounds, arguments)?)
        .stdin(OwnedFd::from(far_end))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start the sandbox")?;
    let now = Instant::now();
    let shared_memory = sandbox.rank.as_ref().map(|rank| rank.shared_memory.as_path());
    let family = Family::of(child.id());
    // The memory limit is a node's, and its ranks' supervisors are the children of one launcher.
    let is_first = sandbox.rank.as_ref().is_some_and(|rank| rank.local == 0);
    let node = is_first.then(|| Family::of(std::os::unix::process::parent_id()));
    let mut meter = Meter {
        bounds,
        family,
        node,
        shared_memory,
        folders,
        device,
        disk_before,
        start: now,
        walk_at: now + TICK,
        nameless_memory: 0,
    };
    let pipes: [(Box<dyn Read + Send>, File); 2] = [
        (Box::new(child.stdout.take().context("no stdout")?), sinks.stdout),
        (Box::new(child.stderr.take().context("no stderr")?), sinks.stderr),
    ];

    // A message means that the job has ended, or that its output can take no more.
    let (tell, over) = mpsc::channel();
    let (status, ending) = thread::scope(|scope| {
        let copies = pipes.map(|(mut pipe, mut sink)| {
            let tell = tell.clone();
            scope.spawn(move || {
                let copied = io::copy(&mut pipe.by_ref().take(bounds.output), &mut sink);
                let too_much = copied.is_ok() && pipe.read(&mut [0]).is_ok_and(|count| count > 0);
                if too_much || copied.is_err() {
                    let _ = tell.send(());
                }
                copied.map(|_| too_much)
            })
        });
        let waiter = scope.spawn(|| {
            let status = child.wait();
            let _ = tell.send(());
            status
        });
        let mut ending = None;
        while ending.is_none() && over.recv_timeout(TICK).is_err() {
            ending = if should_stop() { Some(Ending::Stopped) } else { meter.check() };
        }
        line.shutdown(Shutdown::Write)?;
        let status = waiter.join().expect("waiting does not panic")?;
        for copy in copies {
            if copy
                .join()
                .expect("copying does not panic")
                .context("cannot write the job's output")?
            {
                let most = ByteSize(bounds.output);
                ending = exceeded(
                    FailureKind::OutputLimit,
                    format!("printed more than its limit of {most}"),
                );
            }
        }
        anyhow::Ok((status, ending))
    })?;

    ensure!(line.read(&mut [0]).is_ok_and(|count| count == 1), "the sandbox could not be built");
    let status = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
    let too_large = || (status == 128 + libc::SIGXFSZ).then(|| meter.too_much_disk()).flatten();
    Ok(ending.or_else(too_large).or_else(|| meter.check_disk(0)).unwrap_or(Ending::Status(status)))
}

struct Meter<'a> {
    bounds: &'a Bounds,
    family: Family,
    /// All ranks of this node, in the supervisor that measures their memory together.
    node: Option<Family>,
    shared_memory: Option<&'a Path>,
    folders: Vec<PathBuf>,
    device: u64,
    disk_before: u64,
    start: Instant,
    walk_at: Instant,
    nameless_memory: u64,
}

impl Meter<'_> {
    fn check(&mut self) -> Option<Ending> {
        let Bounds { time, memory, processes, .. } = *self.bounds;
        if self.start.elapsed() > time {
            let message = format!("ran past its time limit of {}", format_duration(time));
            return exceeded(FailureKind::TimeLimit, message);
        }
        let family = self.family.members();
        if usage::threads(&family) > processes.into() {
            let message =
                format!("started more than its limit of {processes} processes and threads");
            return exceeded(FailureKind::ProcessLimit, message);
        }
        let shared = self
            .shared_memory
            .map_or(0, |folder| usage::tree_bytes(folder).unwrap_or(memory).min(memory));
        let in_files = (usage::tmpfs_bytes(&family) + shared).max(self.nameless_memory);
        let node = self.node.as_mut().map(Family::members);
        if usage::exceeds_memory(node.as_ref().unwrap_or(&family), in_files, memory) {
            let message = format!("used more than its memory limit of {}", ByteSize(memory));
            return exceeded(FailureKind::MemoryLimit, message);
        }
        let start = Instant::now();
        if start < self.walk_at {
            return None;
        }
        let nameless_disk;
        (nameless_disk, self.nameless_memory) = usage::nameless_bytes(&family, self.device);
        let ending = self.check_disk(nameless_disk);
        // However large the tree, walking it takes a tenth of the time at most.
        self.walk_at = start
            + self.bounds.disk_interval.unwrap_or(Duration::from_secs(1)).max(10 * start.elapsed());
        ending
    }

    fn check_disk(&self, nameless: u64) -> Option<Ending> {
        let add = |sum: u64, folder: &PathBuf| {
            usage::tree_bytes(folder).map(|bytes| sum.saturating_add(bytes))
        };
        match self.folders.iter().try_fold(nameless, add) {
            Ok(bytes) if bytes.saturating_sub(self.disk_before) < self.bounds.disk => None,
            Ok(_) => self.too_much_disk(),
            Err(message) => exceeded(FailureKind::DiskLimit, message),
        }
    }

    fn too_much_disk(&self) -> Option<Ending> {
        let message = format!("wrote more than its disk limit of {}", ByteSize(self.bounds.disk));
        exceeded(FailureKind::DiskLimit, message)
    }
}
