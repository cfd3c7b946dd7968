//! Plugins in C, with a flaw or without.

use std::path::Path;

use tempfile::TempDir;

use crate::command::shell;

/// A folder with `my plugin.so`: the starter, with the first `from` replaced by `to`.
pub fn starter_with(from: &str, to: &str) -> TempDir {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../plugins/c");
    let text = std::fs::read_to_string(sources.join("starter.c")).unwrap();
    assert!(text.contains(from), "{from}");
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(folder.path().join("edited.c"), text.replacen(from, to, 1)).unwrap();
    let cc = "cc -Wall -Werror -shared -fPIC -pthread -o 'my plugin.so' edited.c";
    shell(&folder, &format!("{cc} -I '{}'", sources.display())).prints(0, "");
    folder
}
