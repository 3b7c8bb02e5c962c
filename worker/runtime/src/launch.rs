//! Starts the ranks of a run.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

/// The command that runs `program` with `args` as `ranks` ranks on this node.
pub fn mpirun(ranks: usize, program: &Path, args: &[OsString]) -> Result<Command> {
    let launcher =
        which::which("mpirun").context("--ranks needs Open MPI's `mpirun`: install openmpi-bin")?;
    let mut command = Command::new(launcher);
    // Defaults only: what the user or the site has set in the environment wins.
    let defaults = [
        // Shared memory alone. Probing for a fabric takes longer than many runs.
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "self,vader"),
        // Reading another rank's memory directly is forbidden in most containers.
        ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
        // Without this, it insists on finding ssh.
        ("OMPI_MCA_plm", "isolated"),
        // A rank that fails has said why, and the others need no time to tidy up.
        ("OMPI_MCA_orte_execute_quiet", "1"),
        ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ];
    command.envs(defaults.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
    // Each rank runs threads on its share of the cores.
    command.args(["--bind-to", "none", "--oversubscribe", "-n"]).arg(ranks.to_string());
    command.arg(program).args(args);
    Ok(command)
}
