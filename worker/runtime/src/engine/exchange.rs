//! A halo exchange that runs beside a kernel: out through pinned memory, one message to each
//! neighbour, and in again, all on the rim's stream.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use halocline_plan::{Rank, Transfer};

use super::memory::{Memory, Staging};
use crate::comm::{Comm, Request, Tag, poll};
use crate::device::{Device, Mark, Stream};

/// One message: where it is staged, and the device addresses of its pieces.
#[derive(Default)]
struct Message {
    staged: Range<usize>,
    pieces: Vec<Range<u64>>,
}

enum Phase {
    Waiting,
    CopyingOut(Mark),
    Travelling(Vec<Request>),
    Arrived(Mark),
    Failed(anyhow::Error),
}

pub struct Exchange<'a> {
    device: &'a dyn Device,
    comm: &'a Comm,
    staging: &'a Staging,
    /// By whether it is sent, and the other rank.
    messages: BTreeMap<(bool, Rank), Message>,
    phase: Phase,
}

impl<'a> Exchange<'a> {
    /// Nothing moves before the first `advance`, and then only after the work that the rim's
    /// stream has been told to follow.
    pub fn new(
        device: &'a dyn Device,
        comm: &'a Comm,
        memory: &Memory,
        staging: &'a mut Staging,
        transfers: &[Transfer],
    ) -> Result<Exchange<'a>> {
        let mut messages: BTreeMap<_, Message> = BTreeMap::new();
        for Transfer { buffer, bytes, from, to } in transfers {
            let (start, key) = (
                memory.address(*buffer),
                if *from == comm.rank { (true, *to) } else { (false, *from) },
            );
            messages.entry(key).or_default().pieces.push(start + bytes.start..start + bytes.end);
        }
        let mut end = 0;
        for message in messages.values_mut() {
            let start = end;
            end += message
                .pieces
                .iter()
                .map(|piece| (piece.end - piece.start) as usize)
                .sum::<usize>();
            message.staged = start..end;
        }
        staging.reserve(device, end)?;
        Ok(Exchange { device, comm, staging, messages, phase: Phase::Waiting })
    }

    /// Does what can be done without waiting.
    pub fn advance(&mut self) {
        if let Err(error) = self.try_advance() {
            self.phase = Phase::Failed(error);
        }
    }

    /// Returns the point in the rim's stream at which all has arrived.
    pub fn finish(mut self) -> Result<Mark> {
        poll(|| {
            self.advance();
            match std::mem::replace(&mut self.phase, Phase::Waiting) {
                Phase::Arrived(mark) => Some(Ok(mark)),
                Phase::Failed(error) => Some(Err(error)),
                unfinished => {
                    self.phase = unfinished;
                    None
                }
            }
        })
    }

    fn try_advance(&mut self) -> Result<()> {
        if let Phase::Waiting = self.phase {
            self.phase = Phase::CopyingOut(self.copy(true)?);
        }
        // Receives wait for this too: until now, the last exchange may have been using the staging.
        if let Phase::CopyingOut(copied) = &self.phase
            && copied.has_passed()?
        {
            let start = |(&(sent, peer), message): (&(bool, Rank), &Message)| {
                let bytes = self.staging.part(message.staged.clone());
                // SAFETY: `finish` waits for the requests, and nothing else uses the staging.
                unsafe {
                    if sent {
                        self.comm.start_send(peer, Tag::Data, bytes)
                    } else {
                        self.comm.start_receive(peer, Tag::Data, bytes)
                    }
                }
            };
            self.phase = Phase::Travelling(self.messages.iter().map(start).collect());
        }
        if let Phase::Travelling(requests) = &mut self.phase {
            requests.retain_mut(|request| !request.is_done());
            if requests.is_empty() {
                self.phase = Phase::Arrived(self.copy(false)?);
            }
        }
        Ok(())
    }

    fn copy(&self, outwards: bool) -> Result<Mark> {
        for (_, message) in self.messages.iter().filter(|((sent, _), _)| *sent == outwards) {
            let mut start = message.staged.start;
            for piece in &message.pieces {
                let staged = self.staging.part(start..start + (piece.end - piece.start) as usize);
                start += staged.len();
                // SAFETY: the staging is freed only once the device is idle.
                unsafe {
                    if outwards {
                        self.device.copy_out(Stream::Rim, staged, piece.start)
                    } else {
                        self.device.copy_in(Stream::Rim, piece.start, staged)
                    }
                }?;
            }
        }
        self.device.mark(Stream::Rim)
    }
}
