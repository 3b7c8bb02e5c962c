//! Statements.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Expr, KernelId, Label, LocalId, ReduceOp, Reduction, Space, Span, Ty, VarId};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stmt {
    Assign(VarId, Expr),
    Store {
        addr: Expr,
        value: Expr,
        space: Space,
        at: Span,
    },
    /// An indivisible update of a 4- or 8-byte cell. `old` receives what it held.
    Atomic {
        op: AtomicOp,
        addr: Expr,
        value: Expr,
        old: Option<VarId>,
        at: Span,
    },
    If {
        cond: Expr,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    For(Box<For>),
    /// Repeats until an `Exit` leaves it.
    Loop {
        body: Vec<Stmt>,
        at: Span,
    },
    Block {
        label: Label,
        body: Vec<Stmt>,
    },
    /// Goes on after the enclosing `Block` with this label.
    Exit(Label),
    /// A call of the [`Routine`](crate::Routine) with this symbol. Linking inlines them all.
    Call {
        symbol: String,
        args: Vec<Expr>,
        result: Option<VarId>,
        at: Span,
    },
    /// Only in a construct, before the passes.
    Region(Box<Region>),
    /// Only in a construct.
    Host(Box<HostOp>),
    /// Only in scheduled code.
    Simt(Simt),
}

/// Runs `body` with the `I64` variable `index` at 0, 1, … `count - 1`. The count is an `I64`
/// that is evaluated once, and may be negative. The body begins by computing the user's own loop
/// variable from `index`, and never assigns `index`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct For {
    pub index: VarId,
    pub count: Expr,
    pub body: Vec<Stmt>,
    pub info: LoopInfo,
}

/// What the source says of a loop.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LoopInfo {
    /// The user's loop variable.
    pub name: String,
    pub at: Span,
    pub schedule: Schedule,
    pub privates: Privates,
    /// A floating maximum or minimum that the loop accumulates is a NaN if any term is.
    #[serde(default)]
    pub keeps_nans: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Schedule {
    /// No directive, `auto`, or a plain `loop` under `kernels`: the compiler decides.
    #[default]
    Auto,
    /// The user promises independent iterations. Every loop under `collapse` or `tile` says so.
    Independent,
    Seq,
    /// The threads of an explicit kernel's block, from one barrier to the next. They may run in
    /// order, or at once within the iteration of the kernel that they belong to.
    Threads,
}

/// The `private`, `firstprivate` and `reduction` clauses of a loop or region.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Privates {
    pub vars: Vec<VarId>,
    /// Arrays that are named private here, or declared in the body.
    pub locals: Vec<LocalId>,
    pub reductions: Vec<Reduction>,
}

/// A compute region. It means what its body means when run in order, by one thread.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Region {
    pub kind: RegionKind,
    pub at: Span,
    pub privates: Privates,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RegionKind {
    Parallel,
    Kernels,
    Serial,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum HostOp {
    /// Makes a section present, or counts one more reference to it.
    Enter {
        section: Section,
        action: DataAction,
        counter: Counter,
    },
    /// Drops a reference, or with `finalize` all dynamic ones. The last frees the device's copy.
    Exit {
        section: Section,
        copy_out: bool,
        counter: Counter,
        finalize: bool,
    },
    Update {
        section: Section,
        to: Direction,
        if_present: bool,
    },
    /// Work finishes in the order issued, so one `Wait` serves every queue.
    Wait,
    /// Unless the `I64` is `acc_async_sync`, lets the program go on while the device works. The
    /// rest of the construct is carried out when it next calls. Only directly in a construct's body.
    Async {
        queue: Expr,
    },
    /// Runs a kernel with the current values of its parameters, and combines the result of each
    /// of its reductions into that variable.
    Launch(KernelId),
    /// Points a variable at device memory that lasts until the construct ends: an array that is
    /// declared in a region and used by several of its kernels.
    Scratch {
        pointer: VarId,
        bytes: Expr,
        at: Span,
    },
    /// Sets the `Bool` variable `result`: false if both pointers lead into one device buffer.
    /// It chooses between kernels that are right only for separate arrays, and their fallback.
    Apart {
        pointers: [Expr; 2],
        result: VarId,
    },
    /// Finds the rows behind a table of pointers, one at `table` and the others `stride` bytes
    /// apart, and lays them out evenly on the device. `results` receive the `Ptr` that stands for
    /// the first, and the `I64` distance to the next, which is a multiple of `unit`. With no
    /// stride there is only the one pointer.
    Rows {
        table: Expr,
        stride: u64,
        unit: u64,
        results: [VarId; 2],
        name: String,
        at: Span,
    },
    /// Reads a member of a struct that the region does not write: the host's value, unless a kernel
    /// has written the device's.
    Fetch {
        address: Expr,
        result: VarId,
    },
    /// Only under `--check`: what other compilers would do with a scalar's copy on the device.
    Watch {
        name: String,
        at: Span,
        address: Expr,
        value: Expr,
        deed: ScalarDeed,
    },
    /// Points a variable at [`LOG_WORDS`] words of device memory, of which the first is zero. It
    /// counts the words that kernels have claimed after it, for records of what they print.
    Log {
        pointer: VarId,
    },
    /// Sets two `Bool` variables: whether the host's thread flushes tiny results to zero, and whether
    /// it takes tiny operands for zero.
    FlushModes {
        flags: [VarId; 2],
    },
    /// Prints the records in a log, in the order of the serial program.
    Print {
        log: Expr,
        sites: Vec<PrintSite>,
    },
    /// Says that the host's pointer `name` now holds `address`, so the stored field there has that name.
    Rename {
        name: String,
        address: Expr,
    },
    /// Combines `value` into a cell, as a kernel's atomic update would. The `Bool` variable `result`
    /// says whether it has: only a launch finds out what lies behind a pointer that nothing maps.
    Combine {
        address: Expr,
        op: ReduceOp,
        value: Expr,
        result: VarId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ScalarDeed {
    CopyIn,
    Create,
    Exit,
    /// An `update`, or a region that has changed it.
    Update,
    /// A region reads it, and would take the device's copy if there is one.
    Use,
}

/// How the symbol of a formula begins: a routine that only computes a number from numbers.
pub const FORMULA: &str = "formula:";

pub const LOG_WORDS: u64 = 1 << 20;

/// A `printf` in a region. Each record of it holds the number of the site, the iteration of each
/// loop around it, and the arguments: `F64` bits, or integers extended to 64 bits.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PrintSite {
    pub format: String,
    pub arguments: usize,
    /// For each loop around it, outermost first, how many sites come before that loop.
    pub loops: Vec<usize>,
    /// A failed assertion, which ends the program.
    pub is_fatal: bool,
    pub at: Span,
}

impl PrintSite {
    /// A front end prints by calling a routine with one of these symbols, followed by the format.
    pub const PRINT: &str = "print:";
    pub const FAIL: &str = "fail:";

    /// The format in such a symbol, and whether the call is fatal.
    pub fn format_of(symbol: &str) -> Option<(&str, bool)> {
        let failure = || Some((symbol.strip_prefix(Self::FAIL)?, true));
        symbol.strip_prefix(Self::PRINT).map(|format| (format, false)).or_else(failure)
    }
}

/// What entering does with a section that is not yet present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataAction {
    /// `copy` and `copyin`.
    CopyIn,
    /// `create` and `copyout` with `zero`.
    Zero,
    /// `create` and `copyout`.
    Create,
    /// `present`: an error.
    Require,
    /// `no_create`: nothing.
    Skip,
    /// Any clause on a scalar: it counts as present, and host and device see one value.
    Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Counter {
    /// A clause on a data or compute construct.
    Structured,
    /// `enter data` and `exit data`.
    Dynamic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Direction {
    Host,
    Device,
}

/// Part of a host array.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Section {
    /// The variable as the user wrote it, without subscripts.
    pub name: String,
    pub at: Span,
    /// The address of element zero.
    pub base: Expr,
    /// `None` for a struct.
    pub element: Option<Ty>,
    pub element_bytes: u64,
    /// Outermost first. A pointer named without a section has none: `present(p)` and `delete(p)`
    /// then mean the mapping that `p` points into.
    pub dims: Vec<Dim>,
    /// For rows behind pointers: each `n` says that the first `n` dimensions lead to a pointer,
    /// from which the next ones count. Only a `T **` and its like have any.
    #[serde(default)]
    pub pointers: Vec<usize>,
    /// No clause names it. It is then no error if only a part of it is present.
    pub implicit: bool,
}

impl Section {
    /// One that stands for the mapping that `base` points into, until it is given dimensions.
    pub fn unbounded(name: String, at: Span, base: Expr) -> Section {
        let (dims, pointers) = (Vec::new(), Vec::new());
        Section { name, at, base, element: None, element_bytes: 1, dims, pointers, implicit: false }
    }
}

/// All three are `I64`: `start` and `length` in elements of this dimension, `stride` in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dim {
    pub start: Expr,
    pub length: Expr,
    pub stride: Expr,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AtomicOp {
    Add,
    /// `Min` to `Xor` take integers only.
    Min,
    Max,
    And,
    Or,
    Xor,
    Exchange,
    /// Stores if the cell holds these bits.
    CompareExchange(Expr),
}

/// What only the threads of a device do. A CPU has nothing but `Prefetch`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Simt {
    /// Reads `value` from another lane. All 32 lanes of the warp must take part.
    Shuffle {
        to: VarId,
        value: Expr,
        mode: ShuffleMode,
        lanes: u32,
    },
    Barrier,
    /// Asks for the line at this address to be brought into the cache. It never faults.
    Prefetch(Expr),
    /// Two or four adjacent cells, aligned to their whole size, which is at most 16 bytes.
    LoadVector {
        to: Vec<VarId>,
        addr: Expr,
        space: Space,
    },
    StoreVector {
        addr: Expr,
        values: Vec<Expr>,
        space: Space,
    },
    /// Some 20 bits of the reciprocal of a double, or of its root's. The result's lower half is 0.
    Estimate {
        to: VarId,
        of: Expr,
        is_of_root: bool,
    },
    /// Starts to copy 4, 8 or 16 aligned bytes from global memory to shared.
    StartCopy {
        to: Expr,
        from: Expr,
        bytes: u32,
    },
    /// Makes a group of the copies that the thread has started since its last group.
    CommitCopies,
    /// Waits for all its groups of copies but so many of the last.
    AwaitCopies(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ShuffleMode {
    /// From the lane that many below.
    Up,
    Down,
    Xor,
    /// From the lane of that number.
    Lane,
}

/// Every walk asks each statement for such lists, so they must not cost an allocation.
type Few<T> = SmallVec<T, 3>;

/// One body for `exprs` and `exprs_mut`, which differ only in how they borrow.
macro_rules! own_exprs {
    ($stmt:expr, $($mut:tt)?) => {
        match $stmt {
            Stmt::Assign(_, value)
            | Stmt::If { cond: value, .. }
            | Stmt::Simt(Simt::Prefetch(value) | Simt::Estimate { of: value, .. }) => Few::from([value]),
            Stmt::Simt(Simt::StartCopy { to, from, .. }) => Few::from([to, from]),
            Stmt::Atomic { op: AtomicOp::CompareExchange(expected), addr, value, .. } => {
                Few::from([addr, expected, value])
            }
            Stmt::Store { addr, value, .. } | Stmt::Atomic { addr, value, .. } => Few::from([addr, value]),
            Stmt::For(counted) => Few::from([&$($mut)? counted.count]),
            Stmt::Call { args, .. } => args.into_iter().collect(),
            Stmt::Host(op) => match &$($mut)? **op {
                HostOp::Enter { section, .. }
                | HostOp::Exit { section, .. }
                | HostOp::Update { section, .. } => {
                    let Section { base, dims, .. } = section;
                    let bounds = dims
                        .into_iter()
                        .flat_map(|Dim { start, length, stride }| [start, length, stride]);
                    std::iter::once(base).chain(bounds).collect()
                }
                HostOp::Scratch { bytes: only, .. } | HostOp::Rows { table: only, .. }
                | HostOp::Fetch { address: only, .. } | HostOp::Async { queue: only }
                | HostOp::Rename { address: only, .. }
                | HostOp::Print { log: only, .. } => Few::from([only]),
                HostOp::Apart { pointers: [a, b], .. }
                | HostOp::Combine { address: a, value: b, .. }
                | HostOp::Watch { address: a, value: b, .. } => Few::from([a, b]),
                HostOp::Wait | HostOp::Launch(_) | HostOp::Log { .. } | HostOp::FlushModes { .. } => Few::new(),
            },
            Stmt::Simt(Simt::Shuffle { value, .. } | Simt::LoadVector { addr: value, .. }) => {
                Few::from([value])
            }
            Stmt::Simt(Simt::StoreVector { addr, values, .. }) => {
                std::iter::once(addr).chain(values).collect()
            }
            Stmt::Loop { .. }
            | Stmt::Block { .. }
            | Stmt::Exit(_)
            | Stmt::Region(_)
            | Stmt::Simt(Simt::Barrier | Simt::CommitCopies | Simt::AwaitCopies(_)) => Few::new(),
        }
    };
}

macro_rules! own_bodies {
    ($stmt:expr, $($mut:tt)?) => {
        match $stmt {
            Stmt::If { then, otherwise, .. } => Few::from([then, otherwise]),
            Stmt::For(counted) => Few::from([&$($mut)? counted.body]),
            Stmt::Loop { body, .. } | Stmt::Block { body, .. } => Few::from([body]),
            Stmt::Region(region) => Few::from([&$($mut)? region.body]),
            _ => Few::new(),
        }
    };
}

impl Stmt {
    pub fn store(addr: Expr, value: Expr, at: Span) -> Stmt {
        Stmt::Store { addr, value, space: Space::Any, at }
    }

    pub fn when(cond: Expr, then: Vec<Stmt>) -> Stmt {
        Stmt::If { cond, then, otherwise: Vec::new() }
    }

    pub fn host(op: HostOp) -> Stmt {
        Stmt::Host(Box::new(op))
    }

    /// The symbol of the routine that it calls. Printing is no routine, nor is a formula.
    pub fn routine(&self) -> Option<&str> {
        match self {
            Stmt::Call { symbol, .. }
                if PrintSite::format_of(symbol).is_none()
                    && crate::Builtin::of(symbol).is_none()
                    && crate::Marker::of(self).is_none()
                    && self.formula().is_none() =>
            {
                Some(symbol)
            }
            _ => None,
        }
    }

    /// The symbol of the formula that it calls.
    pub fn formula(&self) -> Option<&str> {
        let Stmt::Call { symbol, .. } = self else { return None };
        symbol.starts_with(FORMULA).then_some(symbol)
    }

    /// Where the source has it. An assignment or a branch has a place only through what it loads.
    pub fn place(&self) -> Option<&Span> {
        let mut found = match self {
            Stmt::For(counted) => Some(&counted.info.at),
            Stmt::Store { at, .. } | Stmt::Atomic { at, .. } | Stmt::Loop { at, .. } => Some(at),
            _ => None,
        }
        .filter(|at| at.line != 0);
        for expr in self.exprs() {
            expr.walk(&mut |node| match node {
                Expr::Load { at, .. } if at.line != 0 => _ = found.get_or_insert(at),
                _ => {}
            });
        }
        found
    }

    /// The expressions of this statement, without those of the statements inside it.
    pub fn exprs(&self) -> Few<&Expr> {
        own_exprs!(self,)
    }

    pub fn exprs_mut(&mut self) -> Few<&mut Expr> {
        own_exprs!(self, mut)
    }

    pub fn bodies(&self) -> Few<&Vec<Stmt>> {
        own_bodies!(self,)
    }

    pub fn bodies_mut(&mut self) -> Few<&mut Vec<Stmt>> {
        own_bodies!(self, mut)
    }

    /// The variables that this statement itself sets. A launch's are in its kernel.
    pub fn assigned(&self) -> &[VarId] {
        match self {
            Stmt::Assign(var, _)
            | Stmt::Simt(Simt::Shuffle { to: var, .. } | Simt::Estimate { to: var, .. }) => {
                std::slice::from_ref(var)
            }
            Stmt::Atomic { old: var, .. } | Stmt::Call { result: var, .. } => var.as_slice(),
            Stmt::For(counted) => std::slice::from_ref(&counted.index),
            Stmt::Simt(Simt::LoadVector { to, .. }) => to,
            Stmt::Host(op) => match &**op {
                HostOp::Scratch { pointer, .. } | HostOp::Log { pointer } => {
                    std::slice::from_ref(pointer)
                }
                HostOp::Rows { results, .. } | HostOp::FlushModes { flags: results } => results,
                HostOp::Apart { result, .. }
                | HostOp::Fetch { result, .. }
                | HostOp::Combine { result, .. } => std::slice::from_ref(result),
                _ => &[],
            },
            _ => &[],
        }
    }
}

/// Visits every statement at any depth, parents first.
pub fn walk<'a>(body: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in body {
        visit(stmt);
        stmt.bodies().into_iter().for_each(|inner| walk(inner, visit));
    }
}

/// Visits every statement at any depth, the inner ones first.
pub fn walk_mut(body: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in body {
        stmt.bodies_mut().into_iter().for_each(|inner| walk_mut(inner, visit));
        visit(stmt);
    }
}

/// Visits every node of every expression.
pub fn walk_exprs<'a>(body: &'a [Stmt], visit: &mut impl FnMut(&'a Expr)) {
    walk(body, &mut |stmt| stmt.exprs().into_iter().for_each(|expr| expr.walk(visit)));
}

/// Has `rename` see each mention of a variable.
pub fn rename_vars(body: &mut [Stmt], rename: &mut impl FnMut(&mut VarId)) {
    walk_mut(body, &mut |stmt| {
        for expr in stmt.exprs_mut() {
            expr.rewrite(&mut |node| {
                if let Expr::Var(var, _) = node {
                    rename(var);
                }
            });
        }
        match stmt {
            Stmt::Assign(var, _)
            | Stmt::Atomic { old: Some(var), .. }
            | Stmt::Call { result: Some(var), .. }
            | Stmt::Simt(Simt::Shuffle { to: var, .. } | Simt::Estimate { to: var, .. }) => {
                rename(var)
            }
            Stmt::Simt(Simt::LoadVector { to, .. }) => to.iter_mut().for_each(&mut *rename),
            Stmt::For(counted) => {
                rename(&mut counted.index);
                let privates = &mut counted.info.privates;
                privates.vars.iter_mut().for_each(&mut *rename);
                privates.reductions.iter_mut().for_each(|it| rename(&mut it.var));
            }
            _ => {}
        }
    });
}

/// How often each variable is read or set.
pub fn var_counts(body: &[Stmt]) -> BTreeMap<VarId, usize> {
    let mut counts = BTreeMap::new();
    let mut count = |var: &VarId| *counts.entry(*var).or_default() += 1;
    walk(body, &mut |stmt| stmt.assigned().iter().for_each(&mut count));
    walk_exprs(body, &mut |node| {
        if let Expr::Var(var, _) = node {
            count(var);
        }
    });
    counts
}
