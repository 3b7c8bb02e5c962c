//! The IR as text, which [`Listing`] parses back.
//!
//! ```text
//! kernel main_7(a.0: ptr, n.1: i32) reduction(+ sum.2) at "main.c":7 {
//!   var sum.2: f64
//!   axis i: %3 < i64(n.1) promised
//!   sum.2 = sum.2 + f64[a.0 + (%3 * 8)]
//! }
//! ```
//!
//! A variable is `name.N`, or `%N` if it has no name, and a private array is `&name.N`. A variable
//! is declared only if no assignment or loop gives its type first. An integer with no suffix is an
//! `i64`. Operators have no precedence, so brackets stand wherever two different ones meet.
//!
//! `{}` leaves out the places of memory accesses and calls, and variables that nothing uses.
//! `{:#}` leaves out nothing, so parsing it gives an equal value.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use crate::{
    AtomicOp, Axis, BinOp, CmpOp, Construct, Counter, Expr, Frame, HostOp, Kernel, Listing,
    LocalId, PrintSite, Privates, Program, Reduction, Routine, Schedule, Section, Simt, Space,
    Span, Stmt, Ty, UnOp, Unit, Value, VarId, walk,
};

/// Longer signs come before those that they begin with.
pub(crate) const INFIX: [(&str, BinOp); 10] = [
    ("+", BinOp::Add),
    ("-", BinOp::Sub),
    ("*", BinOp::Mul),
    ("/", BinOp::Div),
    ("%", BinOp::Rem),
    ("&", BinOp::And),
    ("|", BinOp::Or),
    ("^", BinOp::Xor),
    ("<<", BinOp::Shl),
    (">>", BinOp::Shr),
];

pub(crate) const COMPARISONS: [(&str, CmpOp); 6] = [
    ("==", CmpOp::Eq),
    ("!=", CmpOp::Ne),
    ("<=", CmpOp::Le),
    ("<", CmpOp::Lt),
    (">=", CmpOp::Ge),
    (">", CmpOp::Gt),
];

impl Display for Ty {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&lower(self))
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.ty() {
            Ty::Bool => write!(f, "{}", self.is_true()),
            Ty::Ptr => write!(f, "{:#x}", self.bits()),
            Ty::F32 => write!(f, "{:?}f", f32::from_bits(self.bits() as u32)),
            Ty::F64 => write!(f, "{:?}", self.as_f64()),
            _ => write!(f, "{}", self.as_i128()),
        }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Frame::default().show(self).fmt(f)
    }
}

impl Frame {
    /// An expression with this frame's names in it.
    pub fn show<'a>(&'a self, expr: &'a Expr) -> impl Display + 'a {
        fmt::from_fn(move |f| Printer::new(self, f).write_expr(f, expr))
    }

    /// Statements with this frame's names in them, a line each.
    pub fn show_body<'a>(&'a self, body: &'a [Stmt]) -> impl Display + 'a {
        fmt::from_fn(move |f| Printer::new(self, f).write_body(f, body, 0))
    }
}

#[derive(Clone, Copy)]
struct Printer<'a> {
    frame: &'a Frame,
    /// Whether to leave nothing out.
    is_exact: bool,
}

impl<'a> Printer<'a> {
    fn new(frame: &'a Frame, f: &Formatter) -> Printer<'a> {
        Printer { frame, is_exact: f.alternate() }
    }

    fn var(self, var: VarId) -> String {
        match self.frame.vars.get(var.index()) {
            Some(known) if !known.name.is_empty() => format!("{}.{}", word(&known.name), var.0),
            _ => format!("%{}", var.0),
        }
    }

    fn vars(self, vars: &[VarId]) -> String {
        list(vars, |&var| self.var(var))
    }

    fn local(self, local: LocalId) -> String {
        let name = self.frame.locals.get(local.index()).map_or("", |known| &known.name);
        format!("&{}.{}", word(name), local.0)
    }

    fn typed(self, vars: &[VarId]) -> String {
        list(vars, |&var| match self.frame.vars.get(var.index()) {
            Some(known) => format!("{}: {}", self.var(var), known.ty),
            None => self.var(var),
        })
    }

    fn place(self, at: &Span) -> String {
        match at {
            _ if *at == Span::default() => String::new(),
            _ if self.is_exact => {
                format!(" at {:?}:{}:{}:{}", at.file, at.line, at.column, at.length)
            }
            _ => format!(" at {:?}:{}", at.file, at.line),
        }
    }

    /// A place that would only clutter a listing.
    fn minor_place(self, at: &Span) -> String {
        if self.is_exact { self.place(at) } else { String::new() }
    }

    fn reductions(self, reductions: &[Reduction]) -> String {
        let one = |it: &Reduction| format!("{} {}", it.op.symbol(), self.var(it.var));
        clause("reduction", list(reductions, one))
    }

    fn privates(self, privates: &Privates) -> String {
        let vars = privates.vars.iter().map(|&var| self.var(var));
        let locals = privates.locals.iter().map(|&local| self.local(local));
        clause("private", list(vars.chain(locals), |name| name))
            + &self.reductions(&privates.reductions)
    }

    fn show(self, expr: &'a Expr) -> impl Display + 'a {
        fmt::from_fn(move |f| self.write_expr(f, expr))
    }

    /// In brackets if it is written with an operator between its operands.
    fn operand(self, expr: &'a Expr) -> impl Display + 'a {
        fmt::from_fn(move |f| match expr {
            Expr::Binary(BinOp::Min | BinOp::Max, ..) => self.write_expr(f, expr),
            Expr::Binary(..) | Expr::Compare(..) | Expr::Select(..) | Expr::Offset(..) => {
                write!(f, "({})", self.show(expr))
            }
            _ => self.write_expr(f, expr),
        })
    }

    fn cell(self, space: Space, addr: &'a Expr, at: &Span) -> String {
        let space = if space == Space::Any { String::new() } else { format!(".{}", lower(&space)) };
        format!("{space}[{}{}]", self.show(addr), self.minor_place(at))
    }

    fn write_expr(self, f: &mut Formatter, expr: &'a Expr) -> fmt::Result {
        let (show, operand) = (|expr| self.show(expr), |expr| self.operand(expr));
        match expr {
            Expr::Const(value) => match value.ty() {
                ty if !value.as_f64().is_finite() => match value.as_f64() {
                    number if number.is_nan() => write!(f, "nan_{ty}({:#x})", value.bits()),
                    number => write!(f, "{number}_{ty}"),
                },
                ty if ty.is_int() && ty != Ty::I64 => write!(f, "{value}{ty}"),
                _ => write!(f, "{value}"),
            },
            Expr::Var(var, _) => f.write_str(&self.var(*var)),
            Expr::Local(local) => f.write_str(&self.local(*local)),
            Expr::Offset(base, bytes) if matches!(**base, Expr::Offset(..)) => {
                write!(f, "{} + {}", show(base), operand(bytes))
            }
            Expr::Offset(base, bytes) => write!(f, "{} + {}", operand(base), operand(bytes)),
            Expr::Load { ty, addr, space, at } => write!(f, "{ty}{}", self.cell(*space, addr, at)),
            Expr::Unary(UnOp::Neg, a) if a.as_const().is_some() => write!(f, "-({})", show(a)),
            Expr::Unary(UnOp::Neg, a) => write!(f, "-{}", operand(a)),
            Expr::Unary(UnOp::Not, a) => write!(f, "!{}", operand(a)),
            Expr::Unary(op, a) => write!(f, "{}({})", lower(op), show(a)),
            Expr::Binary(op, a, b) => match (sign(&INFIX, op), &**a) {
                (None, _) => write!(f, "{}({}, {})", lower(op), show(a), show(b)),
                (Some(sign), Expr::Binary(same, ..)) if same == op => {
                    write!(f, "{} {sign} {}", show(a), operand(b))
                }
                (Some(sign), _) => write!(f, "{} {sign} {}", operand(a), operand(b)),
            },
            Expr::Compare(op, a, b) => {
                let sign = sign(&COMPARISONS, op).unwrap_or_default();
                write!(f, "{} {sign} {}", operand(a), operand(b))
            }
            Expr::Cast(ty, a) => write!(f, "{ty}({})", show(a)),
            Expr::Bitcast(ty, a) => write!(f, "bits_{ty}({})", show(a)),
            Expr::Select(cond, a, b) => {
                write!(f, "{} ? {} : {}", operand(cond), operand(a), operand(b))
            }
            Expr::Fma(a, b, c) => write!(f, "fma({}, {}, {})", show(a), show(b), show(c)),
            Expr::Thread(index, axis) => write!(f, "{}({axis})", lower(index)),
        }
    }

    fn write_body(self, f: &mut Formatter, body: &'a [Stmt], depth: usize) -> fmt::Result {
        let margin = "  ".repeat(depth);
        for stmt in body {
            write!(f, "{margin}{}", self.head(stmt))?;
            for (position, inner) in stmt.bodies().into_iter().enumerate() {
                if position > 0 && inner.is_empty() {
                    continue;
                }
                writeln!(f, "{} {{", if position > 0 { " else" } else { "" })?;
                self.write_body(f, inner, depth + 1)?;
                write!(f, "{margin}}}")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    /// A statement without the statements inside it.
    fn head(self, stmt: &'a Stmt) -> String {
        let (show, nowhere) = (|expr| self.show(expr).to_string(), &Span::default());
        let action = match stmt {
            Stmt::Assign(_, value) => show(value),
            Stmt::Store { addr, value, space, at } => {
                format!("{}{} = {}", value.ty(), self.cell(*space, addr, at), show(value))
            }
            Stmt::Atomic { op, at, .. } => {
                let name = match op {
                    AtomicOp::CompareExchange(_) => "compare_exchange".into(),
                    _ => lower(op),
                };
                format!("atomic {name}({}){}", list(stmt.exprs(), show), self.minor_place(at))
            }
            Stmt::If { cond, .. } => format!("if {}", show(cond)),
            Stmt::For(counted) => {
                let info = &counted.info;
                let range = self.range(&info.name, counted.index, &counted.count);
                let schedule = flag(info.schedule != Schedule::Auto, &lower(&info.schedule))
                    + &flag(info.keeps_nans, "keeps_nans");
                let (privates, at) = (self.privates(&info.privates), self.place(&info.at));
                return format!("for {range}{schedule}{privates}{at}");
            }
            Stmt::Loop { at, .. } => format!("loop{}", self.place(at)),
            Stmt::Block { label, .. } => format!("block L{}", label.0),
            Stmt::Exit(label) => format!("exit L{}", label.0),
            Stmt::Call { symbol, args, at, .. } => {
                format!("call {}({}){}", word(symbol), list(args, show), self.minor_place(at))
            }
            Stmt::Region(region) => {
                lower(&region.kind) + &self.privates(&region.privates) + &self.place(&region.at)
            }
            Stmt::Host(op) => self.host(op),
            Stmt::Simt(Simt::Shuffle { value, mode, lanes, .. }) => {
                format!("shuffle {}({}, {lanes})", lower(mode), show(value))
            }
            Stmt::Simt(Simt::Barrier) => "barrier".into(),
            Stmt::Simt(Simt::Prefetch(addr)) => format!("prefetch({})", show(addr)),
            Stmt::Simt(Simt::Estimate { of, is_of_root, .. }) => {
                format!("estimate({}){}", show(of), flag(*is_of_root, "root"))
            }
            Stmt::Simt(Simt::StartCopy { to, from, bytes }) => {
                format!("start_copy({}, {}, {bytes})", show(to), show(from))
            }
            Stmt::Simt(Simt::CommitCopies) => "commit_copies".into(),
            Stmt::Simt(Simt::AwaitCopies(left)) => format!("await_copies {left}"),
            Stmt::Simt(Simt::LoadVector { addr, space, .. }) => {
                format!("vector{}", self.cell(*space, addr, nowhere))
            }
            Stmt::Simt(Simt::StoreVector { addr, values, space }) => {
                format!("vector{} = {}", self.cell(*space, addr, nowhere), list(values, show))
            }
        };
        match stmt.assigned() {
            [] => action,
            vars => format!("{} = {action}", self.vars(vars)),
        }
    }

    fn range(self, name: &str, index: VarId, count: &'a Expr) -> String {
        let name = if name.is_empty() { String::new() } else { word(name) + ": " };
        format!("{name}{} < {}", self.var(index), self.show(count))
    }

    fn host(self, op: &'a HostOp) -> String {
        let show = |expr| self.show(expr);
        let dynamic = |counter: &Counter| flag(*counter == Counter::Dynamic, "dynamic");
        match op {
            HostOp::Enter { section, action, counter } => {
                format!("enter {} {}{}", lower(action), self.section(section), dynamic(counter))
            }
            HostOp::Exit { section, copy_out, counter, finalize } => {
                let flags = flag(*copy_out, "copyout") + &flag(*finalize, "finalize");
                format!("leave {}{flags}{}", self.section(section), dynamic(counter))
            }
            HostOp::Update { section, to, if_present } => {
                let flags = flag(*if_present, "if_present");
                format!("update {} {}{flags}", lower(to), self.section(section))
            }
            HostOp::Apart { pointers: [a, b], .. } => format!("apart({}, {})", show(a), show(b)),
            HostOp::Rows { table, stride, unit, name, at, .. } => {
                let (name, at) = (word(name), self.minor_place(at));
                format!("rows {name}({}, {stride}, {unit}){at}", show(table))
            }
            HostOp::Fetch { address, .. } => format!("fetch({})", show(address)),
            HostOp::Watch { name, at, address, value, deed } => {
                let (deed, name, at) = (lower(deed), word(name), self.minor_place(at));
                format!("watch {deed} {name}({}, {}){at}", show(address), show(value))
            }
            HostOp::Rename { name, address } => format!("rename {}({})", word(name), show(address)),
            HostOp::Combine { address, op, value, .. } => {
                format!("combine {} ({}, {})", op.symbol(), show(address), show(value))
            }
            HostOp::Async { queue } => format!("async({})", show(queue)),
            HostOp::Log { .. } => "log".into(),
            HostOp::FlushModes { .. } => "flush_modes".into(),
            HostOp::Print { log, sites } => {
                let site = |PrintSite { format, arguments, loops, is_fatal, at }: &PrintSite| {
                    let (fatal, at) = (flag(*is_fatal, "fatal"), self.minor_place(at));
                    let loops = clause("loops", list(loops, usize::to_string));
                    format!(" site({format:?}, {arguments}){loops}{fatal}{at}")
                };
                format!("print({}){}", show(log), sites.iter().map(site).collect::<String>())
            }
            HostOp::Wait => "wait".into(),
            HostOp::Launch(kernel) => format!("launch #{}", kernel.0),
            HostOp::Scratch { bytes, at, .. } => {
                format!("scratch({}){}", show(bytes), self.minor_place(at))
            }
        }
    }

    fn section(self, section: &'a Section) -> String {
        let mut text = format!("{}({})", word(&section.name), self.show(&section.base));
        for dim in &section.dims {
            let [start, length, stride] =
                [&dim.start, &dim.length, &dim.stride].map(|it| self.operand(it));
            text += &format!("[{start} : {length} by {stride}]");
        }
        let element = section.element.map_or(String::new(), |ty| format!(" of {ty}"));
        let usual = section.element.map_or(1, |ty| u64::from(ty.bytes()));
        let bytes = section.element_bytes;
        text + &element
            + &flag(bytes != usual, &format!("bytes({bytes})"))
            + &clause("pointers", list(&section.pointers, usize::to_string))
            + &flag(section.implicit, "implicit")
            + &self.minor_place(&section.at)
    }

    /// The variables whose type neither the heading, which declares `known`, nor the code gives.
    fn undeclared(
        self,
        known: &[VarId],
        named: &[VarId],
        axes: &[Axis],
        body: &[Stmt],
    ) -> Vec<VarId> {
        let mut known: BTreeSet<VarId> = known.iter().copied().collect();
        if self.is_exact {
            let all = (0..self.frame.vars.len() as u32).map(VarId);
            return all.filter(|var| !known.contains(var)).collect();
        }
        let mut lacking = BTreeSet::new();
        let mut note = |exprs: &[&Expr], named: &[VarId], defined: &[VarId]| {
            let mut used = named.to_vec();
            for expr in exprs {
                expr.walk(&mut |node| {
                    used.extend(if let Expr::Var(var, _) = node { Some(*var) } else { None })
                });
            }
            lacking.extend(used.into_iter().filter(|var| known.insert(*var)));
            known.extend(defined);
        };
        note(&Vec::from_iter(self.frame.locals.iter().map(|local| &local.bytes)), named, &[]);
        axes.iter().for_each(|axis| note(&[&axis.count], &[], &[axis.index]));
        let of = |it: &Privates| [&it.vars[..], &totals(&it.reductions)].concat();
        walk(body, &mut |stmt| match stmt {
            Stmt::Assign(..) => note(&stmt.exprs(), &[], stmt.assigned()),
            Stmt::For(counted) => note(&stmt.exprs(), &of(&counted.info.privates), stmt.assigned()),
            Stmt::Region(region) => note(&[], &of(&region.privates), &[]),
            _ => note(&stmt.exprs(), stmt.assigned(), &[]),
        });
        lacking.into_iter().collect()
    }

    /// All that follows a heading, which declares the variables `known` and mentions `named`.
    fn write_frame(
        self,
        f: &mut Formatter,
        [known, named]: [&[VarId]; 2],
        axes: &'a [Axis],
        body: &'a [Stmt],
    ) -> fmt::Result {
        writeln!(f, " {{")?;
        for vars in self.undeclared(known, named, axes, body).chunks(6) {
            writeln!(f, "  var {}", self.typed(vars))?;
        }
        if self.is_exact {
            writeln!(f, "  labels {}", self.frame.labels)?;
        }
        for (id, local) in (0..).zip(&self.frame.locals) {
            let (name, shared) = (self.local(LocalId(id)), flag(local.is_shared, "shared"));
            writeln!(f, "  local {name}: {} bytes{shared}", self.operand(&local.bytes))?;
        }
        for Axis { index, count, name, at, independence } in axes {
            let (range, at) = (self.range(name, *index, count), self.minor_place(at));
            writeln!(f, "  axis {range} {}{at}", lower(independence))?;
        }
        self.write_body(f, body, 1)?;
        writeln!(f, "}}")
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let printer = Printer::new(&self.frame, f);
        write!(f, "kernel {}({})", word(&self.name), printer.typed(&self.params))?;
        write!(f, "{}{}", printer.reductions(&self.reductions), printer.place(&self.at))?;
        printer.write_frame(f, [&self.params, &totals(&self.reductions)], &self.axes, &self.body)
    }
}

impl Display for Construct {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let printer = Printer::new(&self.frame, f);
        write!(f, "construct {}({})", word(&self.directive), printer.typed(&self.inputs))?;
        f.write_str(&clause("outputs", printer.vars(&self.outputs)))?;
        let cells = Vec::from_iter(self.cells.iter().flat_map(|it| [it.value, it.address]));
        f.write_str(&clause("cells", printer.vars(&cells)))?;
        f.write_str(&flag(self.key != 0, &format!("key({:#x})", self.key)))?;
        f.write_str(&flag(!self.function.is_empty(), &format!("in {}", word(&self.function))))?;
        f.write_str(&printer.place(&self.at))?;
        printer.write_frame(f, [&self.inputs, &[]], &[], &self.body)
    }
}

impl Display for Routine {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (printer, result) = (Printer::new(&self.frame, f), self.result.as_slice());
        write!(f, "routine {}({})", word(&self.symbol), printer.typed(&self.params))?;
        f.write_str(&clause("result", printer.typed(result)))?;
        f.write_str(&flag(self.name != self.symbol, &format!("named {}", word(&self.name))))?;
        f.write_str(&printer.place(&self.at))?;
        printer.write_frame(f, [&[&self.params, result].concat(), &[]], &[], &self.body)
    }
}

/// With an empty line between each two.
fn write_all(
    f: &mut Formatter,
    routines: &[Routine],
    constructs: &[Construct],
    kernels: &[Kernel],
) -> fmt::Result {
    let items = (routines.iter().map(|it| (None, it as &dyn Display)))
        .chain(constructs.iter().map(|it| (None, it as _)))
        .chain(kernels.iter().enumerate().map(|(id, it)| (Some(id), it as _)));
    for (position, (id, item)) in items.enumerate() {
        f.write_str(if position > 0 { "\n" } else { "" })?;
        id.map_or(Ok(()), |id| write!(f, "#{id} "))?;
        item.fmt(f)?;
    }
    Ok(())
}

impl Display for Listing {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_all(f, &self.routines, &self.constructs, &self.kernels)
    }
}

impl Display for Unit {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_all(f, &self.routines, &self.constructs, &[])
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_all(f, &[], &self.constructs, &self.kernels)
    }
}

/// The name of a variant without fields, in lower case.
pub(crate) fn lower(variant: &impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

pub(crate) fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// In quotes, unless it is an identifier.
fn word(name: &str) -> String {
    let is_plain =
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_word_char);
    if is_plain { name.into() } else { format!("{name:?}") }
}

fn totals(reductions: &[Reduction]) -> Vec<VarId> {
    reductions.iter().map(|it| it.var).collect()
}

fn sign<T: PartialEq>(table: &[(&'static str, T)], op: &T) -> Option<&'static str> {
    table.iter().find(|(_, it)| it == op).map(|(sign, _)| *sign)
}

fn list<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

fn clause(name: &str, items: String) -> String {
    if items.is_empty() { items } else { format!(" {name}({items})") }
}

fn flag(set: bool, name: &str) -> String {
    if set { format!(" {name}") } else { String::new() }
}
