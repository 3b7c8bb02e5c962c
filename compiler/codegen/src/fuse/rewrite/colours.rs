//! Makes a sweep over one colour of a chequerboard into a loop over all cells, with a test.
//!
//! Before: `for h in 0..(n - p + 1) / 2 { a[j][2*h + p] = … }`, where `p` is 0 or 1 by row
//! After:  `for c in 0..n { if c % 2 == p { a[j][c] = … } }`
//!
//! A pass works on whole rows, so it needs the second form. With `h = c / 2` and `p = c - 2*h`,
//! specialising once more cancels `h` out of every subscript. A loop with a step of two and a fixed
//! start has no `p`, and gets `c - 2*h` added to its subscripts, which is 0 wherever the test holds.
//!
//! A restriction is such a loop too, over the finer grid that it reads. Its stores become taps.

use halocline_ir::{Expr, ReduceOp, Reduction, Stmt, Ty, Value, VarId, walk, walk_mut};

use super::values;
use crate::access::Access;
use crate::code::eq;
use crate::specialise::{Specialised, specialise};

/// `None` if no loop of the kernel skips every other cell.
pub fn over_all_cells(kernel: &Specialised) -> Option<Specialised> {
    fill_in_each(kernel, skips_cells, &|_| true)
}

/// `None` if no loop of the kernel reads every other cell of a finer grid. `fine_strides` gives those
/// with which larger launches walk one of its buffers.
pub fn over_fine_cells(
    kernel: &Specialised,
    fine_strides: &dyn Fn(usize) -> Vec<i64>,
) -> Option<Specialised> {
    let restricts = |kernel: &Specialised, axis: usize| {
        let mut reads = kernel.accesses.iter().filter(|it| !it.writes && it.strides[axis] > 0);
        reads.any(|it| {
            let strides = it.buffer.map_or(Vec::new(), fine_strides);
            strides.iter().any(|stride| 2 * stride == it.strides[axis])
        })
    };
    fill_in_each(kernel, restricts, &|buffer| !fine_strides(buffer).is_empty())
}

/// Reads of the buffers that are not `on_grid` keep their subscripts, and are looked up.
fn fill_in_each(
    kernel: &Specialised,
    is_sparse: impl Fn(&Specialised, usize) -> bool,
    on_grid: &dyn Fn(usize) -> bool,
) -> Option<Specialised> {
    let mut dense = None;
    for axis in (0..kernel.extents.len()).rev() {
        let current = dense.as_ref().unwrap_or(kernel);
        if is_sparse(current, axis) {
            dense = Some(fill_in(current, axis, on_grid)?);
        }
    }
    dense
}

/// Whether a store's neighbour lies halfway to the next iteration's cell.
fn skips_cells(kernel: &Specialised, axis: usize) -> bool {
    let halfway = |write: &Access, other: &Access| {
        let stride = write.strides[axis];
        (other.buffer, &other.strides) == (write.buffer, &write.strides)
            && stride > 0
            && 2 * (other.offset - write.offset).abs() == stride
    };
    let mut writes = kernel.accesses.iter().filter(|access| access.writes);
    writes.any(|write| kernel.accesses.iter().any(|other| halfway(write, other)))
}

fn fill_in(
    sparse: &Specialised,
    axis: usize,
    on_grid: &dyn Fn(usize) -> bool,
) -> Option<Specialised> {
    let sparse = with_count(sparse, axis);
    let (half, parity) = (sparse.kernel.axes[axis].index, parity(&sparse, axis));
    let mut kernel = sparse.kernel.clone();
    let count = kernel.reductions.pop()?.var;
    let cells = cells(&kernel.body, count, parity)?;

    let [cell, odd] = [(); 2].map(|()| kernel.frame.new_var("", Ty::I64));
    let [cell_value, half_value, odd_value] = [cell, half, odd].map(|var| kernel.frame.read(var));
    let (wanted, guarded) = match parity {
        Some(Parity { var, least, .. }) => {
            let mut rest = split_after_assignment(&mut kernel.body, var)?;
            substitute(&mut rest, &kernel.frame.read(var), &(odd_value + least));
            (kernel.frame.read(var).cast(Ty::I32) - least, rest)
        }
        None => {
            let mut all = std::mem::take(&mut kernel.body);
            shift_addresses(&mut all, &sparse, half, &odd_value, on_grid);
            (Expr::int(Ty::I32, 0), all)
        }
    };
    let start = [
        Stmt::Assign(half, cell_value.clone() >> 1),
        Stmt::Assign(odd, cell_value.clone() - half_value.clone() * 2),
    ];
    kernel.body.splice(..0, start);
    kernel.body.push(Stmt::when(eq(cell_value.cast(Ty::I32) & 1, wanted), guarded));
    (kernel.axes[axis].index, kernel.axes[axis].count) = (cell, Expr::i64(cells));
    let is_box = kernel.axes.iter().all(|axis| axis.count.as_const().is_some());
    is_box.then(|| specialise(&kernel, &sparse.args()).0)
}

/// The kernel with the axis's count as its last reduction, so that the count and the subscripts
/// share their variable for `p`.
fn with_count(sparse: &Specialised, axis: usize) -> Specialised {
    let mut kernel = sparse.kernel.clone();
    let var = kernel.frame.new_var("", Ty::I64);
    kernel.body.push(Stmt::Assign(var, kernel.axes[axis].count.clone()));
    kernel.reductions.push(Reduction { var, op: ReduceOp::Max });
    specialise(&kernel, &sparse.args()).0
}

/// A variable that is `least` or one more, and moves a store by half a step.
#[derive(Clone, Copy)]
struct Parity {
    var: VarId,
    ty: Ty,
    least: i64,
}

fn parity(sparse: &Specialised, axis: usize) -> Option<Parity> {
    let mut forms = Vec::new();
    walk(&sparse.kernel.body, &mut |stmt| {
        if let Stmt::Store { addr, .. } = stmt {
            forms.extend(sparse.origin(addr).map(|origin| origin.1));
        }
    });
    let (facts, half) = (&sparse.facts, sparse.kernel.axes[axis].index);
    forms.iter().find_map(|form| {
        form.terms.iter().find_map(|&(var, factor)| {
            let (least, most) = facts.bounds[&var];
            (most == least + 1 && factor.checked_mul(2) == Some(form.factor(half)))
                .then_some(Parity { var, ty: sparse.kernel.frame.ty(var), least: least as i64 })
        })
    })
}

/// The cells that both parities cover, if they end at the same place in every row.
fn cells(body: &[Stmt], count: VarId, parity: Option<Parity>) -> Option<i64> {
    let count_with = |given: &[(VarId, Value)]| Some(values(body, given).get(&count)?.as_i64());
    let Some(Parity { var, ty, least }) = parity else { return Some(2 * count_with(&[])? - 1) };
    let [even, odd] = [least, least + 1].map(|value| count_with(&[(var, Value::int(ty, value))]));
    let (even, odd) = even.zip(odd)?;
    (0..=1).contains(&(even - odd)).then_some(even + odd)
}

/// Cuts off all that follows the last assignment of `var`, unless something is stored before.
fn split_after_assignment(body: &mut Vec<Stmt>, var: VarId) -> Option<Vec<Stmt>> {
    let (mut end, mut first_store) = (0, body.len());
    for (at, outer) in body.iter().enumerate() {
        walk(std::slice::from_ref(outer), &mut |stmt| {
            if stmt.assigned().contains(&var) {
                end = at + 1;
            }
            if matches!(stmt, Stmt::Store { .. } | Stmt::Atomic { .. }) {
                first_store = first_store.min(at);
            }
        });
    }
    (end <= first_store).then(|| body.split_off(end))
}

/// `value` is an `I64` that equals `var`, though its range does not show that it fits `var`'s type.
fn substitute(body: &mut [Stmt], var: &Expr, value: &Expr) {
    let narrowed = value.clone().cast(var.ty());
    let mut replace = |node: &mut Expr| match node {
        Expr::Cast(ty, inner) if ty.is_int() && **inner == narrowed => {
            *node = value.clone().cast(*ty)
        }
        _ if node == var => *node = narrowed.clone(),
        _ => {}
    };
    walk_mut(body, &mut |stmt| {
        stmt.exprs_mut().into_iter().for_each(|expr| expr.rewrite(&mut replace))
    });
}

/// Moves each access by `odd` halves of its step along the axis.
fn shift_addresses(
    body: &mut [Stmt],
    sparse: &Specialised,
    half: VarId,
    odd: &Expr,
    on_grid: &dyn Fn(usize) -> bool,
) {
    let buffer =
        |addr: &Expr| Some(sparse.pointers.get(sparse.origin(addr)?.0.index()).copied()??.0);
    let shift = |addr: &mut Expr| {
        let step = sparse.origin(addr).map_or(0, |origin| origin.1.factor(half));
        *addr = addr.clone().offset(odd.clone() * (step / 2));
    };
    walk_mut(body, &mut |stmt| {
        for expr in stmt.exprs_mut() {
            expr.rewrite(&mut |node| {
                if let Expr::Load { addr, .. } = node
                    && buffer(addr).is_none_or(on_grid)
                {
                    shift(addr);
                }
            });
        }
        if let Stmt::Store { addr, .. } = stmt {
            shift(addr);
        }
    });
}
