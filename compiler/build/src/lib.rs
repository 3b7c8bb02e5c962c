//! Builds sources into a bundle.
//!
//! Each file becomes an object that carries its IR. From there on nothing depends on the language:
//! calls are resolved, the passes cut regions into kernels, and the host program is linked.

mod flags;
mod objects;
mod resolve;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use halocline_bundle::{Bundle, KeepingLoop, Module, Report, with_deep_stack};
use halocline_c::{Compiler, Messages};
use halocline_ir::{Diagnostic, Sources};
use halocline_passes::{RegionReport, Remark, Topic};

use flags::Flags;
pub use flags::WITH_VALUE;
use objects::Objects;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub sources: Vec<PathBuf>,
    /// As a C compiler takes them, one argument each.
    pub flags: Vec<String>,
    pub fma: bool,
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
    let mut messages = Messages::default();
    let outcome = tempfile::Builder::new().prefix("halocline-").tempdir().and_then(|folder| {
        let path = std::path::absolute(folder.path())?;
        with_deep_stack(|| build_in(&path, request, &mut messages))
    });
    let Messages { mut diagnostics, sources } = messages;
    match outcome {
        Ok(Ok(bundle)) => return Ok((Bundle { sources, ..bundle }, diagnostics)),
        Ok(Err(errors)) => diagnostics.extend(errors),
        Err(error) => {
            diagnostics.push(Diagnostic::error(format!("cannot set up the build: {error}")))
        }
    }
    Err(Failure { diagnostics, sources })
}

/// An error may be in the result, or among the messages.
fn build_in(
    folder: &Path,
    request: &Request,
    messages: &mut Messages,
) -> Result<Bundle, Vec<Diagnostic>> {
    let (objects, libraries) = compile(folder, request, messages)?;
    if !objects.defined.contains("main") {
        return Err(vec![Diagnostic::error("no file defines `main`")]);
    }
    let (unit, entries) = resolve::resolve(&objects.modules)?;
    let mut linked =
        halocline_passes::link(vec![unit], &halocline_passes::Options { fma: request.fma })?;
    messages.diagnostics.extend(linked.warnings);
    explain_keeping(&objects.modules, &mut linked.report);

    let kernels = &linked.program.kernels;
    let (host_object, cpu_object) = std::thread::scope(|scope| {
        let host = scope.spawn(|| objects.link(&entries, &libraries, folder));
        let cpu = objects::cpu_object(kernels, folder);
        (host.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), cpu)
    });
    let data = serde_json::to_value(&linked.report)
        .map_err(|error| vec![Diagnostic::internal(error.to_string())])?;
    Ok(Bundle {
        host_object: host_object?,
        cpu_object: cpu_object?,
        ptx: kernels.iter().map(halocline_codegen::generic_ptx).collect(),
        report: Report { text: linked.report.to_string(), data },
        uses_mpi: ["MPI_Init", "MPI_Init_thread"]
            .iter()
            .any(|name| objects.undefined.contains(*name)),
        fma: request.fma,
        arch: std::env::consts::ARCH.into(),
        program: linked.program,
        sources: Sources::new(),
    })
}

/// Gives the objects, and the linker's further arguments. It goes on after a bad file.
fn compile(
    folder: &Path,
    request: &Request,
    messages: &mut Messages,
) -> Result<(Objects, Vec<String>), Vec<Diagnostic>> {
    let Flags { c, mut linker } =
        Flags::parse(&request.flags, request.fma, &mut messages.diagnostics);
    let failed = |messages: &Messages| messages.diagnostics.iter().any(Diagnostic::is_fatal);
    if failed(messages) {
        return Err(Vec::new());
    }
    let compiler = Compiler::new(&c, folder).map_err(|error| vec![error])?;
    let (mut objects, mut seen) = (Objects::default(), BTreeSet::new());
    for (number, path) in request.sources.iter().enumerate() {
        let name = path.display();
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let absolute = || std::path::absolute(path).unwrap_or(path.clone());
        let outcome = match (path.metadata(), &*extension) {
            (Err(error), _) => Err(Diagnostic::error(format!("cannot read {name}: {error}"))),
            (Ok(found), _) if !found.is_file() => {
                Err(Diagnostic::error(format!("{name} is not a file")))
            }
            (Ok(found), _) if !seen.insert((found.dev(), found.ino())) => {
                Err(Diagnostic::error(format!("{name} is listed twice")))
            }
            (_, "c") => compiler
                .compile(path, number, messages)
                .map_or(Ok(()), |object| objects.add(object)),
            (_, "o") => objects.add(absolute()),
            (_, "a" | "so") => {
                linker.insert(0, absolute().display().to_string());
                Ok(())
            }
            // A job lists its headers among its sources.
            (_, "h" | "inc") => Ok(()),
            _ => Err(other_language(&name.to_string(), &extension)),
        };
        messages.diagnostics.extend(outcome.err());
    }
    messages
        .sources
        .extend(objects.modules.iter_mut().flat_map(|module| std::mem::take(&mut module.sources)));
    if failed(messages) { Err(Vec::new()) } else { Ok((objects, linker)) }
}

/// Puts one entry for each loop in the place of those for the constructs that it uses.
fn explain_keeping(modules: &[Module], report: &mut halocline_passes::Report) {
    report.regions.retain(|region| region.directive != Module::KEEP);
    for KeepingLoop { at, function, arrays, releases } in
        modules.iter().flat_map(|it| it.keeping_loops.clone())
    {
        let names: Vec<String> = arrays.iter().map(|name| format!("`{name}`")).collect();
        let kept = format!(
            "keeps {} on the device until the loop ends or the host needs them",
            names.join(", ")
        );
        let mut remarks = vec![Remark::new(&at, Topic::Data, kept)];
        let why = "copies them back first, since this host code may use any of them";
        remarks.extend(releases.iter().map(|at| Remark::new(at, Topic::Data, why)));
        report.add(RegionReport { at, function, directive: "host loop".into(), remarks });
    }
}

fn other_language(name: &str, extension: &str) -> Diagnostic {
    let language = match extension.to_ascii_lowercase().as_str() {
        "c" | "cc" | "cpp" | "cxx" | "hpp" => "C++",
        "f" | "for" | "f77" | "f90" | "f95" | "f03" | "f08" | "cuf" => "Fortran",
        "cu" => "CUDA",
        "cl" => "OpenCL",
        _ => {
            return Diagnostic::error(format!("{name} is neither a C file nor a bundle"))
                .help("a C file's name ends in `.c`");
        }
    };
    Diagnostic::unsupported(format!("{language}, in {name}"))
        .help("Halocline compiles C with OpenACC, from files that end in a small `.c`")
}
