//! `halocline doctor`: tries each thing that Halocline needs of a machine.

mod ranks;

use std::fs::Permissions;
use std::io::{Write, stdout};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, ExitCode, Output};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use halocline_api::limits::RANKS;

const C: &str = "int main() { int sum = 0;
#pragma acc parallel loop reduction(+:sum)
for (int i = 1; i <= 100; i++) sum += i;
return sum != 5050; }
";
const CPP_HEADERS: &str = "#include <vector>\n";
const FORTRAN: &str = "program trial
integer :: i, total = 0
!$acc parallel loop reduction(+:total)
do i = 1, 100
total = total + i
end do
if (total /= 5050) stop 1
end program
";

#[derive(clap::Args)]
pub struct Args {
    /// Print the findings as a JSON array
    #[arg(long)]
    json: bool,
    /// Instead, try the links between so many ranks and a solver on them, here or in the allocation
    #[arg(long, value_parser = clap::value_parser!(u32).range(2..=i64::from(RANKS)))]
    ranks: Option<u32>,
}

struct Check {
    name: &'static str,
    remedy: &'static str,
    /// Whether the command fails without it.
    is_needed: bool,
    /// Works in a scratch folder, and says what it found.
    trial: fn(&Path) -> Result<String>,
}

/// The runs use the bundle that the first check leaves.
const CHECKS: &[Check] = &[
    Check {
        name: "clang",
        remedy: "apt install clang-19 (or any from 17 on) and gcc, or name one in HALOCLINE_CLANG",
        is_needed: true,
        trial: |folder| build(folder, "c.c", C).map(|()| "compiles C".into()),
    },
    Check {
        name: "C++",
        remedy: "apt install clang-19 g++",
        is_needed: true,
        trial: |folder| {
            build(folder, "cpp.cpp", &[CPP_HEADERS, C].concat()).map(|()| "compiles C++".into())
        },
    },
    Check {
        name: "gfortran",
        remedy: "apt install gfortran",
        is_needed: true,
        trial: |folder| build(folder, "f.f90", FORTRAN).map(|()| "compiles Fortran".into()),
    },
    Check {
        name: "MPI",
        remedy: "apt install openmpi-bin, or load the Open MPI module that Halocline was built with",
        is_needed: true,
        trial: |folder| run(folder, "--device=cpu", "--ranks=2").map(|()| "runs 2 ranks".into()),
    },
    Check {
        name: "GPU driver",
        remedy: "install NVIDIA's driver, 525 or newer, until `nvidia-smi` works; no CUDA toolkit \
                 is needed. With no driver, programs run on the CPU",
        is_needed: false,
        trial: gpus,
    },
    Check {
        name: "confinement",
        remedy: "for `serve` and `agent`: apt install bubblewrap, and allow unprivileged user \
                 namespaces, as docs/security.md describes",
        is_needed: true,
        trial: |folder| {
            halocline_agent::try_confinement(&folder.join("agent"))?;
            Ok("starts a sandbox".into())
        },
    },
    Check {
        name: "PostgreSQL",
        remedy: "for `serve`: apt install postgresql, or set DATABASE_URL",
        is_needed: true,
        trial: |_| match std::env::var_os("DATABASE_URL") {
            Some(url) if !url.is_empty() => {
                Ok("DATABASE_URL names one, which was not tried".into())
            }
            _ => Ok(format!("is in {}", halocline_server::find_postgres(None)?.display())),
        },
    },
];

#[derive(serde::Serialize)]
struct Finding {
    name: &'static str,
    ok: bool,
    detail: String,
    remedy: Option<&'static str>,
    #[serde(skip)]
    is_needed: bool,
}

impl Finding {
    fn of(
        name: &'static str,
        result: Result<String>,
        remedy: &'static str,
        is_needed: bool,
    ) -> Finding {
        let ok = result.is_ok();
        let detail = result.unwrap_or_else(|error| format!("{error:#}"));
        Finding { name, ok, detail, remedy: (!ok).then_some(remedy), is_needed }
    }

    fn print(&self) -> Result<()> {
        let verdict = match (self.ok, self.is_needed) {
            (true, _) => "ok",
            (false, true) => "MISSING",
            (false, false) => "absent",
        };
        writeln!(stdout(), "{verdict:9}{:13}{}", self.name, self.detail)?;
        Ok(self
            .remedy
            .iter()
            .try_for_each(|remedy| writeln!(stdout(), "{:22}help: {remedy}", ""))?)
    }
}

/// Runs this binary, and fails with its first words.
fn halocline(folder: &Path, arguments: &[&str], variables: &[(&str, &str)]) -> Result<Output> {
    let mut command = Command::new(std::env::current_exe()?);
    let output =
        command.args(arguments).envs(variables.iter().copied()).current_dir(folder).output()?;
    if output.status.success() {
        return Ok(output);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    match said.lines().find(|line| line.contains(char::is_alphabetic)) {
        Some(line) => bail!("{}", line.trim_start_matches("halocline: ")),
        None => bail!("a trial program ended with {}", output.status),
    }
}

fn build(folder: &Path, name: &str, source: &str) -> Result<()> {
    std::fs::write(folder.join(name), source)?;
    halocline(folder, &["build", name], &[]).map(drop)
}

fn run(folder: &Path, device: &str, ranks: &str) -> Result<()> {
    ensure!(folder.join("c.hcl").exists(), "it cannot be tried until C compiles");
    halocline(folder, &["run", device, ranks, "c.hcl"], &[]).map(drop)
}

fn gpus(folder: &Path) -> Result<String> {
    let gpus = halocline_runtime::list_gpus()?;
    let first = gpus.first().context("no driver is loaded, or it shows no GPU")?;
    run(folder, "--device=gpu", "--ranks=1")?;
    let memory = ByteSize(first.memory_bytes);
    Ok(format!("shows {} GPU(s), and runs a kernel on {} ({memory})", gpus.len(), first.name))
}

pub fn main(args: Args) -> Result<ExitCode> {
    // As with the data folder of `serve`, the user that runs root's jobs may pass through. Other
    // nodes see the working folder, and not this one's /tmp.
    let parent = if args.ranks.is_some() { std::env::current_dir()? } else { std::env::temp_dir() };
    let folder =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o711)).tempdir_in(parent);
    let folder = folder.context("cannot make a scratch folder")?;
    let mut findings = Vec::new();
    let mut report = |finding: Finding| {
        if !args.json {
            finding.print()?;
        }
        findings.push(finding);
        Ok(())
    };
    match args.ranks {
        Some(ranks) => ranks::examine(folder.path(), ranks, &mut report)?,
        None => CHECKS.iter().try_for_each(|check| {
            // A driver that is there and broken stops every run.
            let is_needed = check.is_needed || halocline_runtime::list_gpus().is_err();
            report(Finding::of(check.name, (check.trial)(folder.path()), check.remedy, is_needed))
        })?,
    }
    if args.json {
        writeln!(stdout(), "{}", serde_json::to_string_pretty(&findings)?)?;
    }
    let is_healthy = findings.iter().all(|finding| finding.ok || !finding.is_needed);
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
