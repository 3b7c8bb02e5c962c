//! What a run did and how long it took. The file is also a trace that Chrome and Perfetto open.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use halocline_ir::Span;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::comm::Comm;
use crate::config::{Options, TransportKind};
use crate::device::{Device, Mark, Stream};
use crate::jit::Tuner;
use crate::notes::Notes;

const VERSION: u32 = 1;
/// Timing a launch costs a few microseconds, so after this many only a sample is timed.
const ALL_TIMED: u64 = 256;
const SAMPLE_EVERY: u64 = 61;
/// For each rank.
const MAX_SPANS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lane {
    Interior,
    Halo,
    Rim,
}

/// Wants the seconds per cell of a launch.
pub struct Trial(pub Box<dyn FnOnce(f64) + Send>);

impl Trial {
    pub fn of(tuner: &Arc<Mutex<Tuner>>, candidate: usize) -> Trial {
        let tuner = tuner.clone();
        Trial(Box::new(move |time| tuner.lock().expect("no holder panics").record(candidate, time)))
    }
}

/// A launch whose marks may not have passed yet.
pub struct Timing {
    pub row: usize,
    pub cells: u64,
    /// From and to.
    pub spans: Vec<(Lane, (Mark, Mark))>,
    /// With the lane that it goes by, and the cell updates in that.
    pub trial: Option<(Trial, Lane, f64)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RankTotals {
    pub rank: usize,
    pub device: String,
    pub cells_computed: u64,
    pub peak_device_bytes: u64,
    pub halo_bytes_sent: u64,
    /// From and to the host's arrays.
    pub uploaded_bytes: u64,
    pub downloaded_bytes: u64,
    /// What a plain copy reads and writes in a second, if the run was large enough to measure it.
    pub copy_bytes_per_second: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct KernelTotals {
    name: String,
    at: String,
    /// The time steps in each launch.
    steps: u32,
    /// The ranks along each axis, at its last launch.
    grid: [usize; 3],
    launches: u64,
    cells: u64,
    bytes: u64,
    /// The highest that it ran at.
    level: u8,
    timed_cells: u64,
    timed_seconds: f64,
}

#[derive(Serialize, Deserialize)]
struct TimedSpan {
    row: usize,
    lane: Lane,
    /// Seconds since this rank began.
    start: f64,
    seconds: f64,
}

/// What one rank sends to rank 0.
#[derive(Serialize, Deserialize)]
struct Part {
    rank: RankTotals,
    began: SystemTime,
    kernels: Vec<KernelTotals>,
    spans: Vec<TimedSpan>,
}

pub struct Profile {
    pub rank: RankTotals,
    /// The most time steps that one launch has run.
    pub steps_fused: u32,
    pub notes: Notes,
    /// Within a node, and between nodes.
    pub transports: Option<[TransportKind; 2]>,
    wanted: bool,
    began: (Instant, SystemTime, Mark),
    kernels: Vec<KernelTotals>,
    rows: FxHashMap<String, usize>,
    unfinished: VecDeque<Timing>,
    spans: Vec<TimedSpan>,
}

impl Profile {
    pub fn new(device: &dyn Device, comm: &Comm, options: &Options) -> Result<Profile> {
        let mark = device.mark(Stream::Main)?;
        mark.wait()?;
        Ok(Profile {
            rank: RankTotals { rank: comm.rank, device: device.name(), ..RankTotals::default() },
            steps_fused: 1,
            wanted: options.wants_profile(),
            began: (Instant::now(), SystemTime::now(), mark),
            kernels: Vec::new(),
            rows: FxHashMap::default(),
            unfinished: VecDeque::new(),
            spans: Vec::new(),
            notes: Notes::default(),
            transports: None,
        })
    }

    pub fn is_wanted(&self) -> bool {
        self.wanted
    }

    /// The row of a kernel.
    pub fn kernel(&mut self, name: &str, at: &Span, steps: u32, grid: [usize; 3]) -> usize {
        let row = self.rows.get(name).copied().unwrap_or_else(|| {
            self.kernels.push(KernelTotals {
                name: name.into(),
                at: at.to_string(),
                steps,
                ..KernelTotals::default()
            });
            self.rows.insert(name.into(), self.kernels.len() - 1);
            self.kernels.len() - 1
        });
        self.kernels[row].grid = grid;
        row
    }

    /// Counts a launch, and says whether to time it.
    pub fn count(&mut self, row: usize, level: u8, cells: u64, bytes: u64) -> bool {
        let kernel = &mut self.kernels[row];
        kernel.launches += 1;
        kernel.cells += cells;
        kernel.bytes += bytes;
        kernel.level = kernel.level.max(level);
        self.rank.cells_computed += cells;
        self.wanted
            && (kernel.launches <= ALL_TIMED || kernel.launches.is_multiple_of(SAMPLE_EVERY))
    }

    pub fn time(&mut self, timing: Timing) {
        self.unfinished.push_back(timing);
    }

    pub fn wait_for_trials(&mut self, tuner: &Mutex<Tuner>) -> Result<()> {
        let awaits =
            !self.unfinished.is_empty() && tuner.lock().expect("no holder panics").awaits_times();
        if awaits { self.harvest(true) } else { Ok(()) }
    }

    /// Reads the timings whose marks have passed, or waits for all.
    pub fn harvest(&mut self, wait: bool) -> Result<()> {
        while let Some(timing) = self.unfinished.front() {
            for (_, (_, end)) in &timing.spans {
                if wait {
                    end.wait()?;
                } else if !end.has_passed()? {
                    return Ok(());
                }
            }
            let Some(Timing { row, cells, spans, mut trial }) = self.unfinished.pop_front() else {
                break;
            };
            let mut whole = 0.0f64;
            for (lane, (start, end)) in &spans {
                whole = whole.max(end.seconds_since(&spans[0].1.0)?);
                if let Some((Trial(report), _, cells)) = trial.take_if(|trial| trial.1 == *lane) {
                    report(end.seconds_since(start)? / cells.max(1.0));
                }

                if self.wanted && self.spans.len() < MAX_SPANS {
                    let (start, seconds) =
                        (start.seconds_since(&self.began.2)?, end.seconds_since(start)?);
                    self.spans.push(TimedSpan { row, lane: *lane, start, seconds });
                }
            }
            self.kernels[row].timed_cells += cells;
            self.kernels[row].timed_seconds += whole;
        }
        Ok(())
    }

    /// Every rank calls this. Rank 0 writes the files.
    pub fn finish(&mut self, comm: &Comm, options: &Options) -> Result<()> {
        if !self.wanted {
            return Ok(());
        }
        self.harvest(true)?;
        let (kernels, spans) = (std::mem::take(&mut self.kernels), std::mem::take(&mut self.spans));
        let part = Part { rank: self.rank.clone(), began: self.began.1, kernels, spans };
        let mut parts = comm.gather(vec![part], Vec::extend)?;
        if comm.rank > 0 {
            return Ok(());
        }
        parts.sort_by_key(|part| part.rank.rank);
        if options.times {
            crate::host::print_kernel_times(&kernel_table(&parts));
        }
        let profile = json!({
            "version": VERSION,
            "device": options.device,
            "opt": options.opt,
            "seconds": self.began.0.elapsed().as_secs_f64(),
            "steps_fused": self.steps_fused,
            "transports": self.transports,
            "copy_bytes_per_second": roofline(&parts),
            "ranks": parts.iter().map(|part| &part.rank).collect::<Vec<_>>(),
            "kernels": kernel_table(&parts),
            "notes": self.notes.to_json(),
            "traceEvents": trace_events(&parts),
        });
        let in_results = options.results.as_ref().map(|folder| folder.join("profile.json"));
        for path in options.profile.iter().chain(&in_results) {
            std::fs::write(path, profile.to_string() + "\n")
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

/// A kernel's time is that of the slowest rank, scaled up from the launches that were timed.
fn kernel_table(parts: &[Part]) -> Vec<serde_json::Value> {
    let row = |first: &KernelTotals| {
        let all = || {
            parts.iter().flat_map(|part| &part.kernels).filter(|kernel| kernel.name == first.name)
        };
        let cells: u64 = all().map(|kernel| kernel.cells).sum();
        let seconds = all()
            .map(|k| k.timed_seconds * k.cells as f64 / k.timed_cells.max(1) as f64)
            .fold(0.0, f64::max);
        let KernelTotals { name, at, steps, grid, launches, level, .. } = first;
        let bytes: u64 = all().map(|kernel| kernel.bytes).sum();
        json!({
            "name": name, "at": at, "steps": steps, "grid": grid, "launches": launches,
            "level": level, "cells": cells, "bytes": bytes, "seconds": seconds,
        })
    };
    parts[0].kernels.iter().map(row).collect()
}

/// A process for each rank, and a thread for each lane.
fn trace_events(parts: &[Part]) -> Vec<serde_json::Value> {
    const LANES: [&str; 3] = ["interior", "halo", "rim"];
    let first = parts.iter().map(|part| part.began).min().unwrap_or(SystemTime::UNIX_EPOCH);
    let mut events = Vec::new();
    for Part { rank, began, kernels, spans } in parts {
        let (pid, lead) =
            (rank.rank, began.duration_since(first).unwrap_or_default().as_secs_f64());
        events.push(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": format!("rank {pid}")}}));
        for (tid, name) in LANES.iter().enumerate() {
            events.push(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}));
        }
        events.extend(spans.iter().map(|span| {
            let (kernel, tid) = (&kernels[span.row], span.lane as usize);
            let name = if span.lane == Lane::Halo { "halo exchange" } else { &kernel.name };
            let (ts, dur) = (1e6 * (lead + span.start), 1e6 * span.seconds);
            json!({"ph": "X", "name": name, "cat": LANES[tid], "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": {"at": kernel.at}})
        }));
    }
    events
}

fn roofline(parts: &[Part]) -> Option<f64> {
    parts.iter().map(|part| part.rank.copy_bytes_per_second).sum()
}
