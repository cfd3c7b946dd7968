//! One page that needs no other file. Its script only filters, so the page also works without it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ginproof_harness::{Finding, Location, markup};
use serde_json::{Value, json};

use super::html_file::{File, bar, item, tally};
use super::notes::notes;
use super::survivors::paired;
use super::table::{rows, verdict};
use crate::gate::Results;
use crate::model::Share;

/// With more findings than this outside the files, their list would hide the files.
const OPEN_FINDINGS: usize = 10;

pub(super) fn render(results: &Results) -> String {
    let (rows, findings) = (rows(results), results.findings());
    let (files, general) = ranked(results, &findings);
    let total = results.total();
    let mutants = total.mutants.map(|it| Share {
        covered: it.killed(),
        total: it.tested(),
    });
    let kinds = results.outcomes().iter().map(|it| it.mutant.genre);
    let states = files.iter().flat_map(|it| it.states(results));
    let values = json!({
        "verdict": verdict(results, &findings),
        "summary": results.summary(),
        "no_verdict": results.no_verdict,
        "lines": total.lines.map(bar),
        "mutants": mutants.map(bar),
        "kinds": BTreeSet::from_iter(kinds.map(|it| format!("{it:?}"))),
        "states": BTreeSet::from_iter(states),
        "general": Vec::from_iter(general.iter().map(|it| item(it))),
        "general_opens": general.len() <= OPEN_FINDINGS,
        "general_tally": tally(general.iter().copied()),
        "files": Value::from_iter(files.iter().map(|it| it.values(results))),
        "heading": rows[0],
        "rows": rows[1..],
        "notes": notes(results),
        "version": env!("CARGO_PKG_VERSION"),
        // Only the script that carries this may run.
        "nonce": format!("{:032x}", fastrand::u128(..)),
    });
    let template = include_str!("page.html")
        .replace("/* page.css */", include_str!("page.css"))
        .replace("/* page.js */", include_str!("page.js"));
    markup::fill(&template, values)
}

/// The files, the worst first, and the findings that are in none of them.
fn ranked<'a>(results: &'a Results, findings: &'a [Finding]) -> (Vec<File<'a>>, Vec<&'a Finding>) {
    let measured = results.files().iter().map(|it| &it.path);
    let mutated = results.outcomes().iter().map(|it| &it.mutant.file);
    let paths = BTreeSet::from_iter(results.sources.keys().chain(measured).chain(mutated));
    let file = |(number, path): (usize, &'a String)| (path, File::new(results, number, path));
    let mut files = BTreeMap::from_iter(paths.into_iter().enumerate().map(file));
    for outcome in results.outcomes() {
        (files.entry(&outcome.mutant.file)).and_modify(|file| file.outcomes.push(outcome));
    }
    let mut general = Vec::new();
    for (finding, outcome) in paired(results, findings) {
        let file = match &finding.location {
            Some(Location::File(path, _)) => files.get_mut(path),
            _ => None,
        };
        match file {
            Some(file) => file.findings.push((finding, outcome)),
            None => general.push(finding),
        }
    }
    let mut files = Vec::from_iter(files.into_values());
    files.sort_by_cached_key(|file| Reverse(file.faults()));
    (files, general)
}
