//! Log capture, per rig rather than per process.

use std::fmt::{self, Write};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tracing::dispatcher::{self, DefaultGuard, Dispatch};
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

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
        static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Capture::default().dispatch());
        LazyLock::force(&SECOND);
        dispatcher::set_default(&self.dispatch())
    }

    fn dispatch(&self) -> Dispatch {
        Dispatch::new(tracing_subscriber::registry().with(self.clone()))
    }

    pub fn take(&self) -> Logs {
        std::mem::take(&mut self.0.lock())
    }
}

impl<S: Subscriber> Layer<S> for Capture {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::INFO
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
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
}
