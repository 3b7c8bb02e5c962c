//! Starts the ranks of a run.

pub mod relay;
pub mod slurm;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};

use crate::comm::Comm;
use crate::config::{Options, Switches, TransportKind};

type Hook = Box<dyn Fn() -> Result<()> + Send + Sync>;
static ON_CONNECTED: OnceLock<Hook> = OnceLock::new();
static SEALS: AtomicBool = AtomicBool::new(false);

/// Sets what this rank does once all ranks have met, and before any of the user's code runs.
pub fn on_connected(hook: impl Fn() -> Result<()> + Send + Sync + 'static) {
    assert!(ON_CONNECTED.set(Box::new(hook)).is_ok(), "a rank has one hook");
}

/// Like `on_connected`, for a hook after which the rank can open no connection.
pub fn before_sealing(hook: impl Fn() -> Result<()> + Send + Sync + 'static) {
    SEALS.store(true, Ordering::Relaxed);
    on_connected(hook);
}

pub(crate) fn seals() -> bool {
    SEALS.load(Ordering::Relaxed)
}

pub(crate) fn connected(options: &Options, comm: &Comm) -> Result<()> {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // Someone follows this run through a pipe, where C would hold its output back.
    if options.results.is_some() {
        // SAFETY: nothing has used C's stdout yet.
        unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
    }
    if seals() {
        comm.connect_all()?;
    }
    ON_CONNECTED.get().map_or(Ok(()), |hook| hook())
}

fn number(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok()
}

/// Whether a launcher has started this process as one of `ranks`, ready for MPI.
pub fn is_rank_already(ranks: usize) -> bool {
    launched_ranks() == Some(ranks)
}

/// The ranks of a run that has `asked` for some number, if it has or a launcher has started it.
///
/// Tasks that are not its ranks would each run the whole program, and all write the same files.
pub fn ranks(asked: Option<usize>) -> Result<Option<usize>> {
    match (asked, launched_ranks(), slurm::tasks()) {
        (Some(1), ..) => {}
        (Some(asked), Some(started @ 2..), _) if asked != started => {
            bail!(
                "{asked} ranks are asked for, but the launcher has started {started}: make the two agree"
            )
        }
        (_, None, Some(tasks @ 2..)) => bail!(
            "srun has started {tasks} tasks with no PMI, so each would run the whole program. \
             Use `srun --mpi=pmix`, or leave `srun` out. For {tasks} separate runs, say `--ranks 1`"
        ),
        _ => {}
    }
    Ok(asked.or(launched_ranks()))
}

/// The ranks that `srun`, Open MPI or MPICH has started, if this process is one of them.
fn launched_ranks() -> Option<usize> {
    number("OMPI_COMM_WORLD_SIZE").or_else(|| number("PMI_SIZE")).or_else(slurm::launched_ranks)
}

/// The command that runs `program` with `args` as `ranks` ranks on this node. A program that
/// `uses_mpi` itself wants to hear what MPI has to say.
pub fn mpirun(ranks: usize, uses_mpi: bool, program: &Path, args: &[OsString]) -> Result<Command> {
    // Debian can have both libraries, and a launcher only starts the ranks of its own.
    let is_mpich = !crate::comm::library_version().contains("Open MPI");
    let names = if is_mpich { ["mpiexec.hydra", "mpiexec"] } else { ["mpirun.openmpi", "mpirun"] };
    let launcher = names.into_iter().find_map(|name| which::which(name).ok());
    let mut command = Command::new(launcher.context(
        "--ranks needs MPI's launcher: install openmpi-bin or mpich, to suit this build",
    )?);
    if is_mpich {
        command.args(["-launcher", "fork", "-n", &ranks.to_string()]).arg(program).args(args);
        return Ok(command);
    }

    let scratch = std::env::temp_dir().join(format!("ompi.halocline.{}", std::process::id()));
    // Of the ways through shared memory, only `smcuda` copies between GPUs, and not every build has it.
    let is_direct = uses_mpi || Switches::from_env()?.transport == Some(TransportKind::Direct);
    let takes_gpus = is_direct && crate::comm::claims_cuda();
    // Defaults only: what the user or the site has set in the environment wins.
    let defaults = [
        // Shared memory alone. Probing for a fabric takes longer than many runs.
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", if takes_gpus { "^tcp,openib,uct,ofi,usnic" } else { "self,vader" }),
        // Reading another rank's memory directly is forbidden in most containers.
        ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
        // Launchers that share this folder fail if one removes it while another starts.
        ("OMPI_MCA_orte_top_session_dir", &scratch.to_string_lossy()),
        // Without this, it insists on finding ssh.
        ("OMPI_MCA_plm", "isolated"),
        // A scheduler's name for this node need not be its own.
        ("OMPI_MCA_ras", "^slurm,tm"),
        // A rank that fails has said why, and the others need no time to tidy up.
        ("OMPI_MCA_orte_execute_quiet", if uses_mpi { "0" } else { "1" }),
        ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
        // Our own waits know better when to give the core away.
        ("OMPI_MCA_mpi_yield_when_idle", if uses_mpi { "1" } else { "0" }),
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ];
    command.envs(defaults.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
    // Each rank runs threads on its share of the cores.
    command.args(["--bind-to", "none", "--oversubscribe", "-n"]).arg(ranks.to_string());
    command.arg(program).args(args);
    Ok(command)
}
