//! Long copies between a GPU and the program's own memory.
//!
//! The link moves pinned memory five times as fast as the driver stages other memory for it, which
//! it does on one thread. Here each of several threads stages a piece while earlier ones travel.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, channel};

use anyhow::Result;

use crate::device::{Device, Mark, Stream, lasting_staging};

/// A shorter copy is over before the threads would have woken.
pub const LEAST_BYTES: u64 = 2 << 20;
/// The link is slower with smaller pieces, but a short copy needs several to keep the threads busy.
const PIECES: std::ops::RangeInclusive<usize> = 256 << 10..=2 << 20;
/// So many threads fill the link, while so many pieces are on it.
const STAGING: usize = 12;
const TRAVELLING: usize = 4;
const SLOTS: usize = STAGING + TRAVELLING;

pub struct Pump {
    /// The address of the slots.
    start: u64,
    threads: rayon::ThreadPool,
}

impl Pump {
    pub fn new(device: &dyn Device) -> Result<Pump> {
        let start = lasting_staging(device, (SLOTS * PIECES.end()) as u64)?;
        Ok(Pump { start, threads: crate::jit::workers(STAGING)? })
    }

    fn slot(&self, piece: usize, bytes: usize) -> *mut [u8] {
        let start = self.start as usize + piece % SLOTS * PIECES.end();
        std::ptr::slice_from_raw_parts_mut(start as *mut u8, bytes)
    }

    pub fn upload(
        &mut self,
        device: &dyn Device,
        stream: Stream,
        to: u64,
        from: &[u8],
    ) -> Result<()> {
        let size = piece_size(from.len());
        let pieces = Vec::from_iter(from.chunks(size));
        let (mut staged, mut sent) = (VecDeque::new(), Vec::<Mark>::new());
        self.threads.in_place_scope(|scope| {
            for number in 0..pieces.len() {
                let window = pieces.iter().enumerate().take(number + STAGING);
                for (ahead, &piece) in window.skip(number + staged.len()) {
                    ahead.checked_sub(SLOTS).map_or(Ok(()), |earlier| sent[earlier].wait())?;
                    // SAFETY: the slot's last copy is over.
                    let slot = unsafe { &mut *self.slot(ahead, piece.len()) };
                    staged.push_back(spawn(scope, move || slot.copy_from_slice(piece)));
                }
                staged.pop_front().expect("it has been started").recv()?;
                let slot = self.slot(number, pieces[number].len());
                // SAFETY: the slot is full, and the copy is waited for below.
                unsafe { device.copy_in(stream, to + (number * size) as u64, slot) }?;
                sent.push(device.mark(stream)?);
            }
            sent.last().map_or(Ok(()), Mark::wait)
        })
    }

    pub fn download(
        &mut self,
        device: &dyn Device,
        stream: Stream,
        to: &mut [u8],
        from: u64,
    ) -> Result<()> {
        let (bytes, size) = (to.len(), piece_size(to.len()));
        let (mut fetched, mut emptied) = (Vec::<Mark>::new(), Vec::<Receiver<()>>::new());
        self.threads.in_place_scope(|scope| {
            for (number, piece) in to.chunks_mut(size).enumerate() {
                for ahead in fetched.len()..bytes.div_ceil(size).min(number + TRAVELLING) {
                    ahead.checked_sub(SLOTS).map_or(Ok(()), |earlier| emptied[earlier].recv())?;
                    let slot = self.slot(ahead, size.min(bytes - ahead * size));
                    // SAFETY: the slot has been emptied, and the copy is waited for below.
                    unsafe { device.copy_out(stream, slot, from + (ahead * size) as u64) }?;
                    fetched.push(device.mark(stream)?);
                }
                fetched[number].wait()?;
                // SAFETY: the copy into the slot is over.
                let slot = unsafe { &*self.slot(number, piece.len()) };
                emptied.push(spawn(scope, move || copy_past_the_cache(piece, slot)));
            }
            Ok(())
        })
    }
}

fn piece_size(bytes: usize) -> usize {
    (bytes / (2 * SLOTS)).next_power_of_two().clamp(*PIECES.start(), *PIECES.end())
}

/// Returns what tells of its end.
fn spawn<'a>(scope: &rayon::Scope<'a>, work: impl FnOnce() + Send + 'a) -> Receiver<()> {
    let (done, end) = channel();
    scope.spawn(move |_| {
        work();
        // Nobody waits for the last pieces but the scope.
        let _ = done.send(());
    });
    end
}

/// An ordinary store first reads its line, which nearly halves the speed of a long download.
#[cfg(target_arch = "x86_64")]
fn copy_past_the_cache(to: &mut [u8], from: &[u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    // SAFETY: any bytes make a vector.
    let (head, vectors, tail) = unsafe { to.align_to_mut::<__m128i>() };
    let (first, rest) = from.split_at(head.len());
    let (middle, last) = rest.split_at(size_of_val(vectors));
    head.copy_from_slice(first);
    tail.copy_from_slice(last);
    // SAFETY: each load is of 16 bytes that are there, and the fence comes before any other access.
    unsafe {
        for (to, from) in vectors.iter_mut().zip(middle.as_chunks::<16>().0) {
            _mm_stream_si128(to, _mm_loadu_si128(from.as_ptr().cast()));
        }
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn copy_past_the_cache(to: &mut [u8], from: &[u8]) {
    to.copy_from_slice(from);
}
