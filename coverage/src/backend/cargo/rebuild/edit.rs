//! Writes one mutant into the copy.

use std::fs;
use std::path::PathBuf;

use quote::ToTokens;

use crate::Error;
use crate::backend::cargo::lines::leading_attributes;
use crate::backend::cargo::sandbox::Sandbox;
use crate::error::At;
use crate::model::{Genre, Mutant, Position};

/// What cargo-mutants puts after a replacement, and so what its diffs show.
const MARKER: &str = "/* ~ changed by cargo-mutants ~ */";
/// An error wherever the compiler meets it.
const PROBE: &str = "::core::compile_error!(\"built\")";

/// Makes the same edit as cargo-mutants, and returns the file.
pub(crate) fn apply(sandbox: &Sandbox, mutant: &Mutant) -> Result<PathBuf, Error> {
    replace(sandbox, mutant, |_| {
        format!("{} {MARKER}", mutant.replacement)
    })
}

/// Puts an error in the mutant's place that parses, so it fails only a build that has this code.
pub(crate) fn apply_probe(sandbox: &Sandbox, mutant: &Mutant) -> Result<PathBuf, Error> {
    replace(sandbox, mutant, |original| match mutant.genre {
        // A chain of `let`s takes no other operator.
        Genre::BinaryOperator if original == "&&" => format!("&& {PROBE} &&"),
        Genre::BinaryOperator => format!("{original} {PROBE} +"),
        Genre::UnaryOperator => format!("{PROBE} +"),
        Genre::MatchArm => format!("{} _ => {PROBE},", attributes(original)),
        Genre::StructField => format!("{} probe: {PROBE},", attributes(original)),
        _ => PROBE.into(),
    })
}

/// The attributes that `code` starts with, since one may be a `cfg`.
fn attributes(code: &str) -> String {
    let attributes = leading_attributes(code.parse().unwrap_or_default());
    (attributes.iter())
        .map(|it| it.to_token_stream().to_string())
        .collect()
}

fn replace(
    sandbox: &Sandbox,
    mutant: &Mutant,
    new: impl Fn(&str) -> String,
) -> Result<PathBuf, Error> {
    let path = sandbox.copy.resolve(&mutant.file)?;
    let mut text = fs::read_to_string(&path).at(&path)?.replace("\r\n", "\n");
    let offset = |Position { line, column }| {
        let start: usize = text
            .split_inclusive('\n')
            .take(line - 1)
            .map(str::len)
            .sum();
        let before = text[start..].chars().take(column - 1);
        start + before.map(char::len_utf8).sum::<usize>()
    };
    let range = offset(mutant.span.start)..offset(mutant.span.end);
    let new = new(&text[range.clone()]);
    text.replace_range(range, &new);
    fs::write(&path, text).at(&path)?;
    Ok(path)
}
