//! Checks the rules that the types of the IR cannot.

use std::collections::BTreeSet;

use crate::{
    AtomicOp, BinOp, Construct, Expr, Frame, HostOp, Kernel, Label, Listing, Privates, Program,
    ReduceOp, Reduction, Routine, Simt, Space, Stmt, Ty, UnOp, VarId, walk, walk_exprs,
};

type Checked = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

/// Checks a linked program.
pub fn validate(program: &Program) -> Checked {
    let (mut keys, mut names) = (BTreeSet::new(), BTreeSet::new());
    for kernel in &program.kernels {
        require!(names.insert(&kernel.name), "two kernels are named {}", kernel.name);
        check_kernel(kernel, Place::Kernel)?;
    }
    for construct in &program.constructs {
        require!(keys.insert(construct.key), "two constructs have the key of {}", construct.at);
        check_construct(construct, Place::Host, &program.kernels)?;
    }
    Ok(())
}

/// Checks a program between two passes.
pub fn validate_listing(listing: &Listing) -> Checked {
    listing.routines.iter().try_for_each(check_routine)?;
    listing.kernels.iter().try_for_each(|kernel| check_kernel(kernel, Place::Cut))?;
    let check = |construct| check_construct(construct, Place::Source, &listing.kernels);
    listing.constructs.iter().try_for_each(check)
}

/// Checks one kernel, which may already be scheduled for a GPU.
pub fn validate_kernel(kernel: &Kernel) -> Checked {
    check_kernel(kernel, Place::Scheduled)
}

/// Where a statement stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    /// A construct before or between the passes.
    Source,
    /// A region or a routine.
    Region,
    /// A construct after the passes.
    Host,
    /// A kernel between the passes.
    Cut,
    Kernel,
    Scheduled,
}

fn check_routine(routine: &Routine) -> Checked {
    let mut checker = Checker::new(&routine.frame, Place::Region, &[]);
    (checker.declared(routine.params.iter().chain(&routine.result)))
        .and_then(|()| checker.body(&routine.body))
        .and_then(|()| distinct_indices(&routine.body))
        .map_err(|why| format!("in the routine {}: {why}", routine.name))
}

fn check_construct(construct: &Construct, place: Place, kernels: &[Kernel]) -> Checked {
    let check = || {
        let mut checker = Checker::new(&construct.frame, place, kernels);
        checker.declared(&construct.inputs)?;
        for output in &construct.outputs {
            require!(construct.inputs.contains(output), "the output %{} is no input", output.0);
        }
        for var in construct.cells.iter().flat_map(|cell| [cell.value, cell.address]) {
            require!(construct.inputs.contains(&var), "%{} of a cell is no input", var.0);
        }
        checker.body(&construct.body)
    };
    check().map_err(|why| format!("in the construct at {}: {why}", construct.at))
}

/// The passes know a loop by its index.
fn distinct_indices(body: &[Stmt]) -> Checked {
    let (mut seen, mut verdict) = (BTreeSet::new(), Ok(()));
    walk(body, &mut |stmt| {
        if let Stmt::For(counted) = stmt
            && !seen.insert(counted.index)
        {
            verdict = Err(format!("two loops have the index %{}", counted.index.0));
        }
    });
    verdict
}

fn check_kernel(kernel: &Kernel, place: Place) -> Checked {
    kernel_rules(kernel, place).map_err(|why| format!("in the kernel {}: {why}", kernel.name))
}

fn kernel_rules(kernel: &Kernel, place: Place) -> Checked {
    let frame = &kernel.frame;
    let name = |var: VarId| format!("`{}` (%{})", frame.name(var), var.0);
    let mut checker = Checker::new(frame, place, &[]);
    checker.declared(&kernel.params)?;
    let mut fixed: BTreeSet<VarId> = kernel.params.iter().copied().collect();
    require!(fixed.len() == kernel.params.len(), "a parameter is listed twice");
    let uses_others = |expr: &Expr, known: &BTreeSet<VarId>| {
        expr.any(&|node| match node {
            Expr::Var(var, _) => !known.contains(var),
            _ => matches!(node, Expr::Load { .. } | Expr::Local(_)),
        })
    };
    for local in &frame.locals {
        checker.typed(&local.bytes, Ty::I64)?;
        require!(!uses_others(&local.bytes, &fixed), "the size of `{}` varies", local.name);
    }
    for axis in &kernel.axes {
        checker.typed(&axis.count, Ty::I64)?;
        require!(checker.var(axis.index)? == Ty::I64, "the index of `{}` is no i64", axis.name);
        require!(!uses_others(&axis.count, &fixed), "the count of `{}` is not known", axis.name);
        require!(fixed.insert(axis.index), "the index of `{}` has another use", axis.name);
    }
    let mut set = fixed.clone();
    for reduction in &kernel.reductions {
        checker.reduction(reduction)?;
        require!(
            set.insert(reduction.var),
            "the reduction {} has another use",
            name(reduction.var)
        );
    }
    checker.fixed = fixed.into_iter().collect();
    checker.body(&kernel.body)?;
    walk(&kernel.body, &mut |stmt| set.extend(stmt.assigned()));
    let mut verdict = Ok(());
    walk_exprs(&kernel.body, &mut |node| {
        if let Expr::Var(var, _) = node
            && !set.contains(var)
        {
            verdict = Err(format!("{} is read, but is no parameter and is never set", name(*var)));
        }
    });
    verdict
}

struct Checker<'a> {
    frame: &'a Frame,
    place: Place,
    kernels: &'a [Kernel],
    /// The blocks around the statement in hand.
    labels: Vec<Label>,
    /// Variables that it may not assign.
    fixed: Vec<VarId>,
}

impl<'a> Checker<'a> {
    fn new(frame: &'a Frame, place: Place, kernels: &'a [Kernel]) -> Self {
        Checker { frame, place, kernels, labels: Vec::new(), fixed: Vec::new() }
    }

    fn var(&self, var: VarId) -> Result<Ty, String> {
        let known = self.frame.vars.get(var.index());
        known.map(|known| known.ty).ok_or_else(|| format!("%{} is not declared", var.0))
    }

    fn declared<'v>(&self, vars: impl IntoIterator<Item = &'v VarId>) -> Checked {
        vars.into_iter().try_for_each(|&var| self.var(var).map(drop))
    }

    fn reduction(&self, reduction: &Reduction) -> Checked {
        let ty = self.var(reduction.var)?;
        let bitwise = matches!(reduction.op, ReduceOp::BitAnd | ReduceOp::BitOr | ReduceOp::BitXor);
        let keeps_nans = reduction.op != reduction.op.ordering();
        let fits = ty != Ty::Ptr && if ty.is_float() { !bitwise } else { !keeps_nans };
        require!(fits, "a `{}` reduction of {ty}", reduction.op.symbol());
        Ok(())
    }

    fn privates(&self, privates: &Privates) -> Checked {
        self.declared(&privates.vars)?;
        for local in &privates.locals {
            require!(local.index() < self.frame.locals.len(), "local {} is not declared", local.0);
        }
        privates.reductions.iter().try_for_each(|reduction| self.reduction(reduction))
    }

    fn body(&mut self, body: &[Stmt]) -> Checked {
        for stmt in body {
            self.head(stmt).map_err(|why| {
                let text = self.frame.show_body(std::slice::from_ref(stmt)).to_string();
                format!("{why}, in `{}`", text.lines().next().unwrap_or_default())
            })?;
            let (place, labels, fixed) = (self.place, self.labels.clone(), self.fixed.len());
            match stmt {
                Stmt::Block { label, .. } => self.labels.push(*label),
                Stmt::For(counted) => self.fixed.push(counted.index),
                Stmt::Region(_) => (self.place, self.labels) = (Place::Region, Vec::new()),
                _ => {}
            }
            stmt.bodies().into_iter().try_for_each(|inner| self.body(inner))?;
            (self.place, self.labels) = (place, labels);
            self.fixed.truncate(fixed);
        }
        Ok(())
    }

    /// Checks a statement without the statements inside it.
    fn head(&self, stmt: &Stmt) -> Checked {
        let allowed = match stmt {
            Stmt::Store { .. } | Stmt::Atomic { .. } => self.place != Place::Host,
            Stmt::Call { .. } if self.place == Place::Cut => stmt.formula().is_some(),
            Stmt::Call { .. } => matches!(self.place, Place::Source | Place::Region),
            Stmt::Region(_) => self.place == Place::Source,
            Stmt::Host(_) => matches!(self.place, Place::Source | Place::Host),
            Stmt::Simt(_) => self.place == Place::Scheduled,
            _ => true,
        };
        require!(allowed, "this cannot stand at the level {:?}", self.place);
        self.declared(stmt.assigned())?;
        for var in stmt.assigned() {
            require!(!self.fixed.contains(var), "a parameter or index is assigned");
        }
        match stmt {
            Stmt::Assign(var, value) => self.typed(value, self.var(*var)?)?,
            Stmt::Store { addr, value, space, .. } => {
                require!(*space != Space::ReadOnly, "a store to read-only memory");
                self.address(addr, *space)?;
                self.expr(value)?;
            }
            Stmt::Atomic { op, addr, value, old, .. } => {
                self.address(addr, Space::Any)?;
                let ty = self.expr(value)?;
                let any_type =
                    matches!(op, AtomicOp::Add | AtomicOp::Exchange | AtomicOp::CompareExchange(_));
                require!(ty.bytes() >= 4 && (any_type || ty.is_int()), "no such atomic on {ty}");
                require!(old.is_none_or(|old| self.frame.ty(old) == ty), "the old value is a {ty}");
                if let AtomicOp::CompareExchange(expected) = op {
                    self.typed(expected, ty)?;
                }
            }
            Stmt::If { cond, .. } => self.typed(cond, Ty::Bool)?,
            Stmt::For(counted) => {
                require!(self.var(counted.index)? == Ty::I64, "the index is no i64");
                self.typed(&counted.count, Ty::I64)?;
                self.privates(&counted.info.privates)?;
            }
            Stmt::Block { label, .. } => {
                require!(label.0 < self.frame.labels, "the label is not declared");
                require!(!self.labels.contains(label), "an enclosing block has the same label");
            }
            Stmt::Exit(label) => require!(self.labels.contains(label), "no such enclosing block"),
            Stmt::Call { args, .. } => args.iter().try_for_each(|arg| self.expr(arg).map(drop))?,
            Stmt::Region(region) => {
                self.privates(&region.privates)?;
                distinct_indices(&region.body)?;
            }
            Stmt::Host(op) => self.host(op)?,
            Stmt::Simt(op) => self.simt(op)?,
            Stmt::Loop { .. } => {}
        }
        Ok(())
    }

    fn host(&self, op: &HostOp) -> Checked {
        match op {
            HostOp::Enter { section, .. }
            | HostOp::Exit { section, .. }
            | HostOp::Update { section, .. } => {
                self.typed(&section.base, Ty::Ptr)?;
                (section.dims.iter())
                    .flat_map(|dim| [&dim.start, &dim.length, &dim.stride])
                    .try_for_each(|bound| self.typed(bound, Ty::I64))
            }
            HostOp::Apart { pointers, result } => {
                require!(self.var(*result)? == Ty::Bool, "the result is a bool");
                pointers.iter().try_for_each(|pointer| self.typed(pointer, Ty::Ptr))
            }
            HostOp::Rows { table, unit, results: [first, pitch], .. } => {
                let fits =
                    self.var(*first)? == Ty::Ptr && self.var(*pitch)? == Ty::I64 && *unit > 0;
                require!(fits, "rows have a pointer, a pitch and a unit");
                self.typed(table, Ty::Ptr)
            }
            HostOp::Fetch { address, result } => {
                self.var(*result).and_then(|_| self.typed(address, Ty::Ptr))
            }
            HostOp::Watch { address, value, .. } => {
                self.typed(value, value.ty()).and_then(|()| self.typed(address, Ty::Ptr))
            }
            HostOp::Combine { address, value, result, .. } => {
                require!(self.var(*result)? == Ty::Bool, "whether it has combined is a truth");
                self.typed(value, value.ty()).and_then(|()| self.typed(address, Ty::Ptr))
            }
            HostOp::Rename { address, .. } => self.typed(address, Ty::Ptr),
            HostOp::Async { queue } => self.typed(queue, Ty::I64),
            HostOp::FlushModes { flags } => flags.iter().try_for_each(|flag| {
                require!(self.var(*flag)? == Ty::Bool, "a mode is a truth value");
                Ok(())
            }),
            HostOp::Log { pointer } => {
                require!(self.var(*pointer)? == Ty::Ptr, "a log is a pointer");
                Ok(())
            }
            HostOp::Print { log, .. } => self.typed(log, Ty::Ptr),
            HostOp::Wait => Ok(()),
            HostOp::Launch(id) => {
                let kernel = self.kernels.get(id.index()).ok_or("no such kernel")?;
                let results = kernel.reductions.iter().map(|reduction| &reduction.var);
                for &var in kernel.params.iter().chain(results) {
                    let agree = self.var(var)? == kernel.frame.ty(var);
                    require!(agree, "the kernel has another type for %{}", var.0);
                }
                Ok(())
            }
            HostOp::Scratch { pointer, bytes, .. } => {
                require!(self.var(*pointer)? == Ty::Ptr, "scratch memory needs a pointer");
                self.typed(bytes, Ty::I64)
            }
        }
    }

    fn simt(&self, op: &Simt) -> Checked {
        let (addr, space, types) = match op {
            Simt::Barrier | Simt::CommitCopies | Simt::AwaitCopies(_) => return Ok(()),
            Simt::Estimate { to, of, .. } => {
                require!(self.var(*to)? == Ty::F64, "only doubles are estimated");
                return self.typed(of, Ty::F64);
            }
            Simt::StartCopy { to, from, bytes } => {
                require!(matches!(bytes, 4 | 8 | 16), "no copy has {bytes} bytes");
                return self.address(to, Space::Shared).and(self.address(from, Space::Global));
            }
            Simt::Prefetch(addr) => return self.typed(addr, Ty::Ptr),
            Simt::Shuffle { to, value, .. } => return self.typed(value, self.var(*to)?),
            Simt::LoadVector { to, addr, space } => {
                (addr, space, to.iter().map(|&var| self.frame.ty(var)).collect())
            }
            Simt::StoreVector { addr, values, space } => {
                let types: Result<Vec<Ty>, _> = values.iter().map(|cell| self.expr(cell)).collect();
                (addr, space, types?)
            }
        };
        let fits = matches!(types.len(), 2 | 4)
            && types.iter().all(|&ty| ty == types[0] && ty.bytes() as usize * types.len() <= 16);
        require!(fits, "no vector has the types {types:?}");
        self.address(addr, *space)
    }

    fn address(&self, addr: &Expr, space: Space) -> Checked {
        self.typed(addr, if space == Space::Shared { Ty::U32 } else { Ty::Ptr })
    }

    fn typed(&self, expr: &Expr, wanted: Ty) -> Checked {
        let ty = self.expr(expr)?;
        require!(ty == wanted, "`{}` is {ty}, not {wanted}", self.frame.show(expr));
        Ok(())
    }

    fn expr(&self, expr: &Expr) -> Result<Ty, String> {
        let ty = expr.ty();
        let holds = match expr {
            Expr::Const(_) => true,
            Expr::Var(var, _) => self.var(*var)? == ty,
            Expr::Local(local) => {
                self.place != Place::Host && local.index() < self.frame.locals.len()
            }
            Expr::Offset(base, bytes) => {
                self.typed(base, Ty::Ptr)?;
                self.expr(bytes)? == Ty::I64
            }
            Expr::Load { addr, space, .. } => {
                self.address(addr, *space)?;
                self.place != Place::Host
            }
            Expr::Unary(op, a) => match (op, self.expr(a)?) {
                (UnOp::Neg | UnOp::Abs, ty) => ty.is_int() || ty.is_float(),
                (UnOp::Not, ty) => ty.is_int() || ty == Ty::Bool,
                (_, ty) => ty.is_float(),
            },
            Expr::Binary(op, a, b) => {
                self.typed(a, self.expr(b)?)?;
                match op {
                    BinOp::And | BinOp::Or | BinOp::Xor => ty.is_int() || ty == Ty::Bool,
                    BinOp::Rem | BinOp::Shl | BinOp::Shr => ty.is_int(),
                    _ => ty.is_int() || ty.is_float(),
                }
            }
            Expr::Compare(_, a, b) => self.expr(a)? == self.expr(b)?,
            Expr::Cast(_, a) => match (self.expr(a)?, ty) {
                (Ty::Ptr, Ty::Bool) => true,
                (Ty::Ptr, other) | (other, Ty::Ptr) => matches!(other, Ty::I64 | Ty::U64 | Ty::Ptr),
                _ => true,
            },
            Expr::Bitcast(_, a) => self.expr(a)?.bytes() == ty.bytes(),
            Expr::Select(cond, a, b) => {
                self.typed(cond, Ty::Bool)?;
                self.expr(a)? == self.expr(b)?
            }
            Expr::Fma(a, b, c) => {
                [a, b, c].into_iter().try_for_each(|operand| self.typed(operand, ty))?;
                ty.is_float()
            }
            Expr::Thread(_, axis) => self.place == Place::Scheduled && *axis < 3,
        };
        require!(holds, "`{}` is ill-typed or out of place", self.frame.show(expr));
        Ok(ty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Span;

    /// A kernel with the parameter `n: i32` and the variable `x: f64`.
    fn verdict(body: impl FnOnce(VarId, VarId) -> Stmt) -> Checked {
        let mut frame = Frame::default();
        let (n, x) = (frame.new_var("n", Ty::I32), frame.new_var("x", Ty::F64));
        let (name, at, body) = ("k".into(), Span::default(), vec![body(n, x)]);
        let (params, axes, reductions) = (vec![n], vec![], vec![]);
        validate_kernel(&Kernel { name, at, frame, params, axes, reductions, body })
    }

    #[test]
    fn each_broken_rule_is_named() {
        let read = |n| Expr::Var(n, Ty::I32);
        assert_eq!(verdict(|n, x| Stmt::Assign(x, read(n).cast(Ty::F64))), Ok(()));
        let faults = [
            (verdict(|n, x| Stmt::Assign(x, read(n))), "is i32, not f64"),
            (verdict(|n, _| Stmt::Assign(n, read(n) + 1)), "a parameter or index is assigned"),
            (verdict(|_, _| Stmt::Exit(Label(0))), "no such enclosing block"),
            (verdict(|_, _| Stmt::host(HostOp::Wait)), "cannot stand"),
            (verdict(|_, x| Stmt::when(Expr::Var(x, Ty::F64).cast(Ty::Bool), vec![])), "never set"),
        ];
        for (verdict, part) in faults {
            assert!(verdict.as_ref().is_err_and(|why| why.contains(part)), "{verdict:?}");
        }
    }
}
