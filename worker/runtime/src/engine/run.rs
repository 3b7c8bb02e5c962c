//! Carries out a plan: the interior at once, the halos meanwhile, and then the rim.

use anyhow::{Context, Result};
use halocline_codegen::reduce::{Slot, words_of};
use halocline_codegen::specialise::{IndexBox, volume};
use halocline_ir::Span;
use halocline_plan::{BufferId, Piece, Plan, Transfer};

use super::Engine;
use super::exchange::Exchange;
use crate::device::{Call, Code, Device, Stream};
use crate::profile::{Expense, Lane, Timing, Trial};

/// The longest message of a halo, and of cells that nothing overlaps. A mailbox holds one to and
/// from each neighbour.
const HALO_MESSAGE: u64 = 64 << 20;
const BULK_MESSAGE: u64 = 4 << 20;

const QUEUED_WHILE_BUILDING: usize = 16;

/// The calls for some boxes of a plan, given the address of the results.
pub type Calls<'a> = &'a dyn Fn(&dyn Device, &[IndexBox], u64) -> Result<Vec<Call>>;

pub struct Job<'a> {
    pub plan: &'a Plan,
    pub buffers: &'a [BufferId],
    pub code: &'a Code,
    pub calls: Calls<'a>,
    pub slots: &'a [Slot],
    /// Whether it is the last launch of its command.
    pub ends_batch: bool,
    /// This rank's cell updates, and the bytes that they move at the least, launch by launch.
    pub cells: u64,
    pub bytes: u64,
    /// Its row in the profile.
    pub row: usize,
    pub level: u8,
    pub at: &'static Span,
    pub trial: Option<Trial>,
    /// Whether its interior is first run in vain. That takes code which does not write its input.
    pub rehearses: bool,
}

impl Engine {
    /// Gives cells their new homes, and puts memory behind all that the plan uses.
    pub(super) fn prepare(&mut self, plan: &Plan, row: usize) -> Result<()> {
        self.make_moves(plan, row)?;
        self.hold_all(&plan.holds)
    }

    pub(super) fn make_moves(&mut self, plan: &Plan, row: usize) -> Result<()> {
        // One buffer at a time has both its old memory and its new.
        plan.moves.iter().try_for_each(|it| self.lay_out(it, plan, row))
    }

    pub(super) fn hold_all(&mut self, holds: &[(BufferId, Vec<Piece>)]) -> Result<()> {
        holds.iter().try_for_each(|(buffer, pieces)| self.hold(*buffer, pieces))
    }

    /// The plan must have been prepared.
    pub(super) fn run(&mut self, job: Job) -> Result<()> {
        let Job { plan, code, row, .. } = job;
        let timed = self.profile.count(row, job.level, job.cells, job.bytes) || job.trial.is_some();
        self.count_sent(plan, row);

        let device = &*self.device;
        let results = self.results.begin(device, job.slots)?;
        let mark = |stream| timed.then(|| device.mark(stream)).transpose();
        let (early, late) = match plan.halos.is_empty() || self.overlaps {
            true => (plan.interior.as_slice(), plan.rim.as_slice()),
            false => (&[][..], plan.part.as_slice()),
        };
        // Made before anything starts, since the first calls for some cells take a while.
        let [interior, rim] = [early, late].map(|boxes| match boxes {
            [] => Ok(Vec::new()),
            boxes => (job.calls)(device, boxes, results),
        });
        let (interior, rim) = (interior?, rim?);
        let launch = |stream, calls: &[Call], meanwhile: &mut dyn FnMut()| {
            let _running = crate::crash::in_kernel(job.at);
            calls.iter().try_for_each(|call| device.launch(stream, code, call, meanwhile))
        };
        if job.rehearses {
            launch(Stream::Main, &interior, &mut || {})?;
            device.clear(results..results + 8 * words_of(job.slots) as u64)?;
        }
        // A launch and the delivery of its results reach the device sooner together.
        let delivers = job.ends_batch && !job.slots.is_empty();
        let was_gathering = delivers.then(|| self.gather(true)).transpose()?;
        let mut spans = Vec::new();
        let start = mark(Stream::Main)?;
        if let Some(links) = self.links.as_mut().filter(|_| !plan.halos.is_empty()) {
            let mut exchange = Exchange::start(
                device,
                &self.comm,
                &self.memory,
                links,
                &plan.halos,
                HALO_MESSAGE,
            )?;
            launch(Stream::Main, &interior, &mut || exchange.advance())?;
            spans.extend(start.clone().zip(mark(Stream::Main)?).map(|span| (Lane::Interior, span)));
            let arrived = exchange.arrival()?;
            spans.extend(start.map(|start| (Lane::Halo, (start, arrived))));
            let rim_start = mark(Stream::Rim)?;
            launch(Stream::Rim, &rim, &mut || exchange.advance())?;
            let rim_done = device.mark(Stream::Rim)?;
            device.follow(Stream::Main, &exchange.finish()?)?;
            spans.extend(rim_start.map(|start| (Lane::Rim, (start, rim_done))));
        } else {
            launch(Stream::Main, &interior, &mut || {})?;
            spans.extend(start.zip(mark(Stream::Main)?).map(|span| (Lane::Interior, span)));
        }
        self.results.end(device, job.slots, job.ends_batch)?;
        was_gathering.map(|it| self.gather(it)).transpose()?;
        if timed {
            // The wait for a neighbour says nothing of the code on trial, but no launch is over
            // before its halos can have crossed the network. That favours fewer, deeper passes.
            let least = self.topology.crossing_seconds(self.comm.rank, &plan.halos)
                / job.cells.max(1) as f64;
            let trial = job.trial.map(|Trial(report)| {
                Trial(Box::new(move |time: f64, cells| report(time.max(least), cells)))
            });
            let [early, late] = [early, late]
                .map(|boxes| boxes.iter().map(|cells| volume(cells) as f64).sum::<f64>());
            let lane = if early >= late { Lane::Interior } else { Lane::Rim };
            let cells = job.cells as f64 * early.max(late) / (early + late).max(1.0);
            self.profile.time(Timing {
                row: job.row,
                cells: job.cells,
                spans,
                trial: trial.map(|trial| (trial, lane, cells)),
            });
        }
        self.exchange_now(&plan.returns, row)?;
        self.note_use(job.buffers)?;
        self.keep_pace()?;
        self.results.send_earlier(&*self.device, &self.comm)?;
        self.profile.harvest(false)
    }

    /// While better code is being built, the host must not queue its whole loop with the worse.
    fn keep_pace(&mut self) -> Result<()> {
        if !crate::jit::is_building() {
            self.paces.clear();
            return Ok(());
        }
        self.paces.push_back(self.device.mark(Stream::Main)?);
        let excess = self.paces.len().saturating_sub(QUEUED_WHILE_BUILDING);
        self.paces.drain(..excess).try_for_each(|mark| mark.wait())
    }

    pub(super) fn count_sent(&mut self, plan: &Plan, row: usize) {
        let axes = plan.part.iter().flatten().filter(|it| it.end - it.start > 1).count();
        let moves = plan.moves.iter().flat_map(|it| &it.hops).flatten();
        let all = moves.chain(&plan.halos).chain(&plan.returns);
        for Transfer { buffer, piece, .. } in all.filter(|it| it.from == self.comm.rank) {
            self.profile.sent(row, axes, self.memory.array(*buffer), piece.bytes());
        }
    }

    pub(super) fn exchange_now(&mut self, transfers: &[Transfer], row: usize) -> Result<()> {
        if transfers.is_empty() {
            return Ok(());
        }
        let start = self.profile.is_wanted().then(|| self.device.mark(Stream::Main)).transpose()?;
        let links = self.links.as_mut().context("a lone rank has no peers")?;
        let exchange = Exchange::start(
            &*self.device,
            &self.comm,
            &self.memory,
            links,
            transfers,
            BULK_MESSAGE,
        )?;
        let arrived = exchange.finish()?;
        self.device.follow(Stream::Main, &arrived)?;
        start.map_or(Ok(()), |start| self.profile.book(Expense::Move(row), start, arrived))
    }
}
