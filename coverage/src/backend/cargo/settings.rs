//! `[workspace.metadata.ginproof]`

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::workspace::Workspace;
use crate::Error;

pub(super) const TABLE: &str = "[workspace.metadata.ginproof]";
const VERSION: u32 = 1;

#[derive(Debug, Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a table"
)]
pub(super) struct Settings {
    #[serde(rename = "version")]
    _version: Option<u32>,
    /// The packages that are judged; all of them by default.
    units: Option<Vec<String>>,
    /// The packages whose tests measure the lines, and judge the mutants unless `mutants.toml`
    /// chooses others.
    pub test_packages: Option<Vec<String>>,
    /// For a unit, the test binaries that count as its own.
    pub tests: BTreeMap<String, Vec<String>>,
    /// Paths from the root that the copy for the mutants must hold.
    pub copy: Vec<PathBuf>,
    floors: BTreeMap<String, Value>,
    /// For a unit, the share of all its lines together.
    unit_floors: BTreeMap<String, Value>,
    /// The share of mutants that must be caught.
    #[serde(deserialize_with = "even_null")]
    mutant_floor: Option<Value>,
    /// For code that runs where no lines are counted, as in a child that ends with `_exit`.
    pub allow_unrun_functions: bool,
    /// Tables like this one, each of which takes its place when a run names it.
    profiles: BTreeMap<String, Settings>,
}

impl Settings {
    pub fn of(workspace: &Workspace, profile: Option<&str>) -> Result<Self, Error> {
        refuse_stray_tables(workspace)?;
        let mut settings = match workspace.metadata.get("ginproof") {
            Some(table) => Self::parse(table)?,
            None => Self::default(),
        };
        if let Some(name) = profile {
            let missing = || invalid(format!("there is no table `profiles.{name}`"));
            settings = settings.profiles.remove(name).ok_or_else(missing)?;
            if !settings.profiles.is_empty() {
                return Err(invalid(format!(
                    "`profiles.{name}` has profiles of its own"
                )));
            }
        }
        settings.check_names(workspace)?;
        Ok(settings)
    }

    fn check_names(&self, workspace: &Workspace) -> Result<(), Error> {
        let lists = [
            ("units", &self.units),
            ("test-packages", &self.test_packages),
        ];
        for (key, names) in lists {
            if names.as_ref().is_some_and(Vec::is_empty) {
                return Err(invalid(format!(
                    "`{key}` is empty, so nothing would be judged"
                )));
            }
            for name in names.iter().flatten() {
                workspace.member(name, &format!("{TABLE}: `{key}`"))?;
            }
        }
        if let Some(path) = self
            .copy
            .iter()
            .find(|it| !workspace.root.join(it).exists())
        {
            return Err(invalid(format!(
                "`copy` names {}, which is not there",
                path.display()
            )));
        }
        for unit in self.unit_floors.keys() {
            workspace.member(unit, &format!("{TABLE}: `unit-floors`"))?;
        }
        for (unit, binaries) in &self.tests {
            workspace.member(unit, &format!("{TABLE}: `tests`"))?;
            let targets = || {
                workspace
                    .packages
                    .iter()
                    .flat_map(|package| &package.targets)
            };
            if let Some(name) = binaries
                .iter()
                .find(|name| targets().all(|t| t.name != **name))
            {
                return Err(invalid(format!(
                    "`tests` names `{name}`, which is no test binary"
                )));
            }
        }
        Ok(())
    }

    fn parse(table: &Value) -> Result<Self, Error> {
        // Checked first, because another version's keys would look misspelt.
        if let Some(other) = table.get("version").filter(|version| **version != VERSION) {
            return Err(invalid(format!(
                "version is {other}, but this release reads {VERSION}"
            )));
        }
        if !table.is_object() {
            return Err(invalid("it must be a table"));
        }
        serde_path_to_error::deserialize(table).map_err(invalid)
    }

    pub fn has_unit(&self, name: &str) -> bool {
        self.units
            .as_ref()
            .is_none_or(|units| units.iter().any(|unit| unit == name))
    }

    pub fn unit_floors(&self) -> Result<BTreeMap<String, f64>, Error> {
        let floor = |(unit, value): (&String, _)| match self.has_unit(unit) {
            true => Ok((unit.clone(), percentage(unit, value)?)),
            false => Err(invalid(format!(
                "`unit-floors` names `{unit}`, which `units` does not"
            ))),
        };
        self.unit_floors.iter().map(floor).collect()
    }

    pub fn mutant_floor(&self) -> Result<Option<f64>, Error> {
        let bad = |_| invalid("`mutant-floor` must be a number from 0 to 100");
        let floor = self.mutant_floor.as_ref();
        floor.map(|it| percentage("", it).map_err(bad)).transpose()
    }

    pub fn floors(&self) -> Result<BTreeMap<String, f64>, Error> {
        let floor = |(path, value): (&String, _)| Ok((path.clone(), percentage(path, value)?));
        self.floors.iter().map(floor).collect()
    }
}

fn even_null<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

fn percentage(of: &str, value: &Value) -> Result<f64, Error> {
    // Cargo hands on TOML's nan and inf as null.
    let percent = value.as_f64().filter(|it| (0.0..=100.0).contains(it));
    percent.ok_or_else(|| {
        let hint = match value {
            Value::Object(_) => " (put a path with a dot in quotes)",
            _ => "",
        };
        invalid(format!(
            "the floor of `{of}` must be a number from 0 to 100{hint}"
        ))
    })
}

/// Cargo accepts any metadata, so floors in a misspelt or misplaced table would silently not apply.
fn refuse_stray_tables(workspace: &Workspace) -> Result<(), Error> {
    let ours = |metadata: &Value| -> Vec<String> {
        let keys = metadata
            .as_object()
            .into_iter()
            .flat_map(|table| table.keys());
        let near = |key: &&String| strsim::osa_distance(&key.to_lowercase(), "ginproof") <= 2;
        keys.filter(near).cloned().collect()
    };
    if let Some(key) = ours(&workspace.metadata)
        .iter()
        .find(|key| *key != "ginproof")
    {
        return Err(Error::BadInput(format!(
            "[workspace.metadata.{key}] is not read: write {TABLE}"
        )));
    }
    for package in &workspace.packages {
        if let Some(key) = ours(&package.metadata).first() {
            return Err(Error::BadInput(format!(
                "[package.metadata.{key}] of {} is not read: move it to {TABLE} in the root Cargo.toml",
                package.name
            )));
        }
    }
    Ok(())
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::BadInput(format!("{TABLE}: {why}"))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(json!({"flors": {}}), "unknown field `flors`")]
    #[case(json!({"version": 2, "new": 1}), "version is 2, but this release reads 1")]
    #[case(json!({"units": "a"}), "units: invalid type")]
    #[case(json!([]), "must be a table")]
    #[case(json!({"floors": {"src": 100.01}}), "from 0 to 100")]
    #[case(json!({"floors": {"src": -1}}), "from 0 to 100")]
    #[case(json!({"floors": {"src": "90"}}), "from 0 to 100")]
    #[case(json!({"floors": {"lib": {"rs": 90}}}), "in quotes")]
    #[case(json!({"mutant-floor": 101}), "`mutant-floor` must be a number from 0 to 100")]
    #[case(json!({"mutant-floor": null}), "`mutant-floor` must be a number from 0 to 100")]
    fn a_bad_table_is_refused(#[case] table: Value, #[case] cause: &str) {
        let floors = Settings::parse(&table).and_then(|it| it.floors().and(it.mutant_floor()));
        let error = floors.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
