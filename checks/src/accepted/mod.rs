//! The accepted findings of `check`: what the file excuses, and what `--accept` writes.

mod cases;
mod entry;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ginproof_harness::accepted::{self, Command};
use ginproof_harness::{Error, Finding, Report};
use serde::{Deserialize, Serialize};

pub(crate) use self::entry::{Entry, Totals};

/// How many lines of a list the text shows. `--json` has them all.
const SHOWN: usize = 20;

/// The findings of one subject.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Table {
    /// The name that it gives itself, and never its path.
    subject: String,
    /// How a plugin was run. Its entries excuse any run, but only one like this can drop them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    setup: String,
    findings: Vec<Entry>,
}

impl Table {
    fn key(&self) -> (&str, &str) {
        (&self.subject, &self.setup)
    }
}

/// The file, as it was before the first case. The default one accepts nothing.
#[derive(Clone, Debug, Default)]
pub struct Accepted {
    path: PathBuf,
    /// The path as the report gives it.
    name: String,
    /// Whether this run writes it.
    accept: bool,
    tables: Vec<Table>,
}

impl Accepted {
    /// Takes the values of `--accepted` and `--accept`.
    pub fn read(file: Option<&Path>, accept: bool) -> Result<Self, Error> {
        let here = accepted::resolved(Path::new("."));
        let path = file.map_or_else(|| accepted::default_path(&here), Path::to_owned);
        // A mistyped name must not look like a file that accepts nothing.
        let tables = accepted::read(&path, Command::Check, file.is_some() && !accept)?;
        let name = path.strip_prefix(&here).unwrap_or(&path);
        Ok(Self {
            name: name.display().to_string(),
            path,
            accept,
            tables,
        })
    }

    /// Whether it can excuse anything.
    fn is_in_use(&self) -> bool {
        self.accept || !self.tables.is_empty()
    }

    pub(crate) fn compare(&self, subject: &str, setup: &str) -> Comparison<'_> {
        // The file has each value on one line.
        let subject = subject.replace('\n', " ");
        let tables = self.tables.iter().filter(|it| it.subject == subject);
        Comparison {
            file: self,
            allowed: Totals::most(tables.flat_map(|it| &it.findings)),
            found: Table {
                subject,
                setup: setup.to_owned(),
                findings: Vec::new(),
            },
            tried: HashMap::new(),
        }
    }
}

/// How much of a case ran, and so which of its entries it could have shown.
#[derive(Clone, Copy)]
pub(crate) enum Tried {
    Whole,
    Seeds { first: u64, count: u64 },
}

/// One run, set against the file.
pub(crate) struct Comparison<'a> {
    file: &'a Accepted,
    allowed: Totals,
    found: Table,
    tried: HashMap<String, Tried>,
}

/// An accepted finding in the JSON object.
#[derive(Serialize)]
struct Headline<'a> {
    id: &'a str,
    message: &'a str,
    location: Option<String>,
}

impl Comparison<'_> {
    /// Whether the file is the record of this subject's bugs.
    pub fn knows_subject(&self) -> bool {
        self.file.accept || self.allowed.entries().next().is_some()
    }

    pub fn has(&self, entry: &Entry) -> bool {
        self.allowed.covers(entry)
    }

    pub fn excuses(&self, entry: &Entry) -> bool {
        self.file.accept || self.has(entry)
    }

    /// Evidence for an entry that is not excused.
    pub fn excess(&self, entry: &Entry) -> Vec<String> {
        let mut lines = vec![format!("not accepted: {entry}")];
        let allowed = self.allowed.get(entry);
        lines.extend(allowed.map(|it| format!("{} has: {it}", self.file.name)));
        lines
    }

    /// Notes that `case` ran, and all that it showed.
    pub fn add(&mut self, case: &str, tried: Tried, found: &Totals) {
        self.tried.insert(case.to_owned(), tried);
        self.found.findings.extend(found.entries().cloned());
    }

    /// Writes the file under `--accept`, and says in `report` what was `accepted` and what is stale.
    pub fn finish(self, mut report: Report, accepted: &[Finding]) -> Result<Report, Error> {
        let (old, next) = self.tables_before_and_after(&self.file.tables);
        let mut stale = Vec::from_iter(old.entries().filter(|it| !next.covers(it)));
        if self.file.accept {
            stale.clear();
        }
        let lines = accepted
            .iter()
            .map(|it| format!("{}: {}", it.id, it.message));
        report.body += &list(&format!("accepted in {}:", self.file.name), lines);
        report.body += &list(
            "accepted findings that no longer show, or show less, which --accept drops:",
            stale.iter().map(|it| format!("{}: {it}", it.case)),
        );
        if self.file.accept {
            report.body += &self.write()?;
        }
        if let Some(summary) = report.summary.as_mut().filter(|_| !accepted.is_empty()) {
            *summary += &format!("; findings accepted: {}", accepted.len());
        }
        let headlines = accepted.iter().map(|it| Headline {
            id: &it.id,
            message: &it.message,
            location: it.location.as_ref().map(ToString::to_string),
        });
        let report = report.with("accepted", Vec::from_iter(headlines));
        Ok(report.with("stale", stale))
    }

    /// This run's table as it is in `tables`, where a merge may have split it, and as it should
    /// be: all that the run found, and the old entries that it could not have shown.
    fn tables_before_and_after(&self, tables: &[Table]) -> (Totals, Totals) {
        let own = tables.iter().filter(|it| it.key() == self.found.key());
        let old = Totals::most(own.flat_map(|it| &it.findings));
        let untried = old.entries().filter(|it| !self.has_tried(it));
        let next = Totals::most(untried.chain(&self.found.findings));
        (old, next)
    }

    fn has_tried(&self, entry: &Entry) -> bool {
        match (self.tried.get(&entry.case), entry.seed()) {
            (Some(&Tried::Seeds { first, count }), Some(seed)) => seed.wrapping_sub(first) < count,
            (tried, _) => tried.is_some(),
        }
    }

    /// Reads the file again, since the user or another command may have changed it meanwhile.
    fn write(&self) -> Result<String, Error> {
        let (mut added, mut dropped) = (0, 0);
        accepted::update(
            &self.file.path,
            Command::Check,
            |tables: &mut Vec<Table>| {
                let (old, next) = self.tables_before_and_after(tables);
                let lacking = |these: &Totals, those: &Totals| {
                    let lines = these.entries();
                    lines.filter(|it| those.get(it) != Some(it)).count()
                };
                (added, dropped) = (lacking(&next, &old), lacking(&old, &next));
                let table = Table {
                    findings: next.entries().cloned().collect(),
                    ..self.found.clone()
                };
                tables.retain(|it| it.key() != table.key());
                tables.extend(Some(table).filter(|it| !it.findings.is_empty()));
                tables.sort_by(|a, b| a.key().cmp(&b.key()));
                added + dropped > 0
            },
        )?;
        let name = &self.file.name;
        Ok(format!("\n{name}: {added} added, {dropped} dropped\n"))
    }
}

fn list(heading: &str, lines: impl ExactSizeIterator<Item = String>) -> String {
    let count = lines.len();
    if count == 0 {
        return String::new();
    }
    let more = (count > SHOWN).then(|| format!("and {} more", count - SHOWN));
    let lines = lines.take(SHOWN).chain(more).map(|it| format!("  {it}\n"));
    format!("\n{heading}\n{}", String::from_iter(lines))
}
