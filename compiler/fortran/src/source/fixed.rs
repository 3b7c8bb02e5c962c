//! Fixed form: a label in columns 1 to 5, a continuation mark in column 6, and code after that.

use super::{Comment, Joiner, Line, Physical, Reader};

/// Past this width a line is as good as unlimited, and is not padded.
const WIDEST_PADDED: usize = 132;

pub(super) fn join(reader: &Reader, physical: &[Physical], width: usize) -> Vec<Line> {
    let mut joiner = Joiner::default();
    for line in physical {
        let text = line.text;
        let comment = text.strip_prefix(['c', 'C', '*', '!']).map(|it| reader.comment(it));
        let (sentinel, skipped) = match comment {
            None => (None, 0),
            Some(Comment::Directive(sentinel)) => (Some(sentinel), 5),
            Some(Comment::Conditional(length)) => (None, 1 + length),
            Some(Comment::Plain) => continue,
        };
        let column = |number: usize| text.char_indices().nth(number).map_or(text.len(), |it| it.0);
        let (label, start, continues) = match text[..column(6)].find('\t') {
            Some(tab) => {
                let continues = text[tab + 1..].starts_with(|c| matches!(c, '1'..='9'));
                (&text[skipped.min(tab)..tab], tab + 1 + usize::from(continues), continues)
            }
            None => {
                let mark = &text[column(5)..column(6)];
                (&text[skipped..column(5)], column(6), !matches!(mark, "" | " " | "0"))
            }
        };
        let room = width.saturating_sub(6);
        let end = text[start..].char_indices().nth(room).map_or(text.len(), |it| start + it.0);
        let code = text[start..end].trim_start();
        let is_empty = !continues && (code.is_empty() || code.starts_with('!'));
        if label.contains('!') || is_empty {
            continue;
        }
        if !continues || sentinel != joiner.sentinel() {
            joiner.begin(line, sentinel, label.replace(' ', "").parse().ok());
        }
        joiner.add(line, start..end);
        // A string that goes on in the next line holds the blanks up to the last column.
        if let (Some(open), Some(_), ..=WIDEST_PADDED) = (&mut joiner.open, joiner.quote, width) {
            open.text += &" ".repeat(room - text[start..end].chars().count());
        }
    }
    joiner.end();
    joiner.lines
}
