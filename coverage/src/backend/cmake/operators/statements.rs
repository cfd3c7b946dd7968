//! Mutants of whole statements: deleted calls and jumps, ignored errors, and fixed conditions.

use std::ops::Range;

use super::flow::{self, Next};
use super::functions::Returns;
use super::{Edit, Finder, Form, Phrase, names};
use crate::backend::cmake::syntax::{Node, closer, text_at};
use crate::model::{Genre, Operator};

impl<'a> Finder<'a> {
    pub(super) fn statement(&mut self, node: Node<'a>) {
        let first = &node.pieces()[0];
        if node.role() == "condition" {
            self.condition(node);
        } else if node.kind() == "case_statement" || node.kind() == "for_range_loop" {
            self.found.decisions.push(first.from.clone());
        }
        let is_statement = node.is_statement() && node.kind() != "init_statement";
        if !is_statement && node.kind() != "declaration" || flow::is_empty(node) {
            return;
        }
        self.found.statements.insert(first.from.start);
        if let Some(call) = self.macro_statement(node) {
            return self.delete(node, call, Operator::Statements, Genre::Statement);
        }
        let Some(tokens) = self.written(node) else {
            return;
        };
        match (node.kind(), node.children().next()) {
            ("return_statement", Some(value)) => self.return_value(node, value, tokens),
            (
                "return_statement" | "break_statement" | "continue_statement" | "goto_statement"
                | "throw_statement",
                _,
            ) if !flow::is_needless(node) => {
                self.delete(node, tokens, Operator::Jumps, Genre::Jump)
            }
            ("expression_statement", Some(it)) if has_effect(it) => {
                self.delete(node, tokens, Operator::Statements, Genre::Statement)
            }
            _ => {}
        }
    }

    /// The tokens of a macro's call, if `node` is the first of the statements that it expands to.
    fn macro_statement(&mut self, node: Node) -> Option<Range<usize>> {
        let first = Some(&node.pieces()[0]).filter(|it| it.is_in_macro)?;
        let is_in_block = matches!(node.parent_kind(), "compound_statement" | "case_statement");
        let is_same_call =
            |it: &Node| is_in_block && it.pieces().first().is_some_and(|it| it.from == first.from);
        let run = Vec::from_iter(
            [node]
                .into_iter()
                .chain(node.later().take_while(is_same_call)),
        );
        let tokens = self.tokens_of(node.range().start..run.last()?.range().end)?;
        if !run.iter().all(|it| it.is_statement()) {
            self.found.declaring.insert(tokens.start);
            return None;
        }
        let is_only_the_call = match tokens.end - first.from.end {
            0 => true,
            more => more == 1 && text_at(&self.source.tokens, first.from.end) == ";",
        };
        let acts = |it: Node| {
            does_something(it)
                || it.kind().ends_with("_statement")
                    && matches!(
                        &*it.pieces()[0].text,
                        "return" | "goto" | "break" | "continue" | "throw"
                    )
        };
        let acts = run
            .iter()
            .flat_map(|it| it.descendants())
            .filter(|it| !it.pieces().is_empty())
            .any(acts);
        (is_only_the_call && acts).then_some(tokens)
    }

    fn delete(&mut self, node: Node, tokens: Range<usize>, operator: Operator, genre: Genre) {
        let next = flow::next(node);
        let is_needed = match next {
            // It gives its value to a block in an expression.
            Next::EndOf(it) if it.kind() == "parenthesized_expression" => true,
            // Without it, a function that returns a value would run past its end.
            Next::EndOf(it) => {
                !flow::is_loop(it) && self.context.returns != Returns::Nothing && !is_main(it)
            }
            Next::Statement(_) => false,
        };
        if is_needed || Some(node) == self.context.body {
            return;
        }
        let ends_in_semicolon = text_at(&self.source.tokens, tokens.end - 1) == ";";
        let named = tokens.start..tokens.end - usize::from(ends_in_semicolon && tokens.len() > 1);
        let edit = Edit {
            change: Phrase::round("delete ", &named, ""),
            ..Edit::swap(tokens.clone(), "{}", operator, genre)
        };
        self.add(node, edit, Some(Form::Statement));
        if let Some(call) = self.checked_call(&named) {
            let edit = Edit {
                replacement: Phrase::round(
                    "(void)(",
                    &call,
                    if ends_in_semicolon { ");" } else { "); {}" },
                ),
                change: Phrase::round("ignore the error of ", &call, ""),
                tokens,
                operator: Operator::Errors,
                genre: Genre::IgnoredError,
            };
            self.add(node, edit, Some(Form::Statement));
        }
    }

    /// The first argument, if these tokens are a call of a macro such as `NCCLCHECK`.
    fn checked_call(&self, call: &Range<usize>) -> Option<Range<usize>> {
        let (tokens, open) = (&self.source.tokens, call.start + 1);
        if !self.around.names.checks_errors(text_at(tokens, call.start))
            || closer(tokens, open)? + 1 != call.end
        {
            return None;
        }
        let mut depth = 0;
        let end = (open + 1..call.end).find(|&at| {
            let text = text_at(tokens, at);
            depth += i32::from(text == "(") - i32::from(text == ")");
            depth < 0 || depth == 0 && text == ","
        });
        Some(open + 1..end?).filter(|it| !it.is_empty())
    }

    fn condition(&mut self, clause: Node) {
        let pieces = clause.pieces();
        if pieces.iter().all(|it| it.is_quiet) {
            return;
        }
        self.found
            .decisions
            .push(pieces[0].from.start..pieces[pieces.len() - 1].from.end);
        let parent = clause.parent().expect("it has a role");
        let values: &[bool] = match parent.kind() {
            "switch_statement" => &[],
            _ if flow::is_loop(parent) || guards_a_free(parent) => &[false],
            _ => &[true, false],
        };
        let condition = flow::condition(parent);
        let Some((condition, tokens)) = condition.and_then(|it| Some((it, self.written(it)?)))
        else {
            return;
        };
        for &value in values {
            // C89 has no `true`. The parentheses tell this from a condition that starts with it.
            let text = match parent.is_statement() {
                true => u8::from(value).to_string(),
                false => format!("({})", u8::from(value)),
            };
            let edit = Edit {
                change: Phrase::round("replace condition ", &tokens, format!(" with {value}")),
                ..Edit::swap(
                    tokens.clone(),
                    &text,
                    Operator::Conditions,
                    Genre::Condition,
                )
            };
            self.add(condition, edit, Some(Form::Condition));
        }
    }

    /// Whether a statement does nothing but log, assert or hint.
    pub(super) fn is_quiet(&self, statement: Node) -> bool {
        let all_quiet = |roles: &[&str]| {
            let parts = roles.iter().filter_map(|it| statement.child(it));
            let mut parts = parts.flat_map(flow::contents).peekable();
            parts.peek().is_some() && parts.all(|it| self.is_quiet(it))
        };
        let code = statement.pieces().iter().filter(|it| &*it.text != ";");
        let mut code = code.peekable();
        if code.peek().is_some() && code.all(|it| it.is_quiet) {
            return true;
        }
        match (statement.kind(), statement.children().next()) {
            ("expression_statement", Some(expression)) => self.is_quiet_expression(expression),
            // A condition that assigns does more than choose a message.
            ("if_statement", _) => {
                all_quiet(&["consequence", "alternative"])
                    && !statement.child("condition").is_some_and(|it| it.has("="))
            }
            ("do_statement", _) => {
                all_quiet(&["body"])
                    && flow::condition(statement).is_some_and(|it| it.pieces().len() == 1)
            }
            _ => false,
        }
    }

    fn is_quiet_expression(&self, expression: Node) -> bool {
        let expression = expression.without_parentheses();
        match expression.kind() {
            "call_expression" => self.around.names.is_quiet_call(expression),
            "cast_expression" => expression
                .child("value")
                .is_some_and(|it| self.is_quiet_expression(it)),
            "binary_expression" | "conditional_expression" => {
                let mut stream = expression
                    .pieces()
                    .iter()
                    .take_while(|it| &*it.text != "<<");
                expression.has("<<")
                    && stream
                        .any(|it| it.is_quiet || matches!(&*it.text, "cerr" | "clog" | "wcerr"))
            }
            _ => false,
        }
    }
}

fn does_something(node: Node) -> bool {
    matches!(
        node.kind(),
        "call_expression"
            | "assignment_expression"
            | "update_expression"
            | "delete_expression"
            | "new_expression"
            | "co_await_expression"
    )
}

/// A declaration that was taken for a comparison or a product has none.
fn has_effect(expression: Node) -> bool {
    match (expression.kind(), expression.operator()) {
        ("binary_expression", "<<" | ">>") => true,
        ("binary_expression", operator) if operator != "&&" && operator != "||" => false,
        _ => expression.descendants().any(does_something),
    }
}

/// Only `main` may end without a `return`.
fn is_main(function: Node) -> bool {
    let name = function
        .child("declarator")
        .and_then(|it| it.child("declarator"));
    name.is_some_and(|it| it.text() == "main")
}

/// Whether this is `if (p) free(p);`, which does the same without its condition.
fn guards_a_free(statement: Node) -> bool {
    let freed = || {
        let [only] = flow::contents(statement.child("consequence")?)[..] else {
            return None;
        };
        let action = only
            .children()
            .next()
            .filter(|_| statement.child("alternative").is_none())?;
        match action.kind() {
            "delete_expression" => action.children().next_back(),
            _ if names::frees(names::callee(action).last()?) => {
                action.child("arguments")?.children().next()
            }
            _ => None,
        }
    };
    freed()
        .zip(flow::condition(statement))
        .is_some_and(|(pointer, condition)| {
            let (pointer, condition) = (pointer.text(), condition.text());
            matches!(
                condition.strip_prefix(&pointer),
                Some("" | "!=NULL" | "!=nullptr" | "!=0")
            )
        })
}
