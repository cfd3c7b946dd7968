//! `mutants.toml`. cargo-mutants validates and applies it; we read the keys that both engines
//! have to agree on.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Options;
use crate::{Error, files};

const FILTERS: [&str; 4] = ["examine_globs", "examine_re", "exclude_globs", "exclude_re"];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    pub additional_cargo_args: Vec<String>,
    pub additional_cargo_test_args: Vec<String>,
    pub all_features: bool,
    pub cap_lints: bool,
    pub copy_vcs: bool,
    pub exclude_globs: Vec<String>,
    pub exclude_re: Vec<String>,
    pub features: Vec<String>,
    pub minimum_test_timeout: Option<f64>,
    pub no_default_features: bool,
    pub profile: Option<String>,
    pub sharding: Option<String>,
    pub test_package: Vec<String>,
    pub test_workspace: bool,
    /// Every key, ours or not.
    #[serde(skip)]
    pub table: toml::Table,
    #[serde(skip)]
    pub path: Option<PathBuf>,
}

impl Config {
    pub fn load(root: &Path, options: &Options) -> Result<Self, Error> {
        let usual = [".cargo/mutants.toml", "mutants.toml"].map(|name| root.join(name));
        // A dangling link is an error here, since ignoring it would drop the whole file.
        let found = usual
            .into_iter()
            .find(|path| path.symlink_metadata().is_ok());
        options
            .config
            .clone()
            .or(found)
            .map_or_else(|| Ok(Self::default()), |path| Self::read(&path))
    }

    fn read(path: &Path) -> Result<Self, Error> {
        let bad =
            |why: &dyn std::fmt::Display| Error::BadInput(format!("{}: {why}", path.display()));
        let mut text = files::read_text(path).map_err(|error| bad(&error))?;
        // Git without symbolic links checks a link out as the text of its target.
        if text.trim() == "../mutants.toml" {
            text =
                files::read_text(&path.with_file_name(text.trim())).map_err(|error| bad(&error))?;
        }
        let config: Self = toml::from_str(&text).map_err(|error| bad(&error))?;
        let table = text.parse().map_err(|error| bad(&error))?;
        if config
            .minimum_test_timeout
            .is_some_and(|seconds| !(0.0..=1e6).contains(&seconds))
        {
            return Err(bad(
                &"minimum_test_timeout must be from 0 to 1000000 seconds",
            ));
        }
        Ok(Self {
            table,
            path: Some(path.into()),
            ..config
        })
    }

    /// The keys that say what the mutants are, without those that select among them.
    pub fn unfiltered(&self) -> toml::Table {
        let mut table = self.table.clone();
        table.retain(|key, _| !FILTERS.contains(&key));
        table
    }
}
