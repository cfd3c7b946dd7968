//! Which numbers the other side uses for its log levels.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tracing::Level;

use crate::params::Params;

/// How log levels are numbered. RCCL's are one higher: 3 is INFO to NCCL, but WARN to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Levels {
    /// NCCL's numbers.
    Nccl,
    /// RCCL's numbers.
    Rccl,
}

impl Levels {
    /// The variable that settles the matter: `nccl` or `rccl`.
    const VARIABLE: &str = "GINPROOF_LOG_LEVELS";

    /// No call says which numbering the other side has, so this goes by names: that
    /// in [`Levels::VARIABLE`], or else the first of `files` that has `nccl` or `rccl`
    /// in its own. With no clue it is RCCL's.
    pub fn detect(params: &dyn Params, files: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let names = files
            .into_iter()
            .filter_map(|file| Some(file.as_ref().file_name()?.to_string_lossy().into_owned()));
        let mut clues = params.get(Self::VARIABLE).into_iter().chain(names);
        let named = clues.find_map(|clue| match clue.to_ascii_lowercase() {
            name if name.contains("rccl") => Some(Self::Rccl),
            name if name.contains("nccl") => Some(Self::Nccl),
            _ => None,
        });
        named.unwrap_or(Self::Rccl)
    }

    pub fn number(self, level: Level) -> c_int {
        let nccl = match level {
            Level::ERROR | Level::WARN => 2,
            Level::INFO => 3,
            _ => 5,
        };
        nccl + c_int::from(self == Self::Rccl)
    }

    pub fn level(self, number: c_int) -> Level {
        match (self, number) {
            (Self::Nccl, 2 | 4 | 6) | (Self::Rccl, 1 | 3 | 5) => Level::WARN,
            (Self::Nccl, 5) | (Self::Rccl, 6) => Level::TRACE,
            _ => Level::INFO,
        }
    }
}

/// The program or library that `address` lies in.
pub(crate) fn file_of(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: `Dl_info` is four pointers, and `dladdr` only compares the address.
    // The name that it gives lasts while the file is loaded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::params::Env;

    #[test]
    fn only_the_names_of_files_are_clues() {
        let files = ["/opt/rccl/bin/python", "/usr/lib/libnccl.so.2"];
        assert_eq!(Levels::detect(&Env, files), Levels::Nccl);
    }
}
