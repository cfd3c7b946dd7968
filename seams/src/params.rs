//! The `NCCL_*` variables.

use std::ffi::CString;

/// Where the text of a parameter comes from.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait Params: Send + Sync {
    /// The text of the variable `name`, if it is set.
    fn get(&self, name: &str) -> Option<String>;
}

/// The process's environment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Env;

impl Params for Env {
    fn get(&self, name: &str) -> Option<String> {
        std::env::var_os(name).map(|text| text.to_string_lossy().into_owned())
    }
}

/// An integer parameter and its default.
///
/// ```
/// use ginproof_seams::params::{Env, Param};
///
/// const DEPTH: Param = Param { name: "NCCL_EXAMPLE_DEPTH", default: 8 };
/// assert_eq!(DEPTH.read(&Env), 8);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Param {
    /// The variable's whole name, such as `NCCL_DMABUF_ENABLE`.
    pub name: &'static str,
    /// The value when the variable is unset, empty or not a number.
    pub default: i64,
}

impl Param {
    /// Reads the parameter as NCCL does (P7): `0x10` is 16, `010` is 8, and what
    /// follows the digits is ignored. Text with no number in it, which NCCL reads
    /// as 0, gets a warning and the default.
    pub fn read(self, params: &dyn Params) -> i64 {
        let Self { name, default } = self;
        let Some(text) = params.get(name).filter(|text| !text.is_empty()) else {
            return default;
        };
        match leading_integer(&text) {
            Some(value) => {
                tracing::info!("{name} is set to {value}");
                value
            }
            None => {
                tracing::warn!("{name}={text:?} is not a 64-bit integer; using {default}");
                default
            }
        }
    }
}

/// C's own parser, so that no corner of it differs from NCCL's.
fn leading_integer(text: &str) -> Option<i64> {
    let text = CString::new(text).ok()?;
    let mut end = std::ptr::null_mut();
    // SAFETY: `text` ends with a NUL and outlives the call; `errno` is this thread's.
    let (value, errno) = unsafe {
        *libc::__errno_location() = 0;
        let value = libc::strtoll(text.as_ptr(), &mut end, 0);
        (value, *libc::__errno_location())
    };
    (errno == 0 && end.cast_const() != text.as_ptr()).then_some(value)
}
