//! The symbolic run of loads and stores.

use halocline_ir::{AtomicOp, Expr, Space, Span, Stmt, Ty, VarId};

use super::affine::{Affine, hull};
use super::facts::Pieces;
use super::symbolic::{Run, Sym};
use super::{Arg, TableCell};
use crate::access::{Access, Spread};
use crate::code::lt;

/// Table cells become parameters, and a GPU takes only 4 KiB of those.
const MAX_TABLE_CELLS: usize = 128;
/// Of a table of neighbours: the interior, and clamped cells as far as a reach of 4.
const MAX_RUNS: usize = 5;
/// A kernel with so few iterations may have a place of its own for each, as a list of sources does.
pub const MAX_LISTED: i64 = 32;

/// Where an address points.
#[derive(Clone, Copy)]
enum Target<'a> {
    Private,
    Buffer { param: usize, buffer: usize, offset: i64, table: Option<&'a [u8]> },
    Unknown,
}

struct Place<'a> {
    target: Target<'a>,
    form: Affine,
    addr: Expr,
}

impl<'a> Run<'a> {
    fn place(&mut self, addr: &Expr) -> Place<'a> {
        let outer = std::mem::replace(&mut self.in_shape, true);
        let Sym::Ptr(base, form) = self.eval(addr) else { unreachable!("an address is a pointer") };
        self.in_shape = outer;
        let target = match base {
            Expr::Local(_) => Target::Private,
            // The parameters are the first variables.
            Expr::Var(var, _) => match self.args.get(var.index()) {
                Some(&Arg::Pointer { buffer, offset, table }) => {
                    Target::Buffer { param: var.index(), buffer, offset, table }
                }
                _ => Target::Unknown,
            },
            _ => Target::Unknown,
        };
        let cropped = match target {
            Target::Buffer { buffer, offset, .. } if !self.crops.is_empty() => {
                self.cropped_address(buffer, form.shifted(offset))
            }
            _ => None,
        };
        Place { target, addr: cropped.unwrap_or_else(|| self.address(&base, &form)), form }
    }

    fn space(&self, target: Target) -> Space {
        match target {
            Target::Buffer { buffer, .. } if self.written.is_some_and(|w| !w.contains(&buffer)) => {
                Space::ReadOnly
            }
            Target::Buffer { .. } => Space::Global,
            Target::Private | Target::Unknown => Space::Any,
        }
    }

    /// Names the contents of a cell until something may have stored to it.
    fn key(&self, ty: Ty, place: &Place) -> (Expr, u32) {
        let count = |buffer| self.versions.get(&buffer).copied().unwrap_or(0);
        let version = match place.target {
            _ if self.space(place.target) == Space::ReadOnly => 0,
            Target::Buffer { buffer, .. } => count(Some(buffer)) + count(None),
            Target::Private | Target::Unknown => self.versions.values().sum(),
        };
        (Expr::load(ty, place.addr.clone(), Span::default()), version)
    }

    pub fn forget_memory(&mut self) {
        *self.versions.entry(None).or_default() += 1;
    }

    fn note_write(&mut self, target: Target) {
        let buffer = match target {
            Target::Buffer { buffer, .. } => Some(buffer),
            Target::Private => Some(usize::MAX),
            Target::Unknown => None,
        };
        *self.versions.entry(buffer).or_default() += 1;
    }

    pub fn load(&mut self, ty: Ty, addr: &Expr, at: &Span) -> Sym {
        let place = self.place(addr);
        if let Some(value) =
            self.load_from_table(ty, &place).or_else(|| self.load_index(ty, &place))
        {
            return value;
        }
        self.record(&place, ty, at, false, false);
        let key = self.key(ty, &place);
        self.recall(&key).unwrap_or_else(|| {
            let (space, addr) = (self.space(place.target), Box::new(place.addr));
            let value = self.define(Expr::Load { ty, addr, space, at: at.clone() }, None, None);
            self.remember(key, value.clone());
            value
        })
    }

    /// A cell that decides an address is folded in. Any other is passed as a parameter.
    fn load_from_table(&mut self, ty: Ty, place: &Place) -> Option<Sym> {
        let Target::Buffer { buffer, offset, table: Some(table), .. } = place.target else {
            return None;
        };
        let offset = usize::try_from(offset.wrapping_add(place.form.as_constant()?)).ok()?;
        let cell = TableCell { buffer, offset, ty };
        let value = cell.read(table).filter(|_| ty != Ty::Ptr)?;
        let key = (Expr::load(ty, place.addr.clone(), Span::default()), u32::MAX);
        if self.in_shape && !ty.is_float() {
            self.known[0].insert(key.clone(), Sym::constant(value));
        } else if self.recall(&key).is_none() && self.cells.len() < MAX_TABLE_CELLS {
            self.cells.push(cell);
            let param = Sym::of(self.new_param(ty), ty);
            self.known[0].insert(key.clone(), param);
        }
        self.recall(&key)
    }

    /// A table of neighbours, such as `right[i] = (i + 1) % n`, is a few runs of the form `i + c`.
    fn load_index(&mut self, ty: Ty, place: &Place) -> Option<Sym> {
        let Target::Buffer { buffer, offset, table: Some(table), .. } = place.target else {
            return None;
        };
        let &[(index, stride)] = place.form.terms.as_slice() else { return None };
        let axis = self.facts.axis_of(index).filter(|_| self.in_shape && ty.is_int())?;
        let all = self.live.iter().cloned().reduce(|a, b| hull(&a, &b))?;
        let entry = |at: i64| {
            let bytes =
                offset.wrapping_add(place.form.constant).wrapping_add(stride.wrapping_mul(at));
            Some(TableCell { buffer, offset: bytes.try_into().ok()?, ty }.read(table)?.as_i64())
        };
        let middle = all[axis].start.midpoint(all[axis].end);
        let runs_with = |slope: i64, most: usize| {
            let mut runs: Pieces = Vec::new();
            for at in all[axis].clone() {
                let constant = entry(at)?.wrapping_sub(slope.wrapping_mul(at));
                if runs.last().is_none_or(|run| run.1.constant != constant) {
                    (runs.len() < most).then_some(())?;
                    let mut part = all.clone();
                    part[axis].start = at;
                    runs.push((part, Affine::of(index).times(slope).shifted(constant)));
                }
                runs.last_mut()?.0[axis].end = at + 1;
            }
            Some(runs)
        };
        let is_list = matches!(&all[..], [only] if only.end <= MAX_LISTED);
        let runs = runs_with(entry(middle)?.wrapping_sub(entry(middle - 1)?), MAX_RUNS)
            .or_else(|| is_list.then(|| runs_with(0, usize::MAX))?)?;
        let position = self.frame.read(index);
        let mut value = self.operand(&Sym::Int(ty, runs.last()?.1.clone()));
        for (part, form) in runs.iter().rev().skip(1) {
            let own = self.operand(&Sym::Int(ty, form.clone()));
            value = lt(position.clone(), part[axis].end).select(own, value);
        }
        Some(self.define(value, None, Some(runs)))
    }

    pub fn store(&mut self, addr: &Expr, value: &Expr, at: &Span) {
        let (ty, sym, place) = (value.ty(), self.eval(value), self.place(addr));
        self.record(&place, ty, at, true, false);
        self.note_write(place.target);
        self.remember(self.key(ty, &place), sym.clone());
        let (value, space) = (self.operand(&sym), self.space(place.target));
        self.out.push(Stmt::Store { addr: place.addr, value, space, at: at.clone() });
    }

    pub fn atomic(
        &mut self,
        op: &AtomicOp,
        addr: &Expr,
        value: &Expr,
        old: Option<VarId>,
        at: &Span,
    ) {
        let (ty, place) = (value.ty(), self.place(addr));
        let mut operand = |expr: &Expr| {
            let sym = self.eval(expr);
            self.operand(&sym)
        };
        let value = operand(value);
        let op = match op {
            AtomicOp::CompareExchange(expected) => AtomicOp::CompareExchange(operand(expected)),
            op => op.clone(),
        };
        self.record(&place, ty, at, true, true);
        self.note_write(place.target);
        let old = old.map(|var| {
            let new = self.new_var(ty);
            self.env[var.index()] = Some(Sym::of(new, ty));
            new
        });
        self.out.push(Stmt::Atomic { op, addr: place.addr, value, old, at: at.clone() });
    }

    fn record(&mut self, place: &Place, ty: Ty, at: &Span, writes: bool, atomic: bool) {
        let (param, buffer, start) = match place.target {
            Target::Private => return,
            Target::Buffer { param, buffer, offset, .. } => (Some(param), Some(buffer), offset),
            Target::Unknown => (None, None, 0),
        };
        for (within, forms) in self.facts.cases(&[&place.form], &self.live) {
            let form = &forms[0];
            let strides = self.facts.indices.iter().map(|&index| form.factor(index)).collect();
            let spread: Vec<_> = (form.terms.iter())
                .filter(|term| self.facts.axis_of(term.0).is_none())
                .map(|&(var, stride)| Spread { stride, bounds: self.facts.bounds[&var] })
                .collect();
            let certain = self.certain && spread.is_empty() && buffer.is_some();
            let (offset, at) = (form.constant.wrapping_add(start), at.clone());
            let access = Access {
                param,
                buffer,
                ty,
                writes,
                atomic,
                certain,
                within,
                offset,
                strides,
                spread,
                at,
            };
            if !self.accesses.iter().rev().take(64).any(|earlier| *earlier == access) {
                self.accesses.push(access);
            }
        }
    }
}
