//! The blocks that the program has allocated, if it was built for managed memory or a file has
//! no data directives. They bound what a kernel may touch through a pointer that no clause names.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::check::checker;

/// In the order of the `enum` in `support/watch.c`.
pub const READS: u32 = 0;
pub const WRITES: u32 = 1;
const FREES: u32 = 2;
const ALLOCATES: u32 = 3;
const ALLOCATES_MANAGED: u32 = 4;

static IS_MANAGED: AtomicBool = AtomicBool::new(false);

/// The end of each, by its start.
fn blocks() -> MutexGuard<'static, BTreeMap<u64, u64>> {
    static BLOCKS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The host's code at `place` does this to some memory.
#[unsafe(no_mangle)]
pub extern "C" fn hc_access(deed: u32, address: u64, bytes: u64, place: usize) {
    let end = address.saturating_add(bytes);
    match deed {
        _ if address == 0 => return,
        ALLOCATES | ALLOCATES_MANAGED => {
            IS_MANAGED.store(deed == ALLOCATES_MANAGED, Ordering::Relaxed);
            let mut blocks = blocks();
            // Those were freed where nobody saw it.
            blocks.extract_if(address..end, |_, _| true).for_each(drop);
            blocks.insert(address, end);
            return;
        }
        FREES => _ = blocks().remove(&address),
        _ => {}
    }
    checker().host_access(deed, address..end, place);
}

pub fn block_around(address: u64) -> Option<Range<u64>> {
    let (start, end) = blocks().range(..=address).next_back().map(|(start, end)| (*start, *end))?;
    (address < end).then_some(start..end)
}

/// Managed memory counts as present, whether or not a clause has mapped it.
pub fn is_managed(address: u64) -> bool {
    IS_MANAGED.load(Ordering::Relaxed) && block_around(address).is_some()
}
