//! One version of a Rust file, without its layout and comments: what can be compared across a change.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Delimiter, LineColumn, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Attribute, Block, ImplItem, Item, Signature, TraitItem, UseTree};

use crate::backend::cargo::syntax::{Cfg, leading_attributes};
use crate::engine::changes::functions::{Function, missing};
use crate::model::Position;

/// The words of the attributes and macros that decide what is built or mutated.
const STEERING: [&str; 4] = ["cfg", "cfg_attr", "path", "mutants"];

#[derive(Default)]
pub(super) struct FileSummary {
    /// Test functions and the examples in comments. One more can't weaken the others.
    pub tests: Vec<String>,
    /// All other test code, by module.
    pub test_support: BTreeMap<String, Vec<String>>,
    /// For each item of the product, what decides whether it or its parts are built.
    pub conditions: BTreeMap<String, Vec<String>>,
    /// Modules in other files, each with its name.
    pub declared: Vec<(String, String)>,
    /// Macros outside functions, defined or called. They may hold anything.
    pub macros: Vec<String>,
    pub functions: Vec<Function>,
    /// The constants and statics of the product: each name, and all of the item.
    pub values: Vec<(String, String)>,
    /// What the product imports: each name, and the one before it in its path.
    pub imports: Vec<(String, String)>,
}

/// The items round an item.
#[derive(Clone, Default)]
struct Context {
    path: String,
    in_tests: bool,
}

impl FileSummary {
    /// `None` if `text` doesn't parse. A file that is not the product's is all test code.
    pub fn of(text: &str, is_product: bool) -> Option<Self> {
        let file = syn::parse_file(text).ok()?;
        let mut summary = Self::default();
        examples(file.to_token_stream(), &mut summary.tests);
        let top = Context {
            in_tests: !is_product,
            ..Context::default()
        };
        summary.container(&top, "", &file.attrs, |summary, inside| {
            summary.items(inside, &file.items)
        });
        Some(summary)
    }

    /// Whether its test code has this identifier.
    pub fn tests_name(&self, name: &str) -> bool {
        let mut code = (self.tests.iter()).chain(self.test_support.values().flatten());
        let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
        code.any(|it| it.split(is_gap).any(|word| word == name))
    }

    fn items(&mut self, around: &Context, items: &[Item]) {
        for item in items {
            match item {
                Item::Mod(module) => self.module(around, module),
                Item::Impl(it) if !around.with(&it.attrs).in_tests => {
                    let name = text(&syn::ItemImpl {
                        attrs: Vec::new(),
                        items: Vec::new(),
                        ..it.clone()
                    });
                    self.container(around, &name, &it.attrs, |summary, inside| {
                        for item in &it.items {
                            let function = match item {
                                ImplItem::Fn(it) => Some((&it.sig, &it.block)),
                                _ => None,
                            };
                            summary.leaf(inside, item, function);
                        }
                    });
                }
                Item::Trait(it) if !around.with(&it.attrs).in_tests => {
                    let name = format!("trait {}", it.ident);
                    self.container(around, &name, &it.attrs, |summary, inside| {
                        for item in &it.items {
                            let function = match item {
                                TraitItem::Fn(it) => {
                                    it.default.as_ref().map(|body| (&it.sig, body))
                                }
                                _ => None,
                            };
                            summary.leaf(inside, item, function);
                        }
                    });
                }
                Item::Macro(it) if !around.with(&it.attrs).in_tests && !is_data(&it.mac) => {
                    self.macros.push(around.path.clone() + &text(item));
                }
                Item::Fn(it) => self.leaf(around, item, Some((&it.sig, &it.block))),
                _ => self.leaf(around, item, None),
            }
            match item {
                Item::Const(it) => self.values.push((it.ident.to_string(), text(item))),
                Item::Static(it) => self.values.push((it.ident.to_string(), text(item))),
                Item::Use(it) => add_imports(&it.tree, "", &mut self.imports),
                _ => {}
            }
        }
    }

    fn module(&mut self, around: &Context, module: &syn::ItemMod) {
        let name = format!("mod {}", module.ident);
        let contents = |summary: &mut Self, inside: &Context| match &module.content {
            Some((_, items)) => summary.items(inside, items),
            None => summary
                .declared
                .push((inside.path.clone(), module.ident.to_string())),
        };
        self.container(around, &name, &module.attrs, contents);
    }

    fn container(
        &mut self,
        around: &Context,
        name: &str,
        attributes: &[Attribute],
        contents: impl FnOnce(&mut Self, &Context),
    ) {
        let mut inside = around.with(attributes);
        inside.path += &format!("{name} :: ");
        let own = self.conditions.entry(inside.path.clone()).or_default();
        own.extend((attributes.iter()).flat_map(|it| conditions(it.to_token_stream())));
        // So that a later helper in this module is known not to be in a new one.
        self.test_support.entry(inside.path.clone()).or_default();
        contents(self, &inside);
    }

    fn leaf(
        &mut self,
        around: &Context,
        item: &impl ToTokens,
        function: Option<(&Signature, &Block)>,
    ) {
        let tokens = item.to_token_stream();
        let attributes = leading_attributes(tokens.clone());
        let is_test = |it: &Attribute| !it.path().is_ident("cfg") && Cfg::of(it).is_some();
        if attributes.iter().any(is_test) {
            self.tests.push(around.path.clone() + &text(item));
        } else if around.with(&attributes).in_tests {
            let support = self.test_support.entry(around.path.clone()).or_default();
            support.push(text(item));
        } else {
            let key = around.path.clone() + &kind_and_name(tokens.clone());
            let own = self.conditions.entry(key).or_default();
            own.extend(conditions(tokens));
            self.functions.extend(function.map(|(signature, body)| {
                let (head, mut tokens): (Vec<_>, Vec<_>) = flat(signature).into_iter().unzip();
                let (words, places): (Vec<_>, Vec<_>) = flat(body).into_iter().unzip();
                tokens.extend(places);
                Function {
                    name: signature.ident.to_string(),
                    head: around.path.clone() + &head.join(" "),
                    body: words.join(" "),
                    tokens: tokens.into_iter().map(position).collect(),
                    mentions: words,
                }
            }));
        }
    }
}

impl Context {
    fn with(&self, attributes: &[Attribute]) -> Self {
        // Also `any(test, feature = "testing")`, which is how helpers are shared.
        let is_for_tests = |it: Cfg| it.holds(&["test"]) && !it.holds(&[]) || it.only_in_tests();
        let mut conditions = attributes.iter().filter_map(Cfg::of);
        Self {
            path: self.path.clone(),
            in_tests: self.in_tests || conditions.any(is_for_tests),
        }
    }
}

/// Whether the macro is known to declare nothing but data.
fn is_data(call: &syn::Macro) -> bool {
    let name = call.path.segments.last().map(|it| it.ident.to_string());
    name.is_some_and(|name| ["thread_local", "lazy_static", "bitflags"].contains(&&*name))
}

fn add_imports(tree: &UseTree, before: &str, all: &mut Vec<(String, String)>) {
    match tree {
        UseTree::Path(it) => add_imports(&it.tree, &it.ident.to_string(), all),
        UseTree::Name(it) => all.push((it.ident.to_string(), before.into())),
        UseTree::Rename(it) => all.push((it.ident.to_string(), before.into())),
        UseTree::Group(it) => it.items.iter().for_each(|it| add_imports(it, before, all)),
        _ => {}
    }
}

fn position(LineColumn { line, column }: LineColumn) -> Position {
    let column = column + 1;
    Position { line, column }
}

fn text(node: &impl ToTokens) -> String {
    Vec::from_iter(flat(node).into_iter().map(|it| it.0)).join(" ")
}

/// Each token with its place, without doc comments or the last comma of a list, which a formatter
/// adds and removes.
fn flat(node: &impl ToTokens) -> Vec<(String, LineColumn)> {
    fn add(tokens: TokenStream, all: &mut Vec<(String, LineColumn)>) {
        for token in tokens {
            let TokenTree::Group(group) = &token else {
                all.push((token.to_string(), token.span().start()));
                continue;
            };
            if doc_of(&token).is_some() {
                all.pop_if(|it| it.0 == "!");
                all.pop_if(|it| it.0 == "#");
                continue;
            }
            all.push((
                format!("{:?}", group.delimiter()),
                group.span_open().start(),
            ));
            add(group.stream(), all);
            all.pop_if(|it| it.0 == ",");
            all.push((String::new(), group.span_close().start()));
        }
    }
    let mut all = Vec::new();
    add(node.to_token_stream(), &mut all);
    all
}

/// `fn double`, `struct Ring`, or all of an item that has no name.
fn kind_and_name(tokens: TokenStream) -> String {
    let words = tokens.into_iter().filter_map(|token| match token {
        TokenTree::Ident(word) => Some(word.to_string()),
        _ => None,
    });
    let words: Vec<_> = words.filter(|word| word != "pub").collect();
    let at = |kinds: &[&str]| words.iter().position(|word| kinds.contains(&&**word));
    let kind = at(&["fn"]).or(at(&["struct", "enum", "union", "type", "const", "static"]));
    (kind.and_then(|at| words.get(at..at + 2)).unwrap_or(&words)).join(" ")
}

/// The steering attributes and the uses of `cfg!` anywhere in `tokens`.
fn conditions(tokens: TokenStream) -> Vec<String> {
    let tokens = Vec::from_iter(tokens);
    let mut found = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let TokenTree::Group(group) = token else {
            continue;
        };
        let before = |back| at.checked_sub(back).map(|at: usize| tokens[at].to_string());
        let first = group.stream().into_iter().next().map(|it| it.to_string());
        let is_attribute = group.delimiter() == Delimiter::Bracket
            && [before(1), before(2)].contains(&Some("#".into()))
            && first.is_some_and(|word| STEERING.contains(&&*word));
        if is_attribute || before(2).is_some_and(|it| it == "cfg") {
            found.push(text(token));
        } else {
            found.extend(conditions(group.stream()));
        }
    }
    found
}

/// What follows `doc =`, if `token` is such an attribute.
fn doc_of(token: &TokenTree) -> Option<TokenStream> {
    let TokenTree::Group(group) = token else {
        return None;
    };
    let mut inside = group.stream().into_iter();
    let start = [inside.next()?, inside.next()?].map(|it| it.to_string());
    (group.delimiter() == Delimiter::Bracket && start == ["doc", "="]).then(|| inside.collect())
}

/// Adds each block of code in the doc comments of `tokens`, fenced or indented.
fn examples(tokens: TokenStream, found: &mut Vec<String>) {
    let mut block: Option<String> = None;
    for token in tokens {
        let Some(doc) = doc_of(&token) else {
            if let TokenTree::Group(group) = token {
                found.extend(block.take());
                examples(group.stream(), found);
            }
            continue;
        };
        let Ok(comment) = syn::parse2::<syn::LitStr>(doc.clone()) else {
            found.push(doc.to_string());
            continue;
        };
        for line in comment.value().lines() {
            let bare = line.trim_start_matches([' ', '\t', '*', '>']);
            let is_fence = bare.starts_with("```") || bare.starts_with("~~~");
            match (&mut block, is_fence) {
                (Some(_), true) => found.extend(block.take()),
                (Some(code), false) => code.extend(["\n", line]),
                (None, true) => block = Some(line.into()),
                (None, false) if line.starts_with("    ") => found.push(line.into()),
                (None, false) => {}
            }
        }
    }
    found.extend(block);
}

/// Whether turning `old` into `new` can change how the tests treat code other than the edited
/// functions. `new_modules` are the names of the modules whose files the change adds.
pub(super) fn reaches_far(
    old: &FileSummary,
    new: &FileSummary,
    new_modules: &BTreeSet<String>,
) -> bool {
    let support_differs = old.test_support.iter().any(|(module, before)| {
        let after = new.test_support.get(module).map_or(&[][..], Vec::as_slice);
        missing(before, after).next().is_some() || missing(after, before).next().is_some()
    });
    let differs = |(item, before)| new.conditions.get(item).is_some_and(|it| it != before);
    let may_declare = |code: &String| code.contains(" mod ") || code.contains("include !");
    support_differs
        || old.conditions.iter().any(differs)
        || missing(&old.tests, &new.tests).next().is_some()
        || missing(&old.declared, &new.declared).next().is_some()
        || missing(&new.declared, &old.declared).any(|(_, name)| !new_modules.contains(name))
        || missing(&old.macros, &new.macros).next().is_some()
        || missing(&new.macros, &old.macros).any(may_declare)
}
