//! PTX for the GPU.

mod block;
mod division;
mod nest;
mod packing;
mod prefetch;
mod ptx;
mod stores;
mod stream;
mod strip;

use halocline_ir::{Expr, Kernel, Stmt, walk, walk_exprs};

pub use nest::Mapping;
pub use packing::Packing;
pub(crate) use stream::{most_registers, published_rows, registers, rows_read_by};

use crate::fuse::{Pipeline, Tiling};
use crate::specialise::Specialised;

/// A guarded row takes about this long, in tenths of a core tile's.
const GUARDED_COST: i64 = 22;
const MAX_SPILT: i64 = 300;
/// The bytes that are read between a prefetch and its load. Much more, and the cache has lost the line.
const PREFETCH_LEAD: i64 = 3_600_000;
/// In rows. Those next to a band are read from memory twice.
const LEAST_BAND: i64 = 32;
/// The arrays of a smaller launch stay in the cache.
const PREFETCHED_CELLS: u64 = 1 << 20;

/// The size of a launch. Blocks are one-dimensional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// The mappings worth timing, the likeliest first. `parallel` says which axes may run in any order.
pub fn mappings(specialised: &Specialised, parallel: &[bool]) -> Vec<Mapping> {
    let Specialised { kernel, extents, accesses, .. } = specialised;
    if block::takes_block(kernel) {
        return vec![Mapping::generic(kernel)];
    }
    let order = crate::loop_order(specialised, parallel);
    let dims: Vec<usize> =
        order.iter().rev().copied().filter(|&axis| parallel[axis]).take(3).collect();
    let skew = dims.first().and_then(|&x| {
        let contiguous =
            accesses.iter().filter(|access| access.strides[x] == access.ty.bytes().into());
        let lead = contiguous.max_by_key(|access| access.writes)?;
        (extents[x] >= 256).then(|| (lead.offset / lead.strides[x]) & 31)
    });

    // Rows multiply the registers, so a large body gets few. Interleaved copies would share a
    // private array, and gain nothing around a loop.
    let (mut loads, mut plain) = (0, true);
    walk_exprs(&kernel.body, &mut |expr| {
        loads += i64::from(matches!(expr, Expr::Load { .. }));
        plain &= !matches!(expr, Expr::Local(_));
    });
    walk(&kernel.body, &mut |stmt| plain &= !matches!(stmt, Stmt::For(_) | Stmt::Loop { .. }));
    plain &= parallel.iter().all(|&is| is)
        && (0..extents.len()).all(|axis| !specialised.is_ragged(axis));
    let cells = crate::specialise::volume(&specialised.domain());
    let most_rows = match dims.last() {
        Some(&last) if plain && kernel.body.len() < 600 && loads > 0 => {
            let along =
                extents[last] / if dims.len() == 1 { 2 * i64::from(nest::THREADS) } else { 2 };
            // A small grid needs its threads more than it needs the sharing.
            along.min((cells >> 16).clamp(2, 16) as i64)
        }
        _ => 1,
    };
    // Rows for each thread, the widest block, the blocks on each processor, and whether to prefetch.
    let choices: &[(i64, u32, u32, bool)] = match (dims.len(), loads) {
        (1, _) => &[(4, 8, 0, false), (8, 8, 0, false)],
        (2, ..=8) => &[(4, 8, 0, false), (8, 8, 0, false), (2, 8, 0, false), (4, 8, 4, false)],
        (2, _) => &[(2, 8, 0, false), (1, 8, 0, false), (4, 7, 0, false)],
        (_, ..=10) => &[(8, 6, 4, false), (4, 6, 4, false), (4, 7, 4, false), (8, 6, 0, false)],
        (_, 30..) => {
            &[(2, 7, 2, true), (2, 6, 2, true), (2, 6, 3, true), (2, 6, 2, false), (1, 6, 0, true)]
        }
        _ => {
            &[(4, 5, 5, true), (4, 6, 4, true), (8, 6, 3, true), (4, 5, 5, false), (2, 6, 0, true)]
        }
    };
    let mut mappings: Vec<Mapping> = Vec::new();
    for &(rows, widest, blocks, prefetches) in choices {
        let block = Mapping::block_for(dims.iter().map(|&axis| extents[axis]), widest);
        let rows = rows.min(most_rows).max(1);
        let band = (prefetches && plain && cells >= PREFETCHED_CELLS).then(|| {
            let bytes = prefetch::bytes_per_cell(specialised, dims[2]).max(1);
            let blocks = PREFETCH_LEAD / ((rows * extents[dims[0]] * bytes) << block[1]);
            blocks.max(LEAST_BAND >> block[1]).min(extents[dims[1]] >> block[1]).max(1).ilog2()
        });
        let mapping = Mapping {
            order: order.clone(),
            dims: dims.clone(),
            block: Some(block),
            rows,
            blocks: if rows > 1 { blocks } else { 0 },
            band,
            skew,
            ..Mapping::generic(kernel)
        };
        if !mappings.contains(&mapping) {
            mappings.push(mapping);
        }
    }
    mappings
}

pub fn specialised_ptx(specialised: &Specialised, mapping: &Mapping) -> Option<String> {
    let specialised = &stores::sunk(specialised);
    let mut function = match (mapping.dims.last(), mapping.block) {
        (Some(&axis), Some(block)) if mapping.rows > 1 => {
            let spacing = if mapping.dims.len() == 1 { 1 << block[0] } else { 1 };
            let (single, strip) = strip::build(specialised, axis, mapping.rows, spacing);
            nest::schedule(&single, mapping, Some(&strip), Some(specialised))
        }
        _ => nest::schedule(&specialised.kernel, mapping, None, Some(specialised)),
    };
    division::by_constants(&mut function);
    ptx::write(&function, nest::THREADS, mapping.blocks)
}

/// `None` if the block is too small for so deep a pipeline.
pub(crate) fn tiling(pipeline: &Pipeline, columns: i64, rows: i64, warps: i64) -> Option<Tiling> {
    // A guarded tile may want more registers than there are. It then spills, and is slower still.
    let spilt = (registers(pipeline, &pipeline.flow, columns, rows) - most_registers(warps)).max(0);
    let cost = (spilt <= MAX_SPILT).then_some(GUARDED_COST + spilt / 6)?;
    Tiling::new(pipeline, [rows * warps, 32 * columns], columns, Some(cost))
}

pub(crate) fn fused_ptx(
    pipeline: &Pipeline,
    columns: i64,
    rows: i64,
    warps: i64,
) -> Option<(String, Tiling)> {
    let mut tiling = tiling(pipeline, columns, rows, warps)?;
    let (function, shared_bytes) = stream::schedule(pipeline, columns, rows, warps);
    (tiling.threads, tiling.shared_bytes) = (32 * warps as u32, shared_bytes);
    Some((ptx::write(&function, tiling.threads, 1)?, tiling))
}
