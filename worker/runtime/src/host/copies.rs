//! Moves bytes between the host's memory and a mapping's buffer.

use std::ops::Range;
use std::time::Instant;

use anyhow::Result;
use halocline_ir::{Direction, Span};

use super::Host;
use super::section::Extent;
use super::tables::MAX_TABLE_BYTES;
use crate::command::Origin;
use crate::process::guards::Need;
use crate::profile::Expense;
use crate::profile::record::Side;

/// A table of up to this size, such as a few totals, is sent only when the device needs it.
const MAX_UNSENT_BYTES: usize = 128;

/// The variable that a copy is made for, and the line that asks for it.
pub type Cause<'a> = (&'a str, &'a Span);

impl Origin {
    pub(super) fn cause(&self) -> Cause<'_> {
        (&self.name, &self.at)
    }
}

/// # Safety
/// The program has named this memory in a data clause.
pub unsafe fn host_bytes<'a>(bytes: &Range<u64>) -> &'a [u8] {
    // SAFETY: as the caller promises. If the program is wrong, it crashes as it would elsewhere.
    unsafe {
        std::slice::from_raw_parts(bytes.start as *const u8, (bytes.end - bytes.start) as usize)
    }
}

impl Host {
    /// Copies the part of a section that lies in the mapping at `start`, or the rows behind it.
    pub fn copy(&mut self, start: u64, extent: &Extent, to: Direction) -> Result<()> {
        if extent.rows.is_some() {
            return self.copy_rows(extent, to);
        }
        let host = self.present.at(start).host.clone();
        let within = |run: Range<u64>| {
            Some(run.start.max(host.start)..run.end.min(host.end)).filter(|run| !run.is_empty())
        };
        let runs = if extent.has_bounds() {
            extent.runs().into_iter().filter_map(within).collect()
        } else {
            vec![host]
        };
        self.transfer(start, runs, to, (&extent.section.name, &extent.section.at))
    }

    /// `runs` are host addresses within the mapping at `start`.
    pub fn transfer(
        &mut self,
        start: u64,
        runs: Vec<Range<u64>>,
        to: Direction,
        cause: Cause,
    ) -> Result<()> {
        let Some((first, last)) = runs.first().zip(runs.last()) else { return Ok(()) };
        // A kept array may have a page in common with this one.
        self.expose(
            &(first.start..last.end),
            if to == Direction::Host { Need::Write } else { Need::Read },
        )?;
        let offsets: Vec<_> = runs.iter().map(|run| run.start - start..run.end - start).collect();
        if !self.present.owner(start).0.newer.is_empty() {
            runs.iter().for_each(|run| _ = self.present.forget_newer(start, run));
        }
        // One copy of a whole run is faster than many of its parts, so unset cells are put back.
        let unset = self.present.at(start).unset.as_ref().filter(|_| to == Direction::Host);
        let (mut copied, mut saved) = (Vec::new(), Vec::new());
        for run in &offsets {
            let (mut run, mut gaps) = (run.clone(), unset.map_or(Vec::new(), |it| it.gaps(run)));
            run.end = gaps.pop_if(|gap| gap.end == run.end).map_or(run.end, |gap| gap.start);
            for gap in gaps {
                match gap.start == run.start {
                    true => run.start = gap.end,
                    // SAFETY: the gap is part of a section.
                    false => saved.push((
                        start + gap.start,
                        unsafe { host_bytes(&(start + gap.start..start + gap.end)) }.to_vec(),
                    )),
                }
            }
            copied.extend((!run.is_empty()).then_some(run));
        }
        // SAFETY: the runs are parts of a section.
        unsafe {
            self.exchange(start, &copied, start, to, cause)?;
            for (address, bytes) in saved {
                (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            }
        }
        if to == Direction::Host && self.outputs.is_some() {
            let began = Instant::now();
            self.record_field(start, cause.0, &offsets)?;
            let ledger = self.queue.engine().profile.ledger();
            ledger.into_iter().for_each(|ledger| ledger.add_overhead(cause, began));
        }
        Ok(())
    }

    /// Tells the results that these runs of the mapping at `start` have come from the device.
    pub fn record_field(&mut self, start: u64, name: &str, offsets: &[Range<u64>]) -> Result<()> {
        let host = self.present.at(start).host.clone();
        if self.outputs.is_some() {
            self.expose(&host, Need::Read)?;
        }
        let Some(outputs) = &mut self.outputs else { return Ok(()) };
        // SAFETY: the whole mapping is a section.
        outputs.field(name, self.present.at(start), unsafe { host_bytes(&host) }, offsets)
    }

    /// Whether the host's memory holds anything else than the mapping at `start`.
    pub fn differs(&mut self, start: u64) -> Result<bool> {
        const PIECE: u64 = 16 << 20;
        let bytes = self.present.at(start).bytes();
        self.expose(&(start..start + bytes), Need::Read)?;
        for offset in (0..bytes).step_by(PIECE as usize) {
            let end = bytes.min(offset + PIECE);
            // SAFETY: the whole mapping is a section.
            let own = unsafe { host_bytes(&(start + offset..start + end)) };
            if self.fetch(start, offset..end)? != own {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn zero(&mut self, start: u64) -> Result<()> {
        let bytes = self.present.at(start).bytes();
        self.store(start, 0, &vec![0; bytes as usize])
    }

    /// Gives a mapping contents that its host memory need not have.
    pub fn store(&mut self, start: u64, offset: u64, bytes: &[u8]) -> Result<()> {
        let (owner, shift) = self.present.owner(start);
        let first = owner.host.start + shift + offset;
        owner.written = true;
        owner.newer.extend(Some(first..first + bytes.len() as u64).filter(|it| !it.is_empty()));
        self.exchange_with(start, offset, bytes.as_ptr() as u64, bytes.len(), Direction::Device)
    }

    pub fn fetch(&mut self, start: u64, offsets: Range<u64>) -> Result<Vec<u8>> {
        // The host knows what a table holds, such as a total that it has combined itself.
        let (owner, shift) = self.present.owner(start);
        if let Some((_, contents)) = owner.table.as_ref().filter(|_| !self.checks) {
            let own = (shift + offsets.start) as usize..(shift + offsets.end) as usize;
            return Ok(contents[own].to_vec());
        }
        let mut bytes = vec![0; (offsets.end - offsets.start) as usize];
        self.exchange_with(
            start,
            offsets.start,
            bytes.as_mut_ptr() as u64,
            bytes.len(),
            Direction::Host,
        )?;
        Ok(bytes)
    }

    fn exchange_with(
        &mut self,
        start: u64,
        offset: u64,
        host: u64,
        bytes: usize,
        to: Direction,
    ) -> Result<()> {
        let (origin, run) = (self.present.at(start).origin.clone(), offset..offset + bytes as u64);
        // SAFETY: both callers pass a slice of theirs.
        unsafe { self.exchange(start, &[run], host.wrapping_sub(offset), to, origin.cause()) }
    }

    /// Tells the trace and the profile of the copy that the engine makes next.
    pub fn count_copy(&mut self, cause: Cause, to: Direction, bytes: u64) {
        self.trace.copied(cause, to, bytes);
        let profile = &mut self.queue.engine().profile;
        let side = if to == Direction::Host { Side::Host } else { Side::Device };
        profile.copying = profile.ledger().map(|it| Expense::Copy(it.copied(cause, side, bytes)));
    }

    /// Every copy but a message's goes through here. `offsets` count from the mapping's start, and from `host`.
    ///
    /// # Safety
    /// That host memory must be valid.
    pub unsafe fn exchange(
        &mut self,
        start: u64,
        offsets: &[Range<u64>],
        host: u64,
        to: Direction,
        cause: Cause,
    ) -> Result<()> {
        self.count_copy(cause, to, offsets.iter().map(|run| run.end - run.start).sum());
        self.present.changes += 1;
        let number = self.present.changes;
        let (mapping, shift) = self.present.owner(start);
        let runs: Vec<_> = offsets.iter().map(|run| run.start + shift..run.end + shift).collect();
        let host = host.wrapping_sub(shift);
        let checked = self.checks.then(|| (mapping.host.start, runs.clone()));
        if to == Direction::Host {
            // SAFETY: as the caller promises.
            unsafe { self.queue.download(mapping.buffer, runs, host) }?;
        } else {
            mapping.fetched.clear();
            mapping.unset.iter_mut().for_each(|unset| unset.upload(&runs));
            if mapping.bytes() <= MAX_TABLE_BYTES
                && matches!(&runs[..], [all] if *all == (0..mapping.bytes()))
            {
                mapping.table = Some((number, vec![0; mapping.bytes() as usize]));
            }
            if let Some((version, contents)) = &mut mapping.table {
                *version = number;
                for run in &runs {
                    let source = host.wrapping_add(run.start)..host.wrapping_add(run.end);
                    // SAFETY: as the caller promises.
                    contents[run.start as usize..run.end as usize]
                        .copy_from_slice(unsafe { host_bytes(&source) });
                }
            }
            match &mapping.table {
                Some((_, contents)) if contents.len() <= MAX_UNSENT_BYTES => {
                    self.queue.engine().profile.copying = None;
                    self.queue.upload_when_needed(mapping.buffer, contents)
                }
                // SAFETY: as the caller promises.
                table => unsafe { self.queue.upload(mapping.buffer, runs, table.is_some(), host) }?,
            }
        }
        if let Some((owner, runs)) = checked {
            // SAFETY: as the caller promises.
            unsafe { self.check_copy(owner, &runs, host, to, cause.1) };
        }
        Ok(())
    }
}
