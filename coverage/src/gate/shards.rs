//! What the shards of one run have to agree on.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::Options;
use super::plan::{feature_flags, filters};
use crate::backend::cargo::workspace::Workspace;
use crate::engine::changes::Changes;
use crate::model::Shard;
use crate::report::Folder;
use crate::{Error, files};

/// A digest of the command and its flags.
pub(super) fn settings_digest(options: &Options, changes: Option<&Changes>) -> String {
    let scope = &options.scope;
    let mut digest = DefaultHasher::new();
    (
        env!("CARGO_PKG_VERSION"),
        options.stages,
        &options.profile,
        options.every_member,
        changes,
        scope.cap_lints,
        scope.test_tool,
    )
        .hash(&mut digest);
    filters(scope).hash(&mut digest);
    feature_flags(scope).collect::<Vec<_>>().hash(&mut digest);
    format!("{:016x}", digest.finish())
}

/// A digest of the code, tests and configuration, which is the same in every checkout of one commit.
pub(super) fn tree_digest(workspace: &Workspace) -> String {
    let mut digest = DefaultHasher::new();
    // Not every file: a job's log may land in the tree, and a first build writes Cargo.lock.
    let decides = |file: &&PathBuf| {
        file.extension()
            .is_some_and(|it| it == "rs" || it == "toml" || it == "snap")
    };
    let tree = files::walk(&workspace.root, &|dir| dir != workspace.target_directory);
    for file in tree.iter().filter(decides) {
        (workspace.relative(file), files::read_text(file).ok()).hash(&mut digest);
    }
    format!("{:016x}", digest.finish())
}

/// The directory of `shard` in the one that all shards share. Reports there that this launch
/// won't replace are removed.
pub(super) fn own_dir(shared: &Path, default: &Path, shard: Shard) -> Result<PathBuf, Error> {
    let _held = Folder::claim(shared, default, drop)?;
    let same_count = format!("-of-{}", shard.count);
    for entry in fs::read_dir(shared).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with("shard-")
            && name.contains("-of-")
            && !name.ends_with(&same_count)
            && entry.path().is_dir()
        {
            Folder::claim(&entry.path(), default, drop)?;
        }
    }
    Ok(dir_of(shared, shard))
}

/// Returns when no other shard is at work, since `mpirun` kills them all as soon as one fails.
pub(super) fn wait_for_the_others(
    shared: &Path,
    own: Shard,
    say: &dyn Fn(String),
) -> Result<(), Error> {
    let dirs = (0..own.count).map(|index| dir_of(shared, Shard { index, ..own }));
    dirs.filter(|dir| dir.exists())
        .try_for_each(|dir| files::lock(&dir, say).map(drop))
}

fn dir_of(shared: &Path, shard: Shard) -> PathBuf {
    shared.join(format!("shard-{}-of-{}", shard.index, shard.count))
}
