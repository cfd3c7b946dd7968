//! What `/proc` says about the processes below a supervisor.

use std::fs;
use std::path::Path;
use std::time::Duration;

use libc::pid_t;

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
    state: char,
}

/// The descendants of `root` right now, parents before their children.
pub(super) fn below(root: pid_t) -> Vec<Process> {
    // Not every kernel is built to list children.
    if Path::new("/proc/thread-self/children").exists() {
        return descendants(root, listed_children);
    }
    descendants(root, children_by_search())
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
    let tasks = format!("/proc/{parent}/task");
    let lists: String = numbered_entries(&tasks)
        .flat_map(|task| fs::read_to_string(format!("{tasks}/{task}/children")))
        .collect();
    let pids = lists.split_whitespace().flat_map(str::parse);
    pids.filter_map(Process::of).collect()
}

fn children_by_search() -> impl Fn(pid_t) -> Vec<Process> {
    let all: Vec<_> = numbered_entries("/proc").filter_map(Process::of).collect();
    move |parent| {
        let children = all.iter().filter(|process| process.parent == parent);
        children.cloned().collect()
    }
}

impl Process {
    fn of(pid: pid_t) -> Option<Self> {
        Self::read(&format!("/proc/{pid}/stat"))
    }

    /// The threads that run, or wait for a core or the disk rather than for an event.
    pub fn busy_threads(&self) -> usize {
        let tasks = format!("/proc/{}/task", self.pid);
        numbered_entries(&tasks)
            .filter_map(|task| Self::read(&format!("{tasks}/{task}/stat")))
            .filter(|thread| matches!(thread.state, 'R' | 'D'))
            .count()
    }

    /// Kills it, and its group if it is_coordinator one.
    pub fn kill(&self) {
        let target = if self.group == self.pid {
            -self.pid
        } else {
            self.pid
        };
        // SAFETY: sending a signal touches no memory.
        unsafe { libc::kill(target, libc::SIGKILL) };
    }

    /// The fields are numbered as in proc_pid_stat(5).
    fn read(path: &str) -> Option<Self> {
        let stat = fs::read(path).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (head, tail) = stat.rsplit_once(") ")?;
        let (pid, name) = head.split_once(" (")?;
        let fields: Vec<&str> = tail.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        // SAFETY: `sysconf` only reads constants.
        let [ticks, page] = [libc::_SC_CLK_TCK, libc::_SC_PAGESIZE]
            .map(|name| unsafe { libc::sysconf(name) }.unsigned_abs());
        Some(Self {
            pid: pid.parse().ok()?,
            parent: field(4)?.try_into().ok()?,
            group: field(5)?.try_into().ok()?,
            name: name.into(),
            cpu: Duration::from_millis((14..=17).map(field).sum::<Option<u64>>()? * 1000 / ticks),
            memory: field(24)? * page,
            state: tail.chars().next()?,
        })
    }
}

fn numbered_entries(dir: &str) -> impl Iterator<Item = pid_t> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::process::Supervised;

    #[test]
    fn searching_finds_the_family_that_the_kernel_lists() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "sh -c 'sleep 600 & wait' & wait"]);
        let mut child = Supervised::spawn(&mut shell, 0).unwrap();
        while child.processes().len() < 3 {
            assert!(!child.run_for(Duration::from_millis(5)).unwrap());
        }
        let pids = |family: Vec<Process>| Vec::from_iter(family.iter().map(|it| it.pid));
        let listed = child.processes();
        let searched = descendants(listed[0].parent, children_by_search());
        assert_eq!(pids(searched), pids(listed));
    }
}
