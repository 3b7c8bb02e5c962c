//! MPI gets the mailbox's own addresses: on the CPU, or where it is CUDA-aware.

use anyhow::Result;

use super::{Message, Transit, Transport};
use crate::comm::{Request, Tag};

pub struct Direct;

fn transit<'a>(message: Message<'a>, start: fn(&Message, *mut [u8]) -> Request) -> Transit<'a> {
    let (first, length) =
        (message.mailbox.start + message.bytes.start, message.bytes.end - message.bytes.start);
    let (bytes, mut request) =
        (std::ptr::slice_from_raw_parts_mut(first as *mut u8, length as usize), None);
    Box::new(move || {
        // MPI knows nothing of our streams.
        if request.is_none() && message.ready.has_passed()? {
            request = Some(start(&message, bytes));
        }
        Ok(request.as_mut().is_some_and(Request::is_done))
    })
}

impl Transport for Direct {
    fn send<'a>(&'a self, message: Message<'a>) -> Result<Transit<'a>> {
        // SAFETY: a mailbox is never freed, and the message has its part to itself.
        Ok(transit(message, |it, bytes| unsafe { it.world.start_send(it.peer, Tag::Data, bytes) }))
    }

    fn receive<'a>(&'a self, message: Message<'a>) -> Result<Transit<'a>> {
        // SAFETY: as above.
        Ok(transit(message, |it, bytes| unsafe {
            it.world.start_receive(it.peer, Tag::Data, bytes)
        }))
    }
}
