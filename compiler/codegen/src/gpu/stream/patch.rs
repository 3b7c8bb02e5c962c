//! A flat grid has one plane, so its front never moves: a block loads its patch, and takes all of
//! it through one stage after the other, with a barrier before each that reads other warps' rows.

use std::collections::VecDeque;

use halocline_ir::{Expr, Ty};

use super::memory::Landing;
use super::{Cells, Stream};
use crate::fuse::{X, Z};

impl Stream<'_> {
    /// Returns the end of the shared memory used.
    pub(super) fn emit_patch(&mut self, shared_start: i64) -> i64 {
        let (flow, rows) = (self.flow, self.share.rows);
        self.code.set(self.first[Z], 0);
        self.windows = vec![VecDeque::from([Cells::new()]); flow.planes.len()];
        for plane in flow.inputs() {
            let cells = self.zeros(plane);
            self.load_row(plane, 0, Landing::Registers(&cells));
            self.windows[plane][0] = cells;
        }

        let stages = Vec::from_iter(
            flow.live_stages().map(|(at, stage)| (stage, self.needs.rows_read_by(at, rows))),
        );
        let half_bytes = stages.iter().map(|stage| self.place_rows(stage.1.clone())).max();
        let (half_bytes, mut barriers) = (half_bytes.unwrap_or(0), 0);
        for (stage, published) in stages {
            self.borrowed.clear();
            if self.place_rows(published) > 0 {
                let half = shared_start + barriers % 2 * half_bytes;
                self.half = self.code.var(Expr::int(Ty::I32, half));
                self.publish();
                barriers += 1;
            }
            self.run_stage(stage, 0);
        }
        flow.outputs.iter().for_each(|&plane| self.store_row(plane));
        let owns_lane = self.owns(X, 0);
        self.drop_terms_unless(owns_lane);
        shared_start + 2 * half_bytes
    }
}
