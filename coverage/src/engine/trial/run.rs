//! Runs one woven test in a process of its own.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{ffi::OsStr, io};

use parking_lot::{Mutex, RwLock};

use super::suite::Suite;
use crate::Error;
use crate::error::At;
use crate::process::{Budget, Exit, ForkServer, Output, Program, Usage};

/// In place of a site, this tells woven code to record the sites that it reaches.
const RECORD: u32 = 1 << 30;
const KEPT_OUTPUT: usize = 4096;
/// What is kept of the output where that decides the verdict.
pub(crate) const ALL_OUTPUT: usize = 16 << 20;

/// What the woven code is told to do. It reads this from the soft `RLIMIT_LOCKS`, which has a site
/// in its high half and an arm in its low half. When recording, the arm is the number of the worker,
/// and names the file in which to set a byte for each site.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Activation {
    Original,
    /// Run the original, and note the sites that it reaches.
    Record,
    Mutate {
        site: u32,
        arm: u32,
    },
}

impl Activation {
    /// The limit that tells it to a program which this worker runs.
    pub fn limit(self, worker: usize) -> u64 {
        let (site, arm) = match self {
            Self::Original => (RECORD + 1, 0),
            Self::Record => (RECORD, worker as u32),
            Self::Mutate { site, arm } => (site, arm),
        };
        (u64::from(site) << 32) + u64::from(arm)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ending {
    Passed,
    Failed,
    /// With the limit that it passed.
    Stopped(String),
}

pub(crate) struct Execution {
    pub ending: Ending,
    pub usage: Usage,
    pub output: String,
    /// In order, after [`Activation::Record`].
    pub reached: Vec<u32>,
}

/// Runs the tests of a suite, one at a time for each worker.
pub(crate) trait Runner: Sync {
    fn run(
        &self,
        worker: usize,
        test: usize,
        activation: Activation,
        budget: &Budget,
    ) -> Result<Execution, Error>;

    /// Runs a test within a short `budget`, and says whether it provably would not have ended
    /// within `horizon`. Looking may disturb the test, so a failure here means nothing. `None` if
    /// the test did not run.
    fn probe(
        &self,
        test: usize,
        activation: Activation,
        budget: &Budget,
        horizon: Duration,
    ) -> Result<Option<(Ending, bool)>, Error>;
}

/// Runs each test as a supervised process.
pub(crate) struct Processes<'a> {
    suite: &'a Suite,
    sites: usize,
    workers: Vec<Mutex<Worker>>,
    /// Held for writing by a test that runs alone.
    running: RwLock<()>,
}

struct Worker {
    server: ForkServer,
    /// A byte for each site, which woven code sets.
    reached: File,
}

impl<'a> Processes<'a> {
    /// Sites are numbered below `sites`.
    pub fn start(suite: &'a Suite, reach_dir: &Path, sites: usize) -> Result<Self, Error> {
        let reads_output = suite.tests.iter().any(|it| it.passes.is_some());
        let worker = |number: usize| {
            let path = reach_dir.join(number.to_string());
            let server = ForkServer::start(if reads_output {
                ALL_OUTPUT
            } else {
                KEPT_OUTPUT
            })
            .map_err(|error| Error::CannotRun(format!("cannot start a worker: {error}")))?;
            crate::files::remove(&path)?;
            let reached = File::create_new(&path).at(&path)?;
            Ok(Mutex::new(Worker { server, reached }))
        };
        Ok(Self {
            suite,
            sites,
            running: RwLock::default(),
            workers: (0..suite.jobs).map(worker).collect::<Result<_, Error>>()?,
        })
    }
}

impl Runner for Processes<'_> {
    fn run(
        &self,
        worker: usize,
        test: usize,
        activation: Activation,
        budget: &Budget,
    ) -> Result<Execution, Error> {
        self.run_by(worker, test, activation, budget, |server, program| {
            server.run(program, budget)
        })
    }

    fn probe(
        &self,
        test: usize,
        activation: Activation,
        budget: &Budget,
        horizon: Duration,
    ) -> Result<Option<(Ending, bool)>, Error> {
        // The proof allows for a signal that kills the test, which this one would take for a pass.
        if self.suite.tests[test].should_fail {
            return Ok(None);
        }
        let mut is_endless = false;
        let run = self.run_by(0, test, activation, budget, |server, program| {
            let output;
            (output, is_endless) = server.probe(program, budget, horizon)?;
            Ok(output)
        })?;
        Ok(Some((run.ending, is_endless)))
    }
}

impl Processes<'_> {
    fn run_by(
        &self,
        number: usize,
        test: usize,
        activation: Activation,
        budget: &Budget,
        run: impl FnOnce(&mut ForkServer, &Program) -> io::Result<Output>,
    ) -> Result<Execution, Error> {
        let test = &self.suite.tests[test];
        let failed = |why: io::Error| format!("cannot run the test {}: {why}", test.name);
        let failed = |why| Error::CannotRun(failed(why));
        let Worker { server, reached } = &mut *self.workers[number].lock();
        let recorded = if activation == Activation::Record {
            self.sites
        } else {
            0
        };
        let mut flags = vec![0; recorded];
        reached.write_all_at(&flags, 0).map_err(failed)?;
        let slot = format!("{}={number}", self.suite.slot_variable);
        let variables = test.variables.iter().map(Arc::as_ref);
        let program = Program {
            dir: &test.command[0],
            arguments: test.command[1..].iter().map(Arc::as_ref).collect(),
            variables: variables.chain([OsStr::new(&slot)]).collect(),
            locks: activation.limit(number),
        };
        let _alone = test.is_serial.then(|| self.running.write());
        let _together = (!test.is_serial).then(|| self.running.read());
        test.leftovers
            .iter()
            .try_for_each(|it| crate::files::remove(it))?;
        let output = run(server, &program).map_err(failed)?;
        let passes = (test.passes.as_ref())
            .map_or(output.status.success() != test.should_fail, |it| {
                it(&output)
            });
        reached.read_exact_at(&mut flags, 0).map_err(failed)?;
        let sites = (0..).zip(flags).filter(|(_, flag)| *flag != 0);
        Ok(Execution {
            ending: match output.status {
                Exit::Hung => Ending::Stopped(output.usage.excess(budget).unwrap_or_default()),
                _ if passes => Ending::Passed,
                _ => Ending::Failed,
            },
            usage: output.usage,
            output: output.text(),
            reached: sites.map(|(site, _)| site).collect(),
        })
    }
}
