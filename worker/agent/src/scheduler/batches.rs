//! The agent's side: submits each attempt once, and follows all of them with one poll.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use halocline_api::agent::{AttemptId, Outcome, Placement};
use halocline_api::{FailureKind, JobState, SchedulerStatus, Uuid};

use super::{Deed, Listed, Phase, Refusal, Request, Scheduler, node};
use super::{LOG, STARTED, STOP, SUBMITTED};
use crate::execute::{ORDER, OUTCOME, Order};
use crate::fault::{Fault, blame};
use crate::folders::{Folder, load, save};
use crate::link::{Link, Stop};
use crate::prologue;
use crate::sandbox::Bounds;
use crate::site::{Partition, Site};

const TICK: Duration = Duration::from_millis(100);
/// How long a file may take to show on another node of a shared file system, and a submission
/// that a crash cut off to show in the queue.
const LAG: Duration = Duration::from_secs(60);

/// A job's name starts with its owner's, since a scheduler's listing shows only the start.
const AFTER_OWNER: char = '+';

#[derive(Default)]
struct Board {
    /// The latest answer, and when its question was asked.
    listed: Option<(Instant, HashMap<String, Listed>)>,
    /// A job has ended, so the next question should come soon.
    hurry: bool,
}

pub struct Batches {
    scheduler: Box<dyn Scheduler>,
    site: Site,
    /// Of the names of this agent's jobs.
    prefix: String,
    board: Mutex<Board>,
    /// The agent is exiting, and has left a job that it no longer holds to its next start.
    has_left_jobs: AtomicBool,
}

impl Batches {
    pub fn new(scheduler: Box<dyn Scheduler>, site: &Site, agent: Uuid) -> Result<Batches> {
        scheduler.poll().context("cannot reach the scheduler")?;
        let prefix = format!("halocline-{:08x}-", agent.as_fields().0);
        let (board, has_left_jobs) = Default::default();
        Ok(Batches { scheduler, site: site.clone(), prefix, board, has_left_jobs })
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().expect("nothing panics under this lock")
    }

    fn interval(&self) -> Duration {
        self.site.poll.unwrap_or(Duration::from_secs(10))
    }

    fn name(&self, id: AttemptId) -> String {
        format!("{}{id}", self.prefix)
    }

    /// Asks the scheduler for as long as the process lives, and cancels those of this agent's
    /// jobs that no attempt `held` accounts for.
    pub fn keep_polling(&self, held: impl Fn() -> Vec<AttemptId>) {
        let interval = self.interval();
        loop {
            let asked = Instant::now();
            match self.scheduler.poll() {
                Ok(listed) => {
                    let without_owner = |(name, job): (String, _)| {
                        (name.rsplit(AFTER_OWNER).next().unwrap_or_default().to_owned(), job)
                    };
                    let listed: HashMap<_, Listed> =
                        listed.into_iter().map(without_owner).collect();
                    let ours: HashSet<_> = held().into_iter().map(|id| self.name(id)).collect();
                    for (name, job) in listed.iter().filter(|_| !self.has_left_jobs.load(SeqCst)) {
                        let is_live = matches!(job.phase, Phase::Waiting | Phase::Running);
                        if is_live && name.starts_with(&self.prefix) && !ours.contains(name) {
                            self.cancel(&job.status.id);
                        }
                    }
                    *self.board() = Board { listed: Some((asked, listed)), hurry: false };
                }
                Err(error) => tracing::warn!("cannot ask the scheduler: {error:#}"),
            }
            let pause = || match (self.board().hurry, held().is_empty()) {
                (true, _) => interval.min(Duration::from_secs(1)),
                (_, true) => 30 * interval,
                _ => interval,
            };
            while asked.elapsed() < pause() {
                std::thread::sleep(TICK);
            }
        }
    }

    fn cancel(&self, id: &str) -> bool {
        let result = self.scheduler.cancel(id);
        result.inspect_err(|error| tracing::warn!("cannot cancel {id}: {error:#}")).is_ok()
    }

    /// The job's partition, and its longest time.
    fn partition(&self, placement: &Placement) -> Result<(&Partition, Duration)> {
        let partition = self.site.partitions.iter().find(|it| it.name == placement.partition);
        let partition = partition.context("the job's partition is not in the site file")?;
        Ok((partition, partition.max_time.unwrap_or(self.site.limits.max_time)))
    }

    /// Where a job asks for all the time that its partition has, its grace must come out of that.
    pub fn leave_room_for_grace(&self, placement: &Placement, bounds: &mut Bounds) -> Result<()> {
        let longest = self.partition(placement)?.1;
        bounds.time = bounds.time.min(longest.saturating_sub(bounds.grace).max(longest / 2));
        Ok(())
    }

    fn submit(&self, link: &Link, order: &Order) -> Result<(), Fault> {
        let (folder, placement) = (&order.folder.0, &order.assignment.placement);
        let (partition, longest) = self.partition(placement)?;
        let script = node::script(
            order,
            &prologue::script(&self.site, &order.assignment.spec.modules)?,
            partition,
            &*self.scheduler,
        )?;
        // Schedulers enforce time late and coarsely, so theirs only backs up our own deadline.
        let request = Request {
            name: &format!("{}{AFTER_OWNER}{}", order.assignment.user, self.name(link.id)),
            folder,
            log: LOG,
            script: &script,
            ranks: order.assignment.spec.ranks,
            time: longest.min(order.bounds.time + order.bounds.grace + LAG),
            placement,
            partition,
        };
        let mut pause = self.interval();
        loop {
            save(&folder.join(ORDER), order)?;
            match self.scheduler.submit(&request) {
                Ok(id) => break save(&folder.join(SUBMITTED), &id)?,
                Err(Refusal::Unanswered(why)) => break order.folder.note(&why)?,
                Err(Refusal::Final(why)) => {
                    let message = format!("the scheduler refused it: {why}");
                    return Err(blame(FailureKind::Rejected, message));
                }
                Err(Refusal::ForNow(why)) => {
                    std::fs::remove_file(folder.join(ORDER))?;
                    wait_outside(link, why, pause)?;
                    pause = (2 * pause).min(30 * self.interval());
                }
            }
        }
        self.board().hurry = true;
        Ok(())
    }

    /// Submits the job unless that was begun before, and follows it until the scheduler has
    /// let go of it. None if the agent exits first: its next start takes the job up again.
    pub fn see_through(&self, link: &Link, order: &Order) -> Result<Option<Outcome>, Fault> {
        let folder = &order.folder.0;
        if !folder.join(ORDER).exists() {
            self.submit(link, order)?;
        }
        let (name, since) = (self.name(link.id), Instant::now());
        let mut id: Option<String> = load(&folder.join(SUBMITTED))?;
        let (mut told, mut cancelled, mut over_since) =
            (None::<(JobState, SchedulerStatus)>, false, None);
        let mut asked_at = None;
        loop {
            if link.is_draining() {
                self.has_left_jobs.store(true, SeqCst);
                return Ok(None);
            }
            let has_started = folder.join(STARTED).exists();
            // A drain may have begun since that test.
            let stopped = link.stopped().filter(|why| *why != Stop::Drain);
            if let (Some(why), Some(id), false) = (stopped, &id, cancelled) {
                // The scheduler would allow only its own grace time.
                if asked_at.is_none() && has_started && why != Stop::Lost {
                    asked_at =
                        save(&folder.join(STOP), &why.failure()).ok().map(|()| Instant::now());
                }
                if asked_at.is_none_or(|at| at.elapsed() > order.bounds.grace + LAG) {
                    cancelled = self.cancel(id);
                }
            }
            let outcome: Option<Outcome> = load(&folder.join(OUTCOME))?;
            let answer = {
                let mut board = self.board();
                board.hurry |= outcome.is_some() || cancelled;
                let fresh = board.listed.as_ref().filter(|(asked, _)| *asked > since);
                fresh.map(|(_, listed)| listed.get(&name).cloned())
            };
            let status = answer.clone().flatten().map(|job| job.status);
            let last_status = status.clone().or(told.as_ref().map(|told| told.1.clone()));
            id = id.or(status.as_ref().map(|status| status.id.clone()));
            let phase = answer.map(|job| job.map(|job| job.phase));
            match (phase, outcome) {
                (None, _) => {}
                (Some(Some(phase @ (Phase::Waiting | Phase::Running))), _) => {
                    let is_running = has_started || phase == Phase::Running;
                    let state = if is_running { JobState::Running } else { JobState::Pending };
                    let now = status.map(|status| (state, status));
                    // If the server has ended the attempt, the link says so on the next turn.
                    if now != told && link.progress(state, last_status).is_ok() {
                        told = now;
                    }
                }
                (_, outcome) if link.stopped() > Some(Stop::Drain) => {
                    let _ = link.progress(JobState::Storing, last_status);
                    let failure = link.stopped().map(Stop::failure);
                    return Ok(Some(Outcome { failure, ..outcome.unwrap_or_default() }));
                }
                (Some(phase), outcome) => {
                    if let Some(outcome) = self.verdict(&order.folder, phase, outcome) {
                        let _ = link.progress(JobState::Storing, last_status);
                        return Ok(Some(outcome));
                    }
                    let may_lag = has_started || id.is_none();
                    if !may_lag || over_since.get_or_insert_with(Instant::now).elapsed() > LAG {
                        let what = if phase.is_some() { "ended" } else { "left the queue" };
                        let log = end_of(&folder.join(LOG));
                        let said = log.lines().last().map_or(String::new(), |s| format!(": {s}"));
                        let message = format!("its batch job {what} with no outcome{said}");
                        return Err(blame(FailureKind::System, message));
                    }
                }
            }
            std::thread::sleep(TICK);
        }
    }

    /// How a job ended that the scheduler has let go of. To the batch job, the scheduler's
    /// signals looked like any others, so the scheduler's word counts for more.
    fn verdict(
        &self,
        folder: &Folder,
        phase: Option<Phase>,
        own: Option<Outcome>,
    ) -> Option<Outcome> {
        let failure = own.as_ref().map(|outcome| outcome.failure.as_ref());
        // A program that saves on the scheduler's SIGTERM may well exit with status 0.
        let was_signalled = matches!(phase, Some(Phase::Ended(deed)) if deed != Deed::NodeFailed);
        if matches!(failure, Some(None)) && !was_signalled {
            return own;
        }
        let said_in = |name| self.scheduler.deed_in(&end_of(&folder.0.join(name)));
        // What is said of the ranks lies among the program's own words, so it can only ever
        // spare a retry.
        let of_ranks = || {
            let is_retried = failure.flatten()?.kind.is_retried();
            said_in("stderr").filter(|&deed| is_retried && deed == Deed::OutOfMemory)
        };
        let deed = match phase {
            Some(Phase::Ended(Deed::Cancelled)) => said_in(LOG).or(Some(Deed::Cancelled)),
            Some(Phase::Ended(deed)) => Some(deed),
            _ => said_in(LOG).or_else(of_ranks),
        };
        let exit_code = own.as_ref().and_then(|own| own.exit_code);
        deed.map(|deed| Outcome { exit_code, ..deed.outcome() }).or(own)
    }
}

/// A full queue or a controller that is down may last for hours, so neither costs an attempt.
fn wait_outside(link: &Link, why: String, pause: Duration) -> Result<(), Fault> {
    let status =
        SchedulerStatus { id: String::new(), state: "NOT_SUBMITTED".into(), reason: Some(why) };
    link.progress(JobState::Pending, Some(status))?;
    let start = Instant::now();
    while link.stopped().is_none() {
        if start.elapsed() >= pause {
            return Ok(());
        }
        std::thread::sleep(TICK);
    }
    Err(Fault::Stopped)
}

fn end_of(path: &Path) -> String {
    let read = || {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(16 << 10)))?;
        file.read_to_end(&mut bytes).map(|_| bytes)
    };
    String::from_utf8_lossy(&read().unwrap_or_default()).into_owned()
}
