//! The parts of the host's address space that stand for device memory.

use std::ops::Range;

/// Global addresses are real host addresses. A kernel may touch only those allowed here.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// Sorted, with a gap between any two.
    allowed: Vec<Range<u64>>,
}

impl Memory {
    /// Ranges that touch or overlap become one.
    pub fn allow(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let first = self.allowed.partition_point(|old| old.end < range.start);
        let end = self.allowed.partition_point(|old| old.start <= range.end);
        let merged = self.allowed[first..end]
            .iter()
            .fold(range, |all, old| all.start.min(old.start)..all.end.max(old.end));
        self.allowed.splice(first..end, [merged]);
    }

    pub fn forbid(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        self.allowed = (self.allowed.iter())
            .flat_map(|old| {
                [old.start..old.end.min(range.start), old.start.max(range.end)..old.end]
            })
            .filter(|part| !part.is_empty())
            .collect();
    }

    /// The allowed range that holds `address`.
    pub(crate) fn around(&self, address: u64) -> Option<&Range<u64>> {
        let next = self.allowed.partition_point(|range| range.end <= address);
        self.allowed.get(next).filter(|range| range.start <= address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_merge_and_split() {
        let mut memory = Memory::default();
        memory.allow(30..40);
        memory.allow(10..20);
        assert_eq!(memory.around(25), None);
        memory.allow(20..30);
        assert_eq!(memory.around(25), Some(&(10..40)));
        memory.forbid(15..35);
        assert_eq!(memory.allowed, [10..15, 35..40]);
        assert_eq!(memory.around(15), None);
    }
}
