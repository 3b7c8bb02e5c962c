//! Does once what every build would otherwise repeat: it compiles the support code of host programs,
//! writes the libraries' headers, and notes where the headers of the runtime's MPI are.

use std::fmt::Write;
use std::path::PathBuf;

/// Each file of `support/`, once for each set of macros that it is needed with.
const PIECES: [&str; 17] = [
    "start",
    "clocks",
    "threads",
    "watch",
    "allocators",
    "allocators CHECK",
    "allocators ALL_BLOCKS",
    "allocators ALL_BLOCKS CHECK",
    "openacc",
    "openmp",
    "openmp THREADS",
    "fortran",
    "fortran_openacc",
    "cuda",
    "cudafor",
    "nvtx",
    "mpi",
];

fn main() {
    println!("cargo::rerun-if-env-changed=MPICC");
    println!("cargo::rerun-if-changed=support");
    println!("cargo::rerun-if-changed=../c/include");
    let mpi = build_probe_mpi::probe().expect("building Halocline needs an MPI library");
    let folders = std::env::join_paths(&mpi.include_paths).expect("a folder's name has a colon");
    println!("cargo::rustc-env=HALOCLINE_MPI_HEADERS={}", folders.display());

    let mut build = cc::Build::new();
    build.opt_level(2).debug(false).pic(true).includes(&mpi.include_paths);
    // The linker on a user's machine has to read these objects, whatever a packager's flags ask for.
    build.flag("-fno-lto").flag("-Werror=implicit-function-declaration").inherit_rustflags(false);
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut table = String::new();
    for piece in PIECES {
        let (mut words, object) = (piece.split(' '), out.join(piece.replace(' ', "-") + ".o"));
        let mut command = build.get_compiler().to_command();
        command.args(words.next().map(|file| format!("support/{file}.c")));
        command.args(words.map(|name| format!("-D{name}"))).args(["-c", "-o"]).arg(&object);
        assert!(command.status().is_ok_and(|it| it.success()), "`{piece}` does not compile");
        let _ = writeln!(table, "({piece:?}, include_bytes!({object:?})),");
    }
    let headers = format!("{:?}", halocline_libraries::headers());
    for (name, list) in [("pieces.rs", format!("[{table}]")), ("headers.rs", headers)] {
        std::fs::write(out.join(name), format!("&{list}")).expect("cargo's folder takes files");
    }
}
