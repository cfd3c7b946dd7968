//! Mutants that return another value.

use std::ops::Range;

use super::functions::Returns;
use super::{Edit, Finder, Form, Phrase};
use crate::backend::cmake::syntax::{Kind, Node};
use crate::model::{Genre, Operator};
use crate::words::name_words;

/// A value with one of these in its name may well be the type's default.
const DEFAULTS: [&str; 7] = [
    "ok", "success", "none", "null", "nullopt", "nullptr", "empty",
];

impl Finder<'_> {
    /// `tokens` are those of the whole statement.
    pub(super) fn return_value(&mut self, statement: Node, value: Node, tokens: Range<usize>) {
        let Some(code) = self.written(value).filter(|it| it.start > tokens.start) else {
            return;
        };
        let is_literal = |it: &Node| {
            it.pieces()
                .iter()
                .all(|it| it.kind != Kind::Word && it.kind != Kind::String)
        };
        let is_boolean = matches!(value.without_parentheses().kind(), "true" | "false");
        // A number that is written out has a mutant as a constant.
        if is_boolean || is_literal(&value) && value.pieces().iter().all(|it| !it.is_in_macro) {
            return;
        }
        let plain = |text: &str| vec![(Phrase::of(format!("return {text};")), text.to_owned())];
        let cast = |name: &Option<_>| name.as_ref().map_or(String::new(), |it| format!("({it})"));
        let is_fixed = is_literal(&value) || self.is_named_elsewhere(value);
        let other = |cast: String| {
            let widened = if cast.is_empty() { "" } else { "(long)" };
            vec![(
                Phrase::round(format!("return {cast}!{widened}("), &code, ");"),
                "another".to_owned(),
            )]
        };
        let values = match &self.context.returns {
            Returns::Bool if is_literal(&value) => other(String::new()),
            Returns::Bool => [("1", "true"), ("0", "false")]
                .map(|it| (Phrase::of(format!("return {};", it.0)), it.1.to_owned()))
                .into(),
            Returns::Pointer if is_literal(&value) || may_be_default(value) => return,
            Returns::Pointer => plain("0"),
            // A constant may be 0 itself.
            Returns::Scalar(name) if is_fixed => other(cast(name)),
            Returns::Scalar(name) => plain(&format!("{}0", cast(name))),
            Returns::Object(name)
                if may_be_default(value)
                    || value.text().trim_end_matches(['(', ')', '{', '}']) == &**name =>
            {
                return;
            }
            Returns::Object(_) if self.tree.is_cpp => plain("{}"),
            Returns::Object(name) if !is_fixed => plain(&format!("({name}){{0}}")),
            Returns::Object(_) | Returns::Nothing | Returns::Unknown => return,
        };
        for (replacement, name) in values {
            let edit = Edit {
                tokens: tokens.clone(),
                replacement,
                change: Phrase::round("replace return value ", &code, format!(" with {name}")),
                operator: Operator::Returns,
                genre: Genre::ReturnValue,
            };
            self.add(statement, edit, Some(Form::Statement));
        }
    }

    /// Whether `value` is a name that the function doesn't declare.
    fn is_named_elsewhere(&self, value: Node) -> bool {
        let value = value.without_parentheses();
        let function = self.context.body.and_then(Node::parent).into_iter();
        let mut declared = function
            .flat_map(Node::descendants)
            .filter(|it| it.role() == "declarator");
        match (value.kind(), value.pieces()) {
            ("identifier", [name]) => {
                !declared.any(|it| matches!(it.pieces(), [only] if only.text == name.text))
            }
            (kind, _) => kind == "qualified_identifier",
        }
    }
}

/// Such as `nullptr`, `""`, `Status::OK()` or `{}`.
fn may_be_default(value: Node) -> bool {
    let mut words = value.pieces().iter().filter(|it| it.kind != Kind::Mark);
    let is_short = !value.has(".") && !value.has("->") && !value.has(",") && !value.has("?");
    is_short
        && words.next_back().is_none_or(|last| {
            &*last.text == "\"\""
                || name_words(&last.text)
                    .last()
                    .is_some_and(|it| DEFAULTS.contains(&&**it))
        })
}
