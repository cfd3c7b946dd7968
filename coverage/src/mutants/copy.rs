//! The private copy of the workspace, in which mutants are written and built.
//!
//! It is kept between runs so that its `target` stays warm. Nothing in it is trusted: each run
//! compares every file with the original, so a run that was killed leaves no trace in the next.
//! The original is read only once, into a snapshot, so the user may go on editing it.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use crate::copy::{Entry, Mirror, Selection, set_modified};
use crate::error::At;
use crate::workspace::Workspace;
use crate::{Error, files, report};

pub(super) struct TreeCopy {
    /// This run's own directory.
    pub home: PathBuf,
    /// The copied workspace.
    pub root: PathBuf,
    /// The copy as it is without a mutant, made from the snapshot.
    tree: Mirror,
    /// From the root.
    build_scripts: Vec<String>,
    _lock: File,
}

impl TreeCopy {
    /// Takes the first copy that no other run holds, and brings it up to date.
    pub fn claim(workspace: &Workspace, selection: &Selection) -> Result<Self, Error> {
        let (home, lock) = first_free(&report::work_dir(selection.out)?)?;
        let (snapshot, tree) = (home.join("snapshot"), home.join("tree"));
        let mut contents = selection.contents(workspace)?;
        contents.relocate(&tree);

        let mut files = contents.clone();
        (files.entries).retain(|_, entry| matches!(entry, Entry::Dir | Entry::File(_)));
        Mirror::new(snapshot.clone(), files).update(&|_| false)?;
        for (place, entry) in &mut contents.entries {
            if let Entry::File(from) = entry {
                *from = snapshot.join(place);
            }
        }
        let scripts = workspace
            .packages
            .iter()
            .flat_map(|package| &package.targets)
            .filter(|target| target.is("custom-build"));
        let copy = Self {
            build_scripts: scripts
                .filter_map(|script| workspace.relative(&script.src_path))
                .collect(),
            root: contents.root_in(&tree),
            tree: Mirror::new(tree, contents),
            home,
            _lock: lock,
        };
        copy.restore(&HashSet::new())?;
        Ok(copy)
    }

    pub fn target(&self) -> PathBuf {
        self.root.join("target")
    }

    /// What the copy lacks, from the workspace root.
    pub fn left_out(&self) -> Vec<String> {
        self.tree.contents.left_out_from_root()
    }

    /// Every Rust file of the copied workspace.
    pub fn sources(&self) -> Vec<PathBuf> {
        files::rust_files(&self.root, &self.target())
    }

    /// Undoes every change, except to the build directory and the files in `keep`.
    pub fn restore(&self, keep: &HashSet<PathBuf>) -> Result<(), Error> {
        let removed = self.tree.update(&|path| keep.contains(path))?;
        // A build script may have made what was removed, and has to make it again.
        let mut scripts = self.build_scripts.iter().filter(|_| removed);
        scripts.try_for_each(|script| self.touch(script))
    }

    /// Makes Cargo build `file` again.
    pub fn touch(&self, file: &str) -> Result<(), Error> {
        set_modified(&self.resolve(file)?)
    }

    /// Where `file`, given from the root, really is. Writing there can't reach the original.
    pub fn resolve(&self, file: &str) -> Result<PathBuf, Error> {
        let path = self
            .root
            .join(file)
            .canonicalize()
            .at(self.root.join(file))?;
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
