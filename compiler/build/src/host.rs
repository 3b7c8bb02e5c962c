//! Links the host program: the user's objects, and the support code that they need.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use halocline_bundle::Module;
use halocline_c::Clang;
use halocline_ir::Diagnostic;
use object::{Object, ObjectSection};

use crate::objects::{Objects, read, write};
use crate::resolve::Entry;
use crate::support::ABI;

const CXX_SYMBOLS: &str = "_Z __cxa_ __gxx_";

/// Each is linked if the objects lack a symbol with one of these prefixes. The sanitizers' are
/// GCC's, which serve the code of both compilers.
const LANGUAGE_LIBRARIES: [(&str, &str); 5] = [
    ("__asan_", "-lasan"),
    ("__ubsan_", "-lubsan"),
    ("__kmpc_", halocline_c::OPENMP),
    (CXX_SYMBOLS, "-lstdc++"),
    ("__atomic_", "-latomic"),
];

/// Links a shared object through gcc, which starts in a tenth of clang's time.
pub fn plain_linker() -> Command {
    let mut command = Command::new("gcc");
    command.env("LC_ALL", "C").stdin(Stdio::null()).args(["-shared", "-Wl,--no-as-needed"]);
    command
}

impl Objects {
    /// The host program. `libraries` are the linker's further arguments.
    pub fn link(
        &self,
        entries: &[Entry],
        libraries: &[String],
        folder: &Path,
    ) -> Result<Vec<u8>, Vec<Diagnostic>> {
        let (mut command, output) = (self.linker()?, folder.join("host.so"));
        // Without -Bsymbolic, a user's `error` or `index` would resolve to the C library's.
        command.args(["-Wl,-z,defs,-Bsymbolic", "-o"]).arg(&output).args(self.padded(folder)?);
        let runtime = ABI.split([' ', '*', '(']).filter(|word| word.starts_with("hc_"));
        command.args(runtime.map(|name| format!("-Wl,--ignore-unresolved-symbol={name}")));
        if !entries.is_empty() {
            let source = folder.join("entries.c");
            write(&source, ABI.to_owned() + &entry_functions(entries))?;
            command.args(["-O1", "-fPIC", "-fvisibility=hidden"]).arg(source);
        }
        command.args(self.support(libraries, folder)?).args(libraries);
        command.args(crate::mpi::libraries(&self.undefined)).args(self.language_libraries()?);
        self.run_linker(command, &output)
    }

    /// The command that links these objects into a shared one.
    pub fn linker(&self) -> Result<Command, Vec<Diagnostic>> {
        // Only clang knows where its OpenMP library is, and whose C++ headers it has read.
        if !self.lack("__kmpc_") && !self.lack(CXX_SYMBOLS) {
            return Ok(plain_linker());
        }
        let mut command = Clang::find().map_err(|error| vec![error])?.command();
        command.arg("-shared");
        Ok(command)
    }

    /// What the compilers of these objects would add to a link.
    pub fn language_libraries(&self) -> Result<Vec<String>, Vec<Diagnostic>> {
        let needed = LANGUAGE_LIBRARIES.iter().filter(|it| self.lack(it.0));
        let mut arguments = Vec::from_iter(needed.map(|it| it.1.to_owned()));
        if self.have_fortran() {
            let folder = halocline_fortran::library_folder()?;
            arguments.extend([format!("-L{}", folder.display()), "-lgfortran".into()]);
        }
        Ok([arguments, ["-lm", "-pthread"].map(String::from).into()].concat())
    }

    /// Gives what the command has written to `output`.
    pub fn run_linker(
        &self,
        mut command: Command,
        output: &Path,
    ) -> Result<Vec<u8>, Vec<Diagnostic>> {
        let result = command.output().map_err(|error| {
            let name = command.get_program().display();
            vec![Diagnostic::error(format!("cannot run {name}, to link: {error}"))]
        })?;
        match result.status.success() {
            true => read(output),
            false => Err(self.explain(&String::from_utf8_lossy(&result.stderr))),
        }
    }

    /// The objects, or copies of them whose static arrays have pages of their own.
    fn padded(&self, folder: &Path) -> Result<Vec<PathBuf>, Vec<Diagnostic>> {
        let pad = |(number, path): (usize, &PathBuf)| {
            let Some(padded) = crate::statics::padded(&read(path)?) else {
                return Ok(path.clone());
            };
            let copy = folder.join(format!("padded{number}.o"));
            write(&copy, padded).map(|()| copy)
        };
        self.paths.iter().enumerate().map(pad).collect()
    }

    /// Puts the linker's complaints at the user's lines.
    fn explain(&self, output: &str) -> Vec<Diagnostic> {
        let named = |mark: &str| -> BTreeSet<&str> {
            output
                .split(mark)
                .skip(1)
                .filter_map(|rest| rest.split(['\'', ':', '\n']).next())
                .collect()
        };
        let mut errors = Vec::new();
        for name in named("undefined reference to `") {
            let is_api = name.starts_with("acc_")
                || name.starts_with("omp_")
                || halocline_libraries::is_routine(name);
            let error = match is_api {
                true => Diagnostic::unsupported(format!("the library routine `{name}`")),
                false => Diagnostic::error(format!("`{name}` is not defined in any file"))
                    .help("add the file that defines it, or its library with -l"),
            };
            let at =
                self.modules.iter().find_map(|module| module.mentions.get(name.split('(').next()?));
            errors.push(error.at(&at.cloned().unwrap_or_default(), "used here"));
        }
        for name in named("multiple definition of `") {
            let error = Diagnostic::error(format!("`{name}` is defined in more than one file"));
            errors.push(
                error.help(
                    "define it once, and declare it `extern` elsewhere, or build with -fcommon",
                ),
            );
        }
        for name in named("cannot find -l") {
            errors.push(match name {
                "omp" => {
                    Diagnostic::error("the host's OpenMP directives need clang's OpenMP library")
                        .help(
                            "install it, as with `apt install libomp-19-dev`, \
                         or leave out -fopenmp and -mp",
                        )
                }
                _ => Diagnostic::error(format!("there is no library for `-l{name}`"))
                    .help("name its folder with -L"),
            });
        }
        if errors.is_empty() {
            errors.push(Diagnostic::error(format!("linking failed:\n{}", output.trim())));
        }
        errors
    }
}

/// The version of AddressSanitizer's library, if the linked program needs that.
pub fn address_sanitizer(program: &[u8]) -> Option<u32> {
    let file = object::File::parse(program).ok()?;
    let mut names = file.section_by_name(".dynstr")?.data().ok()?.split(|&byte| byte == 0);
    str::from_utf8(names.find_map(|it| it.strip_prefix(b"libasan.so."))?).ok()?.parse().ok()
}

fn entry_functions(entries: &[Entry]) -> String {
    let mut code = String::new();
    for Entry { key, words, getters } in entries {
        let (name, all) = (Module::entry(*key), words + getters.len() + 1);
        let fetches: String = (getters.iter().zip(*words..))
            .map(|(getter, index)| {
                format!("    void {getter}(uint64_t *);\n    {getter}(&all[{index}]);\n")
            })
            .collect();
        let _ = write!(
            code,
            "\nvoid {name}(uint64_t *words)\n{{\n    uint64_t all[{all}];\n    __builtin_memcpy(all, words, {words} * 8);\n\
             {fetches}    hc_construct({key}u, all);\n    __builtin_memcpy(words, all, {words} * 8);\n}}\n"
        );
    }
    code
}
