//! Every pass, in order, and what runs them.

use std::io::Write;

use halocline_ir::{
    Construct, Diagnostic, FORMULA, Kernel, Listing, Program, Stmt, Unit, validate,
    validate_listing,
};

use crate::check_pointers::check_pointers;
use crate::contract::contract;
use crate::enclose_products::enclose_products;
use crate::flush_denormals::flush_denormals;
use crate::follow_rows::follow_rows;
use crate::formulas::{expand_formulas, make_formulas};
use crate::forward_copies::forward_copies;
use crate::gather_updates::gather_updates;
use crate::grid::unfold_grids;
use crate::inline::{Routines, inline};
use crate::keep_nans::keep_nans;
use crate::keep_order::keep_order;
use crate::log_prints::log_prints;
use crate::narrow::narrow;
use crate::plain_atomics::plain_atomics;
use crate::privatise::privatise;
use crate::prune::prune;
use crate::restart_scalars::restart_scalars;
use crate::scalarise::scalarise;
use crate::shrink_locals::shrink_locals;
use crate::size_locals::size_locals;
use crate::solve_counters::solve_counters;
use crate::split::split;
use crate::teams::unfold_teams;
use crate::tidy::tidy;
use crate::untile::untile;
use crate::{RegionReport, Remark, Report, explain};

#[derive(Clone, Copy)]
pub struct Pass {
    pub name: &'static str,
    pub summary: &'static str,
    run: Run,
}

#[derive(Clone, Copy)]
enum Run {
    /// On each construct.
    Always(fn(&mut Job)),
    /// The same, but it may refuse the program.
    Fallible(fn(&mut Job) -> Result<(), Diagnostic>),
    /// On each kernel.
    Kernels(fn(&mut Kernel)),
    /// On the whole program.
    Whole(fn(&mut Listing) -> Result<(), Diagnostic>),
}

const fn pass(name: &'static str, summary: &'static str, run: Run) -> Pass {
    Pass { name, summary, run }
}

use Run::{Always, Fallible, Kernels, Whole};

const INPUT: Pass = pass("input", "changes nothing: what the front ends made", Always(|_| ()));
const TIDY: Pass = pass(
    "tidy",
    "folds constants, and turns jumps into branches",
    Always(|it| tidy(&mut it.construct.body)),
);
const PRUNE: Pass = pass("prune", "drops what nothing needs", Always(|it| it.prune()));
const GATHER: Pass = pass(
    "gather-updates",
    "brings each update of a carried scalar into one assignment",
    Always(|it| gather_updates(&mut it.construct.body, &it.construct.frame)),
);
const CONTRACT: Pass =
    pass("contract", "fuses multiplies and adds, under --fma", Kernels(contract));
const FLUSH: Pass = pass(
    "flush-denormals",
    "has kernels follow the host's flush-to-zero modes, if the program can set them",
    Always(|it| flush_denormals(it.construct, it.kernels)),
);

#[rustfmt::skip]
pub const PASSES: &[Pass] = &[
    INPUT,
    pass("make-formulas", "simplifies each mathematical function once, and keeps it a call",
        Whole(|it| { make_formulas(it); Ok(()) })),
    pass("inline", "expands every other call of a routine",
        Fallible(|it| inline(it.construct, it.routines))),
    // Before threads are cut into phases, which hides where their pointers lead.
    pass("plain-atomics", "turns atomic updates of private arrays into loads and stores",
        Always(|it| plain_atomics(it.construct))),
    pass("unfold-teams", "turns OpenMP's teams and threads into loops, where their number shows",
        Fallible(|it| unfold_teams(it.construct))),
    pass("unfold-grids", "turns an explicit kernel into loops over its grid",
        Fallible(|it| unfold_grids(it.construct, &mut it.notes.remarks))),
    pass("keep-order", "takes the promise of independence from loops that count on their order",
        Always(|it| _ = keep_order(&mut it.construct.body))),
    pass("log-prints", "turns printing into records for the host",
        Always(|it| log_prints(it.construct))),
    TIDY,
    pass("scalarise", "turns private memory at fixed places into variables",
        Always(|it| _ = scalarise(it.construct))),
    pass("forward-copies", "reads a floating value where it is, and not from a nameless copy",
        Always(|it| forward_copies(&mut it.construct.body, &it.construct.frame))),
    // Before the first pruning, which cannot see what a size reads.
    pass("size-locals", "writes each private array's size in terms of the inputs",
        Fallible(|it| size_locals(it.construct))),
    PRUNE,
    pass("shrink-locals", "gives each iteration of a vector loop its own slice of a gang's array",
        Always(|it| shrink_locals(it.construct))),
    // Pruning leaves more pointers with one value: those that methods return, and lambdas capture.
    pass("rescalarise", "scalarises and prunes until neither finds more",
        Always(|it| while scalarise(it.construct) { it.prune() })),
    // After pruning, which drops the pointers that a copy of a struct loads for nothing.
    pass("follow-rows", "replaces tables of pointers by arithmetic",
        Fallible(|it| follow_rows(it.construct))),
    pass("check-pointers", "refuses the pointers that are left in mapped memory",
        Fallible(|it| check_pointers(it.construct))),
    // Twice, since a branch becomes a select only once the first round has cleared its arms.
    GATHER, PRUNE,
    GATHER, PRUNE,
    // After gathering, which brings a widening and its narrowing together.
    pass("narrow", "computes in single precision where that gives the same bits",
        Always(|it| narrow(&mut it.construct.body))),
    pass("keep-nans", "has the maxima and minima of Fortran's loops keep a NaN",
        Always(|it| keep_nans(&mut it.construct.body, &mut it.construct.frame))),
    pass("solve-counters", "computes running subscripts from the loop's index",
        Always(|it| solve_counters(&mut it.construct.body, &mut it.construct.frame))),
    pass("restart-scalars", "starts afresh in each iteration the scalars that only seem carried",
        Always(|it| restart_scalars(&mut it.construct.body, &mut it.construct.frame))),
    PRUNE,
    pass("untile", "joins a loop over tiles with the loop inside each tile",
        Always(|it| untile(it.construct))),
    pass("privatise", "makes scratch arrays private to the deepest loop that can own them",
        Always(|it| privatise(it.construct, &mut it.notes.remarks))),
    pass("enclose-products", "makes a floating product one row's, so that it can have subtotals",
        Always(|it| enclose_products(&mut it.construct.body, &mut it.construct.frame))),
    pass("split", "cuts regions into kernels, and host code that launches them",
        Always(|it| split(it.construct, it.kernels, &mut it.notes.remarks, &mut it.notes.diagnostics))),
    TIDY,
    PRUNE,
    pass("expand-formulas", "expands the calls of formulas",
        Whole(expand_formulas)),
    // Last, because the search for reductions knows sums as sums.
    CONTRACT,
    FLUSH,
];

impl Pass {
    pub fn named(name: &str) -> Option<Pass> {
        PASSES.iter().copied().find(|pass| pass.name == name)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Contract `a * b + c` into one rounding.
    pub fma: bool,
    /// The program may set its processor to flush tiny values to zero.
    pub may_flush: bool,
    /// The passes after which the IR is printed to the standard output. `all` stands for each.
    pub dump_after: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Linked {
    pub program: Program,
    pub report: Report,
    pub warnings: Vec<Diagnostic>,
}

/// What the passes have to say of one construct.
struct Notes {
    remarks: Vec<Remark>,
    diagnostics: Vec<Diagnostic>,
}

/// What a pass works on.
struct Job<'a> {
    construct: &'a mut Construct,
    routines: &'a Routines<'a>,
    kernels: &'a mut Vec<Kernel>,
    notes: &'a mut Notes,
}

impl Job<'_> {
    fn prune(&mut self) {
        let outputs = self.construct.outputs.iter().copied().collect();
        prune(&mut self.construct.body, &outputs, self.kernels);
    }
}

/// Makes one program of all its files. A failure lists every fault found, and the warnings too.
pub fn link(units: Vec<Unit>, options: &Options) -> Result<Linked, Vec<Diagnostic>> {
    let mut listing = Listing::default();
    for unit in units {
        listing.routines.extend(unit.routines);
        listing.constructs.extend(unit.constructs);
    }
    let optional = [(CONTRACT.name, options.fma), (FLUSH.name, options.may_flush)];
    let passes = PASSES.iter().copied().filter(|pass| !optional.contains(&(pass.name, false)));
    let (report, warnings) = run(&mut listing, passes, &options.dump_after)?;
    let program = Program { constructs: listing.constructs, kernels: listing.kernels };
    validate(&program).map_err(|why| broken("a pass", why))?;
    Ok(Linked { program, report, warnings })
}

/// Gives the report and the warnings. A debug build validates the IR after each pass.
pub fn run(
    listing: &mut Listing,
    passes: impl IntoIterator<Item = Pass>,
    dump_after: &[String],
) -> Result<(Report, Vec<Diagnostic>), Vec<Diagnostic>> {
    validate_listing(listing).map_err(|why| broken("the front end", why))?;
    let start = |it: &Construct| Notes {
        remarks: explain::copies(&it.body, &it.at),
        diagnostics: Vec::new(),
    };
    let mut notes: Vec<Notes> = listing.constructs.iter().map(start).collect();
    let mut dumped = String::new();
    for pass in passes {
        pass.apply(listing, &mut notes).map_err(|fault| vec![fault])?;
        drop_idle_routines(listing);
        if dump_after.iter().any(|name| name == pass.name || name == "all") {
            dump(listing, pass, dump_after == ["all"], &mut dumped);
        }
        if cfg!(debug_assertions) {
            let culprit = format!("the pass `{}`", pass.name);
            validate_listing(listing).map_err(|why| broken(&culprit, why))?;
        }
    }

    let (mut report, mut diagnostics) = (Report::default(), Vec::new());
    for (construct, Notes { remarks, diagnostics: found }) in listing.constructs.iter().zip(notes) {
        diagnostics.extend(found);
        if !remarks.is_empty() {
            let (function, directive) = (construct.function.clone(), construct.directive.clone());
            report.add(RegionReport { at: construct.at.clone(), function, directive, remarks });
        }
    }
    // A routine shows its faults in each region that calls it.
    diagnostics.dedup();
    if diagnostics.iter().any(Diagnostic::is_fatal) {
        Err(diagnostics)
    } else {
        Ok((report, diagnostics))
    }
}

impl Pass {
    fn apply(self, listing: &mut Listing, notes: &mut [Notes]) -> Result<(), Diagnostic> {
        match self.run {
            Kernels(run) => listing.kernels.iter_mut().for_each(run),
            Whole(run) => return run(listing),
            Always(_) | Fallible(_) => self.on_constructs(listing, notes),
        }
        Ok(())
    }

    fn on_constructs(self, listing: &mut Listing, notes: &mut [Notes]) {
        let Listing { routines, constructs, kernels } = listing;
        let by_symbol: Routines = routines.iter().map(|it| (&it.symbol[..], it)).collect();
        for (construct, notes) in constructs.iter_mut().zip(notes) {
            let mut job = Job { construct, routines: &by_symbol, kernels, notes };
            match self.run {
                Always(run) => run(&mut job),
                Fallible(run) => {
                    let fault = run(&mut job).err();
                    job.notes.diagnostics.extend(fault);
                }
                Kernels(_) | Whole(_) => {}
            }
            // The later passes still look for faults in the other constructs.
            if job.notes.diagnostics.iter().any(Diagnostic::is_fatal) {
                job.construct.body.clear();
            }
        }
    }
}

/// Keeps the dumps short, once the calls are gone.
fn drop_idle_routines(Listing { routines, constructs, kernels }: &mut Listing) {
    let bodies = || constructs.iter().map(|it| &it.body).chain(kernels.iter().map(|it| &it.body));
    let calls = |picks: fn(&Stmt) -> Option<&str>| {
        bodies().any(|body| crate::flow::any_stmt(body, &|it| picks(it).is_some()))
    };
    if !routines.is_empty() && !calls(Stmt::routine) {
        let has_formulas = calls(Stmt::formula);
        routines.retain(|it| has_formulas && it.symbol.starts_with(FORMULA));
    }
}

/// With `is_brief`, a pass that left the IR as it was `last` printed gets one line.
fn dump(listing: &Listing, pass: Pass, is_brief: bool, last: &mut String) {
    let text = listing.to_string();
    let shown = if is_brief && text == *last { ": no change".into() } else { format!("\n{text}") };
    // A reader that has gone away must not fail the build.
    _ = writeln!(std::io::stdout(), "// after {}{shown}", pass.name);
    *last = text;
}

fn broken(maker: &str, why: String) -> Vec<Diagnostic> {
    vec![Diagnostic::internal(format!("{maker} made bad IR: {why}"))]
}

#[cfg(test)]
mod tests {
    use halocline_ir::{Expr, VarId};

    use super::*;

    #[test]
    #[cfg(debug_assertions)]
    fn the_pass_that_breaks_the_ir_is_named() {
        let spoil = Always(|it| it.construct.body.push(Stmt::Assign(VarId(0), Expr::bool(true))));
        let mut listing = "construct data(n.0: i32) {}".parse().unwrap();
        let faults = run(&mut listing, [TIDY, pass("spoil", "", spoil), PRUNE], &[]).unwrap_err();
        assert!(faults[0].message.starts_with("the pass `spoil` made bad IR"), "{}", faults[0]);
    }
}
