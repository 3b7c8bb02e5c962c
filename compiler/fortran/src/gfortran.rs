//! All that touches gfortran.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use halocline_ir::{Diagnostic, Span};

pub fn command() -> Result<Command, Diagnostic> {
    let name = std::env::var("HALOCLINE_GFORTRAN").unwrap_or("gfortran".into());
    let program = which::which(&name).map_err(|_| {
        Diagnostic::error(format!(
            "compiling Fortran needs gfortran, but there is no `{name}` on the PATH"
        ))
        .help("install it (`apt install gfortran`), or name one in HALOCLINE_GFORTRAN")
    })?;
    let mut command = Command::new(program);
    command.env("LC_ALL", "C").stdin(Stdio::null());
    command.args([
        "-w",
        "-fno-diagnostics-show-caret",
        "-fdiagnostics-color=never",
        "-fmax-errors=20",
    ]);
    Ok(command)
}

/// Gives its output.
pub fn run(command: &mut Command) -> Result<Vec<u8>, Vec<Diagnostic>> {
    let output = command.output();
    let output =
        output.map_err(|error| vec![Diagnostic::error(format!("cannot run gfortran: {error}"))])?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    let mut errors: Vec<Diagnostic> = stderr.lines().filter_map(printed_error).collect();
    errors.dedup();
    if errors.is_empty() {
        errors.push(Diagnostic::error(format!(
            "gfortran failed ({}): {}",
            output.status,
            stderr.trim()
        )));
    }
    Err(errors)
}

/// Columns are left out, since gfortran sees continued lines joined.
fn printed_error(line: &str) -> Option<Diagnostic> {
    let marks = [": Error: ", ": Fatal Error: ", ": error: ", ": fatal error: "];
    let (place, message) = marks.iter().find_map(|mark| line.split_once(mark))?;
    // A message about two places is printed as a bare mark, and then the text.
    (message != "(1)").then_some(())?;
    let (file, number) = place.rsplit_once(':')?.0.rsplit_once(':')?;
    let at = Span { file: file.into(), line: number.parse().ok()?, ..Span::default() };
    Some(Diagnostic::error(message.replace(" at (1)", "").replace(" at (2)", " here")).at(&at, ""))
}

/// The folder of gfortran's run-time library.
pub fn library_folder() -> Result<PathBuf, Vec<Diagnostic>> {
    let printed =
        run(command().map_err(|error| vec![error])?.arg("-print-file-name=libgfortran.so"))?;
    Ok(PathBuf::from(String::from_utf8_lossy(&printed).trim()).with_file_name(""))
}
