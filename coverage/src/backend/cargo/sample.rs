//! A workspace for tests: real source files, and what Cargo would say of them.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;

use super::workspace::Workspace;

pub(crate) struct Sample {
    pub workspace: Workspace,
    _dir: TempDir,
}

impl Sample {
    /// Each package's `src/lib.rs`.
    pub const SOURCE: &str = "pub fn f() -> u8 {\n    1\n}\n";

    /// Libraries. One called `x-one` lies in `one`.
    pub fn with_packages(names: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let root = dir.path().join("workspace");
        let package = |name: &&str| {
            let dir = root.join(name.trim_start_matches("x-"));
            json!({
                "name": name, "id": name, "version": "0.1.0", "dependencies": [],
                "manifest_path": dir.join("Cargo.toml"),
                "targets": [{"name": name, "kind": ["lib"], "doctest": false,
                              "src_path": dir.join("src/lib.rs")}],
            })
        };
        let packages: Vec<_> = names.iter().map(package).collect();
        let metadata = json!({
            "workspace_root": root, "target_directory": root.join("target"), "packages": packages,
        });
        let sample = Self {
            workspace: serde_json::from_value(metadata).unwrap(),
            _dir: dir,
        };
        for package in &sample.workspace.packages {
            sample.write(package.targets[0].src_path.as_str(), Self::SOURCE);
        }
        sample
    }

    pub fn depend(&mut self, user: &str, used: &str) -> &mut Self {
        let dependency = json!({
            "name": used, "path": self.workspace.member(used, "").unwrap().dir(), "req": "*",
            "kind": null, "optional": false, "uses_default_features": true, "features": [],
        });
        let mut packages = self.workspace.packages.iter_mut();
        let user = packages.find(|it| it.name == user).unwrap();
        user.dependencies
            .push(serde_json::from_value(dependency).unwrap());
        self
    }

    pub fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.workspace.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }
}
