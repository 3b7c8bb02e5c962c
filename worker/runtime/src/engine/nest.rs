//! Levels 0 and 1: one launch of one kernel.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use halocline_codegen::Machine;
use halocline_codegen::access::Access;
use halocline_codegen::gpu::{Mapping, specialised_ptx};
use halocline_codegen::specialise::{IndexBox, intersect, volume};
use halocline_codegen::{cpu, nest_words};
use halocline_ir::{Diagnostic, KernelId, Span};
use halocline_plan::{Piece, Plan, Unsplit};

use super::run::Job;
use super::shapes::{Shape, Shaped};
use super::{Engine, Trial};
use crate::command::{Arg, Few};
use crate::device::{Call, Code, Device};
use crate::jit::{Below, Jit, Pick, Source, Tuner, WORTH_BUILDING, holding_up};
use crate::profile::record::HindranceKind;

/// Fewer cells than this are not worth waking another thread for.
const CELLS_PER_TASK: u64 = 1 << 14;
const TASKS_PER_THREAD: u64 = 8;
const MAX_NESTS: usize = 4096;
const SAMPLES: usize = 3;
/// The cell updates after which one of a kernel's many shapes gets code of its own. An H100 takes
/// a millisecond or two for them.
const WORTH_OWN_CODE: u64 = 1 << 28;
/// What it takes to start a kernel, and to bring a result back from a GPU.
const LAUNCH_SECONDS: f64 = 3e-6;
const RESULT_SECONDS: f64 = 10e-6;
/// A large launch seldom gains more than this from the best mapping.
const GAIN_OF_TUNING: f64 = 1.2;

/// The specialised code of one shape.
pub struct Nest {
    /// The candidates on a GPU. The CPU has just one.
    mappings: Vec<Mapping>,
    tuner: Arc<Mutex<Tuner>>,
    /// The least seconds per cell so far, for a fused pass to beat, and the timings at each level.
    best: Arc<Mutex<Option<f64>>>,
    samples: [usize; 2],
    /// The cell updates of all its launches.
    work: u64,
}

impl Nest {
    /// How much faster than its best time it may still become. Generic code says nothing of that.
    fn gain_to_come(&self) -> f64 {
        let tuner = self.tuner.lock().expect("no holder panics");
        // A loop that always runs rewritten has no work of its own, and is never tuned.
        let is_settled = tuner.is_settled() || self.work == 0;
        match self.samples[1] > 1 || tuner.remaining().is_empty() {
            true if is_settled => 1.0,
            true => GAIN_OF_TUNING,
            false => f64::INFINITY,
        }
    }

    /// What wants the time of the next launch, besides the tuner's `trial`.
    fn sample(&mut self, level: u8, trial: Option<Trial>) -> Option<Trial> {
        let samples = &mut self.samples[usize::from(level)];
        *samples += 1;
        let best = (*samples <= SAMPLES || trial.is_some()).then(|| self.best.clone())?;
        Some(Trial(Box::new(move |time, cells| {
            let mut best = best.lock().expect("no holder panics");
            *best = Some(best.map_or(time, |best| best.min(time)));
            trial.into_iter().for_each(|Trial(report)| report(time, cells));
        })))
    }
}

impl Engine {
    pub(super) fn launch(&mut self, shaped: &Shaped) -> Result<()> {
        let Shaped { launch, shape, .. } = shaped;
        let kernel = self.kernels[launch.kernel.index()];
        for (param, arg) in kernel.params.iter().zip(&launch.args).filter(|_| self.comm.ranks > 1) {
            if let (&Arg::Pointer { buffer, .. }, name) = (arg, kernel.frame.name(*param))
                && !name.is_empty()
            {
                self.memory.aliases.insert(launch.buffers[buffer], name);
            }
        }
        let plan = match shaped.domain() {
            Some(domain) => Arc::new(Plan::alone(domain)),
            None => self.plan_launch(shaped)?,
        };
        let cells = plan.cells();
        for (&buffer, _) in launch.buffers.iter().zip(&shape.uses).filter(|it| it.1.written) {
            self.inspections.note_write(buffer);
        }

        if self.nests.len() > MAX_NESTS {
            self.nests.clear();
        }
        if !self.nests.contains_key(&shape.id) {
            self.explain(shape, plan.unsplit.as_ref());
            self.add_nest(shape);
        }
        let row = self.profile.kernel(&kernel.name, &kernel.at, 1, plan.grid);
        self.make_moves(&plan, row)?;
        let stand_ins = self.stand_in(&plan, self.needs_whole_buffers(shaped, &plan))?;
        self.hold_all(&plan.holds)?;
        let mut rewritten = self.rewritten(shaped, &plan)?;
        let pick =
            self.pick(rewritten.shape.as_ref().unwrap_or(shape), cells, rewritten.shape.is_some())?;
        if pick.is_none() {
            if rewritten.shape.take().is_some() {
                self.store_whole(&launch.buffers)?;
                rewritten.rewriting = Default::default();
            }
            self.hold_idle_reads(shaped, &plan)?;
        }
        let running = rewritten.shape.as_ref().unwrap_or(shape);
        let mut words = self.words_of(shaped, &rewritten.shifts);
        words.extend(self.origins(&running.specialised, words.len(), &launch.buffers));
        let nest = &self.nests[&running.id];
        let (level, code, mapping, trial) = match pick {
            Some(Pick { candidate, code, trial }) => (
                1,
                code,
                nest.mappings.get(candidate).cloned(),
                trial.then(|| Trial::of(&nest.tuner, candidate)),
            ),
            None => {
                words.truncate(kernel.params.len());
                (0, self.generic(launch.kernel)?, None, None)
            }
        };
        let trial = self.nests.get_mut(&shape.id).and_then(|nest| nest.sample(level, trial));
        let mapping = mapping.unwrap_or_else(|| Mapping::generic(kernel));
        let nest = NestCall {
            mapping: Some(&mapping),
            parallel: &running.parallel,
            weight: shape.weight,
            words: &words,
        };
        let extents = &running.specialised.extents;
        let calls = |device: &dyn Device, parts: &[IndexBox], results: u64| {
            Ok(match rewritten.shape.is_some() || plan.fold.is_some() {
                true => {
                    nest.calls(device, &rewritten.rewriting.boxes(&plan, parts, extents), results)
                }
                false => nest.calls(device, parts, results),
            })
        };
        self.run(Job {
            plan: &plan,
            buffers: &launch.buffers,
            code: &code,
            calls: &calls,
            slots: &shape.slots,
            ends_batch: true,
            cells,
            bytes: cells.saturating_mul(shape.bytes_per_cell),
            row,
            level,
            at: &kernel.at,
            trial,
            rehearses: false,
        })?;
        self.stand_down(stand_ins)
    }

    /// Its words with its buffers' addresses, to which `shifts` adds so many bytes.
    pub(super) fn words_of(
        &self,
        Shaped { launch, words, .. }: &Shaped,
        shifts: &[i64],
    ) -> Few<u64> {
        let mut words = words.clone();
        for (word, arg) in words.iter_mut().zip(&launch.args) {
            if let Arg::Pointer { buffer, .. } = *arg {
                let address = self.memory.address(launch.buffers[buffer]);
                *word = word
                    .wrapping_add(address)
                    .wrapping_add_signed(*shifts.get(buffer).unwrap_or(&0));
            }
        }
        words
    }

    /// Generic code reads some cells in vain. Those need memory, but not their values.
    fn hold_idle_reads(
        &mut self,
        Shaped { launch, shape, .. }: &Shaped,
        plan: &Plan,
    ) -> Result<()> {
        // The part of a folded loop has other axes than its accesses.
        let part = plan.part.as_ref().filter(|_| plan.fold.is_none());
        for access in shape.specialised.idle_reads.iter().filter(|_| plan.part.is_some()) {
            let within = intersect(&access.within, part.unwrap_or(&access.within));
            let (Some(buffer), Some(within)) = (access.buffer, within) else { continue };
            let (hull, buffer) =
                (Access { within, ..access.clone() }.hull(), launch.buffers[buffer]);
            let size = self.memory.array(buffer).1;
            let [start, end] = [hull.start, hull.end].map(|it| it.clamp(0, size.into()) as u64);
            self.hold(buffer, (start < end).then(|| Piece::run(start..end)).as_slice())?;
        }
        Ok(())
    }

    /// Whether a time is on its way that the loading of code has not distorted.
    pub fn has_timed(&self, shape: &Shape) -> bool {
        self.nests.get(&shape.id).is_some_and(|nest| nest.samples.iter().any(|&count| count > 1))
    }

    /// What these launches have been seen to take unfused, if all have been timed.
    pub fn unfused<'a>(&self, shapes: impl Iterator<Item = &'a Shape>) -> Option<Below> {
        let (mut time, mut hope, mut cells) = (0.0, 0.0, 0.0);
        for shape in shapes {
            let nest = self.nests.get(&shape.id)?;
            let own = shape.cells as f64 / self.comm.ranks as f64;
            let seconds = own * (*nest.best.lock().ok()?)?;
            let latency =
                LAUNCH_SECONDS + if shape.slots.is_empty() { 0.0 } else { RESULT_SECONDS };
            let is_large = own * shape.weight as f64 >= WORTH_BUILDING as f64;
            time += seconds + latency;
            hope += seconds / if is_large { nest.gain_to_come() } else { 1.0 } + latency;
            cells += own;
        }
        Some(Below { time: time / cells, hope: hope / cells })
    }

    fn add_nest(&mut self, shape: &Shape) -> &mut Nest {
        let (specialised, target) = (&shape.specialised, self.device.machine());
        self.nests.entry(shape.id).or_insert_with(|| {
            let on_gpu = matches!(target, Machine::Gpu { .. });
            let mappings = if on_gpu { shape.mappings(target).to_vec() } else { Vec::new() };
            let problem = format!(
                "{} over {:?} on {} ranks",
                specialised.kernel.name, specialised.extents, self.comm.ranks
            );
            let names = mappings
                .iter()
                .map(|mapping| format!("{mapping:?}"))
                .chain((!on_gpu).then(String::new));
            Nest {
                tuner: Arc::new(Mutex::new(Tuner::new(problem, shape.digest(), names.collect()))),
                mappings,
                best: Arc::default(),
                samples: [0; 2],
                work: 0,
            }
        })
    }

    /// Specialised code, if it is wanted and ready. A GPU waits for that of a shape that `is_rewritten`.
    fn pick(&mut self, shape: &Shape, cells: u64, is_rewritten: bool) -> Result<Option<Pick>> {
        let cells = cells.saturating_mul(shape.weight);
        let nest = self.add_nest(shape);
        nest.work = nest.work.saturating_add(cells);
        let (specialised, nest) = (&shape.specialised, &self.nests[&shape.id]);
        let source = |candidate: usize| match nest.mappings.get(candidate) {
            Some(mapping) => source_of(self.jit.as_ref()?, shape, mapping),
            None => {
                let text = holding_up(|| cpu::specialised_c(specialised, &shape.parallel));
                Some(Source::new(&specialised.kernel.name, text))
            }
        };
        let lacks_ptx =
            self.generic_ptx[shape.kernel.index()].is_none() && !self.is_builtin(shape.kernel);
        let no_generic = !nest.mappings.is_empty() && (is_rewritten || lacks_ptx);
        let has_had_code = nest.samples[1] > 0;
        let shares =
            nest.work < WORTH_OWN_CODE && !has_had_code && self.shapes.is_one_of_many(shape);
        let is_wanted = no_generic || self.options.opt > 0 && !shares;
        let Some(jit) = self.jit.as_ref().filter(|_| is_wanted) else {
            return Ok(None);
        };
        self.profile.wait_for_trials(&nest.tuner)?;
        let mut tuner = nest.tuner.lock().expect("no holder panics");
        let look_early = self.shapes.is_one_of_few(shape) || shape.is_ranging;
        let ready = tuner.is_ready(jit, cells, look_early, no_generic, &source)?;
        let pick = if ready { tuner.pick(jit, &source) } else { None };
        if let Some(failure) = tuner.failure.take() {
            self.profile
                .notes
                .add(&specialised.kernel.at, format!("runs unspecialised: {failure}"));
        }
        Ok(pick)
    }

    fn generic(&mut self, id: KernelId) -> Result<Code> {
        if let Some(code) = &self.generic[id.index()] {
            return Ok(code.clone());
        }
        let kernel = self.kernels[id.index()];
        let prebuilt = (!self.is_builtin(id)).then(|| self.device.prebuilt(&kernel.name));
        let code = match prebuilt.transpose()?.flatten() {
            Some(code) => code,
            None => {
                let source = self.generic_source(id.index()).ok_or_else(|| {
                    Diagnostic::unsupported("a private array whose size changes within the region")
                        .at(&kernel.at, "")
                })?;
                self.jit
                    .as_ref()
                    .context("the device cannot load code")?
                    .start(source)
                    .wait()?
                    .clone()
            }
        };
        self.generic[id.index()] = Some(code.clone());
        Ok(code)
    }

    /// The bundle has no code for the runtime's own kernels.
    pub fn is_builtin(&self, kernel: KernelId) -> bool {
        self.builtins.contains(&kernel.index())
    }

    pub(super) fn generic_source(&self, number: usize) -> Option<Source> {
        let kernel = self.kernels[number];
        let text = match self.machine() {
            Machine::Gpu { .. } if self.builtins.contains(&number) => {
                halocline_codegen::generic_ptx(kernel)?
            }
            Machine::Gpu { .. } => self.generic_ptx[number]?.into(),
            Machine::Cpu { .. } => cpu::generic_c(std::slice::from_ref(kernel), usize::MAX),
        };
        Some(Source::new(&kernel.name, text))
    }

    /// Says in the profile why a launch is less parallel than its source looks.
    fn explain(&mut self, shape: &Shape, unsplit: Option<&Unsplit>) {
        let kernel = self.kernels[shape.kernel.index()];
        let accesses = &shape.specialised.accesses;
        let array = |param: Option<usize>| {
            param.map_or("an array".into(), |param| {
                format!("`{}`", kernel.frame.name(kernel.params[param]))
            })
        };
        let mut notes: Vec<(Span, String)> = Vec::new();
        for (axis, conflict) in kernel.axes.iter().zip(&shape.conflicts) {
            let Some(conflict) = conflict else { continue };
            let (write, other) = (&accesses[conflict.write], &accesses[conflict.other]);
            let (written, used, verb) = (
                array(write.param),
                array(other.param),
                if conflict.proven { "is" } else { "may be" },
            );
            let reason = format!(
                "a cell of {written} written at {} {verb} one of {used} that another iteration uses at {}",
                write.at, other.at
            );
            notes.push((
                axis.at.clone(),
                format!("the loop over `{}` runs in order: {reason}", axis.name),
            ));
        }
        if shape.slots.iter().any(|slot| slot.needs_serial_order()) {
            notes.push((
                kernel.at.clone(),
                "runs in order: a floating product rounds differently in any other".into(),
            ));
        }
        let in_order = notes.len();
        match unsplit {
            Some(Unsplit::Sequential) => notes.push((
                kernel.at.clone(),
                "runs on one rank: none of its loops is parallel".into(),
            )),
            Some(Unsplit::Narrow) => notes.push((
                kernel.at.clone(),
                "is not split: it runs on the rank that holds its first cell".into(),
            )),
            Some(Unsplit::Coarse) => notes.push((
                kernel.at.clone(),
                "runs on one rank where its grid is a coarse level".into(),
            )),
            Some(Unsplit::ScatteredWrite { buffer, at }) => {
                let written = array(
                    accesses
                        .iter()
                        .find(|access| access.writes && access.buffer == *buffer)
                        .and_then(|a| a.param),
                );
                notes.push((
                    at.clone(),
                    format!(
                        "runs on one rank: its writes to {written} do not fall into separate slabs"
                    ),
                ));
            }
            None => {}
        }
        for (number, (at, note)) in notes.into_iter().enumerate() {
            let kind =
                if number < in_order { HindranceKind::InOrder } else { HindranceKind::OneRank };
            self.profile.ledger().into_iter().for_each(|it| it.hindered(shape, kind, &at, &note));
            self.profile.notes.add(&at, note);
        }
    }
}

/// The PTX of a shape.
pub fn source_of(jit: &Jit, shape: &Shape, mapping: &Mapping) -> Option<Source> {
    let generate = || specialised_ptx(&shape.specialised, mapping);
    let text = jit.memoised(&(shape.digest(), mapping), generate)?;
    Some(Source::new(&shape.specialised.kernel.name, text))
}

/// A loop nest with all its parameters.
pub struct NestCall<'a> {
    /// A CPU has no use for one.
    pub mapping: Option<&'a Mapping>,
    pub parallel: &'a [bool],
    pub weight: u64,
    pub words: &'a [u64],
}

impl NestCall<'_> {
    pub fn calls(&self, device: &dyn Device, parts: &[IndexBox], results: u64) -> Vec<Call> {
        match device.machine() {
            Machine::Gpu { processors, .. } => {
                let mapping = self.mapping.expect("a GPU's code has one");
                let call = |part: &IndexBox| {
                    let (geometry, threads) = mapping.geometry(part, self.parallel, processors);
                    Call::Grid(geometry, nest_words(results, threads, part, self.words))
                };
                parts.iter().map(call).collect()
            }
            Machine::Cpu { threads } => {
                let tasks = parts.iter().flat_map(|part| tasks(part, self, threads));
                vec![Call::Tasks(tasks.map(|it| nest_words(results, 0, &it, self.words)).collect())]
            }
        }
    }
}

/// Cuts a box along its outermost parallel axes, into enough pieces to keep the threads busy.
fn tasks(part: &IndexBox, nest: &NestCall, threads: usize) -> Vec<IndexBox> {
    let work = volume(part).saturating_mul(nest.weight);
    let mut wanted = (work / CELLS_PER_TASK).clamp(1, TASKS_PER_THREAD * threads as u64) as i64;
    let mut tasks = vec![part.clone()];
    for axis in (0..part.len()).filter(|&axis| nest.parallel[axis]) {
        let (start, length) = (part[axis].start, part[axis].end - part[axis].start);
        let pieces = wanted.min(length).max(1);
        wanted /= pieces;
        let cut = move |piece: i64| {
            start + (i128::from(length) * i128::from(piece) / i128::from(pieces)) as i64
        };
        let split = |task: IndexBox| {
            (0..pieces).map(move |piece| {
                let mut task = task.clone();
                task[axis] = cut(piece)..cut(piece + 1);
                task
            })
        };
        tasks = tasks.into_iter().flat_map(split).collect();
    }
    tasks
}
