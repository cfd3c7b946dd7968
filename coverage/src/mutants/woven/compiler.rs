//! Sets Cargo up to build woven code, without touching a manifest or rebuilding a dependency.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde::Deserialize;

use crate::error::At;
use crate::mutants::lab::{Lab, Scope};
use crate::{Error, step, tools};

const SWITCH: &str = include_str!("switch.rs");
/// Lints that a switch sets off by itself.
const HARMLESS: [&str; 4] = [
    "unreachable_code",
    "unused_braces",
    "unused_parens",
    "unused_crate_dependencies",
];

pub(super) struct Compiler {
    /// For `RUSTC_WORKSPACE_WRAPPER`. Cargo keeps what it builds apart from plain builds.
    wrapper: PathBuf,
    /// The host's target triple.
    pub host: String,
    /// Where woven code looks for the files in which it records its sites.
    pub reach_dir: PathBuf,
}

impl Compiler {
    pub fn prepare(lab: &Lab) -> Result<Self, Error> {
        let about = step::run(tools::rustc(&lab.copy.root).arg("-vV"))?;
        let host = about
            .lines()
            .find_map(|line| line.strip_prefix("host: "))
            .unwrap_or_default();
        let reach_dir = lab.copy.home.join("reach");
        fs::create_dir_all(&reach_dir).at(&reach_dir)?;

        // Cargo knows the wrapper only by its path, so whatever it depends on goes into that.
        let mut hasher = DefaultHasher::new();
        (SWITCH, HARMLESS, &about, &lab.copy.home).hash(&mut hasher);
        let name = format!("switch-{:016x}", hasher.finish());
        let dir = lab.copy.home.join(&name);
        let wrapper = dir.join("rustc");
        if !wrapper.exists() {
            let source = lab.write(&format!("{name}/switch.rs"), SWITCH)?;
            let mut rustc = tools::rustc(&lab.copy.root);
            rustc.args([
                "--crate-name=__ginproof",
                "--crate-type=rlib",
                "--edition=2021",
                "-Copt-level=1",
            ]);
            step::run(
                rustc
                    .env("GINPROOF_REACH_DIR", &reach_dir)
                    .arg("--out-dir")
                    .arg(&dir)
                    .arg(source),
            )?;
            let staged = lab.write(&format!("{name}/staged"), &script(&lab.copy.root, &dir))?;
            fs::set_permissions(&staged, fs::Permissions::from_mode(0o755)).at(&staged)?;
            fs::rename(&staged, &wrapper).at(&wrapper)?;
        }
        Ok(Self {
            wrapper,
            host: host.into(),
            reach_dir,
        })
    }

    /// [`Lab::nextest`] for the woven tree.
    pub fn nextest(&self, lab: &Lab, scope: &Scope) -> Command {
        let mut command = lab.nextest(scope);
        command.env("RUSTC_WORKSPACE_WRAPPER", &self.wrapper);
        // Each crate is built once, which is a third cheaper without the bookkeeping.
        command.env("CARGO_INCREMENTAL", "0");
        command
    }
}

/// For bash, since dash drops variables such as `CARGO_BIN_EXE_my-tool`.
fn script(root: &Path, dir: &Path) -> String {
    let [root, dir] =
        [root, dir].map(|path| shell_words::quote(&path.to_string_lossy()).into_owned());
    let lints = HARMLESS
        .map(|lint| format!("--force-warn={lint}"))
        .join(" ");
    format!(
        "#!/usr/bin/env bash\n\
         [[ $CARGO_MANIFEST_DIR/ == {root}/* ]] || exec \"$@\"\n\
         exec \"$@\" --extern __ginproof={dir}/lib__ginproof.rlib -L dependency={dir} \
         -Cdebuginfo=0 -Cstrip=debuginfo {lints}\n"
    )
}

/// What Cargo printed with `--message-format=json`.
#[derive(Default)]
pub(super) struct Messages {
    pub succeeded: bool,
    pub diagnostics: Vec<Diagnostic>,
    /// The root files of the targets that were built.
    pub roots: Vec<PathBuf>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Diagnostic {
    pub message: String,
    pub rendered: Option<String>,
    code: Option<Code>,
    level: String,
    spans: Vec<Location>,
    children: Vec<Diagnostic>,
}

#[derive(Debug, Deserialize)]
struct Code {
    code: String,
}

#[derive(Debug, Deserialize)]
pub(super) struct Location {
    /// From the workspace root.
    pub file_name: String,
    pub byte_start: usize,
    pub byte_end: usize,
    pub line_start: usize,
    is_primary: bool,
    expansion: Option<Box<Expansion>>,
}

#[derive(Debug, Deserialize)]
struct Expansion {
    span: Location,
}

impl Messages {
    pub fn of(output: &Output) -> Self {
        #[derive(Deserialize)]
        struct Message {
            reason: String,
            success: Option<bool>,
            message: Option<Diagnostic>,
            target: Option<Target>,
        }
        #[derive(Deserialize)]
        struct Target {
            src_path: PathBuf,
        }

        let mut all = Self::default();
        for message in output
            .stdout
            .split(|&byte| byte == b'\n')
            .flat_map(serde_json::from_slice::<Message>)
        {
            all.succeeded |= message.success == Some(true);
            all.diagnostics.extend(message.message);
            if message.reason == "compiler-artifact" {
                all.roots
                    .extend(message.target.map(|target| target.src_path));
            }
        }
        all
    }

    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics
            .iter()
            .filter(|diagnostic| diagnostic.level == "error")
    }
}

impl Diagnostic {
    /// `E0308`, the name of a lint, or nothing.
    pub fn code(&self) -> &str {
        self.code.as_ref().map_or("", |code| &code.code)
    }

    pub fn is_lint(&self) -> bool {
        self.code().starts_with(char::is_lowercase)
    }

    /// Its first line, as the compiler prints it.
    pub fn headline(&self) -> String {
        match self.code() {
            code if code.starts_with('E') => format!("error[{code}]: {}", self.message),
            _ => format!("error: {}", self.message),
        }
    }

    /// Where it points, and the macro calls that led there.
    pub fn primary(&self) -> impl Iterator<Item = &Location> {
        self.spans
            .iter()
            .filter(|span| span.is_primary)
            .flat_map(Location::with_callers)
    }

    /// The other places that it mentions.
    pub fn secondary(&self) -> impl Iterator<Item = &Location> {
        let own = self.spans.iter().filter(|span| !span.is_primary);
        own.chain(self.children.iter().flat_map(|child| &child.spans))
            .flat_map(Location::with_callers)
    }
}

impl Location {
    fn with_callers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |span| {
            span.expansion.as_ref().map(|call| &call.span)
        })
    }
}
