//! Transfers that nothing overlaps: to and from the host, and whole slabs between ranks.
//!
//! Every rank goes through them in one shared order, so blocking sends cannot deadlock.

use std::ops::Range;

use anyhow::Result;
use halocline_plan::{BufferId, Transfer};

use super::Engine;
use crate::comm::Tag;
use crate::device::Stream;

const PIECE: u64 = 8 << 20;

/// The host's copy of a buffer. Only rank 0 has one.
#[derive(Clone, Copy)]
pub struct HostCopy(pub *mut u8);

impl HostCopy {
    pub const NONE: HostCopy = HostCopy(std::ptr::null_mut());

    fn part(self, bytes: &Range<u64>) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(
            self.0.wrapping_add(bytes.start as usize),
            (bytes.end - bytes.start) as usize,
        )
    }
}

fn pieces(bytes: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
    bytes.clone().step_by(PIECE as usize).map(|start| start..bytes.end.min(start + PIECE))
}

impl Engine {
    /// # Safety
    /// On rank 0, the runs of `host` must be readable.
    pub(super) unsafe fn upload(
        &mut self,
        buffer: BufferId,
        runs: &[Range<u64>],
        table: bool,
        host: HostCopy,
    ) -> Result<()> {
        let me = self.comm.rank;
        for run in runs {
            for Transfer { bytes, to, .. } in self.directory.upload(buffer, run.clone(), table) {
                if to == me {
                    self.memory.hold(&*self.device, buffer, &bytes)?;
                }
                for piece in pieces(&bytes).filter(|_| me == 0 || to == me) {
                    let from = if me == 0 { host.part(&piece) } else { self.receive(0, &piece)? };
                    // SAFETY: the bytes are the caller's, or the staging's.
                    let from = unsafe { &*from };
                    if to != me {
                        self.comm.send(to, Tag::Data, from);
                        continue;
                    }
                    self.write(buffer, piece.start, from)?;
                    self.profile.rank.uploaded_bytes += piece.end - piece.start;
                    if table {
                        let copy = self.tables.entry(buffer).or_default();
                        copy.resize(copy.len().max(piece.end as usize), 0);
                        copy[piece.start as usize..piece.end as usize].copy_from_slice(from);
                    }
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// On rank 0, the runs of `host` must be writable.
    pub(super) unsafe fn download(
        &mut self,
        buffer: BufferId,
        runs: &[Range<u64>],
        host: HostCopy,
    ) -> Result<()> {
        let me = self.comm.rank;
        for run in runs {
            let mut done = run.start;
            let zero = |bytes: Range<u64>| {
                if me == 0 {
                    // SAFETY: as the caller promises.
                    unsafe { &mut *host.part(&bytes) }.fill(0);
                }
            };
            for Transfer { bytes, from, .. } in self.directory.download(buffer, run.clone()) {
                zero(std::mem::replace(&mut done, bytes.end)..bytes.start);
                for piece in pieces(&bytes) {
                    if from == me {
                        self.profile.rank.downloaded_bytes += piece.end - piece.start;
                    }
                    match (me == 0, from == me) {
                        // SAFETY: as the caller promises.
                        (true, true) => {
                            self.read(buffer, piece.start, unsafe { &mut *host.part(&piece) })?
                        }
                        // SAFETY: as the caller promises.
                        (true, false) => self
                            .comm
                            .receive_into(from, Tag::Data, unsafe { &mut *host.part(&piece) }),
                        (false, true) => self.send(buffer, &piece, 0)?,
                        (false, false) => {}
                    }
                }
            }
            zero(done..run.end);
        }
        Ok(())
    }

    pub(super) fn move_slabs(&mut self, transfers: &[Transfer]) -> Result<()> {
        for Transfer { buffer, bytes, from, to } in transfers {
            for piece in pieces(bytes) {
                if *from == self.comm.rank {
                    self.send(*buffer, &piece, *to)?;
                } else {
                    let staged = self.receive(*from, &piece)?;
                    // SAFETY: nothing else uses the staging.
                    self.write(*buffer, piece.start, unsafe { &*staged })?;
                }
            }
        }
        Ok(())
    }

    fn stage(&mut self, piece: &Range<u64>) -> Result<*mut [u8]> {
        let bytes = (piece.end - piece.start) as usize;
        self.bulk_staging.reserve(&*self.device, bytes)?;
        Ok(self.bulk_staging.part(0..bytes))
    }

    fn send(&mut self, buffer: BufferId, piece: &Range<u64>, to: usize) -> Result<()> {
        // SAFETY: nothing else uses the staging.
        let staged = unsafe { &mut *self.stage(piece)? };
        self.read(buffer, piece.start, staged)?;
        self.comm.send(to, Tag::Data, staged);
        Ok(())
    }

    fn receive(&mut self, from: usize, piece: &Range<u64>) -> Result<*mut [u8]> {
        let staged = self.stage(piece)?;
        // SAFETY: nothing else uses the staging.
        self.comm.receive_into(from, Tag::Data, unsafe { &mut *staged });
        Ok(staged)
    }

    fn write(&self, buffer: BufferId, offset: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the copy ends before this returns.
        unsafe { self.device.copy_in(Stream::Main, self.memory.address(buffer) + offset, bytes) }?;
        self.device.mark(Stream::Main)?.wait()
    }

    fn read(&self, buffer: BufferId, offset: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the copy ends before this returns.
        unsafe { self.device.copy_out(Stream::Main, bytes, self.memory.address(buffer) + offset) }?;
        self.device.mark(Stream::Main)?.wait()
    }
}
