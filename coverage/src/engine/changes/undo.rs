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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::changes::edit::added;
    use crate::engine::copy::CopyFilter;

    #[test]
    fn an_edited_file_that_the_copy_lacks_is_an_error_if_the_build_needs_it() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        std::fs::create_dir(top.join("out")).unwrap();
        let filter = CopyFilter {
            wanted: &[],
            gitignore: None,
            version_control: false,
            out: &top.join("out"),
            lock_file: None,
        };
        let mut contents = filter.contents(&top, &[], &[]).unwrap();
        contents.left_out.push("large".into());
        let edits = [added(top.join("large/new.rs"), |_| false)];
        undo(&mut contents, &edits, |_| false).unwrap();
        let error = undo(&mut contents, &edits, |_| true).unwrap_err();
        assert_eq!(error.to_string(), "large/new.rs cannot be restored");
    }
}
