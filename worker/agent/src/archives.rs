//! Unpacks a stranger's archive: regular files and folders only, in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use flate2::bufread::GzDecoder;
use halocline_api::FailureKind;
use halocline_api::names::SourceKind;

use crate::fault::{Fault, blame};
use crate::folders::submitted_time;

/// `create` makes the file for a member's name and size, or with no size the folder. No more than
/// `most` bytes are inflated.
pub fn unpack(
    name: &str,
    archive: File,
    most: u64,
    mut create: impl FnMut(&str, Option<u64>) -> Result<Option<File>, Fault>,
) -> Result<(), Fault> {
    let format = SourceKind::of(name);
    let damaged = |error: io::Error| match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => error.into(),
        _ => blame(FailureKind::BadInput, format!("cannot unpack {name:?}: {error}")),
    };
    let mut place = |member: &str, is_plain: bool, bytes: Option<u64>, content: &mut dyn Read| {
        let member = member.trim_start_matches("./").trim_end_matches('/');
        // macOS adds these beside each file, with the same extension.
        let is_foreign = member.split('/').any(|part| part == "__MACOSX" || part.starts_with("._"));
        if is_foreign || (bytes.is_none() && matches!(member, "" | ".")) {
            return Ok(());
        }
        if !is_plain {
            return Err(blame(
                FailureKind::BadInput,
                format!("{member:?} in {name:?} is no regular file"),
            ));
        }
        let (Some(mut file), Some(bytes)) = (create(member, bytes)?, bytes) else { return Ok(()) };
        // One byte more, since a checksum is checked at the end.
        if io::copy(&mut content.take(bytes + 1), &mut file).map_err(damaged)? != bytes {
            return Err(damaged(io::Error::other(format!("{member:?} has not its stated size"))));
        }
        Ok(file.set_modified(submitted_time())?)
    };
    if format == SourceKind::Zip {
        let mut zip = zip::ZipArchive::new(archive).map_err(|error| damaged(error.into()))?;
        for index in 0..zip.len() {
            let mut member = zip.by_index(index).map_err(|error| damaged(error.into()))?;
            // Most tools write UTF-8 without saying so, and some on Windows write backslashes.
            let path = str::from_utf8(member.name_raw()).map(Into::into).or_else(|_| member.name());
            let path = path.map_err(|error| damaged(error.into()))?.replace('\\', "/");
            let bytes = (!member.is_dir()).then(|| member.size());
            place(&path, !member.is_symlink(), bytes, &mut member)?;
        }
        return Ok(());
    }
    let content: Box<dyn Read> = match format {
        SourceKind::GzippedTar => Box::new(Gzip(Some(GzDecoder::new(BufReader::new(archive))))),
        _ => Box::new(archive),
    };
    let allowance = std::cell::Cell::new(HEADER_BYTES);
    let mut tar = tar::Archive::new(Rationed(content.take(most), &allowance));
    for member in tar.entries().map_err(damaged)? {
        let mut member = member.map_err(damaged)?;
        allowance.set(member.size().saturating_add(HEADER_BYTES));
        let kind = member.header().entry_type();
        if !kind.is_pax_global_extensions() {
            let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
            let bytes = (!kind.is_dir()).then(|| member.size());
            place(&path, kind.is_file() || kind.is_dir(), bytes, &mut member)?;
        }
        io::copy(&mut member, &mut io::sink()).map_err(damaged)?;
        allowance.set(HEADER_BYTES);
    }
    // gzip's checksum follows the end of the tar file.
    io::copy(&mut tar.into_inner().0, &mut io::sink()).map(drop).map_err(damaged)
}

/// Reads all members of a gzip file. As `gzip` does, it passes over any padding after the last.
struct Gzip(Option<GzDecoder<BufReader<File>>>);

impl Read for Gzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            match member.read(buffer)? {
                0 if !buffer.is_empty() => {
                    let has_more = member.get_mut().fill_buf()?.first() == Some(&0x1f);
                    self.0 = self
                        .0
                        .take()
                        .filter(|_| has_more)
                        .map(|it| GzDecoder::new(it.into_inner()));
                }
                count => return Ok(count),
            }
        }
        Ok(0)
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
