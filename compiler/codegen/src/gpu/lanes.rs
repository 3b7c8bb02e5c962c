//! Spreads the loop inside an iteration over a few lanes, as for a row of a sparse matrix.
//!
//! Before: each thread runs `for at in starts[row]..starts[row + 1] { sum += values[at] * x[columns[at]] }`
//! After:  neighbouring lanes compute neighbouring products, and the first adds them up
//!
//! One thread to a row reads a line of memory for each lane. Here the lanes of a row share one.
//! The first lane takes the terms in the program's order, so the sum has the program's bits.

use std::collections::{HashMap, HashSet};

use halocline_ir::{
    Expr, For, Kernel, ShuffleMode, Stmt, ThreadIndex, Ty, VarId, rename_vars, walk, walk_exprs,
};

use super::nest::{Mapping, accumulators};
use crate::code::{Code, Function, Reg, eq, gt, lt, max, min};
use crate::convention::NestParams;
use crate::reduce::{Accumulator, flush_block};
use crate::specialise::Specialised;

/// Each value that a lane hands to the first takes a shuffle or two in every trip.
const MAX_HANDED: usize = 3;
/// With more threads, the lanes' shuffles would take longer than the waits for memory that they save.
const FILLING_THREADS: u64 = 1 << 15;
const LEAST_TRIPS: i64 = 64;

/// A kernel's body, cut around its first loop.
struct Parts<'a> {
    before: &'a [Stmt],
    counted: &'a For,
    /// The statements of a trip that need no earlier trip, and the others.
    term: Vec<Stmt>,
    fold: Vec<Stmt>,
    /// The variables of the term that the fold reads.
    handed: Vec<VarId>,
    after: &'a [Stmt],
}

/// Whether it has one axis, and an iteration reads a run of memory that its neighbours do not.
pub(super) fn has_rows(specialised: &Specialised) -> bool {
    let reads_a_run = specialised.accesses.iter().any(|access| {
        let cell = i64::from(access.ty.bytes());
        !access.strides.contains(&cell) && access.spread.iter().any(|it| it.stride == cell)
    });
    reads_a_run && specialised.extents.len() == 1
}

pub fn suit(specialised: &Specialised) -> bool {
    has_rows(specialised) && cut(&specialised.kernel).is_some()
}

/// The lanes for each iteration, if it can be done and one thread for each would leave a GPU idle.
pub fn to_fill(specialised: &Specialised) -> Option<u32> {
    let trips = cut(&specialised.kernel)?.counted.count.as_const()?.as_i64();
    let fits = |lanes: &u32| specialised.cells().saturating_mul((*lanes).into()) <= FILLING_THREADS;
    [32, 16, 8, 4].into_iter().find(fits).filter(|_| trips >= LEAST_TRIPS)
}

fn reads(stmts: &[Stmt]) -> HashSet<VarId> {
    let mut vars = HashSet::new();
    walk_exprs(stmts, &mut |expr| {
        if let Expr::Var(var, _) = expr {
            vars.insert(*var);
        }
    });
    vars
}

/// What comes before a kernel's first loop, the loop, and the rest. The first two only set variables.
/// Every lane of a row runs what comes before the loop, so that may have no other effect.
pub(super) fn around_loop(kernel: &Kernel) -> Option<(&[Stmt], &For, &[Stmt])> {
    let at = kernel.body.iter().position(|stmt| matches!(stmt, Stmt::For(_)))?;
    let (before, [Stmt::For(counted), after @ ..]) = kernel.body.split_at(at) else { return None };
    counted.body.iter().all(|stmt| matches!(stmt, Stmt::Assign(..))).then_some(())?;
    let mut is_pure = true;
    walk(before, &mut |stmt| is_pure &= matches!(stmt, Stmt::Assign(..) | Stmt::If { .. }));
    walk_exprs(&kernel.body, &mut |expr| is_pure &= !matches!(expr, Expr::Local(_)));
    is_pure.then_some((before, counted, after))
}

fn cut(kernel: &Kernel) -> Option<Parts<'_>> {
    let (before, counted, after) = around_loop(kernel)?;
    let mut is_pure = (1..=3).contains(&kernel.axes.len());
    // A trip hands on what is read after the loop, or in the next trip before it is assigned.
    let (mut read, mut carried) = (reads(after), HashSet::new());
    for stmt in &counted.body {
        read.extend(reads(std::slice::from_ref(stmt)));
        carried.extend(stmt.assigned().iter().filter(|var| read.contains(var)).copied());
    }
    let (mut term, mut fold, mut own) = (Vec::new(), Vec::new(), vec![counted.index]);
    for stmt in &counted.body {
        let Stmt::Assign(var, value) = stmt else { return None };
        let is_carried = |node: &Expr| matches!(node, Expr::Var(it, _) if carried.contains(it));
        if carried.contains(var) || value.any(&is_carried) {
            // The other lanes fold too, with values that mean nothing.
            is_pure &= !value.may_trap();
            carried.insert(*var);
            fold.push(stmt.clone());
        } else {
            own.push(*var);
            term.push(stmt.clone());
        }
    }
    let needed = reads(&fold);
    own.retain(|var| needed.contains(var));
    let parts = Parts { before, counted, term, fold, handed: own, after };
    (is_pure && (1..=MAX_HANDED).contains(&parts.handed.len())).then_some(parts)
}

/// `lanes` share an iteration, and each computes `terms` trips at a time.
pub fn schedule(kernel: &Kernel, mapping: &Mapping, lanes: u32, terms: u32) -> Option<Function> {
    let parts = cut(kernel)?;
    let mut code = Code::within(kernel.frame.clone());
    let params = NestParams::declare(&mut code, kernel);
    let sums = accumulators(&mut code, kernel);
    let nest = Nest { kernel, mapping, parts, params, sums, lanes, terms };
    nest.level(&mut code, mapping.dims.len() - 1);
    flush_block(&mut code, &nest.sums, nest.params.results, mapping.threads / 32);
    Some(code.finish(&kernel.name))
}

struct Nest<'a> {
    kernel: &'a Kernel,
    mapping: &'a Mapping,
    parts: Parts<'a>,
    params: NestParams,
    sums: Vec<Accumulator>,
    lanes: u32,
    terms: u32,
}

impl Nest<'_> {
    /// All the threads of a block have one index along y and z.
    fn level(&self, code: &mut Code, dim: usize) {
        let axis = self.mapping.dims[dim];
        let (index, end) =
            (code.reg(self.kernel.axes[axis].index), self.params.end(code, self.kernel, axis));
        if dim == 0 {
            return self.rows(code, index, [self.params.starts[axis], end]);
        }
        let of_launch = |what| Expr::Thread(what, dim as u8).cast(Ty::I64);
        code.set(index, self.params.starts[axis] + of_launch(ThreadIndex::Block));
        code.repeat(lt(index, end), |code| {
            self.level(code, dim - 1);
            code.set(index, index + of_launch(ThreadIndex::GridSize));
        });
    }

    fn rows(&self, code: &mut Code, index: Reg, [start, end]: [Reg; 2]) {
        let &Nest { kernel, mapping, ref parts, ref sums, lanes, terms, .. } = self;
        let of_launch = |what| Expr::Thread(what, 0).cast(Ty::I64);
        let (thread, rows) =
            (code.var(of_launch(ThreadIndex::Thread)), i64::from(mapping.threads / lanes));
        let lane = code.var(thread & i64::from(lanes - 1));

        // A shuffle takes the whole warp, so every thread goes round each loop as often as any.
        let first = code.var(start + of_launch(ThreadIndex::Block) * rows);
        code.repeat(lt(first, end), |code| {
            code.set(index, first + (thread >> i64::from(lanes.ilog2())));
            let count = code.var(Expr::i64(0));
            code.when(lt(index, end), |code| {
                code.extend(parts.before);
                code.set(count, max(parts.counted.count.clone(), 0));
            });
            let longest = code.var(count);
            for step in lanes.ilog2()..5 {
                let other = code.shuffle(longest.get(), ShuffleMode::Xor, 1 << step);
                code.set(longest, max(longest, other));
            }
            let done = code.var(Expr::i64(0));
            code.repeat(lt(done, longest), |code| {
                let handed = parts.compute(code, done + lane, count, lanes, terms);
                let at_once = i64::from(lanes * terms);
                let [left, most] = [count, longest]
                    .map(|all| code.var(max(min(all - done, at_once), 0).cast(Ty::I32)));
                for (round, values) in (0..).step_by(lanes as usize).zip(&handed) {
                    code.when(gt(most, round), |code| {
                        parts.fold(code, values, left - round, lanes)
                    });
                }
                code.set(done, done + at_once);
            });
            code.when(lt(index, end) & eq(lane, 0), |code| {
                code.extend(parts.after);
                for (reduction, sum) in kernel.reductions.iter().zip(sums) {
                    sum.add(code, code.frame.read(reduction.var));
                }
            });
            code.set(first, first + of_launch(ThreadIndex::GridSize) * rows);
        });
    }
}

impl Parts<'_> {
    /// The handed values of this lane's trips, from `trip` on. A trip past the last is the last
    /// again, so that no branch keeps the loads of one from starting with those of the others.
    fn compute(
        &self,
        code: &mut Code,
        trip: Expr,
        count: Reg,
        lanes: u32,
        terms: u32,
    ) -> Vec<Vec<Reg>> {
        let trip = code.var(trip);
        let (mut copies, mut handed) = (Vec::new(), Vec::new());
        for number in 0..terms {
            let own = min(trip + i64::from(number * lanes), count - 1);
            let mut copy = [&[Stmt::Assign(self.counted.index, own)], &self.term[..]].concat();
            let assigned = copy.iter().flat_map(Stmt::assigned);
            let names: HashMap<VarId, Reg> =
                assigned.map(|&var| (var, code.unset(code.frame.ty(var)))).collect();
            rename_vars(&mut copy, &mut |var| *var = names.get(var).map_or(*var, |it| it.var));
            let values = Vec::from_iter(self.handed.iter().map(|var| names[var]));
            values.iter().for_each(|&value| code.set(value, 0));
            copies.push(copy);
            handed.push(values);
        }
        code.when(lt(trip, count), |code| {
            for at in 0..=self.term.len() {
                copies.iter().for_each(|copy| code.push(copy[at].clone()));
            }
        });
        handed
    }

    /// Folds in the `values` of each lane of the row in turn, as long as trips are `left`.
    fn fold(&self, code: &mut Code, values: &[Reg], left: Expr, lanes: u32) {
        let left = code.var(left);
        for distance in 0..lanes {
            for (&var, &value) in self.handed.iter().zip(values) {
                let value = match distance {
                    0 => value,
                    _ => code.shuffle(value.get(), ShuffleMode::Down, distance),
                };
                code.set(code.reg(var), value);
            }
            code.when(gt(left, i64::from(distance)), |code| code.extend(&self.fold));
        }
    }
}
