//! Fills a job's folder with what was submitted.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek};
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::path::Path;
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use halocline_api::agent::{FileKind, StoredFile};
use halocline_api::names::{SourceKind, check_path, is_makefile};
use halocline_api::{FailureKind, limits};

use crate::fault::{Fault, blame};
use crate::folders::{Folder, job_id, make_for_job};
use crate::link::Link;

/// Every submitted file gets this time, which tells it from those that the job writes.
pub fn submitted_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)
}

pub struct Inputs<'a> {
    link: &'a Link,
    folder: &'a Folder,
    disk: ByteSize,
    bytes: u64,
    /// In the order in which they were placed.
    pub names: Vec<String>,
}

impl<'a> Inputs<'a> {
    pub fn new(link: &'a Link, folder: &'a Folder, disk: ByteSize) -> Inputs<'a> {
        Inputs { link, folder, disk, bytes: 0, names: Vec::new() }
    }

    /// Archives are unpacked in place of being kept. Nothing in the folder is a link until the
    /// program runs, so a checked name stays inside it.
    pub fn fetch(&mut self, files: &[StoredFile], kind: FileKind) -> Result<(), Fault> {
        for stored in files.iter().filter(|file| file.kind == kind) {
            let format = SourceKind::of(&stored.name);
            if format.is_archive() {
                let path = self.folder.0.join("archive");
                let mut archive = File::create_new(&path)?;
                self.link.fetch(stored, &archive)?;
                archive.rewind()?;
                self.unpack(&stored.name, format, archive)?;
                fs::remove_file(path)?;
            } else {
                let file = self.create(&stored.name, stored.bytes)?;
                self.link.fetch(stored, &file)?;
                file.set_modified(submitted_time())?;
            }
        }
        Ok(())
    }

    /// An archive of a project usually holds one folder. If the Makefile is there, that becomes the
    /// job's folder, where the program looks for its data.
    pub fn enter_project(&mut self) -> io::Result<()> {
        let Some((top, _)) = self.names.first().and_then(|name| name.split_once('/')) else {
            return Ok(());
        };
        let inner = |name: &String| Some(name.strip_prefix(top)?.strip_prefix('/')?.to_owned());
        let names: Option<Vec<_>> = self.names.iter().map(inner).collect();
        let is_top_makefile = |name: &String| !name.contains('/') && is_makefile(name);
        if let Some(names) = names.filter(|names| names.iter().any(is_top_makefile)) {
            let (job, outer) = (self.folder.job(), self.folder.0.join("outer"));
            fs::rename(&job, &outer)?;
            fs::rename(outer.join(top), job)?;
            self.names = names;
        }
        Ok(())
    }

    fn create(&mut self, name: &str, bytes: u64) -> Result<File, Fault> {
        check_path(name).map_err(|message| blame(FailureKind::BadInput, message))?;
        self.bytes = self.bytes.saturating_add(bytes);
        self.names.push(name.to_owned());
        if self.bytes > self.disk.as_u64() || self.names.len() > limits::FILES {
            let message = format!(
                "the submitted files exceed {}, or number more than {}",
                self.disk,
                limits::FILES
            );
            return Err(blame(FailureKind::DiskLimit, message));
        }
        let create = || {
            let folders = Path::new(name).ancestors().skip(1).collect::<Vec<_>>();
            folders
                .iter()
                .rev()
                .try_for_each(|inner| make_for_job(&self.folder.job().join(inner)))?;
            // A submission carries no modes, and a Makefile may run a script of its own.
            let mut options = File::options();
            options.write(true).create_new(true).mode(0o755);
            let file = options.open(self.folder.job().join(name))?;
            fchown(&file, job_id(), job_id()).map(|()| file)
        };
        create().map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory => blame(
                FailureKind::BadInput,
                format!("{name:?} clashes with another submitted file"),
            ),
            _ => error.into(),
        })
    }

    fn unpack(&mut self, name: &str, format: SourceKind, archive: File) -> Result<(), Fault> {
        let damaged = |error: io::Error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => error.into(),
            _ => blame(FailureKind::BadInput, format!("cannot unpack {name:?}: {error}")),
        };
        let most = self.disk.as_u64().saturating_mul(2);
        let mut place = |member: &str, is_plain: bool, bytes: u64, content: &mut dyn Read| {
            let member = member.trim_start_matches("./");
            // macOS adds these beside each file, with the same extension.
            if member.split('/').any(|part| part == "__MACOSX" || part.starts_with("._")) {
                return Ok(());
            }
            if !is_plain {
                return Err(blame(
                    FailureKind::BadInput,
                    format!("{member:?} in {name:?} is no regular file"),
                ));
            }
            let mut file = self.create(member, bytes)?;
            // One byte more, since a checksum is checked at the end.
            if io::copy(&mut content.take(bytes + 1), &mut file).map_err(damaged)? != bytes {
                return Err(damaged(io::Error::other(format!(
                    "{member:?} has not its stated size"
                ))));
            }
            Ok(file.set_modified(submitted_time())?)
        };
        if format == SourceKind::Zip {
            let mut zip = zip::ZipArchive::new(archive).map_err(|error| damaged(error.into()))?;
            for index in 0..zip.len() {
                let mut member = zip.by_index(index).map_err(|error| damaged(error.into()))?;
                // Most tools write UTF-8 without saying so, and some on Windows write backslashes.
                let path =
                    str::from_utf8(member.name_raw()).unwrap_or(member.name()).replace('\\', "/");
                if !member.is_dir() {
                    place(&path, !member.is_symlink(), member.size(), &mut member)?;
                }
            }
            return Ok(());
        }
        let content: Box<dyn Read> = match format {
            SourceKind::GzippedTar => Box::new(flate2::read::MultiGzDecoder::new(archive)),
            _ => Box::new(archive),
        };
        let allowance = std::cell::Cell::new(HEADER_BYTES);
        let mut tar = tar::Archive::new(Rationed(content.take(most), &allowance));
        for member in tar.entries().map_err(damaged)? {
            let mut member = member.map_err(damaged)?;
            allowance.set(member.size().saturating_add(HEADER_BYTES));
            let kind = member.header().entry_type();
            if !kind.is_dir() && !kind.is_pax_global_extensions() {
                let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
                place(&path, kind.is_file(), member.size(), &mut member)?;
            }
            io::copy(&mut member, &mut io::sink()).map_err(damaged)?;
            allowance.set(HEADER_BYTES);
        }
        Ok(())
    }
}

/// The tar reader holds a member's extended header in memory, however long it claims to be.
const HEADER_BYTES: u64 = 1 << 20;

struct Rationed<'a, R>(R, &'a std::cell::Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(count as u64);
        self.1.set(left.ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(count)
    }
}
