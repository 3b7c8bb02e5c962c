//! Divides a rank's iterations into those that need no halo and those that wait for one.
//!
//! What is sent holds nothing back, since it is packed before the interior starts.

use std::cmp::Reverse;
use std::ops::Range;

use halocline_codegen::specialise::{IndexBox, volume};

use crate::region::Block;
use crate::shape::Shape;
use crate::split::{Split, grain};
use crate::work::Work;

/// What a rank receives of one buffer, and its accesses to that buffer.
pub struct Awaited<'a> {
    pub blocks: Vec<Block>,
    pub accesses: Vec<usize>,
    pub shape: &'a Shape,
}

/// A large box in `part` that touches nothing that is awaited.
pub fn interior(
    work: Work,
    split: &Split,
    mut part: IndexBox,
    awaited: &[Awaited],
) -> Option<IndexBox> {
    loop {
        let met = awaited.iter().filter(|it| !it.blocks.is_empty()).flat_map(|awaited| {
            let touched = work.touched(&awaited.accesses, &part, awaited.shape);
            let met = awaited
                .blocks
                .iter()
                .filter(move |block| touched.iter().any(|own| own.meets(block)));
            met.map(move |block| (block, awaited))
        });
        // Once the faces are out of the way, so are most edges and corners.
        let Some((block, awaited)) = met.min_by_key(|it| Reverse(it.0.bytes())) else {
            return Some(part);
        };
        let meets = |part: &IndexBox| {
            work.touched(&awaited.accesses, part, awaited.shape).iter().any(|own| own.meets(block))
        };
        part = avoid(work, split, part, &meets)?;
    }
}

/// The most of `part` for which `meets` is false, with one side cut off.
fn avoid(
    work: Work,
    split: &Split,
    part: IndexBox,
    meets: &dyn Fn(&IndexBox) -> bool,
) -> Option<IndexBox> {
    let trim = |axis: usize, from_start: bool| {
        let (grain, Range { start, end }) = (grain(work, axis), part[axis].clone());
        let grains = (end - start + grain - 1) / grain;
        let keeping = |kept: i64| {
            let mut rest = part.clone();
            rest[axis] = if from_start {
                start + (grains - kept) * grain..end
            } else {
                start..end.min(start + kept * grain)
            };
            rest
        };
        let (mut clear, mut meeting) = (1, grains);
        if meets(&keeping(clear)) {
            return None;
        }
        while meeting - clear > 1 {
            let middle = clear.midpoint(meeting);
            *(if meets(&keeping(middle)) { &mut meeting } else { &mut clear }) = middle;
        }
        Some(keeping(clear))
    };
    let sides = split.cut_axes().flat_map(|axis| [trim(axis, true), trim(axis, false)]);
    sides.flatten().max_by_key(|rest| volume(rest))
}
