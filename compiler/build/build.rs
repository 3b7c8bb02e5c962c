//! Notes where the headers are of the MPI that the runtime links with, for programs that include them.

fn main() {
    println!("cargo::rerun-if-env-changed=MPICC");
    let mpi = build_probe_mpi::probe().expect("building Halocline needs an MPI library");
    let folders = std::env::join_paths(mpi.include_paths).expect("a folder's name has a colon");
    println!("cargo::rustc-env=HALOCLINE_MPI_HEADERS={}", folders.display());
}
