//! The private copy of the workspace, in which mutants are written and built.
//!
//! It is kept between runs so that its `target` stays warm. Nothing in it is trusted: each run
//! compares every file with the original, so a run that was killed leaves no trace in the next.
//! The original is read only once, into a snapshot, so the user may go on editing it.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, FileType, TryLockError};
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
    /// What `root` holds without a mutant.
    snapshot: PathBuf,
    /// From the root.
    build_scripts: Vec<String>,
    _lock: File,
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
            snapshot: home.join("snapshot"),
            home,
            _lock: lock,
        };
        let original = workspace.root.canonicalize().at(&workspace.root)?;
        let target = &workspace.target_directory;
        let mut snapshot = Snapshot {
            generated: [
                original.join("target"),
                target.canonicalize().unwrap_or_else(|_| target.clone()),
                out.canonicalize().at(out)?,
            ],
            original: &original,
            copy: &copy,
            with_version_control,
            followed: Vec::new(),
        };
        snapshot.take(&original, &copy.snapshot)?;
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
        let mut removed = false;
        let mut pending = vec![(self.snapshot.clone(), self.root.clone())];
        while let Some((from, to)) = pending.pop() {
            let spared: &[&str] = if to == self.root {
                &["target", "Cargo.lock"]
            } else {
                &[]
            };
            removed |= mirror(&from, &to, spared, |source, kind, copied| {
                if keep.contains(copied) {
                    return Ok(true);
                }
                if kind.is_dir() {
                    pending.push((source.into(), copied.into()));
                } else if kind.is_file() {
                    put_file(source, &fs::read(source).at(source)?, copied)?;
                } else {
                    let target = fs::read_link(source).at(source)?;
                    // Cargo sees only the time of what a link leads to.
                    if put_link(&target, copied)? && target.starts_with(&self.root) {
                        let _ = set_modified(&target);
                    }
                }
                Ok(true)
            })?;
        }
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
        if path.starts_with(&self.root) {
            return Ok(path);
        }
        Err(Error::BadInput(format!(
            "{file} links to a place that can't be copied: {}",
            path.display()
        )))
    }
}

/// Reads the original, and writes what the copy needs in order to mean the same.
struct Snapshot<'a> {
    original: &'a Path,
    copy: &'a TreeCopy,
    /// Directories of the original that hold only what tools wrote.
    generated: [PathBuf; 3],
    with_version_control: bool,
    /// The links to outside directories that led to the present one.
    followed: Vec<PathBuf>,
}

impl Snapshot<'_> {
    fn take(&mut self, from: &Path, to: &Path) -> Result<(), Error> {
        let each = |source: &Path, kind: FileType, copied: &Path| {
            let done = match kind {
                _ if self.leaves_out(source) => return Ok(false),
                _ if kind.is_dir() => self.take(source, copied),
                _ if kind.is_symlink() => self.take_link(source, copied),
                _ if kind.is_file() => self.take_file(source, copied),
                _ => return Ok(false),
            };
            match done {
                // An editor's temporary file may vanish at any moment.
                Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound => Ok(false),
                done => done.map(|()| true),
            }
        };
        mirror(from, to, &[], each).map(drop)
    }

    fn leaves_out(&self, path: &Path) -> bool {
        let is_one_of = |names: &[&str]| names.iter().any(|name| path.ends_with(name));
        is_one_of(&RESULTS)
            || !self.with_version_control && is_one_of(&VERSION_CONTROL)
            || self.generated.iter().any(|dir| dir == path)
            || path.join(CACHE_TAG).exists()
    }

    fn take_file(&self, from: &Path, to: &Path) -> Result<(), Error> {
        let bytes = fs::read(from).at(from)?;
        let place = to.strip_prefix(&self.copy.snapshot).unwrap_or(to);
        let relocated = manifest::relocated(&bytes, place, self.original, &self.copy.root);
        put_file(from, &relocated.map_or(bytes, String::into_bytes), to)
    }

    /// No link may lead from the copy to a source file of the user's.
    fn take_link(&mut self, from: &Path, to: &Path) -> Result<(), Error> {
        let target = match from.canonicalize() {
            Err(_) => fs::read_link(from).at(from)?,
            Ok(real) => match real.strip_prefix(self.original) {
                Ok(inside) => self.copy.root.join(inside),
                Err(_) if real.is_file() => return self.take_file(&real, to),
                Err(_)
                    if self.original.starts_with(&real)
                        || self.followed.contains(&real)
                        || !holds_rust(&real) =>
                {
                    real
                }
                Err(_) => {
                    self.followed.push(real.clone());
                    let done = self.take(&real, to);
                    self.followed.pop();
                    return done;
                }
            },
        };
        put_link(&target, to).map(drop)
    }
}

/// Makes `to` a directory that holds only what is `spared` and the entries of `from` for which
/// `each` returns true. Says whether it removed anything.
fn mirror(
    from: &Path,
    to: &Path,
    spared: &[&str],
    mut each: impl FnMut(&Path, FileType, &Path) -> Result<bool, Error>,
) -> Result<bool, Error> {
    if !to.symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
        files::remove(to)?;
        fs::create_dir(to).at(to)?;
    }
    let mut kept: HashSet<OsString> = spared.iter().map(Into::into).collect();
    for entry in fs::read_dir(from).at(from)? {
        let entry = entry.at(from)?;
        let (name, source) = (entry.file_name(), entry.path());
        if each(&source, entry.file_type().at(&source)?, &to.join(&name))? {
            kept.insert(name);
        }
    }
    let mut removed = false;
    for entry in fs::read_dir(to).at(to)? {
        let entry = entry.at(to)?;
        if !kept.contains(&entry.file_name()) {
            files::remove(&entry.path())?;
            removed = true;
        }
    }
    Ok(removed)
}

/// Gives `to` these `bytes` and the mode of `like`, unless it has them.
fn put_file(like: &Path, bytes: &[u8], to: &Path) -> Result<(), Error> {
    // Mutants have to be written into sources that the user keeps read-only.
    let mode = fs::metadata(like).at(like)?.permissions().mode() | 0o600;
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

/// Says whether the link is new.
fn put_link(target: &Path, to: &Path) -> Result<bool, Error> {
    if fs::read_link(to).is_ok_and(|old| old == target) {
        return Ok(false);
    }
    files::remove(to)?;
    symlink(target, to).at(to)?;
    Ok(true)
}

fn set_modified(path: &Path) -> Result<(), Error> {
    File::open(path)
        .and_then(|file| file.set_modified(SystemTime::now()))
        .at(path)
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
    file.extension() == Some(OsStr::new("rs"))
}
