//! A section of a data clause, with its numbers filled in.

use std::ops::Range;

use anyhow::Result;
use halocline_ir::{Diagnostic, Section};

use super::construct::Visit;

pub struct Extent<'a> {
    pub section: &'a Section,
    /// The address of element zero.
    pub base: u64,
    /// From its first byte to past its last. Empty if it has no elements, or no bounds.
    pub hull: Range<u64>,
    /// The length and stride of each dimension, outermost first.
    pub dims: Vec<(u64, u64)>,
}

impl Extent<'_> {
    pub fn of<'a>(section: &'a Section, visit: &Visit) -> Result<Extent<'a>> {
        let base = visit.eval(&section.base)?.bits();
        let (mut start, mut bytes) = (i128::from(base), i128::from(section.element_bytes));
        let mut dims = Vec::new();
        for dim in &section.dims {
            let [first, length, stride] =
                [&dim.start, &dim.length, &dim.stride].map(|expr| visit.eval(expr));
            let (first, length, stride) = (first?.as_i128(), length?.as_i128(), stride?.as_i128());
            if length < 0 || stride < 0 || length.saturating_mul(stride) >= 1 << 56 {
                let message = format!("the section of `{}` has a length of {length}", section.name);
                return Err(Diagnostic::error(message)
                    .at(&section.at, "")
                    .help("a section is `[start:length]`")
                    .into());
            }
            start = start.wrapping_add(first * stride);
            bytes += (length - 1) * stride;
            dims.push((length as u64, stride as u64));
        }
        let empty = base == 0 || dims.is_empty() || dims.iter().any(|dim| dim.0 == 0);
        let start = start as u64;
        Ok(Extent {
            section,
            base,
            hull: start..if empty { start } else { start.saturating_add(bytes as u64) },
            dims,
        })
    }

    /// A bare pointer stands for the mapping that it points into.
    pub fn has_bounds(&self) -> bool {
        !self.dims.is_empty()
    }

    /// Its stretches of adjacent bytes, in order.
    pub fn runs(&self) -> Vec<Range<u64>> {
        let (mut dims, mut bytes) = (self.dims.as_slice(), self.section.element_bytes);
        while let [outer @ .., (length, stride)] = dims
            && (*stride == bytes || *length == 1)
        {
            (dims, bytes) = (outer, bytes * length);
        }
        let starts = dims.iter().fold(vec![self.hull.start], |starts, &(length, stride)| {
            starts
                .into_iter()
                .flat_map(|start| (0..length).map(move |index| start + index * stride))
                .collect()
        });
        starts.into_iter().map(|start| start..start + bytes).collect()
    }
}
