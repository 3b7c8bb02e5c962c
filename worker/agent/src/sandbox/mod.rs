//! Runs a command of this binary where it reaches nothing but its own folders, under limits.
//!
//! Three processes take part. The supervisor, outside, measures the job and copies its output.
//! bubblewrap builds its namespaces. `init`, inside, applies what a process must apply to
//! itself, and ends everything when the supervisor hangs up or dies.

mod gpus;
pub mod init;
mod seccomp;
mod supervise;
mod usage;

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use nix::unistd::{getgid, getuid};
use serde::{Deserialize, Serialize};

pub use self::gpus::Gpus;
pub use self::seccomp::{SEAL_NETWORK, seal_network};
pub use self::supervise::{Bounds, Ending, Sinks, supervise};
pub use self::usage::tree_bytes;
use crate::folders::{Work, job_id};
use crate::site::Access;

const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
const SETTINGS: &[&str] =
    &["/etc/alternatives", "/etc/openmpi", "/etc/ld.so.cache", "/sys/devices/system"];
/// The variables by which a rank finds its launcher and its fabric.
const LAUNCHER: &[&str] = &["PMIX_*", "SLURM_*", "OMPI_MCA_*", "UCX_*", "FI_*"];

/// What all of an agent's sandboxes have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct Confinement {
    pub work: PathBuf,
    pub binary: PathBuf,
    pub access: Access,
    /// The operator's opt-out. The limits still hold, as far as a job lets itself be measured.
    pub unconfined: bool,
}

impl Confinement {
    pub fn new(work: &Work, access: Access, unconfined: bool) -> Confinement {
        Confinement { work: work.root.clone(), binary: work.binary.clone(), access, unconfined }
    }
}

pub struct Sandbox<'a> {
    confinement: &'a Confinement,
    /// Outside, inside, and whether it is writable. The first is the working folder.
    mounts: Vec<(PathBuf, &'static str, bool)>,
    environment: Vec<(OsString, OsString)>,
    pub gpus: Gpus,
    rank: Option<Rank>,
}

/// One of a job's ranks, where each has a sandbox of its own.
pub struct Rank {
    /// Its index among those of its node.
    pub local: u32,
    /// The `/dev/shm` of them all.
    pub shared_memory: PathBuf,
}

impl<'a> Sandbox<'a> {
    pub fn new(confinement: &'a Confinement, folder: PathBuf, writable: bool) -> Sandbox<'a> {
        let mounts = vec![(folder, "/job", writable)];
        Sandbox { confinement, mounts, environment: Vec::new(), gpus: Gpus::None, rank: None }
    }

    /// Leaves the sandbox on the node's network, which the command must seal once MPI is up.
    pub fn join_ranks(&mut self, rank: Rank) {
        self.rank = Some(rank);
        self.environment
            .extend(std::env::vars_os().filter(|(name, _)| is_passed(name.as_bytes(), LAUNCHER)));
        self.set(SEAL_NETWORK, "1");
        self.set("OMPI_MCA_mpi_preconnect_all", "1");
        // The defaults need the scheduler's folders, and each other's process ids.
        self.set("PMIX_MCA_gds", "hash");
        self.set("OMPI_MCA_btl_vader_single_copy_mechanism", "none");
        self.set("UCX_POSIX_USE_PROC_LINK", "n");
    }

    /// Makes a part of the work folder visible, and returns its path for the command.
    pub fn mount(&mut self, outside: PathBuf, inside: &'static str, writable: bool) -> PathBuf {
        self.mounts.push((outside.clone(), inside, writable));
        if self.confinement.unconfined { outside } else { inside.into() }
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.environment.push((name.into(), value.into()));
    }

    /// The command that runs `halocline ARGUMENTS` inside.
    fn command(&self, bounds: &Bounds, arguments: &[OsString]) -> Result<Command> {
        let Confinement { binary, access, unconfined, .. } = self.confinement;
        let mut visible: Vec<PathBuf> = access.read_only.clone();
        visible.extend(self.gpus.library_folders());
        let mut command = match unconfined {
            true => Command::new(binary),
            false => self.bubblewrap(bounds, &visible)?,
        };
        command.arg("confined").arg(format!("--file-bytes={}", bounds.disk));
        if *unconfined {
            command.current_dir(&self.mounts[0].0);
            job_id().map(|id| command.uid(id).gid(id));
        } else {
            command.arg(format!("--processes={}", bounds.processes));
        }
        command.args(self.rank.iter().map(|rank| format!("--skip-ids={}", rank.local)));
        command.arg("--").args(arguments).process_group(0);

        command.env_clear().envs([("HOME", "/tmp"), ("TMPDIR", "/tmp"), ("LANG", "C.UTF-8")]);
        visible.extend(SYSTEM.iter().map(PathBuf::from));
        for (name, last) in [("PATH", &["/usr/bin", "/bin"][..]), ("LD_LIBRARY_PATH", &[])] {
            let ours = std::env::var_os(name).unwrap_or_default();
            let kept = std::env::split_paths(&ours)
                .filter(|path| visible.iter().any(|v| path.starts_with(v)));
            let list = std::env::join_paths(kept.chain(last.iter().map(PathBuf::from)))?;
            command.envs((!list.is_empty()).then_some((name, list)));
        }
        command.envs(
            std::env::vars_os().filter(|(name, _)| is_passed(name.as_bytes(), &access.environment)),
        );
        command.envs(self.gpus.variable()).envs(self.environment.iter().cloned());
        Ok(command)
    }

    fn bubblewrap(&self, bounds: &Bounds, visible: &[PathBuf]) -> Result<Command> {
        let Confinement { work, binary, access, .. } = self.confinement;
        let mut command =
            Command::new(which::which("bwrap").context("found no `bwrap`: install bubblewrap")?);
        let stage = job_id().and_then(|_| closed_ancestor(work));
        let reach = |path: &Path| match (stage, path.strip_prefix(work)) {
            (Some(stage), Ok(inner)) => stage.join(inner),
            _ => path.to_owned(),
        };
        command.args(["--unshare-all", "--unshare-user", "--as-pid-1", "--new-session"]);
        match &self.rank {
            None => command.args(["--hostname", "localhost"]),
            // The launcher knows its ranks by the ids of the job's owner, so they see themselves
            // under those. Outside, root's ranks are still nobody.
            Some(_) => command.args([
                "--share-net",
                "--uid",
                &getuid().to_string(),
                "--gid",
                &getgid().to_string(),
            ]),
        };
        command.args(["--proc", "/proc", "--dev", "/dev"]);
        for folder in ["/tmp", "/dev/shm"] {
            if *SIZES_TMPFS {
                command.args(["--size", &bounds.memory.max(1 << 20).to_string()]);
            }
            command.args(["--tmpfs", folder]);
        }
        if let Some(rank) = &self.rank {
            command.arg("--bind").arg(&rank.shared_memory).arg("/dev/shm");
        }
        for path in SYSTEM.iter().map(Path::new) {
            match path.read_link() {
                Ok(target) => command.arg("--symlink").arg(target).arg(path),
                Err(_) => command.arg("--ro-bind-try").args([path, path]),
            };
        }
        for path in SETTINGS.iter().map(Path::new).chain(visible.iter().map(PathBuf::as_path)) {
            command.arg("--ro-bind-try").args([path, path]);
        }
        let shown = || SYSTEM.iter().map(Path::new).chain(visible.iter().map(PathBuf::as_path));
        for path in access.hidden.iter().chain([stage.map_or(work.clone(), Path::to_owned)].iter())
        {
            if shown().any(|folder| path.starts_with(folder)) && path.is_dir() {
                command.arg("--tmpfs").arg(path).arg("--remount-ro").arg(path);
            }
        }
        for path in self.gpus.device_files().iter().chain(&access.devices) {
            command.arg("--dev-bind-try").args([path, path]);
        }
        let own = [
            (binary.clone(), "/halocline/halocline", false),
            (work.join("etc/passwd"), "/etc/passwd", false),
            (work.join("etc/hosts"), "/etc/hosts", false),
        ];
        for (outside, inside, writable) in own.iter().chain(&self.mounts) {
            command
                .arg(if *writable { "--bind" } else { "--ro-bind" })
                .arg(reach(outside))
                .arg(inside);
        }
        // These two are memory that nothing would count.
        command.args(["--remount-ro", "/dev", "--remount-ro", "/"]);
        command.args(["--chdir", "/job", "/halocline/halocline"]).current_dir("/");
        if let Some(id) = job_id() {
            leave_root(&mut command, id, stage.map(|stage| (work.as_path(), stage)))?;
        }
        Ok(command)
    }
}

/// bubblewrap learned `--size` in 0.7. Before that, only the supervisor bounds a tmpfs.
static SIZES_TMPFS: LazyLock<bool> = LazyLock::new(|| {
    let help = Command::new("bwrap").arg("--help").output();
    help.is_ok_and(|help| String::from_utf8_lossy(&help.stdout).contains("--size"))
});

fn is_passed(name: &[u8], patterns: &[impl AsRef<str>]) -> bool {
    let matches = |pattern: &str| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix.as_bytes()),
        None => name == pattern.as_bytes(),
    };
    let is_secret = ["HALOCLINE_TOKEN", "DATABASE_URL", "SLURM_JWT"].into_iter().any(matches);
    !is_secret
        && (matches("HALOCLINE_CLANG") || patterns.iter().any(|pattern| matches(pattern.as_ref())))
}

/// The outermost folder above `path` that strangers cannot enter.
fn closed_ancestor(path: &Path) -> Option<&Path> {
    let is_closed =
        |folder: &&Path| folder.metadata().is_ok_and(|m| m.permissions().mode() & 0o001 == 0);
    path.ancestors().skip(1).filter(is_closed).last()
}

/// Root's jobs run as nobody in particular: the kernel would not limit root's processes, and
/// root's files would be theirs. If that user cannot reach the work folder, it is first
/// mounted over the folder that bars the way, in a namespace that only this child sees.
fn leave_root(command: &mut Command, id: u32, staging: Option<(&Path, &Path)>) -> Result<()> {
    let text = |path: &Path| CString::new(path.as_os_str().as_bytes());
    let staging =
        staging.map(|(work, stage)| anyhow::Ok((text(work)?, text(stage)?))).transpose()?;
    let check = |result| nix::errno::Errno::result(result).map(drop);
    // SAFETY: the closure makes only system calls, with strings that it owns.
    unsafe {
        command.pre_exec(move || {
            use std::ptr::null;
            if let Some((work, stage)) = &staging {
                check(libc::unshare(libc::CLONE_NEWNS))?;
                check(libc::mount(
                    null(),
                    c"/".as_ptr(),
                    null(),
                    libc::MS_REC | libc::MS_SLAVE,
                    null(),
                ))?;
                check(libc::mount(
                    work.as_ptr(),
                    stage.as_ptr(),
                    null(),
                    libc::MS_REC | libc::MS_BIND,
                    null(),
                ))?;
            }
            check(libc::setgroups(0, null()))?;
            check(libc::setgid(id))?;
            Ok(check(libc::setuid(id))?)
        });
    }
    Ok(())
}
