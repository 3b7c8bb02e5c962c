//! What device code takes from the host.
//!
//! Scalars live on the host, and so do the members of a struct that no device code writes:
//! `grid->nx` and `grid->u` reach a region as values, just as `nx` and `u` would. That keeps
//! loop bounds and subscripts open to analysis, and lets the runtime translate the pointer.

use std::ops::Range;

use halocline_ir::{self as ir, BinOp, Span, Ty, VarId};

use super::{Lowered, Lowerer, Place};
use crate::ast::*;
use crate::effects::POINTER_ELEMENTS;

/// A word that the host computes.
pub struct Capture {
    pub var: VarId,
    /// A C expression for it.
    pub code: String,
    /// The variable that it is, or is a member of.
    pub root: Option<VariableId>,
    pub is_whole: bool,
    /// Set once device code addresses the array or struct that the word points to.
    pub pointee: Option<Type>,
    pub first_use: Span,
}

impl Lowerer<'_> {
    /// The variable that holds what the host makes of `code`. One name is captured once.
    pub fn capture(&mut self, name: &str, code: String, ty: Ty, at: &Range<usize>) -> &mut Capture {
        let frame = &self.frame;
        let known = (self.captures.iter())
            .position(|it| frame.name(it.var) == name && frame.ty(it.var) == ty && it.code == code);
        let index = known.unwrap_or_else(|| {
            let var = self.frame.new_var(name, ty);
            let first_use = self.span(at);
            self.captures.push(Capture {
                var,
                code,
                root: None,
                is_whole: false,
                pointee: None,
                first_use,
            });
            self.captures.len() - 1
        });
        &mut self.captures[index]
    }

    /// The value of a scalar, or the address of an array or struct, as the construct starts.
    pub fn capture_variable(&mut self, id: VariableId, at: &Range<usize>) -> Lowered<&mut Capture> {
        let Variable { name, ty, .. } = &self.file[id];
        let (code, ty) = match ty {
            Type::Array(..) | Type::Record(_) => (format!("&{name}"), Ty::Ptr),
            _ => (name.clone(), self.scalar(ty, at)?),
        };
        let capture = self.capture(name, code, ty, at);
        (capture.root, capture.is_whole) = (Some(id), true);
        Ok(capture)
    }

    pub fn variable(&mut self, id: VariableId, at: &Range<usize>) -> Lowered<Place> {
        if let Some(place) = self.places.get(&id) {
            return Ok(place.clone());
        }
        let variable = &self.file[id];
        if !self.host_can_name(id) {
            let what =
                format!("`{}`, which is declared where device code cannot reach it", variable.name);
            return Err(self.unsupported(at, what).help("declare it at file scope"));
        }
        let is_changed = self.changed.contains(&id) && !variable.is_const;
        if self.region.is_none() && is_changed && variable.ty.scalar().is_some() {
            let what = format!("a routine that may change the global `{}`", variable.name);
            return Err(self
                .unsupported(at, what)
                .help("return the value, or make the variable local"));
        }
        let capture = self.capture_variable(id, at)?;
        let var = capture.var;
        let place = if variable.ty.scalar().is_none() {
            capture.pointee = Some(variable.ty.clone());
            Place::Memory(self.frame.read(var))
        } else if self.addressed.contains(&id) && self.region.is_some() {
            // The construct copies the value in and out.
            let bytes = self.bytes(&variable.ty, at)?;
            let local = self.frame.new_local(&variable.name, bytes);
            Place::Memory(ir::Expr::Local(local))
        } else if self.addressed.contains(&id) {
            Place::Fixed(self.frame.read(var))
        } else {
            Place::Var(var)
        };
        self.places.insert(id, place.clone());
        Ok(place)
    }

    fn host_can_name(&self, id: VariableId) -> bool {
        let variable = &self.file[id];
        match self.region {
            Some(_) => !self.scope.contains(&variable.declared_at),
            None => matches!(variable.storage, Storage::File | Storage::External),
        }
    }

    /// The place of a member, or of a pointer in an array, if the host can supply it.
    pub fn hosted(&mut self, lvalue: &Expr) -> Option<Place> {
        let wanted = match lvalue.kind {
            ExprKind::Member(..) => lvalue.ty.scalar().is_some() || lvalue.ty.is_array(),
            _ => lvalue.ty.is_pointer(),
        };
        // A guard in the region may be all that keeps a subscript in range, so the host follows
        // one only where the device could not: to a pointer.
        let indexed = self.region.is_some() && lvalue.ty.is_pointer();
        let mut path = Path { indexed, ..Path::default() };
        if !wanted || !self.follow(lvalue, &mut path) {
            return None;
        }
        let at = self.span(&lvalue.range);
        self.host_members.extend(path.members.into_iter().map(|key| (key, at.clone())));
        let name = self.cx.source.code(&lvalue.range);
        let guards: String =
            path.pointers.iter().map(|pointer| format!("!({pointer})?0:")).collect();
        let ty = lvalue.ty.scalar().unwrap_or(Ty::Ptr);
        let capture = self.capture(&name, format!("{guards}{name}"), ty, &lvalue.range);
        capture.root = path.root;
        capture.pointee = lvalue.ty.is_array().then(|| lvalue.ty.clone());
        let var = capture.var;
        let value = self.frame.read(var);
        Some(if lvalue.ty.is_array() { Place::Memory(value) } else { Place::Fixed(value) })
    }

    /// Whether `expr` has one value throughout, which the host knows.
    fn follow(&self, expr: &Expr, path: &mut Path) -> bool {
        let written = &self.cx.written_members;
        match &expr.kind {
            ExprKind::Const(_) => true,
            ExprKind::Variable(id) => {
                path.root.get_or_insert(*id);
                let varies = expr.ty.scalar().is_some() && self.changed.contains(id);
                self.host_can_name(*id) && !varies && !self.replaced.contains(id)
            }
            ExprKind::Member(base, member) => {
                let keys =
                    [self.file.member_key(member), format!("{}.*", self.file[member.record].name)];
                let is_value = expr.ty.scalar().is_some();
                let varies = is_value && keys.iter().any(|key| written.contains(key));
                path.members.extend(keys.into_iter().filter(|_| is_value));
                !varies && !member.in_union && self.follow(base, path)
            }
            ExprKind::Deref(pointer) => {
                let varies = match expr.ty {
                    Type::Pointer(_) => written.contains(POINTER_ELEMENTS),
                    _ => expr.ty.scalar().is_some(),
                };
                let known = !varies && self.follow(pointer, path);
                let base = pointer.without_offsets();
                if known && !matches!(base.kind, ExprKind::Decay(_)) {
                    path.pointers.push(self.cx.source.code(&base.range));
                }
                known
            }
            ExprKind::Decay(inner) => self.follow(inner, path),
            ExprKind::Cast(inner, lengths) => lengths.is_empty() && self.follow(inner, path),
            ExprKind::Binary(op, a, b) => {
                let is_fixed = b.constant().is_some_and(|value| value.as_i128() >= 0);
                let divides = matches!(op, BinOp::Div | BinOp::Rem);
                (is_fixed || path.indexed && !divides)
                    && self.follow(a, path)
                    && self.follow(b, path)
            }
            _ => false,
        }
    }

    /// The size of a type, as an `I64`.
    pub fn bytes(&mut self, ty: &Type, at: &Range<usize>) -> Lowered<ir::Expr> {
        match ty {
            _ if let Some(bytes) = self.file.bytes(ty) => Ok(ir::Expr::i64(bytes as i64)),
            Type::Void => Ok(ir::Expr::i64(1)),
            Type::Array(element, Extent::Fixed(length)) => {
                Ok(self.bytes(element, at)? * *length as i64)
            }
            Type::Array(_, Extent::Variable(vla)) => {
                if let Some(bytes) = self.vla_bytes.get(vla) {
                    return Ok(bytes.clone());
                }
                match (&self.file[*vla].host_bytes, self.region) {
                    (Some(code), Some(_)) if !self.scope.contains(&self.file[*vla].declared_at) => {
                        let var = self.capture(code, code.clone(), Ty::I64, at).var;
                        Ok(self.frame.read(var))
                    }
                    _ => {
                        Err(self
                            .unsupported(at, "this way of writing a variable-length array type"))
                    }
                }
            }
            Type::Array(_, Extent::Unknown) => {
                Err(self.error(at, "the size of this array is not known here"))
            }
            _ => Err(self.lacking(ty, at)),
        }
    }
}

/// How the host gets to a value.
#[derive(Default)]
struct Path {
    /// Subscripts need not be constant.
    indexed: bool,
    root: Option<VariableId>,
    members: Vec<String>,
    /// Those that it follows, in order. Any of them may be null where the region does not look.
    pointers: Vec<String>,
}
