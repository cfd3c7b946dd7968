//! Files that a crash or a second run cannot leave half done.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;

use crate::error::{At, Error};

/// Creates `dir` and keeps other runs out of it until the file is dropped.
/// `waiting` is called if another run has to finish first.
pub(crate) fn lock(dir: &Path, waiting: impl FnOnce(String)) -> Result<File, Error> {
    fs::create_dir_all(dir).at(dir)?;
    let path = dir.join(".ginproof.lock");
    let file = File::create(&path).at(dir)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            waiting(format!(
                "waiting for another run to leave {}",
                dir.display()
            ));
            file.lock().at(&path)?;
        }
        Err(TryLockError::Error(error)) => return Err(error).at(&path),
    }
    Ok(file)
}

/// Removes a file or a directory, if it is there.
pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    match fs::symlink_metadata(path) {
        Ok(entry) if entry.is_dir() => fs::remove_dir_all(path).at(path),
        Ok(_) => fs::remove_file(path).at(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error).at(path),
    }
}

/// Replaces `path` in one step: a reader sees the old file or all of the new one.
/// The caller holds the [`lock`] of the directory.
pub(crate) fn write_atomic(path: &Path, text: &str) -> Result<(), Error> {
    let staged = path.with_file_name(".ginproof.partial");
    let written = File::create(&staged).and_then(|mut file| {
        file.write_all(text.as_bytes())?;
        // Some file systems report a full disk only now.
        file.sync_all()?;
        fs::rename(&staged, path)
    });
    if written.is_err() {
        let _ = fs::remove_file(&staged);
    }
    written.at(path)
}
