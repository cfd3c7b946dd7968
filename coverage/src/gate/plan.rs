//! The files and floors of a run, settled before anything is built, and its two stages.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use super::accepted::Accepted;
use super::floors::Floor;
use super::functions::{self, Function};
use super::iterate::Earlier;
use super::results::{Extent, Results};
use super::revoked;
use super::skips::{self, Skip};
use super::spelling::{Spellings, key};
use crate::backend::Project;
use crate::engine::changes::Changes;
use crate::engine::mutation;
use crate::model::{
    Engine, Entry, Language, Measurement, Mutant, Operators, Options, Role, SourceFile, Stages,
    Test, TestTool,
};
use crate::{Error, Progress, git, globs};

pub(super) const NO_LINE: &str = "the selected packages and files have no line of code to measure";

pub(crate) struct Plan<'a> {
    pub project: &'a dyn Project,
    units: Vec<String>,
    /// Their files, as far as `-f` and `-e` let them through.
    pub sources: Vec<SourceFile>,
    pub(super) language: Language,
    functions: Vec<Function>,
    pub(super) skips: Vec<Skip>,
    mutant_floor: Option<f64>,
    allows_unrun_functions: bool,
    floors: Vec<Floor>,
    branch_floors: Vec<Floor>,
    unparsed: BTreeMap<String, BTreeSet<usize>>,
    roles: BTreeMap<Role, Vec<String>>,
    /// The floors of those units that this run measures whole.
    unit_floors: BTreeMap<String, f64>,
    /// The other units that have a floor.
    waived_floors: Vec<String>,
}

impl<'a> Plan<'a> {
    pub fn new(project: &'a dyn Project) -> Result<Self, Error> {
        let (units, selection) = (project.units()?, &project.options().selection);
        let (floors, mut sources) = (Floor::parse_all(&units.file_floors)?, units.sources);
        let is_unmatched = |floor: &&Floor| !sources.iter().any(|it| floor.matches(&it.path));
        let branch_floors = Floor::parse_all(&units.branch_floors)?;
        if let Some(floor) = floors.iter().chain(&branch_floors).find(is_unmatched) {
            return Err(Error::BadInput(format!(
                "{}: the floor `{}` matches no source file of a unit (test code has no floor)",
                units.settings_name, floor.path
            )));
        }

        let only = globs::of_filter(&selection.files)?;
        let except = globs::of_filter(&selection.exclude_files)?;
        let passes = |it: &SourceFile| {
            (only.is_empty() || only.is_match(&it.path)) && !except.is_match(&it.path)
        };
        let is_whole = |unit: &String| sources.iter().filter(|it| it.unit == *unit).all(passes);
        let (unit_floors, waived): (BTreeMap<_, _>, _) = (units.unit_floors.into_iter())
            .filter(|(unit, _)| units.judged.contains(unit))
            .partition(|(unit, _)| is_whole(unit));
        let mut seen = HashSet::new();
        sources.retain(|it| {
            units.judged.contains(&it.unit) && passes(it) && seen.insert(it.path.clone())
        });
        let language = project.layout().language;
        let mut unparsed = units.unparsed;
        unparsed.retain(|path, _| seen.contains(path));
        Ok(Self {
            project,
            language,
            functions: sources.iter().flat_map(Function::all_in).collect(),
            skips: Skip::all_in(language, &sources)?,
            mutant_floor: units.mutant_floor,
            allows_unrun_functions: units.allows_unrun_functions,
            units: units.judged,
            sources,
            floors,
            branch_floors,
            unparsed,
            roles: units.roles,
            unit_floors,
            waived_floors: waived.into_keys().collect(),
        })
    }

    /// A change may rightly leave nothing to judge, so after it a mistyped filter would pass.
    pub fn require_sources(&self) -> Result<(), Error> {
        match self.sources.is_empty() {
            true => Err(Error::CannotRun(format!("nothing to judge: {NO_LINE}"))),
            false => Ok(()),
        }
    }

    /// Reads the change that the options name, if any, and limits the mutants to it.
    pub fn read_change(&self, accepted: &Accepted) -> Result<Option<Changes>, Error> {
        let mut changes = self.project.read_change()?;
        if let Some(changes) = &mut changes {
            revoked::retry(self, changes, accepted);
            self.project.narrow_to(changes);
        }
        Ok(changes)
    }

    /// The results before any stage has run.
    pub fn empty_results(&self) -> Results {
        let (options, layout) = (self.project.options(), self.project.layout());
        let selection = &options.selection;
        let dir = Some(&*options.dir).filter(|dir| *dir != Path::new("."));
        let root_in_repository = layout.root.strip_prefix(git::repository(&layout.root));
        Results {
            version: Results::VERSION,
            language: layout.language,
            stages: options.stages,
            shard: options.mutation.shard,
            units: self.units.clone(),
            project_flags: [path_flag("--dir", dir), options.build_flags()].concat(),
            profile: selection.profile.clone(),
            mutation_flags: mutation_flags(options),
            change_flags: match &selection.base {
                Some(base) => vec![format!("--base={base}")],
                None => path_flag("--in-diff", selection.in_diff.as_deref()),
            },
            filtered: options.filters().iter().any(|filter| !filter.is_empty()),
            root_in_repository: root_in_repository.map(Into::into).unwrap_or_default(),
            extent: Extent {
                files: self.sources.iter().map(|it| it.path.clone()).collect(),
                filters_names: options.filters()[3..].iter().any(|it| !it.is_empty()),
                filters_operators: options.mutation.operators != Operators::ALL,
            },
            functions: self.functions.clone(),
            skips: self.skips.clone(),
            unparsed: self.unparsed.clone(),
            roles: self.roles.clone(),
            mutant_floor: self.mutant_floor,
            unit_floors: self.unit_floors.clone(),
            waived_floors: self.waived_floors.clone(),
            ..Results::default()
        }
    }

    pub fn measure_lines(
        &self,
        results: &mut Results,
        progress: &dyn Fn(Progress),
    ) -> Result<(), Error> {
        if results.measures_lines() {
            let note = |stage| progress(Progress::Stage(stage));
            self.record_lines(results, self.project.measure(&self.sources, &note)?);
        }
        Ok(())
    }

    /// Gives each file its floor, and notes the floors that apply to no measured line.
    pub fn record_lines(&self, results: &mut Results, mut measured: Measurement) {
        for file in &mut measured.files {
            file.floor = Floor::of(&self.floors, &file.path).map(|floor| floor.percent);
            file.branch_floor = Floor::of(&self.branch_floors, &file.path).map(|it| it.percent);
        }
        measured.drop_empty_files();
        let has_lines = |floor: &Floor| {
            (measured.files.iter()).any(|it| !it.hits.is_empty() && floor.matches(&it.path))
        };
        let [packages, files, excluded, ..] = self.project.options().filters();
        if packages.is_empty() && files.is_empty() && excluded.is_empty() {
            let unmeasured = (self.floors.iter().chain(&self.branch_floors))
                .filter(|it| it.percent > 0.0 && !has_lines(it));
            results.unmeasured_floors = unmeasured.map(|floor| floor.path.clone()).collect();
        }
        // A failing test stops early, so what it leaves out means nothing.
        let is_judged = !measured.tests.iter().any(Test::has_failed);
        for file in &mut measured.files {
            if is_judged {
                let is_skipped = |line| {
                    self.allows_unrun_functions || skips::covers_line(&self.skips, &file.path, line)
                };
                functions::judge(&mut results.functions, file, is_skipped);
            }
            skips::take_lines(&mut results.skips, file);
        }
        measured.drop_empty_files();
        results.measured = Some(measured);
    }

    fn spellings(&self) -> Spellings<'_> {
        let sources = self.sources.iter().map(|it| (&it.path, &it.text));
        Spellings::new(self.language, sources, &self.functions)
    }

    /// Whether a mutant is to be tried: any is, unless there are `earlier` survivors to iterate on.
    pub fn wanted(&self, earlier: Option<&[Entry]>) -> impl Fn(&Mutant) -> bool {
        let (earlier, spellings) = (earlier.map(Earlier::new), self.spellings());
        move |mutant| (earlier.as_ref()).is_none_or(|it| !it.like(mutant, &spellings).is_empty())
    }

    /// Whether a mutant that survives is sure to fail the gate, so that `--fail-fast` may stop.
    pub fn is_fatal<'s>(
        &'s self,
        results: &Results,
        changes: Option<&'s Changes>,
    ) -> impl Fn(&Mutant) -> bool + use<'a, 's> {
        let is_lenient = self.project.options().accept || results.mutant_floor().is_some();
        let accepted = BTreeSet::from_iter(results.accepted.entries.iter().map(key));
        let spellings = self.spellings();
        move |mutant| {
            let (start, last) = (mutant.span.start, mutant.span.end.line);
            !is_lenient
                && changes.is_none_or(|it| it.owns(&mutant.file, start.line, start.column, last))
                && (accepted.is_empty() || !accepted.contains(&key(&spellings.entry(mutant))))
        }
    }

    /// Tries the mutants that are `wanted`, and that no comment skips.
    pub fn try_mutants(
        &self,
        results: &mut Results,
        wanted: &dyn Fn(&Mutant) -> bool,
        stops_at: &dyn Fn(&Mutant) -> bool,
        progress: &dyn Fn(Progress),
    ) -> Result<(), Error> {
        if results.stages != Stages::Coverage {
            progress(Progress::Stage("listing the mutants".into()));
            let (mutator, options) = (self.project.mutator()?, &self.project.options().mutation);
            let skips = RefCell::new(&mut results.skips);
            let wanted =
                |it: &Mutant| !skips::take_mutant(&mut skips.borrow_mut(), it) && wanted(it);
            results.mutation = Some(mutation::run(
                &*mutator, options, &wanted, stops_at, progress,
            )?);
        }
        Ok(())
    }
}

fn path_flag(flag: &str, path: Option<&Path>) -> Vec<String> {
    path.map_or(Vec::new(), |it| vec![flag.into(), it.display().to_string()])
}

fn mutation_flags(options: &Options) -> Vec<String> {
    let (selection, mutation) = (&options.selection, &options.mutation);
    let mut flags = path_flag("--config", mutation.config.as_deref());
    // A package that is no unit is mutated only when a flag asks for it.
    let every_member = selection.every_member && selection.packages.is_empty();
    flags.extend(every_member.then(|| "--workspace".into()));
    flags.extend((selection.packages.iter()).flat_map(|name| ["-p".into(), name.clone()]));
    // Joined, since a pattern may start with `->`.
    flags.extend((selection.exclude_files.iter()).map(|it| format!("--exclude={it}")));
    flags.extend((mutation.exclude_re.iter()).map(|it| format!("--exclude-re={it}")));
    let operators = mutation.operators;
    flags.extend((operators != Operators::default()).then(|| format!("--operators={operators}")));
    flags.extend(mutation.cap_lints.map(|cap| format!("--cap-lints={cap}")));
    flags.extend((mutation.engine == Engine::Rebuild).then(|| "--engine=rebuild".into()));
    flags.extend(mutation.test_tool.map(|tool| match tool {
        TestTool::Cargo => "--test-tool=cargo".into(),
        TestTool::Nextest => "--test-tool=nextest".into(),
    }));
    flags
}
