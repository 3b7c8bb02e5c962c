//! The C front end: one file in, one object out, with the file's IR in a section of it.
//!
//! ```text
//! clang -E → pragmas become probes → libclang → ast ─ regions and routines → IR ──┐
//!                                                   └ the rest, with calls → clang → object
//! ```

mod ast;
mod clang;
mod constructs;
mod effects;
mod host;
mod keep;
mod liveness;
mod lower;
mod math;
mod pragmas;
mod source;
mod translate;

use std::path::{Path, PathBuf};

use halocline_ir::{Diagnostic, Sources};
use sha2::{Digest, Sha256};

pub use clang::Clang;
pub use lower::no_device_version;
pub use math::math_library;
use source::Source;
use translate::{Context, Output};

/// OpenACC 2.7.
const OPENACC: &str = "-D_OPENACC=201811";

pub const HEADERS: [(&str, &str); 3] = [
    ("openacc.h", include_str!("../include/openacc.h")),
    ("accel.h", include_str!("../include/accel.h")),
    ("omp.h", include_str!("../include/omp.h")),
];

/// Older solvers are full of what clang has only lately made errors.
const LENIENCY: [&str; 7] = [
    "-Wno-error=implicit-function-declaration",
    "-Wno-error=implicit-int",
    "-Wno-error=int-conversion",
    "-Wno-error=incompatible-function-pointer-types",
    "-Wno-error=return-type",
    "-Wno-deprecated-non-prototype",
    "-Wno-gnu-line-marker",
];

/// A file of no more tokens cannot be nested too deeply for clang.
const SHALLOW_TOKENS: usize = 2000;

/// Clang's flags, by the step that needs them.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub preprocessor: Vec<String>,
    /// For every step: the standard, the target, the warnings.
    pub language: Vec<String>,
}

/// What compiling has to say, and the files that it speaks of.
#[derive(Debug, Default)]
pub struct Messages {
    pub diagnostics: Vec<Diagnostic>,
    pub sources: Sources,
}

pub struct Compiler<'a> {
    clang: &'static Clang,
    flags: &'a Flags,
    /// An absolute path.
    folder: &'a Path,
}

fn io_error(path: &Path, error: std::io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write {}: {error}", path.display()))
}

fn write(path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    std::fs::write(path, bytes).map_err(|error| io_error(path, error))
}

impl<'a> Compiler<'a> {
    /// It keeps its files in `folder`, which has to be an absolute path.
    pub fn new(flags: &'a Flags, folder: &'a Path) -> Result<Compiler<'a>, Diagnostic> {
        let include = folder.join("include");
        std::fs::create_dir_all(&include).map_err(|error| io_error(&include, error))?;
        for (name, text) in HEADERS {
            write(&include.join(name), text.as_bytes())?;
        }
        Ok(Compiler { clang: Clang::find()?, flags, folder })
    }

    /// Gives the object's path, unless the file has errors. `number` tells the files of a build apart.
    pub fn compile(&self, path: &Path, number: usize, messages: &mut Messages) -> Option<PathBuf> {
        let outcome = with_deep_stack(|| self.compile_here(path, number, messages));
        outcome.unwrap_or_else(|error| {
            messages.diagnostics.push(error);
            None
        })
    }

    fn compile_here(
        &self,
        path: &Path,
        number: usize,
        messages: &mut Messages,
    ) -> Result<Option<PathBuf>, Diagnostic> {
        let mut preprocess = self.clang.command();
        // Only with Microsoft's extensions does clang expand the macros in a pragma.
        preprocess
            .args(["-E", "-fms-extensions", OPENACC, "-isystem"])
            .arg(self.folder.join("include"));
        preprocess.args(&self.flags.language).args(&self.flags.preprocessor).args(["-x", "c"]);
        let dot = if path.is_relative() && path.as_os_str().as_encoded_bytes().starts_with(b"-") {
            "."
        } else {
            ""
        };
        let known = messages.diagnostics.len();
        let text = Clang::run(preprocess.arg(Path::new(dot).join(path)), &mut messages.diagnostics);
        let Some(text) = text else {
            source::quote(&messages.diagnostics[known..], &mut messages.sources);
            return Ok(None);
        };

        let mut source = Source::new(text, false);
        messages.sources.extend(source.sources());
        let [ir, host, object] = ["ir", "i", "o"].map(|extension| format!("{number}.{extension}"));
        if source.user_tokens() > SHALLOW_TOKENS {
            self.check_depth(path, &source, &host)?;
        }
        let Some(Output { mut module, edits, .. }) =
            translate_source(self.clang, &mut source, &self.flags.language, messages)
        else {
            return Ok(None);
        };
        module.sources = source.sources();
        let encoded = halocline_bundle::encode(&module)
            .map_err(|error| Diagnostic::error(error.to_string()))?;
        write(&self.folder.join(&ir), &encoded)?;
        write(&self.folder.join(&host), &edits.apply(&source.text, source.is_cxx, &ir))?;

        let mut compile = self.clang.command();
        compile.current_dir(self.folder).args(&self.flags.language).args(LENIENCY);
        compile.args(["-w", "-fPIC", "-c", &host, "-o", &object]);
        Ok(Clang::run(&mut compile, &mut messages.diagnostics).map(|_| self.folder.join(object)))
    }

    /// Code that is nested deeply enough overflows clang's stack. That must not happen in libclang,
    /// where it would end this process, so another process tries first.
    fn check_depth(&self, path: &Path, source: &Source, scratch: &str) -> Result<(), Diagnostic> {
        write(&self.folder.join(scratch), &source.text)?;
        let mut trial = self.clang.command();
        trial.current_dir(self.folder).args(&self.flags.language).args(["-fsyntax-only", scratch]);
        match trial.output() {
            Ok(output)
                if !matches!(output.status.code(), Some(0 | 1))
                    || String::from_utf8_lossy(&output.stderr).contains("Stack dump") =>
            {
                let error = Diagnostic::error(format!("clang crashes on {}", path.display()));
                Err(error
                    .help("look for an expression or an `else if` chain of thousands of parts"))
            }
            _ => Ok(()),
        }
    }
}

/// Gives nothing if the file has errors.
fn translate_source(
    clang: &Clang,
    source: &mut Source,
    flags: &[String],
    messages: &mut Messages,
) -> Option<Output> {
    let digest = Sha256::digest(&source.text);
    let mark = digest.iter().take(8).fold(0, |mark, byte| mark << 8 | u64::from(*byte));
    let mut diagnostics = Vec::new();
    let pragmas = pragmas::replace_pragmas(source, &mut diagnostics);
    let all_parsed = diagnostics.is_empty();
    let flags = [flags, &LENIENCY.map(String::from)].concat();
    let file = clang.parse(source, &pragmas, &flags, &mut diagnostics);
    let mut output = file.map(|file| translate::translate(&file, source, &pragmas, mark));
    // Where a directive was dropped, those inside it would draw warnings that mislead.
    let found = output.iter_mut().flat_map(|output| output.diagnostics.drain(..));
    diagnostics.extend(found.filter(|diagnostic| all_parsed || diagnostic.is_fatal()));
    diagnostics.sort_by_key(|diagnostic| {
        diagnostic.labels.first().map(|(at, _)| (at.file.clone(), at.line))
    });
    let failed = diagnostics.iter().any(Diagnostic::is_fatal);
    messages.diagnostics.extend(diagnostics);
    output.filter(|_| !failed)
}

/// The recursion over a syntax tree is as deep as the user's code.
fn with_deep_stack<T: Send>(
    work: impl FnOnce() -> Result<T, Diagnostic> + Send,
) -> Result<T, Diagnostic> {
    let outcome = halocline_bundle::with_deep_stack(work);
    outcome.map_err(|error| Diagnostic::error(format!("cannot start a thread: {error}")))?
}
