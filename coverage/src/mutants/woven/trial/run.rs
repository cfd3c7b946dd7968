//! Runs one woven test in a process of its own.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;
use std::{ffi::OsStr, io};

use super::unpoisoned;
use crate::Error;
use crate::error::At;
use crate::mutants::limits::{Budget, Meter, Usage};
use crate::mutants::woven::suite::{Suite, Test};
use crate::process::{ForkServer, Process};

/// See `RECORD` in `switch.rs`.
const RECORD: u32 = 1 << 30;
/// Woven functions have larger frames, which must not overflow a stack that was large enough.
const STACK_FACTOR: u64 = 4;
const DEFAULT_STACK: u64 = 2 << 20;
const KEPT_OUTPUT: usize = 4096;
const FIRST_SAMPLE: Duration = Duration::from_millis(12);
const LONGEST_INTERVAL: Duration = Duration::from_millis(100);

/// What the woven code is told to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::mutants::woven) enum Orders {
    Original,
    /// Run the original, and note the sites that it reaches.
    Record,
    Mutate {
        site: u32,
        arm: u32,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::mutants::woven) enum Ending {
    Passed,
    Failed,
    /// With the limit that it passed.
    Stopped(String),
}

pub(in crate::mutants::woven) struct Run {
    pub ending: Ending,
    pub usage: Usage,
    pub output: String,
    /// In order, after [`Orders::Record`].
    pub reached: Vec<u32>,
}

/// Runs the tests of a suite, one at a time for each worker.
pub(in crate::mutants::woven) trait Runner: Sync {
    fn run(
        &self,
        worker: usize,
        test: usize,
        orders: Orders,
        budget: &Budget,
    ) -> Result<Run, Error>;
}

/// The real thing.
pub(in crate::mutants::woven) struct Processes<'a> {
    suite: &'a Suite,
    sites: usize,
    workers: Vec<Mutex<Worker>>,
}

struct Worker {
    launcher: ForkServer,
    /// A byte for each site, which woven code sets.
    reached: File,
}

impl<'a> Processes<'a> {
    /// Sites are numbered below `sites`.
    pub fn start(suite: &'a Suite, reach_dir: &Path, sites: usize) -> Result<Self, Error> {
        let worker = |number: usize| {
            let path = reach_dir.join(number.to_string());
            let launcher = ForkServer::start(KEPT_OUTPUT)
                .map_err(|error| Error::CannotRun(format!("cannot start a worker: {error}")))?;
            crate::files::remove(&path)?;
            let reached = File::create_new(&path).at(&path)?;
            Ok(Mutex::new(Worker { launcher, reached }))
        };
        Ok(Self {
            suite,
            sites,
            workers: (0..suite.jobs).map(worker).collect::<Result<_, Error>>()?,
        })
    }

    fn try_run(
        &self,
        number: usize,
        test: &Test,
        orders: Orders,
        budget: &Budget,
    ) -> io::Result<Run> {
        let Worker { launcher, reached } = &mut *unpoisoned(self.workers[number].lock());
        let (site, arm, recorded) = match orders {
            Orders::Original => (RECORD + 1, 0, 0),
            Orders::Record => (RECORD, number as u32, self.sites),
            Orders::Mutate { site, arm } => (site, arm, 0),
        };
        let mut flags = vec![0; recorded];
        reached.write_all_at(&flags, 0)?;
        let stack = test.stack.unwrap_or(DEFAULT_STACK);
        let own = [
            format!("RUST_MIN_STACK={}", stack.saturating_mul(STACK_FACTOR)),
            format!("NEXTEST_TEST_GLOBAL_SLOT={number}"),
        ];
        let mut program = test.program((u64::from(site) << 32) + u64::from(arm));
        program.variables.extend(own.iter().map(OsStr::new));
        launcher.launch(&program)?;

        let (mut meter, mut stopped, mut interval) = (Meter::start(), None, FIRST_SAMPLE);
        let ended = loop {
            if let Some(ended) = launcher.run_for(interval)? {
                break ended;
            }
            let processes = launcher.processes();
            meter.sample(&processes);
            stopped = stopped.or_else(|| meter.usage.excess(budget));
            if stopped.is_some() {
                processes.iter().for_each(Process::kill);
            }
            interval = interval.mul_f32(1.4).min(LONGEST_INTERVAL);
        };
        reached.read_exact_at(&mut flags, 0)?;
        Ok(Run {
            ending: match stopped {
                // With status 0, it got to its end before the signal came.
                Some(why) if ended.code != 0 => Ending::Stopped(why),
                _ if (ended.code != 0) == test.should_fail => Ending::Passed,
                _ => Ending::Failed,
            },
            usage: Usage {
                cpu: ended.cpu,
                ..meter.usage
            },
            output: String::from_utf8_lossy(&ended.output).into_owned(),
            reached: (0..)
                .zip(flags)
                .filter_map(|(site, flag)| (flag != 0).then_some(site))
                .collect(),
        })
    }
}

impl Runner for Processes<'_> {
    fn run(
        &self,
        worker: usize,
        test: usize,
        orders: Orders,
        budget: &Budget,
    ) -> Result<Run, Error> {
        let test = &self.suite.tests[test];
        self.try_run(worker, test, orders, budget).map_err(|error| {
            Error::CannotRun(format!("cannot run the test {}: {error}", test.name))
        })
    }
}
