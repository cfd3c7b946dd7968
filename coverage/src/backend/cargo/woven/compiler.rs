//! Sets Cargo up to build woven code, without touching a manifest or rebuilding a dependency.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::backend::cargo::cargo_test::doctests::Action;
use crate::backend::cargo::cargo_test::write_script;
use crate::backend::cargo::sandbox::{CAP_LINTS, Sandbox, TestScope};
use crate::backend::cargo::tools;
use crate::error::At;
use crate::{Error, step};

const SWITCH: &str = include_str!("switch.rs");
/// Lints that a switch triggers by itself.
const SWITCH_LINTS: [&str; 4] = [
    "unreachable_code",
    "unused_braces",
    "unused_parens",
    "unused_crate_dependencies",
];

pub(super) struct Compiler {
    /// For `RUSTC_WORKSPACE_WRAPPER`. Cargo keeps what it builds apart from plain builds.
    wrapper: PathBuf,
    /// Holds the library of the switch.
    dir: PathBuf,
    /// Where woven code looks for the files in which it records its sites.
    pub reach_dir: PathBuf,
}

impl Compiler {
    pub fn prepare(sandbox: &Sandbox) -> Result<Self, Error> {
        let version = step::run(tools::rustc(&sandbox.copy.root).arg("-vV"))?;
        let reach_dir = sandbox.copy.home.join("reach");
        fs::create_dir_all(&reach_dir).at(&reach_dir)?;

        // Cargo knows the wrapper only by its path, so whatever it depends on goes into that.
        let mut hasher = DefaultHasher::new();
        let root = &sandbox.copy.root;
        (SWITCH, SWITCH_LINTS, version, root, sandbox.caps_lints()).hash(&mut hasher);
        let name = format!("switch-{:016x}", hasher.finish());
        let dir = sandbox.copy.home.join(&name);
        let wrapper = dir.join("rustc");
        if !wrapper.exists() {
            let source = sandbox.copy.write(&format!("{name}/switch.rs"), SWITCH)?;
            let mut rustc = tools::rustc(root);
            rustc.args(["--crate-name=__ginproof", "--crate-type=rlib"]);
            rustc.args(["--edition=2021", "-Copt-level=1", "--out-dir"]);
            rustc.arg(&dir).arg(source);
            step::run(rustc.env("GINPROOF_REACH_DIR", &reach_dir))?;
            let staged = dir.join("staged");
            write_script(&staged, &[], &script(sandbox, &dir))?;
            fs::rename(&staged, &wrapper).at(&wrapper)?;
        }
        Ok(Self {
            wrapper,
            dir,
            reach_dir,
        })
    }

    /// [`Sandbox::doctests`] for the woven tree.
    pub fn doctests(
        &self,
        sandbox: &Sandbox,
        scope: &TestScope,
        action: Action,
    ) -> Result<Command, Error> {
        Ok(self.woven(sandbox.doctests(scope, action, &link_flags(&self.dir))?))
    }

    /// Makes `command`, which is Cargo or nextest, able to build the woven tree.
    pub fn woven(&self, mut command: Command) -> Command {
        command.env("RUSTC_WORKSPACE_WRAPPER", &self.wrapper);
        // Each crate is built once, which is a third cheaper when it is not incremental.
        command.env("CARGO_INCREMENTAL", "0");
        command
    }
}

/// The flags that give a crate the switch in `dir`.
fn link_flags(dir: &Path) -> [String; 2] {
    let dir = dir.display();
    [
        format!("--extern=__ginproof={dir}/lib__ginproof.rlib"),
        format!("-Ldependency={dir}"),
    ]
}

fn script(sandbox: &Sandbox, dir: &Path) -> String {
    let root = shell_words::quote(&sandbox.copy.root.to_string_lossy()).into_owned();
    let mut flags = Vec::from(link_flags(dir));
    flags.extend(["-Cdebuginfo=0", "-Cstrip=debuginfo"].map(String::from));
    flags.extend(SWITCH_LINTS.map(|lint| format!("--force-warn={lint}")));
    let cap = sandbox.copy.home.join(CAP_LINTS);
    let cap = shell_words::join(sandbox.caps_lints().then(|| cap.to_string_lossy()));
    format!(
        "[[ $CARGO_MANIFEST_DIR/ == {root}/* ]] || exec \"$@\"\n\
         exec {cap} \"$@\" {}\n",
        shell_words::join(flags)
    )
}
