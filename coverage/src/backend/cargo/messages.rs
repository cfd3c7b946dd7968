//! What Cargo and the compiler say of a build.

use std::path::PathBuf;

pub(crate) use cargo_metadata::diagnostic::DiagnosticSpan;
use cargo_metadata::diagnostic::{self, DiagnosticLevel};
use cargo_metadata::{Artifact, Message};

use crate::process::Output;

/// What Cargo printed with `--message-format=json`.
#[derive(Default)]
pub(crate) struct Messages {
    pub succeeded: bool,
    pub diagnostics: Vec<Diagnostic>,
    pub artifacts: Vec<Artifact>,
}

pub(crate) struct Diagnostic(diagnostic::Diagnostic);

impl Messages {
    pub fn of(output: &Output) -> Self {
        let mut all = Self::default();
        for message in Message::parse_stream(&*output.stdout).flatten() {
            match message {
                Message::BuildFinished(build) => all.succeeded |= build.success,
                Message::CompilerMessage(it) => all.diagnostics.push(Diagnostic(it.message)),
                Message::CompilerArtifact(artifact) => all.artifacts.push(artifact),
                _ => {}
            }
        }
        all
    }

    /// The root files of the targets that were built.
    pub fn roots(&self) -> Vec<PathBuf> {
        let targets = self.artifacts.iter().map(|it| &it.target);
        targets.map(|it| it.src_path.clone().into()).collect()
    }

    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        let all = self.diagnostics.iter();
        all.filter(|it| it.0.level == DiagnosticLevel::Error)
    }

    /// An error that points nowhere, such as a full disk or a failed link, refuses no mutant. Nor
    /// does a crash of the compiler, which has a level of its own.
    pub fn in_the_source(&self) -> impl Iterator<Item = &Diagnostic> {
        self.errors()
            .filter(|error| error.primary().next().is_some())
    }

    /// The errors and crashes, as the compiler prints them.
    pub fn rendered(&self) -> String {
        let all = self.diagnostics.iter().map(|it| &it.0);
        let errors =
            all.filter(|it| matches!(it.level, DiagnosticLevel::Error | DiagnosticLevel::Ice));
        errors.filter_map(|error| error.rendered.clone()).collect()
    }
}

impl Diagnostic {
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// `E0308`, the name of a lint, or nothing.
    pub fn code(&self) -> &str {
        self.0.code.as_ref().map_or("", |code| &code.code)
    }

    pub fn is_lint(&self) -> bool {
        self.code().starts_with(char::is_lowercase)
    }

    /// Its first line, as the compiler prints it.
    pub fn headline(&self) -> String {
        match self.code() {
            code if code.starts_with('E') => format!("error[{code}]: {}", self.0.message),
            _ => format!("error: {}", self.0.message),
        }
    }

    /// Where it points, and the macro calls that led there.
    pub fn primary(&self) -> impl Iterator<Item = &DiagnosticSpan> {
        let own = self.0.spans.iter().filter(|span| span.is_primary);
        own.flat_map(with_callers)
    }

    /// The other places that it mentions.
    pub fn secondary(&self) -> impl Iterator<Item = &DiagnosticSpan> {
        let own = self.0.spans.iter().filter(|span| !span.is_primary);
        own.chain(self.0.children.iter().flat_map(|child| &child.spans))
            .flat_map(with_callers)
    }
}

fn with_callers(span: &DiagnosticSpan) -> impl Iterator<Item = &DiagnosticSpan> {
    std::iter::successors(Some(span), |span| Some(&span.expansion.as_ref()?.span))
}

#[cfg(test)]
mod tests {
    use crate::process::{Exit, Usage};

    use serde_json::json;

    use super::*;

    #[test]
    fn a_failure_of_the_machine_refuses_no_mutant() {
        let place = json!({"file_name": "src/lib.rs", "byte_start": 0, "byte_end": 1,
            "line_start": 1, "line_end": 1, "column_start": 1, "column_end": 2, "text": [],
            "is_primary": true});
        let target = json!({"name": "p", "kind": ["lib"], "src_path": "src/lib.rs"});
        let error = |level, text, spans: &[_]| {
            let message = json!({"message": text, "level": level, "spans": spans, "children": []});
            let line = json!({"reason": "compiler-message", "message": message,
                "package_id": "p", "target": target});
            format!("{line}\n")
        };
        let stdout = error("error", "No space left on device", &[])
            + &error(
                "error: internal compiler error",
                "broken MIR",
                std::slice::from_ref(&place),
            )
            + &error("error", "unused variable", &[place]);
        let messages = Messages::of(&Output {
            status: Exit::Code(0),
            usage: Usage::default(),
            stdout: stdout.into(),
            stderr: Vec::new(),
        });
        let blamed: Vec<_> = messages.in_the_source().map(|it| it.message()).collect();
        assert_eq!(blamed, ["unused variable"]);
    }
}
