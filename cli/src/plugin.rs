//! What `--plugin` names.

use std::path::Path;

use ginproof_checks::rma::PluginSource;

use crate::output::Failure;

/// The name of the plugin that is part of this program.
const EMBEDDED: &str = "shm";

/// A file if there is one; else our own `shm`, or a name that is looked up as NCCL would.
pub fn source(entry: &Path) -> Result<PluginSource, Failure> {
    if entry.is_file() {
        // Without a slash, the dynamic loader would search its own folders.
        return Ok(PluginSource::Library(Path::new(".").join(entry)));
    }
    match entry.to_str() {
        Some(EMBEDDED) => Ok(PluginSource::Shm),
        // The loader would wait for ever on a pipe.
        _ if entry.exists() && entry.as_os_str().as_encoded_bytes().contains(&b'/') => Err(
            Failure::bad_input(format!("{} is not a file", entry.display())),
        ),
        _ => Ok(PluginSource::Library(entry.to_owned())),
    }
}
