//! The results, written out for people and for other programs.

mod elements;
mod github;
mod html;
pub(crate) mod junit;
mod lcov;
mod markdown;
mod table;
mod template;

use std::path::Path;

use crate::gate::Results;
use crate::{Error, files};

/// Makes the text of a report; `None` if its stage did not run.
type Render = fn(&Results) -> Option<String>;

/// In the order of writing. A merge goes by the results file, so that one comes last.
const REPORTS: [(&str, Render); 6] = [
    ("lcov.info", lcov::render),
    ("mutation.json", elements::render),
    ("junit.xml", |results| Some(junit::render(results))),
    ("summary.md", |results| Some(results.markdown())),
    ("report.html", |results| Some(html::render(results))),
    (Results::FILE, |results| serde_json::to_string(results).ok()),
];

/// Removes every report from `out`, and nothing else.
pub(crate) fn clear(out: &Path) -> Result<(), Error> {
    let names = REPORTS
        .iter()
        .rev()
        .map(|(name, _)| *name)
        .chain(["mutants.out"]);
    names
        .into_iter()
        .try_for_each(|name| files::remove(&out.join(name)))
}

/// Writes all the reports, or none.
pub(crate) fn write(results: &Results, out: &Path) -> Result<(), Error> {
    let texts = REPORTS
        .iter()
        .filter_map(|(name, render)| Some((out.join(name), render(results)?)));
    let texts: Vec<_> = texts.collect();
    let write_all = || {
        results
            .sweep
            .iter()
            .try_for_each(|sweep| sweep.write(out))?;
        texts
            .iter()
            .try_for_each(|(path, text)| files::write_atomic(path, text))
    };
    write_all().inspect_err(|_| drop(clear(out)))
}

/// `PASS` or `FAIL`
fn verdict(findings: &[crate::gate::Finding]) -> &'static str {
    if findings.is_empty() { "PASS" } else { "FAIL" }
}
