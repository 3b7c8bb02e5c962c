//! The three devices behind one interface. Each keeps its memory apart from the host's.

mod affinity;
mod assembler;
mod bequest;
mod compiler;
mod cpu;
mod cuda;
pub mod delivery;
mod gpu;
mod graphs;
mod pages;
mod sim;
mod staging;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use anyhow::{Result, bail};
use halocline_codegen::Machine;
use halocline_codegen::gpu::Geometry;

pub use assembler::assemble_ptx;
pub use bequest::Bequest;
pub use gpu::{Gpu, list_gpus};
pub use staging::{Staging, lasting_staging, open_shared_staging, shared_staging};

use crate::comm::Comm;
use crate::config::{DeviceKind, Switches};

/// Work on one stream runs in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Main,
    /// Halos, and the cells that wait for them. It goes before `Main`.
    Rim,
}

/// A loaded entry point.
#[derive(Clone)]
pub enum Code {
    Native(compiler::Function),
    Simulated(Arc<(halocline_ptx_sim::Module, String)>),
    Cuda(cuda::Function),
}

/// The words that code is called with.
pub enum Call {
    Grid(Geometry, Vec<u64>),
    /// One call for each, on any thread.
    Tasks(Vec<Vec<u64>>),
}

/// A point in a stream.
#[derive(Clone)]
pub enum Mark {
    Passed(Instant),
    Cuda(Arc<cuda::Event>),
}

/// Memory that the other ranks of the node may be able to open. It is never freed.
pub struct Mailbox {
    pub start: u64,
    pub bytes: u64,
    /// Empty if none can.
    pub handle: Vec<u8>,
}

/// Turns generated source into code, on any thread.
pub trait Loader: Send + Sync {
    /// All that the output of `assemble` depends on besides the source.
    fn identity(&self) -> String;
    fn assemble(&self, source: &str, bequest: Option<Bequest>) -> Result<Vec<u8>>;
    fn load(&self, binary: &[u8], entry: &str) -> Result<Code>;
}

pub trait Device: Send {
    fn name(&self) -> String;
    fn machine(&self) -> Machine;
    /// `None` on a CPU with no C compiler.
    fn loader(&self) -> Option<Arc<dyn Loader>>;
    /// The bundle's own code for a kernel, if that needs no assembling.
    fn prebuilt(&self, _entry: &str) -> Result<Option<Code>> {
        Ok(None)
    }
    /// Makes the calling thread ready to use the device.
    fn enter(&self) -> Result<()> {
        Ok(())
    }

    /// Whether other ranks use this very device. They then take turns, at a cost for each turn.
    fn is_shared(&self) -> bool {
        false
    }

    /// How many blocks of this size, or tasks, run at a time.
    fn tiles_at_once(&self, code: &Code, threads: u32, shared_bytes: u32) -> Result<i64>;

    /// This rank's share of the bytes that are still to be had.
    fn free_bytes(&self) -> Result<u64>;
    /// A reservation of `bytes` is backed in multiples of this.
    fn granule(&self, bytes: u64) -> u64;
    /// Addresses with no memory behind them. `bytes` is a multiple of its granule.
    fn reserve(&self, bytes: u64) -> Result<u64>;
    fn unreserve(&self, start: u64, bytes: u64) -> Result<()>;
    /// Puts zeroed memory behind reserved addresses. Returns `false` if there is none left.
    fn back(&self, range: Range<u64>) -> Result<bool>;
    /// Whether `unback` takes any part of what is backed.
    fn unbacks_parts(&self) -> bool {
        false
    }
    /// Undoes one `back`, once all work has finished.
    fn unback(&self, range: Range<u64>) -> Result<()>;
    fn clear(&self, range: Range<u64>) -> Result<()>;

    /// This rank's share of the bytes a second that a plain copy from `from` to `to` reads and
    /// writes. It may spoil `to`.
    fn copy_rate(&self, to: u64, from: u64, bytes: u64) -> Result<Option<f64>>;

    /// Host memory that copies to and from can overlap with work. It lives until `unpin`.
    fn pin(&self, bytes: usize) -> Result<*mut u8>;
    /// Makes a mapping that is never undone as good for copies as memory from `pin`.
    fn pin_mapping(&self, _range: Range<u64>) -> Result<()> {
        Ok(())
    }
    /// # Safety
    /// The memory must come from `pin`, and no copy may still use it.
    unsafe fn unpin(&self, memory: *mut u8, bytes: usize) -> Result<()>;
    /// # Safety
    /// The host's bytes must stay valid until the stream has passed this point.
    unsafe fn copy_in(&self, stream: Stream, to: u64, from: *const [u8]) -> Result<()>;
    /// # Safety
    /// As for `copy_in`.
    unsafe fn copy_out(&self, stream: Stream, to: *mut [u8], from: u64) -> Result<()>;

    fn mailbox(&self, bytes: u64) -> Result<Mailbox>;
    /// The address here of another rank's mailbox.
    fn open_mailbox(&self, handle: &[u8]) -> Result<u64>;
    /// From device memory to device memory. Both must be backed.
    fn copy_across(&self, stream: Stream, to: u64, from: u64, bytes: u64) -> Result<()>;

    /// On the main stream, makes a [`delivery`] of `count` words to pinned memory, and zeroes them.
    ///
    /// # Safety
    /// The words must be backed, and the slips must stay valid until the stream has passed this point.
    unsafe fn deliver(&self, from: u64, to: &[AtomicU64], count: usize, ticket: u64) -> Result<()>;

    /// A device that works on the calling thread calls `meanwhile` now and then.
    fn launch(
        &self,
        stream: Stream,
        code: &Code,
        call: &Call,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()>;

    /// The code of these kernels in a further object for the CPU, if that is what this device runs.
    fn load_prebuilt(&self, _object: &[u8], entries: &[&str]) -> Result<Vec<Option<Code>>> {
        Ok(vec![None; entries.len()])
    }

    /// Starts a library's routine on the main stream.
    ///
    /// # Safety
    /// There must be an address for each operand, with its bytes backed.
    unsafe fn call_routine(&self, call: &halocline_routines::Call, addresses: &[u64])
    -> Result<()>;

    /// While this is on, launches may wait to be sent together, but not for longer than any other work.
    /// Returns whether it was on.
    fn gather(&self, _is_on: bool) -> Result<bool> {
        Ok(false)
    }

    fn mark(&self, _stream: Stream) -> Result<Mark> {
        Ok(Mark::Passed(Instant::now()))
    }
    /// Holds back later work on `stream` until `mark` has passed.
    fn follow(&self, _stream: Stream, _mark: &Mark) -> Result<()> {
        Ok(())
    }
}

impl Mark {
    pub fn has_passed(&self) -> Result<bool> {
        match self {
            Mark::Passed(_) => Ok(true),
            Mark::Cuda(event) => event.has_passed(),
        }
    }

    pub fn wait(&self) -> Result<()> {
        match self {
            Mark::Passed(_) => Ok(()),
            Mark::Cuda(event) => event.wait(),
        }
    }

    /// Both marks must have passed.
    pub fn seconds_since(&self, earlier: &Mark) -> Result<f64> {
        match (earlier, self) {
            (Mark::Passed(start), Mark::Passed(end)) => {
                Ok(end.duration_since(*start).as_secs_f64())
            }
            (Mark::Cuda(start), Mark::Cuda(end)) => end.seconds_since(start),
            _ => bail!("the marks are of different devices"),
        }
    }
}

/// The caller has replaced `Auto`, so that all ranks agree.
pub fn open(
    kind: DeviceKind,
    comm: &Comm,
    switches: &Switches,
    cpu_object: &[u8],
) -> Result<Box<dyn Device>> {
    Ok(match kind {
        DeviceKind::Gpu => Box::new(gpu::Card::open(switches.first_gpu, comm)?),
        DeviceKind::PtxSim => Box::new(sim::Simulator::new(comm.neighbours.len())),
        DeviceKind::Cpu | DeviceKind::Auto => {
            Box::new(cpu::Cpu::open(cpu_object, comm, switches.threads)?)
        }
    })
}
