//! The fake HIP library as bytes inside this crate, and the sweep that runs a program on it.

pub use ginproof_hip::torture::{Aim, Ended, Error, Problem, Torture};
pub use ginproof_hip::{BadSettings, Settings, export};

static LIBRARY: &[u8] = ginproof_embed::include_cdylib!(ginproof_hip);

/// The bytes of `libamdhip64.so`, unless something other than Cargo built this crate.
pub fn library() -> Option<&'static [u8]> {
    (!LIBRARY.is_empty()).then_some(LIBRARY)
}
