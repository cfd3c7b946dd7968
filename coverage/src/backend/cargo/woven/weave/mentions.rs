//! A file's constants and `const fn`s, and every place where it may name one.

use std::collections::HashMap;
use std::ops::Range;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Ident, Visibility};

use super::items::{self, PRIMITIVES};
use crate::backend::cargo::syntax::bytes;

#[derive(Default)]
pub(super) struct Mentions {
    /// Outside functions and traits, where a second one can stand beside each.
    pub constants: Vec<Constant>,
    /// The `use` items outside functions.
    pub imports: Vec<Range<usize>>,
    /// The arguments of attributes and macros outside functions, which may end up in one.
    pub arguments: Vec<Range<usize>>,
    /// The `impl` blocks outside functions, each with the last name in its type.
    impls: Vec<(Range<usize>, String)>,
    /// Taken from tokens, which unlike syntax show the inside of macros too.
    words: HashMap<String, Vec<Mention>>,
}

pub(super) struct Constant {
    pub name: String,
    /// From its visibility to its end.
    pub text: Range<usize>,
    /// The attributes that a clone needs too.
    pub attributes: Vec<Range<usize>>,
    pub private: bool,
    /// Set for a `const fn`.
    pub function: Option<Callable>,
}

pub(super) struct Callable {
    /// Any offset in its body.
    pub body: usize,
    pub takes_self: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Mention {
    pub range: Range<usize>,
    /// Before `as`: in an import, the constant goes on under another name.
    pub before_as: bool,
    pub in_string: bool,
    /// In a string of several lines, which a copy holds in another spelling.
    pub in_long_string: bool,
}

impl Mentions {
    pub fn of(text: &str) -> Option<Self> {
        let tokens: TokenStream = text.parse().ok()?;
        let mut found = Self::default();
        found.read(text, tokens.clone());
        found.visit_file(&syn::parse2(tokens).ok()?);
        Some(found)
    }

    pub fn named(&self, name: &str) -> &[Mention] {
        self.words.get(name).map_or(&[], Vec::as_slice)
    }

    /// The type whose `impl` holds this offset.
    pub fn owner_at(&self, offset: usize) -> Option<&str> {
        let mut impls = self.impls.iter();
        impls.find(|it| it.0.contains(&offset)).map(|it| &*it.1)
    }

    fn read(&mut self, text: &str, tokens: TokenStream) {
        for token in tokens {
            let range = token.span().byte_range();
            let (before, own) = (&text[..range.start], &text[range.clone()]);
            match token {
                // A doc comment arrives as an attribute whose tokens all span the comment.
                _ if own.starts_with('/') => {}
                TokenTree::Group(group) => self.read(text, group.stream()),
                TokenTree::Ident(_) if !ends_with_primitive(before) => {
                    let mut after = text[range.end..].split_whitespace();
                    self.add(text, range, after.next() == Some("as"), None);
                }
                TokenTree::Literal(_) => {
                    for name in format_arguments(own) {
                        let name = range.start + name.start..range.start + name.end;
                        self.add(text, name, false, Some(own));
                    }
                }
                _ => {}
            }
        }
    }

    fn add(&mut self, text: &str, range: Range<usize>, before_as: bool, string: Option<&str>) {
        let word = text[range.clone()].to_owned();
        self.words.entry(word).or_default().push(Mention {
            range,
            before_as,
            in_string: string.is_some(),
            in_long_string: string.is_some_and(|it| it.contains('\n')),
        });
    }

    /// `text` begins after the visibility.
    fn add_constant(
        &mut self,
        (attributes, visibility): (&[Attribute], &Visibility),
        name: &Ident,
        text: Range<usize>,
        function: Option<Callable>,
    ) {
        let private = matches!(visibility, Visibility::Inherited);
        let start = if private {
            text.start
        } else {
            bytes(visibility).start
        };
        self.constants.push(Constant {
            name: name.to_string(),
            text: start..text.end,
            attributes: items::inherited(attributes),
            private,
            function,
        });
    }

    fn constant(
        &mut self,
        head: (&[Attribute], &Visibility),
        name: &Ident,
        value: &Expr,
        text: Range<usize>,
    ) {
        if !items::declares_global_item(value) {
            self.add_constant(head, name, text, None);
        }
    }

    fn function(
        &mut self,
        head: (&[Attribute], &Visibility),
        signature: &syn::Signature,
        block: &syn::Block,
    ) {
        head.0.iter().for_each(|it| self.visit_attribute(it));
        self.visit_signature(signature);
        if signature.constness.is_some()
            && let Some(declaration) = items::Function::of(head.0, signature, block).constant
        {
            let (body, takes_self) = (declaration.text.end - 1, signature.receiver().is_some());
            self.add_constant(
                head,
                &signature.ident,
                declaration.text,
                Some(Callable { body, takes_self }),
            );
        }
    }
}

impl Visit<'_> for Mentions {
    fn visit_block(&mut self, _: &syn::Block) {}

    fn visit_meta_list(&mut self, node: &syn::MetaList) {
        self.arguments
            .push(node.delimiter.span().join().byte_range());
    }

    fn visit_macro(&mut self, node: &syn::Macro) {
        self.arguments
            .push(node.delimiter.span().join().byte_range());
    }

    fn visit_item_use(&mut self, node: &syn::ItemUse) {
        self.imports.push(bytes(&node.tree));
    }

    fn visit_item_const(&mut self, node: &syn::ItemConst) {
        let text = bytes(&node.const_token).start..bytes(&node.semi_token).end;
        self.constant((&node.attrs, &node.vis), &node.ident, &node.expr, text);
    }

    fn visit_impl_item_const(&mut self, node: &syn::ImplItemConst) {
        let text = bytes(&node.const_token).start..bytes(&node.semi_token).end;
        self.constant((&node.attrs, &node.vis), &node.ident, &node.expr, text);
    }

    fn visit_item_fn(&mut self, node: &syn::ItemFn) {
        self.function((&node.attrs, &node.vis), &node.sig, &node.block);
    }

    fn visit_impl_item_fn(&mut self, node: &syn::ImplItemFn) {
        self.function((&node.attrs, &node.vis), &node.sig, &node.block);
    }

    fn visit_item_impl(&mut self, node: &syn::ItemImpl) {
        let block = node.brace_token.span.join().byte_range();
        self.impls
            .extend(items::owner(node).map(|name| (block, name)));
        if node.trait_.is_none() {
            visit::visit_item_impl(self, node);
        }
    }
}

/// What stands before a name.
#[derive(Debug, PartialEq)]
pub(super) enum Qualifier<'a> {
    None,
    /// `fn`
    Definition,
    /// A dot, with arguments after the name.
    Receiver,
    /// A dot, without them.
    Field,
    /// The name before `::`, which is empty if it could be any: in `<T as U>::` or `$t::`.
    Path(&'a str),
}

impl Mention {
    /// Where the path that ends with this name begins.
    pub fn path_start(&self, text: &str) -> usize {
        let mut before = &text[..self.range.start];
        while let Some(rest) = before.strip_suffix("::") {
            before = rest.trim_end_matches(|c| is_in_name(c) || c == '$');
        }
        before.len()
    }
    pub fn qualifier<'a>(&self, text: &'a str) -> Qualifier<'a> {
        let (before, after) = (
            text[..self.range.start].trim_end(),
            text[self.range.end..].trim_start(),
        );
        let last_word = |text: &'a str| text.rsplit(|c| !is_in_name(c)).next().unwrap_or_default();
        match before.strip_suffix("::") {
            Some(path) => {
                let path = without_arguments(path.trim_end());
                let name = last_word(path);
                let is_variable = name != "crate" && path[..path.len() - name.len()].ends_with('$');
                Qualifier::Path(if is_variable { "" } else { name })
            }
            None if last_word(before) == "fn" => Qualifier::Definition,
            None if !before.ends_with('.') || before.ends_with("..") => Qualifier::None,
            None if after.starts_with('(') || after.starts_with("::") => Qualifier::Receiver,
            None => Qualifier::Field,
        }
    }
}

/// `Vec` for `Vec::<u8>`.
fn without_arguments(path: &str) -> &str {
    let mut depth = 0;
    let start = path.rfind(|c| {
        depth += i32::from(c == '>') - i32::from(c == '<');
        depth == 0
    });
    let name = start
        .filter(|_| path.ends_with('>'))
        .and_then(|at| path[..at].strip_suffix("::"));
    name.unwrap_or(path)
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// `u8::MAX` is nobody's own `MAX`.
fn ends_with_primitive(text: &str) -> bool {
    let qualifier = text.strip_suffix("::");
    let qualifier = qualifier.and_then(|text| text.rsplit(|c| !is_in_name(c)).next());
    qualifier.is_some_and(|name| PRIMITIVES.contains(&name))
}

/// The names that `literal` captures if it is a format string: `{NAME}` and `{:WIDTH$}`.
fn format_arguments(literal: &str) -> Vec<Range<usize>> {
    let mut start = 0;
    let mut found = Vec::new();
    for (end, next) in literal.match_indices(|c| !is_in_name(c)) {
        let before = &literal[..start];
        let braces = before.len() - before.trim_end_matches('{').len();
        if braces % 2 == 1 && ["}", ":"].contains(&next) || next == "$" {
            found.push(start..end);
        }
        start = end + next.len();
    }
    found
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::code_and_macros("fn f() { m!([a::N]); N }", 2)]
    #[case::longer_names("fn f() { N1 + _N }", 0)]
    #[case::comments("/// {N}\n/** N */ fn f() {} // N", 0)]
    #[case::primitives("fn f() { u8::N + au8::N }", 1)]
    #[case::format_strings(r#"fn f() { "é{N} {N:?} {:>N$} {{{N}}}" }"#, 4)]
    #[case::other_strings(r#"fn f() { "N {{N}} {N N}" }"#, 0)]
    fn a_name_is_found_where_the_compiler_would_look_it_up(
        #[case] text: &str,
        #[case] count: usize,
    ) {
        let mentions = Mentions::of(text).unwrap();
        let found = mentions.named("N").iter().map(|it| &text[it.range.clone()]);
        assert_eq!(Vec::from_iter(found), vec!["N"; count]);
    }
}
