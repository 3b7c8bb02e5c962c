//! What an inspector has found: the cells that boxes of iterations touch through indirect subscripts.

use std::ops::Range;

use halocline_codegen::access::{Access, Spread};
use halocline_codegen::fold::Fold;
use halocline_codegen::inspector::Indirect;
use halocline_codegen::specialise::IndexBox;
use halocline_ir::{Span, Ty};
use serde::{Deserialize, Serialize};

use crate::shape::Shape;

/// Planning takes a time that goes by the square of the stretches. Beyond this many for one box, the
/// shortest gaps between them travel too.
const MAX_STRETCHES: usize = 512;

/// Bytes in a row, which may come again at even steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stretch {
    bytes: Range<u64>,
    /// Each pitch and count, the innermost first.
    repeats: Vec<(u64, u64)>,
}

impl Stretch {
    pub fn bytes(&self) -> u64 {
        self.repeats.iter().fold(self.bytes.end - self.bytes.start, |bytes, it| bytes * it.1)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Found {
    pub indirect: Indirect,
    /// The boxes are those of a plan with this fold. Together they hold every iteration.
    pub fold: Option<Fold>,
    pub boxes: Vec<(IndexBox, Vec<Stretch>)>,
    pub at: Span,
}

impl Found {
    pub(crate) fn stands_for(&self, access: &Access) -> bool {
        self.indirect.stands_for(access)
    }

    /// For a launch with this fold, and these extents after it.
    pub(crate) fn accesses(&self, fold: &Option<Fold>, extents: &[i64]) -> Vec<Access> {
        let whole: IndexBox = extents.iter().map(|&extent| 0..extent).collect();
        let access = |within: &IndexBox, Stretch { bytes, repeats }: &Stretch| {
            let terms = [(1, bytes.end - bytes.start)].into_iter().chain(repeats.iter().copied());
            Access {
                param: None,
                buffer: Some(self.indirect.buffer),
                ty: Ty::U8,
                writes: self.indirect.writes,
                atomic: false,
                certain: false,
                within: if *fold == self.fold { within } else { &whole }.clone(),
                offset: bytes.start as i64,
                strides: vec![0; extents.len()],
                spread: terms
                    .map(|(pitch, count)| Spread::over(pitch as i64, &(0..count as i64)))
                    .collect(),
                at: self.at.clone(),
            }
        };
        let boxes = self.boxes.iter();
        boxes
            .flat_map(|(within, stretches)| stretches.iter().map(|it| access(within, it)))
            .collect()
    }
}

/// An inspector's output: a byte for each `grain` bytes of a buffer, which is set if a cell starts there.
#[derive(Clone, Copy)]
pub struct Marks<'a> {
    pub marks: &'a [u8],
    pub grain: u64,
    /// How far beyond its grain a cell may end.
    pub overhang: u64,
}

impl Marks<'_> {
    pub(crate) fn stretches(self, shape: &Shape, bytes: u64) -> Vec<Stretch> {
        let marked = self.marks.iter().zip(0..).filter(|it| *it.0 != 0);
        let marked =
            marked.map(|(_, at)| at * self.grain..bytes.min((at + 1) * self.grain + self.overhang));
        let (mut runs, mut gap) = (joined(marked, 0), self.grain);
        loop {
            let plain =
                runs.iter().map(|bytes| Stretch { bytes: bytes.clone(), repeats: Vec::new() });
            let mut stretches = Vec::from_iter(plain);
            for axis in (0..3).rev().filter(|&axis| shape.extents[axis] > 1) {
                stretches = repeated(stretches, shape.pitches[axis] as u64);
            }
            if stretches.len() <= MAX_STRETCHES {
                return stretches;
            }
            runs = joined(runs.into_iter(), gap);
            gap *= 2;
        }
    }
}

/// Rising ranges, without the gaps of up to `gap` bytes between them.
fn joined(ranges: impl Iterator<Item = Range<u64>>, gap: u64) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match runs.last_mut() {
            Some(last) if range.start <= last.end + gap => last.end = range.end,
            _ => runs.push(range),
        }
    }
    runs
}

/// Makes one of equal stretches that follow each other at this pitch.
fn repeated(stretches: Vec<Stretch>, pitch: u64) -> Vec<Stretch> {
    let mut groups: Vec<(Stretch, u64)> = Vec::new();
    for stretch in stretches {
        let is_next = |(first, count): &&mut (Stretch, u64)| {
            let moved = first.bytes.start + count * pitch..first.bytes.end + count * pitch;
            stretch.bytes == moved && stretch.repeats == first.repeats
        };
        match groups.last_mut().filter(is_next) {
            Some(group) => group.1 += 1,
            None => groups.push((stretch, 1)),
        }
    }
    let whole = |(mut first, count): (Stretch, u64)| {
        first.repeats.extend((count > 1).then_some((pitch, count)));
        first
    };
    groups.into_iter().map(whole).collect()
}
