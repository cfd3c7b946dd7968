//! The file of accepted findings. Each command has an array of tables in it, under its own name,
//! and leaves those of the others as they are.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Serialize};
use toml::de::DeTable;
use toml::{Table, Value};

use crate::Error;
use crate::error::At;
use crate::text::decoded;

/// The file's name, unless `--accepted` gives another.
pub const FILE: &str = "ginproof-accepted.toml";
/// How the file starts, whatever its name.
const HEADER: &str = "# Findings that ginproof accepts.";

const VERSION: i64 = 1;

/// The owner of some tables.
#[derive(Clone, Copy, Debug)]
pub enum Command {
    Gate,
    Torture,
    Check,
}

impl Command {
    const ALL: [Self; 3] = [Self::Gate, Self::Torture, Self::Check];

    fn key(self) -> &'static str {
        match self {
            Self::Gate => "gate",
            Self::Torture => "torture",
            Self::Check => "check",
        }
    }
}

/// Whether this file holds accepted findings, and so can't affect a build or a test.
pub fn holds_accepted(path: &Path, text: &str) -> bool {
    path.ends_with(FILE) || text.starts_with(HEADER)
}

/// The file of the project that `folder` is in, or else the one in `folder`. It may not exist.
pub fn default_path(folder: &Path) -> PathBuf {
    let is_root = |it: &&Path| [FILE, "ginproof.toml", ".git"].map(|name| it.join(name).exists());
    let root = folder.ancestors().find(|it| is_root(it).contains(&true));
    root.unwrap_or(folder).join(FILE)
}

/// `path` without links, even if the file is not there yet.
pub fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let in_real_dir = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    (path.canonicalize().ok().or_else(in_real_dir)).unwrap_or(path.clone())
}

/// The tables of `command`. A missing file has none, unless it `is_needed`.
pub fn read<T: DeserializeOwned>(
    path: &Path,
    command: Command,
    is_needed: bool,
) -> Result<Vec<T>, Error> {
    parse(&text_of(path, is_needed)?, command).map_err(|why| bad_file(path, &why))
}

/// The tables of `command` in the text of a file, or what is wrong with it.
pub fn parse<T: DeserializeOwned>(text: &str, command: Command) -> Result<Vec<T>, String> {
    all_tables(text)?;
    // Parsed again with its places, so that an error shows its line.
    let mut placed = DeTable::parse(text).map_err(damaged)?.into_inner();
    let Some(own) = placed.remove(command.key()) else {
        return Ok(Vec::new());
    };
    Vec::deserialize(own.into_deserializer()).map_err(|mut error| {
        error.set_input(Some(text));
        damaged(error)
    })
}

/// Gives the tables of `command` to `change`, and writes what it leaves, unless it returns false
/// and the file exists. Each table's array of tables gets a line for each.
///
/// The file is replaced in one step. It keeps its permissions, and a link to it stays a link.
pub fn update<T: DeserializeOwned + Serialize>(
    path: &Path,
    command: Command,
    change: impl FnOnce(&mut Vec<T>) -> bool,
) -> Result<(), Error> {
    let real = resolved(path);
    let dir = real.parent().unwrap_or(&real);
    fs::create_dir_all(dir).at(&real)?;
    // Commands that accept at the same time must not drop each other's tables. The file itself
    // can't hold the lock, since it is replaced. Some file systems can't lock a folder.
    let _lock = File::open(dir).and_then(|dir| dir.lock().map(|()| dir));

    let text = text_of(path, false)?;
    let mut all = all_tables(&text).map_err(|why| bad_file(path, &why))?;
    let mut own = parse(&text, command).map_err(|why| bad_file(path, &why))?;
    if !change(&mut own) && real.exists() {
        return Ok(());
    }
    let own = Value::try_from(own).map_err(Error::cannot_run)?;
    all.insert(command.key().to_owned(), own);
    replace(&real, dir, &render(&all)).at(&real)
}

fn text_of(path: &Path, is_needed: bool) -> Result<String, Error> {
    match fs::read(path) {
        Ok(bytes) => Ok(decoded(&bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound && !is_needed => {
            Ok(render(&Table::new()))
        }
        Err(error) => Err(bad_file(path, &error.to_string())),
    }
}

fn bad_file(path: &Path, why: &str) -> Error {
    Error::BadInput(format!("{}: {}", path.display(), why.trim_end()))
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("damaged, or not a file of accepted findings: {cause}")
}

/// An array of tables for each command that has any.
fn all_tables(text: &str) -> Result<Table, String> {
    let mut all: Table = text.parse().map_err(damaged)?;
    // Checked first, because another version's keys would look misspelt.
    match all.remove("version") {
        Some(Value::Integer(VERSION)) => {}
        Some(other) => {
            return Err(format!(
                "version is {other}, but this release reads {VERSION}"
            ));
        }
        None => return Err(damaged("missing field `version`")),
    }
    for (key, value) in &all {
        if Command::ALL.iter().all(|it| it.key() != key) {
            return Err(damaged(format!("unknown field `{key}`")));
        }
        if tables_in(value).is_none() {
            return Err(damaged(format!("`{key}` must be written [[{key}]]")));
        }
    }
    Ok(all)
}

fn tables_in(value: &Value) -> Option<Vec<&Table>> {
    value.as_array()?.iter().map(Value::as_table).collect()
}

fn render(all: &Table) -> String {
    let mut text = format!(
        "{HEADER} `--accept` rewrites this file.\n\
         # Delete a line to make its finding count again.\n\
         version = {VERSION}\n"
    );
    for name in Command::ALL.map(Command::key) {
        for table in all.get(name).and_then(tables_in).unwrap_or_default() {
            text += &format!("\n[[{name}]]\n");
            text.extend(table.iter().map(|it| pair(it) + "\n"));
        }
    }
    text
}

fn pair((key, value): (&String, &Value)) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    let key = match !key.is_empty() && key.chars().all(is_bare) {
        true => key.clone(),
        false => quoted(key),
    };
    let value = match (value, tables_in(value)) {
        (Value::String(text), _) => quoted(text),
        (_, Some(tables)) => {
            let pairs = |table: &Table| Vec::from_iter(table.iter().map(pair)).join(", ");
            let lines = tables
                .iter()
                .map(|it| format!("    {{ {} }},\n", pairs(it)));
            format!("[\n{}]", String::from_iter(lines))
        }
        (other, None) => other.to_string(),
    };
    format!("{key} = {value}")
}

/// On one line, so that no conversion of line ends can change it.
fn quoted(text: &str) -> String {
    Value::from(text.replace('\n', " ")).to_string()
}

fn replace(path: &Path, dir: &Path, text: &str) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".ginproof.");
    let mut staged = (builder.permissions(Permissions::from_mode(0o666))).tempfile_in(dir)?;
    if let Ok(old) = path.metadata() {
        staged.as_file().set_permissions(old.permissions())?;
    }
    staged.write_all(text.as_bytes())?;
    staged.as_file().sync_all()?;
    staged.persist(path).map(drop).map_err(io::Error::from)
}
