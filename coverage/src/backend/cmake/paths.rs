//! What kind of file a path names.

use std::fs;
use std::path::{Path, PathBuf};

use crate::files;

pub(super) const MANIFEST: &str = "CMakeLists.txt";
pub(super) const CACHE: &str = "CMakeCache.txt";
const SOURCES: [&str; 10] = [
    "c", "C", "cc", "cpp", "cxx", "c++", "cp", "cu", "hip", "cppm",
];
const HEADERS: [&str; 13] = [
    "h", "H", "hh", "hpp", "hxx", "h++", "cuh", "inc", "inl", "ipp", "tpp", "tcc", "def",
];

fn has_extension(path: &Path, list: &[&str]) -> bool {
    path.extension()
        .is_some_and(|it| list.iter().any(|own| it == *own))
}

/// Whether it is compiled by itself.
pub(super) fn is_compiled(path: &Path) -> bool {
    has_extension(path, &SOURCES)
}

pub(super) fn is_code(path: &Path) -> bool {
    is_compiled(path) || has_extension(path, &HEADERS)
}

pub(super) fn is_cmake(path: &Path) -> bool {
    path.ends_with(MANIFEST) || has_extension(path, &["cmake"])
}

/// Whether the user has had CMake build in this directory, and it holds no source.
pub(super) fn is_build_dir(dir: &Path) -> bool {
    dir.ends_with("CMakeFiles") || dir.join(CACHE).exists() && !dir.join(MANIFEST).exists()
}

/// The user's own build directories. Their files name the original tree and its programs.
pub(super) fn build_dirs(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let below = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
    let below = below
        .map(|it| it.path())
        .filter(|it| !it.ends_with(".git") && !it.join(files::CACHE_TAG).exists());
    below
        .flat_map(|it| {
            if is_build_dir(&it) {
                vec![it]
            } else {
                build_dirs(&it)
            }
        })
        .collect()
}

/// The program of this name on `PATH`.
pub(super) fn program(name: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(PathBuf::from(name)).filter(|it| it.is_file());
    }
    let path = std::env::var_os("PATH")?;
    let mut files = std::env::split_paths(&path).map(|dir| dir.join(name));
    files.find(|it| it.is_absolute() && it.is_file())
}
