//! Turns each directive of the host code into constructs, and the host's calls of them.

mod compute;
mod mappings;

use halocline_directives::Kind;
use halocline_ir::{self as ir, Construct, Counter, HostOp, RegionKind, VarId};

use crate::ast::*;
use crate::host::{self, Word};
use crate::lower::{Capture, Lowered, Lowerer, Shape};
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
    let word = |capture: &Capture| Word {
        ty: lowerer.frame.ty(capture.var),
        name: capture.code.clone(),
        value: capture.code.clone(),
        is_output: false,
    };
    lowerer.captures.iter().map(word).collect()
}
