//! `printf`, `puts`, `putchar` and `assert`, as calls that the passes turn into records of a log.

use halocline_ir::{self as ir, PrintSite, Span, Ty, format_pieces};

use super::{Lowered, Lowerer, convert};
use crate::ast::*;
use crate::source::tokens;

impl<'a> Lowerer<'a> {
    /// Says whether `name` is one of those functions.
    pub fn print(&mut self, name: &str, args: &'a [Expr], at: &Span) -> Lowered<bool> {
        let (kind, format, args) = match (name, args) {
            ("printf", [format, rest @ ..]) => (PrintSite::PRINT, self.text(format)?, rest),
            ("puts", [_]) => (PrintSite::PRINT, "%s\n".into(), args),
            ("putchar", [_]) => (PrintSite::PRINT, "%c".into(), args),
            ("__assert_fail", [test, ..]) => {
                (PrintSite::FAIL, self.text(test)?.replace('%', "%%"), &[][..])
            }
            _ => return Ok(false),
        };
        let (mut symbol, mut values, mut args) = (kind.to_string(), Vec::new(), args.iter());
        for (text, conversion) in format_pieces(&format) {
            let Some(conversion) = conversion else {
                symbol += text;
                continue;
            };
            let wrong = |why: &str| {
                ir::Diagnostic::unsupported(format!("`{text}` {why}, on the device")).at(at, "")
            };
            let mut next = || args.next().ok_or_else(|| wrong("with no argument"));
            if conversion == 's' {
                let literal = self.text(next()?)?;
                let flags = &text[1..text.len() - 1];
                let width: usize = if flags.is_empty() {
                    0
                } else {
                    flags.trim_start_matches('-').parse().map_err(|_| wrong("as a format"))?
                };
                let padded = if flags.starts_with('-') {
                    format!("{literal:<width$}")
                } else {
                    format!("{literal:>width$}")
                };
                symbol += &padded.replace('%', "%%");
                continue;
            }
            let is_float = "aAeEfFgG".contains(conversion);
            if text.contains('L') || !is_float && !"cdiouxXp".contains(conversion) {
                return Err(wrong("as a format"));
            }
            for is_float in text.matches('*').map(|_| false).chain([is_float]) {
                let value = self.value(next()?)?;
                if value.ty().is_float() != is_float {
                    return Err(wrong("with an argument of another type"));
                }
                values.push(convert(value, if is_float { Ty::F64 } else { Ty::I64 }));
            }
            symbol += text;
        }
        self.emit(ir::Stmt::Call { symbol, args: values, result: None, at: at.clone() });
        Ok(true)
    }

    /// What a string literal says.
    fn text(&self, expr: &Expr) -> Lowered<String> {
        match &expr.kind {
            ExprKind::Cast(inner, _) | ExprKind::Decay(inner) => self.text(inner),
            ExprKind::String
                if let code = self.cx.source.code(&expr.range)
                    && code.trim_start_matches('(').starts_with('"') =>
            {
                let literals = tokens(code.as_bytes())
                    .filter_map(|(_, token)| token.strip_prefix(b"\"")?.strip_suffix(b"\""));
                Ok(String::from_utf8_lossy(&literals.flat_map(unescaped).collect::<Vec<u8>>())
                    .into_owned())
            }
            _ => Err(self
                .unsupported(&expr.range, "printing a string that is no literal, on the device")),
        }
    }
}

fn unescaped(mut rest: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let number = |digits: &[u8], radix: u32, most: usize, lead: usize| {
        let digits = digits.iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
        digits.fold((0u8, lead), |(value, length), digit| {
            ((u32::from(value) * radix + digit) as u8, length + 1)
        })
    };
    while !rest.is_empty() {
        let (byte, length) = match *rest {
            [b'\\', b'0'..=b'7', ..] => number(&rest[1..], 8, 3, 1),
            [b'\\', b'x', ..] => number(&rest[2..], 16, 2, 2),
            [b'\\', letter, ..] => {
                let known = b"abefnrtv".iter().position(|known| *known == letter);
                (known.map_or(letter, |at| b"\x07\x08\x1b\x0c\n\r\t\x0b"[at]), 2)
            }
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes
}
