//! A plugin's side: from `tracing` to the host's logger.

use std::ffi::{CString, c_int, c_ulong, c_void};
use std::fmt::{Debug, Write};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::host::{LogFn, host_logger};
use super::levels::{Levels, file_of};
use crate::params::Env;

/// `NCCL_INIT | NCCL_NET`: shown by default, and under `NCCL_DEBUG_SUBSYS=NET`.
const SUBSYSTEMS: c_ulong = 0x11;

/// A `tracing` subscriber that hands each event to a host's logger.
#[derive(Debug)]
struct Forward {
    logger: LogFn,
    levels: Levels,
}

/// Sends this library's events to `logger` from now on, unless they go somewhere
/// already. A `cdylib` has its own copy of `tracing`, so the host's is untouched.
///
/// # Safety
///
/// `logger` must read its arguments as `printf` does, on any thread, for the rest of the
/// process.
pub unsafe fn forward_to(logger: LogFn) {
    let host_then_plugin = [logger as *const c_void, file_of as *const c_void];
    let levels = Levels::detect(&Env, host_then_plugin.into_iter().filter_map(file_of));
    // If the host is our own loader, events would come straight back.
    if logger as *const c_void != host_logger(Levels::Nccl) as *const c_void
        && logger as *const c_void != host_logger(Levels::Rccl) as *const c_void
    {
        let _ = tracing::subscriber::set_global_default(Forward { logger, levels });
    }
}

impl Subscriber for Forward {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event()
    }

    fn event(&self, event: &Event) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let c_string = |text: &str| CString::new(text.replace('\0', "\\0")).unwrap_or_default();
        let metadata = event.metadata();
        let (file, text) = (c_string(metadata.file().unwrap_or("")), c_string(&text));
        let line = metadata.line().unwrap_or(0) as c_int;
        let level = self.levels.number(*metadata.level());
        // SAFETY: the caller of `forward_to` vouched for the logger. The format takes one
        // string, so a `%` in the text stays text.
        unsafe {
            (self.logger)(
                level,
                SUBSYSTEMS,
                file.as_ptr(),
                line,
                c"%s".as_ptr(),
                text.as_ptr(),
            )
        };
    }

    // No span is enabled, so these are never called.
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
