//! The fused code for a loop, started at one of its launches: analysed once, built when it pays.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, Once, OnceLock};

use anyhow::Result;
use halocline_codegen::fuse::{
    Candidate, Footprint, Fused, Machine, Obstacle, Pipeline, Step, TimeLoop,
};
use halocline_codegen::specialise::volume;
use halocline_ir::Span;
use halocline_plan::BufferId;
use rustc_hash::FxHashMap;

use crate::command::{Command, PassDefinition};
use crate::config::Switches;
use crate::engine::{Engine, Shape, Shaped, Trial};
use crate::jit::{Jit, Source, Tuner, in_background};

/// A candidate that is predicted to gain less than this is not built.
const LEAST_GAIN: f64 = 1.05;
const SMALL_GRID: u64 = 1 << 19;
/// What a GPU moves in the time that hides an exchange, and in a process's turn on a shared card.
const EXCHANGE_BYTES: u64 = 1 << 30;
const TURN_BYTES: u64 = 4_400_000_000;
const MAX_BATCH: usize = 4;

/// The shape and the buffers of each launch, with buffers numbered as they first appear, and
/// their sizes. Both halves of a swap have the same key.
pub type Key = (Vec<(usize, Vec<usize>)>, Vec<u64>);

/// The key of a period, and the buffers that its numbers stand for.
pub fn key<'a>(
    period: impl Iterator<Item = &'a Shaped>,
    bytes: impl Fn(BufferId) -> u64,
) -> (Key, Vec<BufferId>) {
    let mut buffers: Vec<BufferId> = Vec::new();
    let mut number = |buffer: BufferId| {
        buffers.iter().position(|&known| known == buffer).unwrap_or_else(|| {
            buffers.push(buffer);
            buffers.len() - 1
        })
    };
    let launches = period.map(|shaped| {
        let own = shaped.launch.buffers.iter().zip(&shaped.shape.uses);
        (
            shaped.shape.id,
            own.map(|(&buffer, used)| if used.touched { number(buffer) } else { usize::MAX })
                .collect(),
        )
    });
    let launches = launches.collect();
    ((launches, buffers.iter().map(|&buffer| bytes(buffer)).collect()), buffers)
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

/// A pipeline that the engines are ready to run.
pub struct Ready {
    pub id: usize,
    pub launches: usize,
    pub pipeline: Arc<Pipeline>,
    pub trial: Option<Trial>,
    /// How many such passes should share one exchange.
    pub batch: usize,
}

type Generated = (Arc<Pipeline>, Option<Fused>);

fn source_of((_, fused): &Generated) -> Option<Source> {
    fused.as_ref().map(|fused| Source { entry: fused.entry.clone(), text: fused.source.clone() })
}

struct Entry {
    candidate: Candidate,
    generated: Arc<OnceLock<Generated>>,
    ordered: Once,
    /// Its number with the engines, once they have been told of it.
    id: Option<usize>,
}

struct Contest {
    entries: Vec<Entry>,
    tuner: Arc<Mutex<Tuner>>,
}

pub struct Fusion {
    time_loop: Arc<TimeLoop>,
    shapes: Vec<Arc<Shape>>,
    /// The launches of one step, and the time steps in it.
    step: usize,
    turns: usize,
    at: Span,
    contests: FxHashMap<Goal, Contest>,
    /// The deep pass that last ran, trials aside.
    chosen: Option<usize>,
}

impl Fusion {
    pub fn analyse(
        shapes: Vec<Arc<Shape>>,
        key: &Key,
        step: usize,
        turns: usize,
    ) -> Result<Fusion, Obstacle> {
        if let Some(shape) = shapes.iter().find(|shape| shape.parallel.contains(&false)) {
            return Err(Obstacle::new(
                &shape.specialised.kernel.at,
                "this loop has to run in order",
            ));
        }
        let steps: Vec<Step> = shapes
            .iter()
            .zip(&key.0)
            .map(|(shape, (_, buffers))| Step { specialised: &shape.specialised, buffers })
            .collect();
        let largest =
            (0..shapes.len()).max_by_key(|&at| (shapes[at].cells, Reverse(shapes[at].id)));
        let largest = largest.expect("a loop has a launch");
        let time_loop = Arc::new(TimeLoop::analyse(&steps, largest, &key.1)?);
        let at = shapes[largest].specialised.kernel.at.clone();
        Ok(Fusion {
            time_loop,
            shapes,
            step,
            turns,
            at,
            contests: FxHashMap::default(),
            chosen: None,
        })
    }

    pub fn at(&self) -> &Span {
        &self.at
    }

    fn contest(&mut self, engine: &mut Engine, goal: Goal, switches: &Switches) -> &mut Contest {
        self.contests.entry(goal).or_insert_with(|| {
            let depths = match (engine.options.opt, self.turns) {
                (3.., _) => self.time_loop.depths(),
                (_, 1) => &[1],
                _ => &[],
            };
            let counts = match goal {
                Goal::Deep => depths.iter().map(|steps| steps * self.step).collect(),
                Goal::Part(count) | Goal::Whole(count) => vec![count],
            };
            let mut candidates = self.time_loop.candidates(
                &counts,
                matches!(goal, Goal::Whole(_)),
                engine.machine(),
            );
            // On a grid so small that nothing pays, waiting for code is a wish to see it run.
            let forced =
                switches.wait_for_code && self.shapes.iter().all(|shape| shape.cells < SMALL_GRID);
            candidates.retain(|candidate| candidate.1 >= LEAST_GAIN || forced);
            if goal == Goal::Deep
                && candidates.is_empty()
                && self.turns == 1
                && counts.iter().any(|&count| count > 1)
            {
                engine.profile.notes.add(
                    &self.at,
                    "not fused: the margins that tiles recompute would cost more than fusing saves"
                        .into(),
                );
            }
            let candidates =
                shortlist(candidates, if goal == Goal::Deep { switches.candidates } else { 1 });
            let problem = format!(
                "{} over {:?} on {} ranks",
                self.at, self.shapes[0].specialised.extents, engine.options.ranks
            );
            let names = candidates
                .iter()
                .map(|(candidate, gain)| format!("{candidate:?}, predicted gain {gain:.1}"))
                .collect();
            let kernels: Vec<_> = self.shapes.iter().map(|shape| &shape.specialised).collect();
            let entry = |(candidate, _)| Entry {
                candidate,
                generated: Arc::default(),
                ordered: Once::new(),
                id: None,
            };
            Contest {
                tuner: Arc::new(Mutex::new(Tuner::new(problem, kernels, names))),
                entries: candidates.into_iter().map(entry).collect(),
            }
        })
    }

    /// The most launches that `pick` may give for a deep pass; 0 if it never will give one.
    pub fn depth(&mut self, engine: &mut Engine, switches: &Switches) -> usize {
        let contest = self.contest(engine, Goal::Deep, switches);
        let remaining = contest.tuner.lock().expect("no holder panics").remaining();
        contest.entries[remaining].iter().map(|entry| entry.candidate.launches).max().unwrap_or(0)
    }

    /// Asks a goal's tuner something. `None` if there is nothing to tune.
    fn consult<T>(
        &mut self,
        engine: &mut Engine,
        goal: Goal,
        switches: &Switches,
        ask: impl FnOnce(&mut Tuner, &Jit, &dyn Fn(usize) -> Option<Source>) -> T,
    ) -> Option<T> {
        self.contest(engine, goal, switches);
        let Contest { entries, tuner } = &self.contests[&goal];
        let jit = engine.jit()?;
        let source = |number: usize| {
            let Entry { candidate, generated, ordered, .. } = &entries[number];
            let (time_loop, candidate) = (self.time_loop.clone(), *candidate);
            let generate = move || {
                let (pipeline, fused) =
                    time_loop.generate(candidate, matches!(goal, Goal::Whole(_)));
                (Arc::new(pipeline), fused)
            };
            if goal == Goal::Deep || switches.wait_for_code {
                return source_of(generated.get_or_init(generate));
            }
            // Generating takes as long as dozens of deep passes, which must not wait for it.
            ordered.call_once(|| {
                let (jit, generated) = (jit.clone(), generated.clone());
                in_background(move || {
                    let made = generate();
                    source_of(&made).into_iter().for_each(|source| drop(jit.start(source)));
                    generated.get_or_init(|| made);
                });
            });
            source_of(generated.get()?)
        };
        let mut tuner = tuner.lock().expect("no holder panics");
        if goal == Goal::Deep && !tuner.has_chosen() {
            tuner.rival = engine.unfused_seconds_per_cell(&self.shapes);
        }
        let answer = ask(&mut tuner, jit, &source);
        if let Some(failure) = tuner.failure.take() {
            engine.profile.notes.add(&self.at, format!("not fused: {failure}"));
        }
        Some(answer)
    }

    /// Whether a goal has code, after `cells` more cell updates that could have used it.
    pub fn is_ready(
        &mut self,
        engine: &mut Engine,
        goal: Goal,
        cells: u64,
        switches: &Switches,
    ) -> Result<bool> {
        self.consult(engine, goal, switches, |tuner, jit, source| {
            tuner.is_ready(jit, cells, true, false, source)
        })
        .unwrap_or(Ok(false))
    }

    /// The code for a pass of `cells` cell updates, if it is ready.
    pub fn pick(
        &mut self,
        engine: &mut Engine,
        goal: Goal,
        cells: u64,
        switches: &Switches,
    ) -> Result<Option<Ready>> {
        let ready = self.is_ready(engine, goal, cells, switches)?;
        engine.profile.wait_for_trials(&self.contests[&goal].tuner)?;
        let pick = ready
            .then(|| {
                self.consult(engine, goal, switches, |tuner, jit, source| tuner.pick(jit, source))?
            })
            .flatten();
        let (Some(pick), Some(Contest { entries, tuner })) = (pick, self.contests.get_mut(&goal))
        else {
            return Ok(None);
        };
        let entry = &mut entries[pick.candidate];
        let Some((pipeline, Some(fused))) = entry.generated.get() else { return Ok(None) };
        let launches = entry.candidate.launches;
        let steps = (launches * self.turns).div_ceil(self.step) as u32;
        let id = match entry.id {
            Some(id) => id,
            None => {
                let id = engine.passes_defined();
                let bytes = self
                    .shapes
                    .iter()
                    .cycle()
                    .take(launches)
                    .map(|shape| shape.cells * shape.bytes_per_cell)
                    .sum();
                let (fused, slots, at) = (fused.clone(), pipeline.slots.clone(), self.at.clone());
                engine.issue(Command::Define(Box::new(PassDefinition {
                    fused,
                    slots,
                    cells: pipeline.cells,
                    bytes,
                    steps,
                    at,
                })))?;
                *entry.id.insert(id)
            }
        };
        let is_chosen = goal == Goal::Deep && !pick.trial;
        // A short loop may be over before a deep pass is chosen.
        let is_first = !pick.trial && !engine.profile.notes.has_fused(&self.at);
        if (is_chosen && self.chosen.replace(id) != Some(id)) || is_first {
            let kernels = self.shapes.iter().map(|shape| &shape.specialised.kernel.at);
            engine.profile.notes.fused(&self.at, kernels, steps);
        }
        let batch = if is_chosen { batch(fused, pipeline, engine, switches) } else { 1 };
        let trial = pick.trial.then(|| Trial::of(tuner, pick.candidate));
        Ok(Some(Ready { id, launches, pipeline: pipeline.clone(), trial, batch }))
    }
}

/// A short pass cannot hide an exchange, or the delivery of its results. Several can share one
/// exchange that is deeper, if each also computes the neighbours' cells that the later ones read.
fn batch(fused: &Fused, pipeline: &Pipeline, engine: &Engine, switches: &Switches) -> usize {
    let ranks = engine.options.ranks;
    let may_overlap =
        fused.periods == [None; 3] && pipeline.slots.iter().all(|slot| slot.is_idempotent());
    if if ranks == 1 { pipeline.slots.is_empty() } else { !may_overlap } {
        return 1;
    }
    let bytes_of = |it: &Footprint| volume(&it.cells) * u64::from(it.ty.bytes());
    let bytes = fused.footprints.iter().map(bytes_of).sum::<u64>() / ranks as u64;
    let wanted = match engine.machine() {
        Machine::Gpu { .. } if ranks > 1 && engine.shares_device() => TURN_BYTES,
        Machine::Gpu { .. } => EXCHANGE_BYTES,
        Machine::Cpu { .. } => 0,
    };
    // No more than a few cells in a hundred are to be computed twice.
    let outer = (0..3).find(|&dim| fused.bounds[dim].end > 1).unwrap_or(0);
    let twice = if ranks == 1 { 0 } else { fused.reach()[outer] };
    let affordable = 1 + fused.bounds[outer].end / ranks as i64 / (32 * twice).max(1);
    switches
        .batch
        .unwrap_or((wanted / bytes.max(1)).min(affordable as u64) as usize)
        .clamp(1, MAX_BATCH)
}

/// The likeliest few, but no more than half of them of one depth: the model is surer of tiles
/// than of depths. It is least sure whether to stream or to use patches, so the second is the
/// likeliest of the other kind.
fn shortlist(mut candidates: Vec<(Candidate, f64)>, count: usize) -> Vec<(Candidate, f64)> {
    let kind = |entry: &(Candidate, f64)| std::mem::discriminant(&entry.0.block);
    if let Some(other) = candidates.iter().position(|entry| kind(entry) != kind(&candidates[0])) {
        candidates[1..=other].rotate_right(1);
    }
    let mut kept: Vec<(Candidate, f64)> = Vec::new();
    for entry in candidates {
        let same_depth = kept.iter().filter(|other| other.0.launches == entry.0.launches).count();
        if kept.len() < count && (kept.len() < 2 || same_depth < count.div_ceil(2)) {
            kept.push(entry);
        }
    }
    kept
}
