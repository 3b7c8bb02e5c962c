//! The host's buffers, and the memory that holds each for now.
//!
//! A pass writes to spare buffers. Once the host has issued all its launches, the spares take the
//! place of the buffers that they were made from.

use anyhow::Result;
use halocline_plan::BufferId;
use rustc_hash::FxHashMap;

use crate::command::{Command, Origin};
use crate::engine::Engine;

struct Entry {
    bytes: u64,
    origin: Origin,
    /// The buffer that the engines know it by.
    actual: BufferId,
}

#[derive(Default)]
pub struct Buffers {
    entries: FxHashMap<BufferId, Entry>,
    /// Each with the host's buffer that it was last used for.
    spares: Vec<(BufferId, BufferId)>,
    has_spares: bool,
    count: u64,
}

impl Buffers {
    fn allocate(
        &mut self,
        engine: &mut Engine,
        bytes: u64,
        origin: Origin,
        like: Option<BufferId>,
    ) -> Result<BufferId> {
        self.count += 1;
        let buffer = BufferId(self.count);
        engine.issue(Command::Create { buffer, bytes, origin, like })?;
        Ok(buffer)
    }

    pub fn create(&mut self, engine: &mut Engine, bytes: u64, origin: Origin) -> Result<BufferId> {
        let actual = self.allocate(engine, bytes, origin.clone(), None)?;
        self.entries.insert(actual, Entry { bytes, origin, actual });
        Ok(actual)
    }

    pub fn free(&mut self, engine: &mut Engine, buffer: BufferId) -> Result<()> {
        let spares = self.spares.extract_if(.., |spare| spare.1 == buffer).map(|spare| spare.0);
        let own = self.entries.remove(&buffer).map(|entry| entry.actual);
        spares.chain(own).try_for_each(|actual| engine.issue(Command::Free(actual)).map(drop))
    }

    /// Whether any has been made, be it in use or idle.
    pub fn has_spares(&self) -> bool {
        self.has_spares
    }

    pub fn free_spares(&mut self, engine: &mut Engine) -> Result<()> {
        self.has_spares = false;
        self.spares.drain(..).try_for_each(|spare| engine.issue(Command::Free(spare.0)).map(drop))
    }

    pub fn actual(&self, buffer: BufferId) -> BufferId {
        self.entries[&buffer].actual
    }

    pub fn bytes(&self, buffer: BufferId) -> u64 {
        self.entries[&buffer].bytes
    }

    /// A spare for each of these, or `None` if the device has no room for them.
    pub fn take_spares(
        &mut self,
        engine: &mut Engine,
        buffers: &[BufferId],
        peers: &[BufferId],
    ) -> Result<Option<Vec<BufferId>>> {
        let mut taken: Vec<(BufferId, BufferId)> = Vec::new();
        for &buffer in buffers {
            let Entry { bytes, origin, actual } = &self.entries[&buffer];
            // Buffers that take turns in a loop are laid out alike, and can share their spares.
            let suits = |spare: &(BufferId, BufferId)| {
                peers.contains(&spare.1) && self.entries[&spare.1].bytes == *bytes
            };
            // Its own comes first. A pass that always took a peer's would leave it with its own
            // array, and a pass without that array would make a new one each time.
            let own = self.spares.iter().rposition(|spare| spare.1 == buffer);
            let spare = match own.or_else(|| self.spares.iter().rposition(suits)) {
                Some(at) => self.spares.remove(at).0,
                None if engine.has_room_for(*bytes)? => {
                    self.has_spares = true;
                    self.allocate(engine, *bytes, origin.clone(), Some(*actual))?
                }
                None => {
                    self.spares.extend(taken);
                    return Ok(None);
                }
            };
            taken.push((spare, buffer));
        }
        Ok(Some(taken.into_iter().map(|spare| spare.0).collect()))
    }

    pub fn give_back(&mut self, spare: BufferId, buffer: BufferId) {
        self.spares.push((spare, buffer));
    }

    /// Makes `spare` the buffer, and returns the memory that it had.
    pub fn exchange(&mut self, buffer: BufferId, spare: BufferId) -> BufferId {
        let entry =
            self.entries.get_mut(&buffer).expect("a buffer outlives the passes that fill it");
        std::mem::replace(&mut entry.actual, spare)
    }

    /// Makes `spare` the buffer, and the buffer a spare.
    pub fn replace(&mut self, buffer: BufferId, spare: BufferId) {
        let old = self.exchange(buffer, spare);
        self.give_back(old, buffer);
    }
}
