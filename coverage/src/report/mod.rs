//! The results, written out for people and for other programs.

mod elements;
mod folder;
mod github;
mod html;
pub(crate) mod junit;
mod lcov;
mod markdown;
mod mutants_out;
mod table;

use crate::gate::Results;
pub(crate) use folder::Folder;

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

fn verdict(results: &Results, findings: &[crate::gate::Finding]) -> &'static str {
    match (results.no_verdict(), findings) {
        (Some(_), _) => "NO VERDICT",
        (None, []) => "PASS",
        (None, _) => "FAIL",
    }
}
