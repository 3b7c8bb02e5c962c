//! The words in which kernels leave their reductions, on their way to rank 0.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use halocline_codegen::reduce::{Slot, words_of};

use super::memory::{Staging, permanent};
use crate::comm::Comm;
use crate::device::{Device, Mark, Stream};

/// The launches whose results may be on their way at once.
const AREAS: usize = 8;
const AREA_BYTES: usize = 64 << 10;

struct Pending {
    area: usize,
    slots: Vec<Slot>,
    /// `None` if this rank only repeated another's work.
    copied: Option<Mark>,
}

pub struct Results {
    /// Zero wherever no launch is using it.
    on_device: u64,
    on_host: Staging,
    next: usize,
    pending: VecDeque<Pending>,
}

impl Results {
    pub fn new(device: &dyn Device) -> Result<Results> {
        let on_device = permanent(device, (AREAS * AREA_BYTES) as u64)?;
        let mut on_host = Staging::new();
        on_host.reserve(device, AREAS * AREA_BYTES)?;
        Ok(Results { on_device, on_host, next: 0, pending: VecDeque::new() })
    }

    /// The address for the next launch.
    pub fn begin(&self, slots: &[Slot]) -> Result<u64> {
        ensure!(8 * words_of(slots) <= AREA_BYTES, "one loop has too many floating sums");
        ensure!(self.pending.len() < AREAS, "too many results are outstanding");
        Ok(self.on_device + (self.next * AREA_BYTES) as u64)
    }

    pub fn end(&mut self, device: &dyn Device, slots: &[Slot], counts: bool) -> Result<()> {
        if slots.is_empty() {
            return Ok(());
        }
        let (area, bytes) = (self.next, 8 * words_of(slots));
        let address = self.on_device + (area * AREA_BYTES) as u64;
        // SAFETY: the staging never grows, so it lives as long as the device.
        unsafe {
            device.copy_out(
                Stream::Main,
                self.on_host.part(area * AREA_BYTES..area * AREA_BYTES + bytes),
                address,
            )
        }?;
        let copied = counts.then(|| device.mark(Stream::Main)).transpose()?;
        device.clear(address..address + bytes as u64)?;
        self.pending.push_back(Pending { area, slots: slots.to_vec(), copied });
        self.next = (area + 1) % AREAS;
        Ok(())
    }

    pub fn discard_newest(&mut self) {
        if let Some(newest) = self.pending.pop_back() {
            self.next = newest.area;
        }
    }

    /// The oldest launch's words, merged over all ranks.
    pub fn collect(&mut self, comm: &Comm) -> Result<Vec<u64>> {
        let Pending { area, slots, copied } =
            self.pending.pop_front().context("no results are outstanding")?;
        let mut words = vec![0; words_of(&slots)];
        if let Some(copied) = copied {
            copied.wait()?;
            // SAFETY: the copy has ended, and the area is not used again before its turn.
            let bytes = unsafe {
                &*self.on_host.part(area * AREA_BYTES..area * AREA_BYTES + 8 * words.len())
            };
            words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
        }
        comm.gather(words, |into, from| slots.iter().for_each(|slot| slot.merge(into, &from)))
    }
}
