//! Picks the fastest of a few candidates by timing them on the program's own launches.

use anyhow::Result;

use super::{Build, Jit, Source, cache};
use crate::device::Code;

/// The best of this many launches is a candidate's time.
const TRIALS: u32 = 3;
/// Cell updates after which code is worth building, and after which rivals are.
const WORTH_BUILDING: u64 = 1 << 22;
const WORTH_TUNING: u64 = 1 << 28;
/// What a launch costs besides its cells, in cell updates.
const LAUNCH_COST: u64 = 1 << 14;

pub struct Pick {
    pub candidate: usize,
    pub code: Code,
    /// The caller is to time this launch, and `record` the result.
    pub trial: bool,
}

#[derive(Default)]
struct Candidate {
    build: Option<Build>,
    started: u32,
    times: Vec<f64>,
}

impl Candidate {
    fn time(&self) -> f64 {
        self.times.iter().copied().fold(f64::INFINITY, f64::min)
    }
}

pub struct Tuner {
    /// What the choice depends on besides the code, such as the sizes.
    problem: String,
    candidates: Vec<Candidate>,
    /// Names the stored choice, once the first candidate's source has been seen.
    key: Option<String>,
    chosen: Option<usize>,
    heat: u64,
    /// Why there is no code, if a build failed.
    pub failure: Option<String>,
}

impl Tuner {
    pub fn new(candidates: usize, problem: String) -> Tuner {
        let candidates = (0..candidates).map(|_| Candidate::default()).collect();
        Tuner { problem, candidates, key: None, chosen: None, heat: 0, failure: None }
    }

    /// Makes the next `pick` wait for its code.
    pub fn insist(&mut self, jit: &Jit, source: &dyn Fn(usize) -> Option<Source>) {
        let first = self.chosen.unwrap_or(0);
        if self.candidates[first].build.is_none() {
            self.candidates[first].build = source(first).map(|source| jit.start(source));
        }
        if let Some(build) = &self.candidates[first].build {
            build.0.wait();
        }
    }

    /// The code for a launch of `cells` cell updates, if any is ready. `look_early` allows a look
    /// in the cache before the code has earned it.
    pub fn pick(
        &mut self,
        jit: &Jit,
        cells: u64,
        look_early: bool,
        source: &dyn Fn(usize) -> Option<Source>,
    ) -> Result<Option<Pick>> {
        self.heat = self.heat.saturating_add(cells.max(LAUNCH_COST));
        let hot = self.heat >= WORTH_BUILDING || jit.switches.wait_for_code;
        if self.key.is_none() && (hot || look_early) {
            self.recall(jit, source);
        }
        let first = self.chosen.unwrap_or(0);
        if jit.switches.wait_for_code {
            self.insist(jit, source);
        } else if hot && self.candidates[first].build.is_none() {
            self.candidates[first].build = source(first).map(|source| jit.start(source));
        }
        match self.candidates[first].build.as_ref().and_then(Build::get) {
            // The level below gives the same result, but a test must not pass on it unawares.
            Some(Err(error)) if jit.switches.wait_for_code => return Err(error),
            Some(Err(error)) => self.failure = Some(error.to_string()),
            Some(Ok(_)) if self.chosen.is_none() && self.heat >= WORTH_TUNING => {
                return Ok(self.contest(jit, source));
            }
            Some(Ok(code)) => {
                return Ok(Some(Pick { candidate: first, code: code.clone(), trial: false }));
            }
            None => {}
        }
        Ok(None)
    }

    fn recall(&mut self, jit: &Jit, source: &dyn Fn(usize) -> Option<Source>) {
        let (count, first) = (self.candidates.len(), source(0));
        let text = first.as_ref().map_or("", |source| &source.text);
        let key = cache::key(&["choice", &jit.identity, &self.problem, text]);
        let stored = || Some(usize::from(*jit.cache.get(&key)?.first()?));
        self.chosen = jit
            .switches
            .variant
            .or_else(stored)
            .or((count == 1).then_some(0))
            .map(|choice| choice % count);
        let (candidate, source) = match self.chosen {
            Some(chosen) if chosen > 0 => (chosen, source(chosen)),
            _ => (0, first),
        };
        self.candidates[candidate].build = source.and_then(|source| jit.find(&source));
        self.key = Some(key);
    }

    /// Builds the rivals one after another, and gives each its trials as it becomes ready.
    fn contest(&mut self, jit: &Jit, source: &dyn Fn(usize) -> Option<Source>) -> Option<Pick> {
        let mut settled = true;
        for (candidate, entry) in self.candidates.iter_mut().enumerate() {
            if entry.build.is_none() {
                entry.build = source(candidate).map(|source| jit.start(source));
            }
            match entry.build.as_ref().map(Build::get) {
                Some(Some(Ok(code))) if entry.started < TRIALS => {
                    entry.started += 1;
                    return Some(Pick { candidate, code: code.clone(), trial: true });
                }
                Some(Some(Ok(_))) => settled &= entry.times.len() as u32 >= TRIALS,
                Some(None) => {
                    settled = false;
                    break;
                }
                Some(Some(Err(_))) | None => {}
            }
        }
        let time = |candidate: &usize| self.candidates[*candidate].time();
        let best = (0..self.candidates.len()).min_by(|a, b| time(a).total_cmp(&time(b)))?;
        if settled {
            self.chosen = Some(best);
            jit.cache.put(self.key.as_ref()?, &[best as u8]);
            if jit.switches.log_tuning {
                let rates: Vec<_> =
                    self.candidates.iter().map(|c| format!("{:.1}", 1e-9 / c.time())).collect();
                eprintln!(
                    "halocline: {}: GCell/s of each candidate: {}",
                    self.problem,
                    rates.join(" ")
                );
            }
        }
        let code = self.candidates[best].build.as_ref()?.get()?.ok()?.clone();
        Some(Pick { candidate: best, code, trial: false })
    }

    pub fn record(&mut self, candidate: usize, seconds_per_cell: f64) {
        self.candidates[candidate].times.push(seconds_per_cell);
    }
}
