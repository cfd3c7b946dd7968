//! The private copy of the project, in which mutants are written and built.
//!
//! It is kept between runs so that its `target` stays warm. Nothing in it is trusted: each run
//! compares every file with the original, so a run that was killed leaves no trace in the next.
//! The original is read only once, into a snapshot, so the user may go on editing it.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::contents::{Contents, Entry};
use super::mirror::{Mirror, set_modified};
use crate::error::At;
use crate::{Error, files};

const SCRATCH_PREFIX: &str = "ginproof-";
/// In the home, it leads to the temporary directory.
const SCRATCH_LINK: &str = "tmp";

pub(crate) struct TreeCopy {
    /// This run's own directory.
    pub home: PathBuf,
    /// The copied project.
    pub root: PathBuf,
    /// `TMPDIR` for tests, since one that is killed leaves its files behind. It is outside the
    /// copy to keep the paths of sockets short.
    pub scratch: TempDir,
    /// The copy as it is without a mutant, made from the snapshot.
    tree: Mirror,
    /// From the root.
    build_scripts: Vec<String>,
    /// See [`Self::keep_outputs`]. Each with whether it is a directory.
    outputs: Mutex<HashMap<PathBuf, bool>>,
    _lock: File,
}

impl TreeCopy {
    /// Takes the first copy in `work` that no other run holds, and brings it up to date.
    ///
    /// `contents` is given the directory of the copy, since paths in the build's files may need it.
    pub fn claim(
        work: &Path,
        build_scripts: Vec<String>,
        contents: impl FnOnce(&Path) -> Result<Contents, Error>,
    ) -> Result<Self, Error> {
        let (home, lock) = first_free(work)?;
        let (snapshot, tree) = (home.join("snapshot"), home.join("tree"));
        let mut contents = contents(&tree)?;

        let mut files = contents.clone();
        (files.entries).retain(|_, entry| matches!(entry, Entry::Dir | Entry::File(_)));
        Mirror::new(snapshot.clone(), files).update(&|_| false)?;
        for (place, entry) in &mut contents.entries {
            if let Entry::File(from) = entry {
                *from = snapshot.join(place);
            }
        }
        let copy = Self {
            scratch: fresh_scratch(&home)?,
            build_scripts,
            root: contents.root_in(&tree),
            tree: Mirror::new(tree, contents),
            home,
            outputs: Mutex::default(),
            _lock: lock,
        };
        copy.restore(&HashSet::new())?;
        Ok(copy)
    }

    pub fn target(&self) -> PathBuf {
        self.root.join("target")
    }

    /// What it holds, with its files in the snapshot.
    pub fn contents(&self) -> &Contents {
        &self.tree.contents
    }

    /// For a build that writes where it likes, and whose tests run among its outputs. From now on,
    /// cleaning spares all that is in the copy and in `build_dir` now, and nothing more.
    pub fn keep_outputs(&self, build_dir: &Path) {
        let mut outputs = HashMap::from([(build_dir.into(), true)]);
        let mut dirs = vec![self.tree.dir.clone(), build_dir.into()];
        while let Some(dir) = dirs.pop() {
            for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                let (path, is_dir) = (entry.path(), entry.file_type().is_ok_and(|it| it.is_dir()));
                dirs.extend(is_dir.then(|| path.clone()));
                let place = path.strip_prefix(&self.tree.dir);
                if !place.is_ok_and(|it| self.contents().entries.contains_key(it)) {
                    outputs.insert(path, is_dir);
                }
            }
        }
        outputs.extend(self.tree.changed().into_iter().map(|it| (it, false)));
        *self.outputs.lock() = outputs;
    }

    /// The files that tests have added since [`Self::keep_outputs`]. All paths start with the home.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        let (outputs, entries) = (self.outputs.lock(), &self.contents().entries);
        let own = entries
            .iter()
            .filter(|(place, it)| **it == Entry::Dir && place.iter().all(|it| it != ".git"));
        let made = outputs.iter().filter(|it| *it.1).map(|it| it.0.clone());
        let dirs = (own.map(|it| self.tree.dir.join(it.0)).chain(made))
            .chain([self.home.join(SCRATCH_LINK)]);
        let paths = dirs
            .flat_map(|dir| fs::read_dir(dir).into_iter().flatten().flatten())
            .map(|it| it.path());
        let is_listed = |path: &Path| {
            path.strip_prefix(&self.tree.dir)
                .is_ok_and(|it| entries.contains_key(it))
        };
        paths
            .filter(|it| !outputs.contains_key(it) && !is_listed(it))
            .collect()
    }

    /// What the copy lacks, from the project root.
    pub fn left_out(&self) -> Vec<String> {
        self.tree.contents.left_out_from_root()
    }

    /// Writes a file of this run's, outside the copied tree.
    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf, Error> {
        let path = self.home.join(name);
        if let Some(dir) = path.parent() {
            fs::create_dir_all(dir).at(dir)?;
        }
        fs::write(&path, text).at(&path)?;
        Ok(path)
    }

    /// Removes what tests have left in the copy and in their temporary directory, and undoes
    /// every change to the copy's files except those in `keep`.
    pub fn clean(&self, keep: &HashSet<PathBuf>) -> Result<(), Error> {
        for dir in [self.scratch.path(), &self.target().join("tmp")] {
            for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                files::remove(&entry.path())?;
            }
        }
        self.restore(keep)
    }

    /// Makes the copy as it was before any mutant or test.
    pub fn reset(&self) -> Result<(), Error> {
        self.clean(&HashSet::new())
    }

    /// Undoes every change, except to the build directory and the files in `keep`.
    fn restore(&self, keep: &HashSet<PathBuf>) -> Result<(), Error> {
        let outputs = self.outputs.lock();
        let is_kept = |path: &Path| keep.contains(path) || outputs.contains_key(path);
        let removed = self.tree.update(&is_kept)?;
        for (dir, _) in outputs.iter().filter(|it| *it.1) {
            let paths = fs::read_dir(dir)
                .into_iter()
                .flatten()
                .flatten()
                .map(|it| it.path());
            paths
                .filter(|it| !is_kept(it))
                .try_for_each(|it| files::remove(&it))?;
        }
        // A build script may have made what was removed, and has to make it again.
        let mut scripts = self.build_scripts.iter().filter(|_| removed);
        scripts.try_for_each(|script| self.touch(script))
    }

    /// Makes the next build compile `file` again.
    pub fn touch(&self, file: &str) -> Result<(), Error> {
        set_modified(&self.resolve(file)?)
    }

    /// Where `file`, given from the root, really is. Writing there can't reach the original.
    pub fn resolve(&self, file: &str) -> Result<PathBuf, Error> {
        let named = self.root.join(file);
        let path = named.canonicalize().at(named)?;
        if path.starts_with(&self.tree.dir) {
            return Ok(path);
        }
        Err(Error::BadInput(format!(
            "{file} lies in a place that can't be copied: {}",
            path.display()
        )))
    }
}

fn first_free(work: &Path) -> Result<(PathBuf, File), Error> {
    let mut number = 0;
    loop {
        let home = work.join(number.to_string());
        fs::create_dir_all(&home).at(&home)?;
        let lock = File::create(home.join("lock")).at(&home)?;
        match lock.try_lock() {
            Ok(()) => return Ok((home, lock)),
            Err(TryLockError::WouldBlock) => number += 1,
            Err(TryLockError::Error(error)) => return Err(error).at(&home),
        }
    }
}

/// Also removes the directory of an earlier run that was killed.
fn fresh_scratch(home: &Path) -> Result<TempDir, Error> {
    let link = home.join(SCRATCH_LINK);
    if let Ok(old) = fs::read_link(&link)
        && let Some(name) = old.file_name()
        && name.to_string_lossy().starts_with(SCRATCH_PREFIX)
    {
        let _ = fs::remove_dir_all(old);
    }
    files::remove(&link)?;
    let scratch = TempDir::with_prefix(SCRATCH_PREFIX).at(std::env::temp_dir())?;
    symlink(scratch.path(), &link).at(&link)?;
    Ok(scratch)
}
