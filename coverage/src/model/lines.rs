//! What one instrumented run of the tests shows.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::iter::Sum;

use serde::{Deserialize, Serialize};

/// What one run of the tests showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Measurement {
    pub tests: Vec<Test>,
    pub files: Vec<FileLines>,
    /// Whether doctests ran whose lines this toolchain can't count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncounted_doctests: bool,
}

impl Measurement {
    pub fn drop_empty_files(&mut self) {
        (self.files).retain(|it| {
            !(it.hits.is_empty() && it.not_built.is_empty() && it.branches.is_empty())
        });
    }
}

/// One test, and how it went without any mutant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Test {
    /// The unit whose row counts it.
    pub unit: String,
    pub package: String,
    /// nextest's name for its binary, such as `package::suite`.
    pub binary_id: String,
    pub target: String,
    pub name: String,
    pub status: Status,
    pub seconds: f64,
}

impl Test {
    pub fn has_failed(&self) -> bool {
        matches!(self.status, Status::Failed(_))
    }

    /// `BINARY-ID TEST`, as a mutation run names it.
    pub fn full_name(&self) -> String {
        format!("{} {}", self.binary_id, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Passed,
    /// With its output.
    Failed(String),
    /// With the reason.
    NotRun(String),
}

/// The line coverage of one file, without its test code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileLines {
    /// From the workspace root.
    pub path: String,
    pub unit: String,
    /// How often each line of code ran.
    pub hits: BTreeMap<usize, u64>,
    /// The lines of functions that this configuration does not compile.
    pub not_built: BTreeSet<usize>,
    /// The first lines of the functions whose bodies have no counts, although they may have run.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub uncounted: BTreeSet<usize>,
    /// In percent.
    pub floor: Option<f64>,
    /// By line, how often each of its branches was taken.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub branches: BTreeMap<usize, Vec<u64>>,
    /// In percent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch_floor: Option<f64>,
}

impl FileLines {
    /// Each line that has branches which no test took, with their number.
    pub fn untaken(&self) -> impl Iterator<Item = (usize, usize)> {
        let untaken = |counts: &[u64]| counts.iter().filter(|&&it| it == 0).count();
        let lines = self
            .branches
            .iter()
            .map(move |(&line, it)| (line, untaken(it)));
        lines.filter(|it| it.1 > 0)
    }

    pub fn branch_share(&self) -> Share {
        let total = self.branches.values().map(Vec::len).sum();
        let covered = total - self.untaken().map(|it| it.1).sum::<usize>();
        Share { covered, total }
    }

    /// The floor on its branches, if the file is below it.
    pub fn missed_branch_floor(&self) -> Option<f64> {
        (self.branch_floor).filter(|&floor| self.branch_share().is_below(floor))
    }

    pub fn uncovered(&self) -> impl Iterator<Item = usize> {
        (self.hits.iter()).filter_map(|(&line, &hits)| (hits == 0).then_some(line))
    }

    pub fn share(&self) -> Share {
        let total = self.hits.len();
        let covered = total - self.uncovered().count();
        Share { covered, total }
    }

    /// The floor, if the file is below it.
    pub fn missed_floor(&self) -> Option<f64> {
        self.floor.filter(|&floor| self.share().is_below(floor))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub covered: usize,
    pub total: usize,
}

impl Share {
    pub(crate) fn is_below(self, percent: f64) -> bool {
        // In whole millionths, so that 999 of 1000 meets 99.9 although no float is 99.9.
        let floor = (percent * 1e4).round() as u128;
        (self.covered as u128) * 1_000_000 < floor * self.total as u128
    }
}

impl Sum for Share {
    fn sum<I: Iterator<Item = Self>>(shares: I) -> Self {
        shares.fold(Self::default(), |all, one| Self {
            covered: all.covered + one.covered,
            total: all.total + one.total,
        })
    }
}

/// The percentage, rounded down: only every line makes 100.0%.
impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.covered * 1000).checked_div(self.total) {
            Some(tenths) => f.pad(&format!("{}.{}%", tenths / 10, tenths % 10)),
            None => f.pad("-"),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::Share;

    #[rstest]
    #[case(99_999, 100_000, 100.0, true, "99.9%")]
    #[case(9_999_999, 10_000_000, 100.0, true, "99.9%")]
    #[case(7, 7, 100.0, false, "100.0%")]
    #[case(999, 1000, 99.9, false, "99.9%")]
    #[case(57, 100, 57.0, false, "57.0%")]
    #[case(2, 3, 66.7, true, "66.6%")]
    #[case(0, 3, 0.0, false, "0.0%")]
    #[case(0, 0, 100.0, false, "-")]
    fn nothing_is_rounded_up(
        #[case] covered: usize,
        #[case] total: usize,
        #[case] floor: f64,
        #[case] below: bool,
        #[case] shown: &str,
    ) {
        let share = Share { covered, total };
        assert_eq!((share.is_below(floor), &*share.to_string()), (below, shown));
    }
}
