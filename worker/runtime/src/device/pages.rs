//! Device memory for the devices that run on the host: pages of an address range of its own.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::MetadataExt;

use anyhow::{Result, ensure};

use super::Mailbox;
use crate::process::guards::PAGE;

/// Inaccessible addresses on both sides of a buffer, so that a stray subscript faults.
const GUARD: u64 = 2 << 20;

fn check(succeeded: bool, what: &str) -> Result<()> {
    ensure!(succeeded, "cannot {what}: {}", std::io::Error::last_os_error());
    Ok(())
}

pub fn reserve(bytes: u64) -> Result<u64> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let length = (bytes + 2 * GUARD) as usize;
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), length, libc::PROT_NONE, flags, -1, 0) };
    check(start != libc::MAP_FAILED, "reserve addresses")?;
    // SAFETY: advice on our own mapping. Without huge pages it is merely slower.
    unsafe { libc::madvise(start, length, libc::MADV_HUGEPAGE) };
    Ok(start as u64 + GUARD)
}

pub fn unreserve(start: u64, bytes: u64) -> Result<()> {
    // SAFETY: the range is one that `reserve` made, and its buffer is gone.
    let status = unsafe { libc::munmap((start - GUARD) as _, (bytes + 2 * GUARD) as usize) };
    check(status == 0, "release addresses")
}

pub fn back(range: &Range<u64>) -> bool {
    let start = range.start / *PAGE * *PAGE;
    let (pages, length) = (start as *mut libc::c_void, (range.end - start) as usize);
    // SAFETY: the range lies in a reservation.
    unsafe { libc::mprotect(pages, length, libc::PROT_READ | libc::PROT_WRITE) == 0 }
}

/// After a fork, the next write would move a page away from where a device finds it.
pub fn keep_from_children(range: &Range<u64>) -> Result<()> {
    let (start, length) = (range.start as *mut libc::c_void, (range.end - range.start) as usize);
    // SAFETY: advice on our own mapping.
    check(
        unsafe { libc::madvise(start, length, libc::MADV_DONTFORK) } == 0,
        "keep memory from children",
    )
}

/// The range must be whole pages.
pub fn unback(range: &Range<u64>) -> Result<()> {
    let (start, length) = (range.start as *mut libc::c_void, (range.end - range.start) as usize);
    // SAFETY: the range lies in a reservation, and its contents are no longer wanted.
    let done = unsafe {
        libc::madvise(start, length, libc::MADV_DONTNEED) == 0
            && libc::mprotect(start, length, libc::PROT_NONE) == 0
    };
    check(done, "release memory")
}

pub fn clear(range: &Range<u64>) {
    // SAFETY: the range is backed, and no kernel is running.
    unsafe { std::ptr::write_bytes(range.start as *mut u8, 0, (range.end - range.start) as usize) };
}

/// This rank's share of the memory that the kernel can still give out.
pub fn free_bytes(local_ranks: usize) -> u64 {
    let listed = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let line = listed.lines().find_map(|line| line.strip_prefix("MemAvailable:"));
    let kibibytes = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<u64>().ok());
    kibibytes.map_or(u64::MAX, |kibibytes| kibibytes * 1024 / local_ranks as u64)
}

/// A file in memory, which another process opens through `/proc`.
pub fn mailbox(bytes: u64) -> Result<Mailbox> {
    let file = crate::object::in_memory(&[], false)?;
    file.set_len(bytes)?;
    let start = map(&file)?.start;
    let path = format!("/proc/{}/fd/{}", std::process::id(), file.into_raw_fd());
    Ok(Mailbox { start, bytes, handle: postcard::to_stdvec(&(&path, identity(&path)?))? })
}

pub fn open_mailbox(handle: &[u8]) -> Result<Range<u64>> {
    let (path, wanted): (&str, [u64; 2]) = postcard::from_bytes(handle)?;
    // Ranks in containers of their own may all have the same process number.
    ensure!(identity(path)? == wanted, "the other rank's process cannot be seen from here");
    map(&File::options().read(true).write(true).open(path)?)
}

fn identity(path: &str) -> Result<[u64; 2]> {
    Ok(std::fs::metadata(path).map(|file| [file.dev(), file.ino()])?)
}

fn map(file: &File) -> Result<Range<u64>> {
    let (bytes, access) = (file.metadata()?.len(), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    let start = unsafe {
        libc::mmap(
            std::ptr::null_mut(),
            bytes as usize,
            access,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            0,
        )
    };
    check(start != libc::MAP_FAILED, "map a mailbox")?;
    Ok(start as u64..start as u64 + bytes)
}

pub fn pin(bytes: usize) -> *mut u8 {
    Box::into_raw(vec![0u64; bytes.div_ceil(8)].into_boxed_slice()).cast()
}

/// # Safety
/// The memory must come from `pin(bytes)`.
pub unsafe fn unpin(memory: *mut u8, bytes: usize) {
    let words = std::ptr::slice_from_raw_parts_mut(memory.cast::<u64>(), bytes.div_ceil(8));
    // SAFETY: as the caller promises.
    drop(unsafe { Box::from_raw(words) });
}

/// The methods of `Device` that are the same wherever device memory is the host's own.
macro_rules! host_side_copies {
    () => {
        fn clear(&self, range: Range<u64>) -> Result<()> {
            pages::clear(&range);
            Ok(())
        }

        fn unbacks_parts(&self) -> bool {
            true
        }

        fn pin(&self, bytes: usize) -> Result<*mut u8> {
            Ok(pages::pin(bytes))
        }

        unsafe fn unpin(&self, memory: *mut u8, bytes: usize) -> Result<()> {
            // SAFETY: as the caller promises.
            unsafe { pages::unpin(memory, bytes) };
            Ok(())
        }

        fn open_mailbox(&self, handle: &[u8]) -> Result<u64> {
            Ok(pages::open_mailbox(handle)?.start)
        }

        fn copy_across(&self, _: Stream, to: u64, from: u64, bytes: u64) -> Result<()> {
            // SAFETY: both are backed, and one is a mailbox that the other is not in.
            unsafe {
                std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes as usize)
            };
            Ok(())
        }

        unsafe fn deliver(
            &self,
            from: u64,
            to: &[std::sync::atomic::AtomicU64],
            count: usize,
            ticket: u64,
        ) -> Result<()> {
            // SAFETY: the caller has backed the words.
            let words = unsafe { std::slice::from_raw_parts(from as *const u64, count) };
            super::delivery::write(words, ticket, to);
            self.clear(from..from + 8 * count as u64)
        }

        unsafe fn copy_in(&self, _: Stream, to: u64, from: *const [u8]) -> Result<()> {
            // SAFETY: the caller vouches for the host's bytes, and has backed the device's.
            unsafe { std::ptr::copy_nonoverlapping(from.cast(), to as *mut u8, from.len()) };
            Ok(())
        }

        unsafe fn copy_out(&self, _: Stream, to: *mut [u8], from: u64) -> Result<()> {
            // SAFETY: the caller vouches for the host's bytes, and has backed the device's.
            unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to.cast(), to.len()) };
            Ok(())
        }
    };
}

pub(super) use host_side_copies;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mailbox_is_not_taken_for_another_under_the_same_path() {
        let [own, other] = [*PAGE, 2 * *PAGE].map(|bytes| mailbox(bytes).unwrap().handle);
        let parts = |handle| postcard::from_bytes::<(&str, [u64; 2])>(handle).unwrap();
        let mistaken = postcard::to_stdvec(&(parts(&own).0, parts(&other).1)).unwrap();
        assert!(open_mailbox(&mistaken).is_err());
        assert_eq!(open_mailbox(&other).unwrap().count(), 2 * *PAGE as usize);
    }
}
