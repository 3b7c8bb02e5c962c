//! The wavefront: which row of each plane is made when, and for how long it is kept.

use super::pipeline::Flow;
use super::{Y, Z};

/// With the front at row `f` along z, a stage makes row `f - lag`.
pub struct Schedule {
    /// By stage.
    pub stage_lags: Vec<i64>,
    /// By plane.
    pub lags: Vec<i64>,
    /// By plane: the rows that must be at hand, the newest included.
    pub windows: Vec<i64>,
    /// The first front relative to a tile's first row, and the end relative to its end.
    pub fronts: (i64, i64),
}

impl Schedule {
    /// `publishing` is the steps that a row takes before its neighbours along y can see it.
    pub fn of(flow: &Flow, publishing: i64) -> Schedule {
        // A plane, the row of it relative to the user's, and the steps by which it must be older.
        let uses = |stage: usize| {
            let stage = &flow.stages[stage];
            let reads = stage.reads().map(move |read| {
                (read.source, read.offset[Z], if read.offset[Y] == 0 { 0 } else { publishing })
            });
            reads.chain(flow.rims(stage).map(|rim| (rim, 0, 0)))
        };
        let (mut stage_lags, mut lags) = (vec![0; flow.stages.len()], vec![0; flow.planes.len()]);
        for (number, stage) in flow.live_stages() {
            stage_lags[number] =
                uses(number).map(|(plane, row, wait)| lags[plane] + row + wait).max().unwrap_or(0);
            stage.planes.iter().for_each(|&plane| lags[plane] = stage_lags[number]);
        }
        let all_uses =
            || flow.live_stages().flat_map(|(stage, _)| uses(stage).map(move |used| (stage, used)));
        // A field is loaded no sooner than it is needed.
        for input in flow.inputs() {
            let own = all_uses().filter(|(_, used)| used.0 == input);
            lags[input] = own
                .map(|(stage, (_, row, wait))| stage_lags[stage] - row - wait)
                .min()
                .unwrap_or(0);
        }
        let mut windows: Vec<i64> =
            flow.planes.iter().map(|plane| plane.reach.is_some().into()).collect();
        for (stage, (plane, row, _)) in all_uses() {
            windows[plane] = windows[plane].max(stage_lags[stage] - row - lags[plane] + 1);
        }

        let planes =
            flow.planes.iter().zip(&lags).filter_map(|(plane, lag)| Some((plane.reach?[Z], lag)));
        let stages =
            flow.live_stages().map(|(number, stage)| (stage.reach[Z], &stage_lags[number]));
        let spans = planes.chain(stages).map(|((least, most), lag)| (least + lag, most + lag));
        let fronts = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        Schedule { stage_lags, lags, windows, fronts }
    }
}
