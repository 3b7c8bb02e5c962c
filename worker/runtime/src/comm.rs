//! The messages between ranks. No other file calls MPI.
//!
//! Every wait polls, since Open MPI moves nothing while a rank is outside it.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use halocline_plan::Rank;
use mpi::environment::Universe;
use mpi::request::StaticScope;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Equivalence, Source};

/// Commands go down, and results up, a tree with this many children to a rank.
const FAN_OUT: usize = 8;

#[derive(Clone, Copy)]
pub enum Tag {
    Down,
    Up,
    Data,
}

pub struct Comm {
    /// With one rank, MPI is never started.
    mpi: Option<(SimpleCommunicator, Universe)>,
    pub rank: Rank,
    pub ranks: usize,
    /// The same, among the ranks of this node.
    pub local_rank: usize,
    pub local_ranks: usize,
}

// SAFETY: MPI is started at the `Serialized` level, and a `Comm` is not `Sync`.
unsafe impl Send for Comm {}

pub struct Request(Option<mpi::request::Request<'static, [u8], StaticScope>>);

impl Request {
    pub fn is_done(&mut self) -> bool {
        self.0 = self.0.take().and_then(|request| request.test().err());
        self.0.is_none()
    }
}

/// Spins while the wait is short, and then sleeps for a small share of the time waited.
pub fn poll<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        match start.elapsed() {
            waited if waited < Duration::from_millis(5) => std::thread::yield_now(),
            waited => std::thread::sleep((waited / 128).min(Duration::from_micros(500))),
        }
    }
}

impl Comm {
    pub fn start(ranks: usize) -> Result<Comm> {
        if ranks == 1 {
            return Ok(Comm { mpi: None, rank: 0, ranks, local_rank: 0, local_ranks: 1 });
        }
        let (universe, threading) = mpi::initialize_with_threading(mpi::Threading::Serialized)
            .context("MPI is already running")?;
        ensure!(
            threading >= mpi::Threading::Serialized,
            "this MPI library does not support threads"
        );
        let world = universe.world();
        ensure!(
            world.size() as usize == ranks,
            "{ranks} ranks were started, but this one sees {}: the launcher does not belong to the MPI library",
            world.size()
        );
        let node = world.split_shared(world.rank());
        let (rank, local_rank, local_ranks) =
            (world.rank() as Rank, node.rank() as usize, node.size() as usize);
        drop(node);
        Ok(Comm { mpi: Some((world, universe)), rank, ranks, local_rank, local_ranks })
    }

    pub fn stop(&mut self) {
        self.mpi = None;
    }

    fn peer(&self, rank: Rank) -> mpi::topology::Process<'_> {
        self.mpi.as_ref().expect("a lone rank has no peers").0.process_at_rank(rank as i32)
    }

    /// # Safety
    /// The bytes must stay valid and unchanged until the request is done.
    pub unsafe fn start_send(&self, to: Rank, tag: Tag, bytes: *const [u8]) -> Request {
        // SAFETY: as the caller promises.
        let bytes = unsafe { &*bytes };
        Request(Some(self.peer(to).immediate_send_with_tag(StaticScope, bytes, tag as i32)))
    }

    /// # Safety
    /// The bytes must stay valid and unused until the request is done.
    pub unsafe fn start_receive(&self, from: Rank, tag: Tag, bytes: *mut [u8]) -> Request {
        // SAFETY: as the caller promises.
        let bytes = unsafe { &mut *bytes };
        Request(Some(self.peer(from).immediate_receive_into_with_tag(
            StaticScope,
            bytes,
            tag as i32,
        )))
    }

    pub fn send(&self, to: Rank, tag: Tag, bytes: &[u8]) {
        // SAFETY: the request is done before this returns.
        let mut request = unsafe { self.start_send(to, tag, bytes) };
        poll(|| request.is_done().then_some(()));
    }

    pub fn receive_into(&self, from: Rank, tag: Tag, bytes: &mut [u8]) {
        // SAFETY: the request is done before this returns.
        let mut request = unsafe { self.start_receive(from, tag, bytes) };
        poll(|| request.is_done().then_some(()));
    }

    fn receive(&self, from: Rank, tag: Tag) -> Vec<u8> {
        let status = poll(|| self.peer(from).immediate_probe_with_tag(tag as i32));
        let mut bytes = vec![0; status.count(u8::equivalent_datatype()) as usize];
        self.receive_into(from, tag, &mut bytes);
        bytes
    }

    fn children(&self) -> Range<Rank> {
        let first = self.rank * FAN_OUT + 1;
        first.min(self.ranks)..(first + FAN_OUT).min(self.ranks)
    }

    /// Rank 0's half of a broadcast.
    pub fn announce(&self, bytes: &[u8]) {
        self.children().for_each(|child| self.send(child, Tag::Down, bytes));
    }

    /// The other ranks' half.
    pub fn listen(&self) -> Vec<u8> {
        let bytes = self.receive((self.rank - 1) / FAN_OUT, Tag::Down);
        self.announce(&bytes);
        bytes
    }

    /// Merges a value from every rank. Only rank 0 gets the whole.
    pub fn gather<T>(&self, mut value: T, merge: impl Fn(&mut T, T)) -> Result<T>
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        for child in self.children() {
            merge(&mut value, postcard::from_bytes(&self.receive(child, Tag::Up))?);
        }
        if self.rank > 0 {
            self.send((self.rank - 1) / FAN_OUT, Tag::Up, &postcard::to_stdvec(&value)?);
        }
        Ok(value)
    }
}
