//! Mutants that change an operator.

use super::{Edit, Finder, Phrase, flow};
use crate::backend::cmake::syntax::{Kind, Node};
use crate::model::Operator::{Arithmetic, Bitwise, Boundaries, Logical, Relational};
use crate::model::{Genre, Operator};

const BINARY: [(&str, &str, Operator); 34] = [
    ("==", "!=", Relational),
    ("!=", "==", Relational),
    ("<", ">=", Relational),
    (">", "<=", Relational),
    ("<=", ">", Relational),
    (">=", "<", Relational),
    ("<", "<=", Boundaries),
    (">", ">=", Boundaries),
    ("<=", "<", Boundaries),
    (">=", ">", Boundaries),
    ("&&", "||", Logical),
    ("||", "&&", Logical),
    ("and", "or", Logical),
    ("or", "and", Logical),
    ("+", "-", Arithmetic),
    ("-", "+", Arithmetic),
    ("*", "/", Arithmetic),
    ("/", "*", Arithmetic),
    ("%", "/", Arithmetic),
    ("+=", "-=", Arithmetic),
    ("-=", "+=", Arithmetic),
    ("*=", "/=", Arithmetic),
    ("/=", "*=", Arithmetic),
    ("%=", "/=", Arithmetic),
    ("&", "|", Bitwise),
    ("|", "&", Bitwise),
    ("^", "&", Bitwise),
    ("<<", ">>", Bitwise),
    (">>", "<<", Bitwise),
    ("&=", "|=", Bitwise),
    ("|=", "&=", Bitwise),
    ("^=", "&=", Bitwise),
    ("<<=", ">>=", Bitwise),
    (">>=", "<<=", Bitwise),
];
/// A deleted operator leaves one that gives the same type.
const UNARY: [(&str, &str, Operator); 6] = [
    ("!", "!!", Logical),
    ("not", "!!", Logical),
    ("-", "+", Arithmetic),
    ("~", "+", Bitwise),
    ("++", "--", Arithmetic),
    ("--", "++", Arithmetic),
];

impl Finder<'_> {
    pub(super) fn expression(&mut self, node: Node) {
        let (table, genre) = match node.kind() {
            "binary_expression" | "assignment_expression" => (&BINARY[..], Genre::BinaryOperator),
            "unary_expression" | "update_expression" => (&UNARY[..], Genre::UnaryOperator),
            _ => return,
        };
        let Some([piece]) = node.child("operator").map(Node::pieces) else {
            return;
        };
        if matches!(node.operator(), "&&" | "||" | "and" | "or") && !piece.is_quiet {
            let pieces = node.pieces();
            self.found
                .decisions
                .push(pieces[0].from.start..pieces[pieces.len() - 1].from.end);
        }
        let Some(token) = piece
            .token
            .filter(|_| !piece.is_quiet && !self.is_left_alone(node))
        else {
            return;
        };
        for &(_, new, operator) in table.iter().filter(|it| it.0 == &*piece.text) {
            if operator == Boundaries && chooses_an_operand(node) {
                continue;
            }
            let mut edit = Edit::swap(token..token + 1, new, operator, genre);
            if node.kind() == "unary_expression" {
                edit.change = Phrase::round("delete ", &edit.tokens, "");
            }
            self.add(node, edit, None);
        }
    }

    fn is_left_alone(&self, node: Node) -> bool {
        let chain = node
            .upwards()
            .take_while(|it| it.kind() == node.kind())
            .last()
            .unwrap_or(node);
        let has_string = || {
            let operands = std::iter::successors(Some(chain), |it| it.child("left"));
            operands
                .flat_map(Node::children)
                .any(|it| it.kind().contains("string"))
        };
        // A loop that steps the other way is a certain hang or crash.
        let is_step = node.role() == "update"
            || node
                .parent()
                .is_some_and(|it| it.kind() == "comma_expression" && it.role() == "update");
        let is_cast = || {
            node.child("left").is_some_and(|it| matches!(it.pieces(), [_, name, _] if it.kind() == "parenthesized_expression" && name.kind == Kind::Word))
        };
        match (node.kind(), node.operator()) {
            ("update_expression" | "assignment_expression", _) if is_step => true,
            ("unary_expression", "-") => node
                .child("argument")
                .is_some_and(|it| it.kind() == "number_literal"),
            // Streams, and strings that are joined.
            (_, "<<" | ">>") => {
                self.tree.is_cpp && (chain.parent_kind() == "expression_statement" || has_string())
            }
            (_, "+" | "+=") if self.tree.is_cpp && has_string() => true,
            // Without the types, `(T) & x` reads as an operation on two values.
            ("binary_expression", "&" | "*" | "-" | "+") => is_cast(),
            _ => false,
        }
    }
}

/// Whether a comparison only picks the larger or the smaller of its operands, so that it doesn't
/// matter what it makes of equal ones.
fn chooses_an_operand(comparison: Node) -> bool {
    let text = |node: Node, role| Some(node.child(role)?.without_parentheses().text());
    let pair = |node, roles: [&'static str; 2]| {
        let mut pair = roles.map(|it| text(node, it));
        pair.sort();
        pair
    };
    let operands = pair(comparison, ["left", "right"]);
    let owns =
        |it: &Node| flow::condition(*it).is_some_and(|it| it.without_parentheses() == comparison);
    let Some(owner) = comparison.upwards().take(4).find(owns) else {
        return false;
    };
    if owner.kind() == "conditional_expression" {
        return pair(owner, ["consequence", "alternative"]) == operands;
    }
    let actions = owner
        .child("consequence")
        .map(flow::contents)
        .unwrap_or_default();
    let value = |it: Node| {
        Some(it.children().next()?.without_parentheses().text())
            .filter(|_| it.kind() == "return_statement")
    };
    match actions[..] {
        _ if owner.child("alternative").is_some() => false,
        [action] if action.kind() == "return_statement" => {
            let mut values = [value(action), owner.later().last().and_then(value)];
            values.sort();
            values == operands
        }
        [action] => (action.children().next())
            .is_some_and(|it| it.operator() == "=" && pair(it, ["left", "right"]) == operands),
        _ => false,
    }
}
