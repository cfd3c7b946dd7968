//! Makes Cargo's files mean in the copy what they meant in the original.

use std::fs;
use std::path::Path;

use toml::{Table, Value};

use crate::engine::copy::{Contents, Entry};
use crate::files::{self, normalized};

/// Rewrites the paths in Cargo's files for a copy at `dir`. Those to what the copy lacks lead
/// to the original.
pub(crate) fn relocate(contents: &mut Contents, dir: &Path) {
    // A path in the workspace may name what a link leads to, or what a build will make.
    let is_copied = |place: &Path| {
        contents.entries.contains_key(place)
            || place.starts_with(&contents.root) && !contents.leaves_out(place)
    };
    let mover = Mover {
        top: &contents.top,
        root: &contents.root,
        copy: dir,
        is_copied: &is_copied,
    };
    let relocated = contents.entries.iter().filter_map(|(place, entry)| {
        let text = mover.relocated(place, entry)?;
        Some((place.clone(), Entry::Bytes(text.into_bytes(), 0o644)))
    });
    let relocated: Vec<_> = relocated.collect();
    contents.entries.extend(relocated);
}

struct Mover<'a> {
    /// What the copy is a copy of.
    pub top: &'a Path,
    /// The workspace's place below the top.
    pub root: &'a Path,
    pub copy: &'a Path,
    /// Whether a path to this place should lead into the copy.
    pub is_copied: &'a dyn Fn(&Path) -> bool,
}

impl Mover<'_> {
    /// The text that the `entry` at `place` needs in the copy, if that differs from its own.
    pub fn relocated(&self, place: &Path, entry: &Entry) -> Option<String> {
        let base = if place.ends_with("Cargo.toml") {
            place.parent()?
        } else if place.ends_with(".cargo/config.toml") || place.ends_with(".cargo/config") {
            place.parent()?.parent()?
        } else {
            return None;
        };
        let text = match entry {
            Entry::File(path) => files::read_text(path).ok()?,
            Entry::Bytes(bytes, _) => files::clean_text(bytes),
            _ => return None,
        };
        let before: Table = text.parse().ok()?;
        let mut after = before.clone();
        fix_paths(&mut after, &|path| {
            let whole = normalized(&self.top.join(base).join(path));
            let inside = whole.strip_prefix(self.top).ok();
            let inside = inside.filter(|place| (self.is_copied)(place));
            let meant = inside.map_or(whole.clone(), |place| self.copy.join(place));
            let found = normalized(&self.copy.join(base).join(path));
            meant.to_str().filter(|_| meant != found).map(Into::into)
        });
        if place == self.root.join("Cargo.toml") && !after.contains_key("workspace") {
            let table = lone_workspace(&self.top.join(self.root));
            after.insert("workspace".into(), table.into());
        }
        (after != before).then(|| after.to_string())
    }
}

fn fix_paths(table: &mut Table, fix: &dyn Fn(&str) -> Option<String>) {
    for (key, value) in table {
        let values = match value {
            Value::Array(values) => values.as_mut_slice(),
            value => std::slice::from_mut(value),
        };
        for value in values {
            match value {
                Value::Table(table) if key != "metadata" && key != "env" => fix_paths(table, fix),
                Value::String(path) if ["path", "paths", "directory"].contains(&&**key) => {
                    if let Some(fixed) = fix(path) {
                        *path = fixed;
                    }
                }
                _ => {}
            }
        }
    }
}

/// Keeps a lone package out of any workspace around the copy, without gaining members.
fn lone_workspace(original: &Path) -> Table {
    let entries = fs::read_dir(original).into_iter().flatten().flatten();
    let mut dirs: Vec<String> = entries
        .filter(|entry| entry.path().is_dir())
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    dirs.sort();
    Table::from_iter([("exclude".into(), dirs.into())])
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[test]
    fn vendored_sources_that_the_copy_lacks_are_read_where_they_are() {
        let mover = Mover {
            top: Path::new("/home/ws"),
            root: Path::new(""),
            copy: Path::new("/copy"),
            is_copied: &|place| place != Path::new("vendor"),
        };
        let config = |path: &str| format!("[source.vendored]\ndirectory = \"{path}\"\n");
        let entry = Entry::Bytes(config("vendor").into(), 0o644);
        let relocated = mover.relocated(Path::new(".cargo/config.toml"), &entry);
        assert_eq!(relocated, Some(config("/home/ws/vendor")));
    }

    #[rstest]
    #[case::inside("../b", None)]
    #[case::outside("../../other", Some("/home/other"))]
    #[case::absolute_inside("/home/ws/b", Some("/copy/b"))]
    #[case::out_and_back_in("../../ws/b", Some("/copy/b"))]
    #[case::absolute_outside("/opt/c", None)]
    fn a_dependency_keeps_its_meaning(#[case] path: &str, #[case] expected: Option<&str>) {
        let manifest =
            |path: &str| format!("[target.unix.dev-dependencies.b]\npath = \"{path}\"\n");
        let mover = Mover {
            top: Path::new("/home/ws"),
            root: Path::new(""),
            copy: Path::new("/copy"),
            is_copied: &|_| true,
        };
        let entry = Entry::Bytes(manifest(path).into(), 0o644);
        assert_eq!(
            mover.relocated(Path::new("a/Cargo.toml"), &entry),
            expected.map(manifest)
        );
    }
}
