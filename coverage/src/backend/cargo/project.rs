//! A Cargo workspace as a [`Project`]: its units, and the tests that judge them.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use cargo_metadata::DependencyKind;

use super::mutants_toml::MutantsToml;
use super::sandbox::{Request, Sandbox};
use super::settings::{self, Settings};
use super::test_arguments::TestArguments;
use super::tools::{Tool, Toolchain};
use super::workspace::{Package, Workspace};
use super::{changes, lines, manifest, syntax};
use crate::backend::api::Project;
use crate::engine::changes::{Changes, undo};
use crate::engine::copy::Mirror;
use crate::engine::mutator::Mutator;
use crate::engine::turns::Turns;
use crate::model::{Language, Layout, Measurement, Options, SourceFile, Status, Test, Units};
use crate::{Error, files};

pub(crate) struct CargoProject {
    workspace: Workspace,
    options: Options,
    settings: Settings,
    test_arguments: TestArguments,
    /// The packages that this run judges.
    units: Vec<String>,
    /// The files of these, and of the other configured units.
    sources: Vec<syntax::SourceFile>,
    turns: Turns,
    /// The change for cargo-mutants. It is made before the tests run, since after an edit its line
    /// numbers would name other code.
    diff: OnceCell<changes::Selected>,
    /// How long each test took that passed while the lines were measured.
    passed: OnceCell<HashMap<String, Duration>>,
}

pub(super) fn layout(workspace: &Workspace) -> Layout {
    let members = workspace.packages.iter().map(|it| it.name.clone());
    Layout {
        language: Language::Rust,
        root: workspace.root.clone(),
        build_dir: workspace.target_directory.clone(),
        members: members.collect(),
    }
}

impl CargoProject {
    pub fn new(workspace: Workspace, options: Options) -> Result<Self, Error> {
        let selection = &options.selection;
        let settings = Settings::of(&workspace, selection.profile.as_deref())?;
        let mut chosen = Vec::new();
        for spec in &selection.packages {
            let name = spec.split('@').next().unwrap_or(spec);
            chosen.push(&workspace.member(name, "--package")?.name);
        }
        let (mut units, mut sources) = (Vec::new(), Vec::new());
        for package in &workspace.packages {
            let (name, is_configured) = (&package.name, settings.has_unit(&package.name));
            let is_unit = match chosen.is_empty() {
                true => selection.every_member || is_configured,
                false => chosen.contains(&name),
            };
            if is_unit && workspace.relative(package.dir()).is_none() {
                return Err(Error::BadInput(format!(
                    "{name} lies outside the workspace's directory, where it can't be judged: \
                     move it, or leave it out of `units`"
                )));
            }
            units.extend(is_unit.then(|| name.clone()));
            if is_unit || is_configured {
                sources.extend(syntax::sources(&workspace, package));
            }
        }
        // Not the root, which a user's `flock . make` may hold.
        let first = workspace.packages.iter().flat_map(|it| &it.targets).next();
        let turns = Turns::at(first.map(|it| it.src_path.with_file_name("").into()));
        Ok(Self {
            test_arguments: TestArguments::parse(&options.tests.arguments)?,
            workspace,
            options,
            settings,
            units,
            sources,
            turns,
            diff: OnceCell::new(),
            passed: OnceCell::new(),
        })
    }

    /// The packages whose tests measure the lines.
    ///
    /// Without `test-packages`, those that `mutants.toml` chooses join the default ones. They don't
    /// replace them, or a key that is meant for mutants would hide a unit's failing test. That file
    /// knows nothing of a profile's units.
    pub fn test_packages(&self) -> Result<Vec<&Package>, Error> {
        let (workspace, mut of_mutants) = (&self.workspace, Vec::new());
        if self.settings.test_packages.is_none() && self.options.selection.profile.is_none() {
            let config =
                MutantsToml::parse(&workspace.root, self.options.mutation.config.as_deref())?;
            of_mutants = config.test_packages(workspace)?.unwrap_or_default();
        }
        let is_unit = |package: &Package| self.units.contains(&package.name);
        let units = Vec::from_iter(workspace.packages.iter().filter(|it| is_unit(it)));
        let is_tested = |it: &&Package| match &self.settings.test_packages {
            // The list speaks for the configured units, not for another package that a flag adds.
            Some(listed) => {
                listed.contains(&it.name) || is_unit(it) && !self.settings.has_unit(&it.name)
            }
            None if of_mutants.contains(&it.name) => true,
            None => is_unit(it) || units.iter().any(|unit| it.depends_on(unit)),
        };
        Ok(workspace.packages.iter().filter(is_tested).collect())
    }

    /// The unit that the settings name for a test's binary, or else the dependency that the binary
    /// is named after, or else the test's own package.
    pub fn unit_of(&self, test: &Test) -> String {
        let mut tests = self.settings.tests.iter();
        let configured = tests.find(|(_, binaries)| binaries.contains(&test.target));
        let is_called = |name: &str| name.replace('-', "_") == test.target.replace('-', "_");
        let own = self.workspace.member(&test.package, "").ok();
        let namesake = self.workspace.packages.iter().find(|unit| {
            let dir = unit.dir().file_name().and_then(|dir| dir.to_str());
            (is_called(&unit.name) || dir.is_some_and(is_called))
                && own.is_some_and(|own| own.depends_on(unit))
        });
        let unit = configured.map(|it| it.0).or(namesake.map(|it| &it.name));
        unit.unwrap_or(&test.package).clone()
    }

    /// The files of all units, judged or not, except units that only serve another unit's tests.
    fn product(&self) -> Vec<&syntax::SourceFile> {
        let packages = &self.workspace.packages;
        let has_code = |user: &Package| {
            (self.sources.iter()).any(|it| it.unit == user.name && it.functions().next().is_some())
        };
        let is_helper = |package: &&Package| {
            let uses = (packages.iter())
                .flat_map(|user| user.dependencies.iter().map(move |it| (user, it)));
            let uses =
                Vec::from_iter(uses.filter(|(_, it)| it.path.iter().any(|it| it == package.dir())));
            uses.iter()
                .all(|(_, it)| it.kind == DependencyKind::Development)
                && (uses.iter()).any(|(user, _)| user.name != package.name && has_code(user))
        };
        let helpers = Vec::from_iter(packages.iter().filter(is_helper).map(|it| &it.name));
        let sources = self.sources.iter();
        sources.filter(|it| !helpers.contains(&&it.unit)).collect()
    }

    pub fn sandbox(&self) -> Result<Sandbox<'_>, Error> {
        let mut config = self.mutants_toml()?;
        let is_silent =
            config.test_packages(&self.workspace)?.is_none() && config.test_workspace.is_none();
        if is_silent && self.settings.test_packages.is_some() {
            let packages = self.test_packages()?;
            config.test_package = packages.iter().map(|it| it.name.clone()).collect();
        }
        self.refuse_stale_lock_file()?;
        config.add_flags(&self.options.tests, &self.test_arguments);
        let request = Request {
            test_arguments: &self.test_arguments,
            passed: self.passed.get(),
            options: &self.options,
            units: &self.units,
            diff: self.diff.get(),
            wanted: &self.settings.copy,
        };
        Sandbox::open(&self.workspace, config, self.turns.clone(), request)
    }

    /// For `--locked`. The builds can't be relied on for this: a tool may update the file before
    /// them, and the copy keeps a lock file of its own if the workspace has none.
    fn refuse_stale_lock_file(&self) -> Result<(), Error> {
        if self.options.tests.locked {
            let mut cargo = super::workspace::cargo(&self.workspace.root);
            crate::step::run(cargo.args(["tree", "--locked", "--workspace", "--depth=0"]))?;
        }
        Ok(())
    }

    /// As if the lines had been measured, and `test` had taken this long.
    #[cfg(test)]
    pub fn with_passed_test(self, test: &str, time: Duration) -> Self {
        let passed = HashMap::from([(test.into(), time)]).into();
        Self { passed, ..self }
    }

    fn mutants_toml(&self) -> Result<MutantsToml, Error> {
        let named = self.options.mutation.config.as_deref();
        MutantsToml::load(&self.workspace.root, named)
    }
}

impl Project for CargoProject {
    fn options(&self) -> &Options {
        &self.options
    }

    fn layout(&self) -> Layout {
        layout(&self.workspace)
    }

    fn units(&self) -> Result<Units, Error> {
        let plain = |it: &syntax::SourceFile| SourceFile {
            path: it.path.clone(),
            unit: it.unit.clone(),
            text: it.text.clone(),
            functions: it.functions().cloned().collect(),
        };
        Ok(Units {
            judged: self.units.clone(),
            sources: self.sources.iter().map(plain).collect(),
            file_floors: self.settings.floors()?,
            unit_floors: self.settings.unit_floors()?,
            mutant_floor: self.settings.mutant_floor()?,
            allows_unrun_functions: self.settings.allow_unrun_functions,
            settings_name: settings::TABLE,
            ..Units::default()
        })
    }

    fn read_change(&self) -> Result<Option<Changes>, Error> {
        let (workspace, selection) = (&self.workspace, &self.options.selection);
        let changes = match (&selection.base, &selection.in_diff) {
            (Some(base), _) => changes::since(workspace, &self.product(), base)?,
            (None, Some(file)) => changes::in_diff(workspace, &self.product(), file)?,
            (None, None) => return Ok(None),
        };
        Ok(Some(changes))
    }

    fn narrow_to(&self, changes: &Changes) {
        if !changes.is_wide {
            self.diff.get_or_init(|| changes::selected(changes));
        }
    }

    fn measure(&self, files: &[SourceFile], note: &dyn Fn(String)) -> Result<Measurement, Error> {
        let packages = self.test_packages()?.into_iter();
        let packages = packages.map(|it| format!("--package={}", it.spec()));
        self.refuse_stale_lock_file()?;
        let flags = packages.chain(self.options.features.flags());
        let tests = lines::Tests {
            cargo_args: &Vec::from_iter(flags.chain(self.options.tests.flags())),
            arguments: &self.test_arguments,
            has_doctests: !self.options.tests.selects_targets(),
        };
        let files: HashSet<_> = files.iter().map(|it| (&it.unit, &it.path)).collect();
        let mut sources = Vec::from_iter(&self.sources);
        sources.retain(|it| files.contains(&(&it.unit, &it.path)));
        let mut measured = lines::measure(&self.workspace, tests, &sources, &self.turns, note)?;
        for test in &mut measured.tests {
            test.unit = self.unit_of(test);
        }
        let passed = measured
            .tests
            .iter()
            .filter(|it| it.status == Status::Passed);
        let time = |it: &Test| Duration::try_from_secs_f64(it.seconds).unwrap_or_default();
        self.passed
            .get_or_init(|| passed.map(|it| (it.full_name(), time(it))).collect());
        Ok(measured)
    }

    /// Cargo would run any release of these tools, and would miss them only after the tests.
    fn check_mutation_setup(&self) -> Result<(), Error> {
        let toolchain = Toolchain::of(&self.workspace.root)?;
        toolchain.find(Tool::CargoMutants)?;
        toolchain.find(Tool::Nextest)?;
        self.mutants_toml().map(drop)
    }

    fn mutator(&self) -> Result<Box<dyn Mutator + '_>, Error> {
        Ok(Box::new(self.sandbox()?))
    }

    fn is_inherited(&self, file: &Path) -> bool {
        file.iter().any(|it| it == ".cargo") || file.with_extension("").ends_with("rust-toolchain")
    }

    fn open_base(
        &self,
        changes: &Changes,
        tree: &Path,
        mut options: Options,
    ) -> Result<Option<Box<dyn Project>>, Error> {
        let (wanted, out) = (&self.settings.copy, &self.options.out);
        let mut contents = self
            .mutants_toml()?
            .contents(&self.workspace, wanted, out)?;
        let is_needed = |file: &Path| files::is_rust(file) || file.ends_with("Cargo.toml");
        undo::undo(&mut contents, &changes.edits, is_needed)?;
        manifest::relocate(&mut contents, tree);
        if let Some(config) = &mut options.mutation.config
            && let Ok(real) = config.canonicalize()
            && let Ok(inside) = real.strip_prefix(&contents.top)
        {
            *config = tree.join(inside);
        }
        let root = contents.root_in(tree);
        Mirror::new(tree.into(), contents).update(&|_| false)?;
        let mut workspace = Workspace::load(&root)?;
        if workspace.root != root {
            return Err(Error::CannotRun("its workspace is in another place".into()));
        }
        // A variable may name one target directory for both, where Cargo would confuse their builds.
        workspace.target_directory = root.join("target");

        let is_known = |name: &&str| workspace.packages.iter().any(|it| it.takes_feature(name));
        let features = (options.features.lists.iter()).flat_map(|list| list.split([',', ' ']));
        options.features.lists = features.filter(is_known).map(Into::into).collect();
        let mut old_units = self.units.clone();
        old_units.retain(|unit| workspace.member(unit, "").is_ok());
        if old_units.is_empty() {
            return Ok(None);
        }
        if !options.selection.packages.is_empty() {
            options.selection.packages = old_units;
        }
        let mut base = Self::new(workspace, options)?;
        // What is in the tree has been chosen already, so its own copy takes all of it.
        base.settings.copy.push(tree.into());
        base.turns = self.turns.clone();
        Ok(Some(Box::new(base)))
    }
}
