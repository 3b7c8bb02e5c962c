//! Finds the directives, and puts a *probe* in the place of each.
//!
//! Before: `#pragma acc parallel loop copy(a[0:n])`
//! After:  `if((void)(a),(void)(0),(void)(n),0);else`
//!
//! Clang then resolves and types each clause's expressions, and the statement that the directive
//! applies to becomes the `else` branch.

use std::collections::HashMap;
use std::ops::Range;

use halocline_directives::{Directive, Kind, Text, parse_openacc};
use halocline_ir::{Diagnostic, Span};

use crate::source::{Source, tokens};

pub struct Pragma {
    pub directive: Directive,
    /// The line of the preprocessed text.
    pub line: usize,
    /// What that line held, and where the directive's own text starts in it.
    written: String,
    skipped: usize,
    /// Set for a `declare` outside any function, whose probe is a function of its own.
    pub at_file_scope: bool,
}

impl Pragma {
    pub fn text(&self, text: &Text) -> &str {
        &self.written[self.skipped..][text.clone()]
    }

    pub fn span(&self, source: &Source, text: &Text) -> Span {
        let range = self.skipped + text.start..self.skipped + text.end;
        source.span_in(self.line, self.written.as_bytes(), range)
    }

    pub fn at(&self, source: &Source) -> Span {
        self.span(source, &self.directive.name_at)
    }

    /// Where the `if … else` is in the source's text.
    pub fn probe(&self, source: &Source) -> Range<usize> {
        let line = source.line_range(self.line);
        match self.at_file_scope {
            true => line.start + self.function_head().len()..line.end - 1,
            false => line,
        }
    }

    pub fn function_name(&self) -> String {
        format!("__hc_declare_{}", self.line)
    }

    fn function_head(&self) -> String {
        format!("static void {}(void){{", self.function_name())
    }

    fn probe_line(&self) -> String {
        let operands = self.directive.expressions();
        let operands: String =
            operands.iter().map(|text| format!("(void)({}),", self.text(text))).collect();
        let end = if self.directive.kind.has_body() { "" } else { ";" };
        let probe = format!("if({operands}0);else{end}");
        if self.at_file_scope { format!("{}{probe}}}", self.function_head()) } else { probe }
    }
}

/// A directive that does not parse leaves an empty line, so that clang can still check the rest.
pub fn replace_pragmas(source: &mut Source, diagnostics: &mut Vec<Diagnostic>) -> Vec<Pragma> {
    let mut pragmas = Vec::new();
    let mut replacements = HashMap::new();
    let mut braces = 0;
    for line in 0..source.line_count() {
        let bytes = &source.text[source.line_range(line)];
        let mut words = tokens(bytes);
        if !bytes.trim_ascii_start().starts_with(b"#") {
            braces += words
                .map(|(_, word)| i64::from(word == b"{") - i64::from(word == b"}"))
                .sum::<i64>();
            continue;
        }
        let (Some((_, b"pragma")), Some((start, dialect))) = (words.nth(1), words.next()) else {
            continue;
        };
        let written = String::from_utf8_lossy(bytes).into_owned();
        let skipped = start + dialect.len();
        let span = |range| source.span_in(line, written.as_bytes(), range);
        let locate = |text: Text| span(skipped + text.start..skipped + text.end);
        let mut replacement = String::new();
        match dialect {
            b"acc" => match parse_openacc(&written[skipped..], &locate) {
                Err(errors) => diagnostics.extend(errors),
                Ok(directive) if directive.kind == Kind::Hint => {}
                Ok(directive) if braces == 0 && directive.kind != Kind::Declare => {
                    let message = format!("`{}` must stand inside a function", directive.name);
                    diagnostics.push(Diagnostic::error(message).at(&locate(directive.name_at), ""));
                }
                Ok(directive) => {
                    let pragma =
                        Pragma { directive, line, written, skipped, at_file_scope: braces == 0 };
                    replacement = pragma.probe_line();
                    pragmas.push(pragma);
                }
            },
            // Without its host directives, an OpenMP program is its own serial build.
            b"omp" => {
                if let Some((at, b"target")) = words.next() {
                    let error = Diagnostic::unsupported("OpenMP offload (`omp target`)");
                    let hint = "Halocline runs OpenACC: `acc parallel loop` and `acc data`";
                    diagnostics.push(error.at(&span(at..at + 6), "").help(hint));
                }
            }
            b"ACC" | b"Acc" | b"openacc" | b"oacc" | b"ac" | b"aac" | b"accc" => {
                let error =
                    Diagnostic::error(format!("unknown pragma `{}`", &written[start..skipped]));
                diagnostics.push(error.at(&span(start..skipped), "").help("did you mean `acc`?"));
            }
            // Clang wants a loop right after these hints, where a probe may stand.
            b"unroll" | b"nounroll" => {}
            b"GCC" | b"clang" if matches!(words.next(), Some((_, b"unroll" | b"loop"))) => {}
            _ => continue,
        }
        replacements.insert(line, replacement);
    }
    source.replace_lines(&replacements);
    pragmas
}
