//! The edit that each operator makes.

use std::ops::Range;

use syn::punctuated::Punctuated;
use syn::visit::Visit;
use syn::{BinOp, Expr, Lit, Token};

use super::{Finder, Value};
use crate::backend::cargo::operators::{Edit, noise};
use crate::backend::cargo::syntax::{bytes, code, conjuncts, names};
use crate::model::{Genre, Operator};

/// How many characters of code a mutant's name quotes.
const QUOTED: usize = 50;

impl Finder<'_> {
    fn add(
        &mut self,
        (operator, genre): (Operator, Genre),
        range: Range<usize>,
        replacement: String,
        change: String,
    ) {
        self.edits.push(Edit {
            operator,
            genre,
            range,
            replacement,
            change,
            function: self.body.function.clone(),
        });
    }

    fn replace(&mut self, kind: (Operator, Genre), range: Range<usize>, replacement: String) {
        let change = format!(
            "replace {} with {replacement}",
            &self.source.text[range.clone()]
        );
        self.add(kind, range, replacement, change);
    }

    /// The start of some code, spelled the same however its lines are broken.
    fn quote(&self, range: &Range<usize>) -> String {
        let line = names::compact(&self.source.one_line(range.clone()));
        // What a formatter may add or remove doesn't count.
        let mut counted = line.char_indices().filter(|it| !" ,;{}".contains(it.1));
        match counted.nth(QUOTED) {
            Some((end, _)) => format!("{}...", line[..end].trim_end()),
            None => line,
        }
    }

    /// The edit keeps the code in the text, so that it still gives types to the code around it.
    pub(super) fn delete(&mut self, expression: &Expr) {
        let range = code(expression);
        let (line, quoted) = (self.source.one_line(range.clone()), self.quote(&range));
        let kind = (Operator::Statements, Genre::Statement);
        self.add(
            kind,
            range,
            format!("if false {{ {line}; }}"),
            format!("delete {quoted}"),
        );
    }

    pub(super) fn statement(&mut self, expression: &Expr, value: Value) {
        if !self.has_effect(expression) {
            return;
        }
        self.delete(expression);
        let range = code(expression);
        let function = self.body.function.as_ref();
        // Only a formatter that has already failed can notice.
        let formats = function.is_some_and(|it| {
            it.return_type.ends_with("fmt::Result") || it.function_name.ends_with("::fmt")
        });
        if let Expr::Try(tried) = expression
            && !formats
        {
            let inner = range.start..bytes(&tried.question_token).start;
            let (line, quoted) = (self.source.one_line(inner.clone()), self.quote(&inner));
            let ends_statement = value == Value::Dropped
                && !self.source.text[..range.start].trim_end().ends_with('=')
                && self.source.text[range.end..].trim_start().starts_with(';');
            let replacement = format!("{}_ = {line}", if ends_statement { "let " } else { "" });
            let kind = (Operator::Errors, Genre::IgnoredError);
            self.add(
                kind,
                range,
                replacement,
                format!("ignore the error of {quoted}"),
            );
        }
    }

    /// Whether `expression` is a call or an assignment that the code after it can do without.
    fn has_effect(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Call(_) | Expr::MethodCall(_) => {
                let name = noise::callee(expression).map_or(String::new(), ToString::to_string);
                let is_foreign =
                    matches!(expression, Expr::Call(_)) && !self.declarations.has_function(&name);
                !(is_foreign && noise::is_exit(&name)
                    || self.body.moves && name == "drop"
                    || self.declarations.diverges(&name)
                    || self.skipped_calls.contains(&name))
            }
            Expr::Assign(it) => {
                let is_variable = matches!(*it.left, Expr::Path(_) | Expr::Tuple(_));
                !is_variable
                    || names::words(&it.left)
                        .iter()
                        .all(|it| !self.body.deferred.contains(it))
            }
            Expr::Binary(it) => {
                let operator = names::text(&it.op);
                operator.ends_with('=') && !["==", "!=", "<=", ">="].contains(&&*operator)
            }
            Expr::Try(it) => noise::callee(&it.expr)
                .is_none_or(|it| !self.skipped_calls.contains(&it.to_string())),
            Expr::Await(_) => true,
            _ => false,
        }
    }

    pub(super) fn condition(&mut self, condition: &Expr, values: &[bool]) {
        let kind = (Operator::Conditions, Genre::Condition);
        let parts = conjuncts(condition);
        let is_chain = parts.iter().any(|it| matches!(it, Expr::Let(_)));
        for part in if is_chain { parts } else { vec![condition] } {
            let is_constant = matches!(part, Expr::Lit(_))
                || matches!(part, Expr::Macro(it) if it.mac.path.is_ident("cfg"));
            if is_constant || matches!(part, Expr::Let(_)) {
                continue;
            }
            let range = bytes(part);
            let (line, quoted) = (self.source.one_line(range.clone()), self.quote(&range));
            for value in values {
                let edit = format!("{value} {} ({line})", if *value { "||" } else { "&&" });
                let edit = if is_chain { format!("({edit})") } else { edit };
                self.add(
                    kind,
                    range.clone(),
                    edit,
                    format!("replace condition {quoted} with {value}"),
                );
            }
        }
        self.visit_expr(condition);
    }

    pub(super) fn literal(&mut self, literal: &Lit) {
        match literal {
            Lit::Bool(it) => self.replace(
                (Operator::Booleans, Genre::Boolean),
                bytes(it),
                (!it.value).to_string(),
            ),
            Lit::Int(it) if !it.suffix().starts_with('f') => {
                let Ok(value) = it.base10_parse::<u128>() else {
                    return;
                };
                // One more than the largest value of a type would not fit it. Nor would 129 in `-128`.
                let is_limit = |bits: u32| {
                    [
                        u128::MAX >> (128 - bits),
                        u128::MAX >> (129 - bits),
                        1 << (bits - 1),
                    ]
                    .contains(&value)
                };
                let new = if [8, 16, 32, 64, 128].into_iter().any(is_limit) {
                    value - 1
                } else {
                    value + 1
                };
                let digits = match self.source.text[bytes(it)].get(..2) {
                    Some("0x") => format!("{new:#x}"),
                    Some("0o") => format!("{new:#o}"),
                    Some("0b") => format!("{new:#b}"),
                    _ => new.to_string(),
                };
                self.replace(
                    (Operator::Integers, Genre::Integer),
                    bytes(it),
                    digits + it.suffix(),
                );
            }
            _ => {}
        }
    }

    /// cargo-mutants already turns `<` into `<=`, and `>` into `>=`.
    pub(super) fn boundary(&mut self, operator: &BinOp) {
        let replacement = match operator {
            BinOp::Le(_) => "<",
            BinOp::Ge(_) => ">",
            _ => return,
        };
        self.replace(
            (Operator::Boundaries, Genre::BinaryOperator),
            bytes(operator),
            replacement.into(),
        );
    }

    pub(super) fn arguments(&mut self, call: &Expr, arguments: &Punctuated<Expr, Token![,]>) {
        let Some(name) = noise::callee(call).filter(|it| !noise::is_symmetric(&it.to_string()))
        else {
            return;
        };
        let is_method = matches!(call, Expr::MethodCall(_));
        for (index, (first, second)) in arguments.iter().zip(arguments.iter().skip(1)).enumerate() {
            let type_of = |it: &Expr| match it {
                Expr::Path(named) => self
                    .body
                    .parameters
                    .get(&names::text(named))
                    .filter(|it| !it.contains("impl ")),
                _ => None,
            };
            let declared = self
                .declarations
                .takes_alike(name, is_method, arguments.len(), index);
            if !declared
                .unwrap_or_else(|| type_of(first).is_some() && type_of(first) == type_of(second))
            {
                continue;
            }
            let ranges = [bytes(first), bytes(second)];
            let [first, second] = ranges.clone().map(|it| self.source.one_line(it));
            if first != second {
                let change = format!(
                    "swap arguments {} and {} of {name}",
                    self.quote(&ranges[0]),
                    self.quote(&ranges[1])
                );
                let kind = (Operator::Arguments, Genre::Arguments);
                self.add(
                    kind,
                    ranges[0].start..ranges[1].end,
                    format!("{second}, {first}"),
                    change,
                );
            }
        }
    }
}
