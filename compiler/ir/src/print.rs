//! The IR as text.
//!
//! A variable prints as `name.N`, or as `%N` where it has no name or the frame is not at hand.

use std::fmt::{self, Display, Formatter};

use crate::{
    AtomicOp, BinOp, CmpOp, Construct, Counter, Expr, Frame, HostOp, Kernel, LocalId, Privates,
    Program, Reduction, Routine, Schedule, Section, Simt, Space, Stmt, Ty, UnOp, Unit, Value,
    VarId,
};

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
        fmt::from_fn(move |f| self.write_expr(f, expr))
    }

    /// Statements with this frame's names in them, a line each.
    pub fn show_body<'a>(&'a self, body: &'a [Stmt]) -> impl Display + 'a {
        fmt::from_fn(move |f| self.write_body(f, body, 0))
    }

    fn var(&self, var: VarId) -> String {
        match self.vars.get(var.index()) {
            Some(known) if !known.name.is_empty() => format!("{}.{}", known.name, var.0),
            _ => format!("%{}", var.0),
        }
    }

    fn local(&self, local: LocalId) -> String {
        let name = self.locals.get(local.index()).map_or("", |known| &known.name);
        format!("&{name}.{}", local.0)
    }

    fn typed(&self, vars: &[VarId]) -> String {
        list(vars, |&var| match self.vars.get(var.index()) {
            Some(known) => format!("{}: {}", self.var(var), known.ty),
            None => self.var(var),
        })
    }

    fn reductions(&self, reductions: &[Reduction]) -> String {
        list(reductions, |reduction| {
            format!("{} {}", reduction.op.symbol(), self.var(reduction.var))
        })
    }

    fn privates(&self, privates: &Privates) -> String {
        let vars = privates.vars.iter().map(|&var| self.var(var));
        let locals = privates.locals.iter().map(|&local| self.local(local));
        clause("private", list(vars.chain(locals), |name| name))
            + &clause("reduction", self.reductions(&privates.reductions))
    }

    /// In brackets if it is written with an operator between its operands.
    fn operand<'a>(&'a self, expr: &'a Expr) -> impl Display + 'a {
        fmt::from_fn(move |f| match expr {
            Expr::Binary(BinOp::Min | BinOp::Max, ..) => self.write_expr(f, expr),
            Expr::Binary(..) | Expr::Compare(..) | Expr::Select(..) | Expr::Offset(..) => {
                write!(f, "({})", self.show(expr))
            }
            _ => self.write_expr(f, expr),
        })
    }

    fn write_expr(&self, f: &mut Formatter, expr: &Expr) -> fmt::Result {
        let (show, operand) = (|expr| self.show(expr), |expr| self.operand(expr));
        match expr {
            Expr::Const(value) => write!(f, "{value}"),
            Expr::Var(var, _) => f.write_str(&self.var(*var)),
            Expr::Local(local) => f.write_str(&self.local(*local)),
            Expr::Offset(base, bytes) => write!(f, "{} + {}", show(base), operand(bytes)),
            Expr::Load { ty, addr, space, .. } => {
                write!(f, "{ty}{}[{}]", suffix(*space), show(addr))
            }
            Expr::Unary(UnOp::Neg, a) => write!(f, "-{}", operand(a)),
            Expr::Unary(UnOp::Not, a) => write!(f, "!{}", operand(a)),
            Expr::Unary(op, a) => write!(f, "{}({})", lower(op), show(a)),
            Expr::Binary(op, a, b) => match infix(*op) {
                Some(symbol) => write!(f, "{} {symbol} {}", operand(a), operand(b)),
                None => write!(f, "{}({}, {})", lower(op), show(a), show(b)),
            },
            Expr::Compare(op, a, b) => {
                write!(f, "{} {} {}", operand(a), comparison(*op), operand(b))
            }
            Expr::Cast(ty, a) => write!(f, "{ty}({})", show(a)),
            Expr::Bitcast(ty, a) => write!(f, "bits_{ty}({})", show(a)),
            Expr::Select(cond, a, b) => {
                write!(f, "{} ? {} : {}", operand(cond), operand(a), operand(b))
            }
            Expr::Fma(a, b, c) => write!(f, "fma({}, {}, {})", show(a), show(b), show(c)),
            Expr::Thread(index, axis) => write!(f, "{}.{axis}", lower(index)),
        }
    }

    fn write_body(&self, f: &mut Formatter, body: &[Stmt], depth: usize) -> fmt::Result {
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
    fn head(&self, stmt: &Stmt) -> String {
        let show = |expr| self.show(expr).to_string();
        let into = |var: &Option<VarId>| var.map_or(String::new(), |var| self.var(var) + " = ");
        match stmt {
            Stmt::Assign(var, value) => format!("{} = {}", self.var(*var), show(value)),
            Stmt::Store { addr, value, space, .. } => {
                format!("{}{}[{}] = {}", value.ty(), suffix(*space), show(addr), show(value))
            }
            Stmt::Atomic { op, old, .. } => {
                let name = match op {
                    AtomicOp::CompareExchange(_) => "compare_exchange".into(),
                    _ => lower(op),
                };
                format!("{}atomic {name}({})", into(old), list(stmt.exprs(), show))
            }
            Stmt::If { cond, .. } => format!("if {}", show(cond)),
            Stmt::For(counted) => {
                let schedule = match counted.info.schedule {
                    Schedule::Auto => String::new(),
                    other => format!(" {}", lower(&other)),
                };
                let privates = self.privates(&counted.info.privates);
                let index = self.var(counted.index);
                format!("for {index} < {}{schedule}{privates}", show(&counted.count))
            }
            Stmt::Loop { .. } => "loop".into(),
            Stmt::Block { label, .. } => format!("block L{}", label.0),
            Stmt::Exit(label) => format!("exit L{}", label.0),
            Stmt::Call { symbol, args, result, .. } => {
                format!("{}call {symbol}({})", into(result), list(args, show))
            }
            Stmt::Region(region) => lower(&region.kind) + &self.privates(&region.privates),
            Stmt::Host(op) => self.host(op),
            Stmt::Simt(Simt::Shuffle { to, value, mode, lanes }) => {
                format!("{} = shuffle {}({}, {lanes})", self.var(*to), lower(mode), show(value))
            }
            Stmt::Simt(Simt::Barrier) => "barrier".into(),
            Stmt::Simt(Simt::Prefetch(addr)) => format!("prefetch [{}]", show(addr)),
            Stmt::Simt(Simt::LoadVector { to, addr, space }) => {
                let to = list(to, |&var| self.var(var));
                format!("{to} = vector{}[{}]", suffix(*space), show(addr))
            }
            Stmt::Simt(Simt::StoreVector { addr, values, space }) => {
                format!("vector{}[{}] = {}", suffix(*space), show(addr), list(values, show))
            }
        }
    }

    fn host(&self, op: &HostOp) -> String {
        let dynamic = |counter: &Counter| flag(*counter == Counter::Dynamic, "dynamic");
        match op {
            HostOp::Enter { section, action, counter } => {
                format!("enter {} {}{}", self.section(section), lower(action), dynamic(counter))
            }
            HostOp::Exit { section, copy_out, counter, finalize } => {
                let flags = flag(*copy_out, "copyout") + &flag(*finalize, "finalize");
                format!("leave {}{flags}{}", self.section(section), dynamic(counter))
            }
            HostOp::Update { section, to, if_present } => {
                let flags = flag(*if_present, "if_present");
                format!("update {} {}{flags}", lower(to), self.section(section))
            }
            HostOp::Apart { pointers: [a, b], result } => {
                format!("{} = apart({}, {})", self.var(*result), self.show(a), self.show(b))
            }
            HostOp::Rows { table, stride, results: [first, pitch], .. } => {
                format!(
                    "{}, {} = rows({}, {stride})",
                    self.var(*first),
                    self.var(*pitch),
                    self.show(table)
                )
            }
            HostOp::Fetch { address, result } => {
                format!("{} = fetch({})", self.var(*result), self.show(address))
            }
            HostOp::Watch { name, deed, .. } => format!("watch {name}: {deed:?}"),
            HostOp::Async { queue } => format!("async {}", self.show(queue)),
            HostOp::Log { pointer } => format!("{} = log", self.var(*pointer)),
            HostOp::Print { log, .. } => format!("print({})", self.show(log)),
            HostOp::Wait => "wait".into(),
            HostOp::Launch(kernel) => format!("launch #{}", kernel.0),
            HostOp::Scratch { pointer, bytes, .. } => {
                format!("{} = scratch({})", self.var(*pointer), self.show(bytes))
            }
        }
    }

    fn section(&self, section: &Section) -> String {
        let mut text = format!("{} at {}", section.name, self.operand(&section.base));
        for dim in &section.dims {
            let [start, length, stride] =
                [&dim.start, &dim.length, &dim.stride].map(|e| self.show(e));
            text += &format!("[{start} : {length} by {stride}]");
        }
        text + &flag(section.implicit, "implicit")
    }

    fn write_locals(&self, f: &mut Formatter) -> fmt::Result {
        (0..).zip(&self.locals).try_for_each(|(id, local)| {
            writeln!(f, "  local {}: {} bytes", self.local(LocalId(id)), self.operand(&local.bytes))
        })
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let frame = &self.frame;
        let reductions = clause("reduction", frame.reductions(&self.reductions));
        let params = frame.typed(&self.params);
        writeln!(f, "kernel {}({params}){reductions} at {} {{", self.name, self.at)?;
        for axis in &self.axes {
            let (index, count) = (frame.var(axis.index), frame.show(&axis.count));
            writeln!(f, "  axis {}: {index} < {count} {}", axis.name, lower(&axis.independence))?;
        }
        frame.write_locals(f)?;
        frame.write_body(f, &self.body, 1)?;
        writeln!(f, "}}")
    }
}

impl Display for Construct {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let frame = &self.frame;
        let outputs = clause("outputs", list(&self.outputs, |&var| frame.var(var)));
        let inputs = frame.typed(&self.inputs);
        writeln!(f, "construct `{}`({inputs}){outputs} at {} {{", self.directive, self.at)?;
        frame.write_locals(f)?;
        frame.write_body(f, &self.body, 1)?;
        writeln!(f, "}}")
    }
}

impl Display for Routine {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let frame = &self.frame;
        let result = clause("result", frame.typed(self.result.as_slice()));
        let params = frame.typed(&self.params);
        writeln!(f, "routine {}({params}){result} at {} {{", self.symbol, self.at)?;
        frame.write_locals(f)?;
        frame.write_body(f, &self.body, 1)?;
        writeln!(f, "}}")
    }
}

impl Display for Unit {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.routines.iter().try_for_each(|routine| writeln!(f, "{routine}"))?;
        self.constructs.iter().try_for_each(|construct| writeln!(f, "{construct}"))
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.constructs.iter().try_for_each(|construct| writeln!(f, "{construct}"))?;
        self.kernels.iter().enumerate().try_for_each(|(id, kernel)| writeln!(f, "#{id} {kernel}"))
    }
}

/// The name of a variant without fields, in lower case.
fn lower(variant: &impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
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

fn suffix(space: Space) -> String {
    if space == Space::Any { String::new() } else { format!(".{}", lower(&space)) }
}

fn infix(op: BinOp) -> Option<&'static str> {
    Some(match op {
        BinOp::Add => "+",
        BinOp::Sub => "-",
        BinOp::Mul => "*",
        BinOp::Div => "/",
        BinOp::Rem => "%",
        BinOp::And => "&",
        BinOp::Or => "|",
        BinOp::Xor => "^",
        BinOp::Shl => "<<",
        BinOp::Shr => ">>",
        BinOp::Min | BinOp::Max => return None,
    })
}

fn comparison(op: CmpOp) -> &'static str {
    match op {
        CmpOp::Eq => "==",
        CmpOp::Ne => "!=",
        CmpOp::Lt => "<",
        CmpOp::Le => "<=",
        CmpOp::Gt => ">",
        CmpOp::Ge => ">=",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Span;

    #[test]
    fn statements_show_names_types_and_grouping() {
        let mut frame = Frame::default();
        let (a, x) = (frame.new_var("a", Ty::Ptr), frame.new_var("", Ty::F32));
        let cell = Expr::load(Ty::F32, frame.read(a).offset(Expr::i64(8)), Span::default());
        let sum = (cell + 1) * frame.read(x);
        let body = [Stmt::when(Expr::bool(true), vec![Stmt::Assign(x, sum)])];
        let text = "if true {\n  %1 = (f32[a.0 + 8] + 1.0f) * %1\n}\n";
        assert_eq!(frame.show_body(&body).to_string(), text);
    }
}
