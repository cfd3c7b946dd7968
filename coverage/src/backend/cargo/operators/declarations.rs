//! What a package and its dependencies declare, by name. Names are not resolved, so a fact is
//! known only if it holds for everything of that name.

use std::collections::{HashMap, HashSet};

use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Expr, FnArg, Ident, ReturnType, Signature, Type};

use crate::backend::cargo::syntax::{Cfg, contents_of, names};

#[derive(Default)]
pub(crate) struct Declarations<'a> {
    functions: HashMap<String, Vec<Callee>>,
    constants: HashMap<String, Vec<&'a Expr>>,
    /// Names that may also stand for a value which is not known here.
    unknown: HashSet<String>,
    /// Types and modules.
    scopes: HashSet<String>,
    /// The names in types, statics, discriminants and attributes.
    fixed: HashSet<String>,
}

struct Callee {
    /// Their types, with `None` for `self`.
    parameters: Vec<Option<String>>,
    diverges: bool,
}

impl<'a> Declarations<'a> {
    /// Of the `users`, which are files of other packages, only their types count.
    pub fn of(files: impl IntoIterator<Item = &'a syn::File>, users: &[syn::File]) -> Self {
        let mut all = Self::default();
        files.into_iter().for_each(|file| all.visit_file(file));
        for file in users {
            let mut user = Declarations::default();
            user.visit_file(file);
            all.fixed.extend(
                user.fixed
                    .into_iter()
                    .filter(|it| !user.constants.contains_key(it)),
            );
        }
        let mut pending = Vec::from_iter(all.fixed.iter().cloned());
        while let Some(name) = pending.pop() {
            let values = all.constants.get(&name).into_iter().flatten();
            let words = Vec::from_iter(values.flat_map(names::words));
            pending.extend(words.into_iter().filter(|it| all.fixed.insert(it.clone())));
        }
        all
    }

    /// Whether the argument at `index`, of `count`, has the type of the next. `None` if no such
    /// function is declared here.
    pub fn takes_alike(
        &self,
        name: &Ident,
        is_method: bool,
        count: usize,
        index: usize,
    ) -> Option<bool> {
        let skipped = usize::from(is_method);
        let lists = self
            .functions
            .get(&name.to_string())?
            .iter()
            .map(|it| &it.parameters);
        let fits = |it: &&Vec<Option<String>>| {
            it.len() == count + skipped && (!is_method || it[0].is_none())
        };
        let pairs = lists.filter(fits).map(|it| &it[index + skipped..][..2]);
        let is_alike = |pair: &[Option<String>]| {
            pair[0] == pair[1] && !pair[0].iter().any(|it| it.contains("impl "))
        };
        pairs.map(is_alike).reduce(|all, one| all && one)
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.functions.contains_key(name)
    }

    pub fn diverges(&self, name: &str) -> bool {
        (self.functions.get(name)).is_some_and(|all| all.iter().all(|it| it.diverges))
    }

    /// Whether a type, a static, a discriminant or an attribute is made from this constant.
    pub fn is_fixed(&self, constant: &Ident) -> bool {
        self.fixed.contains(&constant.to_string())
    }

    /// The values of all constants that `path` may name.
    pub fn values(&self, path: &syn::Path) -> &[&'a Expr] {
        let mut names = path.segments.iter().rev().map(|it| it.ident.to_string());
        let name = names.next().filter(|name| !self.unknown.contains(name));
        let values = name.and_then(|name| self.constants.get(&name));
        let is_ours = |name: String| {
            ["Self", "self", "super", "crate"].contains(&&*name) || self.scopes.contains(&name)
        };
        values
            .filter(|_| names.next().is_none_or(is_ours))
            .map_or(&[], Vec::as_slice)
    }

    fn fix(&mut self, node: &impl ToTokens) {
        self.fixed.extend(names::words(node));
    }
}

/// Adding a test must not change the list of mutants.
fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    attributes
        .iter()
        .filter_map(Cfg::of)
        .any(|it| it.only_in_tests())
}

impl<'a> Visit<'a> for Declarations<'a> {
    fn visit_signature(&mut self, node: &'a Signature) {
        let parameter = |it: &FnArg| match it {
            FnArg::Typed(typed) => Some(names::text(&typed.ty)),
            FnArg::Receiver(_) => None,
        };
        self.functions.entry(node.ident.to_string()).or_default().push(Callee {
            parameters: node.inputs.iter().map(parameter).collect(),
            diverges: matches!(&node.output, ReturnType::Type(_, it) if matches!(**it, Type::Never(_))),
        });
        visit::visit_signature(self, node);
    }

    fn visit_item_fn(&mut self, node: &'a syn::ItemFn) {
        if !is_for_tests(&node.attrs) {
            visit::visit_item_fn(self, node);
        }
    }

    fn visit_generic_argument(&mut self, node: &'a syn::GenericArgument) {
        self.fix(node);
    }

    fn visit_item_const(&mut self, node: &'a syn::ItemConst) {
        self.constants
            .entry(node.ident.to_string())
            .or_default()
            .push(&node.expr);
    }

    fn visit_impl_item_const(&mut self, node: &'a syn::ImplItemConst) {
        self.constants
            .entry(node.ident.to_string())
            .or_default()
            .push(&node.expr);
    }

    fn visit_trait_item_const(&mut self, node: &'a syn::TraitItemConst) {
        self.unknown.insert(node.ident.to_string());
    }

    fn visit_const_param(&mut self, node: &'a syn::ConstParam) {
        self.unknown.insert(node.ident.to_string());
    }

    fn visit_item_use(&mut self, node: &'a syn::ItemUse) {
        let words = names::words(&node.tree);
        let is_inside = words
            .first()
            .is_some_and(|it| ["crate", "self", "super"].contains(&&**it));
        if !is_inside || words.iter().any(|it| it == "as") {
            self.unknown.extend(words);
        }
    }

    fn visit_stmt_macro(&mut self, node: &'a syn::StmtMacro) {
        let words = names::words(&node.mac.tokens);
        if words.iter().any(|it| it == "const" || it == "static") {
            self.unknown.extend(words);
        }
    }

    fn visit_impl_item_macro(&mut self, node: &'a syn::ImplItemMacro) {
        self.unknown.extend(names::words(&node.mac.tokens));
    }

    fn visit_item_mod(&mut self, node: &'a syn::ItemMod) {
        self.scopes.insert(node.ident.to_string());
        if !is_for_tests(&node.attrs) {
            visit::visit_item_mod(self, node);
        }
    }

    fn visit_item_impl(&mut self, node: &'a syn::ItemImpl) {
        self.scopes
            .extend(names::words(&node.self_ty).into_iter().take(1));
        visit::visit_item_impl(self, node);
    }

    fn visit_item_macro(&mut self, node: &'a syn::ItemMacro) {
        self.unknown.extend(names::words(&node.mac.tokens));
        if node.ident.is_none() && contents_of::<syn::Item>(&node.mac).is_empty() {
            self.fix(&node.mac.tokens);
        }
    }

    fn visit_item_static(&mut self, node: &'a syn::ItemStatic) {
        self.unknown.insert(node.ident.to_string());
        self.fix(&node.ty);
        self.fix(&node.expr);
    }

    fn visit_variant(&mut self, node: &'a syn::Variant) {
        node.discriminant.iter().for_each(|it| self.fix(&it.1));
        visit::visit_variant(self, node);
    }

    fn visit_meta_list(&mut self, node: &'a syn::MetaList) {
        // In strings too, which may be formats.
        let text = node.tokens.to_string();
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        if !["cfg", "cfg_attr", "doc", "deprecated"]
            .iter()
            .any(|it| node.path.is_ident(it))
        {
            self.fixed.extend(words.map(String::from));
        }
    }

    fn visit_type(&mut self, node: &'a Type) {
        self.fix(node);
    }
}
