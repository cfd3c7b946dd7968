//! The names that a file gives to enums, numbers and pointers.

use std::collections::HashSet;
use std::rc::Rc;

use crate::backend::cmake::syntax::{Kind, Token, closer, text_at};
use crate::words::is_in;

const BUILT_IN: &str = "bool _Bool char short int long signed unsigned float double size_t ssize_t \
    ptrdiff_t off_t time_t pid_t intptr_t uintptr_t hipError_t cudaError_t CUresult ncclResult_t";

/// Whether the language, the C library, HIP or CUDA makes this a number or an enum.
pub(super) fn is_well_known(name: &str) -> bool {
    is_in(BUILT_IN, name)
        || name.trim_start_matches('u').starts_with("int")
            && name.ends_with("_t")
            && name.contains(char::is_numeric)
}

pub(crate) fn scalar_types(tokens: &[Token]) -> HashSet<Rc<str>> {
    let mut names = HashSet::new();
    for (at, token) in tokens.iter().enumerate() {
        let is_scalar = |kind: &[Token]| {
            let is_plain = !kind
                .iter()
                .any(|it| matches!(&*it.text, "<" | "[" | "(" | "&"));
            is_plain
                && kind.last().is_some_and(|it| {
                    &*it.text == "*" || is_well_known(&it.text) || names.contains(&it.text)
                })
        };
        let end =
            |from: usize| (from..tokens.len()).find(|&it| matches!(text_at(tokens, it), ";" | "{"));
        let name = match (&*token.text, text_at(tokens, at + 1)) {
            ("enum", "class" | "struct") => Some(at + 2),
            ("enum", _) => Some(at + 1),
            ("typedef", "enum") => end(at).and_then(|it| match text_at(tokens, it) {
                "{" => Some(closer(tokens, it)? + 1),
                _ => Some(it - 1),
            }),
            ("typedef", _) => end(at)
                .filter(|&it| is_scalar(&tokens[at..it - 1]))
                .map(|it| it - 1),
            ("using", _) if text_at(tokens, at + 2) == "=" => end(at + 2)
                .filter(|&it| is_scalar(&tokens[at + 2..it]))
                .and(Some(at + 1)),
            _ => None,
        };
        let name = name
            .and_then(|it| tokens.get(it))
            .filter(|it| it.kind == Kind::Word);
        names.extend(name.map(|it| it.text.clone()));
    }
    names
}
