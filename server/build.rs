//! Builds the dashboard with Vite, and lists its files for the binary to embed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const INPUTS: [&str; 6] = [
    "web/src",
    "web/index.html",
    "web/package-lock.json",
    "web/tsconfig.json",
    "web/vite.config.ts",
    "../examples",
];

fn run(command: &mut Command) {
    let status = command
        .current_dir("web")
        .status()
        .unwrap_or_else(|error| panic!("the dashboard needs Node.js 26 and npm: {error}"));
    assert!(status.success(), "{command:?} failed");
}

fn main() {
    INPUTS.iter().for_each(|input| println!("cargo::rerun-if-changed={input}"));
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let built = out.join("dashboard");

    let modified = |path| Path::new(path).metadata().and_then(|file| file.modified()).ok();
    if modified("web/node_modules/.package-lock.json") < modified("web/package-lock.json") {
        run(Command::new("npm").args(["ci", "--include=dev"]));
    }
    let vite = ["node_modules/vite/bin/vite.js", "build", "--emptyOutDir", "--outDir"];
    run(Command::new("node").args(vite).arg(&built));

    let entry = |file: std::io::Result<fs::DirEntry>| {
        let file = file.expect("Vite has just written it");
        format!("({:?}, include_bytes!({:?})),", file.file_name(), file.path())
    };
    let assets = fs::read_dir(built.join("assets")).expect("Vite has just written it");
    let list = format!("&[{}]", assets.map(entry).collect::<String>());
    fs::write(out.join("assets.rs"), list).expect("OUT_DIR can be written");
}
