//! Reads C and C++: from bytes to tokens, through macros, to a tree.

mod arms;
mod expand;
mod lexer;
pub mod outline;
mod preprocessed;
mod simplify;
mod skip_comments;
mod tree;

pub(super) use arms::Arms;
pub(super) use expand::expand;
pub(super) use lexer::{Kind, Source, Token};
pub(super) use preprocessed::{Inclusion, Preprocessed};
pub(super) use simplify::{UNKNOWN_TYPE, simplify};
pub(super) use skip_comments::skip_comments;
pub(super) use tree::{Node, Tree};

/// The index of the bracket that closes the one at `open`.
pub(crate) fn closer<T: AsRef<str>>(tokens: &[T], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..tokens.len()).find(|&index| {
        match tokens[index].as_ref() {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
        depth <= 0
    })
}

/// The text of the token at `index`, or nothing past the end.
pub(crate) fn text_at<T: AsRef<str>>(tokens: &[T], index: usize) -> &str {
    tokens.get(index).map_or("", AsRef::as_ref)
}
