//! `halocline rank`: what the MPI launcher starts for each rank of a run.

use std::ffi::OsString;
use std::io::Write;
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
    /// Remove the bundle once every rank has read it.
    #[arg(long)]
    remove: bool,
    /// The launcher's stderr, if that is on this node.
    #[arg(long)]
    console: Option<PathBuf>,
    /// The options and the program's arguments, as JSON: `mpirun` would take a `:` among the
    /// arguments for its own.
    #[arg(long, env = "HALOCLINE_RUN")]
    run: String,
}

pub fn main(args: Args) -> Result<ExitCode> {
    // SAFETY: nothing has started a thread yet.
    unsafe { halocline_runtime::witness::split(args.console.as_deref()) }?;
    let (options, argv) = serde_json::from_str(&args.run)?;
    let bundle = Bundle::read(&args.bundle)
        .with_context(|| format!("cannot read {}", args.bundle.display()))?;
    if args.remove {
        launch::on_connected(move || {
            // All but one rank find it gone.
            let _ = std::fs::remove_file(&args.bundle);
            Ok(())
        });
    }
    run_rank(bundle, options, argv)
}

/// Becomes the only rank or else the launcher, so that signals reach it and its status is ours.
pub fn start_all(bundle: Bundle, options: Options, argv: Vec<OsString>) -> Result<ExitCode> {
    let (ranks, program) = (options.ranks, std::env::current_exe()?);
    if std::env::var_os(halocline_agent::SEAL_NETWORK).is_some() {
        launch::on_connected(halocline_agent::seal_network);
        run_rank(bundle, options, argv)
    }
    // A task of a step is where it should be.
    let is_placed =
        launch::nodes_elsewhere().is_none() || std::env::var_os("SLURM_STEP_ID").is_some();
    if (ranks == 1 && is_placed && !bundle.uses_mpi) || launch::is_rank_already(ranks) {
        run_rank(bundle, options, argv)
    }
    let bytes = bundle.to_bytes()?;
    // A file with no name leaves nothing behind, however the run ends. Other nodes need a name.
    let nameless = in_memory(&bytes, true)?;
    let mut launcher = match launch::nodes_elsewhere() {
        None => {
            let own = |descriptor| format!("/proc/{}/fd/{descriptor}", std::process::id()).into();
            let args = ["rank".into(), "--console".into(), own(2), own(nameless.as_raw_fd())];
            launch::mpirun(ranks, bundle.uses_mpi, &program, &args)?
        }
        Some(nodes) => {
            let file =
                tempfile::Builder::new().prefix(".halocline-").suffix(".hcl").tempfile_in(".");
            let mut file = file.context(
                "other nodes get the program through this folder, which cannot be written",
            )?;
            file.write_all(&bytes)?;
            let args = ["rank".into(), "--remove".into(), file.path().into()];
            let launcher = launch::srun(ranks, nodes, &program, &args)?;
            file.keep()?;
            launcher
        }
    };
    launcher.env("HALOCLINE_RUN", serde_json::to_string(&(options, argv))?);
    Err(launcher.exec()).context("cannot start the ranks")
}
