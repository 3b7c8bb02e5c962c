//! The fused code for a loop, started at one of its launches: analysed once, built when it pays.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock};

use anyhow::Result;
use halocline_codegen::Machine;
use halocline_codegen::fuse::{
    Candidate, Estimate, Footprint, Form, Fused, Launch, MAX_LAUNCHES, Obstacle, Sequence, Stores,
    shortlist,
};
use halocline_codegen::partition::SMALL_GRID;
use halocline_codegen::specialise::volume;
use halocline_ir::Span;
use halocline_plan::BufferId;
use rustc_hash::FxHashMap;

use crate::engine::{Shape, Shaped, Trial};
use crate::jit::{Jit, Source, Tuner, holding_up};
use crate::profile::reasons;
use crate::queue::Context;

/// A candidate that is predicted to gain less than this is not built.
const LEAST_GAIN: f64 = 1.05;
/// What a GPU moves in the time that hides an exchange, and in a process's turn on a shared card.
const EXCHANGE_BYTES: u64 = 1 << 30;
const TURN_BYTES: u64 = 4_400_000_000;
const MAX_BATCH: usize = 4;

/// The shape and the buffers of each launch, with buffers numbered as they first appear, and
/// their sizes. Both halves of a swap have the same key.
type Key = (Vec<(usize, Vec<usize>)>, Vec<u64>);

/// Every loop's fusions. A loop that cannot be one pipeline has `None`.
#[derive(Clone, Default)]
pub struct Fusions(Arc<Mutex<FxHashMap<Key, Option<Shared>>>>);

#[derive(Clone)]
pub struct Shared(Arc<Mutex<Fusion>>);

impl Shared {
    pub fn get(&self) -> MutexGuard<'_, Fusion> {
        self.0.lock().expect("no holder panics")
    }
}

impl Fusions {
    /// For a period with `step` launches in a time step, and the buffers that its numbers stand for.
    pub fn of<'a>(
        &self,
        cx: &mut Context,
        period: impl Iterator<Item = &'a Shaped> + Clone,
        step: usize,
    ) -> (Option<Shared>, Vec<BufferId>) {
        let mut buffers: Vec<BufferId> = Vec::new();
        let launches = period.clone().map(|it| (it.shape.id, it.numbers(&mut buffers).collect()));
        let launches = launches.collect();
        let key = (launches, buffers.iter().map(|&buffer| cx.buffers.bytes(buffer)).collect());
        let mut known = self.0.lock().expect("no holder panics");
        let fusion = known.entry(key).or_insert_with_key(|key| {
            let shapes = period.clone().map(|it| it.shape.clone()).collect();
            let fusion = holding_up(|| Fusion::new(cx, shapes, key, step));
            if let Some(ledger) = cx.engine.profile.ledger() {
                let verdict = fusion.as_ref().map(drop).map_err(Obstacle::clone);
                period.for_each(|launch| ledger.tiled(&launch.shape, verdict.clone()));
            }
            Some(Shared(Arc::new(Mutex::new(fusion.ok()?))))
        });
        (fusion.clone(), buffers)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Goal {
    /// As many steps as is fastest.
    Deep,
    /// So many launches, after which the loop goes on.
    Part(usize),
    /// So many launches, and every array up to date after them.
    Whole(usize),
}

impl Goal {
    fn stores(self) -> Stores<'static> {
        if matches!(self, Goal::Whole(_)) { Stores::All } else { Stores::WhileRepeating }
    }
}

/// A pipeline that the engines are ready to run.
pub struct Ready {
    pub id: usize,
    pub launches: usize,
    pub fused: Arc<Fused>,
    pub trial: Option<Trial>,
    /// How many such passes should share one exchange.
    pub batch: usize,
}

struct Entry {
    candidate: Candidate,
    generated: Arc<OnceLock<Option<Arc<Fused>>>>,
    ordered: Once,
    /// Its number with the engines, once they have been told of it.
    id: Option<usize>,
}

/// The candidates for one goal.
struct Choice {
    entries: Vec<Entry>,
    tuner: Arc<Mutex<Tuner>>,
}

pub struct Fusion {
    sequence: Arc<Sequence>,
    shapes: Vec<Arc<Shape>>,
    /// Of all that the sequence follows from.
    digest: u128,
    /// The launches of one time step.
    step: usize,
    at: Span,
    choices: FxHashMap<Goal, Choice>,
    /// The deep pass that last ran, trials aside.
    chosen: Option<usize>,
}

impl Fusion {
    /// It fails if no pass would take two steps. Finding that out holds the host up, so it is remembered.
    fn new(
        cx: &Context,
        shapes: Vec<Arc<Shape>>,
        key: &Key,
        step: usize,
    ) -> Result<Fusion, Obstacle> {
        let (jit, ranks) =
            (cx.engine.jit().expect("loops are sought only with it"), cx.engine.options.ranks);
        let largest = (0..shapes.len())
            .max_by_key(|&at| (shapes[at].cells, Reverse(shapes[at].id)))
            .unwrap_or(0);
        let at = shapes[largest].specialised.kernel.at.clone();
        let contents =
            Vec::from_iter(shapes.iter().zip(&key.0).map(|(it, key)| (it.digest(), &key.1)));
        let digest = crate::jit::digest(&(contents, &key.1, largest, ranks));
        let declined = ("declined", digest, cx.engine.machine(), cx.switches.wait_for_code);
        let no_gain = Obstacle::new(&at, reasons::NO_GAIN);
        if let Some(serial) = shapes.iter().find(|shape| shape.parallel.contains(&false)) {
            return Err(Obstacle::new(&serial.specialised.kernel.at, reasons::IN_ORDER));
        } else if 2 * step > MAX_LAUNCHES {
            return Err(no_gain);
        } else if let Some(obstacle) = jit.recall(&declined) {
            return Err(obstacle);
        }
        let launches = shapes.iter().zip(&key.0);
        let launches =
            launches.map(|(it, key)| Launch { specialised: &it.specialised, buffers: &key.1 });
        let sequence = Sequence::analyse(&Vec::from_iter(launches), largest, &key.1, ranks, false);
        let fusion = sequence.and_then(|sequence| {
            let (sequence, choices) = (Arc::new(sequence), FxHashMap::default());
            let mut fusion = Fusion { sequence, shapes, digest, step, at, choices, chosen: None };
            if fusion.depth(cx) == 0 { Err(no_gain) } else { Ok(fusion) }
        });
        fusion.inspect_err(|obstacle| jit.remember(&declined, obstacle))
    }

    pub fn at(&self) -> &Span {
        &self.at
    }

    fn candidates(&self, cx: &Context, goal: Goal) -> Vec<Estimate> {
        let mut counts: Vec<usize> = match goal {
            Goal::Deep => self.sequence.depths().iter().map(|steps| steps * self.step).collect(),
            Goal::Part(count) | Goal::Whole(count) => vec![count],
        };
        // A launch alone is better off as a plain kernel.
        counts.retain(|&count| count > 1);
        let machine = cx.engine.machine();
        let estimate = || self.sequence.candidates(&counts, goal.stores(), machine);
        let key = ("estimates", self.digest, &counts, goal, machine);
        let mut estimates =
            cx.engine.jit().map_or_else(Vec::new, |jit| jit.memoised(&key, estimate));
        // On a grid so small that nothing pays, waiting for code is a wish to see it run.
        let is_forced =
            cx.switches.wait_for_code && self.shapes.iter().all(|it| it.cells < SMALL_GRID);
        estimates.retain(|estimate| estimate.gain() >= LEAST_GAIN || is_forced);
        if goal != Goal::Deep {
            return shortlist(estimates, 1);
        }
        // If one step to a pass is best, groups do as well, and may cut the step where that pays.
        let is_deep = estimates.first().is_some_and(|best| best.candidate.launches > self.step);
        let mut kept = shortlist(estimates, if is_deep { cx.switches.candidates } else { 0 });
        kept.extend(kept.first().and_then(|best| best.twin()).filter(|_| kept.len() > 1));
        kept
    }

    fn choice(&mut self, cx: &Context, goal: Goal) -> &mut Choice {
        if !self.choices.contains_key(&goal) {
            let candidates = self.candidates(cx, goal);
            let (extents, ranks) = (&self.shapes[0].specialised.extents, cx.engine.options.ranks);
            let problem = format!("{} over {extents:?} on {ranks} ranks", self.at);
            let name =
                |it: &Estimate| format!("{:?}, predicted gain {:.1}", it.candidate, it.gain());
            let tuner = Tuner::new(problem, self.digest, candidates.iter().map(name).collect());
            let entry = |Estimate { candidate, .. }| Entry {
                candidate,
                generated: Arc::default(),
                ordered: Once::new(),
                id: None,
            };
            let entries = candidates.into_iter().map(entry).collect();
            self.choices.insert(goal, Choice { entries, tuner: Arc::new(Mutex::new(tuner)) });
        }
        self.choices.get_mut(&goal).expect("it has just been put there")
    }

    /// The most launches that `pick` may give for a deep pass; 0 if it never will give one.
    pub fn depth(&mut self, cx: &Context) -> usize {
        let choice = self.choice(cx, Goal::Deep);
        let remaining = choice.tuner.lock().expect("no holder panics").remaining();
        choice.entries[remaining].iter().map(|entry| entry.candidate.launches).max().unwrap_or(0)
    }

    pub fn why_no_deep_pass(&self) -> Option<&'static str> {
        self.choices.get(&Goal::Deep)?.tuner.lock().expect("no holder panics").why_no_code()
    }

    /// Asks a goal's tuner something. `None` if there is nothing to tune.
    fn consult<T>(
        &mut self,
        cx: &mut Context,
        goal: Goal,
        ask: impl FnOnce(&mut Tuner, &Jit, &dyn Fn(usize) -> Option<Source>) -> T,
    ) -> Option<T> {
        self.choice(cx, goal);
        let Choice { entries, tuner } = &self.choices[&goal];
        let jit = cx.engine.jit()?;
        let (is_whole, may_crop) = (matches!(goal, Goal::Whole(_)), cx.engine.may_crop());
        let key = |entry: &Entry| ("pass", self.digest, entry.candidate, is_whole, may_crop);
        let generator = |entry: &Entry| {
            let (jit, sequence, key) = (jit.clone(), self.sequence.clone(), key(entry));
            move || {
                let generate = || sequence.generate(key.2, goal.stores(), may_crop);
                jit.memoised(&key, generate).map(Arc::new)
            }
        };
        // Generating takes as long as dozens of deep passes, which must not wait for it.
        let order = |entry: &Entry| {
            entry.ordered.call_once(|| {
                let (own, generated, generate) =
                    (jit.clone(), entry.generated.clone(), generator(entry));
                jit.before_exit(&key(entry), move || {
                    let made = generated.get_or_init(generate);
                    made.iter().for_each(|fused| drop(own.start(own.source_of(fused))));
                });
            })
        };
        let source = |number: usize| {
            let entry = &entries[number];
            if goal == Goal::Deep || cx.switches.wait_for_code {
                let made = entry.generated.get_or_init(generator(entry));
                return made.as_deref().map(|it| jit.source_of(it));
            }
            order(entry);
            entry.generated.get()?.as_deref().map(|it| jit.source_of(it))
        };
        let mut tuner = tuner.lock().expect("no holder panics");
        if goal == Goal::Deep && jit.is_patient() {
            tuner.patience = crate::jit::Patience::Watchful;
        }
        if goal == Goal::Deep && tuner.is_tuning() {
            let shapes = self.shapes.iter().map(|it| &**it);
            if shapes.clone().all(|shape| cx.engine.has_timed(shape)) {
                tuner.compare_with(cx.engine.unfused(shapes));
            }
            // A short program may be over before the tuner would ask for the rivals.
            entries.iter().take(jit.spare_cores()).for_each(order);
        }
        let answer = ask(&mut tuner, jit, &source);
        if let Some(failure) = tuner.failure.take() {
            cx.engine.profile.notes.add(&self.at, format!("not fused over time: {failure}"));
        }
        Some(answer)
    }

    /// Whether a goal has code, after `cells` more cell updates that could have used it.
    pub fn is_ready(&mut self, cx: &mut Context, goal: Goal, cells: u64) -> Result<bool> {
        // A deep pass has to beat the launches one by one, so those are timed first.
        let is_untimed =
            goal == Goal::Deep && !self.shapes.iter().all(|shape| cx.engine.has_timed(shape));
        self.consult(cx, goal, |tuner, jit, source| {
            let is_built = tuner.is_ready(jit, cells, true, false, source)?;
            Ok(is_built && !(is_untimed && tuner.lacks_level_below()))
        })
        .unwrap_or(Ok(false))
    }

    /// The code for a pass of `cells` cell updates, if it is ready.
    pub fn pick(&mut self, cx: &mut Context, goal: Goal, cells: u64) -> Result<Option<Ready>> {
        // The shorter passes are not timed against the launches, so the deep pass speaks for them.
        let is_losing = |deep: &Choice| deep.tuner.lock().expect("no holder panics").is_losing();
        if goal != Goal::Deep && self.choices.get(&Goal::Deep).is_some_and(is_losing) {
            return Ok(None);
        }
        let is_ready = self.is_ready(cx, goal, cells)?;
        cx.engine.profile.wait_for_trials(&self.choices[&goal].tuner)?;
        let pick =
            is_ready.then(|| self.consult(cx, goal, |tuner, jit, it| tuner.pick(jit, it))?);
        let (Some(pick), Some(Choice { entries, tuner })) =
            (pick.flatten(), self.choices.get_mut(&goal))
        else {
            return Ok(None);
        };
        let entry = &mut entries[pick.candidate];
        let Some(Some(fused)) = entry.generated.get() else { return Ok(None) };
        let launches = entry.candidate.launches;
        let steps = launches.div_ceil(self.step) as u32;
        let shapes = self.shapes.iter().map(|shape| &**shape);
        let id = match entry.id {
            Some(id) => id,
            None => *entry.id.insert(cx.define(
                fused,
                shapes.clone().cycle().take(launches),
                steps,
                &self.at,
            )?),
        };
        let is_chosen = goal == Goal::Deep && !pick.trial;
        // A short loop may be over before a deep pass is chosen.
        let is_first = !pick.trial && self.chosen.is_none();
        if (is_chosen && self.chosen.replace(id) != Some(id)) || is_first {
            let kernels = shapes.map(|shape| &shape.specialised.kernel.at);
            cx.engine.profile.notes.fused(&self.at, kernels, steps, is_chosen);
        }
        let batch = if is_chosen { batch(fused, cx) } else { 1 };
        let trial = pick.trial.then(|| Trial::of(tuner, pick.candidate));
        Ok(Some(Ready { id, launches, fused: fused.clone(), trial, batch }))
    }
}

/// A short pass cannot hide an exchange, or the delivery of its results. Several can share one
/// exchange that is deeper, if each also computes the neighbours' cells that the later ones read.
fn batch(fused: &Fused, cx: &Context) -> usize {
    let (ranks, slots) = (cx.engine.options.ranks, &fused.signature.slots);
    let Form::Tiles(tiles) = &fused.form else { return 1 };
    let may_overlap = tiles.periods == [None; 3] && slots.iter().all(|slot| slot.is_idempotent());
    if if ranks == 1 { slots.is_empty() } else { !may_overlap } {
        return 1;
    }
    let bytes_of = |it: &Footprint| volume(&it.cells) * u64::from(it.ty.bytes());
    let bytes = tiles.footprints.iter().map(bytes_of).sum::<u64>() / ranks as u64;
    let wanted = match cx.engine.machine() {
        Machine::Gpu { .. } if ranks > 1 && cx.engine.shares_device() => TURN_BYTES,
        Machine::Gpu { .. } => EXCHANGE_BYTES,
        Machine::Cpu { .. } => 0,
    };
    // No more than a few cells in a hundred are to be computed twice.
    let outer = (0..3).find(|&dim| tiles.bounds[dim].end > 1).unwrap_or(0);
    let twice = if ranks == 1 { 0 } else { tiles.reach()[outer] };
    let affordable = 1 + tiles.bounds[outer].end / ranks as i64 / (32 * twice).max(1);
    let worthwhile = (wanted / bytes.max(1)).min(affordable as u64) as usize;
    cx.switches.batch.unwrap_or(worthwhile).clamp(1, MAX_BATCH)
}
