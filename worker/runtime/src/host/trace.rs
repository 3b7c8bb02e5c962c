//! What `ACC_NOTIFY` prints as it happens, and the table of times.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use halocline_ir::{Direction, Kernel, Span};

use super::copies::Cause;

use crate::queue::Queue;

const LAUNCHES: u8 = 1;
const COPIES: u8 = 2;

#[derive(Default)]
struct Totals {
    calls: u64,
    bytes: u64,
    time: Duration,
}

pub struct Trace {
    notify: u8,
    /// By line, variable and destination, if times are wanted.
    copies: Option<BTreeMap<(Span, String, &'static str), Totals>>,
}

impl Trace {
    pub fn new(notify: u8, times: bool) -> Option<Trace> {
        (notify != 0 || times).then(|| Trace { notify, copies: times.then(BTreeMap::new) })
    }

    pub fn launched(&self, kernel: &Kernel, iterations: u64) {
        if self.notify & LAUNCHES != 0 {
            eprintln!(
                "halocline: {}: launch {} over {iterations} iterations",
                kernel.at, kernel.name
            );
        }
    }

    /// A copy's time must not include the kernels that it waits for.
    pub fn begin(&self, queue: &mut Queue) -> Result<Instant> {
        self.copies.iter().try_for_each(|_| queue.finish())?;
        Ok(Instant::now())
    }

    pub fn copied(&mut self, (name, at): Cause, to: Direction, bytes: u64, time: Duration) {
        let to = if to == Direction::Host { "host" } else { "device" };
        if self.notify & COPIES != 0 {
            eprintln!("halocline: {}: copy {bytes} bytes of `{name}` to the {to}", place(at));
        }
        if let Some(copies) = &mut self.copies {
            let totals = copies.entry((at.clone(), name.into(), to)).or_default();
            *totals = Totals {
                calls: totals.calls + 1,
                bytes: totals.bytes + bytes,
                time: totals.time + time,
            };
        }
    }

    pub fn print_times(&self) {
        let Some(copies) = self.copies.as_ref().filter(|copies| !copies.is_empty()) else { return };
        let mut rows: Vec<_> = copies.iter().collect();
        rows.sort_by_key(|(_, totals)| std::cmp::Reverse(totals.time));
        eprintln!("{:>11} {:>9} {:>11} {:>8}  copy", "total ms", "calls", "MB", "GB/s");
        for ((at, name, to), Totals { calls, bytes, time }) in rows {
            let (milliseconds, megabytes) = (1e3 * time.as_secs_f64(), *bytes as f64 / 1e6);
            let rate = megabytes / milliseconds;
            eprintln!(
                "{milliseconds:11.3} {calls:9} {megabytes:11.3} {rate:8.2}  `{name}` to the {to} ({})",
                place(at)
            );
        }
    }
}

fn place(at: &Span) -> String {
    if at.line == 0 { "a library call".into() } else { at.to_string() }
}

/// `kernels` are the rows of the profile.
pub fn print_kernel_times(kernels: &[serde_json::Value]) {
    let number = |row: &serde_json::Value, key| row[key].as_f64().unwrap_or(0.0);
    let mut rows = Vec::from_iter(kernels);
    rows.sort_by(|a, b| number(b, "seconds").total_cmp(&number(a, "seconds")));
    eprintln!("{:>11} {:>9} {:>11} {:>8}  kernel", "total ms", "calls", "MB", "GB/s");
    for row in rows {
        let (milliseconds, calls, megabytes) =
            (1e3 * number(row, "seconds"), number(row, "launches"), number(row, "bytes") / 1e6);
        let ([name, at], rate) =
            (["name", "at"].map(|key| row[key].as_str().unwrap_or("")), megabytes / milliseconds);
        eprintln!("{milliseconds:11.3} {calls:9} {megabytes:11.3} {rate:8.2}  {name} ({at})");
    }
}
