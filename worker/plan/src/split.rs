//! Deals the iterations of a launch out to the ranks: each computes the cells that it is home to.

use std::ops::Range;

use halocline_codegen::access::Access;
use halocline_codegen::specialise::volume;
use halocline_ir::Span;

use crate::layout::{Layout, MAX_COMPONENTS, span_of_rows};
use crate::{BufferId, Rank};

/// What the planner has to know of a launch.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    /// Equal for works that differ at most in their buffers.
    pub key: u64,
    pub extents: &'a [i64],
    /// Which axes may run in any order.
    pub parallel: &'a [bool],
    pub accesses: &'a [Access],
    /// What the buffer numbers in the accesses stand for.
    pub buffers: &'a [BufferId],
    /// Every byte between the first and last that a rank writes is written, so the old contents
    /// are not needed.
    pub overwrites: bool,
}

/// Why a launch was not split.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unsplit {
    /// No loop may run in any order.
    Sequential,
    /// It works within a row or two, so it runs where those rows are.
    Narrow,
    /// Different ranks' iterations would write into the same stretch of this buffer.
    ScatteredWrite { buffer: Option<usize>, at: Span },
}

/// One stretch of a buffer that moves with the index along the split axis.
#[derive(Clone, Debug)]
pub struct Touch {
    pub buffer: usize,
    pub writes: bool,
    stride: i128,
    /// At index 0.
    bytes: Range<i128>,
    along: Range<i64>,
    size: u64,
    access: usize,
}

impl Touch {
    /// What the iterations in `part` touch, within the buffer.
    pub fn bytes_for(&self, part: &Range<i64>) -> Option<Range<u64>> {
        let (first, last) = (part.start.max(self.along.start), part.end.min(self.along.end) - 1);
        let ends = [first, last].map(|index| self.stride * i128::from(index));
        let start = (self.bytes.start + ends[0].min(ends[1])).max(0);
        let end = (self.bytes.end + ends[0].max(ends[1])).min(self.size.into());
        (first <= last && start < end).then_some(start as u64..end as u64)
    }

    /// The iterations that touch any of `bytes`.
    pub fn iterations_in(&self, bytes: &Range<u64>) -> Range<i64> {
        let shifts =
            i128::from(bytes.start) - self.bytes.end + 1..i128::from(bytes.end) - self.bytes.start;
        multiples_within(self.stride, shifts, &self.along)
    }
}

/// The indices of `along` at which `stride × index` lies in `range`.
fn multiples_within(stride: i128, range: Range<i128>, along: &Range<i64>) -> Range<i64> {
    let (range, stride) =
        if stride < 0 { (1 - range.end..1 - range.start, -stride) } else { (range, stride) };
    if stride == 0 {
        return if range.contains(&0) { along.clone() } else { 0..0 };
    }
    let first_from =
        |bound: i128| (-(-bound).div_euclid(stride)).clamp(along.start.into(), along.end.into());
    first_from(range.start) as i64..first_from(range.end) as i64
}

pub struct Split {
    /// `Err` if each rank with a part runs the whole launch.
    pub axis: Result<usize, Unsplit>,
    /// By rank. Without an axis, `0..1` or empty.
    pub parts: Vec<Range<i64>>,
    pub touches: Vec<Touch>,
}

/// `buffers` has the size and layout of each of the work's buffers.
pub fn split(work: Work, buffers: &[(u64, Layout)], ranks: usize) -> Split {
    let reason = match choose(work, buffers, ranks) {
        Ok((axis, parts)) => {
            let touches = touches(work, buffers, Some(axis));
            match shared_write(&touches, &parts) {
                None => return Split { axis: Ok(axis), parts, touches },
                Some(access) => {
                    let Access { buffer, at, .. } = &work.accesses[access];
                    Unsplit::ScatteredWrite { buffer: *buffer, at: at.clone() }
                }
            }
        }
        Err(reason) => reason,
    };

    // A ghost-row kernel runs whole on the ranks at both ends. That takes one exchange, where
    // running it in one place would take two.
    let touches = touches(work, buffers, None);
    let owners = |writes: bool| {
        touches.iter().filter(move |touch| touch.writes == writes).filter_map(|touch| {
            Some(buffers[touch.buffer].1.owner(touch.bytes_for(&(0..1))?.start, ranks))
        })
    };
    let repeatable = reason == Unsplit::Narrow && !work.accesses.iter().any(|access| access.atomic);
    let mut runners: Vec<Rank> =
        owners(true).take(if repeatable { usize::MAX } else { 1 }).collect();
    if runners.is_empty() {
        runners.push(owners(false).next().unwrap_or(0));
    }
    let parts = (0..ranks).map(|rank| 0..i64::from(runners.contains(&rank))).collect();
    Split { axis: Err(reason), parts, touches }
}

fn choose(
    work: Work,
    buffers: &[(u64, Layout)],
    ranks: usize,
) -> Result<(usize, Vec<Range<i64>>), Unsplit> {
    let candidates = || (0..work.extents.len()).filter(|&axis| work.parallel[axis]);
    let longest = candidates()
        .max_by_key(|&axis| (work.extents[axis].min(64 * ranks as i64), usize::MAX - axis));
    let longest = longest.ok_or(if work.extents.is_empty() {
        Unsplit::Narrow
    } else {
        Unsplit::Sequential
    })?;
    let evenly = |axis: usize| {
        let cut = |rank: usize| {
            (work.extents[axis] as u128 * rank as u128).div_ceil(ranks as u128) as i64
        };
        (axis, (0..ranks).map(|rank| cut(rank)..cut(rank + 1)).collect())
    };

    let moving =
        work.accesses.iter().filter(|access| candidates().any(|axis| access.strides[axis] != 0));
    let anchor = moving.filter_map(|access| Some((access, buffers[access.buffer?]))).min_by_key(
        |(access, buffer)| (!access.writes, std::cmp::Reverse((volume(&access.within), buffer.0))),
    );
    let Some((anchor, (_, layout))) = anchor else { return Ok(evenly(longest)) };
    let stride = |axis: usize| anchor.strides[axis].unsigned_abs();
    let crosses_rows = |&axis: &usize| {
        stride(axis) < layout.component
            && (stride(axis) >= layout.row
                || stride(axis).saturating_mul(work.extents[axis] as u64) > 2 * layout.row)
    };
    let axis = candidates()
        .filter(crosses_rows)
        .max_by_key(|&axis| stride(axis))
        .ok_or(Unsplit::Narrow)?;

    let span = span_of_rows(anchor, stride(axis));
    let component = i128::from(layout.component);
    let origin = (span.start + span.end).div_euclid(2 * component) * component;
    if span.end - span.start > component + 2 * i128::from(layout.row) {
        return Ok(evenly(axis));
    }
    let others = anchor.terms().enumerate().filter(|term| term.0 != axis);
    let first_byte =
        others.fold(i128::from(anchor.offset) - origin, |byte, (_, term)| byte + term.reach().0);
    let part = |rank: Rank| {
        let home = layout.home(rank, ranks);
        // What falls outside the component, under a guard, goes to the nearest rank.
        let bound = |byte: u64| match byte {
            0 => -1 << 110,
            _ if byte == layout.component => 1 << 110,
            _ => i128::from(byte) - first_byte,
        };
        multiples_within(
            anchor.strides[axis].into(),
            bound(home.start)..bound(home.end),
            &(0..work.extents[axis]),
        )
    };
    Ok((axis, (0..ranks).map(part).collect()))
}

fn touches(work: Work, buffers: &[(u64, Layout)], axis: Option<usize>) -> Vec<Touch> {
    let mut touches = Vec::new();
    for (index, access) in work.accesses.iter().enumerate() {
        let along = axis.map_or(0..1, |axis| access.within[axis].clone());
        let touch = |buffer: usize, stride, bytes| {
            let (writes, along, size) = (access.writes, along.clone(), buffers[buffer].0);
            Touch { buffer, writes, stride, bytes, along, size, access: index }
        };
        let Some(buffer) = access.buffer else {
            touches.extend(
                (0..buffers.len()).map(|buffer| touch(buffer, 0, 0..buffers[buffer].0.into())),
            );
            continue;
        };
        let stride = axis.map_or(0, |axis| access.strides[axis]);
        let mut starts = vec![i128::from(access.offset)];
        let mut length = i128::from(access.ty.bytes());
        for (_, term) in access.terms().enumerate().filter(|term| Some(term.0) != axis) {
            // Each component is a stretch of its own, or the hull would cover the whole buffer.
            let (low, high) = term.reach();
            let copies = (term.bounds.1 - term.bounds.0 + 1) * starts.len() as i128;
            let step = term.stride.unsigned_abs();
            if step > stride.unsigned_abs().max(buffers[buffer].1.row)
                && copies <= MAX_COMPONENTS.into()
            {
                let shifts = || (low..=high).step_by(step as usize);
                starts = starts
                    .iter()
                    .flat_map(|start| shifts().map(move |shift| start + shift))
                    .collect();
            } else {
                starts.iter_mut().for_each(|start| *start += low);
                length += high - low;
            }
        }
        touches.extend(
            starts.into_iter().map(|start| touch(buffer, stride.into(), start..start + length)),
        );
    }
    touches
}

/// An access that writes into a stretch which another rank writes into as well.
fn shared_write(touches: &[Touch], parts: &[Range<i64>]) -> Option<usize> {
    let mut writes = Vec::new();
    for touch in touches.iter().filter(|touch| touch.writes) {
        for (rank, part) in parts.iter().enumerate() {
            writes.extend(
                touch
                    .bytes_for(part)
                    .map(|bytes| (touch.buffer, bytes.start, bytes.end, rank, touch.access)),
            );
        }
    }
    writes.sort();
    let mut furthest: Option<(usize, u64, Rank)> = None;
    for (buffer, start, end, rank, access) in writes {
        match furthest.filter(|before| before.0 == buffer && before.1 > start) {
            Some((.., other)) if other != rank => return Some(access),
            Some((_, reached, _)) if reached >= end => {}
            _ => furthest = Some((buffer, end, rank)),
        }
    }
    None
}
