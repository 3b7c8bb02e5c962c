//! Judges each counted loop of a region: may its iterations run at once, and if not, why?

use std::collections::{BTreeMap, BTreeSet};

use halocline_ir::{
    Diagnostic, For, Frame, ReduceOp, Reduction, Region, RegionKind, Schedule, Severity, Span,
    VarId, free_exits,
};

use super::access::{Access, Accesses, Origin};
use super::dependence::{Dependence, Dependences};
use super::reduction::recognise;
use crate::flow;

/// The longest loop that is better unrolled than spread over threads: the 27 directions of a
/// lattice if the compiler chooses, and the components of a vector under a directive.
const SHORT: i128 = 27;
const SHORT_IF_PROMISED: i128 = 4;
const MOST_UNROLLED: i128 = 1024;
/// With more pairs of accesses than this, the launch alone decides.
const MOST_PAIRS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// A directive says so, and nothing speaks against it.
    Promised,
    /// A directive says so, and only a guard can make that true.
    Doubted,
    /// True for any sizes, if different pointers lead to different arrays.
    Proven,
    /// The launch has to tell.
    Plausible,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    /// Why its iterations are independent, or what they run in order for.
    pub basis: Result<Basis, String>,
    /// Nothing but memory links its iterations, so a launch can judge it.
    pub is_linked_by_memory_alone: bool,
    pub reductions: Vec<Reduction>,
    /// Those of the reductions that no clause names.
    pub inferred: Vec<VarId>,
    pub is_short: bool,
    /// A floating sum or product that must keep its order, unless an outer loop is parallel.
    pub ordered_total: Option<VarId>,
}

impl Verdict {
    /// For a loop that a pass makes after the region has been judged.
    pub fn in_order(why: &str) -> Verdict {
        Verdict {
            basis: Err(why.into()),
            is_linked_by_memory_alone: false,
            reductions: Vec::new(),
            inferred: Vec::new(),
            is_short: false,
            ordered_total: None,
        }
    }
}

/// By the index of the loop.
pub type Verdicts = BTreeMap<VarId, Verdict>;

/// Broken promises go to `diagnostics`: a race as an error, and the rest as warnings.
pub fn judge(region: &Region, frame: &Frame, diagnostics: &mut Vec<Diagnostic>) -> Verdicts {
    let found = Accesses::of(&region.body, frame);
    let loops = flow::loops(&region.body);
    let clauses = loops.iter().map(|each| &each.info.privates).chain([&region.privates]);
    let declared = clauses.flat_map(|privates| &privates.reductions).map(|each| each.var).collect();
    let mut judge = Judge { region, frame, found: &found, declared, diagnostics };
    loops.into_iter().map(|counted| (counted.index, judge.verdict(counted))).collect()
}

/// How many iterations a loop has with those inside it, if it is better unrolled.
pub fn unrolled_size(found: &Accesses, counted: &For) -> Option<i128> {
    let is_promised = counted.info.schedule == Schedule::Independent;
    let limit = if is_promised { SHORT_IF_PROMISED } else { SHORT };
    let facts = &found.loops[&counted.index];
    let count = facts.count.constant().filter(|&count| count <= limit)?;
    let mut children = flow::loops(&counted.body);
    children.retain(|inner| found.loops[&inner.index].depth == facts.depth + 1);
    let inside =
        children.iter().try_fold(1, |most, inner| Some(unrolled_size(found, inner)?.max(most)));
    Some(count.max(0) * inside?).filter(|&size| size <= MOST_UNROLLED)
}

struct Judge<'a> {
    region: &'a Region,
    frame: &'a Frame,
    found: &'a Accesses,
    /// The variables that some `reduction` clause of the region names.
    declared: flow::Vars,
    diagnostics: &'a mut Vec<Diagnostic>,
}

impl<'a> Judge<'a> {
    fn verdict(&mut self, counted: &For) -> Verdict {
        let (mut reductions, mut carried) = (Vec::new(), Vec::new());
        for var in flow::carried(&counted.body) {
            match recognise(&counted.body, var, self.frame.ty(var)) {
                Some(op) => reductions.push(Reduction { var, op }),
                None => carried.push(var),
            }
        }
        let inferred: Vec<VarId> = reductions
            .iter()
            .map(|each| each.var)
            .filter(|var| !self.declared.contains(var))
            .collect();
        let ordered_total = (reductions.iter())
            .filter(|each| matches!(each.op, ReduceOp::Sum | ReduceOp::Product))
            .map(|each| each.var)
            .find(|var| self.frame.ty(*var).is_float() && inferred.contains(var))
            .filter(|_| self.was_not_offered(counted));
        let is_short = unrolled_size(self.found, counted).is_some();
        Verdict {
            basis: self.basis(counted, &carried),
            is_linked_by_memory_alone: carried.is_empty() && free_exits(&counted.body).is_empty(),
            reductions,
            inferred,
            is_short,
            ordered_total,
        }
    }

    /// Whether the user has no reason to expect this loop to be parallel: it has no directive in a
    /// `parallel` region, or it works on one row of an outer loop.
    fn was_not_offered(&self, counted: &For) -> bool {
        let facts = &self.found.loops[&counted.index];
        let follows_outer_loop = |access: &Access| {
            let outer = |atom| {
                access.loops[..facts.depth].iter().any(|id| self.found.loops[id].index == atom)
            };
            access.offset.atoms().chain(facts.count.atoms()).any(outer)
        };
        let mut nest = flow::loops(&counted.body).into_iter().chain([counted]);
        nest.all(|each| each.info.schedule != Schedule::Independent)
            && (self.region.kind == RegionKind::Parallel
                || self.found.within(counted.index).iter().any(follows_outer_loop))
    }

    fn basis(&mut self, counted: &For, carried: &[VarId]) -> Result<Basis, String> {
        if self.region.kind == RegionKind::Serial {
            return Err("the region is `serial`".into());
        } else if counted.info.schedule == Schedule::Threads {
            return Err("the threads of a block stay together".into());
        } else if counted.info.schedule == Schedule::Seq {
            return Err("it is marked `seq`".into());
        } else if !free_exits(&counted.body).is_empty() {
            let help = "let every iteration run, and record the outcome with a reduction";
            return Err(self.refuse(counted, "an iteration may leave the loop early".into(), help));
        } else if !carried.is_empty() {
            let named =
                carried.iter().map(|&var| self.frame.name(var)).find(|name| !name.is_empty());
            let what = named.map_or("a scalar".into(), |name| format!("`{name}`"));
            let why = format!("{what} carries a value from one iteration to the next");
            let help = "set it at the start of each iteration, or only accumulate into it";
            return Err(self.refuse(counted, why, help));
        }

        let is_promised = counted.info.schedule == Schedule::Independent;
        let Some((worst, write, other)) = self.worst_dependence(counted) else {
            return Ok(if is_promised { Basis::Promised } else { Basis::Proven });
        };
        let array = self.found.describe(write.base);
        let line = |at: &Span| match at.file == counted.info.at.file {
            true => format!("line {}", at.line),
            false => at.to_string(),
        };
        let (written, used) = (line(&write.at), line(&other.at));
        let verb = if other.stored.is_some() { "written" } else { "read" };
        let conflict = match std::ptr::eq(write, other) {
            true => format!("several iterations write the same cell of {array} ({written})"),
            false => format!(
                "a cell of {array} is written at {written}, and {verb} at {used} by another iteration"
            ),
        };
        let holds_nest = || {
            flow::loops(&counted.body)
                .iter()
                .any(|inner| unrolled_size(self.found, inner).is_none())
        };
        match worst {
            Dependence::Proven(_) if is_promised && self.is_local(write) => {
                Err(self.refuse(counted, conflict, "name it in this loop's `private` clause"))
            }
            Dependence::Proven(distance) if is_promised => {
                self.race(counted, write, other, distance);
                Err(conflict)
            }
            Dependence::Likely(_) if is_promised => Ok(Basis::Doubted),
            _ if is_promised => Ok(Basis::Promised),
            Dependence::Proven(_) | Dependence::Likely(_) => Err(conflict),
            // A failed axis takes the nest inside it along, so a doubtful one is not worth trying.
            Dependence::Obscure if !holds_nest() => Ok(Basis::Plausible),
            Dependence::Obscure | Dependence::Unknowable => Err(format!(
                "the cell of {array} that is written at {written} may be {verb} at {used} by \
                 another iteration; if it never is, mark the loop `independent`"
            )),
            Dependence::Absent | Dependence::Pending => Ok(Basis::Plausible),
        }
    }

    fn is_local(&self, access: &Access) -> bool {
        matches!(self.found.atom(access.base).origin, Origin::Local(_))
    }

    /// `None` if there is none at all.
    fn worst_dependence(&self, counted: &For) -> Option<(Dependence, &'a Access, &'a Access)> {
        let (found, index) = (self.found, counted.index);
        let nest = flow::loops(&counted.body).into_iter().chain([counted]);
        let private: BTreeSet<_> = nest.flat_map(|each| &each.info.privates.locals).collect();
        let mut arrays: BTreeMap<_, Vec<&Access>> = BTreeMap::new();
        for access in found.within(index) {
            if !matches!(found.atom(access.base).origin, Origin::Local(id) if private.contains(&id))
            {
                arrays.entry(access.base).or_default().push(access);
            }
        }
        let pairs = arrays.values().flat_map(|all| {
            let writes = all.iter().filter(|access| access.stored.is_some());
            writes.flat_map(move |&write| all.iter().map(move |&other| (write, other)))
        });
        // Every iteration storing the same value in the same cell does no harm.
        let is_harmless = |write: &Access| {
            write.stored.iter().chain([&write.offset]).all(|poly| !found.varies(poly, index))
        };
        let judged = pairs.filter(|(a, b)| !(a.is_atomic && b.is_atomic)).take(MOST_PAIRS + 1);
        let mut dependences = Dependences::across(found, index);
        let judged = judged.enumerate().map(|(tried, (write, other))| {
            let dependence = match dependences.between(write, other) {
                Dependence::Absent if tried == MOST_PAIRS => Dependence::Pending,
                Dependence::Proven(distance)
                    if write.is_atomic || is_harmless(write) && !self.reads_first(index, write) =>
                {
                    Dependence::Likely(distance)
                }
                dependence => dependence,
            };
            (dependence, write, other)
        });
        // Of equals the first, and a read before a second write, makes the clearest message.
        let rank = |(dependence, _, other): &(Dependence, _, &Access)| {
            let kind = match dependence {
                Dependence::Proven(_) => Dependence::Proven(0),
                Dependence::Likely(_) => Dependence::Likely(0),
                other => *other,
            };
            std::cmp::Reverse((kind, other.stored.is_none()))
        };
        let mut found = judged.filter(|(dependence, ..)| *dependence != Dependence::Absent);
        let (worst, mut lesser) = (std::cmp::Reverse((Dependence::Proven(0), true)), Vec::new());
        let is_worst = |it: &_| {
            lesser.push(*it);
            rank(it) == worst
        };
        found.find(is_worst).or_else(|| lesser.into_iter().min_by_key(rank))
    }

    /// Whether an iteration reads the cell of `write` before it writes it, as `a[0] += 1` does.
    fn reads_first(&self, index: VarId, write: &Access) -> bool {
        let same = |other: &&Access| other.base == write.base && other.offset == write.offset;
        self.found.within(index).iter().find(same).is_some_and(|first| first.stored.is_none())
    }

    /// Warns if the loop was promised to be parallel, and gives the reason back.
    fn refuse(&mut self, counted: &For, why: String, help: &str) -> String {
        if counted.info.schedule == Schedule::Independent {
            let message = format!("this loop is marked parallel, but runs in order: {why}");
            let warning = Diagnostic::new(Severity::Warning, message);
            self.diagnostics.push(warning.at(&counted.info.at, "").help(help));
        }
        why
    }

    fn race(&mut self, counted: &For, write: &Access, other: &Access, distance: i128) {
        // One mistake, one message: the other loops of the nest often show it again.
        let is_known = |fault: &Diagnostic| {
            fault.is_fatal() && fault.labels.iter().any(|(at, _)| *at == write.at)
        };
        if self.diagnostics.iter().any(is_known) {
            return;
        }
        let (array, name) = (self.found.describe(write.base), &counted.info.name);
        let away = if distance == 1 {
            "a neighbouring iteration".into()
        } else {
            format!("an iteration {distance} away")
        };
        let verb = if other.stored.is_some() { "writes" } else { "reads" };
        let help = match self.found.varies(&write.offset, counted.index) {
            true => "split the loop in two, write to a second array, or mark the loop `seq`",
            false => "use a `private` array, a scalar with a `reduction`, or an `atomic` update",
        };
        self.diagnostics.push(
            Diagnostic::error(format!(
                "the iterations of the parallel loop over `{name}` race on {array}"
            ))
            .at(&write.at, "one iteration writes a cell here")
            .at(&other.at, format!("{away} {verb} the same cell here"))
            .at(&counted.info.at, "this loop is marked as having independent iterations")
            .help(help),
        );
    }
}
