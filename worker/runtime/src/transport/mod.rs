//! The ways for a message to get from one rank's mailbox to another's.
//!
//! A mailbox is device memory in which messages lie packed. A transport never waits: it gives a
//! [`Transit`], which does what it can each time that it is called.

mod direct;
mod peer;
mod staged;
mod survey;
mod trial;

use std::ops::Range;

use anyhow::{Result, ensure};
use halocline_plan::Rank;

use crate::comm::{Comm, World};
use crate::config::{DeviceKind, TransportKind};
use crate::device::{Device, Mailbox, Mark, Staging};

/// Returns whether the message has left the mailbox, or is in it for the rim's stream to see.
pub type Transit<'a> = Box<dyn FnMut() -> Result<bool> + 'a>;

pub struct Message<'a> {
    pub device: &'a dyn Device,
    pub world: &'static World,
    pub mailbox: &'a Mailbox,
    pub peer: Rank,
    /// Where it lies in the mailbox.
    pub bytes: Range<u64>,
    /// By then what is sent has been packed, and what came before has been unpacked. The rim's
    /// stream follows it.
    pub ready: Mark,
}

pub trait Transport: Send {
    /// Called before a mailbox of this size is used.
    fn reserve(&mut self, _device: &dyn Device, _bytes: u64) -> Result<()> {
        Ok(())
    }
    fn send<'a>(&'a self, message: Message<'a>) -> Result<Transit<'a>>;
    fn receive<'a>(&'a self, message: Message<'a>) -> Result<Transit<'a>>;
}

/// The transport within a node, and the one between nodes.
pub struct Transports {
    pub kinds: [TransportKind; 2],
    ways: [Box<dyn Transport>; 2],
}

impl Transports {
    /// Every rank calls this, and gets the same.
    pub fn choose(
        wanted: Option<TransportKind>,
        kind: DeviceKind,
        device: &dyn Device,
        comm: &Comm,
        mailbox: &Mailbox,
    ) -> Result<Transports> {
        use TransportKind::{Peer, Shared};
        let is_near = |kind| matches!(kind, Peer | Shared);
        let tried = comm.agree(|| match wanted {
            Some(wanted) => Vec::from_iter(is_near(wanted).then_some(wanted)),
            None if kind != DeviceKind::Gpu => Vec::new(),
            // Within one card a copy has to wait for its process's turn, and one through the host does not.
            None if device.is_shared() => vec![Shared],
            None => vec![Peer, Shared],
        })?;
        let connect = |kind| {
            let way = peer::Peer::connect(kind, device, comm, mailbox).transpose()?;
            Some(way.map(|way| (kind, way)))
        };
        let near = tried.into_iter().find_map(connect).transpose()?;
        ensure!(
            near.is_some() || !wanted.is_some_and(is_near),
            "the ranks of a node cannot write to each other's memory"
        );
        let far = Transports::far(wanted, kind, comm)?;
        let plain = || -> Box<dyn Transport> {
            match far {
                TransportKind::Direct => Box::new(direct::Direct),
                _ => Box::new(staged::Staged(Staging::new())),
            }
        };
        Ok(match near {
            Some((near, way)) => Transports { kinds: [near, far], ways: [Box::new(way), plain()] },
            None => Transports { kinds: [far; 2], ways: [plain(), plain()] },
        })
    }

    /// For a program's own messages, which all go through MPI. Every rank calls this, and gets the same.
    pub fn of_program(
        wanted: Option<TransportKind>,
        kind: DeviceKind,
        device: &dyn Device,
        comm: &Comm,
    ) -> Result<TransportKind> {
        // As for halos, a copy within one card would have to wait for its process's turn.
        let takes_turns = !comm.all(kind != DeviceKind::Gpu || !device.is_shared())?;
        Transports::far(wanted.or(takes_turns.then_some(TransportKind::Staged)), kind, comm)
    }

    /// Whether MPI is given addresses on the device, or on the host.
    fn far(wanted: Option<TransportKind>, kind: DeviceKind, comm: &Comm) -> Result<TransportKind> {
        use TransportKind::{Direct, Staged};
        // A user who asks for `direct` may know better than the library's parts say.
        let World { claims_cuda, has_cuda, .. } = *comm.world();
        let is_aware = if wanted == Some(Direct) { claims_cuda } else { has_cuda };
        let addressable = comm.all(kind != DeviceKind::Gpu || is_aware)?;
        ensure!(addressable || wanted != Some(Direct), "this MPI library is not CUDA-aware");
        // The simulator stands for a GPU under the MPI that most machines have.
        Ok(match wanted {
            Some(wanted @ (Direct | Staged)) => wanted,
            _ if addressable && kind != DeviceKind::PtxSim => Direct,
            _ => Staged,
        })
    }

    /// What the planner assumes of a link between nodes. docs/scaling.md gives the figures' sources.
    pub fn network_bytes_per_second(&self) -> f64 {
        if self.kinds[1] == TransportKind::Staged { 3.65e9 } else { 22e9 }
    }

    fn number(comm: &Comm, peer: Rank) -> usize {
        comm.neighbours.binary_search(&peer).is_err().into()
    }

    pub fn to(&self, comm: &Comm, peer: Rank) -> &dyn Transport {
        &*self.ways[Transports::number(comm, peer)]
    }

    pub fn reserve(
        &mut self,
        device: &dyn Device,
        comm: &Comm,
        peer: Rank,
        bytes: u64,
    ) -> Result<()> {
        self.ways[Transports::number(comm, peer)].reserve(device, bytes)
    }
}
