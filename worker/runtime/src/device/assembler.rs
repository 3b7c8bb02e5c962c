//! Turns PTX into a GPU's own code, with the driver's compiler.
//!
//! A fused kernel may take longer to assemble than a short program runs. So long texts go to another
//! process, which can outlive the run. That needs no GPU, since it calls the compiler's library itself.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::process::Command;
use std::ptr::null_mut;
use std::sync::LazyLock;

use anyhow::{Context as _, Result, ensure};
use cudarc::driver::sys;
use libloading::os::unix::Library;

use super::bequest::{self, Bequest};
use super::cuda::{Context, Handle, check, obtain};
use super::{Code, Loader};

/// So many bytes of PTX take about a tenth of a second, beside which starting a process is cheap.
const LONG: usize = 32 << 10;

/// NVIDIA's checkers and profilers follow the processes that this one starts, and compute-sanitizer
/// does not survive ours. Each puts a library with this word in its name into the process.
static IS_UNDER_A_TOOL: LazyLock<bool> = LazyLock::new(|| {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).to_lowercase().contains("injection")
});

pub struct Assembler {
    pub context: Context,
    pub identity: String,
    /// As in `sm_90`.
    pub architecture: String,
    pub most_shared_bytes: i32,
}

impl Assembler {
    fn in_another_process(&self, source: &str, bequest: Option<Bequest>) -> Result<Vec<u8>> {
        let mut command = Command::new(std::env::current_exe()?);
        bequest::start(command.args(["assemble", &self.architecture]), source, bequest)?.output()
    }

    fn in_this_process(&self, source: &str) -> Result<Vec<u8>> {
        use sys::CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
        self.context.enter()?;
        let source = CString::new(source)?;
        let mut log = [0u8; 4096];
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast::<c_void>(), (log.len() - 1) as *mut c_void];
        // SAFETY: the options and the log outlive the link, and its output is copied before it ends.
        let binary = unsafe {
            let link = obtain(|link| {
                sys::cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), link)
            })?;
            let (kind, text) =
                (sys::CUjitInputType::CU_JIT_INPUT_PTX, source.as_ptr().cast_mut().cast());
            let length = source.as_bytes_with_nul().len();
            let mut bytes = 0;
            let binary = check(sys::cuLinkAddData_v2(
                link,
                kind,
                text,
                length,
                c"kernel".as_ptr(),
                0,
                null_mut(),
                null_mut(),
            ))
            .and_then(|()| obtain(|start| sys::cuLinkComplete(link, start, &mut bytes)))
            .map(|start| std::slice::from_raw_parts(start.cast::<u8>(), bytes).to_vec());
            sys::cuLinkDestroy(link);
            binary
        };
        binary.with_context(|| {
            CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().into_owned()
        })
    }
}

impl Loader for Assembler {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    fn assemble(&self, source: &str, bequest: Option<Bequest>) -> Result<Vec<u8>> {
        // NVIDIA does not promise where the library is, or what it exports. The driver's own way is sure.
        let is_worth_it = source.len() >= LONG && !*IS_UNDER_A_TOOL;
        let elsewhere = is_worth_it.then(|| self.in_another_process(source, bequest));
        elsewhere.and_then(Result::ok).map_or_else(|| self.in_this_process(source), Ok)
    }

    fn load(&self, binary: &[u8], entry: &str) -> Result<Code> {
        self.context.enter()?;
        let entry = CString::new(entry)?;
        let shared = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the binary is the driver's own output, and the module is never unloaded.
        unsafe {
            let module = obtain(|module| sys::cuModuleLoadData(module, binary.as_ptr().cast()))?;
            let function =
                obtain(|function| sys::cuModuleGetFunction(function, module, entry.as_ptr()))?;
            let fixed = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
            let fixed = obtain(|bytes| sys::cuFuncGetAttribute(bytes, fixed, function))?;
            check(sys::cuFuncSetAttribute(function, shared, self.most_shared_bytes - fixed))?;
            Ok(Code::Cuda(Handle(function)))
        }
    }
}

/// The work of that other process. The library has the PTX Compiler API, as checked in drivers 470, 535 and 580.
pub fn assemble_ptx(source: &[u8], architecture: &str) -> Result<Vec<u8>> {
    type Create = unsafe extern "C" fn(*mut *mut c_void, usize, *const u8) -> c_int;
    type Compile = unsafe extern "C" fn(*mut c_void, c_int, *const *const c_char) -> c_int;
    type Get<T> = unsafe extern "C" fn(*mut c_void, *mut T) -> c_int;
    let succeed = |status: c_int| {
        ensure!(status == 0, "the driver's PTX compiler reports error {status}");
        Ok(())
    };
    let option = CString::new(format!("--gpu-name={architecture}"))?;
    let (mut compiler, mut bytes) = (null_mut(), 0);
    // SAFETY: the functions have these types, and the output has the length that was asked for.
    unsafe {
        let library = Box::leak(Box::new(Library::new("libnvidia-ptxjitcompiler.so.1")?));
        let create = library.get::<Create>("nvPTXCompilerCreate")?;
        let compile = library.get::<Compile>("nvPTXCompilerCompile")?;
        let size = library.get::<Get<usize>>("nvPTXCompilerGetCompiledProgramSize")?;
        let program = library.get::<Get<u8>>("nvPTXCompilerGetCompiledProgram")?;
        succeed(create(&mut compiler, source.len(), source.as_ptr()))?;
        succeed(compile(compiler, 1, &option.as_ptr()))?;
        succeed(size(compiler, &mut bytes))?;
        let mut binary = vec![0; bytes];
        succeed(program(compiler, binary.as_mut_ptr())).map(|()| binary)
    }
}
