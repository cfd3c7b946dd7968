//! Spells types and paths for the names of mutants. The spelling depends on the tokens alone, so
//! that reformatting changes no name.

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use quote::ToTokens;

/// `Ring<T>`, or `<impl Drop for Ring<T>>`.
pub(crate) fn of_impl(node: &syn::ItemImpl) -> String {
    match &node.trait_ {
        Some((path, ..)) => format!("<impl {} for {}>", text(path), text(&node.self_ty)),
        None => text(&node.self_ty),
    }
}

pub(crate) fn text(node: &impl ToTokens) -> String {
    let mut text = String::new();
    write(node.to_token_stream(), &mut text);
    text
}

/// The identifiers and keywords in `node`, in order.
pub(crate) fn words(node: &impl ToTokens) -> Vec<String> {
    let of_token = |token| match token {
        TokenTree::Ident(word) => vec![word.to_string()],
        TokenTree::Group(group) => words(&group.stream()),
        _ => Vec::new(),
    };
    node.to_token_stream()
        .into_iter()
        .flat_map(of_token)
        .collect()
}

/// A `line` of code without the spaces and commas that are left from breaking it.
pub(crate) fn compact(line: &str) -> String {
    let gaps = [
        (" .", "."),
        (", )", ")"),
        (", ]", "]"),
        (", }", " }"),
        ("( ", "("),
        ("[ ", "["),
        (" )", ")"),
        (" ]", "]"),
    ];
    let line = Vec::from_iter(line.split_whitespace()).join(" ");
    gaps.iter()
        .fold(line, |line, (gap, closed)| line.replace(gap, closed))
}

fn write(tokens: TokenStream, text: &mut String) {
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let next = tokens.peek();
        match &token {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Parenthesis => ("(", ")"),
                    Delimiter::Brace => ("{", "}"),
                    Delimiter::Bracket => ("[", "]"),
                    Delimiter::None => ("", ""),
                };
                *text += open;
                write(group.stream(), text);
                *text += close;
            }
            // rustfmt adds a comma to a list that it breaks into lines.
            TokenTree::Punct(it) if it.as_char() == ',' && next.is_none() => {}
            other => *text += &other.to_string(),
        }
        let is_spaced = match (&token, next) {
            (_, None) => false,
            (TokenTree::Punct(it), _) => {
                it.spacing() == Spacing::Alone
                    && (",;".contains(it.as_char()) || text.ends_with("->"))
            }
            (TokenTree::Group(_), _) | (_, Some(TokenTree::Group(_))) => false,
            (_, Some(TokenTree::Punct(it))) => !",;<>:.!".contains(it.as_char()),
            _ => true,
        };
        text.extend(is_spaced.then_some(' '));
    }
}
