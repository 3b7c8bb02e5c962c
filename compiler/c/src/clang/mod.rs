//! All that touches clang: the compiler as a program, and libclang.

mod api;
mod calls;
mod classes;
mod constructors;
mod declarations;
mod expressions;
mod function_pointers;
mod functions;
mod initialisers;
mod inlining;
mod lambdas;
mod opencl;
mod ranges;
mod statements;
mod vectors;
mod waiting;

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use halocline_ir::{Diagnostic, Severity, Span};

pub use self::waiting::WaitingClang;
use crate::ast::File;
use crate::pragmas::Pragma;
use crate::source::Source;

/// libclang names operators from this version on.
const OLDEST: u32 = 17;

/// A clang, and the libclang of the same version.
pub struct Clang {
    program: PathBuf,
    /// The files that may be its libclang, and the first of them that loads.
    libraries: Vec<PathBuf>,
    library: OnceLock<Result<api::Library, Diagnostic>>,
}

impl Clang {
    /// The one that `HALOCLINE_CLANG` names, or else the newest on the `PATH` that has its library.
    pub fn find() -> Result<&'static Clang, Diagnostic> {
        static FOUND: OnceLock<Result<Clang, Diagnostic>> = OnceLock::new();
        let search = || {
            let chosen = std::env::var("HALOCLINE_CLANG").ok();
            let usual = (OLDEST..40).rev().map(|version| format!("clang-{version}"));
            let names = match chosen {
                Some(name) => vec![name],
                None => usual.chain(["clang".into()]).collect(),
            };
            let mut reason = format!("there is no `{}` on the PATH", names[names.len() - 1]);
            for program in names.iter().filter_map(|name| which::which(name).ok()) {
                match Clang::at(program) {
                    Ok(clang) => return Ok(clang),
                    Err(why) => reason = why,
                }
            }
            Err(lacking(&reason))
        };
        FOUND.get_or_init(search).as_ref().map_err(Clone::clone)
    }

    fn at(program: PathBuf) -> Result<Clang, String> {
        let real = program.canonicalize().map_err(|error| error.to_string())?;
        let prefix = real.ancestors().nth(2).unwrap_or(Path::new("/"));
        let mut libraries: Vec<PathBuf> = (["lib", "lib64"].iter())
            .filter_map(|folder| prefix.join(folder).read_dir().ok())
            .flat_map(|entries| entries.flatten().map(|entry| entry.path()))
            .filter(|path| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                name.starts_with("libclang") && name.contains(".so") && !name.contains("cpp")
            })
            .collect();
        libraries.sort();
        if libraries.is_empty() {
            return Err(format!("{} has no libclang beside it", real.display()));
        }
        Ok(Clang { program, libraries, library: OnceLock::new() })
    }

    /// Loading it takes as long as a plain compiler does over a small file, and a link has no use for it.
    fn library(&self) -> Result<&api::Library, Diagnostic> {
        let load = || {
            let mut reason = String::new();
            for path in &self.libraries {
                match api::Library::load(path) {
                    Ok(library) => return Ok(library),
                    Err(why) => reason = format!("{} is too old or broken: {why}", path.display()),
                }
            }
            Err(lacking(&reason))
        };
        self.library.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    /// Gives what `work` gives, and has libclang loaded meanwhile.
    pub fn while_loading<T>(&self, work: impl FnOnce() -> T) -> Result<T, Diagnostic> {
        let result = std::thread::scope(|scope| {
            scope.spawn(|| self.library().is_ok());
            work()
        });
        self.library().map(|_| result)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env("LC_ALL", "C").stdin(Stdio::null());
        command.args([
            "-fno-caret-diagnostics",
            "-fno-color-diagnostics",
            "-fno-crash-diagnostics",
        ]);
        command
    }

    /// Runs one of [`Clang::command`], and gives its output if it succeeds.
    pub fn run(command: &mut Command, diagnostics: &mut Vec<Diagnostic>) -> Option<Vec<u8>> {
        Clang::outcome(command.output(), diagnostics)
    }

    fn outcome(
        output: std::io::Result<Output>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<Vec<u8>> {
        let output = match output {
            Ok(output) => output,
            Err(error) => {
                diagnostics.push(Diagnostic::error(format!("cannot run clang: {error}")));
                return None;
            }
        };
        let stderr = String::from_utf8_lossy(&output.stderr);
        let found: Vec<Diagnostic> = stderr.lines().filter_map(printed_diagnostic).collect();
        let explained = found.iter().any(Diagnostic::is_fatal);
        diagnostics.extend(found);
        if !output.status.success() && !explained {
            let message = format!("clang failed ({}): {}", output.status, stderr.trim());
            diagnostics.push(Diagnostic::error(message));
        }
        output.status.success().then_some(output.stdout)
    }

    /// The tree of a text whose pragmas have become probes, unless it has errors.
    pub(crate) fn parse(
        &self,
        source: &Source,
        pragmas: &[Pragma],
        flags: &[String],
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<File> {
        let library = self.library().map_err(|error| diagnostics.push(error)).ok()?;
        let Some(parsed) = library.parse(&source.text, source.is_cxx, flags) else {
            diagnostics
                .push(Diagnostic::error("clang gave up on this file").at(&first_line(source), ""));
            return None;
        };
        let mut failed = false;
        for message in parsed.messages() {
            let offset = message.offset.min(source.text.len());
            let line = source.line_of(offset);
            let in_probe = pragmas.binary_search_by_key(&line, |pragma| pragma.line).is_ok();
            if in_probe && !message.option.is_empty() {
                continue;
            }
            failed |= message.is_error;
            let severity = if message.is_error { Severity::Error } else { Severity::Warning };
            let mut diagnostic = Diagnostic::new(severity, message.text);
            diagnostic = diagnostic.at(&source.span(&(offset..offset)), "");
            for note in message.notes.iter().take(2) {
                let offset = note.offset.min(source.text.len());
                if !source.is_system(offset) && source.line_of(offset) != line {
                    diagnostic = diagnostic.at(&source.span(&(offset..offset)), &note.text);
                }
            }
            let before = pragmas.iter().find(|pragma| {
                let end = pragma.probe(source).end;
                let between = source.text.get(end..offset);
                pragma.directive.kind.has_body()
                    && between.is_some_and(|it| it.trim_ascii_start().is_empty())
            });
            if let (Some(pragma), true) = (before, diagnostic.message.starts_with("expected")) {
                let message =
                    format!("`{}` must be followed by a statement", pragma.directive.name);
                diagnostic = Diagnostic::error(message).at(&pragma.at(source), "");
            }
            diagnostics.push(diagnostic);
        }
        (!failed).then(|| declarations::import(parsed.root(), source, pragmas))
    }
}

fn lacking(reason: &str) -> Diagnostic {
    Diagnostic::error(format!("compiling C needs clang {OLDEST} or newer, but {reason}")).help(
        "install it with its libclang (`apt install clang-19 libclang1-19`), \
         or name one in HALOCLINE_CLANG",
    )
}

fn first_line(source: &Source) -> Span {
    let end = source.text.len();
    Span { line: 1, ..source.span(&(end..end)) }
}

/// Reads `file:line:column: error: message`, or the same without a place.
fn printed_diagnostic(line: &str) -> Option<Diagnostic> {
    let kinds = [
        (": fatal error: ", Severity::Error),
        (": error: ", Severity::Error),
        (": warning: ", Severity::Warning),
    ];
    let line = if line.starts_with("error: ") { &format!("clang: {line}") } else { line };
    let (place, severity, message) = (kinds.into_iter())
        .filter_map(|(mark, severity)| {
            line.split_once(mark).map(|(place, message)| (place, severity, message))
        })
        .min_by_key(|(place, ..)| place.len())?;
    let diagnostic = Diagnostic::new(severity, message);
    let mut parts = place.rsplitn(3, ':').skip(1);
    Some(match (parts.next().and_then(|line| line.parse().ok()), parts.next()) {
        (Some(line), Some(file)) => {
            let file = file.strip_prefix("./").unwrap_or(file).into();
            diagnostic.at(&Span { file, line, column: 0, length: 0 }, "")
        }
        _ => diagnostic,
    })
}
