//! Finds each memory access of a region, with its address as a polynomial.
//!
//! Subscripts are followed through temporaries. As in C, they are taken not to overflow.
//! Whatever is not a polynomial becomes an atom of its own, which remembers what it depends on.

use std::collections::BTreeMap;
use std::mem::{Discriminant, discriminant};
use std::ops::Range;
use std::slice::from_ref;

use halocline_ir::{
    BinOp, Bounds, CmpOp, Expr, For, Frame, LocalId, Span, Stmt, Ty, UnOp, Value, VarId,
    binary_bounds, free_exits,
};
use rustc_hash::FxHashMap;

use super::poly::{Atom, Poly};
use crate::flow::{self, Vars};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The index of a counted loop.
    Index(VarId),
    /// What a variable held on entry.
    Input(VarId),
    Local(LocalId),
    #[default]
    Computed,
}

#[derive(Clone, Debug, Default)]
pub struct AtomFacts {
    pub origin: Origin,
    /// What the user calls it, or nothing.
    pub name: String,
    pub is_pointer: bool,
    /// The counted loops, by index, that may change it from one iteration to the next.
    pub varies: Vars,
    pub from_memory: bool,
    /// It derives from whether something is odd or even, as a red-black sweep's colour does.
    pub from_parity: bool,
    /// What constants say of its value, where nothing overflows.
    pub bounds: Option<Bounds>,
}

#[derive(Clone, Debug)]
pub struct Access {
    pub base: Atom,
    /// In bytes, from the base.
    pub offset: Poly,
    pub bytes: i128,
    pub ty: Ty,
    /// The value written.
    pub stored: Option<Poly>,
    pub is_atomic: bool,
    pub at: Span,
    /// The counted loops around it, outermost first.
    pub loops: Vec<VarId>,
    /// An atom for each branch that it lies in, outermost first.
    pub guards: Vec<Atom>,
}

#[derive(Clone, Debug)]
pub struct LoopFacts {
    pub index: Atom,
    pub count: Poly,
    /// The user's loop variable.
    pub variable: Option<Poly>,
    /// How many counted loops, and how many branches, lie around it.
    pub depth: usize,
    pub guards: usize,
    accesses: Range<usize>,
}

#[derive(Debug, Default)]
pub struct Accesses {
    atoms: Vec<AtomFacts>,
    /// In the order of the program.
    pub all: Vec<Access>,
    /// By index.
    pub loops: BTreeMap<VarId, LoopFacts>,
}

impl Accesses {
    pub fn of(body: &[Stmt], frame: &Frame) -> Accesses {
        let mut walker = Walker {
            frame,
            found: Accesses::default(),
            values: FxHashMap::default(),
            interned: FxHashMap::default(),
            loops: Vec::new(),
            guards: Vec::new(),
        };
        walker.body(body);
        walker.found
    }

    pub fn atom(&self, atom: Atom) -> &AtomFacts {
        &self.atoms[atom.0]
    }

    pub fn within(&self, index: VarId) -> &[Access] {
        &self.all[self.loops[&index].accesses.clone()]
    }

    pub fn varies(&self, poly: &Poly, index: VarId) -> bool {
        poly.atoms().any(|atom| self.atom(atom).varies.contains(&index))
    }

    fn bounds(&self, poly: &Poly) -> Option<Bounds> {
        let apply = |op, a, b| {
            binary_bounds(op, a, b).filter(|&(low, high)| -1 << 64 < low && high < 1 << 64)
        };
        poly.terms().try_fold((0, 0), |sum, (atoms, factor)| {
            let term = atoms.iter().try_fold((factor, factor), |product, &atom| {
                apply(BinOp::Mul, product, self.atom(atom).bounds?)
            });
            apply(BinOp::Add, sum, term?)
        })
    }

    /// The most iterations that a loop can have, if constants limit them.
    pub fn most_iterations(&self, index: VarId) -> Option<i128> {
        Some(self.bounds(&self.loops[&index].count)?.1)
    }

    /// An array as a message names it.
    pub fn describe(&self, base: Atom) -> String {
        match &self.atom(base).name[..] {
            "" => "memory behind a pointer".into(),
            name => format!("`{name}`"),
        }
    }
}

/// What makes two atoms one.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Leaf(Origin),
    Operation(Operation, Vec<Poly>),
}

#[derive(PartialEq, Eq, Hash)]
enum Operation {
    Choice,
    Formula(String),
    Const(Value),
    Unary(UnOp, Ty),
    Binary(BinOp, Ty),
    Compare(CmpOp, Ty),
    Other(Discriminant<Expr>, Ty),
}

struct Walker<'a> {
    frame: &'a Frame,
    found: Accesses,
    values: FxHashMap<VarId, Poly>,
    interned: FxHashMap<Key, Atom>,
    /// The counted loops around the statement in hand, with the names of their variables.
    loops: Vec<(VarId, &'a str)>,
    guards: Vec<Atom>,
}

impl<'a> Walker<'a> {
    fn body(&mut self, body: &'a [Stmt]) {
        let guards = self.guards.len();
        for stmt in body {
            self.stmt(stmt);
            if !stmt.bodies().is_empty() && !free_exits(from_ref(stmt)).is_empty() {
                let stayed = self.unknown(false);
                self.guards.push(stayed);
            }
        }
        self.guards.truncate(guards);
    }

    fn stmt(&mut self, stmt: &'a Stmt) {
        match stmt {
            Stmt::Assign(var, value) => {
                let value = self.value(value);
                self.assign(*var, value);
            }
            Stmt::Store { addr, value, at, .. } | Stmt::Atomic { addr, value, at, .. } => {
                let stored = self.value(value);
                let is_atomic = matches!(stmt, Stmt::Atomic { .. });
                self.access(addr, value.ty(), Some(stored), is_atomic, at);
                self.forget(from_ref(stmt));
            }
            Stmt::Call { symbol, args, result: Some(var), .. } if stmt.formula().is_some() => {
                let args = args.iter().map(|arg| self.value(arg)).collect();
                let value =
                    self.opaque(Operation::Formula(symbol.clone()), args, self.frame.ty(*var));
                self.assign(*var, value);
            }
            Stmt::If { cond, then, otherwise } => self.branch(cond, [then, otherwise]),
            Stmt::For(counted) => self.counted(counted),
            Stmt::Loop { body, .. } => {
                self.forget(body);
                let entered = self.unknown(false);
                self.guards.push(entered);
                self.body(body);
                self.guards.pop();
                self.forget(body);
            }
            _ => {
                stmt.bodies().into_iter().for_each(|inner| self.body(inner));
                self.forget(from_ref(stmt));
            }
        }
    }

    fn assign(&mut self, var: VarId, value: Poly) {
        let name = self.frame.name(var);
        for atom in value.atoms() {
            let facts = &mut self.found.atoms[atom.0];
            if facts.is_pointer && facts.name.is_empty() {
                facts.name = name.into();
            }
        }
        if let Some((index, _)) = self.loops.iter().rfind(|(_, variable)| *variable == name)
            && let Some(facts) = self.found.loops.get_mut(index)
        {
            facts.variable.get_or_insert_with(|| value.clone());
        }
        self.values.insert(var, value);
    }

    fn branch(&mut self, cond: &Expr, arms: [&'a Vec<Stmt>; 2]) {
        let cond = self.value(cond);
        let changed = &flow::assigned(arms[0]) | &flow::assigned(arms[1]);
        let before: Vec<_> = changed.iter().map(|&var| (var, self.read(var))).collect();
        let [then, otherwise] = arms.map(|arm| {
            self.values.extend(before.iter().cloned());
            self.guarded(&cond, |walker| walker.body(arm));
            changed.iter().map(|&var| self.read(var)).collect::<Vec<_>>()
        });
        for ((var, a), b) in changed.into_iter().zip(then).zip(otherwise) {
            let ty = self.frame.ty(var);
            let merged = if a == b {
                a
            } else {
                self.opaque(Operation::Choice, vec![cond.clone(), a, b], ty)
            };
            self.assign(var, merged);
        }
    }

    fn guarded<T>(&mut self, cond: &Poly, inside: impl FnOnce(&mut Self) -> T) -> T {
        let guard = self.add(self.derived(from_ref(cond)));
        self.guards.push(guard);
        let result = inside(self);
        self.guards.pop();
        result
    }

    fn counted(&mut self, counted: &'a For) {
        let id = counted.index;
        let count = self.value(&counted.count);
        let origin = Origin::Index(id);
        let bounds = self.found.bounds(&count).map(|(_, most)| (0, (most - 1).max(0)));
        let index =
            self.add(AtomFacts { origin, varies: [id].into(), bounds, ..Default::default() });
        let (depth, guards, first) = (self.loops.len(), self.guards.len(), self.found.all.len());
        let facts = LoopFacts { index, count, variable: None, depth, guards, accesses: 0..0 };
        self.found.loops.insert(id, facts);
        self.loops.push((id, &counted.info.name));
        self.forget(&counted.body);
        self.values.insert(id, index.into());
        // An iteration that leaves the loop cuts the later ones off.
        if free_exits(&counted.body).is_empty() {
            self.body(&counted.body);
        } else {
            self.guarded(&index.into(), |walker| walker.body(&counted.body));
        }
        self.loops.pop();
        self.forget(&counted.body);
        let accesses = first..self.found.all.len();
        self.found.loops.entry(id).and_modify(|facts| facts.accesses = accesses);
    }

    /// Gives each variable that `body` sets a value of which nothing is known.
    fn forget(&mut self, body: &[Stmt]) {
        for var in flow::assigned(body) {
            let atom = self.unknown(self.frame.ty(var) == Ty::Ptr);
            self.found.atoms[atom.0].name = self.frame.name(var).into();
            self.values.insert(var, atom.into());
        }
    }

    fn access(
        &mut self,
        addr: &Expr,
        ty: Ty,
        stored: Option<Poly>,
        is_atomic: bool,
        at: &Span,
    ) -> Poly {
        let address = self.value(addr);
        let pointer = address.atoms().find(|&atom| self.found.atom(atom).is_pointer);
        let (base, offset) = match pointer {
            Some(base) => (base, &address - &base.into()),
            None => (self.unknown(true), address.clone()),
        };
        self.found.all.push(Access {
            base,
            offset,
            bytes: ty.bytes().into(),
            ty,
            stored,
            is_atomic,
            at: at.clone(),
            loops: self.loops.iter().map(|(index, _)| *index).collect(),
            guards: self.guards.clone(),
        });
        address
    }

    fn read(&mut self, var: VarId) -> Poly {
        match self.values.get(&var) {
            Some(value) => value.clone(),
            None => self.leaf(Origin::Input(var), self.frame.name(var), self.frame.ty(var)),
        }
    }

    fn value(&mut self, expr: &Expr) -> Poly {
        let ty = expr.ty();
        let (operation, operands) = match expr {
            Expr::Var(var, _) => return self.read(*var),
            Expr::Local(local) => {
                return self.leaf(
                    Origin::Local(*local),
                    &self.frame.locals[local.index()].name,
                    ty,
                );
            }
            // `i + 0xffffffffu` means `i - 1`.
            Expr::Const(value) if ty == Ty::U32 => return i128::from(value.bits() as i32).into(),
            Expr::Const(value) if ty.is_int() => return i128::from(value.as_i64()).into(),
            Expr::Load { addr, at, .. } => return self.load(addr, ty, at),
            Expr::Select(cond, a, b) => {
                let cond = self.value(cond);
                let [a, b] = [a, b].map(|arm| self.guarded(&cond, |walker| walker.value(arm)));
                return self.opaque(Operation::Choice, vec![cond, a, b], ty);
            }
            _ => {
                let operands: Vec<Poly> = expr.operands().map(|each| self.value(each)).collect();
                if let Some(poly) = polynomial(expr, &operands).filter(Poly::is_modest) {
                    return poly;
                }
                let operation = match expr {
                    Expr::Unary(op, _) => Operation::Unary(*op, ty),
                    Expr::Binary(op, ..) => Operation::Binary(*op, ty),
                    Expr::Compare(op, a, _) => Operation::Compare(*op, a.ty()),
                    Expr::Const(value) => Operation::Const(*value),
                    _ => Operation::Other(discriminant(expr), ty),
                };
                (operation, operands)
            }
        };
        let is_parity = matches!(
            (expr, operands.last().and_then(Poly::constant)),
            (Expr::Binary(BinOp::Rem, ..), Some(2)) | (Expr::Binary(BinOp::And, ..), Some(1))
        );
        let bounds = match (expr, &operands[..]) {
            (Expr::Binary(op, ..), [a, b]) if ty.is_int() => {
                let [a, b] = [a, b].map(|it| self.found.bounds(it).unwrap_or(ty.int_range()));
                binary_bounds(*op, a, b)
            }
            _ => None,
        };
        let result = self.opaque(operation, operands, ty);
        for atom in result.atoms() {
            let facts = &mut self.found.atoms[atom.0];
            (facts.from_parity, facts.bounds) = (facts.from_parity | is_parity, bounds);
        }
        result
    }

    fn load(&mut self, addr: &Expr, ty: Ty, at: &Span) -> Poly {
        let address = self.access(addr, ty, None, false, at);
        let mut facts = self.derived(from_ref(&address));
        // A private array is scratch space: one cell holds something new in each iteration.
        if address.atoms().any(|atom| matches!(self.found.atom(atom).origin, Origin::Local(_))) {
            facts.varies.extend(self.loops.iter().map(|(index, _)| index));
        }
        self.add(AtomFacts { is_pointer: ty == Ty::Ptr, from_memory: true, ..facts }).into()
    }

    fn add(&mut self, facts: AtomFacts) -> Atom {
        self.found.atoms.push(facts);
        Atom(self.found.atoms.len() - 1)
    }

    fn intern(&mut self, key: Key, facts: AtomFacts) -> Poly {
        let next = Atom(self.found.atoms.len());
        let atom = *self.interned.entry(key).or_insert(next);
        if atom == next {
            self.add(facts);
        }
        atom.into()
    }

    fn leaf(&mut self, origin: Origin, name: &str, ty: Ty) -> Poly {
        let (name, is_pointer) = (name.into(), ty == Ty::Ptr);
        self.intern(Key::Leaf(origin), AtomFacts { origin, name, is_pointer, ..Default::default() })
    }

    fn opaque(&mut self, operation: Operation, operands: Vec<Poly>, ty: Ty) -> Poly {
        let facts = AtomFacts { is_pointer: ty == Ty::Ptr, ..self.derived(&operands) };
        self.intern(Key::Operation(operation, operands), facts)
    }

    fn unknown(&mut self, is_pointer: bool) -> Atom {
        let varies = self.loops.iter().map(|(index, _)| *index).collect();
        self.add(AtomFacts { is_pointer, varies, ..AtomFacts::default() })
    }

    fn derived(&self, operands: &[Poly]) -> AtomFacts {
        let mut facts = AtomFacts::default();
        for source in operands.iter().flat_map(Poly::atoms).map(|atom| self.found.atom(atom)) {
            facts.varies.extend(&source.varies);
            facts.from_memory |= source.from_memory;
            facts.from_parity |= source.from_parity;
        }
        facts
    }
}

/// The value of an operation on polynomials, if that is one too.
fn polynomial(expr: &Expr, operands: &[Poly]) -> Option<Poly> {
    let ty = expr.ty();
    // Narrower types do wrap in real programs.
    let is_wide = ty.is_int() && ty.bytes() >= 4;
    match (expr, operands) {
        (Expr::Offset(..), [a, b]) => Some(a + b),
        _ if !is_wide => None,
        (Expr::Cast(_, from), [a]) if from.ty().is_int() => Some(a.clone()),
        (Expr::Unary(UnOp::Neg, _), [a]) => Some(-a),
        (Expr::Binary(op, ..), [a, b]) => match (op, a.constant(), b.constant()) {
            (BinOp::Add, ..) => Some(a + b),
            (BinOp::Sub, ..) => Some(a - b),
            (BinOp::Mul, ..) => Some(a * b),
            (BinOp::Shl, _, Some(bits @ 0..32)) => Some(a * &Poly::from(1 << bits)),
            (BinOp::Div, _, Some(1)) => Some(a.clone()),
            (BinOp::Div, Some(a @ 0..), Some(b @ 1..)) => Some((a / b).into()),
            (BinOp::Max, Some(a @ 0..), Some(b @ 0..)) => Some(a.max(b).into()),
            (BinOp::Min, Some(a @ 0..), Some(b @ 0..)) => Some(a.min(b).into()),
            _ => None,
        },
        _ => None,
    }
}
