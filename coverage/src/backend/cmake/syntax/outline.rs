//! The items of a file, found by its brackets alone, for text that no compiler has read.

use std::ops::Range;

use super::lexer::{Kind, Token};
use super::{closer, text_at};

const SCOPES: [&str; 5] = ["namespace", "extern", "class", "struct", "union"];

/// A function, a declaration, or the head of a namespace or a class.
pub(crate) struct Item {
    /// The heads of the namespaces and classes round it.
    pub scope: String,
    pub tokens: Range<usize>,
    /// For a function, its `{`.
    pub body: Option<usize>,
}

pub(crate) fn spelling(tokens: &[Token]) -> String {
    Vec::from_iter(tokens.iter().map(|it| &*it.text)).join(" ")
}

pub(crate) fn items(tokens: &[Token]) -> Vec<Item> {
    let (mut items, mut scopes) = (Vec::new(), Vec::<String>::new());
    let (mut start, mut at) = (0, 0);
    let (mut has_parameters, mut has_value, mut has_initializers) = (false, false, false);
    while at < tokens.len() {
        let (text, open) = (text_at(tokens, at), at);
        let follows_name =
            at > 0 && (tokens[at - 1].kind == Kind::Word || &*tokens[at - 1].text == ">");
        let is_scope = || {
            !has_value
                && tokens[start..open]
                    .iter()
                    .any(|it| SCOPES.contains(&&*it.text))
        };
        let is_body =
            text == "{" && has_parameters && !has_value && !(has_initializers && follows_name);
        let opens_scope = text == "{" && !has_parameters && is_scope();
        if matches!(text, "(" | "[" | "{") && !opens_scope {
            at = closer(tokens, at).unwrap_or(tokens.len() - 1);
        }
        at += 1;
        has_parameters |= text == "(";
        has_initializers |= text == ":" && has_parameters;
        has_value |= text == "="
            && text_at(tokens, open.wrapping_sub(1)) != "operator"
            && text_at(tokens, start) != "template";
        if is_body || opens_scope || text == ";" || text == "}" || at == tokens.len() {
            items.push(Item {
                scope: scopes.concat(),
                tokens: start..at,
                body: is_body.then_some(open),
            });
            scopes.extend(opens_scope.then(|| spelling(&tokens[start..at])));
            scopes.pop_if(|_| text == "}");
            (start, has_parameters, has_value, has_initializers) = (at, false, false, false);
        }
    }
    items
}

/// The end of the statement or item that starts at `start`.
pub(crate) fn statement_end(tokens: &[Token], start: usize) -> usize {
    let mut at = start;
    let (mut is_block, mut lacks_while) = (true, text_at(tokens, start) == "do");
    while at < tokens.len() {
        let text = text_at(tokens, at);
        if matches!(text, ")" | "]" | "}") {
            return at;
        } else if matches!(text, "(" | "[" | "{") {
            at = closer(tokens, at).unwrap_or(tokens.len());
        }
        at += 1;
        // Braces after these belong to a value, and the statement goes on.
        is_block &= !(text == "return"
            || text == "="
                && text_at(tokens, start) != "template"
                && text_at(tokens, at.wrapping_sub(2)) != "operator");
        let next = text_at(tokens, at);
        let goes_on = match (text, next) {
            (";" | "{", "else") => matches!(text_at(tokens, start), "if" | "else"),
            (";" | "{", "while") => std::mem::take(&mut lacks_while),
            ("{", "catch" | ";" | ",") => true,
            // A constructor's last initializer may have braces too.
            ("{", "{") => tokens[start..at].iter().any(|it| &*it.text == ":"),
            ("{", _) => !is_block,
            _ => text != ";",
        };
        if !goes_on {
            break;
        }
        is_block |= text == ";";
    }
    at.min(tokens.len())
}

#[cfg(test)]
#[test]
fn functions_are_told_from_declarations() {
    let text = "namespace n { struct A : B { A() : x{1}, y(2) { f(); } int x = g(); A& operator=(A) { } }; \
                int t[] = { 1 }; auto l = [](int) { }; } void h() const { if (a) { } }";
    let tokens = super::Source::new(text.as_bytes()).tokens;
    let functions = items(&tokens)
        .into_iter()
        .filter_map(|it| Some(it.scope + &spelling(&tokens[it.tokens.start..it.body?])));
    let expected = [
        "namespace n {struct A : B {A ( ) : x { 1 } , y ( 2 )",
        "namespace n {struct A : B {A & operator = ( A )",
        "void h ( ) const",
    ];
    assert_eq!(Vec::from_iter(functions), expected);
}
