//! Decides what goes into a copy.
//!
//! The workspace's own files always do. What Git ignores, what lies behind a link to the outside
//! and the rest of the repository are extras: a build may need them, but they can be of any size.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::contents::{Contents, Entry};
use crate::engine::out_dir;
use crate::error::At;
use crate::files::{self, normalized};
use crate::{Error, git};

const VERSION_CONTROL: [&str; 7] = [".git", ".hg", ".bzr", ".svn", "_darcs", ".jj", ".pijul"];
const RESULTS: [&str; 2] = ["mutants.out", "mutants.out.old"];
/// What one extra file or directory may take.
const ONE_EXTRA: Room = Room {
    bytes: 64 << 20,
    entries: 5_000,
};
const ALL_EXTRAS: Room = Room {
    bytes: 512 << 20,
    entries: 50_000,
};

/// Says what is copied.
pub(crate) struct CopyFilter<'a> {
    /// Paths from the workspace root that are copied whatever their size and place.
    pub wanted: &'a [PathBuf],
    /// `gitignore` in `mutants.toml`: whether to leave out all that Git ignores, or none of it.
    pub gitignore: Option<bool>,
    pub version_control: bool,
    /// The directory for reports, which exists.
    pub out: &'a Path,
    /// A file in the root that a build may write. It is copied even if Git ignores it, and is kept
    /// in a copy whose original lacks it.
    pub lock_file: Option<&'static str>,
}

impl CopyFilter<'_> {
    /// For the project at `root`, which is built in the `targets` and uses the `dependencies`.
    pub fn contents(
        &self,
        root: &Path,
        targets: &[PathBuf],
        dependencies: &[&Path],
    ) -> Result<Contents, Error> {
        let root = root.canonicalize().at(root)?;
        let (repository, ignored) = repository_of(&root);
        let wanted = Vec::from_iter(self.wanted.iter().map(|it| normalized(&root.join(it))));
        let holds_all = |dir: &&Path| wanted.iter().all(|path| path.starts_with(dir));
        let top = repository.ancestors().find(holds_all);
        let top = top.unwrap_or(repository);
        let mut own = Vec::from_iter(dependencies.iter().flat_map(|it| it.canonicalize()));
        own.retain(|dir| dir.starts_with(repository) && !dir.starts_with(&root));
        own.push(root.clone());
        let mut walk = Walk {
            filter: self,
            root: &root,
            own: &own,
            repository,
            targets: Vec::from_iter(
                targets
                    .iter()
                    .map(|it| it.canonicalize().unwrap_or(it.clone())),
            ),
            out: self.out.canonicalize().at(self.out)?,
            wanted: &wanted,
            ignored,
            top,
            followed: Vec::new(),
            aliases: Vec::new(),
            room: None,
            room_for_all: ALL_EXTRAS,
            entries: Vec::new(),
            left_out: Vec::new(),
        };
        let _ = walk.add(top, Path::new(""), wanted.iter().any(|it| it == top));
        Ok(Contents {
            root: root.strip_prefix(top).unwrap_or(&root).into(),
            top: top.into(),
            entries: walk.entries.into_iter().collect(),
            left_out: walk.left_out,
            aliases: walk.aliases,
            lock_file: self.lock_file,
        })
    }
}

/// The repository that `root` is part of, or else `root`, and what Git ignores in it.
fn repository_of(root: &Path) -> (&Path, HashSet<PathBuf>) {
    let mut above = root
        .ancestors()
        .take_while(|dir| !dir.join(files::CACHE_TAG).exists());
    // A home directory may be a repository too, but it is no project's.
    let is_own = |top: &&Path| *top == root || Some(*top) != std::env::home_dir().as_deref();
    let listed = |top: &Path| {
        let list = "ls-files -z --others --ignored --exclude-standard --directory";
        Some(HashSet::from_iter(git::files(top, list).ok()?))
    };
    let top = above.find(|dir| dir.join(".git").exists()).filter(is_own);
    match top.and_then(|top| Some((top, listed(top)?))) {
        Some((top, ignored)) if !root.ancestors().any(|dir| ignored.contains(dir)) => {
            (top, ignored)
        }
        _ => (root, HashSet::new()),
    }
}

#[derive(Clone, Copy)]
struct Room {
    bytes: u64,
    entries: u64,
}

/// The extra that is being read does not fit.
struct TooLarge;

impl Room {
    fn take(&mut self, bytes: u64) -> Result<(), TooLarge> {
        self.bytes = self.bytes.checked_sub(bytes).ok_or(TooLarge)?;
        self.entries = self.entries.checked_sub(1).ok_or(TooLarge)?;
        Ok(())
    }
}

struct Walk<'a> {
    filter: &'a CopyFilter<'a>,
    root: &'a Path,
    /// The workspace, and the packages beside it in the repository that it depends on.
    own: &'a [PathBuf],
    repository: &'a Path,
    top: &'a Path,
    targets: Vec<PathBuf>,
    out: PathBuf,
    wanted: &'a [PathBuf],
    ignored: HashSet<PathBuf>,
    /// The directories outside that links have led to on the way here, and their places.
    followed: Vec<(PathBuf, PathBuf)>,
    /// All that have ever been followed.
    aliases: Vec<(PathBuf, PathBuf)>,
    /// What is left for the extra that is being read, if one is.
    room: Option<Room>,
    room_for_all: Room,
    entries: Vec<(PathBuf, Entry)>,
    left_out: Vec<PathBuf>,
}

impl Walk<'_> {
    /// Adds `real` at `place`, if the rules let it in. All of a `whole` directory is let in.
    fn choose(&mut self, real: &Path, place: &Path, whole: bool) -> Result<(), TooLarge> {
        let is_one_of = |names: &[&str]| names.iter().any(|name| real.ends_with(name));
        let named = self.top.join(place);
        let is_wanted = self.wanted.contains(&named);
        let in_workspace = self.own.iter().any(|dir| named.starts_with(dir));
        // Inside an extra, only what Git ignores by itself is a new one.
        let mut scope = real.ancestors().take(self.room.map_or(usize::MAX, |_| 1));
        let is_ignored = scope.any(|it| self.ignored.contains(it))
            && self.filter.lock_file.is_none_or(|it| !real.ends_with(it));
        if self.targets.iter().any(|dir| dir == real) || out_dir::is_kept_in(&self.out, real) {
            return Ok(());
        }
        if is_wanted || self.leads_to_wanted(&named) {
            let outer = self.room.take();
            let added = self.add(real, place, whole || is_wanted);
            self.room = outer;
            return added;
        }
        if is_one_of(&VERSION_CONTROL) {
            return match self.filter.version_control
                && (whole || named.starts_with(self.repository))
            {
                true => self.add(real, place, true),
                false => Ok(()),
            };
        }
        if is_one_of(&RESULTS) || real.join(files::CACHE_TAG).exists() {
            return Ok(());
        }
        match self.filter.gitignore {
            _ if whole => return self.add(real, place, true),
            _ if !named.starts_with(self.repository) => {}
            Some(false) if is_ignored && in_workspace => return self.add(real, place, true),
            None if is_ignored && in_workspace => self.add_extra(real, place),
            _ if is_ignored => self.left_out.push(place.into()),
            _ if !in_workspace && self.room.is_none() => self.add_extra(real, place),
            _ => return self.add(real, place, false),
        }
        Ok(())
    }

    fn leads_to_wanted(&self, named: &Path) -> bool {
        (self.own.iter().chain(self.wanted)).any(|path| path.starts_with(named))
    }

    fn add_extra(&mut self, real: &Path, place: &Path) {
        let outer = self.room.replace(ONE_EXTRA);
        let before = (self.entries.len(), self.left_out.len(), self.room_for_all);
        if self.add(real, place, false).is_err() {
            self.entries.truncate(before.0);
            self.left_out.truncate(before.1);
            self.room_for_all = before.2;
            self.left_out.push(place.into());
        }
        self.room = outer;
    }

    fn add(&mut self, real: &Path, place: &Path, whole: bool) -> Result<(), TooLarge> {
        // An editor's temporary file may vanish at any moment.
        let Ok(entry) = real.symlink_metadata() else {
            return Ok(());
        };
        if entry.is_symlink() {
            return self.add_link(real, place, whole);
        }
        if entry.is_dir() {
            return self.add_dir(real, place, whole);
        }
        let is_huge = self.room.is_some() && entry.len() > ONE_EXTRA.bytes;
        if !entry.is_file() || is_huge || File::open(real).is_err() {
            self.left_out.push(place.into());
            return Ok(());
        }
        self.push(place, Entry::File(real.into()), entry.len())
    }

    fn add_dir(&mut self, real: &Path, place: &Path, whole: bool) -> Result<(), TooLarge> {
        self.push(place, Entry::Dir, 0)?;
        let Ok(entries) = fs::read_dir(real) else {
            self.left_out.push(place.into());
            return Ok(());
        };
        let mut names: Vec<_> = entries.flatten().map(|entry| entry.file_name()).collect();
        // The workspace's own extras get their room first.
        names.sort_by_cached_key(|name| (!self.root.starts_with(real.join(name)), name.clone()));
        (names.iter()).try_for_each(|name| self.choose(&real.join(name), &place.join(name), whole))
    }

    /// A link leads to the copy of its target, or else is replaced by one.
    fn add_link(&mut self, link: &Path, place: &Path, whole: bool) -> Result<(), TooLarge> {
        let Ok(real) = link.canonicalize() else {
            let target = link.read_link().unwrap_or_default();
            let inside = self.place_of(&normalized(&link.with_file_name("").join(target)));
            return self.push(place, inside.map_or(Entry::BrokenLink, Entry::Link), 0);
        };
        if let Some(inside) = self.place_of(&real) {
            return self.push(place, Entry::Link(inside), 0);
        }
        if real == Path::new("/dev/null") {
            return self.push(place, Entry::NullLink, 0);
        }
        if self.root.starts_with(&real) {
            self.left_out.push(place.into());
            return Ok(());
        }
        self.followed.push((real.clone(), place.into()));
        self.aliases.push((real.clone(), place.into()));
        let mut added = Ok(());
        if whole || self.room.is_some() || self.leads_to_wanted(&self.top.join(place)) {
            added = self.add(&real, place, whole);
        } else {
            self.add_extra(&real, place);
        }
        self.followed.pop();
        added
    }

    /// Where the copy has `real`, if that is sure to be there.
    fn place_of(&self, real: &Path) -> Option<PathBuf> {
        let in_workspace = real.starts_with(self.root) || self.root.starts_with(real);
        let own = real.strip_prefix(self.top).ok().filter(|_| in_workspace);
        let mut followed = self.followed.iter();
        own.map(Into::into)
            .or_else(|| followed.find_map(|(dir, at)| Some(at.join(real.strip_prefix(dir).ok()?))))
    }

    fn push(&mut self, place: &Path, entry: Entry, bytes: u64) -> Result<(), TooLarge> {
        if let Some(room) = &mut self.room {
            room.take(bytes)?;
            self.room_for_all.take(bytes)?;
        }
        self.entries.push((place.into(), entry));
        Ok(())
    }
}
