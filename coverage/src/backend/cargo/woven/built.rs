//! Which mutants' code the compiler saw, by its own record.
//!
//! A mutant that is not built passes the gate, so every doubt is settled the other way.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::weave::{MARKER, WovenMutant};
use crate::backend::cargo::sandbox::Sandbox;

#[derive(Default)]
pub(super) struct Built {
    markers: HashSet<usize>,
    in_build_scripts: HashSet<usize>,
    /// Whether the compiler's records were found at all.
    found_records: bool,
    /// Packages with a library or a program that the tests merely didn't need.
    partly_built: HashSet<String>,
}

impl Built {
    /// Reads the dependency files written `since` the weave began. `roots` were built.
    pub fn read(sandbox: &Sandbox, since: SystemTime, roots: &[PathBuf]) -> Self {
        let mut built = Self::default();
        built.scan(&sandbox.copy.target(), since, 0);
        for package in &sandbox.workspace.packages {
            let was_built = |root: &Path| {
                let root = sandbox.workspace.relative(root);
                root.is_some_and(|root| roots.contains(&sandbox.copy.root.join(root)))
            };
            let mut products = package.products();
            if products
                .any(|it| it.required_features.is_empty() && !was_built(it.src_path.as_ref()))
            {
                built.partly_built.insert(package.name.clone());
            }
        }
        built
    }

    fn scan(&mut self, dir: &Path, since: SystemTime, depth: usize) {
        // The deepest are in TRIPLE/PROFILE/build/PACKAGE.
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.ends_with(".d") {
                self.found_records = true;
                let modified = entry.metadata().and_then(|file| file.modified());
                if modified.is_ok_and(|time| time < since) {
                    continue;
                }
                let text = fs::read_to_string(entry.path()).unwrap_or_default();
                let read = text.lines().filter_map(|line| {
                    let variable = line.strip_prefix("# env-dep:")?;
                    variable.strip_prefix(MARKER)?.parse::<usize>().ok()
                });
                self.in_build_scripts
                    .extend(read.clone().filter(|_| name.starts_with("build_script_")));
                self.markers.extend(read);
            } else if depth < 4
                && name != "incremental"
                && name != ".fingerprint"
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
            {
                self.scan(&entry.path(), since, depth + 1);
            }
        }
    }

    pub fn has_file_of(&self, woven: &WovenMutant) -> bool {
        self.markers.contains(&woven.markers[0]) || !self.found_records
    }

    /// Whether a `cfg` or a missing feature keeps the mutant's code out of the build.
    pub fn is_configured_out(&self, woven: &WovenMutant) -> bool {
        if self.has_file_of(woven) {
            self.found_records && !self.markers.contains(&woven.markers[1])
        } else {
            !self.partly_built.contains(&woven.mutant.package)
        }
    }

    /// Whether a build script includes the mutant's file.
    pub fn runs_in_build_script(&self, woven: &WovenMutant) -> bool {
        self.in_build_scripts.contains(&woven.markers[0])
    }
}
