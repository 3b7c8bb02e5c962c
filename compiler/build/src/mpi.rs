//! What a program that calls MPI itself needs, from the MPI that Halocline was built with.

use std::collections::BTreeSet;
use std::process::Command;

const STARTS: &str =
    "MPI_Init MPI_Init_thread mpi_init_ mpi_init_thread_ mpi_init_f08_ mpi_init_thread_f08_";

pub fn is_started_by(undefined: &BTreeSet<String>) -> bool {
    STARTS.split(' ').any(|name| undefined.contains(name))
}

/// What the installation's wrapper for a language adds, as far as it starts with one of `kinds`.
fn flags(language: &str, kinds: &[&str]) -> Vec<String> {
    let wrapper = option_env!("MPICC").unwrap_or("mpicc").replace("mpicc", language);
    let shown = Command::new(wrapper).arg("-show").output().map(|it| it.stdout).unwrap_or_default();
    let is_wanted = |flag: &&str| kinds.iter().any(|kind| flag.starts_with(kind));
    String::from_utf8_lossy(&shown).split_whitespace().filter(is_wanted).map(String::from).collect()
}

/// They come after the user's own folders. The C++ bindings left the standard long ago.
pub fn c_flags() -> Vec<String> {
    let folders =
        env!("HALOCLINE_MPI_HEADERS").split_terminator(':').map(|it| format!("-idirafter{it}"));
    folders.chain(["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"].map(String::from)).collect()
}

/// A program may define the macros of [`c_flags`] itself, and should not be told off for that.
pub fn is_about_own_macro(diagnostic: &halocline_ir::Diagnostic) -> bool {
    diagnostic.message.contains("_SKIP_MPICXX' macro redefined")
}

pub fn fortran_folders() -> Vec<String> {
    flags("mpifort", &["-I"]).into_iter().map(|flag| flag[2..].into()).collect()
}

/// The linker's arguments for MPI, if the program starts it.
pub fn libraries(undefined: &BTreeSet<String>) -> Vec<String> {
    let (linking, mut arguments) = (["-L", "-Wl,-rpath", "-lmpi"], Vec::new());
    if !is_started_by(undefined) {
        return arguments;
    }
    if undefined.iter().any(|name| name.starts_with("mpi_")) {
        // Open MPI knows `MPI_IN_PLACE` and its kin by the addresses of its own common blocks.
        arguments.push("-Wl,--export-dynamic-symbol=mpi_fortran_*".into());
        arguments.extend(flags("mpifort", &linking));
    }
    [arguments, flags("mpicc", &linking)].concat()
}
