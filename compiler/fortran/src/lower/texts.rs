//! Texts. The device cannot change one, so the host compares them, as in `if (scheme == 'upwind')`.

use halocline_ir::{self as ir, Ty};

use super::intrinsics::Request;
use super::operand::Operand;
use super::place::{Place, Root};
use super::{Lowered, Lowerer, Type, fold, known};
use crate::ast::*;

/// The host compares each letter or element that the device may pick, and there may be this many.
const MOST_CHOICES: i64 = 256;

impl<'a> Lowerer<'a> {
    /// The host's code for a text: a literal, a variable, or a dummy that stands for one.
    pub(super) fn hosts_text(&self, text: &'a Expr) -> Option<String> {
        let program = self.program;
        let is_literal = |it: &Expr| matches!(it.kind, ExprKind::Number(_, None));
        match &text.kind {
            ExprKind::Text => return Some(program.text(text.at).into()),
            ExprKind::Binary(Operator::Concatenate, a, b) => {
                return Some(format!("({}//{})", self.hosts_text(a)?, self.hosts_text(b)?));
            }
            ExprKind::Apply(base, args) => {
                return match (base.name(), &args[..]) {
                    (_, [range @ Expr { kind: ExprKind::Range(_), .. }])
                        if range.children().into_iter().all(is_literal) =>
                    {
                        let whole = self.hosts_text(base).filter(|it| !it.ends_with(')'))?;
                        Some(format!("{whole}({})", program.text(range.at)))
                    }
                    (Some(name @ ("trim" | "adjustl")), [inner])
                        if program.find(self.scope, name).is_none() =>
                    {
                        Some(format!("{name}({})", self.hosts_text(inner)?))
                    }
                    _ => None,
                };
            }
            _ => {}
        }
        let entity = text.name().map(|name| program.entity(self.scope, name));
        if let Some(Place { root: Root::Text(code), .. }) =
            entity.and_then(|it| self.places.get(&it.key()))
        {
            return Some(code.clone());
        }
        let (code, root) = (program.text(text.at), text.root()?);
        let is_text = |it: &Symbol| {
            it.dims.is_empty() && it.ty.as_ref().is_some_and(|ty| ty.base == BaseType::Character)
        };
        let is_in_reach =
            program.entity(self.site, root).key() == program.entity(self.scope, root).key();
        let declared = program.declaration(self.scope, text);
        (is_in_reach && !code.contains('(') && declared.is_some_and(is_text)).then(|| code.into())
    }

    pub(super) fn compare_texts(
        &mut self,
        op: &Operator,
        [a, b]: [&'a Expr; 2],
    ) -> Option<ir::Expr> {
        let Operator::Compare(_) = op else { return None };
        let code = format!("{}{}{}", self.hosts_text(a)?, op.name(), self.hosts_text(b)?);
        let var = self.word(&code, Ty::Bool, code.clone(), &[]);
        Some(self.frame.read(var))
    }

    /// The intrinsics that make a number of texts, as `len_trim` does.
    pub(super) fn text_function(&mut self, request: Request<'a>) -> Lowered<Option<Operand<'a>>> {
        let Request { name, args, .. } = request;
        // The host's code is written where the region is, and the name may mean another thing there.
        if !matches!(name, "len" | "len_trim" | "index" | "scan" | "verify" | "ichar" | "iachar")
            || self.program.find(self.site, name).is_some()
        {
            return Ok(None);
        }
        let texts: Option<Vec<String>> = args.iter().map(|it| self.hosts_text(it)).collect();
        let Some(texts) = texts else {
            let what = format!(
                "`{name}` of anything but whole texts and constant substrings, on the device"
            );
            return Err(self.unsupported(request.at, what));
        };
        let (code, ty) = (format!("{name}({})", texts.join(",")), self.default_integer());
        let var = self.word(&code, ty, code.clone(), &[]);
        Ok(Some(Operand::scalar(Type::Integer(ty), vec![self.frame.read(var)])))
    }

    /// As in `code(i:i) == 'x'` and `names(i) == name`.
    pub(super) fn compare_picked_text(
        &mut self,
        op: &Operator,
        sides: [&'a Expr; 2],
    ) -> Lowered<Option<ir::Expr>> {
        for (picked, other) in [(0, 1), (1, 0)] {
            if let (Operator::Compare(_), Some(other)) = (op, self.hosts_text(sides[other]))
                && let Some((choices, index)) = self.choices(sides[picked])?
            {
                let mut answers = Vec::new();
                for choice in choices {
                    let [a, b] = if picked == 0 { [&choice, &other] } else { [&other, &choice] };
                    let code = format!("{a}{}{b}", op.name());
                    let var = self.word(&code, Ty::Bool, code.clone(), &[]);
                    answers.push(vec![self.frame.read(var)]);
                }
                return Operand::list(self.logical(), answers).number_at(self, &[index]).map(Some);
            }
        }
        Ok(None)
    }

    /// The host's code for each text that this may be, and which it is, counted from 0.
    fn choices(&mut self, text: &'a Expr) -> Lowered<Option<(Vec<String>, ir::Expr)>> {
        let program = self.program;
        let ExprKind::Apply(base, args) = &text.kind else { return Ok(None) };
        let (Some(name), [subscript]) = (base.name(), &args[..]) else { return Ok(None) };
        let Some(entity) = program.find(self.scope, name) else { return Ok(None) };
        let Some(spec) = entity.symbol.ty.as_ref().filter(|it| it.base == BaseType::Character)
        else {
            return Ok(None);
        };
        if program.entity(self.site, name).key() != entity.key() || entity.symbol.is_indirect() {
            return Ok(None);
        }
        let (index, first, count, is_letter) = match (&subscript.kind, entity.symbol.dims.len()) {
            (ExprKind::Range([Some(from), Some(to), None]), 0)
                if program.code(from.at).text == program.code(to.at).text =>
            {
                let length = spec
                    .kind
                    .as_ref()
                    .map(|it| self.within(entity.scope, |this| this.constant(it)));
                (&**from, Some(1), spec.bytes.map(i64::from).or(length.and_then(Result::ok)), true)
            }
            (ExprKind::Range(_), _) => return Ok(None),
            (_, 1) => {
                let bounds = self.declared_bounds(entity)?.remove(0);
                (subscript, known(&bounds.lower), bounds.extent.as_ref().and_then(known), false)
            }
            _ => return Ok(None),
        };
        let (Some(first), Some(count @ 1..=MOST_CHOICES)) = (first, count) else { return Ok(None) };
        if is_letter {
            let message = format!("the length of {name} must stand alone after `character`");
            self.captures.require(format!("(len({name})=={count})"), message, text.at);
        }
        let code =
            |at| if is_letter { format!("{name}({at}:{at})") } else { format!("{name}({at})") };
        Ok(Some(((first..first + count).map(code).collect(), fold(self.index(index)? - first))))
    }
}
