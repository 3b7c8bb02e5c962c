//! Where a CPU tile keeps each plane.

use crate::fuse::{Flow, Origin, Pipeline, Schedule};
use crate::specialise::{contains, intersect};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// It is read where it lies.
    Input,
    /// Nothing reads it, so it is written straight to its spare buffer.
    Output,
    /// In the ring of rows with this number.
    Ring(usize),
}

/// The home of each plane, and the rows of each ring.
pub fn place(pipeline: &Pipeline, schedule: &Schedule) -> (Vec<Home>, Vec<i64>) {
    let flow = &pipeline.flow;
    let mut homes = vec![Home::Input; flow.planes.len()];
    // For each ring: the lag of its first plane, and its rows.
    let mut rings: Vec<(i64, i64)> = Vec::new();
    // A struct's member is fetched a cell at a time, so it is fetched only once.
    for plane in flow.inputs() {
        if !pipeline.fields[plane].is_dense() && reads(flow, plane) > 1 {
            homes[plane] = Home::Ring(rings.len());
            rings.push((schedule.lags[plane], schedule.windows[plane]));
        }
    }
    for (number, stage) in flow.live_stages() {
        for &plane in &stage.planes {
            let Origin::Stage { outside, .. } = flow.planes[plane].origin else { continue };
            let (lag, window) = (schedule.lags[plane], schedule.windows[plane]);
            let cells = pipeline.fields[flow.planes[plane].field].cells();
            let only_stored = flow.outputs.contains(&plane) && users(flow, plane) == 0;
            let shared = outside
                .map(|earlier| homes[earlier])
                .filter(|&home| can_overwrite(flow, &homes, home, number));
            homes[plane] = match shared {
                _ if only_stored
                    && stage.reach == [(0, 0); 3]
                    && contains(&cells, &stage.domain) =>
                {
                    Home::Output
                }
                Some(Home::Ring(ring)) => {
                    rings[ring].1 = rings[ring].1.max(lag - rings[ring].0 + window);
                    Home::Ring(ring)
                }
                _ => {
                    rings.push((lag, window));
                    Home::Ring(rings.len() - 1)
                }
            };
        }
    }
    (homes, rings.into_iter().map(|ring| ring.1).collect())
}

fn reads(flow: &Flow, plane: usize) -> usize {
    flow.stages.iter().flat_map(|stage| stage.reads()).filter(|read| read.source == plane).count()
}

fn users(flow: &Flow, plane: usize) -> usize {
    let rims = flow.stages.iter().flat_map(|stage| &stage.planes);
    reads(flow, plane) + rims.filter(|&&later| matches!(flow.planes[later].origin, Origin::Stage { outside, .. } if outside == Some(plane))).count()
}

/// Whether a stage may patch the planes in `home`, rather than copy them around its own cells.
/// That makes a boundary stage cost its few cells, and not a whole row.
fn can_overwrite(flow: &Flow, homes: &[Home], home: Home, writer: usize) -> bool {
    let domain = &flow.stages[writer].domain;
    flow.live_stages().all(|(number, stage)| {
        let mut reads = stage.reads().filter(|read| homes[read.source] == home);
        // The writer reads a cell before it writes it. Any other stage must not see the change.
        reads.all(|read| {
            intersect(&read.cells(), domain).is_none()
                || (number == writer && read.offset == [0; 3])
        })
    })
}
