//! Adds the kernels of `clBuildProgram` to the running program, and launches them.
//!
//! What the library's C reads is laid out as its `opencl_kernels.c` declares it, and is never freed.

use std::ffi::{CString, c_char};

use anyhow::Result;
use halocline_bundle::{ArgumentKind, OpenClBuild, OpenClFault, OpenClProgram, Signature};
use halocline_ir::{HostOp, Stmt, walk_mut};
use smallvec::SmallVec;

use super::construct::Known;
use super::{Host, launches};
use crate::command::Command;
use crate::jit::digest;

const CL_BUILD_PROGRAM_FAILURE: i64 = -11;
const CL_INVALID_BUILD_OPTIONS: i64 = -43;

#[repr(C)]
struct Built {
    log: *const c_char,
    status: i64,
    count: usize,
    entries: *const Entry,
}

#[repr(C)]
struct Entry {
    name: *const c_char,
    launcher: &'static Launcher,
    required_size: [u64; 3],
    block_bytes: u64,
    count: usize,
    /// The kind, the offset and the bytes of each.
    arguments: *const [u64; 3],
}

pub struct Launcher {
    pub known: Known,
    /// For each input, its offset in the block.
    offsets: Vec<u64>,
}

impl Launcher {
    /// # Safety
    /// `block` must be filled in as the kernel's signature says.
    pub unsafe fn words(&self, block: *const u8) -> SmallVec<u64, 32> {
        let construct = self.known.construct;
        let word = |(input, offset): (_, &u64)| {
            let (mut word, bytes) = ([0; 8], construct.frame.ty(input).bytes() as usize);
            // SAFETY: as the caller promises.
            unsafe { block.add(*offset as usize).copy_to(word.as_mut_ptr(), bytes) };
            u64::from_le_bytes(word)
        };
        construct.inputs.iter().copied().zip(&self.offsets).map(word).collect()
    }
}

fn for_c(text: &str) -> *const c_char {
    CString::new(text.replace('\0', " ")).expect("it has no null").into_raw()
}

fn entry(signature: Signature, known: Known) -> Entry {
    let Signature { name, arguments, required_size, block_bytes, inputs } = signature;
    let kinds = [ArgumentKind::Value, ArgumentKind::Buffer, ArgumentKind::Local];
    let number = |kind| kinds.iter().position(|it| *it == kind).expect("all are listed") as u64;
    let arguments =
        Vec::from_iter(arguments.iter().map(|it| [number(it.kind), it.offset, it.bytes]));
    Entry {
        name: for_c(&name),
        launcher: Box::leak(Box::new(Launcher { known, offsets: inputs })),
        required_size: required_size.unwrap_or_default(),
        block_bytes,
        count: arguments.len(),
        arguments: arguments.leak().as_ptr(),
    }
}

impl Host {
    /// Gives the address of a `Built`. A program that builds one text many times gets its kernels once.
    pub fn build_opencl(&mut self, units: &[u8], links: bool) -> Result<u64> {
        let (encoded, OpenClBuild { log, outcome }) =
            crate::opencl::build(units, links, self.cache_bytes)?;
        let key = digest(&encoded);
        if let Some(&built) = self.opencl_builds.get(&key) {
            return Ok(built);
        }
        let (status, entries) = match outcome {
            Ok(program) => (0, self.add_kernels(program)?),
            Err(OpenClFault::InText) => (CL_BUILD_PROGRAM_FAILURE, Vec::new()),
            Err(OpenClFault::InOptions) => (CL_INVALID_BUILD_OPTIONS, Vec::new()),
        };
        let (log, count) = (for_c(&log), entries.len());
        let built = Built { log, status, count, entries: entries.leak().as_ptr() };
        Ok(*self.opencl_builds.entry(key).or_insert(Box::into_raw(built.into()) as u64))
    }

    fn add_kernels(
        &mut self,
        OpenClProgram { code, signatures, .. }: OpenClProgram,
    ) -> Result<Vec<Entry>> {
        if signatures.is_empty() {
            return Ok(Vec::new());
        }
        let (first, first_kernel) = (self.traces.len(), self.kernels.len());
        self.queue.engine().issue(Command::Extend(halocline_bundle::encode(&code)?))?;
        self.kernels.clone_from(&self.queue.engine().kernels);
        self.params.extend(self.kernels[first_kernel..].iter().map(|it| launches::Params::of(it)));
        let constructs = code.program.constructs.leak();
        for construct in constructs.iter_mut() {
            walk_mut(&mut construct.body, &mut |stmt| {
                if let Stmt::Host(op) = stmt
                    && let HostOp::Launch(kernel) = &mut **op
                {
                    kernel.0 += first_kernel as u32;
                }
            });
        }
        self.traces.resize_with(first + constructs.len(), Default::default);
        let known = (first..).zip(&*constructs).map(|(number, it)| Known::of(number, it));
        Ok(signatures
            .into_iter()
            .zip(known)
            .map(|(signature, known)| entry(signature, known))
            .collect())
    }
}
