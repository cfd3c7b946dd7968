//! Log capture, per rig rather than per process.

use std::fmt::{self, Write};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tracing::dispatcher::{self, DefaultGuard, Dispatch};
use tracing::field::Field;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};

/// One `tracing` event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogLine {
    level: Level,
    /// Its message, and then any other fields.
    pub text: String,
}

impl LogLine {
    /// Its level: `ERROR`, `WARN` or `INFO`.
    pub fn level(&self) -> &'static str {
        self.level.as_str()
    }
}

/// What a rig has captured. It displays as one line an event, for snapshots.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Logs(Vec<LogLine>);

impl Logs {
    /// The events, oldest first.
    pub fn lines(&self) -> &[LogLine] {
        &self.0
    }

    /// The text of each warning and error.
    pub fn warnings(&self) -> Vec<&str> {
        let warnings = self.0.iter().filter(|line| line.level <= Level::WARN);
        warnings.map(|line| line.text.as_str()).collect()
    }
}

impl fmt::Display for Logs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|line| writeln!(f, "{} {}", line.level, line.text))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Capture(Arc<Mutex<Logs>>);

impl Capture {
    /// Captures this thread's events until the guard is dropped.
    pub fn on_this_thread(&self) -> DefaultGuard {
        // While `tracing` knows only one subscriber, it asks the *logging* thread's
        // whether a call site is wanted, and remembers the answer for all threads.
        // A test with no rig would then silence that line for the tests beside it.
        static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(Capture::default()));
        LazyLock::force(&SECOND);
        dispatcher::set_default(&Dispatch::new(self.clone()))
    }

    pub fn take(&self) -> Logs {
        std::mem::take(&mut self.0.lock())
    }
}

impl Subscriber for Capture {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::INFO
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            // Writing to a `String` can't fail.
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        self.0.lock().0.push(LogLine {
            level: *event.metadata().level(),
            text,
        });
    }

    // No span is enabled, so the rest has nothing to keep.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
