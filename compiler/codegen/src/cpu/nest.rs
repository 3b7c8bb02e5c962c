//! A kernel as plain loops over a box of iterations, which one thread runs.

use halocline_ir::{Expr, Kernel, Schedule, Space, Stmt, Ty, walk_exprs, walk_mut};

use crate::code::{Code, Function, Reg, ge, lt, min, store};
use crate::convention::{NestParams, iteration};
use crate::reduce::{Accumulator, Style, TERMS_BETWEEN_FLUSHES, is_magnitude, slots};

/// The terms of a floating sum are gathered this many at a time, and then added as vectors.
pub const CHUNK: i64 = 512;

struct Nest<'a> {
    kernel: &'a Kernel,
    params: NestParams,
    /// Outermost first.
    order: &'a [usize],
    innermost: Schedule,
    accumulators: Vec<Accumulator>,
    /// For each floating sum, where a chunk's terms wait.
    waiting: Vec<Option<Expr>>,
    unflushed: Reg,
}

/// `vectorise` promises that the iterations of the innermost loop are independent.
pub fn schedule(kernel: &Kernel, order: &[usize], vectorise: bool) -> Function {
    // What the user promised of an inner loop does not allow for its private arrays.
    let mut kernel = kernel.clone();
    walk_mut(&mut kernel.body, &mut |stmt| {
        if let Stmt::For(counted) = stmt {
            counted.info.schedule = Schedule::Auto;
        }
    });
    let (kernel, mut code) = (&kernel, Code::within(kernel.frame.clone()));
    let params = NestParams::declare(&mut code, kernel);
    let (mut accumulators, mut waiting) = (Vec::new(), Vec::new());
    for (slot, reduction) in slots(kernel).into_iter().zip(&kernel.reductions) {
        let magnitudes = is_magnitude(&kernel.body, reduction.var);
        accumulators.push(Accumulator::new(&mut code, slot, Style::Cpu, magnitudes));
        waiting.push(
            slot.is_binned().then(|| Expr::Local(code.frame.new_local("", Expr::i64(8 * CHUNK)))),
        );
    }
    // All iterations share the memory of a private array.
    let mut has_locals = false;
    walk_exprs(&kernel.body, &mut |expr| has_locals |= matches!(expr, Expr::Local(_)));
    let innermost = if vectorise && !has_locals { Schedule::Independent } else { Schedule::Auto };
    let unflushed = code.var(Expr::i64(0));

    let nest = Nest { kernel, params, order, innermost, accumulators, waiting, unflushed };
    nest.level(&mut code, 0);
    nest.accumulators.iter().for_each(|sum| sum.flush(&mut code, nest.params.results));
    code.finish(&kernel.name)
}

impl Nest<'_> {
    fn level(&self, code: &mut Code, depth: usize) {
        let Some(&axis) = self.order.get(depth) else { return self.iteration(code, None) };
        let index = code.reg(self.kernel.axes[axis].index);
        let (start, end) = (self.params.starts[axis], self.params.end(code, self.kernel, axis));
        let last = depth + 1 == self.order.len();
        if !last || self.waiting.iter().all(Option::is_none) {
            let schedule = if last { self.innermost } else { Schedule::Auto };
            return code.count(end - start, schedule, |code, step| {
                code.set(index, start + step);
                self.level(code, depth + 1);
            });
        }
        let from = code.var(start);
        code.repeat(lt(from, end), |code| {
            let count = code.var(min(end - from, CHUNK));
            code.count(count.get(), self.innermost, |code, step| {
                code.set(index, from + step);
                self.iteration(code, Some(step));
            });
            code.set(from, from + count);
            code.set(self.unflushed, self.unflushed + count);
            for (sum, terms) in self.accumulators.iter().zip(&self.waiting) {
                terms.iter().for_each(|terms| sum.add_all(code, terms, count));
            }
            code.when(ge(self.unflushed, TERMS_BETWEEN_FLUSHES), |code| {
                let sums = self.accumulators.iter().filter(|sum| sum.is_binned());
                sums.for_each(|sum| sum.flush(code, self.params.results));
                code.set(self.unflushed, 0);
            });
        });
    }

    fn iteration(&self, code: &mut Code, place_in_chunk: Option<Reg>) {
        iteration(code, self.kernel);
        for (at, reduction) in self.kernel.reductions.iter().enumerate() {
            let term = code.reg(reduction.var);
            match self.waiting[at].clone().zip(place_in_chunk) {
                Some((terms, place)) => {
                    code.push(store(terms.offset(place * 8), term.cast(Ty::F64), Space::Any))
                }
                None => self.accumulators[at].add(code, term.get()),
            }
        }
    }
}
