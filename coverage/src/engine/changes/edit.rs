//! What a change did to each file, from a diff or from Git.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use similar::{ChangeTag, TextDiff};

use super::diff::{FileDiff, NO_FILE};
use crate::files::{self, normalized};
use crate::{Error, git};

const FILE_KIND: u32 = 0o170_000;
const PLAIN_FILE: u32 = 0o100_000;
const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

/// Whether a file is source code, whose changed lines are needed.
pub(crate) type IsSource = fn(&Path) -> bool;

/// One changed file. Its paths are absolute.
#[derive(Debug, Default)]
pub(crate) struct Edit {
    /// `None` if the change adds it.
    pub old: Option<Old>,
    /// `None` if the change deletes it.
    pub path: Option<PathBuf>,
    /// For source files, the lines that are new.
    pub added: BTreeSet<usize>,
    /// For source files and each deleted line, the line that now stands after it.
    pub after_deletion: Vec<usize>,
}

/// A file before the change.
#[derive(Debug)]
pub(crate) struct Old {
    pub path: PathBuf,
    pub mode: u32,
    contents: Contents,
}

#[derive(Debug)]
enum Contents {
    Text(String),
    /// A repository, and its name for them.
    Blob(PathBuf, String),
    /// Those of this file, which was only renamed or given another mode.
    Same(PathBuf),
    Unknown,
}

impl Old {
    pub fn is_link(&self) -> bool {
        self.mode & FILE_KIND == LINK
    }

    /// The file's bytes, or a link's target. `None` if they can't be read.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        match &self.contents {
            _ if self.mode & FILE_KIND == SUBMODULE => None,
            Contents::Same(link) if self.is_link() => {
                Some(link.read_link().ok()?.as_os_str().as_bytes().into())
            }
            Contents::Text(text) => Some(text.clone().into()),
            Contents::Blob(repository, name) => {
                // The filters give the bytes that a checkout would have.
                let mut path = std::ffi::OsString::from("--path=");
                path.push(self.path.strip_prefix(repository).ok()?);
                let flags = ["cat-file", "--filters"].map(OsStr::new);
                git::run(repository, flags.into_iter().chain([&*path, name.as_ref()])).ok()
            }
            Contents::Same(file) => fs::read(file).ok(),
            Contents::Unknown => None,
        }
    }
}

/// What the working tree of the repository at `top` has changed since `commit`, without the files
/// that Git doesn't track.
pub(crate) fn since(top: &Path, commit: &str, is_source: IsSource) -> Result<Vec<Edit>, Error> {
    // The flags undo whatever the user's Git settings do to a diff.
    let list = "-c diff.autoRefreshIndex=true diff --raw -z --no-abbrev --no-relative \
                --find-renames --ignore-submodules=none";
    let list = git::run(top, list.split(' ').chain([commit, "--"]))?;
    let mut fields = list.split(|&byte| byte == 0);
    let mut edits = Vec::new();
    // ":OLD-MODE NEW-MODE OLD-BLOB NEW-BLOB STATUS", then a path, or two for a rename.
    while let Some(head) = fields.next().and_then(|it| str::from_utf8(it).ok())
        && let [old_mode, _, blob, _, status] = Vec::from_iter(head.split(' '))[..]
    {
        let mut next_path = || top.join(OsStr::from_bytes(fields.next().unwrap_or_default()));
        let old_path = next_path();
        let renamed = status.starts_with('R').then(next_path);
        let path = renamed.unwrap_or_else(|| old_path.clone());
        let mode = u32::from_str_radix(&old_mode[1..], 8).unwrap_or_default();
        if mode == SUBMODULE
            && path == old_path
            && path.join(".git").exists()
            && let Ok(inside) = since(&path, blob, is_source)
        {
            edits.extend(inside);
            edits.extend(untracked(&path)?.into_iter().map(|it| added(it, is_source)));
            continue;
        }
        let old = (status != "A").then(|| Old {
            path: old_path,
            mode,
            contents: Contents::Blob(top.into(), blob.into()),
        });
        edits.push(compared(old, (status != "D").then_some(path), is_source));
    }
    Ok(edits)
}

/// The files in the repository at `top` that Git neither tracks nor ignores.
pub(crate) fn untracked(top: &Path) -> Result<Vec<PathBuf>, Error> {
    git::files(top, "ls-files -z --others --exclude-standard")
}

pub(crate) fn added(path: PathBuf, is_source: IsSource) -> Edit {
    compared(None, Some(path), is_source)
}

fn compared(old: Option<Old>, path: Option<PathBuf>, is_source: IsSource) -> Edit {
    let mut edit = Edit {
        old,
        path,
        ..Edit::default()
    };
    let Some(path) = edit.path.as_ref().filter(|it| is_source(it)) else {
        return edit;
    };
    let new = files::read_text(path).unwrap_or_default();
    let old = edit.old.as_ref().and_then(Old::bytes).unwrap_or_default();
    let old = files::clean_text(&old);
    let [old, new] = [&old, &new].map(|text| Vec::from_iter(text.lines()));
    let mut number = 1;
    for change in TextDiff::from_slices(&old, &new).iter_all_changes() {
        match change.tag() {
            ChangeTag::Delete => edit.after_deletion.push(number),
            ChangeTag::Insert => drop(edit.added.insert(number)),
            ChangeTag::Equal => {}
        }
        number += usize::from(change.tag() != ChangeTag::Delete);
    }
    edit
}

/// The edit that `diff` describes. The error says why a source file doesn't fit it.
pub(crate) fn of_diff(root: &Path, diff: &FileDiff, is_source: IsSource) -> Result<Edit, String> {
    let located = match &*diff.path {
        NO_FILE => None,
        _ => match locate(root, diff) {
            Ok(found) => Some(found),
            Err(why) if is_source(diff.path.as_ref()) => return Err(why),
            // Only its old contents are lost by that, which a verdict seldom needs.
            Err(_) => {
                let path = likeliest(root, &diff.path);
                let old = Old {
                    path: path.clone(),
                    mode: PLAIN_FILE,
                    contents: Contents::Unknown,
                };
                return Ok(compared(Some(old), Some(path), is_source));
            }
        },
    };
    let old_path = match (&located, &*diff.old_path) {
        (_, NO_FILE) => None,
        _ if diff.is_copy => None,
        (Some(path), _) if !diff.is_renamed => Some(path.clone()),
        (_, old) if diff.names_its_trees => Some(likeliest(root, &format!("a/{}", bare(old)))),
        (_, old) => Some(likeliest(root, old)),
    };
    let old = old_path.map(|path| Old {
        path,
        mode: (diff.old_mode)
            .or_else(|| Some(located.as_ref()?.metadata().ok()?.mode()))
            .unwrap_or(PLAIN_FILE | 0o644),
        contents: old_contents(root, diff, located.as_deref()),
    });
    if old.is_none() {
        return Ok(compared(None, located, is_source));
    }
    Ok(Edit {
        old,
        path: located,
        added: diff.added.iter().copied().collect(),
        after_deletion: diff.deleted.iter().map(|(line, _)| *line).collect(),
    })
}

fn old_contents(root: &Path, diff: &FileDiff, new: Option<&Path>) -> Contents {
    let is_name = |blob: &&String| blob.bytes().all(|it| it.is_ascii_hexdigit());
    match (new, diff.old_blob.as_ref().filter(is_name)) {
        (_, Some(blob)) if diff.is_binary => {
            Contents::Blob(git::repository(root).into(), blob.clone())
        }
        _ if diff.is_binary => Contents::Unknown,
        (Some(new), _) if diff.added.is_empty() && diff.deleted.is_empty() => {
            Contents::Same(new.into())
        }
        _ => {
            let new = new.and_then(|path| fs::read(path).ok()).unwrap_or_default();
            let old = diff.undo(&files::clean_text(&new));
            match new.windows(2).any(|pair| pair == b"\r\n") {
                true => Contents::Text(old.replace('\n', "\r\n")),
                false => Contents::Text(old),
            }
        }
    }
}

/// `name` without a prefix like `b/`.
fn bare(name: &str) -> &str {
    name.split_once('/').map_or(name, |(_, rest)| rest)
}

/// The files that a diff may mean by `name`, the likeliest first. Its path may start at the
/// project or at the repository, with or without a prefix like `b/`.
fn candidates<'a>(root: &Path, name: &'a str) -> Vec<(PathBuf, &'a str)> {
    let names = match name.starts_with("a/") || name.starts_with("b/") {
        true => [bare(name), name],
        false => [name, bare(name)],
    };
    let bases = [root, git::repository(root)].into_iter();
    let paths = bases.flat_map(|base| names.map(|name| (normalized(&base.join(name)), name)));
    paths.collect()
}

/// For a file that is not there: the candidate whose missing part is shortest.
fn likeliest(root: &Path, name: &str) -> PathBuf {
    // Without the other spelling, since dropping a real directory makes any path shorter.
    let paths = candidates(root, name).into_iter().step_by(2).map(|it| it.0);
    let missing = |path: &PathBuf| path.ancestors().take_while(|it| !it.exists()).count();
    paths.min_by_key(missing).unwrap_or_default()
}

/// The file whose text is the new side of `diff`.
fn locate(root: &Path, diff: &FileDiff) -> Result<PathBuf, String> {
    let mut mismatch = None;
    for (file, name) in candidates(root, &diff.path) {
        let text = match diff.shown.is_empty() {
            true => file.is_file().then(String::new),
            false => files::read_text(&file).ok(),
        };
        match text.map(|text| first_difference(diff, &text)) {
            Some(None) => return Ok(file),
            Some(Some(why)) => mismatch = mismatch.or(Some(format!("{name}:{why}"))),
            None => {}
        }
    }
    let why = mismatch.unwrap_or_else(|| format!("there is no file {}", bare(&diff.path)));
    Err(format!("the diff does not apply to this tree: {why}"))
}

fn first_difference(diff: &FileDiff, text: &str) -> Option<String> {
    let lines: Vec<_> = text.lines().collect();
    diff.shown.iter().find_map(|(number, shown)| {
        let shown = shown.trim_start_matches('\u{feff}').trim_end();
        match number.checked_sub(1).and_then(|index| lines.get(index)) {
            Some(line) if line.trim_end() == shown => None,
            Some(line) => Some(format!("{number} is {line:?}, but the diff has {shown:?}")),
            None => Some(format!("{number} is past the end of the file")),
        }
    })
}
