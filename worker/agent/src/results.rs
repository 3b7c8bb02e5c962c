//! Stores what a job has left. The job made these folders' content, so none of it is trusted.

use std::path::{Component, Path};

use halocline_api::agent::FileKind;
use halocline_api::names::check_path;
use halocline_api::{Error, FailureKind, limits};
use walkdir::WalkDir;

use crate::fault::{Fault, blame};
use crate::folders::{Folder, open_beneath, submitted_time};
use crate::link::{Link, Stop};
use crate::snapshots::Snapshots;

/// Stores all that can be stored, before it blames the job for what could not be.
pub fn store(link: &Link, folder: &Folder, snapshots: &Snapshots) -> Result<(), Fault> {
    let mut refused = None;
    let mut count = 0;
    for (root, is_own) in [(folder.results(), false), (folder.job(), true)] {
        for entry in WalkDir::new(&root).sort_by_file_name().into_iter().flatten() {
            let path = entry.path().strip_prefix(&root).unwrap_or(entry.path());
            let name = path.to_string_lossy();
            let is_untouched =
                || entry.metadata().is_ok_and(|m| m.modified().ok() == Some(submitted_time()));
            if entry.file_type().is_dir() || is_untouched() {
                continue;
            }
            if entry.path_is_symlink() && leads_out(path, &entry.path().read_link()?) {
                refused.get_or_insert(format!(
                    "the program left {name:?} as a link out of its folder, which is not followed"
                ));
                continue;
            }
            let field = name.strip_prefix("fields/").and_then(|name| name.strip_suffix(".npy"));
            let (kind, stored_as) = match field {
                _ if is_own => (FileKind::File, &*name),
                Some(field) if snapshots.has_sent(field) => continue,
                Some(field) => (FileKind::Field, field),
                None if name == "profile.json" => (FileKind::Profile, &*name),
                None => continue,
            };
            count += 1;
            if count > limits::FILES {
                let message = format!("the program left more than {} files", limits::FILES);
                return Err(blame(FailureKind::DiskLimit, message));
            }
            if link.stopped() >= Some(Stop::Cancel) {
                return Err(Fault::Stopped);
            }
            if !entry.file_type().is_file() || path.to_str().is_none() || check_path(&name).is_err()
            {
                folder.note(&format!(
                    "{name:?} is not stored: only regular files with plain names are"
                ))?;
                continue;
            }
            match link.store(kind, stored_as, || open_beneath(&root, &name)) {
                Err(Error::File(_, cause)) => {
                    folder.note(&format!("{name:?} is not stored: {cause}"))?
                }
                Err(error) if error.status() == Some(422) => {
                    folder.note(&format!("{name:?} is not stored: {error}"))?
                }
                result => result?,
            }
        }
    }
    refused.map_or(Ok(()), |message| Err(blame(FailureKind::BadOutput, message)))
}

/// Only chooses between a note and a failure: no link is ever followed.
fn leads_out(link: &Path, target: &Path) -> bool {
    let ups = target.components().filter(|part| *part == Component::ParentDir).count();
    (target.is_absolute() && !target.starts_with("/job")) || ups >= link.components().count()
}
