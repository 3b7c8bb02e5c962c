//! Replaces each region by scalar control flow on the host, around launches of kernels.
//!
//! Before: `region { for t { for i independent { .. }; a[0] = 1; swap(a, b) } }`
//! After:  `for t { launch #0; launch #1; swap(a, b) }`
//!
//! The result means what the region means when run in order. A loop or branch that holds
//! something parallel stays on the host, so each nest in it is a kernel of its own.

mod extrema;
mod gangs;
mod kernel;
mod lanes;
mod nest;
mod overruled;
mod parallel;
mod phases;
mod replay;
mod results;
mod rows;
mod serial;
mod subtotals;
mod workspace;

pub use nest::resolve;

use std::collections::{BTreeMap, BTreeSet};
use std::slice::from_ref;

use halocline_ir::{
    Construct, Diagnostic, Expr, For, Frame, HostOp, Independence, Kernel, LocalId, Region,
    RegionKind, Severity, Span, Stmt, Ty, VarId,
};

use crate::analysis::roots::Pairs;
use crate::analysis::verdict::{Verdicts, judge};
use crate::explain;
use crate::flow::{self, Liveness, Vars};
use crate::report::Remark;

/// Races go to `diagnostics` with the warnings; the construct is of no use after one.
pub fn split(
    construct: &mut Construct,
    kernels: &mut Vec<Kernel>,
    remarks: &mut Vec<Remark>,
    diagnostics: &mut Vec<Diagnostic>,
) {
    let Construct { frame, function, at, outputs, body, .. } = construct;
    let (verdicts, axes, scratch, launches_short_loops, repeats) = Default::default();
    let mut splitter = Splitter {
        frame,
        function,
        at,
        kernels,
        remarks,
        diagnostics,
        verdicts,
        axes,
        scratch,
        launches_short_loops,
        repeats,
    };
    let outputs = outputs.iter().copied().collect();
    match splitter.body(std::mem::take(body), &outputs, &mut Liveness::default(), false) {
        Ok(code) => *body = code,
        Err(Stuck(pointer)) => diagnostics.push(
            Diagnostic::unsupported(format!(
                "the pointer `{}` is worked out on the device, and may be used after the region",
                frame.name(pointer)
            ))
            .at(at, "set in this region")
            .help("declare it inside the region, or name it in a `private` clause"),
        ),
    }
    frame.locals.clear();
}

/// Runs `then` if no two of the paired pointers lead into one array.
pub fn if_apart(
    frame: &mut Frame,
    pairs: &Pairs,
    then: Vec<Stmt>,
    otherwise: Vec<Stmt>,
) -> Vec<Stmt> {
    let (mut code, mut answers) = (Vec::new(), Vec::new());
    for &(a, b) in pairs {
        let result = frame.new_var("", Ty::Bool);
        code.push(Stmt::host(HostOp::Apart { pointers: [frame.read(a), frame.read(b)], result }));
        answers.push(frame.read(result));
    }
    let cond = answers.into_iter().reduce(|a, b| a & b).unwrap_or(Expr::bool(true));
    code.push(Stmt::If { cond, then, otherwise });
    code
}

/// A pointer that a kernel works out is needed afterwards, and no array of the host's is known
/// to hold what it points to.
struct Stuck(VarId);

struct Splitter<'a> {
    frame: &'a mut Frame,
    function: &'a str,
    at: &'a Span,
    kernels: &'a mut Vec<Kernel>,
    remarks: &'a mut Vec<Remark>,
    diagnostics: &'a mut Vec<Diagnostic>,
    /// The rest is about the region in hand.
    verdicts: Verdicts,
    /// The loops, by index, that became axes.
    axes: BTreeMap<VarId, Independence>,
    /// Allocations that go before it.
    scratch: Vec<Stmt>,
    /// This keeps a loop around them on the host, and with it the pointers that it swaps.
    launches_short_loops: bool,
    /// A loop of the host's lies around the statement in hand.
    repeats: bool,
}

enum Piece {
    /// Statements with no region, host operation or parallel loop in them.
    Serial(Vec<Stmt>),
    Structure(Stmt),
}

impl Splitter<'_> {
    /// `repeats` says that a loop of the host's lies around `body`.
    fn body(
        &mut self,
        body: Vec<Stmt>,
        after: &Vars,
        liveness: &mut Liveness,
        repeats: bool,
    ) -> Result<Vec<Stmt>, Stuck> {
        let pieces = self.cut(body, repeats);
        let mut live = vec![after.clone()];
        for piece in pieces.iter().skip(1).rev() {
            let stmts = match piece {
                Piece::Serial(run) => run,
                Piece::Structure(stmt) => from_ref(stmt),
            };
            live.push(liveness.before(stmts, live[live.len() - 1].clone()));
        }
        let mut code = Vec::new();
        for (piece, after) in pieces.into_iter().zip(live.iter().rev()) {
            self.repeats = repeats;
            code.extend(match piece {
                Piece::Serial(run) => self.serial(run, after, liveness)?,
                Piece::Structure(Stmt::Region(region)) => self.region(*region, after)?,
                Piece::Structure(Stmt::For(counted)) if self.is_parallel(&counted, repeats) => {
                    self.gang_loop(*counted, after, liveness, repeats)?
                }
                Piece::Structure(stmt) => self.on_host(stmt, after, liveness, repeats)?,
            });
        }
        Ok(code)
    }

    /// The host takes this loop or branch, and launches what is inside it.
    fn on_host(
        &mut self,
        mut stmt: Stmt,
        after: &Vars,
        liveness: &mut Liveness,
        repeats: bool,
    ) -> Result<Vec<Stmt>, Stuck> {
        if let Stmt::For(counted) = &mut stmt {
            let locals = std::mem::take(&mut counted.info.privates).locals;
            self.share(&mut counted.body, locals);
        }
        let (end, repeats) = (liveness.enter(&stmt, after), repeats || flow::is_loop(&stmt));
        for inner in stmt.bodies_mut() {
            *inner = self.body(std::mem::take(inner), &end, liveness, repeats)?;
        }
        Ok(vec![stmt])
    }

    fn cut(&mut self, body: Vec<Stmt>, repeats: bool) -> Vec<Piece> {
        let (mut pieces, mut run) = (Vec::new(), Vec::new());
        for mut stmt in body {
            if !self.is_structure(&stmt, repeats) {
                run.push(stmt);
                continue;
            }
            // The host needs the value of a bound or a condition, and cannot read the device's
            // memory. A count is also taken once, whatever the loop does to its variables.
            let changed = match &stmt {
                Stmt::For(counted) => flow::assigned(&counted.body),
                _ => Vars::new(),
            };
            let is_unfit =
                |expr: &Expr| expr.reads_memory() || !flow::reads(expr).is_disjoint(&changed);
            for expr in stmt.exprs_mut().into_iter().filter(|expr| is_unfit(expr)) {
                let fetched = self.frame.new_var("", expr.ty());
                run.push(Stmt::Assign(fetched, std::mem::replace(expr, self.frame.read(fetched))));
            }
            pieces.extend([Piece::Serial(std::mem::take(&mut run)), Piece::Structure(stmt)]);
        }
        pieces.push(Piece::Serial(run));
        pieces
    }

    fn is_structure(&self, stmt: &Stmt, repeats: bool) -> bool {
        match stmt {
            Stmt::Host(_) | Stmt::Region(_) => true,
            Stmt::For(counted) if self.is_parallel(counted, repeats) => true,
            _ => (stmt.bodies().into_iter().flatten())
                .any(|inner| self.is_structure(inner, repeats || flow::is_loop(stmt))),
        }
    }

    /// A launch for each pass over a short loop would cost more than the loop.
    fn is_parallel(&self, counted: &For, repeats: bool) -> bool {
        self.verdicts.get(&counted.index).is_some_and(|verdict| {
            verdict.basis.is_ok()
                && verdict.ordered_total.is_none()
                && (self.launches_short_loops || !(repeats && verdict.is_short))
        })
    }

    fn region(&mut self, region: Region, after: &Vars) -> Result<Vec<Stmt>, Stuck> {
        let (kernels, remarks) = (self.kernels.len(), self.remarks.len());
        let diagnostics = self.diagnostics.len();
        let attempt = |splitter: &mut Self, region: &Region, launches_short_loops| {
            splitter.kernels.truncate(kernels);
            splitter.remarks.truncate(remarks);
            splitter.diagnostics.truncate(diagnostics);
            splitter.launches_short_loops = launches_short_loops;
            splitter.region_once(region, after)
        };
        let code = match attempt(self, &region, false).or_else(|_| attempt(self, &region, true)) {
            Err(Stuck(pointer)) if region.kind != RegionKind::Serial => {
                let serial = Region { kind: RegionKind::Serial, ..region.clone() };
                let code = attempt(self, &serial, false)?;
                let message = format!(
                    "this region runs as if it were `serial`: the pointer `{}` is worked out on \
                     the device, and needed by a later kernel",
                    self.frame.name(pointer)
                );
                let warning = Diagnostic::new(Severity::Warning, message).at(&region.at, "");
                self.diagnostics
                    .push(warning.help("set it inside each parallel loop that uses it"));
                code
            }
            outcome => outcome?,
        };
        // A region with no place is a fallback that the user never wrote.
        if region.at.line == 0 {
            self.remarks.truncate(remarks);
        }
        Ok(code)
    }

    fn region_once(&mut self, region: &Region, after: &Vars) -> Result<Vec<Stmt>, Stuck> {
        self.verdicts = judge(region, self.frame, self.diagnostics);
        self.axes.clear();
        self.scratch.clear();
        let mut body = region.body.clone();
        if body.iter().any(|stmt| self.is_structure(stmt, false)) {
            let loops = flow::loops(&body).into_iter();
            let owned: BTreeSet<_> =
                loops.flat_map(|each| each.info.privates.locals.clone()).collect();
            let shared = &flow::locals(&body) - &owned;
            self.share(&mut body, shared);
        }
        let code = self.body(body, after, &mut Liveness::default(), false)?;
        self.warn_of_overruled(&region.body);
        let verdicts = std::mem::take(&mut self.verdicts);
        self.remarks.extend(explain::loops(&region.body, &verdicts, &self.axes, self.frame));
        Ok([std::mem::take(&mut self.scratch), code].concat())
    }

    /// Moves arrays into device memory, where they outlast a kernel.
    fn share(&mut self, body: &mut [Stmt], locals: impl IntoIterator<Item = LocalId>) {
        for id in locals {
            let local = self.frame.locals[id.index()].clone();
            let pointer = self.frame.new_var(local.name, Ty::Ptr);
            self.scratch.push(Stmt::host(HostOp::Scratch {
                pointer,
                bytes: local.bytes,
                at: self.at.clone(),
            }));
            flow::rewrite_exprs(body, &mut |node| {
                if *node == Expr::Local(id) {
                    *node = self.frame.read(pointer);
                }
            });
        }
    }
}
