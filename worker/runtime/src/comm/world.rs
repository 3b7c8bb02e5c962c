//! The calls to MPI, one thread at a time.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result, ensure};
use halocline_plan::Rank;
use mpi::environment::Universe;
use mpi::request::StaticScope;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Equivalence, Source};

use super::{cuda, poll};

#[derive(Clone, Copy)]
pub enum Tag {
    Down,
    Up,
    Data,
    Invitation,
    Pulse,
    /// Up the tree and down again, apart from the commands and results that are on their way.
    Around,
}

pub fn library_version() -> String {
    mpi::environment::library_version().unwrap_or_default()
}

pub struct World {
    pub rank: Rank,
    /// Once the ranks have met, a copy of `MPI_COMM_WORLD`, which a program may use itself. `None`
    /// once MPI has ended.
    mpi: Mutex<Option<(SimpleCommunicator, Universe)>>,
    prepare: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// Whether the library says that it takes addresses in a GPU's memory, and whether its parts agree.
    pub claims_cuda: bool,
    pub has_cuda: bool,
}

/// What a rank sends to all the others together, to open its connections.
const WARMING_BYTES: usize = 64 << 20;

// SAFETY: MPI runs at the `Serialized` level at least, and every call holds the lock.
unsafe impl Send for World {}
// SAFETY: as above.
unsafe impl Sync for World {}

pub struct Request(&'static World, Option<mpi::request::Request<'static, [u8], StaticScope>>);

// SAFETY: as for the world, whose lock it takes.
unsafe impl Send for Request {}

impl Request {
    pub fn is_done(&mut self) -> bool {
        let _turn = self.0.turn();
        self.1 = self.1.take().and_then(|request| request.test().err());
        self.1.is_none()
    }
}

/// Only a rank that is about to report an error drops one early, and rsmpi would panic.
impl Drop for Request {
    fn drop(&mut self) {
        std::mem::forget(self.1.take());
    }
}

impl World {
    /// With `shared`, the program's threads call MPI as well.
    pub fn start(ranks: usize, shared: bool) -> Result<&'static World> {
        let needed = if shared { mpi::Threading::Multiple } else { mpi::Threading::Serialized };
        let (universe, threading) =
            mpi::initialize_with_threading(needed).context("MPI is already running")?;
        ensure!(threading >= needed, "this MPI library does not support threads");
        let world = universe.world();
        ensure!(
            world.size() as usize == ranks,
            "{ranks} ranks were started, but this one sees {}: the launcher does not belong to the MPI library",
            world.size()
        );
        let rank = world.rank() as Rank;
        Ok(Box::leak(Box::new(World {
            rank,
            mpi: Mutex::new(Some((world, universe))),
            prepare: OnceLock::new(),
            claims_cuda: cuda::is_claimed(),
            has_cuda: cuda::is_confirmed(),
        })))
    }

    pub fn stop(&self) {
        self.turn().take();
    }

    fn turn(&self) -> MutexGuard<'_, Option<(SimpleCommunicator, Universe)>> {
        thread_local! {
            static IS_PREPARED: Cell<bool> = const { Cell::new(false) };
        }
        let turn = self.mpi.lock().unwrap_or_else(PoisonError::into_inner);
        self.prepare
            .get()
            .filter(|_| !IS_PREPARED.replace(true))
            .into_iter()
            .for_each(|prepare| prepare());
        turn
    }

    fn with<T>(&self, call: impl FnOnce(&SimpleCommunicator) -> T) -> T {
        call(&self.turn().as_ref().expect("nothing is sent after the end").0)
    }

    /// Sends the first messages. Gives the first rank of each rank's node, and the name of the node
    /// of the rank before this one.
    pub fn meet(&'static self) -> (Vec<Rank>, String) {
        self.turn().iter_mut().for_each(|(world, _)| *world = world.duplicate());
        let firsts = self.with(|world| {
            let node = world.split_shared(world.rank());
            let (mut local, mut firsts) =
                (vec![0usize; node.size() as usize], vec![0usize; world.size() as usize]);
            node.all_gather_into(&self.rank, &mut local[..]);
            world.all_gather_into(&local[0], &mut firsts[..]);
            firsts
        });
        let (ranks, name) = (firsts.len(), mpi::environment::processor_name().unwrap_or_default());
        // SAFETY: the request is done before the name is dropped.
        let mut request =
            unsafe { self.start_send((self.rank + 1) % ranks, Tag::Pulse, name.as_bytes()) };
        let before = self.receive((self.rank + ranks - 1) % ranks, Tag::Pulse);
        poll(|| request.is_done().then_some(()));
        (firsts, String::from_utf8_lossy(&before).into_owned())
    }

    /// Has each thread call this before its next call to MPI. Any call may advance a transfer from
    /// a GPU's memory, for which UCX needs the thread to have a CUDA context.
    pub fn prepare_threads(&self, prepare: impl Fn() + Send + Sync + 'static) {
        assert!(self.prepare.set(Box::new(prepare)).is_ok(), "a rank has one device");
    }

    /// Opens every connection that MPI would otherwise open at its first use. It has one for each
    /// pair of interfaces, and uses the later ones only for a long message, or in turn for short ones.
    pub fn connect_all(&'static self, ranks: usize) {
        let longest = (WARMING_BYTES / ranks).clamp(1 << 20, 16 << 20);
        let (sent, mut received) = (vec![0; longest], vec![0; longest]);
        for shift in 1..ranks {
            for bytes in [1; 8].into_iter().chain([longest]) {
                // SAFETY: the request is done before the bytes are dropped.
                let mut request = unsafe {
                    self.start_send((self.rank + shift) % ranks, Tag::Around, &sent[..bytes])
                };
                self.receive_into(
                    (self.rank + ranks - shift) % ranks,
                    Tag::Around,
                    &mut received[..bytes],
                );
                poll(|| request.is_done().then_some(()));
            }
        }
    }

    /// # Safety
    /// The bytes must stay valid and unchanged until the request is done.
    pub unsafe fn start_send(&'static self, to: Rank, tag: Tag, bytes: *const [u8]) -> Request {
        // SAFETY: as the caller promises.
        let bytes = unsafe { &*bytes };
        self.with(|world| {
            let peer = world.process_at_rank(to as i32);
            Request(self, Some(peer.immediate_send_with_tag(StaticScope, bytes, tag as i32)))
        })
    }

    /// # Safety
    /// The bytes must stay valid and unused until the request is done.
    pub unsafe fn start_receive(&'static self, from: Rank, tag: Tag, bytes: *mut [u8]) -> Request {
        // SAFETY: as the caller promises.
        let bytes = unsafe { &mut *bytes };
        self.with(|world| {
            let peer = world.process_at_rank(from as i32);
            Request(
                self,
                Some(peer.immediate_receive_into_with_tag(StaticScope, bytes, tag as i32)),
            )
        })
    }

    pub fn send(&'static self, to: Rank, tag: Tag, bytes: &[u8]) {
        // SAFETY: the request is done before this returns.
        let mut request = unsafe { self.start_send(to, tag, bytes) };
        poll(|| request.is_done().then_some(()));
    }

    pub fn receive_into(&'static self, from: Rank, tag: Tag, bytes: &mut [u8]) {
        // SAFETY: the request is done before this returns.
        let mut request = unsafe { self.start_receive(from, tag, bytes) };
        poll(|| request.is_done().then_some(()));
    }

    /// A message, if one has begun to arrive.
    pub fn try_receive(&'static self, from: Rank, tag: Tag) -> Option<Vec<u8>> {
        let length = self.with(|world| {
            let status = world.process_at_rank(from as i32).immediate_probe_with_tag(tag as i32)?;
            Some(status.count(u8::equivalent_datatype()))
        })?;
        let mut bytes = vec![0; length as usize];
        self.receive_into(from, tag, &mut bytes);
        Some(bytes)
    }

    pub fn receive(&'static self, from: Rank, tag: Tag) -> Vec<u8> {
        poll(|| self.try_receive(from, tag))
    }
}
