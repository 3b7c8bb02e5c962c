//! What C++ hides from the guards.
//!
//! A constructor, a destructor or an operator runs code that nobody wrote at that place, and the
//! tree has nodes with no text to put a guard round. Code without any of that is *plain*, and is
//! guarded as C is. Any other statement pauses as a whole.

use super::functions::{Functions, is_access};
use crate::ast::*;

/// They hold no user's data, and run no user's code.
const INERT: [&str; 4] = ["std::chrono::", "std::basic_ostream<", "std::_Set", "std::ios_base"];
const CONTAINERS: [&str; 5] =
    ["std::vector<", "std::array<", "std::valarray<", "std::unique_ptr<", "std::span<"];
/// Of a container, these use only the object itself, not the elements that it points to.
const HANDLING: [&str; 8] = ["at", "back", "data", "empty", "front", "get", "operator[]", "size"];
const ON_SCALARS: [&str; 4] = ["clamp", "max", "min", "swap"];

/// How the text of a call's argument leads to the object that the callee gets.
pub enum Object<'a> {
    /// It is that object.
    Place(&'a Expr),
    /// It is an element of an array, though the tree has its address.
    Element(&'a Expr),
    /// It points to it.
    Pointer(&'a Expr),
    /// A method is called by its bare name.
    This,
    /// A temporary.
    Value,
}

impl Functions<'_> {
    fn is_among(&self, ty: &Type, names: &[&str]) -> bool {
        matches!(ty, Type::Record(id) if names.iter().any(|it| self.cx.file[*id].name.starts_with(it)))
    }

    /// Also of a pointer to such an object.
    pub fn is_inert(&self, ty: &Type) -> bool {
        let ty = ty.element().unwrap_or(ty);
        self.is_among(ty, &INERT)
            || matches!(ty, Type::Record(id) if self.cx.file[*id].name == "dim3")
    }

    /// Whether this function of the standard library uses only the objects that it is handed.
    pub fn only_handles(&self, name: &str, args: &[Expr]) -> bool {
        let is_handled = |arg: &Expr| match arg.ty.element() {
            Some(ty) if ty.scalar().is_some() => ON_SCALARS.contains(&name),
            Some(ty) if name == "swap" => self.swaps_in_place(ty),
            Some(ty) => HANDLING.contains(&name) && self.is_among(ty, &CONTAINERS),
            None => matches!(arg.ty, Type::Number(_)),
        };
        self.cx.source.is_cxx
            && args.iter().any(|it| it.ty.is_pointer())
            && args.iter().all(is_handled)
    }

    fn swaps_in_place(&self, ty: &Type) -> bool {
        match ty {
            Type::Array(element, _) => self.swaps_in_place(element),
            Type::Record(id) if self.cx.file[*id].moves_by_fields => {
                self.cx.file[*id].fields.iter().all(|it| self.swaps_in_place(&it.ty))
            }
            _ => ty.scalar().is_some() || self.is_among(ty, &CONTAINERS),
        }
    }

    /// Whether a quiet call may use the object that this argument is the address of.
    pub fn is_handed(&self, call: &Expr, index: usize) -> bool {
        let (ExprKind::Call(_, args), Some(id)) = (&call.kind, call.callee()) else { return false };
        let function = &self.cx.file[id];
        match &function.definition {
            _ if self.is_inert(&args[index].ty) => false,
            _ if function.is_system => {
                args[index].ty.is_pointer() && self.only_handles(&function.name, args)
            }
            Some(it) => it.params.get(index).is_some_and(|id| self.cx.file[*id].is_object()),
            None => false,
        }
    }

    pub fn object<'e>(&self, address: &'e Expr) -> Option<Object<'e>> {
        let is_written = self.is_written(address);
        match &address.kind {
            ExprKind::AddressOf(place) => match place.kind {
                ExprKind::Variable(_) | ExprKind::Member(..) => {
                    self.is_written(place).then_some(Object::Place(place))
                }
                _ => place.ty.scalar().map(|_| Object::Value),
            },
            ExprKind::Variable(_) if address.range.is_empty() => Some(Object::This),
            ExprKind::Variable(_) | ExprKind::Member(..) if is_written => {
                Some(Object::Pointer(address))
            }
            ExprKind::Binary(_, base, _) if is_written && self.is_subscript(address, base) => {
                Some(Object::Element(address))
            }
            _ => None,
        }
    }

    /// As opposed to `(p + a[i])`, which starts before its `p`.
    fn is_subscript(&self, sum: &Expr, base: &Expr) -> bool {
        let rest = self.cx.source.text.get(base.range.end..sum.range.end).unwrap_or_default();
        sum.range.start == base.range.start && rest.trim_ascii_start().starts_with(b"[")
    }

    fn is_written(&self, expr: &Expr) -> bool {
        let is_arrow = matches!(&expr.kind, ExprKind::Deref(pointer)
            if pointer.range == expr.range && !matches!(pointer.kind, ExprKind::Binary(..)));
        !expr.range.is_empty() && !is_arrow && !self.cx.file.inlined.contains(&expr.range)
    }

    fn is_plain(&self, expr: &Expr) -> bool {
        let has_plain_parts = || {
            Node::Expr(expr).children().into_iter().all(|part| match part {
                Node::Expr(part) => self.is_plain(part),
                Node::Stmt(_) => false,
            })
        };
        match &expr.kind {
            ExprKind::Opaque(_, parts) => {
                self.is_inert(&expr.ty)
                    && parts.iter().all(|it| {
                        (matches!(it.ty, Type::Number(_)) || self.is_inert(&it.ty))
                            && self.is_plain(it)
                    })
            }
            _ if self.is_inert(&expr.ty) && !matches!(expr.kind, ExprKind::Call(..)) => {
                has_plain_parts()
            }
            ExprKind::Decay(place) | ExprKind::AddressOf(place) => self.has_plain_address(place),
            ExprKind::Literal(_) => false,
            ExprKind::Call(_, args) => {
                let makes_object = matches!(expr.ty, Type::Record(_) | Type::Other(_));
                let can_announce =
                    |(index, arg)| !self.is_handed(expr, index) || self.object(arg).is_some();
                let can_guard = match expr.callee() {
                    _ if self.is_quiet_call(expr) => args.iter().enumerate().all(can_announce),
                    Some(id) if self.guarded.contains(&id) => true,
                    _ => self.is_written(expr),
                };
                can_guard && (!makes_object || self.is_inert(&expr.ty)) && has_plain_parts()
            }
            _ if is_access(self.cx.file, expr) => {
                self.is_written(expr) && self.has_plain_address(expr)
            }
            _ => has_plain_parts(),
        }
    }

    fn has_plain_address(&self, place: &Expr) -> bool {
        match &place.kind {
            ExprKind::Variable(_) => true,
            ExprKind::Member(whole, _) => self.has_plain_address(whole),
            ExprKind::Deref(pointer) => self.is_plain(pointer),
            _ => self.is_plain(place),
        }
    }

    /// A default argument's text stands in another place, for every caller.
    fn is_plain_in(&self, expr: &Expr, stmt: &Stmt) -> bool {
        let is_elsewhere = |node| {
            matches!(node, Node::Expr(it) if it.constant().is_none()
                && !(stmt.range.start..=stmt.range.end).contains(&it.range.start))
        };
        self.is_plain(expr) && !Node::Expr(expr).any(&is_elsewhere)
    }

    /// A guard would make its value unknown to the compiler.
    pub fn declares_constant(&self, stmt: &Stmt) -> bool {
        stmt.declared().is_some_and(|id| self.cx.file[id].constant.is_some())
    }

    /// Whether a statement declares an object that may have a destructor.
    pub fn may_destroy(&self, stmt: &Stmt) -> bool {
        let Some(id) = stmt.declared() else { return false };
        let (variable, mut ty) = (&self.cx.file[id], &self.cx.file[id].ty);
        while let Type::Array(element, _) = ty {
            ty = element;
        }
        self.cx.source.is_cxx
            && !variable.is_reference
            && ty.scalar().is_none()
            && !self.is_inert(ty)
    }

    /// Whether a statement is not plain, leaving aside the statements in it that can pause alone.
    pub fn hides(&self, stmt: &Stmt) -> bool {
        if !self.cx.source.is_cxx || self.declares_constant(stmt) {
            return false;
        }
        let hides_itself = |part: Node| match part {
            Node::Expr(expr) => !self.is_plain_in(expr, stmt),
            Node::Stmt(inner) => {
                matches!(inner.kind, StmtKind::Declare { .. }) && self.hides(inner)
            }
        };
        let text = &self.cx.source.text[stmt.range.clone()];
        let is_hidden = match &stmt.kind {
            StmtKind::Directive(_) => return false,
            StmtKind::Declare { .. } => self.may_destroy(stmt),
            // `if (init; condition)`
            StmtKind::Block(list) => list.last().is_some_and(|last| last.range == stmt.range),
            // Its condition has to stay a constant expression.
            StmtKind::If(..) => crate::source::tokens(text).nth(1).is_some_and(|it| it.1 != b"("),
            // The first is a loop over a range.
            StmtKind::Loop(repeated) => {
                repeated.cond.as_ref().is_some_and(|it| it.range.is_empty())
                    || repeated.init.as_ref().is_some_and(|init| self.hides(init))
            }
            _ => false,
        };
        is_hidden || Node::Stmt(stmt).children().into_iter().any(hides_itself)
    }

    /// Whether guards may go into this function's text. The instances of a template share theirs, and
    /// only where it holds a directive are they all in the tree.
    pub fn owns_its_text(&self, id: FunctionId, definition: &Definition) -> bool {
        let file = self.cx.file;
        let is_directive = |node| matches!(node, Node::Stmt(it) if self.cx.is_host_directive(it));
        !file[id].is_template
            || Node::Stmt(&definition.body).any(&is_directive)
                && file.definitions().filter(|it| it.1.range == definition.range).count() == 1
    }
}
