//! The counts of an object that clang has built.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use super::{Counts, ObjectCounts, add, count};
use crate::backend::cmake::build::Model;
use crate::error::At;
use crate::{Error, step};

pub(super) fn merged(dir: &Path, target: &str) -> PathBuf {
    dir.join(format!("{target}.profdata"))
}

/// Joins the profiles in `dir` of the programs that hold the code of `target`.
///
/// LLVM knows a function by its name and its shape. With one profile for all, two programs that build
/// different arms of an `#if` would cover each other's lines.
pub(super) fn merge(profdata: &Path, dir: &Path, model: &Model, target: &str) -> Result<(), Error> {
    let mut writers = BTreeSet::new();
    for user in model
        .targets
        .iter()
        .filter(|it| it.name == target || it.needs.iter().any(|it| it == target))
    {
        writers.insert(&user.name);
        // A program's first object names the folder, and it may be that of an object library.
        if model.compiles.iter().all(|it| it.id.target != user.name) {
            writers.extend(&user.needs);
        }
    }
    // Every test may have died before it wrote its counts.
    let none = dir.join("none.proftext");
    fs::create_dir_all(dir)
        .and_then(|()| fs::write(&none, ""))
        .at(dir)?;
    let mut command = Command::new(profdata);
    // A killed process may leave an incomplete file. Doing without it can only lower the figures.
    command
        .args(["merge", "--failure-mode=all", "-o"])
        .args([merged(dir, target), none]);
    step::run(
        command.args(
            writers
                .iter()
                .map(|it| dir.join(it))
                .filter(|it| it.exists()),
        ),
    )
    .map(drop)
}

#[derive(Deserialize)]
struct Export {
    data: Vec<Data>,
}

#[derive(Deserialize)]
struct Data {
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    filename: PathBuf,
    #[serde(default)]
    branches: Vec<Region>,
    #[serde(default)]
    expansions: Vec<Expansion>,
}

#[derive(Deserialize)]
struct Expansion {
    source_region: Region,
    #[serde(default)]
    branches: Vec<Region>,
}

/// Its line, column, last line and last column. For a branch, how often it was true and false follow.
type Region = Vec<Value>;

/// Objects are read one by one. Of a function that two of them build differently, llvm-cov would
/// keep only the first.
pub(super) fn read(
    cov: &Path,
    profile: &Path,
    object: &Path,
    home: &Path,
) -> Result<ObjectCounts, Error> {
    let export = |format: &str| {
        let mut command = Command::new(cov);
        command.args([
            "export",
            "--skip-functions",
            "--num-threads=1",
            format,
            "--instr-profile",
        ]);
        let output = step::attempt(command.arg(profile).arg(object).current_dir(home))?;
        let has_no_function = output
            .text()
            .to_lowercase()
            .contains("no coverage data found");
        match output.status.success() || has_no_function {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(step::failed(&command, &output)),
        }
    };
    let mut all = BTreeMap::<PathBuf, Counts>::new();
    for record in export("--format=lcov")?.split("\nend_of_record") {
        let field = |name| record.lines().filter_map(move |it| it.strip_prefix(name));
        let lines = field("DA:").filter_map(|it| {
            let (line, hits) = it.split_once(',')?;
            Some((line.parse().ok()?, count(&hits.parse().unwrap_or_default())))
        });
        if let Some(path) = field("SF:").next() {
            add(
                &mut all.entry(path.into()).or_default().lines,
                lines,
                u64::max,
            );
        }
    }
    if all.is_empty() {
        return Ok(Vec::new());
    }
    let unreadable = |error| {
        Error::CannotRun(format!(
            "cannot read what llvm-cov says of {}: {error}",
            object.display()
        ))
    };
    let export: Export = serde_json::from_str(&export("--format=text")?).map_err(unreadable)?;
    for file in export.data.into_iter().flat_map(|it| it.files) {
        let own = file.branches.iter().map(|it| (it, it));
        // A macro's branches count where it is called.
        let in_macros = file
            .expansions
            .iter()
            .flat_map(|call| call.branches.iter().map(|it| (&call.source_region, it)));
        let counts = all.entry(file.filename).or_default();
        for (place, branch) in own.chain(in_macros) {
            let at = |region: &Region, index: usize| region.get(index).map_or(0, count);
            let key = |side| {
                (
                    at(place, 0) as usize,
                    [
                        at(place, 1),
                        at(branch, 0),
                        at(branch, 1) << 32 | at(branch, 3),
                        side,
                    ],
                )
            };
            add(
                &mut counts.branches,
                [(key(0), at(branch, 4)), (key(1), at(branch, 5))],
                u64::saturating_add,
            );
        }
    }
    Ok(all.into_iter().collect())
}
