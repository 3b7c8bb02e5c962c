//! The ranks along each axis of a program's arrays, as users write them.

use std::str::FromStr;

use crate::limits;

/// The outermost axis first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid([u32; 3]);

impl Grid {
    pub fn counts(self) -> [usize; 3] {
        self.0.map(|count| count as usize)
    }

    /// The ranks of a run for which the user has asked for these.
    pub fn ranks(grid: Option<Grid>, ranks: Option<u32>) -> Result<u32, String> {
        match (grid.map(|grid| grid.0.iter().product()), ranks) {
            (Some(held), Some(ranks)) if held != ranks => {
                Err(format!("the grid has {held} ranks, but {ranks} are asked for"))
            }
            (held, ranks) => Ok(ranks.or(held).unwrap_or(1)),
        }
    }
}

impl FromStr for Grid {
    type Err = String;

    fn from_str(text: &str) -> Result<Grid, String> {
        let wrong = || {
            format!("a grid is one to three counts, as in 4x2, of at most {} ranks", limits::RANKS)
        };
        let (mut counts, mut words) = ([1; 3], text.split(['x', 'X', '×']));
        for (count, word) in counts.iter_mut().zip(&mut words) {
            *count = word.parse().map_err(|_| wrong())?;
        }
        let ranks = counts.into_iter().try_fold(1, u32::checked_mul);
        let fits = ranks.is_some_and(|ranks| (1..=limits::RANKS).contains(&ranks));
        (fits && words.next().is_none()).then_some(Grid(counts)).ok_or_else(wrong)
    }
}

impl std::fmt::Display for Grid {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [p, q, r] = self.0;
        write!(f, "{p}x{q}x{r}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_has_one_to_three_counts() {
        assert_eq!(
            ["4", "3x2", "2X2×5"].map(|text| text.parse()),
            [[4, 1, 1], [3, 2, 1], [2, 2, 5]].map(|it| Ok(Grid(it)))
        );
        for text in ["", "2x", "0x2", "-1", "2x2x2x2", "65536x65536x2", "two"] {
            assert!(text.parse::<Grid>().is_err(), "{text}");
        }
    }
}
