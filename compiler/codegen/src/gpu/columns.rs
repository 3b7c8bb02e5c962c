//! Keeps the private arrays of a solve along a column on the chip.
//!
//! Before: `for k in 1..64 { upper[k] = f(upper[k - 1], a[k][j][i]) }`, with `upper` in memory
//! After:  63 copies of the body, `upper` in registers, and each load started long before its use
//!
//! Such a thread needs so many registers that a processor holds few. Each must therefore keep many
//! loads in flight, and the assembler moves none across the branch that a division has.

use halocline_ir::{Expr, Space, Stmt, walk, walk_exprs};

use crate::specialise::{Specialised, columns_may_unroll, with_columns_unrolled};

/// Fewer iterations than this end before the long code would have been built.
const LEAST_CELLS: u64 = 1 << 10;

/// Whether the kernel has loops, and unrolling leaves neither a loop nor a private array.
pub fn suit(specialised: &Specialised) -> bool {
    let has_loops = |it: &Specialised| {
        let mut found = false;
        walk(&it.kernel.body, &mut |stmt| {
            found |= matches!(stmt, Stmt::For(_) | Stmt::Loop { .. })
        });
        found
    };
    if specialised.cells() < LEAST_CELLS
        || !has_loops(specialised)
        || !columns_may_unroll(specialised)
    {
        return false;
    }
    let (unrolled, mut has_locals) = (with_columns_unrolled(specialised), false);
    walk_exprs(&unrolled.kernel.body, &mut |expr| has_locals |= matches!(expr, Expr::Local(_)));
    !has_locals && !has_loops(&unrolled)
}

/// Each read of an array that the kernel does not write moves up to the `ahead`th before it.
pub fn unrolled(specialised: &Specialised, ahead: usize) -> Specialised {
    let mut unrolled = with_columns_unrolled(specialised);
    let body = std::mem::take(&mut unrolled.kernel.body);
    // Each statement gets a place: twice its number, or an odd one just after another statement.
    let mut defined = vec![0; unrolled.kernel.frame.vars.len()];
    let (mut loads, mut placed) = (Vec::new(), Vec::new());
    for (number, mut stmt) in (1..).zip(body) {
        let mut place = 2 * number;
        if let Stmt::Assign(_, Expr::Load { addr, space: space @ Space::ReadOnly, .. }) = &mut stmt
        {
            loads.push(place);
            place = loads[loads.len().saturating_sub(ahead + 1)] - 1;
            addr.walk(&mut |node| {
                if let Expr::Var(var, _) = node {
                    place = place.max(defined[var.index()] | 1);
                }
            });
            // The assembler would sink a read-only load to its use again.
            *space = Space::Global;
        }
        walk(std::slice::from_ref(&stmt), &mut |inner| {
            inner.assigned().iter().for_each(|var| defined[var.index()] = place)
        });
        placed.push((place, stmt));
    }
    placed.sort_by_key(|entry| entry.0);
    unrolled.kernel.body = placed.into_iter().map(|entry| entry.1).collect();
    super::vectors::join(&mut unrolled);
    unrolled
}
