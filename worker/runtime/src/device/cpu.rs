//! The `cpu` device: generated C on a pool of threads.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail};
use halocline_codegen::Machine;
use halocline_routines::OnCpu;
use libloading::os::unix::Library;

use super::compiler::{Compiler, function};
use super::{Call, Code, Device, Loader, Mailbox, Stream, affinity, pages};
use crate::comm::Comm;
use crate::process::guards::PAGE;

/// Private arrays live on these stacks.
const STACK_BYTES: usize = 256 << 20;

/// Buffers start at different offsets in their pages, so that the same cell of several arrays
/// does not fall in one set of the cache.
const STAGGER: u64 = 17 * 64;

pub struct Cpu {
    /// A program with no kernel has none.
    generic: Option<Library>,
    /// The calling thread works too, so this has one thread fewer than `threads`.
    pool: Option<rayon::ThreadPool>,
    threads: usize,
    local_ranks: usize,
    reservations: Cell<u64>,
    routines: RefCell<OnCpu>,
}

impl Cpu {
    /// Every rank calls this.
    pub fn open(generic: &[u8], comm: &Comm, threads: Option<usize>) -> Result<Cpu> {
        let (own, local_ranks) = (affinity::allowed(), comm.neighbours.len());
        // A quota may allow fewer than the launcher does.
        let cores = std::thread::available_parallelism()?.get();
        let share = affinity::share(cores, &own, &comm.on_node(own.clone())?);
        let threads = threads.unwrap_or(share).max(1);
        affinity::bind_in_turn(comm.local_rank, local_ranks);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads - 1).stack_size(STACK_BYTES);
        let pool = (threads > 1).then(|| pool.build()).transpose()?;
        let generic = (!generic.is_empty()).then(|| crate::object::load_with_lines(generic));
        let generic = generic.transpose().context("cannot load the bundle's CPU code")?;
        let (reservations, routines) = Default::default();
        Ok(Cpu { generic, pool, threads, local_ranks, reservations, routines })
    }

    /// Runs a task for each number below `count`. The calling thread calls `meanwhile` between its own.
    fn share_out(&self, count: usize, run: &(dyn Fn(usize) + Sync), meanwhile: &mut dyn FnMut()) {
        // Each thread starts on a share of its own, whose cells its cache may still hold from the
        // last launch, and then helps with the others.
        let threads = self.threads.min(count);
        let share_start = |thread: usize| thread * count / threads;
        let next: Vec<_> =
            (0..threads).map(|thread| AtomicUsize::new(share_start(thread))).collect();
        let work = |thread: usize, between: &mut dyn FnMut()| {
            for share in (thread..threads).chain(0..thread) {
                loop {
                    between();
                    let task = next[share].fetch_add(1, Ordering::Relaxed);
                    if task >= share_start(share + 1) {
                        break;
                    }
                    run(task);
                }
            }
        };
        match &self.pool {
            Some(pool) if threads > 1 => pool.in_place_scope(|scope| {
                let work = &work;
                (1..threads).for_each(|thread| scope.spawn(move |_| work(thread, &mut || {})));
                work(0, meanwhile);
            }),
            _ => work(0, meanwhile),
        }
    }
}

impl Device for Cpu {
    fn name(&self) -> String {
        format!("cpu, {} thread{}", self.threads, if self.threads == 1 { "" } else { "s" })
    }

    fn machine(&self) -> Machine {
        Machine::Cpu { threads: self.threads }
    }

    fn loader(&self) -> Option<Arc<dyn Loader>> {
        let versioned = (14..30).rev().map(|version| format!("clang-{version}"));
        let mut names =
            ["clang".into()].into_iter().chain(versioned).chain(["gcc".into(), "cc".into()]);
        Some(Arc::new(Compiler(names.find_map(|name: String| which::which(name).ok())?)))
    }

    fn prebuilt(&self, entry: &str) -> Result<Option<Code>> {
        function(self.generic.as_ref().context("the bundle has no CPU code")?, entry).map(Some)
    }

    fn load_prebuilt(&self, object: &[u8], entries: &[&str]) -> Result<Vec<Option<Code>>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let library = &*Box::leak(Box::new(crate::object::load(object)?));
        entries.iter().map(|entry| function(library, entry).map(Some)).collect()
    }

    fn tiles_at_once(&self, _: &Code, _: u32, _: u32) -> Result<i64> {
        Ok(self.threads as i64)
    }

    fn copy_rate(&self, to: u64, from: u64, bytes: u64) -> Result<Option<f64>> {
        unsafe extern "C" fn copy(words: *const u64) {
            // SAFETY: the words are those below, and name backed memory.
            unsafe {
                std::ptr::copy_nonoverlapping(
                    *words.add(1) as *const u8,
                    *words as *mut u8,
                    *words.add(2) as usize,
                )
            }
        }
        let share = bytes / self.threads as u64;
        let tasks = (0..self.threads as u64)
            .map(|thread| vec![to + thread * share, from + thread * share, share]);
        let start = std::time::Instant::now();
        self.launch(Stream::Main, &Code::Native(copy), &Call::Tasks(tasks.collect()), &mut || {})?;
        Ok(Some(2.0 * bytes as f64 / start.elapsed().as_secs_f64()))
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(pages::free_bytes(self.local_ranks))
    }

    fn granule(&self, _: u64) -> u64 {
        64
    }

    fn reserve(&self, bytes: u64) -> Result<u64> {
        let count = self.reservations.replace(self.reservations.get() + 1);
        Ok(pages::reserve(bytes + *PAGE)? + count * STAGGER % *PAGE)
    }

    fn unreserve(&self, start: u64, bytes: u64) -> Result<()> {
        pages::unreserve(start / *PAGE * *PAGE, bytes + *PAGE)
    }

    fn back(&self, range: Range<u64>) -> Result<bool> {
        Ok(pages::back(&range))
    }

    fn unback(&self, range: Range<u64>) -> Result<()> {
        // The pages at the ends may be shared with a range that stays.
        let whole = range.start.next_multiple_of(*PAGE)..range.end / *PAGE * *PAGE;
        if whole.is_empty() {
            return self.clear(range);
        }
        pages::clear(&(range.start..whole.start));
        pages::clear(&(whole.end..range.end));
        pages::unback(&whole)
    }

    fn mailbox(&self, bytes: u64) -> Result<Mailbox> {
        pages::mailbox(bytes)
    }

    pages::host_side_copies!();

    fn launch(
        &self,
        _: Stream,
        code: &Code,
        call: &Call,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let (&Code::Native(function), Call::Tasks(tasks)) = (code, call) else {
            bail!("the code is for another device");
        };
        // SAFETY: the words follow the code's convention, and the plan backs what it touches.
        self.share_out(tasks.len(), &|task| unsafe { function(tasks[task].as_ptr()) }, meanwhile);
        Ok(())
    }

    unsafe fn call_routine(
        &self,
        call: &halocline_routines::Call,
        addresses: &[u64],
    ) -> Result<()> {
        let parallel =
            |count, task: &(dyn Fn(usize) + Sync)| self.share_out(count, task, &mut || {});
        // SAFETY: as the caller promises.
        unsafe { self.routines.borrow_mut().run(call, addresses, &parallel) };
        Ok(())
    }
}
