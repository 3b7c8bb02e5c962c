//! A kernel as a grid of GPU threads.
//!
//! Up to three axes are dealt out along x, y and z, each by a loop that strides over the whole
//! grid, or marches through its block's share. So any grid is correct, and an axis that is given one thread runs in order.

use std::ops::Range;

use halocline_ir::{Expr, Kernel, Schedule, ThreadIndex, Ty, Value};

use super::strip::Strip;
use super::{Geometry, block, buffered, prefetch};
use crate::code::{Code, Function, Reg, all, ge, lt, min};
use crate::convention::{NestParams, iteration};
use crate::reduce::{Accumulator, Style, TERMS_BETWEEN_FLUSHES, flush_block, is_magnitude, slots};
use crate::specialise::Specialised;

pub const THREADS: u32 = 256;
/// The turns that a block with sums is to have. But a processor needs several blocks to be busy,
/// and with many more its last ones no longer leave it idle for long.
const TURNS: u64 = 8;
const SUMMING_BLOCKS: [u64; 2] = [12, 64];

/// How the iterations of a nest are dealt out to threads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Mapping {
    /// The axes, from the outermost loop to the innermost.
    pub order: Vec<usize>,
    /// The axis along x, y and z.
    pub dims: Vec<usize>,
    /// The threads of a block.
    pub threads: u32,
    /// The threads of a block along x, y and z, as powers of two; `None` if the launch says.
    pub block: Option<[u32; 3]>,
    /// Iterations that a thread runs at once along the last of `dims`.
    pub rows: i64,
    /// With several `dims`, the same along x, where the iterations are neighbours.
    pub columns: i64,
    /// The blocks that share a processor, or 0 to let the assembler choose. Left alone, it saves
    /// registers by putting loads after one another that could be in flight together.
    pub blocks: u32,
    /// With three `dims`, the blocks go through all of z for 2^this of them along y at a time, and
    /// each prefetches for the one above it. A whole plane ahead would be too far for the cache.
    pub band: Option<u32>,
    /// With this added to the index along x, a multiple of 32 starts a line of memory.
    pub skew: Option<i64>,
    pub inner: InnerLoops,
    /// Each block ends in atomic additions, so it should have several turns of work before those.
    pub sums: bool,
    /// Its turns then follow one another along the last of `dims`, and find their neighbours in the cache.
    pub marches: bool,
    pub reductions: u32,
}

/// What becomes of the loops inside an iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum InnerLoops {
    Kept,
    /// So many lanes share an iteration, and each takes `terms` trips of its loop at a time.
    OverLanes {
        lanes: u32,
        terms: u32,
    },
    /// The runs of memory that they read are first copied to shared memory.
    Buffered,
    /// They are unrolled, and each load is started `ahead` loads before its place. A thread
    /// has so many bytes of shared memory for the values that are `parked` there.
    Unrolled {
        ahead: usize,
        parked: u32,
    },
}

impl Mapping {
    pub fn generic(kernel: &Kernel) -> Mapping {
        let order: Vec<usize> = (0..kernel.axes.len()).collect();
        let dims = order.iter().rev().take(3).copied().collect();
        let is_extreme =
            |op| matches!(op, halocline_ir::ReduceOp::Max | halocline_ir::ReduceOp::Min);
        let sums = kernel.reductions.iter().any(|reduction| !is_extreme(reduction.op.ordering()));
        let reductions = kernel.reductions.len() as u32;
        let block = block::takes_block(kernel).then_some([0; 3]);
        Mapping {
            order,
            dims,
            threads: THREADS,
            block,
            rows: 1,
            columns: 1,
            blocks: 0,
            band: None,
            skew: None,
            inner: InnerLoops::Kept,
            sums,
            marches: false,
            reductions,
        }
    }

    /// The same, marching if that suits a box of these extents.
    pub fn marching(self, extents: &[i64]) -> Mapping {
        let is_short = matches!(self.dims[..], [_, .., last] if extents[last] <= i32::MAX.into());
        Mapping { marches: self.sums && self.band.is_none() && is_short, ..self }
    }

    /// The block of `threads` that suits these extents along x, y and z, with at most 2^`widest` along x.
    pub fn block_for(extents: impl Iterator<Item = i64>, widest: u32, threads: u32) -> [u32; 3] {
        let (mut block, mut left) = ([0; 3], threads.ilog2());
        for (dim, extent) in extents.enumerate() {
            let wanted = (extent.clamp(1, threads.into()) as u32).next_power_of_two().ilog2();
            block[dim] = wanted.min(left).min(if dim == 0 { widest } else { left });
            left -= block[dim];
        }
        block
    }

    /// The iterations that a thread runs at once along one of `dims`.
    fn at_once(&self, dim: usize) -> i64 {
        match dim {
            _ if dim + 1 == self.dims.len() => self.rows,
            0 => self.columns,
            _ => 1,
        }
    }

    /// This block's place along one of `dims`, or the number of blocks, as `geometry` folds them.
    fn of_grid(&self, what: ThreadIndex, dim: usize) -> Expr {
        let launched = |dim: usize| Expr::Thread(what, dim as u8).cast(Ty::I64);
        let Some(bits) = self.band.map(i64::from) else { return launched(dim) };
        match (dim, what) {
            (0, _) => launched(0) >> bits,
            (1, ThreadIndex::Block) => launched(2) << bits | (launched(0) & ((1 << bits) - 1)),
            (1, _) => launched(2) << bits,
            _ => launched(1),
        }
    }

    /// They are the first in shared memory.
    pub(super) fn bytes_for_reductions(&self) -> u32 {
        self.reductions * self.threads / 32 * Accumulator::SHARED_BYTES_PER_WARP
    }

    /// The grid for the iterations in `part`, and the word that tells generic code of its block.
    pub fn geometry(
        &self,
        part: &[Range<i64>],
        parallel: &[bool],
        processors: u32,
    ) -> (Geometry, u64) {
        let extent = |dim: usize| match self.dims.get(dim) {
            Some(&axis) if parallel[axis] => {
                let lead =
                    self.skew.filter(|_| dim == 0).map_or(0, |skew| (part[axis].start + skew) & 31);
                part[axis].end - part[axis].start + lead
            }
            _ => 1,
        };
        let block = self
            .block
            .unwrap_or_else(|| Mapping::block_for((0..3).map(extent), THREADS.ilog2(), THREADS));
        let wanted = [0, 1, 2].map(|dim| {
            (extent(dim) as u64).div_ceil((self.at_once(dim) as u64) << block[dim]).max(1)
        });
        let [least, most] = SUMMING_BLOCKS.map(|each| each * u64::from(processors));
        let turns = wanted.into_iter().fold(1, u64::saturating_mul);
        // A small launch would wait long for a last wave of blocks that is mostly empty.
        let wave = u64::from(self.blocks * processors);
        let in_waves = self.sums && wave > 0 && turns < TURNS * least;
        let mut blocks_left = match self.sums {
            true if in_waves => wave * turns.div_ceil(TURNS * wave),
            true => (turns / TURNS).clamp(least, most),
            false => 1 << 30,
        };
        let grid = [0, 1, 2].map(|dim| {
            let most = blocks_left.min(if dim == 0 { 1 << 30 } else { 65535 });
            let blocks = wanted[dim].div_ceil(wanted[dim].div_ceil(most));
            blocks_left =
                if in_waves { blocks_left / blocks } else { blocks_left.div_ceil(blocks) };
            blocks as u32
        });
        let grid = match (self.band, grid) {
            (Some(bits), [x, y, z]) => [x.min(1 << 20) << bits, z, y.div_ceil(1 << bits)],
            (None, grid) => grid,
        };
        let shared_bytes = match self.inner {
            InnerLoops::Buffered => buffered::SHARED_BYTES,
            InnerLoops::Unrolled { parked, .. } => {
                self.bytes_for_reductions() + parked * self.threads
            }
            _ => self.bytes_for_reductions(),
        };
        let shape = block[0] | block[1] << 8 | block[2] << 16;
        (Geometry { grid, threads: self.threads, shared_bytes }, shape.into())
    }
}

struct Nest<'a> {
    kernel: &'a Kernel,
    mapping: &'a Mapping,
    strip: Option<&'a Strip>,
    specialised: Option<&'a Specialised>,
    params: NestParams,
    accumulators: Vec<Accumulator>,
    unflushed: Reg,
    /// Along x, y and z: this thread's place in its block, and the block's size.
    threads: Vec<(Reg, Reg)>,
}

/// A strip's iterations along one axis.
struct Side {
    index: Reg,
    end: Reg,
    count: i64,
    spacing: i64,
}

/// With a strip, `kernel` and `strip.kernel` must share one frame.
pub fn schedule(
    kernel: &Kernel,
    mapping: &Mapping,
    strip: Option<&Strip>,
    specialised: Option<&Specialised>,
) -> Function {
    let of_thread =
        block::takes_block(kernel).then(|| block::of_one_thread(kernel, mapping.threads));
    let (takes_block, kernel) = (of_thread.is_some(), of_thread.as_ref().unwrap_or(kernel));
    let mut code = Code::within(kernel.frame.clone());
    code.frame.locals.iter_mut().for_each(|local| local.is_shared &= takes_block);
    let params = NestParams::declare(&mut code, kernel);
    let accumulators = accumulators(&mut code, kernel);
    let unflushed = code.var(Expr::int(Ty::I32, 0));

    let own = Expr::Thread(ThreadIndex::Thread, 0);
    let rest = code.var(if takes_block { Expr::int(Ty::U32, 0) } else { own });
    let threads = (0..mapping.dims.len())
        .map(|dim| {
            let bits = code.var(match mapping.block {
                Some(block) => Expr::int(Ty::U32, block[dim].into()),
                None => params.threads >> (8 * dim as i64) & 0xff,
            });
            let size = code.var(Expr::int(Ty::U32, 1) << bits);
            let place = code.var((rest & (size - 1)).cast(Ty::I64));
            code.set(rest, rest >> bits);
            (place, code.var(size.cast(Ty::I64)))
        })
        .collect();

    let nest =
        Nest { kernel, mapping, strip, specialised, params, accumulators, unflushed, threads };
    // Threads beyond the block's shape only take part in the reductions.
    code.when(lt(rest, 1), |code| nest.level(code, 0, &[]));
    flush_block(&mut code, &nest.accumulators, nest.params.results, mapping.threads / 32);
    code.finish(&kernel.name)
}

pub(super) fn accumulators(code: &mut Code, kernel: &Kernel) -> Vec<Accumulator> {
    let sums = slots(kernel).into_iter().zip(&kernel.reductions);
    sums.map(|(slot, it)| {
        Accumulator::new(code, slot, Style::Gpu, is_magnitude(&kernel.body, it.var))
    })
    .collect()
}

impl Nest<'_> {
    /// `ends` holds the end of each enclosing loop.
    fn level(&self, code: &mut Code, depth: usize, ends: &[Reg]) {
        let Some(&axis) = self.mapping.order.get(depth) else { return self.innermost(code, ends) };
        let index = code.reg(self.kernel.axes[axis].index);
        let (start, mut end) = (self.params.starts[axis], self.params.end(code, self.kernel, axis));
        let step = match self.mapping.dims.iter().position(|&mapped| mapped == axis) {
            Some(dim) if self.mapping.marches && dim + 1 == self.mapping.dims.len() => {
                let ((place, size), rows) = (self.threads[dim], self.mapping.rows);
                let of_grid = |what| self.mapping.of_grid(what, dim);
                let at_once = (of_grid(ThreadIndex::GridSize) * size * rows).cast(Ty::U32);
                let turns = ((end - start).cast(Ty::U32) - 1) / at_once + 1;
                let share = code.var(turns.cast(Ty::I64) * size * rows);
                let first = code.var(start + of_grid(ThreadIndex::Block) * share);
                end = code.var(min(end, first + share));
                code.set(index, first + place * rows);
                size * rows
            }
            Some(dim) => {
                let (place, size) = self.threads[dim];
                let rows = self.mapping.at_once(dim);
                let of_grid = |what| self.mapping.of_grid(what, dim) * size * rows;
                let first = match self.mapping.skew {
                    Some(skew) if dim == 0 => start - ((start + skew) & 31),
                    _ => start.get(),
                };
                // Along x, neighbouring threads keep neighbouring cells.
                let pitch = if dim == 0 { self.mapping.columns } else { rows };
                code.set(index, first + of_grid(ThreadIndex::Block) + place * pitch);
                of_grid(ThreadIndex::GridSize)
            }
            None => {
                code.set(index, start);
                Expr::i64(1)
            }
        };
        code.repeat(lt(index, end), |code| {
            self.level(code, depth + 1, &[ends, &[end]].concat());
            code.set(index, index + step);
        });
    }

    fn innermost(&self, code: &mut Code, ends: &[Reg]) {
        let index_of = |axis: usize| Reg { var: self.kernel.axes[axis].index, ty: Ty::I64 };
        let started = all(self.mapping.skew.map(|_| {
            let axis = self.mapping.dims[0];
            ge(index_of(axis), self.params.starts[axis])
        }));
        let end_of = |axis: usize| {
            let depth = self.mapping.order.iter().position(|&other| other == axis);
            ends[depth.expect("every axis has a loop")]
        };
        let Mapping { band, rows, ref dims, .. } = *self.mapping;
        if let (Some(specialised), Some(&outer), Some(_)) = (self.specialised, dims.last(), band) {
            let is_inside = started.clone() & lt(index_of(outer) + (2 * rows - 1), end_of(outer));
            code.when(is_inside, |code| prefetch::emit(code, specialised, outer, rows..2 * rows));
        }
        match self.strip {
            None => code.when(started, |code| self.run(code, self.kernel)),
            Some(strip) => {
                let side = |(dim, &axis): (usize, &usize)| Side {
                    index: index_of(axis),
                    end: end_of(axis),
                    count: self.mapping.at_once(dim),
                    spacing: if axis == strip.axis { strip.spacing } else { 1 },
                };
                let sides = dims.iter().enumerate().rev().map(side);
                let sides = Vec::from_iter(sides.filter(|side| side.count > 1));
                let fits =
                    sides.iter().map(|it| lt(it.index + (it.count - 1) * it.spacing, it.end));
                let index = index_of(strip.axis);
                let suits = strip.within.as_ref().map(|it| ge(index, it.start) & lt(index, it.end));
                code.branch(
                    all(fits.chain([started.clone()]).chain(suits)),
                    |code| self.run(code, &strip.kernel),
                    |code| self.one_by_one(code, &sides, started),
                );
            }
        }
        let sums: Vec<_> = self.accumulators.iter().filter(|sum| sum.is_binned()).collect();
        let counts = self
            .kernel
            .axes
            .iter()
            .map(|axis| axis.count.as_const().map_or(i64::MAX, Value::as_i64));
        // One block could take so many, and merge them.
        if !sums.is_empty() && counts.fold(1, i64::saturating_mul) > 512 * TERMS_BETWEEN_FLUSHES {
            code.set(self.unflushed, self.unflushed + rows * self.mapping.columns);
            code.when(ge(self.unflushed, TERMS_BETWEEN_FLUSHES), |code| {
                sums.iter().for_each(|sum| sum.flush(code, self.params.results));
                code.set(self.unflushed, 0);
            });
        }
    }

    /// Runs those of a strip's iterations that are in the launch's part.
    fn one_by_one(&self, code: &mut Code, sides: &[Side], is_in_part: Expr) {
        let Some((&Side { index, end, count, spacing }, inner)) = sides.split_first() else {
            return code.when(is_in_part, |code| self.run(code, self.kernel));
        };
        let first = code.var(index);
        code.count(Expr::i64(count), Schedule::Seq, |code, row| {
            code.set(index, first + row * spacing);
            self.one_by_one(code, inner, is_in_part & lt(index, end));
        });
        code.set(index, first);
    }

    /// A strip lists the reductions once for each of its rows.
    fn run(&self, code: &mut Code, kernel: &Kernel) {
        iteration(code, kernel);
        for (reduction, sum) in kernel.reductions.iter().zip(self.accumulators.iter().cycle()) {
            sum.add(code, code.frame.read(reduction.var));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_launch_with_sums_takes_whole_waves() {
        let mapping = Mapping {
            order: vec![0, 1, 2],
            dims: vec![2, 1, 0],
            threads: THREADS,
            block: Some([5, 3, 0]),
            rows: 1,
            columns: 1,
            blocks: 3,
            band: None,
            skew: None,
            inner: InnerLoops::Kept,
            sums: true,
            marches: true,
            reductions: 1,
        };
        let blocks = |edge: i64| {
            let (geometry, _) = mapping.geometry(&[0..edge, 0..edge, 0..edge], &[true; 3], 132);
            geometry.grid.iter().product::<u32>()
        };
        // A wave has 396, and a block at most 8 turns.
        assert_eq!([32, 80, 96].map(blocks), [128, 360, 720]);
    }
}
