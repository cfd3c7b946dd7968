//! Enforces our limits on the tests and compilers that nextest and rustdoc start.

use std::collections::{HashMap, HashSet};
use std::process::Command;

use crate::Error;
use crate::engine::limits::Budgets;
use crate::process::{self, Meter, Output, Process, Usage};

pub(super) struct Watched {
    pub output: Output,
    /// The first limit for which a test or a compiler was killed.
    pub stopped: Option<String>,
    pub most_expensive_test: Usage,
}

/// Runs `command`, which is nextest or `cargo test --doc`.
pub(super) fn watch(command: &mut Command, budgets: &Budgets) -> Result<Watched, Error> {
    let (mut stopped, mut most_expensive_test) = (None, Usage::default());
    let mut test_groups = HashSet::new();
    let mut meters = HashMap::<_, Meter>::new();
    let output = process::run_sampled(command, |processes, now| {
        // What an ended test left in its group would otherwise run on until the last mutant.
        let ended = |group| !processes.iter().any(|process| process.pid == group);
        let mut to_kill = processes.to_vec();
        to_kill.retain(|process| test_groups.contains(&process.group) && ended(process.group));
        test_groups.retain(|&group| !ended(group));
        meters.retain(|pid, _| processes.iter().any(|process| process.pid == *pid));
        for leader in processes {
            let is_test = is_test(leader, processes);
            let is_compiler = leader.name == "rustc" || leader.name.starts_with("build-script");
            let budget = match &budgets.compiler {
                _ if is_test => &budgets.test,
                Some(budget) if is_compiler => budget,
                _ => continue,
            };
            let tree = tree(leader, processes);
            let meter = meters.entry(leader.pid).or_default();
            meter.add(Usage::of(&tree), now);
            if is_test {
                test_groups.insert(leader.pid);
                most_expensive_test = most_expensive_test.max(meter.usage);
            }
            if let Some(why) = meter.usage.excess(budget) {
                stopped.get_or_insert(why);
                to_kill.extend(tree);
            }
        }

        to_kill.iter().for_each(Process::kill);
    });
    Ok(Watched {
        output: output.map_err(|error| Error::CannotRun(format!("cannot run cargo: {error}")))?,
        stopped,
        most_expensive_test,
    })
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
fn tree(leader: &Process, all: &[Process]) -> Vec<Process> {
    let mut tree: Vec<Process> = Vec::new();
    for process in all {
        if process.pid == leader.pid
            || process.group == leader.pid
            || tree.iter().any(|member| member.pid == process.parent)
        {
            tree.push(process.clone());
        }
    }
    tree
}
