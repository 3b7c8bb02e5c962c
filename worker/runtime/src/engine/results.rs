//! The words in which kernels leave their reductions, on their way to rank 0.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use halocline_codegen::reduce::{Slot, words_of};

use super::memory::permanent;
use crate::comm::Comm;
use crate::device::{Device, Staging, Stream};

/// The launches whose results may be on their way at once.
const AREAS: usize = 32;
/// On the host, the first word is the ticket of the launch whose results follow.
const AREA_WORDS: usize = 8 << 10;
/// After this long without results, the device is asked whether it has failed.
const PATIENCE: Duration = Duration::from_millis(10);

struct Pending {
    ticket: u64,
    slots: Vec<Slot>,
    ends_batch: bool,
}

pub struct Results {
    /// Launches run in order, and each leaves these words zero again.
    on_device: u64,
    on_host: Staging,
    tickets: u64,
    pending: VecDeque<Pending>,
    /// On rank 0, those of earlier launches, which came before they were asked for.
    arrived: VecDeque<Vec<u64>>,
}

impl Results {
    pub fn new(device: &dyn Device) -> Result<Results> {
        let mut on_host = Staging::new();
        on_host.reserve(device, 8 * AREAS * AREA_WORDS)?;
        // SAFETY: nothing else uses the new memory.
        unsafe { &mut *on_host.part(0..8 * AREAS * AREA_WORDS) }.fill(0);
        Ok(Results {
            on_device: permanent(device, 8 * AREA_WORDS as u64)?,
            on_host,
            tickets: 0,
            pending: VecDeque::new(),
            arrived: VecDeque::new(),
        })
    }

    /// The address for the next launch.
    pub fn begin(&self, slots: &[Slot]) -> Result<u64> {
        ensure!(words_of(slots) < AREA_WORDS, "one loop has too many floating sums");
        Ok(self.on_device)
    }

    fn area(&self, ticket: u64) -> *mut u64 {
        let start = 8 * AREA_WORDS * (ticket as usize % AREAS);
        self.on_host.part(start..start + 8 * AREA_WORDS).cast()
    }

    pub fn end(&mut self, device: &dyn Device, slots: &[Slot], ends_batch: bool) -> Result<()> {
        if slots.is_empty() {
            return Ok(());
        }
        // An area is free once its launch has been collected or discarded.
        self.tickets += 1;
        while self
            .pending
            .iter()
            .any(|pending| pending.ticket as usize % AREAS == self.tickets as usize % AREAS)
        {
            ensure!(self.pending.len() < AREAS, "too many results are outstanding");
            self.tickets += 1;
        }
        // SAFETY: the staging never grows, so it lives as long as the device.
        unsafe {
            device.deliver(
                self.on_device,
                self.area(self.tickets).add(1),
                words_of(slots),
                self.tickets,
            )
        }?;
        self.pending.push_back(Pending { ticket: self.tickets, slots: slots.to_vec(), ends_batch });
        Ok(())
    }

    pub fn discard_newest(&mut self) {
        if self.pending.pop_back().is_none() {
            self.arrived.pop_back();
        }
    }

    /// Once a batch has started, the one before it is all but done. Collecting that unasked leaves
    /// a time loop with no commands but its passes.
    pub fn collect_earlier(&mut self, device: &dyn Device, comm: &Comm) -> Result<()> {
        while comm.ranks > 1 && self.pending.iter().filter(|pending| pending.ends_batch).count() > 1
        {
            let words = self.collect(device, comm)?;
            self.arrived.extend((comm.rank == 0).then_some(words));
        }
        Ok(())
    }

    pub fn take_arrived(&mut self) -> Option<Vec<u64>> {
        self.arrived.pop_front()
    }

    /// The oldest launch's words, merged over all ranks.
    pub fn collect(&mut self, device: &dyn Device, comm: &Comm) -> Result<Vec<u64>> {
        let Pending { ticket, slots, .. } =
            self.pending.pop_front().context("no results are outstanding")?;
        // SAFETY: the word is aligned, and only the device writes it.
        let delivered = unsafe { AtomicU64::from_ptr(self.area(ticket)) };
        let mut asked = Instant::now();
        while delivered.load(Ordering::Acquire) != ticket {
            if asked.elapsed() > PATIENCE {
                device.mark(Stream::Main)?.has_passed()?;
                asked = Instant::now();
                std::thread::yield_now();
            }
        }
        // SAFETY: the words came before the ticket, and the area is not used again yet.
        let words =
            unsafe { std::slice::from_raw_parts(self.area(ticket).add(1), words_of(&slots)) };
        comm.gather(words.to_vec(), |into, from| {
            slots.iter().for_each(|slot| slot.merge(into, &from))
        })
    }
}
