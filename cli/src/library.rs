//! `--library`, which `check` and `replay` share.

use std::path::PathBuf;

use ginproof_checks::Implementation;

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
