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

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::ffi::{CStr, c_char};

    use tracing::callsite::{DefaultCallsite, Identifier};
    use tracing::field::FieldSet;
    use tracing::metadata::Kind;
    use tracing::subscriber::with_default;
    use tracing::{Level, Span, dispatcher};

    use super::*;

    thread_local! {
        static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    }

    /// A span with no place in the source.
    static NOWHERE: Metadata = {
        static CALLSITE: DefaultCallsite = DefaultCallsite::new(&NOWHERE);
        let fields = FieldSet::new(&[], Identifier(&CALLSITE));
        Metadata::new("", "", Level::INFO, None, None, None, fields, Kind::SPAN)
    };

    type Text = *const c_char;

    /// A logger that adds its arguments to [`LINES`].
    fn recorder() -> LogFn {
        type Fixed = unsafe extern "C" fn(c_int, c_ulong, Text, c_int, Text, Text);
        unsafe extern "C" fn record(
            level: c_int,
            mask: c_ulong,
            file: Text,
            line: c_int,
            format: Text,
            text: Text,
        ) {
            // SAFETY: a logger is given C strings.
            let read = |text| unsafe { CStr::from_ptr(text) }.to_string_lossy();
            let [file, format, text] = [file, format, text].map(read);
            let line = format!("{level} {mask:#x} {file}:{line} {format} {text}");
            LINES.with_borrow_mut(|lines| lines.push(line));
        }
        // SAFETY: stable Rust can't define a variadic function. Linux's C ABIs pass a variadic
        // pointer as they do a named one, and `Forward` passes exactly one.
        unsafe { std::mem::transmute::<Fixed, LogFn>(record) }
    }

    fn forward() -> Forward {
        let (logger, levels) = (recorder(), Levels::Nccl);
        Forward { logger, levels }
    }

    #[test]
    fn an_event_reaches_the_logger_with_its_place_and_fields_and_never_as_a_format() {
        let line = line!() + 1;
        with_default(forward(), || tracing::warn!(rank = 3, "100%d\0"));
        let expected = format!("2 0x11 {}:{line} %s 100%d\\0 rank=3", file!());
        assert_eq!(LINES.take(), [expected]);
    }

    #[test]
    fn an_event_with_no_place_is_at_line_0() {
        forward().event(&Event::new(&NOWHERE, &NOWHERE.fields().value_set(&[])));
        assert_eq!(LINES.take(), ["3 0x11 :0 %s "]);
    }

    #[test]
    fn spans_are_not_wanted_and_one_that_is_made_anyway_logs_nothing() {
        assert!(!forward().enabled(&NOWHERE));
        let nothing = NOWHERE.fields().value_set(&[]);
        let span = with_default(forward(), || Span::new(&NOWHERE, &nothing));
        drop(span.record_all(&nothing).follows_from(&span).enter());
        assert_eq!((span.id(), LINES.take()), (Some(Id::from_u64(1)), vec![]));
    }

    #[test]
    fn events_go_to_any_logger_but_our_own_loaders() {
        let loggers = [
            host_logger(Levels::Nccl),
            host_logger(Levels::Rccl),
            recorder(),
        ];
        let forwards = loggers.map(|logger| {
            // SAFETY: each reads one string, on any thread.
            unsafe { forward_to(logger) };
            dispatcher::get_default(|dispatch| dispatch.is::<Forward>())
        });
        assert_eq!(forwards, [false, false, true]);
    }
}
