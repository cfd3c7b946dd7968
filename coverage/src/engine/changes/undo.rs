//! Takes a change back, in the contents of a copy.

use std::path::Path;

use super::edit::Edit;
use crate::engine::copy::{Contents, Entry};
use crate::{Error, files};

/// Fails if the copy leaves out an edited file that `is_needed` by the build, which would then
/// read it from the changed tree.
pub(crate) fn undo(
    contents: &mut Contents,
    edits: &[Edit],
    is_needed: fn(&Path) -> bool,
) -> Result<(), Error> {
    let top = contents.top.clone();
    let lost = |file: &Path| {
        let name = file.strip_prefix(&top).unwrap_or(file).display();
        Error::CannotRun(format!("{name} cannot be restored"))
    };
    for file in edits.iter().filter_map(|edit| edit.path.as_ref()) {
        for place in contents.places_of(file) {
            if contents.leaves_out(&place) && is_needed(file) {
                return Err(lost(file));
            }
            contents.remove(&place);
        }
    }
    for old in edits.iter().filter_map(|edit| edit.old.as_ref()) {
        let places = contents.places_of(&old.path);
        let bytes = old.bytes().filter(|_| !places.is_empty());
        let entry = match bytes.ok_or_else(|| lost(&old.path))? {
            target if old.is_link() => {
                let (dir, target) = (old.path.with_file_name(""), files::clean_text(&target));
                let target = files::normalized(&dir.join(target.trim_end()));
                let place = target.strip_prefix(&top).map_err(|_| lost(&old.path))?;
                Entry::Link(place.into())
            }
            bytes => Entry::Bytes(bytes, old.mode),
        };
        places
            .iter()
            .for_each(|place| contents.insert(place, entry.clone()));
    }
    Ok(())
}
