//! Free form: a final `&` continues a line.

use super::{Comment, Joiner, Line, Physical, Reader};

pub(super) fn join(reader: &Reader, physical: &[Physical]) -> Vec<Line> {
    let (mut joiner, mut continues) = (Joiner::default(), false);
    for line in physical {
        let skip_blanks = |from: usize| line.text.len() - line.text[from..].trim_start().len();
        let mut start = skip_blanks(0);
        let sentinel = match line.text[start..].strip_prefix('!').map(|it| reader.comment(it)) {
            None if start < line.text.len() => None,
            None | Some(Comment::Plain) => continue,
            Some(Comment::Conditional(length)) => {
                start = skip_blanks(start + 1 + length);
                None
            }
            // To a serial build, a directive in the middle of a statement is a comment.
            Some(Comment::Directive(_)) if continues && joiner.sentinel().is_none() => continue,
            Some(Comment::Directive(sentinel)) => {
                start = skip_blanks(start + 5);
                Some(sentinel)
            }
        };
        if !continues || sentinel != joiner.sentinel() {
            joiner.begin(line, sentinel, None);
        } else if line.text[start..].starts_with('&') {
            start += 1;
        } else if let (Some(open), None) = (&mut joiner.open, joiner.quote) {
            open.text.push(' ');
        }
        joiner.add(line, start..line.text.len());
        continues = joiner.open.as_mut().is_some_and(|open| {
            let kept = open.text.trim_end().strip_suffix('&').map(str::len);
            kept.map(|length| open.text.truncate(length)).is_some()
        });
    }
    joiner.end();
    joiner.lines
}
