//! Where a mutant's switch goes.
//!
//! A switch holds a changed copy of a whole expression or statement, so that the copy is parsed just
//! as a real edit would be. It never stands among a macro's arguments, which the macro may turn into
//! a string, paste or repeat: the copy then holds the whole call.

use std::ops::Range;

use super::{Edit, Finder};
use crate::backend::cmake::syntax::{Node, Source};
use crate::model::Operator;

/// Each mutant of a site copies it, so the text grows with the square of this.
const MOST_TOKENS: usize = 2000;

/// In the order in which they nest round the same tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Form {
    Statement,
    Condition,
    Value,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Site {
    pub tokens: Range<usize>,
    pub form: Form,
    /// The mutated copy, on one line.
    pub copy: Vec<u8>,
    /// A plain copy, if an overloaded operator could give the two different types.
    pub original: Option<Vec<u8>>,
}

/// Whether each `#if` among these tokens also ends among them.
pub(super) fn has_whole_groups(source: &Source, tokens: &Range<usize>) -> bool {
    let mut directives = source.directives_in(tokens).iter();
    let depth = directives.try_fold(0_usize, |depth, it| match it.name() {
        "endif" => depth.checked_sub(1),
        name if name.starts_with("el") => Some(depth).filter(|&it| it > 0),
        name => Some(depth + usize::from(name.starts_with("if"))),
    });
    depth == Some(0)
}

impl Finder<'_> {
    /// The tokens of the file that expand to exactly these pieces.
    pub(super) fn tokens_of(&self, pieces: Range<usize>) -> Option<Range<usize>> {
        let all = &self.tree.pieces;
        let own = &all[pieces.clone()];
        let (start, end) = (own.first()?.from.start, own.last()?.from.end);
        let is_alone = all[..pieces.start]
            .last()
            .is_none_or(|it| it.from.end <= start)
            && all.get(pieces.end).is_none_or(|it| it.from.start >= end);
        is_alone.then_some(start..end)
    }

    /// As [`Self::tokens_of`], but also for a node that is written out in one argument of a macro.
    pub(super) fn written(&self, node: Node) -> Option<Range<usize>> {
        self.tokens_of(node.range()).or_else(|| {
            let (first, last) = (node.pieces().first()?.token?, node.pieces().last()?.token?);
            let mut tokens = self.source.tokens.get(first..=last)?.iter();
            let depth = tokens.try_fold(0_usize, |depth, it| match &*it.text {
                "(" => Some(depth + 1),
                ")" => depth.checked_sub(1),
                "," if depth == 0 => None,
                _ => Some(depth),
            });
            (first <= last && depth == Some(0)).then_some(first..last + 1)
        })
    }

    pub(super) fn site(&self, node: Node, edit: &Edit, form: Option<Form>) -> Option<Site> {
        let is_outside_macros = |tokens: &Range<usize>| {
            node.pieces()[0].from.start == tokens.start
                && node
                    .pieces()
                    .last()
                    .is_some_and(|it| it.from.end <= tokens.end)
        };
        let (tokens, form, root) = match form.filter(|_| is_outside_macros(&edit.tokens)) {
            Some(form) => (edit.tokens.clone(), form, node),
            None => (node
                .upwards()
                .take_while(|it| it.kind() != "function_definition"))
            .find_map(|it| Some((self.tokens_of(it.range())?, form_of(it)?, it)))?,
        };
        let is_whole = tokens == edit.tokens && edit.replacement.code.is_none();
        let mut directives = self.source.directives_in(&tokens).iter();
        let is_conditional = |name: &str| name.starts_with("if") || name.starts_with('e');
        let can_copy =
            tokens.len() <= MOST_TOKENS && directives.all(|it| is_conditional(it.name()));
        if !(has_whole_groups(self.source, &tokens) && (is_whole || can_copy)) {
            return None;
        }
        let line = |range: Range<usize>| self.source.one_line(range.filter(|&it| self.live[it]));
        let parts = [
            line(tokens.start..edit.tokens.start)?,
            edit.replacement.spelt(line)?,
            line(edit.tokens.end..tokens.end)?,
        ];
        // Lambdas and statements can't stand where only a type is wanted.
        let may_change_type = self.tree.is_cpp
            && form == Form::Value
            && matches!(edit.operator, Operator::Arithmetic | Operator::Bitwise)
            && !root.has("{");
        Some(Site {
            copy: parts.join(&b' ').trim_ascii().into(),
            original: may_change_type.then(|| line(tokens.clone())).flatten(),
            tokens,
            form,
        })
    }
}

/// The switch that can stand round `node` without changing how its neighbours are parsed.
fn form_of(node: Node) -> Option<Form> {
    let is_operand = match node.parent_kind() {
        "binary_expression"
        | "unary_expression"
        | "cast_expression"
        | "pointer_expression"
        | "update_expression"
        | "field_expression"
        | "co_await_expression"
        | "delete_expression"
        | "expression_statement" => true,
        "subscript_expression" => node.role() == "argument",
        "call_expression" => node.role() == "function",
        "assignment_expression" => node.role() == "left",
        _ => false,
    };
    match node.kind() {
        "case_statement" | "labeled_statement" | "init_statement" | "lambda_expression" => None,
        _ if node.is_statement() => Some(Form::Statement),
        kind => (kind.ends_with("_expression") && !is_operand).then_some(Form::Value),
    }
}
