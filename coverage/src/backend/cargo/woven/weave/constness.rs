//! Lets a `const fn` hold a switch, by taking its `const` away.
//!
//! That is sound while nothing calls it at compile time. The compiler names each function of
//! which that turns out to be false, and that function then keeps its `const`, with all that
//! it calls. Calls are matched by name, which errs towards keeping it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};

use crate::backend::cargo::syntax::{bytes, contents_of};

#[derive(Default)]
pub(super) struct ConstFns(Vec<ConstFn>);

struct ConstFn {
    file: PathBuf,
    keyword: Range<usize>,
    body: Range<usize>,
    name: String,
    /// The last name in the type of its `impl`.
    owner: Option<String>,
    calls: HashSet<String>,
    stays_const: bool,
}

impl ConstFns {
    /// Adds the `const fn`s of one file.
    pub fn scan(&mut self, file: &Path, text: &str) {
        if let Ok(syntax) = syn::parse_str(text) {
            let (found, owner) = (&mut self.0, None);
            Scanner {
                found,
                file,
                text,
                owner,
            }
            .visit_file(&syntax);
        }
    }

    /// Whether the function whose body begins at `start` must stay `const`.
    pub fn stays_const(&self, file: &Path, start: usize) -> bool {
        self.at(file, start)
            .is_none_or(|index| self.0[index].stays_const)
    }

    fn at(&self, file: &Path, offset: usize) -> Option<usize> {
        self.0
            .iter()
            .rposition(|function| function.body.contains(&offset) && function.file == file)
    }

    /// The `const` keywords that have to go, by file, for there to be switches at `places`.
    pub fn keywords<'a>(
        &self,
        places: impl Iterator<Item = (&'a Path, usize)>,
    ) -> HashMap<PathBuf, Vec<Range<usize>>> {
        let seeds = places.filter_map(|(file, offset)| self.at(file, offset));
        let mut keywords = HashMap::<_, Vec<_>>::new();
        for index in self.closure(seeds, |callee, caller| caller.calls.contains(&callee.name)) {
            let ConstFn { file, keyword, .. } = &self.0[index];
            let of_file = keywords.entry(file.clone()).or_default();
            of_file.push(keyword.clone());
        }
        keywords
    }

    /// The functions that a complaint about a call of a non-const function may mean, among those
    /// that `keywords` were taken from.
    pub fn named_in(
        &self,
        message: &str,
        keywords: &HashMap<PathBuf, Vec<Range<usize>>>,
    ) -> Vec<usize> {
        let path = message.split('`').nth(1).unwrap_or_default();
        let words = Vec::from_iter(path.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let is_named = |&index: &usize| {
            let it = &self.0[index];
            let mut names = it.owner.iter().chain([&it.name]);
            (keywords.get(&it.file)).is_some_and(|taken| taken.contains(&it.keyword))
                && names.all(|name| words.contains(&&**name))
        };
        (0..self.0.len()).filter(is_named).collect()
    }

    pub fn keep_const(&mut self, functions: impl Iterator<Item = usize>) {
        for index in self.closure(functions, |it, callee| it.calls.contains(&callee.name)) {
            self.0[index].stays_const = true;
        }
    }

    pub fn keep_all_const(&mut self) {
        self.keep_const(0..self.0.len());
    }

    /// The functions, not yet made to stay `const`, that `leads` connects `seeds` to.
    fn closure(
        &self,
        seeds: impl Iterator<Item = usize>,
        leads: impl Fn(&ConstFn, &ConstFn) -> bool,
    ) -> HashSet<usize> {
        let mut pending: Vec<_> = seeds.collect();
        let mut found = HashSet::new();
        while let Some(index) = pending.pop() {
            if !self.0[index].stays_const && found.insert(index) {
                pending
                    .extend((0..self.0.len()).filter(|&next| leads(&self.0[index], &self.0[next])));
            }
        }
        found
    }
}

struct Scanner<'a> {
    found: &'a mut Vec<ConstFn>,
    file: &'a Path,
    text: &'a str,
    owner: Option<String>,
}

impl Scanner<'_> {
    fn function(&mut self, signature: &syn::Signature, block: &syn::Block, owner: Option<String>) {
        if let Some(keyword) = &signature.constness {
            let body = block.brace_token.span.join().byte_range();
            let mut calls = HashSet::new();
            let tokens = self.text[body.clone()].parse().unwrap_or_default();
            find_calls(tokens, &mut calls);
            let (file, name) = (self.file.into(), signature.ident.to_string());
            self.found.push(ConstFn {
                file,
                keyword: bytes(keyword),
                body,
                name,
                owner,
                calls,
                stays_const: false,
            });
        }
        self.visit_block(block);
    }
}

impl Visit<'_> for Scanner<'_> {
    fn visit_item_fn(&mut self, node: &syn::ItemFn) {
        self.function(&node.sig, &node.block, None);
    }

    fn visit_impl_item_fn(&mut self, node: &syn::ImplItemFn) {
        self.function(&node.sig, &node.block, self.owner.clone());
    }

    fn visit_item_macro(&mut self, node: &syn::ItemMacro) {
        contents_of(&node.mac)
            .iter()
            .for_each(|it| self.visit_item(&it.0));
    }

    fn visit_impl_item_macro(&mut self, node: &syn::ImplItemMacro) {
        contents_of(&node.mac)
            .iter()
            .for_each(|it| self.visit_impl_item(&it.0));
    }

    fn visit_item_impl(&mut self, node: &syn::ItemImpl) {
        let outer = std::mem::replace(&mut self.owner, super::items::owner(node));
        visit::visit_item_impl(self, node);
        self.owner = outer;
    }
}

/// The names before `(` or `::`. Tokens, unlike syntax, show the calls inside macros too.
fn find_calls(tokens: TokenStream, calls: &mut HashSet<String>) {
    let mut last_name = None;
    for token in tokens {
        let name = last_name.take();
        match token {
            TokenTree::Ident(ident) => last_name = Some(ident.to_string()),
            TokenTree::Punct(punct) => calls.extend(name.filter(|_| {
                punct.as_char() == ':' && punct.spacing() == proc_macro2::Spacing::Joint
            })),
            TokenTree::Group(group) => {
                calls.extend(name.filter(|_| group.delimiter() == Delimiter::Parenthesis));
                find_calls(group.stream(), calls);
            }
            TokenTree::Literal(_) => {}
        }
    }
}
