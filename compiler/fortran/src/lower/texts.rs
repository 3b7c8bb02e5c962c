//! Texts. The device cannot change one, so the host compares them, as in `if (scheme == 'upwind')`.

use halocline_ir::{self as ir, Ty};

use super::intrinsics::Request;
use super::operand::Operand;
use super::place::{Place, Root};
use super::{Lowered, Lowerer, Type, fold, known};
use crate::ast::*;

/// The host compares each letter or element that the device may pick, and there may be this many.
const MOST_CHOICES: i64 = 256;

/// A text of the host's, or one of several that the device picks from, as `names(i)` is.
#[derive(Clone)]
pub struct Text {
    /// The host's code for each.
    choices: Vec<String>,
    /// Which it is, counted from 0.
    index: ir::Expr,
    /// Fortran allows that of a variable, an element and a literal.
    has_substrings: bool,
}

impl Text {
    fn only(code: &str) -> Text {
        Text { choices: vec![code.into()], index: ir::Expr::i64(0), has_substrings: true }
    }

    fn map(self, code: impl Fn(&String) -> String) -> Text {
        Text { choices: self.choices.iter().map(code).collect(), has_substrings: false, ..self }
    }

    /// The code of both, with `between` them. There is none if that leaves too many choices.
    fn join(self, between: &str, other: Text) -> Option<Text> {
        let (ours, theirs) = (&self.choices, &other.choices);
        ((ours.len() * theirs.len()) as i64 <= MOST_CHOICES).then_some(())?;
        let pairs =
            ours.iter().flat_map(|a| theirs.iter().map(move |b| format!("{a}{between}{b}")));
        let index = fold(fold(self.index * theirs.len() as i64) + other.index);
        Some(Text { choices: pairs.collect(), index, has_substrings: false })
    }
}

impl<'a> Lowerer<'a> {
    /// Gives nothing unless the host has the text, or all that it may be.
    pub(super) fn text(&mut self, text: &'a Expr) -> Lowered<Option<Text>> {
        let program = self.program;
        let is_literal = |it: &Expr| matches!(it.kind, ExprKind::Number(_, None));
        Ok(match &text.kind {
            ExprKind::Text => Some(Text::only(program.text(text.at))),
            ExprKind::Binary(Operator::Concatenate, a, b) => {
                self.joined([&**a, b], "//")?.map(|both| both.map(|it| format!("({it})")))
            }
            ExprKind::Apply(base, args) => match (base.name(), &args[..]) {
                (_, [range @ Expr { kind: ExprKind::Range(_), .. }])
                    if range.children().into_iter().all(is_literal) =>
                {
                    let whole = self.text(base)?.filter(|it| it.has_substrings);
                    whole.map(|it| it.map(|it| format!("{it}({})", program.text(range.at))))
                }
                (Some(name @ ("trim" | "adjustl")), [inner])
                    if program.find(self.scope, name).is_none() =>
                {
                    self.text(inner)?.map(|it| it.map(|it| format!("{name}({it})")))
                }
                _ => self.picked_text(text)?,
            },
            _ => self.named_text(text),
        })
    }

    fn joined(
        &mut self,
        texts: impl IntoIterator<Item = &'a Expr>,
        between: &str,
    ) -> Lowered<Option<Text>> {
        let mut all: Option<Text> = None;
        for text in texts {
            let Some(next) = self.text(text)? else { return Ok(None) };
            let Some(before) = all.replace(next.clone()) else { continue };
            let what = format!("more than {MOST_CHOICES} combinations of texts, on the device");
            all = Some(before.join(between, next).ok_or_else(|| self.unsupported(text.at, what))?);
        }
        Ok(all)
    }

    /// A variable, or a dummy that stands for a text.
    fn named_text(&self, text: &'a Expr) -> Option<Text> {
        let program = self.program;
        let entity = text.name().map(|name| program.entity(self.scope, name));
        if let Some(Place { root: Root::Text(known), .. }) =
            entity.and_then(|it| self.places.get(&it.key()))
        {
            return Some(known.clone());
        }
        let (code, root) = (program.text(text.at), text.root()?);
        let is_text = |it: &Symbol| {
            it.dims.is_empty() && it.ty.as_ref().is_some_and(|ty| ty.base == BaseType::Character)
        };
        let is_in_reach =
            program.entity(self.site, root).key() == program.entity(self.scope, root).key();
        let declared = program.declaration(self.scope, text);
        (is_in_reach && !code.contains('(') && declared.is_some_and(is_text))
            .then(|| Text::only(code))
    }

    /// Has the host work out each choice, which is the code of a number or a truth.
    fn answer(&mut self, question: Text, ty: Type, word: Ty) -> Lowered<ir::Expr> {
        let mut answers = Vec::new();
        for code in question.choices {
            let var = self.word(&code, word, code.clone(), &[]);
            answers.push(vec![self.frame.read(var)]);
        }
        Operand::list(ty, answers).number_at(self, &[question.index])
    }

    pub(super) fn compare_texts(
        &mut self,
        op: &Operator,
        sides: [&'a Expr; 2],
    ) -> Lowered<Option<ir::Expr>> {
        let Operator::Compare(_) = op else { return Ok(None) };
        let question = self.joined(sides, op.name())?;
        question.map(|it| self.answer(it, self.logical(), Ty::Bool)).transpose()
    }

    /// Whether the selector of a `select case` has this value.
    pub(super) fn is_case(&mut self, selector: Text, case: &'a Expr) -> Lowered<ir::Expr> {
        match self.text(case)?.and_then(|it| selector.join("==", it)) {
            Some(question) => self.answer(question, self.logical(), Ty::Bool),
            None => Err(self.unsupported(case.at, "this kind of text on the device")),
        }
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
        let Some(texts) = self.joined(args, ",")? else {
            let what = format!(
                "`{name}` of anything but whole texts, single letters and constant substrings, on the device"
            );
            return Err(self.unsupported(request.at, what));
        };
        let ty = self.default_integer();
        let answer = self.answer(texts.map(|it| format!("{name}({it})")), Type::Integer(ty), ty)?;
        Ok(Some(Operand::scalar(Type::Integer(ty), vec![answer])))
    }

    /// As `code(i:i)` and `names(i)` are.
    fn picked_text(&mut self, text: &'a Expr) -> Lowered<Option<Text>> {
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
        // A dummy keeps standing for this one, whatever becomes of the subscript.
        let index = fold(self.index(index)? - first);
        let (choices, index) = ((first..first + count).map(code).collect(), self.temporary(index));
        Ok(Some(Text { choices, index, has_substrings: !is_letter }))
    }
}
