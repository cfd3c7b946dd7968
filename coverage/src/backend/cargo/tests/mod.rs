//! Whole mutation runs of small workspaces, with the real tools.

mod copy;
mod fail_fast;
mod hangs;
mod judges;
mod killers;
mod kills;
mod operators;
mod runaways;
mod slow_tests;
mod traps;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Cargo;
use crate::backend::Backend;
use crate::engine::mutation;
use crate::model::{MutationRun, Operators, Options, Outcome};
use crate::{Error, Progress, files};

/// One mutant, which the test catches.
const CAUGHT: &str = "pub fn yes() -> bool { true }\n#[test] fn kills() { assert!(yes()) }\n";

/// A workspace in a temporary directory.
struct Bench {
    root: PathBuf,
    options: Options,
    dir: TempDir,
}

impl Bench {
    fn empty() -> Self {
        let dir = TempDir::new().unwrap();
        // Every test thus also shows that such a path does no harm.
        let root = dir.path().canonicalize().unwrap().join("my trée");
        let mut options = Options {
            dir: root.clone(),
            out: root.join("target/it's out"),
            ..Options::default()
        };
        // Most tests are about the engines, and the shorter list serves them as well.
        options.mutation.operators = Operators::CARGO_MUTANTS;
        Self { root, options, dir }
    }

    /// A package `tiny` with this library.
    fn package(library: &str) -> Self {
        let bench = Self::empty();
        bench.write(
            "Cargo.toml",
            manifest("tiny") + "[profile.dev]\ndebug = false\n",
        );
        bench.write("src/lib.rs", library);
        bench
    }

    /// A copy of `fixtures/NAME`.
    fn fixture(name: &str) -> Self {
        let (bench, from) = (Self::empty(), fixtures().join(name));
        for file in files::walk(&from, &|_| true) {
            bench.write(file.strip_prefix(&from).unwrap(), fs::read(&file).unwrap());
        }
        bench
    }

    fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn run(&self) -> MutationRun {
        mutate(&self.options, &|_| ()).unwrap()
    }
}

fn mutate(options: &Options, progress: &dyn Fn(Progress)) -> Result<MutationRun, Error> {
    let project = Cargo.open(options.clone())?;
    mutation::run(
        &*project.mutator()?,
        &options.mutation,
        &|_| true,
        &|_| true,
        progress,
    )
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

fn manifest(name: &str) -> String {
    format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n")
}

/// `caught`, `missed`, ... for each mutant.
fn verdicts(run: &MutationRun) -> Vec<String> {
    let outcomes = run.outcomes.iter();
    outcomes.map(|it| it.verdict.to_string()).collect()
}

/// A line for each mutant, with its verdict and how that was reached.
fn table(run: &MutationRun) -> String {
    let line = |it: &Outcome| {
        let how = match (it.fallback, it.reached_by.as_deref()) {
            (Some(why), _) => format!(" [{why}]"),
            (_, Some([])) => " [never reached]".into(),
            (_, Some(tests)) => format!(" [reached by {}]", tests.join(", ")),
            (_, None) => String::new(),
        };
        format!("{:9} {}{how}\n", it.verdict, it.mutant.name)
    };
    run.outcomes.iter().map(line).collect()
}
