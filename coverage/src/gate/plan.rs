//! What a run will test and measure, settled before anything is built.

use std::collections::{BTreeMap, BTreeSet};

use super::Options;
use super::config::{self, Config, Floor};
use crate::backend::cargo::lines::{self, Source};
use crate::backend::cargo::workspace::{Package, Workspace};
use crate::model::{self, Measurement, Test};
use crate::{Error, globs};

pub(super) struct Plan<'a> {
    workspace: &'a Workspace,
    scope: &'a model::Options,
    pub config: Config,
    floors: Vec<Floor>,
    /// The packages that this run judges.
    pub units: Vec<&'a Package>,
    /// Their files, as far as `-f` and `-e` let them through.
    pub sources: Vec<Source>,
    /// The files of the configured units that this run doesn't judge.
    other_sources: Vec<Source>,
    /// The floors of those units that this run measures whole.
    pub unit_floors: BTreeMap<String, f64>,
    /// The other units that have a floor.
    pub waived_floors: Vec<String>,
}

impl<'a> Plan<'a> {
    pub fn new(workspace: &'a Workspace, options: &'a Options) -> Result<Self, Error> {
        let scope = &options.scope;
        let config = Config::of(workspace, options.profile.as_deref())?;
        let mut chosen = BTreeSet::new();
        for spec in &scope.packages {
            let name = spec.split('@').next().unwrap_or(spec);
            chosen.insert(&*workspace.member(name, "--package")?.name);
        }
        let is_unit = |package: &Package| match chosen.is_empty() {
            true => options.every_member || config.has_unit(&package.name),
            false => chosen.contains(&*package.name),
        };
        let units: Vec<_> = workspace
            .packages
            .iter()
            .filter(|package| is_unit(package))
            .collect();

        if let Some(unit) = units
            .iter()
            .find(|it| workspace.relative(it.dir()).is_none())
        {
            return Err(Error::BadInput(format!(
                "{} lies outside the workspace's directory, where it can't be judged: move it, or \
                 leave it out of `units`",
                unit.name
            )));
        }

        let known = workspace
            .packages
            .iter()
            .filter(|it| is_unit(it) || config.has_unit(&it.name));
        let sources: Vec<_> = known
            .flat_map(|package| lines::sources(workspace, package))
            .collect();
        let floors = config.floors()?;
        if let Some(floor) = floors
            .iter()
            .find(|floor| !sources.iter().any(|it| floor.matches(&it.path)))
        {
            return Err(config::invalid(format!(
                "the floor `{}` matches no source file of a unit (test code has no floor)",
                floor.path
            )));
        }

        let (only, except) = (
            globs::of_filter(&scope.files)?,
            globs::of_filter(&scope.exclude_files)?,
        );
        let is_judged = |name: &String| units.iter().any(|unit| unit.name == *name);
        let passes = |source: &Source| {
            (only.is_empty() || only.is_match(&source.path)) && !except.is_match(&source.path)
        };
        let is_whole = |unit: &String| sources.iter().filter(|it| it.unit == *unit).all(passes);
        let (unit_floors, waived): (BTreeMap<_, _>, _) = (config.unit_floors()?.into_iter())
            .filter(|(unit, _)| is_judged(unit))
            .partition(|(unit, _)| is_whole(unit));
        let mut seen = BTreeSet::new();
        let (sources, other_sources) = (sources.into_iter())
            .partition(|it| is_judged(&it.unit) && passes(it) && seen.insert(it.path.clone()));
        Ok(Self {
            workspace,
            scope,
            config,
            floors,
            units,
            sources,
            other_sources,
            unit_floors,
            waived_floors: waived.into_keys().collect(),
        })
    }

    /// The files of all units, judged or not, but for those that only serve another unit's tests.
    pub fn product(&self) -> Vec<&Source> {
        let all = || self.sources.iter().chain(&self.other_sources);
        let packages = &self.workspace.packages;
        let is_helper = |package: &&Package| {
            let uses = packages
                .iter()
                .flat_map(|user| user.dependencies.iter().map(move |it| (user, it)));
            let uses =
                Vec::from_iter(uses.filter(|(_, it)| it.path.as_deref() == Some(package.dir())));
            uses.iter().all(|(_, it)| it.kind.as_deref() == Some("dev"))
                && uses.iter().any(|(user, _)| {
                    user.name != package.name
                        && all().any(|it| it.unit == user.name && it.has_functions())
                })
        };
        let helpers: Vec<_> = packages
            .iter()
            .filter(is_helper)
            .map(|it| &it.name)
            .collect();
        all().filter(|it| !helpers.contains(&&it.unit)).collect()
    }

    /// The packages and features of the test build.
    pub fn cargo_args(&self) -> Vec<String> {
        let tested = self
            .workspace
            .packages
            .iter()
            .filter(|package| self.runs_tests_of(package));
        let packages = tested.map(|package| format!("--package={}", package.spec()));
        packages.chain(feature_flags(self.scope)).collect()
    }

    fn runs_tests_of(&self, package: &Package) -> bool {
        let is_unit = self.units.iter().any(|unit| unit.name == package.name);
        match &self.config.test_packages {
            // The list speaks for the configured units, not for another package that a flag adds.
            Some(listed) => {
                listed.contains(&package.name) || is_unit && !self.config.has_unit(&package.name)
            }
            None => is_unit || self.units.iter().any(|unit| package.depends_on(unit)),
        }
    }

    /// Gives each test its unit and each file its floor.
    pub fn settle(&self, measured: &mut Measurement) {
        for test in &mut measured.tests {
            test.unit = self.unit_of(test).to_owned();
        }
        for file in &mut measured.files {
            let floor = self.floors.iter().find(|floor| floor.matches(&file.path));
            file.floor = floor.map(|floor| floor.percent);
        }
        measured.drop_empty_files();
    }

    /// The floors that cover files of this run but not one measured line, and so hold nothing.
    pub fn idle_floors(&self, measured: &Measurement) -> Vec<String> {
        let narrowed = [
            &self.scope.packages,
            &self.scope.files,
            &self.scope.exclude_files,
        ];
        if narrowed.iter().any(|filter| !filter.is_empty()) {
            return Vec::new();
        }
        let holds_lines = |floor: &Floor| {
            measured
                .files
                .iter()
                .any(|file| !file.hits.is_empty() && floor.matches(&file.path))
        };
        let idle = self
            .floors
            .iter()
            .filter(|floor| floor.percent > 0.0 && !holds_lines(floor));
        idle.map(|floor| floor.path.clone()).collect()
    }

    /// The unit that the configuration names for a test's binary, or else the one that the binary
    /// is named after, or else the test's own package.
    fn unit_of<'t>(&'t self, test: &'t Test) -> &'t str {
        let configured = self
            .config
            .tests
            .iter()
            .find(|(_, binaries)| binaries.contains(&test.target));
        let is_called = |name: &str| name.replace('-', "_") == test.target.replace('-', "_");
        let is_namesake = |package: &&Package| {
            is_called(&package.name)
                || package
                    .dir()
                    .file_name()
                    .and_then(|dir| dir.to_str())
                    .is_some_and(is_called)
        };
        let used = |unit: &&Package| {
            let own = self
                .workspace
                .packages
                .iter()
                .find(|package| package.name == test.package);
            own.is_some_and(|own| own.depends_on(unit))
        };
        let namesake = || {
            self.workspace
                .packages
                .iter()
                .filter(is_namesake)
                .find(used)
        };
        configured
            .map(|(unit, _)| unit)
            .or_else(|| Some(&namesake()?.name))
            .unwrap_or(&test.package)
    }
}

/// The values of `-p`, `-f`, `-e`, `-F` and `-E`.
pub(super) fn filters(scope: &model::Options) -> [&[String]; 5] {
    [
        &scope.packages,
        &scope.files,
        &scope.exclude_files,
        &scope.examine_re,
        &scope.exclude_re,
    ]
}

/// The feature flags as Cargo and this program spell them.
pub(super) fn feature_flags(scope: &model::Options) -> impl Iterator<Item = String> {
    let features = scope
        .features
        .iter()
        .map(|feature| format!("--features={feature}"));
    features
        .chain(scope.all_features.then(|| "--all-features".into()))
        .chain(
            scope
                .no_default_features
                .then(|| "--no-default-features".into()),
        )
}
