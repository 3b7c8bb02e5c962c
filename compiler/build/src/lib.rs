//! Builds sources into a bundle.
//!
//! Each file becomes an object that carries its IR. From there on nothing depends on the language:
//! calls are resolved, the passes cut regions into kernels, and the host program is linked.

mod flags;
mod host;
mod kernels;
mod libraries;
mod mpi;
pub mod nvcc;
mod objects;
mod opencl;
mod report;
mod resolve;
mod stand_ins;
mod statics;
mod support;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use halocline_bundle::{Bundle, Recipe, Report, with_deep_stack};
use halocline_c::{Language, Messages};
use halocline_ir::{Diagnostic, Sources};

use flags::Flags;
pub use flags::{TOOLKIT_LIBRARIES, WITH_VALUE};
pub use libraries::changed_library;
use objects::Objects;
pub use opencl::build_opencl;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub sources: Vec<PathBuf>,
    /// As a C compiler takes them, one argument each.
    pub flags: Vec<String>,
    pub fma: bool,
    /// The passes after which the IR is printed.
    pub dump_after: Vec<String>,
    /// Build for `--check`.
    pub checks: bool,
    /// For `halocline cc`: flags that Halocline does not know go on to clang and the linker.
    pub is_drop_in: bool,
    /// `.c` files are C++ too, as `g++` takes them.
    pub is_all_cxx: bool,
    /// C and C++ files are CUDA, as under nvcc's `-x cu`.
    pub is_all_cuda: bool,
}

/// All that was found wrong, with the files that it points into.
#[derive(Debug)]
pub struct Failure {
    pub diagnostics: Vec<Diagnostic>,
    pub sources: Sources,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.diagnostics
            .iter()
            .try_for_each(|it| writeln!(f, "{}", it.render(&self.sources, false)))
    }
}

impl std::error::Error for Failure {}

/// Gives the bundle and the warnings.
pub fn build(request: &Request) -> Result<(Bundle, Vec<Diagnostic>), Failure> {
    let (bundle, Messages { diagnostics, sources }) =
        in_folder(|folder, messages| build_in(folder, request, messages))?;
    Ok((Bundle { sources, ..bundle }, diagnostics))
}

/// Gives the object of one source, and the warnings.
pub fn build_object(request: &Request) -> Result<(Vec<u8>, Messages), Failure> {
    in_folder(|folder, messages| match &compile(folder, request, messages)?.0.paths[..] {
        [object] => objects::read(object),
        _ => Err(vec![Diagnostic::error("there is no source file to compile")]),
    })
}

/// Gives a shared library of the sources and objects, and the warnings.
pub fn build_shared(request: &Request) -> Result<(Vec<u8>, Messages), Failure> {
    in_folder(|folder, messages| {
        let (mut objects, arguments) = compile(folder, request, messages)?;
        let left = libraries::pull_members(&mut objects, arguments, folder)?;
        libraries::link_shared(&objects, &left, folder)
    })
}

/// Gives a bundle's kernels for the CPU anew, with the lines and names that a debugger shows.
pub fn debuggable_kernels(bundle: &Bundle) -> Result<Vec<u8>, Failure> {
    in_folder(|folder, _| kernels::debuggable_object(&bundle.program.kernels, folder))
        .map(|(object, _)| object)
}

pub fn is_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let unversioned = name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit());
    name.ends_with(".a") || unversioned.ends_with(".so")
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or(path.into())
}

/// Prints the sources as the preprocessor leaves them, or what `mode` asks for instead.
pub fn preprocess(request: &Request, mode: &[String]) -> Result<(Vec<u8>, Messages), Failure> {
    in_folder(|folder, messages| {
        let flags = Flags::parse(request, &mut messages.diagnostics).c;
        let (compiler, mut text) = (stand_ins::compiler(&flags, folder)?, Vec::new());
        for path in &request.sources {
            let mut command =
                compiler.preprocessor(language_of(path, request).unwrap_or(Language::C));
            command.args(mode).arg(path).stdin(std::process::Stdio::inherit());
            text.extend(
                halocline_c::Clang::run(&mut command, &mut messages.diagnostics)
                    .ok_or_else(Vec::new)?,
            );
        }
        Ok(text)
    })
}

fn language_of(path: &Path, request: &Request) -> Option<Language> {
    Language::of_extension(path.extension()?.to_str()?).map(|language| match language {
        _ if request.is_all_cuda => Language::Cuda,
        Language::C if request.is_all_cxx => Language::Cxx,
        _ => language,
    })
}

/// Gives `work` a folder that lasts as long as it does.
fn in_folder<T: Send>(
    work: impl FnOnce(&Path, &mut Messages) -> Result<T, Vec<Diagnostic>> + Send,
) -> Result<(T, Messages), Failure> {
    let mut messages = Messages::default();
    let outcome = tempfile::Builder::new().prefix("halocline-").tempdir().and_then(|folder| {
        let path = std::path::absolute(folder.path())?;
        with_deep_stack(|| work(&path, &mut messages))
    });
    match outcome {
        Ok(Ok(result)) => return Ok((result, messages)),
        Ok(Err(errors)) => messages.diagnostics.extend(errors),
        Err(error) => messages
            .diagnostics
            .push(Diagnostic::error(format!("cannot set up the build: {error}"))),
    }
    Err(Failure { diagnostics: messages.diagnostics, sources: messages.sources })
}

/// An error may be in the result, or among the messages.
fn build_in(
    folder: &Path,
    request: &Request,
    messages: &mut Messages,
) -> Result<Bundle, Vec<Diagnostic>> {
    let for_cpu = kernels::CpuCompiler::start(folder);
    let (mut objects, arguments) = compile(folder, request, messages)?;
    let libraries = libraries::pull_members(&mut objects, arguments, folder)?;
    messages
        .sources
        .extend(objects.modules.iter_mut().flat_map(|module| std::mem::take(&mut module.sources)));
    let compiles = Vec::from_iter(objects.modules.iter().map(|module| module.compile.clone()));
    let is_checked = request.checks || objects.is_checked();
    stand_ins::add_routines(&mut objects, is_checked, folder)?;
    let all_flags = Vec::from_iter(compiles.iter().flat_map(|it| &it.flags).chain(&request.flags));
    objects.is_managed = flags::ask_for_managed_memory(&all_flags)
        || objects.modules.iter().any(|module| module.is_managed);
    if !objects.defined.contains("main") {
        return Err(vec![Diagnostic::error("no file defines `main`")]);
    }
    let (unit, entries) = resolve::resolve(&objects.modules)?;
    let options = halocline_passes::Options {
        fma: request.fma,
        may_flush: objects.may_flush,
        dump_after: request.dump_after.clone(),
    };
    let (mut linked, host_object, ptx, cpu_object) = std::thread::scope(|scope| {
        let host = scope.spawn(|| objects.link(&entries, &libraries, folder));
        let linked = halocline_passes::link(vec![unit], &options)?;
        let kernels = &linked.program.kernels;
        let (ptx, cpu) = std::thread::scope(|scope| {
            let write = || Vec::from_iter(kernels.iter().map(halocline_codegen::generic_ptx));
            let ptx = scope.spawn(move || with_deep_stack(write));
            let cpu = for_cpu.object(kernels, &messages.sources);
            (joined(ptx), cpu)
        });
        Ok::<_, Vec<Diagnostic>>((linked, joined(host), ptx, cpu))
    })?;
    messages.diagnostics.extend(linked.warnings);
    report::warn_of_repeated_copies(&objects.modules, &mut linked.report);
    report::use_own_notation(&objects.modules, &messages.sources, &mut linked.report);
    let data = serde_json::to_value(&linked.report)
        .map_err(|error| vec![Diagnostic::internal(error.to_string())])?;
    let host_object = host_object?;
    Ok(Bundle {
        statics: statics::find(&host_object),
        is_managed: objects.is_managed,
        may_flush: objects.may_flush,
        libraries: objects.libraries.clone(),
        address_sanitizer: host::address_sanitizer(&host_object),
        recipe: Some(Recipe { compiles, link_flags: request.flags.clone() }),
        host_object,
        cpu_object: cpu_object?,
        ptx: ptx
            .map_err(|error| vec![Diagnostic::error(format!("cannot start a thread: {error}"))])?,
        report: Report { text: linked.report.to_string(), data },
        uses_mpi: mpi::is_started_by(&objects.undefined),
        fma: request.fma,
        is_checked,
        arch: std::env::consts::ARCH.into(),
        program: linked.program,
        sources: Sources::new(),
    })
}

fn joined<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Gives the objects, and the linker's further arguments. It goes on after a bad file.
fn compile(
    folder: &Path,
    request: &Request,
    messages: &mut Messages,
) -> Result<(Objects, Vec<String>), Vec<Diagnostic>> {
    let Flags { c, fortran, linker } = Flags::parse(request, &mut messages.diagnostics);
    let failed = |messages: &Messages| messages.diagnostics.iter().any(Diagnostic::is_fatal);
    if failed(messages) {
        return Err(Vec::new());
    }
    // Compiling Fortran needs no clang.
    let has_c = request.sources.iter().any(|path| language_of(path, request).is_some());
    let compiler = has_c.then(|| stand_ins::compiler(&c, folder)).transpose()?;
    let (mut objects, mut seen) = (Objects::default(), BTreeSet::new());
    let (mut fortran_sources, mut libraries) = (Vec::new(), Vec::new());
    for (number, path) in request.sources.iter().enumerate() {
        let name = path.display();
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let outcome = match (path.metadata(), &*extension) {
            (Err(error), _) => Err(Diagnostic::error(format!("cannot read {name}: {error}"))),
            (Ok(found), _) if !found.is_file() => {
                Err(Diagnostic::error(format!("{name} is not a file")))
            }
            (Ok(found), _) if !seen.insert((found.dev(), found.ino())) => {
                Err(Diagnostic::error(format!("{name} is listed twice")))
            }
            _ if let Some((compiler, language)) =
                compiler.as_ref().zip(language_of(path, request)) =>
            {
                compiler
                    .compile(path, language, number, messages)
                    .map_or(Ok(()), |object| objects.add(object))
            }
            _ if halocline_fortran::is_source(path) => {
                fortran_sources.push(&**path);
                Ok(())
            }
            (_, "o") => objects.add(absolute(path)),
            _ if is_library(path) => {
                libraries.push(absolute(path).display().to_string());
                Ok(())
            }
            // A job lists its headers among its sources.
            (_, "h" | "hh" | "hpp" | "hxx" | "inc" | "fi" | "fh" | "Fh" | "cuh") => Ok(()),
            _ => Err(other_language(&name.to_string(), &extension)),
        };
        messages.diagnostics.extend(outcome.err());
    }
    if !fortran_sources.is_empty() {
        let compiler = halocline_fortran::Compiler { flags: &fortran, folder };
        let compiled =
            compiler.compile(&fortran_sources, &mut messages.diagnostics, &mut messages.sources);
        compiled
            .into_iter()
            .flatten()
            .try_for_each(|it| objects.add(it))
            .map_err(|error| vec![error])?;
    }
    messages.diagnostics.retain(|it| !mpi::is_about_own_macro(it));
    let mut arguments = [libraries, linker].concat();
    arguments.retain(|it| !flags::is_own_library(it.as_ref()));
    if failed(messages) { Err(Vec::new()) } else { Ok((objects, arguments)) }
}

fn other_language(name: &str, extension: &str) -> Diagnostic {
    if extension.eq_ignore_ascii_case("cl") {
        return Diagnostic::error(format!("{name} is compiled when the program runs"))
            .help("leave it out here: the program reads it, so a job lists it among its inputs");
    }
    Diagnostic::error(format!("{name} is neither a source file nor a bundle")).help(
        "a C file's name ends in `.c`, a C++ file's in `.cpp`, \
         and a Fortran file's in `.f90`, `.f` or `.cuf`",
    )
}
