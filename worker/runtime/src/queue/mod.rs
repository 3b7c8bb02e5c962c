//! The way from the host's operations to the engines' commands.
//!
//! Real programs hide their time loop from a compiler, so it is found here, as a tracing JIT
//! would: once launches repeat, they are deferred or run ahead of, and fused into passes.

mod buffers;
mod fusion;
mod habits;
mod period;
mod time_loop;
mod window;

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use halocline_plan::BufferId;
use rustc_hash::FxHashMap;

use crate::command::{Command, Origin};
use crate::config::Switches;
use crate::engine::{Engine, HostCopy, Shaped};
use time_loop::TimeLoop;

/// A host that has been quiet for this long is busy with work of its own, so the device should
/// get on with what was deferred.
const QUIET: Duration = Duration::from_millis(20);
/// The loops that are remembered, for a program that goes from one to another.
const MAX_LOOPS: usize = 16;

/// What a time loop works with.
struct Context {
    engine: Engine,
    switches: Switches,
    buffers: buffers::Buffers,
    fusions: Vec<fusion::Fusion>,
    /// `None` for a loop that cannot be fused.
    fusion_numbers: FxHashMap<fusion::Key, Option<usize>>,
}

impl Context {
    /// Runs a launch now, unfused. Returns the words of its reductions.
    fn run_alone(&mut self, mut shaped: Shaped) -> Result<Vec<u64>> {
        shaped.launch.buffers.iter_mut().for_each(|buffer| *buffer = self.buffers.actual(*buffer));
        let reduces = !shaped.shape.slots.is_empty();
        self.engine.issue_launch(shaped)?;
        if reduces { self.engine.collect() } else { Ok(Vec::new()) }
    }
}

pub struct Queue {
    cx: Context,
    finder: period::Finder,
    current: Option<TimeLoop>,
    /// The most recent last.
    earlier: Vec<TimeLoop>,
    /// Buffers that the host has freed, but that waiting launches still name.
    freed: Vec<BufferId>,
    /// Launches so far, and their number and the time when `tend` last saw it change.
    launches: u64,
    seen: (u64, Instant),
}

impl Queue {
    pub fn new(engine: Engine, switches: &Switches) -> Queue {
        let (switches, buffers) = (switches.clone(), buffers::Buffers::default());
        let cx = Context {
            engine,
            switches,
            buffers,
            fusions: Vec::new(),
            fusion_numbers: FxHashMap::default(),
        };
        let finder = period::Finder::new();
        Queue {
            cx,
            finder,
            current: None,
            earlier: Vec::new(),
            freed: Vec::new(),
            launches: 0,
            seen: (0, Instant::now()),
        }
    }

    pub fn engine(&mut self) -> &mut Engine {
        &mut self.cx.engine
    }

    pub fn create(&mut self, bytes: u64, origin: Origin) -> Result<BufferId> {
        // Speed must not cost the program memory that it needs.
        if (self.current.is_some() || self.cx.buffers.has_spares())
            && !self.cx.engine.has_room_for(bytes)?
        {
            self.interrupt()?;
            self.cx.buffers.free_spares(&mut self.cx.engine)?;
        }
        self.cx.buffers.create(&mut self.cx.engine, bytes, origin)
    }

    pub fn free(&mut self, buffer: BufferId) -> Result<()> {
        if self.current.as_ref().is_some_and(|current| current.touches(buffer)) {
            self.interrupt()?;
            self.current = None;
        }
        self.earlier.retain(|earlier| !earlier.touches(buffer));
        self.finder.forget(buffer);
        self.freed.push(buffer);
        let named = |buffer: BufferId| {
            self.current.as_ref().is_some_and(|current| current.has_launches_with(buffer))
        };
        self.freed
            .extract_if(.., |buffer| !named(*buffer))
            .try_for_each(|buffer| self.cx.buffers.free(&mut self.cx.engine, buffer))
    }

    /// # Safety
    /// The runs, counted from the address `host`, must be readable.
    pub unsafe fn upload(
        &mut self,
        buffer: BufferId,
        runs: Vec<Range<u64>>,
        table: bool,
        host: u64,
    ) -> Result<()> {
        if let Some(current) = self.current.as_mut().filter(|current| current.concerns(buffer)) {
            current.interrupt(&mut self.cx)?;
        }
        let buffer = self.cx.buffers.actual(buffer);
        // SAFETY: as the caller promises.
        unsafe {
            self.cx
                .engine
                .transfer(Command::Upload { buffer, runs, table }, HostCopy(host as *mut u8))
        }
        .map(drop)
    }

    /// # Safety
    /// The runs, counted from the address `host`, must be writable.
    pub unsafe fn download(
        &mut self,
        buffer: BufferId,
        runs: Vec<Range<u64>>,
        host: u64,
    ) -> Result<()> {
        let (buffer, is_settled) =
            match self.current.as_mut().filter(|current| current.concerns(buffer)) {
                Some(current) => current.look_at(&mut self.cx, buffer)?,
                None => (self.cx.buffers.actual(buffer), false),
            };
        // SAFETY: as the caller promises.
        unsafe {
            self.cx
                .engine
                .transfer(Command::Download { buffer, runs, is_settled }, HostCopy(host as *mut u8))
        }
        .map(drop)
    }

    fn interrupt(&mut self) -> Result<()> {
        self.current.as_mut().map_or(Ok(()), |current| current.interrupt(&mut self.cx))
    }

    /// A table may have moved to a spare since the host filled it, so it is looked up anew.
    pub fn shape(&mut self, launch: crate::command::Launch) -> Shaped {
        let buffers = &self.cx.buffers;
        self.cx.engine.shape(launch, |buffer| buffers.actual(buffer))
    }

    /// Returns the words of its reductions.
    pub fn launch(&mut self, shaped: Shaped) -> Result<Vec<u64>> {
        self.launches += 1;
        if self.cx.engine.options.opt < 2 {
            return self.cx.run_alone(shaped);
        }
        if !self.current.as_ref().is_some_and(|current| current.expects(&shaped)) {
            self.interrupt()?;
            self.earlier.extend(self.current.take());
            // A loop that has just been seen to repeat goes before one that merely has this launch.
            let period = self.finder.period().filter(|period| {
                period::alike(&period[0], &shaped)
                    && !self.earlier.iter().any(|earlier| earlier.gives_way() && earlier.is(period))
            });
            let resumed = self.earlier.iter_mut().rposition(|earlier| {
                !earlier.gives_way()
                    && period.as_ref().is_none_or(|period| earlier.is(period))
                    && earlier.resumes_with(&shaped)
            });
            self.current =
                resumed.map(|at| self.earlier.remove(at)).or_else(|| period.map(TimeLoop::new));
            self.earlier.drain(..self.earlier.len().saturating_sub(MAX_LOOPS));
        }
        self.finder.see(shaped.clone());
        match &mut self.current {
            Some(current) => current.launch(&mut self.cx, shaped),
            None => self.cx.run_alone(shaped),
        }
    }

    /// Returns once all that the host has issued is done.
    pub fn finish(&mut self) -> Result<()> {
        self.current.as_mut().map_or(Ok(()), |current| current.before_clock(&mut self.cx))?;
        self.cx.engine.issue(Command::Finish).map(drop)
    }

    /// Called now and then. Returns whether work is waiting.
    pub fn tend(&mut self) -> Result<bool> {
        if self.seen.0 != self.launches {
            self.seen = (self.launches, Instant::now());
        }
        let is_deferring = self.current.as_ref().is_some_and(TimeLoop::is_deferring);
        let waiting = is_deferring || self.cx.engine.is_behind();
        if waiting && self.seen.1.elapsed() >= QUIET {
            self.cx.engine.enter()?;
            if is_deferring {
                self.interrupt()?;
            }
            self.cx.engine.catch_up()?;
        }
        Ok(waiting)
    }

    /// Launches that are still waiting run, since one of them may yet fail.
    pub fn stop(&mut self) -> Result<()> {
        if self.current.as_ref().is_some_and(TimeLoop::is_deferring) {
            self.interrupt()?;
        }
        self.cx.engine.issue(Command::Stop).map(drop)
    }
}
