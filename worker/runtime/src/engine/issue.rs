//! How rank 0 has every rank, itself included, carry out a command.

use std::sync::Arc;

use anyhow::Result;
use halocline_codegen::Machine;

use super::{Engine, HostCopy, Shaped, Trial};
use crate::comm::Comm;
use crate::command::{Command, Pass};

type Passes = Vec<(Pass, Option<Trial>)>;

enum Work {
    Launch(Arc<Shaped>),
    Passes(Passes),
}

pub struct Issuer {
    /// Passes that wait for the others that share their exchange.
    held: Passes,
    /// A CPU works on the thread that sends the commands, so the other nodes would get each one a
    /// crossing of the link late. Rank 0 then does its own part only when it has sent the next.
    lags: bool,
    behind: Option<Work>,
}

impl Issuer {
    pub fn new(machine: Machine, comm: &Comm) -> Issuer {
        let lags = matches!(machine, Machine::Cpu { .. }) && comm.ranks > comm.per_node;
        Issuer { held: Vec::new(), lags, behind: None }
    }
}

impl Engine {
    /// Returns the words of a `Collect`.
    pub fn issue(&mut self, command: Command) -> Result<Vec<u64>> {
        // SAFETY: the commands that use the host's copy go through `transfer`.
        unsafe { self.transfer(command, HostCopy::NONE) }
    }

    /// # Safety
    /// The runs of `host` must be readable for an upload, and writable for a download.
    pub unsafe fn transfer(&mut self, command: Command, host: HostCopy) -> Result<Vec<u64>> {
        self.release()?;
        self.announce(|| &command)?;
        // SAFETY: as the caller promises.
        unsafe { self.perform(command, host) }
    }

    /// The results of the oldest launch that still has some.
    pub fn collect(&mut self) -> Result<Vec<u64>> {
        self.release()?;
        self.catch_up()?;
        self.results
            .take_sent(&*self.device, &self.comm)?
            .map_or_else(|| self.issue(Command::Collect), Ok)
    }

    /// Like `issue`, for a launch whose shape is known already.
    pub fn issue_launch(&mut self, shaped: Arc<Shaped>) -> Result<()> {
        self.release()?;
        self.announce(|| Command::Launch(shaped.launch.clone()))?;
        self.issuer.behind = Some(Work::Launch(shaped));
        if self.issuer.lags { Ok(()) } else { self.catch_up() }
    }

    /// Like `issue`, for a pass that may be on trial. It waits for its followers, or any other
    /// command: the ranks could not start those while rank 0 waits for its own halo.
    pub fn issue_pass(&mut self, pass: Pass, trial: Option<Trial>) -> Result<()> {
        let is_last = pass.followers == 0;
        self.issuer.held.push((pass, trial));
        if is_last { self.release() } else { Ok(()) }
    }

    /// While this is on, a lone rank's device may gather launches, to send them together.
    /// Returns whether it was on.
    pub fn gather(&self, is_on: bool) -> Result<bool> {
        self.device.gather(is_on && self.comm.ranks == 1)
    }

    /// Whether other ranks are waiting for rank 0 to do its part.
    pub fn is_behind(&self) -> bool {
        self.issuer.behind.is_some()
    }

    pub fn catch_up(&mut self) -> Result<()> {
        match self.issuer.behind.take() {
            Some(Work::Launch(shaped)) => self.launch(&shaped),
            Some(Work::Passes(passes)) => self.batch(passes),
            None => Ok(()),
        }
    }

    pub(super) fn release(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.issuer.held);
        if held.is_empty() {
            return Ok(());
        }
        self.announce(|| Command::Passes(held.iter().map(|held| held.0.clone()).collect()))?;
        // The choice of the next pass may wait for a trial's time.
        let lags = self.issuer.lags && held.iter().all(|held| held.1.is_none());
        self.issuer.behind = Some(Work::Passes(held));
        if lags { Ok(()) } else { self.catch_up() }
    }

    /// Sends a command to the others, and does the work before it.
    fn announce<T: serde::Serialize>(&mut self, command: impl FnOnce() -> T) -> Result<()> {
        if self.comm.ranks == 1 {
            return Ok(());
        }
        let sending = self.comm.start_announcing(postcard::to_stdvec(&command())?);
        let outcome = self.catch_up();
        // After an error the others may never take it, and the run ends anyway.
        outcome.map(|()| sending.finish())
    }
}
