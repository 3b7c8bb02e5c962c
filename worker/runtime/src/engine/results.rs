//! The words in which kernels leave their reductions, on their way to rank 0.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use halocline_codegen::reduce::{Slot, words_of};

use super::memory::permanent;
use crate::comm::Comm;
use crate::device::delivery::{self, MOST_SLIPS, MOST_WORDS};
use crate::device::{Device, Staging, Stream};

/// The batches whose results may be on their way at once.
const AREAS: usize = 32;
/// After this long without results, the device is asked whether it has failed.
const PATIENCE: Duration = Duration::from_millis(10);

struct Pending {
    ticket: u64,
    /// Among the words that are delivered under that ticket.
    first_word: usize,
    slots: Vec<Slot>,
    ends_batch: bool,
}

pub struct Results {
    /// The launches of a batch have their words side by side, and its delivery zeroes them again.
    on_device: u64,
    undelivered: usize,
    on_host: Staging,
    tickets: u64,
    pending: VecDeque<Pending>,
    /// On rank 0, the launches before those, whose results the other ranks have sent unasked; and
    /// before them again, results that have been received.
    sent: VecDeque<Pending>,
    arrived: VecDeque<Vec<u64>>,
    /// The time that this rank has waited for the others' results.
    pub waited: Cell<Duration>,
}

fn area_of(ticket: u64) -> usize {
    ticket as usize % AREAS
}

impl Results {
    pub fn new(device: &dyn Device) -> Result<Results> {
        let mut on_host = Staging::new();
        on_host.reserve(device, 8 * AREAS * MOST_SLIPS)?;
        // SAFETY: nothing else uses the new memory.
        unsafe { &mut *on_host.part(0..8 * AREAS * MOST_SLIPS) }.fill(0);
        Ok(Results {
            on_device: permanent(device, 8 * MOST_WORDS as u64)?,
            undelivered: 0,
            on_host,
            tickets: 0,
            pending: VecDeque::new(),
            sent: VecDeque::new(),
            arrived: VecDeque::new(),
            waited: Cell::default(),
        })
    }

    /// The address for the next launch.
    pub fn begin(&mut self, device: &dyn Device, slots: &[Slot]) -> Result<u64> {
        ensure!(words_of(slots) < MOST_WORDS, "one loop has too many floating sums");
        if self.undelivered + words_of(slots) >= MOST_WORDS {
            self.deliver(device)?;
        }
        Ok(self.on_device + 8 * self.undelivered as u64)
    }

    fn area(&self, ticket: u64) -> &[AtomicU64] {
        let start = 8 * MOST_SLIPS * area_of(ticket);
        let bytes = self.on_host.part(start..start + 8 * MOST_SLIPS);
        // SAFETY: the staging is aligned, and holds nothing else.
        unsafe { std::slice::from_raw_parts(bytes.cast(), MOST_SLIPS) }
    }

    pub fn end(&mut self, device: &dyn Device, slots: &[Slot], ends_batch: bool) -> Result<()> {
        if !slots.is_empty() {
            if self.undelivered == 0 {
                self.take_ticket()?;
            }
            let (ticket, first_word) = (self.tickets, self.undelivered);
            self.pending.push_back(Pending { ticket, first_word, slots: slots.into(), ends_batch });
            self.undelivered += words_of(slots);
        }
        if ends_batch { self.deliver(device) } else { Ok(()) }
    }

    /// An area is free once its launches have been collected or discarded.
    fn take_ticket(&mut self) -> Result<()> {
        let is_free = |ticket: &u64| {
            let mut outstanding = self.pending.iter().chain(&self.sent);
            outstanding.all(|pending| area_of(pending.ticket) != area_of(*ticket))
        };
        let ticket = (self.tickets + 1..).take(AREAS).find(is_free);
        self.tickets = ticket.context("too many results are outstanding")?;
        Ok(())
    }

    fn deliver(&mut self, device: &dyn Device) -> Result<()> {
        let ticket = self.tickets;
        match std::mem::take(&mut self.undelivered) {
            0 => Ok(()),
            // SAFETY: the staging never grows, so it lives as long as the device.
            words => unsafe { device.deliver(self.on_device, self.area(ticket), words, ticket) },
        }
    }

    pub fn discard_newest(&mut self, device: &dyn Device, comm: &Comm) -> Result<()> {
        if self.pending.pop_back().is_none() {
            self.receive_sent(device, comm)?;
            self.arrived.pop_back();
        }
        Ok(())
    }

    /// Once a batch has started, the one before it is all but done. Sending its results unasked
    /// leaves a time loop with one command for each batch. Rank 0 waits for them only when it must.
    pub fn send_earlier(&mut self, device: &dyn Device, comm: &Comm) -> Result<()> {
        while comm.ranks > 1 && self.pending.iter().filter(|pending| pending.ends_batch).count() > 1
        {
            if comm.rank == 0 {
                self.sent.extend(self.pending.pop_front());
            } else {
                self.collect(device, comm)?;
            }
        }
        Ok(())
    }

    /// This must come before rank 0 gathers anything else.
    pub fn receive_sent(&mut self, device: &dyn Device, comm: &Comm) -> Result<()> {
        while let Some(oldest) = self.sent.pop_front() {
            self.arrived.push_back(self.gather(oldest, device, comm)?);
        }
        Ok(())
    }

    /// The oldest launch's words, if no command is needed for them.
    pub fn take_sent(&mut self, device: &dyn Device, comm: &Comm) -> Result<Option<Vec<u64>>> {
        match self.arrived.pop_front() {
            Some(words) => Ok(Some(words)),
            None => {
                self.sent.pop_front().map(|oldest| self.gather(oldest, device, comm)).transpose()
            }
        }
    }

    /// The oldest launch's words, merged over all ranks.
    pub fn collect(&mut self, device: &dyn Device, comm: &Comm) -> Result<Vec<u64>> {
        let oldest = self.pending.pop_front().context("no results are outstanding")?;
        self.gather(oldest, device, comm)
    }

    fn gather(
        &self,
        Pending { ticket, first_word, slots, .. }: Pending,
        device: &dyn Device,
        comm: &Comm,
    ) -> Result<Vec<u64>> {
        let (places, mut asked) = (first_word..first_word + words_of(&slots), Instant::now());
        let words = loop {
            if let Some(words) = delivery::read(self.area(ticket), ticket, places.clone()) {
                break words;
            }
            if asked.elapsed() > PATIENCE {
                device.mark(Stream::Main)?.has_passed()?;
                asked = Instant::now();
                std::thread::yield_now();
            }
        };
        let began = (comm.ranks > 1).then(Instant::now);
        let merged =
            comm.gather(words, |into, from| slots.iter().for_each(|slot| slot.merge(into, &from)));
        self.waited.set(self.waited.get() + began.map_or(Duration::ZERO, |it| it.elapsed()));
        merged
    }
}
