//! Where control goes, as far as the syntax shows.

use crate::backend::cmake::syntax::Node;

pub(super) enum Next<'a> {
    Statement(Node<'a>),
    /// The end of this loop's body, or of this function.
    EndOf(Node<'a>),
}

/// Whether this is a statement that no declaration could be mistaken for.
pub(super) fn is_control(node: Node) -> bool {
    node.is_statement()
        && !matches!(
            node.kind(),
            "expression_statement" | "labeled_statement" | "attributed_statement"
        )
}

pub(super) fn is_loop(node: Node) -> bool {
    matches!(
        node.kind(),
        "for_statement" | "for_range_loop" | "while_statement" | "do_statement"
    )
}

pub(super) fn is_empty(statement: Node) -> bool {
    statement
        .pieces()
        .iter()
        .all(|it| matches!(&*it.text, ";" | "{" | "}"))
}

/// The statements of a block or a case, or else the statement itself.
pub(super) fn contents(statement: Node) -> Vec<Node> {
    match statement.kind() {
        "compound_statement" | "case_statement" | "else_clause" => {
            let children = statement.children().filter(|it| it.role() != "value");
            children.flat_map(contents).collect()
        }
        _ if is_empty(statement) => Vec::new(),
        _ => vec![statement],
    }
}

/// What runs after `statement`, if that doesn't jump.
pub(super) fn next(statement: Node) -> Next {
    let mut last = statement;
    for node in statement.upwards() {
        last = node;
        match node.parent_kind() {
            "compound_statement" | "case_statement" => {
                if let Some(next) = node.later().find_map(|it| contents(it).into_iter().next()) {
                    return Next::Statement(next);
                }
            }
            "if_statement" | "else_clause" | "labeled_statement" | "try_statement"
            | "catch_clause" | "switch_statement" => {}
            _ => break,
        }
    }
    Next::EndOf(last.parent().unwrap_or(last))
}

/// Whether control would get to the same place without this jump.
pub(super) fn is_needless(jump: Node) -> bool {
    let target = || {
        jump.upwards()
            .find(|it| is_loop(*it) || it.kind() == "switch_statement")
    };
    match (jump.kind(), next(jump)) {
        ("break_statement", next) => target().is_some_and(|switch| match next {
            _ if is_loop(switch) => false,
            Next::Statement(it) => {
                it.kind() == jump.kind() || !switch.range().contains(&it.range().start)
            }
            Next::EndOf(_) => true,
        }),
        ("goto_statement", Next::Statement(it)) => {
            it.kind() == "labeled_statement"
                && it.child("label").map(Node::text) == jump.child("label").map(Node::text)
        }
        (_, Next::Statement(it)) => it.text() == jump.text(),
        ("continue_statement", Next::EndOf(it)) => is_loop(it),
        ("return_statement", Next::EndOf(it)) => {
            !is_loop(it) && it.kind() != "parenthesized_expression"
        }
        _ => false,
    }
}

/// The expression that an `if`, a loop, a `switch` or a `?:` tests.
pub(super) fn condition(node: Node) -> Option<Node> {
    let condition = node.child("condition")?;
    let inside = match condition.kind() {
        "condition_clause" => condition.child("value")?,
        "parenthesized_expression" if node.is_statement() && node.kind() != "for_statement" => {
            condition.children().next()?
        }
        _ => condition,
    };
    Some(inside).filter(|it| it.kind() != "declaration")
}
