//! Statements.

use super::tokens::TYPES;
use super::{Parsed, Parser};
use crate::{
    AtomicOp, Counter, DataAction, Dim, Direction, Expr, For, HostOp, KernelId, Label, LoopInfo,
    PrintSite, Privates, ReduceOp, Reduction, Region, RegionKind, ScalarDeed, Schedule, Section,
    ShuffleMode, Simt, Stmt, Ty, VarId,
};

fn results<const N: usize>(vars: &[VarId]) -> Parsed<[VarId; N]> {
    vars.try_into().map_err(|_| format!("{N} variables before the `=`"))
}

impl Parser<'_> {
    /// Up to and with the closing brace.
    pub(super) fn statements(&mut self) -> Parsed<Vec<Stmt>> {
        let mut body = Vec::new();
        loop {
            self.skip_lines();
            if self.eat("}") {
                return Ok(body);
            }
            body.push(self.deeper(Self::statement)?);
            if !["\n", "\r", ";", "}", "//"].iter().any(|end| self.sees(end)) {
                return Err("the end of the statement, or brackets round mixed operators".into());
            }
        }
    }

    fn braced(&mut self) -> Parsed<Vec<Stmt>> {
        self.expect("{")?;
        self.statements()
    }

    fn statement(&mut self) -> Parsed<Stmt> {
        if self.sees_var() {
            let vars = self.separated(Self::var)?;
            self.expect("=")?;
            return self.action(&vars);
        }
        let regions = [RegionKind::Parallel, RegionKind::Kernels, RegionKind::Serial];
        Ok(if self.keyword("if") {
            let (cond, then) = (self.expr()?, self.braced()?);
            let otherwise = if self.keyword("else") { self.braced()? } else { Vec::new() };
            Stmt::If { cond, then, otherwise }
        } else if self.keyword("for") {
            let (name, index, count) = self.range()?;
            let schedules = [Schedule::Independent, Schedule::Seq, Schedule::Threads];
            let schedule = self.variant(&schedules).unwrap_or_default();
            let (keeps_nans, privates) = (self.keyword("keeps_nans"), self.privates()?);
            let info = LoopInfo { name, schedule, keeps_nans, privates, at: self.place()? };
            Stmt::For(For { index, count, info, body: self.braced()? }.into())
        } else if self.keyword("loop") {
            Stmt::Loop { at: self.place()?, body: self.braced()? }
        } else if self.keyword("block") {
            Stmt::Block { label: self.label()?, body: self.braced()? }
        } else if self.keyword("exit") {
            Stmt::Exit(self.label()?)
        } else if let Some(kind) = self.variant(&regions) {
            let (privates, at) = (self.privates()?, self.place()?);
            Stmt::Region(Region { kind, at, privates, body: self.braced()? }.into())
        } else if self.variant(&TYPES).is_some() {
            let (space, addr, at) = self.cell()?;
            self.expect("=")?;
            Stmt::Store { addr, value: self.expr()?, space, at }
        } else {
            self.action(&[])?
        })
    }

    /// What follows the variables that a statement sets, if it sets any.
    fn action(&mut self, vars: &[VarId]) -> Parsed<Stmt> {
        let stmt = if self.keyword("call") {
            let (symbol, args) = (self.name()?, self.list(Self::expr)?);
            Stmt::Call { symbol, args, result: vars.first().copied(), at: self.place()? }
        } else if self.keyword("atomic") {
            use AtomicOp::*;
            let (op, [addr, value]) = if self.keyword("compare_exchange") {
                let [addr, expected, value] = self.operands()?;
                (CompareExchange(expected), [addr, value])
            } else {
                (self.one_of(&[Add, Min, Max, And, Or, Xor, Exchange])?, self.operands()?)
            };
            Stmt::Atomic { op, addr, value, old: vars.first().copied(), at: self.place()? }
        } else if let Some(op) = self.host(vars)? {
            Stmt::host(op)
        } else if let Some(op) = self.simt(vars)? {
            Stmt::Simt(op)
        } else {
            let (&[var, ..], true) = (vars, vars.len() == 1) else {
                return Err("a statement".into());
            };
            let value = self.expr()?;
            self.settle(var, value.ty());
            Stmt::Assign(var, value)
        };
        match stmt.assigned() == vars && vars.iter().all(|var| self.is_typed[var.index()]) {
            true => Ok(stmt),
            false => Err("a declared variable for each result of this statement".into()),
        }
    }

    fn label(&mut self) -> Parsed<Label> {
        self.expect("L")?;
        let number: u32 = self.number()?;
        self.frame.labels = self.frame.labels.max(number.saturating_add(1));
        Ok(Label(number))
    }

    /// `name: index < count`, of a loop or an axis.
    pub(super) fn range(&mut self) -> Parsed<(String, VarId, Expr)> {
        let name = if self.sees_var() { String::new() } else { self.name()? };
        self.eat(":");
        let index = self.var()?;
        self.settle(index, Ty::I64);
        self.expect("<")?;
        Ok((name, index, self.expr()?))
    }

    fn privates(&mut self) -> Parsed<Privates> {
        let named = self.clause("private", |this| match this.sees("&") {
            true => this.local().map(|(_, local)| (None, Some(local))),
            false => this.var().map(|var| (Some(var), None)),
        })?;
        Ok(Privates {
            vars: named.iter().filter_map(|it| it.0).collect(),
            locals: named.iter().filter_map(|it| it.1).collect(),
            reductions: self.reductions()?,
        })
    }

    pub(super) fn reductions(&mut self) -> Parsed<Vec<Reduction>> {
        self.clause("reduction", |this| Ok(Reduction { op: this.reduce_op()?, var: this.var()? }))
    }

    fn reduce_op(&mut self) -> Parsed<ReduceOp> {
        let symbol = self.take(|c| !c.is_whitespace());
        let op = ReduceOp::ALL.into_iter().find(|op| op.symbol() == symbol);
        Ok(op.ok_or("a reduction's operator")?)
    }

    fn host(&mut self, vars: &[VarId]) -> Parsed<Option<HostOp>> {
        let counter =
            |this: &mut Self| this.variant(&[Counter::Dynamic]).unwrap_or(Counter::Structured);
        let result = || results(vars).map(|[var]| var);
        Ok(Some(if self.keyword("enter") {
            use DataAction::*;
            let action = self.one_of(&[CopyIn, Zero, Create, Require, Skip, Share])?;
            HostOp::Enter { action, section: self.section()?, counter: counter(self) }
        } else if self.keyword("leave") {
            let section = self.section()?;
            let (copy_out, finalize) = (self.keyword("copyout"), self.keyword("finalize"));
            HostOp::Exit { section, copy_out, finalize, counter: counter(self) }
        } else if self.keyword("update") {
            let to = self.one_of(&[Direction::Host, Direction::Device])?;
            HostOp::Update { to, section: self.section()?, if_present: self.keyword("if_present") }
        } else if self.keyword("apart") {
            HostOp::Apart { pointers: self.operands()?, result: result()? }
        } else if self.keyword("rows") {
            let (name, [table, stride, unit]) = (self.name()?, self.operands()?);
            let number = |it: Expr| it.as_const().map(|it| it.bits()).ok_or("a constant");
            let (stride, unit, results) = (number(stride)?, number(unit)?, results(vars)?);
            HostOp::Rows { table, stride, unit, results, name, at: self.place()? }
        } else if self.keyword("fetch") {
            HostOp::Fetch { address: self.only_operand()?, result: result()? }
        } else if self.keyword("combine") {
            let (op, [address, value]) = (self.reduce_op()?, self.operands()?);
            HostOp::Combine { address, op, value, result: result()? }
        } else if self.keyword("watch") {
            use ScalarDeed::*;
            let deed = self.one_of(&[CopyIn, Create, Exit, Update, Use])?;
            let (name, [address, value]) = (self.name()?, self.operands()?);
            HostOp::Watch { name, at: self.place()?, address, value, deed }
        } else if self.keyword("rename") {
            HostOp::Rename { name: self.name()?, address: self.only_operand()? }
        } else if self.keyword("async") {
            HostOp::Async { queue: self.only_operand()? }
        } else if self.keyword("log") {
            HostOp::Log { pointer: result()? }
        } else if self.keyword("flush_modes") {
            HostOp::FlushModes { flags: results(vars)? }
        } else if self.keyword("print") {
            let (log, mut sites) = (self.only_operand()?, Vec::new());
            while self.keyword("site") {
                sites.push(self.print_site()?);
            }
            HostOp::Print { log, sites }
        } else if self.keyword("wait") {
            HostOp::Wait
        } else if self.keyword("launch") {
            self.expect("#")?;
            HostOp::Launch(KernelId(self.number()?))
        } else if self.keyword("scratch") {
            HostOp::Scratch { pointer: result()?, bytes: self.only_operand()?, at: self.place()? }
        } else {
            return Ok(None);
        }))
    }

    fn only_operand(&mut self) -> Parsed<Expr> {
        self.operands().map(|[only]| only)
    }

    fn print_site(&mut self) -> Parsed<PrintSite> {
        self.expect("(")?;
        let format = self.name()?;
        self.expect(",")?;
        let arguments = self.number()?;
        self.expect(")")?;
        let (loops, is_fatal) = (self.clause("loops", Self::number)?, self.keyword("fatal"));
        Ok(PrintSite { format, arguments, loops, is_fatal, at: self.place()? })
    }

    fn section(&mut self) -> Parsed<Section> {
        let (name, base, mut dims) = (self.name()?, self.only_operand()?, Vec::new());
        while self.eat("[") {
            let mut part = |end| self.operand().and_then(|it| self.expect(end).map(|()| it));
            dims.push(Dim { start: part(":")?, length: part("by")?, stride: part("]")? });
        }
        let element = if self.keyword("of") { Some(self.ty()?) } else { None };
        let usual = element.map_or(1, |ty| u64::from(ty.bytes()));
        let element_bytes = self.clause("bytes", Self::number)?.pop().unwrap_or(usual);
        let (pointers, implicit) =
            (self.clause("pointers", Self::number)?, self.keyword("implicit"));
        let at = self.place()?;
        Ok(Section { name, at, base, element, element_bytes, dims, pointers, implicit })
    }

    fn simt(&mut self, vars: &[VarId]) -> Parsed<Option<Simt>> {
        Ok(Some(if self.keyword("shuffle") {
            let mode = self.one_of(&[
                ShuffleMode::Up,
                ShuffleMode::Down,
                ShuffleMode::Xor,
                ShuffleMode::Lane,
            ])?;
            let ([to], [value, lanes]) = (results(vars)?, self.operands()?);
            let lanes = lanes.as_const().ok_or("a constant number of lanes")?.bits() as u32;
            Simt::Shuffle { to, value, mode, lanes }
        } else if self.keyword("barrier") {
            Simt::Barrier
        } else if self.keyword("prefetch") {
            Simt::Prefetch(self.only_operand()?)
        } else if self.keyword("estimate") {
            let ([to], of) = (results(vars)?, self.only_operand()?);
            Simt::Estimate { to, of, is_of_root: self.keyword("root") }
        } else if self.keyword("start_copy") {
            let [to, from, bytes] = self.operands()?;
            let bytes = bytes.as_const().ok_or("a constant number of bytes")?.bits() as u32;
            Simt::StartCopy { to, from, bytes }
        } else if self.keyword("commit_copies") {
            Simt::CommitCopies
        } else if self.keyword("await_copies") {
            Simt::AwaitCopies(self.number()?)
        } else if self.keyword("vector") {
            let (space, addr, _) = self.cell()?;
            match self.eat("=") {
                true => Simt::StoreVector { addr, values: self.separated(Self::expr)?, space },
                false => Simt::LoadVector { to: vars.to_vec(), addr, space },
            }
        } else {
            return Ok(None);
        }))
    }
}
