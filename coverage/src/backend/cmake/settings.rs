//! `ginproof.toml`

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use toml::{Table, Value};

use super::paths::MANIFEST;
use crate::{Error, files};

pub(super) const FILE: &str = "ginproof.toml";
const VERSION: i64 = 1;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Settings {
    #[serde(rename = "version")]
    _version: Option<i64>,
    /// Paths from the root that the copies must hold.
    pub copy: Vec<PathBuf>,
    mutant_floor: Option<Value>,
    pub allow_unrun_functions: bool,
    pub cmake: Cmake,
    /// The globs of each unit's files. One that starts with `!` leaves files out.
    pub units: Option<BTreeMap<String, Vec<String>>>,
    floors: BTreeMap<String, Value>,
    branch_floors: BTreeMap<String, Value>,
    unit_floors: BTreeMap<String, Value>,
    pub mutants: Mutants,
}

#[derive(Clone, Debug, Default, Deserialize, Hash)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Cmake {
    /// The folder with the top `CMakeLists.txt`.
    pub source: PathBuf,
    pub args: Vec<String>,
    /// For every compile, after the gate's own.
    pub flags: Vec<String>,
    /// Lines for `sh`.
    pub prepare: Vec<String>,
    pub test_binaries: Vec<String>,
    /// For a generated file or folder, its original.
    pub generated: BTreeMap<PathBuf, PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Mutants {
    /// Macros like `NCCLCHECK`.
    pub check_macros: Vec<String>,
    /// Functions and macros that are left alone, as logging is.
    pub skip_calls: Vec<String>,
    /// Those that are not, whatever their names say.
    pub mutate_calls: Vec<String>,
    pub address_sanitizer: Option<bool>,
}

impl Settings {
    /// The defaults, if `root` has no such file.
    pub fn read(root: &Path) -> Result<Self, Error> {
        match files::read_text(&root.join(FILE)) {
            Ok(text) => Self::parse(&text),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(invalid(error)),
        }
    }

    fn parse(text: &str) -> Result<Self, Error> {
        // Checked first, because another version's keys would look misspelt.
        let table: Table = text.parse().map_err(invalid)?;
        if let Some(other) = (table.get("version")).filter(|it| **it != Value::Integer(VERSION)) {
            return Err(invalid(format!(
                "version is {other}, but this release reads {VERSION}"
            )));
        }
        let mut settings: Self = toml::from_str(text).map_err(invalid)?;
        let cmake = &mut settings.cmake;
        cmake.source = inside(&cmake.source, "source")?;
        let pair = |(made, from): (&PathBuf, &PathBuf)| {
            Ok((inside(made, "generated")?, inside(from, "generated")?))
        };
        cmake.generated = cmake
            .generated
            .iter()
            .map(pair)
            .collect::<Result<_, Error>>()?;
        if settings
            .units
            .as_ref()
            .is_some_and(|it| it.is_empty() || it.values().any(Vec::is_empty))
        {
            return Err(invalid(
                "`units` has an empty list, so nothing would be judged",
            ));
        }
        settings.floors()?;
        settings.mutant_floor()?;
        Ok(settings)
    }

    /// Fails for a path that is not there, before anything is built.
    pub fn check_paths(&self, root: &Path) -> Result<(), Error> {
        let source = &self.cmake.source;
        // A prepare step may be what writes it.
        if !root.join(source).join(MANIFEST).is_file() && self.cmake.prepare.is_empty() {
            let source = Path::new(".").join(source).join(MANIFEST);
            return Err(invalid(format!(
                "there is no {}: set `source` under [cmake]",
                source.display()
            )));
        }
        let originals = self.cmake.generated.values().map(|it| ("generated", it));
        let mut named = self.copy.iter().map(|it| ("copy", it)).chain(originals);
        match named.find(|it| !root.join(it.1).exists()) {
            Some((key, path)) => Err(invalid(format!(
                "`{key}` names {}, which is not there",
                path.display()
            ))),
            None => Ok(()),
        }
    }

    /// Those of lines, of branches and of units.
    pub fn floors(&self) -> Result<[BTreeMap<String, f64>; 3], Error> {
        let read = |table: &BTreeMap<String, Value>| {
            let floor = |(path, value): (&String, _)| {
                Ok((
                    path.clone(),
                    percentage(&format!("the floor of `{path}`"), value)?,
                ))
            };
            table.iter().map(floor).collect::<Result<_, Error>>()
        };
        Ok([
            read(&self.floors)?,
            read(&self.branch_floors)?,
            read(&self.unit_floors)?,
        ])
    }

    pub fn mutant_floor(&self) -> Result<Option<f64>, Error> {
        (self
            .mutant_floor
            .as_ref()
            .map(|it| percentage("`mutant-floor`", it)))
        .transpose()
    }
}

/// `path` without `./`. A build outside the root would write to the user's files.
fn inside(path: &Path, key: &str) -> Result<PathBuf, Error> {
    match path
        .components()
        .all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
    {
        true => Ok(files::normalized(path)),
        false => Err(invalid(format!(
            "`{key}` names {}, which is not a path below this file's folder",
            path.display()
        ))),
    }
}

fn percentage(what: &str, value: &Value) -> Result<f64, Error> {
    let number = value.as_float().or(value.as_integer().map(|it| it as f64));
    let hint = if value.is_table() {
        " (put a path with a dot in quotes)"
    } else {
        ""
    };
    let bad = || invalid(format!("{what} must be a number from 0 to 100{hint}"));
    number
        .filter(|it| (0.0..=100.0).contains(it))
        .ok_or_else(bad)
}

pub(super) fn invalid(why: impl std::fmt::Display) -> Error {
    Error::BadInput(format!("{FILE}: {}", why.to_string().trim_end()))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("[cmake]\ntest_binaries = []", "unknown field `test_binaries`")]
    #[case("[flors]", "unknown field `flors`")]
    #[case("[mutants]\nasan = false", "expected one of `check-macros`")]
    #[case("version = 2\nnew = 1", "version is 2, but this release reads 1")]
    #[case("[cmake]\nargs = '-DA'", "expected a sequence")]
    #[case("[cmake]\nsource = '../a'", "not a path below")]
    #[case("[cmake]\ngenerated = { '/a' = 'b' }", "not a path below")]
    #[case("[units]\na = []", "empty list")]
    #[case("[floors]\nsrc = 101", "from 0 to 100")]
    #[case("[branch-floors]\na.c = 90", "in quotes")]
    #[case("mutant-floor = nan", "`mutant-floor` must be a number")]
    #[case("[cmake", "unclosed table")]
    fn a_bad_file_is_refused(#[case] text: &str, #[case] cause: &str) {
        let error = Settings::parse(text).unwrap_err().to_string();
        assert!(error.starts_with(FILE) && error.contains(cause), "{error}");
    }
}
