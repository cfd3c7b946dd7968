//! The directories of shards that were launched together, and so share one `--out`.

use std::fs;
use std::path::{Path, PathBuf};

use super::folder::Folder;
use crate::model::Shard;
use crate::{Error, files};

/// The directory of `shard` in the one that all shards share. Reports there that this launch
/// won't replace are removed.
pub(crate) fn own_dir(shared: &Path, default: &Path, shard: Shard) -> Result<PathBuf, Error> {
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
pub(crate) fn wait_for_the_others(
    shared: &Path,
    own: Shard,
    note: &dyn Fn(String),
) -> Result<(), Error> {
    let dirs = (0..own.count).map(|index| dir_of(shared, Shard { index, ..own }));
    dirs.filter(|dir| dir.exists())
        .try_for_each(|dir| files::lock(&dir, note).map(drop))
}

fn dir_of(shared: &Path, shard: Shard) -> PathBuf {
    shared.join(format!("shard-{}-of-{}", shard.index, shard.count))
}
