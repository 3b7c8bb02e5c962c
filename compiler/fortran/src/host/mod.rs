//! The host program's text: the logical lines, with calls in the place of the directives.
//!
//! A marker before each line keeps gfortran's messages and debug information at the user's lines.

pub mod repairs;
pub mod unveil;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::ops::Range;

pub use words::{Word, begin, end, fetch, guarded, number, run};

use crate::ast::*;
use crate::library::RUNTIME;
use crate::program::Program;
use crate::source::{Sentinel, quoted_name};

/// Variables that the host code of a region names, although the user's code there could not.
#[derive(Default)]
pub struct Imports {
    /// Each module, with the names that it gives.
    used: BTreeSet<(String, String)>,
    /// Modules of Halocline's making, with their declarations.
    defined: BTreeMap<String, Vec<String>>,
}

impl Imports {
    fn alias(module: &str, name: &str) -> String {
        format!("hc_{:016x}", crate::digest([module, name]))
    }

    /// Gives the name that it gets.
    pub fn add(&mut self, module: String, name: &str) -> String {
        let alias = Imports::alias(&module, name);
        self.used.insert((module, name.into()));
        alias
    }

    /// Gives the module's name.
    pub fn define(&mut self, declarations: Vec<String>) -> String {
        let name =
            format!("hc_common_{:016x}", crate::digest(declarations.iter().map(|it| &it[..])));
        self.defined.insert(name.clone(), declarations);
        name
    }
}

/// New text for a place. It may hold several statements, one on each line.
struct Change {
    at: At,
    /// Among insertions at one place, the lesser comes first.
    order: (i64, i64),
    text: String,
}

#[derive(Default)]
pub struct Edits {
    changes: Vec<Change>,
    /// By the unit whose code needs them. Each such unit also gets the runtime's module.
    imports: BTreeMap<ScopeId, Imports>,
    /// The actions of one-line `if`s that have become blocks.
    opened: BTreeSet<(LineId, usize)>,
    has_new_procedure: bool,
}

impl Edits {
    pub fn replace(&mut self, at: At, text: impl Into<String>) {
        self.changes.push(Change { at, order: (i64::MAX, 0), text: text.into() });
    }

    /// Of two insertions before one statement, the earlier is the outer.
    pub fn before(&mut self, stmt: &Stmt, program: &Program, code: &str) {
        self.open(stmt, program);
        self.before_text(stmt.at, code);
    }

    pub fn before_text(&mut self, at: At, code: &str) {
        let order = (1, self.changes.len() as i64);
        self.changes.push(Change {
            at: At { end: at.start, ..at },
            order,
            text: format!("{code}\n"),
        });
    }

    /// Of two insertions after one statement, the earlier is the outer.
    pub fn after(&mut self, stmt: &Stmt, program: &Program, code: &str) {
        self.open(stmt, program);
        self.after_line(program, stmt.at.line, stmt.last, code);
    }

    /// After the line `last`, and after whatever closes a construct that starts later than `first`.
    pub fn after_line(&mut self, program: &Program, first: LineId, last: LineId, code: &str) {
        let end = program.lines[last].text.len();
        let order = (-(first as i64) - 1, -(self.changes.len() as i64));
        self.changes.push(Change {
            at: At { line: last, start: end, end },
            order,
            text: format!("\n{code}"),
        });
    }

    pub fn around(&mut self, stmt: &Stmt, program: &Program, before: &str, after: &str) {
        self.before(stmt, program, before);
        self.after(stmt, program, after);
    }

    /// Leaves no text of these lines. Labels stay, since jumps may name them.
    pub fn erase(&mut self, program: &Program, lines: Range<LineId>) {
        // A loop that starts before them may end at their last label.
        let closes_outer = |it: &Change| (-(lines.start as i64)..0).contains(&it.order.0);
        self.changes.retain(|it| !lines.contains(&it.at.line) || closes_outer(it));
        lines.for_each(|line| self.replace(program.whole_line(line), ""));
    }

    fn open(&mut self, stmt: &Stmt, program: &Program) {
        if stmt.is_action && self.opened.insert((stmt.at.line, stmt.at.start)) {
            self.before_text(stmt.at, " then");
            self.after_line(program, stmt.at.line, stmt.last, "end if");
        }
    }

    pub fn import(&mut self, unit: ScopeId, new: Imports) {
        let imports = self.imports.entry(unit).or_default();
        imports.used.extend(new.used);
        imports.defined.extend(new.defined);
    }

    /// The unit's new code is a procedure with a `use` statement of its own.
    pub fn use_in_new_procedure(&mut self, unit: ScopeId) {
        self.has_new_procedure |= self.imports.remove(&unit).is_some();
    }

    /// The modules that the new code uses.
    pub fn modules(&self) -> BTreeSet<String> {
        let used = |it: &Imports| {
            it.used.iter().map(|it| it.0.clone()).chain([RUNTIME.into()]).collect::<Vec<_>>()
        };
        self.imports
            .values()
            .flat_map(used)
            .chain(self.has_new_procedure.then(|| RUNTIME.into()))
            .collect()
    }

    pub fn repair(&mut self, program: &Program, lines: &Range<LineId>) {
        for repair in &program.repairs {
            match *repair {
                Repair::Erase(at) if lines.contains(&at.line) && at.start < at.end => {
                    self.replace(at, " ")
                }
                Repair::EndDo { first, last } if lines.contains(&last) => {
                    self.after_line(program, first, last, "end do")
                }
                _ => {}
            }
        }
    }

    fn uses(&self, program: &Program) -> Vec<Change> {
        let change = |(&unit, imports): (&ScopeId, &Imports)| {
            let mut text = format!("\nuse {RUNTIME}\n");
            for (module, name) in &imports.used {
                let _ = writeln!(
                    text,
                    "use {module}, only: {} => {name}",
                    Imports::alias(module, name)
                );
            }
            // A main program needs no first statement.
            let Scope { at, name, .. } = &program.scopes[unit];
            let place = if name.is_empty() { 0 } else { program.lines[at.line].text.len() };
            Change {
                at: At { line: at.line, start: place, end: place },
                order: (i64::MIN, 0),
                text,
            }
        };
        self.imports.iter().map(change).collect()
    }

    pub fn apply(&self, program: &Program, lines: Range<LineId>, is_fixed: bool) -> String {
        let mut result = String::new();
        let defined: BTreeMap<_, _> = self.imports.values().flat_map(|it| &it.defined).collect();
        for (name, declarations) in defined {
            let _ = writeln!(
                result,
                "      module {name}\n      {}\n      end module",
                declarations.join("\n      ")
            );
        }
        let uses = self.uses(program);
        let mut changes: Vec<&Change> = self.changes.iter().chain(&uses).collect();
        changes.sort_by_key(|it| (it.at.line, it.at.start, it.order));
        let mut changes = changes.into_iter().peekable();
        for id in lines {
            let line = &program.lines[id];
            let is_code = line.sentinel.is_none_or(|it| it == Sentinel::Gcc);
            let kept = |range: Range<usize>| if is_code { &line.text[range] } else { "" };
            let (mut text, mut done) = (String::new(), 0);
            while let Some(change) = changes.next_if(|it| it.at.line == id) {
                text += kept(done..change.at.start.max(done));
                text += &change.text;
                done = done.max(change.at.end);
            }
            text += kept(done..line.text.len());
            let mut statements: Vec<&str> =
                text.split('\n').filter(|it| !it.trim().is_empty()).collect();
            statements.extend(
                (statements.is_empty() && line.label.is_some() && !text.is_empty())
                    .then_some("continue"),
            );
            let file = quoted_name(&line.file);
            for (index, statement) in statements.into_iter().enumerate() {
                let lead = match (line.sentinel, line.label.filter(|_| index == 0)) {
                    (Some(Sentinel::Gcc), _) => "!GCC$".into(),
                    (_, label) => label.map_or(String::new(), |label| label.to_string()),
                };
                let width = if is_fixed { 5 } else { 0 };
                let _ = writeln!(result, "# {} {file}\n{lead:width$} {statement}", line.number());
            }
        }
        result
    }
}
