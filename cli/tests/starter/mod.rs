//! Plugins in C, with a flaw or without.

use std::path::Path;

use tempfile::TempDir;

use crate::command::shell;

/// A folder with `my plugin.so`: the starter, with the first `from` replaced by `to`.
pub fn starter_with(from: &str, to: &str) -> TempDir {
    starter_with_all(&[(from, to)])
}

pub fn starter_with_all(edits: &[(&str, &str)]) -> TempDir {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../plugins/c");
    let mut text = std::fs::read_to_string(sources.join("starter.c")).unwrap();
    for (from, to) in edits {
        assert!(text.contains(from), "{from}");
        text = text.replacen(from, to, 1);
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(folder.path().join("edited.c"), text).unwrap();
    let cc = "cc -Wall -Werror -Wno-misleading-indentation -shared -fPIC -pthread -o 'my plugin.so' edited.c";
    shell(&folder, &format!("{cc} -I '{}'", sources.display())).prints(0, "");
    folder
}
