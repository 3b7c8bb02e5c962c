//! Sets of a buffer's bytes, as boxes in the coordinates of its shape.

/// Along a buffer's components, its two outer axes, and the bytes of a row.
pub type Point = [i64; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    pub start: Point,
    pub end: Point,
}

impl Block {
    pub fn meets(&self, other: &Block) -> bool {
        (0..4).all(|axis| {
            self.start[axis].max(other.start[axis]) < self.end[axis].min(other.end[axis])
        })
    }

    pub fn common(&self, other: &Block) -> Option<Block> {
        self.meets(other).then(|| Block {
            start: std::array::from_fn(|axis| self.start[axis].max(other.start[axis])),
            end: std::array::from_fn(|axis| self.end[axis].min(other.end[axis])),
        })
    }

    pub fn bytes(&self) -> i64 {
        (0..4).map(|axis| self.end[axis] - self.start[axis]).product()
    }

    /// The one block that the two make up, if they do.
    fn joined(&self, other: &Block) -> Option<Block> {
        let mut differing =
            (0..4).filter(|&a| (self.start[a], self.end[a]) != (other.start[a], other.end[a]));
        let axis = differing.next().filter(|_| differing.next().is_none())?;
        let (first, second) = if self.start < other.start { (self, other) } else { (other, self) };
        (first.end[axis] == second.start[axis])
            .then_some(Block { start: first.start, end: second.end })
    }
}

/// No two of its blocks overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Region(Vec<Block>);

impl Region {
    pub fn blocks(&self) -> &[Block] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> i64 {
        self.0.iter().map(Block::bytes).sum()
    }

    pub fn meets(&self, block: &Block) -> bool {
        self.0.iter().any(|own| own.meets(block))
    }

    pub fn add(&mut self, block: Block) {
        let mut new = Region(vec![block]);
        new.remove(&self.0);
        for mut block in new.0 {
            while let Some((at, joined)) =
                self.0.iter().enumerate().find_map(|(at, own)| Some((at, own.joined(&block)?)))
            {
                self.0.remove(at);
                block = joined;
            }
            self.0.push(block);
        }
    }

    pub fn remove(&mut self, blocks: &[Block]) {
        for hole in blocks {
            while let Some(at) = self.0.iter().position(|own| own.meets(hole)) {
                let mut rest = self.0.remove(at);
                // Outer axes first, so that what is left lies in long runs.
                for axis in 0..4 {
                    let (mut before, mut after) = (rest, rest);
                    (before.end[axis], after.start[axis]) = (hole.start[axis], hole.end[axis]);
                    let sides = [before, after].into_iter();
                    self.0.extend(sides.filter(|side| side.start[axis] < side.end[axis]));
                    rest.start[axis] = rest.start[axis].max(hole.start[axis]);
                    rest.end[axis] = rest.end[axis].min(hole.end[axis]);
                }
            }
        }
    }

    /// What two lists of blocks have in common.
    pub fn common(a: &[Block], b: &[Block]) -> Region {
        a.iter().flat_map(|a| b.iter().filter_map(|b| a.common(b))).collect()
    }
}

impl FromIterator<Block> for Region {
    fn from_iter<Blocks: IntoIterator<Item = Block>>(blocks: Blocks) -> Region {
        let mut region = Region::default();
        region.extend(blocks);
        region
    }
}

impl Extend<Block> for Region {
    fn extend<Blocks: IntoIterator<Item = Block>>(&mut self, blocks: Blocks) {
        blocks.into_iter().for_each(|block| self.add(block));
    }
}
