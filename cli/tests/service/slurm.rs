//! The agent and `halocline run` against a real Slurm, which the test starts for itself.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use halocline_api::{FailureKind, Job, JobState, Uuid};
use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::confinement::assert_decoys_are_safe;
use crate::harness::*;
use crate::long_runs::{assert_whole_run, checkpoints, printed_rounds};

pub const SITE: &str = "
poll = '300ms'
prologue = 'export FROM_PROLOGUE=loaded'
[sandbox]
environment = ['FROM_PROLOGUE', 'OMPI_MCA_*']
[limits]
memory = '512MiB'
[[partition]]
name = 'test'
ranks_per_node = 8
gpus_per_node = 2
accounts = ['physics', 'ocean']
";

/// Holds 256 MiB on the devices of all ranks together, and none on the host.
const SPREAD: &str = "#include <stdlib.h>\n#include <unistd.h>\n#define N (32 << 20)\n\
    int main(void) {\n  double *a = malloc(N * sizeof *a), sum = 0;\n#pragma acc enter data create(a[0:N])\n\
    #pragma acc parallel loop present(a[0:N]) reduction(max:sum)\n  for (int i = 0; i < N; i++) { a[i] = i; sum = a[i] > sum ? a[i] : sum; }\n  \
    sleep(200);\n}\n";

pub struct Slurm(TempDir);

impl Slurm {
    pub fn start() -> Option<Slurm> {
        Slurm::start_with("")
    }

    /// With more lines in slurm.conf.
    fn start_with(settings: &str) -> Option<Slurm> {
        Slurm::start_as(("PRIVATE_SLURM_SETTINGS", settings))
    }

    fn start_as(variable: (&str, &str)) -> Option<Slurm> {
        if !nix::unistd::geteuid().is_root() {
            // Past the test harness, which would hide it.
            let notice = b"NOT TESTED: only root can start a private Slurm\n";
            std::io::stderr().write_all(notice).unwrap();
            return None;
        }
        let slurm = Slurm(tempfile::tempdir().unwrap());
        let settings = [("PRIVATE_SLURM_GPUS", "2"), variable];
        stdout_of(slurm.script("start").envs(settings));
        Some(slurm)
    }

    fn script(&self, verb: &str) -> Command {
        let mut command = Command::new(repository().join("scripts/private-slurm"));
        command.arg(verb).arg(self.0.path());
        command
    }

    fn aim<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let path = format!("{}/bin:{}", self.0.path().display(), std::env::var("PATH").unwrap());
        command.env("SLURM_CONF", self.0.path().join("slurm.conf")).env("PATH", path)
    }

    pub fn run(&self, line: &str) -> String {
        stdout_of(self.aim(Command::new("sh").args(["-c", line]).current_dir(&self.0)))
    }

    pub fn agent(&self, service: &Service, site: &str) -> Daemon {
        let mut command = service.agent_command("agent", site);
        self.aim(command.args(["--launcher", "slurm"]));
        let [own, slurms] = [service.path("bin"), self.0.path().join("bin")];
        command.env("PATH", format!("{}:{}:/usr/bin:/bin", own.display(), slurms.display()));
        Daemon::start(command, service.path("agent.log"))
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        let _ = self.script("stop").status();
    }
}

fn scheduler_id(job: &Job) -> String {
    job.scheduler.as_ref().unwrap().id.clone()
}

fn running(service: &Service, id: Uuid, attempt: u32) -> String {
    let job = service.when(id, |job| {
        job.attempt == attempt && job.state == JobState::Running && job.scheduler.is_some()
    });
    service.prints(id, "up");
    scheduler_id(&job)
}

#[test]
fn jobs_go_through_sbatch_once_whatever_happens_to_the_agent() {
    let Some(slurm) = Slurm::start() else { return };
    let service = Service::without_agent(&[]);
    let work = service.path("agent");
    // This sbatch can refuse as a full queue does, which needs a database of accounts. It can
    // also hold back its answer, so that the agent dies not knowing the job's id.
    let [full, hold, submitted] =
        ["full", "hold", "submitted"].map(|name| service.path(name).display().to_string());
    let sbatch = format!(
        "#!/bin/sh\ncat {full} >&2 2>/dev/null && exit 1\nid=$(/usr/bin/sbatch \"$@\") || exit\necho $id >> {submitted}\nwhile [ -e {hold} ]; do sleep 0.05; done\necho $id\n"
    );
    fs::set_permissions(service.write("bin/sbatch", sbatch), Permissions::from_mode(0o755))
        .unwrap();
    let submissions = || fs::read_to_string(&submitted).unwrap_or_default().lines().count();

    slurm.run("scontrol update partition=test state=down");
    service.write("hold", "");
    service.write("full", "sbatch: error: QOSMaxSubmitJobPerUserLimit");
    let mut agent = slurm.agent(&service, SITE);
    let spec = json!({"device": "cpu", "ranks": 2, "time_limit_seconds": 1000, "scheduler": {"account": "ocean"}, "args": ["1", "$(touch pwned)\n#SBATCH -x"]});
    let id = service.submit(GATED, spec);
    let waiting = service.when(id, |job| job.scheduler.is_some()).scheduler.unwrap();
    assert!(waiting.reason.unwrap().contains("MaxSubmit"));
    fs::remove_file(&full).unwrap();
    until("the submission", || (submissions() == 1).then_some(()));
    agent.stop(Signal::SIGKILL);
    fs::remove_file(&hold).unwrap();
    agent = slurm.agent(&service, SITE);
    let job = service.when(id, |job| {
        job.scheduler
            .as_ref()
            .is_some_and(|status| status.reason.as_deref() == Some("PartitionDown"))
    });
    assert_eq!(
        (job.state, &*job.scheduler.as_ref().unwrap().state),
        (JobState::Pending, "PENDING")
    );
    let asked = slurm.run(&format!("scontrol show job {}", scheduler_id(&job)));
    for setting in [
        "Account=ocean",
        "Partition=test",
        "NumTasks=2",
        "TimeLimit=00:19:00",
        "MinMemoryNode=512M",
        "Requeue=0",
    ] {
        assert!(asked.contains(setting), "{setting} is not in {asked}");
    }
    assert!(
        !slurm
            .run(&format!("scontrol write batch_script {} -", scheduler_id(&job)))
            .contains("pwned")
    );
    assert!(!slurm.run("grep -ral HALOCLINE_TOKEN state || true").contains("state"));

    let gpus = service.submit(GATED, json!({"device": "gpu", "ranks": 2}));
    let pending = service.when(gpus, |job| job.state == JobState::Pending);
    assert!(slurm.run(&format!("scontrol show job {}", scheduler_id(&pending))).contains("gpu:2"));
    service.client.cancel(gpus).unwrap();
    assert_eq!(service.finished(gpus).scheduler.unwrap().state, "CANCELLED");

    slurm.run("scontrol update partition=test state=up");
    running(&service, id, 1);
    assert!(agent.stop(Signal::SIGTERM));
    open_gates(&work);
    until("the job to end with no agent", || slurm.run("squeue -h").is_empty().then_some(()));
    let _agent = slurm.agent(&service, SITE);
    let job = service.succeeded(id);
    assert_eq!((job.attempt, submissions(), &*job.scheduler.unwrap().state), (1, 2, "COMPLETED"));
    assert_eq!(
        (&*service.text(id, "stdout"), &*service.text(id, "files/out0")),
        ("up\ndone\n", "0")
    );

    let oversized = service.submit(GATED, json!({"device": "cpu", "memory_bytes": 1u64 << 39}));
    service.assert_fails(oversized, FailureKind::Rejected, "Memory specification");
    service.assert_tidy("agent");
}

#[test]
fn an_agent_that_exits_leaves_its_jobs_running() {
    let Some(slurm) = Slurm::start() else { return };
    let service = Service::without_agent(&[]);
    // It then asks Slurm also between letting go of a job and its exit.
    let site = SITE.replace("300ms", "1ms");
    let mut agent = slurm.agent(&service, &site);
    let id = service.submit(GATED, json!({"device": "cpu"}));
    running(&service, id, 1);
    let starts =
        || fs::read_to_string(service.path("server.log")).unwrap().matches("registered").count();
    for _ in 0..5 {
        assert!(agent.stop(Signal::SIGTERM));
        let before = starts();
        agent = slurm.agent(&service, &site);
        until("the agent's start", || (starts() > before).then_some(()));
    }
    open_gates(&service.path("agent"));
    assert_eq!(service.succeeded(id).attempt, 1);
}

#[test]
fn the_ways_in_which_slurm_ends_a_job_are_told_apart() {
    let Some(slurm) = Slurm::start() else { return };
    let service = Service::without_agent(&[]);
    let _agent = slurm.agent(&service, SITE);
    let late = service.submit(GATED, json!({"device": "cpu", "time_limit_seconds": 1}));
    let id = service.submit(GATED, json!({"device": "cpu"}));
    service.assert_fails(late, FailureKind::TimeLimit, "time limit");

    running(&service, id, 1);
    slurm.run("sbatch --partition=urgent --exclusive --output=/dev/null --wrap=true");
    running(&service, id, 2);
    slurm.run("scontrol update node=localhost state=down reason=test");
    service.when(id, |job| job.attempt == 3);
    slurm.run("scontrol update node=localhost state=resume || true");
    slurm.run(&format!("scancel {}", running(&service, id, 3)));
    assert_eq!(service.finished(id).state, JobState::Cancelled);
    assert_eq!(
        service.failures(id),
        [FailureKind::Preempted, FailureKind::NodeFailure, FailureKind::Cancelled].map(Some)
    );
    service.assert_tidy("agent");
}

#[test]
fn a_job_on_two_ranks_outlives_a_preemption_and_two_time_limits() {
    let Some(slurm) = Slurm::start() else { return };
    let service = Service::without_agent(&[]);
    for start in ["mpirun", "srun"] {
        let _agent = slurm.agent(&service, &format!("{SITE}start = '{start}'"));
        let spec = json!({"device": "cpu", "ranks": 2, "time_limit_seconds": 3, "resume": ["restart.txt"], "continuations": 50, "args": ["32", "250"]});
        let id = service.submit(RESTARTS, spec);
        service.prints(id, "round 1\n");
        let job = service.client.job(id).unwrap();
        assert!(slurm.run("squeue -h -o %j").starts_with("admin+"), "{job:?}");
        slurm.run("sbatch --partition=urgent --exclusive --output=/dev/null --wrap=true");
        assert_whole_run(&service, id, 32);
        let failures = service.failures(id);
        let count = |kind| failures.iter().filter(|&&failure| failure == Some(kind)).count();
        assert!(
            count(FailureKind::Preempted) == 1 && count(FailureKind::TimeLimit) >= 2,
            "{failures:?}"
        );
        assert_eq!(printed_rounds(&service, id), Vec::from_iter(1..=32), "{start}");

        let id = service.submit(RESTARTS, json!({"device": "cpu", "ranks": 2, "args": ["999"]}));
        service.prints(id, "round 1\n");
        service.client.cancel(id).unwrap();
        assert_eq!(service.finished(id).state, JobState::Cancelled);
        assert_eq!(service.text(id, "files/saved_on_signal.txt"), "15\n");
    }
    service.assert_tidy("agent");
}

#[test]
fn no_checkpoint_is_taken_while_another_rank_holds_a_file_open() {
    let Some(slurm) = Slurm::start() else { return };
    let service = Service::without_agent(&[]);
    let _agent = slurm.agent(&service, &format!("{SITE}start = 'srun'"));
    let spec = json!({"device": "cpu", "ranks": 2, "resume": ["part*"]});
    let id = service.submit(include_str!("harness/torn_on_rank_1.c"), spec);
    running(&service, id, 1);
    until("a checkpoint", || (checkpoints(&service, id) == [1, 1]).then_some(()));
    open_gates(&service.path("agent"));
    service.prints(id, "torn");
    // Time enough to take the torn files for a checkpoint.
    std::thread::sleep(std::time::Duration::from_secs(1));
    slurm.run("sbatch --partition=urgent --exclusive --output=/dev/null --wrap=true");
    assert_eq!(service.succeeded(id).attempt, 2);
    assert_eq!(service.text(id, "stdout?attempt=2"), "11");
}

#[test]
fn a_job_that_slurm_kills_for_its_memory_is_not_tried_again() {
    let settings = "JobAcctGatherType=jobacct_gather/linux\nJobAcctGatherFrequency=1\n\
                    JobAcctGatherParams=OverMemoryKill\nSelectTypeParameters=CR_CPU_Memory";
    let Some(slurm) = Slurm::start_with(settings) else { return };
    let service = Service::without_agent(&[]);
    // Slurm's limit is the lower, so the supervisor's never comes into play.
    let _agent = slurm.agent(&service, &format!("{SITE}options = ['--mem=200M']\nstart = 'srun'"));
    // In the batch job itself, and in a step.
    for id in [1, 2].map(|ranks| service.submit(SPREAD, json!({"device": "cpu", "ranks": ranks}))) {
        service.assert_fails(id, FailureKind::MemoryLimit, "the scheduler ended it");
    }
    service.assert_tidy("agent");
}

#[test]
#[ignore = "Slurm looks at time limits twice a minute: run `make soak`"]
fn soak_a_timeout_of_slurm_is_known_even_once_slurm_has_forgotten_the_job() {
    let Some(slurm) = Slurm::start_with("MinJobAge=20") else { return };
    let service = Service::without_agent(&[]);
    let mut agent = slurm.agent(&service, SITE);
    let [seen, forgotten] = [0, 1].map(|_| service.submit(GATED, json!({"device": "cpu"})));
    let cut_short = |job| slurm.run(&format!("scontrol update job={job} EndTime=now+1"));
    let [first, second] = [seen, forgotten].map(|id| running(&service, id, 1));
    cut_short(first);
    let job = service.assert_fails(seen, FailureKind::TimeLimit, "the scheduler ended it");
    assert_eq!(job.scheduler.unwrap().state, "TIMEOUT");

    assert!(agent.stop(Signal::SIGTERM));
    cut_short(second);
    until("Slurm to forget", || slurm.run("squeue -h --states=all").is_empty().then_some(()));
    let _agent = slurm.agent(&service, SITE);
    service.assert_fails(forgotten, FailureKind::TimeLimit, "the scheduler ended it");
    service.assert_tidy("agent");
}

#[test]
fn ranks_that_srun_starts_give_the_same_answer_and_are_confined() {
    let Some(slurm) = Slurm::start() else { return };
    let service = Service::without_agent(&[]);
    let jacobi = fs::read_to_string(repository().join("examples/jacobi/main.c")).unwrap();
    let expected = fs::read_to_string(repository().join("examples/jacobi/expected")).unwrap();
    let _agent = slurm.agent(&service, &format!("{SITE}start = 'srun'"));
    let id = service.submit(&jacobi, json!({"device": "cpu", "ranks": 3}));
    service.succeeded(id);
    assert_eq!(service.text(id, "stdout"), expected);
    // No rank alone passes the node's limit.
    let spec = json!({"device": "cpu", "ranks": 4, "memory_bytes": 160 << 20});
    service.assert_fails(service.submit(SPREAD, spec), FailureKind::MemoryLimit, "160");
    assert_decoys_are_safe(&service, json!({"device": "cpu", "ranks": 2}));
    service.assert_tidy("agent");
}

#[test]
fn a_confined_job_crosses_two_nodes_with_two_interfaces_each() {
    let Some(slurm) = Slurm::start_as(("PRIVATE_SLURM_NODES", "2")) else { return };
    let service = Service::without_agent(&[]);
    // Long messages go over both interfaces. The program then tries for a socket of its own.
    let source = "#include <stdio.h>\n#include <sys/socket.h>\n#include <sys/syscall.h>\n#include <unistd.h>\n#define N (1 << 21)\nstatic long a[N];\nint main(void) {\n  long sum = 0;\n  \
        for (long i = 0; i < N; i++) a[i] = i;\n#pragma acc parallel loop reduction(+:sum) copyin(a)\n  \
        for (long i = 0; i < N; i++) sum += a[i] * a[N - 1 - i];\n  printf(\"%ld %ld\\n\", sum, syscall(SYS_socket, AF_INET, SOCK_STREAM, 0));\n}\n";
    let sum: i64 = (0..1 << 21).map(|i| i * ((1 << 21) - 1 - i)).sum();
    // Open MPI takes UCX only for InfiniBand, unless it is told otherwise.
    let ucx = "OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any OMPI_MCA_btl=self UCX_LOG_LEVEL=info";
    for fabric in ["OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp", ucx] {
        let site = SITE.replace("export FROM", &format!("export {fabric} FROM"));
        let site = site.replace("'OMPI_MCA_*'", "'OMPI_MCA_*', 'UCX_LOG_LEVEL'");
        let _agent = slurm
            .agent(&service, &site.replace("ranks_per_node = 8", "nodes = 2\nranks_per_node = 2"));
        let id = service.submit(source, json!({"device": "cpu", "ranks": 4}));
        let job = service.succeeded(id);
        assert_eq!(service.text(id, "stdout"), format!("{sum} -1\n"), "{fabric}");
        assert_eq!(service.text(id, "stderr").contains("UCX  INFO"), fabric == ucx);
        assert!(
            slurm
                .run(&format!("scontrol show job {}", scheduler_id(&job)))
                .contains("NodeList=n[1-2]")
        );
    }
    service.assert_tidy("agent");

    let found = slurm.run(&format!(
        "salloc -Q -N 2 -n 2 env XDG_CACHE_HOME=\"$PWD\" '{BINARY}' doctor --ranks 2"
    ));
    for words in ["between nodes, 1 by `direct`", "2 ranks give the same bits"] {
        assert!(found.contains(words), "{found}");
    }
}

#[test]
fn run_uses_the_allocation_that_it_is_in() {
    let Some(slurm) = Slurm::start() else { return };
    let source = "#include <stdio.h>\n#include <stdlib.h>\nint main(void) {\n  long sum = 0;\n#pragma acc parallel loop reduction(+:sum)\n  \
        for (int i = 0; i < 1000; i++) sum += i;\n  printf(\"%ld %s\\n\", sum, getenv(\"SLURM_STEP_NUM_TASKS\") ?: \"no step\");\n}\n";
    fs::write(slurm.0.path().join("sum.c"), source).unwrap();
    let run = format!("env XDG_CACHE_HOME=\"$PWD\" '{BINARY}' run --device cpu --ranks 2 sum.hcl");
    slurm.run(&format!("'{BINARY}' build sum.c"));
    assert_eq!(slurm.run(&format!("salloc -Q -n 2 {run}")), "499500 2\n");
    assert_eq!(slurm.run(&format!("srun -n 2 --mpi=pmix {run}")), "499500 2\n");
    let copies = run.replace(" --ranks 2", "");
    assert!(slurm.run(&format!("! srun -n 2 {copies} 2>&1")).contains("Use `srun --mpi=pmix`"));
    assert_eq!(slurm.run(&format!("srun -n 2 {copies} --ranks 1")), "499500 2\n499500 2\n");
    assert_eq!(slurm.run(&format!("srun -n 1 -c 2 {run}")), "499500 1\n");

    fs::write(slurm.0.path().join("restarts.c"), RESTARTS).unwrap();
    slurm.run(&format!("'{BINARY}' build restarts.c"));
    let run = run.replace("sum.hcl", "restarts.hcl");
    let started = "until [ -e restart.txt ]; do sleep 0.1; done";
    let saved = "wait $! && cat saved_on_signal.txt && rm *.txt";
    let by_user = format!(
        "salloc -Q -n 2 sh -c \"{} >printed & {started}; kill \\$!; wait \\$!\"",
        run.replace('"', "")
    );
    assert_eq!(slurm.run(&format!("{by_user} & {saved}")), "15\n");
    let by_slurm =
        format!("srun -n 2 --mpi=pmix {run} >printed & {started}; scancel --me --signal=USR1");
    assert_eq!(slurm.run(&format!("{by_slurm}; {saved}")), "10\n");
    assert!(!slurm.run("ls -A").contains(".halocline-"));
}
