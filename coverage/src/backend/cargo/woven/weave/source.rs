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

pub(crate) struct Source {
    /// Without a byte order mark or carriage returns, so that offsets are the compiler's.
    pub text: String,
    had_mark: bool,
    line_starts: Vec<usize>,
    /// The comments, line breaks and literals that can't stay on one line, in order, each with
    /// what stands in for it.
    breaks: Vec<(Range<usize>, String)>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self::from_bytes(&fs::read(path).at(path)?))
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let text = files::clean_text(bytes);
        let line_starts = [0]
            .into_iter()
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        Self {
            had_mark: bytes.starts_with("\u{feff}".as_bytes()),
            text,
            line_starts,
            breaks: Vec::new(),
        }
    }

    /// Has to come before [`Self::one_line`].
    pub fn parse(&mut self) -> Option<syn::File> {
        let tokens: TokenStream = self.text.parse().ok()?;
        self.find_breaks(tokens.clone(), &mut 0);
        syn::parse2(tokens).ok()
    }

    /// The bytes of a span of cargo-mutants', whose columns count a byte order mark.
    pub fn range(&self, span: Span) -> Option<Range<usize>> {
        let offset = |Position { line, column }| {
            let start = *self.line_starts.get(line.checked_sub(1)?)?;
            let skipped = column.checked_sub(1 + usize::from(self.had_mark && line == 1))?;
            Some(
                start
                    + self.text[start..]
                        .chars()
                        .take(skipped)
                        .map(char::len_utf8)
                        .sum::<usize>(),
            )
        };
        Some(offset(span.start)?..offset(span.end)?)
    }

    pub fn one_line(&self, range: Range<usize>) -> String {
        let first = self
            .breaks
            .partition_point(|(broken, _)| broken.end <= range.start);
        let mut line = String::new();
        let mut at = range.start;
        for (broken, stand_in) in self.breaks[first..]
            .iter()
            .take_while(|(broken, _)| broken.start < range.end)
        {
            line += &self.text[at..broken.start.max(at)];
            line += stand_in;
            at = broken.end.min(range.end);
        }
        line + &self.text[at..range.end]
    }

    /// `range` on one line, with `replacement` in place of `edit`.
    pub fn mutated(&self, range: Range<usize>, edit: &Range<usize>, replacement: &str) -> String {
        let (before, after) = (
            self.one_line(range.start..edit.start),
            self.one_line(edit.end..range.end),
        );
        format!("{before}{replacement} {after}").trim().into()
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
            if ["//", "/*"]
                .iter()
                .any(|start| self.text[range.clone()].starts_with(start))
            {
                continue;
            }
            if let TokenTree::Group(group) = &token {
                self.pass(group.span_open().byte_range(), end);
                self.find_breaks(group.stream(), end);
                self.pass(group.span_close().byte_range(), end);
                continue;
            }
            self.pass(range.clone(), end);
            if let TokenTree::Literal(literal) = token
                && self.text[range.clone()].contains('\n')
            {
                self.breaks.push((range, escaped(literal).to_string()));
            }
        }
    }

    fn pass(&mut self, token: Range<usize>, end: &mut usize) {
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
        let mut source = Source::from_bytes(format!("fn f() {body}").as_bytes());
        source.parse().unwrap();
        assert_eq!(source.one_line(7..source.text.len()), expected);
    }

    #[test]
    fn columns_count_characters_and_the_mark() {
        let source = Source::from_bytes("\u{feff}é + 1\r\n日本 - 2".as_bytes());
        let at = |line, column| {
            let span = Span {
                start: Position { line, column },
                end: Position {
                    line,
                    column: column + 1,
                },
            };
            &source.text[source.range(span).unwrap()]
        };
        assert_eq!([at(1, 4), at(2, 4)], ["+", "-"]);
    }
}
