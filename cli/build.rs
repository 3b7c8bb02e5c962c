//! Exports the runtime's C ABI from the binary, where the user's program finds it when loaded.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // `include_dir!` cannot tell cargo about a new file.
    println!("cargo::rerun-if-changed=../examples");
    println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol=hc_*");
    println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol=__cxa_atexit");
}
