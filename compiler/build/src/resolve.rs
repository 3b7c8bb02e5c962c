//! Joins the files' modules: finds the routine behind every call, and brings it its globals.
//!
//! Before: `region { f(i) }`, and in another file `f(i) { … dt … }`
//! After:  `region { f(i, dt) }` and `f(i, dt) { … }`, with `dt` one more word of the construct
//!
//! Host code cannot name another file's static variable. So a construct that calls routines is
//! reached through an [`Entry`], which fetches the extra words.

use std::collections::{BTreeMap, BTreeSet};

use halocline_bundle::{Global, Module, Needs};
use halocline_ir::{
    Cell, Construct, Counter, DataAction, Diagnostic, Expr, Frame, HostOp, Routine, Section, Space,
    Span, Stmt, Unit, Var, VarId, walk, walk_mut,
};

pub struct Entry {
    pub key: u64,
    /// How many words the host code passes.
    pub words: usize,
    /// The functions that give the rest.
    pub getters: Vec<String>,
}

/// What [`resolve`] works on: all modules in one.
#[derive(Default)]
struct Program {
    routines: BTreeMap<String, Routine>,
    needs: BTreeMap<String, Needs>,
    refused: BTreeMap<String, Diagnostic>,
    has_math: bool,
    errors: Vec<Diagnostic>,
}

/// The globals that some routines read, by symbol.
type Globals = BTreeMap<String, (Var, Global)>;

pub fn resolve(modules: &[Module]) -> Result<(Unit, Vec<Entry>), Vec<Diagnostic>> {
    let mut program = Program::default();
    modules.iter().for_each(|module| program.add(module));
    let (mut unit, mut entries) = (Unit::default(), Vec::new());
    let (mut used, mut device_code) = (BTreeSet::new(), Vec::new());
    for module in modules {
        for construct in &module.unit.constructs {
            let (mut construct, needs) =
                (construct.clone(), module.construct_needs.get(&construct.key));
            let own = needs.map_or(&[][..], |needs| &needs.globals);
            for global in own.iter().filter(|global| global.output_if_shared) {
                if modules.iter().filter(|it| it.mentions.contains_key(&global.symbol)).count() == 1
                {
                    construct.outputs.retain(|output| *output != global.var);
                }
            }
            let mut beside = Vec::from_iter(needs.cloned());
            if !calls(&construct.body).is_empty() {
                let callees = program.reachable(&construct.body);
                entries.push(program.supply(&mut construct, own, &callees));
                beside.extend(callees.iter().filter_map(|it| program.needs.get(it).cloned()));
                used.extend(callees);
            }
            program.check_members(&beside);
            device_code.extend(needs.cloned());
            unit.constructs.push(construct);
        }
    }
    for symbol in &used {
        unit.routines.push(program.with_globals(symbol));
        device_code.extend(program.needs.get(symbol).cloned());
    }
    let is_written =
        |member| device_code.iter().any(|needs| needs.written_members.contains(member));
    if device_code.iter().flat_map(|needs| &needs.steady_members).any(is_written) {
        let bodies = unit.constructs.iter_mut().map(|it| &mut it.body);
        bodies
            .chain(unit.routines.iter_mut().map(|it| &mut it.body))
            .for_each(|body| load_on_device(body));
    }
    if program.errors.is_empty() { Ok((unit, entries)) } else { Err(program.errors) }
}

fn calls(body: &[Stmt]) -> Vec<Stmt> {
    let mut found = Vec::new();
    walk(body, &mut |stmt| found.extend(stmt.routine().map(|_| stmt.clone())));
    found
}

/// For when one file's device code writes a member that another's takes to be steady.
fn load_on_device(body: &mut [Stmt]) {
    let mut withdraw = |node: &mut Expr| {
        if let Expr::Load { space, .. } = node {
            *space = Space::Any
        }
    };
    walk_mut(body, &mut |stmt| {
        stmt.exprs_mut().into_iter().for_each(|expr| expr.rewrite(&mut withdraw))
    });
}

impl Program {
    fn add(&mut self, module: &Module) {
        for routine in &module.unit.routines {
            if !self.routines.contains_key(&routine.symbol)
                && !self.refused.contains_key(&routine.symbol)
            {
                self.routines.insert(routine.symbol.clone(), routine.clone());
                self.needs.extend(
                    module
                        .routine_needs
                        .get_key_value(&routine.symbol)
                        .map(|(k, v)| (k.clone(), v.clone())),
                );
            }
        }
        self.refused.extend(module.refused.clone());
    }

    fn fail(&mut self, error: Diagnostic) {
        if !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }

    /// The routines that `body` may reach. A call that reaches none is an error.
    fn reachable(&mut self, body: &[Stmt]) -> BTreeSet<String> {
        let (mut pending, mut found) = (calls(body), BTreeSet::new());
        pending.reverse();
        while let Some(Stmt::Call { symbol, args, result, at }) = pending.pop() {
            let Some(routine) = self.find(&symbol, &at) else { continue };
            let takes = routine.params.iter().map(|param| routine.frame.ty(*param));
            if !args.iter().map(Expr::ty).eq(takes) || result.is_some() != routine.result.is_some()
            {
                let error = Diagnostic::error(format!(
                    "this call does not match the definition of `{}`",
                    routine.name
                ))
                .at(&at, "")
                .at(&routine.at, "defined here")
                .help("declare the function in a header that both files include");
                self.fail(error);
            } else if found.insert(symbol) {
                pending.extend(calls(&routine.body).into_iter().rev());
            }
        }
        found
    }

    fn find(&mut self, symbol: &str, at: &Span) -> Option<&Routine> {
        if let Some(reason) = self.refused.get(symbol) {
            let name = symbol.split('.').next().unwrap_or(symbol);
            self.fail(reason.clone().at(at, format!("device code calls `{name}` here")));
            return None;
        }
        if !self.routines.contains_key(symbol) && !std::mem::replace(&mut self.has_math, true) {
            for routine in halocline_c::math_library() {
                if !self.refused.contains_key(&routine.symbol) {
                    self.routines.entry(routine.symbol.clone()).or_insert(routine);
                }
            }
        }
        if !self.routines.contains_key(symbol) {
            self.fail(halocline_c::no_device_version(symbol, at));
        }
        self.routines.get(symbol)
    }

    fn globals<'a>(&self, symbols: impl IntoIterator<Item = &'a String>) -> Globals {
        let mut globals = Globals::new();
        for symbol in symbols {
            for global in self.needs.get(symbol).iter().flat_map(|needs| &needs.globals) {
                let var = self.routines[symbol].frame.vars[global.var.index()].clone();
                let (_, known) =
                    globals.entry(global.symbol.clone()).or_insert((var, global.clone()));
                // A file that sees only `extern double a[]` does not know the size.
                known.array = known.array.take().or_else(|| global.array.clone());
            }
        }
        globals
    }

    /// The globals that a call of `symbol` passes after its arguments.
    fn passed_to(&mut self, symbol: &String) -> Globals {
        let Some(body) = self.routines.get(symbol).map(|routine| routine.body.clone()) else {
            return Globals::new();
        };
        let callees = self.reachable(&body);
        self.globals(callees.iter().chain([symbol]))
    }

    fn pass_on(&mut self, body: &mut [Stmt], frame: &Frame, vars: &BTreeMap<String, VarId>) {
        if vars.is_empty() {
            return;
        }
        walk_mut(body, &mut |stmt| {
            if let Stmt::Call { symbol, args, .. } = stmt {
                args.extend(
                    self.passed_to(symbol)
                        .keys()
                        .filter_map(|global| Some(frame.read(*vars.get(global)?))),
                );
            }
        });
    }

    fn with_globals(&mut self, symbol: &String) -> Routine {
        let mut routine = self.routines[symbol].clone();
        let own = self.needs.get(symbol).map(|needs| needs.globals.clone()).unwrap_or_default();
        let mut vars = BTreeMap::new();
        for (global, (Var { name, ty }, _)) in self.passed_to(symbol) {
            let known = own.iter().find(|it| it.symbol == global).map(|it| it.var);
            routine.params.push(
                *vars
                    .entry(global)
                    .or_insert(known.unwrap_or_else(|| routine.frame.new_var(name, ty))),
            );
        }
        self.pass_on(&mut routine.body, &routine.frame, &vars);
        routine
    }

    /// Gives a construct the globals of its routines, and maps the arrays among them.
    fn supply(
        &mut self,
        construct: &mut Construct,
        own: &[Global],
        callees: &BTreeSet<String>,
    ) -> Entry {
        let mut entry =
            Entry { key: construct.key, words: construct.inputs.len(), getters: Vec::new() };
        let (mut vars, mut addresses) = (BTreeMap::new(), Vec::new());
        for (symbol, (Var { name, ty }, global)) in self.globals(callees) {
            let var =
                own.iter().find(|it| it.symbol == symbol).map(|it| it.var).unwrap_or_else(|| {
                    entry.getters.extend(global.getter);
                    construct.inputs.push(construct.frame.new_var(name, ty));
                    construct.inputs[construct.inputs.len() - 1]
                });
            vars.insert(symbol, var);
            addresses.extend(global.address_of.map(|scalar| (scalar, var)));
            let base = construct.frame.read(var);
            let is_mapped = construct
                .body
                .iter()
                .any(|stmt| matches!(stmt, Stmt::Host(_)) && stmt.exprs().contains(&&base));
            let region = construct.body.iter().position(|stmt| matches!(stmt, Stmt::Region(_)));
            if let (Some((section, copy_out)), Some(region), false) =
                (global.array, region, is_mapped)
            {
                let (section, counter) = (Section { base, ..section }, Counter::Structured);
                let exit =
                    HostOp::Exit { section: section.clone(), copy_out, counter, finalize: false };
                construct.body.insert(region + 1, Stmt::host(exit));
                construct.body.insert(
                    region,
                    Stmt::host(HostOp::Enter { section, action: DataAction::CopyIn, counter }),
                );
            }
        }
        for (scalar, address) in addresses {
            let is_new = |value: &&VarId| construct.cells.iter().all(|it| it.value != **value);
            let cell = vars.get(&scalar).filter(is_new).map(|&value| Cell { value, address });
            construct.cells.extend(cell);
        }
        self.pass_on(&mut construct.body, &construct.frame, &vars);
        entry
    }

    /// A file takes a member's value when a region starts, if its own device code never writes it.
    /// `device_code` is one region, and the routines that it calls.
    fn check_members(&mut self, device_code: &[Needs]) {
        let written: BTreeSet<_> =
            device_code.iter().flat_map(|needs| &needs.written_members).collect();
        for (member, at) in device_code.iter().flat_map(|needs| &needs.host_members) {
            if written.contains(member) {
                let error = Diagnostic::unsupported(
                    "reading a member that a routine of another file writes in the same region",
                )
                .at(at, format!("`{member}` is read here"))
                .help("put the routine in the region's file, or call it from a region of its own");
                self.fail(error);
            }
        }
    }
}
