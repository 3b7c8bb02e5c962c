//! Has graphs cut into groups and their code generated, in the background, and keeps both on disk.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

use halocline_codegen::Machine;
use halocline_codegen::fuse::Fused;
use halocline_codegen::partition::{Graph, Partitioner, Plan, Subject, Target, Way};
use halocline_ir::Span;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::jit::{Jit, Patience, Tuner, digest, workers};
use crate::queue::Context;

/// The cell updates that a GPU makes in the time of one launch, however small.
const GPU_LAUNCH: u64 = 1 << 19;

/// What was known of the run after this one when it was planned. A later kind replaces an earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Outlook {
    Unknown,
    /// The same run follows every time, so what that overwrites need not be stored.
    Regular,
    /// Counting on it has failed too often.
    Erratic,
}

pub struct Planned {
    pub outlook: Outlook,
    pub plan: Plan,
    /// For each group of several launches: its code, and the graph's number for each of its buffers.
    pub codes: Vec<Option<(Arc<GroupCode>, Vec<usize>)>>,
}

/// The ways to run a group. Equal groups share one, whichever plan they are in.
pub struct GroupCode {
    subject: Subject,
    digest: u128,
    machine: Machine,
    ways: Vec<Way>,
    pub steps: u32,
    /// In cell updates.
    pub work: u64,
    pub tuner: Arc<Mutex<Tuner>>,
    fused: Vec<OnceLock<Option<Arc<Fused>>>>,
    /// Each way's number with the engines, once they have been told of it.
    pub ids: Vec<OnceLock<usize>>,
    at: Span,
}

impl GroupCode {
    /// The line of its largest launch.
    pub fn at(&self) -> &Span {
        &self.at
    }

    pub fn fused(&self, jit: &Jit, way: usize) -> Option<&Arc<Fused>> {
        let generate = || self.subject.generate(self.ways[way], self.machine);
        self.fused[way]
            .get_or_init(|| jit.memoised(&(self.digest, way), generate).map(Arc::new))
            .as_ref()
    }
}

pub struct Planner {
    target: Target,
    jit: Jit,
    logs: bool,
    /// One plan is made at a time, since the next will find most of its groups assessed.
    partitioner: Mutex<Partitioner>,
    codes: Mutex<FxHashMap<u128, Arc<GroupCode>>>,
}

impl Planner {
    pub fn new(cx: &Context) -> Option<Planner> {
        let target = Target {
            machine: cx.engine.machine(),
            ranks: cx.engine.options.ranks,
            may_crop: cx.engine.may_crop(),
            spans_steps: cx.engine.options.opt >= 3,
            insists: cx.switches.wait_for_code,
            // A group needs fewer rivals than a loop, whose depth is to be found too.
            ways: (2 * cx.switches.candidates).div_ceil(3),
        };
        Some(Planner {
            target,
            jit: cx.engine.jit()?.clone(),
            logs: cx.switches.log_plans,
            partitioner: Mutex::new(Partitioner::new(target)),
            codes: Mutex::default(),
        })
    }

    /// Whether its groups have code for cropped buffers.
    pub fn may_crop(&self) -> bool {
        self.target.may_crop
    }

    /// The plan that an earlier run of the program has made.
    pub fn recall(&self, graph: &Graph) -> Option<Arc<Planned>> {
        let (outlook, plan) = self.jit.recall(&("plan", self.target, graph))?;
        Some(self.with_codes(graph, outlook, plan))
    }

    /// Starts on a plan. `next` is the run that is expected after it, and the buffers that they share.
    pub fn order(
        self: &Arc<Planner>,
        graph: Arc<Graph>,
        next: Option<(Arc<Graph>, Vec<Option<usize>>)>,
        outlook: Outlook,
    ) -> Arc<OnceLock<Arc<Planned>>> {
        let (planner, planned) = (self.clone(), Arc::new(OnceLock::new()));
        let result = planned.clone();
        self.jit.before_exit(&("plan", self.target, graph.clone()), move || {
            let plan = || {
                let both = next.map(|(next, shared)| graph.followed_by(&next, &shared, false));
                let partitioner = planner.partitioner.lock().expect("no holder panics");
                let plan = partitioner.partition(both.as_ref().unwrap_or(&graph));
                drop(partitioner);
                planner.jit.remember(&("plan", planner.target, &*graph), &(outlook, &plan));
                let planned = planner.with_codes(&graph, outlook, plan);
                planner.prepare(&planned);
                planned
            };
            // Whoever waits for the plan must not wait for ever.
            let failed = |_| crate::crash::fail(anyhow::anyhow!("the partitioner has failed"));
            let threads = workers(usize::MAX).unwrap_or_else(|error| crate::crash::fail(error));
            let planned =
                catch_unwind(AssertUnwindSafe(|| threads.install(plan))).unwrap_or_else(failed);
            result.get_or_init(|| planned);
        });
        planned
    }

    fn with_codes(&self, graph: &Graph, outlook: Outlook, plan: Plan) -> Arc<Planned> {
        if self.logs {
            eprint!("halocline: plan, by line:\n{}", plan.display(graph));
        }
        let codes = plan.groups.iter().map(|group| {
            (!group.ways.is_empty()).then_some(())?;
            let (subject, numbers) = graph.subject(group, self.target);
            let digest = digest(&(&subject, &group.ways, self.target.machine));
            let mut codes = self.codes.lock().expect("no holder panics");
            let steps = graph.steps_in(group.launches.clone());
            let code = codes
                .entry(digest)
                .or_insert_with(|| self.code(subject, digest, &group.ways, steps).into());
            Some((code.clone(), numbers))
        });
        Arc::new(Planned { outlook, codes: codes.collect(), plan })
    }

    fn code(&self, subject: Subject, digest: u128, ways: &[Way], steps: u32) -> GroupCode {
        let (at, machine) = (subject.nodes[subject.largest()].at.clone(), self.target.machine);
        if let Some(pipeline) = self.logs.then(|| subject.describe(ways[0], machine)).flatten() {
            eprint!("{pipeline}");
        }
        let least = if matches!(machine, Machine::Gpu { .. }) { GPU_LAUNCH } else { 0 };
        let work = subject.kernels().map(|it| it.cells().saturating_mul(it.weight()).max(least));
        let work = work.fold(0, u64::saturating_add);
        let cells = subject.kernels().map(|it| it.cells()).sum::<u64>();
        let problem = format!("{} launches with {at}, {cells} cells", subject.nodes.len());
        let names = ways.iter().map(|way| format!("{way:?}")).collect();
        let mut tuner = Tuner::new(problem, digest, names);
        tuner.patience = Patience::None;
        GroupCode {
            tuner: Arc::new(Mutex::new(tuner)),
            fused: ways.iter().map(|_| OnceLock::new()).collect(),
            ids: ways.iter().map(|_| OnceLock::new()).collect(),
            ways: ways.into(),
            subject,
            digest,
            machine,
            steps,
            work,
            at,
        }
    }

    /// Generates the code, which would hold the host up. Where cores are to spare it is built too,
    /// since a short program may be over before a tuner would ask for it.
    fn prepare(&self, planned: &Planned) {
        let mut codes = Vec::from_iter(planned.codes.iter().flatten().map(|it| &it.0));
        codes.sort_by_key(|code| (std::cmp::Reverse(code.work), code.digest));
        codes.dedup_by_key(|code| code.digest);
        let ways = codes.iter().flat_map(|code| (0..code.ways.len()).map(move |way| (way, code)));
        let mut ways = Vec::from_iter(ways);
        ways.sort_by_key(|way| way.0);
        let builders = self.jit.spare_cores();
        ways.par_iter().enumerate().for_each(|(place, (way, code))| {
            let fused = code.fused(&self.jit, *way).filter(|_| place < 2 * builders);
            let urgency = if *way == 0 { code.work } else { 0 };
            fused
                .into_iter()
                .for_each(|it| drop(self.jit.start_in_turn(self.jit.source_of(it), urgency)));
        });
    }
}
