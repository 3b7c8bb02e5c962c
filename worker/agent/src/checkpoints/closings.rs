//! Learns from the kernel when a restart file has been closed, or renamed into its place.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use halocline_api::names::Globs;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};

/// Watches are a resource of the whole node.
const MOST_FOLDERS: usize = 64;

pub struct Closings {
    inotify: Inotify,
    root: PathBuf,
    /// Beneath `root`.
    folders: HashMap<WatchDescriptor, PathBuf>,
}

impl Closings {
    pub fn new(root: PathBuf) -> nix::Result<Closings> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        Ok(Closings { inotify, root, folders: HashMap::new() })
    }

    /// Watches the root, and the folders of these files.
    pub fn follow<'a>(&mut self, files: impl Iterator<Item = &'a String>) {
        let events = AddWatchFlags::IN_CLOSE_WRITE
            | AddWatchFlags::IN_MOVED_TO
            | AddWatchFlags::IN_ONLYDIR
            | AddWatchFlags::IN_DONT_FOLLOW;
        for folder in [Path::new("")].into_iter().chain(files.flat_map(|it| Path::new(it).parent()))
        {
            if self.folders.len() < MOST_FOLDERS && self.folders.values().all(|it| it != folder) {
                let watch = self.inotify.add_watch(&self.root.join(folder), events);
                self.folders.extend(watch.map(|watch| (watch, folder.into())));
            }
        }
    }

    /// Whether a file that matches has been closed or renamed since the last call.
    pub fn have_come(&mut self, globs: &Globs) -> bool {
        let mut have_come = false;
        for event in self.inotify.read_events().unwrap_or_default() {
            let path = self.folders.get(&event.wd).zip(event.name).map(|(it, name)| it.join(name));
            // An event with no name says that others were lost, or that a folder has gone.
            have_come |= path.is_none_or(|path| globs.matches(&path.to_string_lossy()));
            if event.mask.contains(AddWatchFlags::IN_IGNORED) {
                self.folders.remove(&event.wd);
            }
        }
        have_come
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::thread::sleep;
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_the_closing_or_renaming_of_a_matching_file_counts() {
        let (job, globs) = (tempfile::tempdir().unwrap(), Globs::new(&["state/*.nc".into()]));
        fs::create_dir(job.path().join("state")).unwrap();
        let mut closings = Closings::new(job.path().into()).unwrap();
        closings.follow(["state/u.nc".to_owned()].iter());

        let open = File::create(job.path().join("state/u.nc")).unwrap();
        fs::write(job.path().join("state/v.partial"), "v").unwrap();
        assert!(!closings.have_come(&globs));
        drop(open);
        // A child that another test has forked holds the file too, until it starts its program.
        let mut tries = (0..6000).inspect(|_| sleep(Duration::from_millis(10)));
        assert!(tries.any(|_| closings.have_come(&globs)));
        assert!(!closings.have_come(&globs));
        fs::rename(job.path().join("state/v.partial"), job.path().join("state/v.nc")).unwrap();
        assert!(closings.have_come(&globs));
    }
}
