//! `halocline rank`: what the MPI launcher starts for each rank of a run.

use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use halocline_bundle::Bundle;
use halocline_runtime::{Options, in_memory, launch, run_rank};

#[derive(clap::Args)]
pub struct Args {
    bundle: PathBuf,
    /// The options and the program's arguments, as JSON: `mpirun` would take a `:` among the
    /// arguments for its own.
    #[arg(long, env = "HALOCLINE_RUN")]
    run: String,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let (options, argv) = serde_json::from_str(&args.run)?;
    run_rank(Bundle::read(&args.bundle)?, options, argv)
}

/// Becomes the launcher, so that signals reach it and its status is ours.
pub fn start_all(bundle: &Bundle, options: Options, argv: Vec<OsString>) -> Result<ExitCode> {
    // A file with no name leaves nothing behind, however the run ends.
    let file = in_memory(&bundle.to_bytes()?, true)?;
    let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
    let mut launcher =
        launch::mpirun(options.ranks, &std::env::current_exe()?, &["rank".into(), path.into()])?;
    launcher.env("HALOCLINE_RUN", serde_json::to_string(&(options, argv))?);
    Err(launcher.exec()).context("cannot start mpirun")
}
