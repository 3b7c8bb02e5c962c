//! The compiler flags that Halocline takes. Any other is an error, so none is lost unnoticed.

use halocline_ir::{Diagnostic, Severity};

/// These may have their value in the next argument.
pub const WITH_VALUE: [&str; 8] = ["-D", "-U", "-I", "-L", "-l", "-include", "-isystem", "-iquote"];

/// Other compilers need these to see directives or pick a target. A final `*` matches any rest.
const NEEDLESS: &str = "-acc -acc=* -ta=* -gpu=* -Minfo* -mp -mp=* -fopenacc* -fopenmp -foffload* \
                        -fopt-info* -fpic -fPIC -pipe -g* -ffp-contract=off -Mnofma -Kieee -m64";
const INEXACT: &str = "-ffast-math -Ofast -fast -funsafe-math-optimizations -ffp-contract=*";
const LANGUAGE: &str = "-std=* -ansi -pedantic -pedantic-errors -w -W* -O -O0 -O1 -O2 -O3 -Os -Og -pthread \
                        -mcmodel=* -march=* -mtune=* -mcpu=* -mavx* -msse* -mfma -fwrapv -fcommon -fno-common \
                        -fstrict-aliasing -fno-strict-aliasing -fsigned-char -funsigned-char -fgnu89-inline \
                        -funroll-loops -ftree-vectorize -fno-math-errno -fno-builtin -fno-fast-math \
                        -fomit-frame-pointer -fno-omit-frame-pointer -fno-inline -finline-functions";
/// Not warnings, but ways to hand any flag to another tool.
const PASSING: &str = "-Wl,* -Wa,* -Wp,*";

#[derive(Debug, Default)]
pub struct Flags {
    pub c: halocline_c::Flags,
    pub linker: Vec<String>,
}

fn is_among(flag: &str, patterns: &str) -> bool {
    (patterns.split_whitespace()).any(|pattern| {
        pattern.strip_suffix('*').map_or(flag == pattern, |start| flag.starts_with(start))
    })
}

impl Flags {
    pub fn parse(arguments: &[String], fma: bool, diagnostics: &mut Vec<Diagnostic>) -> Flags {
        let mut flags = Flags::default();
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
                let step = if matches!(name, "-l" | "-L") {
                    &mut flags.linker
                } else {
                    &mut flags.c.preprocessor
                };
                step.push(format!("{name}{value}"));
            } else if is_among(flag, NEEDLESS) {
            } else if is_among(flag, INEXACT) {
                let warning = Diagnostic::new(Severity::Warning, format!("`{flag}` is ignored"));
                diagnostics.push(
                    warning.help("results match the serial build; `--fma` trades that for speed"),
                );
            } else if is_among(flag, LANGUAGE) && !is_among(flag, PASSING) {
                language.push(flag.clone());
            } else {
                let hint = "Halocline takes -D -U -I -L -l -O -W -g -std= -march= -mcmodel= and a few more";
                diagnostics.push(Diagnostic::unsupported(format!("the flag `{flag}`")).help(hint));
            }
        }
        language.push(format!("-ffp-contract={}", if fma { "fast" } else { "off" }));
        flags
    }
}
