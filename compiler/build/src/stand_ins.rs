//! Gives a program the headers and the routines of the libraries that Halocline stands in for.

use std::path::Path;

use halocline_c::{Compiler, Flags, Language, Messages};
use halocline_ir::Diagnostic;

use crate::objects::{Objects, write};
use crate::support::ABI;

/// Their names and texts.
const HEADERS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// A compiler that finds those libraries' headers beside its own.
pub fn compiler<'a>(flags: &'a Flags, folder: &'a Path) -> Result<Compiler<'a>, Vec<Diagnostic>> {
    let compiler = Compiler::new(flags, folder).map_err(|error| vec![error])?;
    for (name, text) in HEADERS {
        write(&folder.join("include").join(name), text)?;
    }
    Ok(compiler)
}

/// Compiles the routines that the objects lack, and adds them. The program's own flags and macros
/// are nothing to them.
pub fn add_routines(
    objects: &mut Objects,
    is_checked: bool,
    folder: &Path,
) -> Result<(), Vec<Diagnostic>> {
    const NEEDS_BOUNDS: &str = "__hc_need_bounds";
    let language = ["-O1", "-w", "-ffp-contract=off"].map(String::from).into();
    let flags = Flags { language, checks: is_checked, ..Flags::default() };
    let needed_bounds = objects.undefined.contains(NEEDS_BOUNDS);
    let lacking = &objects.undefined - &objects.defined;
    for (number, text) in halocline_libraries::sources(&lacking, ABI).into_iter().enumerate() {
        let (path, mut messages) = (folder.join("library.c"), Messages::default());
        write(&path, text)?;
        // The program's files are numbered from the other end.
        let object = compiler(&flags, folder)?.compile(
            &path,
            Language::C,
            usize::MAX - number,
            &mut messages,
        );
        objects.add(object.ok_or(messages.diagnostics)?).map_err(|error| vec![error])?;
    }
    // Their arrays are on the device already, so the program's `malloc` need not note every size.
    if !needed_bounds {
        objects.undefined.remove(NEEDS_BOUNDS);
    }
    Ok(())
}
