//! Picks the fastest of a few candidates by timing them on the program's own launches.

#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::FxBuildHasher;

use super::{Build, Jit, Source, cache};
use crate::device::Code;
use crate::profile::reasons;

/// Each candidate's launches. It has some when it is built, and the rest in turns with the
/// others, so that all meet the same load on a shared machine. The best of those is its time.
const TRIALS: usize = 4;
/// A launch of less than so many seconds has more, since a hiccup of the host's may be as long as it.
const BRIEF: f64 = 1e-4;
const BRIEF_TRIALS: usize = 12;
/// Cell updates after which code is worth building, and after which rivals are.
pub const WORTH_BUILDING: u64 = 1 << 22;
const WORTH_TUNING: u64 = 1 << 29;
/// On an H100, trying the rivals holds a program up for some 25 ms, and they gain it a third. So they
/// wait until its runs add up to this long, or for a host that is ahead of the GPU to this many cell updates.
const GPU_PATIENCE: (Duration, u64) = (Duration::from_millis(60), 1 << 35);
/// The launches of watched code that are timed at once. The first includes its loading.
const WATCHED: usize = 2;
/// What a launch costs besides its cells, in cell updates.
pub const LAUNCH_COST: u64 = 1 << 14;
/// While rivals are built, the level below runs in place of code that takes this much longer.
const CLEARLY_SLOWER: f64 = 1.05;
/// The trials that a candidate has as soon as it is built. The first includes its loading.
const EARLY_TRIALS: usize = 2;
/// A candidate that takes this much longer than another is not worth its further trials.
const HOPELESS: f64 = 1.5;
/// An early trial may wait for the loading of code, which is taken to last no longer than this.
const LOADING_SECONDS: f64 = 2e-3;
/// On a GPU, two trials of a launch that is not brief seldom differ by the first factor. If they do not,
/// the second is enough to lose by. A card that has got hot runs all code slower, so it is not less.
const STEADY: f64 = 1.03;
const BEATEN: f64 = 1.12;
/// The stored choice when the level below was faster than all candidates.
const NONE_PAYS: u8 = u8::MAX;

pub struct Pick {
    pub candidate: usize,
    pub code: Code,
    /// The caller is to time this launch, and `record` the result.
    pub trial: bool,
}

#[derive(Default)]
struct Candidate {
    name: String,
    build: Option<Build>,
    started: usize,
    times: Vec<f64>,
    /// It is clearly slower than another, and has no more trials.
    has_lost: bool,
}

impl Candidate {
    fn time(&self) -> f64 {
        let first = usize::from(self.times.len() > 1);
        self.times[first..].iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// Whether another trial has borne its time out.
    fn is_steady(&self) -> bool {
        self.times.iter().filter(|&&it| (it / self.time()).ln().abs() < STEADY.ln()).count() > 1
    }

    fn try_as(&mut self, candidate: usize) -> Option<Pick> {
        let code = self.build.as_ref()?.get()?.ok()?.clone();
        self.started += 1;
        Some(Pick { candidate, code, trial: true })
    }
}

/// The seconds per cell of the level below.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Below {
    pub time: f64,
    /// The least that it may come to, once its own code is built and chosen.
    pub hope: f64,
}

/// The level below, and each candidate's times.
type Progress = (Option<Below>, Vec<Vec<f64>>);

type Sources<'a> = &'a dyn Fn(usize) -> Option<Source>;

/// How far the choice has come. It only moves down this list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The code has had too little work for rivals to be worth building.
    Cold,
    /// The likeliest runs until this time, or this heat.
    Patient(Instant, u64),
    Tuning,
    Chosen,
}

/// Whether rivals are put off in a short run on a GPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// For a kernel on its own, which is never much slower than the level below.
    Blind,
    /// For code that seldom is. Its first launches are timed and waited for, so that patience runs out
    /// by the device's clock, however far ahead the host is.
    Watchful,
    /// For code that may be many times slower.
    None,
}

pub struct Tuner {
    /// For the log.
    problem: String,
    /// Of all that the choice depends on.
    digest: u64,
    candidates: Vec<Candidate>,
    /// Those still in the running: one once the choice is made, and none if no code pays.
    remaining: Range<usize>,
    /// Names the stored choice, once it has been looked for.
    key: Option<String>,
    phase: Phase,
    heat: u64,
    pub patience: Patience,
    /// The launches that each candidate is timed on.
    trials: usize,
    /// Whether the device is a GPU. Other work on a CPU's cores slows all the trials of a while alike.
    trusts_steady_times: bool,
    /// What it takes to set the first candidate up, in cell updates.
    setup: u64,
    below: Option<Below>,
    /// How many times, that of the level below included, the cache has been told of.
    saved: usize,
    /// Why there will be no code.
    pub failure: Option<String>,
}

impl Tuner {
    /// `subject` is what the code is generated from.
    pub fn new(problem: String, subject: impl Hash, names: Vec<String>) -> Tuner {
        let digest = FxBuildHasher.hash_one((&problem, subject, &names));
        let candidates: Vec<_> =
            names.into_iter().map(|name| Candidate { name, ..Candidate::default() }).collect();
        Tuner {
            problem,
            digest,
            remaining: 0..candidates.len(),
            candidates,
            key: None,
            phase: Phase::Cold,
            heat: 0,
            patience: Patience::Blind,
            trials: TRIALS,
            trusts_steady_times: false,
            setup: 0,
            below: None,
            saved: 0,
            failure: None,
        }
    }

    pub fn remaining(&self) -> Range<usize> {
        self.remaining.clone()
    }

    /// The candidate that runs while tuning is put off, if it is watched.
    fn watched(&self) -> Option<&Candidate> {
        let is_put_off = self.patience == Patience::Watchful
            && matches!(self.phase, Phase::Cold | Phase::Patient(..));
        self.candidates[self.remaining.clone()].first().filter(|_| is_put_off)
    }

    fn has_outlasted_patience(&self) -> bool {
        self.watched().is_some_and(|it| {
            it.times.len() >= WATCHED && it.time() * self.heat as f64 > GPU_PATIENCE.0.as_secs_f64()
        })
    }

    /// Whether candidates are being timed.
    pub fn is_tuning(&self) -> bool {
        self.phase == Phase::Tuning
    }

    fn has_chosen(&self) -> bool {
        self.phase == Phase::Chosen
    }

    /// Whether its code will stay as it is.
    pub fn is_settled(&self) -> bool {
        self.remaining.len() <= 1
    }

    /// Tells it of the level below, if this run has timed that.
    pub fn compare_with(&mut self, below: Option<Below>) {
        self.below = self.below.into_iter().chain(below).reduce(|old, new| {
            let time = old.time.min(new.time);
            Below { time, hope: old.hope.max(new.hope).min(time) }
        });
    }

    /// Whether the level below has to be timed before any trial.
    pub fn lacks_level_below(&self) -> bool {
        self.is_tuning() && self.below.is_none()
    }

    /// Why `pick` has had no code, unless it has some for good.
    pub fn why_no_code(&self) -> Option<&'static str> {
        let first = self.candidates[self.remaining.clone()].first();
        match first.map(|first| first.build.as_ref().map(Build::get)) {
            None if self.has_chosen() => Some(reasons::SLOWER),
            Some(_) if self.heat < self.setup => Some(reasons::SMALL),
            Some(Some(Some(_))) if !self.is_tuning() => None,
            Some(Some(_)) => Some(reasons::BUILDING),
            Some(None) if self.heat < WORTH_BUILDING => Some(reasons::SMALL),
            None | Some(None) => Some(reasons::UNBUILT),
        }
    }

    /// Whether only times are missing for the next decision. A host that never waits
    /// for the device could issue its whole loop before they come.
    pub fn awaits_times(&self) -> bool {
        // The early trials say who needs more.
        let is_early =
            self.candidates.iter().any(|it| it.times.len() < it.started.min(EARLY_TRIALS));
        let is_over = |entry: &Candidate| {
            entry.started >= if is_early { EARLY_TRIALS } else { self.trials }
                || entry.has_lost
                || entry.build.as_ref().is_some_and(|build| matches!(build.get(), Some(Err(_))))
        };
        // One that is far slower than the level below must not run for long before both times are known.
        let is_unknown = |entry: &Candidate| entry.started > 0 && entry.times.is_empty();
        let is_in_doubt =
            self.below.is_some() && self.best().is_some_and(|it| is_unknown(&self.candidates[it]));
        self.watched().is_some_and(|it| it.started > it.times.len())
            || (self.patience == Patience::Watchful && self.lacks_level_below())
            || (!self.has_chosen() && (is_in_doubt || self.candidates.iter().all(is_over)))
    }

    /// Whether `pick` has code, after `cells` more cell updates. `look_early` allows a look in the
    /// cache before the code has earned it, and `insist` waits for the code.
    pub fn is_ready(
        &mut self,
        jit: &Jit,
        cells: u64,
        look_early: bool,
        insist: bool,
        source: Sources,
    ) -> Result<bool> {
        self.heat = self.heat.saturating_add(cells.max(LAUNCH_COST));
        let insist = insist || (jit.switches.wait_for_code && look_early);
        let hot = self.heat >= WORTH_BUILDING || insist;
        if self.key.is_none() && (hot || look_early) && !self.remaining.is_empty() {
            self.recall(jit, source);
        }
        if self.phase == Phase::Cold && self.heat >= WORTH_TUNING {
            self.phase = self.once_warm(jit);
        }
        let is_over = matches!(self.phase, Phase::Patient(time, heat) if self.heat >= heat || Instant::now() >= time);
        if is_over || self.has_outlasted_patience() {
            self.phase = Phase::Tuning;
        }
        self.save_progress(jit);
        let Some(first) = self.candidates[self.remaining.clone()].first_mut() else {
            return Ok(false);
        };
        if hot && first.build.is_none() {
            let start = |it| if insist { jit.start(it) } else { jit.start_in_turn(it, cells) };
            first.build =
                source(self.remaining.start).inspect(|it| self.setup = it.setup).map(start);
        }
        if insist {
            self.setup = 0;
        }
        match first
            .build
            .as_ref()
            .and_then(|build| if insist { Some(build.wait()) } else { build.get() })
        {
            // The level below gives the same result, but a test must not pass on it unawares.
            Some(Err(error)) if insist => Err(error),
            Some(Err(error)) => {
                (self.failure, self.remaining) = (Some(error.to_string()), 0..0);
                Ok(false)
            }
            built => Ok(built.is_some() && self.heat >= self.setup),
        }
    }

    /// The runs that have come this far are counted, and are taken to be alike.
    fn once_warm(&self, jit: &Jit) -> Phase {
        if !jit.is_patient() || self.patience == Patience::None {
            return Phase::Tuning;
        }
        let (own, subject) = (jit.clone(), ("runs", self.digest));
        let runs = jit.recall(&subject).unwrap_or(0u32).saturating_add(1);
        jit.before_exit(&subject, move || own.remember(&subject, &runs));
        Phase::Patient(Instant::now() + GPU_PATIENCE.0 / runs, GPU_PATIENCE.1 / u64::from(runs))
    }

    fn recall(&mut self, jit: &Jit, source: Sources) {
        let key = cache::key(&[
            "choice",
            env!("CARGO_PKG_VERSION"),
            &jit.identity,
            &self.digest.to_string(),
        ]);
        let forced = jit.switches.variant.map(|variant| (variant % self.candidates.len()) as u8);
        if let Some(choice) = forced.or_else(|| jit.cache.get(&key)?.first().copied()) {
            self.choose(choice);
        } else if let Some((below, times)) = jit.recall::<Progress>(&("trials", &key)) {
            self.below = below;
            for (entry, times) in self.candidates.iter_mut().zip(times) {
                (entry.started, entry.times) = (times.len(), times);
            }
        }
        if let Some(candidate) = self.remaining.clone().next() {
            self.candidates[candidate].build = source(candidate)
                .inspect(|it| self.setup = it.setup)
                .and_then(|source| jit.find(&source));
        }
        (self.key, self.trusts_steady_times) = (Some(key), !jit.is_cpu);
    }

    /// A short run may end before the choice is made. The next then goes on from here.
    fn save_progress(&mut self, jit: &Jit) {
        let times = self.candidates.iter().map(|entry| &entry.times);
        let count = times.clone().map(Vec::len).sum::<usize>() + usize::from(self.below.is_some());
        if let Some(key) = self.key.as_ref().filter(|_| count > self.saved && self.is_tuning()) {
            jit.remember_at_end(&("trials", key), &(self.below, Vec::from_iter(times)));
            self.saved = count;
        }
    }

    fn choose(&mut self, choice: u8) {
        self.phase = Phase::Chosen;
        self.remaining = usize::from(choice)..usize::from(choice) + 1;
        if self.remaining.end > self.candidates.len() {
            (self.failure, self.remaining) = (Some(reasons::SLOWER.into()), 0..0);
        }
    }

    /// The code for the next launch, once `is_ready` has said that there is some.
    pub fn pick(&mut self, jit: &Jit, source: Sources) -> Option<Pick> {
        if self.is_tuning()
            && (self.remaining.len() > 1 || self.below.is_some())
            && let Some(trial) = self.next_trial(jit, source)
        {
            return Some(trial);
        }
        if self.watched().is_some_and(|it| it.started < WATCHED) {
            return self.candidates[self.remaining.start].try_as(self.remaining.start);
        }
        // What an earlier run has timed, this one may not have loaded yet.
        let is_built =
            |&it: &usize| self.candidates[it].build.as_ref().is_some_and(|it| it.get().is_some());
        let candidate = self.best().filter(is_built).or(self.remaining.clone().next())?;
        if self.gives_way(candidate) {
            return None;
        }
        Some(Pick {
            candidate,
            code: self.candidates[candidate].build.as_ref()?.get()?.ok()?.clone(),
            trial: false,
        })
    }

    /// Whether the level below is to run, in place of all that has been timed so far.
    pub fn is_losing(&self) -> bool {
        self.best().is_some_and(|it| self.gives_way(it))
    }

    /// The level below gets better only while it runs, so it does wherever it may yet win.
    fn gives_way(&self, candidate: usize) -> bool {
        let own = self.candidates[candidate].time();
        !self.has_chosen()
            && own.is_finite()
            && self.below.is_some_and(|Below { time, hope }| {
                own > if hope < time { hope } else { CLEARLY_SLOWER * time }
            })
    }

    fn best(&self) -> Option<usize> {
        self.remaining
            .clone()
            .min_by(|&a, &b| self.candidates[a].time().total_cmp(&self.candidates[b].time()))
    }

    /// Builds the rivals a few at a time, and makes the choice when all have had their trials.
    fn next_trial(&mut self, jit: &Jit, source: Sources) -> Option<Pick> {
        let (mut building, mut built) = (Vec::new(), Vec::new());
        for (candidate, entry) in self.candidates.iter_mut().enumerate() {
            if entry.build.is_none() && building.len() < jit.builders {
                entry.build = source(candidate).map(|source| jit.start_in_turn(source, 0));
            }
            match entry.build.as_ref().map(|build| (build, build.get())) {
                Some((_, Some(Ok(_)))) if entry.started < EARLY_TRIALS && !entry.has_lost => {
                    return entry.try_as(candidate);
                }
                Some((_, Some(Ok(_)))) => built.push(candidate),
                Some((build, None)) => building.push(build.clone()),
                Some((_, Some(Err(_)))) | None => {}
            }
        }
        if let Some(build) = building.first() {
            return jit
                .switches
                .wait_for_code
                .then(|| build.wait())
                .and_then(|_| self.next_trial(jit, source));
        }
        built.retain(|&it| !self.candidates[it].has_lost);
        let next = *built.iter().min_by_key(|&&it| self.candidates[it].started)?;
        if self.candidates[next].started < self.trials {
            return self.candidates[next].try_as(next);
        }
        let settled = built.iter().all(|&it| self.candidates[it].times.len() >= self.trials);
        let best = self.best().filter(|_| settled)?;
        let own = self.candidates[best].time();
        if self.below.is_some_and(|it| it.hope < own && own < it.time) {
            return None;
        }
        let pays = self.below.is_none_or(|it| own < it.time);
        let choice = if pays { best as u8 } else { NONE_PAYS };
        jit.cache.put(self.key.as_ref()?, &[choice]);
        if jit.switches.log_tuning {
            eprintln!(
                "halocline: tuned {}; the level below: {:.1?} GCell/s",
                self.problem,
                self.below.map(|it| 1e-9 / it.time)
            );
            self.candidates
                .iter()
                .for_each(|c| eprintln!("  {:8.1} GCell/s  {}", 1e-9 / c.time(), c.name));
        }
        self.choose(choice);
        None
    }

    pub fn record(&mut self, candidate: usize, seconds_per_cell: f64, cells: f64) {
        self.candidates[candidate].times.push(seconds_per_cell);
        let best = self.candidates.iter().map(Candidate::time).fold(f64::INFINITY, f64::min);
        if best * cells < BRIEF {
            self.trials = BRIEF_TRIALS;
        }
        for entry in &mut self.candidates {
            let doubt = match entry.times.len() {
                0 => f64::INFINITY,
                1..=EARLY_TRIALS => LOADING_SECONDS,
                count if count <= TRIALS => BRIEF,
                _ => 0.0,
            };
            let is_sure = self.trusts_steady_times && self.trials == TRIALS && entry.is_steady();
            entry.has_lost = match is_sure {
                true => entry.time() > BEATEN * best,
                false => entry.time() - doubt / cells > HOPELESS * best,
            };
        }
    }
}
