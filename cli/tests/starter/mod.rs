//! Plugins in C, with a flaw or without.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

/// A folder with `my plugin.so`: the starter, with the first `from` replaced by `to`.
pub fn starter_with(from: &str, to: &str) -> TempDir {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../plugins/c");
    let text = std::fs::read_to_string(sources.join("starter.c")).unwrap();
    assert!(text.contains(from), "{from}");
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(folder.path().join("edited.c"), text.replacen(from, to, 1)).unwrap();
    let mut cc = Command::new("cc");
    cc.args([
        "-Wall",
        "-Werror",
        "-shared",
        "-fPIC",
        "-pthread",
        "-o",
        "my plugin.so",
        "edited.c",
    ]);
    assert!(
        cc.arg("-I")
            .arg(sources)
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    folder
}
