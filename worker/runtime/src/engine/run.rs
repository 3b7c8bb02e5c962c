//! Carries out a plan: the interior at once, the halos meanwhile, and then the rim.

use std::ops::Range;

use anyhow::Result;
use halocline_codegen::reduce::Slot;
use halocline_ir::Span;
use halocline_plan::Plan;

use super::Engine;
use super::exchange::Exchange;
use crate::device::{Call, Code, Device, Stream};

use crate::profile::{Lane, Timing, Trial};

/// More than this is a change of layout and no halo, and would pin too much memory.
const MAX_HALO_BYTES: u64 = 256 << 20;

pub struct Job<'a> {
    pub plan: &'a Plan,
    pub code: &'a Code,
    /// The call for some indices along the plan's axis, given the address of the results.
    pub call: &'a dyn Fn(&dyn Device, &Range<i64>, u64) -> Result<Call>,
    pub slots: &'a [Slot],
    /// This rank's cell updates, and the bytes that they move at the least, launch by launch.
    pub cells: u64,
    pub bytes: u64,
    /// Its row in the profile.
    pub row: usize,
    pub level: u8,
    pub at: &'static Span,
    pub trial: Option<Trial>,
}

impl Engine {
    pub(super) fn run(&mut self, job: Job) -> Result<()> {
        let Job { plan, code, .. } = job;
        for (buffer, bytes) in &plan.holds {
            self.memory.hold(&*self.device, *buffer, bytes)?;
        }
        let overlapped = !plan.transfers.is_empty() && plan.most_bytes <= MAX_HALO_BYTES;
        if !overlapped {
            self.move_slabs(&plan.transfers)?;
        }
        let sent = plan.transfers.iter().filter(|transfer| transfer.from == self.comm.rank);
        self.profile.rank.halo_bytes_sent +=
            sent.map(|transfer| transfer.bytes.end - transfer.bytes.start).sum::<u64>();

        let device = &*self.device;
        let results = self.results.begin(job.slots)?;
        let timed =
            self.profile.count(job.row, job.level, job.cells, job.bytes) || job.trial.is_some();
        let mut spans = Vec::new();
        // Made before anything starts, since the first call for some rows may wait for the device.
        let parts = match overlapped {
            true => [
                plan.interior.clone(),
                plan.part.start..plan.interior.start,
                plan.interior.end..plan.part.end,
            ],
            false => [plan.part.clone(), 0..0, 0..0],
        };
        let [interior, before, after] = parts.map(|indices| {
            (!indices.is_empty() && job.cells > 0)
                .then(|| (job.call)(device, &indices, results))
                .transpose()
        });
        let launch = |stream, call: Option<Call>, meanwhile: &mut dyn FnMut()| {
            let _running = crate::crash::in_kernel(job.at);
            call.map_or(Ok(()), |call| device.launch(stream, code, &call, meanwhile))
        };
        if overlapped {
            let mut exchange = Exchange::new(
                device,
                &self.comm,
                &self.memory,
                &mut self.halo_staging,
                &plan.transfers,
            )?;
            let start = device.mark(Stream::Main)?;
            device.follow(Stream::Rim, &start)?;
            launch(Stream::Main, interior?, &mut || exchange.advance())?;
            let interior_done = timed.then(|| device.mark(Stream::Main)).transpose()?;
            let arrived = exchange.finish()?;
            let rim_start = timed.then(|| device.mark(Stream::Rim)).transpose()?;
            launch(Stream::Rim, before?, &mut || {})?;
            launch(Stream::Rim, after?, &mut || {})?;
            let rim_done = device.mark(Stream::Rim)?;
            device.follow(Stream::Main, &rim_done)?;
            if let Some((interior_done, rim_start)) = interior_done.zip(rim_start) {
                spans.push((Lane::Interior, start.clone(), interior_done));
                spans.push((Lane::Halo, start, arrived));
                spans.push((Lane::Rim, rim_start, rim_done));
            }
        } else {
            let start = timed.then(|| device.mark(Stream::Main)).transpose()?;
            launch(Stream::Main, interior?, &mut || {})?;
            if let Some(start) = start {
                spans.push((Lane::Interior, start, device.mark(Stream::Main)?));
            }
        }
        self.results.end(device, job.slots, plan.counts)?;
        if timed {
            self.profile.time(Timing { row: job.row, cells: job.cells, spans, trial: job.trial });
        }
        for &buffer in &plan.moved {
            let mut keep = self.directory.valid_here(buffer);
            keep.extend(
                plan.holds.iter().filter(|hold| hold.0 == buffer).map(|hold| hold.1.clone()),
            );
            self.memory.trim(device, buffer, &keep)?;
        }
        self.profile.harvest(false)
    }
}
