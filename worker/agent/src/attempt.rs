//! One attempt from start to end: fetch, compile, run, store, report.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::atomic::Ordering;
use std::time::Duration;

use halocline_api::agent::{Assignment, FileKind, Outcome};
use halocline_api::{FailureKind, JobState};

use crate::compile::Compile;
use crate::execute::{self, Order};
use crate::fault::{Fault, blame};
use crate::folders::{Folder, free_bytes, make_for_job, remove_tree};
use crate::inputs::Inputs;
use crate::link::{Link, Stop};
use crate::results;
use crate::sandbox::tree_bytes;
use crate::tail::Tail;
use crate::workplace::Workplace;

/// With less room than this, whatever went wrong is put down to the disk.
const FULL_DISK: u64 = 1 << 20;

pub enum Task {
    New(Box<Assignment>),
    /// An earlier start of the agent gave it to the scheduler.
    Resumed(Box<Order>),
}

impl Task {
    pub fn assignment(&self) -> &Assignment {
        match self {
            Task::New(assignment) => assignment,
            Task::Resumed(order) => &order.assignment,
        }
    }
}

pub fn run(place: &Workplace, link: &Link, task: Task) {
    let folder = place.work.attempt(link.id);
    let mut tail = Tail::new(link, &folder);
    let result = work(place, link, &folder, &mut tail, task);
    let is_with_scheduler = crate::scheduler::is_submitted(&folder);
    let is_left = || is_with_scheduler && link.stopped() == Some(Stop::Exit);
    if is_left() {
        return;
    }
    let flushed = tail.flush().map_err(Fault::from);
    let outcome = outcome_of(link, &folder, result.and_then(|outcome| flushed.map(|()| outcome)));
    if link.stopped() != Some(Stop::Lost)
        && let Err(error) = link.finish(&outcome)
    {
        tracing::warn!(attempt = %link.id, "cannot report the outcome: {error}");
        if is_left() {
            return;
        }
    }
    if let Err(error) = remove_tree(&folder.0) {
        tracing::error!("{error}");
    }
}

/// What the server is told.
fn outcome_of(link: &Link, folder: &Folder, result: Result<Outcome, Fault>) -> Outcome {
    let mut outcome = match result {
        Ok(outcome) | Err(Fault::Blamed(outcome)) => outcome,
        Err(fault) => match (link.stopped(), fault) {
            (None, Fault::System(error)) => {
                Outcome::failed(FailureKind::System, format!("{error:#}"))
            }
            (Some(Stop::Quota), _) => Outcome::failed(
                FailureKind::StorageQuota,
                "its results would exceed your storage quota: delete some jobs",
            ),
            (Some(Stop::Cancel), _) => Outcome::failed(FailureKind::Cancelled, "cancelled"),
            _ => Outcome::failed(FailureKind::Drained, "its agent was shut down"),
        },
    };
    let kind = outcome.failure.as_ref().map(|failure| failure.kind);
    let is_own_doing = matches!(kind, Some(FailureKind::DiskLimit | FailureKind::Cancelled));
    if !is_own_doing && free_bytes(&folder.0).is_ok_and(|free| free < FULL_DISK) {
        outcome = Outcome::failed(FailureKind::System, "its agent's disk is full");
    }
    if let Some(failure) = &mut outcome.failure {
        // It may quote the job.
        failure.message = failure.message.chars().filter(|c| !c.is_control()).take(1000).collect();
    }
    outcome
}

fn work(
    place: &Workplace,
    link: &Link,
    folder: &Folder,
    tail: &mut Tail,
    task: Task,
) -> Result<Outcome, Fault> {
    let order = match task {
        Task::Resumed(order) => *order,
        Task::New(assignment) => match prepare(place, link, folder, *assignment)? {
            Some(order) => order,
            None => return Ok(Outcome::default()),
        },
    };
    link.is_prepared.store(true, Ordering::SeqCst);
    let outcome = match &place.batches {
        Some(batches) => {
            tail.during(Duration::from_millis(250), || batches.see_through(link, &order))?
        }
        None => {
            let _gpus = lock_gpus(link, &order.assignment.gpus)?;
            link.progress(JobState::Running, None)?;
            let outcome = tail
                .during(Duration::from_millis(100), || order.run(&|| link.stopped().is_some()))?;
            let outcome = outcome.ok_or(Fault::Stopped)?;
            link.progress(JobState::Storing, None)?;
            outcome
        }
    };
    let kind = outcome.failure.as_ref().map(|failure| failure.kind);
    if kind.is_some_and(|kind| kind.is_retried() || kind == FailureKind::DiskLimit) {
        return Ok(outcome);
    }
    match results::store(link, folder, &tail.snapshots) {
        // The first failure is the one to tell.
        Err(Fault::Blamed(_)) if kind.is_some() => Ok(outcome),
        Err(Fault::Blamed(blamed)) => Ok(Outcome { exit_code: outcome.exit_code, ..blamed }),
        result => result.map(|()| outcome),
    }
}

/// None if there is nothing to run.
fn prepare(
    place: &Workplace,
    link: &Link,
    folder: &Folder,
    assignment: Assignment,
) -> Result<Option<Order>, Fault> {
    let (confinement, limits) = (&place.confinement, &place.site.limits);
    assignment.spec.check().map_err(|message| blame(FailureKind::BadInput, message))?;
    folder.create()?;
    let mut inputs = Inputs::new(link, folder, limits.disk);
    inputs.fetch(&assignment.files, FileKind::Source)?;
    if assignment.spec.compile.is_empty() {
        inputs.enter_project()?;
    }
    Compile { confinement, limits, link, folder, assignment: &assignment }
        .provide_bundle(&inputs.names)?;
    if assignment.spec.compile_only {
        return Ok(None);
    }
    inputs.fetch(&assignment.files, FileKind::Input)?;

    let cache = place.work.cache(assignment.owner);
    if !tree_bytes(&cache).is_ok_and(|bytes| bytes <= limits.cache.as_u64()) {
        remove_tree(&cache)?;
    }
    make_for_job(&cache)?;
    // A shared file system minds being walked more than a local one does.
    let disk_interval = Duration::from_millis(if place.batches.is_some() { 2000 } else { 100 });
    let bounds = execute::bounds(&assignment, limits, disk_interval);
    Ok(Some(Order {
        confinement: confinement.clone(),
        folder: folder.clone(),
        cache,
        bounds,
        assignment,
    }))
}

/// The server frees a GPU when a lease runs out, though the job may still be running. So the
/// agents of one machine also lock each GPU, by a socket name, which no crash can leave taken.
fn lock_gpus(link: &Link, gpus: &[String]) -> Result<Vec<UnixListener>, Fault> {
    let lock = |uuid| {
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(format!("halocline/{uuid}"))?)
    };
    loop {
        match gpus.iter().map(lock).collect::<std::io::Result<_>>() {
            Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {}
            locks => return Ok(locks?),
        }
        if link.stopped().is_some() {
            return Err(Fault::Stopped);
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}
