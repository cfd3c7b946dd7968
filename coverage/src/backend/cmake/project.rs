//! A CMake project as a [`Project`].

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::build::{Build, Purpose};
use super::mutator::CmakeMutator;
use super::settings::{self, Settings};
use super::suite::{self, Case, Registered, TestFilter};
use super::survey::Survey;
use super::{backend, changes, lines, paths};
use crate::backend::api::Project;
use crate::backend::filter::Lines;
use crate::engine::changes::{Changes, undo};
use crate::engine::copy::{Contents, CopyFilter, Mirror};
use crate::engine::mutator::Mutator;
use crate::engine::turns::Turns;
use crate::model::{Layout, Measurement, Options, SourceFile, Stages, Status, Test, Units};
use crate::{Error, files};

/// A repository with more than this is not copied, unless the settings ask for it.
const LARGEST_HISTORY: (usize, u64) = (2000, 64 << 20);

pub(super) struct CmakeProject {
    pub root: PathBuf,
    pub options: Options,
    pub settings: Settings,
    pub filter: TestFilter,
    /// The units that this run judges.
    pub judged: Vec<String>,
    pub turns: Turns,
    /// Under a change that is not wide, the lines whose mutants are tried.
    pub changed_lines: OnceCell<Lines>,
    first: OnceCell<FirstBuild>,
    cases: OnceCell<Vec<Case>>,
}

/// The unmutated build, and what it shows.
pub(super) struct FirstBuild {
    pub build: Build,
    pub survey: Survey,
    tests: Vec<Registered>,
}

impl CmakeProject {
    pub fn new(root: PathBuf, settings: Settings, options: Options) -> Result<Self, Error> {
        refuse_cargo_flags(&options)?;
        settings.check_paths(&root)?;
        let mut judged = backend::layout(&root, &settings).members;
        let (chosen, [.., unit_floors]) = (&options.selection.packages, settings.floors()?);
        let named = (chosen.iter().map(|it| ("--package", it)))
            .chain(unit_floors.keys().map(|it| ("`unit-floors`", it)));
        if let Some((by, name)) = named.into_iter().find(|it| !judged.contains(it.1)) {
            let all = judged.join(", ");
            return Err(Error::BadInput(format!(
                "{by} names `{name}`, which is no unit: there are {all}"
            )));
        }
        judged.retain(|it| chosen.is_empty() || chosen.contains(it));
        Ok(Self {
            filter: TestFilter::parse(&options.tests.arguments)?,
            // Not the root, which a user's `flock . make` may hold.
            turns: Turns::at(Some(
                root.join(&settings.cmake.source).join(paths::MANIFEST),
            )),
            root,
            options,
            settings,
            judged,
            changed_lines: OnceCell::new(),
            first: OnceCell::new(),
            cases: OnceCell::new(),
        })
    }

    pub fn jobs(&self) -> usize {
        let jobs = (self.options.mutation.jobs).or(std::thread::available_parallelism().ok());
        jobs.map_or(1, usize::from)
    }

    fn measures_lines(&self) -> bool {
        self.options.stages != Stages::Mutants
            && self.options.mutation.shard.is_none_or(|it| it.index == 0)
    }

    fn contents(&self) -> Result<Contents, Error> {
        let (root, cmake) = (&self.root, &self.settings.cmake);
        let (mut wanted, mut built) = (self.settings.copy.clone(), paths::build_dirs(root));
        built.extend([root.join(paths::CACHE), root.join("target/ginproof")]);
        // What the user once generated must not stand in for what the prepare step fails to make.
        for (made, _) in cmake
            .generated
            .iter()
            .filter(|it| !it.1.starts_with(it.0) && root.join(it.0).exists())
        {
            match cmake.prepare.is_empty() {
                true => wanted.push(made.clone()),
                false => built.push(root.join(made)),
            }
        }
        // Many projects ask Git for their version.
        let history = files::walk(&crate::git::repository(root).join(".git"), &|_| true);
        let bytes = || {
            history
                .iter()
                .flat_map(|it| it.metadata())
                .map(|it| it.len())
                .sum::<u64>()
        };
        let filter = CopyFilter {
            wanted: &wanted,
            gitignore: None,
            version_control: (1..=LARGEST_HISTORY.0).contains(&history.len())
                && bytes() <= LARGEST_HISTORY.1,
            out: &self.options.out,
            lock_file: None,
        };
        filter.contents(root, &built, &[])
    }

    pub fn first(&self) -> Result<&FirstBuild, Error> {
        self.first_noting(&drop)
    }

    fn first_noting(&self, note: &dyn Fn(String)) -> Result<&FirstBuild, Error> {
        if let Some(first) = self.first.get() {
            return Ok(first);
        }
        let purpose = if self.measures_lines() {
            Purpose::Lines
        } else {
            Purpose::Mutants
        };
        let mut build = Build::claim(
            &self.options.out,
            self.contents()?,
            purpose,
            &self.settings.cmake,
            self.jobs(),
        )?;
        note("configuring a copy with CMake".into());
        build.model()?;
        note("building the tests".into());
        let tests = suite::build(&mut build, &self.settings.cmake.test_binaries)?;
        note("reading the units as the compiler does".into());
        let survey = Survey::of(&build, &self.settings, &self.layout().members, &tests)?;
        Ok(self.first.get_or_init(|| FirstBuild {
            build,
            survey,
            tests,
        }))
    }

    /// The tests, each of which has run once. The first call has to come before any mutant is built.
    pub fn cases(&self) -> Result<&[Case], Error> {
        if let Some(cases) = self.cases.get() {
            return Ok(cases);
        }
        let (first, _turn) = (self.first()?, self.turns.alone());
        let cases = suite::run_once(
            &first.build,
            &first.tests,
            &self.filter,
            self.options.mutation.limits.timeout,
        )?;
        let unrun = Vec::from_iter(cases.iter().filter_map(|it| match &it.status {
            Status::NotRun(why) => Some(format!("no test runs ({}: {why})", it.full_name())),
            _ => None,
        }));
        if unrun.len() == cases.len() {
            let none = "CTest knows no test, and `test-binaries` in ginproof.toml names none";
            let why = unrun.first().map_or(none, String::as_str);
            return Err(Error::CannotRun(format!("nothing to test: {why}")));
        }
        Ok(self.cases.get_or_init(|| cases))
    }

    /// The only unit, or the one that the test is named after.
    fn unit_of(&self, case: &Case) -> String {
        let (units, name) = (self.layout().members, case.binary.to_lowercase());
        let namesakes = units
            .iter()
            .filter(|it| units.len() == 1 || name.contains(&it.to_lowercase()));
        namesakes
            .max_by_key(|it| it.len())
            .map_or("other tests".into(), Clone::clone)
    }
}

fn refuse_cargo_flags(options: &Options) -> Result<(), Error> {
    let mutation = &options.mutation;
    let others = [
        ("--profile", options.selection.profile.is_some()),
        ("--config", mutation.config.is_some()),
        ("--cap-lints", mutation.cap_lints.is_some()),
        ("--test-tool", mutation.test_tool.is_some()),
    ];
    let others = others
        .into_iter()
        .filter(|it| it.1)
        .map(|it| it.0.to_owned());
    match (options
        .features
        .flags()
        .into_iter()
        .chain(options.tests.flags())
        .chain(others))
    .next()
    {
        Some(flag) => Err(Error::BadInput(format!(
            "{flag} is for Cargo: a CMake project's settings go in {}",
            settings::FILE
        ))),
        None => Ok(()),
    }
}

impl Project for CmakeProject {
    fn options(&self) -> &Options {
        &self.options
    }

    fn layout(&self) -> Layout {
        backend::layout(&self.root, &self.settings)
    }

    fn prepare(&self, note: &dyn Fn(String)) -> Result<(), Error> {
        self.first_noting(note).map(drop)
    }

    fn units(&self) -> Result<Units, Error> {
        let survey = &self.first()?.survey;
        let [file_floors, branch_floors, unit_floors] = self.settings.floors()?;
        let unparsed = survey
            .files
            .iter()
            .map(|it| (it.path.clone(), it.unparsed()));
        Ok(Units {
            judged: self.judged.clone(),
            sources: survey.files.iter().map(|it| it.source_file()).collect(),
            file_floors,
            branch_floors,
            unit_floors,
            mutant_floor: self.settings.mutant_floor()?,
            allows_unrun_functions: self.settings.allow_unrun_functions,
            settings_name: settings::FILE,
            unparsed: unparsed.filter(|it| !it.1.is_empty()).collect(),
            roles: survey.roles.clone(),
        })
    }

    fn read_change(&self) -> Result<Option<Changes>, Error> {
        changes::read(&self.root, &self.first()?.survey, &self.options.selection)
    }

    fn narrow_to(&self, changes: &Changes) {
        if !changes.is_wide {
            let lines = changes.files.iter().map(|(path, it)| {
                let all = it
                    .added
                    .iter()
                    .chain(&it.beside_deletion)
                    .chain(&it.retried);
                (path.clone(), BTreeSet::from_iter(all.copied()))
            });
            self.changed_lines.get_or_init(|| lines.collect());
        }
    }

    fn measure(&self, files: &[SourceFile], note: &dyn Fn(String)) -> Result<Measurement, Error> {
        let first = self.first()?;
        let counter = lines::Counter::of(&first.build)?;
        note("running the tests".into());
        let test = |case: &Case| Test {
            unit: self.unit_of(case),
            package: case.binary.clone(),
            binary_id: case.binary.clone(),
            target: case.binary.clone(),
            name: case.name.clone(),
            status: case.status.clone(),
            seconds: case.time.as_secs_f64(),
        };
        let tests = self.cases()?.iter().map(test).collect();
        note("counting the lines".into());
        let mut units = Vec::from_iter(&first.survey.files);
        units.retain(|unit| files.iter().any(|it| it.path == unit.path));
        Ok(Measurement {
            tests,
            files: counter.count(&units)?,
            uncounted_doctests: false,
        })
    }

    fn check_mutation_setup(&self) -> Result<(), Error> {
        Ok(())
    }

    fn mutator(&self) -> Result<Box<dyn Mutator + '_>, Error> {
        Ok(Box::new(CmakeMutator::new(self)?))
    }

    fn is_inherited(&self, _: &Path) -> bool {
        false
    }

    fn open_base(
        &self,
        changes: &Changes,
        tree: &Path,
        mut options: Options,
    ) -> Result<Option<Box<dyn Project>>, Error> {
        let mut contents = self.contents()?;
        undo::undo(&mut contents, &changes.edits, |it| {
            paths::is_code(it) || paths::is_cmake(it)
        })?;
        let root = contents.root_in(tree);
        // Unlike a copy for mutants, it has no build to keep.
        files::remove(tree)?;
        Mirror::new(tree.into(), contents).update(&|_| false)?;
        let mut settings = Settings::read(&root)?;
        // What is in the tree has been chosen already, so its own copies take all of it.
        settings.copy.push(tree.into());
        let old_units = backend::layout(&root, &settings).members;
        let chosen = &mut options.selection.packages;
        let were_chosen = !chosen.is_empty();
        chosen.retain(|it| old_units.contains(it));
        if were_chosen && chosen.is_empty() {
            return Ok(None);
        }
        let turns = self.turns.clone();
        Ok(Some(Box::new(Self {
            turns,
            ..Self::new(root, settings, options)?
        })))
    }
}
