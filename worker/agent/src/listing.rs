//! What lies in a job's folder, and whether it has changed. The job made it, so none is trusted.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use halocline_api::names::check_path;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// Past this, a tree would take too long to look at.
pub const MOST_ENTRIES: usize = 200_000;

/// Tells one version of a file from any other. A program can set the time of a file's last write,
/// but not that of its last change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub bytes: u64,
    written: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Stamp {
        Stamp {
            inode: file.ino(),
            bytes: file.len(),
            written: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    /// A name for a copy of this version.
    pub fn file_name(&self) -> String {
        let Stamp { inode, bytes, changed: (seconds, nanoseconds), .. } = self;
        format!("{inode}-{bytes}-{seconds}.{nanoseconds}")
    }
}

/// Regular files, by their paths.
pub type Files = BTreeMap<String, Stamp>;

#[derive(Default)]
pub struct Listing {
    pub files: Files,
    /// Links, devices, and files whose names cannot be stored.
    pub others: Vec<PathBuf>,
}

pub fn list(root: &Path, is_wanted: impl Fn(&str) -> bool) -> Listing {
    let mut listing = Listing::default();
    for entry in WalkDir::new(root).max_depth(65).into_iter().take(MOST_ENTRIES + 1).flatten() {
        let path = entry.relative_path();
        if entry.file_type().is_dir() || !is_wanted(&path.to_string_lossy()) {
            continue;
        }
        match path.to_str().filter(|name| entry.file_type().is_file() && check_path(name).is_ok()) {
            Some(name) => listing.files.extend(
                entry.path().symlink_metadata().map(|file| (name.into(), Stamp::of(&file))),
            ),
            None => listing.others.push(path.into()),
        }
    }
    listing
}
