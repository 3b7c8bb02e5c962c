//! The way from the host's operations to the engines' commands.

use std::ops::Range;

use anyhow::Result;
use halocline_plan::BufferId;

use crate::command::{Command, Origin};
use crate::config::Switches;
use crate::engine::{Engine, HostCopy, Shaped};

pub struct Queue {
    pub engine: Engine,
    buffers: u32,
}

impl Queue {
    pub fn new(engine: Engine, _: &Switches) -> Queue {
        Queue { engine, buffers: 0 }
    }

    pub fn create(&mut self, bytes: u64, origin: Origin) -> Result<BufferId> {
        self.buffers += 1;
        let buffer = BufferId(self.buffers);
        self.engine.issue(Command::Create { buffer, bytes, origin })?;
        Ok(buffer)
    }

    pub fn free(&mut self, buffer: BufferId) -> Result<()> {
        self.engine.issue(Command::Free(buffer)).map(drop)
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
        // SAFETY: as the caller promises.
        unsafe {
            self.engine.transfer(Command::Upload { buffer, runs, table }, HostCopy(host as *mut u8))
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
        // SAFETY: as the caller promises.
        unsafe {
            self.engine.transfer(Command::Download { buffer, runs }, HostCopy(host as *mut u8))
        }
        .map(drop)
    }

    /// Returns the words of its reductions.
    pub fn launch(&mut self, shaped: Shaped) -> Result<Vec<u64>> {
        self.engine.issue_launch(&shaped)?;
        if shaped.shape.slots.is_empty() {
            Ok(Vec::new())
        } else {
            self.engine.issue(Command::Collect)
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        self.engine.issue(Command::Finish).map(drop)
    }

    /// Returns whether work is waiting.
    pub fn tend(&mut self) -> Result<bool> {
        Ok(false)
    }

    pub fn stop(&mut self) -> Result<()> {
        self.engine.issue(Command::Stop).map(drop)
    }
}
