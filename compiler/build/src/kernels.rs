//! Compiles the kernels that a CPU runs until it has built better ones.

use std::path::Path;

use halocline_c::Clang;
use halocline_codegen::cpu::debuggable_c;
use halocline_ir::{Diagnostic, Kernel, Sources};

use crate::objects::{read, write};

/// The generic kernels, for any CPU of this architecture.
pub fn cpu_object(
    kernels: &[Kernel],
    sources: &Sources,
    folder: &Path,
) -> Result<Vec<u8>, Vec<Diagnostic>> {
    let source_bytes = sources.values().map(String::len).sum();
    compile(&halocline_codegen::generic_c(kernels, source_bytes), &["-O2"], folder)
}

/// The same, for a debugger.
pub fn debuggable_object(kernels: &[Kernel], folder: &Path) -> Result<Vec<u8>, Vec<Diagnostic>> {
    compile(&debuggable_c(kernels), &["-O0", "-g"], folder)
}

fn compile(text: &str, flags: &[&str], folder: &Path) -> Result<Vec<u8>, Vec<Diagnostic>> {
    let (source, output) = (folder.join("kernels.c"), folder.join("kernels.so"));
    write(&source, text)?;
    let mut command = Clang::find().map_err(|error| vec![error])?.command();
    command.args(flags).args([
        "-w",
        "-shared",
        "-fPIC",
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fno-strict-aliasing",
    ]);
    command.arg("-fbracket-depth=4096").arg(&source).arg("-o").arg(&output).arg("-lm");
    let mut complaints = Vec::new();
    if Clang::run(&mut command, &mut complaints).is_none() {
        let reason = complaints.first().map_or("", |first| &first.message);
        return Err(vec![Diagnostic::internal(format!(
            "the kernels for the CPU do not compile: {reason}"
        ))]);
    }
    read(&output)
}
