//! Prints scheduled code as C that gcc and clang both accept.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use halocline_ir::{
    AtomicOp, BinOp, CmpOp, Expr, Label, Schedule, Simt, Span, Stmt, Ty, UnOp, Value, walk,
    walk_exprs,
};

use super::parts::{Call, Parts};
use crate::code::{Function, quoted_file};

/// What every file of generated C starts with.
pub const PRELUDE: &str = include_str!("prelude.h");

/// The time that clang takes over a run of stores grows with the square of their number, or faster.
/// So a run of more than the first number is fenced off in pieces of the second.
const LONGEST_RUN: usize = 200;
const PIECE_OF_RUN: usize = 32;

/// `void NAME(const u64 *words)`.
pub fn write(function: &Function) -> String {
    let mut parts = Parts::default();
    let text = write_from(function, &mut parts, None, "");
    parts.text + &text
}

/// With `at`, the function's own place, each line is marked with its place in the user's files.
/// `more` is code that follows the declarations. The text of `parts` has to come before this.
pub(super) fn write_from(
    function: &Function,
    parts: &mut Parts,
    at: Option<Span>,
    more: &str,
) -> String {
    let (body, calls) = parts.take_from(function);
    let mut vars = BTreeSet::from_iter(calls.values().flat_map(|it| it.vars.clone()));
    let mut locals = BTreeSet::from_iter(calls.values().flat_map(|it| it.locals.clone()));
    walk(&body, &mut |stmt| vars.extend(stmt.assigned()));
    walk_exprs(&body, &mut |expr| match expr {
        Expr::Var(var, _) => drop(vars.insert(*var)),
        Expr::Local(local) => drop(locals.insert(*local)),
        _ => {}
    });
    let mut writer = Writer { calls, at, ..Writer::default() };
    writer.open(format!("void {}(const u64 *words)", function.name));
    for (word, param) in function.params.iter().enumerate() {
        vars.remove(param);
        let ty = function.frame.ty(*param);
        let value = match ty {
            Ty::F32 | Ty::F64 => format!("{}_from_bits(words[{word}])", name(ty)),
            _ => format!("({})words[{word}]", name(ty)),
        };
        writer.line(format!("const {} v{} = {value};", name(ty), param.0));
    }
    for var in vars {
        writer.line(format!("{} v{};", name(function.frame.ty(var)), var.0));
    }
    for local in locals {
        let bytes = &function.frame.locals[local.index()].bytes;
        let bytes =
            bytes.constant().map_or_else(|| expr(bytes), |bytes| bytes.as_i64().to_string());
        writer.line(format!("char local{}[{bytes} + 1] __attribute__((aligned(64)));", local.0));
    }
    more.lines().for_each(|line| writer.line(line.into()));
    writer.body(&body);
    writer.close();
    writer.text
}

/// The statements of a function's body.
pub(super) fn statements(body: &[Stmt]) -> String {
    let mut writer = Writer { depth: 1, ..Writer::default() };
    writer.body(body);
    writer.text
}

pub(super) fn name(ty: Ty) -> &'static str {
    match ty {
        Ty::Bool => "_Bool",
        Ty::I8 => "i8",
        Ty::U8 => "u8",
        Ty::I16 => "i16",
        Ty::U16 => "u16",
        Ty::I32 => "i32",
        Ty::U32 => "u32",
        Ty::I64 => "i64",
        Ty::U64 => "u64",
        Ty::F32 => "f32",
        Ty::F64 => "f64",
        Ty::Ptr => "ptr",
    }
}

#[derive(Default)]
struct Writer {
    text: String,
    depth: usize,
    labels: u32,
    /// The C label after each open block; a body may be scheduled more than once.
    blocks: HashMap<u32, u32>,
    /// What stands for each block that has become a function.
    calls: HashMap<Label, Call>,
    /// The last place that a statement had, if lines are marked.
    at: Option<Span>,
}

impl Writer {
    fn line(&mut self, line: String) {
        if let Some(at) = &self.at {
            let _ = writeln!(self.text, "#line {} {}", at.line.max(1), quoted_file(at));
        }
        let _ = writeln!(self.text, "{:1$}{line}", "", 2 * self.depth);
    }

    fn open(&mut self, head: String) {
        self.line(head + " {");
        self.depth += 1;
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.line("}".into());
    }

    fn nested(&mut self, head: String, body: &[Stmt]) {
        let at = self.at.clone();
        self.open(head);
        self.body(body);
        self.at = at;
        self.close();
    }

    fn body(&mut self, body: &[Stmt]) {
        let is_store = |stmt: &Stmt| matches!(stmt, Stmt::Store { .. });
        let (is_long, mut stores) =
            (body.iter().filter(|it| is_store(it)).count() > LONGEST_RUN, 0);
        for stmt in body {
            self.stmt(stmt);
            stores += usize::from(is_store(stmt));
            if is_long && stores == PIECE_OF_RUN {
                self.line("FENCE".into());
                stores = 0;
            }
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if let Some(at) = &mut self.at {
            stmt.place().into_iter().for_each(|place| at.clone_from(place));
        }
        match stmt {
            Stmt::Assign(var, value) => self.line(format!("v{} = {};", var.0, expr(value))),
            Stmt::Store { addr, value, .. } => {
                self.line(format!("{} = {};", cell(value.ty(), addr), expr(value)));
            }
            Stmt::Atomic { op, addr, value, old, .. } => {
                let update = match op {
                    AtomicOp::Add => "old + value".into(),
                    AtomicOp::Min => "value < old ? value : old".into(),
                    AtomicOp::Max => "value > old ? value : old".into(),
                    AtomicOp::And => "old & value".into(),
                    AtomicOp::Or => "old | value".into(),
                    AtomicOp::Xor => "old ^ value".into(),
                    AtomicOp::Exchange => "value".into(),
                    AtomicOp::CompareExchange(expected) => {
                        format!("old == {} ? value : old", expr(expected))
                    }
                };
                let to = old.map_or(String::new(), |var| format!("v{} = ", var.0));
                let (ty, addr, value) = (name(value.ty()), expr(addr), expr(value));
                self.line(format!("{to}ATOMIC({ty}, {addr}, {value}, {update});"));
            }
            Stmt::If { cond, then, otherwise } => {
                self.nested(format!("if ({})", expr(cond)), then);
                if !otherwise.is_empty() {
                    self.nested("else".into(), otherwise);
                }
            }
            Stmt::For(counted) => {
                let (index, count) = (counted.index.0, expr(&counted.count));
                self.open(String::new());
                self.line(format!("const i64 count{index} = {count};"));
                match counted.info.schedule {
                    Schedule::Independent => self.line("INDEPENDENT".into()),
                    Schedule::Seq => self.line("SHORT".into()),
                    Schedule::Auto | Schedule::Threads => {}
                }
                let head = format!("for (v{index} = 0; v{index} < count{index}; v{index}++)");
                self.nested(head, &counted.body);
                self.close();
            }
            Stmt::Loop { body, .. } => self.nested("for (;;)".into(), body),
            Stmt::Block { label, .. } if self.calls.contains_key(label) => {
                self.line(self.calls[label].text.clone())
            }
            Stmt::Block { label, body } => {
                self.labels += 1;
                let end = self.labels;
                self.blocks.insert(label.0, end);
                self.body(body);
                self.line(format!("after{end}:;"));
            }
            Stmt::Exit(label) => self.line(format!("goto after{};", self.blocks[&label.0])),
            Stmt::Simt(Simt::Prefetch(addr)) => {
                self.line(format!("__builtin_prefetch({}, 0, 2);", expr(addr)))
            }
            Stmt::Call { .. } | Stmt::Region(_) | Stmt::Host(_) | Stmt::Simt(_) => {
                unreachable!(
                    "code scheduled for a CPU holds no call, region, host or GPU operation"
                )
            }
        }
    }
}

fn cell(ty: Ty, addr: &Expr) -> String {
    format!("*({} *){}", name(ty), expr(addr))
}

fn constant(value: Value) -> String {
    match value.ty() {
        Ty::F32 | Ty::F64 => format!("{}_from_bits({:#x}u)", name(value.ty()), value.bits()),
        ty if i32::try_from(value.as_i64()).is_ok() => format!("({}){}", name(ty), value.as_i64()),
        ty => format!("({}){:#x}u", name(ty), value.bits()),
    }
}

/// Text that binds as tightly as a cast does.
fn expr(node: &Expr) -> String {
    let ty = node.ty();
    let cast = name(ty);
    let builtin = |function: &str, args: &[&Expr]| {
        let args: Vec<_> = args.iter().map(|arg| expr(arg)).collect();
        format!("__builtin_{function}{}({})", if ty == Ty::F32 { "f" } else { "" }, args.join(", "))
    };
    // Signed overflow is undefined in C and wraps in the IR.
    let wrapping = if ty.bytes() == 8 { "(u64)" } else { "(u32)" };
    let wrapping = if ty.is_int() { wrapping } else { "" };
    match node {
        Expr::Const(value) => constant(*value),
        Expr::Var(var, _) => format!("v{}", var.0),
        Expr::Local(local) => format!("local{}", local.0),
        Expr::Offset(base, bytes) => format!("({} + {})", expr(base), expr(bytes)),
        Expr::Load { addr, .. } => cell(ty, addr),
        Expr::Unary(op, a) => match op {
            UnOp::Neg => format!("({cast})-{wrapping}({})", expr(a)),
            UnOp::Not if ty == Ty::Bool => format!("!{}", expr(a)),
            UnOp::Not => format!("({cast})~{}", expr(a)),
            UnOp::Abs if ty.is_signed() => format!("({cast})i64_abs({})", expr(a)),
            UnOp::Abs if ty.is_int() => expr(a),
            UnOp::Abs => builtin("fabs", &[a]),
            UnOp::Sqrt => builtin("sqrt", &[a]),
            UnOp::Floor => builtin("floor", &[a]),
            UnOp::Ceil => builtin("ceil", &[a]),
            UnOp::Trunc => builtin("trunc", &[a]),
            UnOp::Rint => builtin("rint", &[a]),
        },
        Expr::Binary(op, a, b) => {
            let (a, b) = (expr(a), expr(b));
            let (symbol, via) = match op {
                BinOp::Min => return format!("{cast}_min({a}, {b})"),
                BinOp::Max => return format!("{cast}_max({a}, {b})"),
                BinOp::Add => ("+", wrapping),
                BinOp::Sub => ("-", wrapping),
                BinOp::Mul => ("*", wrapping),
                BinOp::Shl => ("<<", wrapping),
                BinOp::Div => ("/", ""),
                BinOp::Rem => ("%", ""),
                BinOp::And => ("&", ""),
                BinOp::Or => ("|", ""),
                BinOp::Xor => ("^", ""),
                BinOp::Shr => (">>", ""),
            };
            format!("({cast})({via}{a} {symbol} {via}{b})")
        }
        Expr::Compare(op, a, b) => {
            let symbol = match op {
                CmpOp::Eq => "==",
                CmpOp::Ne => "!=",
                CmpOp::Lt => "<",
                CmpOp::Le => "<=",
                CmpOp::Gt => ">",
                CmpOp::Ge => ">=",
            };
            format!("({} {symbol} {})", expr(a), expr(b))
        }
        Expr::Bitcast(_, a) if ty.is_float() => format!("{cast}_from_bits({})", expr(a)),
        Expr::Bitcast(_, a) if a.ty().is_float() => {
            format!("({cast}){}_bits({})", name(a.ty()), expr(a))
        }
        Expr::Cast(_, a) | Expr::Bitcast(_, a) => format!("({cast}){}", expr(a)),
        Expr::Select(cond, a, b) => format!("({cast})({} ? {} : {})", expr(cond), expr(a), expr(b)),
        Expr::Fma(a, b, c) => builtin("fma", &[a, b, c]),
        Expr::Thread(..) => unreachable!("code scheduled for a CPU has no thread index"),
    }
}
