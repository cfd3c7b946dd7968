//! What `/proc` says about the processes below a supervisor.

use std::path::Path;
use std::time::Duration;

use libc::pid_t;
use procfs::FromRead;
use procfs::process::{Stat, Task};

/// One process at one moment.
#[derive(Clone, Debug)]
pub struct Process {
    pub pid: pid_t,
    pub parent: pid_t,
    pub group: pid_t,
    /// The first 15 bytes of its program's name.
    pub name: String,
    /// User and system time, with that of the children that it has reaped.
    pub cpu: Duration,
    /// Resident bytes.
    pub memory: u64,
}

/// The descendants of `root` right now, parents before their children.
pub(super) fn below(root: pid_t) -> Vec<Process> {
    // Not every kernel is built to list children.
    if Path::new("/proc/thread-self/children").exists() {
        return descendants(root, listed_children);
    }
    descendants(root, children_by_search())
}

/// Whether a signal or a debugger has stopped the process.
pub(super) fn is_stopped(pid: pid_t) -> bool {
    stat(pid).is_some_and(|stat| matches!(stat.state, 'T' | 't'))
}

fn descendants(root: pid_t, children: impl Fn(pid_t) -> Vec<Process>) -> Vec<Process> {
    let mut found = children(root);
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children(parent.pid));
        next += 1;
    }
    found
}

fn listed_children(parent: pid_t) -> Vec<Process> {
    let pids = threads(parent).flat_map(|thread| thread.children().unwrap_or_default());
    pids.flat_map(|pid| Process::of(pid.cast_signed()))
        .collect()
}

fn children_by_search() -> impl Fn(pid_t) -> Vec<Process> {
    let all = procfs::process::all_processes().into_iter().flatten();
    let all: Vec<_> = all.flat_map(|it| Process::of(it.ok()?.pid)).collect();
    move |parent| {
        let children = all.iter().filter(|process| process.parent == parent);
        children.cloned().collect()
    }
}

impl Process {
    fn of(pid: pid_t) -> Option<Self> {
        let stat = stat(pid)?;
        let ticks = stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs();
        Some(Self {
            pid,
            parent: stat.ppid,
            group: stat.pgrp,
            name: stat.comm,
            cpu: Duration::from_millis(ticks * 1000 / procfs::ticks_per_second()),
            memory: stat.rss * procfs::page_size(),
        })
    }

    /// The threads that run, or wait for a core or the disk rather than for an event.
    pub(super) fn busy_threads(&self) -> usize {
        let stats = threads(self.pid).flat_map(|thread| thread.stat());
        stats.filter(|stat| matches!(stat.state, 'R' | 'D')).count()
    }

    /// Kills it, and its group if it leads one.
    pub fn kill(&self) {
        let target = if self.group == self.pid {
            -self.pid
        } else {
            self.pid
        };
        // SAFETY: sending a signal touches no memory.
        unsafe { libc::kill(target, libc::SIGKILL) };
    }
}

fn stat(pid: pid_t) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

fn threads(pid: pid_t) -> impl Iterator<Item = Task> {
    let threads = procfs::process::Process::new(pid).and_then(|process| process.tasks());
    threads.into_iter().flatten().flatten()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::process::run_sampled;

    #[test]
    fn searching_finds_the_family_that_the_kernel_lists() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "sh -c 'sleep 600 & wait' & wait"]);
        let pids = |family: &[Process]| Vec::from_iter(family.iter().map(|it| it.pid));
        let compare = |listed: &[Process], _| {
            if let [shell, _, sleep] = listed {
                let searched = descendants(shell.parent, children_by_search());
                assert_eq!(pids(&searched), pids(listed));
                sleep.kill();
            }
        };
        run_sampled(&mut shell, compare).unwrap();
    }
}
