//! Where the functions and the test code of one source file are.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use proc_macro2::LineColumn;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{AttrStyle, Attribute, Block, Expr, LitStr, Meta, Signature, Stmt, Token};

use super::cfg::Cfg;
use super::{contents_of, names};
use crate::model::FunctionLines;

/// Lines, counted from 1.
pub(super) type Lines = RangeInclusive<usize>;

#[derive(Debug, Default)]
pub(super) struct Outline {
    /// What only a test build compiles.
    pub test_code: Vec<Range<LineColumn>>,
    /// The other functions that have a body, each with the condition for compiling it.
    pub functions: Vec<(FunctionLines, Cfg)>,
    /// The files that this one brings in.
    pub children: Vec<Module>,
    /// The names that macros are given where an item could stand.
    pub words_in_macros: HashSet<String>,
}

impl Outline {
    /// The lines that have test code on them.
    pub fn test_lines(&self) -> impl Iterator<Item = Lines> {
        self.test_code.iter().map(|it| it.start.line..=it.end.line)
    }
}

/// The outer attributes that `tokens` start with. syn has no one way to get at those of every kind
/// of node.
pub(crate) fn leading_attributes(tokens: proc_macro2::TokenStream) -> Vec<Attribute> {
    let leading = |input: ParseStream| {
        let attributes = input.call(Attribute::parse_outer);
        input.parse::<proc_macro2::TokenStream>().and(attributes)
    };
    leading.parse2(tokens).unwrap_or_default()
}

/// Whether one of `attributes` is `#[mutants::skip]`, under any condition.
pub(crate) fn is_skipped(attributes: &[Attribute]) -> bool {
    let mut all = attributes.iter().flat_map(|it| applied(&it.meta));
    all.any(|it| names::text(it.path()) == "mutants::skip")
}

/// The attribute itself, or those that it applies if it is a `cfg_attr`.
fn applied(attribute: &Meta) -> Vec<Meta> {
    match attribute {
        Meta::List(list) if list.path.is_ident("cfg_attr") => {
            let parts = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
            parts.iter().flatten().skip(1).flat_map(applied).collect()
        }
        other => vec![other.clone()],
    }
}

/// A file in a crate's module tree.
#[derive(Clone, Debug)]
pub(super) struct Module {
    pub file: PathBuf,
    /// Where its `mod name;` lines look.
    pub dir: PathBuf,
    pub condition: Cfg,
    pub is_mutated: bool,
}

impl Module {
    /// A file whose modules lie beside it, as those of `lib.rs` and `mod.rs` do.
    pub fn owning_its_dir(file: PathBuf, condition: Cfg) -> Self {
        Self {
            dir: parent(&file),
            file,
            condition,
            is_mutated: true,
        }
    }

    pub fn outline(&self, text: &str) -> syn::Result<Outline> {
        let file = syn::parse_file(text)?;
        let mut conditions = vec![self.condition.clone()];
        conditions.extend(file.attrs.iter().filter_map(Cfg::of));
        let mut visitor = OutlineVisitor {
            file_dir: parent(&self.file),
            module_dir: self.dir.clone(),
            path_dir: parent(&self.file),
            is_mutated: self.is_mutated && !is_skipped(&file.attrs),
            scope: Vec::new(),
            conditions,
            outline: Outline::default(),
        };

        if visitor.condition().only_in_tests() {
            let at = |line| LineColumn { line, column: 0 };
            visitor.outline.test_code.push(at(1)..at(usize::MAX));
        }
        visitor.visit_file(&file);
        Ok(visitor.outline)
    }
}

struct OutlineVisitor {
    /// Where `include!` looks.
    file_dir: PathBuf,
    /// Where `mod name;` looks.
    module_dir: PathBuf,
    /// Where `#[path]` looks: beside the file, except in an inline module.
    path_dir: PathBuf,
    conditions: Vec<Cfg>,
    is_mutated: bool,
    /// The modules, types and functions around this point.
    scope: Vec<String>,
    outline: Outline,
}

impl OutlineVisitor {
    fn condition(&self) -> Cfg {
        Cfg::all(&self.conditions)
    }

    /// Visits `node` under the conditions of its outer attributes.
    fn enter(&mut self, node: &impl ToTokens, visit: impl FnOnce(&mut Self)) {
        let attributes = leading_attributes(node.to_token_stream());
        self.under(attributes.iter(), node, visit);
    }

    fn under<'a>(
        &mut self,
        attributes: impl Iterator<Item = &'a Attribute>,
        node: &impl Spanned,
        visit: impl FnOnce(&mut Self),
    ) {
        let outside = self.conditions.len();
        self.conditions.extend(attributes.filter_map(Cfg::of));
        if self.conditions.len() > outside && self.condition().only_in_tests() {
            let span = node.span();
            self.outline.test_code.push(span.start()..span.end());
        }
        visit(self);
        self.conditions.truncate(outside);
    }

    fn inside(&mut self, name: String, visit: impl FnOnce(&mut Self)) {
        self.scope.push(name);
        visit(self);
        self.scope.pop();
    }

    fn add_child(&mut self, child: Module) {
        let is_mutated = self.is_mutated;
        self.outline.children.push(Module {
            is_mutated,
            ..child
        });
    }

    /// For `include!("a.rs")` and `include!(concat!(env!("CARGO_MANIFEST_DIR"), "/a.rs"))`.
    fn included(&self, call: &syn::Macro) -> Option<PathBuf> {
        let Ok(concat) = call.parse_body::<syn::Macro>() else {
            return Some(
                self.file_dir
                    .join(call.parse_body::<LitStr>().ok()?.value()),
            );
        };
        let parts = concat
            .parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
            .ok()?;
        let mut parts = parts.iter();
        names::text(parts.next()?)
            .contains("\"CARGO_MANIFEST_DIR\"")
            .then_some(())?;
        let text = |part: &Expr| Some(syn::parse2::<LitStr>(part.to_token_stream()).ok()?.value());
        let path = parts.map(text).collect::<Option<String>>()?;
        let package = self
            .file_dir
            .ancestors()
            .find(|dir| dir.join("Cargo.toml").exists())?;
        Some(package.join(path.trim_start_matches('/')))
    }

    /// A macro may keep its items or drop them, so only the compiler knows whether they are built.
    fn in_macro(&mut self, visit: impl FnOnce(&mut Self)) {
        self.conditions.push(Cfg::unknown());
        visit(self);
        self.conditions.pop();
    }

    fn function(&mut self, signature: &Signature, body: &Block) {
        // `match *self {}` cannot be reached, and the compiler puts no counter in it.
        let uninhabited =
            matches!(&*body.stmts, [Stmt::Expr(Expr::Match(it), _)] if it.arms.is_empty());
        let condition = self.condition();
        if !uninhabited && !condition.only_in_tests() {
            let lines =
                signature.fn_token.span.start().line..=body.brace_token.span.close().end().line;
            let name = [&self.scope[..], &[signature.ident.to_string()]]
                .concat()
                .join("::");
            self.outline
                .functions
                .push((FunctionLines { name, lines }, condition));
        }
        self.inside(signature.ident.to_string(), |this| this.visit_block(body));
    }

    fn module(&mut self, module: &syn::ItemMod) {
        let path = module.attrs.iter().find_map(|it| path_attribute(&it.meta));
        let path = path.map(|path| self.path_dir.join(path));
        let dir = self.module_dir.join(module.ident.unraw().to_string());
        if module.content.is_some() {
            let outside = (self.module_dir.clone(), self.path_dir.clone());
            self.module_dir = path.unwrap_or(dir);
            self.path_dir = self.module_dir.clone();
            self.inside(module.ident.unraw().to_string(), |this| {
                visit::visit_item_mod(this, module)
            });
            (self.module_dir, self.path_dir) = outside;
            return;
        }
        // Each `cfg_attr(..., path = ...)` names a file that some configuration has.
        let conditional = module
            .attrs
            .iter()
            .filter(|it| it.path().is_ident("cfg_attr"));
        for path in conditional
            .flat_map(|it| applied(&it.meta))
            .filter_map(|it| path_attribute(&it))
        {
            let condition = Cfg::all(&[self.condition(), Cfg::unknown()]);
            self.add_child(Module::owning_its_dir(self.path_dir.join(path), condition));
        }
        let (condition, beside) = (self.condition(), dir.with_extension("rs"));
        self.add_child(match path {
            None if beside.is_file() => Module {
                file: beside,
                dir,
                condition,
                is_mutated: true,
            },
            _ => Module::owning_its_dir(path.unwrap_or_else(|| dir.join("mod.rs")), condition),
        });
    }
}

impl Visit<'_> for OutlineVisitor {
    fn visit_item(&mut self, node: &syn::Item) {
        self.enter(node, |this| visit::visit_item(this, node));
    }

    fn visit_impl_item(&mut self, node: &syn::ImplItem) {
        self.enter(node, |this| visit::visit_impl_item(this, node));
    }

    fn visit_trait_item(&mut self, node: &syn::TraitItem) {
        self.enter(node, |this| visit::visit_trait_item(this, node));
    }

    fn visit_stmt(&mut self, node: &Stmt) {
        self.enter(node, |this| visit::visit_stmt(this, node));
    }

    fn visit_arm(&mut self, node: &syn::Arm) {
        self.under(node.attrs.iter(), node, |this| visit::visit_arm(this, node));
    }

    fn visit_field_value(&mut self, node: &syn::FieldValue) {
        self.enter(node, |this| visit::visit_field_value(this, node));
    }

    fn visit_item_mod(&mut self, node: &syn::ItemMod) {
        let is_inner = |it: &&Attribute| matches!(it.style, AttrStyle::Inner(_));
        let inner = node.attrs.iter().filter(is_inner);
        let outside = self.is_mutated;
        self.is_mutated &= !is_skipped(&node.attrs);
        self.under(inner, node, |this| this.module(node));
        self.is_mutated = outside;
    }

    fn visit_item_fn(&mut self, node: &syn::ItemFn) {
        self.function(&node.sig, &node.block);
    }

    fn visit_impl_item_fn(&mut self, node: &syn::ImplItemFn) {
        self.function(&node.sig, &node.block);
    }

    fn visit_item_impl(&mut self, node: &syn::ItemImpl) {
        // The compiler puts no counters in these, so their absence is no gap.
        let is_derived = |it: &Attribute| it.path().is_ident("automatically_derived");
        if !node.attrs.iter().any(is_derived) {
            self.inside(names::of_impl(node), |this| {
                visit::visit_item_impl(this, node)
            });
        }
    }

    fn visit_item_trait(&mut self, node: &syn::ItemTrait) {
        self.inside(node.ident.to_string(), |this| {
            visit::visit_item_trait(this, node)
        });
    }

    fn visit_item_macro(&mut self, node: &syn::ItemMacro) {
        self.visit_macro(&node.mac);
        if node.ident.is_some() {
            // A definition. Its functions are not where they are compiled, but its modules are files all the same.
            let is_module =
                |it: &syn::Item| matches!(it, syn::Item::Mod(it) if it.content.is_none());
            let modules = contents_of::<syn::Item>(&node.mac)
                .into_iter()
                .filter(|it| is_module(&it.0));
            return modules.for_each(|(item, _)| self.in_macro(|this| this.visit_item(&item)));
        }
        let items = contents_of::<syn::Item>(&node.mac);
        if items.is_empty() {
            self.outline
                .words_in_macros
                .extend(names::words(&node.mac.tokens));
        }
        for (item, attributes) in items {
            self.in_macro(|this| {
                this.under(attributes.iter(), &item, |this| this.visit_item(&item))
            });
        }
    }

    fn visit_impl_item_macro(&mut self, node: &syn::ImplItemMacro) {
        for (item, attributes) in contents_of::<syn::ImplItem>(&node.mac) {
            self.in_macro(|this| {
                this.under(attributes.iter(), &item, |this| this.visit_impl_item(&item))
            });
        }
    }

    fn visit_trait_item_fn(&mut self, node: &syn::TraitItemFn) {
        if let Some(body) = &node.default {
            self.function(&node.sig, body);
        }
    }

    fn visit_macro(&mut self, node: &syn::Macro) {
        if node
            .path
            .segments
            .last()
            .is_some_and(|it| it.ident == "include")
            && let Some(file) = self.included(node)
        {
            let module = Module::owning_its_dir(file, self.condition());
            self.add_child(module);
        }
    }
}

fn path_attribute(attribute: &Meta) -> Option<String> {
    let pair = attribute.require_name_value().ok()?;
    let path: LitStr = syn::parse2(pair.value.to_token_stream()).ok()?;
    pair.path.is_ident("path").then(|| path.value())
}

fn parent(file: &Path) -> PathBuf {
    file.parent().unwrap_or(file).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(text: &str) -> Outline {
        let module = Module {
            file: "src/a.rs".into(),
            dir: "src/a".into(),
            condition: Cfg::all(&[]),
            is_mutated: true,
        };
        module.outline(text).unwrap()
    }

    #[test]
    fn test_code_is_found_wherever_an_attribute_fits() {
        let outline = outline(
            "fn real() {
                #[cfg(test)]
                count();
                match 1 { #[cfg(test)] 0 => (), _ => () }
            }
            impl A {
                #[cfg(all(test, unix))] fn probe() {}
                fn also_real(#[cfg(test)] x: u8) {}
            }
            #[tokio::test] async fn runs() {}
            mod inner { #![cfg(test)]
                fn helper() {} }
            fn never(x: Void) { match x {} }",
        );
        assert_eq!(
            Vec::from_iter(outline.test_lines()),
            [2..=3, 4..=4, 7..=7, 10..=10, 11..=12]
        );
        let functions: Vec<_> = outline
            .functions
            .into_iter()
            .map(|it| (it.0.name, it.0.lines))
            .collect();
        assert_eq!(
            functions,
            [("real".into(), 1..=5), ("A::also_real".into(), 8..=8)]
        );
    }

    #[test]
    fn modules_are_looked_for_where_the_compiler_looks() {
        let outline = outline(
            r#"mod r#type;
            #[path = "x.rs"] mod b;
            #[cfg(test)] mod c { #[path = "y.rs"] mod d; include!("z.rs"); }"#,
        );
        let children = outline.children.iter();
        let found: Vec<_> = children
            .map(|it| (it.file.to_str().unwrap(), it.condition.only_in_tests()))
            .collect();
        let expected = [
            ("src/a/type/mod.rs", false),
            ("src/x.rs", false),
            ("src/a/c/y.rs", true),
            ("src/z.rs", true),
        ];
        assert_eq!(found, expected);
    }
}
