//! The C compiler that builds the `cpu` device's generated code.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use libloading::os::unix::Library;

use super::{Code, Loader};
use crate::process::children::Orphan;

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

/// A linker needs a file, and a shell removes that even if the run has ended meanwhile. Nothing then
/// reads the output, and the shell keeps it under the name that it has as `$0`, if there is one.
const TO_STDOUT: &str = r#"
file=$(mktemp) || exit
keep() { [ -n "$0" ] && cp "$file" "$0.$$" && sync "$0.$$" && mv "$0.$$" "$0"; }
"$@" -o "$file" && { cat "$file" || keep; }
status=$?
rm -f "$file"
exit $status"#;

impl Compiler {
    fn flags(&self) -> Vec<&'static str> {
        let is_clang =
            self.0.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"clang"));
        [&FLAGS[..], if is_clang { &CLANG_FLAGS } else { &[] }].concat()
    }

    fn start(&self, source: &str, bequest: Option<&Path>) -> Result<Orphan> {
        let mut compiler = Command::new("/bin/sh");
        compiler.args(["-c", TO_STDOUT]).args([bequest.unwrap_or(Path::new("")), &self.0]);
        Orphan::start(compiler.args(self.flags()).args(["-xc", "-", "-lm"]), source.as_bytes())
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

    fn assemble(&self, source: &str, bequest: Option<&Path>) -> Result<Vec<u8>> {
        self.start(source, bequest)?.output().with_context(|| self.0.display().to_string())
    }

    fn load(&self, binary: &[u8], entry: &str) -> Result<Code> {
        function(Box::leak(Box::new(crate::object::load(binary)?)), entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_that_outlives_its_run_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let (compiler, bequest) = (Compiler("gcc".into()), folder.path().join("code"));
        let source = "void kernel(void) {}";
        compiler.assemble(source, Some(&bequest)).unwrap();
        assert!(!bequest.exists());

        drop(compiler.start(source, Some(&bequest)).unwrap());
        for _ in (0..6000).take_while(|_| !bequest.exists()) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        compiler.load(&std::fs::read(bequest).unwrap(), "kernel").unwrap();
    }
}
