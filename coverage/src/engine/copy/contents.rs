//! The list of what a copy holds. A "place" is a path from the top of the copy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// One thing in a copy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    Dir,
    File(PathBuf),
    /// A file with these bytes and this mode.
    Bytes(Vec<u8>, u32),
    /// A link to this place in the copy.
    Link(PathBuf),
    /// A link that can be neither read nor written through.
    BrokenLink,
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
    pub(super) aliases: Vec<(PathBuf, PathBuf)>,
    /// See `CopyFilter::lock_file`.
    pub(super) lock_file: Option<&'static str>,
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
            let rest = file.strip_prefix(real).ok()?;
            Some(place.join(rest).components().collect())
        };
        Vec::from_iter([&own].into_iter().chain(&self.aliases).filter_map(below))
    }

    pub fn leaves_out(&self, place: &Path) -> bool {
        self.left_out.iter().any(|gone| place.starts_with(gone))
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
