//! The library and its headers, as files.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

const LIBRARY: &str = "libamdhip64.so";

/// A program that was linked with a real runtime asks for it by its major version.
const MAJOR_VERSIONS: [u32; 3] = [5, 6, 7];

const HEADERS: [(&str, &str); 2] = [
    ("hip.h", include_str!("../include/ginproof/hip.h")),
    ("hip.hpp", include_str!("../include/ginproof/hip.hpp")),
];

/// Writes `library`, the bytes of this crate's `cdylib`, to `prefix/lib`, and the headers to
/// `prefix/include/ginproof`. Returns the library's path.
///
/// An earlier export is replaced. Another HIP runtime in `prefix` is an error, and stays.
pub fn export(library: &[u8], prefix: &Path) -> io::Result<PathBuf> {
    let (libraries, headers) = (prefix.join("lib"), prefix.join("include/ginproof"));
    let file = libraries.join(LIBRARY);
    let links = MAJOR_VERSIONS.map(|major| libraries.join(format!("{LIBRARY}.{major}")));
    if let Some(other) = links.iter().chain([&file]).find(|path| is_foreign(path)) {
        let cause = format!("{} is another HIP runtime", other.display());
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, cause));
    }
    replace(&file, library, 0o755)?;
    for link in links.iter().filter(|link| !link.exists()) {
        symlink(LIBRARY, link)?;
    }
    for (name, text) in HEADERS {
        replace(&headers.join(name), text.as_bytes(), 0o644)?;
    }
    Ok(file)
}

fn is_foreign(path: &Path) -> bool {
    const OURS: &[u8] = b"ginproof_rig_begin";
    match std::fs::read(path) {
        Ok(bytes) => !bytes.windows(OURS.len()).any(|window| window == OURS),
        Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
    }
}

/// By renaming, since a program that is running may have the old file mapped.
fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(bytes)?;
    new.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    Ok(new.persist(path).map(drop)?)
}
