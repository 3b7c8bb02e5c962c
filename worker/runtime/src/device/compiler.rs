//! The C compiler that builds the `cpu` device's generated code.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use libloading::os::unix::Library;

use super::bequest::{self, Bequest};
use super::{Code, Loader};

pub type Function = unsafe extern "C" fn(*const u64);

pub struct Compiler(pub PathBuf);

const FLAGS: [&str; 10] = [
    "-O3",
    "-march=native",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
    "-shared",
    "-fPIC",
    "-pipe",
    "-w",
];

/// Over an array of structs, x86's gathers and scatters took four times as long as single loads
/// and stores. A clang or a target that lacks these features ignores them, unlike `-mno-gather`.
const CLANG_FLAGS: [&str; 8] = [
    "-Xclang",
    "-target-feature",
    "-Xclang",
    "+prefer-no-gather",
    "-Xclang",
    "-target-feature",
    "-Xclang",
    "+prefer-no-scatter",
];

impl Compiler {
    fn flags(&self) -> Vec<&'static str> {
        let is_clang =
            self.0.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"clang"));
        [&FLAGS[..], if is_clang { &CLANG_FLAGS } else { &[] }].concat()
    }
}

pub fn function(library: &Library, entry: &str) -> Result<Code> {
    // SAFETY: every function that the C writer prints has this type.
    Ok(Code::Native(*unsafe { library.get::<Function>(entry) }?))
}

impl Loader for Compiler {
    fn identity(&self) -> String {
        let built = std::fs::metadata(&self.0).and_then(|file| file.modified()).ok();
        let listed = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let first_core = listed.lines().take_while(|line| !line.is_empty());
        let names = ["model", "cpu family", "flags", "Features", "CPU part"];
        let features: Vec<_> =
            first_core.filter(|line| names.iter().any(|name| line.starts_with(name))).collect();
        format!("{:?} {built:?} {:?} {features:?}", self.0, self.flags())
    }

    fn assemble(&self, source: &str, bequest: Option<Bequest>) -> Result<Vec<u8>> {
        let mut compiler = Command::new(&self.0);
        compiler.args(self.flags()).args(["-xc", "-", "-lm"]);
        let output = bequest::start(&compiler, source, bequest)?.output();
        output.with_context(|| self.0.display().to_string())
    }

    fn load(&self, binary: &[u8], entry: &str) -> Result<Code> {
        function(Box::leak(Box::new(crate::object::load(binary)?)), entry)
    }
}
