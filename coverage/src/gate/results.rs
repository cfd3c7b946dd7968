//! All that a run measured. The verdict and every report are made from this alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::accepted::Accepted;
use super::functions::Function;
use super::skips::{self, Skip};
use crate::engine::out_dir;
use crate::model::{
    Entry, FileLines, Language, Measurement, MutationRun, Outcome, Role, Shard, Share, SourceFile,
    Stages, Status, Test,
};
use crate::{Error, files};

/// The results of a run, a shard or a merge: `results.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub(crate) version: u32,
    #[serde(default)]
    pub(crate) language: Language,
    pub(crate) stages: Stages,
    pub(crate) shard: Option<Shard>,
    /// Set for a shard and kept by a merge: what the other shards must have too.
    pub(crate) settings_digest: String,
    pub(crate) tree_digest: String,
    pub(crate) units: Vec<String>,
    /// The flags that find the same project and build it the same way.
    #[serde(rename = "workspace_flags")]
    pub(crate) project_flags: Vec<String>,
    pub(crate) profile: Option<String>,
    /// The flags that try its mutants the same way.
    #[serde(rename = "sweep_flags")]
    pub(crate) mutation_flags: Vec<String>,
    /// The flags that select the same change; empty if the whole tree is judged.
    pub(crate) change_flags: Vec<String>,
    /// Whether a flag left packages, files or mutants out.
    pub(crate) filtered: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) extent: Extent,
    /// The project's place in its repository.
    pub(crate) root_in_repository: PathBuf,
    pub(crate) measured: Option<Measurement>,
    pub(crate) unit_floors: BTreeMap<String, f64>,
    /// The units whose floor does not apply, because a filter leaves out some of their files.
    pub(crate) waived_floors: Vec<String>,
    /// The floors that apply to files of this run, but to no measured line.
    #[serde(rename = "idle_floors")]
    pub(crate) unmeasured_floors: Vec<String>,
    /// Under a change, the units that it has left below their floor, with all their lines.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) fallen_units: BTreeMap<String, Share>,
    /// Under a change, the files that have uncovered lines, with the lines that aren't its own too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) before_narrowing: Vec<FileLines>,
    /// In percent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) mutant_floor: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) functions: Vec<Function>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) skips: Vec<Skip>,
    /// By file, the lines whose mutants are not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) unparsed: BTreeMap<String, BTreeSet<usize>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) roles: BTreeMap<Role, Vec<String>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) accepted: Accepted,
    /// Under `--iterate`, the earlier survivors that the run was limited to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) iterated: Option<Vec<Entry>>,
    /// Why the base of the change could not be judged, so that old findings count as new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unjudged_base: Option<String>,
    #[serde(rename = "sweep")]
    pub(crate) mutation: Option<MutationRun>,
    /// Why the mutants could not be judged, in a run whose lines were measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) no_verdict: Option<String>,
    /// The text of each file named above, so that a merge needs no checkout.
    pub(crate) sources: BTreeMap<String, String>,
    /// The directory that holds the reports.
    #[serde(skip)]
    pub(crate) out: PathBuf,
}

/// What a run looked at, which says what it could have found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub files: BTreeSet<String>,
    /// Whether `-F` or `-E` was given.
    pub filters_names: bool,
    pub filters_operators: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Results {
    pub(crate) const FILE: &str = out_dir::RESULTS;
    pub(crate) const VERSION: u32 = 1;

    pub(crate) fn read(file: &Path) -> Result<Self, Error> {
        let bad = |why: String| Error::BadInput(format!("{}: {why}", file.display()));
        let damaged = |error| bad(format!("damaged, or not ginproof's results: {error}"));
        let text = files::read_text(file).map_err(|error| bad(error.to_string()))?;
        let value: Value = serde_json::from_str(&text).map_err(damaged)?;
        match value.get("version") {
            Some(other) if *other != Self::VERSION => Err(bad(format!(
                "format version {other}, but this release reads {}",
                Self::VERSION
            ))),
            _ => serde_json::from_value(value).map_err(damaged),
        }
    }

    /// `planned` was read when the run began, so its lines are those that were judged.
    pub(crate) fn keep_sources(&mut self, root: &Path, planned: &[SourceFile]) {
        let paths = self.files().iter().map(|file| &file.path);
        let old = self.mutation.iter().flat_map(|it| &it.old_survivors);
        let mutated = self.outcomes().iter().chain(old).map(|it| &it.mutant.file);
        let fallen = self.before_narrowing.iter();
        let fallen = fallen.filter(|it| self.fallen_units.contains_key(&it.unit));
        let paths = BTreeSet::from_iter(paths.chain(mutated).chain(fallen.map(|it| &it.path)));
        let read = |path: &String| {
            let text = match planned.iter().find(|source| source.path == *path) {
                Some(source) => source.text.clone(),
                None => files::read_text(&root.join(path)).unwrap_or_default(),
            };
            (path.clone(), text)
        };
        self.sources = paths.into_iter().map(read).collect();
    }

    /// Whether the tests and lines are worth a report by themselves. A shard's are not: it must
    /// leave nothing for a merge to take.
    pub(super) fn has_lines_to_show(&self) -> bool {
        let has_lines = self.files().iter().any(|file| !file.hits.is_empty());
        self.shard.is_none()
            && self.tests().iter().any(|it| it.status == Status::Passed)
            && has_lines
    }

    /// Whether the tests and lines are this run's job. Among shards they are the first one's.
    pub(crate) fn measures_lines(&self) -> bool {
        self.stages != Stages::Mutants && self.shard.is_none_or(|shard| shard.index == 0)
    }

    /// Whether every mutant of the run's operators has a verdict, in the code that the run is about.
    pub(crate) fn tried_all_it_lists(&self) -> bool {
        self.mutation.as_ref().is_some_and(|run| run.untried == 0)
            && (self.shard.is_none() && self.iterated.is_none() && !self.extent.filters_names)
    }

    /// The lines whose mutants are not known, and that no comment skips.
    pub(crate) fn unparsed_lines(&self) -> impl Iterator<Item = (&str, usize)> {
        let all = (self.unparsed.iter())
            .flat_map(|(path, lines)| lines.iter().map(move |&line| (&**path, line)));
        all.filter(|&(path, line)| !skips::covers_line(&self.skips, path, line))
    }

    pub(crate) fn tests_fail(&self) -> bool {
        self.tests().iter().any(Test::has_failed)
    }

    pub(crate) fn tests(&self) -> &[Test] {
        self.measured.as_ref().map_or(&[], |it| &it.tests)
    }

    pub(crate) fn files(&self) -> &[FileLines] {
        self.measured.as_ref().map_or(&[], |it| &it.files)
    }

    pub(crate) fn file(&self, path: &str) -> Option<&FileLines> {
        self.files().iter().find(|file| file.path == path)
    }

    pub(crate) fn outcomes(&self) -> &[Outcome] {
        self.mutation.as_ref().map_or(&[], |run| &run.outcomes)
    }

    /// The shard, if this is only part of a run.
    pub fn shard(&self) -> Option<Shard> {
        self.shard
    }

    /// For each file that has them, the lines of code that no test ran.
    pub(crate) fn uncovered(&self) -> BTreeMap<&str, Vec<usize>> {
        let files = (self.files().iter()).map(|it| (&*it.path, Vec::from_iter(it.uncovered())));
        files.filter(|(_, lines)| !lines.is_empty()).collect()
    }
}
