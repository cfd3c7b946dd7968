//! The mutants, as cargo-mutants lists them.

use std::collections::HashMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;

use regex::Regex;

use super::lab::Lab;
use super::{Genre, Mutant, Position, Shard};
use crate::lines::TestCode;
use crate::{Error, files, globs, step};

/// `cargo mutants` with the user's filters.
fn cargo_mutants(lab: &Lab) -> Result<Command, Error> {
    let options = lab.options;
    let mut command = configured(lab, &lab.config.table)?;
    if options.packages.is_empty() {
        command.arg("--workspace");
    }
    for (flag, values) in [
        ("package", &options.packages),
        ("file", &options.files),
        ("exclude", &options.exclude_files),
        ("re", &options.examine_re),
        ("exclude-re", &options.exclude_re),
    ] {
        command.args(values.iter().map(|value| format!("--{flag}={value}")));
    }
    if let Some(diff) = &options.in_diff {
        command.arg("--in-diff").arg(diff);
    }
    Ok(command)
}

fn configured(lab: &Lab, config: &toml::Table) -> Result<Command, Error> {
    let mut command = lab.cargo();
    command.args(["mutants", "--colors=never", "--no-shuffle", "--config"]);
    command.arg(lab.write("mutants.toml", &config.to_string())?);
    Ok(command)
}

/// The whole list, before sharding.
pub(super) fn mutants(lab: &Lab) -> Result<Vec<Mutant>, Error> {
    let json = listing(lab, cargo_mutants(lab)?.arg("--json"))?;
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
    drop_test_code(lab, &mut list);
    if let Some(keys) = &lab.options.keys {
        let mut shown = list.clone();
        ignore_byte_order_marks(lab, shown.iter_mut());
        let mut is_named = shown.iter().map(|mutant| keys.contains(&mutant.key()));
        list.retain(|_| is_named.next() == Some(true));
    }
    Ok(list)
}

/// cargo-mutants knows `#[cfg(test)]`, but not `#[cfg(all(test, unix))]` and the like.
fn drop_test_code(lab: &Lab, list: &mut Vec<Mutant>) {
    let copy = lab.workspace.copied_to(&lab.copy.root);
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

fn listing(lab: &Lab, command: &mut Command) -> Result<String, Error> {
    let output = step::attempt(command.arg("--list"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let said = said
        .trim()
        .trim_start_matches("Error: ")
        .trim_start_matches("ERROR ");
    match output.status.code() {
        Some(0) => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Some(1) if said.starts_with("failed to ") => {
            Err(lab.broken_build(&["--workspace".into()], &said))
        }
        Some(1 | 5 | 6) => {
            let ours = lab.copy.home.join("mutants.toml");
            let theirs = lab.config.path.as_ref().unwrap_or(&ours);
            Err(Error::BadInput(said.replace(
                &*ours.to_string_lossy(),
                &theirs.to_string_lossy(),
            )))
        }
        _ => Err(step::failed(command, &output)),
    }
}

/// The places in a list of `length` that belong to this run, split as cargo-mutants splits them.
pub(super) fn chosen(lab: &Lab, length: usize) -> Vec<usize> {
    let Shard { index, count } = lab.options.shard.unwrap_or(Shard { index: 0, count: 1 });
    let round_robin = lab.config.sharding.as_deref() == Some("round-robin");
    let owner = |place: usize| {
        if round_robin {
            place % count
        } else {
            place / length.div_ceil(count)
        }
    };
    (0..length).filter(|&place| owner(place) == index).collect()
}

/// Equal for the shards of one sweep, wherever each was checked out.
pub(super) fn fingerprint(lab: &Lab, list: &[Mutant]) -> String {
    let mut hasher = DefaultHasher::new();
    (
        lab.config.table.to_string(),
        lab.feature_flags(None),
        lab.caps_lints(),
        lab.test_tool(),
    )
        .hash(&mut hasher);
    for mutant in list {
        (&mutant.package, &mutant.name).hash(&mut hasher);
    }
    // Tests decide verdicts as much as the mutated files do.
    for file in lab.copy.sources() {
        let text = files::read_text(&file).ok();
        (file.strip_prefix(&lab.copy.root).ok(), text).hash(&mut hasher);
    }
    format!("{:016x}", hasher.finish())
}

/// The exclusions that match no file or no mutant of the whole workspace.
pub(super) fn unmatched_exclusions(lab: &Lab) -> Result<Vec<String>, Error> {
    let mut unmatched = Vec::new();
    let sources = lab.copy.sources();
    for glob in lab
        .options
        .exclude_files
        .iter()
        .chain(&lab.config.exclude_globs)
    {
        let filter = globs::of_filter(std::slice::from_ref(glob))?;
        let matches_some = sources
            .iter()
            .flat_map(|file| file.strip_prefix(&lab.copy.root))
            .any(|file| filter.is_match(file));
        unmatched.extend((!matches_some).then(|| glob.clone()));
    }
    let patterns = lab.options.exclude_re.iter().chain(&lab.config.exclude_re);
    unmatched.extend(naming_nothing(lab, patterns.collect())?);
    Ok(unmatched)
}

/// A mistyped `-F` would pass under a diff, which may rightly have no mutant, and beside a struct
/// field's mutant, which cargo-mutants lists whatever the pattern.
pub(super) fn refuse_unmatched_selection(lab: &Lab, list: &[Mutant]) -> Result<(), Error> {
    if list.iter().any(|mutant| mutant.genre != Genre::StructField) {
        return Ok(());
    }
    let patterns: Vec<_> = lab.options.examine_re.iter().collect();
    let count = patterns.len();
    let (unmatched, among) = match lab.options.in_diff {
        Some(_) => (naming_nothing(lab, patterns)?, "of the workspace"),
        None => {
            let names: Vec<_> = list.iter().map(|mutant| &*mutant.name).collect();
            (
                matching_none(&names, patterns)?,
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
fn naming_nothing(lab: &Lab, patterns: Vec<&String>) -> Result<Vec<String>, Error> {
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let names = listing(
        lab,
        configured(lab, &lab.config.unfiltered())?.arg("--workspace"),
    )?;
    matching_none(&Vec::from_iter(names.lines()), patterns)
}

fn matching_none(names: &[&str], patterns: Vec<&String>) -> Result<Vec<String>, Error> {
    let mut unmatched = Vec::new();
    for pattern in patterns {
        let regex = Regex::new(pattern).map_err(|error| Error::BadInput(error.to_string()))?;
        unmatched.extend((!names.iter().any(|name| regex.is_match(name))).then(|| pattern.clone()));
    }
    Ok(unmatched)
}

/// cargo-mutants counts a byte order mark as a column. Editors, and our results, don't.
pub(super) fn ignore_byte_order_marks<'m>(
    lab: &Lab,
    mutants: impl Iterator<Item = &'m mut Mutant>,
) {
    let mut marked = HashMap::new();
    for mutant in mutants {
        let has_mark = marked.entry(mutant.file.clone()).or_insert_with(|| {
            fs::read(lab.copy.root.join(&mutant.file))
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
}
