//! Several iterations of a kernel as one body.
//!
//! The copies are interleaved statement by statement, which independent iterations allow. So all
//! their loads are in flight together, and specialising once more shares the cells that
//! neighbouring rows both read.

use std::collections::HashMap;

use halocline_ir::{Expr, Frame, Kernel, Label, Reduction, Stmt, VarId, rename_vars, walk_mut};

use super::{Specialised, specialise};

/// Each iteration runs those at `index`, `index + spacing`, … along `axis`, `rows` in all. It lists
/// the reductions once for each.
pub fn widen(single: &Specialised, axis: usize, rows: i64, spacing: i64) -> Specialised {
    let source = &single.kernel;
    let mut wide = Kernel { reductions: Vec::new(), body: Vec::new(), ..source.clone() };
    wide.axes[axis].count = Expr::i64(single.extents[axis] - (rows - 1) * spacing);
    let index = source.axes[axis].index;
    let copies: Vec<Vec<Stmt>> = (0..rows)
        .map(|row| {
            let mut shared: HashMap<_, _> = inputs(source).map(|var| (var, var)).collect();
            let own_index = wide.frame.new_var("", halocline_ir::Ty::I64);
            wide.body.push(Stmt::Assign(own_index, wide.frame.read(index) + row * spacing));
            shared.insert(index, own_index);
            let (body, reductions) = copy_into(&mut wide.frame, source, shared);
            wide.reductions.extend(reductions);
            body
        })
        .collect();
    for at in 0..source.body.len() {
        wide.body.extend(copies.iter().map(|copy| copy[at].clone()));
    }

    specialise(&wide, &single.args()).0
}

pub fn inputs(kernel: &Kernel) -> impl Iterator<Item = VarId> {
    kernel.params.iter().copied().chain(kernel.axes.iter().map(|axis| axis.index))
}

/// The body and reductions of `kernel`, with new names from `frame` for all but `names`.
pub fn copy_into(
    frame: &mut Frame,
    kernel: &Kernel,
    mut names: HashMap<VarId, VarId>,
) -> (Vec<Stmt>, Vec<Reduction>) {
    let first_label = frame.labels;
    frame.labels += kernel.frame.labels;
    let mut rename = |var: &mut VarId| {
        *var = *names.entry(*var).or_insert_with(|| frame.new_var("", kernel.frame.ty(*var)));
    };
    let (mut body, mut reductions) = (kernel.body.clone(), kernel.reductions.clone());
    rename_vars(&mut body, &mut rename);
    walk_mut(&mut body, &mut |stmt| {
        if let Stmt::Block { label, .. } | Stmt::Exit(label) = stmt {
            *label = Label(first_label + label.0);
        }
    });

    reductions.iter_mut().for_each(|reduction| rename(&mut reduction.var));
    (body, reductions)
}
