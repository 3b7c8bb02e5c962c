//! A buffer's pieces as a crop stores them, and back.

use std::ops::Range;

use halocline_codegen::access::Spread;
use halocline_codegen::crop::{Crop, Window};

use crate::piece::Piece;

impl Piece {
    /// Where its bytes are stored, if they lie in the crop's windows.
    pub fn in_crop(&self, crop: &Crop) -> Option<Piece> {
        let terms =
            [1, 2, 3].map(|it| Spread::over(self.pitches[it] as i64, &(0..self.counts[it] as i64)));
        let start = crop.place(self.start as i64, &terms, self.counts[0] as i64)? as u64;
        let pitches = self.pitches.map(|pitch| crop.stride(pitch as i64) as u64);
        Some(Piece { start, pitches, ..*self })
    }

    /// The bytes of a buffer of this size that are stored in this stretch.
    pub fn stored_in(stretch: Range<u64>, crop: &Crop, bytes: u64) -> Vec<Piece> {
        // The first that is stored of the bytes from this one on.
        let stored = |byte: u64| {
            crop.0.iter().fold(byte as i64, |byte, &Window { period, start, kept }| {
                let (turn, within) =
                    ((byte - start).div_euclid(period), (byte - start).rem_euclid(period));
                start + turn * kept + within.min(kept)
            }) as u64
        };
        let stretch = stretch.start.max(stored(0))..stretch.end.min(stored(bytes));
        let whole = Vec::from_iter((!stretch.is_empty()).then(|| Piece::run(stretch)));
        crop.0.iter().rev().fold(whole, |pieces, window| {
            pieces.iter().flat_map(|piece| piece.spread_out(window)).collect()
        })
    }

    /// Undoes a window. Its pitches must be multiples of what that keeps.
    fn spread_out(&self, window @ &Window { period, start, kept }: &Window) -> Vec<Piece> {
        let (mut first, end) = (self.start as i64, (self.start + self.counts[0]) as i64);
        let mut pieces = Vec::new();
        while first < end {
            let (turn, within) =
                ((first - start).div_euclid(kept), (first - start).rem_euclid(kept));
            let length = (kept - within).min(end - first);
            let count = if length == kept { (end - first) / length } else { 1 };
            let offset = (first + turn * window.dropped()) as u64;
            let runs =
                Piece::run(offset..offset + length as u64).repeated(count as u64, period as u64);
            let pitch = |axis: usize| self.pitches[axis] / kept as u64 * period as u64;
            pieces.push((1..4).fold(runs, |piece, it| piece.repeated(self.counts[it], pitch(it))));
            first += count * length;
        }
        pieces
    }
}
