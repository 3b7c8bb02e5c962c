//! Prints scheduled code as PTX, one arm per operation.
//!
//! An integer narrower than 32 bits lives in a 32-bit register, extended as its type says.

mod addresses;
mod arithmetic;

use std::collections::HashMap;
use std::fmt::Write;

use halocline_ir::{
    AtomicOp, Expr, LocalId, ShuffleMode, Simt, Space, Span, Stmt, Ty, Value, VarId, walk_exprs,
};

use crate::code::{Function, quoted_file};

/// More than these 4 KiB take version 8.1 of PTX, and so a driver of 2023 or later.
const MOST_PARAMS_OF_8_0: usize = 512;

/// The oldest GPUs that run our code, and those that can copy to shared memory in the background.
const OLDEST_TARGET: u32 = 70;
const COPYING_TARGET: u32 = 80;

/// The name of the dynamic shared memory.
const SHARED: &str = "shared_memory";

fn space_of(local: &halocline_ir::Local) -> &'static str {
    if local.is_shared { "shared" } else { "local" }
}

/// A whole module, or `None` if the size of a private array is not a constant.
/// `blocks_per_processor` asks the assembler to leave registers for that many blocks.
pub fn write(function: &Function, threads: u32, blocks_per_processor: u32) -> Option<String> {
    let mut locals = Vec::new();
    walk_exprs(&function.body, &mut |expr| match expr {
        Expr::Local(local) if !locals.contains(local) => locals.push(*local),
        _ => {}
    });
    let mut writer = Writer {
        function,
        text: String::new(),
        registers: [0; 5],
        vars: HashMap::new(),
        labels: 0,
        files: Vec::new(),
        line: (0, 0),
        blocks: HashMap::new(),
        has_locals: !locals.is_empty(),
        local_spaces: function.frame.locals.iter().map(space_of).collect(),
        sets: function.sets(),
        private: HashMap::new(),
        magnitudes: HashMap::new(),
        target: OLDEST_TARGET,
    };
    for (index, &param) in function.params.iter().enumerate() {
        writer.read_param(index, param);
    }
    writer.body(&function.body);

    let params: Vec<_> =
        (0..function.params.len()).map(|i| format!("\t.param .u64 p{i}")).collect();
    let version = if params.len() > MOST_PARAMS_OF_8_0 { "8.1" } else { "8.0" };
    let mut text = format!(
        ".version {version}\n.target sm_{}\n.address_size 64\n\n\
         .extern .shared .align 16 .b8 {SHARED}[];\n\n\
         .visible .entry {}(\n{}\n)\n.maxntid {threads}, 1, 1\n",
        writer.target,
        function.name,
        params.join(",\n")
    );
    if blocks_per_processor > 0 {
        let _ = writeln!(text, ".minnctapersm {blocks_per_processor}");
    }
    text.push_str("{\n");
    for ((kind, prefix), count) in CLASSES.iter().zip(writer.registers) {
        let _ = writeln!(text, "\t.reg .{kind} %{prefix}<{}>;", count + 1);
    }
    for LocalId(local) in locals {
        let bytes = function.frame.locals[local as usize].bytes.constant()?.as_i64().max(1);
        let space = space_of(&function.frame.locals[local as usize]);
        let _ = writeln!(text, "\t.{space} .align 16 .b8 local{local}[{bytes}];");
    }
    let files = (1..).zip(&writer.files).map(|(number, name)| format!(".file {number} {name}\n"));
    Some(text + &writer.text + "\tret;\n}\n" + &files.collect::<String>())
}

const CLASSES: [(&str, &str); 5] =
    [("pred", "p"), ("b32", "r"), ("b64", "rd"), ("f32", "f"), ("f64", "fd")];

fn class(ty: Ty) -> usize {
    match ty {
        Ty::Bool => 0,
        Ty::F32 => 3,
        Ty::F64 => 4,
        _ if ty.bytes() == 8 => 2,
        _ => 1,
    }
}

fn untyped(ty: Ty) -> &'static str {
    CLASSES[class(ty)].0
}

/// The type as memory holds it.
fn exact(ty: Ty) -> &'static str {
    match ty {
        Ty::Bool | Ty::U8 => "u8",
        Ty::I8 => "s8",
        Ty::I16 => "s16",
        Ty::U16 => "u16",
        Ty::I32 => "s32",
        Ty::U32 => "u32",
        Ty::I64 => "s64",
        Ty::U64 | Ty::Ptr => "u64",
        Ty::F32 => "f32",
        Ty::F64 => "f64",
    }
}

/// The type as a register holds it.
fn typed(ty: Ty) -> &'static str {
    match ty.bytes() {
        1 | 2 if ty.is_signed() => "s32",
        1 | 2 => "u32",
        _ => exact(ty),
    }
}

fn immediate(value: Value) -> String {
    match value.ty() {
        Ty::F32 => format!("0f{:08X}", value.bits()),
        Ty::F64 => format!("0d{:016X}", value.bits()),
        _ if value.as_i64() == i64::MIN => format!("0x{:X}", value.bits()),
        _ => value.as_i64().to_string(),
    }
}

/// An integer constant that fits 32 bits.
fn small(number: &Expr) -> Option<i32> {
    i32::try_from(number.as_const()?.as_i64()).ok()
}

struct Writer<'a> {
    function: &'a Function,
    text: String,
    registers: [u32; 5],
    vars: HashMap<VarId, String>,
    labels: u32,
    /// The user's files, numbered from 1, and the file and line that were marked last.
    files: Vec<String>,
    line: (usize, u32),
    /// The PTX label after each open block; a body may be scheduled more than once.
    blocks: HashMap<u32, String>,
    has_locals: bool,
    local_spaces: Vec<&'static str>,
    /// How many statements set each variable.
    sets: Vec<u32>,
    /// For a pointer that only ever leads into a private array, its address in the local space.
    private: HashMap<VarId, String>,
    /// For a variable that only ever holds a double's absolute value, its [`Writer::magnitude`].
    magnitudes: HashMap<VarId, String>,
    target: u32,
}

macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let _ = writeln!($writer.text, "\t{};", format_args!($($format)*));
    }};
}
use emit;

impl Writer<'_> {
    fn fresh(&mut self, ty: Ty) -> String {
        let class = class(ty);
        self.registers[class] += 1;
        format!("%{}{}", CLASSES[class].1, self.registers[class])
    }

    fn var(&mut self, var: VarId) -> String {
        if !self.vars.contains_key(&var) {
            let register = self.fresh(self.function.frame.ty(var));
            self.vars.insert(var, register);
        }
        self.vars[&var].clone()
    }

    fn new_label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    fn place(&mut self, label: &str) {
        let _ = writeln!(self.text, "{label}:");
    }

    fn read_param(&mut self, index: usize, param: VarId) {
        let (ty, word, to) = (self.function.frame.ty(param), self.fresh(Ty::U64), self.var(param));
        emit!(self, "ld.param.u64 {word}, [p{index}]");
        if ty == Ty::F32 {
            let low = self.fresh(Ty::U32);
            emit!(self, "cvt.u32.u64 {low}, {word}");
            emit!(self, "mov.b32 {to}, {low}");
        } else if ty == Ty::F64 {
            emit!(self, "mov.b64 {to}, {word}");
        } else {
            self.cast(&to, ty, &word, Ty::U64);
        }
    }

    fn body(&mut self, body: &[Stmt]) {
        body.iter().for_each(|stmt| self.stmt(stmt));
    }

    /// The assembler keeps these marks for profilers and sanitizers, and its code is the same.
    fn mark_line(&mut self, at: &Span) {
        let name = quoted_file(at);
        let file = 1 + self.files.iter().position(|it| *it == name).unwrap_or_else(|| {
            self.files.push(name);
            self.files.len() - 1
        });
        if std::mem::replace(&mut self.line, (file, at.line)) != self.line {
            let _ = writeln!(self.text, "\t.loc {file} {} 0", at.line);
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        stmt.place().into_iter().for_each(|at| self.mark_line(at));
        match stmt {
            Stmt::Assign(var, value)
                if self.sets[var.index()] == 1
                    && let Some(address) = self.private_address(value) =>
            {
                let (to, own) = (self.var(*var), self.fresh(Ty::Ptr));
                emit!(self, "mov.u64 {own}, {address}");
                emit!(self, "cvta.local.u64 {to}, {own}");
                self.private.insert(*var, own);
            }
            Stmt::Assign(var, value) => {
                if let (1, Some(magnitude)) = (self.sets[var.index()], self.magnitude(value)) {
                    self.magnitudes.insert(*var, magnitude);
                }
                let to = self.var(*var);
                self.compute(&to, value);
            }
            Stmt::Store { addr, value, space, .. } => {
                let stored =
                    if value.ty() == Ty::Bool { &value.clone().cast(Ty::U8) } else { value };
                let (from, (space, addr)) = (self.register(stored), self.cell(addr, *space));
                emit!(self, "st{space}.{} {addr}, {from}", exact(value.ty()));
            }
            Stmt::Atomic { op, addr, value, old, .. } => self.atomic(op, addr, value, *old),
            Stmt::If { cond, then, otherwise } => self.branch(cond, then, otherwise),
            Stmt::For(counted) => {
                let (index, count) = (self.var(counted.index), self.fresh(Ty::I64));
                let (top, end, done) = (self.new_label(), self.new_label(), self.fresh(Ty::Bool));
                self.compute(&count, &counted.count);
                emit!(self, "mov.b64 {index}, 0");
                self.place(&top);
                emit!(self, "setp.ge.s64 {done}, {index}, {count}");
                emit!(self, "@{done} bra {end}");
                self.body(&counted.body);
                emit!(self, "add.s64 {index}, {index}, 1");
                emit!(self, "bra {top}");
                self.place(&end);
            }
            Stmt::Loop { body, .. } => {
                let top = self.new_label();
                self.place(&top);
                self.body(body);
                emit!(self, "bra {top}");
            }
            Stmt::Block { label, body } => {
                let end = self.new_label();
                self.blocks.insert(label.0, end.clone());
                self.body(body);
                self.place(&end);
            }
            Stmt::Exit(label) => emit!(self, "bra {}", self.blocks[&label.0]),
            Stmt::Simt(simt) => self.simt(simt),
            Stmt::Call { .. } | Stmt::Region(_) | Stmt::Host(_) => {
                unreachable!("a validated kernel holds no call, region or host operation")
            }
        }
    }

    fn branch(&mut self, cond: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        let cond = self.register(cond);
        if let ([Stmt::Exit(label)], []) = (then, otherwise) {
            return emit!(self, "@{cond} bra {}", self.blocks[&label.0]);
        }
        let (other, end) = (self.new_label(), self.new_label());
        emit!(self, "@!{cond} bra {other}");
        self.body(then);
        if !otherwise.is_empty() {
            emit!(self, "bra {end}");
        }
        self.place(&other);
        if !otherwise.is_empty() {
            self.body(otherwise);
            self.place(&end);
        }
    }

    fn atomic(&mut self, op: &AtomicOp, addr: &Expr, value: &Expr, old: Option<VarId>) {
        let ty = value.ty();
        let (addr, mut operands) = (self.address(addr, Space::Any), self.register(value));
        let bits = if ty.bytes() == 8 { "b64" } else { "b32" };
        let (name, kind) = match op {
            AtomicOp::Add if ty.is_float() => ("add", exact(ty)),
            AtomicOp::Add => ("add", exact(ty.unsigned())),
            AtomicOp::Min => ("min", exact(ty)),
            AtomicOp::Max => ("max", exact(ty)),
            AtomicOp::And => ("and", bits),
            AtomicOp::Or => ("or", bits),
            AtomicOp::Xor => ("xor", bits),
            AtomicOp::Exchange => ("exch", bits),
            AtomicOp::CompareExchange(expected) => {
                operands = format!("{}, {operands}", self.register(expected));
                ("cas", bits)
            }
        };
        let space = self.space(Space::Any);
        if old.is_none() && !matches!(op, AtomicOp::Exchange | AtomicOp::CompareExchange(_)) {
            return emit!(self, "red{space}.{name}.{kind} {addr}, {operands}");
        }
        let to = match old {
            Some(var) => self.var(var),
            None => self.fresh(ty),
        };
        emit!(self, "atom{space}.{name}.{kind} {to}, {addr}, {operands}");
    }

    fn simt(&mut self, simt: &Simt) {
        match simt {
            Simt::Barrier => emit!(self, "bar.sync 0"),
            Simt::Prefetch(addr) => {
                let addr = self.address(addr, Space::Global);
                emit!(self, "prefetch.global.L2 {addr}");
            }
            Simt::Estimate { to, of, is_of_root } => {
                let (to, of) = (self.var(*to), self.register(of));
                let name = if *is_of_root { "rsqrt" } else { "rcp" };
                emit!(self, "{name}.approx.ftz.f64 {to}, {of}");
            }
            Simt::StartCopy { to, from, bytes } => {
                let (to, from) =
                    (self.address(to, Space::Shared), self.address(from, Space::Global));
                // Only the widest can pass the first cache by.
                let caches = if *bytes == 16 { "cg" } else { "ca" };
                emit!(self, "cp.async.{caches}.shared.global {to}, {from}, {bytes}");
                self.target = COPYING_TARGET;
            }
            Simt::CommitCopies => emit!(self, "cp.async.commit_group"),
            Simt::AwaitCopies(left) => emit!(self, "cp.async.wait_group {left}"),
            Simt::Shuffle { to, value, mode, lanes } => {
                let (ty, to) = (value.ty(), self.var(*to));
                let (mode, clamp) = match mode {
                    ShuffleMode::Up => ("up", 0),
                    ShuffleMode::Down => ("down", 31),
                    ShuffleMode::Xor => ("bfly", 31),
                    ShuffleMode::Lane => ("idx", 31),
                };
                let shuffle = |writer: &mut Self, to: &str, from: &str| {
                    emit!(writer, "shfl.sync.{mode}.b32 {to}, {from}, {lanes}, {clamp}, -1");
                };
                if ty == Ty::Bool {
                    let (from, moved) =
                        (self.register(&value.clone().cast(Ty::U32)), self.fresh(Ty::U32));
                    shuffle(self, &moved, &from);
                    self.cast(&to, ty, &moved, Ty::U32);
                } else if ty.bytes() == 8 {
                    let from = self.register(value);
                    let [low, high, new_low, new_high] = [(); 4].map(|()| self.fresh(Ty::U32));
                    emit!(self, "mov.b64 {{{low}, {high}}}, {from}");
                    shuffle(self, &new_low, &low);
                    shuffle(self, &new_high, &high);
                    emit!(self, "mov.b64 {to}, {{{new_low}, {new_high}}}");
                } else {
                    let from = self.register(value);
                    shuffle(self, &to, &from);
                }
            }
            Simt::LoadVector { to, addr, space } => {
                let ty = exact(self.function.frame.ty(to[0]));
                let cells: Vec<_> = to.iter().map(|&var| self.var(var)).collect();
                let (addr, space) = (self.address(addr, *space), self.space(*space));
                emit!(self, "ld{space}.v{}.{ty} {{{}}}, {addr}", cells.len(), cells.join(", "));
            }
            Simt::StoreVector { addr, values, space } => {
                let ty = exact(values[0].ty());
                let cells: Vec<_> = values.iter().map(|value| self.register(value)).collect();
                let (addr, space) = (self.address(addr, *space), self.space(*space));
                emit!(self, "st{space}.v{}.{ty} {addr}, {{{}}}", cells.len(), cells.join(", "));
            }
        }
    }
}
