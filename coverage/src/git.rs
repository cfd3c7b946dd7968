//! Questions to Git.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::files::normalized;
use crate::{Error, step};

/// What `git ARGS` prints in `dir`. It has to succeed.
pub(crate) fn run(
    dir: &Path,
    args: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> Result<Vec<u8>, Error> {
    let mut git = Command::new("git");
    // A hook's variables name the repository from its top, and hold for no submodule.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        git.env_remove(name);
    }
    let output = step::attempt(git.current_dir(dir).args(args))?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(step::failed(&git, &output)),
    }
}

/// The files in the repository at `top` that the command `list` prints, with `-z`.
pub(crate) fn files(top: &Path, list: &str) -> Result<Vec<PathBuf>, Error> {
    let list = run(top, list.split(' '))?;
    let names = list.split(|&byte| byte == 0).filter(|it| !it.is_empty());
    let path = |name| normalized(&top.join(OsStr::from_bytes(name)));
    Ok(names.map(path).collect())
}

/// The top of the repository around `root`, or else `root`.
pub(crate) fn repository(root: &Path) -> &Path {
    let top = root.ancestors().find(|dir| dir.join(".git").exists());
    top.unwrap_or(root)
}
