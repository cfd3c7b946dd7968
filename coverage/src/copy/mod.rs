//! Copies of a workspace that mean what the original means, and from which nothing leads back to it.

mod manifest;
mod mirror;
mod select;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use mirror::{Mirror, set_modified};
pub(crate) use select::Selection;

/// One thing in a copy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    Dir,
    /// A copy of this file.
    File(PathBuf),
    /// A file with these bytes and this mode.
    Bytes(Vec<u8>, u32),
    /// A link to this place in the copy.
    Link(PathBuf),
    /// A link that can be neither read nor written through.
    BrokenLink,
    /// A link to `/dev/null`.
    NullLink,
}

/// What a copy holds.
#[derive(Clone, Debug)]
pub(crate) struct Contents {
    /// The directory of the original that the copy stands for: the workspace, or one above it.
    pub top: PathBuf,
    /// The workspace's place below it.
    pub root: PathBuf,
    /// By their place below the top.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// The places of what is missing because it is large, ignored or unreadable.
    pub left_out: Vec<PathBuf>,
    /// The targets of the links that copies have replaced, each with the link's place.
    aliases: Vec<(PathBuf, PathBuf)>,
}

impl Contents {
    /// Where the workspace is in a copy at `dir`.
    pub fn root_in(&self, dir: &Path) -> PathBuf {
        dir.join(&self.root).components().collect()
    }

    /// Puts `entry` at `place`, with the directories above it.
    pub fn insert(&mut self, place: &Path, entry: Entry) {
        for dir in place.ancestors().skip(1) {
            self.entries.insert(dir.into(), Entry::Dir);
        }
        self.entries.insert(place.into(), entry);
    }

    /// Takes out `place`, all below it, and the directories that this leaves empty.
    pub fn remove(&mut self, place: &Path) {
        for gone in Vec::from_iter(self.at_and_below(place).cloned()) {
            self.entries.remove(&gone);
        }
        for dir in place.ancestors().skip(1) {
            if dir.parent().is_some() && self.at_and_below(dir).nth(1).is_none() {
                self.entries.remove(dir);
            }
        }
    }

    fn at_and_below(&self, place: &Path) -> impl Iterator<Item = &PathBuf> {
        let from = self.entries.range(place.to_owned()..).map(|(it, _)| it);
        from.take_while(move |it| it.starts_with(place))
    }

    /// Where the copy has this `file` of the original: in its own place, and behind each link.
    pub fn places_of(&self, file: &Path) -> Vec<PathBuf> {
        let own = (self.top.clone(), PathBuf::new());
        let below = |(real, place): &(PathBuf, PathBuf)| {
            Some(
                place
                    .join(file.strip_prefix(real).ok()?)
                    .components()
                    .collect(),
            )
        };
        [&own]
            .into_iter()
            .chain(&self.aliases)
            .filter_map(below)
            .collect()
    }

    pub fn leaves_out(&self, place: &Path) -> bool {
        self.left_out.iter().any(|gone| place.starts_with(gone))
    }

    /// Rewrites the paths in Cargo's files for a copy at `dir`. Those to what the copy lacks lead
    /// to the original.
    pub fn relocate(&mut self, dir: &Path) {
        // A path in the workspace may name what a link leads to, or what a build will make.
        let is_copied = |place: &Path| {
            self.entries.contains_key(place)
                || place.starts_with(&self.root) && !self.leaves_out(place)
        };
        let mover = manifest::Mover {
            top: &self.top,
            root: &self.root,
            copy: dir,
            is_copied: &is_copied,
        };
        let relocated = self.entries.iter().filter_map(|(place, entry)| {
            let text = mover.relocated(place, entry)?;
            Some((place.clone(), Entry::Bytes(text.into_bytes(), 0o644)))
        });
        let relocated: Vec<_> = relocated.collect();
        self.entries.extend(relocated);
    }

    /// What is left out, from the workspace root.
    pub fn left_out_from_root(&self) -> Vec<String> {
        let from_root = |place: &PathBuf| {
            let mut above = self.root.ancestors().enumerate();
            let found = above.find_map(|(up, dir)| Some((up, place.strip_prefix(dir).ok()?)));
            let (up, rest) = found.unwrap_or((0, place));
            format!("{}{}", "../".repeat(up), rest.display())
        };
        self.left_out.iter().map(from_root).collect()
    }
}

/// What to tell a user whose build or test fails in the copy alone.
pub(crate) fn cure(left_out: &[String]) -> String {
    const NAMED: usize = 10;
    let missing = match left_out.split_at(left_out.len().min(NAMED)) {
        ([], _) => String::new(),
        (named, []) => format!(" It also lacks {}.", named.join(", ")),
        (named, _) => format!(" It also lacks {} and more.", named.join(", ")),
    };
    format!(
        "The copy holds nothing from outside the workspace's repository, and no Git history.{missing} \
         List the paths that are needed in `copy = [...]` under [workspace.metadata.ginproof]; for \
         the history, set `copy_vcs = true` in mutants.toml."
    )
}
