//! Turns each directive of the host code into constructs, and the host's calls of them.

mod compute;
mod declared;
mod mappings;
mod scalars;
mod swaps;

use halocline_directives::Kind;
use halocline_ir::{self as ir, Construct, Counter, HostOp, RegionKind, VarId};

pub use declared::declare_targets;

use crate::ast::*;
use crate::host::{self, Replacement, Word};
use crate::lower::{Capture, Lowered, Lowerer};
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

fn region_name(pragma: &Pragma) -> String {
    format!("__hc_region{}", pragma.line)
}

impl<'a> Site<'a> {
    fn pragma(&self) -> &'a Pragma {
        &self.cx.pragmas[self.placed.pragma]
    }

    pub fn lower(&self, output: &mut Output) -> Lowered {
        let (pragma, source) = (self.pragma(), self.cx.source);
        let directive = &pragma.directive;
        let mut lowerer = Lowerer::new(self.cx, None, 0..0, Some(RegionKind::Serial));
        let (mut after, mut region) = ("", None);
        let block = match (directive.kind, &self.placed.body) {
            (Kind::Compute(kind), Some(body)) => {
                after = "else";
                self.compute(kind, body, output)?
            }
            (Kind::Data | Kind::Declare, _) if !pragma.at_file_scope => {
                let (enter, exit) =
                    self.mappings(&mut lowerer)?.into_statements(Counter::Structured, false);
                let exit = [exit, self.rename_swapped(&mut lowerer)].concat();
                let enter = self.add(&directive.name, &lowerer, enter, Vec::new(), output);
                let exit = self.add(
                    &format!("end {}", directive.name),
                    &lowerer,
                    exit,
                    Vec::new(),
                    output,
                );
                region = Some((region_name(self.pragma()), lowerer.captures.len() + 1));
                host::scoped(&region_name(self.pragma()), enter, exit, &words(&lowerer))
            }
            _ if let Some(queue) = &directive.default_queue => {
                format!("{{__hc_acc_set_queue({});}}", pragma.text(queue))
            }
            _ => {
                let body = self.standalone(&mut lowerer)?;
                let key = self.add(&directive.name, &lowerer, body, Vec::new(), output);
                host::call(key, &words(&lowerer), false)
            }
        };
        let (before, blocks) =
            (format!("if({})", self.condition()), vec![(self.placed.instance.clone(), block)]);
        let probe = pragma.probe(source);
        if output.edits.has_instance(&probe, &self.placed.instance) {
            let error = ir::Diagnostic::unsupported(
                "two instances of this template that differ only in a lambda's surroundings",
            );
            return Err(error
                .at(&pragma.at(source), "")
                .help("give the template a parameter that differs too, such as the element type"));
        }
        if !output.edits.directive(probe.clone(), Replacement { before, after, blocks, region }) {
            return Ok(());
        }
        if pragma.at_file_scope {
            output.edits.run_at_start(&pragma.function_name());
        }
        if let (Kind::Data, Some(body)) = (directive.kind, &self.placed.body) {
            output.edits.enclose(probe.start..source.statement_end(body.range.end));
            self.show_device_addresses(body, output);
        }
        Ok(())
    }

    /// What goes before the copies to the host of an `async` directive.
    fn asynchrony(&self, lowerer: &mut Lowerer) -> Vec<ir::Stmt> {
        let Some(text) = &self.pragma().directive.queue else { return Vec::new() };
        let code = if text.is_empty() { "__hc_acc_queue()" } else { self.pragma().text(text) };
        let var = lowerer.capture("", format!("(long)({code})"), ir::Ty::I64, &self.stmt.range).var;
        vec![ir::Stmt::host(HostOp::Async { queue: lowerer.frame.read(var) })]
    }

    /// A C expression for whether the directive takes effect.
    fn condition(&self) -> String {
        let pragma = self.pragma();
        let directive = &pragma.directive;
        // The device's work is in order, but the host's own tasks may still be under way.
        let waits = directive.dependences.iter().map(|text| {
            let list = pragma.text(text).replace('\\', "\\\\").replace('"', "\\\"");
            format!("({{_Pragma(\"omp taskwait depend({list})\");1;}})")
        });
        let mut tests = Vec::from_iter(waits.chain(["1".to_string()]));
        tests.extend(directive.condition.iter().map(|text| format!("({})", pragma.text(text))));
        tests.extend(
            directive.device.iter().map(|text| format!("__hc_offloads({})", pragma.text(text))),
        );
        tests.extend(directive.on_host.iter().map(|text| match text.is_empty() {
            true => "0".into(),
            false => format!("!({})", pragma.text(text)),
        }));
        tests.join("&&")
    }

    /// Rewrites the host's uses of what `use_device` names. Directives need no such help.
    fn show_device_addresses(&self, body: &Stmt, output: &mut Output) {
        let (pragma, source) = (self.pragma(), self.cx.source);
        let squeezed = |code: &str| code.replace("this->", "").replace([' ', '\t'], "");
        for item in &pragma.directive.use_device {
            let (operand, name) = (self.placed.operand(&item.base), pragma.text(&item.base));
            let address = match operand.ty {
                Type::Number(_) => continue,
                Type::Pointer(_) => name.to_string(),
                _ => format!("&({name})"),
            };
            // A directive around this one may name the same array, as when both dialects are written.
            let around = self.enclosing.iter().map(|placed| &self.cx.pragmas[placed.pragma]);
            let shows_it = |it: &&Pragma| {
                it.directive.use_device.iter().any(|other| it.text(&other.base) == name)
            };
            let tests = around.filter(shows_it).chain([pragma]).map(|it| region_name(it) + "->__u");
            let is_shown = Vec::from_iter(tests).join("||");
            let chosen =
                format!("({is_shown}?(__typeof__({address}))__hc_device({address}):({address}))");
            let shown = if operand.ty.is_pointer() { chosen } else { format!("(*{chosen})") };
            let mut pending = vec![Node::Stmt(body)];
            while let Some(node) = pending.pop() {
                match node {
                    Node::Stmt(Stmt { kind: StmtKind::Directive(inner), .. }) => {
                        let is_host_code = !matches!(self.cx.kind(inner), Kind::Compute(_));
                        pending
                            .extend(inner.body.as_deref().filter(|_| is_host_code).map(Node::Stmt));
                    }
                    Node::Expr(expr)
                        if expr.ty == operand.ty
                            && expr.variable() == operand.variable()
                            && squeezed(&source.code(&expr.range)).trim_matches(['(', ')'])
                                == squeezed(name) =>
                    {
                        output.edits.show(&expr.range, shown.clone());
                    }
                    _ => pending.extend(node.children()),
                }
            }
        }
    }

    fn standalone(&self, lowerer: &mut Lowerer<'a>) -> Lowered<Vec<ir::Stmt>> {
        let directive = &self.pragma().directive;
        let mappings = self.mappings(lowerer)?;
        let counter = directive.counter();
        let (enter, exit) = mappings.into_statements(counter, directive.finalize);
        Ok(match directive.kind {
            Kind::Declare | Kind::EnterData => enter,
            Kind::ExitData => [self.asynchrony(lowerer), exit].concat(),
            Kind::Update if enter.is_empty() => [self.asynchrony(lowerer), exit].concat(),
            Kind::Update => [exit, enter].concat(),
            _ => vec![ir::Stmt::host(HostOp::Wait)],
        })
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
            cells: lowerer.captures.iter().filter_map(|it| it.cell).collect(),
            body,
        });
        key
    }
}

pub fn words(lowerer: &Lowerer) -> Vec<Word> {
    let word = |capture: &Capture| Word {
        ty: lowerer.frame.ty(capture.var),
        name: capture.code.clone(),
        value: capture.code.clone(),
        is_output: false,
    };
    lowerer.captures.iter().map(word).collect()
}
