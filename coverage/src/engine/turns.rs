//! Lets the runs on one project take turns, so that a test that has to run alone is not disturbed
//! by the tests of another shard on the same machine.

use std::fs::File;
use std::path::PathBuf;

/// A lock that runs share. The default value locks nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Turns {
    /// A lock on a directory writes nothing, and NFS keeps it to one machine.
    dir: Option<PathBuf>,
}

/// Ends when it is dropped. It is empty on a file system without locks.
#[must_use]
pub(crate) struct Turn {
    _lock: Option<File>,
}

impl Turns {
    /// Takes turns with every other run that names the same directory.
    pub fn at(dir: Option<PathBuf>) -> Self {
        Self { dir }
    }

    /// Waits until no other run has a test running.
    pub fn alone(&self) -> Turn {
        self.take(File::lock)
    }

    /// Waits until no other run has a test that must be alone.
    pub fn together(&self) -> Turn {
        self.take(File::lock_shared)
    }

    fn take(&self, lock: fn(&File) -> std::io::Result<()>) -> Turn {
        let dir = self.dir.as_ref().and_then(|dir| File::open(dir).ok());
        Turn {
            _lock: dir.filter(|dir| lock(dir).is_ok()),
        }
    }
}
