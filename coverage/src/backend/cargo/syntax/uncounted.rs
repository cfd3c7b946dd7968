//! The functions whose bodies an attribute macro has left without line counts.

use std::collections::{BTreeMap, BTreeSet};

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Signature};

/// The compiler's own attributes, and its tools'.
const BUILT_IN: &str = "allow cfg cfg_attr clippy cold deny deprecated doc expect export_name forbid \
                        inline link_section must_use mutants no_mangle path rustfmt target_feature \
                        track_caller unsafe warn";

/// The first line of each, given LLVM's `counts`. One that LLVM knows did not run is left out.
pub(super) fn bodies(text: &str, counts: &BTreeMap<usize, u64>) -> BTreeSet<usize> {
    let mut search = Search {
        counts,
        is_in_macro: false,
        found: BTreeSet::new(),
    };
    if let Ok(file) = syn::parse_file(text) {
        search.visit_file(&file);
    }
    search.found
}

struct Search<'a> {
    counts: &'a BTreeMap<usize, u64>,
    is_in_macro: bool,
    found: BTreeSet<usize>,
}

impl Search<'_> {
    fn under(&mut self, attributes: &[Attribute], visit: impl FnOnce(&mut Self)) {
        let is_macro = |it: &Attribute| {
            let name = &it.path().segments[0].ident;
            BUILT_IN.split(' ').all(|known| name != known)
        };
        let outside = self.is_in_macro;
        self.is_in_macro |= attributes.iter().any(is_macro);
        visit(self);
        self.is_in_macro = outside;
    }

    fn function(&mut self, attributes: &[Attribute], signature: &Signature, body: &Block) {
        self.under(attributes, |this| {
            if this.is_in_macro
                && let (Some(first), Some(last)) = (body.stmts.first(), body.stmts.last())
            {
                let statements = first.span().start().line..=last.span().end().line;
                let line = signature.fn_token.span.start().line;
                let is_bare = this.counts.range(statements).next().is_none();
                let may_have_run = this.counts.get(&line) != Some(&0);
                this.found.extend((is_bare && may_have_run).then_some(line));
            }
            this.visit_block(body);
        });
    }
}

impl Visit<'_> for Search<'_> {
    fn visit_item_fn(&mut self, node: &syn::ItemFn) {
        self.function(&node.attrs, &node.sig, &node.block);
    }

    fn visit_impl_item_fn(&mut self, node: &syn::ImplItemFn) {
        self.function(&node.attrs, &node.sig, &node.block);
    }

    fn visit_trait_item_fn(&mut self, node: &syn::TraitItemFn) {
        if let Some(body) = &node.default {
            self.function(&node.attrs, &node.sig, body);
        }
    }

    fn visit_item_impl(&mut self, node: &syn::ItemImpl) {
        self.under(&node.attrs, |this| visit::visit_item_impl(this, node));
    }

    fn visit_item_trait(&mut self, node: &syn::ItemTrait) {
        self.under(&node.attrs, |this| visit::visit_item_trait(this, node));
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case::no_count("#[traced] fn f() {\n1\n}", &[], true)]
    #[case::only_the_signature("#[a::b] impl A { fn f() {\n1\n} }", &[(1, 3)], true)]
    #[case::in_a_trait("#[a::b] trait A { fn f() {\n1\n} }", &[], true)]
    #[case::known_not_to_run("#[traced] fn f() {\n1\n}", &[(1, 0)], false)]
    #[case::counted("#[traced] fn f() {\n1\n}", &[(2, 0)], false)]
    #[case::never_linked("#[inline] #[rustfmt::skip] fn f() {\n1\n}", &[], false)]
    #[case::after_a_macro("#[traced] fn e() {} fn f() {\n1\n}", &[], false)]
    fn only_a_macro_explains_a_body_without_counts(
        #[case] source: &str,
        #[case] counts: &[(usize, u64)],
        #[case] is_uncounted: bool,
    ) {
        let found = super::bodies(source, &counts.iter().copied().collect());
        assert_eq!(found.contains(&1), is_uncounted);
    }
}
