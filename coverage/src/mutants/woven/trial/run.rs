//! Runs one woven test in a process of its own, and many things at once.

use std::io;
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::Error;
use crate::mutants::limits::{Meter, Usage};
use crate::mutants::woven::suite::Test;
use crate::process::Supervised;

/// See `RECORD` in `switch.rs`.
const RECORD: u32 = 1 << 30;
/// Woven functions have larger frames, which must not overflow a stack that was large enough.
const STACK_FACTOR: u64 = 4;
const DEFAULT_STACK: u64 = 2 << 20;
const KEPT_OUTPUT: usize = 4096;

/// What the woven code is told to do.
#[derive(Clone, Copy)]
pub(super) enum Orders {
    Original,
    /// Run the original, and note its sites in the worker's file.
    Record,
    Mutate {
        site: u32,
        arm: u32,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Ending {
    Passed,
    Failed,
    /// With the limit that it passed.
    Stopped(String),
}

pub(super) struct Run {
    pub ending: Ending,
    pub usage: Usage,
    pub output: String,
}

pub(super) fn run(
    test: &Test,
    worker: usize,
    orders: Orders,
    budget: &Usage,
) -> Result<Run, Error> {
    let cannot_run =
        |error| Error::CannotRun(format!("cannot run the test {}: {error}", test.name));
    let (site, arm) = match orders {
        Orders::Original => (RECORD + 1, 0),
        Orders::Record => (RECORD, worker as u32),
        Orders::Mutate { site, arm } => (site, arm),
    };
    let stack = test
        .variable("RUST_MIN_STACK")
        .and_then(|size| size.parse().ok())
        .unwrap_or(DEFAULT_STACK);
    let mut command = test.command();
    command.env(
        "RUST_MIN_STACK",
        stack.saturating_mul(STACK_FACTOR).to_string(),
    );
    command.env("NEXTEST_TEST_GLOBAL_SLOT", worker.to_string());
    // SAFETY: the closure makes only system calls.
    unsafe {
        command.pre_exec(move || {
            set_soft_limit(libc::RLIMIT_CORE as _, 0)?;
            set_soft_limit(
                libc::RLIMIT_LOCKS as _,
                u64::from(site) << 32 | u64::from(arm),
            )
        })
    };
    let mut child = Supervised::spawn(&mut command, KEPT_OUTPUT).map_err(cannot_run)?;
    let (mut tree, mut meter, mut stopped) = (child.tree(), Meter::start(), None);
    let mut interval = Duration::from_millis(12);
    while stopped.is_none() && !child.run_for(interval).map_err(cannot_run)? {
        meter.sample(&tree.processes());
        stopped = meter.usage.excess(budget);
        interval = interval.mul_f32(1.2).min(Duration::from_millis(50));
    }
    let finished = child.finish().map_err(cannot_run)?;
    let output = finished.output;
    Ok(Run {
        ending: stopped.map_or(
            if output.status.success() {
                Ending::Passed
            } else {
                Ending::Failed
            },
            Ending::Stopped,
        ),
        usage: meter.usage.max(Usage {
            cpu: finished.cpu,
            ..Usage::default()
        }),
        output: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
    })
}

fn set_soft_limit(resource: u32, value: u64) -> io::Result<()> {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: both calls get a pointer to a live local.
    let failed = unsafe {
        libc::getrlimit64(resource as _, &raw mut limit) != 0 || {
            limit.rlim_cur = value;
            libc::setrlimit64(resource as _, &raw const limit) != 0
        }
    };
    if failed {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// Calls `work` with a worker's number and each of `items`, on `jobs` threads, and `done` with
/// each result on this one. Neighbours in `items` tend to run one after another.
pub(super) fn in_parallel<T: Send>(
    jobs: usize,
    items: &[usize],
    work: impl Fn(usize, usize) -> Result<T, Error> + Sync,
    mut done: impl FnMut(usize, T),
) -> Result<(), Error> {
    let jobs = jobs.clamp(1, items.len().max(1));
    let stride = items.len().div_ceil(jobs);
    let turn = AtomicUsize::new(0);
    let (sender, results) = mpsc::channel();
    thread::scope(|scope| {
        for worker in 0..jobs {
            let (sender, turn, work) = (sender.clone(), &turn, &work);
            scope.spawn(move || {
                let turns = std::iter::repeat_with(|| turn.fetch_add(1, Ordering::Relaxed))
                    .take_while(|&turn| turn < jobs * stride);
                for &item in turns.filter_map(|turn| items.get(turn % jobs * stride + turn / jobs))
                {
                    if sender.send((item, work(worker, item))).is_err() {
                        break;
                    }
                }
            });
        }
        drop(sender);
        results
            .into_iter()
            .try_for_each(|(item, result)| result.map(|value| done(item, value)))
    })
}
