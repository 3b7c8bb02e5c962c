//! A run across two hosts, which `scripts/two-hosts` makes from network namespaces.

use std::io::Write;
use std::process::Command;

use crate::harness::{Program, finish, repository};

#[test]
fn blocks_on_two_hosts_give_the_serial_bits_over_tcp() {
    if !nix::unistd::geteuid().is_root() {
        // Past the test harness, which would hide it.
        let notice = b"NOT TESTED: only root can make two hosts\n";
        return std::io::stderr().write_all(notice).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let binary = env!("CARGO_BIN_EXE_halocline");
    let source = repository().join("examples/life/main.c");
    let built = finish(Command::new(binary).arg("build").arg(source).current_dir(&folder));
    assert_eq!(built.status, Some(0), "{}", built.stderr);

    let mut command = Command::new("timeout");
    command.arg("300").arg(repository().join("scripts/two-hosts")).args(["2", "none", binary]);
    command.args("run --device cpu --grid 2x2 --profile run.json main.hcl".split(' '));
    let program = Program::at("examples/life");
    command.arg("--").args(program.job("ARGS"));
    let outcome = finish(
        command
            .current_dir(&folder)
            .env("XDG_CACHE_HOME", folder.path())
            .env("HALOCLINE_JIT", "wait"),
    );
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    assert_eq!(outcome.stdout, program.expected());
    let profile = std::fs::read(folder.path().join("run.json")).unwrap();
    let profile: serde_json::Value = serde_json::from_slice(&profile).unwrap();
    assert!((0..4).all(|rank| profile["ranks"][rank]["halo_bytes_sent"].as_u64() > Some(0)));
}
