//! What Cargo says of a workspace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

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
    pub manifest_path: PathBuf,
    pub targets: Vec<Target>,
    pub dependencies: Vec<Dependency>,
    #[serde(default)]
    pub features: BTreeMap<String, Vec<String>>,
    /// `[package.metadata]`
    #[serde(default)]
    pub metadata: Value,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Target {
    pub name: String,
    pub kind: Vec<String>,
    pub src_path: PathBuf,
    #[serde(default, rename = "required-features")]
    pub required_features: Vec<String>,
    /// Whether `cargo test` runs it.
    #[serde(default)]
    pub test: bool,
    #[serde(default)]
    doctest: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Dependency {
    pub name: String,
    pub rename: Option<String>,
    pub path: Option<PathBuf>,
    /// `dev`, `build`, or none for an ordinary one.
    pub kind: Option<String>,
}

impl Workspace {
    /// The workspace that holds `dir`.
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
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(no_workspace(said.trim_start_matches("error: ").trim_end()));
        }
        let mut workspace: Self = serde_json::from_slice(&output.stdout)
            .map_err(|error| Error::CannotRun(format!("cannot read `cargo metadata`: {error}")))?;
        workspace.packages.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(workspace)
    }

    /// The member called `name`. `origin` says who asks, for the error.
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

    /// Every Rust file below the root, but for those in build directories.
    pub fn rust_files(&self) -> Vec<PathBuf> {
        files::rust_files(&self.root, &self.target_directory)
    }

    /// The same workspace, in a copy of it at `root`.
    pub fn copied_to(&self, root: &Path) -> Self {
        let mut copy = self.clone();
        let rebase = |path: &mut PathBuf| {
            if let Ok(inside) = path.strip_prefix(&self.root) {
                *path = root.join(inside);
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
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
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
        self.targets.iter().any(|target| target.is("proc-macro"))
    }

    pub fn depends_on(&self, other: &Self) -> bool {
        let mut paths = self
            .dependencies
            .iter()
            .filter_map(|dependency| dependency.path.as_ref());
        paths.any(|path| path == other.dir())
    }
}

impl Target {
    pub fn is(&self, kind: &str) -> bool {
        self.kind.iter().any(|own| own == kind)
    }

    /// A library or a binary, as opposed to what tests or builds one.
    pub fn is_product(&self) -> bool {
        !["test", "bench", "example", "custom-build"]
            .iter()
            .any(|kind| self.is(kind))
    }
}

/// Cargo, run in `dir` so that the toolchain and configuration of that place hold.
pub(crate) fn cargo(dir: &Path) -> Command {
    let mut command = Command::new("cargo");
    command.current_dir(dir).env("PATH", tools::search_path());
    command
}
