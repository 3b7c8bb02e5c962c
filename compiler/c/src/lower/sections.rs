//! The sections that data clauses name. The host evaluates their bounds.

use std::ops::Range;

use halocline_directives::{Dialect, Item, Subscript, Text};
use halocline_ir::{self as ir, BinOp, Diagnostic, Dim, Section, Span, Ty};

use super::{Lowered, Lowerer, convert, fold};
use crate::ast::*;

/// What an item of a clause turns out to be.
pub enum Shape {
    /// A scalar variable, which stays on the host.
    Scalar,
    /// A scalar in a struct, or behind a reference.
    Member(Section),
    /// A pointer with no section, which stands for the mapping that it points into.
    Pointer(Section),
    Array(Section),
}

impl<'a> Lowerer<'a> {
    pub fn shape(&mut self, placed: &'a Placed, item: &Item) -> Lowered<Shape> {
        let pragma = &self.cx.pragmas[placed.pragma];
        let (operand, at) = (placed.operand(&item.base), pragma.span(self.cx.source, &item.whole));
        let range = &operand.range;
        let is_lvalue = matches!(
            operand.kind,
            ExprKind::Variable(_) | ExprKind::Member(..) | ExprKind::Deref(_)
        );
        let (mut name, mut ty, mut subscripts) =
            (pragma.text(&item.base).to_string(), &operand.ty, &item.subscripts[..]);
        let is_complex = operand.variable().is_some() && self.file.complex(ty).is_some();
        if is_complex || matches!(operand.kind, ExprKind::Function(_)) {
            return Ok(Shape::Scalar);
        }
        if !is_lvalue
            && !ty.is_pointer()
            && (operand.constant().is_none() || name.starts_with(|c: char| c.is_ascii_digit()))
        {
            return Err(
                Diagnostic::error(format!("expected a variable, found `{name}`")).at(&at, "")
            );
        }
        if subscripts.is_empty() && ty.element().is_none() && !matches!(ty, Type::Record(_)) {
            if operand.variable().is_some_and(|id| !self.file[id].is_reference) || !is_lvalue {
                return Ok(Shape::Scalar);
            }
            let base = self.host_word(&name, format!("&({name})"), Ty::Ptr, range);
            return Ok(Shape::Member(self.whole(&name, at, base, ty, range)?));
        }

        // In `u[t][0:n]` the array may be `u[t]`, if that is a pointer.
        let mut variable = operand.variable();
        while let Some(depth) = pointer_below(ty).filter(|depth| *depth < subscripts.len()) {
            if !subscripts[..depth].iter().all(|it| matches!(it, Subscript::Index(_))) {
                break;
            }
            for subscript in &subscripts[..depth] {
                if let (Subscript::Index(index), Some(element)) = (subscript, ty.element()) {
                    (name, ty) = (format!("{name}[{}]", pragma.text(index)), element);
                }
            }
            (subscripts, variable) = (&subscripts[depth..], None);
        }
        let base = match variable {
            // The exit needs the pointer as it was, so one that the region moves is passed twice.
            Some(id) if !(ty.is_pointer() && self.changed.contains(&id)) => {
                let var = self.capture_variable(id, range)?.var;
                self.frame.read(var)
            }
            _ => self.host_word(
                &name,
                format!("{}({name})", if ty.is_pointer() { "" } else { "&" }),
                Ty::Ptr,
                range,
            ),
        };
        if subscripts.is_empty()
            && !ty.is_pointer()
            && !matches!(ty, Type::Array(_, Extent::Unknown))
        {
            return Ok(Shape::Array(self.whole(&name, at, base, ty, range)?));
        }

        // NVIDIA's compilers take it for `this[0:1]`.
        if let ([], "this", Some(object)) = (subscripts, &*name, ty.element())
            && self.cx.source.is_cxx
        {
            return Ok(Shape::Array(self.whole(&name, at, base, object, range)?));
        }

        let written = variable.and_then(|id| self.file[id].written_length.as_ref());
        let mut section = Section::unbounded(name, at, base);
        if subscripts.is_empty() && written.is_none() {
            self.set_element(&mut section, innermost(ty.element().unwrap_or(ty)));
            return Ok(Shape::Pointer(section));
        }
        let open = Subscript::Range { start: None, length: None };
        for depth in 0.. {
            let Some(element) =
                ty.element().filter(|_| depth < subscripts.len().max(1) || ty.is_array())
            else {
                if depth < subscripts.len() {
                    let message = format!(
                        "`{}` has {depth} dimensions, not {}",
                        section.name,
                        subscripts.len()
                    );
                    return Err(Diagnostic::error(message).at(&section.at, ""));
                }
                break;
            };
            section.pointers.extend((depth > 0 && ty.is_pointer()).then_some(depth));
            let stride = self.bytes(element, range)?;
            let (start, length) = match subscripts.get(depth).unwrap_or(&open) {
                Subscript::Index(index) => (self.bound(placed, index)?, Some(ir::Expr::i64(1))),
                Subscript::Bounds { first, last } => {
                    let first =
                        first.as_ref().map_or(Ok(ir::Expr::i64(0)), |it| self.bound(placed, it))?;
                    let last = last.as_ref().map(|it| self.bound(placed, it)).transpose()?;
                    (first.clone(), last.map(|last| fold(fold(last - first) + 1)))
                }
                Subscript::Range { start, length } => (
                    start
                        .as_ref()
                        .map_or(Ok(ir::Expr::i64(0)), |start| self.bound(placed, start))?,
                    length.as_ref().map(|length| self.bound(placed, length)).transpose()?,
                ),
            };
            let extent = match (ty, written) {
                (Type::Array(_, Extent::Fixed(extent)), _) => Some(ir::Expr::i64(*extent as i64)),
                _ if length.is_some() => None,
                (Type::Array(_, Extent::Variable(_)), _) => Some(self.extent(ty, &stride, range)?),
                (_, Some(code)) if depth == 0 => Some(match code.parse() {
                    Ok(extent) => ir::Expr::i64(extent),
                    Err(_) => self.host_word(code, code.clone(), Ty::I64, range),
                }),
                _ => None,
            };
            let Some(length) = length.or_else(|| Some(fold(extent.clone()? - start.clone())))
            else {
                let error =
                    Diagnostic::error(format!("the length of `{}` is not known", section.name));
                return Err(error
                    .at(&section.at, "")
                    .help(format!("give it, as in `{}[0:n]`", section.name)));
            };
            let dim = Dim { start, length, stride };
            check_bounds(&section, &dim, extent, pragma.directive.dialect)?;
            section.dims.push(dim);
            ty = element;
        }
        self.set_element(&mut section, ty);
        Ok(Shape::Array(section))
    }

    /// All of an array, or a struct or scalar as an array of one.
    pub fn whole(
        &mut self,
        name: &str,
        at: Span,
        base: ir::Expr,
        mut ty: &Type,
        range: &Range<usize>,
    ) -> Lowered<Section> {
        let mut section = Section::unbounded(name.into(), at, base);
        let start = ir::Expr::i64(0);
        if !ty.is_array() {
            section.dims.push(Dim {
                start: start.clone(),
                length: ir::Expr::i64(1),
                stride: self.bytes(ty, range)?,
            });
        }
        while let Type::Array(element, _) = ty {
            let stride = self.bytes(element, range)?;
            section.dims.push(Dim {
                start: start.clone(),
                length: self.extent(ty, &stride, range)?,
                stride,
            });
            ty = element;
        }
        self.set_element(&mut section, ty);
        Ok(section)
    }

    /// The bytes of `private(p[start:length])`, and those before it.
    pub fn private_section(
        &mut self,
        placed: &'a Placed,
        item: &Item,
    ) -> Lowered<(ir::Expr, ir::Expr)> {
        let operand = placed.operand(&item.base);
        let (Some(Subscript::Range { start, length: Some(length) }), Some(element)) =
            (item.subscripts.first(), operand.ty.element())
        else {
            return Err(self.error(&operand.range, "a private section of a pointer needs a length"));
        };
        let stride = self.bytes(element, &operand.range)?;
        let mut bytes =
            |text| Ok(fold(convert(self.value(placed.operand(text))?, Ty::I64) * stride.clone()));
        Ok((bytes(length)?, start.as_ref().map_or(Ok(ir::Expr::i64(0)), bytes)?))
    }

    fn extent(
        &mut self,
        array: &Type,
        stride: &ir::Expr,
        range: &Range<usize>,
    ) -> Lowered<ir::Expr> {
        Ok(match array {
            Type::Array(_, Extent::Fixed(extent)) => ir::Expr::i64(*extent as i64),
            _ => fold(
                self.bytes(array, range)?
                    / fold(stride.clone().binary(BinOp::Max, ir::Expr::i64(1))),
            ),
        })
    }

    fn set_element(&self, section: &mut Section, ty: &Type) {
        (section.element, section.element_bytes) = (ty.scalar(), self.file.bytes(ty).unwrap_or(1));
    }

    fn host_word(&mut self, name: &str, code: String, ty: Ty, at: &Range<usize>) -> ir::Expr {
        let var = self.capture(name, code, ty, at).var;
        self.frame.read(var)
    }

    fn bound(&mut self, placed: &Placed, text: &Text) -> Lowered<ir::Expr> {
        let (pragma, operand) = (&self.cx.pragmas[placed.pragma], placed.operand(text));
        let code = pragma.text(text);
        match operand.constant() {
            _ if !matches!(operand.ty, Type::Number(ty) if !ty.is_float()) => {
                let error = Diagnostic::error(format!("the bound `{code}` is not an integer"));
                Err(error.at(&pragma.span(self.cx.source, text), ""))
            }
            Some(value) => Ok(value.cast(Ty::I64).into()),
            None => Ok(self.host_word(code, format!("(long)({code})"), Ty::I64, &operand.range)),
        }
    }
}

/// How many subscripts lead to the first element that is a pointer.
fn pointer_below(ty: &Type) -> Option<usize> {
    let element = ty.element()?;
    if element.is_pointer() { Some(1) } else { pointer_below(element).map(|depth| depth + 1) }
}

fn innermost(ty: &Type) -> &Type {
    if let Type::Array(element, _) = ty { innermost(element) } else { ty }
}

fn check_bounds(
    section: &Section,
    dim: &Dim,
    extent: Option<ir::Expr>,
    dialect: Dialect,
) -> Lowered {
    let known = |expr: &ir::Expr| expr.as_const().map(|value| value.as_i128());
    let message = match (known(&dim.start), known(&dim.length), extent.as_ref().and_then(known)) {
        (_, Some(length @ ..=-1), _) => {
            format!("a section of `{}` has the length {length}", section.name)
        }
        (Some(start), Some(length @ 1..), Some(extent)) if start < 0 || start + length > extent => {
            format!(
                "the section `[{start}:{length}]` lies outside `{}`, whose extent is {extent}",
                section.name
            )
        }
        _ => return Ok(()),
    };
    Err(Diagnostic::error(message).at(&section.at, "").help(match dialect {
        Dialect::Pgi => "in this dialect a section is `[first:last]`",
        _ => "a section is `[start:length]`, not `[first:last]`",
    }))
}
