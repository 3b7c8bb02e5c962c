//! The `gpu` device, through the CUDA driver alone.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Result, bail, ensure};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use halocline_codegen::Machine;
use halocline_codegen::gpu::Geometry;
use halocline_ir::Diagnostic;
use halocline_routines::Nvidia;

use super::assembler::Assembler;
use super::cuda::{Context, Event, Graph, Handle, check, obtain};
use super::graphs::{Driver, Graphs, Launch, Role};
use super::{Call, Code, Device, Loader, Mailbox, Mark, Stream};
use crate::comm::Comm;

/// The driver takes PTX as it takes its own output, if a zero ends it.
const DELIVER: &str = concat!(include_str!("deliver.ptx"), "\0");
/// From this compute capability and driver on, a kernel of a graph can start while the one before it
/// ends. That brings a result to the host 1.4 µs sooner on an H100.
const STARTS_EARLY: (i32, i32) = (9, 12_030);
/// From this compute capability on, there is `cp.async`.
const COPIES_AHEAD: i32 = 8;
const DELIVERY: Geometry = Geometry { grid: [1; 3], threads: 256, shared_bytes: 0 };

#[derive(Clone, Debug)]
pub struct Gpu {
    pub index: u32,
    pub name: String,
    pub memory_bytes: u64,
    pub uuid: String,
}

/// Our PTX is of version 8.0, which came with this CUDA.
const OLDEST_DRIVER: i32 = 12_000;

/// The GPUs that this process may use: none if there is no driver. One that is broken is an error,
/// since the CPU would otherwise take the GPU's place unnoticed.
pub fn list_gpus() -> Result<Vec<Gpu>> {
    use sys::CUresult::{CUDA_ERROR_NO_DEVICE, CUDA_ERROR_STUB_LIBRARY};
    let unusable = |why: String| {
        let help =
            "mend it until `nvidia-smi` works, or do without GPUs: set CUDA_VISIBLE_DEVICES=''";
        anyhow::Error::from(
            Diagnostic::error(format!("NVIDIA's driver cannot be used: {why}")).help(help),
        )
    };
    // This is CUDA's own way to do without GPUs, and it must work whatever state the driver is in.
    if std::env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|list| list.is_empty()) {
        return Ok(Vec::new());
    }
    // SAFETY: the other calls are made only if the library is there, and each sets its value.
    let (version, count) = unsafe {
        match sys::is_culib_present().then(|| sys::cuInit(0)) {
            None | Some(CUDA_ERROR_NO_DEVICE | CUDA_ERROR_STUB_LIBRARY) => return Ok(Vec::new()),
            Some(status) => check(status).map_err(|error| unusable(error.to_string()))?,
        }
        (
            obtain(|version| sys::cuDriverGetVersion(version))?,
            obtain(|count| sys::cuDeviceGetCount(count))?,
        )
    };
    if version < OLDEST_DRIVER {
        let own = format!("{}.{}", version / 1000, version % 1000 / 10);
        return Err(unusable(format!(
            "it is for CUDA {own}, and one for CUDA 12 is needed (525 or newer)"
        )));
    }
    (0..count).map(describe).collect()
}

fn describe(index: i32) -> Result<Gpu> {
    let mut name = [0u8; 256];
    // SAFETY: each call sets its value, and the name's buffer is longer than stated.
    let (memory, id, card) = unsafe {
        let device = obtain(|device| sys::cuDeviceGet(device, index))?;
        check(sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        (
            obtain(|bytes| sys::cuDeviceTotalMem_v2(bytes, device))?,
            obtain(|id| sys::cuDeviceGetUuid_v2(id, device))?,
            obtain(|id| sys::cuDeviceGetUuid(id, device))?,
        )
    };
    // For a MIG instance, the first version of the call names the whole card.
    let kind = if id.bytes == card.bytes { "GPU" } else { "MIG" };
    let id = format!("{:032x}", u128::from_be_bytes(id.bytes.map(|byte| byte as u8)));
    Ok(Gpu {
        index: index as u32,
        name: CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned(),
        memory_bytes: memory as u64,
        uuid: format!(
            "{kind}-{}-{}-{}-{}-{}",
            &id[..8],
            &id[8..12],
            &id[12..16],
            &id[16..20],
            &id[20..]
        ),
    })
}

pub struct Card {
    gpu: Gpu,
    device: sys::CUdevice,
    assembler: Arc<Assembler>,
    context: Context,
    streams: [Handle<sys::CUstream>; 2],
    deliver: Code,
    delivers_early: bool,
    copies_ahead: bool,
    processors: u32,
    /// The ranks that use this card.
    sharers: u64,
    /// The least that can be mapped. Smaller buffers are allocated whole, in the ordinary way.
    page: u64,
    whole: RefCell<std::collections::HashSet<u64>>,
    /// Whether launches are being gathered, and those that have been.
    gathers: Cell<bool>,
    gathered: RefCell<Vec<Launch>>,
    graphs: RefCell<Graphs<Graph>>,
    routines: RefCell<Option<Nvidia>>,
}

impl Card {
    /// Every rank calls this. Those of a node take the GPUs that they see in turn, from `first` on.
    pub fn open(first: usize, comm: &Comm) -> Result<Card> {
        let mut gpus = list_gpus()?;
        ensure!(
            !gpus.is_empty(),
            "no NVIDIA GPU was found: check `nvidia-smi`, or use `--device cpu`"
        );
        let gpu = gpus.swap_remove((first + comm.local_rank) % gpus.len());
        // A scheduler may show each rank another card under the same number.
        let sharers =
            comm.on_node(gpu.uuid.clone())?.iter().filter(|it| **it == gpu.uuid).count() as u64;
        // SAFETY: the driver is loaded, and each call sets its value.
        unsafe {
            let device = obtain(|device| sys::cuDeviceGet(device, gpu.index as i32))?;
            let mut address = [0u8; 32];
            if check(sys::cuDeviceGetPCIBusId(address.as_mut_ptr().cast(), 31, device)).is_ok() {
                super::affinity::bind_near(CStr::from_bytes_until_nul(&address)?.to_str()?);
            }
            let context = Handle(obtain(|context| sys::cuDevicePrimaryCtxRetain(context, device))?);
            context.enter()?;
            comm.prepare_threads(move || {
                context.enter().unwrap_or_else(|error| crate::crash::fail(error))
            });
            let attribute = |which| obtain(|value| sys::cuDeviceGetAttribute(value, which, device));
            let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            ensure!(major >= 7, "the {} is too old: compute capability 7.0 is needed", gpu.name);
            let (mut lowest, mut highest) = (0, 0);
            check(sys::cuCtxGetStreamPriorityRange(&mut lowest, &mut highest))?;
            let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
            let stream = |priority| {
                obtain(|stream| sys::cuStreamCreateWithPriority(stream, flags, priority))
                    .map(Handle)
            };
            let least = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
            let page = obtain(|page| {
                sys::cuMemGetAllocationGranularity(page, &properties(device), least)
            })?;
            let version = obtain(|version| sys::cuDriverGetVersion(version))?;
            let delivers_early = major >= STARTS_EARLY.0 && version >= STARTS_EARLY.1;
            let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            let assembler = Assembler {
                architecture: format!("sm_{major}{minor}"),
                context,
                identity: format!("{} {version}", gpu.name),
                most_shared_bytes: attribute(
                    Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                )?,
            };
            Ok(Card {
                gpu,
                device,
                deliver: assembler.load(delivery(delivers_early).as_bytes(), "deliver")?,
                delivers_early,
                copies_ahead: major >= COPIES_AHEAD,
                assembler: Arc::new(assembler),
                context,
                streams: [stream(lowest)?, stream(highest)?],
                processors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
                sharers,
                page: page as u64,
                whole: Default::default(),
                gathers: Cell::new(false),
                gathered: RefCell::default(),
                graphs: RefCell::new(Graphs::new()),
                routines: RefCell::default(),
            })
        }
    }

    /// For work that comes after all the launches so far.
    fn stream(&self, stream: Stream) -> Result<sys::CUstream> {
        self.graphs
            .borrow_mut()
            .send(&self.streams[Stream::Main as usize], self.gathered.take())?;
        Ok(self.streams[stream as usize].0)
    }
}

fn delivery(is_early: bool) -> String {
    if is_early {
        DELIVER.replace("sm_70", "sm_90").replace("// If early: ", "")
    } else {
        DELIVER.into()
    }
}

fn launch_of(code: &Code, call: &Call, role: Role) -> Result<Launch> {
    let (Code::Cuda(function), Call::Grid(geometry, words)) = (code, call) else {
        bail!("the code is for another device");
    };
    Ok(Launch { function: function.0 as usize, geometry: *geometry, words: words.clone(), role })
}

fn properties(device: sys::CUdevice) -> sys::CUmemAllocationProp {
    sys::CUmemAllocationProp {
        type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
        location: sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            id: device,
        },
        win32HandleMetaData: null_mut(),
        // SAFETY: the flags are plain integers, for which zero asks for nothing special.
        allocFlags: unsafe { std::mem::zeroed() },
    }
}

impl Device for Card {
    fn name(&self) -> String {
        format!("gpu {}, {}", self.gpu.index, self.gpu.name)
    }

    fn machine(&self) -> Machine {
        Machine::Gpu {
            processors: self.processors,
            shared_bytes: self.assembler.most_shared_bytes as u32,
            copies_ahead: self.copies_ahead,
        }
    }

    fn loader(&self) -> Option<Arc<dyn Loader>> {
        Some(self.assembler.clone())
    }

    fn enter(&self) -> Result<()> {
        self.context.enter()
    }

    fn is_shared(&self) -> bool {
        self.sharers > 1
    }

    fn tiles_at_once(&self, code: &Code, threads: u32, shared_bytes: u32) -> Result<i64> {
        let Code::Cuda(function) = code else { bail!("the code is for another device") };
        let (threads, shared_bytes) = (threads as i32, shared_bytes as usize);
        // SAFETY: the call sets the count.
        let blocks = unsafe {
            obtain(|blocks| {
                sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    blocks,
                    function.0,
                    threads,
                    shared_bytes,
                )
            })
        }?;
        Ok(i64::from(blocks.max(1)) * i64::from(self.processors))
    }

    fn copy_rate(&self, to: u64, from: u64, bytes: u64) -> Result<Option<f64>> {
        let start = self.mark(Stream::Main)?;
        self.copy_across(Stream::Main, to, from, bytes)?;

        let end = self.mark(Stream::Main)?;
        end.wait()?;
        Ok(Some(2.0 * bytes as f64 / end.seconds_since(&start)? / self.sharers as f64))
    }

    fn free_bytes(&self) -> Result<u64> {
        // SAFETY: the call sets both values.
        Ok(unsafe { obtain(|free| sys::cuMemGetInfo_v2(free, &mut 0)) }? as u64 / self.sharers)
    }

    fn granule(&self, bytes: u64) -> u64 {
        bytes.next_multiple_of(256).min(self.page)
    }

    fn reserve(&self, bytes: u64) -> Result<u64> {
        if bytes < self.page {
            // SAFETY: the call sets the address.
            let start = unsafe { obtain(|start| sys::cuMemAlloc_v2(start, bytes as usize)) }?;
            self.whole.borrow_mut().insert(start);
            return Ok(start);
        }
        // SAFETY: the call sets the address.
        unsafe { obtain(|start| sys::cuMemAddressReserve(start, bytes as usize, 0, 0, 0)) }
    }

    fn unreserve(&self, start: u64, bytes: u64) -> Result<()> {
        let whole = self.whole.borrow_mut().remove(&start);
        // SAFETY: the range is one that `reserve` made, and its buffer is gone.
        check(unsafe {
            if whole {
                sys::cuMemFree_v2(start)
            } else {
                sys::cuMemAddressFree(start, bytes as usize)
            }
        })
    }

    fn back(&self, range: Range<u64>) -> Result<bool> {
        let bytes = (range.end - range.start) as usize;
        if !self.whole.borrow().contains(&range.start) {
            let properties = properties(self.device);
            let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
            let access = sys::CUmemAccessDesc { location: properties.location, flags };
            let mut memory = 0;
            // SAFETY: the range is reserved and not yet mapped. The mapping keeps the memory alive.
            unsafe {
                match sys::cuMemCreate(&mut memory, bytes, &properties, 0) {
                    sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => return Ok(false),
                    status => check(status)?,
                }
                check(sys::cuMemMap(range.start, bytes, 0, memory, 0))?;
                check(sys::cuMemRelease(memory))?;
                check(sys::cuMemSetAccess(range.start, bytes, &access, 1))?;
            }
        }
        self.clear(range).map(|()| true)
    }

    fn unback(&self, range: Range<u64>) -> Result<()> {
        if self.whole.borrow().contains(&range.start) {
            return Ok(());
        }
        // SAFETY: the range is one mapping, and no work uses it any more.
        check(unsafe { sys::cuMemUnmap(range.start, (range.end - range.start) as usize) })
    }

    fn clear(&self, range: Range<u64>) -> Result<()> {
        let bytes = (range.end - range.start) as usize;
        // SAFETY: the range is backed.
        check(unsafe { sys::cuMemsetD8Async(range.start, 0, bytes, self.stream(Stream::Main)?) })
    }

    fn pin(&self, bytes: usize) -> Result<*mut u8> {
        // SAFETY: the call sets the address.
        Ok(unsafe { obtain(|memory| sys::cuMemHostAlloc(memory, bytes, 0)) }?.cast())
    }

    fn pin_mapping(&self, range: Range<u64>) -> Result<()> {
        let bytes = (range.end - range.start) as usize;
        // SAFETY: the driver checks the range.
        check(unsafe { sys::cuMemHostRegister_v2(range.start as *mut c_void, bytes, 0) })
    }

    unsafe fn unpin(&self, memory: *mut u8, _: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        check(unsafe { sys::cuMemFreeHost(memory.cast()) })
    }

    unsafe fn copy_in(&self, stream: Stream, to: u64, from: *const [u8]) -> Result<()> {
        // SAFETY: as the caller promises.
        check(unsafe {
            sys::cuMemcpyHtoDAsync_v2(to, from.cast(), from.len(), self.stream(stream)?)
        })
    }

    unsafe fn copy_out(&self, stream: Stream, to: *mut [u8], from: u64) -> Result<()> {
        // SAFETY: as the caller promises.
        check(unsafe { sys::cuMemcpyDtoHAsync_v2(to.cast(), from, to.len(), self.stream(stream)?) })
    }

    fn mailbox(&self, bytes: u64) -> Result<Mailbox> {
        // SAFETY: each call sets its value.
        let (start, handle) = unsafe {
            let start = obtain(|start| sys::cuMemAlloc_v2(start, bytes as usize))?;
            (start, obtain(|handle| sys::cuIpcGetMemHandle(handle, start)))
        };
        let handle =
            handle.map_or(Vec::new(), |handle| handle.reserved.map(|byte| byte as u8).into());
        Ok(Mailbox { start, bytes, handle })
    }

    fn open_mailbox(&self, handle: &[u8]) -> Result<u64> {
        let handle =
            sys::CUipcMemHandle { reserved: <[u8; 64]>::try_from(handle)?.map(|byte| byte as _) };
        let flags = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        // SAFETY: the call sets the address.
        unsafe { obtain(|start| sys::cuIpcOpenMemHandle_v2(start, handle, flags)) }
    }

    fn copy_across(&self, stream: Stream, to: u64, from: u64, bytes: u64) -> Result<()> {
        // SAFETY: the driver checks both addresses.
        check(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes as usize, self.stream(stream)?) })
    }

    unsafe fn deliver(&self, from: u64, to: &[AtomicU64], count: usize, ticket: u64) -> Result<()> {
        // With unified addressing, pinned memory has the same address on the GPU.
        let call = Call::Grid(DELIVERY, vec![from, to.as_ptr() as u64, count as u64, ticket]);
        let role = Role::Delivery { is_early: self.delivers_early };
        self.gathered.borrow_mut().push(launch_of(&self.deliver, &call, role)?);
        self.stream(Stream::Main).map(drop)
    }

    unsafe fn call_routine(
        &self,
        call: &halocline_routines::Call,
        addresses: &[u64],
    ) -> Result<()> {
        let (stream, mut routines) = (self.stream(Stream::Main)?, self.routines.borrow_mut());
        // SAFETY: as the caller promises, and the thread has entered the context.
        unsafe { routines.get_or_insert_with(|| Nvidia::new(stream.cast())).run(call, addresses) }
    }

    fn launch(&self, stream: Stream, code: &Code, call: &Call, _: &mut dyn FnMut()) -> Result<()> {
        let launch = launch_of(code, call, Role::Kernel)?;
        if self.gathers.get() && stream == Stream::Main {
            self.gathered.borrow_mut().push(launch);
            return Ok(());
        }
        Handle(self.stream(stream)?).launch(&launch)
    }

    fn gather(&self, is_on: bool) -> Result<bool> {
        if !is_on {
            self.stream(Stream::Main)?;
        }
        Ok(self.gathers.replace(is_on))
    }

    fn mark(&self, stream: Stream) -> Result<Mark> {
        Ok(Mark::Cuda(Arc::new(Event::record(self.stream(stream)?)?)))
    }

    fn follow(&self, stream: Stream, mark: &Mark) -> Result<()> {
        let Mark::Cuda(event) = mark else { return Ok(()) };
        // SAFETY: both handles are live.
        check(unsafe { sys::cuStreamWaitEvent(self.stream(stream)?, event.0.0, 0) })
    }
}

#[cfg(test)]
mod tests {
    use halocline_ptx_sim::{Memory, Module};

    use super::*;
    use crate::device::delivery::{self, MOST_SLIPS, MOST_WORDS};

    #[test]
    fn delivery_sends_the_words_and_clears_them() {
        let word = |place: u64| (place % 3).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_mul(place);
        let words = Vec::from_iter((0..MOST_WORDS as u64).map(word));
        let (mut device, host) = (words.clone(), Vec::from_iter((0..MOST_SLIPS).map(|_| 0.into())));
        let (from, to) = (device.as_mut_ptr() as u64, host.as_ptr() as u64);
        let mut memory = Memory::default();
        memory.allow(from..from + 8 * MOST_WORDS as u64);
        memory.allow(to..to + 8 * MOST_SLIPS as u64);
        let module = Module::parse(DELIVER.trim_end_matches('\0')).unwrap();
        // SAFETY: the allowed ranges are the two vectors.
        unsafe {
            module.launch(
                "deliver",
                DELIVERY.grid,
                [DELIVERY.threads, 1, 1],
                0,
                &[from, to, MOST_WORDS as u64, 77],
                &memory,
            )
        }
        .unwrap();
        assert_eq!(device, [0; MOST_WORDS]);
        assert_eq!(delivery::read(&host, 77, 0..MOST_WORDS), Some(words));
    }
}
