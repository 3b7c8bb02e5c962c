//! Asks the real planner what a rank does in each pass of a stencil.

use std::sync::Arc;
use std::time::{Duration, Instant};

use halocline_codegen::access::Access;
use halocline_ir::{Span, Ty};
use halocline_plan::{BufferId, Directory, Plan, Rank, Reach, Topology, Work};

const BUFFERS: [BufferId; 2] = [BufferId(0), BufferId(1)];

/// A stencil of reach 1 between two arrays of doubles, as passes of `steps` time steps.
#[derive(Clone, Copy)]
pub struct Stencil {
    /// Along z, y and x. A plane has 1 for y.
    pub shape: [i64; 3],
    pub steps: i64,
}

impl Stencil {
    pub fn cells(&self) -> f64 {
        self.shape.iter().product::<i64>() as f64
    }

    /// The plan of a pass in the steady state, and the longest that making any plan took.
    pub fn plan(&self, me: Rank, topology: Topology) -> (Arc<Plan>, Duration) {
        let [_, y, x] = self.shape;
        let access = |buffer, writes| Access {
            param: Some(buffer),
            buffer: Some(buffer),
            ty: Ty::F64,
            writes,
            atomic: false,
            certain: true,
            within: self.shape.iter().map(|&extent| 0..extent).collect(),
            offset: 0,
            strides: vec![8 * y * x, 8 * x, 8],
            spread: Vec::new(),
            at: Span::default(),
        };
        let offsets = self.reach().map(|reach| (-reach, reach));
        let mut directory = Directory::new(me, topology);
        for buffer in BUFFERS {
            directory.create(buffer, 8 * self.cells() as u64, None);
        }
        let passes = [0, 1, 0].map(|from| {
            let work = Work {
                key: from as u64,
                extents: &self.shape,
                parallel: &[true; 3],
                accesses: &[access(1 - from, true), access(from, false)],
                buffers: &BUFFERS,
                reaches: &[Reach::default(), Reach { offsets, periods: [None; 3] }],
                margins: [0; 3],
            };
            let start = Instant::now();
            (directory.plan(work), start.elapsed())
        });
        let longest = passes.iter().map(|pass| pass.1).max().unwrap_or_default();
        (passes[2].0.clone(), longest)
    }

    /// The rank in the middle of the grid that the planner chooses.
    pub fn middle(&self, topology: Topology) -> Rank {
        let [p, q, r] = self.plan(0, topology).0.grid;
        (p / 2 * q + q / 2) * r + r / 2
    }

    /// How far a pass reads along each axis.
    fn reach(&self) -> [i64; 3] {
        self.shape.map(|extent| if extent > 1 { self.steps } else { 0 })
    }
}
