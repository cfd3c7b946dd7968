//! Brings a directory in line with its [`Contents`], and touches nothing that is right already.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;

use super::contents::{Contents, Entry};
use crate::error::At;
use crate::{Error, files};

/// Its inode, length and time of change.
type Stamp = (u64, u64, i64, i64);

/// A directory and what it should hold.
pub(crate) struct Mirror {
    pub dir: PathBuf,
    pub contents: Contents,
    /// Files as they were when they were last found right, so that each is read only once.
    verified: Mutex<HashMap<PathBuf, Stamp>>,
}

impl Mirror {
    pub fn new(dir: PathBuf, contents: Contents) -> Self {
        Self {
            dir,
            contents,
            verified: Mutex::default(),
        }
    }

    /// Undoes every difference, except in the workspace's build directory and in the paths that
    /// `keeps` accepts. Says whether it removed anything.
    pub fn update(&self, keeps: &dyn Fn(&Path) -> bool) -> Result<bool, Error> {
        let mut removed = false;
        for (place, entry) in &self.contents.entries {
            let path: PathBuf = self.dir.join(place).components().collect();
            match entry {
                _ if keeps(&path) => {}
                Entry::Dir => removed |= self.put_dir(place, &path, keeps)?,
                Entry::File(from) => match File::open(from) {
                    Ok(file) => {
                        let mode = file.metadata().at(from)?.mode();
                        self.put_file(&path, mode, || File::open(from))?;
                    }
                    // An editor's temporary file may vanish at any moment.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => files::remove(&path)?,
                    Err(error) => return Err(error).at(from),
                },
                Entry::Bytes(bytes, mode) => self.put_file(&path, *mode, || Ok(&**bytes))?,
                Entry::Link(target) => {
                    let target = self.dir.join(target);
                    // A build sees only the time of what a link leads to.
                    if put_link(&target, &path)? && target.is_file() {
                        let _ = set_modified(&target);
                    }
                }
                // It leads to itself.
                Entry::BrokenLink => drop(put_link(&path, &path)?),
                Entry::NullLink => drop(put_link(Path::new("/dev/null"), &path)?),
            }
        }
        Ok(removed)
    }

    /// The files that have been changed or removed since they were last found right.
    pub fn changed(&self) -> Vec<PathBuf> {
        let verified = self.verified.lock();
        let is_changed = |(path, old): &(&PathBuf, &Stamp)| {
            !path
                .symlink_metadata()
                .is_ok_and(|now| stamp(&now) == **old)
        };
        Vec::from_iter(verified.iter().filter(is_changed).map(|it| it.0.clone()))
    }

    /// Says whether it removed anything from the directory.
    fn put_dir(
        &self,
        place: &Path,
        path: &Path,
        keeps: &dyn Fn(&Path) -> bool,
    ) -> Result<bool, Error> {
        if !path.symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
            files::remove(path)?;
            fs::create_dir(path).at(path)?;
        }
        let mut removed = false;
        for entry in fs::read_dir(path).at(path)? {
            let name = entry.at(path)?.file_name();
            let is_built = place == self.contents.root
                && (name == "target" || name.to_str() == self.contents.lock_file);
            let is_listed = self.contents.entries.contains_key(&place.join(&name));
            if !is_built && !is_listed && !keeps(&path.join(&name)) {
                files::remove(&path.join(name))?;
                removed = true;
            }
        }
        Ok(removed)
    }

    fn put_file<R: Read>(
        &self,
        path: &Path,
        mode: u32,
        open: impl Fn() -> io::Result<R>,
    ) -> Result<(), Error> {
        // Mutants have to be written into sources that the user keeps read-only.
        let mode = mode & 0o777 | 0o600;
        let old = path.symlink_metadata().ok();
        let old = old.filter(|old| old.is_file() && old.mode() & 0o777 == mode);
        let mut verified = self.verified.lock();
        let is_right = match old {
            Some(old) if verified.get(path) == Some(&stamp(&old)) => return Ok(()),
            Some(_) => same_bytes(open().at(path)?, File::open(path).at(path)?).at(path)?,
            None => false,
        };
        // A changed file gets the present time, never the original's: a build goes by time alone.
        if !is_right {
            files::remove(path)?;
            let mut file = File::create_new(path).at(path)?;
            io::copy(&mut open().at(path)?, &mut file).at(path)?;
            (file.set_permissions(Permissions::from_mode(mode))).at(path)?;
        }
        // A mutant can be written within the same tick of the file system's clock.
        if !files::is_rust(path) {
            verified.insert(path.into(), stamp(&path.symlink_metadata().at(path)?));
        }
        Ok(())
    }
}

fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

/// Holds neither in memory.
fn same_bytes(a: impl Read, b: impl Read) -> io::Result<bool> {
    let (mut a, mut b) = (BufReader::new(a), BufReader::new(b));
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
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

pub(crate) fn set_modified(path: &Path) -> Result<(), Error> {
    let file = File::open(path).at(path)?;
    file.set_modified(SystemTime::now()).at(path)
}
