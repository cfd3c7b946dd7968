//! The text of one file, and copies of its parts that fit on one line.
//!
//! Weaving adds no line before the end of a file, so `line!()` and panic messages keep their
//! numbers.

use std::fs;
use std::ops::Range;
use std::path::Path;

use proc_macro2::{Literal, TokenStream, TokenTree};
use syn::Lit;

use crate::error::At;
use crate::model::{Position, Span};
use crate::{Error, files};

pub(crate) struct SourceText {
    /// Without a byte order mark or carriage returns, so that offsets are the compiler's.
    pub text: String,
    had_bom: bool,
    line_starts: Vec<usize>,
    /// The comments, line breaks and literals that can't stay on one line, in order, each with
    /// its substitute.
    breaks: Vec<(Range<usize>, String)>,
}

impl SourceText {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self::from_bytes(&fs::read(path).at(path)?))
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let text = files::clean_text(bytes);
        let after_breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = [0].into_iter().chain(after_breaks).collect();
        Self {
            had_bom: bytes.starts_with("\u{feff}".as_bytes()),
            text,
            line_starts,
            breaks: Vec::new(),
        }
    }

    /// Must be called before [`Self::one_line`].
    pub fn parse(&mut self) -> Option<syn::File> {
        // A script's first line is read as a comment, which keeps every offset.
        let script = (self.text.strip_prefix("#!/")).map(|rest| format!("// {rest}"));
        let tokens: TokenStream = script.as_ref().unwrap_or(&self.text).parse().ok()?;
        self.find_breaks(tokens.clone(), &mut 0);
        syn::parse2(tokens).ok()
    }

    /// The bytes of a span of cargo-mutants', whose columns count a byte order mark.
    pub fn range(&self, span: Span) -> Option<Range<usize>> {
        let offset = |Position { line, column }| {
            let start = *self.line_starts.get(line.checked_sub(1)?)?;
            let skipped = column.checked_sub(1 + usize::from(self.had_bom && line == 1))?;
            let before = self.text[start..].chars().take(skipped);
            Some(start + before.map(char::len_utf8).sum::<usize>())
        };
        Some(offset(span.start)?..offset(span.end)?)
    }

    /// The opposite of [`Self::range`].
    pub fn span(&self, range: Range<usize>) -> Span {
        let [start, end] = [range.start, range.end].map(|offset| {
            let line = self.line_starts.partition_point(|&start| start <= offset);
            let before = self.text[self.line_starts[line - 1]..offset]
                .chars()
                .count();
            let column = before + 1 + usize::from(self.had_bom && line == 1);
            Position { line, column }
        });
        Span { start, end }
    }

    /// The bytes of these lines, as far as the text has them.
    pub fn lines(&self, lines: Range<usize>) -> Range<usize> {
        let start = |line: usize| {
            self.line_starts
                .get(line - 1)
                .copied()
                .unwrap_or(self.text.len())
        };
        start(lines.start)..start(lines.end)
    }

    /// `text` with this file's byte order mark, so that its columns are counted alike.
    pub fn as_saved(&self, text: String) -> String {
        if self.had_bom {
            format!("\u{feff}{text}")
        } else {
            text
        }
    }

    pub fn one_line(&self, range: Range<usize>) -> String {
        let first = self.breaks.partition_point(|it| it.0.end <= range.start);
        let inside = self.breaks[first..].iter();
        let (mut line, mut at) = (String::new(), range.start);
        for (original, substitute) in inside.take_while(|it| it.0.start < range.end) {
            line += &self.text[at..original.start.max(at)];
            line += substitute;
            at = original.end.min(range.end);
        }
        line + &self.text[at..range.end]
    }

    /// `range` on one line, with `replacement` in place of `edit`.
    pub fn mutated(&self, range: Range<usize>, edit: &Range<usize>, replacement: &str) -> String {
        let edit = (edit.clone(), format!("{replacement} "));
        self.edited(&range, &[edit]).trim().into()
    }

    /// `range` on one line, with each of `edits` made.
    pub fn edited(&self, range: &Range<usize>, edits: &[(Range<usize>, String)]) -> String {
        let (mut line, mut at) = (String::new(), range.start);
        for (edit, replacement) in edits {
            line += &self.one_line(at..edit.start);
            line += replacement;
            at = edit.end;
        }
        line + &self.one_line(at..range.end)
    }

    /// `end` is where the last token ended.
    fn find_breaks(&mut self, tokens: TokenStream, end: &mut usize) {
        for token in tokens {
            let range = token.span().byte_range();
            // A doc comment arrives as an attribute whose tokens all span the comment.
            let text = &self.text[range.clone()];
            if text.starts_with("//") || text.starts_with("/*") {
                continue;
            }
            if let TokenTree::Group(group) = &token {
                self.advance(group.span_open().byte_range(), end);
                self.find_breaks(group.stream(), end);
                self.advance(group.span_close().byte_range(), end);
                continue;
            }
            self.advance(range.clone(), end);
            if let TokenTree::Literal(literal) = token
                && self.text[range.clone()].contains('\n')
            {
                self.breaks.push((range, escaped(literal).to_string()));
            }
        }
    }

    /// Moves `end` past `token`, and notes a comment or a line break before it.
    fn advance(&mut self, token: Range<usize>, end: &mut usize) {
        let gap = *end..token.start.max(*end);
        if self.text[gap.clone()].contains(['\n', '/']) {
            self.breaks.push((gap, " ".into()));
        }
        *end = token.end;
    }
}

fn escaped(literal: Literal) -> Literal {
    match Lit::new(literal.clone()) {
        Lit::Str(text) => Literal::string(&text.value()),
        Lit::ByteStr(bytes) => Literal::byte_string(&bytes.value()),
        Lit::CStr(text) => Literal::c_string(&text.value()),
        _ => literal,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::comments("{ a // é\n  / /* \" */ b }", "{ a / b }")]
    #[case::doc_comments("{\n/// Doc.\nfn g<'a>() {}\n}", "{ fn g<'a>() {} }")]
    #[case::strings(
        "{ (\"é//\n\\\n  x\", br#\"\"\n\"#, c\"\n\") }",
        r#"{ ("é//\nx", b"\"\n", c"\n") }"#
    )]
    #[case::spacing_in_macros("{ stringify!(a.b ( c )) }", "{ stringify!(a.b ( c )) }")]
    fn a_body_keeps_its_meaning_on_one_line(#[case] body: &str, #[case] expected: &str) {
        let mut source = SourceText::from_bytes(format!("fn f() {body}").as_bytes());
        source.parse().unwrap();
        assert_eq!(source.one_line(7..source.text.len()), expected);
    }

    #[test]
    fn columns_count_characters_and_a_byte_order_mark() {
        let source = SourceText::from_bytes("\u{feff}é + 1\r\n日本 - 2".as_bytes());
        let at = |line, column| {
            let [start, end] = [column, column + 1].map(|column| Position { line, column });
            &source.text[source.range(Span { start, end }).unwrap()]
        };
        assert_eq!([at(1, 4), at(2, 4)], ["+", "-"]);
    }
}
