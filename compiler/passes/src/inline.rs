//! Replaces every call by the body of its routine.
//!
//! Before: `y = call f(x)`
//! After:  `p = x; <the body of f>; y = r`, on fresh copies of the routine's names.
//!
//! A routine's arrays become private to the innermost loop around the call.

use std::collections::BTreeMap;

use halocline_ir::{
    Construct, Diagnostic, Expr, FORMULA, Frame, LocalId, Routine, Span, Stmt, VarId, walk,
    walk_mut,
};

use crate::flow::{self, Liveness};

/// The most statements and expression nodes that inlining may add to one construct.
const MOST_GROWTH: usize = 400_000;
const DEEPEST_CALLS: usize = 64;

/// How the name of each header that comes with the compiler begins.
const OWN_HEADERS: &str = "<halocline>/include/";

pub type Routines<'a> = BTreeMap<&'a str, &'a Routine>;

pub fn inline(construct: &mut Construct, routines: &Routines) -> Result<(), Diagnostic> {
    let Construct { frame, body, .. } = construct;
    Inliner::new(frame, routines, Stmt::routine).expand(body)?;
    // Undoing an explicit kernel's tuning takes a look into every value.
    let is_explicit = flow::any_stmt(body, &|stmt| crate::grid::builtin(stmt).is_some());
    if is_explicit { Inliner::new(frame, routines, Stmt::formula).expand(body) } else { Ok(()) }
}

pub struct Inliner<'a> {
    frame: &'a mut Frame,
    routines: &'a Routines<'a>,
    /// Picks the calls to expand.
    picks: fn(&Stmt) -> Option<&str>,
    /// The calls being expanded, outermost first.
    calls: Vec<(&'a Routine, Span)>,
    growth: usize,
}

/// What is said of a call such as `atomicAdd` or `vload4` belongs at the program's line, and not at the header's.
fn place_at(body: &mut [Stmt], call: &Span) {
    flow::rewrite_exprs(body, &mut |node| {
        if let Expr::Load { at, .. } = node {
            *at = call.clone();
        }
    });
    walk_mut(body, &mut |stmt| {
        if let Stmt::Store { at, .. } | Stmt::Atomic { at, .. } | Stmt::Call { at, .. } = stmt {
            *at = call.clone();
        }
    });
}

impl<'a> Inliner<'a> {
    pub fn new(
        frame: &'a mut Frame,
        routines: &'a Routines<'a>,
        picks: fn(&Stmt) -> Option<&str>,
    ) -> Self {
        Inliner { frame, routines, picks, calls: Vec::new(), growth: 0 }
    }

    pub fn expand(mut self, body: &mut Vec<Stmt>) -> Result<(), Diagnostic> {
        self.body(body, &mut Vec::new())
    }

    /// `private` collects the arrays of the routines called, outside any loop of `body`.
    fn body(&mut self, body: &mut Vec<Stmt>, private: &mut Vec<LocalId>) -> Result<(), Diagnostic> {
        for mut stmt in std::mem::take(body) {
            if (self.picks)(&stmt).is_some()
                && let Stmt::Call { symbol, args, result, at } = stmt
            {
                let routine = self.callee(&symbol, &args, result, &at)?;
                let mut copy = self.copy(routine, args, result, private);
                if routine.at.file.starts_with(OWN_HEADERS) || routine.at.line == 0 {
                    place_at(&mut copy, &at);
                }
                self.calls.push((routine, at));
                self.body(&mut copy, private)?;
                self.calls.pop();
                body.append(&mut copy);
                continue;
            }
            if let Stmt::For(counted) = &mut stmt {
                self.body(&mut counted.body, &mut counted.info.privates.locals)?;
            } else {
                stmt.bodies_mut().into_iter().try_for_each(|inner| self.body(inner, private))?;
            }
            body.push(stmt);
        }
        Ok(())
    }

    fn callee(
        &mut self,
        symbol: &str,
        args: &[Expr],
        result: Option<VarId>,
        at: &Span,
    ) -> Result<&'a Routine, Diagnostic> {
        let outermost = self.calls.first().map(|(_, at)| at);
        let located = |fault: Diagnostic| match outermost {
            Some(first) => fault.at(at, "called here").at(first, "reached from this call"),
            None => fault.at(at, "called here"),
        };
        let Some(&routine) = self.routines.get(symbol) else {
            let fault = Diagnostic::error(format!("`{symbol}` has no code for the device"));
            return Err(located(fault).help(format!(
                "compile the file that defines `{symbol}` too, with a `routine` directive on it, \
                 or move the call out of the compute region"
            )));
        };
        let name = &routine.name;
        if self.calls.iter().any(|(open, _)| open.symbol == symbol) {
            let fault = Diagnostic::unsupported(format!("`{name}` is recursive, on the device"));
            return Err(located(fault).help("write the recursion as a loop"));
        }
        let ty = |&var: &VarId| routine.frame.ty(var);
        let agree = args.iter().map(Expr::ty).eq(routine.params.iter().map(ty))
            && result.is_none_or(|var| routine.result.as_ref().map(ty) == Some(self.frame.ty(var)));
        if !agree {
            let fault =
                Diagnostic::error(format!("a call of `{name}` does not fit its definition"));
            return Err(located(fault)
                .at(&routine.at, "defined here, with other types")
                .help("declare it in a header that both files include"));
        }
        self.growth += self.size(routine);
        if self.growth > MOST_GROWTH || self.calls.len() >= DEEPEST_CALLS {
            return Err(located(Diagnostic::unsupported(format!(
                "the routines of one region may add up to {MOST_GROWTH} operations, \
                 in calls {DEEPEST_CALLS} deep"
            )))
            .help("each call is expanded in place: put repeated calls in a loop"));
        }
        Ok(routine)
    }

    /// Its formulas count as if they were expanded already.
    fn size(&self, routine: &Routine) -> usize {
        let mut size = routine.frame.vars.len();
        walk(&routine.body, &mut |stmt| {
            let formula = stmt.formula().filter(|_| !routine.symbol.starts_with(FORMULA));
            size += formula.and_then(|it| self.routines.get(it)).map_or(1, |it| self.size(it));
            size += stmt.exprs().into_iter().map(flow::size).sum::<usize>();
        });
        size
    }

    fn copy(
        &mut self,
        routine: &Routine,
        args: Vec<Expr>,
        result: Option<VarId>,
        private: &mut Vec<LocalId>,
    ) -> Vec<Stmt> {
        let (vars, locals) = (self.frame.vars.len() as u32, self.frame.locals.len() as u32);
        let labels = self.frame.labels;
        let moved = |var: VarId| VarId(var.0 + vars);
        let mut renumber = |node: &mut Expr| match node {
            Expr::Var(var, _) => *var = moved(*var),
            Expr::Local(local) => local.0 += locals,
            _ => {}
        };
        self.frame.vars.extend_from_slice(&routine.frame.vars);
        self.frame.labels += routine.frame.labels;
        for mut local in routine.frame.locals.iter().cloned() {
            local.bytes.rewrite(&mut renumber);
            private.push(self.frame.new_local(local.name, local.bytes));
        }

        let mut body = routine.body.clone();
        flow::rewrite_exprs(&mut body, &mut renumber);
        walk_mut(&mut body, &mut |stmt| match stmt {
            Stmt::Assign(var, _)
            | Stmt::Atomic { old: Some(var), .. }
            | Stmt::Call { result: Some(var), .. } => *var = moved(*var),
            Stmt::Block { label, .. } | Stmt::Exit(label) => label.0 += labels,
            Stmt::For(counted) => {
                counted.index = moved(counted.index);
                let privates = &mut counted.info.privates;
                privates.vars.iter_mut().for_each(|var| *var = moved(*var));
                privates.locals.iter_mut().for_each(|local| local.0 += locals);
                privates.reductions.iter_mut().for_each(|each| each.var = moved(each.var));
            }
            _ => {}
        });

        // A variable that may be read unset must not look as if it came from an earlier call.
        let unset = Liveness::default().before(&routine.body, routine.result.into_iter().collect());
        let zeroed = (unset.into_iter().filter(|var| !routine.params.contains(var)))
            .map(|var| Stmt::Assign(moved(var), Expr::int(routine.frame.ty(var), 0)));
        let bound =
            routine.params.iter().zip(args).map(|(&var, arg)| Stmt::Assign(moved(var), arg));
        let returned = (result.zip(routine.result))
            .map(|(to, from)| Stmt::Assign(to, self.frame.read(moved(from))));
        bound.chain(zeroed).chain(body).chain(returned).collect()
    }
}
