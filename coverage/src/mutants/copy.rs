//! The private copy of the workspace, in which mutants are written and built.
//!
//! It is kept between runs so that its `target` stays warm. Nothing in it is trusted: each run
//! compares every file with the original, so a run that was killed leaves no trace in the next.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::manifest;
use crate::error::At;
use crate::workspace::Workspace;
use crate::{Error, files};

const VERSION_CONTROL: [&str; 7] = [".git", ".hg", ".bzr", ".svn", "_darcs", ".jj", ".pijul"];
const RESULTS: [&str; 2] = ["mutants.out", "mutants.out.old"];
const CACHE_TAG: &str = "CACHEDIR.TAG";

pub(super) struct TreeCopy {
    /// This run's own directory.
    pub home: PathBuf,
    /// The copied workspace.
    pub root: PathBuf,
    original: PathBuf,
    /// Directories of the original that hold only what tools wrote.
    generated: [PathBuf; 3],
    with_version_control: bool,
    /// From the root.
    build_scripts: Vec<String>,
    _lock: File,
}

/// The state of one [`TreeCopy::restore`].
struct Pass<'a> {
    keep: &'a HashSet<PathBuf>,
    /// The links to outside directories that led to the present one.
    followed: Vec<PathBuf>,
    removed: bool,
}

impl TreeCopy {
    /// Takes the first copy under `out` that no other run holds, and brings it up to date.
    pub fn claim(
        workspace: &Workspace,
        out: &Path,
        with_version_control: bool,
    ) -> Result<Self, Error> {
        let work = out.join("mutants.work");
        fs::create_dir_all(&work).at(&work)?;
        let work = work.canonicalize().at(&work)?;
        let tag = work.join(CACHE_TAG);
        fs::write(&tag, "Signature: 8a477f597d28d172789f06886806bc55\n").at(&tag)?;
        let (home, lock) = first_free(&work)?;
        let original = workspace.root.canonicalize().at(&workspace.root)?;
        let target = &workspace.target_directory;
        let scripts = workspace
            .packages
            .iter()
            .flat_map(|package| &package.targets)
            .filter(|target| target.is("custom-build"));
        let copy = Self {
            build_scripts: scripts
                .filter_map(|script| workspace.relative(&script.src_path))
                .collect(),
            root: home.join("tree"),
            home,
            generated: [
                original.join("target"),
                target.canonicalize().unwrap_or_else(|_| target.clone()),
                out.canonicalize().at(out)?,
            ],
            original,
            with_version_control,
            _lock: lock,
        };
        copy.restore(&HashSet::new())?;
        Ok(copy)
    }

    pub fn target(&self) -> PathBuf {
        self.root.join("target")
    }

    /// Every Rust file of the copy.
    pub fn sources(&self) -> Vec<PathBuf> {
        let target = self.target();
        let mut sources = files::walk(&self.root, &|dir| dir != target);
        sources.retain(|file| is_rust(file));
        sources
    }

    /// Undoes every change, except to the build directory and the files in `keep`.
    pub fn restore(&self, keep: &HashSet<PathBuf>) -> Result<(), Error> {
        let mut pass = Pass {
            keep,
            followed: Vec::new(),
            removed: false,
        };
        self.mirror(&self.original, &self.root, &mut pass)?;
        // A build script may have made what was removed, and has to make it again.
        if pass.removed {
            self.build_scripts
                .iter()
                .try_for_each(|script| self.touch(script))?;
        }
        Ok(())
    }

    /// Makes Cargo build `file` again.
    pub fn touch(&self, file: &str) -> Result<(), Error> {
        let path = self.resolve(file)?;
        File::open(&path)
            .and_then(|file| file.set_modified(SystemTime::now()))
            .at(&path)
    }

    /// Where `file`, given from the root, really is. Writing there can't reach the original.
    pub fn resolve(&self, file: &str) -> Result<PathBuf, Error> {
        let path = self
            .root
            .join(file)
            .canonicalize()
            .at(self.root.join(file))?;
        if path.starts_with(&self.root) {
            return Ok(path);
        }
        Err(Error::BadInput(format!(
            "{file} links to a place that can't be copied: {}",
            path.display()
        )))
    }

    fn mirror(&self, from: &Path, to: &Path, pass: &mut Pass) -> Result<(), Error> {
        if !to.symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
            files::remove(to)?;
            fs::create_dir(to).at(to)?;
        }
        let mut kept = HashSet::<OsString>::new();
        if to == self.root {
            kept.extend(["target", "Cargo.lock"].map(Into::into));
        }
        for entry in fs::read_dir(from).at(from)? {
            let entry = entry.at(from)?;
            let (name, source) = (entry.file_name(), entry.path());
            if self.leaves_out(&name, &source) {
                continue;
            }
            let (kind, copied) = (entry.file_type().at(&source)?, to.join(&name));
            let done = if pass.keep.contains(&copied) {
                Ok(())
            } else if kind.is_dir() {
                self.mirror(&source, &copied, pass)
            } else if kind.is_symlink() {
                self.mirror_link(&source, &copied, pass)
            } else if kind.is_file() {
                self.mirror_file(&source, &copied)
            } else {
                continue;
            };
            match done {
                // An editor's temporary file may vanish at any moment.
                Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound => {}
                other => kept.extend(other.map(|()| Some(name))?),
            }
        }
        for entry in fs::read_dir(to).at(to)? {
            let entry = entry.at(to)?;
            if !kept.contains(&entry.file_name()) {
                files::remove(&entry.path())?;
                pass.removed = true;
            }
        }
        Ok(())
    }

    fn leaves_out(&self, name: &OsStr, path: &Path) -> bool {
        RESULTS.iter().any(|own| name == *own)
            || !self.with_version_control && VERSION_CONTROL.iter().any(|own| name == *own)
            || self.generated.iter().any(|dir| dir == path)
            || path.join(CACHE_TAG).exists()
    }

    fn mirror_file(&self, from: &Path, to: &Path) -> Result<(), Error> {
        let mut bytes = fs::read(from).at(from)?;
        let place = to.strip_prefix(&self.root).unwrap_or(to);
        if let Some(text) = manifest::relocated(&bytes, place, &self.original, &self.root) {
            bytes = text.into_bytes();
        }
        // Mutants have to be written into sources that the user keeps read-only.
        let mode = fs::metadata(from).at(from)?.permissions().mode() | 0o600;
        let same_kind = to
            .symlink_metadata()
            .is_ok_and(|old| old.permissions().mode() == mode);
        // A changed file gets the present time, never the original's: Cargo goes by time alone.
        if !same_kind || fs::read(to).at(to)? != bytes {
            files::remove(to)?;
            fs::write(to, bytes).at(to)?;
            fs::set_permissions(to, fs::Permissions::from_mode(mode)).at(to)?;
        }
        Ok(())
    }

    /// No link may lead from the copy to a source file of the user's.
    fn mirror_link(&self, from: &Path, to: &Path, pass: &mut Pass) -> Result<(), Error> {
        let target = match from.canonicalize() {
            Err(_) => fs::read_link(from).at(from)?,
            Ok(real) => match real.strip_prefix(&self.original) {
                Ok(inside) => self.root.join(inside),
                Err(_) if real.is_file() => return self.mirror_file(&real, to),
                Err(_)
                    if self.original.starts_with(&real)
                        || pass.followed.contains(&real)
                        || !holds_rust(&real) =>
                {
                    real
                }
                Err(_) => {
                    pass.followed.push(real.clone());
                    let done = self.mirror(&real, to, pass);
                    pass.followed.pop();
                    return done;
                }
            },
        };
        if fs::read_link(to).ok().as_ref() != Some(&target) {
            files::remove(to)?;
            symlink(&target, to).at(to)?;
            // Cargo sees only the time of what a link leads to.
            if target.starts_with(&self.root) {
                let _ = File::open(&target).and_then(|file| file.set_modified(SystemTime::now()));
            }
        }
        Ok(())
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

fn holds_rust(dir: &Path) -> bool {
    files::walk(dir, &|_| true).iter().any(|file| is_rust(file))
}

fn is_rust(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "rs")
}
