//! A host's side: from a plugin's calls to `tracing`.

use std::ffi::{CStr, c_char, c_int, c_ulong};

use tracing::Level;

use super::levels::Levels;

/// `ncclDebugLogger_t`.
pub type LogFn = unsafe extern "C" fn(
    level: c_int,
    subsystems: c_ulong,
    file: *const c_char,
    line: c_int,
    format: *const c_char,
    ...
);

// Stable Rust can't define a variadic function, so these are in `host.c`.
unsafe extern "C" {
    fn ginproof_log_nccl(_: c_int, _: c_ulong, _: *const c_char, _: c_int, _: *const c_char, ...);
    fn ginproof_log_rccl(_: c_int, _: c_ulong, _: *const c_char, _: c_int, _: *const c_char, ...);
    fn ginproof_log_set_sink(sink: unsafe extern "C" fn(bool, c_int, *const c_char));
}

/// A logger for a plugin that numbers its levels as `levels` says. Each message
/// becomes a `tracing` event with the target `plugin`.
pub fn host_logger(levels: Levels) -> LogFn {
    // SAFETY: it stores the pointer atomically.
    unsafe { ginproof_log_set_sink(emit) };
    match levels {
        Levels::Nccl => ginproof_log_nccl,
        Levels::Rccl => ginproof_log_rccl,
    }
}

/// # Safety
///
/// `text` must end with a NUL.
unsafe extern "C" fn emit(rccl: bool, number: c_int, text: *const c_char) {
    // SAFETY: this function's contract.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    let levels = if rccl { Levels::Rccl } else { Levels::Nccl };
    match levels.level(number) {
        Level::WARN => tracing::warn!(target: "plugin", "{text}"),
        Level::INFO => tracing::info!(target: "plugin", "{text}"),
        _ => tracing::trace!(target: "plugin", "{text}"),
    }
}
