//! Runs waiting launches a group at a time.
//!
//! [`waiting`] says when launches are due, [`runs`] recognises a run that has come before, and
//! [`plans`] has it cut into groups in the background. Until a group's code is built, its launches
//! run one by one. [`checkpoint`] makes it safe not to store what the host is unlikely to read, and
//! [`followers`] saves the wait for a second reduction.

mod checkpoint;
mod followers;
mod plans;
mod runs;
mod waiting;

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use halocline_codegen::fuse::Fused;
use halocline_codegen::reduce::{foresee, words_of};
use halocline_plan::BufferId;

pub use waiting::Event;

use super::Context;
use crate::command::Pass;
use crate::engine::{Shaped, Trial};
use crate::profile::reasons::{self, Reason};
use checkpoint::Checkpoint;
use followers::Followers;
use plans::{GroupCode, Planner};
use runs::Runs;
use waiting::{Issued, Run, Waiting};

impl Issued for Arc<Shaped> {
    fn rank(&self) -> usize {
        self.shape.id
    }

    fn buffers(&self) -> impl Iterator<Item = (BufferId, bool)> {
        self.launch.buffers.iter().zip(&self.shape.uses).map(|(&it, used)| (it, used.written))
    }

    fn has_results(&self) -> bool {
        !self.shape.slots.is_empty()
    }
}

/// What [`foresee`] gives, if a pass can take sums of that size.
type Sums = Option<Vec<[u64; 2]>>;

pub struct Groups {
    waiting: Waiting<Arc<Shaped>>,
    /// When the last run ended, or the first launch after it began to wait.
    since: Instant,
    runs: Runs,
    /// A device that cannot build code has none.
    planner: Option<Arc<Planner>>,
    checkpoint: Checkpoint,
    followers: Followers,
}

impl Groups {
    pub fn new(cx: &Context) -> Groups {
        Groups {
            waiting: Waiting::new(),
            since: Instant::now(),
            runs: Runs::default(),
            planner: Planner::new(cx).map(Arc::new),
            checkpoint: Checkpoint::default(),
            followers: Followers::default(),
        }
    }

    /// The host's last launches, as far as they wait.
    pub fn in_a_row(&self) -> &[Arc<Shaped>] {
        self.waiting.in_a_row()
    }

    pub fn take_back(&mut self, count: usize) -> Vec<Arc<Shaped>> {
        self.waiting.take_back(count)
    }

    /// For how long launches have been waiting, if any are.
    pub fn waited(&self) -> Option<Duration> {
        (!self.waiting.launches().is_empty()).then(|| self.since.elapsed())
    }

    pub fn names(&self, buffer: BufferId) -> bool {
        self.waiting.launches().iter().any(|it| it.names(buffer)) || self.checkpoint.names(buffer)
    }

    /// The host has freed a buffer.
    pub fn forget(&mut self, buffer: BufferId) {
        self.followers.forget(buffer);
    }

    /// Returns the words of its reductions. The host has `freed` some of the buffers.
    pub fn launch(
        &mut self,
        cx: &mut Context,
        launch: Arc<Shaped>,
        freed: &[BufferId],
    ) -> Result<Vec<u64>> {
        if let Some(words) = self.followers.see(&launch) {
            return Ok(words);
        }
        if self.waiting.launches().is_empty() {
            self.since = Instant::now();
        }
        let Some(follower) = self.followers.expected() else {
            return self.run_what_is_due(cx, Event::Launch(launch), freed);
        };
        let own = words_of(&launch.shape.slots);
        let mut words = self.run_what_is_due(cx, Event::Pair(launch, follower.clone()), freed)?;
        self.followers.keep(follower, words.split_off(own));
        Ok(words)
    }

    /// Makes ready for something other than a launch.
    pub fn before(
        &mut self,
        cx: &mut Context,
        event: Event<Arc<Shaped>>,
        freed: &[BufferId],
    ) -> Result<()> {
        let copy = match event {
            Event::Read(buffer) => Some((buffer, false)),
            Event::Write(buffer) => Some((buffer, true)),
            _ => None,
        };
        self.followers.interrupt();
        self.run_what_is_due(cx, event, freed)?;
        let is_upset =
            copy.is_some_and(|(buffer, writes)| self.checkpoint.is_upset_by(buffer, writes));
        if is_upset { self.settle(cx) } else { Ok(()) }
    }

    /// Returns the words of all the reductions that it has run.
    fn run_what_is_due(
        &mut self,
        cx: &mut Context,
        event: Event<Arc<Shaped>>,
        freed: &[BufferId],
    ) -> Result<Vec<u64>> {
        let Some(run) = self.waiting.on(event) else { return Ok(Vec::new()) };
        let words = self.run(cx, run, freed)?;
        cx.engine.gather(false)?;
        self.waiting.retire(run);
        self.since = Instant::now();
        Ok(words)
    }

    /// Computes what the last run did not store.
    pub fn settle(&mut self, cx: &mut Context) -> Result<()> {
        if self.checkpoint.is_open() {
            self.runs.missed();
            self.checkpoint.replay(cx)?;
        }
        Ok(())
    }

    fn run(&mut self, cx: &mut Context, run: Run, freed: &[BufferId]) -> Result<Vec<u64>> {
        let Groups { waiting, runs, checkpoint, .. } = self;
        let launches = &waiting.launches()[..run.related];
        if runs.see(cx, launches, run.due, freed, checkpoint.is_open()) {
            checkpoint.close(cx);
        } else {
            checkpoint.replay(cx)?;
        }
        if self.planner.as_ref().is_some_and(|it| it.may_crop() != cx.engine.may_crop()) {
            self.planner = Planner::new(cx).map(Arc::new);
        }
        let mut planned = self.planner.as_ref().and_then(|planner| runs.plan(cx, planner));
        let why = Cell::new(runs.why_unplanned());
        // A long run on a CPU takes longer than its planning, and takes up the plan when that comes.
        let (mut words, mut first) = (Vec::new(), 0);
        while planned.is_none() && first < run.due {
            let sums = &mut runs.current().1[first..];
            words.extend(one_by_one(cx, &launches[first..=first], sums, why.get().into())?);
            (planned, first) = (runs.latest_plan(), first + 1);
        }
        let Some(planned) = planned else { return Ok(words) };
        let (buffers, sums) = runs.current();
        let groups = planned.plan.groups.iter().zip(&planned.codes);
        for (group, code) in groups.filter(|it| it.0.launches.end > first) {
            let left = group.launches.start.max(first)..group.launches.end;
            let (own, sums) = (&launches[left.clone()], &mut sums[left.clone()]);
            let mut outcome = Outcome { words: Vec::new(), spares: Vec::new(), done: 0 };
            if let Some((code, numbers)) = code.as_ref().filter(|_| left == group.launches) {
                let buffers = Vec::from_iter(numbers.iter().map(|&number| buffers[number]));
                outcome = Task { code, launches: own, buffers: &buffers, why: &why }
                    .run(cx, sums)?
                    .unwrap_or(outcome);
            }
            if let ([lone], 1, Some(ledger)) = (own, outcome.done, cx.engine.profile.ledger()) {
                ledger.ran_alone(&lone.shape, reasons::WIDE.into());
            }
            if outcome.done > 0 && group.is_provisional {
                checkpoint.open(group.unstored.iter().map(|&number| buffers[number]));
            }
            checkpoint.take_over(cx, outcome.spares);
            checkpoint.log(own);
            words.extend(outcome.words);
            let why = group.obstacle.as_ref().map_or(why.get().into(), Reason::from);
            words.extend(one_by_one(cx, &own[outcome.done..], &mut sums[outcome.done..], why)?);
            // The device has work now, and the other groups can be sent as one.
            cx.engine.gather(true)?;
        }
        Ok(words)
    }
}

fn one_by_one(
    cx: &mut Context,
    launches: &[Arc<Shaped>],
    sums: &mut [Sums],
    why: Reason,
) -> Result<Vec<u64>> {
    let mut words = Vec::new();
    for launch in launches {
        words.extend(cx.run_alone(launch, why)?);
    }
    learn(launches, &words, sums);
    Ok(words)
}

/// Expects each launch's floating sums to stay of the size of these results.
fn learn(launches: &[Arc<Shaped>], mut words: &[u64], sums: &mut [Sums]) {
    for (launch, sums) in launches.iter().zip(sums).filter(|it| it.0.has_results()) {
        *sums = foresee(&launch.shape.slots, words);
        words = &words[words_of(&launch.shape.slots)..];
    }
}

/// A group with the launches and buffers that it stands for this time.
struct Task<'a> {
    code: &'a GroupCode,
    launches: &'a [Arc<Shaped>],
    buffers: &'a [BufferId],
    /// It is told why launches are left to run one by one.
    why: &'a Cell<&'static str>,
}

struct Outcome {
    /// The launches that it stands for, from the first on, and the words of their reductions.
    done: usize,
    words: Vec<u64>,
    /// Each buffer that was not written in place, and the spare that has its new contents.
    spares: Vec<(BufferId, BufferId)>,
}

impl Task<'_> {
    /// `None` if the launches have to run one by one. `sums` is what is foreseen of each.
    fn run(&self, cx: &mut Context, sums: &mut [Sums]) -> Result<Option<Outcome>> {
        let foreseen =
            |sums: &[Sums]| Some(sums.iter().cloned().collect::<Option<Vec<_>>>()?.concat());
        // The second try knows the size of each sum, since its terms are those of the first.
        for _ in 0..2 {
            let Some((id, fused, trial)) = self.pick(cx)? else { break };
            self.why.set(reasons::SUMS);
            let told = if fused.signature.foresees { foreseen(sums) } else { Some(Vec::new()) };
            let Some(told) = told else { break };
            let Some(outcome) = self.pass(cx, id, fused, &told, trial)? else { break };
            learn(self.launches, &outcome.words, sums);
            if told.is_empty() || foreseen(sums) == Some(told) {
                return Ok(Some(outcome));
            }
            // Only the sums are void. If all that they read has been stored, they can be taken alone.
            let done = self.launches.iter().take_while(|launch| !launch.has_results()).count();
            let mut reductions = self.launches[done..].iter().flat_map(Issued::buffers);
            if fused.signature.unstored.is_empty() && reductions.all(|it| !it.1) {
                return Ok(Some(Outcome { done, words: Vec::new(), ..outcome }));
            }
            outcome
                .spares
                .into_iter()
                .for_each(|(buffer, spare)| cx.buffers.give_back(spare, buffer));
        }
        Ok(None)
    }

    /// The code's number with the engines, if it is built and has not been found slower.
    fn pick(&self, cx: &mut Context) -> Result<Option<(usize, &Fused, Option<Trial>)>> {
        let (code, shapes) = (self.code, self.launches.iter().map(|launch| &*launch.shape));
        let kernels = shapes.clone().map(|shape| &shape.specialised.kernel.at);
        cx.engine.profile.wait_for_trials(&code.tuner)?;
        let mut tuner = code.tuner.lock().expect("no holder panics");
        let jit = cx.engine.jit().expect("a plan was made with it");
        let source = |way: usize| code.fused(jit, way).map(|fused| jit.source_of(fused));
        let is_ready = tuner.is_ready(jit, code.work, true, false, &source)?;
        if tuner.is_tuning() {
            // The code has to beat the launches one by one, so those are timed first.
            if shapes.clone().all(|shape| cx.engine.has_timed(shape)) {
                tuner.compare_with(cx.engine.unfused(shapes.clone()));
            } else if tuner.lacks_level_below() {
                self.why.set(reasons::BUILDING);
                return Ok(None);
            }
        }
        let pick = is_ready.then(|| tuner.pick(jit, &source)).flatten();
        let found = pick.as_ref().and_then(|pick| code.fused(jit, pick.candidate));
        if let Some(failure) = tuner.failure.take().filter(|_| self.launches.len() > 1) {
            cx.engine.profile.notes.unfused_after_all(code.at(), kernels.clone(), &failure);
        }
        if found.is_none() {
            self.why.set(tuner.why_no_code().unwrap_or(reasons::BUILDING));
        }
        drop(tuner);
        let Some((pick, fused)) = pick.zip(found) else { return Ok(None) };
        let id = match code.ids[pick.candidate].get() {
            Some(&id) => id,
            None => {
                if self.launches.len() > 1 {
                    cx.engine.profile.notes.fused(code.at(), kernels, code.steps, false);
                }
                let id = cx.define(fused, shapes, code.steps, code.at())?;
                *code.ids[pick.candidate].get_or_init(|| id)
            }
        };
        Ok(Some((id, fused, pick.trial.then(|| Trial::of(&code.tuner, pick.candidate)))))
    }

    fn pass(
        &self,
        cx: &mut Context,
        id: usize,
        fused: &Fused,
        told: &[[u64; 2]],
        trial: Option<Trial>,
    ) -> Result<Option<Outcome>> {
        let signature = &fused.signature;
        if !signature.has_taps_apart(|launch, word| self.launches[launch].words[word]) {
            self.why.set(reasons::TAPS_MEET);
            return Ok(None);
        }
        let moving = signature.outputs.iter().filter(|it| !signature.in_place.contains(it));
        let moving = Vec::from_iter(moving.map(|&number| self.buffers[number]));
        let Some(spares) = cx.buffers.take_spares(&mut cx.engine, &moving, self.buffers)? else {
            self.why.set(reasons::NO_ROOM);
            cx.engine.profile.notes.add(self.code.at(), format!("not fused: {}", reasons::NO_ROOM));
            return Ok(None);
        };
        let spares = Vec::from_iter(moving.into_iter().zip(spares));
        let input = |&number: &usize| cx.buffers.actual(self.buffers[number]);
        let output = |number: &usize| {
            let spare = spares.iter().find(|spare| spare.0 == self.buffers[*number]);
            spare.map_or_else(|| input(number), |spare| spare.1)
        };
        let buffers =
            signature.inputs.iter().map(input).chain(signature.outputs.iter().map(output));
        let scalars =
            signature.params.iter().map(|&(launch, word)| self.launches[launch].words[word]);
        let params = scalars.chain(told.iter().flatten().copied()).collect();
        let pass = Pass { id, buffers: buffers.collect(), params, followers: 0 };
        cx.engine.issue_pass(pass, trial)?;
        let words = if signature.slots.is_empty() { Vec::new() } else { cx.engine.collect()? };
        Ok(Some(Outcome { done: self.launches.len(), words, spares }))
    }
}
