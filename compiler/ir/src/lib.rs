//! The typed IR where every language meets.
//!
//! A front end turns each directive of a file into a [`Construct`]: a small program that the
//! runtime carries out when the host code reaches it. The passes then replace each [`Region`]
//! in it by scalar control flow around launches of [`Kernel`]s.
//!
//! # Meaning
//! - Variables are mutable scalars without an address. Whatever needs an address is a [`Local`].
//! - An [`Expr`] has no effects, but may read memory. Only the chosen arm of a select is evaluated.
//! - Both operands of an operation have one type; every conversion is written out.
//! - Integers wrap. Floating operations round to nearest, one at a time, and are never reordered.
//! - In a construct a pointer is a host address. A launch turns each pointer that it passes into
//!   the address of the device's copy, so that in a kernel every pointer is a device address.
//! - Scalars live on the host: a launch takes them by value, and gives them back as reductions.

mod atomics;
mod bounds;
pub mod diagnostic;
mod eval;
mod expr;
mod format;
mod grid;
mod jumps;
mod markers;
mod parse;
mod print;
mod program;
mod stmt;
mod validate;
mod value;

pub use atomics::indivisible;
pub use bounds::{Bounds, binary_bounds};
pub use diagnostic::{Diagnostic, Severity, Sources, Span};
pub use expr::{BinOp, CmpOp, Expr, Space, ThreadIndex, UnOp};
pub use format::format_pieces;
pub use grid::{Builtin, MOST_THREADS};
pub use jumps::{always_exits, block, free_exits, with_labels};
pub use markers::Marker;
pub use program::{
    Axis, Cell, Construct, Frame, Independence, Kernel, KernelId, Label, Listing, Local, LocalId,
    Program, ReduceOp, Reduction, Routine, Unit, Var, VarId,
};
pub use stmt::{
    AtomicOp, Counter, DataAction, Dim, Direction, FORMULA, For, HostOp, LOG_WORDS, LoopInfo,
    PrintSite, Privates, Region, RegionKind, ScalarDeed, Schedule, Section, ShuffleMode, Simt,
    Stmt, rename_vars, var_counts, walk, walk_exprs, walk_mut,
};
pub use validate::{validate, validate_kernel, validate_listing};
pub use value::{Ty, Value};
