//! Builds and tests the copies for mutants: woven, or with one real edit.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use super::CmakeMutator;
use crate::Error;
use crate::backend::cmake::build::{Build, Edited, Make, ObjectId, Purpose};
use crate::backend::cmake::list::Listed;
use crate::backend::cmake::sanitizer;
use crate::backend::cmake::suite::{self, Case, Runner};
use crate::backend::cmake::woven::{Weave, diagnostics};
use crate::engine::limits::Budgets;
use crate::engine::mutator::{
    BuildFailure, Builder, Mutator, TestChoice, TestRun, Tier, Until, WovenBuild,
};
use crate::engine::trial::Suite;
use crate::model::{Fallback, Mutant, Status};
use crate::process::{Budget, Exit, Output, Usage};

/// What a build says when the machine is at fault, and not the mutant.
const MACHINE_FAULTS: [&str; 7] = [
    "No space left",
    "quota exceeded",
    "Killed",
    "signal 9",
    "internal compiler error",
    "out of memory",
    "Cannot allocate memory",
];
/// With none of these and no error in the source, a program of the project's own has failed.
const TOOL_FAILURES: [&str; 3] = [
    "ld returned",
    "linker command failed",
    "frontend command failed",
];
const STATIC_ASSERTIONS: [&str; 2] = ["static assertion failed", "static_assert failed"];

/// What outlasts a batch.
#[derive(Default)]
pub(super) struct Programs {
    /// It holds `None` if the project can't be built under AddressSanitizer.
    sanitized: OnceCell<Option<(Build, Vec<Case>)>>,
    cases: OnceCell<Vec<Case>>,
    /// For each tier, the name of the mutant that its programs have, which is empty for none.
    /// `None` if they are woven or not built.
    built: RefCell<[Option<String>; 2]>,
}

pub(super) struct CmakeBuilder<'m, 'a> {
    mutator: &'m CmakeMutator<'a>,
    /// Those that the batch's mutants go into.
    objects: BTreeSet<ObjectId>,
    /// Whether a build has compiled them all, and the most that one has cost.
    is_measured: Cell<bool>,
    cost: Cell<Usage>,
    applied: Cell<Option<&'m Listed<'a>>>,
    weave: OnceCell<Weave<'a>>,
}

impl<'m, 'a> CmakeBuilder<'m, 'a> {
    pub fn new<'l>(
        mutator: &'m CmakeMutator<'a>,
        mutants: impl Iterator<Item = &'l Mutant>,
    ) -> Self {
        let copies = mutants
            .flat_map(|it| &mutator.list.get(it).edits)
            .map(|it| it.0);
        let mut seen = HashSet::new();
        Self {
            mutator,
            objects: copies
                .filter(|it| seen.insert(&it.place))
                .flat_map(|it| it.objects.clone())
                .collect(),
            is_measured: Cell::new(false),
            cost: Cell::default(),
            applied: Cell::new(None),
            weave: OnceCell::new(),
        }
    }

    /// The main tests.
    fn cases(&self) -> Result<&'m [Case], Error> {
        let mutator = self.mutator;
        let run = mutator
            .project
            .cases()?
            .iter()
            .filter(|it| !matches!(it.status, Status::NotRun(_)));
        Ok(mutator.programs.cases.get_or_init(|| {
            run.map(|it| it.moved(&mutator.first.build, mutator.build()))
                .collect()
        }))
    }

    fn suite(&self, build: &Build, cases: &[Case]) -> Suite {
        let project = self.mutator.project;
        let jobs = project.filter.threads.map_or(project.jobs(), usize::from);
        Suite {
            tests: suite::commands(build, cases),
            jobs,
            is_concurrent: jobs > 1 || project.options.mutation.shard.is_some(),
            turns: project.turns.clone(),
            slot_variable: "GINPROOF_WORKER",
        }
    }

    /// The first call builds it with these edits, which must leave the code as it was.
    fn sanitized(
        &self,
        edits: &[Edited],
        objects: &BTreeSet<ObjectId>,
    ) -> Result<Option<&'m (Build, Vec<Case>)>, Error> {
        let mutator = self.mutator;
        if let Some(known) = mutator.programs.sanitized.get() {
            return Ok(known.as_ref());
        }
        let (first, limits) = (
            &mutator.first.build,
            &mut *mutator.sanitizer_limits.borrow_mut(),
        );
        let mut build = first.twin(Purpose::Sanitizer)?;
        // The engine looks for what is reached in one place.
        build.reach_dir = mutator.build().reach_dir.clone();
        build.invalidate(objects.clone())?;
        let output = build.make(edits, Make::default())?;
        build.keep_weave();
        let sanitized = if output.status.success() {
            let cases = sanitizer::passing(
                mutator.project.cases()?,
                first,
                &build,
                &mutator.rules().unmutated(),
                limits,
            )?;
            Some((build, cases))
        } else {
            let text = output.text();
            let cause = text
                .lines()
                .find(|it| it.contains("error") || it.contains("cannot find"))
                .unwrap_or_default();
            limits.push(format!(
                "survivors had no second run, since the project does not build with it: {cause}"
            ));
            None
        };
        Ok(mutator
            .programs
            .sanitized
            .get_or_init(|| sanitized)
            .as_ref())
    }

    /// Brings the programs of `tier` in line with the mutant that is applied, if any.
    fn make(&self, build: &Build, tier: Tier, budgets: &Budgets) -> Result<TestRun, Error> {
        let (applied, mut built) = (self.applied.get(), self.mutator.programs.built.borrow_mut());
        let wanted = applied.map_or(String::new(), |it| {
            format!("{} {:?}", it.mutant.key(), it.mutant.span)
        });
        let mut run = TestRun {
            broken: None,
            failed: Vec::new(),
            has_tests: true,
            stopped: None,
            most_expensive_test: Usage::default(),
            usage: Usage::default(),
        };
        if built[tier as usize].as_ref() == Some(&wanted) {
            return Ok(run);
        }
        let edits = applied.map_or(&[][..], |it| &it.edits);
        build.invalidate(edits.iter().flat_map(|it| it.0.objects.clone()).collect())?;
        let files = Vec::from_iter(
            edits
                .iter()
                .map(|(copy, it)| copy.edited(it.edit.applied_to(&copy.source))),
        );
        // This is for the whole build, in which a mutant can hang a generator.
        let cpu = budgets
            .compiler
            .filter(|_| applied.is_some())
            .map_or(Budget::UNLIMITED.cpu, |it| it.cpu);
        let budget = Budget {
            cpu,
            cpu_of_threads: cpu,
            ..Budget::UNLIMITED
        };
        let output = build.make(
            &files,
            Make {
                budget,
                ..Make::default()
            },
        )?;
        built[tier as usize] = output.status.success().then_some(wanted);
        run.stopped = output
            .usage
            .excess(&budget)
            .filter(|_| output.status == Exit::Hung);
        run.broken = (!output.status.success()).then(|| failure(build, &output));
        run.usage = output.usage;
        Ok(run)
    }
}

fn failure(build: &Build, output: &Output) -> BuildFailure {
    let text = output.text();
    let is_the_machine = MACHINE_FAULTS.iter().any(|it| text.contains(it));
    let first = diagnostics::parse(build, &text)
        .into_iter()
        .next()
        .filter(|_| !is_the_machine);
    BuildFailure {
        by_a_script: false,
        by_a_test: match &first {
            Some(error) => STATIC_ASSERTIONS
                .iter()
                .any(|it| error.message.contains(it)),
            None => !is_the_machine && !TOOL_FAILURES.iter().any(|it| text.contains(it)),
        },
        in_the_source: first.map(|it| it.message),
        error: Error::CannotRun(build.errors(output)),
    }
}

impl Builder for CmakeBuilder<'_, '_> {
    fn weave(
        &self,
        list: &[Mutant],
        mutants: &[usize],
    ) -> Result<Result<WovenBuild, Fallback>, Error> {
        let (build, cases) = (self.mutator.build(), self.cases()?);
        let mut weave = Weave::plan(&Vec::from_iter(
            mutants.iter().map(|&it| self.mutator.list.get(&list[it])),
        ));
        self.mutator.programs.built.take();
        if !weave.build(build)? {
            return Ok(Err(Fallback::Disturbed));
        }
        let woven = WovenBuild {
            fates: mutants.iter().copied().zip(weave.take_fates()).collect(),
            lint_suspects: Vec::new(),
            partly_hidden: weave
                .run_by_the_build
                .iter()
                .map(|&site| mutants[site])
                .collect(),
            // A test whose path varies from run to run is tried against all of each file that it enters.
            site_units: mutants.iter().map(|&it| list[it].file.clone()).collect(),
            files: HashSet::new(),
            reach_dir: build.reach_dir.clone(),
            suite: self.suite(build, cases),
            cost: weave.cost,
        };
        self.weave.get_or_init(|| weave);
        self.is_measured.set(true);
        self.cost.set(woven.cost);
        Ok(Ok(woven))
    }

    fn woven_extra_tests(&self) -> Result<Option<Suite>, Error> {
        let weave = self.weave.get().expect("the main tests were woven first");
        let sanitized = self.sanitized(&weave.edited(), &weave.objects)?;
        Ok(Some(
            sanitized.map_or(Suite::default(), |(build, cases)| self.suite(build, cases)),
        ))
    }

    fn unweave(&self) {
        let sanitized = self.mutator.programs.sanitized.get().into_iter().flatten();
        sanitized
            .map(|it| &it.0)
            .chain([self.mutator.build()])
            .for_each(Build::drop_weave);
        self.mutator.programs.built.take();
        self.is_measured.set(false);
    }

    fn refused_by_lints(&self, _: &[Mutant], _: &[usize]) -> Result<Vec<(usize, String)>, Error> {
        Ok(Vec::new())
    }

    /// No file changes until the build.
    fn apply(&self, mutant: &Mutant) -> Result<PathBuf, Error> {
        self.applied.set(Some(self.mutator.list.get(mutant)));
        Ok(PathBuf::new())
    }

    fn apply_probe(&self, mutant: &Mutant) -> Result<PathBuf, Error> {
        Err(Error::CannotRun(format!(
            "{} was listed as built",
            mutant.name
        )))
    }

    fn undo(&self) {
        self.applied.set(None);
    }

    fn clean(&self) -> Result<(), Error> {
        let mut sanitized = self.mutator.programs.sanitized.get().into_iter().flatten();
        sanitized.try_for_each(|it| it.0.copy.reset())
    }

    fn build(&self, budgets: &Budgets) -> Result<TestRun, Error> {
        let build = self.mutator.build();
        self.cases()?;
        // A mutant's build is limited by what this one costs, so it has to compile as much.
        if !self.is_measured.get() {
            self.unweave();
            self.is_measured.set(true);
            build.invalidate(self.objects.clone())?;
        }
        let mut run = self.make(build, Tier::Main, budgets)?;
        self.cost.set(self.cost.get().max(run.usage));
        run.usage = self.cost.get();
        Ok(run)
    }

    fn test(
        &self,
        tier: Tier,
        choice: TestChoice,
        until: Until,
        budgets: &Budgets,
    ) -> Result<TestRun, Error> {
        let main = (self.mutator.build(), self.cases()?);
        let sanitized = (tier == Tier::Extra)
            .then(|| self.sanitized(&[], &BTreeSet::new()))
            .transpose()?;
        let (build, cases) = match sanitized {
            Some(Some((build, cases))) => (build, &**cases),
            Some(None) => (main.0, &[][..]),
            None => main,
        };
        let mut run = self.make(
            build,
            if cases.is_empty() { Tier::Main } else { tier },
            budgets,
        )?;
        run.has_tests = !cases.is_empty();
        let mut cases = Vec::from_iter(cases.iter().filter(|it| match choice {
            TestChoice::AllBut(names) => !names.contains(&it.full_name()),
            TestChoice::Only(names) => names.contains(&it.full_name()),
        }));
        if let Until::Failure { first: Some(first) } = until {
            cases.sort_by_key(|it| it.full_name() != first);
        }
        let (mut runner, _turn) = (Runner::start(build)?, self.mutator.project.turns.alone());
        for case in cases
            .into_iter()
            .filter(|_| run.broken.is_none())
            .collect::<Vec<_>>()
        {
            let (output, why) = runner.fails(case, &budgets.test)?;
            run.most_expensive_test = run.most_expensive_test.max(output.usage);
            if let Some(why) = why {
                run.stopped = run.stopped.or(output
                    .usage
                    .excess(&budgets.test)
                    .filter(|_| output.status == Exit::Hung));
                run.failed.push((
                    case.full_name(),
                    format!("{}\n{why}", output.text().trim_end()),
                ));
                if until != Until::End {
                    break;
                }
            }
        }
        Ok(run)
    }

    fn extra_tests(&self) -> Option<&'static str> {
        let is_on = self.mutator.project.settings.mutants.address_sanitizer != Some(false);
        is_on.then_some("tests under AddressSanitizer")
    }

    fn tier_of(&self, test: &str) -> Tier {
        if sanitizer::is_sanitized(test) {
            Tier::Extra
        } else {
            Tier::Main
        }
    }

    fn has_stable_names(&self, _: Tier) -> bool {
        true
    }

    fn runs_in_build_script(&self, _: &Mutant) -> bool {
        false
    }

    fn explain_broken_build(&self, cause: &Error) -> Error {
        Error::CannotRun(format!(
            "the copy for the mutants does not build, even without one: {cause}"
        ))
    }
}
