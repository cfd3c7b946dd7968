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
    pub(in crate::abi) fn detect(
        params: &dyn Params,
        files: impl IntoIterator<Item: AsRef<Path>>,
    ) -> Self {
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

    pub(in crate::abi) fn number(self, level: Level) -> c_int {
        let nccl = match level {
            Level::ERROR | Level::WARN => 2,
            Level::INFO => 3,
            _ => 5,
        };
        nccl + c_int::from(self == Self::Rccl)
    }

    /// The level of a message with that `number`.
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
        let is_loaded = libc::dladdr(address, &mut info) != 0;
        // ginproof: skip glibc gives a name exactly when it finds the address
        let found = is_loaded && !info.dli_fname.is_null();
        found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    /// The value of `GINPROOF_LOG_LEVELS`.
    struct Told(Option<&'static str>);

    impl Params for Told {
        fn get(&self, name: &str) -> Option<String> {
            assert_eq!(name, "GINPROOF_LOG_LEVELS");
            self.0.map(str::to_owned)
        }
    }

    #[test]
    fn only_the_names_of_files_are_clues() {
        let files = ["/opt/rccl/bin/python", "/", "/usr/lib/libnccl.so.2"];
        assert_eq!(Levels::detect(&Told(None), files), Levels::Nccl);
    }

    #[test]
    fn the_first_clue_decides_and_the_variable_comes_first() {
        let detect = |variable, files: &[&str]| Levels::detect(&Told(variable), files);
        assert_eq!(detect(Some("NCCL"), &["librccl.so"]), Levels::Nccl);
        assert_eq!(detect(Some("other"), &["libnccl.so"]), Levels::Nccl);
        assert_eq!(detect(None, &["librccl.so", "libnccl.so"]), Levels::Rccl);
        assert_eq!(detect(None, &["python"]), Levels::Rccl);
    }

    #[test]
    fn rccls_numbers_are_one_higher_than_nccls() {
        let levels = [
            Level::ERROR,
            Level::WARN,
            Level::INFO,
            Level::DEBUG,
            Level::TRACE,
        ];
        assert_eq!(levels.map(|it| Levels::Nccl.number(it)), [2, 2, 3, 5, 5]);
        assert_eq!(levels.map(|it| Levels::Rccl.number(it)), [3, 3, 4, 6, 6]);
    }

    #[test]
    fn a_number_that_is_no_warning_and_no_trace_is_information() {
        let read = |levels: Levels| {
            [0, 1, 2, 3, 4, 5, 6, 7]
                .map(|it| levels.level(it).as_str())
                .join(" ")
        };
        assert_eq!(
            read(Levels::Nccl),
            "INFO INFO WARN INFO WARN TRACE WARN INFO"
        );
        assert_eq!(
            read(Levels::Rccl),
            "INFO WARN INFO WARN INFO WARN TRACE INFO"
        );
    }

    #[test]
    fn an_address_is_in_the_file_that_it_was_loaded_from_or_in_none() {
        let (ours, program) = (file_of(file_of as *const c_void), std::env::current_exe());
        assert_eq!(ours.unwrap().file_name(), program.unwrap().file_name());
        assert_eq!(file_of(std::ptr::null()), None);
    }
}
