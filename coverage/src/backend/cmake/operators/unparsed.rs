//! Code that the parser did not understand, and whose mutants are therefore not known.
//!
//! An error in a declaration hides no mutant, so only bodies count.

use super::Finder;
use crate::backend::cmake::syntax::{Node, closer, text_at};

/// What stands before the brace of a function's body.
const HEADS: [&str; 7] = [
    ")", "const", "noexcept", "override", "final", "mutable", "try",
];

impl Finder<'_> {
    pub(super) fn note_unparsed(&mut self, node: Node) {
        let (pieces, range) = (&self.tree.pieces, node.range());
        if range.is_empty() || self.context.is_off || self.context.is_device {
            return;
        }
        let is_lost_body = || {
            let before = text_at(pieces, range.start.wrapping_sub(1));
            let is_class = before == "final" && node.parent_kind() == "field_declaration_list";
            let is_value = node
                .parent()
                .is_some_and(|it| it.parent_kind() == "compound_literal_expression");
            HEADS.contains(&before)
                && node.parent_kind() != "compound_statement"
                && !is_class
                && !is_value
        };
        let end = match node.kind() {
            "ERROR" if self.context.is_mutated => range.end,
            "{" if !self.context.is_mutated && is_lost_body() => {
                match closer(pieces, range.start) {
                    // An empty body has nothing to hide.
                    Some(close) if close > range.start + 1 => close + 1,
                    _ => return,
                }
            }
            _ => return,
        };
        let own = &pieces[range.start..end];
        if own.iter().any(|it| it.token.is_some() && !it.is_quiet) {
            self.found
                .unparsed
                .push(own[0].from.start..own[own.len() - 1].from.end);
        }
    }
}
