//! Measures a job from outside, through `/proc`. This needs no cgroup, and so no privilege.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, SysconfVar, sysconf};
use walkdir::os::unix::MetadataExt as _;

use crate::listing::MOST_ENTRIES;

pub struct Process {
    pub pid: u32,
    parent: u32,
    is_dead: bool,
    pub threads: u64,
    resident_pages: u64,
}

impl Process {
    fn read(pid: u32) -> Option<Process> {
        // A process chooses its own name, which may hold any bytes. proc(5) numbers the fields.
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<&str> = after_name.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let (threads, parent) = (field(20)?, field(4)? as u32);
        let is_dead = matches!(fields[0], "Z" | "X") && threads <= 1;
        Some(Process { pid, parent, is_dead, threads, resident_pages: field(24)? })
    }
}

/// A process and all below it. Orphans stay in it, because `init` adopts them.
pub struct Family {
    root: u32,
    strangers: HashSet<u32>,
    doubted_at: Instant,
}

impl Family {
    pub fn of(root: u32) -> Family {
        Family { root, strangers: HashSet::new(), doubted_at: Instant::now() }
    }

    pub fn members(&mut self) -> Vec<Process> {
        // Ids are reused, so what is known of them does not last.
        if self.doubted_at.elapsed() > Duration::from_secs(1) {
            *self = Family::of(self.root);
        }
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let (mut members, mut children) = (Vec::new(), HashMap::<u32, Vec<Process>>::new());
        for process in pids.filter(|pid| !self.strangers.contains(pid)).filter_map(Process::read) {
            match process.pid == self.root {
                true => members.push(process),
                false => children.entry(process.parent).or_default().push(process),
            }
        }
        let mut next = 0;
        while let Some(member) = members.get(next) {
            members.extend(children.remove(&member.pid).unwrap_or_default());
            next += 1;
        }
        self.strangers.extend(children.into_values().flatten().map(|process| process.pid));
        members
    }

    pub fn kill_descendants(mut self) {
        for _ in 0..500 {
            let living: Vec<_> =
                self.members().into_iter().skip(1).filter(|p| !p.is_dead).collect();
            if living.is_empty() {
                return;
            }
            for process in living {
                let _ = kill(Pid::from_raw(process.pid as i32), Signal::SIGKILL);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

pub fn threads(family: &[Process]) -> u64 {
    family.iter().map(|process| process.threads).sum()
}

/// Whether the family holds more than `limit` bytes, given `in_files` in memory-backed files.
/// Address space that is only reserved does not count, nor do mapped files on disk.
pub fn exceeds_memory(family: &[Process], in_files: u64, limit: u64) -> bool {
    let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as u64;
    let resident = |process: &Process| process.resident_pages * page;
    if family.iter().map(resident).sum::<u64>() + in_files <= limit {
        return false;
    }
    // That sum is quick, but counts a shared page once for each process.
    let shares = |process: &Process| {
        let text = fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid)).ok()?;
        let bytes = |key| {
            let value = text.lines().find_map(|line| line.strip_prefix(key))?;
            Some(value.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
        };
        Some((bytes("Pss_Anon:")?, bytes("Pss_Shmem:")?))
    };
    let exact = family.iter().map(|process| shares(process).unwrap_or((resident(process), 0)));
    let (own, shared) = exact.fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    own + shared.max(in_files) > limit
}

/// What lies in the sandbox's own `/tmp` and `/dev/shm`.
pub fn tmpfs_bytes(family: &[Process]) -> u64 {
    let used = |folder: &str| {
        let ours = fs::metadata(folder).ok()?.dev();
        let mut seen =
            family.iter().rev().map(|process| format!("/proc/{}/root{folder}", process.pid));
        let theirs = seen.find(|path| fs::metadata(path).is_ok_and(|m| m.dev() != ours))?;
        let tmpfs = nix::sys::statvfs::statvfs(theirs.as_str()).ok()?;
        let files = tmpfs.files().saturating_sub(tmpfs.files_free());
        Some(
            tmpfs.blocks().saturating_sub(tmpfs.blocks_free()) * tmpfs.fragment_size()
                + (files << 10),
        )
    };
    ["/tmp", "/dev/shm"].into_iter().filter_map(used).sum()
}

/// The size of the open files that have no name: those on `device`, and the rest.
pub fn nameless_bytes(family: &[Process], device: u64) -> (u64, u64) {
    let descriptors = |process: &Process| fs::read_dir(format!("/proc/{}/fd", process.pid));
    let open = family.iter().filter_map(|process| descriptors(process).ok()).flatten().flatten();
    let files = open.filter_map(|entry| fs::metadata(entry.path()).ok());
    let nameless = files.filter(|file| file.is_file() && file.nlink() == 0);
    let sizes: HashMap<_, _> =
        nameless.map(|file| ((file.dev(), file.ino()), file.blocks() * 512)).collect();
    let sum = |on_device| {
        sizes.iter().filter(|(id, _)| (id.0 == device) == on_device).map(|(_, size)| size).sum()
    };
    (sum(true), sum(false))
}

/// A sparse file counts in full, since it would be stored in full. The error says how the job
/// has made its tree impossible to measure.
pub fn tree_bytes(root: &Path) -> Result<u64, String> {
    let is_barred = |error: &std::io::Error| {
        matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::InvalidFilename)
    };
    let mut bytes = 0u64;
    for (count, entry) in walkdir::WalkDir::new(root).max_depth(65).into_iter().enumerate() {
        if count > MOST_ENTRIES || entry.as_ref().is_ok_and(|entry| entry.depth() > 64) {
            return Err(format!(
                "made more than {MOST_ENTRIES} files, or folders more than 64 deep"
            ));
        }
        match entry.and_then(|entry| entry.metadata()) {
            Ok(file) => bytes = bytes.saturating_add(file.len().max(file.blocks() * 512)),
            Err(error) if error.io_error().is_some_and(is_barred) => {
                return Err("made a folder that cannot be read".into());
            }
            // It went while we walked.
            Err(_) => {}
        }
    }
    Ok(bytes)
}
