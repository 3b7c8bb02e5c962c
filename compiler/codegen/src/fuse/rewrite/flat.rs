//! Makes one loop over all the cells of a grid into a nest.
//!
//! Before: `for k in 0..ny*nx { if k % nx > 0 { b[k] = a[k - 1] + a[k + nx] } }`
//! After:  `for j in 0..ny { for i in 0..nx { k = j*nx + i; … } }`, in which `k % nx` folds to `i`.
//!
//! The length of a row is a guess, from what the index is divided by or how far away a neighbour
//! lies. A wrong one gives a nest that is as right as the loop, and does not fuse either.

use halocline_ir::{Axis, BinOp, Expr, Stmt, Ty, Value, walk_exprs};

use super::{value, values};
use crate::access::Access;
use crate::code::{ge, lt};
use crate::fuse::MAX_OFFSET;
use crate::specialise::{Specialised, specialise};

/// A way to cut a loop into rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rows {
    length: i64,
    axis: usize,
    /// The place of the first iteration in its row.
    first: i64,
}

/// `None` if nothing suggests rows. `size_of` gives the bytes of each of the kernel's buffers.
pub fn in_rows(flat: &Specialised, size_of: &dyn Fn(usize) -> u64) -> Option<Specialised> {
    if flat.extents.len() >= 3 || (0..flat.extents.len()).any(|axis| flat.is_ragged(axis)) {
        return None;
    }
    let is_likely =
        |rows: &Rows| (MAX_OFFSET + 1..=flat.extents[rows.axis] / 2).contains(&rows.length);
    let shortest = |guesses: Vec<Rows>| guesses.into_iter().filter(is_likely).min();
    let nest =
        cut(flat, shortest(by_division(flat)).or_else(|| shortest(by_distance(flat, size_of)))?);
    in_rows(&nest, size_of).or(Some(nest))
}

fn by_division(flat: &Specialised) -> Vec<Rows> {
    let (body, indices) = (&flat.kernel.body, &flat.facts.indices);
    let with_one_step = |axis: Option<usize>| {
        let index = |(at, &index)| (index, Value::int(Ty::I64, (Some(at) == axis).into()));
        values(body, &indices.iter().enumerate().map(index).collect::<Vec<_>>())
    };
    let at_start = with_one_step(None);
    let mut guesses = Vec::new();
    for axis in 0..indices.len() {
        let at_next = with_one_step(Some(axis));
        walk_exprs(body, &mut |expr| {
            let Some((dividend, divisor)) = division(expr) else { return };
            let [start, next] = [&at_start, &at_next].map(|known| value(dividend, known));
            let Some((start, next)) = start.zip(next) else { return };
            let step = next.as_i64().wrapping_sub(start.as_i64());
            if step > 0 && divisor % step == 0 {
                let first = start.as_i64().rem_euclid(divisor) / step;
                guesses.push(Rows { length: divisor / step, axis, first });
            }
        });
    }
    guesses
}

/// The dividend and the positive divisor of a quotient or a remainder, however it is written.
fn division(expr: &Expr) -> Option<(&Expr, i64)> {
    let Expr::Binary(op, dividend, right) = expr else { return None };
    let right = right.as_const().filter(|right| right.ty().is_int())?.as_i64();
    let divisor = match op {
        BinOp::Div | BinOp::Rem => right,
        BinOp::And => right.checked_add(1)?,
        BinOp::Shr if (0..62).contains(&right) => 1 << right,
        _ => return None,
    };
    (divisor > 0).then_some((dividend, divisor))
}

fn by_distance(flat: &Specialised, size_of: &dyn Fn(usize) -> u64) -> Vec<Rows> {
    let Some(centre) = flat.accesses.iter().min_by_key(|access| !access.writes) else {
        return Vec::new();
    };
    let guess = |other: &Access| {
        let (&stride, bytes) = (centre.strides.first()?, (other.offset - centre.offset).abs());
        let fits = other.strides == centre.strides
            && stride > 0
            && bytes > 0
            && bytes % stride == 0
            && size_of(other.buffer?).is_multiple_of(bytes as u64);
        fits.then(|| Rows {
            length: bytes / stride,
            axis: 0,
            first: centre.offset.rem_euclid(bytes) / stride,
        })
    };
    flat.accesses.iter().filter_map(guess).collect()
}

fn cut(flat: &Specialised, Rows { length, axis, first }: Rows) -> Specialised {
    let (mut kernel, count) = (flat.kernel.clone(), flat.extents[axis]);
    let rows = (first + count + length - 1) / length;
    let [outer, inner] = [rows, length].map(|count| Axis {
        index: kernel.frame.new_var("", Ty::I64),
        count: Expr::i64(count),
        ..kernel.axes[axis].clone()
    });
    let old = kernel.axes[axis].index;
    let index = kernel.frame.read(outer.index) * length + kernel.frame.read(inner.index) - first;
    let is_iteration = ge(kernel.frame.read(old), 0) & lt(kernel.frame.read(old), count);
    kernel.body = vec![Stmt::Assign(old, index), Stmt::when(is_iteration, kernel.body)];
    kernel.axes.splice(axis..=axis, [outer, inner]);
    specialise(&kernel, &flat.args()).0
}
