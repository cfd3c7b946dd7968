//! One test as the gate runs it: a program, with the fixtures that it needs.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::rules::{Outcome, Rules};
use crate::Error;
use crate::backend::cmake::build::{Build, Environment};
use crate::engine::trial::{ALL_OUTPUT, Activation, TestCommand};
use crate::model::Status;
use crate::process::{self, Budget, ForkServer, Output};

#[derive(Clone, Default)]
pub(crate) struct Program {
    pub dir: String,
    /// The first is the file.
    pub arguments: Vec<String>,
    /// One with no value is unset.
    pub variables: BTreeMap<String, Option<String>>,
    pub rules: Rules,
}

impl Program {
    /// Stands for a test that can't pass, so that every stage sees it fail and says why.
    pub fn failing(why: &str) -> Self {
        Self {
            dir: "/".into(),
            arguments: ["/bin/sh", "-c", "echo \"$0\"; exit 1", why]
                .map(Into::into)
                .into(),
            ..Self::default()
        }
    }

    pub fn with(&self, arguments: impl IntoIterator<Item = String>) -> Self {
        let mut program = self.clone();
        program.arguments.extend(arguments);
        program
    }

    /// As a command for `sh` that leaves the shell as it was.
    fn in_shell(&self) -> String {
        let quote = |word: &str| shell_words::quote(word).into_owned();
        let variables = self.variables.iter().map(|(name, value)| match value {
            Some(value) => format!("export {}; ", quote(&format!("{name}={value}"))),
            None => format!("unset {}; ", quote(name)),
        });
        let (variables, words) = (
            String::from_iter(variables),
            shell_words::join(&self.arguments),
        );
        format!("({variables}cd {} && exec {words})", quote(&self.dir))
    }

    fn move_home(&mut self, from: &str, to: &str) {
        let values = self.variables.values_mut().flatten();
        for text in self
            .arguments
            .iter_mut()
            .chain([&mut self.dir])
            .chain(values)
        {
            *text = text.replace(from, to);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Case {
    /// The file that it runs, or the CTest test that it is a case of.
    pub binary: String,
    pub name: String,
    pub program: Program,
    /// The setups of its fixtures and the tests that it depends on, in order.
    pub before: Vec<Program>,
    pub after: Vec<Program>,
    /// Its locks, fixtures and dependencies. Cases that share one never run at once.
    pub shared: Vec<String>,
    /// The files that it leaves, from the copy's home.
    pub leftovers: Vec<PathBuf>,
    pub is_serial: bool,
    /// Without a mutant.
    pub status: Status,
    pub time: Duration,
}

impl Case {
    pub fn full_name(&self) -> String {
        format!("{} {}", self.binary, self.name)
    }

    /// The same test in another build.
    pub fn moved(&self, from: &Build, to: &Build) -> Self {
        let (mut case, [from, to]) = (
            self.clone(),
            [from, to].map(|it| it.home().to_string_lossy()),
        );
        let programs = case
            .before
            .iter_mut()
            .chain(&mut case.after)
            .chain([&mut case.program]);
        programs.for_each(|it| it.move_home(&from, &to));
        case
    }

    /// A shell runs the fixtures, so that a server which a setup starts lives until the cleanup.
    fn script(&self) -> String {
        let mut script = String::from("log=$(mktemp)\nstatus=\n");
        for step in &self.before {
            let failed = match &step.rules {
                rules if !rules.pass.is_empty() => "$? -gt 128".into(),
                rules if rules.will_fail => "$? -eq 0".into(),
                rules => format!("$? -ne 0 -a $? -ne {}", rules.skip_status.unwrap_or(0)),
            };
            script += &format!(
                "[ \"$status\" ] || {{ {} >>\"$log\" 2>&1; [ {failed} ] && \
                 {{ echo 'what it depends on fails:'; cat \"$log\"; status=134; }}; }}\n",
                step.in_shell()
            );
        }
        script += &format!(
            "[ \"$status\" ] || {{ {}; status=$?; }}\n",
            self.program.in_shell()
        );
        script.extend(
            self.after
                .iter()
                .map(|it| it.in_shell() + " >/dev/null 2>&1\n"),
        );
        // A crash has to stay one, which no property turns into a pass.
        script
            + "rm -f \"$log\"\n[ $status -gt 128 -a $status -lt 160 ] && kill -ABRT $$\nexit $status\n"
    }

    fn command(&self, environment: &Environment, home: &Path) -> TestCommand {
        let (mut environment, program) = (environment.clone(), &self.program);
        let arguments = match self.before.is_empty() && self.after.is_empty() {
            true => {
                (program.variables.iter())
                    .for_each(|(name, value)| environment.set(name, value.as_ref()));
                environment.set("PWD", Some(&program.dir));
                [&[program.dir.clone()][..], &program.arguments].concat()
            }
            false => vec!["/".into(), "/bin/sh".into(), "-c".into(), self.script()],
        };
        let rules = program.rules.clone();
        let passes = move |output: &Output| !matches!(rules.judge(output), Outcome::Failed(_));
        TestCommand {
            name: self.full_name(),
            passes: (!program.rules.are_plain()).then(|| Arc::new(passes) as _),
            is_serial: self.is_serial,
            known_time: self.time,
            leftovers: self.leftovers.iter().map(|it| home.join(it)).collect(),
            command: arguments.iter().map(|it| OsStr::new(it).into()).collect(),
            variables: environment.assignments(),
            ..TestCommand::default()
        }
    }
}

/// The `cases` as the engine runs them.
pub(crate) fn commands(build: &Build, cases: &[Case]) -> Vec<TestCommand> {
    let (mut locks, mut owners) = (Vec::from_iter(0..cases.len()), HashMap::new());
    for (index, case) in cases.iter().enumerate() {
        let files = case.leftovers.iter().map(|it| it.as_os_str());
        for name in case.shared.iter().map(OsStr::new).chain(files) {
            let joined = locks[*owners.entry(name).or_insert(index)];
            if joined != index {
                locks
                    .iter_mut()
                    .filter(|it| **it == joined)
                    .for_each(|it| *it = index);
            }
        }
    }
    let environment = Environment::for_tests(build);
    let command = |(case, lock): (&Case, usize)| TestCommand {
        lock,
        ..case.command(&environment, build.home())
    };
    cases.iter().zip(locks).map(command).collect()
}

/// Runs cases one after another, with no woven mutant on.
pub(crate) struct Runner {
    server: ForkServer,
    environment: Environment,
    home: PathBuf,
}

impl Runner {
    pub fn start(build: &Build) -> Result<Self, Error> {
        let failed = |error| Error::CannotRun(format!("cannot start a worker: {error}"));
        Ok(Self {
            server: ForkServer::start(ALL_OUTPUT).map_err(failed)?,
            environment: Environment::for_tests(build),
            home: build.home().into(),
        })
    }

    /// The output, and why the case failed if it did.
    pub fn fails(
        &mut self,
        case: &Case,
        budget: &Budget,
    ) -> Result<(Output, Option<String>), Error> {
        let output = self.run(case, budget)?;
        let why = match case.program.rules.judge(&output) {
            Outcome::Failed(why) => Some(why),
            _ => None,
        };
        Ok((output, why))
    }

    pub fn run(&mut self, case: &Case, budget: &Budget) -> Result<Output, Error> {
        let command = case.command(&self.environment, &self.home);
        command
            .leftovers
            .iter()
            .try_for_each(|it| crate::files::remove(it))?;
        let program = process::Program {
            dir: &command.command[0],
            arguments: command.command[1..].iter().map(Arc::as_ref).collect(),
            variables: command.variables.iter().map(Arc::as_ref).collect(),
            locks: Activation::Original.limit(0),
        };
        self.server.run(&program, budget).map_err(|error| {
            let (name, dir) = (case.full_name(), Path::new(program.dir).display());
            Error::CannotRun(format!("cannot run the test {name} in {dir}: {error}"))
        })
    }
}
