//! PTX for the GPU.

mod block;
mod buffered;
mod columns;
mod division;
mod inlined;
mod lanes;
mod mappings;
mod nest;
mod own_cells;
mod packing;
mod parking;
mod prefetch;
mod ptx;
mod stores;
mod stream;
mod strip;
mod vectors;

use halocline_ir::Kernel;

pub(crate) use block::takes_block;
pub(crate) use inlined::{Effort, effort, inlined_ptx};
pub use mappings::mappings;
pub use nest::{InnerLoops, Mapping};
pub use packing::Packing;
pub(crate) use stream::{FEW_FIELDS, Needs, most_registers};

use crate::fuse::{Pipeline, Tiling, Y};
use crate::specialise::Specialised;
use division::Scope;

/// What a guarded tile's tests cost in each stage, and the most that they add to its time.
const GUARDED_TESTS: f64 = 17.0;
const MOST_GUARDED_TESTS: f64 = 1.2;
/// If they add no more, all tiles are guarded. In 3-D many are anyway, and equal ones keep in step.
const FEW_TESTS: f64 = 0.5;
/// So many tiles of one warp share a block. They start together, and so use long runs of memory.
pub(crate) const ABREAST: i64 = 4;
/// The most that a thread moves with one instruction.
pub(crate) const VECTOR_BYTES: i64 = 16;
const MAX_SPILT: i64 = 300;
/// So many share one branch, or those of all a thread's cells. More would take too many registers.
const DIVISIONS_TOGETHER: usize = 4;
/// Of a processor.
const REGISTERS: u32 = 1 << 16;

/// The size of a launch. Blocks are one-dimensional.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub threads: u32,
    pub shared_bytes: u32,
}

/// A module for any launch of the kernel, with [`Mapping::generic`]. `None` if the size of a
/// private array is only known at launch.
pub fn generic_ptx(kernel: &Kernel) -> Option<String> {
    ptx::write(&nest::schedule(kernel, &Mapping::generic(kernel), None, None), nest::THREADS, 0)
}

pub fn specialised_ptx(specialised: &Specialised, mapping: &Mapping) -> Option<String> {
    let specialised = &match mapping.inner {
        InnerLoops::Unrolled { ahead, parked } => {
            let mut unrolled = columns::unrolled(specialised, ahead);
            parking::park(&mut unrolled.kernel, mapping, parked);
            unrolled
        }
        _ => stores::sunk(specialised),
    };
    let mut function = match (mapping.inner, mapping.dims.last(), mapping.block) {
        (InnerLoops::OverLanes { lanes, terms }, ..) => {
            lanes::schedule(&specialised.kernel, mapping, lanes, terms)?
        }
        (InnerLoops::Buffered, ..) => buffered::schedule(&specialised.kernel)?,
        (_, Some(&axis), Some(block)) if mapping.rows > 1 => {
            let spacing = if mapping.dims.len() == 1 { 1 << block[0] } else { 1 };
            let (single, strip) = strip::build(specialised, axis, mapping.rows, spacing);
            nest::schedule(&single, mapping, Some(&strip), Some(specialised))
        }
        _ => nest::schedule(&specialised.kernel, mapping, None, Some(specialised)),
    };
    division::rewrite(&mut function, Scope::Constants);
    ptx::write(&function, mapping.threads, mapping.blocks)
}

/// `None` if the block is too small for so deep a pipeline. `guarded` is for its whole flow.
pub(crate) fn tiling(
    pipeline: &Pipeline,
    guarded: &Needs,
    [columns, rows, warps]: [i64; 3],
) -> Option<Tiling> {
    // A guarded tile may want more registers than there are. It then spills, and is slower still.
    let spilt = (guarded.registers(columns, rows) - most_registers(warps)).max(0);
    (spilt <= MAX_SPILT).then_some(())?;
    let stages = pipeline.flow.live_stages().count() as f64;
    let tests = (GUARDED_TESTS * stages / guarded.operations).min(MOST_GUARDED_TESTS);
    let cost = (tests > FEW_TESTS || pipeline.periods != [None; 3] || pipeline.dims < 3)
        .then_some((10.0 * (1.0 + tests)) as i64 + spilt / 6);
    let align = [if pipeline.colours_known(columns, rows)[Y] { 2 } else { 1 }, columns];
    let mut tiling = Tiling::new(pipeline, [rows * warps, 32 * columns], align, cost)?;
    tiling.abreast = if warps == 1 { ABREAST } else { 1 };
    tiling.threads = 32 * (warps * tiling.abreast) as u32;
    Some(tiling)
}

pub(crate) fn fused_ptx(
    pipeline: &Pipeline,
    [columns, rows, warps]: [i64; 3],
    registers: Option<u32>,
    ring: Option<i64>,
) -> Option<(String, Tiling)> {
    let mut tiling =
        tiling(pipeline, &Needs::of(pipeline, &pipeline.flow), [columns, rows, warps])?;
    let mut function;
    (function, tiling.shared_bytes) =
        stream::schedule(pipeline, &tiling, [columns, rows, warps], ring);
    let together = DIVISIONS_TOGETHER.max((rows * columns) as usize);
    division::rewrite(&mut function, Scope::All { together });
    let blocks = registers.map_or(1, |each| REGISTERS / (each * tiling.threads)).max(1);
    Some((ptx::write(&function, tiling.threads, blocks)?, tiling))
}
