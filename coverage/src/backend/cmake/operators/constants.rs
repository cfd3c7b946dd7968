//! Mutants that change a literal, to another of the same type.

use super::functions::Returns;
use super::{Edit, Finder, Form};
use crate::backend::cmake::syntax::Node;
use crate::model::{Genre, Operator};

impl Finder<'_> {
    pub(super) fn constant(&mut self, node: Node) {
        let [piece] = node.pieces() else {
            return;
        };
        let Some(token) = piece.token.filter(|_| !piece.is_quiet) else {
            return;
        };
        let (text, mut tokens, mut node) = (&*piece.text, token..token + 1, node);
        let (new, operator, genre) = match (node.kind(), text) {
            ("true" | "false", _)
                if node.children().next().is_none() && node.parent_kind() != node.kind() =>
            {
                let words = ["true", "false", "TRUE", "FALSE"];
                let other = words
                    .iter()
                    .position(|it| *it == text)
                    .map(|it| words[it ^ 1].to_owned());
                (other, Operator::Booleans, Genre::Boolean)
            }
            ("char_literal", _) => (next_char(text), Operator::Constants, Genre::Constant),
            ("number_literal", _) if !self.context.is_size && !self.is_null(node) => {
                match Integer::parse(text) {
                    Some(integer) => {
                        let negation = node
                            .parent()
                            .filter(|it| it.kind() == "unary_expression" && it.operator() == "-");
                        let negation = negation.filter(|it| {
                            token > 0
                                && it.pieces()[0].token == Some(token - 1)
                                && integer.value > 0
                        });
                        let new = match negation {
                            Some(negation) => {
                                (tokens, node) = (token - 1..token + 1, negation);
                                let sign = if integer.value > 1 { "-" } else { "" };
                                format!("{sign}{}", integer.with(integer.value - 1))
                            }
                            None => integer.next(),
                        };
                        (Some(new), Operator::Integers, Genre::Integer)
                    }
                    None => (next_float(text), Operator::Constants, Genre::Constant),
                }
            }
            _ => return,
        };
        if let Some(new) = new {
            self.add(
                node,
                Edit::swap(tokens, &new, operator, genre),
                Some(Form::Value),
            );
        }
    }

    /// Whether the syntax shows that this `0` is a pointer.
    fn is_null(&self, literal: Node) -> bool {
        let Some(parent) = literal
            .parent()
            .filter(|_| &*literal.pieces()[0].text == "0")
        else {
            return false;
        };
        match parent.kind() {
            "return_statement" => self.context.returns == Returns::Pointer,
            "cast_expression" => parent.child("type").is_some_and(|it| it.has("*")),
            _ => parent
                .child("declarator")
                .is_some_and(|it| it.kind() == "pointer_declarator"),
        }
    }
}

struct Integer<'a> {
    prefix: &'a str,
    radix: u32,
    value: u64,
    suffix: &'a str,
}

impl<'a> Integer<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let number = text.trim_end_matches(['u', 'U', 'l', 'L', 'z', 'Z']);
        let (length, radix) = match number.as_bytes() {
            [b'0', b'x' | b'X', ..] => (2, 16),
            [b'0', b'b' | b'B', ..] => (2, 2),
            [b'0', _, ..] => (1, 8),
            _ => (0, 10),
        };
        Some(Self {
            prefix: &text[..length],
            radix,
            value: u64::from_str_radix(&number[length..].replace('\'', ""), radix).ok()?,
            suffix: &text[number.len()..],
        })
    }

    /// One more, or one less at the limit of a type.
    fn next(&self) -> String {
        let is_limit = [7, 8, 15, 16, 31, 32, 63, 64]
            .iter()
            .any(|bits| self.value == u64::MAX >> (64 - bits));
        self.with(if is_limit {
            self.value - 1
        } else {
            self.value + 1
        })
    }

    fn with(&self, value: u64) -> String {
        let digits = match self.radix {
            16 => format!("{value:x}"),
            8 => format!("{value:o}"),
            2 => format!("{value:b}"),
            _ => value.to_string(),
        };
        [self.prefix, &digits, self.suffix].concat()
    }
}

fn next_float(text: &str) -> Option<String> {
    let number = text.trim_end_matches(['f', 'F', 'l', 'L']);
    let value: f64 = number.replace('\'', "").parse().ok()?;
    // Adding 1 is lost on a large number.
    let new = if value < 1e6 {
        value + 1.0
    } else {
        value / 2.0
    };
    Some(format!("{new:?}{}", &text[number.len()..]))
        .filter(|_| new.is_finite() && number.contains(['.', 'e', 'E']))
}

fn next_char(text: &str) -> Option<String> {
    let (prefix, rest) = text.split_once('\'')?;
    let code = match rest.strip_suffix('\'')?.as_bytes() {
        [code] | [b'\\', code @ (b'\\' | b'\'' | b'"' | b'?')] => *code,
        [b'\\', name] => {
            [0, 7, 8, 9, 10, 11, 12, 13][b"0abtnvfr".iter().position(|it| it == name)?]
        }
        _ => return None,
    };
    Some(match code + 1 {
        next @ (b'\\' | b'\'') => format!("{prefix}'\\{}'", char::from(next)),
        next @ b' '..=b'~' => format!("{prefix}'{}'", char::from(next)),
        next => format!("{prefix}'\\{next:o}'"),
    })
}
