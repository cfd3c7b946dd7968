//! What the shards of one run have to agree on.

use std::hash::{DefaultHasher, Hash, Hasher};

use ginproof_harness::accepted::holds_accepted;

use crate::engine::changes::Changes;
use crate::engine::mutation::hash;
use crate::model::{Layout, Options};
use crate::{backend, files};

/// A digest of the command and its flags.
pub(crate) fn settings_digest(options: &Options, changes: Option<&Changes>) -> String {
    let (selection, mutation) = (&options.selection, &options.mutation);
    let command = (env!("CARGO_PKG_VERSION"), options.stages, mutation.iterate);
    let code = (&selection.profile, selection.every_member, changes);
    let tests = (mutation.cap_lints, mutation.test_tool);
    let flags = (options.filters(), options.build_flags());
    format!("{:016x}", hash((command, code, tests, flags)))
}

/// A digest of the code, tests and settings, which is the same in every checkout of one commit.
pub(crate) fn tree_digest(layout: &Layout) -> String {
    let (backend, mut digest) = (backend::for_language(layout.language), DefaultHasher::new());
    let tree = files::walk(&layout.root, &|dir| dir != layout.build_dir);
    for file in tree.iter().filter(|file| backend.decides_verdicts(file)) {
        let (path, text) = (
            files::relative(&layout.root, file),
            files::read_text(file).ok(),
        );
        // A merge may write these, and reads them again.
        if !holds_accepted(file, text.as_deref().unwrap_or_default()) {
            (path, text).hash(&mut digest);
        }
    }
    format!("{:016x}", digest.finish())
}
