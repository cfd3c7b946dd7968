//! The comments `// ginproof: skip REASON`, and the code that each is about.

use std::ops::{Range, RangeInclusive};

use proc_macro2::TokenTree;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};

use super::{contents_of, tokens};
use crate::model::{Position, SkipComment, Span};

pub(crate) fn skip_comments(text: &str) -> Vec<SkipComment> {
    if !text.contains("ginproof:") {
        return Vec::new();
    }
    let code = tokens::code(text);
    // Text that can't be split into tokens has strings that we can't tell from comments.
    if code.is_empty() && text.parse::<proc_macro2::TokenStream>().is_err() {
        return Vec::new();
    }
    let mut nodes = Nodes::default();
    if let Ok(file) = syn::parse_file(text) {
        nodes.visit_file(&file);
    }
    let mut found = Vec::new();
    for next in 0..=code.len() {
        let (before, after) = (code[..next].last(), code.get(next));
        let gap = before.map_or(0, |it| it.0.end)..after.map_or(text.len(), |it| it.0.start);
        for (offset, comment) in line_comments(text, gap) {
            let Some(reason) = SkipComment::reason_in(comment) else {
                continue;
            };
            let line = text[..offset].matches('\n').count() + 1;
            let covers = match after {
                _ if before.is_some_and(|it| it.1.end.line == line) => Some(Span::of_line(line)),
                Some((bytes, span)) if !matches!(&text[bytes.clone()], "}" | ")" | "]") => {
                    let otherwise = Span::of_line(span.start.line);
                    Some(nodes.starting_at(span.start).unwrap_or(otherwise))
                }
                _ => None,
            };
            found.push(SkipComment {
                line,
                reason: reason.into(),
                covers,
            });
        }
    }
    found
}

/// Each `//` comment in a `gap` between tokens: its offset, and what follows the two slashes.
fn line_comments(text: &str, gap: Range<usize>) -> Vec<(usize, &str)> {
    let (mut at, mut depth, mut comments) = (gap.start, 0, Vec::new());
    while at < gap.end {
        match &text.as_bytes()[at..gap.end] {
            [b'/', b'/', ..] if depth == 0 => {
                let comment = text[at + 2..gap.end].split('\n').next().unwrap_or_default();
                comments.push((at, comment));
                at += 2 + comment.len();
            }
            [b'/', b'*', ..] => (depth, at) = (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    comments
}

/// The items, statements, arms and fields, outer ones first. Each has the places before which
/// a comment is about it. The head of an `if` or a `while` is one too, and is found at its `{`.
#[derive(Default)]
struct Nodes(Vec<(Span, RangeInclusive<Position>)>);

impl Nodes {
    fn add(&mut self, node: &impl ToTokens) {
        let trees = Vec::from_iter(node.to_token_stream());
        let is_attribute =
            |pair: &&[TokenTree]| matches!(&pair[0], TokenTree::Punct(it) if it.as_char() == '#');
        let attributes = trees.chunks(2).take_while(is_attribute).count();
        if let (Some(first), Some(rest), Some(last)) =
            (trees.first(), trees.get(2 * attributes), trees.last())
        {
            let [first, rest, last] = [first, rest, last].map(|it| tokens::span(it.span()));
            let (start, end) = (first.start, last.end);
            self.0.push((Span { start, end }, start..=rest.start));
        }
    }

    fn add_head(&mut self, condition: &syn::Expr, block: &syn::Block) {
        let brace = tokens::span(block.brace_token.span.open()).start;
        self.0.push((tokens::span(condition.span()), brace..=brace));
    }

    /// A comment may also stand among the attributes and doc comments of its node.
    fn starting_at(&self, token: Position) -> Option<Span> {
        let mut nodes = self.0.iter();
        let node = nodes.find(|(_, places)| places.contains(&token));
        node.map(|it| it.0)
    }
}

macro_rules! nodes {
    ($($method:ident: $node:ident),*) => {$(
        fn $method(&mut self, node: &syn::$node) {
            self.add(node);
            visit::$method(self, node);
        }
    )*};
}

impl Visit<'_> for Nodes {
    nodes! {
        visit_item: Item, visit_impl_item: ImplItem, visit_trait_item: TraitItem, visit_stmt: Stmt,
        visit_arm: Arm, visit_field_value: FieldValue, visit_field: Field, visit_variant: Variant
    }

    fn visit_expr_if(&mut self, node: &syn::ExprIf) {
        self.add_head(&node.cond, &node.then_branch);
        visit::visit_expr_if(self, node);
    }

    fn visit_expr_while(&mut self, node: &syn::ExprWhile) {
        self.add_head(&node.cond, &node.body);
        visit::visit_expr_while(self, node);
    }

    fn visit_macro(&mut self, node: &syn::Macro) {
        for (statement, _) in contents_of::<syn::Stmt>(node) {
            self.visit_stmt(&statement);
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// `@` stands for the comment.
    #[rstest]
    #[case::its_own_line("fn f() { @\n    1\n}", &[1])]
    #[case::an_item("@\n/// Doc.\n#[inline]\nfn f() {\n}\nfn g() {}", &[2, 3, 4, 5])]
    #[case::among_attributes("#[inline]\n@\n\nfn f() {\n}\nfn g() {}", &[1, 2, 3, 4, 5])]
    #[case::a_method("impl A {\n@\nfn f() {\n}\nfn g() {}\n}", &[3, 4])]
    #[case::a_statement("fn f() {\n@\nif a {\nb();\n}\nc()\n}", &[3, 4, 5])]
    #[case::a_condition("fn f() {\nif a\n&& b\n@\n{\nc();\n}\n}", &[2, 3])]
    #[case::that_of_a_loop("fn f() {\nwhile a\n@\n{\nc();\n}\n}", &[2])]
    #[case::an_arm("fn f() { match a {\n@\n1 => {\n}\n_ => (),\n} }", &[3, 4])]
    #[case::a_field("fn f() { A {\n@\na: 1\n+ 2,\nb: 3,\n} }", &[3, 4])]
    #[case::in_a_macro("all! {\n@\nfn f() {\n}\nfn g() {}\n}", &[3, 4])]
    #[case::in_a_chain("fn f() { a\n@\n.b(1 + 2)\n.c() }", &[3])]
    #[case::at_the_end_of_a_block("fn f() {\n@\n}\nfn g() {}", &[])]
    #[case::at_the_end_of_the_file("fn f() {}\n@", &[])]
    fn a_comment_covers_its_line_or_what_follows(#[case] source: &str, #[case] lines: &[usize]) {
        let source = source.replace('@', "// ginproof: skip é, why");
        let [comment] = skip_comments(&source).try_into().unwrap();
        assert_eq!(Vec::from_iter(comment.lines()), lines);
        assert_eq!(comment.reason, "é, why");
    }

    #[rstest]
    #[case("const A: &str = \"\n// ginproof: skip a\n\";", None)]
    #[case("const A: &str = r#\"\" // ginproof: skip a\"#;", None)]
    #[case("const A: &str = \" // ginproof: skip a", None)]
    #[case("/// ginproof: skip a\nfn f() {}", None)]
    #[case("//! // ginproof: skip a\nfn f() {}", None)]
    #[case("/* /* */\n// ginproof: skip a\n*/ fn f() {}", None)]
    #[case("// write // ginproof: skip a\nfn f() {}", None)]
    #[case("// ginproof: skipped a\nfn f() {}", None)]
    #[case("// ginproof: skip-file a\nfn f() {}", None)]
    #[case("/* é */ //ginproof:skip: a\nfn f() {}", Some("a"))]
    #[case("fn f() {} // ginproof: skip -- ", Some(""))]
    fn only_a_real_comment_counts(#[case] source: &str, #[case] reason: Option<&str>) {
        let comments = skip_comments(source);
        assert_eq!(comments.first().map(|it| &*it.reason), reason);
    }
}
