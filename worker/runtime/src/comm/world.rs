//! The calls to MPI, one thread at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use halocline_plan::Rank;
use mpi::environment::Universe;
use mpi::request::StaticScope;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Equivalence, Source};

use super::poll;

#[derive(Clone, Copy)]
pub enum Tag {
    Down,
    Up,
    Data,
    Invitation,
    Pulse,
}

pub fn library_version() -> String {
    mpi::environment::library_version().unwrap_or_default()
}

pub struct World {
    pub rank: Rank,
    /// A copy of `MPI_COMM_WORLD`, which a program may use itself. `None` once MPI has ended.
    mpi: Mutex<Option<(SimpleCommunicator, Universe)>>,
}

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
        let world = universe.world().duplicate();
        ensure!(
            world.size() as usize == ranks,
            "{ranks} ranks were started, but this one sees {}: the launcher does not belong to the MPI library",
            world.size()
        );
        let rank = world.rank() as Rank;
        Ok(Box::leak(Box::new(World { rank, mpi: Mutex::new(Some((world, universe))) })))
    }

    pub fn stop(&self) {
        self.turn().take();
    }

    fn turn(&self) -> MutexGuard<'_, Option<(SimpleCommunicator, Universe)>> {
        self.mpi.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, call: impl FnOnce(&SimpleCommunicator) -> T) -> T {
        call(&self.turn().as_ref().expect("nothing is sent after the end").0)
    }

    /// The first rank of each rank's node, and the name of the node of the rank before this one.
    pub fn nodes(&'static self) -> (Vec<Rank>, String) {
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

    /// Whether the library takes addresses in a GPU's memory. Open MPI and MPICH both say so here.
    pub fn is_cuda_aware(&self) -> bool {
        let _turn = self.turn();
        // SAFETY: that is the function's type, in every library that has it.
        unsafe {
            let library = libloading::os::unix::Library::this();
            library
                .get::<extern "C" fn() -> libc::c_int>("MPIX_Query_cuda_support")
                .is_ok_and(|query| query() == 1)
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
