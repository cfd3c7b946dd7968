//! Where the functions and the test code of one source file are.

use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use proc_macro2::LineColumn;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{AttrStyle, Attribute, Block, Expr, LitStr, Signature, Stmt};

use super::cfg::Cfg;

/// Lines, counted from 1.
pub(super) type Lines = RangeInclusive<usize>;

#[derive(Debug, Default)]
pub(super) struct Outline {
    /// What only a test build compiles.
    pub test_code: Vec<Range<LineColumn>>,
    /// The other functions that have a body, each with the condition for compiling it.
    pub functions: Vec<(Lines, Cfg)>,
    /// The files that this one brings in.
    pub children: Vec<Module>,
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

/// A file in a crate's module tree.
#[derive(Clone, Debug)]
pub(super) struct Module {
    pub file: PathBuf,
    /// Where its `mod name;` lines look.
    pub dir: PathBuf,
    pub condition: Cfg,
}

impl Module {
    /// A file whose modules lie beside it, as those of `lib.rs` and `mod.rs` do.
    pub fn owning_its_dir(file: PathBuf, condition: Cfg) -> Self {
        Self {
            dir: parent(&file),
            file,
            condition,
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

    fn function(&mut self, signature: &Signature, body: &Block) {
        // `match *self {}` cannot be reached, and the compiler puts no counter in it.
        let uninhabited =
            matches!(&*body.stmts, [Stmt::Expr(Expr::Match(it), _)] if it.arms.is_empty());
        let condition = self.condition();
        if !uninhabited && !condition.only_in_tests() {
            let lines =
                signature.fn_token.span.start().line..=body.brace_token.span.close().end().line;
            self.outline.functions.push((lines, condition));
        }
    }

    fn module(&mut self, module: &syn::ItemMod) {
        let path = module.attrs.iter().find_map(path_attribute);
        let path = path.map(|path| self.path_dir.join(path));
        let dir = self.module_dir.join(module.ident.unraw().to_string());
        if module.content.is_some() {
            let outside = (self.module_dir.clone(), self.path_dir.clone());
            self.module_dir = path.unwrap_or(dir);
            self.path_dir = self.module_dir.clone();
            visit::visit_item_mod(self, module);
            (self.module_dir, self.path_dir) = outside;
            return;
        }
        let (condition, beside) = (self.condition(), dir.with_extension("rs"));
        self.outline.children.push(match path {
            None if beside.is_file() => Module {
                file: beside,
                dir,
                condition,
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
        self.under(inner, node, |this| this.module(node));
    }

    fn visit_item_fn(&mut self, node: &syn::ItemFn) {
        self.function(&node.sig, &node.block);
        visit::visit_item_fn(self, node);
    }

    fn visit_impl_item_fn(&mut self, node: &syn::ImplItemFn) {
        self.function(&node.sig, &node.block);
        visit::visit_impl_item_fn(self, node);
    }

    fn visit_item_impl(&mut self, node: &syn::ItemImpl) {
        // The compiler puts no counters in these, so their absence is no gap.
        let is_derived = |it: &Attribute| it.path().is_ident("automatically_derived");
        if !node.attrs.iter().any(is_derived) {
            visit::visit_item_impl(self, node);
        }
    }

    fn visit_trait_item_fn(&mut self, node: &syn::TraitItemFn) {
        if let Some(body) = &node.default {
            self.function(&node.sig, body);
        }
        visit::visit_trait_item_fn(self, node);
    }

    fn visit_macro(&mut self, node: &syn::Macro) {
        if node.path.is_ident("include")
            && let Ok(name) = node.parse_body::<LitStr>()
        {
            let file = self.file_dir.join(name.value());
            let module = Module::owning_its_dir(file, self.condition());
            self.outline.children.push(module);
        }
    }
}

fn path_attribute(attribute: &Attribute) -> Option<String> {
    let pair = attribute.meta.require_name_value().ok()?;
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
        let functions: Vec<_> = outline.functions.into_iter().map(|it| it.0).collect();
        assert_eq!(functions, [1..=5, 8..=8]);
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
