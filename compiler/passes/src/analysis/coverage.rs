//! Proves that a loop uses an array as scratch space: each iteration reads only what it wrote.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use halocline_ir::VarId;

use super::access::{Access, Accesses, Origin};
use super::poly::Atom;

const MOST_CELLS: usize = 4096;

/// `bytes` is the size of the array, if it is known.
pub fn reads_only_own_writes(
    found: &Accesses,
    index: VarId,
    base: Atom,
    bytes: Option<i128>,
) -> bool {
    let facts = &found.loops[&index];
    // A pointer that is chosen or swapped may lead to the array unseen.
    let mut bases = found.within(index).iter().map(|each| found.atom(each.base));
    if bases.any(|base| base.origin == Origin::Computed && !base.from_memory) {
        return false;
    }
    let uses: Vec<&Access> = found.within(index).iter().filter(|each| each.base == base).collect();
    let known = vec![OnceCell::new(); uses.len()];
    let cells_of = |at: usize| known[at].get_or_init(|| cells(found, index, uses[at])).as_ref();
    uses.iter().enumerate().filter(|(_, each)| each.stored.is_none()).all(|(position, read)| {
        let earlier = uses[..position].iter().enumerate().filter(|(_, write)| {
            write.stored.is_some()
                && write.bytes == read.bytes
                && read.guards.starts_with(&write.guards)
        });
        // A write in a loop that the read is not in has run for all of that loop's iterations.
        let inner = |access: &Access| access.loops.get(facts.depth + 1).copied();
        let finished = earlier
            .clone()
            .filter(|(_, write)| inner(write).is_none() || inner(write) != inner(read));
        let mut written = finished.filter_map(|(at, _)| cells_of(at)).flatten();
        let mut seen = BTreeSet::new();
        let is_written = |cell: i128| {
            seen.contains(&cell) || written.any(|&next| seen.insert(next) && next == cell)
        };
        let is_covered = match (cells_of(position), bytes) {
            (Some(needed), _) => needed.iter().copied().all(is_written),
            (None, Some(bytes)) => (0..bytes).step_by(read.bytes as usize).all(is_written),
            (None, None) => false,
        };
        let is_same =
            |write: &Access| write.offset == read.offset && read.loops.starts_with(&write.loops);
        is_covered || earlier.clone().any(|(_, write)| is_same(write))
    })
}

/// The offsets that an access takes in one iteration of a loop, if they are a few constants.
pub fn cells(found: &Accesses, index: VarId, access: &Access) -> Option<BTreeSet<i128>> {
    let mut rest = access.offset.clone();
    let mut cells = BTreeSet::from([0]);
    for inner in &access.loops[found.loops[&index].depth + 1..] {
        let facts = &found.loops[inner];
        let stride;
        (stride, rest) = rest.split(facts.index);
        let (stride, count) = (stride.constant()?, facts.count.constant()?);
        if count.saturating_mul(cells.len() as i128) > MOST_CELLS as i128 {
            return None;
        }
        cells = cells.iter().flat_map(|cell| (0..count).map(move |k| cell + k * stride)).collect();
    }
    let start = rest.constant()?;
    Some(cells.into_iter().map(|cell| cell + start).collect())
}
