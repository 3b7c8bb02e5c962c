//! Within a node, a rank copies straight into its neighbour's mailbox.
//!
//! MPI carries only the invitation, which says where, and the word that it is done.

use std::cell::RefCell;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{Message, Transit, Transport};
use crate::comm::Tag;
use crate::device::{Device, Mark, Stream};

#[derive(Default)]
pub struct Peer {
    /// The address here of each mailbox, by its handle.
    opened: RefCell<FxHashMap<Vec<u8>, u64>>,
}

impl Peer {
    pub fn open(&self, device: &dyn Device, handle: Vec<u8>) -> Result<u64> {
        let mut opened = self.opened.borrow_mut();
        if let Some(&start) = opened.get(&handle) {
            return Ok(start);
        }
        let start = device.open_mailbox(&handle)?;
        Ok(*opened.entry(handle).or_insert(start))
    }
}

impl Transport for Peer {
    fn send<'a>(&'a self, message: Message<'a>) -> Result<Transit<'a>> {
        let Message { device, world, mailbox, peer, bytes, .. } = message;
        let mut copied: Option<Mark> = None;
        Ok(Box::new(move || {
            if copied.is_none()
                && let Some(invitation) = world.try_receive(peer, Tag::Invitation)
            {
                let (handle, offset): (Vec<u8>, u64) = postcard::from_bytes(&invitation)?;
                let to = self.open(device, handle)? + offset;
                device.copy_across(
                    Stream::Rim,
                    to,
                    mailbox.start + bytes.start,
                    bytes.end - bytes.start,
                )?;
                copied = Some(device.mark(Stream::Rim)?);
            }
            let done = copied.as_ref().map_or(Ok(false), Mark::has_passed)?;
            if done {
                world.send(peer, Tag::Data, &[]);
            }
            Ok(done)
        }))
    }

    fn receive<'a>(&'a self, message: Message<'a>) -> Result<Transit<'a>> {
        let Message { world, mailbox, peer, bytes, ready, .. } = message;
        let mut invited = false;
        Ok(Box::new(move || {
            if !invited && ready.has_passed()? {
                world.send(
                    peer,
                    Tag::Invitation,
                    &postcard::to_stdvec(&(&mailbox.handle, bytes.start))?,
                );
                invited = true;
            }
            Ok(invited && world.try_receive(peer, Tag::Data).is_some())
        }))
    }
}
