//! Writes one mutant into the copy.

use std::fs;
use std::path::PathBuf;

use quote::ToTokens;

use crate::Error;
use crate::backend::cargo::sandbox::Sandbox;
use crate::backend::cargo::syntax::{SourceText, leading_attributes};
use crate::error::At;
use crate::model::{Genre, Mutant};

/// What cargo-mutants puts after a replacement, and so what its diffs show.
const MARKER: &str = "/* ~ changed by cargo-mutants ~ */";

const PROBE: &str = "::core::compile_error!(\"built\")";

/// Makes the edit that the mutant's diff shows, and returns the file.
pub(crate) fn apply(sandbox: &Sandbox, mutant: &Mutant) -> Result<PathBuf, Error> {
    replace(sandbox, mutant, |original| {
        match mutant.diff.contains(MARKER) {
            true => format!("{} {MARKER}", mutant.replacement),
            // Ours move no line, as in the woven build.
            false => format!(
                "{} {}",
                mutant.replacement,
                "\n".repeat(original.matches('\n').count())
            ),
        }
    })
}

/// Puts a `compile_error!` in the mutant's place. It parses, so only a build that compiles this
/// code fails.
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
    let source = SourceText::read(&path)?;
    let misplaced = || Error::CannotRun(format!("{} is outside its file", mutant.name));
    let range = source.range(mutant.span).ok_or_else(misplaced)?;
    let mut text = source.text;
    let new = new(&text[range.clone()]);
    text.replace_range(range, &new);
    fs::write(&path, text).at(&path)?;
    Ok(path)
}
