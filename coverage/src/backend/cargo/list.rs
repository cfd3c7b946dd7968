//! The mutants, as cargo-mutants lists them.

use std::collections::HashMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;

use regex::Regex;

use super::sandbox::Sandbox;
use super::syntax::TestCode;
use crate::model::{Genre, Mutant, Position};
use crate::{Error, files, globs, step};

/// `cargo mutants` with the user's filters.
fn cargo_mutants(sandbox: &Sandbox) -> Result<Command, Error> {
    let (request, options) = (&sandbox.request, sandbox.options);
    let selection = &request.options.selection;
    let mut command = configured(sandbox, &sandbox.config.table)?;
    for (flag, values) in [
        ("package", request.units),
        ("file", &selection.files),
        ("exclude", &selection.exclude_files),
        ("re", &options.examine_re),
        ("exclude-re", &options.exclude_re),
    ] {
        command.args(values.iter().map(|value| format!("--{flag}={value}")));
    }
    if let Some(diff) = request.diff {
        command
            .arg("--in-diff")
            .arg(sandbox.copy.write("change.diff", diff)?);
    }
    Ok(command)
}

fn configured(sandbox: &Sandbox, config: &toml::Table) -> Result<Command, Error> {
    let mut command = sandbox.cargo();
    command.args(["mutants", "--colors=never", "--no-shuffle", "--config"]);
    command.arg(sandbox.copy.write("mutants.toml", &config.to_string())?);
    Ok(command)
}

/// The whole list, before sharding.
pub(crate) fn mutants(sandbox: &Sandbox) -> Result<Vec<Mutant>, Error> {
    let json = listing(sandbox, cargo_mutants(sandbox)?.arg("--json"))?;
    if json.trim().is_empty() {
        return Ok(Vec::new());
    }
    let mut list: Vec<Mutant> = serde_json::from_str(&json)
        .map_err(|error| Error::CannotRun(format!("cannot read the list of mutants: {error}")))?;
    // A library and a binary that share a module list its mutants twice.
    let mut seen = std::collections::HashSet::new();
    list.retain(|mutant| {
        seen.insert((
            mutant.package.clone(),
            mutant.name.clone(),
            mutant.span.end.line,
            mutant.span.end.column,
        ))
    });
    drop_test_code(sandbox, &mut list);
    Ok(list)
}

/// cargo-mutants knows `#[cfg(test)]`, but not `#[cfg(all(test, unix))]` and the like.
fn drop_test_code(sandbox: &Sandbox, list: &mut Vec<Mutant>) {
    let copy = sandbox.workspace.copied_to(&sandbox.copy.root);
    for package in &copy.packages {
        if list.iter().all(|mutant| mutant.package != package.name) {
            continue;
        }
        let test_code = TestCode::of(&copy, package);
        list.retain(|mutant| {
            // A body may start with a statement for tests, and go on with the product's.
            let function = mutant
                .function
                .as_ref()
                .filter(|_| mutant.genre == Genre::FnValue);
            let Position { line, column } = function.map_or(mutant.span, |it| it.span).start;
            mutant.package != package.name || !test_code.holds(&mutant.file, line, column)
        });
    }
}

fn listing(sandbox: &Sandbox, command: &mut Command) -> Result<String, Error> {
    let output = step::attempt(command.arg("--list"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let stderr = stderr
        .trim()
        .trim_start_matches("Error: ")
        .trim_start_matches("ERROR ");
    match output.status.code() {
        Some(0) => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Some(1) if stderr.starts_with("failed to ") => {
            Err(sandbox.broken_build(&["--workspace".into()], &stderr))
        }
        Some(1 | 5 | 6) => {
            let ours = sandbox.copy.home.join("mutants.toml");
            let theirs = sandbox.config.path.as_ref().unwrap_or(&ours);
            Err(Error::BadInput(stderr.replace(
                &*ours.to_string_lossy(),
                &theirs.to_string_lossy(),
            )))
        }
        _ => Err(step::failed(command, &output)),
    }
}

/// A digest of the source and the settings, which is the same in every checkout.
pub(crate) fn digest(sandbox: &Sandbox) -> u64 {
    let mut hasher = DefaultHasher::new();
    (
        sandbox.config.table.to_string(),
        &sandbox.config.test_package,
        sandbox.feature_flags(None),
        sandbox.caps_lints(),
        sandbox.test_tool(),
    )
        .hash(&mut hasher);
    // Tests decide verdicts as much as the mutated files do.
    for file in sandbox.sources() {
        let text = files::read_text(&file).ok();
        (file.strip_prefix(&sandbox.copy.root).ok(), text).hash(&mut hasher);
    }
    hasher.finish()
}

/// The exclusions that match no file or no mutant of the whole workspace.
pub(crate) fn unmatched_exclusions(sandbox: &Sandbox) -> Result<Vec<String>, Error> {
    let mut unmatched = Vec::new();
    let sources = sandbox.sources();
    let selection = &sandbox.request.options.selection;
    for glob in selection
        .exclude_files
        .iter()
        .chain(&sandbox.config.exclude_globs)
    {
        let filter = globs::of_filter(std::slice::from_ref(glob))?;
        let matches_some = sources
            .iter()
            .flat_map(|file| file.strip_prefix(&sandbox.copy.root))
            .any(|file| filter.is_match(file));
        unmatched.extend((!matches_some).then(|| glob.clone()));
    }
    let patterns = sandbox
        .options
        .exclude_re
        .iter()
        .chain(&sandbox.config.exclude_re);
    unmatched.extend(unmatched_in_workspace(sandbox, patterns.collect())?);
    Ok(unmatched)
}

/// A mistyped `-F` would pass under a diff, which may rightly have no mutant, and beside a struct
/// field's mutant, which cargo-mutants lists whatever the pattern.
pub(crate) fn refuse_unmatched_selection(sandbox: &Sandbox, list: &[Mutant]) -> Result<(), Error> {
    if list.iter().any(|mutant| mutant.genre != Genre::StructField) {
        return Ok(());
    }
    let patterns: Vec<_> = sandbox.options.examine_re.iter().collect();
    let count = patterns.len();
    let (unmatched, among) = match sandbox.request.diff {
        Some(_) => (
            unmatched_in_workspace(sandbox, patterns)?,
            "of the workspace",
        ),
        None => {
            let names: Vec<_> = list.iter().map(|mutant| &*mutant.name).collect();
            (
                unmatched_among(&names, patterns)?,
                "that the other filters leave",
            )
        }
    };
    match &unmatched[..] {
        all @ [first, ..] if all.len() == count => Err(Error::CannotRun(format!(
            "nothing to judge: `{first}` matches no mutant {among}"
        ))),
        _ => Ok(()),
    }
}

/// The patterns that match no mutant of the whole workspace.
fn unmatched_in_workspace(sandbox: &Sandbox, patterns: Vec<&String>) -> Result<Vec<String>, Error> {
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let names = listing(
        sandbox,
        configured(sandbox, &sandbox.config.unfiltered())?.arg("--workspace"),
    )?;
    unmatched_among(&Vec::from_iter(names.lines()), patterns)
}

fn unmatched_among(names: &[&str], patterns: Vec<&String>) -> Result<Vec<String>, Error> {
    let mut unmatched = Vec::new();
    for pattern in patterns {
        let regex = Regex::new(pattern).map_err(|error| Error::BadInput(error.to_string()))?;
        unmatched.extend((!names.iter().any(|name| regex.is_match(name))).then(|| pattern.clone()));
    }
    Ok(unmatched)
}

/// cargo-mutants counts a byte order mark as a column. Editors, and our results, don't.
pub(crate) fn without_byte_order_marks(sandbox: &Sandbox, mut mutants: Vec<Mutant>) -> Vec<Mutant> {
    let mut marked = HashMap::new();
    for mutant in &mut mutants {
        let has_mark = marked.entry(mutant.file.clone()).or_insert_with(|| {
            fs::read(sandbox.copy.root.join(&mutant.file))
                .is_ok_and(|bytes| bytes.starts_with("\u{feff}".as_bytes()))
        });
        if !*has_mark {
            continue;
        }
        let place = |start: Position| format!(":{}:{}: ", start.line, start.column);
        let before = place(mutant.span.start);
        let spans = mutant
            .function
            .iter_mut()
            .map(|function| &mut function.span)
            .chain([&mut mutant.span]);
        for position in spans.flat_map(|span| [&mut span.start, &mut span.end]) {
            position.column -= usize::from(position.line == 1);
        }
        mutant.name = mutant.name.replacen(&before, &place(mutant.span.start), 1);
        mutant.diff = mutant.diff.replace('\u{feff}', "");
    }
    mutants
}
