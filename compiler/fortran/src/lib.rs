//! The Fortran front end: files in, objects out, each with its IR in a section.
//!
//! ```text
//! cpp → logical lines → scopes ─ regions, with what they call → IR ───────┐
//!                              └ the rest, with calls → gfortran → object
//! ```
//!
//! The files of a build are read together, since a region needs the declarations and procedures of
//! the modules that it uses. A module that is compiled separately leaves its lines in a file
//! beside gfortran's `.mod`.

mod ast;
mod constructs;
mod directives;
mod flags;
mod gfortran;
mod host;
mod keywords;
mod library;
mod liveness;
mod lower;
mod modules;
mod parse;
mod program;
mod source;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use halocline_bundle::Module;
use halocline_ir::{Diagnostic, Sources};
use sha2::{Digest, Sha256};

pub use flags::{Flags, is_among, is_source};
pub use gfortran::{command as gfortran, library_folder};

use ast::LineId;
use constructs::Output;
use flags::Dialect;
use library::{INTRINSIC, Library};
use program::Program;
use source::{Form, Line, Reader, decode, encode};

type Outcome<T = ()> = Result<T, Vec<Diagnostic>>;

/// Distributions put modules here. gfortran does not look here, and `pkg-config` leaves it out.
const SYSTEM_MODULES: &str = "/usr/include";

/// A source that is to be compiled.
struct File {
    dialect: Dialect,
    lines: Range<LineId>,
}

pub struct Compiler<'a> {
    pub flags: &'a Flags,
    /// Where it keeps its files: an absolute path.
    pub folder: &'a Path,
}

fn cannot(action: &str, path: &Path, error: impl std::fmt::Display) -> Vec<Diagnostic> {
    vec![Diagnostic::error(format!("cannot {action} {}: {error}", path.display()))]
}

fn write(path: &Path, bytes: &[u8]) -> Outcome {
    std::fs::write(path, bytes).map_err(|error| cannot("write", path, error))
}

/// A number that tells different texts apart.
fn digest<'a>(texts: impl IntoIterator<Item = &'a str>) -> u64 {
    let digest = texts
        .into_iter()
        .fold(Sha256::new(), |sum, text| sum.chain_update(text).chain_update("\n"));
    digest.finalize().iter().take(8).fold(0, |mark, byte| mark << 8 | u64::from(*byte))
}

fn quoted(lines: &[Line]) -> Sources {
    let names: BTreeSet<&str> = lines.iter().map(|line| &*line.file).collect();
    let text = |name: &str| {
        Some((name.into(), String::from_utf8_lossy(&std::fs::read(name).ok()?).into()))
    };
    names.into_iter().filter_map(text).collect()
}

impl Compiler<'_> {
    /// Gives an object for each path, unless there are errors. It needs a deep stack.
    pub fn compile(
        &self,
        paths: &[&Path],
        diagnostics: &mut Vec<Diagnostic>,
        sources: &mut Sources,
    ) -> Option<Vec<PathBuf>> {
        let outcome = self.compile_all(paths, diagnostics, sources);
        let objects = outcome.map_err(|errors| diagnostics.extend(errors)).ok();
        let named = diagnostics.iter().flat_map(|it| &it.labels).map(|(at, _)| &at.file);
        sources.extend(quoted(&named.map(|file| Line::empty(file.clone())).collect::<Vec<_>>()));
        objects
    }

    fn compile_all(
        &self,
        paths: &[&Path],
        diagnostics: &mut Vec<Diagnostic>,
        sources: &mut Sources,
    ) -> Outcome<Vec<PathBuf>> {
        let mut program = Program::new(self.flags.defaults);
        let mut files = Vec::new();
        for path in paths {
            let dialect = self.flags.dialect(path);
            files.push(File { dialect, lines: program.add(self.read(path, dialect)?) });
        }
        modules::load_used(&mut program, self.flags)?;
        program.settle();
        sources.extend(self.kept_sources(&program.lines));
        let errors = directives::nest(&mut program);
        if !errors.is_empty() {
            return Err(errors);
        }

        let translate = |(file, path): (&File, &&Path)| {
            let lines = &program.lines[file.lines.clone()];
            let mark = digest(lines.iter().flat_map(|line| [&*line.file, &line.text]));
            let mut output = constructs::translate(&program, self.flags, file.lines.clone(), mark);
            output.module.sources = self.kept_sources(lines);
            output.module.compile = halocline_bundle::Compile {
                source: path.display().to_string(),
                flags: self.flags.given.clone(),
            };
            diagnostics.append(&mut output.diagnostics);
            output
        };
        // Nearly every directive needs this module, so gfortran compiles it meanwhile.
        let has_directives = program.lines.iter().any(|line| line.sentinel.is_some());
        let early = Library::of(library::RUNTIME).filter(|_| has_directives);
        let (outputs, made) = std::thread::scope(|scope| {
            let made = scope.spawn(|| early.map_or(Ok(()), |it| self.make_modules(it)));
            (Vec::from_iter(files.iter().zip(paths).map(translate)), made.join())
        });
        made.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        if diagnostics.iter().any(Diagnostic::is_fatal) {
            return Err(Vec::new());
        }

        let needs: Vec<_> = files
            .iter()
            .zip(&outputs)
            .map(|(file, output)| {
                (
                    file.lines.clone(),
                    &modules::used(&program, file.lines.clone()) | &output.edits.modules(),
                )
            })
            .collect();
        let used: BTreeSet<&str> =
            needs.iter().flat_map(|(_, names)| names).map(|name| &name[..]).collect();
        let is_ours = |name: &str| program.module(name).is_none_or(|id| program.is_library(id));
        let libraries = used.iter().filter(|it| is_ours(it)).filter_map(|name| Library::of(name));
        for library in BTreeSet::from_iter(libraries) {
            if is_ours(library.names[0]) && early != Some(library) {
                self.make_modules(library)?;
            }
        }
        let has_mpi = used.iter().any(|name| name.starts_with("mpi"))
            || program.lines.iter().any(|line| line.text.contains("mpif.h"));
        let folders = self.flags.mpi_folders.filter(|_| has_mpi).map_or(Vec::new(), |find| find());
        let folders = folders.iter().map(String::as_str).chain([SYSTEM_MODULES]);
        let extra: Vec<String> = folders.map(|folder| format!("-I{folder}")).collect();
        let mut objects = vec![PathBuf::new(); files.len()];
        for number in modules::order(&program, &needs)? {
            objects[number] =
                self.assemble(&program, &files[number], &outputs[number], number, &extra)?;
            modules::save(&program, files[number].lines.clone(), self)?;
        }
        Ok(objects)
    }

    fn make_modules(&self, library: Library) -> Outcome {
        let name = format!("{}.f90", library.names[0]);
        write(&self.folder.join(&name), library.for_gfortran().as_bytes())?;
        gfortran::run(self.gfortran()?.args(["-fsyntax-only", &name])).map(drop)
    }

    /// CMake tells a compiler by the strings in what it builds. So under a build system, a literal
    /// in a branch that the preprocessor has left out must not come along with the sources.
    fn kept_sources(&self, lines: &[Line]) -> Sources {
        let mut sources = quoted(lines);
        let used: BTreeSet<_> =
            lines.iter().flat_map(|it| it.numbers().map(|number| (&*it.file, number))).collect();
        for (name, text) in sources.iter_mut().filter(|_| self.flags.module_folder.is_some()) {
            let is_kept = |number, line: &str| {
                used.contains(&(&name[..], number))
                    || !line.contains(['\'', '"'])
                    || line.trim_start().starts_with(['!', '#'])
            };
            *text = (1..)
                .zip(text.split_inclusive('\n'))
                .map(|(number, line)| if is_kept(number, line) { line } else { "\n" })
                .collect();
        }
        sources
    }

    fn read(&self, path: &Path, dialect: Dialect) -> Outcome<Vec<Line>> {
        let mut bytes = std::fs::read(path).map_err(|error| cannot("read", path, error))?;
        if !bytes.contains(&b'\n') && bytes.contains(&b'\r') {
            let error =
                Diagnostic::error(format!("the lines of {} end in CR alone", path.display()));
            return Err(vec![error.help("save it with LF or CRLF, as gfortran also needs")]);
        }
        if dialect.is_preprocessed {
            bytes = self.preprocess(path, &decode(&bytes), dialect)?;
        }
        let conditionals = [("@acc", true), ("$", self.flags.openmp), ("@cuf", dialect.is_cuda)];
        let conditionals: Vec<&str> =
            conditionals.into_iter().filter_map(|(mark, holds)| holds.then_some(mark)).collect();
        let reader = Reader {
            form: dialect.form,
            folders: &self.flags.folders,
            conditionals: &conditionals,
        };
        reader.read(&decode(&bytes), &path.to_string_lossy()).map_err(|error| vec![error])
    }

    /// It works on a copy, since NVIDIA's compiler lets `#if` be indented and GCC's does not.
    fn preprocess(&self, path: &Path, text: &str, dialect: Dialect) -> Outcome<Vec<u8>> {
        let mut copy = format!("# 1 {}\n", source::quoted_name(&path.to_string_lossy()));
        for line in text.trim_start_matches(source::BOM).lines() {
            // In fixed form, `#` may mark a continuation.
            let is_mark = dialect.form != Form::Free && line.starts_with("     #");
            copy.extend([
                if line.trim_start().starts_with('#') && !is_mark {
                    line.trim_start()
                } else {
                    line
                },
                "\n",
            ]);
        }
        let input = self.folder.join("preprocessed.F90");
        write(&input, &encode(&copy))?;
        let mut command = gfortran::command().map_err(|error| vec![error])?;
        command
            .args(["-E", "-D_OPENACC=201811"])
            .args(dialect.is_cuda.then_some("-D_CUDA=1"))
            .args(&self.flags.macros);
        let beside = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        for folder in [beside].into_iter().chain(self.flags.folders.iter().map(PathBuf::as_path)) {
            command.arg("-I").arg(folder);
        }
        gfortran::run(command.arg(input))
    }

    /// The folder's name differs from one build to the next, so it must not reach the object.
    fn in_folder(&self) -> Outcome<std::process::Command> {
        let mut command = gfortran::command().map_err(|error| vec![error])?;
        command.current_dir(self.folder);
        let sources = self.flags.source_folder.as_deref().unwrap_or(Path::new("."));
        command.arg(format!("-fdebug-prefix-map={}={}", self.folder.display(), sources.display()));
        Ok(command)
    }

    /// It runs in the build's folder, where it finds and leaves modules first.
    fn gfortran(&self) -> Outcome<std::process::Command> {
        let mut command = self.in_folder()?;
        command.args(["-fintrinsic-modules-path", "."]);
        command.args([
            "-ffree-line-length-none",
            "-ffixed-line-length-none",
            "-std=legacy",
            "-fPIC",
        ]);
        // The runtime reports a crash, at the line of the file as the user has named it.
        command.arg("-fno-backtrace");
        // A directive becomes hundreds of calls, and the optimiser would look past them all for each load.
        command.args([
            "--param=ipa-max-aa-steps=500",
            "--param=sccvn-max-alias-queries-per-access=50",
        ]);
        command.args(self.flags.kinds()).args(&self.flags.language);
        for folder in modules::search_path(self.flags) {
            command.arg("-I").arg(folder);
        }
        Ok(command)
    }

    /// Fortran cannot add a section to its object, so that is done in the assembly.
    fn assemble(
        &self,
        program: &Program,
        file: &File,
        output: &Output,
        number: usize,
        extra: &[String],
    ) -> Outcome<PathBuf> {
        let is_fixed = file.dialect.form != Form::Free;
        let [host, ir, assembly, object] = [if is_fixed { "f" } else { "f90" }, "ir", "s", "o"]
            .map(|it| format!("fortran{number}.{it}"));
        let encoded = halocline_bundle::encode(&output.module)
            .map_err(|error| cannot("write", Path::new(&ir), error))?;
        write(&self.folder.join(&ir), &encoded)?;
        write(
            &self.folder.join(&host),
            &encode(&output.edits.apply(program, file.lines.clone(), is_fixed)),
        )?;
        let mut code = gfortran::run(self.gfortran()?.args(extra).args(["-S", &host, "-o", "-"]))?;
        // The flag `e` keeps the section out of the linked program.
        code.extend(format!("\n.section {},\"e\"\n.incbin \"{ir}\"\n", Module::SECTION).bytes());
        for procedure in &output.at_start {
            code.extend(
                format!(".section hc_at_start,\"aw\"\n.balign 8\n.quad {procedure}\n").bytes(),
            );
        }
        write(&self.folder.join(&assembly), &code)?;
        gfortran::run(self.in_folder()?.args(["-c", &assembly, "-o", &object]))?;
        Ok(self.folder.join(object))
    }
}

/// The lines of a text of Halocline's own.
fn built_in(text: &str) -> Vec<Line> {
    Reader { form: Form::Free, folders: &[], conditionals: &[] }.read(text, "").unwrap_or_default()
}

impl Program {
    fn add_libraries(&mut self, name: &str) {
        let intrinsic = name.starts_with("iso_").then_some(INTRINSIC);
        let own = Library::of(name).map(|it| it.text);
        intrinsic.or(own).into_iter().for_each(|text| _ = self.add(built_in(text)));
    }

    fn is_library(&self, scope: ast::ScopeId) -> bool {
        self.lines[self.scopes[scope].at.line].file.is_empty()
    }
}
