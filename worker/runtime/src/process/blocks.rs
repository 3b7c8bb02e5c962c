//! The program's blocks: its allocations, its static arrays, and the local arrays of its time loops.
//!
//! A block bounds what a kernel may touch through a pointer that no clause names. Its pages can be
//! guarded, since they are the program's alone and their end is seen here.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use halocline_bundle::SMALLEST_GUARDED_BYTES;

use super::guards::{self, PAGE};
use super::{InRuntime, is_program};

/// Pages of its own cost a smaller block more than an eighth of its size, so only so many get them.
const LARGE_PAGES: u64 = 16;
const MAX_SMALL_OWNERS: usize = 4096;
/// An array that only ever lives on the devices may be larger than this machine's memory.
const VAST_BYTES: Range<u64> = 1 << 30..1 << 45;

#[derive(Clone, Default, PartialEq)]
pub struct Block {
    pub bytes: Range<u64>,
    /// The pages that hold nothing else, and may be guarded.
    pub pages: Range<u64>,
    /// It comes from `cudaMallocManaged`.
    pub is_managed: bool,
    /// It lies in read-only memory.
    pub is_constant: bool,
}

#[derive(Default)]
struct Entry {
    block: Block,
    /// The device may have a copy.
    is_claimed: bool,
    /// It was mapped here, with no memory set aside, and the C library does not know it.
    is_vast: bool,
    is_small_owner: bool,
}

struct Table {
    by_start: BTreeMap<u64, Entry>,
    small_owners: usize,
    /// Allocations whose copies on the device go with them, such as Fortran's under `declare create`.
    tied: BTreeSet<u64>,
}

static TABLE: Mutex<Table> =
    Mutex::new(Table { by_start: BTreeMap::new(), small_owners: 0, tied: BTreeSet::new() });
/// The table has blocks that are too small to guard, so any `free` may end one.
static HAS_TINY: AtomicBool = AtomicBool::new(false);
static HAS_TIED: AtomicBool = AtomicBool::new(false);
static HAS_MANAGED: AtomicBool = AtomicBool::new(false);

/// A forked child has no device, and so no use for the table.
fn with_table<T: Default>(work: impl FnOnce(&mut Table) -> T) -> T {
    if super::is_child() {
        return T::default();
    }
    let _own = InRuntime::enter();
    work(&mut TABLE.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Table {
    fn around(&mut self, address: u64) -> Option<&mut Entry> {
        let (_, entry) = self.by_start.range_mut(..=address).next_back()?;
        (address < entry.block.bytes.end).then_some(entry)
    }
}

impl Block {
    /// Nothing else lies between its end and `room_end`.
    pub fn new(bytes: Range<u64>, room_end: u64) -> Block {
        let pages = bytes.start.next_multiple_of(*PAGE)..room_end / *PAGE * *PAGE;
        let is_guarded = guards::are_possible() && !pages.is_empty();
        Block { bytes, pages: if is_guarded { pages } else { 0..0 }, ..Block::default() }
    }
}

pub fn add(block: Block) {
    insert(Entry { block, ..Entry::default() });
}

fn insert(entry: Entry) {
    let bytes = entry.block.bytes.clone();
    if bytes.start == 0 || bytes.is_empty() {
        return;
    }
    if bytes.end - bytes.start < SMALLEST_GUARDED_BYTES {
        HAS_TINY.store(true, Ordering::Relaxed);
    }
    if entry.block.is_managed {
        HAS_MANAGED.store(true, Ordering::Relaxed);
    }
    with_table(|table| {
        // `realloc` has entered a vast block already.
        if let btree_map::Entry::Vacant(place) = table.by_start.entry(bytes.start) {
            table.small_owners += usize::from(place.insert(entry).is_small_owner);
        }
    });
}

pub fn tie(start: u64) {
    HAS_TIED.store(true, Ordering::Relaxed);
    with_table(|table| table.tied.extend((start != 0).then_some(start)));
}

pub fn has_managed() -> bool {
    HAS_MANAGED.load(Ordering::Relaxed)
}

pub fn around(address: u64) -> Option<Block> {
    with_table(|table| Some(table.around(address)?.block.clone()))
}

/// The block that holds all these bytes. The runtime is told before it ends.
pub fn claim(bytes: &Range<u64>) -> Option<Block> {
    with_table(|table| {
        let entry = table.around(bytes.start).filter(|it| bytes.end <= it.block.bytes.end)?;
        entry.is_claimed = true;
        Some(entry.block.clone())
    })
}

/// Leaves a block open for good, since something may use it unseen and at any time.
pub(super) fn pin(address: usize) {
    let unguard = |table: &mut Table| {
        let entry = table.around(address as u64)?;
        let was_guarded = !std::mem::take(&mut entry.block.pages).is_empty();
        (was_guarded && entry.is_claimed).then(|| entry.block.bytes.clone())
    };
    if let Some(bytes) = is_program().then(|| with_table(unguard)).flatten() {
        crate::host::evict(bytes, true);
    }
}

/// Allocates as `aligned_alloc` does. The C library's `free` and `realloc` take the block.
pub fn allocate(bytes: u64, alignment: u64, is_zeroed: bool, is_managed: bool) -> *mut c_void {
    let is_large = bytes >= LARGE_PAGES * *PAGE;
    let is_small_owner = !is_large
        && bytes >= SMALLEST_GUARDED_BYTES
        && with_table(|table| table.small_owners < MAX_SMALL_OWNERS);
    let unit = if is_large || is_small_owner { *PAGE } else { 1 };
    let room = bytes.checked_next_multiple_of(unit).unwrap_or(u64::MAX);
    let _own = InRuntime::enter();
    // SAFETY: only the new block is written, and a new anonymous mapping disturbs nothing.
    let (start, is_vast) = unsafe {
        let start = libc::memalign(alignment.max(unit) as usize, room as usize);
        if start.is_null() && VAST_BYTES.contains(&bytes) && alignment <= unit {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let mapped = libc::mmap(start, room as usize, access, flags, -1, 0);
            (if mapped == libc::MAP_FAILED { start } else { mapped }, true)
        } else {
            // Dropped pages read as zeros, and cost nothing until they are touched.
            let drops =
                || is_large && libc::madvise(start, room as usize, libc::MADV_DONTNEED) == 0;
            if is_zeroed && !start.is_null() && !drops() {
                start.write_bytes(0, bytes as usize);
            }
            (start, false)
        }
    };
    let first = start as u64;
    if first != 0 {
        let block = Block { is_managed, ..Block::new(first..first + bytes, first + room) };
        insert(Entry { block, is_vast, is_small_owner, is_claimed: false });
    }
    start
}

/// Takes the block at `start` out of the table, if it is there, and off the device.
pub fn end(start: u64, needs_contents: bool) -> Option<Range<u64>> {
    let entry = with_table(|table| {
        let entry = table.by_start.remove(&start)?;
        table.small_owners -= usize::from(entry.is_small_owner);
        Some(entry)
    })?;
    if entry.is_claimed {
        crate::host::evict(entry.block.bytes.clone(), needs_contents);
    }
    entry.is_vast.then(|| guards::pages_of(&entry.block.bytes))
}

/// The program leaves calls without ending their arrays, and those pages become others' stack.
pub(super) fn end_locals() {
    let starts = |table: &mut Table| {
        Vec::from_iter(table.by_start.range(super::threads::stack()).map(|it| *it.0))
    };
    with_table(starts).into_iter().for_each(|start| _ = end(start, true));
}

/// As [`end`], for any pointer that may be freed. Gives the pages of a vast block.
///
/// # Safety
/// As for `free`.
unsafe fn release(start: *mut c_void, needs_contents: bool) -> Option<Range<u64>> {
    let untie = |table: &mut Table| table.tied.remove(&(start as u64));
    if HAS_TIED.load(Ordering::Relaxed) && is_program() && with_table(untie) {
        crate::host::delete(start as u64);
    }
    let may_be_known = !start.is_null()
        && is_program()
        && (HAS_TINY.load(Ordering::Relaxed)
            || (start as u64).is_multiple_of(*PAGE)
            // SAFETY: as the caller promises.
            || unsafe { libc::malloc_usable_size(start) } as u64 >= SMALLEST_GUARDED_BYTES);
    may_be_known.then(|| end(start as u64, needs_contents)).flatten()
}

interpose! {
    fn free(start: *mut c_void) {
        match release(start, false) {
            Some(pages) => _ = libc::munmap(start, (pages.end - pages.start) as usize),
            None => next!(free: unsafe extern "C" fn(*mut c_void))(start),
        }
    }

    fn realloc(start: *mut c_void, bytes: usize) -> *mut c_void {
        let Some(pages) = release(start, true) else {
            return next!(realloc: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void)(start, bytes);
        };
        let (moved, old_bytes) = (allocate(bytes as u64, 1, false, false), pages.end - pages.start);
        if moved.is_null() {
            insert(Entry { block: Block::new(pages.clone(), pages.end), is_vast: true, ..Entry::default() });
        } else {
            moved.copy_from_nonoverlapping(start, bytes.min(old_bytes as usize));
            libc::munmap(start, old_bytes as usize);
        }
        moved
    }

    fn malloc_usable_size(start: *mut c_void) -> usize {
        let size = |table: &mut Table| {
            let Entry { block, .. } = table.by_start.get(&(start as u64)).filter(|it| it.is_vast)?;
            Some((block.bytes.end - block.bytes.start) as usize)
        };
        let may_be_vast = is_program() && (start as u64).is_multiple_of(*PAGE);
        let known = may_be_vast.then(|| with_table(size)).flatten();
        known.unwrap_or_else(|| next!(malloc_usable_size: unsafe extern "C" fn(*mut c_void) -> usize)(start))
    }
}
