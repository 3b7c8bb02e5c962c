//! Finds the cells that a launch touches through subscripts that come from data.
//!
//! Each rank runs an inspector over its own iterations, and tells all the others what it has found.
//! That holds until the arrays that the inspector has read change. Every rank takes the same
//! decisions here, from the same commands.

use std::sync::Arc;

use anyhow::Result;
use halocline_codegen::Machine;
use halocline_codegen::cpu::specialised_c;
use halocline_codegen::gpu::{Mapping, mappings, specialised_ptx};
use halocline_codegen::inspector::{Indirect, Inspector};
use halocline_codegen::specialise::IndexBox;
use halocline_ir::KernelId;
use halocline_plan::{BufferId, Found, Marks, Plan, Stretch, Work};
use rustc_hash::FxHashMap;

use super::memory::permanent;
use super::nest::NestCall;
use super::{Engine, Shape, Shaped};
use crate::command::Arg;
use crate::device::{Staging, Stream};
use crate::jit::{Build, Source, digest};

/// A smaller buffer travels whole in less time than it takes to find out which part is needed.
const LEAST_BYTES: u64 = 32 << 10;
/// The most marks for a buffer that is read, and for one that is written. Two ranks that write
/// under one mark cannot share the launch, so those are finer.
const MAX_MARKS: [u64; 2] = [2 << 20, 64 << 20];
/// A kernel whose subscripts keep changing must not have code built at every launch.
const MAX_INSPECTORS: usize = 48;
const MAX_REMEMBERED: usize = 4096;
/// Each end of a part, of this share, is inspected apart, so that the middle can be an interior.
const END: i64 = 16;

/// An inspector with its code.
struct Probe {
    indirect: Indirect,
    inspector: Inspector,
    digest: u128,
    mapping: Option<Mapping>,
    code: Build,
    /// The bytes under one mark, and how far beyond those a cell may end.
    grain: u64,
    overhang: u64,
}

struct Finding {
    found: Arc<Found>,
    digest: u64,
    /// The versions of the buffers that the inspector has read, and its scalars.
    inputs: Vec<u64>,
    /// How the launch was dealt out.
    dealing: u64,
    /// The version of the inspected buffer then.
    version: u64,
    /// Whether the ranks needed most of the buffer all the same.
    is_futile: bool,
}

/// An inspector, and the buffers that it reads.
type Subject = (u128, Vec<BufferId>);

#[derive(Default)]
pub struct Inspections {
    /// Whether there are several ranks, and all can build code.
    is_on: bool,
    /// When each buffer was last written.
    versions: FxHashMap<BufferId, u64>,
    clock: u64,
    /// By shape, and the sizes of its buffers.
    probes: FxHashMap<(usize, Vec<u64>), Arc<[Probe]>>,
    built: FxHashMap<KernelId, Vec<u128>>,
    findings: FxHashMap<Subject, Finding>,
    /// The address and the size of the marks on the device, and their copy.
    marks: (u64, u64),
    on_host: Staging,
}

impl Inspections {
    pub fn new(is_on: bool) -> Inspections {
        Inspections { is_on, ..Inspections::default() }
    }

    pub fn note_write(&mut self, buffer: BufferId) {
        if self.is_on {
            self.clock += 1;
            self.versions.insert(buffer, self.clock);
        }
    }

    pub fn forget(&mut self, buffer: BufferId) {
        self.versions.remove(&buffer);
        self.findings.retain(|subject, _| !subject.1.contains(&buffer));
    }

    fn version(&self, buffer: BufferId) -> u64 {
        self.versions.get(&buffer).copied().unwrap_or(0)
    }
}

impl Engine {
    /// Plans a launch, after any inspections that are due.
    pub(super) fn plan_launch(&mut self, shaped: &Shaped) -> Result<Arc<Plan>> {
        let Shaped { launch, shape, words } = shaped;
        let mut work = Work {
            key: 2 * shape.id as u64,
            extents: &shape.specialised.extents,
            parallel: &shape.parallel,
            accesses: &shape.specialised.accesses,
            buffers: &launch.buffers,
            only_clears: shape.only_clears,
            ..Work::default()
        };
        // A cursor's code serves every step, but only the cells of this one are to travel.
        let cursor = launch.args.iter().position(|arg| matches!(arg, Arg::Within(..)));
        let cursor = cursor.filter(|_| self.comm.ranks > 1).map(|param| (param, words[param]));
        let now = cursor.map(|(param, bits)| shape.specialised.accesses_at(param, bits));
        if let Some(accesses) = &now {
            (work.key, work.accesses) = (digest(&(work.key, cursor)) as u64, accesses);
        }
        if !self.inspections.is_on || shape.indirects().is_empty() {
            return self.plan(work);
        }
        let reads = shape.indirects().iter().filter(|it| !it.0.writes);
        let gathered = Vec::from_iter(reads.map(|it| it.0.buffer));
        work.gathered = &gathered;
        if self.inspections.findings.len() > MAX_REMEMBERED {
            self.inspections.findings.clear();
        }
        let (mut found, mut subjects) = (Vec::new(), Vec::new());
        for probe in self.probes(shape, &launch.buffers).iter() {
            if !work.accesses.iter().any(|access| probe.indirect.stands_for(access)) {
                continue;
            }
            let Inspector { loads, words: used, specialised } = &probe.inspector;
            let (subject, inspections) = (
                (probe.digest, loads.iter().map(|&it| launch.buffers[it]).collect()),
                &self.inspections,
            );
            let scalars = used.iter().zip(&specialised.pointers).filter(|it| it.1.is_none());
            let versions = loads.iter().map(|&it| inspections.version(launch.buffers[it]));
            let inputs = Vec::from_iter(versions.chain(scalars.map(|it| words[*it.0])));
            let version = inspections.version(launch.buffers[probe.indirect.buffer]);
            match inspections.findings.get(&subject) {
                Some(known) if known.inputs == inputs => {}
                // What nothing rewrites need travel only once, be it whole.
                Some(known)
                    if known.is_futile
                        || (known.version == version && !known.inputs.is_empty()) =>
                {
                    continue;
                }
                _ => {
                    let finding = self.inspect(shaped, probe, Work { found: &found, ..work })?;
                    self.inspections
                        .findings
                        .insert(subject.clone(), Finding { inputs, version, ..finding });
                }
            }
            let finding = &self.inspections.findings[&subject];
            work.key = digest(&(work.key, finding.digest)) as u64;
            found.push(finding.found.clone());
            subjects.push(subject);
        }

        let plan = self.plan(Work { found: &found, ..work })?;
        for (subject, found) in subjects.iter().zip(&found) {
            let findings = &mut self.inspections.findings;
            findings.entry(subject.clone()).and_modify(|finding| {
                let stretches = found.boxes.iter().flat_map(|it| &it.1);
                let bytes = self.directory.bytes(launch.buffers[found.indirect.buffer]);
                let users = if plan.unsplit.is_some() { 1 } else { self.comm.ranks as u64 };
                finding.is_futile =
                    4 * stretches.map(Stretch::bytes).sum::<u64>() > 3 * users * bytes;
            });
            // It is still true, but of other parts than the ranks have now.
            if findings.get(subject).is_some_and(|finding| finding.dealing != plan.dealing) {
                findings.remove(subject);
            }
        }
        Ok(plan)
    }

    /// Those that read less come first, since the others may read what they inspect.
    fn probes(&mut self, shape: &Shape, buffers: &[BufferId]) -> Arc<[Probe]> {
        let key = (shape.id, Vec::from_iter(buffers.iter().map(|&it| self.directory.bytes(it))));
        if let Some(known) = self.inspections.probes.get(&key) {
            return known.clone();
        }
        if self.inspections.probes.len() > MAX_REMEMBERED {
            self.inspections.probes.clear();
        }
        let large = shape.indirects().iter().filter(|it| key.1[it.0.buffer] > LEAST_BYTES);
        let mut probes =
            Vec::from_iter(large.filter_map(|&it| self.probe(shape, it, key.1[it.0.buffer])));
        probes.sort_by_key(|probe| probe.inspector.loads.len());
        self.inspections.probes.entry(key).or_insert(probes.into()).clone()
    }

    fn probe(
        &mut self,
        shape: &Shape,
        (indirect, range): (Indirect, i128),
        bytes: u64,
    ) -> Option<Probe> {
        let own = shape.specialised.accesses.iter().filter(|it| it.buffer == Some(indirect.buffer));
        let cell = u64::from(own.clone().map(|access| access.ty.bytes()).max()?);
        let mut steps = own.flat_map(|it| it.terms().map(|term| term.stride).chain([it.offset]));
        let overhang = if steps.all(|step| step % cell as i64 == 0) { 0 } else { cell - 1 };
        let grain =
            bytes.div_ceil(MAX_MARKS[usize::from(indirect.writes)]).next_power_of_two().max(cell);
        let inspector = shape.specialised.inspector(indirect, bytes, grain)?;
        // Subscripts that stay in a small part of the buffer are not worth inspecting again and again.
        (16 * range > bytes.into() || inspector.loads.is_empty()).then_some(())?;
        let (specialised, built) =
            (&inspector.specialised, self.inspections.built.entry(shape.kernel).or_default());
        let digest = digest(&(specialised, indirect, &shape.parallel));
        if !built.contains(&digest) {
            (built.len() < MAX_INSPECTORS).then(|| built.push(digest))?;
        }
        let (mapping, text) = match self.device.machine() {
            Machine::Gpu { .. } => {
                let mapping =
                    mappings(specialised, &shape.parallel, self.machine()).into_iter().next()?;
                let text = specialised_ptx(specialised, &mapping)?;
                (Some(mapping), text)
            }
            Machine::Cpu { .. } => (None, specialised_c(specialised, &shape.parallel)),
        };
        let code = self.jit.as_ref()?.start(Source::new(&specialised.kernel.name, text));
        Some(Probe { indirect, inspector, digest, mapping, code, grain, overhang })
    }

    /// `work` is the launch, with what has been found so far.
    fn inspect(&mut self, shaped: &Shaped, probe: &Probe, work: Work) -> Result<Finding> {
        let Probe { indirect, inspector, grain, overhang, .. } = probe;
        let key = digest(&(work.key, probe.digest)) as u64;
        let plan = self.plan(Work { key, inspects: Some(&inspector.loads), ..work })?;
        let kernel = self.kernels[shaped.shape.kernel.index()];
        let row = self.profile.kernel(&kernel.name, &kernel.at, 1, plan.grid);
        self.count_sent(&plan, row);
        self.prepare(&plan, row)?;
        self.store_whole(&Vec::from_iter(inspector.loads.iter().map(|&it| work.buffers[it])))?;
        self.exchange_now(&plan.halos, row)?;
        let words = self.words_of(shaped, &[]);

        let (device, buffer) = (&*self.device, work.buffers[indirect.buffer]);
        let count = self.directory.bytes(buffer).div_ceil(*grain);
        let Inspections { marks, on_host, .. } = &mut self.inspections;
        if count > marks.1 {
            *marks = (permanent(device, count.next_power_of_two())?, count.next_power_of_two());
            on_host.reserve(device, count as usize)?;
        }
        let words =
            Vec::from_iter(inspector.words.iter().map(|&word| words[word]).chain([marks.0]));
        let (mapping, weight) = (probe.mapping.as_ref(), inspector.specialised.weight());
        let nest = NestCall { mapping, parallel: work.parallel, weight, words: &words };
        let mut own = Vec::new();
        for part in plan.part.iter().flat_map(ends_apart) {
            device.clear(marks.0..marks.0 + count)?;
            for call in nest.calls(device, &plan.iterations(&part), 0) {
                device.launch(Stream::Main, probe.code.wait()?, &call, &mut || {})?;
            }
            let copy = on_host.part(0..count as usize);
            // SAFETY: the copy is over before its bytes are read, and nothing else uses the staging.
            let marks = unsafe {
                device.copy_out(Stream::Main, copy, marks.0)?;
                device.mark(Stream::Main)?.wait()?;
                Marks { marks: &*copy, grain: *grain, overhang: *overhang }
            };
            own.push((part, self.directory.marked(buffer, marks)));
        }

        let boxes = self.comm.all_gather(own)?.concat();
        let at = inspector.specialised.kernel.at.clone();
        let found = Found { indirect: *indirect, fold: plan.fold.clone(), boxes, at };
        Ok(Finding {
            digest: digest(&found) as u64,
            found: Arc::new(found),
            inputs: Vec::new(),
            dealing: plan.dealing,
            version: 0,
            is_futile: false,
        })
    }
}

/// The part in three, along its first long axis.
fn ends_apart(part: &IndexBox) -> Vec<IndexBox> {
    let Some(axis) = part.iter().position(|it| it.end - it.start >= END) else {
        return vec![part.clone()];
    };
    let (start, end) = (part[axis].start, part[axis].end);
    let cuts = [start, start + (end - start) / END, end - (end - start) / END, end];
    let third = |own| [&part[..axis], &[own], &part[axis + 1..]].concat();
    cuts.windows(2).map(|cuts| third(cuts[0]..cuts[1])).collect()
}
