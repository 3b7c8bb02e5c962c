//! How a pass finds the cells of its fields.
//!
//! Plain code has their offsets and strides as constants. Each rank crops its buffers in its own way,
//! and widens them as passes get deeper, so code for cropped buffers takes those as parameters.
//! That costs registers, so a rank makes code with its own numbers for a pass that keeps running.

use halocline_ir::{Expr, Ty};
use serde::{Deserialize, Serialize};

use super::{Footprint, Periods, Pipeline, X, Y, Z};
use crate::access::Spread;
use crate::code::{Reg, lt};
use crate::crop::Crop;
use crate::specialise::IndexBox;

type Strides = [i64; 3];

/// What a pipeline's code knows of its buffers' crops.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Crops {
    None,
    /// It takes them as parameters.
    Told,
    /// It has them as constants, and still takes the parameters.
    Known(Vec<u64>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Word {
    /// The bytes from a buffer's address to cell zero, for its place in the pass, an offset and strides.
    Origin(usize, i64, Strides),
    /// What the stride along an axis has become. Buffers with the same strides share it.
    Pitch(Strides, usize),
    /// A rank's cells may lie at both ends of a periodic axis. The seam is a coordinate between
    /// the two, and those before it are so many bytes further on.
    Seam(usize),
    Jump(Strides, usize),
}

/// Those that code for cropped buffers takes, ahead of the buffers' addresses.
fn words(footprints: &[Footprint], periods: Periods) -> Vec<Word> {
    let mut words = Vec::new();
    for &Footprint { buffer, offset, strides, .. } in footprints {
        let pitches = [Z, Y].into_iter().filter(|&dim| strides[dim] != 0);
        let is_inner =
            |dim: usize| strides[dim] != 0 && strides.iter().any(|&it| it > strides[dim]);
        let wrapping = (0..3).filter(|&dim| periods[dim].is_some() && is_inner(dim));
        let own = (pitches.map(|dim| Word::Pitch(strides, dim)))
            .chain(wrapping.flat_map(|dim| [Word::Seam(dim), Word::Jump(strides, dim)]));
        for word in own.chain([Word::Origin(buffer, offset, strides)]) {
            words.extend((!words.contains(&word)).then_some(word));
        }
    }
    words
}

/// A footprint on one rank.
pub struct View<'a> {
    pub crop: &'a Crop,
    /// The cells that the rank's part touches.
    pub cells: Vec<IndexBox>,
}

/// The words for a rank's `part` of the grid, given a view of each footprint. `None` if the crops do
/// not suit the footprints' strides, or differ where those are the same.
pub fn view_words(
    footprints: &[Footprint],
    periods: Periods,
    part: &IndexBox,
    views: &[View],
) -> Option<Vec<u64>> {
    let words = words(footprints, periods);
    let mut values = vec![None; words.len()];
    let mut settle = |word: Word, value: i64| {
        let at = words.iter().position(|it| *it == word);
        at.map_or(value == 0, |at| *values[at].get_or_insert(value) == value).then_some(())
    };
    for (&Footprint { buffer, writes, ty, offset, strides, .. }, view) in
        footprints.iter().zip(views)
    {
        let pitches = strides.map(|stride| view.crop.stride(stride));
        (pitches[X] == strides[X]).then_some(())?;
        for dim in [Z, Y] {
            settle(Word::Pitch(strides, dim), i32::try_from(pitches[dim]).ok()?.into())?;
        }
        let mut jumps = Vec::new();
        for (dim, period) in (0..3).filter_map(|dim| Some((dim, periods[dim]?))) {
            if words.contains(&Word::Jump(strides, dim)) {
                let seam = (part[dim].start.midpoint(part[dim].end) + period / 2) % period;
                let jump = period * pitches[dim] - view.crop.stride(period * strides[dim]);
                settle(Word::Seam(dim), seam)?;
                settle(Word::Jump(strides, dim), i32::try_from(jump).ok()?.into())?;
                jumps.extend((jump != 0 && !writes).then_some((dim, seam, jump)));
            }
        }
        for cells in &view.cells {
            let terms = [Z, Y, X].map(|dim| Spread::over(strides[dim], &cells[dim]));
            let mut origin = view.crop.place(offset, &terms, ty.bytes().into())?;
            for &(dim, seam, jump) in &jumps {
                (cells[dim].start >= seam || cells[dim].end <= seam).then_some(())?;
                origin -= if cells[dim].start < seam { jump } else { 0 };
            }
            settle(Word::Origin(buffer, offset, strides), origin)?;
        }
    }
    Some(values.into_iter().map(|value| value.unwrap_or(0) as u64).collect())
}

/// The addresses of a pass's buffers as its code sees them, and what it knows of their crops.
pub(crate) struct Views {
    pub buffers: Vec<Reg>,
    told: Vec<Reg>,
    words: Vec<(Word, Expr)>,
}

impl Views {
    pub fn declare(pipeline: &Pipeline, mut param: impl FnMut(Ty) -> Reg) -> Views {
        let words = match pipeline.crops {
            Crops::None => Vec::new(),
            _ => words(&pipeline.footprints(false), pipeline.periods),
        };
        let ty = |word: &Word| if matches!(word, Word::Origin(..)) { Ty::I64 } else { Ty::I32 };
        let told = Vec::from_iter(words.iter().map(|word| param(ty(word))));
        let value = |number: usize| match &pipeline.crops {
            Crops::Known(values) => Expr::i64(values[number] as i64),
            _ => told[number].cast(Ty::I64),
        };
        let words = words.into_iter().enumerate().map(|(number, it)| (it, value(number))).collect();
        let buffers = pipeline.signature.inputs.iter().chain(&pipeline.signature.outputs);
        Views { words, told, buffers: buffers.map(|_| param(Ty::Ptr)).collect() }
    }

    pub fn params(&self) -> impl Iterator<Item = &Reg> {
        self.told.iter().chain(&self.buffers)
    }

    fn find(&self, word: Word) -> Option<Expr> {
        self.words.iter().find(|it| it.0 == word).map(|it| it.1.clone())
    }

    /// A pointer, and the bytes from it to cell zero. `buffer` is a place among the pass's.
    pub fn origin(&self, buffer: usize, offset: i64, strides: Strides) -> (Expr, Expr) {
        let cropped = self.find(Word::Origin(buffer, offset, strides));
        assert_eq!(cropped.is_none(), self.words.is_empty(), "each access has a footprint");
        (self.buffers[buffer].get(), cropped.unwrap_or(Expr::i64(offset)))
    }

    pub fn stride(&self, strides: Strides, dim: usize) -> Expr {
        self.find(Word::Pitch(strides, dim)).unwrap_or(Expr::i64(strides[dim]))
    }

    /// The address so many cells along each axis, and so many bytes, further on.
    pub fn moved(&self, addr: Expr, strides: Strides, cells: [i64; 3], bytes: Expr) -> Expr {
        let steps = [Z, Y, X].into_iter().filter(|&dim| cells[dim] != 0);
        let sum = steps.fold(bytes, |sum, dim| sum + self.stride(strides, dim) * cells[dim]);
        addr.offset(sum.constant().map_or(sum, Expr::from))
    }

    /// What a load adds to its address for a coordinate that may have wrapped round.
    pub fn jump(&self, strides: Strides, dim: usize, coordinate: &Expr) -> Option<Expr> {
        let jump = self.find(Word::Jump(strides, dim)).filter(|it| *it != Expr::i64(0))?;
        let seam = self.find(Word::Seam(dim))?.cast(Ty::I32);
        Some(lt(coordinate.clone(), seam).select(jump, Expr::i64(0)))
    }
}

impl Pipeline {
    /// A line has no rows to crop, and pitches are passed in 32 bits.
    pub(super) fn takes_views(&self) -> bool {
        let mut strides = self.footprints(false).into_iter().flat_map(|it| it.strides);
        self.dims > 1 && strides.all(|stride| i32::try_from(stride).is_ok())
    }

    /// How many more words its code takes if that is for cropped buffers.
    pub(super) fn count_of_view_words(&self) -> usize {
        words(&self.footprints(false), self.periods).len()
    }
}
