//! Carries out a construct: the scalar control flow around its data operations and launches.

use std::ops::Range;

use anyhow::{Result, bail};
use halocline_ir::{
    Construct, Counter, Diagnostic, Expr, HostOp, LOG_WORDS, Label, Section, Span, Stmt, Ty, Value,
    VarId, walk,
};

use super::Host;
use super::apart::Question;
use super::repeats::Tracer;
use super::section::Extent;
use crate::command::Origin;

/// `acc_async_sync`.
const ASYNC_SYNC: i64 = -2;
/// No block has this label, so an exit to it leaves them all.
const END_OF_TRIAL: Label = Label(u32::MAX);

/// A construct, and what its statements say of it.
pub struct Known {
    pub construct: &'static Construct,
    number: usize,
    /// Its variables before any is set.
    zeros: Vec<Value>,
    is_compute: bool,
    /// The element zero of each section that it copies out.
    copied_out: Vec<Expr>,
}

impl Known {
    pub fn of(number: usize, construct: &'static Construct) -> Known {
        let zeros = construct.frame.vars.iter().map(|var| Value::from_bits(var.ty, 0)).collect();
        let mut known =
            Known { construct, number, zeros, is_compute: false, copied_out: Vec::new() };
        walk(&construct.body, &mut |stmt| match stmt {
            Stmt::Host(op) if let HostOp::Exit { section, copy_out: true, .. } = &**op => {
                known.copied_out.push(section.base.clone())
            }
            Stmt::Host(op) => known.is_compute |= matches!(**op, HostOp::Launch(_)),
            _ => {}
        });
        known
    }
}

/// One visit of the host program to a construct.
pub struct Visit<'a> {
    pub construct: &'a Construct,
    known: &'a Known,
    pub vars: Vec<Value>,
    /// For each section that it has entered: the address of element zero, and of the section.
    pub entered: Vec<(u64, u64)>,
    /// The sections that it has entered by clause: the address of element zero, the bytes, and
    /// whether the user has given those.
    pub sections: Vec<(u64, Range<u64>, bool)>,
    /// Of the sections that it has had kept, those that come back and those that do not.
    pub copied_out: Vec<Range<u64>>,
    pub only_copied_in: Vec<Range<u64>>,
    /// What the host had in those of the latter that a kernel has written, by address.
    pub saved: Vec<(u64, Vec<u8>)>,
    /// The starts of the mappings in which it has been shown rows.
    pub homes: Vec<u64>,
    /// What each of the construct's cells was read as.
    pub cells: Vec<u64>,
    /// What the next branch has to know, and whether its arms are only being tried.
    pub doubts: Vec<Question>,
    pub is_trial: bool,
    /// A kernel has run since they were read.
    has_launched: bool,
    scratch: Vec<Vec<u64>>,
    pub tracer: Tracer,
}

impl Visit<'_> {
    /// That of its construct in the program.
    pub fn number(&self) -> usize {
        self.known.number
    }

    pub fn copies_out(&self, section: &Section) -> bool {
        self.known.copied_out.contains(&section.base)
    }

    pub fn answer(&mut self, var: VarId, holds: bool) {
        self.vars[var.index()] = Value::bool(holds);
        self.tracer.set(var, Value::bool(holds));
    }

    pub fn eval(&self, expr: &Expr) -> Result<Value> {
        let fault = || {
            Diagnostic::error("an integer division by zero")
                .at(&self.construct.at, "in this region")
        };
        Ok(expr.eval_with(|var| Some(self.vars[var.index()])).ok_or_else(fault)?)
    }
}

impl Host {
    pub fn carry_out(&mut self, known: &'static Known, words: &mut [u64]) -> Result<()> {
        let construct = known.construct;
        self.queue.engine().profile.ledger().into_iter().for_each(|it| it.arrive(Some(construct)));
        let mut visit = Visit {
            construct,
            known,
            vars: known.zeros.clone(),
            entered: Vec::new(),
            sections: Vec::new(),
            copied_out: Vec::new(),
            only_copied_in: Vec::new(),
            saved: Vec::new(),
            homes: Vec::new(),
            cells: Vec::new(),
            doubts: Vec::new(),
            is_trial: false,
            has_launched: false,
            scratch: Vec::new(),
            tracer: Tracer::default(),
        };
        self.present.visit += 1;
        for (input, &word) in construct.inputs.iter().zip(&*words) {
            visit.vars[input.index()] = Value::from_bits(construct.frame.ty(*input), word);
        }
        self.read_cells(&mut visit)?;
        let is_done = known.is_compute && self.repeat(&mut visit)?;
        for (index, stmt) in construct.body.iter().enumerate().take_while(|_| !is_done) {
            // A scalar has to be back when the call returns.
            if let (Stmt::Host(op), []) = (stmt, &construct.outputs[..])
                && let HostOp::Async { queue } = &**op
                && visit.eval(queue)?.as_i64() != ASYNC_SYNC
            {
                self.unfinished = Some((visit, &construct.body[index + 1..]));
                return Ok(());
            }
            self.stmt(&mut visit, stmt)?;
        }
        self.end(&mut visit)?;
        for (input, word) in construct.inputs.iter().zip(words) {
            if construct.outputs.contains(input) {
                *word = visit.vars[input.index()].bits();
            }
        }
        Ok(())
    }

    /// Carries out what an `async` construct has left.
    pub fn catch_up(&mut self) -> Result<()> {
        let Some((mut visit, rest)) = self.unfinished.take() else { return Ok(()) };
        self.body(&mut visit, rest)?;
        self.end(&mut visit)
    }

    fn end(&mut self, visit: &mut Visit) -> Result<()> {
        self.write_cells(visit)?;
        visit.saved.iter().try_for_each(|(address, bytes)| self.restore(*address, bytes))?;
        self.settle()?;
        self.keep_trace(visit);
        // From here on, nothing is in use.
        self.present.visit += 1;
        visit.scratch.iter().try_for_each(|memory| self.unmap(memory.as_ptr() as u64))
    }

    /// Returns the label of an exit that leaves the body.
    pub fn body(&mut self, visit: &mut Visit, body: &'static [Stmt]) -> Result<Option<Label>> {
        for stmt in body {
            if let Some(label) = self.stmt(visit, stmt)? {
                return Ok(Some(label));
            }
        }
        Ok(None)
    }

    fn stmt(&mut self, visit: &mut Visit, stmt: &'static Stmt) -> Result<Option<Label>> {
        // A kernel may have written a cell under another name. Leaving a section reads none.
        let is_exit = matches!(stmt, Stmt::Host(op) if matches!(**op, HostOp::Exit { .. } | HostOp::Async { .. }));
        if !is_exit && std::mem::take(&mut visit.has_launched) {
            self.read_cells(visit)?;
        }
        visit.tracer.before(stmt);
        match stmt {
            Stmt::Assign(var, value) => visit.vars[var.index()] = visit.eval(value)?,
            Stmt::If { cond, then, otherwise } => {
                if !visit.doubts.is_empty() {
                    self.settle_doubts(visit, [otherwise, then])?;
                }
                return self
                    .body(visit, if visit.eval(cond)?.is_true() { then } else { otherwise });
            }
            Stmt::For(counted) => {
                for index in 0..visit.eval(&counted.count)?.as_i64() {
                    visit.vars[counted.index.index()] = Value::int(Ty::I64, index);
                    if let Some(label) = self.body(visit, &counted.body)? {
                        return Ok(Some(label));
                    }
                }
            }
            Stmt::Loop { body, .. } => loop {
                if let Some(label) = self.body(visit, body)? {
                    return Ok(Some(label));
                }
            },
            Stmt::Block { label, body } => {
                return Ok(self.body(visit, body)?.filter(|exit| exit != label));
            }
            Stmt::Exit(label) => return Ok(Some(*label)),
            Stmt::Host(op) if let (HostOp::Launch(kernel), true) = (&**op, visit.is_trial) => {
                self.map_launch(visit, *kernel)?;
                return Ok(Some(END_OF_TRIAL));
            }
            Stmt::Host(op) => self.host_op(visit, op)?,
            _ => bail!(
                Diagnostic::internal("a construct holds device code").at(&visit.construct.at, "")
            ),
        }
        Ok(None)
    }

    fn host_op(&mut self, visit: &mut Visit, op: &HostOp) -> Result<()> {
        match op {
            HostOp::Enter { section, action, counter } => {
                let extent = Extent::of(section, visit)?;
                visit.entered.push((extent.base, extent.hull.start));
                let is_given = !section.implicit && !extent.hull.is_empty();
                visit.sections.push((extent.base, extent.hull.clone(), is_given));
                match visit.known.is_compute && *counter == Counter::Structured {
                    true => self.enter_for_region(visit, &extent, *action),
                    false => self.enter(&extent, *action, *counter),
                }
            }
            HostOp::Exit { section, copy_out, counter, finalize } => self.exit(
                &Extent::of(section, visit)?,
                *copy_out,
                *counter,
                *finalize,
                visit.entered.is_empty(),
            ),
            HostOp::Update { section, to, if_present } => {
                self.update(&Extent::of(section, visit)?, *to, *if_present)
            }
            // Every call begins by catching up with whatever the host could observe.
            HostOp::Wait | HostOp::Async { .. } => Ok(()),
            HostOp::Rename { name, address } => {
                let address = visit.eval(address)?.bits();
                self.outputs.iter_mut().try_for_each(|outputs| outputs.rename(name, address))
            }
            HostOp::Launch(kernel) => {
                visit.has_launched = true;
                self.launch(visit, *kernel)
            }
            HostOp::Apart { pointers, result } => {
                let pointers = [visit.eval(&pointers[0])?.bits(), visit.eval(&pointers[1])?.bits()];
                self.ask_apart(visit, (pointers, *result));
                Ok(())
            }
            HostOp::Rows { table, stride, unit, results, name, at } => {
                let (first, pitch) =
                    self.follow(visit, visit.eval(table)?.bits(), *stride, *unit, (name, at))?;
                visit.vars[results[0].index()] = Value::from_bits(Ty::Ptr, first);
                visit.vars[results[1].index()] = Value::int(Ty::I64, pitch);
                Ok(())
            }
            HostOp::Fetch { address, result } => {
                let ty = visit.construct.frame.ty(*result);
                let bits = self.member(visit.eval(address)?.bits(), ty)?;
                visit.vars[result.index()] = Value::from_bits(ty, bits);
                Ok(())
            }
            HostOp::Combine { address, op, value, result } => {
                let is_done = self.combine(visit.eval(address)?.bits(), *op, visit.eval(value)?)?;
                visit.answer(*result, is_done);
                Ok(())
            }
            HostOp::Watch { name, at, address, value, deed } => {
                super::check::checker().watch(
                    name,
                    at,
                    visit.eval(address)?.bits(),
                    visit.eval(value)?.bits(),
                    *deed,
                );
                Ok(())
            }
            HostOp::FlushModes { flags: [results, operands] } => {
                visit.answer(*results, self.float_modes.flushes_results);
                visit.answer(*operands, self.float_modes.flushes_operands);
                Ok(())
            }
            HostOp::Log { pointer } => {
                let log = self.scratch(visit, *pointer, 8 * LOG_WORDS, &visit.construct.at)?;
                self.store(log, 0, &[0; 8])
            }
            HostOp::Print { log, sites } => self.print_log(visit.eval(log)?.bits(), sites),
            HostOp::Scratch { pointer, bytes, at } => {
                let bytes = visit.eval(bytes)?.as_i64().max(1) as u64;
                self.scratch(visit, *pointer, bytes, at).map(drop)
            }
        }
    }

    /// Gives its start.
    fn scratch(&mut self, visit: &mut Visit, pointer: VarId, bytes: u64, at: &Span) -> Result<u64> {
        // Host memory that is never touched gives the array addresses of its own.
        let mut memory: Vec<u64> = Vec::new();
        memory.try_reserve_exact(bytes.div_ceil(8) as usize)?;
        let start = memory.as_ptr() as u64;
        visit.scratch.push(memory);
        visit.vars[pointer.index()] = Value::from_bits(Ty::Ptr, start);
        let origin = Origin { name: visit.construct.frame.name(pointer).into(), at: at.clone() };
        let mapping = self.map(start..start + bytes, origin, false)?;
        (mapping.is_scratch, mapping.counts) = (true, [1, 0]);
        Ok(start)
    }
}
