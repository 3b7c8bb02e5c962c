//! Brings the runs of memory that a warp's loops read, such as rows of a sparse matrix, to shared memory.
//!
//! Before: each thread runs `for at in starts[row]..starts[row + 1] { sum += values[at] * x[columns[at]] }`
//! After:  the warp copies `values` and `columns` of all its rows, and each thread then runs its loop on the copy
//!
//! The copies are coalesced, and so are the reads of `x` where neighbouring rows are alike. A warp whose
//! runs do not follow one another in memory runs its loops as they are.

use std::ops::Range;

use halocline_ir::{
    BinOp, Expr, For, Kernel, ReduceOp, ShuffleMode, Simt, Space, Stmt, ThreadIndex, Ty, VarId,
};
use rustc_hash::FxHashMap;

use super::VECTOR_BYTES;
use super::lanes::{around_loop, has_rows};
use super::nest::accumulators;
use crate::code::{Code, Function, Reg, all, eq, gt, load, lt, max, min, ne};
use crate::convention::{NestParams, reset_terms};
use crate::reduce::{butterfly, flush_block};
use crate::specialise::Specialised;

/// A block is one warp, so that its barriers hold up no other.
pub const THREADS: u32 = 32;
/// Its buffers hold 32 rows of a 27-point matrix, and leave room for 18 blocks on an H100's processor.
const BUFFERED_BYTES: i64 = 11 << 10;
const MAX_RUNS: usize = 4;
/// A copy is aligned as its run is, so each buffer has a vector to spare.
pub const SHARED_BYTES: u32 = (BUFFERED_BYTES + MAX_RUNS as i64 * VECTOR_BYTES) as u32;

/// A load that every trip makes, of the cell after the last trip's.
struct Run {
    ty: Ty,
    /// The first statement that makes it. Before that, its address may be the last trip's.
    from: usize,
    /// As the loop has it.
    written: Expr,
    /// With the loop's own variables written out, but for its index.
    address: Expr,
}

impl Run {
    fn bytes(&self) -> i64 {
        self.ty.bytes().into()
    }

    fn at(&self, counted: &For, trip: Expr) -> Expr {
        with_values(&self.address, &FxHashMap::from_iter([(counted.index, trip)]))
    }
}

fn with_values(expr: &Expr, values: &FxHashMap<VarId, Expr>) -> Expr {
    let mut expr = expr.clone();
    expr.rewrite(&mut |node| {
        if let Expr::Var(var, _) = node
            && let Some(value) = values.get(var)
        {
            *node = value.clone();
        }
    });
    expr
}

/// By how much an integer or an address grows with each trip, unless it wraps.
fn stride(expr: &Expr, counted: &For) -> Option<i64> {
    let of = |operand| stride(operand, counted);
    match expr {
        Expr::Const(_) => Some(0),
        Expr::Var(var, _) if *var == counted.index => Some(1),
        Expr::Var(var, _) => counted.body.iter().all(|it| it.assigned() != [*var]).then_some(0),
        Expr::Cast(ty, a) if ty.is_int() && ty.bytes() >= 4 && a.ty().is_int() => of(a),
        Expr::Offset(a, b) | Expr::Binary(BinOp::Add, a, b) => of(a)?.checked_add(of(b)?),
        Expr::Binary(BinOp::Sub, a, b) => of(a)?.checked_sub(of(b)?),
        Expr::Binary(BinOp::Mul, a, b) => of(a)?.checked_mul(b.as_const()?.as_i64()),
        _ => None,
    }
}

fn runs(counted: &For) -> Vec<Run> {
    fn loads<'a>(expr: &'a Expr, found: &mut Vec<(Ty, &'a Expr)>) {
        if let Expr::Load { ty, addr, .. } = expr {
            found.push((*ty, addr));
        }
        // Only its condition is sure to be computed.
        let sure = if matches!(expr, Expr::Select(..)) { 1 } else { usize::MAX };
        expr.operands().take(sure).for_each(|it| loads(it, found));
    }
    let (mut values, mut runs) = (FxHashMap::default(), Vec::new());
    for (from, stmt) in counted.body.iter().enumerate() {
        let Stmt::Assign(var, value) = stmt else { continue };
        let mut found = Vec::new();
        loads(value, &mut found);
        for (ty, written) in found {
            let run =
                Run { ty, from, written: written.clone(), address: with_values(written, &values) };
            let suits = run.bytes() >= 4 && stride(&run.address, counted) == Some(run.bytes());
            if suits && runs.iter().all(|it: &Run| (it.ty, &it.written) != (ty, written)) {
                runs.push(run);
            }
        }
        let is_set_once = counted.body.iter().filter(|it| it.assigned() == [*var]).count() == 1;
        let value = with_values(value, &values);
        if is_set_once && stride(&value, counted).is_some() {
            values.insert(*var, value);
        }
    }
    runs.truncate(MAX_RUNS);
    runs
}

pub fn suit(specialised: &Specialised) -> bool {
    has_rows(specialised)
        && around_loop(&specialised.kernel).is_some_and(|it| !runs(it.1).is_empty())
}

pub fn schedule(kernel: &Kernel) -> Option<Function> {
    let (before, counted, after) = around_loop(kernel)?;
    let mut code = Code::within(kernel.frame.clone());
    let params = NestParams::declare(&mut code, kernel);
    let sums = accumulators(&mut code, kernel);
    let of_launch = |what| Expr::Thread(what, 0).cast(Ty::I64);
    let lane = code.var(of_launch(ThreadIndex::Thread));
    let warp = Warp { counted, runs: runs(counted), lane };
    let (index, end) = (code.reg(kernel.axes[0].index), params.end(&mut code, kernel, 0));

    let first = code.var(params.starts[0] + of_launch(ThreadIndex::Block) * i64::from(THREADS));
    code.repeat(lt(first, end), |code| {
        code.set(index, first + lane);
        let count = code.var(Expr::i64(0));
        let starts = Vec::from_iter(warp.runs.iter().map(|_| code.var(Expr::i64(0))));
        let is_whole = code.var(lt(index, end));
        code.when(lt(index, end), |code| {
            reset_terms(code, kernel);
            code.extend(before);
            code.set(count, max(counted.count.clone(), 0));
            for (run, &start) in warp.runs.iter().zip(&starts) {
                let at = |trip| run.at(counted, trip).bitcast(Ty::I64);
                code.set(start, at(Expr::i64(0)));
                code.set(is_whole, is_whole & eq(at(count.get()), start + count * run.bytes()));
            }
        });
        let adjoin = warp.adjoin(code, &starts, count, is_whole);
        let plain = Stmt::For(Box::new(For { count: count.get(), ..counted.clone() }));
        code.branch(adjoin, |code| warp.buffered(code, &starts, count), |code| code.push(plain));
        code.when(lt(index, end), |code| {
            code.extend(after);
            for (reduction, sum) in kernel.reductions.iter().zip(&sums) {
                sum.add(code, code.frame.read(reduction.var));
            }
        });
        code.set(first, first + of_launch(ThreadIndex::GridSize) * i64::from(THREADS));
    });
    flush_block(&mut code, &sums, params.results, 1);
    Some(code.finish(&kernel.name))
}

struct Warp<'a> {
    counted: &'a For,
    runs: Vec<Run>,
    lane: Reg,
}

impl Warp<'_> {
    /// Whether all lanes have runs that are whole, and that end where the next lane's start.
    fn adjoin(&self, code: &mut Code, starts: &[Reg], count: Reg, is_whole: Reg) -> Expr {
        let meets = self.runs.iter().zip(starts).map(|(run, &start)| {
            eq(code.shuffle(start.get(), ShuffleMode::Down, 1), start + count * run.bytes())
        });
        let holds = is_whole & (all(meets) | eq(self.lane, i64::from(THREADS - 1)));
        let holds = code.var(holds.cast(Ty::U32));
        butterfly(code, holds, ReduceOp::BitAnd, THREADS);
        ne(holds, 0)
    }

    fn buffered(&self, code: &mut Code, starts: &[Reg], count: Reg) {
        let Warp { counted, runs, .. } = self;
        let bytes = runs.iter().map(Run::bytes).sum::<i64>();
        let room = BUFFERED_BYTES / bytes / VECTOR_BYTES * VECTOR_BYTES;

        let bases =
            Vec::from_iter(starts.iter().map(|&it| code.shuffle(it.get(), ShuffleMode::Lane, 0)));
        // The trips of the lanes before this one, and of all.
        let earlier = code.var((starts[0] - bases[0]) >> i64::from(runs[0].bytes().ilog2()));
        let through = code.var(earlier + count);
        let total = code.shuffle(through.get(), ShuffleMode::Lane, THREADS - 1);
        let done = code.var(Expr::i64(0));
        code.repeat(lt(done, total), |code| {
            let (cells, mut buffer) = (code.var(min(total - done, room).cast(Ty::I32)), 0);
            let firsts = Vec::from_iter(runs.iter().zip(&bases).map(|(run, &base)| {
                let from = code.var(base + done * run.bytes());
                let next = buffer + room * run.bytes() + VECTOR_BYTES;
                self.copy(code, run, from, cells, std::mem::replace(&mut buffer, next)..next)
            }));
            code.extend(&[Simt::CommitCopies, Simt::AwaitCopies(0), Simt::Barrier].map(Stmt::Simt));

            let (from, to) = (code.var(max(earlier, done)), min(through, done + room));
            code.count(to - from, counted.info.schedule, |code, nth| {
                code.set(code.reg(counted.index), from - earlier + nth);
                let cell = code.var((from - done + nth).cast(Ty::U32));
                for (at, mut stmt) in counted.body.iter().cloned().enumerate() {
                    for (number, run) in runs.iter().enumerate().filter(|it| it.1.from <= at) {
                        let copy = load(run.ty, firsts[number] + cell * run.bytes(), Space::Shared);
                        stmt.exprs_mut()
                            .into_iter()
                            .for_each(|it| it.replace_loads(&run.written, &copy));
                    }
                    code.push(stmt);
                }
            });
            code.push(Stmt::Simt(Simt::Barrier));
            code.set(done, done + room);
        });
    }

    /// Starts to copy so many cells, and returns where the first will be. Whole vectors pass the first
    /// cache by, which the buffers leave small. Only the cells before and after those go one by one.
    fn copy(&self, code: &mut Code, run: &Run, from: Reg, cells: Reg, buffer: Range<i64>) -> Reg {
        let lane = code.var(self.lane.cast(Ty::I32));
        let aligned = code.var((from & -VECTOR_BYTES).bitcast(Ty::Ptr));
        let start = code.var((from & (VECTOR_BYTES - 1)).cast(Ty::I32));
        let end = code.var(start + cells * run.bytes());
        let first_whole = code.var(min((start + (VECTOR_BYTES - 1)) & -VECTOR_BYTES, end));
        let end_of_whole = code.var(max(end & -VECTOR_BYTES, first_whole));
        let parts = [
            (start, first_whole, run.bytes(), VECTOR_BYTES),
            (first_whole, end_of_whole, VECTOR_BYTES, buffer.end - buffer.start - VECTOR_BYTES),
            (end_of_whole, end, run.bytes(), VECTOR_BYTES),
        ];
        for (first, end, bytes, longest) in parts {
            let own = code.var(first + lane * bytes);
            let (left, to) = (code.var(end - own), code.var(own.cast(Ty::U32)));
            let from = code.var(aligned.get().offset(own.cast(Ty::I64)));
            for skipped in (0..longest).step_by(THREADS as usize * bytes as usize) {
                let (to, from) =
                    (to + (buffer.start + skipped), from.get().offset(Expr::i64(skipped)));
                let copy = Stmt::Simt(Simt::StartCopy { to, from, bytes: bytes as u32 });
                code.when(gt(left, skipped), |code| code.push(copy));
            }
        }
        code.var((start + buffer.start).cast(Ty::U32))
    }
}
