//! A file as a flat list of tokens.

use std::ops::Range;

use proc_macro2::{LineColumn, TokenStream, TokenTree};

use crate::model::{Position, Span, Token};

/// Without doc comments. Empty if the text isn't made of Rust's tokens.
pub(crate) fn tokens(text: &str) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    for (bytes, span) in code(text) {
        let text = &text[bytes];
        match tokens.last_mut() {
            Some(last)
                if last.span.end == span.start
                    && matches!((&*last.text, text), ("=", ">") | ("|", "=")) =>
            {
                last.text += text;
                last.span.end = span.end;
            }
            _ => tokens.push(Token {
                text: text.into(),
                span,
            }),
        }
    }
    tokens
}

/// The bytes and the place of each token. Between them are only blanks and comments.
pub(super) fn code(text: &str) -> Vec<(Range<usize>, Span)> {
    let mut spans = Vec::new();
    flatten(text.parse().unwrap_or_default(), text, &mut spans);
    let placed = |it: proc_macro2::Span| (it.byte_range(), span(it));
    spans.into_iter().map(placed).collect()
}

fn flatten(tokens: TokenStream, text: &str, spans: &mut Vec<proc_macro2::Span>) {
    for token in tokens {
        // A doc comment arrives as an attribute whose tokens all span the comment.
        let own = &text[token.span().byte_range()];
        match &token {
            _ if own.starts_with("//") || own.starts_with("/*") => {}
            TokenTree::Group(group) => {
                spans.push(group.span_open());
                flatten(group.stream(), text, spans);
                spans.push(group.span_close());
            }
            _ => spans.push(token.span()),
        }
    }
}

pub(super) fn span(span: proc_macro2::Span) -> Span {
    let [start, end] = [span.start(), span.end()].map(|LineColumn { line, column }| Position {
        line,
        column: column + 1,
    });
    Span { start, end }
}

#[cfg(test)]
#[test]
fn comments_are_no_tokens_and_an_arrow_is_one() {
    let tokens = tokens("/// Doc.\né => /* a */ f(\"// b\", 'c) // d\n|= >");
    let texts = Vec::from_iter(tokens.iter().map(|it| &*it.text));
    assert_eq!(texts.join(" "), "é => f ( \"// b\" , ' c ) |= >");
    assert_eq!(tokens[1].span.start, Position { line: 2, column: 3 });
}
