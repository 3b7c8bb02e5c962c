//! A box of a buffer's bytes, as a device copies it.

use std::ops::Range;

/// Runs of `counts[0]` bytes, repeated along three axes. The innermost comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    pub start: u64,
    pub counts: [u64; 4],
    /// The first is 1.
    pub pitches: [u64; 4],
}

impl Piece {
    pub fn run(bytes: Range<u64>) -> Piece {
        Piece {
            start: bytes.start,
            counts: [bytes.end - bytes.start, 1, 1, 1],
            pitches: [1, 0, 0, 0],
        }
    }

    /// Repeats all of it.
    pub(crate) fn repeated(mut self, count: u64, pitch: u64) -> Piece {
        let last = self.outermost();
        if self.counts[last] * self.pitches[last] == pitch {
            self.counts[last] *= count;
        } else if count > 1 {
            (self.counts[last + 1], self.pitches[last + 1]) = (count, pitch);
        }
        self
    }

    /// The same, unless the copies would lie among each other, or it has no axis left for them.
    pub fn nested(self, count: u64, pitch: u64) -> Option<Piece> {
        let last = self.outermost();
        let has_room = last < 3 || self.counts[last] * self.pitches[last] == pitch;
        let is_apart = pitch >= self.hull().end - self.start;
        (count == 1 || count > 1 && has_room && is_apart).then(|| self.repeated(count, pitch))
    }

    fn outermost(&self) -> usize {
        self.counts.iter().rposition(|&count| count > 1).unwrap_or(0)
    }

    pub fn bytes(&self) -> u64 {
        self.counts.iter().product()
    }

    /// From its first byte to past its last.
    pub fn hull(&self) -> Range<u64> {
        let to_last: u64 = (0..4).map(|axis| (self.counts[axis] - 1) * self.pitches[axis]).sum();
        self.start..self.start + to_last + 1
    }

    pub fn is_one_run(&self) -> bool {
        self.outermost() == 0
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        self.stretches(0)
    }

    /// Its runs, and the gaps between them of up to `gap` bytes.
    pub fn stretches(&self, gap: u64) -> impl Iterator<Item = Range<u64>> + use<> {
        let Piece { start, mut counts, pitches } = *self;
        for axis in 1..4 {
            if counts[axis] > 1 && pitches[axis] - counts[0] > gap {
                break;
            }
            counts[0] += (std::mem::replace(&mut counts[axis], 1) - 1) * pitches[axis];
        }
        (0..counts[1] * counts[2] * counts[3]).map(move |run| {
            let at = [run % counts[1], run / counts[1] % counts[2], run / counts[1] / counts[2]];
            let first = start + at[0] * pitches[1] + at[1] * pitches[2] + at[2] * pitches[3];
            first..first + counts[0]
        })
    }

    /// Its first `bytes`, in order.
    pub fn first_bytes(&self, bytes: u64) -> Vec<Piece> {
        if bytes == 0 || bytes >= self.bytes() {
            return Vec::from_iter((bytes > 0).then_some(*self));
        }
        let axis = self.outermost();
        let each = self.bytes() / self.counts[axis];
        let (mut whole, mut rest) = (*self, *self);
        (whole.counts[axis], rest.counts[axis]) = (bytes / each, 1);
        rest.start += bytes / each * self.pitches[axis];
        (bytes >= each).then_some(whole).into_iter().chain(rest.first_bytes(bytes % each)).collect()
    }

    /// Those of its bytes that lie in this stretch.
    pub fn within(&self, bytes: &Range<u64>) -> Vec<Piece> {
        let (hull, axis) = (self.hull(), self.outermost());
        let common = hull.start.max(bytes.start)..hull.end.min(bytes.end);
        match axis {
            _ if common.is_empty() => Vec::new(),
            _ if common == hull => vec![*self],
            0 => vec![Piece::run(common)],
            _ => {
                let nth = |byte: u64| (byte - self.start) / self.pitches[axis];
                let (first, last) = (nth(common.start), nth(common.end - 1));
                let cuts = [first, first + 1, last.max(first + 1), last + 1];
                let parts =
                    cuts.windows(2).filter(|it| it[0] < it[1]).map(|it| self.part(it[0]..it[1]));
                parts.flat_map(|part| part.within(bytes)).collect()
            }
        }
    }

    /// These of the repetitions along its outermost axis.
    fn part(&self, along: Range<u64>) -> Piece {
        let axis = self.outermost();
        let mut part = Piece { start: self.start + along.start * self.pitches[axis], ..*self };
        part.counts[axis] = along.end - along.start;
        part
    }

    /// These of `count` shares of its bytes, which are about equal and in order.
    pub fn shares(&self, wanted: Range<usize>, count: usize) -> Vec<Piece> {
        // Whole words are packed faster.
        let mut pieces = self.cut(self.bytes().div_ceil(count as u64).next_multiple_of(16));
        let all = pieces.len();
        pieces.drain(wanted.start * all / count..wanted.end * all / count).collect()
    }

    /// Cuts it into pieces of at most `most` bytes, in order.
    pub fn cut(&self, most: u64) -> Vec<Piece> {
        if self.bytes() <= most {
            return vec![*self];
        }
        let axis = self.outermost();
        let each = (most / (self.bytes() / self.counts[axis])).max(1);
        let part = |first: u64| self.part(first..self.counts[axis].min(first + each)).cut(most);
        (0..self.counts[axis]).step_by(each as usize).flat_map(part).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes_of(pieces: &[Piece]) -> Vec<u64> {
        pieces.iter().flat_map(Piece::runs).flatten().collect()
    }

    #[test]
    fn parts_of_a_piece_have_its_bytes_in_order() {
        let piece = Piece::run(7..12).repeated(4, 9).repeated(11, 50);
        let all = bytes_of(&[piece]);
        for (start, end) in [(0, 600), (9, 10), (12, 16), (18, 259), (60, 85), (540, 600)] {
            let within = Vec::from_iter(all.iter().copied().filter(|it| (start..end).contains(it)));
            assert_eq!(bytes_of(&piece.within(&(start..end))), within);
        }
        assert_eq!(bytes_of(&[0..1, 1..5, 5..8].map(|it| piece.shares(it, 8)).concat()), all);
    }
}
