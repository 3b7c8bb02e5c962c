//! Runs a job's bundle, confined: on the agent's machine, or in a batch job on a compute node.

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use halocline_api::agent::{Assignment, Outcome};
use halocline_api::{Device, FailureKind};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::compile::BUNDLE;
use crate::folders::{Folder, open_beneath};
use crate::sandbox::{Bounds, Confinement, Ending, Gpus, Sandbox, Sinks, supervise};
use crate::site::Limits;

/// All that a run needs. It holds no secret, since a compute node reads it from the folder.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub confinement: Confinement,
    pub folder: Folder,
    pub cache: PathBuf,
    pub bounds: Bounds,
    pub assignment: Assignment,
}

pub fn bounds(assignment: &Assignment, limits: &Limits, disk_interval: Duration) -> Bounds {
    Bounds {
        time: Duration::from_secs(assignment.placement.seconds.into()),
        memory: assignment.placement.memory_bytes,
        processes: limits.processes,
        disk: limits.disk.as_u64(),
        output: limits.output.as_u64(),
        disk_interval: Some(disk_interval),
    }
}

impl Order {
    /// None if `should_stop` ended it.
    pub fn run(&self, should_stop: &dyn Fn() -> bool) -> Result<Option<Outcome>> {
        let (sandbox, arguments) = self.sandbox();
        let sinks = Sinks::in_folder(&self.folder, "stdout")?;
        Ok(self.outcome(supervise(&sandbox, &arguments, &self.bounds, sinks, should_stop)?))
    }

    pub fn sandbox(&self) -> (Sandbox<'_>, Vec<OsString>) {
        let Assignment { spec, placement, gpus, .. } = &self.assignment;
        let mut sandbox = Sandbox::new(&self.confinement, self.folder.job(), true);
        let build = sandbox.mount(self.folder.build(), "/halocline/build", false);
        let results = sandbox.mount(self.folder.results(), "/halocline/results", true);
        let cache = sandbox.mount(self.cache.clone(), "/halocline/cache", true);
        sandbox.set("XDG_CACHE_HOME", cache);
        let device = match (placement.gpus_per_node, spec.device) {
            (0, Device::Auto) => Device::Cpu,
            (0, device) => device,
            _ => {
                sandbox.gpus =
                    if gpus.is_empty() { Gpus::Allocated } else { Gpus::These(gpus.clone()) };
                Device::Gpu
            }
        };
        let mut arguments: Vec<OsString> = vec!["run".into()];
        arguments.extend([
            format!("--device={device}").into(),
            format!("--ranks={}", spec.ranks).into(),
        ]);
        // A bundle that was built without it can still be checked.
        arguments.extend(spec.check.then(|| "--check".into()));
        arguments.extend(spec.grid.iter().map(|grid| format!("--grid={grid}").into()));
        arguments.extend(spec.opt.map(|level| format!("--opt={level}").into()));
        arguments.extend([
            "--results".into(),
            results.into(),
            build.join(BUNDLE).into(),
            "--".into(),
        ]);
        arguments.extend(spec.args.iter().map(OsString::from));
        (sandbox, arguments)
    }

    pub fn outcome(&self, ending: Ending) -> Option<Outcome> {
        let status = match ending {
            Ending::Stopped => return None,
            Ending::Exceeded(limit) => {
                return Some(Outcome::failed(limit.kind, format!("the program {}", limit.message)));
            }
            Ending::Status(status) => status,
        };
        // A program may exit with a status that looks like a signal's.
        let chosen = open_beneath(&self.folder.results(), "exit-status")
            .and_then(|file| std::io::read_to_string(file.take(8)));
        let has_exited = chosen.is_ok_and(|text| text.trim().parse() == Ok(status));
        let outcome = match Signal::try_from(status - 128).ok().filter(|_| !has_exited) {
            None if status == 0 => Outcome::default(),
            None => Outcome::failed(
                FailureKind::Exit,
                format!("the program exited with status {status}"),
            ),
            Some(Signal::SIGKILL) => {
                Outcome::failed(FailureKind::Killed, "the program was killed from outside")
            }
            Some(signal) => {
                Outcome::failed(FailureKind::Crash, format!("the program crashed with {signal}"))
            }
        };
        Some(Outcome { exit_code: Some(status), ..outcome })
    }
}
