//! What a change touches: its own lines, and the code that it may leave worse tested.

mod diff;
mod edit;
pub mod functions;
pub mod irrelevant;
pub mod read;
pub mod undo;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::path::PathBuf;

use crate::files;
use crate::model::Position;
pub(crate) use edit::Edit;

#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub root: PathBuf,
    /// Every file that differs, of any kind, anywhere in the repository.
    pub edits: Vec<Edit>,
    /// Whether it touches tests, data, settings or conditions, and so may affect any code.
    pub is_wide: bool,
    /// The source files that it concerns, by their path from the root.
    pub files: BTreeMap<String, ChangedFile>,
}

#[derive(Debug, Default)]
pub(crate) struct ChangedFile {
    pub added: BTreeSet<usize>,
    /// The lines on either side of a deletion, whose mutants are selected too.
    pub beside_deletion: BTreeSet<usize>,
    /// Old code whose mutants are tried too: functions that were moved, laid out anew, given
    /// another signature, or that lost a caller.
    pub retried: BTreeSet<usize>,
    /// The lines of the functions whose bodies were edited.
    pub edited: BTreeSet<usize>,
    /// Its place among the edits, if it has one.
    pub edit: Option<usize>,
    /// Where each token of a function that is still the same was before.
    pub moved: BTreeMap<Position, (String, Position)>,
}

/// A place in the base. Lines and columns count from 1.
#[derive(Debug, PartialEq)]
pub(crate) struct Origin {
    pub path: String,
    pub line: usize,
    pub column: usize,
}

impl ChangedFile {
    pub fn selects(&self, line: usize) -> bool {
        self.added.contains(&line) || self.beside_deletion.contains(&line)
    }
}

/// The same in every checkout.
impl Hash for Changes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.is_wide.hash(state);
        for (path, file) in &self.files {
            (path, &file.added, &file.beside_deletion, &file.retried).hash(state);
        }
    }
}

impl Changes {
    /// Takes note of the lines that the edit at `index` of `edits` changes in the source at `path`.
    pub fn add_edit(&mut self, path: &str, index: usize, edit: &Edit) {
        let file = self.files.entry(path.into()).or_default();
        let beside = edit.after_deletion.iter();
        (file.beside_deletion).extend(beside.flat_map(|&line| [line.saturating_sub(1), line]));
        file.added.extend(&edit.added);
        file.edit = Some(index);
    }

    pub fn adds(&self, path: &str, line: usize) -> bool {
        (self.files.get(path)).is_some_and(|file| file.added.contains(&line))
    }

    /// Whether the change wrote the code that starts at this line and column and ends at `last`.
    pub fn owns(&self, path: &str, line: usize, column: usize, last: usize) -> bool {
        self.files.get(path).is_some_and(|file| {
            !file.moved.contains_key(&Position { line, column })
                && (line..=last).any(|line| file.selects(line))
        })
    }

    /// Whether the change may have taken the tests away from this line.
    pub fn endangers(&self, path: &str, line: usize) -> bool {
        let file = self.files.get(path);
        self.is_wide
            || file.is_some_and(|it| it.retried.contains(&line) || it.edited.contains(&line))
    }

    pub fn deletes_from(&self, path: &str) -> bool {
        self.edit_of(path)
            .is_some_and(|edit| !edit.after_deletion.is_empty())
    }

    /// Where the token at this place was before, or the line's first token if `column` is `None`.
    /// There is no answer for a line that is new.
    pub fn origin(&self, path: &str, line: usize, column: Option<usize>) -> Option<Origin> {
        let at = |column| Position { line, column };
        let columns = column.map_or(at(0)..=at(usize::MAX), |it| at(it)..=at(it));
        if let Some(file) = self.files.get(path)
            && let Some((_, (path, place))) = file.moved.range(columns).next()
        {
            return Some(Origin {
                path: path.clone(),
                line: place.line,
                column: place.column,
            });
        }
        let shifted = self.edit_of(path).map_or(Some(line), |edit| {
            let deleted = edit.after_deletion.iter().filter(|&&it| it <= line).count();
            (!edit.added.contains(&line)).then(|| line + deleted - edit.added.range(..line).count())
        });
        Some(Origin {
            path: self.old_path(path)?,
            line: shifted?,
            column: column.unwrap_or(1),
        })
    }

    /// `None` for a new file.
    pub fn old_path(&self, path: &str) -> Option<String> {
        match self.edit_of(path) {
            Some(edit) => files::relative(&self.root, &edit.old.as_ref()?.path),
            None => Some(path.into()),
        }
    }

    fn edit_of(&self, path: &str) -> Option<&Edit> {
        self.edits.get(self.files.get(path)?.edit?)
    }
}
