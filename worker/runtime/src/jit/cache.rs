//! Assembled code and tuning results on disk. A cache that cannot be used is merely empty.

use std::fs::{self, File, TryLockError};
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use sha2::{Digest, Sha256};

use crate::device::Bequest;

pub struct Cache {
    folder: Option<PathBuf>,
    most_bytes: u64,
    /// What this process may still write before it looks at the size of the whole again.
    allowance: AtomicU64,
    has_pruned: AtomicBool,
}

/// The turn to build one entry.
pub struct Lock {
    file: File,
    path: PathBuf,
    bequest: Option<PathBuf>,
}

impl Lock {
    pub fn bequest(&self) -> Option<Bequest<'_>> {
        self.bequest.as_deref().map(|path| Bequest { path, lock: &self.file })
    }
}

impl Drop for Lock {
    /// Closing the file is not enough, since a child that the program has forked has it open too.
    fn drop(&mut self) {
        // Two may then hold a lock of this name at once, but both will find the entry.
        let _ = fs::remove_file(&self.path);
        let _ = self.file.unlock();
    }
}

/// The cache may outgrow its size by this part of it, for each process that is writing to it.
const SLACK: u64 = 16;
/// The holder of a lock may be stopped or stuck, so after this long the entry is built without it.
const PATIENCE: Duration = Duration::from_secs(10);

pub fn key(parts: &[&str]) -> String {
    let digest = parts
        .iter()
        .fold(Sha256::new(), |digest, part| digest.chain_update(part).chain_update([0]));
    hex::encode(digest.finalize())
}

/// It names generated code, so two values must never share one.
pub fn digest(value: &impl Hash) -> u128 {
    struct Bytes(Vec<u8>);
    impl Hasher for Bytes {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            unreachable!("only the bytes are wanted")
        }
    }
    let mut bytes = Bytes(Vec::new());
    value.hash(&mut bytes);
    u128::from_le_bytes(Sha256::digest(bytes.0)[..16].try_into().expect("it has 32 bytes"))
}

/// The folder of all the user's caches.
pub fn cache_home() -> Option<PathBuf> {
    let given = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    given.filter(|base| base.is_absolute()).or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

impl Cache {
    pub fn open(most_bytes: u64) -> Cache {
        Cache::at(cache_home().map(|base| base.join("halocline")), most_bytes)
    }

    pub fn at(folder: Option<PathBuf>, most_bytes: u64) -> Cache {
        let usable = |folder: &PathBuf| {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).is_ok()
        };
        let (allowance, has_pruned) = ((most_bytes / SLACK).into(), false.into());
        Cache { folder: folder.filter(usable), most_bytes, allowance, has_pruned }
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let path = self.folder.as_ref()?.join(key);
        let mut bytes = fs::read(&path).ok()?;
        // Loading damaged machine code would crash, or worse.
        let stored = bytes.split_off(bytes.len().checked_sub(Sha256::output_size())?);
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        (*stored == *Sha256::digest(&bytes)).then_some(bytes)
    }

    /// Where a compiler that outlives the run may leave an entry's contents.
    fn bequest(&self, key: &str) -> Option<PathBuf> {
        self.folder
            .as_ref()
            .filter(|_| self.keeps_anything())
            .map(|it| it.join(format!("{key}.left")))
    }

    /// As `get`, for an entry that may have come that way.
    pub fn get_or_inherit(&self, key: &str) -> Option<Vec<u8>> {
        self.get(key).or_else(|| {
            let path = self.bequest(key)?;
            let bytes = fs::read(&path).ok()?;
            self.put(key, &bytes);
            let _ = (fs::remove_file(path.with_extension("lock")), fs::remove_file(path));
            Some(bytes)
        })
    }

    pub fn has(&self, key: &str) -> bool {
        self.folder.as_ref().is_some_and(|folder| folder.join(key).exists())
    }

    pub fn keeps_anything(&self) -> bool {
        self.folder.is_some() && self.most_bytes > 0
    }

    /// A run that adds any code looks at the size of the whole, so that many runs cannot outgrow it.
    pub fn put_code(&self, key: &str, binary: &[u8]) {
        if !self.has_pruned.swap(true, Ordering::Relaxed) {
            self.allowance.store(0, Ordering::Relaxed);
        }
        self.put(key, binary);
    }

    pub fn put(&self, key: &str, bytes: &[u8]) {
        let Some(folder) = &self.folder else { return };
        let write = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(bytes)?;
            file.write_all(&Sha256::digest(bytes))?;
            file.persist(folder.join(key))?;
            let spend = |left: u64| left.checked_sub(bytes.len() as u64 + 1);
            if self.allowance.try_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_ok() {
                return Ok(());
            }
            self.allowance.store(self.most_bytes / SLACK, Ordering::Relaxed);
            self.prune(folder)
        };
        let _ = write();
    }

    /// Lets one process at a time build an entry, so that the ranks of a node build it once.
    pub fn lock(&self, key: &str) -> Option<Lock> {
        self.lock_within(key, PATIENCE)
    }

    fn lock_within(&self, key: &str, patience: Duration) -> Option<Lock> {
        let path = self.folder.as_ref()?.join(format!("{key}.lock"));
        let file = File::create(&path).ok()?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Some(Lock { file, path, bequest: self.bequest(key) }),
                Err(TryLockError::WouldBlock) if start.elapsed() < patience => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Err(_) => return None,
            }
        }
    }

    /// Removes the entries that have gone unused for longest.
    fn prune(&self, folder: &PathBuf) -> std::io::Result<()> {
        let entries = fs::read_dir(folder)?.flatten().filter_map(|entry| {
            let file = entry.metadata().ok()?;
            Some((file.modified().ok()?, file.len(), entry.path()))
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort();
        let mut total = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            total += bytes;
            if total > self.most_bytes {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_unused_for_longest_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(Some(folder.path().into()), 2500);
        for name in ["used", "unused"] {
            cache.put(name, &[1; 1000]);
            File::open(folder.path().join(name))
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH)
                .unwrap();
        }
        assert_eq!(cache.get("used"), Some(vec![1; 1000]));
        cache.put("new", &[2; 1000]);
        assert_eq!(
            ["used", "unused", "new"].map(|name| cache.get(name).is_some()),
            [true, false, true]
        );
    }

    #[test]
    fn a_lock_ends_though_its_file_stays_open() {
        let folder = tempfile::tempdir().unwrap();
        let lock = Cache::at(Some(folder.path().into()), 1 << 20).lock("code").unwrap();
        let (_inherited, waiting) =
            (lock.file.try_clone().unwrap(), File::open(&lock.path).unwrap());
        assert!(waiting.try_lock().is_err());
        drop(lock);
        waiting.try_lock().unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn a_lock_that_is_never_given_up_is_not_waited_for_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(Some(folder.path().into()), 1 << 20);
        let is_had = |key| cache.lock_within(key, Duration::from_millis(20)).is_some();
        let stuck = cache.lock("code");
        assert_eq!(["code", "other"].map(is_had), [false, true]);
        drop(stuck);
        assert!(is_had("code"));
    }

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(Some(folder.path().into()), 1 << 20);
        cache.put("code", &[1; 1000]);
        File::options()
            .write(true)
            .open(folder.path().join("code"))
            .unwrap()
            .write_all(&[9])
            .unwrap();
        assert_eq!(cache.get("code"), None);
    }
}
