//! A PostgreSQL of the server's own: the system's binaries, and a socket in a closed folder.
//!
//! PostgreSQL reaches that folder through an inherited descriptor, as `/proc/self/fd/N`. So it
//! may lie below one that only root can enter, and its path may be too long for a socket's.
//! The descriptor carries a lock, which is free exactly when no process of the cluster lives.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use sqlx::postgres::{PgConnectOptions, PgSslMode};

const PORT: u16 = 5432;
const SETTINGS: &[&str] = &[
    "listen_addresses=",
    "shared_buffers=256MB",
    "max_wal_size=4GB",
    "wal_buffers=32MB",
    // Filling new log files with zeros first would have a large field cross to the disk once more.
    "wal_init_zero=off",
    // Shared memory in files leaves nothing in /dev/shm after a crash.
    "dynamic_shared_memory_type=mmap",
    "max_parallel_workers_per_gather=0",
    "log_checkpoints=off",
];

pub struct PrivatePostgres {
    folder: File,
    stop: mpsc::Sender<()>,
    keeper: Option<JoinHandle<()>>,
}

impl PrivatePostgres {
    pub fn start(folder: &Path) -> Result<PrivatePostgres> {
        let cluster = Cluster::prepare(folder)?;
        let (stop, stopped) = mpsc::channel();
        let (report, started) = mpsc::channel();
        // The keeper starts every process, since they die with the thread that started them.
        let keeper = thread::spawn(move || match cluster.launch() {
            Ok(process) => {
                let _ = report.send(Ok(()));
                cluster.keep(process, &stopped);
            }
            Err(error) => drop(report.send(Err(error))),
        });
        started.recv()??;
        Ok(PrivatePostgres { folder: File::open(folder)?, stop, keeper: Some(keeper) })
    }

    pub fn connect_options(&self) -> PgConnectOptions {
        PgConnectOptions::new_without_pgpass()
            .socket(through(&self.folder))
            .port(PORT)
            .ssl_mode(PgSslMode::Disable)
            .username("halocline")
            .database("postgres")
    }
}

impl Drop for PrivatePostgres {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.keeper.take().map(JoinHandle::join);
    }
}

fn through(folder: &File) -> String {
    format!("/proc/self/fd/{}", folder.as_raw_fd())
}

struct Cluster {
    folder: PathBuf,
    binaries: PathBuf,
    /// Who runs PostgreSQL in root's place, which it refuses.
    account: Option<User>,
}

impl Cluster {
    fn prepare(folder: &Path) -> Result<Cluster> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut account = None;
        if Uid::effective().is_root() {
            let user = ["postgres", "nobody"].iter().find_map(|name| User::from_name(name).ok()?);
            let user =
                user.context("as root, PostgreSQL needs a `postgres` or `nobody` account")?;
            // An account may have appeared since the last start, or the folder may be a copy.
            if folder.metadata()?.uid() != user.uid.as_raw() {
                hand_over(folder, &user)?;
            }
            account = Some(user);
        }
        let version = fs::read_to_string(folder.join("data/PG_VERSION")).ok();
        let binaries = find_binaries(version.as_deref().map(str::trim))?;
        Ok(Cluster { folder: folder.to_owned(), binaries, account })
    }

    /// Waits for the processes of an earlier start to end.
    fn lock(&self) -> Result<File> {
        let folder = File::open(&self.folder)?;
        let deadline = Instant::now() + Duration::from_secs(60);
        while let Err(error) = folder.try_lock() {
            let waiting = matches!(error, TryLockError::WouldBlock) && Instant::now() < deadline;
            ensure!(waiting, "another PostgreSQL runs in {}: {error}", self.folder.display());
            thread::sleep(Duration::from_millis(20));
        }
        Ok(folder)
    }

    fn command(&self, program: &str, folder: &File) -> Result<Command> {
        let log = File::options().create(true).append(true).open(self.folder.join("log"))?;
        let mut command = Command::new(self.binaries.join(program));
        command
            .env_clear()
            .envs(std::env::var_os("LD_LIBRARY_PATH").map(|v| ("LD_LIBRARY_PATH", v)));
        command.current_dir("/").process_group(0);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        if let Some(user) = &self.account {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        let descriptor = folder.as_raw_fd();
        // SAFETY: the closure makes only system calls, on a descriptor that outlives the spawn.
        unsafe {
            command.pre_exec(move || {
                libc::fcntl(descriptor, libc::F_SETFD, 0);
                // To PostgreSQL, SIGINT means a prompt and clean shutdown.
                Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGINT)?)
            });
        }
        Ok(command)
    }

    /// The cluster appears whole or not at all.
    fn initialise(&self, folder: &File) -> Result<()> {
        let partial = self.folder.join("new");
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        let status = (self.command("initdb", folder)?)
            .args(["--username=halocline", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8"])
            .arg(format!("{}/new", through(folder)))
            .status()
            .with_context(|| format!("cannot run initdb in {}", self.binaries.display()))?;
        ensure!(status.success(), "initdb failed:\n{}", self.log_tail());
        fs::rename(partial, self.folder.join("data"))?;
        Ok(folder.sync_all()?)
    }

    /// Returns once the cluster takes connections.
    fn launch(&self) -> Result<Child> {
        let folder = self.lock()?;
        if !self.folder.join("data").exists() {
            self.initialise(&folder)?;
        }
        // PostgreSQL would take a zombie, or a stranger with the same id, for its former self.
        let pid_file = self.folder.join("data/postmaster.pid");
        let _ = fs::remove_file(&pid_file);
        let _ = fs::remove_file(self.folder.join(format!(".s.PGSQL.{PORT}.lock")));
        let mut process = (self.command("postgres", &folder)?)
            .args(["-D", &format!("{}/data", through(&folder)), "-k", &through(&folder)])
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .spawn()
            .with_context(|| format!("cannot run postgres in {}", self.binaries.display()))?;
        // The eighth line is the postmaster's state, which `pg_ctl --wait` reads too.
        let is_ready = |text: String| text.lines().nth(7).map(str::trim) == Some("ready");
        while !fs::read_to_string(&pid_file).is_ok_and(is_ready) {
            if process.try_wait()?.is_some() {
                bail!("PostgreSQL did not start:\n{}", self.log_tail());
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(process)
    }

    fn keep(&self, mut process: Child, stop: &mpsc::Receiver<()>) {
        let mut pause = Duration::from_millis(100);
        while stop.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            if let Ok(Some(status)) = process.try_wait() {
                tracing::warn!(%status, "PostgreSQL ended, and is started again");
                pause = Duration::from_millis(100);
                match self.launch() {
                    Ok(next) => process = next,
                    Err(error) => {
                        tracing::error!("{error:#}");
                        pause = Duration::from_secs(1);
                    }
                }
            }
        }
        if let Ok(None) = process.try_wait() {
            let _ = kill(Pid::from_raw(process.id() as i32), Signal::SIGINT);
            let _ = process.wait();
        }
    }

    fn log_tail(&self) -> String {
        let log = fs::read(self.folder.join("log")).unwrap_or_default();
        String::from_utf8_lossy(&log[log.len().saturating_sub(1000)..]).into_owned()
    }
}

/// Gives a tree to `user`, its top last, so that an interrupted change is made again.
fn hand_over(path: &Path, user: &User) -> io::Result<()> {
    let kind = path.symlink_metadata()?.file_type();
    if kind.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| hand_over(&entry?.path(), user))?;
    }
    lchown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
}

/// The binaries of the cluster's own major version; else those on the PATH; else the newest.
pub fn find_binaries(version: Option<&str>) -> Result<PathBuf> {
    let debian = |version: &str| Path::new("/usr/lib/postgresql").join(version).join("bin");
    let on_path = which::which("initdb").ok().and_then(|path| path.canonicalize().ok());
    let on_path = on_path.and_then(|path| path.parent().map(Path::to_owned));
    let newest = (14..40).rev().map(|version| debian(&version.to_string()));
    (version.map(debian).into_iter().chain(on_path).chain(newest))
        .find(|folder| folder.join("initdb").exists() && folder.join("postgres").exists())
        .context("found no PostgreSQL 14 or newer: install `postgresql`, or set DATABASE_URL")
}
