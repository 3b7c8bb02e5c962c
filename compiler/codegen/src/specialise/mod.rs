//! Fills a kernel in with the numbers of one launch.
//!
//! Before: `for q in 0..Q { f[q] = from[(q*ny + y - cy[q])*nx + x] }`
//! After:  nine loads at constant offsets from one address, and no private array.
//!
//! The kernel is run symbolically. That yields the specialised code and, as a by-product, every
//! access as a function of the iteration: what the runtime splits and fuses by.

mod affine;
mod control;
mod counters;
mod cropped;
mod facts;
mod memo;
mod memory;
mod roles;
mod scopes;
mod symbolic;
mod tidy;
mod weight;
mod widen;

use std::collections::{BTreeSet, HashSet};

use halocline_ir::{Bounds, Expr, Kernel, Stmt, Ty, Value, VarId, walk};

pub use affine::{Affine, IndexBox, around, coalesce, contains, hull, intersect, shifted, volume};
use control::Unrolling;
pub use facts::Facts;
pub(crate) use memory::MAX_LISTED;
pub use roles::{Role, roles};
pub(crate) use tidy::drop_dead_code;
pub(crate) use widen::{copy_into, inputs, widen};

use crate::access::Access;

/// What a launch says of one parameter.
#[derive(Clone, Copy, Debug)]
pub enum Arg<'a> {
    /// The code may depend on this value.
    Fixed(Value),
    /// The value is passed when the code runs.
    Free,
    /// The same, for an integer that lies between these two, or is one of them.
    Within(Bounds),
    /// Pointers into one buffer have the same `buffer`. `table` is the whole buffer, if its
    /// contents are known.
    Pointer { buffer: usize, offset: i64, table: Option<&'a [u8]> },
}

/// A cell of a table that became one more parameter, so that the code serves whatever it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableCell {
    pub buffer: usize,
    pub offset: usize,
    pub ty: Ty,
}

impl TableCell {
    pub fn read(&self, table: &[u8]) -> Option<Value> {
        let bytes = table.get(self.offset..self.offset.checked_add(self.ty.bytes() as usize)?)?;
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        Some(Value::from_bits(self.ty, u64::from_le_bytes(word)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Specialised {
    /// Takes the original's parameters, and then one for each table cell.
    pub kernel: Kernel,
    /// The greatest count of each axis.
    pub extents: Vec<i64>,
    pub accesses: Vec<Access>,
    /// Reads whose values this launch has no use for. Only the generic code still makes them.
    pub idle_reads: Vec<Access>,
    /// The buffer and offset of each parameter that points into one.
    pub pointers: Vec<Option<(usize, i64)>>,
    pub facts: Facts,
    memo: memo::Memo,
}

impl Specialised {
    pub fn domain(&self) -> IndexBox {
        self.extents.iter().map(|&extent| 0..extent).collect()
    }

    /// The iterations of one launch, whose parameters are these, if some that count are not fixed.
    pub fn domain_of(&self, words: &[u64]) -> IndexBox {
        let Kernel { params, frame, axes, .. } = &self.kernel;
        let param = |var: VarId| {
            let word = words.get(params.iter().position(|&it| it == var)?)?;
            Some(Value::from_bits(frame.ty(var), *word))
        };
        let counts = axes.iter().map(|axis| axis.count.eval_with(param).map(Value::as_i64));
        counts.zip(&self.extents).map(|(count, &most)| 0..count.unwrap_or(most).max(0)).collect()
    }

    pub fn cells(&self) -> u64 {
        self.extents.iter().fold(1, |cells, &extent| cells.saturating_mul(extent.max(0) as u64))
    }

    /// Whether it writes nothing, and ends without a fault whatever its arrays hold.
    pub fn is_harmless(&self) -> bool {
        let mut is_harmless = self.accesses.iter().all(|it| it.certain && !it.writes);
        walk(&self.kernel.body, &mut |stmt| {
            is_harmless &= match stmt {
                Stmt::Assign(_, value) => matches!(value, Expr::Load { .. }) || !value.may_trap(),
                _ => matches!(stmt, Stmt::If { .. }),
            };
        });
        is_harmless && self.kernel.frame.locals.is_empty()
    }

    /// Whether every byte that it writes becomes zero.
    pub fn only_clears(&self) -> bool {
        let mut only_clears = true;
        walk(&self.kernel.body, &mut |stmt| {
            only_clears &= match stmt {
                Stmt::Store { value, .. } => value.as_const().is_some_and(|it| it.bits() == 0),
                _ => matches!(stmt, Stmt::Assign(..) | Stmt::If { .. } | Stmt::For(_)),
            };
        });
        only_clears
    }

    /// Whether the count of an axis depends on the outer ones, or on the launch.
    pub fn is_ragged(&self, axis: usize) -> bool {
        self.kernel.axes[axis].count.as_const().is_none()
    }

    /// The parameter that an address is counted from, and the bytes.
    pub(crate) fn origin(&self, addr: &Expr) -> Option<(VarId, Affine)> {
        match addr {
            Expr::Offset(base, bytes) => self
                .origin(base)
                .zip(bytes.as_const())
                .map(|((param, form), bytes)| (param, form.shifted(bytes.as_i64()))),
            Expr::Var(var, _) => match self.facts.addresses.get(var) {
                Some((Expr::Var(param, _), form)) => Some((*param, form.clone())),
                Some(_) => None,
                None => Some((*var, Affine::default())),
            },
            _ => None,
        }
    }

    /// The arguments that specialise a kernel with the same parameters for the same buffers.
    pub(crate) fn args(&self) -> Vec<Arg<'static>> {
        let arg = |(pointer, param): (&Option<(usize, i64)>, &VarId)| match *pointer {
            Some((buffer, offset)) => Arg::Pointer { buffer, offset, table: None },
            None => self.facts.bounds.get(param).map_or(Arg::Free, |&bounds| Arg::Within(bounds)),
        };
        self.pointers.iter().zip(&self.kernel.params).map(arg).collect()
    }
}

/// Every rewrite of a kernel ends by specialising it anew, so a debug build validates it here.
#[track_caller]
pub fn specialise(kernel: &Kernel, args: &[Arg]) -> (Specialised, Vec<TableCell>) {
    debug_validate(kernel, std::panic::Location::caller().file());
    unrolling(kernel, args, Unrolling::SHORT)
}

/// The same kernel with no loop that is as short as a column of a grid.
pub(crate) fn with_columns_unrolled(source: &Specialised) -> Specialised {
    unrolling(&source.kernel, &source.args(), Unrolling::COLUMNS).0
}

/// False if a loop is plainly too long for [`with_columns_unrolled`], which takes long to find that out.
pub(crate) fn columns_may_unroll(source: &Specialised) -> bool {
    source.kernel.body.iter().all(|stmt| match stmt {
        Stmt::For(counted) => (counted.count.as_const())
            .is_none_or(|trips| Unrolling::COLUMNS.allows(trips.as_i64(), &counted.body, 1)),
        _ => true,
    })
}

fn unrolling(kernel: &Kernel, args: &[Arg], limits: Unrolling) -> (Specialised, Vec<TableCell>) {
    let mut args = args.to_vec();
    // The first run finds out which buffers are written. Those are no tables.
    let (mut first, mut cells, written) = loop {
        let (first, cells) = symbolic::run(kernel, &args, None, limits, &[]);
        let written = written_buffers(&first);
        let mut assumed_too_much = false;
        for arg in &mut args {
            if let Arg::Pointer { buffer, table: table @ Some(_), .. } = arg
                && written.contains(buffer)
            {
                *table = None;
                assumed_too_much = true;
            }
        }
        if !assumed_too_much {
            break (first, cells, written);
        }
    };
    debug_validate(&first.kernel, "the first symbolic run");
    tidy::promote_locals(&mut first.kernel);
    // A private array that has become variables may have held the subscripts of another.
    let mut kernel = first.kernel;
    loop {
        debug_validate(&kernel, "promote_locals");
        args.resize(kernel.params.len(), Arg::Free);
        let (mut next, more_cells) = symbolic::run(&kernel, &args, Some(&written), limits, &[]);
        cells.extend(more_cells);
        debug_validate(&next.kernel, "a later symbolic run");
        if !tidy::promote_locals(&mut next.kernel) {
            next.idle_reads = dropped_reads(first.accesses, &next.accesses);
            return (next, cells);
        }
        kernel = next.kernel;
    }
}

/// A later run may know more of a subscript, so those that come from data are matched by their line.
fn dropped_reads(mut earlier: Vec<Access>, later: &[Access]) -> Vec<Access> {
    let cells: HashSet<_> = later.iter().map(|it| (it.buffer, it.offset, &it.strides)).collect();
    let places: HashSet<_> = later.iter().map(|it| (it.buffer, &it.at)).collect();
    earlier.retain(|it| {
        let is_kept = cells.contains(&(it.buffer, it.offset, &it.strides))
            || !it.spread.is_empty() && places.contains(&(it.buffer, &it.at));
        !it.writes && !is_kept
    });
    earlier
}

fn debug_validate(kernel: &Kernel, maker: &str) {
    if cfg!(debug_assertions)
        && let Err(why) = halocline_ir::validate_kernel(kernel)
    {
        panic!("{maker} made bad IR: {why}\n{kernel}");
    }
}

fn written_buffers(specialised: &Specialised) -> BTreeSet<usize> {
    let writes = || specialised.accesses.iter().filter(|access| access.writes);
    if writes().any(|access| access.buffer.is_none()) {
        return specialised.pointers.iter().flatten().map(|pointer| pointer.0).collect();
    }
    writes().filter_map(|access| access.buffer).collect()
}
