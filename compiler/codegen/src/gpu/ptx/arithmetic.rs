//! The instructions that compute an expression.

use std::fmt::Write;

use halocline_ir::{BinOp, CmpOp, Expr, ThreadIndex, Ty, UnOp, Value};

use super::{Writer, class, emit, exact, immediate, small, typed, untyped};
use crate::gpu::division;

impl Writer<'_> {
    pub(super) fn register(&mut self, expr: &Expr) -> String {
        if let Expr::Var(var, _) = expr {
            return self.var(*var);
        }
        let to = self.fresh(expr.ty());
        self.compute(&to, expr);
        to
    }

    pub(super) fn operand(&mut self, expr: &Expr) -> String {
        match expr {
            Expr::Const(value) if value.ty() != Ty::Bool => immediate(*value),
            _ => self.register(expr),
        }
    }

    /// Every arm reads all its operands before it writes `to`, which may be one of them.
    pub(super) fn compute(&mut self, to: &str, expr: &Expr) {
        if let Some(cheaper) = division::of_integers(expr) {
            return self.compute(to, &cheaper);
        }
        let ty = expr.ty();
        match expr {
            Expr::Const(value) if ty == Ty::Bool => {
                emit!(self, "setp.ne.u32 {to}, {}, 0", value.bits());
            }
            Expr::Const(_) | Expr::Var(..) => {
                let from = self.operand(expr);
                emit!(self, "mov.{} {to}, {from}", untyped(ty));
            }
            Expr::Local(local) => {
                emit!(self, "mov.u64 {to}, local{}", local.0);
                emit!(self, "cvta.{}.u64 {to}, {to}", self.local_spaces[local.index()]);
            }
            Expr::Offset(base, bytes) => {
                let (base, bytes) = (self.register(base), self.operand(bytes));
                emit!(self, "add.s64 {to}, {base}, {bytes}");
            }
            Expr::Load { addr, space, .. } => {
                let (space, addr) = self.cell(addr, *space);
                if ty == Ty::Bool {
                    let byte = self.fresh(Ty::U8);
                    emit!(self, "ld{space}.u8 {byte}, {addr}");
                    self.cast(to, ty, &byte, Ty::U8);
                } else {
                    emit!(self, "ld{space}.{} {to}, {addr}", exact(ty));
                }
            }
            Expr::Unary(UnOp::Sqrt, a) => self.sparing_zeros(to, a, |writer, to, a| {
                emit!(writer, "sqrt.rn.{} {to}, {a}", typed(ty));
            }),
            Expr::Binary(BinOp::Div, a, b) if ty.is_float() && a.as_const().is_none() => {
                let b = self.operand(b);
                self.sparing_zeros(to, a, |writer, to, a| {
                    emit!(writer, "div.rn.{} {to}, {a}, {b}", typed(ty))
                });
            }
            // It is rounded as the quotient is, and takes a third fewer instructions.
            Expr::Binary(BinOp::Div, a, b)
                if ty.is_float() && **a == Value::float(ty, 1.0).into() =>
            {
                let b = self.operand(b);
                emit!(self, "rcp.rn.{} {to}, {b}", typed(ty));
            }
            Expr::Unary(op, a) => self.unary(to, *op, a),
            Expr::Binary(op, a, b) => self.binary(to, *op, a, b),
            Expr::Compare(op, a, b) if a.ty() == Ty::Bool => {
                let widen = |truth: &Expr| truth.clone().cast(Ty::U32);
                self.compute(to, &widen(a).compare(*op, widen(b)));
            }
            Expr::Compare(op, a, b) => {
                let test = match op {
                    CmpOp::Eq => "eq",
                    CmpOp::Ne if a.ty().is_float() => "neu",
                    CmpOp::Ne => "ne",
                    CmpOp::Lt => "lt",
                    CmpOp::Le => "le",
                    CmpOp::Gt => "gt",
                    CmpOp::Ge => "ge",
                };
                let kind = typed(a.ty());
                let [a, b] =
                    [a, b].map(|it| self.magnitude(it).unwrap_or_else(|| self.operand(it)));
                emit!(self, "setp.{test}.{kind} {to}, {a}, {b}");
            }
            Expr::Cast(_, a) => {
                let from = self.register(a);
                self.cast(to, ty, &from, a.ty());
            }
            Expr::Bitcast(_, a) if ty.is_float() || a.ty().is_float() => {
                let from = self.register(a);
                emit!(self, "mov.b{} {to}, {from}", ty.bytes() * 8);
            }
            Expr::Bitcast(_, a) => self.compute(to, &Expr::Cast(ty, a.clone())),
            Expr::Select(cond, a, b) => self.select(to, cond, a, b),
            Expr::Fma(a, b, c) => {
                let (a, b, c) = (self.operand(a), self.operand(b), self.operand(c));
                emit!(self, "fma.rn.{} {to}, {a}, {b}, {c}", typed(ty));
            }
            Expr::Thread(index, dim) => {
                let name = match index {
                    ThreadIndex::Thread => "tid",
                    ThreadIndex::BlockSize => "ntid",
                    ThreadIndex::Block => "ctaid",
                    ThreadIndex::GridSize => "nctaid",
                };
                emit!(self, "mov.u32 {to}, %{name}.{}", ["x", "y", "z"][usize::from(*dim)]);
            }
        }
    }

    /// A double's absolute value for a comparison, to which the sign of a NaN is nothing. The
    /// assembler makes it a part of that instruction, where the exact one takes two of its own.
    pub(super) fn magnitude(&mut self, expr: &Expr) -> Option<String> {
        match expr {
            Expr::Var(var, _) => self.magnitudes.get(var).cloned(),
            Expr::Unary(UnOp::Abs, a) if matches!(**a, Expr::Var(_, Ty::F64)) => {
                let (from, to) = (self.register(a), self.fresh(Ty::F64));
                emit!(self, "abs.f64 {to}, {from}");
                Some(to)
            }
            _ => None,
        }
    }

    fn select(&mut self, to: &str, cond: &Expr, a: &Expr, b: &Expr) {
        let (ty, cond) = (a.ty(), self.register(cond));
        if ty != Ty::Bool && !a.may_trap() && !b.may_trap() {
            let (a, b) = (self.operand(a), self.operand(b));
            return emit!(self, "selp.{} {to}, {a}, {b}, {cond}", untyped(ty));
        }
        let (other, end) = (self.new_label(), self.new_label());
        emit!(self, "@!{cond} bra {other}");
        self.compute(to, a);
        emit!(self, "bra {end}");
        self.place(&other);
        self.compute(to, b);
        self.place(&end);
    }

    /// The GPU calls a slow routine for the root of a zero, or for its quotient, and fields at
    /// rest are full of those. So `operation` gets a small number instead, and its result is
    /// multiplied by the zero. That has the right sign, and is a NaN only where the true result is.
    fn sparing_zeros(
        &mut self,
        to: &str,
        operand: &Expr,
        operation: impl FnOnce(&mut Self, &str, &str),
    ) {
        let (ty, operand) = (operand.ty(), self.register(operand));
        let (kind, is_zero) = (typed(ty), self.fresh(Ty::Bool));
        let [number, result, product] = [(); 3].map(|()| self.fresh(ty));
        // Divided by the least number that there is, it is still finite.
        let small = 2f64.powi(if ty == Ty::F32 { -30 } else { -100 });
        let [zero, small] = [0.0, small].map(|it| immediate(Value::float(ty, it)));
        emit!(self, "setp.eq.{kind} {is_zero}, {operand}, {zero}");
        emit!(self, "selp.{kind} {number}, {small}, {operand}, {is_zero}");
        operation(self, &result, &number);
        emit!(self, "mul.rn.{kind} {product}, {operand}, {result}");
        emit!(self, "selp.{kind} {to}, {product}, {result}, {is_zero}");
    }

    fn unary(&mut self, to: &str, op: UnOp, a: &Expr) {
        let (ty, a) = (a.ty(), self.register(a));
        let kind = typed(ty);
        let signed = kind.replace('u', "s");
        match op {
            UnOp::Neg => emit!(self, "neg.{signed} {to}, {a}"),
            UnOp::Not => emit!(self, "not.{} {to}, {a}", untyped(ty)),
            // `abs.f64` may leave a NaN its sign, which the host's `fabs` clears.
            UnOp::Abs if ty == Ty::F64 => emit!(self, "and.b64 {to}, {a}, 0x7fffffffffffffff"),
            UnOp::Abs if kind == signed => emit!(self, "abs.{kind} {to}, {a}"),
            UnOp::Abs => emit!(self, "mov.{} {to}, {a}", untyped(ty)),
            UnOp::Sqrt => emit!(self, "sqrt.rn.{kind} {to}, {a}"),
            UnOp::Floor => emit!(self, "cvt.rmi.{kind}.{kind} {to}, {a}"),
            UnOp::Ceil => emit!(self, "cvt.rpi.{kind}.{kind} {to}, {a}"),
            UnOp::Trunc => emit!(self, "cvt.rzi.{kind}.{kind} {to}, {a}"),
            UnOp::Rint => emit!(self, "cvt.rni.{kind}.{kind} {to}, {a}"),
        }
        self.extend(to, ty);
    }

    fn binary(&mut self, to: &str, op: BinOp, a: &Expr, b: &Expr) {
        let ty = b.ty();
        if let (BinOp::Mul, Expr::Cast(Ty::I64, narrow), Some(factor)) = (op, a, small(b))
            && narrow.ty() == Ty::I32
        {
            let narrow = self.register(narrow);
            return emit!(self, "mul.wide.s32 {to}, {narrow}, {factor}");
        }
        let first = self.operand(a);
        let second = match op {
            BinOp::Shl | BinOp::Shr => match b.as_const() {
                Some(count) => immediate(count.cast(Ty::U32)),
                None => self.register(&b.clone().cast(Ty::U32)),
            },
            _ => self.operand(b),
        };
        // Without `.rn` the assembler may contract a product and a sum, and change the bits.
        let (name, kind) = match (op, ty.is_float()) {
            (BinOp::Add, true) => ("add.rn", typed(ty)),
            (BinOp::Sub, true) => ("sub.rn", typed(ty)),
            (BinOp::Mul, true) => ("mul.rn", typed(ty)),
            (BinOp::Div, true) => ("div.rn", typed(ty)),
            (BinOp::Add, _) => ("add", typed(ty)),
            (BinOp::Sub, _) => ("sub", typed(ty)),
            (BinOp::Mul, _) => ("mul.lo", typed(ty)),
            (BinOp::Div, _) => ("div", typed(ty)),
            (BinOp::Rem, _) => ("rem", typed(ty)),
            (BinOp::Min, _) => ("min", typed(ty)),
            (BinOp::Max, _) => ("max", typed(ty)),
            (BinOp::And, _) => ("and", untyped(ty)),
            (BinOp::Or, _) => ("or", untyped(ty)),
            (BinOp::Xor, _) => ("xor", untyped(ty)),
            (BinOp::Shl, _) => ("shl", untyped(ty)),
            (BinOp::Shr, _) => ("shr", typed(ty)),
        };
        emit!(self, "{name}.{kind} {to}, {first}, {second}");
        self.extend(to, ty);
    }

    /// Restores the upper bits of a narrow integer's register.
    pub(super) fn extend(&mut self, register: &str, ty: Ty) {
        if ty.is_int() && ty.bytes() < 4 {
            emit!(self, "cvt.{}.{} {register}, {register}", typed(ty), exact(ty));
        }
    }

    pub(super) fn cast(&mut self, to: &str, ty: Ty, from: &str, from_ty: Ty) {
        let (kind, from_kind) = (typed(ty), typed(from_ty));
        let number = |ty, number| immediate(Value::int(ty, number));
        match (from_ty, ty) {
            _ if class(ty) == class(from_ty) => emit!(self, "mov.{} {to}, {from}", untyped(ty)),
            (Ty::F32 | Ty::F64, Ty::Bool) => {
                emit!(self, "setp.neu.{from_kind} {to}, {from}, {}", number(from_ty, 0));
            }
            (_, Ty::Bool) => emit!(self, "setp.ne.{from_kind} {to}, {from}, 0"),
            (Ty::Bool, _) => {
                emit!(
                    self,
                    "selp.{} {to}, {}, {}, {from}",
                    untyped(ty),
                    number(ty, 1),
                    number(ty, 0)
                );
            }
            (Ty::F32, Ty::F64) => emit!(self, "cvt.f64.f32 {to}, {from}"),
            (_, Ty::F32 | Ty::F64) => emit!(self, "cvt.rn.{kind}.{from_kind} {to}, {from}"),
            // Through a signed 64-bit integer, as the host does, so small negatives wrap alike.
            (Ty::F32 | Ty::F64, Ty::U8 | Ty::U16 | Ty::U32) => {
                let wide = self.fresh(Ty::I64);
                emit!(self, "cvt.rzi.s64.{from_kind} {wide}, {from}");
                emit!(self, "cvt.u32.u64 {to}, {wide}");
            }
            (Ty::F32 | Ty::F64, _) => emit!(self, "cvt.rzi.{kind}.{from_kind} {to}, {from}"),
            _ => emit!(self, "cvt.{kind}.{from_kind} {to}, {from}"),
        }
        self.extend(to, ty);
    }
}
