//! Shared objects, loaded from memory.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};

use anyhow::{Result, ensure};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

/// A file in memory with these contents. With `inherited`, it stays open across `exec`.
pub fn in_memory(bytes: &[u8], inherited: bool) -> Result<File> {
    let flags = if inherited { 0 } else { libc::MFD_CLOEXEC };
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"halocline".as_ptr(), flags) };
    ensure!(descriptor >= 0, "cannot make a file in memory: {}", std::io::Error::last_os_error());
    // SAFETY: the descriptor is new, and nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(bytes)?;
    Ok(file)
}

/// Loads without touching the disk, where a job may not be allowed to execute files.
pub fn load(bytes: &[u8]) -> Result<Library> {
    let file = in_memory(bytes, false)?;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    // The loader knows an object by its path, so this number must never be used again.
    std::mem::forget(file);
    // SAFETY: running the object's initialisers is what the caller asks for.
    Ok(unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }?)
}
