//! Under `#![deny(warnings)]` and `--cap-lints false`, a mutant that leaves something unused doesn't
//! compile. The woven build can't show that, since it keeps the original code. So such mutants are
//! built for real, many at a time: deleting more code never makes anything used again.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::ops::RangeInclusive;

use crate::backend::cargo::messages::{Diagnostic, Messages};
use crate::backend::cargo::nextest;
use crate::backend::cargo::sandbox::{Sandbox, TestScope};
use crate::backend::cargo::syntax::SourceText;
use crate::error::At;
use crate::model::{Genre, Mutant};
use crate::{Error, step};

/// Whether the mutant takes code away.
pub(super) fn deletes_code(mutant: &Mutant) -> bool {
    use Genre::*;
    matches!(
        mutant.genre,
        FnValue | UnaryOperator | MatchArm | MatchArmGuard | StructField | Other
    )
}

/// The `mutants` that a lint refuses, each with the error. The copy must be unmutated.
pub(crate) fn refused(
    sandbox: &Sandbox,
    list: &[Mutant],
    scope: &TestScope,
    mutants: &[usize],
) -> Result<Vec<(usize, String)>, Error> {
    let mut batches = batches(list, mutants);
    let mut refused = Vec::new();
    while let Some(mut batch) = batches.pop() {
        let messages = build(sandbox, list, scope, &batch)?;
        let alone = batch.len() == 1;
        let size = batch.len();
        batch.retain(|&index| {
            let mut errors = messages.in_the_source();
            let error = errors.find(|error| alone || is_about(error, &list[index]));
            refused.extend(error.map(|error| (index, error.headline())));
            error.is_none()
        });
        if !messages.succeeded && !batch.is_empty() {
            if batch.len() == size {
                batches.push(batch.split_off(size / 2));
            }
            batches.push(batch);
        }
    }
    Ok(refused)
}

fn lines(mutant: &Mutant) -> RangeInclusive<usize> {
    let span = mutant.function.as_ref().map_or(mutant.span, |it| it.span);
    span.start.line..=span.end.line
}

/// Within a batch no two mutants' functions share a line.
fn batches(list: &[Mutant], mutants: &[usize]) -> Vec<Vec<usize>> {
    let mut sorted = mutants.to_vec();
    sorted.sort_by_key(|&index| (&list[index].file, *lines(&list[index]).start()));
    let mut batches: Vec<Vec<usize>> = Vec::new();
    for index in sorted {
        let apart = |&last: &usize| {
            list[last].file != list[index].file
                || lines(&list[last]).end() < lines(&list[index]).start()
        };
        let has_room = |batch: &&mut Vec<usize>| batch.last().is_some_and(apart);
        match batches.iter_mut().find(has_room) {
            Some(batch) => batch.push(index),
            None => batches.push(vec![index]),
        }
    }
    batches
}

/// Whether `mutant` causes `error`. A function becomes dead code through a mutant in its caller,
/// never through its own.
fn is_about(error: &Diagnostic, mutant: &Mutant) -> bool {
    let mut spans = error.primary().filter(|span| span.file_name == mutant.file);
    error.code() != "dead_code" && spans.any(|span| lines(mutant).contains(&span.line_start))
}

fn build(
    sandbox: &Sandbox,
    list: &[Mutant],
    scope: &TestScope,
    batch: &[usize],
) -> Result<Messages, Error> {
    let mut by_file = BTreeMap::<&str, Vec<&Mutant>>::new();
    for mutant in batch.iter().map(|&index| &list[index]) {
        by_file.entry(&mutant.file).or_default().push(mutant);
    }
    let mut originals = HashMap::new();
    for (file, mutants) in by_file {
        let path = sandbox.copy.resolve(file)?;
        let bytes = fs::read(&path).at(&path)?;
        let source = SourceText::from_bytes(&bytes);
        let mut text = source.text.clone();
        for mutant in mutants.into_iter().rev() {
            let edit = source.range(mutant.span).unwrap_or_default();
            let line_breaks = "\n".repeat(mutant.span.end.line - mutant.span.start.line);
            text.replace_range(edit, &format!("{} {line_breaks}", mutant.replacement));
        }
        fs::write(&path, text).at(&path)?;
        originals.entry(path).or_insert(bytes);
    }
    let mut command = nextest::command::build(sandbox, scope)?;
    let output = step::attempt(&mut command)?;
    for (path, bytes) in originals {
        fs::write(&path, bytes).at(&path)?;
    }
    let messages = Messages::of(&output);
    if !messages.succeeded && messages.in_the_source().next().is_none() {
        return Err(step::failed(&command, &output));
    }
    Ok(messages)
}
