//! Writes random stencil programs, to compare Halocline with the serial build.
//!
//! A seed fixes a program. Every program is free of races and of floating sums over parallel
//! loops, and prints a hash of each buffer, so its output must match bit for bit.

mod grid;
mod host;
mod stage;
mod tangle;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Every fourth program is no solver, but a tangle of loops and scalars.
pub fn is_tangle(seed: u64) -> bool {
    seed % 4 == 3
}

/// The C source of one program.
pub fn program(seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    if is_tangle(seed) {
        return format!("/* Random tangle {seed}. */\n{}", tangle::program(rng));
    }
    let solver = grid::Solver::choose(&mut rng);
    format!("/* Random stencil program {seed}. */\n{}", host::program(solver, rng))
}

/// Writes a program to `folder/main.c`, and what its serial build prints to `folder/expected`.
pub fn write_folder(seed: u64, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let source = folder.join("main.c");
    std::fs::write(&source, program(seed))?;
    Ok(std::fs::write(folder.join("expected"), serial_output(&source)?)?)
}

/// What a C file prints when gcc builds it with its directives ignored.
pub fn serial_output(source: &Path) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let binary = scratch.path().join("serial");
    let mut gcc =
        Command::new(if source.extension().is_some_and(|it| it == "cpp") { "g++" } else { "gcc" });
    gcc.args(["-O2", "-ffp-contract=off"]).arg(source).arg("-o").arg(&binary).arg("-lm");
    let built = gcc.output().context("cannot start gcc")?;
    ensure!(built.status.success(), "gcc failed:\n{}", String::from_utf8_lossy(&built.stderr));
    let ran = Command::new(binary).output()?;
    ensure!(
        ran.status.success(),
        "the serial build of {} ended with {}",
        source.display(),
        ran.status
    );
    Ok(String::from_utf8(ran.stdout)?)
}
