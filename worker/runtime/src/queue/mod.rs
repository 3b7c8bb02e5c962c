//! The way from the host's operations to the engines' commands.
//!
//! Real programs hide their steps from a compiler, so they are found here, as a tracing JIT would.
//! Launches wait until the host needs what they make, and [`groups`] then runs them a few to a
//! kernel. A short loop that gains more from several time steps in each pass goes to [`tiling`].

mod buffers;
mod groups;
mod tiling;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use halocline_codegen::fuse::Fused;
use halocline_ir::Span;
use halocline_plan::BufferId;
use rustc_hash::FxHashMap;

use crate::command::{Command, Origin, PassDefinition, Routine};
use crate::config::Switches;
use crate::engine::{Engine, HostCopy, Shape, Shaped};
use crate::profile::reasons::{self, Reason};
use groups::{Event, Groups};
use tiling::Tiling;

/// A host that has been quiet for this long is busy with work of its own, so the device should
/// get on with what waits.
const QUIET: Duration = Duration::from_millis(20);
/// So should it if the host is slow to issue enough launches for a run of their own.
const SLOW: Duration = Duration::from_millis(100);

/// A program with its own MPI fetches a halo, sends it, and stores the one that it gets. Launches
/// between the two copies are meant to run while the messages travel, so this many do not wait.
const BESIDE_MESSAGES: u8 = 4;

/// What both ways of fusing work with.
struct Context {
    engine: Engine,
    switches: Switches,
    buffers: buffers::Buffers,
}

impl Context {
    /// Runs a launch now, unfused. Returns the words of its reductions.
    fn run_alone(&mut self, shaped: &Arc<Shaped>, why: Reason) -> Result<Vec<u64>> {
        self.engine.profile.ledger().into_iter().for_each(|it| it.ran_alone(&shaped.shape, why));
        let mut actual = shaped.clone();
        if shaped.launch.buffers.iter().any(|&buffer| self.buffers.actual(buffer) != buffer) {
            let buffers = &mut Arc::make_mut(&mut actual).launch.buffers;
            buffers.iter_mut().for_each(|buffer| *buffer = self.buffers.actual(*buffer));
        }
        self.engine.issue_launch(actual)?;
        if shaped.shape.slots.is_empty() { Ok(Vec::new()) } else { self.engine.collect() }
    }

    /// Tells the engines of the code for these launches. Returns its number with them.
    fn define<'a>(
        &mut self,
        fused: &Arc<Fused>,
        shapes: impl Iterator<Item = &'a Shape>,
        steps: u32,
        at: &Span,
    ) -> Result<usize> {
        let (id, bytes) =
            (self.engine.passes_defined(), shapes.map(|it| it.cells * it.bytes_per_cell));
        let definition = PassDefinition {
            fused: Fused::clone(fused),
            bytes: bytes.sum(),
            steps,
            at: at.clone(),
        };
        self.engine.issue(Command::Define(definition.into())).map(|_| id)
    }
}

/// Launches wait in `groups` or in `tiling`, and never in both at once.
pub struct Queue {
    cx: Context,
    groups: Groups,
    tiling: Tiling,
    /// Buffers that the host has freed, but that waiting launches still name.
    freed: Vec<BufferId>,
    /// Small tables that nothing on the device has needed since the host changed them.
    unsent: FxHashMap<BufferId, Vec<u8>>,
    /// So many of the next launches are started at once.
    beside_messages: u8,
    /// Launches so far, and their number and the time when `tend` last saw it change.
    launches: u64,
    seen: (u64, Instant),
}

impl Queue {
    pub fn new(engine: Engine, switches: &Switches) -> Queue {
        let cx = Context { engine, switches: switches.clone(), buffers: Default::default() };
        Queue {
            groups: Groups::new(&cx),
            cx,
            tiling: Tiling::new(),
            freed: Vec::new(),
            unsent: FxHashMap::default(),
            beside_messages: 0,
            launches: 0,
            seen: (0, Instant::now()),
        }
    }

    pub fn engine(&mut self) -> &mut Engine {
        &mut self.cx.engine
    }

    /// Runs the groups that an event makes due.
    fn tell(&mut self, event: Event<Arc<Shaped>>) -> Result<()> {
        self.groups.before(&mut self.cx, event, &self.freed)?;
        self.release_freed()
    }

    fn release_freed(&mut self) -> Result<()> {
        if self.freed.is_empty() {
            return Ok(());
        }
        let is_unused = |it: &mut BufferId| !self.groups.names(*it) && !self.tiling.names(*it);
        let mut unused = self.freed.extract_if(.., is_unused);
        unused.try_for_each(|buffer| self.cx.buffers.free(&mut self.cx.engine, buffer))
    }

    /// Brings every buffer up to date.
    fn settle(&mut self) -> Result<()> {
        self.tell(Event::Drain)?;
        self.groups.settle(&mut self.cx)?;
        self.tiling.interrupt(&mut self.cx)?;
        self.release_freed()
    }

    pub fn create(&mut self, bytes: u64, origin: Origin) -> Result<BufferId> {
        // Speed must not cost the program memory that it needs.
        if !self.freed.is_empty() {
            self.tell(Event::Drain)?;
        }
        let holds_more = !self.freed.is_empty() || self.cx.buffers.has_spares();
        if holds_more && !self.cx.engine.has_room_for(bytes)? {
            self.settle()?;
            self.cx.buffers.free_spares(&mut self.cx.engine)?;
        }
        let began = Instant::now();
        let buffer = self.cx.buffers.create(&mut self.cx.engine, bytes, origin.clone())?;
        let ledger = self.cx.engine.profile.ledger();
        ledger.into_iter().for_each(|it| it.add_overhead((&origin.name, &origin.at), began));
        Ok(buffer)
    }

    pub fn free(&mut self, buffer: BufferId) -> Result<()> {
        self.unsent.remove(&buffer);
        self.tiling.forget(&mut self.cx, buffer)?;
        self.groups.forget(buffer);
        self.freed.push(buffer);
        self.release_freed()
    }

    /// Gives a table all its contents, which go to the device only once something there needs them.
    /// A total that the host clears, adds to and reads at every step so never travels.
    pub fn upload_when_needed(&mut self, buffer: BufferId, contents: &[u8]) {
        contents.clone_into(self.unsent.entry(buffer).or_default());
    }

    fn send(&mut self, buffers: &[BufferId]) -> Result<()> {
        for buffer in buffers {
            let Some(contents) = self.unsent.remove(buffer) else { continue };
            let (all, copying) = (0..contents.len() as u64, self.cx.engine.profile.copying.take());
            // SAFETY: the contents are as long as the run.
            unsafe { self.upload(*buffer, vec![all], true, contents.as_ptr() as u64) }?;
            self.cx.engine.profile.copying = copying;
        }
        Ok(())
    }

    /// Makes ready for a copy to a buffer. Returns the one that the engines know it by.
    pub fn before_writing(&mut self, buffer: BufferId) -> Result<BufferId> {
        self.send(&[buffer])?;
        self.beside_messages = 0;
        self.tell(Event::Write(buffer))?;
        self.tiling.before_write(&mut self.cx, buffer)?;
        Ok(self.cx.buffers.actual(buffer))
    }

    /// The same for a copy from it. Also says whether the work on its contents is over.
    pub fn before_reading(&mut self, buffer: BufferId) -> Result<(BufferId, bool)> {
        self.send(&[buffer])?;
        self.tell(Event::Read(buffer))?;
        self.tiling.before_read(&mut self.cx, buffer)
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
        let command = Command::Upload { buffer: self.before_writing(buffer)?, runs, table };
        // SAFETY: as the caller promises.
        unsafe { self.cx.engine.transfer(command, HostCopy(host as *mut u8)) }.map(drop)
    }

    /// # Safety
    /// The runs, counted from the address `host`, must be writable.
    pub unsafe fn download(
        &mut self,
        buffer: BufferId,
        runs: Vec<Range<u64>>,
        host: u64,
    ) -> Result<()> {
        let (buffer, is_settled) = self.before_reading(buffer)?;
        self.beside_messages =
            if self.cx.engine.has_peers_of_its_own() { BESIDE_MESSAGES } else { 0 };
        let command = Command::Download { buffer, runs, is_settled };
        // SAFETY: as the caller promises.
        unsafe { self.cx.engine.transfer(command, HostCopy(host as *mut u8)) }.map(drop)
    }

    /// To the launches that wait, a library's routine is a copy from or to each of its arrays.
    pub fn call_routine(&mut self, mut routine: Routine) -> Result<()> {
        for (operand, place) in routine.call.operands().iter().zip(&routine.places) {
            let Some(buffer) = place.as_ref().map(|it| it.buffer) else { continue };
            self.send(&[buffer])?;
            self.tell(if operand.is_written { Event::Write(buffer) } else { Event::Read(buffer) })?;
            self.tiling.before_write(&mut self.cx, buffer)?;
        }
        for place in routine.places.iter_mut().flatten() {
            place.buffer = self.cx.buffers.actual(place.buffer);
        }
        self.cx.engine.issue(Command::Routine(routine.into())).map(drop)
    }

    /// A table may have moved to a spare since the host filled it, so it is looked up anew.
    pub fn shape(&mut self, launch: crate::command::Launch) -> Result<Shaped> {
        self.send(&launch.buffers)?;
        let buffers = &self.cx.buffers;
        Ok(self.cx.engine.shape(launch, |buffer| buffers.actual(buffer)))
    }

    /// Returns the words of its reductions.
    pub fn launch(&mut self, shaped: &Arc<Shaped>) -> Result<Vec<u64>> {
        self.send(&shaped.launch.buffers)?;
        self.launches += 1;
        self.cx.engine.profile.ledger().into_iter().for_each(|it| it.issued(&shaped.shape));
        if self.cx.engine.options.opt < 2 {
            return self.cx.run_alone(shaped, reasons::LEVEL.into());
        } else if self.cx.engine.jit().is_none() {
            return self.cx.run_alone(shaped, reasons::NO_COMPILER.into());
        }
        shaped.shape.count_launch();
        if self.cx.engine.options.opt >= 3 {
            let repeats = self.tiling.see(&mut self.cx, shaped, self.groups.in_a_row())?;
            for earlier in self.groups.take_back(repeats) {
                self.route(earlier)?;
            }
        }
        let words = self.route(shaped.clone())?;
        if self.beside_messages > 0 {
            self.beside_messages -= 1;
            self.start()?;
        }
        Ok(words)
    }

    fn route(&mut self, shaped: Arc<Shaped>) -> Result<Vec<u64>> {
        if self.tiling.accepts(&mut self.cx, &shaped) {
            self.tell(Event::Drain)?;
            self.groups.settle(&mut self.cx)?;
            return self.tiling.launch(&mut self.cx, shaped);
        }
        let words = self.groups.launch(&mut self.cx, shaped, &self.freed)?;
        self.release_freed()?;
        self.tiling.passed_by(&words);
        Ok(words)
    }

    /// Starts the launches that wait for a group.
    pub fn start(&mut self) -> Result<()> {
        self.tell(Event::Drain)
    }

    /// Returns once all that the host has issued is done.
    pub fn finish(&mut self) -> Result<()> {
        self.start()?;
        self.tiling.before_clock(&mut self.cx)?;
        self.cx.engine.issue(Command::Finish).map(drop)
    }

    /// Called now and then. Returns whether work is waiting.
    pub fn tend(&mut self) -> Result<bool> {
        if self.seen.0 != self.launches {
            self.seen = (self.launches, Instant::now());
        }
        let waited = self.groups.waited();
        let is_waiting =
            waited.is_some() || self.tiling.is_deferring() || self.cx.engine.is_behind();
        if is_waiting && (self.seen.1.elapsed() >= QUIET || waited >= Some(SLOW)) {
            self.cx.engine.enter()?;
            self.run_what_waits()?;
            self.cx.engine.catch_up()?;
        }
        Ok(is_waiting)
    }

    fn run_what_waits(&mut self) -> Result<()> {
        self.start()?;
        if self.tiling.is_deferring() { self.tiling.interrupt(&mut self.cx) } else { Ok(()) }
    }

    /// Launches that are still waiting run, since one of them may yet fail.
    pub fn stop(&mut self) -> Result<()> {
        self.run_what_waits()?;
        self.cx.engine.issue(Command::Stop).map(drop)
    }
}
