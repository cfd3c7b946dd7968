//! Where a piece of syntax lies, and what it is made of.

use std::ops::Range;

use proc_macro2::TokenTree;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{BinOp, Expr};

pub(crate) fn bytes(node: &impl Spanned) -> Range<usize> {
    node.span().byte_range()
}

/// The bytes of `expression` after its attributes.
pub(crate) fn code(expression: &Expr) -> Range<usize> {
    let tokens = Vec::from_iter(expression.to_token_stream());
    let mut rest = &tokens[..];
    while let [TokenTree::Punct(mark), _, after @ ..] = rest
        && mark.as_char() == '#'
    {
        rest = after;
    }
    let [first, last] = [rest.first(), rest.last()].map(|it| it.map(bytes).unwrap_or_default());
    first.start..last.end
}

/// The operands of a chain of `&&`.
pub(crate) fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match condition {
        Expr::Binary(it) if matches!(it.op, BinOp::And(_)) => {
            [conjuncts(&it.left), conjuncts(&it.right)].concat()
        }
        other => vec![other],
    }
}
