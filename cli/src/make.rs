//! Builds a program by its own Makefile, with Halocline in the place of its compilers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use halocline_bundle::Bundle;

/// Names a file, to which the driver adds the path of each program that it links.
pub const LINKED: &str = "HALOCLINE_LINKED";

/// Each driver, the variables that name it, and the commands that a Makefile may call outright.
const COMPILERS: [(&str, &str, &str); 3] = [
    ("cc", "CC MPICC", "nvc pgcc"),
    ("c++", "CXX MPICXX", "nvc++ pgc++ pgCC"),
    ("fc", "FC F77 F90 F95 MPIFC MPIF90", "nvfortran pgfortran pgf90 pgf95 pgf77"),
];

pub fn is_makefile(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(halocline_api::names::is_makefile)
}

pub fn quoted(word: &str) -> Result<String> {
    Ok(shlex::try_quote(word)?.into_owned())
}

/// Makes the default target anew. `flags` go to every compiler. With `in_copy`, the current folder
/// stays as it is.
pub fn build(makefile: &Path, flags: &[String], in_copy: bool) -> Result<Bundle> {
    let scratch = tempfile::Builder::new().prefix("halocline-").tempdir()?;
    let [commands, linked, copy] = ["bin", "linked", "copy"].map(|name| scratch.path().join(name));
    fs::create_dir(&commands)?;
    fs::write(&linked, "")?;
    let mut makefile = std::path::absolute(makefile)?;
    ensure!(makefile.is_file(), "there is no {}", makefile.display());
    if in_copy {
        ensure!(
            Command::new("cp")
                .args(["-R", "--preserve=timestamps", "."])
                .arg(&copy)
                .status()?
                .success(),
            "cannot copy the sources"
        );
        makefile = copy.join(makefile.strip_prefix(std::env::current_dir()?)?);
    }

    let mut make = Command::new("make");
    make.args(["--always-make", "--silent", "-f"]).arg(makefile.file_name().unwrap_or_default());
    let program = quoted(&std::env::current_exe()?.to_string_lossy())?;
    let flags = shlex::try_join(flags.iter().map(String::as_str))?;
    for (driver, variables, names) in COMPILERS {
        for name in names.split(' ') {
            fs::write(
                commands.join(name),
                format!("#!/bin/sh\nexec {program} {driver} \"$@\" {flags}\n"),
            )?;
            fs::set_permissions(commands.join(name), fs::Permissions::from_mode(0o755))?;
        }
        let first = names.split(' ').next().unwrap_or(names);
        make.args(variables.split(' ').map(|variable| format!("{variable}={first}")));
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    make.env(
        "PATH",
        std::env::join_paths([commands].into_iter().chain(std::env::split_paths(&path)))?,
    );
    make.env(LINKED, &linked).current_dir(makefile.parent().unwrap_or(&copy));
    let status = make
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .status()
        .context("cannot run `make`")?;
    ensure!(status.success(), "`make` failed");

    let linked = fs::read_to_string(linked)?;
    let programs: Vec<&Path> = linked.lines().map(Path::new).collect();
    let Some(last) = programs.last() else {
        bail!("the Makefile's first target links no program with $(CC), $(CXX) or $(FC)");
    };
    if programs.len() > 1 {
        eprintln!(
            "halocline: the Makefile links {} programs; taking the last, {}",
            programs.len(),
            last.file_name().unwrap_or_default().display()
        );
    }
    Bundle::read(last).with_context(|| format!("cannot read {}", last.display()))
}
