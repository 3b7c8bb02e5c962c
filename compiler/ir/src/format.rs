//! The formats of `printf`.

/// Cuts a format into plain text, in which `%%` stays as it is, and conversions with their letter.
pub fn format_pieces(mut rest: &str) -> Vec<(&str, Option<char>)> {
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        let (length, letter) = match rest.strip_prefix('%') {
            None => (rest.find('%').unwrap_or(rest.len()), None),
            Some(after) if after.starts_with('%') => (2, None),
            Some(after) => {
                match after.char_indices().find(|(_, c)| !"-+ #'.*0123456789hlLjzt".contains(*c)) {
                    Some((at, letter)) => (1 + at + letter.len_utf8(), Some(letter)),
                    None => (rest.len(), Some('%')),
                }
            }
        };
        pieces.push((&rest[..length], letter));
        rest = &rest[length..];
    }
    pieces
}
