//! Writes a short loop over listed places out, so that each place is a point source or a probe.
//!
//! Before: `for n in 0..2 { atomic u[places[n]] += w[n] }`, where `places` is a table
//! After:  `u[517] += w[0]; u[90] += w[1]`
//!
//! The iterations follow each other as in the serial program, so an atomic sum can be a plain one.

use std::collections::HashMap;

use halocline_ir::{AtomicOp, Expr, Kernel, Stmt, Ty, walk_mut};

use crate::fuse::Launch;
use crate::specialise::{MAX_LISTED, Specialised, copy_into, inputs, specialise};

/// Each place is a stage, and a pass with more of them takes too long to plan and to build.
const MAX_PLACES: i64 = 2 * MAX_LISTED;

/// Its count, if it has one short loop, and that jumps from place to place.
fn places(source: &Specialised) -> Option<i64> {
    let (&[count], kernel) = (&source.extents[..], &source.kernel) else { return None };
    let jumps = source.accesses.iter().any(|it| {
        let is_dense = it.strides[0].unsigned_abs() == it.ty.bytes().into();
        it.atomic || it.within[0] != (0..count) || it.strides[0] != 0 && !is_dense
    });
    let is_plain = kernel.reductions.is_empty() && kernel.frame.locals.is_empty();
    (count <= MAX_LISTED && jumps && is_plain && !source.is_ragged(0)).then_some(count)
}

pub fn has_few_places(launches: &[Launch]) -> bool {
    launches.iter().filter_map(|it| places(it.specialised)).sum::<i64>() <= MAX_PLACES
}

/// `None` if it has no such loop.
pub fn place_by_place(source: &Specialised) -> Option<Specialised> {
    let (count, kernel) = (places(source)?, &source.kernel);
    let mut listed = Kernel { axes: Vec::new(), body: Vec::new(), ..kernel.clone() };
    for place in 0..count {
        let mut names: HashMap<_, _> = inputs(kernel).map(|var| (var, var)).collect();
        let index = listed.frame.new_var("", Ty::I64);
        names.insert(kernel.axes[0].index, index);
        listed.body.push(Stmt::Assign(index, Expr::i64(place)));
        listed.body.extend(copy_into(&mut listed.frame, kernel, names).0);
    }
    let Kernel { frame, body, .. } = &mut listed;
    walk_mut(body, &mut |stmt| {
        let Stmt::Atomic { op: AtomicOp::Add, addr, value, old, at } = stmt.clone() else { return };
        let old = old.unwrap_or_else(|| frame.new_var("", value.ty()));
        let load = Stmt::Assign(old, Expr::load(value.ty(), addr.clone(), at.clone()));
        *stmt = Stmt::when(
            Expr::bool(true),
            vec![load, Stmt::store(addr, frame.read(old) + value, at)],
        );
    });
    Some(specialise(&listed, &source.args()).0)
}
