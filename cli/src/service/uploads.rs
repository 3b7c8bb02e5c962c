//! Which files a submission holds, and under which names.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use halocline_api::agent::FileKind;
use halocline_api::names::{SourceKind, check_path};
use halocline_api::{Input, Upload, limits};
use walkdir::WalkDir;

use super::connection;

/// What goes into a job's folder.
#[derive(Default)]
pub struct Files {
    pub uploads: Vec<Upload>,
    /// Those that would otherwise be missing, since no upload lies in them.
    pub folders: Vec<String>,
    pub of_jobs: Vec<Input>,
}

/// Follows `..` by its text, as a reader of the `#include` would.
fn normal(path: &Path) -> Result<PathBuf> {
    let mut normal = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            part => normal.push(part),
        }
    }
    Ok(normal)
}

/// The names that `text` includes, whatever the conditions around them: one too many does no harm.
fn includes(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).filter_map(|line| {
        let line = line.trim_start_matches(['\u{feff}', ' ', '\t', '#']);
        let (word, rest) = line.split_at_checked("include".len())?;
        let name = rest.trim_start().strip_prefix(['"', '<', '\''])?.split(['"', '>', '\'']).next();
        name.filter(|_| word.eq_ignore_ascii_case("include"))
    })
}

fn text_name(path: &Path) -> Result<String> {
    let name = path.to_str().with_context(|| format!("the name {path:?} is not UTF-8"))?;
    check_path(name).map_err(anyhow::Error::msg)?;
    Ok(name.to_owned())
}

fn size(path: &Path) -> Result<u64> {
    let found = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(found.is_file(), "{} is no regular file", path.display());
    Ok(found.len())
}

/// walkdir's own message says only "i/o error for operation".
fn found(entry: Result<walkdir::DirEntry, walkdir::Error>) -> Result<PathBuf> {
    entry.map(walkdir::DirEntry::into_path).map_err(|error| {
        match (error.path(), error.io_error()) {
            (Some(path), Some(cause)) => anyhow!("cannot read {}: {cause}", path.display()),
            _ => error.into(),
        }
    })
}

/// The headers in such a folder belong to libraries that the agent's machine has to have too.
fn is_packaged(folder: &Path) -> bool {
    ["/usr/include", "/usr/lib", "/usr/lib64"].iter().any(|it| folder.starts_with(it))
}

fn check_source_size(path: &Path) -> Result<()> {
    ensure!(size(path)? <= limits::SOURCE_BYTES, "{} is too large for a source", path.display());
    Ok(())
}

/// The sources with the headers that they include, laid out as they are here. `-I` flags are
/// rewritten to match. Returns the files, and the names of those that were given.
pub fn sources(given: &[PathBuf], flags: &mut Vec<String>) -> Result<(Files, Vec<String>)> {
    let is_packed = |path: &PathBuf| {
        let kind = SourceKind::of(&path.to_string_lossy());
        kind.is_archive() || halocline_bundle::Bundle::is_at(path)
    };
    let (packed, plain): (Vec<_>, Vec<_>) = given.iter().cloned().partition(is_packed);
    let folders =
        flags.iter().filter_map(|flag| flag.strip_prefix("-I")).filter(|_| !plain.is_empty());
    let folders: Vec<_> = folders.map(|folder| normal(Path::new(folder))).collect::<Result<_>>()?;
    let mut paths: Vec<_> = plain.iter().map(|path| normal(path)).collect::<Result<_>>()?;
    let mut seen: HashSet<_> = paths.iter().cloned().collect();
    let mut next = 0;
    while let Some(path) = paths.get(next).cloned() {
        check_source_size(&path)?;
        ensure!(paths.len() <= limits::FILES, "a job has at most {} files", limits::FILES);
        let text = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        for name in includes(&String::from_utf8_lossy(&text)).filter(|name| !name.starts_with('/'))
        {
            let places = path
                .parent()
                .into_iter()
                .chain(folders.iter().map(PathBuf::as_path).filter(|it| !is_packaged(it)));
            let found = places
                .filter_map(|place| normal(&place.join(name)).ok())
                .filter(|path| path.is_file());
            paths.extend(found.filter(|path| seen.insert(path.clone())));
        }
        next += 1;
    }

    // Names are relative to this folder if it holds them all, so that messages show them as typed.
    let holds_all = |folder: &&Path| {
        paths.iter().all(|path| path.parent().is_some_and(|p| p.starts_with(folder)))
    };
    let here = std::env::current_dir()?;
    let candidates = [here.as_path()]
        .into_iter()
        .chain(paths.first().into_iter().flat_map(|path| path.ancestors()));
    let root = candidates.into_iter().find(holds_all).unwrap_or(&here);
    if packed.is_empty() {
        let (mut folders, given) = (folders.iter(), std::mem::take(flags));
        for flag in given {
            let Some(folder) = flag.starts_with("-I").then(|| folders.next()).flatten() else {
                flags.push(flag);
                continue;
            };
            let inner = folder.strip_prefix(root).ok().filter(|_| !is_packaged(folder));
            flags.extend(inner.map(|inner| format!("-I./{}", inner.display())));
            // Fortran's modules are not sent, so the agent has to look where they are installed.
            let is_installed = is_packaged(folder) || !folder.starts_with(&here);
            let is_absolute = flag.starts_with("-I/") && folder.parent().is_some();
            flags.extend((is_installed && is_absolute).then(|| format!("-I{}", folder.display())));
        }
    }
    let mut uploads = Vec::new();
    for path in &paths {
        uploads.push(Upload {
            name: text_name(path.strip_prefix(root)?)?,
            path: path.clone(),
            kind: FileKind::Source,
        });
    }
    let named = uploads.iter().take(plain.len()).map(|upload| upload.name.clone()).collect();
    for path in packed {
        check_source_size(&path)?;
        let mut name = text_name(Path::new(path.file_name().unwrap_or_default()))?;
        // A program that `halocline cc` has linked is a bundle too.
        if halocline_bundle::Bundle::is_at(&path) && SourceKind::of(&name) != SourceKind::Bundle {
            name += ".hcl";
        }
        uploads.push(Upload { name, path, kind: FileKind::Source });
    }
    Ok((Files { uploads, ..Files::default() }, named))
}

/// All in a folder but hidden files, objects, bundles and archives, which the service would unpack.
/// Returns the files, and their names.
pub fn project(folder: &Path) -> Result<(Files, Vec<String>)> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let kind = SourceKind::of(&name);
        let is_left_over = name.ends_with(".o") || kind == SourceKind::Bundle || kind.is_archive();
        // A service's data folder holds an admin's token.
        let is_service = name == connection::FILE || entry.path().join(connection::FILE).exists();
        entry.depth() == 0 || !(name.starts_with('.') || is_left_over || is_service)
    };
    let mut files = Files::default();
    let entries = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    for entry in entries.into_iter().filter_entry(is_wanted) {
        let path = found(entry)?;
        if path.is_file() || path.is_dir() {
            let is_data = path.is_file() && size(&path)? > limits::SOURCE_BYTES;
            let name = text_name(path.strip_prefix(folder)?)?;
            files.add(path, name, if is_data { FileKind::Input } else { FileKind::Source })?;
        }
    }
    let names = files.uploads.iter().map(|upload| upload.name.clone()).collect();
    Ok((files, names))
}

impl Files {
    /// A folder comes just before all that is in it.
    fn add(&mut self, path: PathBuf, name: String, kind: FileKind) -> Result<()> {
        self.folders.pop_if(|last| Path::new(&name).starts_with(last));
        if path.is_dir() {
            self.folders.push(name);
        } else {
            size(&path)?;
            self.uploads.push(Upload { path, name, kind });
        }
        let count = self.uploads.len().max(self.folders.len());
        ensure!(count <= limits::FILES, "a job has at most {} files", limits::FILES);
        Ok(())
    }

    /// `given` is a path or `ID:NAME`, and `NEW=` before either gives it another name.
    ///
    /// A path below this folder keeps its name, so the program finds it as it would here. Any
    /// other lands in the job's folder under its last part. A folder stands for all in it.
    pub fn add_input(&mut self, given: &Path) -> Result<()> {
        let of_job = |text: &str| {
            let (job, name) = text.split_once(':')?;
            Some(Input { job: Some(job.parse().ok()?), name: name.into(), rename: None })
        };
        let text = given.to_str().filter(|text| !given.exists() && of_job(text).is_none());
        let (rename, given) = match text.and_then(|text| text.split_once('=')) {
            Some((name, rest)) => (Some(name), Path::new(rest)),
            None => (None, given),
        };
        if let Some(input) = given.to_str().filter(|_| !given.exists()).and_then(of_job) {
            self.of_jobs.push(Input { rename: rename.map(str::to_owned), ..input });
            return Ok(());
        }
        let (here, top) = (std::env::current_dir()?, normal(given)?);
        let root = if top.starts_with(&here) { &here } else { top.parent().unwrap_or(&top) };
        let base = rename.map_or(top.strip_prefix(root)?, Path::new);
        for entry in WalkDir::new(&top).follow_links(true).sort_by_file_name() {
            let path = found(entry)?;
            let name: PathBuf = base.join(path.strip_prefix(&top)?).components().collect();
            if !name.as_os_str().is_empty() {
                self.add(path, text_name(&name)?, FileKind::Input)?;
            }
        }
        Ok(())
    }
}

pub fn total_bytes<'a>(uploads: impl Iterator<Item = &'a Upload>) -> Result<u64> {
    uploads.map(|upload| size(&upload.path)).sum()
}
