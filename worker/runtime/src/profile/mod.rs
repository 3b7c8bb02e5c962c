//! What a run did and how long it took. The file is also a trace that Chrome and Perfetto open.
//!
//! Every rank times its own launches ([`totals`]), and rank 0 counts what the program asks for
//! ([`ledger`]). Both end in a [`Record`], from which a pure function makes the [`Account`].

mod account;
mod changes;
mod ledger;
mod notes;
mod ranges;
pub(crate) mod reasons;
pub mod record;
mod stopwatch;
mod text;
mod totals;
mod words;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use halocline_bundle::Bundle;
use halocline_codegen::Machine;
use halocline_ir::{self as ir, Span};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use account::Account;
pub use record::Record;
pub use text::Detail;

use crate::comm::Comm;
use crate::config::{Options, TransportKind};
use crate::device::{Device, Mark, Stream};
use crate::jit::Tuner;
use ledger::Ledger;
use notes::Notes;
use record::{Kernel, RankTotals, Sends};
use totals::{Part, Row, TimedSpan};

const VERSION: u32 = 1;
/// For each rank.
const MAX_SPANS: usize = 20_000;
/// The threads that keep one processor of a GPU busy.
const BUSY_THREADS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Lane {
    Interior,
    Halo,
    Rim,
}

/// Wants the seconds per cell of a launch, and its cells.
pub(crate) struct Trial(pub Box<dyn FnOnce(f64, f64) + Send>);

impl Trial {
    pub fn of(tuner: &Arc<Mutex<Tuner>>, candidate: usize) -> Trial {
        let tuner = tuner.clone();
        Trial(Box::new(move |time, cells| {
            tuner.lock().expect("no holder panics").record(candidate, time, cells)
        }))
    }
}

/// A launch whose marks may not have passed yet.
pub(crate) struct Timing {
    pub row: usize,
    pub cells: u64,
    /// From and to.
    pub spans: Vec<(Lane, (Mark, Mark))>,
    /// With the lane that it goes by, and the cell updates in that.
    pub trial: Option<(Trial, Lane, f64)>,
}

/// What the time between two marks is added to.
#[derive(Clone, Copy)]
pub(crate) enum Expense {
    /// An exchange that nothing overlaps, for the kernel of this row.
    Move(usize),
    /// The copies of this row of the ledger.
    Copy(usize),
}

pub(crate) struct Profile {
    pub rank: RankTotals,
    /// The most time steps that one launch has run.
    pub steps_fused: u32,
    pub notes: Notes,
    /// Within a node, and between nodes.
    pub transports: Option<[TransportKind; 2]>,
    /// What the copies are made for that the engine carries out next.
    pub copying: Option<Expense>,
    /// Only a profile that is wanted has one.
    ledger: Option<Ledger>,
    began: (Instant, SystemTime, Mark),
    machine: Machine,
    kernels: Vec<Row>,
    rows: FxHashMap<String, usize>,
    /// With whether each is a sample of the launches that are not timed.
    unfinished: VecDeque<(Timing, bool)>,
    expenses: VecDeque<(Expense, Mark, Mark)>,
    spans: Vec<TimedSpan>,
    ranges: ranges::Ranges,
}

impl Profile {
    pub fn new(device: &dyn Device, comm: &Comm, options: &Options) -> Result<Profile> {
        let mark = device.mark(Stream::Main)?;
        mark.wait()?;
        Ok(Profile {
            rank: RankTotals { rank: comm.rank, device: device.name(), ..RankTotals::default() },
            steps_fused: 1,
            copying: None,
            ledger: options.wants_profile().then(Ledger::default),
            machine: device.machine(),
            began: (Instant::now(), SystemTime::now(), mark),
            kernels: Vec::new(),
            rows: FxHashMap::default(),
            unfinished: VecDeque::new(),
            expenses: VecDeque::new(),
            spans: Vec::new(),
            ranges: Default::default(),
            notes: Notes::default(),
            transports: None,
        })
    }

    pub fn is_wanted(&self) -> bool {
        self.ledger.is_some()
    }

    pub fn ledger(&mut self) -> Option<&mut Ledger> {
        self.ledger.as_mut()
    }

    /// The row of a kernel.
    pub fn kernel(&mut self, name: &str, at: &Span, steps: u32, grid: [usize; 3]) -> usize {
        let row = self.rows.get(name).copied().unwrap_or_else(|| {
            let kernel =
                Kernel { name: name.into(), at: at.to_string(), steps, ..Kernel::default() };
            self.kernels.push(Row::new(kernel));
            self.rows.insert(name.into(), self.kernels.len() - 1);
            self.kernels.len() - 1
        });
        self.kernels[row].kernel.grid = grid;
        row
    }

    /// Counts a launch, and says whether to time it.
    pub fn count(&mut self, row: usize, level: u8, cells: u64, bytes: u64) -> bool {
        let kernel = &mut self.kernels[row].kernel;
        kernel.launches += 1;
        kernel.cells += cells;
        kernel.bytes += bytes;
        kernel.level = kernel.level.max(level);
        self.rank.cells_computed += cells;
        self.ledger.is_some() && self.kernels[row].class_of(cells).count(cells, self.machine)
    }

    /// Counts bytes that this rank sends for the launch of a row, whose nest has so many `axes`.
    pub fn sent(&mut self, row: usize, axes: usize, (array, array_bytes): (&str, u64), bytes: u64) {
        self.rank.halo_bytes_sent += bytes;
        let Row { kernel, sends, .. } = &mut self.kernels[row];
        let at = sends.iter().position(|it| it.0.array == array).unwrap_or_else(|| {
            let (kernel, at, array) = (kernel.name.clone(), kernel.at.clone(), array.into());
            sends.push((Sends { kernel, at, array, ..Sends::default() }, 0));
            sends.len() - 1
        });
        let (own, last) = &mut sends[at];
        if std::mem::replace(last, kernel.launches) != kernel.launches {
            own.launches += 1;
            own.steps += u64::from(kernel.steps);
        }
        own.bytes += bytes;
        (own.array_bytes, own.axes) = (own.array_bytes.max(array_bytes), axes);
    }

    pub fn time(&mut self, timing: Timing) {
        let class = self.kernels[timing.row].class_of(timing.cells);
        let is_sample = timing.trial.is_none() && class.is_sampled;
        self.unfinished.push_back((timing, is_sample));
    }

    pub fn book(&mut self, expense: Expense, start: Mark, end: Mark) -> Result<()> {
        self.expenses.push_back((expense, start, end));
        self.harvest_expenses(false)
    }

    fn harvest_expenses(&mut self, wait: bool) -> Result<()> {
        while let Some((expense, start, end)) = self.expenses.front() {
            if !(is_over(start, wait)? && is_over(end, wait)?) {
                break;
            }
            let seconds = end.seconds_since(start)?.max(0.0);
            match *expense {
                Expense::Move(row) => self.kernels[row].move_seconds += seconds,
                Expense::Copy(row) => {
                    self.ledger.iter_mut().for_each(|ledger| ledger.add_copy_time(row, seconds))
                }
            }
            self.expenses.pop_front();
        }
        Ok(())
    }

    pub fn wait_for_trials(&mut self, tuner: &Mutex<Tuner>) -> Result<()> {
        let awaits =
            !self.unfinished.is_empty() && tuner.lock().expect("no holder panics").awaits_times();
        if awaits { self.harvest(true) } else { Ok(()) }
    }

    /// Reads the timings whose marks have passed, or waits for all.
    pub fn harvest(&mut self, wait: bool) -> Result<()> {
        while let Some((timing, _)) = self.unfinished.front() {
            for (_, (_, end)) in &timing.spans {
                if !is_over(end, wait)? {
                    return Ok(());
                }
            }
            let Some((Timing { row, cells, spans, mut trial }, is_sample)) =
                self.unfinished.pop_front()
            else {
                break;
            };
            let (mut whole, mut computing) = (0.0f64, 0.0);
            for (lane, (start, end)) in &spans {
                whole = whole.max(end.seconds_since(&spans[0].1.0)?);
                if *lane != Lane::Halo {
                    computing += end.seconds_since(start)?;
                }
                if let Some((Trial(report), _, cells)) = trial.take_if(|trial| trial.1 == *lane) {
                    report(end.seconds_since(start)? / cells.max(1.0), cells);
                }

                if self.is_wanted() && self.spans.len() < MAX_SPANS {
                    let (start, seconds) =
                        (start.seconds_since(&self.began.2)?, end.seconds_since(start)?);
                    self.spans.push(TimedSpan { row, lane: *lane, start, seconds });
                }
            }
            let class = self.kernels[row].class_of(cells);
            let timed = if is_sample { &mut class.sample } else { &mut class.certain };
            timed.launches += 1;
            timed.cells += cells;
            timed.seconds += whole;
            timed.compute_seconds += whole.min(computing);
        }
        Ok(())
    }

    /// Every rank calls this, once its device is idle. Rank 0 writes the files and prints the report.
    pub fn finish(
        &mut self,
        comm: &Comm,
        (bundle, kernels): (&Bundle, &[&ir::Kernel]),
        options: &Options,
        measure_roofline: impl FnOnce() -> Result<Option<f64>>,
    ) -> Result<()> {
        let seconds = self.began.0.elapsed().as_secs_f64();
        if !self.is_wanted() {
            return Ok(());
        }
        let ranges = self.take_ranges();
        self.harvest(true)?;
        self.harvest_expenses(true)?;
        self.rank.copy_bytes_per_second = measure_roofline()?;
        let (rows, spans) = (std::mem::take(&mut self.kernels), std::mem::take(&mut self.spans));
        let part = Part { rank: self.rank.clone(), began: self.began.1, rows, spans, ranges };
        let mut parts = comm.gather(vec![part], Vec::extend)?;
        if comm.rank > 0 {
            return Ok(());
        }
        parts.sort_by_key(|part| part.rank.rank);
        let record = self.record(&parts, (bundle, kernels), options, seconds);
        if options.times {
            eprint!("{}", record.times());
        }
        match options.report {
            Some(Detail::Summary) => eprintln!(
                "\n{}\n`--report=full` adds every kernel, copy and directive.",
                record.report(Detail::Summary)
            ),
            Some(Detail::Full) => {
                eprint!("\n{}\n{}", record.report(Detail::Full), bundle.report.text)
            }
            None => {}
        }
        let in_results = options.results.as_ref().map(|folder| folder.join("profile.json"));
        for path in options.profile.iter().chain(&in_results) {
            std::fs::write(path, serde_json::to_string(&record)? + "\n")
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn record(
        &mut self,
        parts: &[Part],
        (bundle, kernels): (&Bundle, &[&ir::Kernel]),
        options: &Options,
        seconds: f64,
    ) -> Record {
        let mut ledger = self.ledger.take().unwrap_or_default();
        ledger.arrive(None);
        let loops = ledger.loops(bundle, kernels, &mut self.notes);
        let at_once = match self.machine {
            Machine::Gpu { processors, .. } => u64::from(processors) * BUSY_THREADS,
            Machine::Cpu { threads } => threads as u64,
        };
        let mut record = Record {
            version: VERSION,
            device: Some(options.device),
            opt: options.opt,
            grid: options.grid,
            seconds,
            steps_fused: self.steps_fused,
            transports: self.transports,
            copy_bytes_per_second: parts.iter().map(|it| it.rank.copy_bytes_per_second).sum(),
            iterations_at_once: at_once * options.ranks as u64,
            building_seconds: crate::jit::time_held_up().as_secs_f64(),
            ranks: totals::ranks(parts),
            kernels: totals::kernels(parts),
            loops,
            copies: ledger.copies(),
            sends: totals::sends(parts),
            host: ledger.stretches(),
            notes: self.notes.list(),
            account: None,
            trace_events: totals::trace_events(parts),
        };
        let on_sends = Vec::from_iter(changes::notes_on_sends(&record));
        record.notes.extend(on_sends);
        record.account = Some(Account::of(&record));
        record
    }
}

fn is_over(mark: &Mark, wait: bool) -> Result<bool> {
    if wait { mark.wait().map(|()| true) } else { mark.has_passed() }
}
