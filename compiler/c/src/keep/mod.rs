//! Keeps arrays on the device for the whole of a host loop that has no data region.
//!
//! Before: `loop { copy in a; kernel; copy out a; if (…) save(a); }`
//! After:  `keep { loop { hold a; copy in a; kernel; copy out a; if (…) pause { save(a); } } }`
//!
//! *Holding* enters a data region for an array the first time that a construct in the loop maps it,
//! so the construct's own copies do nothing. Since that happens at run time, sections may differ,
//! pointers may swap, and the constructs may be in other functions and files. For a pointer
//! with no section, the runtime holds the whole allocation.
//!
//! The host never sees a stale array, because all its code that runs meanwhile is *guarded*: it
//! announces each cell that it uses, which releases the array that the cell is in, and it pauses,
//! releasing everything, round whatever it cannot see into. The end of the loop, however it comes,
//! releases the rest. The other half is `keep.c`, in the support code of every program.

mod copies;
mod cxx;
mod expressions;
mod functions;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use halocline_bundle::KeepingLoop;
use halocline_directives::{Kind, Map};
use halocline_ir::Span;

pub use copies::Copies;
use functions::{Functions, is_access};

use crate::ast::*;
use crate::effects::reachable;
use crate::source::tokens;
use crate::{Context, Output};

/// An inner loop with no more iterations announces its cells one by one, and need not pause.
const SHORT_LOOP: i128 = 64;

/// The modes of `__hc_keep`.
const PAUSE: &str = "0";
const KEEP: &str = "1";
const AS_BEFORE: &str = "2";

pub fn keep_data(cx: &Context, output: &mut Output) {
    let copies = std::mem::take(&mut output.copies);
    let functions = Functions::new(cx, copies.values().any(|it| it.names().next().is_some()));
    for (id, definition) in cx.file.definitions() {
        let (function, is_guarded) = (&cx.file[id], functions.guarded.contains(&id));
        if !function.is_private && (is_guarded || functions.is_self_contained(id)) {
            output.edits.append(&format!("__attribute__((weak))char {};\n", marker(function)));
        }
        if !functions.can_guard(id, definition) {
            continue;
        }
        let (exposed, body) = (exposed(definition), &definition.body);
        let mut guard = Guard {
            cx,
            functions: &functions,
            copies: &copies,
            output,
            function,
            scope: &definition.range,
            exposed,
            is_guarded,
            keeping: None,
        };
        for param in definition.params.iter().filter(|_| is_guarded) {
            guard.forget_at_exit(*param, body.range.start + 1);
        }
        guard.stmt(body);
    }
}

/// A symbol that exists only if this function may be called while arrays are held.
fn marker(function: &Function) -> String {
    format!("__hc_guarded_{}", function.symbol.rsplit('.').next().unwrap_or_default())
}

/// The automatic arrays and structs that a device may get to see.
fn exposed(definition: &Definition) -> BTreeSet<VariableId> {
    let mut exposed = BTreeSet::new();
    Node::Stmt(&definition.body).walk(&mut |node| {
        match node {
            Node::Expr(Expr {
                kind: ExprKind::Decay(place) | ExprKind::AddressOf(place), ..
            }) => exposed.extend(place.owner()),
            Node::Stmt(Stmt { kind: StmtKind::Directive(_), .. }) => {
                node.each_expr(|expr| exposed.extend(expr.variable()))
            }
            _ => {}
        }
        true
    });
    exposed
}

struct Guard<'a, 'o> {
    cx: &'a Context<'a>,
    functions: &'a Functions<'a>,
    copies: &'a HashMap<StmtId, Copies>,
    output: &'o mut Output,
    function: &'a Function,
    /// The function's text.
    scope: &'a Range<usize>,
    exposed: BTreeSet<VariableId>,
    /// Arrays may be held when the code being visited runs.
    is_guarded: bool,
    keeping: Option<KeepingLoop>,
}

impl<'a> Guard<'a, '_> {
    fn stmt(&mut self, stmt: &'a Stmt) {
        match &stmt.kind {
            _ if self.functions.declares_constant(stmt) => {}
            _ if self.is_guarded && self.functions.hides(stmt) => self.pause(stmt),
            StmtKind::Loop(_)
                if self.keeping.is_none()
                    && self.should_keep(stmt)
                    && !self.functions.hides(stmt) =>
            {
                self.keep(stmt)
            }
            StmtKind::Loop(repeated) if self.is_guarded && self.is_bulk(stmt, repeated) => {
                self.pause(stmt)
            }
            StmtKind::Directive(placed) => self.directive(stmt, placed),
            StmtKind::Declare { variable: Some(id), .. } if self.is_guarded => {
                self.children(Node::Stmt(stmt));
                let mut depth = 0;
                let mut rest = tokens(&self.cx.source.text[stmt.range.end..]);
                let semicolon = rest.find(|(_, token)| {
                    depth += i32::from(matches!(*token, b"{" | b"("))
                        - i32::from(matches!(*token, b"}" | b")"));
                    depth <= 0 && *token == b";"
                });
                semicolon
                    .into_iter()
                    .for_each(|(at, _)| self.forget_at_exit(*id, stmt.range.end + at + 1));
            }
            _ => self.children(Node::Stmt(stmt)),
        }
    }

    fn children(&mut self, node: Node<'a>) {
        for child in node.children() {
            match child {
                Node::Stmt(stmt) => self.stmt(stmt),
                Node::Expr(expr) if self.is_guarded => self.expr(expr),
                Node::Expr(_) => {}
            }
        }
    }

    /// The arrays that `stmt` copies, itself or in the functions of this file that it calls.
    fn copied(&self, stmt: &'a Stmt) -> BTreeSet<String> {
        let callees = &reachable(self.cx.file, [Node::Stmt(stmt)]) & &self.functions.guarded;
        let bodies =
            callees.into_iter().filter_map(|id| Some(&self.cx.file[id].definition.as_ref()?.body));
        let mut names = BTreeSet::new();
        for code in bodies.chain([stmt]) {
            Node::Stmt(code).walk(&mut |node| {
                if let Node::Stmt(stmt) = node {
                    let arrays = self.copies.get(&stmt.id).into_iter().flat_map(Copies::names);
                    names.extend(arrays.cloned());
                }
                true
            });
        }
        names
    }

    fn is_foreign(&self, call: &Expr) -> bool {
        call.callee().map(|id| &self.cx.file[id]).is_some_and(|it| {
            it.definition.is_none() && !it.is_system && !it.is_private && !it.is_inline
        })
    }

    /// A call into another file may copy arrays too. One in the middle of an expression, as in
    /// `a[i] = f(i)`, is rather the host's own arithmetic, which guards would slow down.
    fn should_keep(&self, stmt: &'a Stmt) -> bool {
        let is_step = |node| match node {
            Node::Stmt(Stmt {
                kind: StmtKind::Expr(Expr { kind: ExprKind::Assign(target, call), .. }),
                ..
            }) => self.is_foreign(call) && target.variable().is_some(),
            Node::Stmt(Stmt { kind: StmtKind::Expr(call), .. }) => self.is_foreign(call),
            Node::Stmt(Stmt { kind: StmtKind::Declare { init: Some(init), .. }, .. }) => {
                init.iter().any(|(_, value)| self.is_foreign(value))
            }
            _ => false,
        };
        Node::Stmt(stmt).any(&is_step) || !self.copied(stmt).is_empty()
    }

    /// Whether a loop is the host's own work on arrays, which is too much to announce cell by cell.
    fn is_bulk(&self, stmt: &'a Stmt, repeated: &Loop) -> bool {
        let bound = match repeated.cond.as_ref().map(|it| &it.kind) {
            Some(ExprKind::Compare(_, _, bound)) => bound.constant().filter(|it| it.ty().is_int()),
            _ => None,
        };
        let code = Node::Stmt(stmt);
        !bound.is_some_and(|it| (1..=SHORT_LOOP).contains(&it.as_i128()))
            && code.any_expr(|it| self.needs_notice(it))
            && !code.any_stmt(|it| self.cx.is_host_directive(it))
            && !self.should_keep(stmt)
    }

    fn needs_notice(&self, expr: &Expr) -> bool {
        let is_hidden = |id: VariableId| {
            self.cx.file[id].storage == Storage::Automatic
                && self.cx.file.is_owned(id, self.scope)
                && !self.exposed.contains(&id)
        };
        is_access(self.cx.file, expr)
            && !self.functions.is_inert(&expr.ty)
            && !expr.owner().is_some_and(is_hidden)
    }

    fn keep(&mut self, stmt: &'a Stmt) {
        let at = self.cx.source.span(&(stmt.range.start..stmt.range.start));
        let (function, arrays) = (self.function.name.clone(), self.copied(stmt));
        self.keeping = Some(KeepingLoop { at, function, arrays, releases: Vec::new() });
        let outer = std::mem::replace(&mut self.is_guarded, true);
        self.enclose(stmt, &mode(KEEP), |this| this.children(Node::Stmt(stmt)));
        self.is_guarded = outer;
        self.output
            .module
            .keeping_loops
            .extend(self.keeping.take().filter(|it| !it.arrays.is_empty()));
    }

    /// A loop inside the paused statement may keep arrays anew.
    fn pause(&mut self, stmt: &'a Stmt) {
        self.note_release(&stmt.range);
        let outer = (std::mem::replace(&mut self.is_guarded, false), self.keeping.take());
        self.enclose(stmt, &mode(PAUSE), |this| this.stmt(stmt));
        (self.is_guarded, self.keeping) = outer;
    }

    fn note_release(&mut self, range: &Range<usize>) {
        let at = Span { column: 0, length: 0, ..self.cx.source.span(range) };
        self.keeping.iter_mut().for_each(|keeping| keeping.releases.push(at.clone()));
    }

    /// Puts `{ first STATEMENT }` in a statement's place.
    fn enclose(&mut self, stmt: &Stmt, first: &str, inside: impl FnOnce(&mut Self)) {
        self.output.edits.insert(stmt.range.start, &format!("{{{first}"));
        inside(self);
        let end = match &stmt.kind {
            StmtKind::Directive(Placed { body: None, .. }) => stmt.range.end,
            _ => self.cx.source.statement_end(stmt.range.end),
        };
        self.output.edits.insert(end, "}");
    }

    fn directive(&mut self, stmt: &'a Stmt, placed: &'a Placed) {
        let directive = &self.cx.pragmas[placed.pragma].directive;
        match directive.kind {
            Kind::Compute(_) if !self.is_guarded => {}
            Kind::Compute(_) => {
                let is_cell = |node| match node {
                    Node::Expr(call @ Expr { kind: ExprKind::Call(..), .. }) => {
                        !self.functions.is_quiet_call(call)
                    }
                    Node::Expr(Expr { kind: ExprKind::Deref(_), ty: Type::Number(_), .. }) => true,
                    _ => false,
                };
                let reads_cells =
                    placed.operands.values().any(|operand| Node::Expr(operand).any(&is_cell));
                let needs_fresh = !directive.updates.is_empty() || !directive.zeroed.is_empty();
                if reads_cells
                    || needs_fresh
                    || self.discards_writes(placed)
                    || directive.is_conditional()
                {
                    return self.pause(stmt);
                }
                let Some(copies) = self.copies.get(&stmt.id) else { return };
                let mut first = String::new();
                if copies.is_unbounded {
                    first +=
                        &format!("__hc_release_parts({});", u8::from(copies.pointers.is_empty()));
                }
                for array in copies.arrays.iter().filter(|it| it.is_whole || !copies.is_unbounded) {
                    first += &array.hold(self.cx, &self.function.name, self.output);
                }
                if !copies.pointers.is_empty() {
                    first += "__hc_keep_blocks();";
                }
                self.enclose(stmt, &first, |_| ());
            }
            // These move data or count references, so they have to see things as the user left them.
            Kind::Data | Kind::EnterData | Kind::ExitData | Kind::Update if self.is_guarded => {
                self.pause(stmt)
            }
            // Its text is rewritten already.
            _ if !directive.use_device.is_empty() => {}
            _ => placed.body.iter().for_each(|body| self.stmt(body)),
        }
    }

    /// Whether a region writes an array that it only copies in, in a file that manages its data itself.
    fn discards_writes(&self, placed: &Placed) -> bool {
        let maps = &self.cx.pragmas[placed.pragma].directive.maps;
        let is_discarded = |id| {
            let mut own = maps
                .iter()
                .filter(|(_, item)| placed.operand(&item.base).variable() == Some(id))
                .peekable();
            own.peek().is_some() && own.all(|(map, _)| *map == Map::CopyIn)
        };
        let discards = |node| match node {
            Node::Expr(expr)
                if let Some(target @ Expr { kind: ExprKind::Deref(pointer), .. }) =
                    expr.changed() =>
            {
                !matches!(expr.kind, ExprKind::AddressOf(_))
                    && target
                        .owner()
                        .or(pointer.without_offsets().variable())
                        .is_some_and(is_discarded)
            }
            _ => false,
        };
        !self.cx.data_directives.is_empty()
            && placed.body.iter().any(|body| Node::Stmt(body).any(&discards))
    }

    /// Nothing may be copied back into a variable after its life has ended.
    fn forget_at_exit(&mut self, id: VariableId, at: usize) {
        let Variable { name, ty, storage, is_reference, .. } = &self.cx.file[id];
        let is_own =
            *storage == Storage::Automatic && !is_reference && !self.functions.is_inert(ty);
        if is_own && ty.scalar().is_none() && self.exposed.contains(&id) {
            let guard =
                format!("unsigned long __hc_v{}[]__attribute__((cleanup(__hc_forget)))", id.0);
            self.output
                .edits
                .insert(at, &format!("{guard}={{(unsigned long)&{name},sizeof {name}}};"));
        }
    }
}

/// A declaration that sets a mode until its block is left.
fn mode(mode: &str) -> String {
    format!("int __hc_mode __attribute__((cleanup(__hc_restore)))=__hc_keep({mode});")
}
