//! The form in which the words of reductions reach the host.
//!
//! Most words of a floating sum are zero, and only the others travel, each in three *slips* of 64
//! bits. A slip before those has their number. Every slip bears its delivery's ticket, so they may
//! arrive in any order, and a GPU need not wait for one to cross the bus before it sends the next.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

/// The bits of a slip below its ticket. `deliver.ptx` has this number too.
const LOAD_BITS: u32 = 26;
const LOAD: u64 = (1 << LOAD_BITS) - 1;
/// A word and its place among so many fill three slips.
pub const MOST_WORDS: usize = 8 << 10;
pub const MOST_SLIPS: usize = 1 + 3 * MOST_WORDS;

/// As a GPU does it. No ticket may be 0, since new memory would pass for a delivery.
pub fn write(words: &[u64], ticket: u64, slips: &[AtomicU64]) {
    let put = |at: usize, load: u64| {
        slips[at].store(ticket << LOAD_BITS | load & LOAD, Ordering::Relaxed);
    };
    let mut count = 0;
    for (place, &word) in words.iter().enumerate().filter(|it| *it.1 != 0) {
        let bits = (place as u128) << 64 | u128::from(word);
        for part in 0..3 {
            put(1 + 3 * count + part, (bits >> (LOAD_BITS * part as u32)) as u64);
        }
        count += 1;
    }
    put(0, count as u64);
}

/// The words at these places, once the whole delivery has arrived.
pub fn read(slips: &[AtomicU64], ticket: u64, places: Range<usize>) -> Option<Vec<u64>> {
    let get = |at: usize| {
        let slip = slips[at].load(Ordering::Acquire);
        (slip & !LOAD == ticket << LOAD_BITS).then_some(slip & LOAD)
    };
    let (count, mut words) = (get(0)? as usize, vec![0; places.len()]);
    for first in (1..).step_by(3).take(count) {
        let mut parts = (first..first + 3).rev();
        let bits = parts.try_fold(0, |bits, at| Some(bits << LOAD_BITS | u128::from(get(at)?)))?;
        let place = (bits >> 64) as usize;
        if places.contains(&place) {
            words[place - places.start] = bits as u64;
        }
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_read_until_every_slip_has_come() {
        let slips = [const { AtomicU64::new(0) }; 7];
        write(&[5, 0, 6], 1, &slips);
        let earlier = slips.each_ref().map(|it| it.load(Ordering::Relaxed));
        write(&[0, u64::MAX, 1 << 63], 2, &slips);
        for (slip, earlier) in slips.iter().zip(earlier) {
            let late = slip.swap(earlier, Ordering::Relaxed);
            assert_eq!(read(&slips, 2, 0..3), None);
            slip.store(late, Ordering::Relaxed);
        }
        assert_eq!(read(&slips, 2, 0..3), Some(vec![0, u64::MAX, 1 << 63]));
        assert_eq!(read(&slips, 2, 2..3), Some(vec![1 << 63]));
    }
}
