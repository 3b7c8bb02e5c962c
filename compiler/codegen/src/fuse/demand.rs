//! Which cells of the fields in memory a flow's results depend on, box by box.
//!
//! A wall that copies a row into the ghost cells also reads the stale ghosts at that row's ends. The
//! next wall overwrites the corners that come of those, and only exact boxes show that.

use super::{Flow, Origin};
use crate::specialise::{IndexBox, around, contains, hull, intersect, shifted};

/// More boxes than these are taken as their hull.
const MAX_BOXES: usize = 48;

#[derive(Clone, Default)]
pub struct Cells(Vec<IndexBox>);

impl Cells {
    fn add(&mut self, cells: IndexBox) {
        if !self.0.iter().any(|known| contains(known, &cells)) {
            self.0.retain(|known| !contains(&cells, known));
            self.0.push(cells);
        }
        if self.0.len() > MAX_BOXES {
            self.0 = Vec::from_iter(self.0.drain(..).reduce(|a, b| hull(&a, &b)));
        }
    }

    pub fn meets(&self, cells: &IndexBox) -> bool {
        self.0.iter().any(|own| intersect(own, cells).is_some())
    }
}

impl Flow {
    /// By field. `cells_of` gives all the cells of one.
    pub(super) fn demand(&self, cells_of: impl Fn(usize) -> IndexBox) -> Vec<Cells> {
        let mut wanted = vec![Cells::default(); self.planes.len()];
        self.outputs
            .iter()
            .for_each(|&plane| wanted[plane].add(cells_of(self.planes[plane].field)));
        for stage in self.stages.iter().rev() {
            let mut computed = Cells::default();
            stage.outflow().for_each(|_| computed.add(stage.domain.clone()));
            for &plane in stage.planes.iter().rev() {
                let Origin::Stage { outside, .. } = self.planes[plane].origin else { continue };
                for cells in std::mem::take(&mut wanted[plane]).0 {
                    let inside = intersect(&cells, &stage.domain);
                    if let Some(earlier) = outside {
                        around(cells, inside.as_ref())
                            .into_iter()
                            .for_each(|it| wanted[earlier].add(it));
                    }
                    inside.into_iter().for_each(|it| computed.add(it));
                }
            }
            for read in stage.reads() {
                let readers = computed.0.iter().filter_map(|cells| intersect(cells, &read.within));
                readers.for_each(|cells| wanted[read.source].add(shifted(&cells, read.distance())));
            }
        }
        wanted
    }
}
