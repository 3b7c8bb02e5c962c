//! Compilers that go on when the run ends, and leave their code to the next.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::process::children::Orphan;

#[derive(Clone, Copy)]
pub struct Bequest<'a> {
    /// Where the code is left.
    pub path: &'a Path,
    /// The compiler keeps it locked, so that the next run waits for the code and does not start over.
    pub lock: &'a File,
}

/// A compiler needs a file, and a shell removes that even if the run has ended meanwhile. Nothing then
/// reads the output, and the shell keeps it under the name that it has as `$0`, if there is one.
const TO_STDOUT: &str = r#"
file=$(mktemp) || exit
keep() { [ -n "$0" ] && cp "$file" "$0.$$" && sync "$0.$$" && mv "$0.$$" "$0"; }
"$@" -o "$file" && { cat "$file" || keep; }
status=$?
rm -f "$file"
exit $status"#;

/// The compiler must read the source from stdin, and take `-o`.
pub fn start(compiler: &Command, source: &str, bequest: Option<Bequest>) -> Result<Orphan> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", TO_STDOUT]).arg(bequest.map_or(Path::new(""), |it| it.path));
    shell.arg(compiler.get_program()).args(compiler.get_args());
    Orphan::start(&shell, source.as_bytes(), bequest.map(|it| it.lock))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_that_outlives_its_run_is_kept_and_can_be_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let [path, lock_path] = ["code", "lock"].map(|name| folder.path().join(name));
        let lock = File::create(&lock_path).unwrap();
        lock.lock().unwrap();
        let mut compiler = Command::new("sh");
        compiler.args(["-c", r#"sleep 0.2; tr a-z A-Z >"$2""#, "compiler"]);
        let start =
            || start(&compiler, "text", Some(Bequest { path: &path, lock: &lock })).unwrap();
        assert_eq!(start().output().unwrap(), b"TEXT");
        assert!(!path.exists());

        drop(start());
        drop(lock);
        File::open(lock_path).unwrap().lock().unwrap();
        assert_eq!(std::fs::read(path).unwrap(), b"TEXT");
    }
}
