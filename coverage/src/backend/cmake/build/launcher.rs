//! The script through which CMake starts each compiler, and which adds our flags.

use std::fs;
use std::path::PathBuf;

use super::{Build, Edited, Model, Purpose};
use crate::Error;
use crate::error::At;

const SCRIPT: &str = "launcher.sh";
/// Stands for the target that is being compiled.
const TARGET: &str = "<target>";
const PROTECT: &str = "protect.sh";

impl Build {
    /// Where clang's programs write their counts, in a folder for each target.
    pub fn profile_dir(&self) -> PathBuf {
        self.home().join("profiles")
    }

    /// A new time would have every file compiled again.
    pub(super) fn write_if_changed(&self, name: &str, text: &str) -> Result<PathBuf, Error> {
        let path = self.home().join(name);
        match fs::read_to_string(&path).is_ok_and(|old| old == text) {
            true => Ok(path),
            false => self.copy.write(name, text),
        }
    }
}

pub(super) fn path(build: &Build) -> PathBuf {
    build.home().join(SCRIPT)
}

fn quoted(path: PathBuf) -> String {
    shell_words::quote(&path.to_string_lossy()).into_owned()
}

pub(super) fn write(build: &Build, model: &Model) -> Result<(), Error> {
    let escaped = build
        .reach_dir
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .map(|it| format!("\\{it:03o}"));
    let switch = include_str!("../woven/switch.h")
        .replace("REACH_DIR", &format!("\"{}\"", String::from_iter(escaped)));
    let switch = quoted(build.write_if_changed("switch.h", &switch)?);
    let mut script = format!(
        "language=$1\ntarget=$2\nshift 2\n. {}\ncase $language in\n",
        quoted(build.home().join(PROTECT))
    );
    for (language, compiler) in &model.compilers {
        let mut flags = Vec::from_iter(compiler.flags().into_iter().map(String::from));
        // The counters of gcc and of clang can't be linked into one program.
        if compiler.family == model.compiler.family {
            let profile = build.profile_dir().join(TARGET).join("%m.profraw");
            flags.extend(compiler.instrumentation(build.purpose, &profile));
        }
        flags.extend(build.settings.flags.clone());
        // It comes first, since a header that the project forces in may be woven.
        let switch = if build.purpose == Purpose::Lines {
            String::new()
        } else {
            format!("-include {switch}")
        };
        // The `%` has the word put in single quotes.
        let flags = shell_words::join(flags).replace(TARGET, "'\"$target\"'");
        script += &format!(
            "{language}) compiler=$1; shift; exec \"$compiler\" {switch} \"$@\" {flags} ;;\n"
        );
    }
    build
        .copy
        .write(SCRIPT, &(script + "esac\nexec \"$@\"\n"))
        .map(drop)
}

/// Has each compile first put back the edited files that a generator has overwritten.
pub(super) fn protect(build: &Build, files: &[Edited]) -> Result<(), Error> {
    let mut script = String::new();
    for (number, file) in files.iter().filter(|it| it.is_generated).enumerate() {
        let kept = build.home().join(format!("edited-{number}"));
        fs::write(&kept, &file.bytes).at(&kept)?;
        let (kept, path) = (quoted(kept), quoted(build.home().join(file.place)));
        script += &format!(
            "cmp -s {kept} {path} || {{ cp {kept} {path}.$$ && mv -f {path}.$$ {path}; }}\n"
        );
    }
    build.copy.write(PROTECT, &script).map(drop)
}
