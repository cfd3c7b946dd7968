//! The folder for `programs.c`.

use rstest::fixture;

use crate::Folder;

const SOURCE: &str = include_str!("programs.c");

/// A folder with `./program`.
#[fixture]
pub fn programs() -> Folder {
    let folder = Folder::with_library();
    folder.compile("program", SOURCE);
    folder
}

/// The place of the line that has `mark`, as a report begins it.
pub fn place_of(mark: &str) -> String {
    let line = SOURCE.lines().position(|line| line.contains(mark)).unwrap() + 1;
    format!("program.c:{line}, from program.c:")
}
