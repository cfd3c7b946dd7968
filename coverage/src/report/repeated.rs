//! A short form for many findings that are one line each, such as functions that no test runs.

use std::collections::HashMap;

use ginproof_harness::{Finding, Location};

use super::survivors::FEW;
use crate::words::count;

/// If a rule has many findings without evidence, those of one file and replay become one.
pub(super) fn joined(findings: &[Finding]) -> Vec<Finding> {
    let mut per_rule = HashMap::<_, usize>::new();
    for finding in findings.iter().filter(|it| place(it).is_some()) {
        *per_rule.entry(&finding.id).or_default() += 1;
    }
    let key = |it: &Finding| {
        let (path, _) = place(it).filter(|_| per_rule[&it.id] > FEW)?;
        let texts = [&it.id, path, &it.replay].map(String::clone);
        Some((texts, it.severity))
    };
    let groups = findings.chunk_by(|a, b| key(a).is_some() && key(a) == key(b));
    groups.map(join).collect()
}

fn place(finding: &Finding) -> Option<(&String, usize)> {
    match &finding.location {
        Some(Location::File(path, Some(line))) if finding.detail.is_empty() => Some((path, *line)),
        _ => None,
    }
}

fn join(group: &[Finding]) -> Finding {
    let mut first = group[0].clone();
    let Some((path, _)) = place(&group[0]).filter(|_| group.len() > 1) else {
        return first;
    };
    first.message = count(group.len(), "finding");
    let line = |it: &Finding| place(it).map(|(_, line)| format!("{line:<5} {}", it.message));
    (first.in_file(path, None)).with_detail(group.iter().filter_map(line))
}
