//! A warp's asynchronous copies. Each spoils its destination at once, and is made as late as it may be.

use std::collections::VecDeque;

use crate::warp::POISON;

#[derive(Default)]
pub struct Copies {
    /// Where each goes, where it comes from, and its bytes.
    started: VecDeque<(*mut u8, *const u8, usize)>,
    /// How many of those each group has, the oldest first.
    groups: VecDeque<usize>,
}

impl Copies {
    /// # Safety
    /// `to` must be writable for so many bytes, which are at most 16.
    pub unsafe fn start(&mut self, to: *mut u8, from: *const u8, bytes: usize) {
        // SAFETY: as the caller promises.
        unsafe { to.copy_from([POISON; 2].as_ptr().cast(), bytes) };
        self.started.push_back((to, from, bytes));
    }

    pub fn commit(&mut self) {
        self.groups.push_back(self.started.len() - self.groups.iter().sum::<usize>());
    }

    /// Completes all but the last `left` groups.
    ///
    /// # Safety
    /// Both ends of each copy must still be valid.
    pub unsafe fn wait(&mut self, left: usize) {
        let due = self.groups.drain(..self.groups.len().saturating_sub(left)).sum::<usize>();
        for (to, from, bytes) in self.started.drain(..due) {
            // SAFETY: as the caller promises.
            unsafe { to.copy_from(from, bytes) };
        }
    }
}
