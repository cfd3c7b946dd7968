//! Why a command has no verdict.

use std::fmt::Display;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Why a command has no verdict. The variant decides the exit status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// The flags, the settings or a file that the user gave is wrong.
    #[error("{0}")]
    BadInput(String),
    /// A tool is missing, a build is broken, there is nothing to test, or the machine failed.
    #[error("{0}")]
    CannotRun(String),
}

impl Error {
    pub fn bad_input(cause: impl Display) -> Self {
        Self::BadInput(cause.to_string())
    }

    pub fn cannot_run(cause: impl Display) -> Self {
        Self::CannotRun(cause.to_string())
    }
}

/// Names the path in an I/O error.
pub trait At<T> {
    /// Turns an error into [`Error::CannotRun`], starting with `path`.
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|error| Error::CannotRun(format!("{}: {error}", path.as_ref().display())))
    }
}
