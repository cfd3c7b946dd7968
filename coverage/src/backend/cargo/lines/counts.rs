//! How often each line ran, from the profiles that instrumented programs wrote.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::build::Tools;
use crate::backend::cargo::workspace::Workspace;
use crate::{Error, files, step};

/// For each file of the workspace, how often each of its lines ran.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Counts(HashMap<String, BTreeMap<usize, u64>>);

impl Counts {
    /// The counts that the folders `profiles` hold for the code in `objects`.
    ///
    /// `cargo llvm-cov report` would read every binary that earlier builds left, and drop any
    /// source under a directory called `tests` or `examples`. So this names the binaries to LLVM.
    pub fn read(
        workspace: &Workspace,
        tools: &Tools,
        profiles: &[&Path],
        objects: &[PathBuf],
        are_doctests: bool,
    ) -> Result<Self, Error> {
        // Every test may have died before it wrote its counts.
        let mut written = profiles.iter().flat_map(|dir| files::walk(dir, &|_| true));
        if objects.is_empty() || written.next().is_none() {
            return Ok(Self::default());
        }
        let merged = profiles[0].with_extension("profdata");
        let mut merge = tools.profdata.command();
        // A killed process may leave an incomplete file. Doing without it can only lower the figures.
        merge.args(["merge", "--sparse", "--failure-mode=all", "-o"]);
        step::run(merge.arg(&merged).args(profiles))?;

        let export = |objects: &[PathBuf]| {
            let mut export = tools.cov.command();
            export.args(["export", "--format=lcov", "--skip-functions"]);
            export.arg("--instr-profile").arg(&merged);
            // A doctest's own code is placed at its comment, but a line too low, where it would
            // cover the line below. Only its path is relative, so this moves it out of the
            // workspace.
            export.args(are_doctests.then_some("--compilation-dir=/doctest"));
            for object in objects {
                export.arg("--object").arg(object);
            }
            export
        };
        // Only reading the binaries together adds up the instances of a generic function.
        let mut counts = Self::parse(workspace, &step::run(&mut export(objects))?);
        if objects.len() == 1 {
            return Ok(counts);
        }
        // But llvm-cov keeps only the first record that it meets for a function. In a binary that
        // doesn't call an `#[inline(always)]` function, that is a placeholder with no counters.
        for alone in objects.chunks(1) {
            let mut export = export(alone);
            let output = step::attempt(&mut export)?;
            // It has just read this binary among the others, so 1 means that it has no functions.
            if !matches!(output.status.code(), Some(0 | 1)) {
                return Err(step::failed(&export, &output));
            }
            let lcov = String::from_utf8_lossy(&output.stdout);
            counts.merge(Self::parse(workspace, &lcov), u64::max);
        }
        Ok(counts)
    }

    pub fn merge(&mut self, other: Self, combine: fn(u64, u64) -> u64) {
        for (path, lines) in other.0 {
            let file = self.0.entry(path).or_default();
            for (line, hits) in lines {
                let all = file.entry(line).or_default();
                *all = combine(*all, hits);
            }
        }
    }

    pub fn take(&mut self, path: &str) -> BTreeMap<usize, u64> {
        self.0.remove(path).unwrap_or_default()
    }

    fn parse(workspace: &Workspace, lcov: &str) -> Self {
        let mut counts = Self::default();
        for record in lcov.split("\nend_of_record") {
            let field = |name| record.lines().filter_map(move |it| it.strip_prefix(name));
            let path = field("SF:").next();
            let Some(path) = path.and_then(|it| workspace.relative(it.as_ref())) else {
                continue;
            };
            let file = counts.0.entry(path).or_default();
            for (line, hits) in field("DA:").filter_map(|pair| pair.split_once(',')) {
                // LLVM derives some counts by subtraction. A thread that is still running at exit
                // can take one below zero, where it wraps and would look covered.
                let hits = hits.parse::<i64>().map_or(0, |n| n.max(0).cast_unsigned());
                if let Ok(line) = line.parse() {
                    let all = file.entry(line).or_default();
                    *all = all.saturating_add(hits);
                }
            }
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cargo::sample::Sample;

    #[test]
    fn counts_add_up_and_one_that_wrapped_below_zero_is_none() {
        let sample = Sample::with_packages(&[]);
        let lcov = "SF:a.rs\nDA:1,2\nDA:2,18446744073709551615\nDA:3,-1\nend_of_record\n\
                    SF:/elsewhere/a.rs\nDA:4,1\nend_of_record\n\
                    SF:x/../a.rs\nDA:1,3\nend_of_record\n";
        let expected = [("a.rs".into(), [(1, 5), (2, 0), (3, 0)].into())];
        let counts = Counts::parse(&sample.workspace, lcov);
        assert_eq!(counts, Counts(expected.into()));
    }
}
