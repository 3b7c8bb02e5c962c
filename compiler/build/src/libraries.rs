//! Libraries whose objects hold device code.
//!
//! The linker would pick an archive's members too late for the passes, and would miss a routine that
//! only regions call. So they are picked here. The passes need the whole program, so a shared
//! library carries its objects along, and a program takes those in its place.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};

use halocline_bundle::{Bundle, Included, Library, checksum_of, decode};
use halocline_ir::{Diagnostic, walk};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use crate::objects::{Objects, read, sets_float_modes, write};

/// The file that a linker's argument names, if it names one outside the system's folders.
fn file(argument: &str, folders: &[String]) -> Option<PathBuf> {
    let Some(name) = argument.strip_prefix("-l") else {
        return (!argument.starts_with('-')).then(|| argument.into());
    };
    let names = name.strip_prefix(':').map_or_else(
        || ["so", "a"].map(|kind| format!("lib{name}.{kind}")).into(),
        |exact| vec![exact.to_string()],
    );
    let mut paths = folders
        .iter()
        .flat_map(|folder| names.iter().map(move |name| Path::new(folder).join(name)));
    paths.find(|path| path.is_file())
}

/// A shared library that gcc has linked with `-ffast-math` does so as soon as it is loaded.
fn library_sets_float_modes(path: &Path) -> bool {
    let bytes = std::fs::read(path).unwrap_or_default();
    let members = ArchiveFile::parse(&*bytes).into_iter().flat_map(|it| it.members().flatten());
    let files = members.filter_map(|member| member.data(&*bytes).ok()).chain([&*bytes]);
    files.filter_map(|it| object::File::parse(it).ok()).any(|file| sets_float_modes(&file))
}

enum Contents {
    /// Halocline compiled nothing in it.
    Foreign,
    Archive(Vec<Vec<u8>>),
    /// With its checksum.
    Shared(Library, u32),
}

fn contents(path: &Path) -> Result<Contents, Box<dyn Error>> {
    let bytes = std::fs::read(path)?;
    let section = |bytes: &[u8], name| {
        Some(object::File::parse(bytes).ok()?.section_by_name(name)?.data().ok()?.to_vec())
    };
    if let Some(carried) = section(&bytes, Library::SECTION) {
        return Ok(Contents::Shared(decode(&carried)?, checksum_of(&carried).unwrap_or(0)));
    }
    let mut members = Vec::new();
    // Some libraries are linker scripts.
    for member in ArchiveFile::parse(&*bytes).into_iter().flat_map(|it| it.members()) {
        let member = member?;
        members.push(match member.is_thin() {
            true => std::fs::read(path.with_file_name(&*String::from_utf8_lossy(member.name())))?,
            false => member.data(&*bytes)?.into(),
        });
    }
    members.retain(|it| object::File::parse(&**it).is_ok());
    let is_ours = members.iter().any(|it| section(it, halocline_bundle::Module::SECTION).is_some());
    Ok(if is_ours { Contents::Archive(members) } else { Contents::Foreign })
}

fn routines(objects: &Objects) -> impl Iterator<Item = &String> {
    objects.modules.iter().flat_map(|it| it.routine_needs.keys().chain(it.refused.keys()))
}

/// The symbols and routines that are used, and not yet defined.
fn wanted(objects: &Objects) -> BTreeSet<String> {
    let mut wanted = objects.undefined.clone();
    wanted.insert("main".into());
    for unit in objects.modules.iter().map(|it| &it.unit) {
        for body in
            unit.constructs.iter().map(|it| &it.body).chain(unit.routines.iter().map(|it| &it.body))
        {
            walk(body, &mut |stmt| wanted.extend(stmt.routine().map(String::from)));
        }
    }
    objects.defined.iter().chain(routines(objects)).for_each(|name| _ = wanted.remove(name));
    wanted
}

/// Adds what the program needs from the libraries among the linker's arguments. Gives the arguments
/// that the linker still needs.
pub fn pull_members(
    objects: &mut Objects,
    arguments: Vec<String>,
    folder: &Path,
) -> Result<Vec<String>, Vec<Diagnostic>> {
    let folders_in = |arguments: &[String]| {
        Vec::from_iter(arguments.iter().filter_map(|it| Some(it.strip_prefix("-L")?.to_owned())))
    };
    let (mut folders, mut pending) = (folders_in(&arguments), arguments);
    // Libraries may name each other, and several may hold one object.
    let (mut seen, mut taken) = (BTreeSet::new(), BTreeSet::new());
    let (mut left, mut waiting, mut is_whole) = (Vec::new(), Vec::new(), false);
    let mut numbers = 0..;
    let mut on_disk = |member: &[u8]| {
        let path = folder.join(format!("member{}.o", numbers.next().unwrap_or(0)));
        write(&path, member).map(|()| path)
    };
    pending.reverse();
    while let Some(argument) = pending.pop() {
        is_whole = argument.ends_with(",--whole-archive")
            || is_whole && !argument.ends_with(",--no-whole-archive");
        let Some(path) = file(&argument, &folders) else {
            left.push(argument);
            continue;
        };
        objects.may_flush = objects.may_flush || library_sets_float_modes(&path);
        let unreadable =
            |why| vec![Diagnostic::error(format!("cannot read {}: {why}", path.display()))];
        let is_new = seen.insert(path.canonicalize().unwrap_or(path.clone()));
        let members = match contents(&path).map_err(unreadable)? {
            Contents::Shared(..) if !is_new => continue,
            Contents::Shared(Library { objects: members, arguments }, checksum) => {
                objects.libraries.push(Included { path: crate::absolute(&path), checksum });
                folders.extend(folders_in(&arguments));
                pending.extend(arguments.into_iter().rev());
                members.into_iter().map(|it| it.into_vec()).collect()
            }
            Contents::Archive(members) if is_whole => members,
            Contents::Archive(members) if is_new => {
                for member in members {
                    let mut own = Objects::default();
                    own.add(on_disk(&member)?).map_err(|error| vec![error])?;
                    waiting.push(own);
                }
                left.push(argument);
                continue;
            }
            Contents::Archive(_) | Contents::Foreign => {
                left.push(argument);
                continue;
            }
        };
        if taken.is_empty() {
            taken = objects.paths.iter().map(|path| read(path)).collect::<Result<_, _>>()?;
        }
        for member in members.iter().filter(|it| taken.insert(it.to_vec())) {
            objects.add(on_disk(member)?).map_err(|error| vec![error])?;
        }
    }
    while !waiting.is_empty() {
        let wanted = wanted(objects);
        let is_wanted = |member: &Objects| {
            member.defined.iter().chain(routines(member)).any(|it| wanted.contains(it))
        };
        let Some(index) = waiting.iter().position(is_wanted) else { break };
        for path in waiting.remove(index).paths {
            objects.add(path).map_err(|error| vec![error])?;
        }
    }
    Ok(left)
}

/// A shared library that has changed since the program took its objects.
pub fn changed_library(bundle: &Bundle) -> Option<&Path> {
    let has_changed = |it: &&Included| {
        it.path.is_file()
            && matches!(contents(&it.path), Ok(Contents::Shared(_, now)) if now != it.checksum)
    };
    bundle.libraries.iter().find(has_changed).map(|it| &*it.path)
}

/// A shared library of these objects. `arguments` are the linker's.
pub fn link_shared(
    objects: &Objects,
    arguments: &[String],
    folder: &Path,
) -> Result<Vec<u8>, Vec<Diagnostic>> {
    // Its other flags, such as its own name, are nothing to a program.
    let needed = arguments.iter().filter_map(|it| match it.strip_prefix("-L") {
        Some(folder) => Some(format!("-L{}", crate::absolute(folder.as_ref()).display())),
        None if it.starts_with("-Wl,-rpath,") || !it.starts_with("-Wl,") => Some(it.clone()),
        None => None,
    });
    let library = Library {
        objects: objects
            .paths
            .iter()
            .map(|it| read(it).map(Into::into))
            .collect::<Result<_, _>>()?,
        arguments: needed.collect(),
    };
    let [carried, source, output] =
        ["carried", "carried.s", "library.so"].map(|it| folder.join(it));
    let encoded = halocline_bundle::encode(&library);
    let encoded = encoded.map_err(|error| vec![Diagnostic::error(error.to_string())])?;
    write(&carried, &encoded)?;
    let stack = ".section .note.GNU-stack,\"\"";
    write(&source, format!("{stack}\n.section {},\"\"\n.incbin \"carried\"\n", Library::SECTION))?;

    let mut command = objects.linker()?;
    command.arg("-o").arg(&output).arg("-I").arg(folder).arg(source);
    command.args(&objects.paths).args(arguments).args(objects.language_libraries()?);
    // The program brings Halocline's runtime.
    command.arg("-Wl,-z,undefs");
    // Meson links a program again only if the names in its libraries have changed.
    command.arg(format!("-Wl,--defsym=__hc_library_{}=0", checksum_of(&encoded).unwrap_or(0)));
    objects.run_linker(command, &output)
}
