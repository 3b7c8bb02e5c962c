//! Turns round the loops that run down through their arrays.

use halocline_ir::{Expr, Stmt, Ty};

use crate::specialise::{Specialised, specialise};

/// `None` if none does.
pub fn forwards(source: &Specialised) -> Option<Specialised> {
    let leading = source.accesses.iter().min_by_key(|access| !access.writes)?;
    let mut kernel = source.kernel.clone();
    for (axis, &stride) in kernel.axes.iter_mut().zip(&leading.strides) {
        let count = axis.count.as_const()?.as_i64();
        if stride < 0 {
            let index = kernel.frame.new_var("", Ty::I64);
            let turned = Expr::i64(count - 1) - kernel.frame.read(index);
            kernel.body.insert(0, Stmt::Assign(std::mem::replace(&mut axis.index, index), turned));
        }
    }
    (kernel.body.len() > source.kernel.body.len()).then(|| specialise(&kernel, &source.args()).0)
}
