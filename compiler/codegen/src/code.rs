//! Scheduled code, the form that the PTX and C writers print, and a builder for it.

use halocline_ir::{
    BinOp, CmpOp, Expr, For, Frame, Label, LoopInfo, Schedule, ShuffleMode, Simt, Space, Span,
    Stmt, Ty, VarId, walk,
};

/// An entry point. Each parameter arrives as one 64-bit word.
pub struct Function {
    pub name: String,
    pub frame: Frame,
    pub params: Vec<VarId>,
    pub body: Vec<Stmt>,
    /// The blocks from [`Code::apart`], each with the first variable that is its own.
    pub apart: Vec<(Label, VarId)>,
}

impl Function {
    /// How often each variable is set. A parameter is once by the call.
    pub fn sets(&self) -> Vec<u32> {
        let mut sets = vec![0; self.frame.vars.len()];
        self.params.iter().for_each(|var| sets[var.index()] += 1);
        walk(&self.body, &mut |stmt| stmt.assigned().iter().for_each(|var| sets[var.index()] += 1));
        sets
    }
}

/// A variable as a value that can be copied and used in arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg {
    pub var: VarId,
    pub ty: Ty,
}

impl Reg {
    pub fn get(self) -> Expr {
        Expr::Var(self.var, self.ty)
    }

    pub fn cast(self, ty: Ty) -> Expr {
        self.get().cast(ty)
    }
}

impl From<Reg> for Expr {
    fn from(reg: Reg) -> Expr {
        reg.get()
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<T> std::ops::$trait<T> for Reg where Expr: std::ops::$trait<T, Output = Expr> {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                std::ops::$trait::$method(self.get(), other)
            }
        }

        impl std::ops::$trait<Reg> for Expr {
            type Output = Expr;
            fn $method(self, other: Reg) -> Expr {
                <Expr as std::ops::$trait<Expr>>::$method(self, other.get())
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div, Rem rem, BitAnd bitand, BitOr bitor, BitXor bitxor, Shl shl, Shr shr);

/// The right side of an operation. A number takes the type of the left side.
pub trait Operand {
    fn of_type(self, ty: Ty) -> Expr;
}

impl Operand for Expr {
    fn of_type(self, _: Ty) -> Expr {
        self
    }
}

impl Operand for Reg {
    fn of_type(self, _: Ty) -> Expr {
        self.get()
    }
}

impl Operand for i64 {
    fn of_type(self, ty: Ty) -> Expr {
        Expr::int(ty, self)
    }
}

macro_rules! functions {
    ($($name:ident $method:ident $op:expr),*) => {$(
        pub fn $name(a: impl Into<Expr>, b: impl Operand) -> Expr {
            let a: Expr = a.into();
            let b = b.of_type(a.ty());
            a.$method($op, b)
        }
    )*};
}

functions!(
    eq compare CmpOp::Eq, ne compare CmpOp::Ne, lt compare CmpOp::Lt,
    gt compare CmpOp::Gt, ge compare CmpOp::Ge, min binary BinOp::Min, max binary BinOp::Max
);

pub fn load(ty: Ty, addr: Expr, space: Space) -> Expr {
    Expr::Load { ty, addr: Box::new(addr), space, at: Span::default() }
}

pub fn store(addr: Expr, value: Expr, space: Space) -> Stmt {
    Stmt::Store { addr, value, space, at: Span::default() }
}

/// The conjunction of any number of conditions.
pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
    conditions.into_iter().reduce(|a, b| a & b).unwrap_or(Expr::bool(true))
}

/// The name of the file as a literal of C and of PTX, which takes only ASCII.
pub fn quoted_file(at: &Span) -> String {
    let spelt = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", at.file.bytes().map(spelt).collect::<String>())
}

#[derive(Default)]
pub struct Code {
    pub frame: Frame,
    params: Vec<VarId>,
    stmts: Vec<Stmt>,
    apart: Vec<(Label, VarId)>,
}

impl Code {
    /// The value that another lane of the warp has.
    pub fn shuffle(&mut self, value: Expr, mode: ShuffleMode, lanes: u32) -> Reg {
        let to = self.unset(value.ty());
        self.push(Stmt::Simt(Simt::Shuffle { to: to.var, value, mode, lanes }));
        to
    }

    /// Starts with the names of `frame`, so that statements written against it can be added.
    pub fn within(frame: Frame) -> Code {
        Code { frame, ..Code::default() }
    }

    pub fn finish(self, name: &str) -> Function {
        Function {
            name: name.into(),
            frame: self.frame,
            params: self.params,
            body: self.stmts,
            apart: self.apart,
        }
    }

    pub fn param(&mut self, ty: Ty) -> Reg {
        let reg = self.unset(ty);
        self.params.push(reg.var);
        reg
    }

    pub fn adopt_params(&mut self, vars: &[VarId]) {
        self.params.extend(vars);
    }

    pub fn reg(&self, var: VarId) -> Reg {
        Reg { var, ty: self.frame.ty(var) }
    }

    pub fn unset(&mut self, ty: Ty) -> Reg {
        Reg { var: self.frame.new_var("", ty), ty }
    }

    /// A new variable that starts with this value.
    pub fn var(&mut self, value: impl Into<Expr>) -> Reg {
        let value = value.into();
        let reg = self.unset(value.ty());
        self.set(reg, value);
        reg
    }

    pub fn set(&mut self, reg: Reg, value: impl Operand) {
        self.push(Stmt::Assign(reg.var, value.of_type(reg.ty)));
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.stmts.push(stmt);
    }

    pub fn extend(&mut self, stmts: &[Stmt]) {
        self.stmts.extend_from_slice(stmts);
    }

    /// Removes the statements so far.
    pub fn take(&mut self) -> Vec<Stmt> {
        std::mem::take(&mut self.stmts)
    }

    /// The statements that `build` adds, kept apart.
    pub fn capture(&mut self, build: impl FnOnce(&mut Code)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.stmts);
        build(self);
        std::mem::replace(&mut self.stmts, outer)
    }

    /// In C this becomes a function, and those that differ only in their variables become one.
    pub fn apart(&mut self, build: impl FnOnce(&mut Code)) {
        let label = self.frame.new_label();
        self.apart.push((label, VarId(self.frame.vars.len() as u32)));
        let body = self.capture(build);
        self.push(Stmt::Block { label, body });
    }

    pub fn when(&mut self, cond: impl Into<Expr>, then: impl FnOnce(&mut Code)) {
        let then = self.capture(then);
        self.push(Stmt::when(cond.into(), then));
    }

    pub fn branch(
        &mut self,
        cond: impl Into<Expr>,
        then: impl FnOnce(&mut Code),
        otherwise: impl FnOnce(&mut Code),
    ) {
        let (then, otherwise) = (self.capture(then), self.capture(otherwise));
        self.push(Stmt::If { cond: cond.into(), then, otherwise });
    }

    /// Runs `body` for as long as `cond` holds before it.
    pub fn repeat(&mut self, cond: Expr, body: impl FnOnce(&mut Code)) {
        let label = self.frame.new_label();
        let body = self.capture(|code| {
            code.push(Stmt::when(!cond, vec![Stmt::Exit(label)]));
            body(code);
        });
        self.push(Stmt::Block { label, body: vec![Stmt::Loop { body, at: Span::default() }] });
    }

    /// Runs `body` with an `I64` from 0 up to `count`. `Independent` lets a C compiler vectorise
    /// it without proof, and `Seq` says that it is too short to be worth vectorising or unrolling.
    pub fn count(&mut self, count: Expr, schedule: Schedule, body: impl FnOnce(&mut Code, Reg)) {
        let index = self.unset(Ty::I64);
        let body = self.capture(|code| body(code, index));
        let info = LoopInfo { schedule, ..LoopInfo::default() };
        self.push(Stmt::For(Box::new(For { index: index.var, count, body, info })));
    }
}
