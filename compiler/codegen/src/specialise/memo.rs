//! A kernel with one of its short axes unrolled. The partitioner asks for that in every group that
//! the kernel might join, so it is kept with the kernel.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::{Specialised, widen};

/// It is no part of a kernel's value. A copy starts empty, since that may be changed.
#[derive(Debug, Default)]
pub struct Memo(Mutex<FxHashMap<usize, Arc<Specialised>>>);

impl Clone for Memo {
    fn clone(&self) -> Memo {
        Memo::default()
    }
}

impl PartialEq for Memo {
    fn eq(&self, _: &Memo) -> bool {
        true
    }
}

impl Eq for Memo {}

impl Hash for Memo {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Specialised {
    pub(crate) fn unrolled_along(&self, axis: usize) -> Arc<Specialised> {
        let mut known = self.memo.0.lock().expect("no holder panics");
        known.entry(axis).or_insert_with(|| widen(self, axis, self.extents[axis], 1).into()).clone()
    }
}
