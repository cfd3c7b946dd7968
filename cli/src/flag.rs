//! The flags that several commands have.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ginproof_checks::Implementation;
use ginproof_checks::rma::PluginSource;
use ginproof_harness::Error;

#[derive(clap::Args)]
pub struct LibraryFlag {
    /// Use the proxy of this libnccl.so, or of the wheel that holds one, in place of ours
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
}

impl LibraryFlag {
    pub fn implementation(&self) -> Implementation {
        let file = self.library.clone();
        file.map_or(Implementation::Own, Implementation::Library)
    }
}

/// The value of `--timeout`. With less, a test that was merely slow to start would be stopped,
/// and its mutant would count as caught.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(seconds @ 0.1..=86_400.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number from 0.1 to 86400"),
    }
}

/// The value of `--plugin`: a file if there is one, or else our own `shm`, or a name that is
/// looked up as NCCL would.
pub fn plugin(entry: &Path) -> Result<PluginSource, Error> {
    let has_slash = entry.as_os_str().as_encoded_bytes().contains(&b'/');
    Ok(match entry.to_str() {
        _ if entry.is_file() || has_slash && entry.exists() => PluginSource::Library(file(entry)?),
        Some("shm") => PluginSource::Shm,
        _ => PluginSource::Library(entry.to_owned()),
    })
}

/// A path for the dynamic loader, which would wait for ever on a pipe, and would search its own
/// folders for a name without a slash.
pub fn file(path: &Path) -> Result<PathBuf, Error> {
    match path.is_file() {
        true => Ok(Path::new(".").join(path).components().collect()),
        false => Err(Error::BadInput(format!("{} is not a file", path.display()))),
    }
}
