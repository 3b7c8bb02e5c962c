//! The front end for C and C++: one file in, one object out, with the file's IR in a section of it.
//!
//! ```text
//! clang -E → pragmas become probes → libclang → ast ─ regions and routines → IR ──┐
//!                                                   └ the rest, with calls → clang → object
//! ```

mod ast;
mod casts;
mod clang;
mod constructs;
mod cuda;
mod effects;
mod headers;
mod host;
mod liveness;
mod lower;
mod math;
pub mod opencl;
mod pragmas;
mod repeats;
mod source;
mod stack;
mod threads;
mod translate;

use std::path::{Path, PathBuf};
use std::process::Command;

use halocline_ir::{Diagnostic, Sources};
use sha2::{Digest, Sha256};

pub use clang::{Clang, WaitingClang};
pub use lower::no_device_version;
pub use math::math_library;
use source::Source;
use translate::{Context, Output};

/// OpenACC 2.7.
const OPENACC: &str = "-D_OPENACC=201811";

/// Compute capability 7.0, which is the least that kernels need, and what the runtime API reports.
const CUDA_ARCH: &str = "-D__CUDA_ARCH__=700";

/// Has clang compile and link the host's OpenMP.
pub const OPENMP: &str = "-fopenmp=libomp";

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

/// GCC only warns of these.
const CXX_LENIENCY: [&str; 4] = [
    "-Wno-error=register",
    "-Wno-error=c++11-narrowing",
    "-Wno-reserved-user-defined-literal",
    "-Wno-vla-cxx-extension",
];

/// Clang's stack is sure to hold code of this depth.
const SHALLOW: usize = 2000;

/// Clang's flags, by the step that needs them.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// All of them, as the user gave them.
    pub given: Vec<String>,
    pub preprocessor: Vec<String>,
    /// For every step: the standard, the target, the warnings.
    pub language: Vec<String>,
    /// Whether to build for `--check`.
    pub checks: bool,
    /// `-fopenmp`.
    pub has_threads: bool,
    /// With `-g`, the folder from which a debugger looks for the sources.
    pub source_folder: Option<PathBuf>,
}

/// What compiling has to say, and the files that it speaks of.
#[derive(Debug, Default)]
pub struct Messages {
    pub diagnostics: Vec<Diagnostic>,
    pub sources: Sources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    /// C++ with explicit kernels.
    Cuda,
}

impl Language {
    pub fn of_extension(extension: &str) -> Option<Language> {
        match extension {
            "c" => Some(Language::C),
            "C" | "cc" | "cp" | "cpp" | "CPP" | "cxx" | "c++" => Some(Language::Cxx),
            "cu" => Some(Language::Cuda),
            _ => None,
        }
    }
}

impl Flags {
    /// A program of both languages may name a standard for each.
    fn for_language(&self, language: Language) -> Vec<String> {
        let fits = |flag: &&String| {
            !flag.starts_with("-std=") || flag.contains("++") == (language != Language::C)
        };
        let mut flags: Vec<String> = self.language.iter().filter(fits).cloned().collect();
        flags.extend(
            (language != Language::C)
                .then_some(CXX_LENIENCY)
                .into_iter()
                .flatten()
                .map(String::from),
        );
        flags
    }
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
        headers::write_into(&folder.join("include"))?;
        Ok(Compiler { clang: Clang::find()?, flags, folder })
    }

    /// Gives the object's path, unless the file has errors. `number` tells the files of a build apart.
    pub fn compile(
        &self,
        path: &Path,
        language: Language,
        number: usize,
        messages: &mut Messages,
    ) -> Option<PathBuf> {
        let outcome = with_deep_stack(|| self.compile_here(path, language, number, messages));
        outcome.unwrap_or_else(|error| {
            messages.diagnostics.push(error);
            None
        })
    }

    /// The command that preprocesses the files that are added to it.
    pub fn preprocessor(&self, language: Language) -> Command {
        let mut command = self.clang.command();
        command.args(["-E", OPENACC, "-isystem"]).arg(self.folder.join("include"));
        // NVIDIA's compilers know it in C++ too.
        command.args((language == Language::Cxx).then_some("-Drestrict=__restrict"));
        command.args(self.flags.for_language(language)).args(&self.flags.preprocessor);
        if language == Language::Cuda {
            command.args(["-D__CUDACC__", "-include", "cuda_runtime.h"]);
        }
        command.args(["-x", if language != Language::C { "c++" } else { "c" }]);
        command
    }

    fn compile_here(
        &self,
        path: &Path,
        language: Language,
        number: usize,
        messages: &mut Messages,
    ) -> Result<Option<PathBuf>, Diagnostic> {
        let [ir, host, object] = ["ir", if language == Language::C { "i" } else { "ii" }, "o"]
            .map(|extension| format!("{number}.{extension}"));
        let start = |uses_threads: bool| {
            let mut compile = self.clang.command();
            compile.current_dir(self.folder).args(self.flags.for_language(language)).args(LENIENCY);
            compile.args(
                self.flags.checks.then_some("-fsanitize-coverage=func,trace-loads,trace-stores"),
            );
            compile.args(uses_threads.then_some(OPENMP));
            let sources = self.flags.source_folder.as_deref().unwrap_or(Path::new("."));
            compile.arg(format!("-ffile-compilation-dir={}", sources.display()));
            compile.args(["-w", "-fPIC", "-c", &host, "-o", &object]);
            WaitingClang::start(&mut compile, &self.folder.join(&host))
        };
        let started = (!self.flags.has_threads).then(|| start(false));
        let flags = self.flags.for_language(language);
        let source = self.clang.while_loading(|| self.preprocess(path, language, &[], messages));
        let Some(mut source) = source?? else {
            return Ok(None);
        };
        messages.sources.extend(source.sources());
        if source.depth_bound() > SHALLOW {
            self.check_depth(path, &source, &flags)?;
        }
        let digest = Sha256::digest(&source.text);
        let mark = digest.iter().take(8).fold(0, |mark, byte| mark << 8 | u64::from(*byte));
        let Some(Output { mut module, mut edits, uses_threads, .. }) =
            translate_source(self.clang, &mut source, &flags, mark, messages)
        else {
            return Ok(None);
        };
        module.sources = source.sources();
        module.compile = halocline_bundle::Compile {
            source: path.display().to_string(),
            flags: self.flags.given.clone(),
        };
        // As nvcc does, it reads such a file a second time, for the code that devices run.
        if language == Language::Cuda
            && module.sources.values().any(|it| it.contains("__CUDA_ARCH__"))
        {
            let mut again = Messages::default();
            let device = (self.preprocess(path, language, &[CUDA_ARCH], &mut again)?)
                .and_then(|mut it| translate_source(self.clang, &mut it, &flags, mark, &mut again));
            again.diagnostics.retain(|it| !messages.diagnostics.contains(it));
            messages.diagnostics.extend(again.diagnostics);
            let Some(device) = device else { return Ok(None) };
            (module.unit.routines, module.routine_needs, module.refused) =
                (device.module.unit.routines, device.module.routine_needs, device.module.refused);
            edits.getters = device.edits.getters;
        }
        let encoded = halocline_bundle::encode(&module)
            .map_err(|error| Diagnostic::error(error.to_string()))?;
        write(&self.folder.join(&ir), &encoded)?;

        let text = edits.apply(&source.text, source.is_cxx, &ir);
        let clang = started.unwrap_or_else(|| start(uses_threads));
        Ok(clang.compile(&text, &mut messages.diagnostics).map(|()| self.folder.join(&object)))
    }

    /// Gives nothing if the file has errors.
    fn preprocess(
        &self,
        path: &Path,
        language: Language,
        macros: &[&str],
        messages: &mut Messages,
    ) -> Result<Option<Source>, Diagnostic> {
        let mut command = self.preprocessor(language);
        // Only with Microsoft's extensions does clang expand the macros in a pragma.
        command.arg("-fms-extensions").args(macros);
        let is_like_flag =
            path.is_relative() && path.as_os_str().as_encoded_bytes().starts_with(b"-");
        command.arg(Path::new(if is_like_flag { "." } else { "" }).join(path));
        let known = messages.diagnostics.len();
        let Some(text) = Clang::run(&mut command, &mut messages.diagnostics) else {
            source::quote(&messages.diagnostics[known..], &mut messages.sources);
            return Ok(None);
        };
        let text = source::normalised(&text, self.folder);
        let text = if language == Language::C { text } else { casts::match_array_pointers(text) };
        let (text, aliases) = if language == Language::Cuda {
            cuda::rewrite(&text)?
        } else {
            (text, Default::default())
        };
        let mut source = Source::new(text, language != Language::C);
        (source.aliases, source.is_cuda) = (aliases, language == Language::Cuda);
        source.is_checked = self.flags.checks;
        source.has_threads = self.flags.has_threads;
        Ok(Some(source))
    }

    /// Code that is nested deeply enough overflows clang's stack. That must not happen in libclang,
    /// where it would end this process, so another process tries first.
    fn check_depth(
        &self,
        path: &Path,
        source: &Source,
        flags: &[String],
    ) -> Result<(), Diagnostic> {
        let scratch = if source.is_cxx { "trial.ii" } else { "trial.i" };
        write(&self.folder.join(scratch), &source.text)?;
        let mut trial = self.clang.command();
        trial.current_dir(self.folder).args(flags).args(["-fsyntax-only", scratch]);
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
    mark: u64,
    messages: &mut Messages,
) -> Option<Output> {
    let mut diagnostics = Vec::new();
    let (pragmas, yielded) = pragmas::replace_pragmas(source, &mut diagnostics);
    let all_parsed = diagnostics.is_empty();
    let flags = [flags, &LENIENCY.map(String::from)].concat();
    let file = clang.parse(source, &pragmas, &flags, &mut diagnostics);
    let mut output = file.map(|file| translate::translate(&file, source, &pragmas, &yielded, mark));
    output.iter_mut().for_each(|output| source.aliases.restore(&mut output.module));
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
