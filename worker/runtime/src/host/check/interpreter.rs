//! Runs a kernel in order on the shadows, and judges each load and store.

use std::cell::RefCell;
use std::ops::Range;

use halocline_ir::{
    AtomicOp, BinOp, Diagnostic, Expr, Independence, Kernel, Label, Schedule, Span, Stmt, Ty,
    Value, VarId,
};

use super::Checker;
use super::findings::{Mistake, Site};
use super::shadow::{Shadow, State};
use crate::command::Arg;

/// Each buffer and private array gets this many address bits, and lies in the middle of them.
const SPACE_BITS: u32 = 44;

type Checked<T = ()> = Result<T, Diagnostic>;

struct Level<'a> {
    name: &'a str,
    at: &'a Span,
    is_promised: bool,
    /// By the clock: when the loop began, and its current iteration.
    began: u64,
    iteration: u64,
}

struct Machine<'a> {
    checker: &'a mut Checker,
    kernel: &'a Kernel,
    shadows: Vec<Shadow>,
    locals: Vec<Vec<u8>>,
    vars: Vec<Value>,
    levels: Vec<Level<'a>>,
    began: u64,
    /// Where this iteration first loaded a NaN, and who put it there.
    loaded_nan: Option<(Span, Site)>,
}

fn address(space: usize, offset: i64) -> Value {
    Value::int(Ty::Ptr, ((2 * space as i64 + 3) << (SPACE_BITS - 1)).wrapping_add(offset))
}

fn is_nan(value: Value) -> bool {
    value.ty().is_float() && value.as_f64().is_nan()
}

fn value_of(ty: Ty, bytes: &[u8]) -> Value {
    Value::from_bits(ty, bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
}

/// An error is a fault after which the kernel could not go on.
pub fn interpret(checker: &mut Checker, kernel: &Kernel, args: &[Arg], numbers: &[u64]) -> Checked {
    let mut vars: Vec<Value> =
        kernel.frame.vars.iter().map(|var| Value::from_bits(var.ty, 0)).collect();
    for (param, arg) in kernel.params.iter().zip(args) {
        vars[param.index()] = match *arg {
            Arg::Fixed(bits) | Arg::Free(bits) => Value::from_bits(kernel.frame.ty(*param), bits),
            Arg::Odd(is_odd) => Value::from_bits(kernel.frame.ty(*param), is_odd.into()),
            Arg::Within(value, _) | Arg::Ranging(value, _) => {
                Value::from_bits(kernel.frame.ty(*param), value.into())
            }
            Arg::Pointer { buffer, offset } => address(buffer, offset),
        };
    }
    let shadows = numbers.iter().filter_map(|number| checker.shadows.remove(number)).collect();
    checker.clock += 1;
    let began = checker.clock;
    let mut machine = Machine {
        checker,
        kernel,
        shadows,
        locals: Vec::new(),
        vars,
        levels: Vec::new(),
        began,
        loaded_nan: None,
    };
    for local in &kernel.frame.locals {
        let bytes = machine.eval(&local.bytes)?.as_i64().max(0);
        machine.locals.push(vec![0; bytes as usize]);
    }
    machine.nest(0)?;
    machine.checker.shadows.extend(numbers.iter().copied().zip(machine.shadows));
    Ok(())
}

impl<'a> Machine<'a> {
    fn nest(&mut self, depth: usize) -> Checked {
        let kernel = self.kernel;
        if let Some(axis) = kernel.axes.get(depth) {
            let level = Level {
                name: &axis.name,
                at: &axis.at,
                is_promised: axis.independence == Independence::Promised,
                began: 0,
                iteration: 0,
            };
            return self
                .repeat(level, axis.index, &axis.count, |this| this.nest(depth + 1).map(|()| None))
                .map(drop);
        }
        self.loaded_nan = None;
        for each in &kernel.reductions {
            self.vars[each.var.index()] = each.op.identity(kernel.frame.ty(each.var));
        }
        self.body(&kernel.body)?;
        if let Some(each) =
            kernel.reductions.iter().find(|each| is_nan(self.vars[each.var.index()]))
        {
            self.report_nan(format!("`{}`", kernel.frame.name(each.var)), &kernel.at);
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        level: Level<'a>,
        index: VarId,
        count: &Expr,
        body: impl Fn(&mut Self) -> Checked<Option<Label>>,
    ) -> Checked<Option<Label>> {
        let (count, depth, mut exit) = (self.eval(count)?.as_i64(), self.levels.len(), None);
        self.levels.push(Level { began: self.checker.clock + 1, ..level });
        for pass in 0..count {
            self.checker.clock += 1;
            self.levels[depth].iteration = self.checker.clock;
            self.vars[index.index()] = Value::int(Ty::I64, pass);
            exit = body(self)?;
            if exit.is_some() {
                break;
            }
        }
        self.levels.pop();
        Ok(exit)
    }

    /// Returns the label of an exit that leaves the body.
    fn body(&mut self, body: &'a [Stmt]) -> Checked<Option<Label>> {
        body.iter().find_map(|stmt| self.stmt(stmt).transpose()).transpose()
    }

    fn stmt(&mut self, stmt: &'a Stmt) -> Checked<Option<Label>> {
        match stmt {
            Stmt::Assign(var, value) => self.vars[var.index()] = self.eval(value)?,
            Stmt::Store { addr, value, at, .. } => {
                let (addr, value) = (self.eval(addr)?, self.eval(value)?);
                self.store(addr, value, at, false)?;
            }
            Stmt::Atomic { op, addr, value, old, at } => {
                let (addr, value) = (self.eval(addr)?, self.eval(value)?);
                let held = self.load(addr, value.ty(), at, true)?;
                let new = self.atomic(op, held, value)?;
                self.store(addr, new, at, true)?;
                old.iter().for_each(|var| self.vars[var.index()] = held);
            }
            Stmt::If { cond, then, otherwise } => {
                let chosen = if self.eval(cond)?.is_true() { then } else { otherwise };
                return self.body(chosen);
            }
            Stmt::For(counted) => {
                let info = &counted.info;
                let level = Level {
                    name: &info.name,
                    at: &info.at,
                    is_promised: info.schedule == Schedule::Independent,
                    began: 0,
                    iteration: 0,
                };
                return self
                    .repeat(level, counted.index, &counted.count, |this| this.body(&counted.body));
            }
            Stmt::Loop { body, .. } => {
                return std::iter::repeat(body)
                    .find_map(|body| self.body(body).transpose())
                    .transpose();
            }
            Stmt::Block { label, body } => {
                return Ok(self.body(body)?.filter(|exit| exit != label));
            }
            Stmt::Exit(label) => return Ok(Some(*label)),
            _ => {
                return Err(
                    Diagnostic::internal("a kernel holds host code").at(&self.kernel.at, "")
                );
            }
        }
        Ok(None)
    }

    fn atomic(&mut self, op: &AtomicOp, held: Value, value: Value) -> Checked<Value> {
        let op = match op {
            AtomicOp::Exchange => return Ok(value),
            AtomicOp::CompareExchange(expected) => {
                return Ok(if self.eval(expected)?.bits() == held.bits() { value } else { held });
            }
            AtomicOp::Add => BinOp::Add,
            AtomicOp::Min => BinOp::Min,
            AtomicOp::Max => BinOp::Max,
            AtomicOp::And => BinOp::And,
            AtomicOp::Or => BinOp::Or,
            AtomicOp::Xor => BinOp::Xor,
        };
        Ok(held.binary(op, value).unwrap_or(held))
    }

    fn eval(&mut self, expr: &Expr) -> Checked<Value> {
        let (at, state) = (&self.kernel.at, RefCell::new((self, None)));
        let value = expr.eval(&|leaf| {
            let (machine, fault) = &mut *state.borrow_mut();
            match leaf {
                Expr::Var(var, _) => Some(machine.vars[var.index()]),
                Expr::Local(local) => Some(address(machine.shadows.len() + local.index(), 0)),
                Expr::Load { ty, addr, at, .. } => {
                    let loaded =
                        machine.eval(addr).and_then(|addr| machine.load(addr, *ty, at, false));
                    loaded.map_err(|error| *fault = Some(error)).ok()
                }
                _ => None,
            }
        });
        value.ok_or_else(|| {
            state.into_inner().1.unwrap_or_else(|| {
                Diagnostic::error("an integer division by zero").at(at, "in this kernel")
            })
        })
    }

    /// The space that an access lies in, and its bytes there.
    fn locate(&self, addr: Value, ty: Ty, at: &Span, verb: &str) -> Checked<(usize, Range<usize>)> {
        let space = ((addr.bits() >> SPACE_BITS) as usize).wrapping_sub(1);
        let (size, local) = (i64::from(ty.bytes()), space.wrapping_sub(self.shadows.len()));
        let Some(length) = self
            .shadows
            .get(space)
            .map(|it| it.data.len())
            .or(self.locals.get(local).map(Vec::len))
        else {
            return Err(Diagnostic::error(format!(
                "a kernel {verb} memory that is not on the device"
            ))
            .at(at, "through a pointer that leads into no mapped array"));
        };
        let offset = addr.as_i64() - address(space, 0).as_i64();
        if offset >= 0 && offset + size <= length as i64 {
            return Ok((space, offset as usize..(offset + size) as usize));
        }
        Err(match self.shadows.get(space).map(|it| it.view(offset)) {
            Some(view) => Diagnostic::error(format!(
                "a kernel {verb} {}, which is not on the device",
                view.element(offset, size as u64)
            ))
            .at(at, "")
            .at(&view.origin.at, "a part of the array was mapped here")
            .help("widen the section in the data clause, or check the subscript"),
            None => {
                let (name, index, count) = (
                    &self.kernel.frame.locals[local].name,
                    offset.div_euclid(size),
                    length as i64 / size,
                );
                Diagnostic::error(format!("a kernel {verb} element {index} of the private array `{name}`, which has {count}")).at(at, "")
            }
        })
    }

    fn load(&mut self, addr: Value, ty: Ty, at: &Span, is_atomic: bool) -> Checked<Value> {
        let (space, bytes) = self.locate(addr, ty, at, "reads")?;
        let Some(shadow) = self.shadows.get_mut(space) else {
            return Ok(value_of(ty, &self.locals[space - self.shadows.len()][bytes]));
        };
        let (findings, index) = (&mut self.checker.findings, shadow.cells_of(&bytes).start);
        let (cell, value) = (shadow.cells[index], value_of(ty, &shadow.data[bytes.clone()]));
        if cell.read < self.began && !is_atomic {
            (shadow.cells[index].read, shadow.cells[index].reader) =
                (self.checker.clock, findings.kernel_site(at));
        }
        let view = shadow.view(bytes.start as i64);
        let (what, name) =
            (|| view.element(bytes.start as i64, ty.bytes().into()), &view.origin.name);
        match cell.state {
            // An exchange need not look at what it replaces.
            State::Unset if is_atomic && !view.is_on_host => {}
            State::Unset | State::Spoilt => findings.report(Mistake::Unset, at, |_| {
                Diagnostic::error(format!(
                    "a kernel reads {}, which nothing has set on the device",
                    what()
                ))
                .at(at, "read here")
                .at(&view.origin.at, "it was created here, with no contents")
                .help(format!("use `copyin({name})` or `copy({name})`, or write the cell first"))
            }),
            _ if shadow.is_stale_on_device(&bytes, &cell) => {
                findings.stale_on_device(what, name, at, cell.host_writer, cell.writer)
            }
            _ => {}
        }
        if is_nan(value) {
            self.loaded_nan.get_or_insert_with(|| (at.clone(), cell.writer));
        }
        if !is_atomic {
            self.race(space, &bytes, (at, "reads"), (cell.written, cell.writer, "wrote"));
        }
        Ok(value)
    }

    fn store(&mut self, addr: Value, value: Value, at: &Span, is_atomic: bool) -> Checked {
        let (space, bytes) = self.locate(addr, value.ty(), at, "writes")?;
        let (new, buffers) = (&value.bits().to_le_bytes()[..bytes.len()], self.shadows.len());
        let Some(shadow) = self.shadows.get_mut(space) else {
            self.locals[space - buffers][bytes].copy_from_slice(new);
            return Ok(());
        };
        let (writer, cells) = (self.checker.findings.kernel_site(at), shadow.cells_of(&bytes));
        let old = shadow.cells[cells.start];
        // Storing what the cell holds already cannot disturb another iteration.
        let may_race =
            !is_atomic && (old.state == State::Unset || shadow.data[bytes.clone()] != *new);
        for cell in &mut shadow.cells[cells] {
            (cell.state, cell.writer, cell.host_writer) = (State::Ahead, writer, Site::default());
            cell.written = if may_race { self.checker.clock } else { cell.written };
        }
        shadow.data[bytes.clone()].copy_from_slice(new);
        shadow.remember_host(&bytes);
        if is_nan(value) {
            let what =
                shadow.view(bytes.start as i64).element(bytes.start as i64, bytes.len() as u64);
            self.report_nan(what, at);
        }
        if may_race {
            self.race(space, &bytes, (at, "writes"), (old.written, old.writer, "wrote"));
            self.race(space, &bytes, (at, "writes"), (old.read, old.reader, "read"));
        }
        Ok(())
    }

    /// Reports it if the earlier access was another iteration's, of a loop that is marked parallel.
    fn race(
        &mut self,
        space: usize,
        bytes: &Range<usize>,
        (at, verb): (&Span, &str),
        (when, site, did): (u64, Site, &str),
    ) {
        let level = self.levels.iter().find(|it| (it.began..it.iteration).contains(&when));
        let Some(level) = level.filter(|it| it.is_promised) else { return };
        let view = self.shadows[space].view(bytes.start as i64);
        self.checker.findings.report(Mistake::Race, level.at, |findings| {
            let what = view.element(bytes.start as i64, bytes.len() as u64);
            Diagnostic::error(format!(
                "the iterations of the parallel loop over `{}` race on {what}",
                level.name
            ))
            .at(at, format!("one iteration {verb} it here"))
            .at(&findings.span(site), format!("another {did} it here"))
            .at(level.at, "this loop is marked as having independent iterations")
            .help("use an `atomic` update, write to a second array, or mark the loop `seq`")
        });
    }

    fn report_nan(&mut self, what: String, at: &Span) {
        self.checker.findings.report(Mistake::NotANumber, &Span::default(), |findings| {
            let error =
                Diagnostic::error(format!("the first NaN goes into {what}")).at(at, "stored here");
            match &self.loaded_nan {
                Some((read, writer)) => error
                    .at(read, "this operand was a NaN already")
                    .at(&findings.span(*writer), "it was copied in here"),
                None => error
                    .at(&self.kernel.at, "in this kernel")
                    .help("look for 0/0, inf - inf, or the root or logarithm of a negative number"),
            }
        });
    }
}
