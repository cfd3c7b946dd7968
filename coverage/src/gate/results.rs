//! All that a run measured. The verdict and every report are made from this alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::plan::{Plan, feature_flags, filters};
use super::{Options, Share, Stages};
use crate::backend::cargo::lines::Source;
use crate::backend::cargo::workspace::Workspace;
use crate::model::{
    Engine, FileLines, Measurement, MutationRun, Outcome, Shard, Status, Test, TestTool, Verdict,
};
use crate::report::Folder;
use crate::{Error, files};

const VERSION: u32 = 1;
pub(super) const NO_LINE: &str = "the selected packages and files have no line of code to measure";

/// The results of a run, a shard or a merge: `results.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    version: u32,
    pub(crate) stages: Stages,
    pub(crate) shard: Option<Shard>,
    /// Set for a shard and kept by a merge: what the other shards must have too.
    pub(crate) settings_digest: String,
    pub(crate) tree_digest: String,
    pub(crate) units: Vec<String>,
    /// The flags that find the same workspace and build it the same way.
    pub(crate) workspace_flags: Vec<String>,
    pub(crate) profile: Option<String>,
    /// The flags that sweep it the same way.
    pub(crate) sweep_flags: Vec<String>,
    /// The flags that select the same change; empty if the whole tree is judged.
    pub(crate) change_flags: Vec<String>,
    /// Whether a flag left packages, files or mutants out.
    pub(crate) filtered: bool,
    /// The workspace's place in its repository.
    pub(crate) root_in_repository: PathBuf,
    pub(crate) measured: Option<Measurement>,
    pub(crate) unit_floors: BTreeMap<String, f64>,
    /// The units whose floor does not apply, because a filter leaves out some of their files.
    pub(crate) waived_floors: Vec<String>,
    pub(crate) idle_floors: Vec<String>,
    /// Under a change, the units that it has left below their floor, with all their lines.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) fallen_units: BTreeMap<String, Share>,
    /// Why the base of the change could not be judged, so that old findings count as new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unjudged_base: Option<String>,
    pub(crate) sweep: Option<MutationRun>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) no_verdict: Option<String>,
    /// The text of each file named above, so that a merge needs no checkout.
    pub(crate) sources: BTreeMap<String, String>,
    #[serde(skip)]
    out: PathBuf,
}

impl Results {
    pub(crate) const FILE: &str = "results.json";

    pub(super) fn begin(options: &Options, workspace: &Workspace, plan: &Plan) -> Self {
        let scope = &options.scope;
        let path_flag = |flag: &str, path: &Path| vec![flag.to_owned(), path.display().to_string()];
        let mut workspace_flags = path_flag("--dir", &scope.dir);
        workspace_flags.retain(|_| scope.dir != Path::new("."));
        workspace_flags.extend(feature_flags(scope));
        let mut sweep_flags: Vec<_> = scope
            .config
            .iter()
            .flat_map(|file| path_flag("--config", file))
            .collect();
        // A package that is no unit is swept only when a flag asks for it.
        let every_member = options.every_member && scope.packages.is_empty();
        sweep_flags.extend(every_member.then(|| "--workspace".into()));
        let packages = scope.packages.iter();
        sweep_flags.extend(packages.flat_map(|name| ["-p".into(), name.clone()]));
        for (flag, values) in [
            ("exclude", &scope.exclude_files),
            ("exclude-re", &scope.exclude_re),
        ] {
            // Joined, since a pattern may start with `->`.
            sweep_flags.extend(values.iter().map(|it| format!("--{flag}={it}")));
        }
        sweep_flags.extend(scope.cap_lints.map(|cap| format!("--cap-lints={cap}")));
        sweep_flags.extend((scope.engine == Engine::Rebuild).then(|| "--engine=rebuild".into()));
        sweep_flags.extend(scope.test_tool.map(|tool| match tool {
            TestTool::Cargo => "--test-tool=cargo".into(),
            TestTool::Nextest => "--test-tool=nextest".into(),
        }));
        let change_flags = match &options.base {
            Some(base) => vec![format!("--base={base}")],
            None => scope
                .in_diff
                .iter()
                .flat_map(|file| path_flag("--in-diff", file))
                .collect(),
        };
        let root_in_repository = workspace
            .root
            .strip_prefix(crate::git::repository(&workspace.root));
        Self {
            version: VERSION,
            stages: options.stages,
            shard: scope.shard,
            settings_digest: String::new(),
            tree_digest: String::new(),
            units: plan.units.iter().map(|unit| unit.name.clone()).collect(),
            workspace_flags,
            profile: options.profile.clone(),
            sweep_flags,
            change_flags,
            filtered: filters(scope).iter().any(|filter| !filter.is_empty()),
            root_in_repository: root_in_repository.map(Into::into).unwrap_or_default(),
            measured: None,
            unit_floors: plan.unit_floors.clone(),
            waived_floors: plan.waived_floors.clone(),
            idle_floors: Vec::new(),
            fallen_units: BTreeMap::new(),
            unjudged_base: None,
            sweep: None,
            no_verdict: None,
            sources: BTreeMap::new(),
            out: PathBuf::new(),
        }
    }

    pub(crate) fn read(file: &Path) -> Result<Self, Error> {
        let bad = |why: String| Error::BadInput(format!("{}: {why}", file.display()));
        let damaged = |error| bad(format!("damaged, or not ginproof's results: {error}"));
        let text = files::read_text(file).map_err(|error| bad(error.to_string()))?;
        let value: Value = serde_json::from_str(&text).map_err(damaged)?;
        match value.get("version") {
            Some(other) if *other != VERSION => Err(bad(format!(
                "format version {other}, but this release reads {VERSION}"
            ))),
            _ => serde_json::from_value(value).map_err(damaged),
        }
    }

    /// `planned` was read when the run began, so its lines are those that were judged.
    pub(super) fn keep_sources(&mut self, root: &Path, planned: &[Source]) {
        let paths = self.files().iter().map(|file| &file.path);
        let paths: BTreeSet<_> = paths
            .chain(self.outcomes().iter().map(|it| &it.mutant.file))
            .collect();
        let read = |path: &String| {
            let text = match planned.iter().find(|source| source.path == *path) {
                Some(source) => source.text.clone(),
                None => files::read_text(&root.join(path)).unwrap_or_default(),
            };
            (path.clone(), text)
        };
        self.sources = paths.into_iter().map(read).collect();
    }

    /// Writes the reports. A pass that would rest on nothing is no verdict, and has reports only
    /// if lines were measured.
    pub(super) fn publish(&mut self, folder: &Folder) -> Result<(), Error> {
        self.count_unswept();
        if let Some(why) = self.vacuity().filter(|_| self.findings().is_empty()) {
            let why = format!("nothing to judge: {why}");
            if self.no_verdict.is_none() && !(self.has_lines_to_show() && self.sweep.is_some()) {
                return Err(Error::CannotRun(why));
            }
            self.no_verdict.get_or_insert(why);
        }
        self.out = folder.path.clone();
        folder.write(self)
    }

    /// Whether the tests and lines are worth a report by themselves. A shard's are not: it must
    /// leave nothing for a merge to take.
    pub(super) fn has_lines_to_show(&self) -> bool {
        self.shard.is_none()
            && self
                .tests()
                .iter()
                .any(|test| test.status == Status::Passed)
            && self.files().iter().any(|file| !file.hits.is_empty())
    }

    /// Why the mutants could not be judged, in a run whose lines were measured.
    pub fn no_verdict(&self) -> Option<&str> {
        self.no_verdict.as_deref()
    }

    /// A change may rightly touch no code, and a shard may get no mutant. A whole tree may not.
    fn vacuity(&self) -> Option<&'static str> {
        let whole_tree = self.change_flags.is_empty();
        if self.owes_lines()
            && self
                .tests()
                .iter()
                .all(|test| test.status != Status::Passed)
        {
            return Some("no test ran");
        }
        if self.owes_lines() && whole_tree && self.files().iter().all(|file| file.hits.is_empty()) {
            return Some(NO_LINE);
        }
        let untested = |it: &Outcome| matches!(it.verdict, Verdict::Unviable | Verdict::NotBuilt);
        match &self.sweep {
            _ if self.stages == Stages::Coverage => None,
            None => Some("the mutants were not run"),
            Some(sweep) if whole_tree && sweep.listed == 0 => {
                Some("there is no mutant; check the filters and mutants.toml")
            }
            Some(sweep)
                if whole_tree && self.shard.is_none() && sweep.outcomes.iter().all(untested) =>
            {
                Some("every mutant is unviable or not built")
            }
            Some(_) => None,
        }
    }

    /// Whether the tests and lines are this run's job. Among shards they are the first one's.
    pub(crate) fn owes_lines(&self) -> bool {
        self.stages != Stages::Mutants && self.shard.is_none_or(|shard| shard.index == 0)
    }

    pub(crate) fn tests_fail(&self) -> bool {
        self.tests()
            .iter()
            .any(|test| matches!(test.status, Status::Failed(_)))
    }

    pub(crate) fn tests(&self) -> &[Test] {
        self.measured
            .as_ref()
            .map_or(&[], |measured| &measured.tests)
    }

    pub(crate) fn files(&self) -> &[FileLines] {
        self.measured
            .as_ref()
            .map_or(&[], |measured| &measured.files)
    }

    pub(crate) fn outcomes(&self) -> &[Outcome] {
        self.sweep.as_ref().map_or(&[], |sweep| &sweep.outcomes)
    }

    /// The directory that holds the reports.
    pub fn out(&self) -> &Path {
        &self.out
    }

    /// The shard, if this is only part of a run.
    pub fn shard(&self) -> Option<Shard> {
        self.shard
    }

    /// For each file that has them, the lines of code that no test ran.
    pub fn uncovered(&self) -> BTreeMap<&str, Vec<usize>> {
        let files = self
            .files()
            .iter()
            .map(|file| (&*file.path, file.uncovered().collect::<Vec<_>>()));
        files.filter(|(_, lines)| !lines.is_empty()).collect()
    }
}
