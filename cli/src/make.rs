//! Builds a program by its own Makefile or CMakeLists.txt, with Halocline in the place of its compilers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use halocline_bundle::Bundle;

/// Names a file, to which the driver adds the path of each program that it links.
pub const LINKED: &str = "HALOCLINE_LINKED";

/// Each driver, the variables that name it, and the commands that a Makefile may call outright.
/// CMake, and MPI's wrappers after their prefixes, know the first variable.
const COMPILERS: [(&str, &str, &str); 4] = [
    ("cc", "CC MPICC", "nvc pgcc"),
    ("c++", "CXX MPICXX", "nvc++ pgc++ pgCC"),
    ("fc", "FC F77 F90 F95 MPIFC MPIF90", "nvfortran pgfortran pgf90 pgf95 pgf77"),
    ("nvcc", "CUDACXX NVCC", "nvcc"),
];

pub fn is_build_file(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(halocline_api::names::is_build_file)
}

pub fn quoted(word: &str) -> Result<String> {
    Ok(shlex::try_quote(word)?.into_owned())
}

/// Makes the default target anew. `flags` go to every compiler, except that `-DNAME:TYPE=VALUE`
/// goes to CMake. With `in_copy`, the current folder stays as it is.
pub fn build(makefile: &Path, flags: &[String], in_copy: bool) -> Result<Bundle> {
    let scratch = tempfile::Builder::new().prefix("halocline-").tempdir()?;
    // The dashboard knows the name of the copy, and takes it off the paths in the report.
    let [commands, linked, copy] =
        ["bin", "linked", "submitted"].map(|name| scratch.path().join(name));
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

    let is_cmake = makefile.ends_with("CMakeLists.txt");
    let is_setting = |flag: &&String| {
        is_cmake
            && flag.starts_with("-D")
            && flag.split('=').next().is_some_and(|it| it.contains(':'))
    };
    let (settings, flags): (Vec<_>, Vec<_>) = flags.iter().partition(is_setting);
    let program = quoted(&std::env::current_exe()?.to_string_lossy())?;
    let flags = shlex::try_join(flags.into_iter().map(String::as_str))?;
    let (mut assignments, mut environment) = (Vec::new(), Vec::new());
    for (driver, variables, names) in COMPILERS {
        for name in names.split(' ') {
            fs::write(
                commands.join(name),
                format!("#!/bin/sh\nexec {program} {driver} \"$@\" {flags}\n"),
            )?;
            fs::set_permissions(commands.join(name), fs::Permissions::from_mode(0o755))?;
        }
        let [variable, name] = [variables, names].map(|all| all.split(' ').next().unwrap_or(all));
        assignments.extend(variables.split(' ').map(|variable| format!("{variable}={name}")));
        environment.extend(["", "OMPI_", "MPICH_"].map(|it| (format!("{it}{variable}"), name)));
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([commands].into_iter().chain(std::env::split_paths(&path)))?;
    let run = |command: &mut Command| {
        let name = command.get_program().display().to_string();
        command.env("PATH", &path).envs(environment.iter().cloned());
        command.current_dir(makefile.parent().unwrap_or(&copy));
        let status = command.stdin(Stdio::null()).stdout(std::io::stderr()).status();
        ensure!(
            status.with_context(|| format!("cannot run `{name}`"))?.success(),
            "`{name}` failed"
        );
        Ok(())
    };
    if is_cmake {
        // The programs that CMake links to try the compilers out are not counted.
        let folder = scratch.path().join("build");
        let quiet = ["--log-level=WARNING", "-Wno-dev", "-DCMAKE_RULE_MESSAGES=OFF"];
        run(Command::new("cmake").args(quiet).args(settings).args(["-S.", "-B"]).arg(&folder))?;
        run(Command::new("cmake").arg("--build").arg(&folder).env(LINKED, &linked))?;
    } else {
        let mut make = Command::new("make");
        make.args(["--always-make", "--silent", "-f"]).args(makefile.file_name());
        run(make.args(assignments).env(LINKED, &linked))?;
    }

    let file = if is_cmake { "the CMake project" } else { "the Makefile" };
    let linked = fs::read_to_string(linked)?;
    let programs: Vec<&Path> = linked.lines().map(Path::new).collect();
    let Some(last) = programs.last() else {
        bail!("{file}'s first target links no program with $(CC), $(CXX), $(FC) or nvcc");
    };
    if programs.len() > 1 {
        eprintln!(
            "halocline: {file} links {} programs; taking the last, {}",
            programs.len(),
            last.file_name().unwrap_or_default().display()
        );
    }
    Bundle::read(last).with_context(|| format!("cannot read {}", last.display()))
}
