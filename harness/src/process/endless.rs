//! Proves that a process can't end within a time, so that nobody has to wait for it.
//!
//! Every thread but at most one must wait on a futex that only the process itself can wake, and the
//! remaining one must be in a [closed loop](super::closed_loop). Whatever is in doubt is no proof.
//! Looking may disturb the process, so the caller has to kill it afterwards.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use libc::pid_t;
use procfs::process::{MMPermissions, Process};

use super::closed_loop;

/// Rust's runtime catches the first two to report a stack overflow, and the C library keeps the
/// others for itself. No timer sends them.
const USUAL_SIGNALS: [i32; 4] = [libc::SIGSEGV, libc::SIGBUS, 32, 33];

/// Whether the process `pid`, which has no children, is sure to run for `horizon` more.
pub(super) fn is_endless(pid: pid_t, horizon: Duration) -> bool {
    prove(pid, horizon).is_some()
}

fn prove(pid: pid_t, horizon: Duration) -> Option<()> {
    let process = Process::new(pid).ok()?;
    let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
    let threads = || -> Option<(Vec<Sleeper>, Vec<pid_t>)> {
        let (mut asleep, mut others) = (Vec::new(), Vec::new());
        for thread in process.tasks().ok()? {
            let id = thread.ok()?.tid;
            match sleeper(pid, id, &memory, horizon) {
                Some(sleeper) => asleep.push(sleeper),
                None => others.push(id),
            }
        }
        Some((asleep, others))
    };
    let before = threads()?;
    let _stopped = match before.1[..] {
        [] => None,
        [thread] => Some(closed_loop::find(&process, thread, &memory)?),
        _ => return None,
    };
    // No thread has made a system call since `before`, so the rest can't change any more.
    (threads()?.0 == before.0 && process.tasks().ok()?.count() == before.0.len() + before.1.len())
        .then_some(())?;
    let usual = USUAL_SIGNALS.iter().fold(0, |set, it| set | 1 << (it - 1));
    let catches_signals = process.status().ok()?.sigcgt & !usual != 0;
    let mut maps = process.maps().ok()?.into_iter();
    let shares_memory = maps.any(|it| it.perms.contains(MMPermissions::SHARED));
    (!catches_signals && !shares_memory).then_some(())
}

#[derive(PartialEq)]
struct Sleeper {
    id: pid_t,
    /// Its counts of context switches, which grow whenever it wakes.
    switches: (u64, u64),
}

/// `None` unless the thread waits on a futex, and for longer than `horizon`.
fn sleeper(pid: pid_t, id: pid_t, memory: &File, horizon: Duration) -> Option<Sleeper> {
    let status = Process::new(pid)
        .ok()?
        .task_from_tid(id)
        .ok()?
        .status()
        .ok()?;
    // "NUMBER ADDRESS OPERATION VALUE TIMEOUT ...", or "running".
    let call = fs::read_to_string(format!("/proc/{pid}/task/{id}/syscall")).ok()?;
    let call = Vec::from_iter(call.split(' '));
    let argument =
        |index: usize| u64::from_str_radix(call.get(index)?.strip_prefix("0x")?, 16).ok();
    (status.state.starts_with('S') && call[0].parse() == Ok(libc::SYS_futex)).then_some(())?;
    let operation = argument(2)? as i32 & !libc::FUTEX_PRIVATE_FLAG;
    let waits = match argument(4)? {
        0 => [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET]
            .contains(&(operation & !libc::FUTEX_CLOCK_REALTIME)),
        // libtest's main thread waits like this, to warn of a slow test after a minute.
        deadline if operation == libc::FUTEX_WAIT_BITSET => {
            let mut seconds = [0; 8];
            memory.read_exact_at(&mut seconds, deadline).ok()?;
            let left = i64::from_ne_bytes(seconds) - 1 - monotonic_seconds();
            Duration::from_secs(left.try_into().ok()?) > horizon
        }
        _ => false,
    };
    let switches = (
        status.voluntary_ctxt_switches?,
        status.nonvoluntary_ctxt_switches?,
    );
    waits.then_some(Sleeper { id, switches })
}

fn monotonic_seconds() -> i64 {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).tv_sec
}
