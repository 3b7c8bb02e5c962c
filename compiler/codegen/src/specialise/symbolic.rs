//! The symbolic run of a kernel: its state, and what expressions evaluate to.

use std::collections::BTreeSet;

use halocline_ir::{
    Axis, BinOp, Bounds, Expr, Frame, Kernel, Label, Local, Reduction, Stmt, Ty, UnOp, Value,
    VarId, binary_bounds,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::affine::{Affine, IndexBox, hull};
use super::control::{Join, Unrolling};
use super::facts::{Facts, Pieces, fits};
use super::{Arg, Specialised, TableCell, roles, scopes, tidy};
use crate::access::Access;
use crate::crop::Crop;

/// Longer sums are computed once and then treated as one variable.
const MAX_TERMS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum Sym {
    /// An integer or a truth. Its value is the form's, modulo 2^64.
    Int(Ty, Affine),
    /// A constant or a variable.
    Float(Expr),
    /// A variable or a private array, plus bytes.
    Ptr(Expr, Affine),
}

impl Sym {
    pub fn constant(value: Value) -> Sym {
        match value.ty() {
            Ty::F32 | Ty::F64 => Sym::Float(value.into()),
            Ty::Ptr => Sym::Ptr(value.into(), Affine::default()),
            ty => Sym::Int(ty, Affine::constant(value.as_i64())),
        }
    }

    pub fn of(var: VarId, ty: Ty) -> Sym {
        match ty {
            Ty::F32 | Ty::F64 => Sym::Float(Expr::Var(var, ty)),
            Ty::Ptr => Sym::Ptr(Expr::Var(var, ty), Affine::default()),
            _ => Sym::Int(ty, Affine::of(var)),
        }
    }

    pub fn as_const(&self) -> Option<Value> {
        match self {
            Sym::Int(ty, form) => Some(Value::from_bits(*ty, form.as_constant()? as u64)),
            Sym::Float(value) => value.as_const(),
            Sym::Ptr(..) => None,
        }
    }

    pub fn form(&self) -> Option<&Affine> {
        match self {
            Sym::Int(_, form) | Sym::Ptr(_, form) => Some(form),
            Sym::Float(_) => None,
        }
    }
}

pub struct Run<'a> {
    pub source: &'a Kernel,
    pub args: &'a [Arg<'a>],
    /// The buffers that the kernel writes, once that is known.
    pub written: Option<&'a BTreeSet<usize>>,
    /// By buffer, if the run is to move the accesses to where their cells are stored.
    pub crops: &'a [Crop],
    /// The parameters that it has added for that, each with its buffer and offset.
    pub origins: Vec<(VarId, (usize, i64))>,
    pub shaping: FxHashSet<VarId>,
    /// Whether the expression in hand decides an address or a count.
    pub in_shape: bool,
    /// The [`scopes::depths`] of the source's variables, and that of the body in hand.
    pub depths: Vec<usize>,
    pub depth: usize,

    pub frame: Frame,
    pub params: Vec<VarId>,
    pub out: Vec<Stmt>,
    pub facts: Facts,
    pub accesses: Vec<Access>,
    pub cells: Vec<TableCell>,

    /// The value of each of the source's variables.
    pub env: Vec<Option<Sym>>,
    /// The iterations that may get here. With none, this point is unreachable.
    pub live: Vec<IndexBox>,
    /// Whether all of them do.
    pub certain: bool,
    /// What has been computed, by enclosing scope. A load's key carries its buffer's version.
    pub known: Vec<FxHashMap<(Expr, u32), Sym>>,
    pub versions: FxHashMap<Option<usize>, u32>,
    pub blocks: Vec<(Label, Label, Join)>,
    pub exits_taken: usize,
    /// How often the unrolled loops around this point repeat it.
    pub copies: i64,
    pub unrolling: Unrolling,
}

pub fn run(
    source: &Kernel,
    args: &[Arg],
    written: Option<&BTreeSet<usize>>,
    unrolling: Unrolling,
    crops: &[Crop],
) -> (Specialised, Vec<TableCell>) {
    let mut run = Run {
        source,
        args,
        written,
        crops,
        origins: Vec::new(),
        shaping: roles::shaping_vars(source),
        in_shape: false,
        depths: scopes::depths(source),
        depth: 0,
        frame: Frame::default(),
        params: Vec::new(),
        out: Vec::new(),
        facts: Facts::default(),
        accesses: Vec::new(),
        cells: Vec::new(),
        env: vec![None; source.frame.vars.len()],
        live: vec![Vec::new()],
        certain: true,
        known: vec![FxHashMap::default()],
        versions: FxHashMap::default(),
        blocks: Vec::new(),
        exits_taken: 0,
        copies: 1,
        unrolling,
    };
    for (&param, arg) in source.params.iter().zip(args) {
        let ty = source.frame.ty(param);
        let var = run.new_param(ty);
        if let Arg::Within(bounds) = *arg {
            run.facts.bounds.insert(var, bounds);
        }
        run.env[param.index()] = Some(match *arg {
            Arg::Fixed(value) => Sym::constant(value),
            _ => Sym::of(var, ty),
        });
    }
    let axes: Vec<Axis> = source.axes.iter().map(|axis| run.open_axis(axis)).collect();
    let extents: Vec<i64> = run.live[0].iter().map(|range| range.end).collect();
    for local in &source.frame.locals {
        let bytes = run.in_new_terms(&local.bytes);
        run.frame.locals.push(Local { bytes, ..local.clone() });
    }
    for reduction in &source.reductions {
        let identity = reduction.op.identity(source.frame.ty(reduction.var));
        run.env[reduction.var.index()] = Some(Sym::constant(identity));
    }

    let mut reductions = Vec::new();
    run.live.retain(|all| all.iter().all(|range| !range.is_empty()));
    run.body(&source.body);
    for reduction in &source.reductions {
        let ty = source.frame.ty(reduction.var);
        let var = run.frame.new_var(source.frame.name(reduction.var), ty);
        let term = run.read(reduction.var);
        let term = run.operand(&term);
        run.out.push(Stmt::Assign(var, term));
        reductions.push(Reduction { var, op: reduction.op });
    }

    let pointer = |index| match args.get(index) {
        Some(&Arg::Pointer { buffer, offset, .. }) => Some((buffer, offset)),
        _ => run.origins.iter().find(|it| it.0 == run.params[index]).map(|it| it.1),
    };
    let pointers = (0..run.params.len()).map(pointer).collect();
    let (name, at) = (source.name.clone(), source.at.clone());
    let mut kernel =
        Kernel { name, at, frame: run.frame, params: run.params, axes, reductions, body: run.out };
    tidy::drop_dead_code(&mut kernel);
    let (accesses, facts, (idle_reads, memo)) = (run.accesses, run.facts, Default::default());
    (Specialised { kernel, extents, accesses, idle_reads, pointers, facts, memo }, run.cells)
}

impl Run<'_> {
    pub fn new_var(&mut self, ty: Ty) -> VarId {
        let var = self.frame.new_var("", ty);
        if !ty.is_float() {
            self.facts.bounds.insert(var, ty.int_range());
        }
        var
    }

    pub fn new_param(&mut self, ty: Ty) -> VarId {
        let var = self.new_var(ty);
        self.params.push(var);
        var
    }

    fn open_axis(&mut self, axis: &Axis) -> Axis {
        self.known.push(FxHashMap::default());
        let count = self.eval(&axis.count);
        self.known.pop();
        self.out.clear();
        let greatest = self.bounds(&count).1.clamp(0, i64::MAX.into()) as i64;
        let count = count.as_const().map_or_else(|| self.in_new_terms(&axis.count), Expr::from);
        self.certain &= count.as_const().is_some();

        let index = self.new_var(Ty::I64);
        self.facts.indices.push(index);
        self.live[0].push(0..greatest);
        self.env[axis.index.index()] = Some(Sym::of(index, Ty::I64));
        Axis { index, count, ..axis.clone() }
    }

    /// An expression over parameters and indices as one over those of the new kernel.
    fn in_new_terms(&self, expr: &Expr) -> Expr {
        let mut expr = expr.clone();
        expr.rewrite(&mut |node| {
            if let Expr::Var(var, ty) = *node {
                *node = match &self.env[var.index()] {
                    Some(Sym::Int(_, form)) if !form.terms.is_empty() => {
                        Expr::Var(form.terms[0].0, ty)
                    }
                    Some(Sym::Float(value) | Sym::Ptr(value, _)) => value.clone(),
                    known => {
                        known.as_ref().and_then(Sym::as_const).unwrap_or(Value::int(ty, 0)).into()
                    }
                };
            }
        });
        expr.constant().map_or(expr, Expr::from)
    }

    /// A variable that nothing has set reads as zero, on every device alike.
    pub fn read(&self, var: VarId) -> Sym {
        let unset = || Sym::constant(Value::int(self.source.frame.ty(var), 0));
        self.env[var.index()].clone().unwrap_or_else(unset)
    }

    pub fn range(&self, form: &Affine) -> Bounds {
        match self.live.iter().cloned().reduce(|a, b| hull(&a, &b)) {
            Some(all) => self.facts.range(form, &all),
            None => (0, 0),
        }
    }

    pub fn bounds(&self, sym: &Sym) -> Bounds {
        match sym {
            Sym::Int(ty, form) => {
                Some(self.range(form)).filter(|&range| fits(range, *ty)).unwrap_or(ty.int_range())
            }
            _ => Ty::I64.int_range(),
        }
    }

    pub fn recall(&self, key: &(Expr, u32)) -> Option<Sym> {
        self.known.iter().rev().find_map(|scope| scope.get(key)).cloned()
    }

    pub fn remember(&mut self, key: (Expr, u32), value: Sym) {
        self.known.last_mut().expect("the outermost scope stays open").insert(key, value);
    }

    /// Assigns `expr` to a new variable, of which this much is known.
    pub fn define(&mut self, expr: Expr, bounds: Option<Bounds>, pieces: Option<Pieces>) -> Sym {
        let ty = expr.ty();
        let var = self.new_var(ty);
        self.out.push(Stmt::Assign(var, expr));
        let ranges = pieces.iter().flatten().map(|(part, form)| self.facts.range(form, part));
        let piece_bounds = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        if let Some(bounds) = piece_bounds.or(bounds).filter(|&bounds| fits(bounds, ty)) {
            self.facts.bounds.insert(var, bounds);
            self.facts.pieces.extend(pieces.map(|pieces| (var, pieces)));
        }
        Sym::of(var, ty)
    }

    /// Like `define`, unless `expr` is a constant or has been computed already.
    fn compute(&mut self, expr: Expr, bounds: Option<Bounds>, pieces: Option<Pieces>) -> Sym {
        if let Some(value) = expr.constant() {
            return Sym::constant(value);
        }
        let key = (expr, 0);
        self.recall(&key).unwrap_or_else(|| {
            let value = self.define(key.0.clone(), bounds, pieces);
            self.remember(key, value.clone());
            value
        })
    }

    fn computed(&mut self, expr: Expr) -> Expr {
        let value = self.compute(expr, None, None);
        self.operand(&value)
    }

    /// A constant or variable that holds the value.
    pub fn operand(&mut self, sym: &Sym) -> Expr {
        match sym {
            Sym::Float(value) => value.clone(),
            Sym::Int(ty, form) => self.sum(*ty, form),
            Sym::Ptr(base, form) if *form == Affine::default() => base.clone(),
            Sym::Ptr(base, form) => {
                let address = self.address(base, form);
                if matches!(address, Expr::Var(..)) { address } else { self.computed(address) }
            }
        }
    }

    /// Sums the terms from the outermost axis inwards, so that neighbours share all but the end.
    fn sum(&mut self, ty: Ty, form: &Affine) -> Expr {
        let mut sum: Option<Expr> = None;
        let lone_truth =
            matches!(form, Affine { constant: 0, terms } if terms.len() == 1 && terms[0].1 == 1);
        if ty == Ty::Bool && !lone_truth && !form.terms.is_empty() {
            let number = self.sum(Ty::I32, form);
            return self.computed(number.cast(ty));
        }
        for &(var, factor) in &form.terms {
            let mut term = self.frame.read(var);
            if term.ty() != ty {
                term = self.computed(term.cast(ty));
            }
            let subtract = factor == -1 && sum.is_some();
            if factor != 1 && !subtract {
                term = self.computed(term * factor);
            }
            sum = Some(match sum {
                Some(sum) => self.computed(if subtract { sum - term } else { sum + term }),
                None => term,
            });
        }
        match sum {
            Some(sum) if form.constant == 0 => sum,
            Some(sum) => self.computed(sum + form.constant),
            None => Expr::int(ty, form.constant),
        }
    }

    /// A variable plus a constant, which is what a load instruction takes.
    pub fn address(&mut self, base: &Expr, form: &Affine) -> Expr {
        let mut address = base.clone();
        if !form.terms.is_empty() {
            let varying = form.shifted(form.constant.wrapping_neg());
            let bytes = self.sum(Ty::I64, &varying);
            address = self.computed(address.offset(bytes));
            if let Expr::Var(var, _) = address {
                self.facts.addresses.insert(var, (base.clone(), varying));
            }
        }
        if form.constant == 0 { address } else { address.offset(Expr::i64(form.constant)) }
    }

    /// The value of `form` after wrapping to `ty`.
    pub fn int(&mut self, ty: Ty, form: Affine) -> Sym {
        if form.terms.len() <= MAX_TERMS && (ty.bytes() == 8 || fits(self.range(&form), ty)) {
            return Sym::Int(ty, form);
        }
        // An unsigned sum subtracts by adding what wraps round.
        if form.terms.len() <= MAX_TERMS && ty == Ty::U32 {
            let signed = |number: i64| i64::from(number as i32);
            let terms = form.terms.iter().map(|&(var, factor)| (var, signed(factor)));
            let terms = terms.filter(|term| term.1 != 0).collect();
            let same = Affine { constant: signed(form.constant), terms };
            if fits(self.range(&same), ty) {
                return Sym::Int(ty, same);
            }
        }
        match self.sum(ty, &form) {
            Expr::Var(var, _) => Sym::of(var, ty),
            constant => self.compute(constant, None, None),
        }
    }

    /// The result of an operation: one form if its pieces agree, else a variable.
    fn result(
        &mut self,
        expr: &Expr,
        operands: &[Sym],
        bounds: Option<Bounds>,
        pieces: Option<Pieces>,
    ) -> Sym {
        if let Some([(_, form), rest @ ..]) = pieces.as_deref()
            && rest.iter().all(|piece| piece.1 == *form)
        {
            return self.int(expr.ty(), form.clone());
        }
        let operands: Vec<Expr> = operands.iter().map(|sym| self.operand(sym)).collect();
        let mut operands = operands.into_iter();
        let mut next = || Box::new(operands.next().expect("one value for each operand"));
        let rebuilt = match *expr {
            Expr::Unary(op, _) => Expr::Unary(op, next()),
            Expr::Binary(op, ..) => Expr::Binary(op, next(), next()),
            Expr::Compare(op, ..) => Expr::Compare(op, next(), next()),
            Expr::Cast(ty, _) => Expr::Cast(ty, next()),
            Expr::Bitcast(ty, _) => Expr::Bitcast(ty, next()),
            Expr::Select(..) => Expr::Select(next(), next(), next()),
            _ => Expr::Fma(next(), next(), next()),
        };
        self.compute(rebuilt, bounds, pieces)
    }

    pub fn eval(&mut self, expr: &Expr) -> Sym {
        match expr {
            Expr::Const(value) => return Sym::constant(*value),
            Expr::Var(var, _) => return self.read(*var),
            Expr::Local(_) => return Sym::Ptr(expr.clone(), Affine::default()),
            Expr::Thread(..) => return self.compute(expr.clone(), None, None),
            Expr::Load { ty, addr, at, .. } => return self.load(*ty, addr, at),
            Expr::Select(cond, a, b) => return self.select(expr, cond, a, b),
            _ => {}
        }
        let operands: Vec<Sym> = expr.operands().map(|operand| self.eval(operand)).collect();
        let (facts, live) = (&self.facts, &self.live);
        let (bounds, pieces) = match (expr, operands.as_slice()) {
            (Expr::Offset(..), [Sym::Ptr(base, a), Sym::Int(_, b)]) => {
                return Sym::Ptr(base.clone(), a.plus(b, 1));
            }
            (&Expr::Cast(Ty::Bool, _), [Sym::Int(ty, a)]) if !fits(self.range(a), Ty::Bool) => {
                let not_zero = |part, f: &[Affine]| {
                    facts.compare(halocline_ir::CmpOp::Ne, part, &f[0], &Affine::default())
                };
                (None, facts.piecewise(*ty, &[a], live, not_zero))
            }
            (&Expr::Cast(ty, _) | &Expr::Bitcast(ty, _), [Sym::Int(_, a)])
                if ty.is_int() || ty == Ty::Bool =>
            {
                return self.int(ty, a.clone());
            }
            (Expr::Unary(UnOp::Neg, _), [Sym::Int(ty, a)]) => return self.int(*ty, a.times(-1)),
            (&Expr::Unary(op, _), [Sym::Int(ty, a)]) => (
                None,
                facts.piecewise(*ty, &[a], live, |part, f| facts.unary(op, *ty, part, &f[0])),
            ),
            (&Expr::Binary(op, ..), [left @ Sym::Int(ty, a), right @ Sym::Int(_, b)]) => {
                if let Some(form) = linear(op, a, b) {
                    return self.int(*ty, form);
                }
                let apply = |part, f: &[Affine]| facts.binary(op, *ty, part, &f[0], &f[1]);
                let bounds = binary_bounds(op, self.bounds(left), self.bounds(right));
                (bounds, facts.piecewise(*ty, &[a, b], live, apply))
            }
            (&Expr::Compare(op, ..), [Sym::Int(ty, a), Sym::Int(_, b)]) => (
                None,
                facts
                    .piecewise(*ty, &[a, b], live, |part, f| facts.compare(op, part, &f[0], &f[1])),
            ),
            // The assembler keeps such products, and an unrolled table of directions is full of them.
            (
                Expr::Binary(BinOp::Mul, ..),
                [Sym::Float(Expr::Const(unit)), other] | [other, Sym::Float(Expr::Const(unit))],
            ) if unit.as_f64().abs() == 1.0 => {
                if unit.as_f64() > 0.0 {
                    return other.clone();
                }
                let negated = Expr::Unary(UnOp::Neg, self.operand(other).into());
                return self.compute(negated, None, None);
            }
            _ => (None, None),
        };
        self.result(expr, &operands, bounds, pieces)
    }

    fn select(&mut self, expr: &Expr, cond: &Expr, a: &Expr, b: &Expr) -> Sym {
        let cond = self.eval(cond);
        let (regions, exact) = self.split(&cond);
        if let Some(dead) = regions.iter().position(Vec::is_empty) {
            return self.eval([b, a][dead]);
        }
        if a.may_trap() || b.may_trap() || a.ty() == Ty::Ptr {
            return self.select_by_branch(&cond, [a, b]);
        }
        let outer = self.live.clone();
        let mut pieces = exact.then(Pieces::new);
        let mut bounds = (i128::MAX, i128::MIN);
        let mut operands = vec![cond];
        for (arm, region) in [a, b].into_iter().zip(regions) {
            self.live = region;
            self.known.push(FxHashMap::default());
            let value = self.eval(arm);
            self.known.pop();
            let (low, high) = self.bounds(&value);
            bounds = (bounds.0.min(low), bounds.1.max(high));
            pieces = pieces.zip(value.form()).map(|(mut pieces, form)| {
                let cases = self.facts.cases(&[form], &self.live);
                pieces.extend(cases.into_iter().map(|(part, mut forms)| (part, forms.remove(0))));
                pieces
            });
            operands.push(value);
        }
        self.live = outer;
        self.result(expr, &operands, a.ty().is_int().then_some(bounds), pieces)
    }
}

fn linear(op: BinOp, a: &Affine, b: &Affine) -> Option<Affine> {
    match (op, a.as_constant(), b.as_constant()) {
        (BinOp::Add, ..) => Some(a.plus(b, 1)),
        (BinOp::Sub, ..) => Some(a.plus(b, -1)),
        (BinOp::Mul, Some(scale), _) => Some(b.times(scale)),
        (BinOp::Mul, _, Some(scale)) => Some(a.times(scale)),
        (BinOp::Shl, _, Some(count @ 0..31)) => Some(a.times(1 << count)),
        _ => None,
    }
}
