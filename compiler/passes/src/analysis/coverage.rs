//! Proves that a loop uses an array as scratch space: each iteration reads only what it wrote.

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
    uses.iter().enumerate().filter(|(_, each)| each.stored.is_none()).all(|(position, read)| {
        let earlier = uses[..position].iter().filter(|write| {
            write.stored.is_some()
                && write.bytes == read.bytes
                && read.guards.starts_with(&write.guards)
        });
        if earlier
            .clone()
            .any(|write| write.offset == read.offset && read.loops.starts_with(&write.loops))
        {
            return true;
        }
        // A write in a loop that the read is not in has run for all of that loop's iterations.
        let inner = |access: &Access| access.loops.get(facts.depth + 1).copied();
        let finished =
            earlier.filter(|write| inner(write).is_none() || inner(write) != inner(read));
        let written: BTreeSet<i128> =
            finished.filter_map(|write| cells(found, index, write)).flatten().collect();
        match (cells(found, index, read), bytes) {
            (Some(needed), _) => needed.is_subset(&written),
            (None, Some(bytes)) => {
                (0..bytes).step_by(read.bytes as usize).all(|at| written.contains(&at))
            }
            (None, None) => false,
        }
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
