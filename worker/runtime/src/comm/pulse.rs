//! Tells a rank that has stalled from one that is merely busy.
//!
//! A thread of each rank beats to the next rank in a ring, and listens to the one before. Before the
//! first beat and after the last, the calls that wait for other ranks have a deadline instead.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use halocline_ir::Diagnostic;
use halocline_plan::Rank;

use super::{Tag, World};

const BEAT: Duration = Duration::from_millis(250);
/// While it waits for the last beat.
const LAST_BEAT: Duration = Duration::from_micros(200);

pub struct Pulse {
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

/// Makes a call on another thread. If that takes longer than `patience`, the error says `overdue`.
pub fn within<T: Send + 'static>(
    patience: Option<Duration>,
    (overdue, help): (&str, &str),
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let Some(patience) = patience else { return Ok(call()) };
    let (done, result) = channel();
    std::thread::spawn(move || {
        let _own = crate::process::InRuntime::enter();
        done.send(call()).ok()
    });
    let mut beats = 0..patience.div_duration_f64(BEAT) as u64;
    let value = beats.find_map(|_| result.recv_timeout(BEAT).ok());
    Ok(value.ok_or_else(|| stalled(overdue, patience, help))?)
}

fn stalled(what: &str, patience: Duration, help: &str) -> Diagnostic {
    Diagnostic::error(format!("{what} for {} s", patience.as_secs()))
        .help(format!("{help}; HALOCLINE_STALL_SECONDS sets this wait"))
}

impl Pulse {
    /// `host` names the node of the rank before this one.
    pub fn start(
        world: &'static World,
        rank: Rank,
        ranks: usize,
        host: String,
        patience: Duration,
    ) -> Pulse {
        let (next, previous) = ((rank + 1) % ranks, (rank + ranks - 1) % ranks);
        let (stop, stopped) = channel();
        let thread = std::thread::spawn(move || {
            // Its calls to MPI must not be taken for the program's, which may wait for the device.
            let _own = crate::process::InRuntime::enter();
            // The waits are added up, and no clock is read: a whole job may be suspended for hours.
            let (mut silence, mut beating, mut listening) = (Duration::ZERO, true, true);
            while beating || listening {
                if beating {
                    beating = stopped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout);
                    world.send(next, Tag::Pulse, &[beating.into()]);
                    silence += BEAT;
                } else {
                    std::thread::sleep(LAST_BEAT);
                    silence += LAST_BEAT;
                }
                while let Some(beat) =
                    listening.then(|| world.try_receive(previous, Tag::Pulse)).flatten()
                {
                    (silence, listening) = (Duration::ZERO, beat == [1]);
                }
                if listening && silence > patience {
                    let what = format!("rank {previous}, on {host}, has not answered");
                    let help = "it has stalled, or its node or link has failed";
                    crate::crash::fail(stalled(&what, patience, help).into());
                }
            }
        });
        Pulse { stop, thread }
    }

    /// Returns once the rank before has stopped too, so that no beat is left unread.
    pub fn stop(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}
