//! The counts of an object that gcc has built.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use super::{Counts, ObjectCounts, add, count};
use crate::{Error, step};

#[derive(Deserialize)]
struct Report {
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    file: PathBuf,
    /// A line of a template is here once for each instance.
    lines: Vec<Line>,
}

#[derive(Deserialize)]
struct Line {
    line_number: usize,
    count: Value,
    branches: Vec<Branch>,
}

#[derive(Deserialize)]
struct Branch {
    count: Value,
    throw: bool,
}

pub(super) fn read(gcov: &Path, object: &Path) -> Result<ObjectCounts, Error> {
    let mut command = Command::new(gcov);
    let json = step::run(
        command
            .args(["--json-format", "--stdout", "--branch-probabilities"])
            .arg(object),
    )?;
    let unreadable = |error| {
        Error::CannotRun(format!(
            "cannot read what gcov says of {}: {error}",
            object.display()
        ))
    };
    let mut all = Vec::new();
    for report in serde_json::Deserializer::from_str(&json).into_iter::<Report>() {
        all.extend(
            report
                .map_err(unreadable)?
                .files
                .into_iter()
                .map(|it| (it.file, counts(it.lines))),
        );
    }
    Ok(all)
}

fn counts(lines: Vec<Line>) -> Counts {
    let mut counts = Counts::default();
    for line in lines {
        add(
            &mut counts.lines,
            [(line.line_number, count(&line.count))],
            u64::saturating_add,
        );
        let mut taken = Vec::new();
        for branch in line.branches {
            // A call that may throw has two: one for its return, and then this one.
            match branch.throw {
                true => drop(taken.pop()),
                false => taken.push(count(&branch.count)),
            }
        }
        let keys = (0..).map(|index| (line.line_number, [index, 0, 0, 0]));
        add(&mut counts.branches, keys.zip(taken), u64::saturating_add);
    }
    counts
}
