//! Moves the bytes of [kept](super::kept) mappings, so that each side finds the other's values.
//!
//! | the device's copy is | the host's page is | and a touch by the host |
//! |---|---|---|
//! | the same | watched | faults if it writes, which makes the copy `stale` |
//! | `newer` | closed | faults, which brings the page back |
//! | `stale` | open | goes unnoticed; the next launch uploads the page |
//!
//! A page that cannot be guarded is stale between regions, and comes back when a region ends. Its
//! *shadow* shows which of its bytes either side has really changed.

use std::ops::Range;

use anyhow::Result;
use halocline_ir::Direction;
use rangemap::RangeSet;

use super::Host;
use super::copies::host_bytes;
use super::kept::length;
use crate::command::Origin;
use crate::process::guards::{self, Need, PAGE, common, pages_of};
use crate::profile::record::Trigger;

/// The host may write only a cell or a neighbour of so few pages, so they get shadows.
const MAX_SHADOWED_PAGES: u64 = 16;
/// Each fault next to the last opens so many times as much, since the host is walking the array.
const STREAK_GROWTH: u64 = 8;
/// After so many faults between two kernels, the host gets the whole array.
const MAX_SCATTERED_FAULTS: u32 = 32;
const PIECE_BYTES: u64 = 8 << 20;
/// The report names an array that has come back so many times.
const OFTEN: u32 = 16;

/// Cuts bytes at the multiples of `unit`.
fn pieces(bytes: &Range<u64>, unit: u64) -> impl Iterator<Item = Range<u64>> {
    let firsts = (bytes.start / unit * unit..bytes.end).step_by(unit as usize);
    firsts.map(move |first| common(&(first..first + unit), bytes)).filter(|it| !it.is_empty())
}

/// From the first word that differs to past the last.
fn changed(old: &[u8], new: &[u8]) -> Option<Range<u64>> {
    (old != new).then_some(())?;
    let mut words = old.chunks(8).zip(new.chunks(8));
    let first = words.clone().position(|(a, b)| a != b)?;
    let last = words.rposition(|(a, b)| a != b)?;
    Some(8 * first as u64..(8 * last + 8).min(new.len()) as u64)
}

impl Host {
    /// Uploads what the host may have changed of the buffer at `owner`, but for the bytes that a
    /// kernel is about to overwrite.
    pub fn refresh(&mut self, owner: u64, overwritten: Option<&Range<u64>>) -> Result<()> {
        if self.present.at(owner).stale.is_empty() {
            return Ok(());
        }
        for start in self.present.kept_parts(owner) {
            let (host, shift) = self.present.place(start);
            let mut uploads = RangeSet::new();
            for stale in self.present.stale(start) {
                self.watch(start, &stale, &mut uploads)?;
            }
            // Bytes with a shadow have to be the same on the device.
            if let Some(bytes) = overwritten.filter(|_| self.present.kept(start).shadows.is_empty())
            {
                uploads.remove(bytes.start.wrapping_sub(shift)..bytes.end.wrapping_sub(shift));
            }
            let offsets: Vec<_> =
                uploads.iter().map(|it| it.start - start..it.end - start).collect();
            if !offsets.is_empty() {
                let origin = self.present.at(start).origin.clone();
                // SAFETY: the runs are parts of an array that the region uses.
                unsafe {
                    self.exchange(start, &offsets, host.start, Direction::Device, origin.cause())
                }?;
            }
            self.present.kept(start).streak = (0..0, 0);
        }
        self.present.at(owner).stale.clear();
        Ok(())
    }

    /// Guards stale bytes before they are read, so that no other thread's write is missed. Adds
    /// those that have changed to `uploads`.
    fn watch(&mut self, start: u64, stale: &Range<u64>, uploads: &mut RangeSet<u64>) -> Result<()> {
        // A neighbour on the same page may have had it closed.
        self.expose(stale, Need::Read)?;
        self.bring(start, stale)?;
        let kept = self.present.kept(start);
        let block = kept.block.clone().unwrap_or_default();
        let pages = common(&pages_of(stale), &block.pages);
        if !pages.is_empty() && !kept.is_fleeting {
            guards::watch(&pages);
        }
        let open =
            if block.is_constant { Vec::new() } else { guards::unbarred(stale, Need::Write) };
        let mut changes = RangeSet::from_iter([stale.clone()]);
        let shadowed: Vec<u64> = kept.shadows.range(stale.clone()).map(|it| *it.0).collect();
        for first in shadowed {
            let Some(shadow) = kept.shadows.get_mut(&first) else { continue };
            let piece = first..first + shadow.len() as u64;
            // SAFETY: the piece is part of an array that the region uses.
            let now = unsafe { host_bytes(&piece) };
            changes.remove(piece);
            if let Some(offsets) = changed(shadow, now) {
                changes.insert(first + offsets.start..first + offsets.end);
                shadow.copy_from_slice(now);
            }
            if !open.iter().any(|it| it.contains(&first)) {
                kept.shadows.remove(&first);
            }
        }
        uploads.extend(changes);
        for bytes in open {
            self.shadow(start, &bytes);
            self.present.unguarded.insert(bytes);
        }
        Ok(())
    }

    /// Notes what open bytes hold, which the device holds too.
    fn shadow(&mut self, start: u64, bytes: &Range<u64>) {
        let kept = self.present.kept(start);
        for piece in pieces(bytes, *PAGE).filter(|_| !kept.is_fleeting) {
            // SAFETY: the piece is part of an array that is on the device.
            kept.shadows.entry(piece.start).or_insert_with(|| unsafe { host_bytes(&piece) }.into());
        }
    }

    /// A kernel is about to write some of these bytes, which count as the addresses of `owner` do.
    pub fn note_written(&mut self, owner: u64, bytes: &Range<u64>) -> Result<()> {
        let mapping = self.present.at(owner);
        let is_constant = mapping.kept.iter().flat_map(|it| &it.block).any(|it| it.is_constant);
        if is_constant
            || mapping.newer.get(&bytes.start).is_some_and(|known| bytes.end <= known.end)
        {
            return Ok(());
        }
        for start in self.present.kept_parts(owner) {
            let (host, shift) = self.present.place(start);
            let own =
                common(bytes, &(host.start.wrapping_add(shift)..host.end.wrapping_add(shift)));
            if own.is_empty() {
                continue;
            }
            let own = own.start.wrapping_sub(shift)..own.end.wrapping_sub(shift);
            let kept = self.present.kept(start);
            (kept.is_unrecorded, kept.streak) = (true, (0..0, 0));
            guards::close(&pages_of(&own));
            for open in guards::unbarred(&own, Need::Read) {
                let open = common(&pages_of(&open), &host);
                // A message is being sent from them, so they could not be closed.
                for watched in guards::barred(&open, Need::Write) {
                    self.shadow(start, &watched);
                    self.expose(&watched, Need::Write)?;
                }
                self.present.unguarded.insert(open);
            }
        }
        self.present.at(owner).newer.insert(bytes.clone());
        self.present.changes += 1;
        Ok(())
    }

    /// The host is about to run again, so what no guard covers has to be back.
    pub fn settle(&mut self) -> Result<()> {
        for bytes in std::mem::take(&mut self.present.unguarded) {
            for start in self.present.kept_in(&bytes) {
                let own = common(&bytes, &self.present.at(start).host);
                if !self.present.newer(start, &own).is_empty() {
                    self.count_return(start, false);
                }
                self.bring(start, &own)?;
                self.present.make_stale(start, &own);
                self.record(start)?;
            }
        }
        for start in std::mem::take(&mut self.present.fleeting) {
            self.evict(&(start..start + 1), true)?;
        }
        Ok(())
    }

    /// Lets the host do this with these bytes.
    pub fn expose(&mut self, bytes: &Range<u64>, need: Need) -> Result<()> {
        if !guards::are_any() {
            return Ok(());
        }
        let pages = pages_of(bytes);
        if need == Need::Write {
            self.end_surveys(&pages)?;
        }
        for closed in guards::barred(&pages, Need::Read) {
            if !crate::process::has_threads() {
                guards::unlock(&closed, Need::Write)?;
            }
            let starts = self.present.kept_in(&closed);
            starts.iter().try_for_each(|start| self.bring(*start, &closed))?;
            guards::open(&closed, Need::Read)?;
            starts.iter().try_for_each(|start| self.record(*start))?;
        }
        for watched in if need == Need::Write { guards::barred(&pages, need) } else { Vec::new() } {
            for start in self.present.kept_in(&watched) {
                let own = common(&watched, &self.present.at(start).host);
                if length(&watched) <= MAX_SHADOWED_PAGES * *PAGE {
                    self.shadow(start, &own);
                }
                self.present.make_stale(start, &own);
            }
            guards::open(&watched, Need::Write)?;
        }
        Ok(())
    }

    /// The host has faulted at this address. A fault does not say portably whether it reads or
    /// writes, so a write to a closed page takes two.
    pub fn answer_fault(&mut self, address: u64) -> Result<()> {
        let page = pages_of(&(address..address + 1));
        let is_barred = |need: &Need| !guards::barred(&page, *need).is_empty();
        let Some(need) = [Need::Read, Need::Write].into_iter().find(is_barred) else {
            return Ok(());
        };
        let mut bytes = page.clone();
        if let Some(&start) = self.present.kept_in(&page).first() {
            if self.present.kept(start).streak.1 == 0 {
                self.count_return(start, true);
            }
            let host = pages_of(&self.present.at(start).host);
            let (last, faults) = &mut self.present.kept(start).streak;
            let (size, reach) = (length(last), STREAK_GROWTH * length(last));
            *faults += 1;
            if *faults > MAX_SCATTERED_FAULTS {
                bytes = host;
            } else if last.contains(&address) {
                bytes = last.clone();
            } else if (last.end..last.end + size).contains(&address) {
                bytes = common(&(last.end..last.end + reach), &host);
            } else if (last.start.saturating_sub(size)..last.start).contains(&address) {
                bytes = common(&(last.start.saturating_sub(reach)..last.start), &host);
            }
            *last = bytes.clone();
        }
        self.expose(&bytes, need)
    }

    /// Tells the report of an array that goes back and forth.
    fn count_return(&mut self, start: u64, is_touched: bool) {
        let kept = self.present.kept(start);
        kept.returns += 1;
        if kept.returns != OFTEN {
            return;
        }
        let (Origin { name, at }, engine) =
            (self.present.at(start).origin.clone(), self.queue.engine());
        // Finding the line takes a while.
        let Some(ledger) = engine.profile.ledger() else { return };
        let (line, trigger, message) = match is_touched {
            true => (
                crate::crash::user_frame().unwrap_or(at.clone()),
                Trigger::Touch,
                format!(
                    "the host touches `{name}`, or a neighbour in its page, again and again, and each time the device waits"
                ),
            ),
            false => (
                at.clone(),
                Trigger::Unguarded,
                format!(
                    "`{name}` is copied back after each region, since its memory cannot be guarded: put it in a data region"
                ),
            ),
        };
        ledger.blame((&name, &at), &line, trigger);
        engine.profile.notes.add(&line, message);
    }

    /// Downloads those of these bytes for which the mapping at `start` has newer values. Their
    /// pages are open, or else closed against other threads.
    pub fn bring(&mut self, start: u64, bytes: &Range<u64>) -> Result<()> {
        for run in self.present.forget_newer(start, bytes) {
            let is_closed =
                crate::process::has_threads() && !guards::barred(&run, Need::Read).is_empty();
            let first = pages_of(&run).start;
            if !is_closed && self.present.kept(start).shadows.range(first..run.end).next().is_none()
            {
                let (origin, offsets) =
                    (self.present.at(start).origin.clone(), run.start - start..run.end - start);
                // SAFETY: a kernel has written this part of the program's array.
                unsafe {
                    self.exchange(start, &[offsets], start, Direction::Host, origin.cause())
                }?;
                continue;
            }
            for piece in pieces(&run, PIECE_BYTES) {
                let values = self.fetch(start, piece.start - start..piece.end - start)?;
                self.merge(start, piece.start, &values, is_closed)?;
            }
        }
        Ok(())
    }

    /// Writes the device's values to the host. Where there is a shadow, only those that a kernel has
    /// changed: a thread or a message may have written the others meanwhile.
    fn merge(&mut self, start: u64, address: u64, values: &[u8], is_closed: bool) -> Result<()> {
        let (shadows, all) =
            (&mut self.present.kept(start).shadows, address..address + values.len() as u64);
        let has_shadows = shadows.range(pages_of(&all).start..all.end).next().is_some();
        if is_closed && !has_shadows {
            return guards::write_closed(address, values);
        }
        for piece in pieces(&all, *PAGE) {
            let new = &values[(piece.start - address) as usize..(piece.end - address) as usize];
            let first = pages_of(&piece).start.max(start);
            let mut old = shadows
                .get_mut(&first)
                .map(|it| &mut it[(piece.start - first) as usize..][..new.len()]);
            let to = piece.start as *mut u8;
            match &old {
                _ if is_closed => guards::write_closed(piece.start, new)?,
                Some(old) if **old == *new => {}
                Some(old) => {
                    let words = old.chunks(4).zip(new.chunks(4)).enumerate();
                    for (index, (_, word)) in words.filter(|(_, (old, new))| old != new) {
                        // SAFETY: a kernel has written this part of the program's array.
                        unsafe {
                            to.add(4 * index).copy_from_nonoverlapping(word.as_ptr(), word.len())
                        };
                    }
                }
                // SAFETY: as above.
                None => unsafe { to.copy_from_nonoverlapping(new.as_ptr(), new.len()) },
            }
            old.iter_mut().for_each(|old| old.copy_from_slice(new));
        }
        Ok(())
    }

    /// Gives the results an array as a field, once the host has all of it.
    fn record(&mut self, start: u64) -> Result<()> {
        let host = self.present.at(start).host.clone();
        if self.outputs.is_none()
            || !self.present.at(start).is_unrecorded()
            || !self.present.newer(start, &host).is_empty()
        {
            return Ok(());
        }
        self.present.kept(start).is_unrecorded = false;
        let name = self.present.at(start).origin.name.clone();
        self.record_field(start, &name, std::slice::from_ref(&(0..length(&host))))
    }

    /// Gives the host back what it had in bytes that a clause does not copy out.
    pub fn restore(&mut self, address: u64, saved: &[u8]) -> Result<()> {
        let bytes = address..address + saved.len() as u64;
        let starts = self.present.kept_in(&bytes);
        starts.iter().for_each(|start| _ = self.present.forget_newer(*start, &bytes));
        self.expose(&bytes, Need::Write)?;
        // SAFETY: they were read from there, and a kernel has written them, so they are no constant.
        let now = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, saved.len()) };
        if now != saved {
            now.copy_from_slice(saved);
        }
        for start in starts {
            let own = common(&pages_of(&bytes), &self.present.at(start).host);
            self.bring(start, &own)?;
            self.present.kept(start).shadows.retain(|first, _| !own.contains(first));
            self.present.make_stale(start, &own);
        }
        Ok(())
    }
}
