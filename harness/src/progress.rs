//! How far a long run has come: a bar on a terminal, plain lines elsewhere.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressStyle};
use serde::{Deserialize, Serialize};

use crate::text::note;

/// The least time between two lines of counts in a log.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// What a runner says of how far it has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    /// A stage begins, described for people: "building 120 woven mutants".
    Stage(String),
    /// So many are done.
    Count {
        /// What is counted, in the plural. A new unit starts a new stage.
        unit: String,
        /// How many are done.
        done: u64,
        /// How many there are.
        total: u64,
    },
}

impl Progress {
    pub fn count(unit: &str, done: usize, total: usize) -> Self {
        let (unit, done, total) = (unit.into(), done as u64, total as u64);
        Self::Count { unit, done, total }
    }
}

/// Shows progress on standard error, and wipes its bar when dropped.
pub struct ProgressBar {
    /// Hidden unless standard error is a terminal.
    bar: indicatif::ProgressBar,
    logged: Cell<Instant>,
    /// Whether a stage has begun since the last count.
    is_new_stage: Cell<bool>,
}

impl ProgressBar {
    /// A bar that a thread of its own keeps moving.
    pub fn start() -> Self {
        let progress = Self::without_thread();
        if !progress.bar.is_hidden() {
            progress.bar.enable_steady_tick(Duration::from_millis(200));
        }
        progress
    }

    /// Draws only when it is told something, for a command that keeps forking.
    pub fn without_thread() -> Self {
        let bar = indicatif::ProgressBar::new_spinner()
            .with_style(style("{spinner} {elapsed:>3} {wide_msg}"));
        Self {
            bar,
            logged: Cell::new(Instant::now()),
            is_new_stage: Cell::new(false),
        }
    }

    pub fn show(&self, progress: Progress) {
        if matches!(progress, Progress::Stage(_)) {
            self.is_new_stage.set(true);
        }
        match progress {
            Progress::Stage(stage) if self.bar.is_hidden() => note(stage),
            Progress::Stage(stage) => self.bar.set_message(stage),
            Progress::Count { unit, done, total } => self.count(&unit, done, total),
        }
    }

    fn count(&self, unit: &str, done: u64, total: u64) {
        let first = self.is_new_stage.take() || self.bar.prefix() != unit;
        self.bar.set_length(total);
        self.bar.set_position(done);
        if first {
            // The builds before a stage's first count say nothing of the pace after it.
            self.bar.reset_eta();
            self.bar.set_prefix(unit.to_owned());
            self.logged.set(Instant::now());
            self.bar.set_style(style(
                "[{bar:24}] {pos}/{len} {prefix}, about {eta} left  {wide_msg}",
            ));
        }
        if self.bar.is_hidden() && done < total && self.logged.get().elapsed() >= LOG_INTERVAL {
            self.logged.set(Instant::now());
            let left = HumanDuration(self.bar.eta());
            note(format_args!("{done}/{total} {unit}, about {left} left"));
        }
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    style.progress_chars("=> ").tick_chars("-\\|/ ")
}
