//! Splits a file into tokens, directives and comments.
//!
//! It works on bytes, since a string in Latin-1 has to reach the compiler as it was written.

use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use crate::model::{Position, Span};

/// The longest first.
const MARKS: [&str; 27] = [
    "<<=", ">>=", "<=>", "->*", "...", "::", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=",
    "&&", "||", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "##", ".*",
];

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Kind {
    Word,
    Number,
    Char,
    String,
    Mark,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub text: Rc<str>,
    pub kind: Kind,
    pub bytes: Range<usize>,
    pub span: Span,
}

impl AsRef<str> for Token {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

pub(crate) struct Directive {
    /// What follows the `#`.
    pub tokens: Vec<Token>,
    pub lines: RangeInclusive<usize>,
    /// The index of the first token of code after it.
    pub next: usize,
}

impl Directive {
    pub fn name(&self) -> &str {
        super::text_at(&self.tokens, 0)
    }

    /// Without the `#` and any blank, as in `include<stdio.h>`.
    pub fn squeezed(&self) -> String {
        self.tokens.iter().map(|it| &*it.text).collect()
    }
}

pub(crate) struct Comment {
    /// Without its delimiters.
    pub text: String,
    pub span: Span,
    /// The index of the first token of code after it.
    pub next: usize,
}

#[derive(Default)]
pub(crate) struct Source {
    /// Without a byte order mark.
    pub bytes: Vec<u8>,
    /// Those outside directives.
    pub tokens: Vec<Token>,
    pub directives: Vec<Directive>,
    pub comments: Vec<Comment>,
}

impl Source {
    pub fn new(bytes: &[u8]) -> Self {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let mut source = Self {
            bytes: bytes.into(),
            ..Self::default()
        };
        let (mut at, mut start) = (0, Position { line: 1, column: 1 });
        let (mut starts_line, mut in_directive) = (true, false);
        while at < bytes.len() {
            let (lexeme, length) = lexeme(&bytes[at..]);
            let (range, next) = (at..at + length, source.tokens.len());
            let text = String::from_utf8_lossy(&bytes[range.clone()]);
            let span = Span {
                start,
                end: advanced(start, &text),
            };
            (at, start) = (range.end, span.end);
            match lexeme {
                Lexeme::Blank => {}
                Lexeme::LineEnd => (starts_line, in_directive) = (true, false),
                Lexeme::Comment => source.comments.push(Comment {
                    text: text[2..].trim_end_matches("*/").into(),
                    span,
                    next,
                }),
                Lexeme::Token(_) if starts_line && text == "#" => {
                    (starts_line, in_directive) = (false, true);
                    source.directives.push(Directive {
                        tokens: Vec::new(),
                        lines: start.line..=start.line,
                        next,
                    });
                }
                Lexeme::Token(kind) => {
                    starts_line = false;
                    let token = Token {
                        text: text.into(),
                        kind,
                        bytes: range,
                        span,
                    };
                    match source.directives.last_mut().filter(|_| in_directive) {
                        Some(directive) => {
                            directive.lines = *directive.lines.start()..=start.line;
                            directive.tokens.push(token);
                        }
                        None => source.tokens.push(token),
                    }
                }
            }
        }
        source
    }

    /// From the first of these tokens to the last, of which there is at least one.
    pub fn bytes_of(&self, tokens: &Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].bytes.start..self.tokens[tokens.end - 1].bytes.end
    }

    pub fn span_of(&self, tokens: &Range<usize>) -> Span {
        Span {
            start: self.tokens[tokens.start].span.start,
            end: self.tokens[tokens.end - 1].span.end,
        }
    }

    pub fn lines_of(&self, tokens: &Range<usize>) -> RangeInclusive<usize> {
        let span = self.span_of(tokens);
        span.start.line..=span.end.line
    }

    /// The `tokens` on one line, with a space for each gap. `None` if a raw string has a line break.
    pub fn one_line(&self, tokens: impl Iterator<Item = usize>) -> Option<Vec<u8>> {
        let (mut line, mut end) = (Vec::new(), None);
        for token in tokens.map(|index| &self.tokens[index]) {
            if end.is_some_and(|it| it != token.bytes.start) {
                line.push(b' ');
            }
            end = Some(token.bytes.end);
            let mut bytes = &self.bytes[token.bytes.clone()];
            let is_raw = token
                .text
                .split('"')
                .next()
                .is_some_and(|it| it.ends_with('R'));
            if is_raw && token.span.start.line != token.span.end.line {
                return None;
            }
            while let [first, rest @ ..] = bytes {
                match splice(bytes) {
                    Some(length) => bytes = &bytes[length..],
                    None => {
                        line.push(*first);
                        bytes = rest;
                    }
                }
            }
        }
        Some(line)
    }

    /// The directives that stand among these tokens.
    pub fn directives_in(&self, tokens: &Range<usize>) -> &[Directive] {
        let before = |token| self.directives.partition_point(|it| it.next < token);
        &self.directives[before(tokens.start + 1)..before(tokens.end)]
    }
}

enum Lexeme {
    Blank,
    LineEnd,
    Comment,
    Token(Kind),
}

fn advanced(mut position: Position, text: &str) -> Position {
    let mut chars = text.chars().peekable();
    while let Some(char) = chars.next() {
        match char {
            '\r' if chars.peek() == Some(&'\n') => {}
            '\r' | '\n' => (position.line, position.column) = (position.line + 1, 1),
            _ => position.column += 1,
        }
    }
    position
}

fn line_end(bytes: &[u8]) -> Option<usize> {
    match bytes {
        [b'\r', b'\n', ..] => Some(2),
        [b'\r' | b'\n', ..] => Some(1),
        _ => None,
    }
}

/// The length of a backslash that joins two lines. Compilers allow blanks after it.
fn splice(bytes: &[u8]) -> Option<usize> {
    let rest = bytes.strip_prefix(b"\\")?;
    let blanks = rest.iter().take_while(|it| b" \t".contains(it)).count();
    Some(1 + blanks + line_end(&rest[blanks..])?)
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

/// What `bytes` starts with, and its length.
fn lexeme(bytes: &[u8]) -> (Lexeme, usize) {
    if let Some(length) = line_end(bytes) {
        return (Lexeme::LineEnd, length);
    } else if let Some(length) = splice(bytes) {
        return (Lexeme::Blank, length);
    }
    let through = |end: &[u8], from: usize| {
        memchr::memmem::find(&bytes[from..], end).map_or(bytes.len(), |at| from + at + end.len())
    };
    let word = bytes.iter().take_while(|&&it| is_in_word(it)).count();
    let (kind, length) = match (bytes, &bytes[..word], bytes.get(word)) {
        ([b'/', b'/', ..], ..) => return (Lexeme::Comment, to_line_end(bytes, 2, None)),
        ([b'/', b'*', ..], ..) => return (Lexeme::Comment, through(b"*/", 2)),
        ([first, ..], ..) if *first <= b' ' => return (Lexeme::Blank, 1),
        ([b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..], ..) => (Kind::Number, number(bytes)),
        (_, b"R" | b"u8R" | b"uR" | b"UR" | b"LR", Some(b'"')) => {
            let open = through(b"(", word);
            let delimiter = bytes.get(word + 1..open - 1).unwrap_or_default();
            let end = [b")", delimiter, b"\""].concat();
            (Kind::String, through(&end, open))
        }
        (_, b"" | b"u8" | b"u" | b"U" | b"L", Some(&quote @ (b'"' | b'\''))) => {
            let kind = if quote == b'"' {
                Kind::String
            } else {
                Kind::Char
            };
            (kind, to_line_end(bytes, word + 1, Some(quote)))
        }
        (_, [], _) => {
            let mark = MARKS.iter().find(|it| bytes.starts_with(it.as_bytes()));
            (Kind::Mark, mark.map_or(1, |it| it.len()))
        }
        _ => (Kind::Word, word),
    };
    (Lexeme::Token(kind), length)
}

/// The end of the line, or of a literal if its `quote` comes first. Prose under `#if 0` has
/// apostrophes that nothing closes.
fn to_line_end(bytes: &[u8], mut at: usize, quote: Option<u8>) -> usize {
    while at < bytes.len() && line_end(&bytes[at..]).is_none() {
        if Some(bytes[at]) == quote {
            return at + 1;
        }
        let is_escape = quote.is_some() && bytes[at] == b'\\';
        at += splice(&bytes[at..]).unwrap_or(1 + usize::from(is_escape));
    }
    at.min(bytes.len())
}

fn number(bytes: &[u8]) -> usize {
    let goes_on = |&at: &usize| match bytes[at] {
        b'+' | b'-' => b"eEpP".contains(&bytes[at - 1]),
        b'\'' => bytes.get(at + 1).is_some_and(u8::is_ascii_alphanumeric),
        byte => byte == b'.' || is_in_word(byte),
    };
    1 + (1..bytes.len()).take_while(goes_on).count()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn texts(source: &Source) -> String {
        Vec::from_iter(source.tokens.iter().map(|it| &*it.text)).join(" ")
    }

    #[rstest]
    #[case("a+++b>>=c->*d", "a ++ + b >>= c ->* d")]
    #[case("1'000u+1e-3+.5f", "1'000u + 1e-3 + .5f")]
    #[case(r#"u8"a\"//"L'\''x"#, r#"u8"a\"//" L'\'' x"#)]
    #[case(r#"R"x()" /*)x"+1"#, r#"R"x()" /*)x" + 1"#)]
    #[case("a // b \\\r\n c\nd /* e\n*/ f", "a d f")]
    #[case("  # define A \\\n 1 /*\n*/ 2\nb # c", "b # c")]
    #[case("it's\nb", "it 's b")]
    #[case("a // b\rc", "a c")]
    fn tokens_are_the_compilers(#[case] text: &str, #[case] tokens: &str) {
        assert_eq!(texts(&Source::new(text.as_bytes())), tokens);
    }

    #[test]
    fn places_count_characters_in_any_encoding() {
        for text in [
            &b"\xef\xbb\xbfa\r\n/*\xc3\xa9*/b"[..],
            b"a\n/*\xe9*/b",
            b"a\r/*e*/b",
        ] {
            let starts = Source::new(text).tokens.into_iter().map(|it| it.span.start);
            let places = Vec::from_iter(starts.map(|it| (it.line, it.column)));
            assert_eq!(places, [(1, 1), (2, 6)]);
        }
    }

    #[test]
    fn a_copy_has_no_line_break_and_keeps_its_bytes() {
        let source = Source::new(b"f(\"\xe9\\\r\nb\", // c\n  d) R\"(\n)\"");
        assert_eq!(source.one_line(0..6).unwrap(), b"f(\"\xe9b\", d)");
        assert_eq!(source.one_line(0..7), None);
    }

    #[test]
    fn any_bytes_can_be_read() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts = b"\"'\\\r\n/*#R(x)1e+. \xff\xc3";
        for _ in 0..2000 {
            let bytes = Vec::from_iter((0..12).map(|_| parts[random.usize(..parts.len())]));
            let source = Source::new(&bytes);
            assert!(source.tokens.iter().all(|it| it.bytes.end <= bytes.len()));
        }
    }
}
