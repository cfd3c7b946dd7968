//! The gate's results in the form that is printed.

use std::fs::OpenOptions;
use std::io::Write;

use ginproof_coverage::Results;
use ginproof_coverage::model::Options;
use ginproof_harness::text::note;
use ginproof_harness::{ProgressBar, Report};

use crate::output::{self, Outcome};

/// Runs the stages with a progress bar.
pub fn judge(options: Options) -> Outcome {
    let bar = ProgressBar::start();
    let results = ginproof_coverage::run(options, &|progress| bar.show(progress))?;
    drop(bar);
    Ok(report(&results))
}

pub fn report(results: &Results) -> Report {
    // Not for a shard, or the merge would repeat each annotation.
    if results.shard().is_none() {
        tell_github(results);
    }
    results.for_terminal()
}

/// The runner reads commands from standard error too, which keeps `--json` clean.
fn tell_github(results: &Results) {
    if std::env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return;
    }
    for annotation in results.github_annotations() {
        output::workflow_command(&annotation);
    }
    if let Some(page) = std::env::var_os("GITHUB_STEP_SUMMARY") {
        let page = OpenOptions::new().create(true).append(true).open(page);
        if let Err(why) = page.and_then(|mut it| it.write_all(results.markdown().as_bytes())) {
            note(format!(
                "warning: cannot write to GITHUB_STEP_SUMMARY: {why}"
            ));
        }
    }
}
