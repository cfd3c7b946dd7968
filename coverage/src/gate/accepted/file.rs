//! The file of accepted findings, which has a table for each function and a line for each finding.
//!
//! The tables are called `gate`, so that other commands can have theirs beside them.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Table, Value};

use crate::error::At;
use crate::model::{ACCEPTED_HEADER, Entry, EntryKind};
use crate::{Error, files};

const VERSION: i64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    gate: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    file: String,
    #[serde(default)]
    function: String,
    findings: Vec<Line>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    id: EntryKind,
    #[serde(default)]
    change: String,
    #[serde(default)]
    code: String,
    #[serde(default)]
    place: String,
}

/// `path` without links, even if the file is not there yet.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let in_real_dir = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    (path.canonicalize().ok().or_else(in_real_dir)).unwrap_or(path.clone())
}

/// A missing file accepts nothing, unless it `is_needed`.
pub(crate) fn read(path: &Path, is_needed: bool) -> Result<Vec<Entry>, Error> {
    let entries = match files::read_text(path) {
        Ok(text) => parse(&text),
        Err(error) if error.kind() == io::ErrorKind::NotFound && !is_needed => Ok(Vec::new()),
        Err(error) => Err(error.to_string()),
    };
    entries.map_err(|why| Error::BadInput(format!("{}: {}", path.display(), why.trim_end())))
}

pub(crate) fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let damaged = |error| format!("damaged, or not a file of accepted findings: {error}");
    // Checked first, because another version's keys would look misspelt.
    let table: Table = text.parse().map_err(damaged)?;
    if let Some(other) = (table.get("version")).filter(|it| **it != Value::Integer(VERSION)) {
        return Err(format!(
            "version is {other}, but this release reads {VERSION}"
        ));
    }
    let contents: Contents = toml::from_str(text).map_err(damaged)?;
    let mut entries = Vec::new();
    for group in contents.gate {
        entries.extend(group.findings.into_iter().map(|line| Entry {
            change: line.change,
            code: line.code,
            place: line.place,
            ..Entry::new(line.id, &group.file, &group.function)
        }));
    }
    entries.sort();
    Ok(entries)
}

/// `entries` are sorted.
fn render(entries: &[Entry]) -> String {
    let mut text = format!(
        "{ACCEPTED_HEADER} `--accept` rewrites this file.\n\
         # Delete a line to make its finding count again.\n\
         version = {VERSION}\n"
    );
    for group in entries.chunk_by(|a, b| (&a.file, &a.function) == (&b.file, &b.function)) {
        let Entry { file, function, .. } = &group[0];
        text += "\n[[gate]]\n";
        text.extend(pairs(&[("file", file), ("function", function)]).map(|it| it + "\n"));
        text += "findings = [\n";
        for entry in group {
            let id = serde_json::json!(entry.id);
            let values = [
                ("id", id.as_str().unwrap_or_default()),
                ("change", &entry.change),
                ("code", &entry.code),
                ("place", &entry.place),
            ];
            text += &format!("    {{ {} }},\n", Vec::from_iter(pairs(&values)).join(", "));
        }
        text += "]\n";
    }
    text
}

/// Each on one line, so that no conversion of line ends can change a value.
fn pairs(values: &[(&str, &str)]) -> impl Iterator<Item = String> {
    let pair =
        |(key, value): &(&str, &str)| format!("{key} = {}", Value::from(value.replace('\n', " ")));
    values.iter().filter(|it| !it.1.is_empty()).map(pair)
}

/// Replaces the file in one step. It keeps its permissions, and a link to it stays a link.
pub(super) fn write(path: &Path, entries: &[Entry]) -> Result<(), Error> {
    let path = resolved(path);
    let dir = path.parent().unwrap_or(&path);
    let replace = || {
        fs::create_dir_all(dir)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".ginproof.");
        let mut staged = (builder.permissions(Permissions::from_mode(0o666))).tempfile_in(dir)?;
        if let Ok(old) = path.metadata() {
            staged.as_file().set_permissions(old.permissions())?;
        }
        staged.write_all(render(entries).as_bytes())?;
        staged.as_file().sync_all()?;
        staged.persist(&path).map(drop).map_err(io::Error::from)
    };
    replace().at(&path)
}
