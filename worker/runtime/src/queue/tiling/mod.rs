//! Time tiling: several steps of a short loop in each pass over memory.
//!
//! Groups hold only launches that the host has issued. A loop whose launches repeat can do better:
//! its depth is timed, ranks share one exchange among several passes, and where the host reads a
//! residual or a clock at every step, passes run ahead of it. Any other loop is left to the groups.

mod fusion;
mod habits;
mod period;
mod time_loop;
mod window;

use std::sync::Arc;

use anyhow::Result;
use halocline_plan::BufferId;

use super::Context;
use crate::engine::Shaped;
use time_loop::TimeLoop;

/// The loops that are remembered, for a program that goes from one to another.
const MAX_LOOPS: usize = 16;

pub struct Tiling {
    finder: period::Finder,
    fusions: fusion::Fusions,
    current: Option<TimeLoop>,
    /// The most recent last.
    earlier: Vec<TimeLoop>,
}

impl Tiling {
    pub fn new() -> Tiling {
        let (finder, fusions) = (period::Finder::new(), fusion::Fusions::default());
        Tiling { finder, fusions, current: None, earlier: Vec::new() }
    }

    fn engaged(&mut self) -> Option<&mut TimeLoop> {
        self.current.as_mut().filter(|current| current.is_engaged())
    }

    /// Finds the loop that the host's next launch is in. Those before it are `waiting`.
    /// Returns how many of those are steps of a loop that is new, and are to be offered again.
    pub fn see(
        &mut self,
        cx: &mut Context,
        shaped: &Arc<Shaped>,
        waiting: &[Arc<Shaped>],
    ) -> Result<usize> {
        let mut repeats = 0;
        if !self.current.as_ref().is_some_and(|current| current.expects(shaped)) {
            self.interrupt(cx)?;
            self.earlier.extend(self.current.take().filter(TimeLoop::is_engaged));
            // A loop that has just been seen to repeat goes before one that merely has this launch.
            let found =
                self.finder.period(waiting.len()).filter(|it| period::alike(&it[0], shaped));
            let resumed = self.earlier.iter_mut().rposition(|earlier| {
                found.as_ref().is_none_or(|it| earlier.is(it)) && earlier.resumes_with(shaped)
            });
            self.current = resumed.map(|at| self.earlier.remove(at)).or_else(|| {
                let period = found?;
                let backwards = waiting.iter().rev().zip(period.iter().rev().cycle());
                let run = backwards.take_while(|(own, like)| period::alike(own, like)).count();
                repeats = run / period.len() * period.len();
                Some(TimeLoop::new(period, self.fusions.clone()))
            });
            self.earlier.drain(..self.earlier.len().saturating_sub(MAX_LOOPS));
        }
        self.finder.see(shaped);
        Ok(repeats)
    }

    /// Either `launch` or `passed_by` must follow.
    pub fn accepts(&mut self, cx: &mut Context, shaped: &Shaped) -> bool {
        self.current.as_mut().is_some_and(|current| current.accepts(cx, shaped))
    }

    /// Returns the words of its reductions.
    pub fn launch(&mut self, cx: &mut Context, shaped: Arc<Shaped>) -> Result<Vec<u64>> {
        self.current.as_mut().expect("it has accepted the launch").launch(cx, shaped)
    }

    /// The launch has gone to the groups, with these results.
    pub fn passed_by(&mut self, words: &[u64]) {
        self.current.iter_mut().for_each(|current| current.passed_by(words));
    }

    pub fn names(&self, buffer: BufferId) -> bool {
        self.current.as_ref().is_some_and(|current| current.has_launches_with(buffer))
    }

    pub fn is_deferring(&self) -> bool {
        self.current.as_ref().is_some_and(TimeLoop::is_deferring)
    }

    /// Brings every buffer up to date.
    pub fn interrupt(&mut self, cx: &mut Context) -> Result<()> {
        self.engaged().map_or(Ok(()), |current| current.interrupt(cx))
    }

    pub fn before_write(&mut self, cx: &mut Context, buffer: BufferId) -> Result<()> {
        let current = self.current.as_mut().filter(|current| current.concerns(buffer));
        current.map_or(Ok(()), |current| current.before_write(cx))
    }

    /// Returns the buffer that holds the contents, and whether the work on those is over.
    pub fn before_read(&mut self, cx: &mut Context, buffer: BufferId) -> Result<(BufferId, bool)> {
        match self.engaged().filter(|current| current.concerns(buffer)) {
            Some(current) => current.look_at(cx, buffer),
            None => Ok((cx.buffers.actual(buffer), false)),
        }
    }

    pub fn before_clock(&mut self, cx: &mut Context) -> Result<()> {
        self.engaged().map_or(Ok(()), |current| current.before_clock(cx))
    }

    /// The host has freed a buffer, so no loop can go on with it.
    pub fn forget(&mut self, cx: &mut Context, buffer: BufferId) -> Result<()> {
        if self.current.as_ref().is_some_and(|current| current.touches(buffer)) {
            self.interrupt(cx)?;
            self.current = None;
        }
        self.earlier.retain(|earlier| !earlier.touches(buffer));
        self.finder.forget(buffer);
        Ok(())
    }
}
