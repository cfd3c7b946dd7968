//! One thing that is wrong with the subject of a command.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// One thing that is wrong with the subject of a command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Finding {
    /// Names the broken rule. Scripts match on it, so it stays the same in every release.
    pub id: String,
    /// What happened, in one line.
    pub message: String,
    pub location: Option<Location>,
    /// Lines of evidence, such as a diff or a test's output.
    pub detail: Vec<String>,
    /// Whether this is a known bug of the subject.
    pub known: bool,
    pub severity: Severity,
    /// The shell command that shows it again.
    pub replay: String,
}

/// What a [`Finding`] does to the verdict. All are printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Severity {
    #[default]
    Failure,
    /// It would fail the run, but the user has excused it with a flag.
    Excused,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Location {
    /// A file, and the first line in it that is at fault.
    File(String, Option<usize>),
    /// The name of a case, a test or a tool.
    Name(String),
}

impl Finding {
    /// A failure, with no location or evidence yet.
    pub fn new(id: impl Into<String>, message: impl Into<String>, replay: impl Display) -> Self {
        Self {
            id: id.into(),
            message: message.into(),
            replay: replay.to_string(),
            ..Self::default()
        }
    }

    /// Places it in a file.
    pub fn in_file(mut self, path: impl Into<String>, line: Option<usize>) -> Self {
        self.location = Some(Location::File(path.into(), line));
        self
    }

    /// Places it at a case, a test or a tool.
    pub fn at(mut self, name: impl Into<String>) -> Self {
        self.location = Some(Location::Name(name.into()));
        self
    }

    pub fn with_detail(mut self, lines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.detail.extend(lines.into_iter().map(Into::into));
        self
    }

    /// Adds what the subject printed, marked off from our own words.
    pub fn with_output(self, output: &str) -> Self {
        self.with_detail(output.lines().map(|line| format!("| {}", line.trim())))
    }

    pub fn fails(&self) -> bool {
        self.severity == Severity::Failure
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path, Some(line)) => write!(f, "{path}:{line}"),
            Self::File(name, None) | Self::Name(name) => f.write_str(name),
        }
    }
}
