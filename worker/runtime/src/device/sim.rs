//! The `ptx-sim` device: the very kernels that a GPU gets, with every access checked.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail};
use halocline_codegen::Machine;
use halocline_ptx_sim::{Memory, Module};
use halocline_routines::OnCpu;

use super::{Call, Code, Device, Loader, Mailbox, Stream, pages};

pub struct Simulator {
    memory: RefCell<Memory>,
    local_ranks: usize,
    routines: RefCell<OnCpu>,
}

impl Simulator {
    pub fn new(local_ranks: usize) -> Simulator {
        Simulator { memory: RefCell::default(), local_ranks, routines: RefCell::default() }
    }
}

struct Parser;

impl Loader for Parser {
    fn identity(&self) -> String {
        "ptx-sim".into()
    }

    fn assemble(&self, source: &str, _: Option<super::Bequest>) -> Result<Vec<u8>> {
        Ok(source.into())
    }

    fn load(&self, binary: &[u8], entry: &str) -> Result<Code> {
        Ok(Code::Simulated(Arc::new((Module::parse(str::from_utf8(binary)?)?, entry.into()))))
    }
}

impl Device for Simulator {
    fn name(&self) -> String {
        "ptx-sim".into()
    }

    fn machine(&self) -> Machine {
        Machine::Gpu { processors: 1, shared_bytes: 96 << 10, copies_ahead: true }
    }

    fn loader(&self) -> Option<Arc<dyn Loader>> {
        Some(Arc::new(Parser))
    }

    fn tiles_at_once(&self, _: &Code, _: u32, _: u32) -> Result<i64> {
        Ok(4)
    }

    fn copy_rate(&self, _: u64, _: u64, _: u64) -> Result<Option<f64>> {
        Ok(None)
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(pages::free_bytes(self.local_ranks))
    }

    /// So fine that a read of one cell too many is caught.
    fn granule(&self, _: u64) -> u64 {
        1
    }

    fn reserve(&self, bytes: u64) -> Result<u64> {
        pages::reserve(bytes)
    }

    fn unreserve(&self, start: u64, bytes: u64) -> Result<()> {
        pages::unreserve(start, bytes)
    }

    fn back(&self, range: Range<u64>) -> Result<bool> {
        let backed = pages::back(&range);
        if backed {
            pages::clear(&range);
            self.memory.borrow_mut().allow(range);
        }
        Ok(backed)
    }

    fn unback(&self, range: Range<u64>) -> Result<()> {
        self.memory.borrow_mut().forbid(range);
        Ok(())
    }

    fn mailbox(&self, bytes: u64) -> Result<Mailbox> {
        pages::mailbox(bytes)
            .inspect(|it| self.memory.borrow_mut().allow(it.start..it.start + bytes))
    }

    pages::host_side_copies!();

    /// NVIDIA's libraries come with no PTX that could be simulated, so the CPU's stand in.
    unsafe fn call_routine(
        &self,
        call: &halocline_routines::Call,
        addresses: &[u64],
    ) -> Result<()> {
        let in_turn = |count, task: &(dyn Fn(usize) + Sync)| (0..count).for_each(task);
        // SAFETY: as the caller promises.
        unsafe { self.routines.borrow_mut().run(call, addresses, &in_turn) };
        Ok(())
    }

    fn launch(
        &self,
        _: Stream,
        code: &Code,
        call: &Call,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let (Code::Simulated(code), Call::Grid(geometry, words)) = (code, call) else {
            bail!("the code is for another device");
        };
        let (module, entry) = &**code;
        meanwhile();
        let (block, memory) = ([geometry.threads, 1, 1], self.memory.borrow());
        // SAFETY: only backed ranges are allowed.
        unsafe {
            module.launch(entry, geometry.grid, block, geometry.shared_bytes, words, &memory)
        }?;
        drop(memory);
        meanwhile();
        Ok(())
    }
}
