//! Whatever runs on the device: the region, and the arrays and scalars that go in and come out.

use std::collections::BTreeSet;
use std::slice::from_ref;

use halocline_directives::{Defaults, Implied, Item, Mappings};
use halocline_ir::{
    self as ir, Counter, Diagnostic, Privates, Region, RegionKind, Severity, VarId,
};

use super::HostCode;
use super::declared::declared_as;
use crate::ast::*;
use crate::directives::KERNEL_LOOP;
use crate::host;
use crate::lower::{HostArray, Lowered, Lowerer, Type};

/// A lowered region that is not yet a construct.
pub struct Offload<'a> {
    pub name: &'a str,
    pub kind: RegionKind,
    pub stmt: &'a Stmt,
    pub lowerer: Lowerer<'a>,
    pub body: Vec<ir::Stmt>,
    pub mappings: Mappings,
}

/// The host's statements for a region.
pub struct Calls {
    /// Hands over the words.
    pub begin: String,
    /// Runs it, and takes back its outputs.
    pub run: String,
    pub end: String,
}

impl Calls {
    pub fn all(&self) -> String {
        format!("{}\n{}\n{}", self.begin, self.run, self.end)
    }
}

impl<'a> Offload<'a> {
    /// The host's arrays whose elements the region reads or writes.
    pub fn arrays(&self) -> Vec<HostArray<'a>> {
        let read = self.reads();
        self.lowerer
            .captures
            .arrays
            .iter()
            .filter(|it| read.contains(&it.pointer))
            .cloned()
            .collect()
    }

    fn reads(&self) -> BTreeSet<VarId> {
        let mut read = BTreeSet::new();
        ir::walk_exprs(&self.body, &mut |node| {
            read.extend(if let ir::Expr::Var(var, _) = node { Some(*var) } else { None })
        });
        read
    }

    fn word_of(&self, var: VarId) -> usize {
        self.lowerer.captures.words.iter().position(|word| word.var == var).unwrap_or_default()
    }
}

impl<'a> HostCode<'a, '_> {
    pub(super) fn lower(
        &self,
        (name, kind): (&'a str, RegionKind),
        stmt: &'a Stmt,
        lower: impl Fn(&mut Lowerer<'a>) -> Lowered,
    ) -> Lowered<Offload<'a>> {
        let mut lowerer = self.lowerer(kind);
        let mut body = lowerer.nested(&lower)?.0;
        let in_memory = lowerer.aliased_scalars(&body);
        if !in_memory.is_empty() {
            lowerer = self.lowerer(kind);
            lowerer.captures.in_memory = in_memory;
            body = lowerer.nested(&lower)?.0;
        }
        Ok(Offload { name, kind, stmt, lowerer, body, mappings: Mappings::default() })
    }

    pub(super) fn compute(
        &mut self,
        stmt: &'a Stmt,
        placed: &'a Placed,
        kind: RegionKind,
    ) -> Lowered {
        let (program, name) = (self.program, &placed.directive.name[..]);
        let mut offload = self.lower((name, kind), stmt, |it| it.directed(stmt, placed))?;
        self.mappings(&mut offload.lowerer, placed, &mut offload.mappings)?;
        self.check_default_none(&offload)?;
        // The serial program would allocate the array here.
        for inner in &placed.body {
            if let StmtKind::Assign(target, _) = &inner.kind
                && let Some(name) = target.name().filter(|name| {
                    program.entity(self.scope, name).symbol.is(Attribute::Allocatable)
                })
            {
                offload.lowerer.captures.require(
                    format!("hc_allocated({name})"),
                    format!("{name} must be allocated before the region"),
                    inner.at,
                );
            }
        }
        let code = self.finish(offload)?.all();
        if name == KERNEL_LOOP {
            self.output.edits.erase(program, stmt.at.line + 1..stmt.last + 1);
            self.output.edits.before(stmt, program, &code);
        } else {
            // The host's version stays, for an `if` clause and so that gfortran checks it.
            let conditions =
                [self.conditions(placed), vec![".true.".into()]].concat().join(".and.");
            self.output.edits.around(
                stmt,
                program,
                &format!("if ({conditions}) then\n{code}\nelse"),
                "end if",
            );
        }
        Ok(())
    }

    pub(super) fn launch(&mut self, stmt: &'a Stmt, call: &'a Call) -> Lowered {
        let lower = |cells: BTreeSet<String>| {
            self.lower(("launch", RegionKind::Parallel), stmt, |it| {
                it.launch(call, cells.clone(), stmt.at)
            })
        };
        let mut offload = lower(BTreeSet::new())?;
        let Lowerer { captures, changed, .. } = &offload.lowerer;
        let written = captures
            .scalars
            .iter()
            .filter(|it| it.vars.iter().any(|var| changed.contains_key(var)));
        let cells: BTreeSet<String> = written.map(|it| it.path.code.clone()).collect();
        if !cells.is_empty() {
            offload = lower(cells)?;
        }
        let Calls { begin, run, end } = self.finish(offload)?;
        self.output.edits.before(
            stmt,
            self.program,
            &format!("{begin}\nif (hc_can_launch(0_8)) then\n{run}\nend if\n{end}"),
        );
        self.output.edits.replace(stmt.at, "");
        Ok(())
    }

    /// Without `-stdpar`, one compiler runs the loop on the host and another on the device. In a
    /// program that never updates one copy from the other, both are meant to have its result. So that
    /// program gets one memory, and the loop follows its data: to the device, if all its arrays are there.
    pub(super) fn concurrent(&mut self, stmt: &'a Stmt) -> Lowered<bool> {
        let facts = self.facts;
        if !facts.stdpar && (!facts.maps_data || facts.updates_data) {
            return Ok(false);
        }
        // Under `-stdpar` the link decides, since another flag may ask for separate memories.
        self.output.module.is_managed |= !facts.stdpar;
        let offload = match self
            .lower(("do concurrent", RegionKind::Parallel), stmt, |it| it.sequence(from_ref(stmt)))
        {
            Ok(offload) => offload,
            Err(error) => {
                let message = format!("this loop runs on the host, because of {}", error.message);
                let warning = Diagnostic { severity: Severity::Warning, message, ..error };
                if facts.stdpar {
                    self.output.diagnostics.push(warning);
                }
                return Ok(false);
            }
        };
        let tests = offload
            .arrays()
            .into_iter()
            .map(|it| format!("hc_is_present({}_8)", offload.word_of(it.pointer)));
        let test =
            if facts.stdpar { ".true.".into() } else { tests.collect::<Vec<_>>().join(".and.") };
        if test.is_empty() {
            return Ok(false);
        }
        let Calls { begin, run, end } = self.finish(offload)?;
        self.output.edits.around(
            stmt,
            self.program,
            &format!("{begin}\nif ({test}) then\n{run}\n{end}\nelse\n{end}"),
            "end if",
        );
        Ok(true)
    }

    pub(super) fn enclosing(&self) -> impl DoubleEndedIterator<Item = &'a Placed> {
        self.around.iter().filter_map(|(stmt, _)| stmt.placed())
    }

    fn defaults(&self) -> Defaults {
        let directives =
            self.around.iter().filter_map(|(stmt, _)| Some((stmt.at.line, stmt.placed()?)));
        directives.fold(Defaults::default(), |outer, (line, it)| {
            outer.inside(&it.directive, |text| {
                self.program.span(At { line, start: text.start, end: text.end })
            })
        })
    }

    fn check_default_none(&self, offload: &Offload<'a>) -> Lowered {
        let Some(defaults) = Some(self.defaults()).filter(Defaults::wants_clauses) else {
            return Ok(());
        };
        let (program, lowerer, read) = (self.program, &offload.lowerer, offload.reads());
        let scalars = lowerer.captures.scalars.iter().filter(|it| {
            read.contains(&it.vars[0]) && lowerer.changed.get(&it.vars[0]) != Some(&true)
        });
        let arrays = offload.arrays();
        let uses = scalars
            .map(|it| (it.path.root, it.first_use))
            .chain(arrays.iter().map(|it| (it.path.root, it.first_use)));
        for (entity, at) in
            uses.filter(|(_, at)| (offload.stmt.at.line..=offload.stmt.last).contains(&at.line))
        {
            let names = |placed: &'a Placed| {
                placed.operands.values().any(|it| {
                    lowerer
                        .item_names(it)
                        .iter()
                        .any(|name| program.entity(self.scope, name).key() == entity.key())
                })
            };
            if !lowerer.named.contains(&entity.key())
                && !self.enclosing().any(names)
                && declared_as(program, entity).is_none()
            {
                let section = (!entity.symbol.dims.is_empty()).then_some(entity.name);
                return Err(defaults.missing_clause(entity.name, section, &program.span(at)));
            }
        }
        Ok(())
    }

    /// Arrays that no clause names are copied. Those of an assumed size are left to the runtime.
    fn map_implicitly(&mut self, offload: &mut Offload<'a>) -> Lowered {
        let (program, defaults) = (self.program, self.defaults());
        for array in offload.arrays() {
            let is_provided = |placed: &Placed| {
                let code = |item: &Item| program.code(placed.operands[&item.base.start].at).text;
                placed.directive.provided().any(|item| code(item) == array.path.name)
            };
            let is_resident = array.is_on_device || declared_as(program, array.entity).is_some();
            let is_elsewhere =
                is_resident && array.place.rank() > 0 || self.enclosing().any(is_provided);
            let is_container = offload.lowerer.is_container(array.place.ty);
            if is_elsewhere && !is_container {
                continue;
            }
            let Some(mut section) = offload.lowerer.section(&array.place, None, array.first_use)?
            else {
                continue;
            };
            if array.place.rank() == 0 {
                let bytes = ir::Expr::i64(section.element_bytes as i64);
                section.dims.push(ir::Dim {
                    start: ir::Expr::i64(0),
                    length: ir::Expr::i64(1),
                    stride: bytes,
                });
            }
            let is_own =
                array.path.name == array.path.root.name || array.entity.symbol.is_indirect();
            let kind = if is_own && !is_container { Implied::Array } else { Implied::PartOfRecord };
            if !section.dims.is_empty() {
                defaults.map(&mut offload.mappings, section, kind);
            }
        }
        Ok(())
    }

    /// Gives the outputs, and the statements that take them back.
    fn outputs(&self, offload: &mut Offload<'a>) -> (Vec<VarId>, Vec<String>) {
        let (mut outputs, mut statements, mut unset) = (Vec::new(), Vec::new(), Vec::new());
        let Lowerer { captures, changed, .. } = &offload.lowerer;
        for scalar in &captures.scalars {
            let (path, changes) =
                (&scalar.path, scalar.vars.iter().filter_map(|var| changed.get(var)));
            let (entity, is_whole) = (path.root, path.code == path.root.name);
            let is_live = |only_counts| {
                !is_whole || self.flow.is_live_after(offload.stmt, entity, only_counts)
            };
            if changes.copied().reduce(|a, b| a && b).is_some_and(is_live) {
                let parts = scalar
                    .vars
                    .iter()
                    .map(|&var| host::fetch(offload.word_of(var), offload.lowerer.frame.ty(var)));
                let value = parts.collect::<Vec<_>>().join(",");
                let value = if let Type::Complex(ty) = scalar.ty {
                    format!("hc_cmplx({value},{})", ty.bytes())
                } else {
                    value
                };
                statements.push(host::guarded(&path.guards, &format!("{} = {value}", path.code)));
                outputs.extend(&scalar.vars);
            } else if is_whole && !self.flow.is_live_before(offload.stmt, entity) {
                // It may well be undefined, and the same launch should look the same each time.
                unset.extend(&scalar.vars);
            }
        }
        offload
            .lowerer
            .captures
            .words
            .iter_mut()
            .filter(|it| unset.contains(&it.var))
            .for_each(|it| it.code.clear());
        (outputs, statements)
    }

    pub(super) fn finish(&mut self, mut offload: Offload<'a>) -> Lowered<Calls> {
        let (program, at) = (self.program, offload.stmt.at);
        let Lowerer { captures, changed, .. } = &offload.lowerer;
        if let Some((_, component, at)) =
            captures.fixed.iter().find(|(var, ..)| changed.contains_key(var))
        {
            return Err(offload.lowerer.unreachable_component(component, *at));
        }
        for array in offload.arrays() {
            let element = format!("{}(", array.path.code);
            if let Some(scalar) =
                captures.scalars.iter().find(|it| it.path.code.starts_with(&element))
            {
                let what = format!(
                    "a region that uses `{}`, and also picks elements of `{}` itself",
                    scalar.path.name, array.path.name
                );
                return Err(program
                    .unsupported(scalar.first_use, what)
                    .help("copy the value into a variable before the region"));
            }
        }
        self.map_implicitly(&mut offload)?;
        let (outputs, fetches) = self.outputs(&mut offload);
        offload.lowerer.capture_addresses();
        if self.facts.checks {
            self.watch_region(&mut offload, &outputs)?;
        }
        let Offload { name, kind, mut lowerer, body, mappings, .. } = offload;
        self.output.diagnostics.append(&mut lowerer.warnings);
        let privates = Privates { locals: lowerer.take_locals(), ..Privates::default() };
        let region = ir::Stmt::Region(Region { kind, at: program.span(at), privates, body }.into());
        let (enter, exit) = mappings.into_statements(Counter::Structured, false);
        let body = [enter, std::mem::take(&mut lowerer.tests), vec![region], exit].concat();
        let key = self.add((name, at), &mut lowerer, body, outputs);
        let checks = lowerer.captures.checks.iter().map(|(test, message, at)| {
            format!(
                "if (.not.{test}) error stop '{}'",
                format!("{}: {message}", program.span(*at)).replace('\'', "''")
            )
        });
        let run = checks
            .chain(lowerer.captures.prints.then(|| "flush(6)".into()))
            .chain(lowerer.captures.follows_components.then(|| "call hc_need_bounds()".into()))
            .chain([host::run(key)])
            .chain(fetches)
            .collect::<Vec<_>>()
            .join("\n");
        let begin = lowerer.captures.allocations + &host::begin(key, &lowerer.captures.words);
        Ok(Calls { begin, run, end: host::end(key) })
    }
}
