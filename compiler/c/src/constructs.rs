//! Turns each directive of the host code into constructs, and the host's calls of them.

use std::collections::BTreeSet;

use halocline_bundle::{Global, Needs};
use halocline_directives::{Kind, Map, Unlisted};
use halocline_ir::{
    self as ir, Construct, Counter, DataAction, Diagnostic, HostOp, Privates, Region, RegionKind,
    Section, VarId,
};

use crate::ast::*;
use crate::effects::written_members;
use crate::host::{self, Word};
use crate::lower::{Lowered, Lowerer, Place, Shape};
use crate::pragmas::Pragma;
use crate::{Context, Output};

/// A directive in host code.
pub struct Site<'a> {
    pub cx: &'a Context<'a>,
    pub function: &'a str,
    pub stmt: &'a Stmt,
    pub placed: &'a Placed,
    /// The `data` directives around it in the same function, outermost first.
    pub enclosing: &'a [&'a Placed],
}

/// The two halves of the data clauses.
#[derive(Default)]
struct Mappings {
    enters: Vec<(DataAction, Section)>,
    exits: Vec<(bool, Section)>,
}

impl Mappings {
    fn add(&mut self, section: Section, action: DataAction, copy_out: bool) {
        self.enters.push((action, section.clone()));
        self.exits.push((copy_out, section));
    }

    /// Two clauses may name the same memory. Only the first entry and the last exit copy, so those
    /// that ask for it take these places.
    fn into_statements(
        mut self,
        counter: Counter,
        finalize: bool,
    ) -> (Vec<ir::Stmt>, Vec<ir::Stmt>) {
        self.enters.sort_by_key(|(action, section)| (section.implicit, *action as u8));
        self.exits.reverse();
        self.exits.sort_by_key(|(copy_out, section)| (!section.implicit, *copy_out));
        let enter = |(action, section)| ir::Stmt::host(HostOp::Enter { section, action, counter });
        let exit = |(copy_out, section)| {
            ir::Stmt::host(HostOp::Exit { section, copy_out, counter, finalize })
        };
        (self.enters.into_iter().map(enter).collect(), self.exits.into_iter().map(exit).collect())
    }
}

impl<'a> Site<'a> {
    fn pragma(&self) -> &'a Pragma {
        &self.cx.pragmas[self.placed.pragma]
    }

    pub fn lower(&self, output: &mut Output) -> Lowered {
        let (pragma, source) = (self.pragma(), self.cx.source);
        let directive = &pragma.directive;
        let condition = directive.condition.as_ref().map_or("1", |text| pragma.text(text));
        let mut lowerer = Lowerer::new(self.cx, None, 0..0, Some(RegionKind::Serial));
        let code = match (directive.kind, &self.placed.body) {
            (Kind::Compute(kind), Some(body)) => {
                let on_host = match &directive.on_host {
                    Some(text) if text.is_empty() => "1",
                    Some(text) => pragma.text(text),
                    None => "0",
                };
                format!("if(({condition})&&!({on_host})){}else", self.compute(kind, body, output)?)
            }
            (Kind::Data | Kind::Declare, body) if !pragma.at_file_scope => {
                let (enter, exit) =
                    self.mappings(&mut lowerer)?.into_statements(Counter::Structured, false);
                let enter = self.add(directive.name, &lowerer, enter, Vec::new(), output);
                let exit = self.add(
                    &format!("end {}", directive.name),
                    &lowerer,
                    exit,
                    Vec::new(),
                    output,
                );
                let code = host::scoped(enter, exit, &words(&lowerer), condition);
                match body {
                    Some(body) => {
                        let end = source.statement_end(body.range.end);
                        output.edits.insert(end, "}");
                        format!("{{{code}")
                    }
                    None => code,
                }
            }
            _ => {
                let body = self.standalone(&mut lowerer)?;
                let key = self.add(directive.name, &lowerer, body, Vec::new(), output);
                format!("if({condition}){}", host::call(key, &words(&lowerer), false))
            }
        };
        if pragma.at_file_scope {
            output.edits.run_at_start(&pragma.function_name());
        }
        output.edits.replace(pragma.probe(source), code);
        Ok(())
    }

    fn standalone(&self, lowerer: &mut Lowerer<'a>) -> Lowered<Vec<ir::Stmt>> {
        let directive = &self.pragma().directive;
        let mappings = self.mappings(lowerer)?;
        Ok(match directive.kind {
            Kind::Declare => mappings.into_statements(Counter::Structured, false).0,
            Kind::EnterData => mappings.into_statements(Counter::Dynamic, false).0,
            Kind::ExitData => mappings.into_statements(Counter::Dynamic, directive.finalize).1,
            Kind::Update => {
                let mut body = Vec::new();
                for (to, item) in &directive.updates {
                    let (section, if_present) = match lowerer.shape(self.placed, item)? {
                        Shape::Scalar => continue,
                        Shape::Member(section) | Shape::Pointer(section) => (section, true),
                        Shape::Array(section) => (section, directive.if_present),
                    };
                    if *to == ir::Direction::Device
                        || !self.is_const(self.placed.operand(&item.base).owner())
                    {
                        body.push(ir::Stmt::host(HostOp::Update { section, to: *to, if_present }));
                    }
                }
                body
            }
            _ => vec![ir::Stmt::host(HostOp::Wait)],
        })
    }

    /// A constant array may lie in memory that cannot be written.
    fn is_const(&self, variable: Option<VariableId>) -> bool {
        variable.is_some_and(|id| self.cx.file[id].is_const && !self.cx.file[id].ty.is_pointer())
    }

    fn mappings(&self, lowerer: &mut Lowerer<'a>) -> Lowered<Mappings> {
        let directive = &self.pragma().directive;
        let mut mappings = Mappings::default();
        for (map, item) in &directive.maps {
            let section = match lowerer.shape(self.placed, item)? {
                Shape::Array(section) => section,
                Shape::Pointer(section)
                    if *map == Map::Present || directive.kind == Kind::ExitData =>
                {
                    section
                }
                _ => continue,
            };
            let action = match map {
                Map::Copy | Map::CopyIn => DataAction::CopyIn,
                Map::CopyOut | Map::Create | Map::Delete => DataAction::Create,
                Map::Present => DataAction::Require,
                Map::NoCreate => DataAction::Skip,
            };
            let operand = self.placed.operand(&item.base);
            let is_const = !operand.ty.is_pointer() && self.is_const(operand.owner());
            mappings.add(section, action, matches!(map, Map::Copy | Map::CopyOut) && !is_const);
        }
        // The region gets the host's values, and the host keeps them.
        for item in &directive.firstprivate {
            if let Shape::Array(section) = lowerer.shape(self.placed, item)? {
                mappings.add(Section { implicit: true, ..section }, DataAction::CopyIn, false);
            }
        }
        Ok(mappings)
    }

    /// Gives the host code that runs the region.
    fn compute(&self, kind: RegionKind, code: &'a Stmt, output: &mut Output) -> Lowered<String> {
        let (cx, pragma) = (self.cx, self.pragma());
        let mut lowerer = Lowerer::new(cx, Some(code), code.range.clone(), Some(kind));
        let mut mappings = self.mappings(&mut lowerer)?;
        let (mut body, mut privates) =
            lowerer.nested(|lowerer| match pragma.directive.looping {
                Some(_) => lowerer.directed_loop(self.placed).map(|()| Privates::default()),
                None => {
                    let privates = lowerer.privates(self.placed)?;
                    lowerer.stmt(code).map(|()| privates)
                }
            })?;
        privates.locals.append(&mut lowerer.owned);
        output.diagnostics.append(&mut lowerer.warnings);
        self.check_default_none(&lowerer, &body)?;
        self.map_implicitly(&mut lowerer, &mut mappings)?;

        let mut changed = BTreeSet::new();
        self.changed_for_the_host(Node::Stmt(self.stmt), &mut Vec::new(), &mut changed);
        let mut needs = Needs {
            host_members: lowerer.host_members.clone(),
            written_members: written_members(cx.file, Node::Stmt(code), &code.range),
            ..Needs::default()
        };
        let (mut words, mut outputs) = (words(&lowerer), Vec::new());
        for (capture, word) in lowerer.captures.iter().zip(&mut words) {
            let Some(id) = capture.root.filter(|_| capture.is_whole) else { continue };
            let (variable, var) = (&cx.file[id], capture.var);
            let is_changed =
                changed.contains(&id) && variable.ty.scalar().is_some() && !variable.is_const;
            let is_read = cx.liveness.after(self.stmt, id);
            word.is_output = is_changed && (is_read || variable.storage == Storage::External);
            outputs.extend(word.is_output.then_some(var));
            if matches!(variable.storage, Storage::File | Storage::External) {
                let (symbol, output_if_shared) =
                    (cx.variable_symbol(id), word.is_output && !is_read);
                needs.globals.push(Global {
                    symbol,
                    var,
                    getter: None,
                    array: None,
                    output_if_shared,
                });
            }
            // It may well be uninitialised, and the same launch should look the same each time.
            let is_local =
                variable.storage == Storage::Automatic && matches!(variable.ty, Type::Number(_));
            if is_local && !cx.liveness.before(self.stmt, id) {
                word.value = "0".into();
            }
        }
        for capture in lowerer.captures.iter().filter(|capture| capture.is_whole) {
            let Some(id) = capture.root else { continue };
            if let (Some(ty), Some(Place::Memory(local))) =
                (cx.file[id].ty.scalar(), lowerer.places.get(&id))
            {
                let (var, at) = (capture.var, &capture.first_use);
                body.insert(0, ir::Stmt::store(local.clone(), ir::Expr::Var(var, ty), at.clone()));
                if outputs.contains(&var) {
                    body.push(ir::Stmt::Assign(var, ir::Expr::load(ty, local.clone(), at.clone())));
                }
            }
        }

        let mut calls = false;
        ir::walk(&body, &mut |stmt| calls |= matches!(stmt, ir::Stmt::Call { .. }));
        let region =
            ir::Stmt::Region(Region { kind, at: pragma.at(cx.source), privates, body }.into());
        let (enter, exit) = mappings.into_statements(Counter::Structured, false);
        let key = self.add(
            pragma.directive.name,
            &lowerer,
            [enter, vec![region], exit].concat(),
            outputs,
            output,
        );
        output.module.construct_needs.insert(key, needs);
        Ok(host::call(key, &words, calls))
    }

    /// The variables that `node` may change outside the reach of a clause that makes them private.
    fn changed_for_the_host(
        &self,
        node: Node,
        private: &mut Vec<VariableId>,
        changed: &mut BTreeSet<VariableId>,
    ) {
        let outer = private.len();
        match node {
            Node::Stmt(Stmt { kind: StmtKind::Directive(placed), .. }) => {
                let directive = &self.cx.pragmas[placed.pragma].directive;
                let items = directive.private.iter().chain(&directive.firstprivate);
                private.extend(items.filter_map(|item| placed.operand(&item.base).variable()));
            }
            Node::Expr(expr) => changed
                .extend(expr.changed().and_then(Expr::variable).filter(|id| !private.contains(id))),
            Node::Stmt(_) => {}
        }
        node.children()
            .into_iter()
            .for_each(|child| self.changed_for_the_host(child, private, changed));
        private.truncate(outer);
    }

    /// Whether a clause of `placed` names the variable, or with `parts` a part of it.
    fn names(&self, placed: &Placed, id: VariableId, parts: bool) -> bool {
        self.cx.pragmas[placed.pragma].directive.items().any(|item| {
            let operand = placed.operand(&item.base);
            let is_it = |node| matches!(node, Node::Expr(expr) if expr.variable() == Some(id));
            if parts { Node::Expr(operand).any(&is_it) } else { operand.variable() == Some(id) }
        })
    }

    fn default(&self) -> Option<(Unlisted, ir::Span)> {
        self.enclosing.iter().chain([&self.placed]).rev().find_map(|placed| {
            let pragma = &self.cx.pragmas[placed.pragma];
            let (unlisted, text) = pragma.directive.default.as_ref()?;
            Some((*unlisted, pragma.span(self.cx.source, text)))
        })
    }

    fn check_default_none(&self, lowerer: &Lowerer, body: &[ir::Stmt]) -> Lowered {
        let Some((Unlisted::Refused, asked)) = self.default() else { return Ok(()) };
        let mut counters = Vec::new();
        ir::walk(body, &mut |stmt| {
            if let ir::Stmt::For(counted) = stmt {
                counters.extend(counted.body.first().map_or(&[][..], ir::Stmt::assigned));
            }
        });
        for capture in lowerer.captures.iter().filter(|capture| !counters.contains(&capture.var)) {
            let Some(id) = capture.root else { continue };
            let variable = &self.cx.file[id];
            let inside = |node| matches!(node, Node::Stmt(Stmt { kind: StmtKind::Directive(it), .. }) if self.names(it, id, true));
            let mut declared = self.enclosing.iter().chain(&self.cx.declares);
            if Node::Stmt(self.stmt).any(&inside)
                || declared.any(|placed| self.names(placed, id, true))
            {
                continue;
            }
            let name = &variable.name;
            let hint = match variable.ty {
                Type::Number(_) => format!(
                    "add `firstprivate({name})`, or `copy({name})` if the region changes it"
                ),
                Type::Pointer(_) => format!(
                    "add `copy({name}[0:length])`, or `present({name})` if it is on the device"
                ),
                _ => format!("add `copy({name})`, or `present({name})` if it is on the device"),
            };
            return Err(Diagnostic::error(format!("`{name}` has no data clause"))
                .at(&capture.first_use, "used on the device here")
                .at(&asked, "`default(none)` asks for one")
                .help(hint));
        }
        Ok(())
    }

    /// Arrays of known size that no clause names are copied. Pointers are left to the runtime.
    fn map_implicitly(&self, lowerer: &mut Lowerer<'a>, mappings: &mut Mappings) -> Lowered {
        let is_present = matches!(self.default(), Some((Unlisted::Present, _)));
        let mut unnamed = Vec::new();
        for capture in &lowerer.captures {
            let (Some(ty), Some(id)) = (&capture.pointee, capture.root) else { continue };
            let is_mapped = |placed: &&Placed| {
                let is_certain = self.cx.pragmas[placed.pragma].directive.condition.is_none();
                is_certain && capture.is_whole && self.names(placed, id, false)
            };
            let name = lowerer.frame.name(capture.var).to_string();
            let is_listed = mappings.enters.iter().any(|(_, section)| section.name == name);
            let is_sized = !matches!(ty, Type::Array(_, Extent::Unknown));
            if is_sized && !is_listed && !self.enclosing.iter().any(is_mapped) {
                unnamed.push((name, capture.first_use.clone(), capture.var, ty.clone(), id));
            }
        }
        // A struct goes before the arrays inside it.
        unnamed.sort_by_key(|(.., ty, _)| ty.is_array());
        for (name, at, var, ty, id) in unnamed {
            let section =
                lowerer.whole(&name, at, lowerer.frame.read(var), &ty, &self.stmt.range)?;
            let action = if is_present { DataAction::Require } else { DataAction::CopyIn };
            mappings.add(
                Section { implicit: true, ..section },
                action,
                !is_present && !self.is_const(Some(id)),
            );
        }
        Ok(())
    }

    fn add(
        &self,
        directive: &str,
        lowerer: &Lowerer,
        body: Vec<ir::Stmt>,
        outputs: Vec<VarId>,
        output: &mut Output,
    ) -> u64 {
        let key = output.next_key(self.cx);
        output.module.unit.constructs.push(Construct {
            key,
            at: self.pragma().at(self.cx.source),
            directive: directive.into(),
            function: self.function.into(),
            frame: lowerer.frame.clone(),
            inputs: lowerer.captures.iter().map(|capture| capture.var).collect(),
            outputs,
            body,
        });
        key
    }
}

pub fn words(lowerer: &Lowerer) -> Vec<Word> {
    let word = |capture: &crate::lower::Capture| Word {
        ty: lowerer.frame.ty(capture.var),
        name: capture.code.clone(),
        value: capture.code.clone(),
        is_output: false,
    };
    lowerer.captures.iter().map(word).collect()
}
