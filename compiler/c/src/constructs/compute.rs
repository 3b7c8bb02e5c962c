//! `parallel`, `kernels` and `serial`: the region, and the scalars that go in and come out.

use std::collections::BTreeSet;

use halocline_bundle::{Global, Needs};
use halocline_ir::{self as ir, Counter, Privates, Region, RegionKind};

use super::{Site, words};
use crate::ast::*;
use crate::effects::written_members;
use crate::keep::Copies;
use crate::lower::{Lowered, Lowerer, Place};
use crate::{Output, host};

impl<'a> Site<'a> {
    /// Gives the host code that runs the region.
    pub(super) fn compute(
        &self,
        kind: RegionKind,
        code: &'a Stmt,
        output: &mut Output,
    ) -> Lowered<String> {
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

        output.copies.insert(self.stmt.id, Copies::of(&lowerer, &mappings.enters, &mappings.whole));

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
}
