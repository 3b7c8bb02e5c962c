//! Claims jobs from a server, and compiles and runs them confined: on its own machine, or
//! through a cluster's scheduler. It speaks only HTTP, and each job has a thread.

mod attempt;
mod compile;
mod execute;
mod folders;
mod inputs;
mod link;
mod results;
mod sandbox;
mod scheduler;
mod site;
mod snapshots;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use halocline_api::agent::{Assignment, AttemptId, Gpu, Heartbeat, Offer, Orders, Registration};
use halocline_api::{Client, Error, Uuid};

use crate::attempt::Task;
use crate::folders::{Work, free_bytes, remove_tree};
use crate::link::{Link, Stop};
pub use crate::sandbox::init::run as run_confined;
use crate::sandbox::{Bounds, Confinement, Ending, Sandbox, Sinks};
pub use crate::sandbox::{SEAL_NETWORK, seal_network};
use crate::scheduler::Batches;
pub use crate::scheduler::batch::{run as run_batch, run_rank as run_batch_rank};
use crate::site::Partition;
pub use crate::site::Site;

/// However many slots it has, an agent must not swamp a login node.
const MOST_COMPILES: usize = 4;
const RETRY: Duration = Duration::from_millis(500);
/// With less room than this, an agent leaves jobs to others.
const LEAST_FREE_BYTES: u64 = 16 << 20;

pub struct Config {
    pub client: Client,
    /// `local`, or a scheduler's name.
    pub launcher: String,
    pub work: PathBuf,
    pub site: Site,
    pub unconfined: bool,
    /// This machine's, for the local launcher.
    pub gpus: Vec<Gpu>,
    /// This is the agent of that index among that many on the machine.
    pub sibling: (u32, u32),
}

struct Shared {
    client: Client,
    work: Work,
    site: Site,
    offer: Offer,
    confinement: Confinement,
    scheduler: Option<Arc<Batches>>,
    held: Mutex<HashMap<AttemptId, Arc<Link>>>,
    released: Condvar,
    is_registered: AtomicBool,
    is_turned_away: AtomicBool,
    draining: AtomicBool,
}

pub struct Agent {
    shared: Arc<Shared>,
    claims: JoinHandle<Result<()>>,
    compiles: JoinHandle<()>,
}

impl Agent {
    /// Fails if the machine is not fit for jobs. A server that does not answer is waited for.
    pub fn start(config: Config) -> Result<Agent> {
        let Config { client, launcher, work, mut site, unconfined, gpus, sibling } = config;
        let scheduler = (launcher != "local").then(|| scheduler::by_name(&launcher)).transpose()?;
        let toolchain = toolchain();
        let work = Work::open(&work, &toolchain)
            .with_context(|| format!("cannot use the work folder {}", work.display()))?;
        let access = site.sandbox.clone();
        let confinement = Confinement {
            work: work.root.clone(),
            binary: work.binary.clone(),
            access,
            unconfined,
        };
        if unconfined {
            tracing::warn!("jobs run unconfined: each can do whatever its account can");
        }
        if site.partitions.is_empty() {
            site.partitions.push(Partition::default());
        }
        let mut offer = offer(&site, scheduler.is_some(), gpus, sibling)?;
        (offer.launcher, offer.toolchain) = (launcher, toolchain);

        let mut resumed = Vec::new();
        for folder in work.attempts()? {
            match scheduler::submitted_order(&folder).filter(|_| scheduler.is_some()) {
                Some(order) => resumed.push(order),
                None => remove_tree(&folder.0)?,
            }
        }
        if resumed.is_empty() {
            work.remove_old_binaries()?;
        }
        if let Err(cause) = try_sandbox(&work, &confinement) {
            ensure!(
                !unconfined,
                "jobs cannot start: {cause:#}\nAs root, give a work folder that other users can reach."
            );
            bail!(
                "jobs cannot be confined on this machine: {cause:#}\n\
                 Confinement needs bubblewrap and unprivileged user namespaces; docs/security.md \
                 says how to get them. To run jobs with no confinement at all, pass --unconfined."
            );
        }
        let scheduler =
            scheduler.map(|scheduler| Batches::new(scheduler, &site, work.id)).transpose()?;
        let (held, released, is_registered, is_turned_away, draining) = Default::default();
        let shared = Arc::new(Shared {
            client,
            work,
            site,
            offer,
            confinement,
            scheduler,
            held,
            released,
            is_registered,
            is_turned_away,
            draining,
        });
        for order in resumed {
            shared.take(order.assignment.attempt, Task::Resumed(Box::new(order)));
        }
        if let Some(batches) = shared.scheduler.clone() {
            let shared = shared.clone();
            thread::spawn(move || batches.keep_polling(|| shared.holding()));
        }
        let claims = thread::spawn({
            let shared = shared.clone();
            move || shared.claim_jobs()
        });
        let compiles = thread::spawn({
            let shared = shared.clone();
            move || shared.claim_compiles()
        });
        Ok(Agent { shared, claims, compiles })
    }

    /// Waits for ten seconds at most.
    pub fn await_registration(&self) {
        let start = Instant::now();
        while !self.shared.is_registered.load(SeqCst) && start.elapsed().as_secs() < 10 {
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Takes no more jobs. Those with a scheduler stay there, for the agent's next start.
    pub fn drain(&self) {
        self.shared.draining.store(true, SeqCst);
        let shared = self.shared.clone();
        // This also ends the claim that is waiting at the server.
        thread::spawn(move || shared.post::<()>("drain", &()));
    }

    /// Stops the jobs that still run here, and returns them to the queue.
    pub fn hand_back(&self) {
        self.shared.held().values().for_each(|link| link.stop(Stop::Exit));
    }

    /// It has drained, or the server has turned it away.
    pub fn is_done(&self) -> bool {
        let waits_for_jobs = self.shared.scheduler.is_none() && self.shared.draining.load(SeqCst);
        if self.claims.is_finished() && !waits_for_jobs {
            self.hand_back();
        }
        self.claims.is_finished() && self.compiles.is_finished() && self.shared.held().is_empty()
    }

    pub fn join(self) -> Result<()> {
        self.claims.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Shared {
    fn held(&self) -> MutexGuard<'_, HashMap<AttemptId, Arc<Link>>> {
        self.held.lock().expect("nothing panics under this lock")
    }

    fn holding(&self) -> Vec<AttemptId> {
        self.held().keys().copied().collect()
    }

    fn post<T: serde::de::DeserializeOwned>(
        &self,
        route: &str,
        body: &impl serde::Serialize,
    ) -> Result<T, Error> {
        self.client.post(&["agents", &self.work.id.to_string(), route], body)
    }

    fn take(self: &Arc<Self>, id: AttemptId, task: Task) {
        /// Gives up the lease even after a panic.
        struct Held(Arc<Shared>, AttemptId);
        impl Drop for Held {
            fn drop(&mut self) {
                self.0.held().remove(&self.1);
                self.0.released.notify_all();
            }
        }
        let is_compile = matches!(&task, Task::New(assignment) if assignment.spec.compile_only);
        let link = Arc::new(Link::new(self.client.clone(), id, is_compile));
        self.held().insert(id, link.clone());
        let held = Held(self.clone(), id);
        thread::spawn(move || {
            let held = held;
            attempt::run(&held.0, &link, task);
        });
    }

    fn claim_jobs(self: &Arc<Self>) -> Result<()> {
        let (mut heartbeat, mut complaint) = (None, String::new());
        let mut complain = |now: String| {
            if now != complaint && !now.is_empty() {
                tracing::warn!(agent = self.offer.name, "takes no job for now: {now}");
            }
            complaint = now;
        };
        while !self.draining.load(SeqCst) {
            let is_registered = self.is_registered.load(SeqCst);
            let result = if !is_registered {
                let registration =
                    Registration { offer: self.offer.clone(), holding: self.holding() };
                self.client.put(&["agents", &self.work.id.to_string()], &registration).map(|()| {
                    self.is_registered.store(true, SeqCst);
                    let shared = self.clone();
                    heartbeat.get_or_insert_with(|| thread::spawn(move || shared.keep_leases()));
                })
            } else if self.is_full() {
                continue;
            } else if free_bytes(&self.work.root).is_ok_and(|free| free < LEAST_FREE_BYTES) {
                complain("its disk is full".into());
                thread::sleep(RETRY);
                continue;
            } else {
                self.post("claim", &()).map(
                    |assignment: Option<Box<Assignment>>| match assignment {
                        Some(assignment) => self.take(assignment.attempt, Task::New(assignment)),
                        // A server that is closing, or has us down as draining, answers at once.
                        None => thread::sleep(Duration::from_millis(20)),
                    },
                )
            };
            match result {
                Ok(()) => complain(String::new()),
                Err(error) if error.status() == Some(404) && is_registered => {
                    self.is_registered.store(false, SeqCst)
                }
                Err(error) if error.is_transient() => {
                    complain(error.to_string());
                    thread::sleep(RETRY);
                }
                Err(error) => {
                    self.is_turned_away.store(true, SeqCst);
                    return Err(error).context("the server turned this agent away");
                }
            }
        }
        Ok(())
    }

    /// Takes `compile_only` jobs, one at a time, however full the slots are. What goes wrong
    /// here goes wrong in `claim_jobs` too, which deals with it.
    fn claim_compiles(self: &Arc<Self>) {
        while !self.draining.load(SeqCst) && !self.is_turned_away.load(SeqCst) {
            let is_free = self.is_registered.load(SeqCst)
                && !self.held().values().any(|link| link.is_compile)
                && !free_bytes(&self.work.root).is_ok_and(|free| free < LEAST_FREE_BYTES);
            match is_free.then(|| self.post::<Option<Box<Assignment>>>("claim-compile", &())) {
                Some(Ok(Some(assignment))) => self.take(assignment.attempt, Task::New(assignment)),
                Some(Err(_)) => thread::sleep(RETRY),
                _ => thread::sleep(Duration::from_millis(50)),
            }
        }
    }

    /// Waits a moment for a slot to come free.
    fn is_full(&self) -> bool {
        let is_full = |held: &mut HashMap<_, Arc<Link>>| {
            let compiling = held.values().filter(|link| !link.is_prepared.load(SeqCst)).count();
            held.len() >= self.offer.slots as usize || compiling >= MOST_COMPILES
        };
        let waited =
            self.released.wait_timeout_while(self.held(), Duration::from_millis(100), is_full);
        waited.expect("nothing panics under this lock").1.timed_out()
    }

    /// Jobs go on while the server is out of reach. If their leases run out meanwhile, its
    /// next answer says so.
    fn keep_leases(&self) {
        loop {
            let links: Vec<_> = self.held().values().cloned().collect();
            let ids = |wanted: fn(&Link) -> bool| {
                links.iter().filter(|link| wanted(link)).map(|link| link.id).collect()
            };
            let heartbeat = Heartbeat {
                holding: ids(|_| true),
                stopping: ids(|link| link.stopped() >= Some(Stop::Cancel)),
            };
            let Ok(Orders { cancel, lost }) = self.post("heartbeat", &heartbeat) else {
                thread::sleep(RETRY);
                continue;
            };
            for (ids, why) in [(cancel, Stop::Cancel), (lost, Stop::Lost)] {
                let held = self.held();
                ids.iter().filter_map(|id| held.get(id)).for_each(|link| link.stop(why));
            }
            thread::sleep(Duration::from_millis(50));
        }
    }
}

/// A compile is good for the same binary on the same C library.
fn toolchain() -> String {
    // SAFETY: glibc returns a static string.
    let libc = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    let build =
        buildid::build_id().unwrap_or_default().iter().take(8).map(|byte| format!("{byte:02x}"));
    let build: String = build.collect();
    format!(
        "halocline-{}-{build}-{}-glibc{libc}",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::ARCH
    )
}

fn offer(
    site: &Site,
    is_scheduled: bool,
    gpus: Vec<Gpu>,
    (index, count): (u32, u32),
) -> Result<Offer> {
    let mut name = site
        .name
        .clone()
        .unwrap_or(nix::sys::utsname::uname()?.nodename().to_string_lossy().into());
    if count > 1 {
        name = format!("{name}-{}", index + 1);
    }
    // A scheduler's jobs outlive their agent, so its lease leaves time to bring that back.
    let (slots, lease) = if is_scheduled { (100, 3600) } else { (gpus.len().max(1) as u32, 30) };
    let slots = site.slots.unwrap_or(slots);
    let lease_seconds = site.lease.map_or(lease, |lease| lease.as_secs().clamp(1, 1 << 30) as u32);
    let (pools, gpus) = if is_scheduled {
        let pool = |partition| site.pool(partition, ByteSize::gib(2), ByteSize::tib(1));
        (site.partitions.iter().map(pool).collect(), Vec::new())
    } else {
        ensure!(
            site.partitions.iter().all(|p| p.name.is_none()),
            "partitions need a scheduler: see --launcher"
        );
        let memory = nix::sys::sysinfo::sysinfo()?.ram_total() / 5 * 4;
        let machine =
            Partition { nodes: 1, gpus_per_node: gpus.len() as u32, ..site.partitions[0].clone() };
        (
            vec![site.pool(
                &machine,
                ByteSize(memory / u64::from(slots) / u64::from(count)),
                ByteSize(memory),
            )],
            gpus,
        )
    };
    Ok(Offer { name, slots, lease_seconds, pools, gpus, ..Offer::default() })
}

/// Starts a real sandbox, to refuse now what would otherwise fail every job.
fn try_sandbox(work: &Work, confinement: &Confinement) -> Result<()> {
    let folder = work.attempt(AttemptId { job: Uuid::nil(), number: 0 });
    folder.create()?;
    let most = 1 << 30;
    let time = Duration::from_secs(60);
    let bounds = Bounds {
        time,
        memory: most,
        processes: 4096,
        disk: most,
        output: most,
        disk_interval: None,
    };
    let sinks = Sinks { stdout: folder.append_to("stdout")?, stderr: folder.append_to("stderr")? };
    let sandbox = Sandbox::new(confinement, folder.job(), true);
    let ending = sandbox::supervise(&sandbox, &["--version".into()], &bounds, sinks, &|| false);
    let said = std::fs::read_to_string(folder.0.join("stderr"))?;
    remove_tree(&folder.0)?;
    match ending {
        Ok(Ending::Status(0)) => Ok(()),
        Ok(_) => bail!("{}", said.trim()),
        Err(error) => bail!("{}", format!("{error:#}. {said}").trim()),
    }
}

/// Whether an agent could confine jobs here. `work` becomes a work folder.
pub fn try_confinement(work: &Path) -> Result<()> {
    let work = Work::open(work, &toolchain())?;
    let confinement = Confinement {
        work: work.root.clone(),
        binary: work.binary.clone(),
        access: Site::default().sandbox,
        unconfined: false,
    };
    try_sandbox(&work, &confinement)
}
