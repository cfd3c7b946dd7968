//! A workspace, as `cargo metadata` describes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::camino::Utf8PathBuf;
use cargo_metadata::{Dependency, Target};
use serde::Deserialize;
use serde_json::Value;

use super::tools;
use crate::{Error, files, step};

/// The members of a workspace, without their dependencies.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Workspace {
    #[serde(rename = "workspace_root")]
    pub root: PathBuf,
    pub target_directory: PathBuf,
    pub packages: Vec<Package>,
    /// `[workspace.metadata]`
    #[serde(default)]
    pub metadata: Value,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Package {
    pub name: String,
    pub id: String,
    pub version: String,
    pub manifest_path: Utf8PathBuf,
    pub targets: Vec<Target>,
    pub dependencies: Vec<Dependency>,
    #[serde(default)]
    pub features: BTreeMap<String, Vec<String>>,
    /// `[package.metadata]`
    #[serde(default)]
    pub metadata: Value,
}

impl Workspace {
    pub fn load(dir: &Path) -> Result<Self, Error> {
        let no_workspace = |why: &str| {
            Error::BadInput(format!(
                "no usable Cargo workspace at {}: {why}",
                dir.display()
            ))
        };
        if !dir.is_dir() {
            return Err(no_workspace("it is not a directory"));
        }
        let output =
            step::attempt(cargo(dir).args(["metadata", "--no-deps", "--format-version=1"]))?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(no_workspace(
                stderr.trim_start_matches("error: ").trim_end(),
            ));
        }
        let mut workspace: Self = serde_json::from_slice(&output.stdout)
            .map_err(|error| Error::CannotRun(format!("cannot read `cargo metadata`: {error}")))?;
        workspace.packages.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(workspace)
    }

    /// The member called `name`. `origin` is the flag or key that names it, for the error.
    pub fn member(&self, name: &str, origin: &str) -> Result<&Package, Error> {
        let found = self.packages.iter().find(|package| package.name == name);
        found.ok_or_else(|| {
            let members: Vec<_> = self.packages.iter().map(|package| &*package.name).collect();
            Error::BadInput(format!(
                "{origin} names `{name}`, but the workspace's packages are {}",
                members.join(", ")
            ))
        })
    }

    /// `path` from the root, if it is inside the workspace.
    pub fn relative(&self, path: &Path) -> Option<String> {
        files::relative(&self.root, path)
    }

    /// The root file of each build script.
    pub fn build_scripts(&self) -> impl Iterator<Item = &Path> {
        let targets = self.packages.iter().flat_map(|it| &it.targets);
        let scripts = targets.filter(|target| target.is_custom_build());
        scripts.map(|script| script.src_path.as_std_path())
    }

    /// Every Rust file below the root, except those in build directories.
    pub fn rust_files(&self) -> Vec<PathBuf> {
        files::rust_files(&self.root, &self.target_directory)
    }

    /// The same workspace, in a copy of it at `root`.
    pub fn copied_to(&self, root: &Path) -> Self {
        let mut copy = self.clone();
        let rebase = |path: &mut Utf8PathBuf| {
            if let Ok(inside) = path.strip_prefix(&self.root) {
                // Cargo itself refuses a path that is not UTF-8.
                *path = root.join(inside).display().to_string().into();
            }
        };
        for package in &mut copy.packages {
            rebase(&mut package.manifest_path);
            (package.targets.iter_mut()).for_each(|it| rebase(&mut it.src_path));
            (package.dependencies.iter_mut()).for_each(|it| it.path.iter_mut().for_each(rebase));
        }
        (copy.root, copy.target_directory) = (root.into(), root.join("target"));
        copy
    }
}

impl Package {
    pub fn dir(&self) -> &Path {
        let manifest = self.manifest_path.as_std_path();
        manifest.parent().unwrap_or(manifest)
    }

    /// Names the package to Cargo even if a dependency has the same name.
    pub fn spec(&self) -> String {
        format!("{}@{}", self.name, self.version)
    }

    /// Whether `--features` takes `NAME` or `PACKAGE/NAME` in a build of this package alone.
    pub fn takes_feature(&self, feature: &str) -> bool {
        let Some((owner, _)) = feature.split_once('/') else {
            return self.features.contains_key(feature);
        };
        let used = self.dependencies.iter();
        let mut names = used.map(|it| it.rename.as_ref().unwrap_or(&it.name));
        owner == self.name || names.any(|name| name == owner.trim_end_matches('?'))
    }

    /// Whether `cargo test` looks for doctests in it.
    pub fn has_doctests(&self) -> bool {
        self.targets.iter().any(|target| target.doctest)
    }

    pub fn is_proc_macro(&self) -> bool {
        self.targets.iter().any(Target::is_proc_macro)
    }

    pub fn depends_on(&self, other: &Self) -> bool {
        let mut paths = self.dependencies.iter().flat_map(|it| &it.path);
        paths.any(|path| path == other.dir())
    }

    /// Its library and binaries, without the targets that test or build them.
    pub fn products(&self) -> impl Iterator<Item = &Target> {
        let targets = self.targets.iter();
        targets.filter(|it| {
            !(it.is_test() || it.is_bench() || it.is_example() || it.is_custom_build())
        })
    }
}

/// Cargo, run in `dir` so that the toolchain and configuration of that place hold.
pub(crate) fn cargo(dir: &Path) -> Command {
    let mut command = Command::new("cargo");
    command.current_dir(dir).env("PATH", tools::search_path());
    command
}
