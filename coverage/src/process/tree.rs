//! What `/proc` says about the processes below a supervisor.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::time::Duration;

use libc::pid_t;

/// The descendants of one process.
pub(crate) struct Tree {
    root: pid_t,
    /// Processes known to be outside it, which need not be read again.
    foreign: HashSet<pid_t>,
}

/// One process at one moment.
#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub pid: pid_t,
    pub parent: pid_t,
    pub group: pid_t,
    /// The first 15 bytes of its program's name.
    pub name: String,
    /// User and system time, with that of the children that it has reaped.
    pub cpu: Duration,
    /// Resident bytes.
    pub memory: u64,
    pub threads: u64,
    state: char,
}

impl Tree {
    pub(super) fn below(root: pid_t) -> Self {
        Self {
            root,
            foreign: HashSet::new(),
        }
    }

    /// The descendants right now, parents before their children.
    pub fn processes(&mut self) -> Vec<Process> {
        let present: HashSet<pid_t> = numbered_entries("/proc").collect();
        self.foreign.retain(|pid| present.contains(pid));
        let mut children = HashMap::<pid_t, Vec<Process>>::new();
        for pid in present.difference(&self.foreign) {
            if let Some(process) = Process::read(&format!("/proc/{pid}/stat")) {
                children.entry(process.parent).or_default().push(process);
            }
        }
        let mut found = children.remove(&self.root).unwrap_or_default();
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            found.extend(children.remove(&parent.pid).unwrap_or_default());
            next += 1;
        }
        // A process whose parent died during the scan may still be ours, so only a known
        // outsider's children are outsiders.
        let mut outsiders: Vec<pid_t> = self.foreign.iter().copied().chain([0]).collect();
        while let Some(pid) = outsiders.pop() {
            for child in children.remove(&pid).unwrap_or_default() {
                self.foreign.insert(child.pid);
                outsiders.push(child.pid);
            }
        }
        found
    }
}

impl Process {
    /// Whether a thread runs, or waits for a core or the disk rather than for an event.
    pub fn is_busy(&self) -> bool {
        let busy = |process: &Self| matches!(process.state, 'R' | 'D');
        let tasks = format!("/proc/{}/task", self.pid);
        busy(self)
            || self.threads > 1
                && numbered_entries(&tasks)
                    .filter_map(|task| Self::read(&format!("{tasks}/{task}/stat")))
                    .any(|thread| busy(&thread))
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
            threads: field(20)?,
            state: tail.chars().next()?,
        })
    }
}

fn numbered_entries(dir: &str) -> impl Iterator<Item = pid_t> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}
