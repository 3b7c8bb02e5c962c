//! The layouts that a launch's buffers should have, and how its loops can follow them.

use std::hash::BuildHasher;

use halocline_codegen::access::{Access, Spread};
use halocline_codegen::fold::Fold;
use rustc_hash::FxBuildHasher;

use crate::entry::Entry;
use crate::families::{Families, Usage};
use crate::layout::Layout;
use crate::region::Region;
use crate::split::{NARROW, anchor, leading, wraps};
use crate::work::{Work, cover};

/// A sweep across a cut sends all that it touches there and back. That costs as much as touching
/// it so many times on one rank, as a launch within a plane does.
const SWEEP: u64 = 32;
/// A launch that reads so many times the bytes that it writes is better dealt out by what it reads.
const BOILING: i128 = 4;

/// Also gives what the launch adds to the account of each family, and adds it unless it `is_noted`.
pub fn arrange(
    work: Work,
    entries: &[&Entry],
    families: &mut Families,
    is_noted: bool,
) -> (Vec<Layout>, Vec<(usize, Usage)>) {
    let mut layouts = Vec::from_iter(entries.iter().map(|entry| entry.layout));
    for (number, layout) in layouts.iter_mut().enumerate() {
        *layout = layout.with(layout.guess.revised(work, number, entries[number].bytes), families);
    }
    // Arrays that a loop goes through side by side get one shape, so that nothing has to move.
    let widest = Vec::from_iter(entries.iter().enumerate().map(|(number, entry)| {
        work.bounded(number, entry.bytes)
            .max_by_key(|access| access.hull().end - access.hull().start)
    }));
    for (number, own) in widest.iter().enumerate().filter_map(|(at, own)| Some((at, (*own)?))) {
        let after = |twin: usize| {
            let twin = (widest[twin]?, &layouts[twin], entries[twin].bytes);
            layouts[number].guess.after(entries[number].bytes, own, twin)
        };
        if let Some(guess) = (0..layouts.len()).filter_map(after).max_by_key(|guess| guess.weight) {
            layouts[number] = layouts[number].with(guess, families);
        }
    }

    let used =
        layouts.iter().enumerate().filter(|it| it.1.guess.weight > 0 && work.inspects.is_none());
    let usages = Vec::from_iter(used.filter_map(|(number, layout)| {
        Some((
            families.number_of(layout.partition.cells)?,
            usage(work, number, entries[number].bytes, layout),
        ))
    }));
    usages.iter().filter(|_| !is_noted).for_each(|&(family, usage)| families.note(family, usage));
    layouts.iter_mut().for_each(|layout| *layout = layout.with(layout.guess, families));
    (layouts, usages)
}

fn usage(work: Work, buffer: usize, bytes: u64, layout: &Layout) -> Usage {
    let is_stated = |access: &&Access| !work.found.iter().any(|found| found.stands_for(access));
    let accesses = Vec::from_iter(work.bounded(buffer, bytes).filter(is_stated));
    let (shape, mut blocks) = (layout.shape(), Vec::new());
    for access in &accesses {
        cover(access, access.within.iter().cloned(), shape, &mut blocks);
    }
    let touched = Region::common(&blocks, &shape.blocks_of(0..bytes));
    let hindrance = [0, 1, 2].map(|axis| {
        let follows = |access: &&Access| {
            leading(work, access, shape, axis).is_some_and(|(_, term)| {
                !wraps(term, shape, axis) || folds(work, term, shape.pitches[axis])
            })
        };
        let lengths = touched.blocks().iter().map(|it| it.end[axis + 1] - it.start[axis + 1]);
        let thickness = lengths.max().unwrap_or(0) / if axis == 2 { layout.guess.cell } else { 1 };
        match accesses.iter().any(follows) || shape.extents[axis + 1] == 1 {
            true => 0,
            false => {
                (touched.bytes() as u64).saturating_mul(if thickness > NARROW { SWEEP } else { 1 })
            }
        }
    });
    Usage { work: touched.bytes() as u64, hindrance }
}

/// Whether a loop can become two, of which the outer takes steps of `pitch` bytes.
fn folds(work: Work, term: Spread, pitch: i64) -> bool {
    !work.is_pass() && term.stride > 0 && pitch % term.stride == 0
}

/// The nest that a flat loop has to become, if it crosses the cuts of its arrays again and again.
pub fn fold(work: Work, layouts: &[Layout]) -> Option<Fold> {
    let (anchor, layout) = anchor(work, layouts)?;
    let shape = layout.shape();
    let cut = || (0..3).filter(|&axis| layout.grid().counts[axis] > 1);
    let wrapping = |axis: usize| {
        leading(work, anchor, shape, axis)
            .filter(|it| wraps(it.1, shape, axis) && folds(work, it.1, shape.pitches[axis]))
    };
    let (flat, Spread { stride, .. }) = cut().find_map(wrapping)?;
    let axes = cut().filter(|&axis| wrapping(axis).is_some_and(|it| it.0 == flat));
    let mut steps = Vec::from_iter(axes.map(|axis| shape.pitches[axis] / stride).chain([1]));
    steps.dedup();
    let others = anchor.terms().enumerate().filter(|term| term.0 != flat);
    let first = others.fold(i128::from(anchor.offset), |byte, term| byte + term.1.reach().0);
    let shift = first.rem_euclid((steps[0] * stride).into()) as i64 / stride;
    (steps.len() > 1).then_some(Fold { axis: flat, count: work.extents[flat], shift, steps })
}

/// The only loop along which ranks could each read their own part, if a launch boils a large array down
/// to a small one. That is so where lanes share the sum over each level, and the levels are not cut.
pub fn gathering_loop(work: Work, layouts: &[Layout]) -> Option<usize> {
    let bytes = |access: &Access| access.hull().end - access.hull().start;
    let written: i128 = work.accesses.iter().filter(|it| it.writes).map(bytes).sum();
    work.accesses.iter().filter(|it| !it.writes && !it.spread.is_empty()).find_map(|access| {
        let layout = &layouts[access.buffer.filter(|it| work.gathered.contains(it))?];
        let (shape, grid) = (layout.shape(), layout.grid());
        let is_large = i128::from(shape.extents[0] * shape.pitches[0]) > BOILING * written;
        let is_followed =
            |axis: usize| grid.counts[axis] > 1 && leading(work, access, shape, axis).is_some();
        (is_large && layout.guess.weight > 0 && !(0..3).any(is_followed)).then_some(())?;
        let unseen =
            (0..work.extents.len()).filter(|&it| work.parallel[it] && access.strides[it] == 0);
        unseen
            .max_by_key(|&it| work.extents[it])
            .filter(|&it| work.extents[it] >= grid.ranks() as i64)
    })
}

/// A number for the homes that a launch follows.
pub fn dealing(work: Work, layouts: &[Layout]) -> u64 {
    FxBuildHasher.hash_one((anchor(work, layouts).map(|anchor| anchor.1.homing()), work.parallel))
}
