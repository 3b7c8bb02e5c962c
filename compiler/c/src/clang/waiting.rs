//! Starts clang before its input is ready, since it takes longer to start than to compile a small file.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use halocline_ir::Diagnostic;

use super::Clang;

/// It is ended if it never gets its input.
pub struct WaitingClang(Option<io::Result<Child>>);

impl WaitingClang {
    /// `command` is one of [`Clang::command`] with `-c`, which starts no other process. It reads
    /// the file `input`, which must not exist yet.
    pub fn start(command: &mut Command, input: &Path) -> WaitingClang {
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        // Read as `-`, the file would have that name in the debugging information.
        let link = std::os::unix::fs::symlink("/dev/stdin", input);
        WaitingClang(Some(link.and_then(|()| command.spawn())))
    }

    /// Gives nothing if clang fails.
    pub fn compile(mut self, text: &[u8], diagnostics: &mut Vec<Diagnostic>) -> Option<()> {
        let output = self.0.take()?.and_then(|mut child| {
            // A clang that has stopped reading says why itself.
            let _ = child.stdin.take().map(|mut input| input.write_all(text));
            child.wait_with_output()
        });
        Clang::outcome(output, diagnostics).map(drop)
    }
}

impl Drop for WaitingClang {
    fn drop(&mut self) {
        if let Some(Ok(child)) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
