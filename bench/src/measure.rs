//! Runs programs, and reads the clocks that they print.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

pub struct Finished {
    pub stdout: String,
    pub stderr: String,
    pub seconds: f64,
}

pub fn finish(command: &mut Command) -> Result<Finished> {
    let start = Instant::now();
    let output =
        command.output().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(output.status.success(), "{command:?} failed with {}:\n{stderr}", output.status);
    Ok(Finished { stdout, stderr, seconds: start.elapsed().as_secs_f64() })
}

impl Finished {
    /// In GCell/s, from the line `loop_seconds S steps N cells C`.
    pub fn rate(&self) -> Result<f64> {
        let line = self
            .stderr
            .lines()
            .find(|line| line.starts_with("loop_seconds"))
            .context("no time was printed")?;
        let numbers: Vec<f64> = line.split(' ').filter_map(|word| word.parse().ok()).collect();
        let &[seconds, steps, cells] = numbers.as_slice() else {
            anyhow::bail!("cannot read `{line}`")
        };
        Ok(steps * cells / seconds / 1e9)
    }
}

pub fn median(repeats: usize, mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    let mut values = (0..repeats).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    values.sort_by(f64::total_cmp);
    Ok(values[(values.len() - 1) / 2])
}
