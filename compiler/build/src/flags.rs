//! The compiler flags that Halocline takes. Any other is an error, so none is lost unnoticed.

use halocline_fortran::is_among;
use halocline_ir::{Diagnostic, Severity};

use crate::Request;

/// These may have their value in the next argument.
pub const WITH_VALUE: [&str; 8] = ["-D", "-U", "-I", "-L", "-l", "-include", "-isystem", "-iquote"];

/// Other compilers need these to see directives or pick a target. A final `*` matches any rest.
const NEEDLESS: &str = "-acc -acc=* -noacc -ta=* -ta:* -tp=* -gpu=* -Minfo* -fopenacc* -foffload* -fopenmp-* \
    --offload-arch=* -fopt-info* -fpic -fPIC -fpie -fPIE -pie -no-pie -pipe -g* -ffp-contract=off -Mnofma \
    -Kieee -m64 -flto* -ffat-lto-objects -fvisibility* -fdiagnostics-* -rdynamic -Werror* --diag* --display_error_number \
    -Xopenmp-target=* -march=sm_* -march=gfx* -nomp -traceback -xHost -O4 -s -static-lib* -shared-lib* \
    -cudalib* -Mcudalib* -Qunused-arguments -stdlib=libstdc++ -fipa-* -floop-* -fgraphite* -ftree-loop-* -fno-tree-*";
/// Halocline stands in for these libraries.
const OWN_LIBRARIES: &str = "pgacc acchost accdevice omptarget OpenCL";
/// And for these, of the CUDA toolkit.
pub const TOOLKIT_LIBRARIES: &str = "cuda cudart cudart_static cudadevrt nvToolsExt culibos cublas cublas_static \
    cublasLt cublasLt_static cufft cufft_static curand curand_static cusparse cusparse_static";
/// These ask for variables in the debug information, which has lines anyway.
const DEBUGGING: &str = "-g -g2 -g3 -ggdb* -gdwarf* -gopt";
/// Unlike the other sanitizers, these need no instrumented runtime around the program.
const SANITIZERS: &str =
    "address undefined bounds signed-integer-overflow integer-divide-by-zero null";
/// These define `_OPENMP`, as 4.5, and give the host its threads.
const OPENMP: &str = "-fopenmp -fopenmp=* -mp -mp=* -qopenmp -fiopenmp";
const INEXACT: &str =
    "-ffast-math -Ofast -fast -fastsse -funsafe-math-optimizations -ffp-contract=* --use_fast_math";
const LANGUAGE: &str = "-std=* -ansi -pedantic -pedantic-errors -w -W* -O -O0 -O1 -O2 -O3 -Os -Og -pthread \
                        -mcmodel=* -march=* -mtune=* -mcpu=* -mavx* -msse* -mfma -fwrapv -fcommon -fno-common \
                        -fstrict-aliasing -fno-strict-aliasing -fsigned-char -funsigned-char -fgnu89-inline \
                        -funroll-loops -ftree-vectorize -fno-math-errno -fno-builtin -fno-fast-math \
                        -fomit-frame-pointer -fno-omit-frame-pointer -fno-inline -finline-functions";
/// Of the flags that clang gets, gfortran does too.
const SHARED: &str = "-O* -mcmodel=* -march=* -mtune=* -mavx* -funroll-loops -ffp-contract=* \
                      -fdata-sections -fwrapv -fsanitize* -fno-sanitize-recover* -fno-omit-frame-pointer";
/// Not warnings, but ways to hand any flag to another tool.
const PASSING: &str = "-Wl,* -Wa,* -Wp,*";

/// These have gfortran call `watch.c` before each load and store.
const FORTRAN_CHECKS: &str = "-O0 -fsanitize=thread --param=tsan-instrument-func-entry-exit=0";

#[derive(Debug, Default)]
pub struct Flags {
    pub c: halocline_c::Flags,
    pub fortran: halocline_fortran::Flags,
    pub linker: Vec<String>,
}

/// As `-gpu=cc80,managed`, `-gpu=mem:unified` and `-ta=tesla:managed` do. So does `-stdpar`, unless
/// `-gpu=mem:separate` or `-gpu=nomanaged` says that the program moves its data itself.
pub fn ask_for_managed_memory(flags: &[&String]) -> bool {
    let has_option = |names: &str| {
        let lists = flags.iter().filter(|flag| is_among(flag, "-gpu=* -ta=*"));
        lists.flat_map(|flag| flag.split(['=', ',', ':'])).any(|word| is_among(word, names))
    };
    has_option("managed unified")
        || flags.iter().any(|flag| is_among(flag, "-stdpar -stdpar=*"))
            && !has_option("separate nomanaged")
}

impl Flags {
    pub fn parse(request: &Request, diagnostics: &mut Vec<Diagnostic>) -> Flags {
        let Request { flags: arguments, fma, .. } = request;
        let mut flags = Flags::default();
        flags.c.checks = request.checks;
        (flags.c.given, flags.fortran.given) = (arguments.clone(), arguments.clone());
        let language = &mut flags.c.language;
        // Line tables let the runtime name the line of a crash.
        language
            .extend(["-O2", "-gline-tables-only", "-Wno-unknown-warning-option"].map(String::from));
        if cfg!(target_arch = "x86_64") {
            language.push("-mcmodel=medium".into());
        }
        let mut arguments = arguments.iter();
        while let Some(flag) = arguments.next() {
            if let Some(name) = WITH_VALUE.into_iter().find(|name| flag.starts_with(name)) {
                let attached = Some(&flag[name.len()..]).filter(|value| !value.is_empty());
                let Some(value) = attached.or_else(|| arguments.next().map(String::as_str)) else {
                    diagnostics.push(Diagnostic::error(format!("`{name}` needs a value")));
                    continue;
                };
                match name {
                    "-l" if is_stood_in_for(value) => {}
                    "-l" | "-L" => flags.linker.push(format!("{name}{value}")),
                    _ => flags.c.preprocessor.push(format!("{name}{value}")),
                }
            } else if !flag.starts_with('-') && crate::is_library(flag.as_ref()) {
                flags.linker.push(crate::absolute(flag.as_ref()).display().to_string());
            } else if is_among(flag, DEBUGGING) {
                flags.c.source_folder = std::env::current_dir().ok();
            } else if let Some(names) = flag.strip_prefix("-fsanitize=")
                && names.split(',').all(|name| is_among(name, SANITIZERS))
            {
                language.push(flag.clone());
            } else if let Some(folder) = flag.strip_prefix("-J") {
                flags.fortran.module_folder = Some(folder.into());
            } else if flags.fortran.take(flag) || is_among(flag, NEEDLESS) {
            } else if is_among(flag, OPENMP) {
                flags.c.preprocessor.push("-D_OPENMP=201511".into());
                flags.c.has_threads = true;
            } else if is_among(flag, INEXACT) {
                let warning = Diagnostic::new(Severity::Warning, format!("`{flag}` is ignored"));
                diagnostics.push(
                    warning.help("results match the serial build; `--fma` trades that for speed"),
                );
            } else if is_among(flag, LANGUAGE) && !is_among(flag, PASSING) {
                language.push(flag.clone());
            } else if is_among(flag, "-Wl,*") {
                flags.linker.push(flag.clone());
            } else if request.is_drop_in && is_among(flag, "-MMD -MP -MF* -MT* -MQ* -Wp,*") {
                flags.c.preprocessor.push(flag.clone());
            } else if request.is_drop_in
                && is_among(flag, "-f* -m*")
                && !is_among(flag, "-fsanitize=*")
            {
                language.push(flag.clone());
                flags.fortran.language.extend((!is_among(flag, SHARED)).then(|| flag.clone()));
            } else if request.is_drop_in && is_among(flag, "-M* -K*") {
                // NVIDIA's and PGI's compilers have hundreds, which tune their own code.
            } else {
                let hint = "Halocline takes -D -U -I -L -l -O -W -g -std= -march= -mcmodel= and a few more";
                diagnostics.push(Diagnostic::unsupported(format!("the flag `{flag}`")).help(hint));
            }
        }
        // The link gives each large variable pages of its own.
        language.push("-fdata-sections".into());
        language.push(format!("-ffp-contract={}", if *fma { "fast" } else { "off" }));
        language.extend(flags.c.source_folder.is_some().then(|| "-g".into()));
        // The sanitizers' libraries are GCC's, which lack one check of clang's and misread its DWARF 5.
        let is_sanitized = language.iter().any(|it| it.starts_with("-fsanitize="));
        let for_gcc = ["-fno-sanitize=function", "-gdwarf-4"].map(String::from);
        language.extend(for_gcc.into_iter().filter(|_| is_sanitized));
        flags.share_with_fortran(request);
        flags.c.preprocessor.extend(crate::mpi::c_flags());
        flags
    }

    /// Gives Fortran those of C's flags that mean the same to it.
    fn share_with_fortran(&mut self, request: &Request) {
        let (c, fortran) = (&self.c, &mut self.fortran);
        let among = |flags: &[String], patterns| {
            Vec::from_iter(flags.iter().filter(|it| is_among(it, patterns)).cloned())
        };
        fortran.macros = among(&c.preprocessor, "-D* -U*");
        for start in ["-I", "-isystem"] {
            let folders = c.preprocessor.iter().filter_map(|it| it.strip_prefix(start));
            fortran.folders.extend(folders.map(Into::into));
        }
        fortran.language.extend(among(&c.language, SHARED));
        fortran.source_folder = c.source_folder.clone();
        fortran.language.push(if c.source_folder.is_some() { "-g" } else { "-g1" }.into());
        fortran.mpi_folders = Some(crate::mpi::fortran_folders);
        fortran.checks = request.checks;
        if request.checks {
            fortran.language.extend(FORTRAN_CHECKS.split(' ').map(String::from));
        }
        if request.is_drop_in {
            fortran.module_folder.get_or_insert(".".into());
        }
    }
}

fn is_stood_in_for(library: &str) -> bool {
    is_among(library, OWN_LIBRARIES) || is_among(library, TOOLKIT_LIBRARIES)
}

/// Whether this is the file of a library that Halocline stands in for. CMake names them by path.
pub fn is_own_library(path: &std::path::Path) -> bool {
    let stem = || path.file_name()?.to_str()?.strip_prefix("lib")?.split('.').next();
    crate::is_library(path) && stem().is_some_and(is_stood_in_for)
}
