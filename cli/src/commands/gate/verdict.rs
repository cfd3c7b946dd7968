//! The gate's results in the form that is printed.

use std::fs::OpenOptions;
use std::io::Write;

use ginproof_coverage::gate::{self, Results};

use crate::output::{self, Outcome, Report};
use ginproof_harness::ProgressBar;

/// Runs the stages with a progress bar.
pub fn judge(options: &gate::Options) -> Outcome {
    let meter = ProgressBar::start();
    let results = gate::run(options, &|progress| meter.show(progress))?;
    drop(meter);
    Ok(report(&results))
}

pub fn report(results: &Results) -> Report {
    let here = std::env::current_dir().unwrap_or_default();
    let out = results.out().strip_prefix(here).unwrap_or(results.out());
    let next = match results.shard() {
        Some(_) => format!(
            "Results: {} (`ginproof merge` gives the verdict)",
            out.display()
        ),
        None => {
            // Not for a shard, or the merge would repeat each annotation.
            tell_github(results);
            format!("Report: {}", out.join("report.html").display())
        }
    };
    let body = format!("{}\n{next}", results.table());
    Report {
        body,
        ..results.report()
    }
    .with_summary(results.summary())
    .with("units", results.units())
    .with("total", results.total())
    .with("uncovered", results.uncovered())
    .with("shard", results.shard())
    .with("out", results.out())
}

/// The runner reads commands from standard error too, which keeps `--json` clean.
fn tell_github(results: &Results) {
    if std::env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return;
    }
    results
        .github_annotations()
        .iter()
        .for_each(|it| output::workflow_command(it));
    if let Some(page) = std::env::var_os("GITHUB_STEP_SUMMARY") {
        let page = OpenOptions::new().create(true).append(true).open(page);
        if let Err(error) = page.and_then(|mut page| page.write_all(results.markdown().as_bytes()))
        {
            output::note(format_args!(
                "warning: cannot write to GITHUB_STEP_SUMMARY: {error}"
            ));
        }
    }
}
