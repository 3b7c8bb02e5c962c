//! The ways of dealing a nest out to threads that are likely to be fast.

use halocline_ir::{Expr, Stmt, walk, walk_exprs};

use super::{InnerLoops, Mapping, block, buffered, columns, lanes, nest, prefetch};
use crate::Machine;
use crate::specialise::Specialised;

/// The arrays of a smaller launch stay in the cache.
const PREFETCHED_CELLS: u64 = 1 << 20;

/// The lanes that share a row, and the terms that each takes at a time: for the 27 entries of a
/// box in three dimensions, and for the 5 to 9 of a star.
const LANES: [(u32, u32); 4] = [(4, 8), (8, 4), (4, 4), (4, 2)];
/// The terms that a lane takes at a time where the rows are few.
const FILLING_TERMS: u32 = 6;
/// A column that lives in registers leaves room for few threads, which small blocks use best.
const COLUMN_THREADS: u32 = 64;
/// A long kernel whose columns stay in memory mostly waits for them, so it needs threads more than
/// it needs the registers that the assembler would take. Two blocks leave each thread 128.
const LOADS_OF_LONG_COLUMN: i64 = 100;
const BLOCKS_OF_LONG_COLUMN: u32 = 2;
/// In blocks of the usual size, so few iterations would leave half of an H100's processors idle. If
/// each has the weight of so many stencils, a block is one warp.
const FEW_CELLS: u64 = 1 << 14;
const LONG_ITERATION: u64 = 16;
const WARP: u32 = 32;
/// The loads that a column has in flight, and the bytes of its private arrays that the registers then hold.
const COLUMNS: [(usize, i64); 3] = [(48, 640), (24, 400), (96, 256)];
/// With more for each thread, a processor would hold fewer than its registers allow.
const MOST_PARKED: i64 = 768;

/// The mappings worth timing, the likeliest first. `parallel` says which axes may run in any order.
pub fn mappings(specialised: &Specialised, parallel: &[bool], machine: Machine) -> Vec<Mapping> {
    let Specialised { kernel, extents, accesses, .. } = specialised;
    if block::takes_block(kernel) {
        let threads = block::authors_threads(kernel).unwrap_or(nest::THREADS);
        return vec![Mapping { threads, ..Mapping::generic(kernel) }];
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
    let is_long_column = !plain && loads >= LOADS_OF_LONG_COLUMN;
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
        // Each load is of an array of its own, so rows have none to share.
        _ if specialised.bytes_per_cell() >= 96 => &[
            (2, 8, 3, false),
            (1, 8, 0, false),
            (1, 7, 0, false),
            (2, 6, 0, true),
            (2, 8, 2, false),
            (2, 8, 4, false),
        ],
        _ => {
            &[(4, 5, 5, true), (4, 6, 4, true), (8, 6, 3, true), (4, 5, 5, false), (2, 6, 0, true)]
        }
    };
    let mut mappings: Vec<Mapping> = Vec::new();
    // Under a mask each row waits for its own loads, so more threads may beat more rows.
    let is_masked = loads > 0 && accesses.iter().all(|access| !access.certain);
    let one_row = is_masked.then_some((1, choices[0].1, 0, false));
    for (rows, widest, blocks, prefetches) in choices.iter().copied().chain(one_row) {
        let block =
            Mapping::block_for(dims.iter().map(|&axis| extents[axis]), widest, nest::THREADS);
        let rows = rows.min(most_rows).max(1);
        let band = (prefetches && plain && cells >= PREFETCHED_CELLS).then(|| {
            let bytes = prefetch::bytes_per_cell(specialised, dims[2]);
            prefetch::band(rows * extents[dims[0]] * bytes, extents[dims[1]], block)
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
        let mapping = if plain { mapping.marching(extents) } else { mapping };
        if !mappings.contains(&mapping) {
            mappings.push(mapping);
        }
    }
    let is_parallel = parallel.iter().all(|&is| is);
    let with_loops = if is_parallel {
        for_inner_loops(specialised, &mappings[0], is_long_column, machine)
    } else {
        Vec::new()
    };
    [with_loops, mappings].concat()
}

/// The mappings for long iterations, some of which rework the loop inside. `plain` has one thread run it as it is.
fn for_inner_loops(
    specialised: &Specialised,
    plain: &Mapping,
    is_long_column: bool,
    machine: Machine,
) -> Vec<Mapping> {
    let over_lanes = |(lanes, terms): (u32, u32)| Mapping {
        block: Some([(plain.threads / lanes).ilog2(), 0, 0]),
        skew: None,
        inner: InnerLoops::OverLanes { lanes, terms },
        ..plain.clone()
    };
    let block_of = |threads: u32| {
        let extents = plain.dims.iter().map(|&axis| specialised.extents[axis]);
        Some(Mapping::block_for(extents, threads.ilog2(), threads))
    };
    let is_few_and_long = specialised.cells() <= FEW_CELLS
        && specialised.weight() >= LONG_ITERATION
        && plain.reductions == 0;
    let unrolled = |(ahead, held): (usize, i64)| {
        let locals = specialised.kernel.frame.locals.iter().filter_map(|it| it.bytes.constant());
        let private = locals.fold(0i64, |sum, it| sum.saturating_add(it.as_i64()));
        let parked = (private - held).clamp(0, MOST_PARKED) as u32;
        let (block, inner) = (block_of(COLUMN_THREADS), InnerLoops::Unrolled { ahead, parked });
        Mapping { threads: COLUMN_THREADS, block, inner, blocks: 1, ..plain.clone() }
    };
    let filling = lanes::to_fill(specialised).map(|lanes| over_lanes((lanes, FILLING_TERMS)));
    let buffered = (machine.copies_ahead() && buffered::suit(specialised)).then(|| {
        let (threads, inner) = (buffered::THREADS, InnerLoops::Buffered);
        Mapping {
            threads,
            block: Some([threads.ilog2(), 0, 0]),
            inner,
            skew: None,
            ..plain.clone()
        }
    });
    if lanes::suit(specialised) {
        filling.into_iter().chain(buffered).chain(LANES.map(over_lanes)).collect()
    } else if columns::suit(specialised) {
        COLUMNS.map(unrolled).into()
    } else if let Some(only) = filling.or(buffered) {
        vec![only]
    } else if is_long_column {
        vec![Mapping { blocks: BLOCKS_OF_LONG_COLUMN, ..plain.clone() }]
    } else if is_few_and_long {
        let block = block_of(WARP);
        vec![Mapping { threads: WARP, block, rows: 1, blocks: 1, skew: None, ..plain.clone() }]
    } else {
        Vec::new()
    }
}
