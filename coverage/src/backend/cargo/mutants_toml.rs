//! `mutants.toml`. cargo-mutants refuses unknown keys and applies those that make the list of
//! mutants. Each of the others is applied here, or refused.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::test_arguments::TestArguments;
use super::workspace::Workspace;
use crate::engine::copy::{Contents, CopyFilter};
use crate::model::{TestFlags, TestTool};
use crate::{Error, files};

const FILTERS: [&str; 4] = ["examine_globs", "examine_re", "exclude_globs", "exclude_re"];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct MutantsToml {
    pub additional_cargo_args: Vec<String>,
    pub additional_cargo_test_args: Vec<String>,
    pub all_features: bool,
    pub build_timeout_multiplier: Option<f64>,
    pub cap_lints: Option<bool>,
    copy_target: bool,
    pub copy_vcs: bool,
    pub examine_globs: Vec<String>,
    pub examine_re: Vec<String>,
    pub exclude_globs: Vec<String>,
    pub exclude_re: Vec<String>,
    pub features: Vec<String>,
    pub gitignore: Option<bool>,
    pub minimum_test_timeout: Option<f64>,
    pub no_default_features: bool,
    pub output: Option<PathBuf>,
    pub profile: Option<String>,
    pub sharding: Option<String>,
    pub skip_calls: Vec<String>,
    pub test_package: Vec<String>,
    pub test_tool: Option<TestTool>,
    pub test_workspace: Option<bool>,
    pub timeout_multiplier: Option<f64>,
    /// Every key, ours or not.
    #[serde(skip)]
    pub table: toml::Table,
    #[serde(skip)]
    pub path: Option<PathBuf>,
}

impl MutantsToml {
    /// The file that is `named`, or else the usual one, if a mutation run can follow it.
    pub fn load(root: &Path, named: Option<&Path>) -> Result<Self, Error> {
        let config = Self::parse(root, named)?;
        match (config.refusal(), &config.path) {
            (Some(why), Some(path)) => Err(Error::BadInput(format!("{}: {why}", path.display()))),
            _ => Ok(config),
        }
    }

    /// The same file, whatever its values.
    pub fn parse(root: &Path, named: Option<&Path>) -> Result<Self, Error> {
        let usual = [".cargo/mutants.toml", "mutants.toml"].map(|name| root.join(name));
        // A dangling link is an error here, since ignoring it would drop the whole file.
        let found = usual
            .into_iter()
            .find(|path| path.symlink_metadata().is_ok());
        named
            .map(PathBuf::from)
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
        let path = Some(path.into());
        Ok(Self {
            table,
            path,
            ..config
        })
    }

    fn refusal(&self) -> Option<&'static str> {
        let is_bad =
            |value: Option<f64>, least| value.is_some_and(|it| !(least..=1e6).contains(&it));
        if is_bad(self.minimum_test_timeout, 0.0) {
            Some("minimum_test_timeout must be from 0 to 1000000 seconds")
        } else if is_bad(self.timeout_multiplier, 1.0) {
            Some("timeout_multiplier must be from 1 to 1000000")
        } else if is_bad(self.build_timeout_multiplier, 1.0) {
            Some("build_timeout_multiplier must be from 1 to 1000000")
        } else {
            self.copy_target.then_some(
                "copy_target = true is not supported: the copy has a target directory of its own, \
                 which is kept between runs. Remove the key",
            )
        }
    }

    /// Adds the command line's flags to the keys that hold the same, also in the table, which
    /// the digest of a run is made from.
    pub fn add_flags(&mut self, flags: &TestFlags, arguments: &TestArguments) {
        for flag in flags.flags() {
            let for_cargo = self
                .additional_cargo_test_args
                .iter()
                .take_while(|it| *it != "--");
            let mut given = for_cargo.chain(&self.additional_cargo_args);
            // Cargo refuses a flag that is given twice.
            if !given.any(|it| *it == flag || it == "-r" && flag == "--release") {
                self.additional_cargo_args.push(flag);
            }
        }
        self.profile.take_if(|_| flags.release);
        let (words, for_tests) = (arguments.words(), &mut self.additional_cargo_test_args);
        if !words.is_empty() && for_tests.iter().all(|it| it != "--") {
            for_tests.push("--".into());
        }
        let is_repeated =
            |it: &String| it.starts_with("--") && it != "--skip" && for_tests.contains(it);
        let words = Vec::from_iter(words.into_iter().filter(|it| !is_repeated(it)));
        for_tests.extend(words);
        for (key, list) in [
            ("additional_cargo_args", &self.additional_cargo_args),
            (
                "additional_cargo_test_args",
                &self.additional_cargo_test_args,
            ),
        ] {
            self.table.insert(key.into(), list.clone().into());
        }
    }

    /// The packages that `test_workspace` or `test_package` chooses, if either does.
    pub fn test_packages(&self, workspace: &Workspace) -> Result<Option<Vec<String>>, Error> {
        for name in &self.test_package {
            workspace.member(name, "test_package")?;
        }
        let members = workspace.packages.iter().map(|it| it.name.clone());
        Ok(match self.test_workspace {
            Some(true) => Some(members.collect()),
            _ => Some(self.test_package.clone()).filter(|it| !it.is_empty()),
        })
    }

    /// What to copy of `workspace`, with the `wanted` paths, in a run whose reports go to `out`.
    pub fn contents(
        &self,
        workspace: &Workspace,
        wanted: &[PathBuf],
        out: &Path,
    ) -> Result<Contents, Error> {
        let filter = CopyFilter {
            wanted,
            gitignore: self.gitignore,
            version_control: self.copy_vcs,
            out,
            lock_file: Some("Cargo.lock"),
        };
        let used = workspace.packages.iter().flat_map(|it| &it.dependencies);
        let used = Vec::from_iter(used.filter_map(|it| Some(it.path.as_ref()?.as_std_path())));
        let targets = [
            workspace.root.join("target"),
            workspace.target_directory.clone(),
        ];
        filter.contents(&workspace.root, &targets, &used)
    }

    /// The keys that say what the mutants are, without those that select among them.
    pub fn unfiltered(&self) -> toml::Table {
        let mut table = self.table.clone();
        table.retain(|key, _| !FILTERS.contains(&key));
        table
    }
}
