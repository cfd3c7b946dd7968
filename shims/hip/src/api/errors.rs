//! The last error, and the texts of errors.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};

use ginproof_fakes::hip::FakeHip;
use ginproof_seams::hip::{Hip, HipError};
use parking_lot::Mutex;

use super::arguments::{INVALID, Out};
use super::macros::entry_points;

entry_points!(
    #[also("hipExtGetLastError")]
    fn hipGetLastError(hip: &FakeHip) {
        hip.take_last_error().map_or(Ok(()), Err)
    }

    fn hipPeekAtLastError(hip: &FakeHip) {
        hip.peek_last_error().map_or(Ok(()), Err)
    }

    fn hipDrvGetErrorString(hip: &FakeHip, error: u32, text: Out<*const c_char>) {
        text.set(|| match error {
            0 => Ok(hipGetErrorString(0)),
            _ => hip.error_string(HipError(error)).map(|it| lasting(&it)),
        })
    }

    fn hipDrvGetErrorName(_hip: &FakeHip, error: u32, name: Out<*const c_char>) {
        name.set(|| Ok(lasting(describe(error).ok_or(INVALID)?.0)))
    }
);

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(error: u32) -> *const c_char {
    lasting(describe(error).map_or("hipErrorUnknown", |(name, _)| name))
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(error: u32) -> *const c_char {
    lasting(describe(error).map_or("unknown error", |(_, text)| text))
}

fn describe(error: u32) -> Option<(&'static str, &'static str)> {
    match error {
        0 => Some(("hipSuccess", "no error")),
        _ => HipError(error).describe(),
    }
}

/// A C string that is never freed.
pub fn lasting(text: &str) -> *const c_char {
    static MADE: Mutex<BTreeMap<String, CString>> = Mutex::new(BTreeMap::new());
    let mut made = MADE.lock();
    let entry = made.entry(text.to_owned());
    entry
        .or_insert_with(|| CString::new(text).unwrap_or_default())
        .as_ptr()
}
