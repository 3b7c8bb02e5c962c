//! Tells a rank that has stalled from one that is merely busy.
//!
//! A thread of each rank beats to the next rank in a ring, and listens to the one before.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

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
                    let message = format!(
                        "rank {previous}, on {host}, has not answered for {} s",
                        patience.as_secs()
                    );
                    let help = "it has stalled, or its node or link has failed; HALOCLINE_STALL_SECONDS sets this wait";
                    crate::crash::fail(Diagnostic::error(message).help(help).into());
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
