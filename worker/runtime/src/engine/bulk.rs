//! Transfers to and from the host, a piece at a time.

use std::ops::Range;

use anyhow::{Context, Result};
use halocline_codegen::Machine;
use halocline_plan::{BufferId, Piece};

use super::Engine;
use super::pump::{LEAST_BYTES, Pump};
use crate::comm::Tag;
use crate::device::Stream;

const PIECE: u64 = 8 << 20;

/// The host's copy of a buffer. Only rank 0 has one.
#[derive(Clone, Copy)]
pub struct HostCopy(pub *mut u8);

impl HostCopy {
    pub const NONE: HostCopy = HostCopy(std::ptr::null_mut());

    /// # Safety
    /// The host must have these bytes, and leave them alone meanwhile.
    unsafe fn part<'a>(self, bytes: Range<u64>) -> &'a mut [u8] {
        // SAFETY: as the caller promises.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.0.wrapping_add(bytes.start as usize),
                (bytes.end - bytes.start) as usize,
            )
        }
    }
}

impl Engine {
    /// Gives the profile the time of a copy, from the end of the kernels that it has to wait for.
    pub(super) fn timing_copy(
        &mut self,
        buffer: BufferId,
        is_settled: bool,
        copy: impl FnOnce(&mut Engine) -> Result<()>,
    ) -> Result<()> {
        let Some(expense) = self.profile.copying.take() else { return copy(self) };
        let last_use = self.last_uses.get(&buffer).filter(|_| !is_settled);
        let stream = if is_settled || last_use.is_some() { Stream::Rim } else { Stream::Main };
        last_use.map_or(Ok(()), |mark| self.device.follow(stream, mark))?;
        let start = self.device.mark(stream)?;
        copy(self)?;
        self.profile.book(expense, start, self.device.mark(stream)?)
    }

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
        self.inspections.note_write(buffer);
        // The host's own memory stays as it is, so many short runs need only one wait.
        let mut under_way = None;
        for run in runs {
            for (to, whole) in self.directory.upload(buffer, run.clone(), table) {
                for piece in whole.cut(self.longest_piece(to, &whole)) {
                    // SAFETY: as the caller promises.
                    let packed = unsafe { self.packed(&piece, host) }?;
                    if me > 0 {
                        self.comm.world().receive_into(0, Tag::Data, packed);
                    } else if !piece.is_one_run() {
                        for (run, packed) in
                            piece.runs().zip(packed.chunks_mut(piece.counts[0] as usize))
                        {
                            // SAFETY: as the caller promises.
                            packed.copy_from_slice(unsafe { host.part(run) });
                        }
                    }
                    if to != me {
                        self.comm.world().send(to, Tag::Data, packed);
                        continue;
                    }
                    let started = self.copy(Stream::Main, buffer, &whole, piece, packed, false)?;
                    if me == 0 && piece.is_one_run() {
                        under_way = started.or(under_way);
                    } else {
                        self.finish_copy(started)?;
                    }
                    self.profile.rank.uploaded_bytes += piece.bytes();
                    if table {
                        let (copy, start) =
                            (self.tables.entry(buffer).or_default(), piece.start as usize);
                        copy.resize(copy.len().max(start + packed.len()), 0);
                        copy[start..][..packed.len()].copy_from_slice(packed);
                    }
                }
            }
        }
        self.finish_copy(under_way)
    }

    /// # Safety
    /// On rank 0, the runs of `host` must be writable.
    pub(super) unsafe fn download(
        &mut self,
        buffer: BufferId,
        runs: &[Range<u64>],
        is_settled: bool,
        host: HostCopy,
    ) -> Result<()> {
        let (me, stream) = (self.comm.rank, if is_settled { Stream::Rim } else { Stream::Main });
        for run in runs {
            let (written, pieces) = self.directory.download(buffer, run.clone());
            for unwritten in
                [run.start..written.start, written.end..run.end].into_iter().filter(|_| me == 0)
            {
                // SAFETY: as the caller promises.
                unsafe { host.part(unwritten) }.fill(0);
            }
            for (from, whole) in pieces {
                for piece in whole.cut(self.longest_piece(from, &whole)) {
                    // SAFETY: as the caller promises.
                    let packed = unsafe { self.packed(&piece, host) }?;
                    if from == me {
                        let started = self.copy(stream, buffer, &whole, piece, packed, true)?;
                        self.finish_copy(started)?;
                        self.profile.rank.downloaded_bytes += piece.bytes();
                    } else {
                        self.comm.world().receive_into(from, Tag::Data, packed);
                    }
                    if me > 0 {
                        self.comm.world().send(0, Tag::Data, packed);
                    } else if !piece.is_one_run() {
                        for (run, packed) in
                            piece.runs().zip(packed.chunks(piece.counts[0] as usize))
                        {
                            // SAFETY: as the caller promises.
                            unsafe { host.part(run) }.copy_from_slice(packed);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// What stays on rank 0 and lies in a row needs no staging here, and is best copied in one go.
    fn longest_piece(&self, rank: usize, whole: &Piece) -> u64 {
        if rank == 0 && whole.is_one_run() { whole.bytes().max(1) } else { PIECE }
    }

    /// Room for a piece's bytes in a row: the host's own, if they lie so there, or else the staging.
    ///
    /// # Safety
    /// On rank 0, the host must have the piece. The room is valid until the next call.
    unsafe fn packed<'a>(&mut self, piece: &Piece, host: HostCopy) -> Result<&'a mut [u8]> {
        if self.comm.rank == 0 && piece.is_one_run() {
            // SAFETY: as the caller promises.
            return Ok(unsafe { host.part(piece.start..piece.start + piece.bytes()) });
        }
        self.bulk_staging.reserve(&*self.device, piece.bytes() as usize)?;
        // SAFETY: nothing else uses the staging.
        Ok(unsafe { &mut *self.bulk_staging.part(0..piece.bytes() as usize) })
    }

    fn finish_copy(&self, started: Option<Stream>) -> Result<()> {
        started.map_or(Ok(()), |stream| self.device.mark(stream)?.wait())
    }

    /// Copies a piece of `whole` out of the device, or into it. Gives the stream, if that still uses `packed`.
    fn copy(
        &mut self,
        mut stream: Stream,
        buffer: BufferId,
        whole: &Piece,
        piece: Piece,
        packed: &mut [u8],
        outwards: bool,
    ) -> Result<Option<Stream>> {
        if piece.start == whole.start {
            self.hold(buffer, &[*whole])?;
        }
        let (device, start) = (&*self.device, self.memory.address(buffer));
        let piece = self.memory.stored(buffer, &piece);
        if let Some(last_use) = self.last_uses.get(&buffer).filter(|_| stream == Stream::Main) {
            stream = Stream::Rim;
            device.follow(stream, last_use)?;
        }
        let is_long = piece.is_one_run() && piece.bytes() >= LEAST_BYTES;
        if is_long && self.comm.rank == 0 && matches!(device.machine(), Machine::Gpu { .. }) {
            let pump = match &mut self.pump {
                Some(pump) => pump,
                none => none.insert(Pump::new(device)?),
            };
            return match outwards {
                true => pump.download(device, stream, packed, start + piece.start),
                false => pump.upload(device, stream, start + piece.start, packed),
            }
            .map(|()| None);
        }
        let mut copy = |address| {
            // SAFETY: the caller waits for the copy before it gives up `packed`.
            unsafe {
                if outwards {
                    device.copy_out(stream, packed, address)
                } else {
                    device.copy_in(stream, address, packed)
                }
            }
        };
        if piece.is_one_run() {
            copy(start + piece.start)?;
        } else {
            let links = self.links.as_mut().context("a lone rank has no blocks")?;
            links.reserve(device, piece.bytes())?;
            let mailbox = links.mailbox.start;
            let pack = || links.packer.run(device, stream, &[(piece, start, mailbox)], outwards);
            if outwards {
                pack().and_then(|()| copy(mailbox))
            } else {
                copy(mailbox).and_then(|()| pack())
            }?;
        }
        Ok(Some(stream))
    }
}
