//! Compiles the kernels that a CPU runs until it has built better ones.

use std::path::Path;

use halocline_c::{Clang, WaitingClang};
use halocline_codegen::cpu::debuggable_c;
use halocline_ir::{Diagnostic, Kernel, Sources};

use crate::host::plain_linker;
use crate::objects::Objects;

/// It starts before the kernels are made.
pub struct CpuCompiler<'a> {
    clang: Result<WaitingClang, Diagnostic>,
    folder: &'a Path,
}

impl<'a> CpuCompiler<'a> {
    pub fn start(folder: &'a Path) -> CpuCompiler<'a> {
        CpuCompiler::start_with(&["-O2"], folder)
    }

    fn start_with(flags: &[&str], folder: &'a Path) -> CpuCompiler<'a> {
        let clang = Clang::find().map(|clang| {
            let mut command = clang.command();
            command.current_dir(folder).args(flags).args(["-w", "-fPIC", "-fbracket-depth=4096"]);
            command.args(["-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]);
            WaitingClang::start(command.args(["-c", "kernels.c"]), &folder.join("kernels.c"))
        });
        CpuCompiler { clang, folder }
    }

    /// The generic kernels, for any CPU of this architecture. With no kernel there is no object.
    pub fn object(self, kernels: &[Kernel], sources: &Sources) -> Result<Vec<u8>, Vec<Diagnostic>> {
        if kernels.is_empty() {
            return Ok(Vec::new());
        }
        let source_bytes = sources.values().map(String::len).sum();
        self.compile(&halocline_codegen::generic_c(kernels, source_bytes))
    }

    fn compile(self, text: &str) -> Result<Vec<u8>, Vec<Diagnostic>> {
        let (clang, mut complaints) = (self.clang.map_err(|error| vec![error])?, Vec::new());
        if clang.compile(text.as_bytes(), &mut complaints).is_none() {
            let reason = complaints.first().map_or("", |first| &first.message);
            return Err(vec![Diagnostic::internal(format!(
                "the kernels for the CPU do not compile: {reason}"
            ))]);
        }
        let mut linker = plain_linker();
        linker.current_dir(self.folder).args(["kernels.o", "-o", "kernels.so"]);
        // Reading the C library would take most of the link's time, and the process has it anyway.
        linker.args(["-nostdlib", "-l:libm.so.6", "-lgcc"]);
        Objects::default().run_linker(linker, &self.folder.join("kernels.so"))
    }
}

/// The generic kernels for a debugger.
pub fn debuggable_object(kernels: &[Kernel], folder: &Path) -> Result<Vec<u8>, Vec<Diagnostic>> {
    CpuCompiler::start_with(&["-O0", "-g"], folder).compile(&debuggable_c(kernels))
}
