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
