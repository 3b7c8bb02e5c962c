//! Kernels that find out which cells a launch will touch, where its subscripts do not tell.
//!
//! Launch:    `for row { for at in starts[row]..starts[row + 1] { sum += values[at] * x[columns[at]] } … }`
//! Inspector: `for row { for at in starts[row]..starts[row + 1] { marks[columns[at]] = 1 } }`
//!
//! An inspector is the slice of the kernel that computes the addresses into one buffer. It stores
//! nothing else, so there is none if that slice reads what the kernel writes.

use std::collections::HashSet;

use halocline_ir::{CmpOp, Expr, Kernel, Span, Stmt, Ty, VarId, walk, walk_exprs, walk_mut};

use crate::access::{Access, Spread};
use crate::gpu::takes_block;
use crate::specialise::{Arg, Specialised, drop_dead_code, specialise};

/// Subscripts that stay within this many bytes are not worth an inspection.
const NEAR: i128 = 32 << 10;

/// The reads of one buffer, or the writes, whose subscripts are not a function of loop indices alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Indirect {
    pub buffer: usize,
    pub writes: bool,
}

impl Indirect {
    pub fn stands_for(self, access: &Access) -> bool {
        access.buffer == Some(self.buffer)
            && access.writes == self.writes
            && !access.spread.is_empty()
    }
}

pub struct Inspector {
    /// It takes the launch's words of the numbers in `words`, and then the address of the marks.
    pub specialised: Specialised,
    pub words: Vec<usize>,
    /// The buffers that it reads.
    pub loads: Vec<usize>,
}

/// The address that a statement of a specialised kernel uses, and whether it writes there.
fn address(stmt: &Stmt) -> Option<(&Expr, bool)> {
    match stmt {
        Stmt::Assign(_, Expr::Load { addr, .. }) => Some((addr, false)),
        Stmt::Store { addr, .. } | Stmt::Atomic { addr, .. } => Some((addr, true)),
        _ => None,
    }
}

impl Specialised {
    /// The buffer that an address lies in. A private array has none.
    fn buffer_of(&self, addr: &Expr) -> Option<usize> {
        Some(self.pointers.get(self.origin(addr)?.0.index())?.as_ref()?.0)
    }

    /// Each with the most bytes over which one iteration's subscripts may range.
    pub fn indirects(&self) -> Vec<(Indirect, i128)> {
        let (mut counted, mut found) = (HashSet::new(), Vec::<(Indirect, i128)>::new());
        walk(&self.kernel.body, &mut |stmt| {
            if let Stmt::For(inner) = stmt {
                counted.extend(inner.count.as_const().map(|_| inner.index));
            }
            let Some((addr, writes)) = address(stmt) else { return };
            let Some(((_, form), buffer)) = self.origin(addr).zip(self.buffer_of(addr)) else {
                return;
            };
            let is_known = |var: &VarId| {
                self.facts.axis_of(*var).is_some()
                    || counted.contains(var)
                    || self.facts.pieces.contains_key(var)
            };
            let unknown = form.terms.iter().filter(|term| !is_known(&term.0));
            let reaches = unknown
                .map(|&(var, stride)| Spread { stride, bounds: self.facts.bounds[&var] }.reach());
            let (own, range) =
                (Indirect { buffer, writes }, reaches.map(|(low, high)| high - low).sum());
            match found.iter_mut().find(|known| known.0 == own) {
                Some(known) => known.1 = known.1.max(range),
                None => found.push((own, range)),
            }
        });
        found.retain(|found| found.1 > NEAR);
        found
    }

    /// It sets the `n`th mark to 1 if a cell starts in the `n`th `grain` of the buffer's `bytes`. It
    /// stands for all accesses that have a spread.
    pub fn inspector(&self, indirect: Indirect, bytes: u64, grain: u64) -> Option<Inspector> {
        if takes_block(&self.kernel) || self.accesses.iter().any(|access| access.buffer.is_none()) {
            return None;
        }
        let slice = |keeps_private| {
            let mut kernel = Kernel { reductions: Vec::new(), ..self.kernel.clone() };
            let marks = kernel.frame.new_var("", Ty::Ptr);
            let marking = Marking { source: self, indirect, marks, bytes, grain, keeps_private };
            walk_mut(&mut kernel.body, &mut |stmt| {
                stmt.bodies_mut().into_iter().for_each(|inner| marking.rewrite(inner))
            });
            marking.rewrite(&mut kernel.body);
            drop_dead_code(&mut kernel);
            let mut loads = Vec::new();
            walk_exprs(&kernel.body, &mut |expr| {
                if let Expr::Load { addr, .. } = expr {
                    loads.push(self.buffer_of(addr));
                }
            });
            (kernel, marks, loads)
        };
        let (mut kernel, marks, loads) = Some(slice(false))
            .filter(|slice| !slice.2.contains(&None))
            .unwrap_or_else(|| slice(true));
        let mut loads = Vec::from_iter(loads.into_iter().flatten());
        loads.sort();
        loads.dedup();
        let mut written = self.accesses.iter().filter(|it| it.writes).filter_map(|it| it.buffer);
        if written.any(|buffer| loads.contains(&buffer)) {
            return None;
        }

        let mut read = HashSet::new();
        let mut note = |expr: &Expr| {
            if let Expr::Var(var, _) = expr {
                read.insert(*var);
            }
        };
        walk_exprs(&kernel.body, &mut note);
        let sizes = kernel.frame.locals.iter().map(|local| &local.bytes);
        sizes.chain(kernel.axes.iter().map(|axis| &axis.count)).for_each(|it| it.walk(&mut note));
        let words = Vec::from_iter(
            (0..kernel.params.len()).filter(|&it| read.contains(&kernel.params[it])),
        );
        kernel.params = words.iter().map(|&word| kernel.params[word]).chain([marks]).collect();
        kernel.name = format!("inspect_{}", kernel.name);
        let (args, own) =
            (self.args(), Arg::Pointer { buffer: self.pointers.len(), offset: 0, table: None });
        let args = Vec::from_iter(words.iter().map(|&word| args[word]).chain([own]));
        Some(Inspector { specialised: specialise(&kernel, &args).0, words, loads })
    }
}

struct Marking<'a> {
    source: &'a Specialised,
    indirect: Indirect,
    marks: VarId,
    bytes: u64,
    grain: u64,
    /// Whether stores to private arrays stay.
    keeps_private: bool,
}

impl Marking<'_> {
    fn rewrite(&self, body: &mut Vec<Stmt>) {
        for stmt in std::mem::take(body) {
            let Some((addr, writes)) = address(&stmt) else {
                body.push(stmt);
                continue;
            };
            let buffer = self.source.buffer_of(addr);
            if buffer == Some(self.indirect.buffer) && writes == self.indirect.writes {
                body.extend(self.mark(addr));
            }
            match stmt {
                _ if !writes || (buffer.is_none() && self.keeps_private) => body.push(stmt),
                Stmt::Atomic { addr, value, old: Some(old), at, .. } => {
                    body.push(Stmt::Assign(old, Expr::load(value.ty(), addr, at)))
                }
                _ => {}
            }
        }
    }

    fn mark(&self, addr: &Expr) -> Option<Stmt> {
        let (param, form) = self.source.origin(addr)?;
        form.terms.iter().find(|term| self.source.facts.axis_of(term.0).is_none())?;
        let start =
            Expr::Var(param, Ty::Ptr).cast(Ty::I64) - self.source.pointers[param.index()]?.1;
        let byte = (addr.clone().cast(Ty::I64) - start).cast(Ty::U64);
        let place = (byte.clone() / Expr::int(Ty::U64, self.grain as i64)).cast(Ty::I64);
        let store = Stmt::store(
            Expr::Var(self.marks, Ty::Ptr).offset(place),
            Expr::int(Ty::U8, 1),
            Span::default(),
        );
        Some(Stmt::when(
            byte.compare(CmpOp::Lt, Expr::int(Ty::U64, self.bytes as i64)),
            vec![store],
        ))
    }
}
