//! Holds the tests and compilers that nextest and rustdoc start to our limits, from outside.

use std::collections::{HashMap, HashSet};
use std::process::Command;
use std::time::Duration;

use crate::Error;
use crate::engine::limits::{Budgets, Meter, Usage};
use crate::process::{Finished, Process, Supervised};

const INTERVAL: Duration = Duration::from_millis(100);

/// What one look at the processes found.
#[derive(Default)]
pub(crate) struct Seen {
    pub most_expensive_test: Usage,
    /// Why something is about to be killed.
    pub stopped: Option<String>,
}

/// Runs `command`, which is nextest or `cargo test --doc`, and calls `report` after each look.
pub(crate) fn watch(
    command: &mut Command,
    budgets: &Budgets,
    report: &mut dyn FnMut(&Seen),
) -> Result<Finished, Error> {
    let cannot_run = |error| Error::CannotRun(format!("cannot run cargo: {error}"));
    let mut child = Supervised::spawn(command, 16 << 20).map_err(cannot_run)?;
    let mut test_groups = HashSet::new();
    let mut meters = HashMap::new();
    while !child.run_for(INTERVAL).map_err(cannot_run)? {
        let processes = child.processes();
        let mut seen = Seen::default();
        // What an ended test left in its group would otherwise run on until the last mutant.
        let ended = |group| !processes.iter().any(|process| process.pid == group);
        let mut doomed: Vec<_> = processes
            .iter()
            .filter(|process| test_groups.contains(&process.group) && ended(process.group))
            .cloned()
            .collect();
        test_groups.retain(|&group| !ended(group));
        meters.retain(|pid, _| processes.iter().any(|process| process.pid == *pid));
        for leader in &processes {
            let is_test = is_test(leader, &processes);
            let is_compiler = leader.name == "rustc" || leader.name.starts_with("build-script");
            let budget = if is_test {
                Some(&budgets.test)
            } else {
                budgets.compiler.as_ref().filter(|_| is_compiler)
            };
            let Some(budget) = budget else { continue };
            let family = family(leader, &processes);
            let meter = meters.entry(leader.pid).or_insert_with(Meter::start);
            meter.sample(&family);
            if is_test {
                test_groups.insert(leader.pid);
                seen.most_expensive_test = seen.most_expensive_test.max(meter.usage);
            }
            if let Some(why) = meter.usage.excess(budget) {
                seen.stopped = Some(why);
                doomed.extend(family);
            }
        }
        report(&seen);
        doomed.iter().for_each(Process::kill);
    }
    child.finish().map_err(cannot_run)
}

/// nextest gives each test a process group, and leaves Cargo in its own. rustdoc starts only
/// compilers and doctests.
fn is_test(process: &Process, all: &[Process]) -> bool {
    let mut parents = all.iter().filter(|parent| parent.pid == process.parent);
    parents.any(|parent| match &*parent.name {
        "cargo-nextest" => process.group == process.pid,
        "rustdoc" => !["rustc", "rustdoc"].contains(&&*process.name),
        _ => false,
    })
}

/// `leader`, its descendants, and the orphans in its group. `all` has parents first.
fn family(leader: &Process, all: &[Process]) -> Vec<Process> {
    let mut family: Vec<Process> = Vec::new();
    for process in all {
        if process.pid == leader.pid
            || process.group == leader.pid
            || family.iter().any(|member| member.pid == process.parent)
        {
            family.push(process.clone());
        }
    }
    family
}
