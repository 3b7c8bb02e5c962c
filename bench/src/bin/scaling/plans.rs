//! Asks the real planner what a rank does in each pass of a stencil.

use std::sync::Arc;
use std::time::{Duration, Instant};

use halocline_codegen::access::Access;
use halocline_ir::{Span, Ty};
use halocline_plan::{BufferId, Directory, Plan, Rank, Reach, Topology, Work};

const BUFFERS: [BufferId; 2] = [BufferId(0), BufferId(1)];

/// A stencil between two arrays of doubles, as passes of `steps` time steps.
#[derive(Clone, Copy)]
pub struct Stencil {
    /// Along z, y and x. A plane has 1 for y.
    pub shape: [i64; 3],
    pub steps: i64,
    /// Of one step.
    pub reach: i64,
    /// All that the program has of this size.
    pub arrays: u32,
    /// Whether it stays within each level, and another kernel sweeps the columns.
    pub has_columns: bool,
}

impl Stencil {
    pub const fn star(shape: [i64; 3], steps: i64) -> Stencil {
        Stencil { shape, steps, reach: 1, arrays: 2, has_columns: false }
    }

    pub fn cells(&self) -> f64 {
        self.shape.iter().product::<i64>() as f64
    }

    /// The plan of a pass in the steady state, and the longest that making any plan took.
    pub fn plan(&self, me: Rank, topology: Topology) -> (Arc<Plan>, Duration) {
        let (_, plan, longest) = self.steady(me, topology);
        (plan, longest)
    }

    fn steady(&self, me: Rank, topology: Topology) -> (Directory, Arc<Plan>, Duration) {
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
        for buffer in (0..u64::from(self.arrays)).map(BufferId) {
            directory.create(buffer, 8 * self.cells() as u64, None);
        }
        if self.has_columns {
            let (extents, accesses) = (&self.shape, &[access(0, true)]);
            let parallel = &[false, true, true];
            directory.plan(Work {
                key: 2,
                extents,
                parallel,
                accesses,
                buffers: &BUFFERS,
                ..Work::default()
            });
        }
        let passes = [0, 1, 0].map(|from| {
            let work = Work {
                key: from as u64,
                extents: &self.shape,
                parallel: &[true; 3],
                accesses: &[access(1 - from, true), access(from, false)],
                buffers: &BUFFERS,
                spares: &[1 - from],
                reaches: &[Reach::default(), Reach { offsets, periods: [None; 3] }],
                ..Work::default()
            };
            let start = Instant::now();
            (directory.plan(work), start.elapsed())
        });
        let longest = passes.iter().map(|pass| pass.1).max().unwrap_or_default();
        (directory, passes[2].0.clone(), longest)
    }

    /// The rank in the middle of the grid that the planner chooses.
    pub fn middle(&self, topology: Topology) -> Rank {
        let [z, y, x] = self.shape.map(|extent| extent as u64);
        let centre = 8 * ((z / 2 * y + y / 2) * x + x / 2);
        self.steady(0, topology).0.download(BUFFERS[1], centre..centre + 8).1[0].0
    }

    /// How far a pass reads along each axis.
    fn reach(&self) -> [i64; 3] {
        let is_used = |axis: usize| self.shape[axis] > 1 && (axis > 0 || !self.has_columns);
        [0, 1, 2].map(|axis| if is_used(axis) { self.steps * self.reach } else { 0 })
    }
}
