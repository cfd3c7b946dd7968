use std::io;
use std::path::{Path, PathBuf};

/// Why a run gave no verdict.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The options, the configuration, the diff or stored results are wrong.
    #[error("{0}")]
    BadInput(String),
    /// A tool is missing or broke down, or the unmutated tree doesn't build.
    #[error("{0}")]
    CannotRun(String),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
}

/// Names the path in an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|source| Error::Io {
            path: path.as_ref().into(),
            source,
        })
    }
}
