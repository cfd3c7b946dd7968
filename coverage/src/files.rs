//! Files: reading them as people save them, and writing so that none is left half done.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

pub(crate) use ginproof_harness::text::decoded as clean_text;

use crate::error::{At, Error};

pub(crate) const LOCK: &str = ".ginproof.lock";
/// Marks a directory that holds only what a tool can make again.
pub(crate) const CACHE_TAG: &str = "CACHEDIR.TAG";

/// Creates `dir` and keeps other runs out of it until the file is dropped.
/// `waiting` is called if another run has to finish first.
pub(crate) fn lock(dir: &Path, waiting: impl FnOnce(String)) -> Result<File, Error> {
    fs::create_dir_all(dir).at(dir)?;
    let path = dir.join(LOCK);
    let file = File::options().create(true).append(true).open(&path);
    let file = file.at(dir)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            let dir = dir.display();
            waiting(format!("waiting for another run to leave {dir}"));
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
    let written = write_synced(&staged, text).and_then(|()| fs::rename(&staged, path));
    if written.is_err() {
        let _ = fs::remove_file(&staged);
    }
    written.at(path)
}

/// Some file systems report a full disk only when a file is synced.
pub(crate) fn write_synced(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()
}

/// `path` without `.` and `..`, as LLVM writes it.
pub(crate) fn normalized(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(clean.pop()),
            other => clean.push(other),
        }
    }
    clean
}

/// `path` from `root`, if it is inside it.
pub(crate) fn relative(root: &Path, path: &Path) -> Option<String> {
    let path = normalized(&root.join(path));
    Some(path.strip_prefix(root).ok()?.to_str()?.to_owned())
}

pub(crate) fn is_rust(file: &Path) -> bool {
    file.extension() == Some("rs".as_ref())
}

/// Every Rust file below `root`, but for those in build directories such as `target`.
pub(crate) fn rust_files(root: &Path, target: &Path) -> Vec<PathBuf> {
    let mut all = walk(root, &|dir| dir != target);
    all.retain(|file| is_rust(file));
    all
}

/// A text file as the compiler reads it: without a byte order mark, and with `\n` for `\r\n`.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    Ok(clean_text(&fs::read(path)?))
}

/// The files under `dir`, sorted, in the directories that `enter` accepts.
/// Build directories are left out.
pub(crate) fn walk(dir: &Path, enter: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let generated = |dir: &Path| dir.ends_with(".git") || dir.join(CACHE_TAG).exists();
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let path = entry.path();
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.push(path);
        } else if !generated(&path) && enter(&path) {
            files.extend(walk(&path, enter));
        }
    }
    files.sort();
    files
}
