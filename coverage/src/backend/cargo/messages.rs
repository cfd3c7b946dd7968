//! What Cargo and the compiler say of a build.

use std::path::PathBuf;
use std::process::Output;

use serde::Deserialize;

/// What Cargo printed with `--message-format=json`.
#[derive(Default)]
pub(crate) struct Messages {
    pub succeeded: bool,
    pub diagnostics: Vec<Diagnostic>,
    /// The root files of the targets that were built.
    pub roots: Vec<PathBuf>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Diagnostic {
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
pub(crate) struct Location {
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

    /// An error that points nowhere, such as a full disk or a failed link, refuses no mutant. Nor
    /// does a crash of the compiler, which has a level of its own.
    pub fn in_the_source(&self) -> impl Iterator<Item = &Diagnostic> {
        self.errors()
            .filter(|error| error.primary().next().is_some())
    }

    /// The errors and crashes, as the compiler prints them.
    pub fn rendered(&self) -> String {
        let errors = self
            .diagnostics
            .iter()
            .filter(|it| it.level.starts_with("error"));
        errors.filter_map(|error| error.rendered.clone()).collect()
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

#[cfg(test)]
mod tests {
    use std::process::ExitStatus;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_failure_of_the_machine_refuses_no_mutant() {
        let place = json!({"file_name": "src/lib.rs", "byte_start": 0, "byte_end": 1,
            "line_start": 1, "is_primary": true});
        let error = |level, text, spans: &[_]| {
            let message = json!({"message": text, "level": level, "spans": spans, "children": []});
            json!({"reason": "compiler-message", "message": message}).to_string() + "\n"
        };
        let stdout = error("error", "No space left on device", &[])
            + &error(
                "error: internal compiler error",
                "broken MIR",
                std::slice::from_ref(&place),
            )
            + &error("error", "unused variable", &[place]);
        let messages = Messages::of(&Output {
            status: ExitStatus::default(),
            stdout: stdout.into(),
            stderr: Vec::new(),
        });
        let blamed: Vec<_> = messages.in_the_source().map(|it| &it.message).collect();
        assert_eq!(blamed, ["unused variable"]);
    }
}
