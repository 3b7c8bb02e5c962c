//! Slurm, through `sbatch`, `squeue` and `scancel`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use halocline_api::{FailureKind, SchedulerStatus};

use super::{Listed, Phase, Refusal, Request, Scheduler};
use crate::site::Partition;

/// A batch job inherits the submitter's environment, and ours holds a token. These are kept.
const INHERITED: &[&str] =
    &["PATH", "LD_LIBRARY_PATH", "HOME", "USER", "LOGNAME", "SLURM_CONF", "SLURM_CONF_SERVER"];

/// Words of sbatch's errors that are about the moment, and not about the job.
const PASSING: &[&str] =
    &["Unable to contact", "timed out", "temporarily", "MaxSubmit", "Munge", "cannot run"];

pub struct Slurm;

fn run(program: &str, arguments: &[OsString], input: &str) -> Result<String> {
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot run `{program}`"))?;
    // If it has quit without reading, its own words say why.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ")
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn options(request: &Request) -> Vec<OsString> {
    let Request { placement, partition, .. } = request;
    let mut options = vec![
        "--parsable".to_owned(),
        // We retry under a new attempt, with a clean folder.
        "--no-requeue".to_owned(),
        "--export=ALL".to_owned(),
        format!("--job-name={}", request.name),
        format!("--output={}", request.log),
        format!("--nodes={}", placement.nodes),
        format!("--ntasks={}", request.ranks),
        format!("--cpus-per-task={}", partition.cpus_per_rank),
        format!("--time={}", request.time.as_secs().div_ceil(60)),
        format!("--mem={}M", placement.memory_bytes.div_ceil(1 << 20)),
    ];
    if placement.nodes > 1 {
        options.push(format!("--ntasks-per-node={}", request.ranks.div_ceil(placement.nodes)));
    }
    if placement.gpus_per_node > 0 {
        options.push(format!("--gres=gpu:{}", placement.gpus_per_node));
    }
    for (option, value) in [
        ("partition", &placement.partition),
        ("account", &placement.account),
        ("qos", &placement.qos),
    ] {
        options.extend(value.iter().map(|value| format!("--{option}={value}")));
    }
    let options = options.into_iter().chain(partition.options.iter().cloned()).map(OsString::from);
    options.chain(["--chdir".into(), request.folder.into()]).collect()
}

/// squeue(1) lists the states, under "JOB STATE CODES".
fn phase(state: &str) -> Phase {
    match state {
        "RUNNING" | "COMPLETING" | "SUSPENDED" | "STOPPED" | "SIGNALING" | "RESIZING"
        | "STAGE_OUT" => Phase::Running,
        "COMPLETED" | "FAILED" => Phase::Exited,
        "CANCELLED" => Phase::Ended(FailureKind::Cancelled, "was told to cancel it"),
        "TIMEOUT" | "DEADLINE" => {
            Phase::Ended(FailureKind::TimeLimit, "ended it at its time limit")
        }
        "OUT_OF_MEMORY" => Phase::Ended(FailureKind::MemoryLimit, "ended it for lack of memory"),
        "PREEMPTED" => Phase::Ended(FailureKind::Preempted, "preempted it"),
        "NODE_FAIL" | "BOOT_FAIL" => {
            Phase::Ended(FailureKind::NodeFailure, "lost one of its nodes")
        }
        _ => Phase::Waiting,
    }
}

fn listed(line: &str) -> Option<(String, Listed)> {
    let [id, state, name, reason] = *line.splitn(4, '|').collect::<Vec<_>>() else { return None };
    let reason = (reason != "None").then(|| reason.to_owned());
    let status = SchedulerStatus { id: id.to_owned(), state: state.to_owned(), reason };
    Some((name.to_owned(), Listed { status, phase: phase(state) }))
}

impl Scheduler for Slurm {
    fn submit(&self, request: &Request) -> Result<String, Refusal> {
        match run("sbatch", &options(request), request.script) {
            // The cluster's name may follow.
            Ok(answer) => Ok(answer.trim().split(';').next().unwrap_or_default().to_owned()),
            Err(error) if PASSING.iter().any(|words| error.to_string().contains(words)) => {
                Err(Refusal::ForNow(error))
            }
            Err(error) => Err(Refusal::Final(error.to_string())),
        }
    }

    fn poll(&self) -> Result<HashMap<String, Listed>> {
        let options = ["--me", "--all", "--states=all", "--noheader", "--format=%i|%T|%j|%r"];
        Ok(run("squeue", &options.map(OsString::from), "")?.lines().filter_map(listed).collect())
    }

    fn cancel(&self, id: &str) -> Result<()> {
        run("scancel", &[id.into()], "").map(drop)
    }

    fn rank_launcher(&self, partition: &Partition) -> Vec<String> {
        // Since Slurm 22.05 a step does not inherit this.
        let cpus = format!("--cpus-per-task={}", partition.cpus_per_rank);
        ["srun", "--mpi=pmix", "--kill-on-bad-exit", "--input=none", "--quiet", &cpus]
            .map(String::from)
            .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endings_are_told_apart() {
        let kind = |state: &str| match listed(&format!("7|{state}|name|None")).unwrap().1.phase {
            Phase::Ended(kind, _) => Some((kind, kind.is_retried())),
            _ => None,
        };
        assert_eq!(kind("TIMEOUT"), Some((FailureKind::TimeLimit, false)));
        assert_eq!(kind("OUT_OF_MEMORY"), Some((FailureKind::MemoryLimit, false)));
        assert_eq!(kind("PREEMPTED"), Some((FailureKind::Preempted, true)));
        assert_eq!(kind("NODE_FAIL"), Some((FailureKind::NodeFailure, true)));
        assert_eq!(kind("COMPLETING"), None);
    }
}
