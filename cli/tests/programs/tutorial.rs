//! Follows docs/tutorial.md: each `sh` block is run, and must print the lines of the `text` block after it.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{finish, repository};

#[test]
fn the_tutorial_does_what_it_says() {
    let page = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let commands = Path::new(env!("CARGO_BIN_EXE_halocline")).parent().unwrap();
    let path = format!("{}:{}", commands.display(), std::env::var("PATH").unwrap());
    let mut printed = String::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("c", source) => fs::write(folder.path().join("plate.c"), source).unwrap(),
            ("sh", script) => {
                // A block that fails must not leave its server running.
                let script = format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}");
                let mut shell = Command::new("timeout");
                shell.args(["300", "bash", "-eo", "pipefail", "-c", &script]).current_dir(&folder);
                shell.env("PATH", &path).env("XDG_CACHE_HOME", folder.path());
                for name in ["HALOCLINE_URL", "HALOCLINE_TOKEN", "DATABASE_URL"] {
                    shell.env_remove(name);
                }
                let outcome = finish(&mut shell);
                printed = outcome.stdout + &outcome.stderr;
                assert_eq!(outcome.status, Some(0), "{script}\n{printed}");
            }
            ("text", lines) => {
                assert!(lines.lines().all(|line| printed.contains(line)), "{lines}\n{printed}")
            }
            (language, _) => panic!("a block of `{language}`"),
        }
    }
    assert!(folder.path().join("u.npy").metadata().unwrap().len() > 128 * 128 * 8);
}
