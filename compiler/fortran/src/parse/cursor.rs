//! A place in a statement whose blanks and letter case are gone.
//!
//! Fixed form gives blanks no meaning, and free form needs none to be understood, so one parser
//! reads both by matching keywords as prefixes.

use crate::ast::{At, LineId};

/// Deeper expressions are left unread, so that no input can overflow the stack.
const DEEPEST: usize = 400;

/// Part of a line in lower case, without blanks, and with only the letters and digits of its strings.
pub struct Code {
    pub text: String,
    /// Where each byte comes from.
    origins: Vec<usize>,
    line: LineId,
}

impl Code {
    pub fn of(text: &str, at: At) -> Code {
        let mut code = Code { text: String::new(), origins: Vec::new(), line: at.line };
        let mut quote = None;
        for (offset, c) in text[at.start..at.end].char_indices() {
            let is_kept = match quote {
                Some(mark) if mark == c => quote.take().is_some(),
                Some(_) => c.is_ascii_hexdigit(),
                None => {
                    quote = matches!(c, '\'' | '"').then_some(c);
                    c.is_ascii_graphic()
                }
            };
            if is_kept {
                code.text.push(c.to_ascii_lowercase());
                code.origins.push(at.start + offset);
            }
        }
        code
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { code: self, position: 0, end: self.text.len(), depth: 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    code: &'a Code,
    pub position: usize,
    end: usize,
    depth: usize,
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

impl<'a> Cursor<'a> {
    pub fn rest(&self) -> &'a str {
        &self.code.text[self.position..self.end]
    }

    pub fn is_done(&self) -> bool {
        self.position == self.end
    }

    pub fn sees(&self, text: &str) -> bool {
        self.rest().starts_with(text)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.sees(text);
        self.position += if found { text.len() } else { 0 };
        found
    }

    pub fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    pub fn eat_any(&mut self, words: &[&'static str]) -> Option<&'static str> {
        words.iter().copied().find(|word| self.eat(word))
    }

    pub fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.bytes().take_while(|&byte| test(byte)).count();
        self.position += length;
        &rest[..length]
    }

    pub fn name(&mut self) -> Option<String> {
        // Some of CUDA's functions begin with two underscores.
        let starts = self.rest().starts_with(|c: char| c.is_ascii_alphabetic()) || self.sees("__");
        starts.then(|| self.take_while(is_name_byte).into())
    }

    pub fn integer(&mut self) -> Option<u32> {
        self.take_while(|byte| byte.is_ascii_digit()).parse().ok()
    }

    /// The text from `start` to here.
    pub fn since(&self, start: usize) -> At {
        let origins = &self.code.origins;
        let first = origins.get(start).or(origins.last()).copied().unwrap_or(0);
        let end = if self.position > start { origins[self.position - 1] + 1 } else { first };
        At { line: self.code.line, start: first, end }
    }

    /// The text that is left.
    pub fn at(&self) -> At {
        Cursor { position: self.end, ..*self }.since(self.position)
    }

    /// Runs `parse`, and goes back if it fails.
    pub fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut trial = Cursor { depth: self.depth + 1, ..*self };
        let result = (trial.depth < DEEPEST).then(|| parse(&mut trial))??;
        self.position = trial.position;
        Some(result)
    }

    /// How far ahead `text` first stands outside brackets.
    pub fn find(&self, text: &str) -> Option<usize> {
        let (rest, mut depth) = (self.rest(), 0);
        for (offset, byte) in rest.bytes().enumerate() {
            if depth == 0 && rest[offset..].starts_with(text) {
                return Some(offset);
            }
            depth +=
                i32::from(matches!(byte, b'(' | b'[')) - i32::from(matches!(byte, b')' | b']'));
        }
        None
    }

    /// Moves past `length` bytes, and gives them.
    pub fn before(&mut self, length: usize) -> Cursor<'a> {
        let before = Cursor { end: self.position + length, ..*self };
        self.position = before.end;
        before
    }

    /// Moves past the next `text` outside brackets, and gives what came before it.
    pub fn until(&mut self, text: &str) -> Option<Cursor<'a>> {
        let before = self.before(self.find(text)?);
        self.position += text.len();
        Some(before)
    }

    /// Moves past `(…)`, and gives what is inside.
    pub fn group(&mut self) -> Option<Cursor<'a>> {
        let mut inside = *self;
        inside.expect("(")?;
        let found = inside.until(")")?;
        self.position = inside.position;
        Some(found)
    }

    /// What is left, cut at its commas.
    pub fn parts(mut self) -> Vec<Cursor<'a>> {
        let mut parts = Vec::new();
        while let Some(part) = self.until(",") {
            parts.push(part);
        }
        parts.extend((!self.is_done()).then_some(self));
        parts
    }

    /// Parses all that is left.
    pub fn whole<T>(mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.attempt(parse).filter(|_| self.is_done())
    }
}
