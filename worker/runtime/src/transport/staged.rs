//! Through pinned memory at both ends, in chunks, so that the two copies and the link work at once.

use std::collections::VecDeque;

use anyhow::Result;

use super::{Message, Transit, Transport};
use crate::comm::{Request, Tag};
use crate::device::{Device, Staging, Stream};

/// A message is cut into this many chunks, but no shorter than it takes to hide the cost of each.
const CHUNKS: u64 = 8;
const LEAST_CHUNK: u64 = 128 << 10;

/// It mirrors the mailbox.
pub struct Staged(pub Staging);

impl Staged {
    /// The address of each chunk in the mailbox, and its bytes on the host.
    fn chunks(&self, message: &Message) -> Vec<(u64, *mut [u8])> {
        let (bytes, mailbox) = (&message.bytes, message.mailbox.start);
        let length = (bytes.end - bytes.start).div_ceil(CHUNKS).next_multiple_of(LEAST_CHUNK);
        let chunk = |start: u64| {
            (mailbox + start, self.0.part(start as usize..bytes.end.min(start + length) as usize))
        };
        bytes.clone().step_by(length as usize).map(chunk).collect()
    }
}

impl Transport for Staged {
    fn reserve(&mut self, device: &dyn Device, bytes: u64) -> Result<()> {
        self.0.reserve(device, bytes as usize)
    }

    fn send<'a>(&'a self, message: Message<'a>) -> Result<Transit<'a>> {
        let Message { device, world, peer, .. } = message;
        let mut copying = VecDeque::new();
        for (address, staged) in self.chunks(&message) {
            // SAFETY: the staging is freed only once the device is idle.
            unsafe { device.copy_out(Stream::Rim, staged, address) }?;
            copying.push_back((device.mark(Stream::Rim)?, staged));
        }
        let mut travelling: Vec<Request> = Vec::new();
        Ok(Box::new(move || {
            while let Some((copied, staged)) = copying.front()
                && copied.has_passed()?
            {
                // SAFETY: the message has its part of the staging to itself.
                travelling.push(unsafe { world.start_send(peer, Tag::Data, *staged) });
                copying.pop_front();
            }
            travelling.retain_mut(|request| !request.is_done());
            Ok(copying.is_empty() && travelling.is_empty())
        }))
    }

    fn receive<'a>(&'a self, message: Message<'a>) -> Result<Transit<'a>> {
        let (mut waiting, mut travelling) = (self.chunks(&message), VecDeque::new());
        let Message { device, world, peer, ready, .. } = message;
        Ok(Box::new(move || {
            // Until then, the last exchange may be using the staging.
            if !waiting.is_empty() && ready.has_passed()? {
                let start = |(address, staged)| {
                    // SAFETY: the message has its part of the staging to itself.
                    (unsafe { world.start_receive(peer, Tag::Data, staged) }, address, staged)
                };
                travelling.extend(waiting.drain(..).map(start));
            }
            while let Some((_, address, staged)) =
                travelling.pop_front_if(|chunk| chunk.0.is_done())
            {
                // SAFETY: the staging is freed only once the device is idle.
                unsafe { device.copy_in(Stream::Rim, address, staged) }?;
            }
            Ok(waiting.is_empty() && travelling.is_empty())
        }))
    }
}
