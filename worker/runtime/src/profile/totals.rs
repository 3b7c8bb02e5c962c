//! What one rank has counted and timed, and how rank 0 adds up all ranks'.

use std::collections::BTreeMap;
use std::time::SystemTime;

use halocline_codegen::Machine;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Lane;
use super::record::{Kernel, RankTotals, Sends};

/// So many launches are all timed, and then one in so many. Timing one holds a GPU up for some
/// microseconds, which shows the more if it runs the kernel in less than `BRIEF_SECONDS`.
const TIMED_ON_CPU: (u64, u64) = (256, 61);
const TIMED_ON_GPU: (u64, u64) = (32, 29);
const TIMED_IF_BRIEF: (u64, u64) = (32, 251);
const BRIEF_SECONDS: f64 = 100e-6;

/// The time of some launches.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Timed {
    pub launches: u64,
    pub cells: u64,
    pub seconds: f64,
    /// The part of that in which the rank computed.
    pub compute_seconds: f64,
}

/// A kernel's launches of about one size. A small launch takes far longer for each cell, so one
/// on a coarse level of a multigrid must not stand for those on the fine ones.
#[derive(Default, Serialize, Deserialize)]
pub struct Class {
    launches: u64,
    cells: u64,
    /// The launches that were timed in any case, and the sample of the others. The first are
    /// slower than the rest, so they must not stand for those.
    pub certain: Timed,
    pub sample: Timed,
    /// Whether the former have ended.
    pub is_sampled: bool,
}

impl Class {
    /// Counts a launch, and says whether to time it.
    pub fn count(&mut self, cells: u64, machine: Machine) -> bool {
        self.launches += 1;
        self.cells += cells;
        let is_brief = self.certain.seconds < BRIEF_SECONDS * self.certain.launches as f64;
        let (all, every) = match machine {
            Machine::Gpu { .. } if is_brief => TIMED_IF_BRIEF,
            Machine::Gpu { .. } => TIMED_ON_GPU,
            Machine::Cpu { .. } => TIMED_ON_CPU,
        };
        self.is_sampled = self.launches > all;
        !self.is_sampled || self.launches.is_multiple_of(every)
    }

    /// In all, and computing.
    fn seconds(&self) -> [f64; 2] {
        let (certain, like) =
            (self.certain, if self.sample.launches > 0 { self.sample } else { self.certain });
        let scale = match like.cells {
            0 => {
                self.launches.saturating_sub(certain.launches) as f64 / like.launches.max(1) as f64
            }
            cells => self.cells.saturating_sub(certain.cells) as f64 / cells as f64,
        };
        [
            certain.seconds + scale * like.seconds,
            certain.compute_seconds + scale * like.compute_seconds,
        ]
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Row {
    pub kernel: Kernel,
    /// By the power of four of their cells.
    classes: BTreeMap<u32, Class>,
    /// The time of exchanges before and after its launches, which nothing overlaps.
    pub move_seconds: f64,
    /// With the number of the last launch that sent any.
    pub sends: Vec<(Sends, u64)>,
}

impl Row {
    pub fn new(kernel: Kernel) -> Row {
        Row { kernel, ..Row::default() }
    }

    pub fn class_of(&mut self, cells: u64) -> &mut Class {
        self.classes.entry(cells.max(1).ilog2() / 2).or_default()
    }

    /// In all, and computing.
    fn seconds(&self) -> [f64; 2] {
        let each = self.classes.values().map(Class::seconds);
        each.fold([self.move_seconds, 0.0], |sums, it| [sums[0] + it[0], sums[1] + it[1]])
    }
}

#[derive(Serialize, Deserialize)]
pub struct TimedSpan {
    pub row: usize,
    pub lane: Lane,
    /// Seconds since this rank began.
    pub start: f64,
    pub seconds: f64,
}

/// What one rank sends to rank 0.
#[derive(Serialize, Deserialize)]
pub struct Part {
    pub rank: RankTotals,
    pub began: SystemTime,
    pub rows: Vec<Row>,
    pub spans: Vec<TimedSpan>,
    pub ranges: Vec<super::ranges::NamedRange>,
}

pub fn ranks(parts: &[Part]) -> Vec<RankTotals> {
    let totals = |Part { rank, rows, .. }: &Part| {
        let [all, compute] = [0, 1].map(|at| rows.iter().map(|it| it.seconds()[at]).sum::<f64>());
        RankTotals {
            kernel_seconds: compute,
            halo_seconds: rank.halo_seconds + all - compute,
            ..rank.clone()
        }
    };
    parts.iter().map(totals).collect()
}

pub fn kernels(parts: &[Part]) -> Vec<Kernel> {
    let total = |Row { kernel: first, .. }: &Row| {
        let all = parts.iter().flat_map(|it| &it.rows).filter(|it| it.kernel.name == first.name);
        let [seconds, compute] =
            [0, 1].map(|at| all.clone().map(|row| row.seconds()[at]).fold(0.0, f64::max));
        Kernel {
            cells: all.clone().map(|row| row.kernel.cells).sum(),
            bytes: all.map(|row| row.kernel.bytes).sum(),
            seconds,
            halo_seconds: seconds - compute,
            ..first.clone()
        }
    };
    parts[0].rows.iter().map(total).collect()
}

pub fn sends(parts: &[Part]) -> Vec<Sends> {
    let mut all: Vec<Sends> = Vec::new();
    for (own, _) in parts.iter().flat_map(|part| &part.rows).flat_map(|row| &row.sends) {
        match all.iter_mut().find(|it| (&it.kernel, &it.array) == (&own.kernel, &own.array)) {
            Some(known) => {
                known.bytes += own.bytes;
                known.launches = known.launches.max(own.launches);
                known.steps = known.steps.max(own.steps);
            }
            None => all.push(own.clone()),
        }
    }
    all
}

/// A process for each rank, and a thread for each lane.
pub fn trace_events(parts: &[Part]) -> Vec<serde_json::Value> {
    const LANES: [&str; 3] = ["interior", "halo", "rim"];
    let first = parts.iter().map(|part| part.began).min().unwrap_or(SystemTime::UNIX_EPOCH);
    let mut events = Vec::new();
    for Part { rank, began, rows, spans, ranges } in parts {
        let (pid, lead) =
            (rank.rank, began.duration_since(first).unwrap_or_default().as_secs_f64());
        events.push(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": format!("rank {pid}")}}));
        for (tid, name) in LANES.iter().enumerate() {
            events.push(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}));
        }
        events.extend(spans.iter().map(|span| {
            let (kernel, tid) = (&rows[span.row].kernel, span.lane as usize);
            let name = if span.lane == Lane::Halo { "halo exchange" } else { &kernel.name };
            let (ts, dur) = (1e6 * (lead + span.start), 1e6 * span.seconds);
            json!({"ph": "X", "name": name, "cat": LANES[tid], "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": {"at": kernel.at}})
        }));
        events.extend(ranges.iter().map(|range| {
            let (lane, tid) = (format!("range {}", range.level + 1), LANES.len() + range.level);
            let (ts, dur) = (1e6 * (lead + range.start), 1e6 * range.end.map_or(0.0, |end| end - range.start));
            json!({"ph": "X", "name": range.name, "cat": lane, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": {"at": ""}})
        }));
    }
    events
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_first_launches_do_not_stand_for_the_rest() {
        let timed = |launches: u64, each: f64| {
            let seconds = launches as f64 * each;
            Timed { launches, cells: 10 * launches, seconds, compute_seconds: seconds / 2.0 }
        };
        let (certain, sample) = (timed(256, 8.0), timed(16, 1.0));
        let class = Class { launches: 1256, cells: 12560, certain, sample, is_sampled: false };
        assert_eq!(class.seconds(), [3048.0, 1524.0]);
    }

    #[test]
    fn a_small_launch_does_not_stand_for_large_ones() {
        let (mut row, machine) =
            (Row::default(), Machine::Gpu { processors: 1, shared_bytes: 0, copies_ahead: false });
        let levels = [(1 << 27, 1e-3), (1 << 18, 1e-5), (1 << 9, 5e-6), (1 << 3, 5e-6)];
        for (cells, seconds) in levels.repeat(85) {
            let class = row.class_of(cells);
            if class.count(cells, machine) {
                let timed = if class.is_sampled { &mut class.sample } else { &mut class.certain };
                timed.launches += 1;
                timed.cells += cells;
                timed.seconds += seconds;
            }
        }
        assert!((row.seconds()[0] / (85.0 * 1.02e-3) - 1.0).abs() < 1e-9);
    }
}
