//! Several launches as one kernel of the IR, which is then specialised like any other.
//!
//! Before:  `for i { r[i] -= a * q[i] }`, then `for i { sum += r[i] * r[i] }`
//! Merged:  `for i { r[i] -= a * q[i]; sum += r[i] * r[i] }`, in which `r[i]` is read once
//! Chained: one block of a GPU runs the first loop, waits for all its threads, and runs the second
//!
//! Both work in place, and take any body. Merging needs equal bounds, and that no iteration uses
//! another's cells. Chaining needs neither, and suits launches that are shorter than a launch's cost.

use std::collections::{HashMap, HashSet};

use halocline_ir::{
    Axis, Expr, For, Frame, Kernel, LocalId, LoopInfo, Schedule, Stmt, Ty, VarId, walk, walk_exprs,
    walk_mut,
};

use super::{Subject, UNTOUCHED};
use crate::access::conflicts;
use crate::fuse::MAX_PARAMS;
use crate::gpu::takes_block;
use crate::specialise::{Arg, Specialised, copy_into, specialise};

pub const CHAIN_THREADS: u32 = 1024;
/// A larger kernel takes too long to build.
const MAX_STATEMENTS: usize = 3000;

/// Its parameters are the address of each of the group's buffers, and then the scalars.
pub struct Joined {
    pub specialised: Specialised,
    /// For each scalar, a launch and one of that launch's words.
    pub params: Vec<(usize, usize)>,
}

/// `None` if the launches cannot run iteration by iteration.
pub fn merged(subject: &Subject) -> Option<Joined> {
    let first = subject.kernels().next()?;
    let suits = |kernel: &Specialised| {
        // Ranks inspect the subscripts of a launch and follow its cursor, but not those of a group.
        let is_inspected =
            subject.ranks > 1 && (!kernel.indirects().is_empty() || kernel.has_cursor());
        let is_atomic = kernel.accesses.iter().any(|access| access.atomic);
        kernel.extents == first.extents && !is_atomic && !is_inspected
    };
    if !subject.kernels().all(suits) || !can_be_joined(subject) {
        return None;
    }
    let mut builder = Builder::new(subject, "merged");
    for axis in &first.kernel.axes {
        let index = builder.kernel.frame.new_var("", Ty::I64);
        builder.kernel.axes.push(Axis { index, ..axis.clone() });
    }
    let indices = Vec::from_iter(builder.kernel.axes.iter().map(|axis| axis.index));
    for launch in 0..subject.nodes.len() {
        let body = builder.adopt(launch, &indices);
        builder.kernel.body.extend(body);
    }
    let mut joined = builder.finish();
    let Specialised { accesses, extents, .. } = &joined.specialised;
    if conflicts(accesses, extents.len()).iter().any(Option::is_some) {
        return None;
    }
    joined.specialised = without_scratch(joined.specialised, &subject.unstored);
    Some(joined)
}

/// Drops the stores to those of the `unstored` buffers whose every load has been forwarded.
fn without_scratch(merged: Specialised, unstored: &[usize]) -> Specialised {
    let is_read = |buffer| merged.accesses.iter().any(|it| it.buffer == Some(buffer) && !it.writes);
    let scratch = Vec::from_iter(unstored.iter().copied().filter(|&buffer| !is_read(buffer)));
    if scratch.is_empty() {
        return merged;
    }
    let is_kept = |stmt: &Stmt| {
        let Stmt::Store { addr, .. } = stmt else { return true };
        merged.origin(addr).is_none_or(|(param, _)| !scratch.contains(&param.index()))
    };
    let mut kernel = merged.kernel.clone();
    kernel.body.retain(is_kept);
    walk_mut(&mut kernel.body, &mut |stmt| {
        stmt.bodies_mut().into_iter().for_each(|inner| inner.retain(is_kept))
    });
    specialise(&kernel, &merged.args()).0
}

pub fn can_be_chained(subject: &Subject) -> bool {
    subject.kernels().all(|it| it.kernel.reductions.is_empty()) && can_be_joined(subject)
}

pub fn chained(subject: &Subject) -> Joined {
    let mut builder = Builder::new(subject, "chained");
    for (launch, source) in subject.kernels().enumerate() {
        let frame = &mut builder.kernel.frame;
        let index = frame.new_var("", Ty::I64);
        let indices = Vec::from_iter(source.extents.iter().map(|_| frame.new_var("", Ty::I64)));
        let (mut body, mut pitch) = (Vec::new(), 1);
        for axis in crate::loop_order(source, &vec![true; indices.len()]).into_iter().rev() {
            let along = frame.read(index).cast(Ty::U32) / pitch % source.extents[axis];
            body.push(Stmt::Assign(indices[axis], along.cast(Ty::I64)));
            pitch *= source.extents[axis];
        }
        body.extend(builder.adopt(launch, &indices));
        let info = LoopInfo { schedule: Schedule::Threads, ..LoopInfo::default() };
        let counted = For { index, count: Expr::i64(pitch), body, info };
        builder.kernel.body.push(Stmt::For(counted.into()));
    }
    builder.finish()
}

fn can_be_joined(subject: &Subject) -> bool {
    let (mut statements, mut params) = (0, 0);
    for (source, node) in subject.kernels().zip(&subject.nodes) {
        let (kernel, used) = (&source.kernel, used_params(&source.kernel));
        // A pointer that is only compared has no buffer in the group.
        let is_stray =
            |&word: &usize| source.pointers[word].is_some_and(|it| node.buffers[it.0] == UNTOUCHED);
        let is_plain = !takes_block(kernel)
            && !used.iter().any(is_stray)
            && (0..source.extents.len()).all(|axis| !source.is_ragged(axis))
            && kernel.frame.locals.iter().all(|it| !it.is_shared && it.bytes.as_const().is_some());
        if !is_plain {
            return false;
        }
        walk(&kernel.body, &mut |_| statements += 1);
        params += used.len();
    }
    statements <= MAX_STATEMENTS && params <= MAX_PARAMS
}

/// The numbers of the parameters that the body reads.
fn used_params(kernel: &Kernel) -> Vec<usize> {
    let mut read = HashSet::new();
    walk_exprs(&kernel.body, &mut |expr| {
        if let Expr::Var(var, _) = expr {
            read.insert(*var);
        }
    });
    (0..kernel.params.len()).filter(|&word| read.contains(&kernel.params[word])).collect()
}

struct Builder<'a> {
    subject: &'a Subject,
    kernel: Kernel,
    params: Vec<(usize, usize)>,
}

impl<'a> Builder<'a> {
    fn new(subject: &'a Subject, kind: &str) -> Builder<'a> {
        let main = &subject.kernels().nth(subject.largest()).expect("a group has launches").kernel;
        let mut frame = Frame::default();
        let kernel = Kernel {
            name: format!("{kind}_{}", main.name),
            at: main.at.clone(),
            params: subject.sizes.iter().map(|_| frame.new_var("", Ty::Ptr)).collect(),
            frame,
            axes: Vec::new(),
            reductions: Vec::new(),
            body: Vec::new(),
        };
        Builder { subject, kernel, params: Vec::new() }
    }

    /// The body of one launch, for the iteration that `indices` hold.
    fn adopt(&mut self, launch: usize, indices: &[VarId]) -> Vec<Stmt> {
        let source = self.subject.kernels().nth(launch).expect("it is one of the group's");
        let Kernel { frame, params, reductions, .. } = &mut self.kernel;
        let own_indices = source.kernel.axes.iter().map(|axis| axis.index);
        let mut names: HashMap<VarId, VarId> = own_indices.zip(indices.iter().copied()).collect();
        let mut body = Vec::new();
        for word in used_params(&source.kernel) {
            let param = source.kernel.params[word];
            let name = frame.new_var("", source.kernel.frame.ty(param));
            names.insert(param, name);
            if let Some((buffer, offset)) = source.pointers[word] {
                let start = frame.read(params[self.subject.nodes[launch].buffers[buffer]]);
                body.push(Stmt::Assign(name, start.offset(Expr::i64(offset))));
            } else {
                params.push(name);
                self.params.push((launch, word));
            }
        }
        let (mut copy, own_reductions) = copy_into(frame, &source.kernel, names);
        let first_local = frame.locals.len() as u32;
        frame.locals.extend(source.kernel.frame.locals.iter().cloned());
        let mut renumber = |node: &mut Expr| {
            if let Expr::Local(local) = node {
                *local = LocalId(first_local + local.0);
            }
        };
        walk_mut(&mut copy, &mut |stmt| {
            stmt.exprs_mut().into_iter().for_each(|expr| expr.rewrite(&mut renumber))
        });
        reductions.extend(own_reductions);
        [body, copy].concat()
    }

    fn finish(self) -> Joined {
        let specialised = specialise_joined(&self.kernel, self.subject.sizes.len());
        Joined { specialised, params: self.params }
    }
}

/// For a kernel that takes the addresses of so many buffers, and then scalars.
pub fn specialise_joined(kernel: &Kernel, buffers: usize) -> Specialised {
    let pointer = |buffer| Arg::Pointer { buffer, offset: 0, table: None };
    let mut args = Vec::from_iter((0..buffers).map(pointer));
    args.resize(kernel.params.len(), Arg::Free);
    specialise(kernel, &args).0
}
