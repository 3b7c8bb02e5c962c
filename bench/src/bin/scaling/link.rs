//! Runs heat2d on the CPUs of two hosts with a slow link, beside what the model predicts.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::measure::{finish, median};
use crate::model::{Kernel, Link, Machine};
use crate::plans::Stencil;

const STENCIL: Stencil = Stencil { shape: [8192, 1, 4096], steps: 1 };
const STEPS: u32 = 30;
const REPEATS: usize = 3;

pub fn check(halocline: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let build = |rows: i64| {
        let bundle = scratch.path().join(format!("{rows}.hcl"));
        let sources = ["main", "evolve", "field"].map(|name| format!("examples/heat2d/{name}.c"));
        let mut command = Command::new(halocline);
        command.arg("build").args(sources).arg("-o").arg(&bundle);
        command.args([format!("-DNY={rows}"), format!("-DNX={}", STENCIL.shape[2])]);
        finish(command.arg(format!("-DSTEPS={STEPS}"))).map(|_| bundle)
    };
    let rate = |mut command: Command, bundle: &Path| {
        command.args(["run", "--device", "cpu", "--opt", "1"]).arg(bundle);
        command.envs([("HALOCLINE_THREADS", "1"), ("HALOCLINE_JIT", "wait")]);
        median(REPEATS, || Ok(1e9 * finish(&mut command)?.rate()?))
    };

    // The two ranks will share this machine's memory, so the kernel is timed twice at once.
    let (whole, half) = (build(STENCIL.shape[0])?, build(STENCIL.shape[0] / 2)?);
    let alone = || rate(Command::new(halocline), &half);
    let (one, other) = std::thread::scope(|scope| {
        let other = scope.spawn(alone);
        (alone(), other.join().expect("it does not panic"))
    });
    let kernel = Kernel { stencil: STENCIL, rate: one?.min(other?), reduces: false };
    let interior = STENCIL.cells() / 2.0 / kernel.rate;

    println!("\nMeasured on two hosts: an interior takes {:.1} ms\n", 1e3 * interior);
    println!("| delay, ms | overlap | a step, ms | the model's, ms | its error |");
    println!("|--:|---|--:|--:|--:|");
    for (share, overlaps) in [(0.0, true), (0.5, true), (0.0, false), (0.5, false), (2.0, true)] {
        let delay = share * interior;
        let mut command = Command::new("scripts/two-hosts");
        command.args(["1", &format!("{:.0}", 1e6 * delay)]).arg(halocline);
        command.env("HALOCLINE_OVERLAP", if overlaps { "1" } else { "0" });
        let measured = STENCIL.cells() / rate(command, &whole)?;
        let link = Link { latency: delay, bytes_per_second: f64::INFINITY };
        let machine = Machine {
            per_node: 1,
            within_node: link,
            network: link,
            device_bytes: 0,
            launch_seconds: 0.0,
            overlaps,
        };
        let predicted = machine.step_seconds(kernel, 2);
        println!(
            "| {:.1} | {} | {:.1} | {:.1} | {:+.0}% |",
            1e3 * delay,
            if overlaps { "on" } else { "off" },
            1e3 * measured,
            1e3 * predicted,
            100.0 * (predicted / measured - 1.0)
        );
    }
    Ok(())
}
