//! Foreign code in a process of its own, under a watchdog.
//!
//! A child is a fork with no `exec`: it starts with all that its parent had loaded, and
//! costs about a millisecond. So no other thread of the parent may hold a lock that the
//! child needs. A child ends when it is dropped, and when the thread that forked it does.
//!
//! ```
//! use ginproof_harness::process::{ChildFailure, Timeouts, isolated};
//!
//! assert_eq!(isolated(Timeouts::DEFAULT, || 6 * 7), Ok(42));
//! let crashed = isolated::<()>(Timeouts::DEFAULT, || std::process::abort());
//! assert_eq!(crashed, Err(ChildFailure::Crashed(libc::SIGABRT)));
//! ```

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::port::Port;
use crate::clock::Clock;

/// How often the watchdog looks at a silent child.
const WATCH_INTERVAL: Duration = Duration::from_millis(20);

/// How much of the end of a child's output is kept.
const OUTPUT_BYTES: u64 = 1 << 20;

/// The status of a child whose body panicked, as for any Rust program.
const PANICKED: i32 = 101;

/// How long to wait for one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// The child's own processor time, which ends a spin however busy the machine is.
    pub cpu: Duration,
    /// Time in which the parent was not stopped, which ends a child that is blocked.
    pub wall: Duration,
}

impl Timeouts {
    /// For work that takes milliseconds.
    pub const DEFAULT: Self = Self {
        cpu: Duration::from_secs(5),
        wall: Duration::from_secs(60),
    };
}

/// Why no message came. Each reads on from "the process".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum ChildFailure {
    /// This signal ended it.
    #[error("crashed with {}", signal_name(*.0))]
    Crashed(i32),
    /// It exited with this status.
    #[error("exited with status {0}")]
    Exited(i32),
    /// It ran out of [`Timeouts`], and was killed.
    #[error("hung, and was killed")]
    Hung,
    /// What it sent is not the message that was due.
    #[error("sent a message that can't be read: {0}")]
    ProtocolError(String),
    /// The machine would not start it, which says nothing of the code under test.
    #[error("could not be started: {0}")]
    NotStarted(String),
}

fn signal_name(signal: i32) -> String {
    let name = match signal {
        libc::SIGABRT => "SIGABRT",
        libc::SIGBUS => "SIGBUS",
        libc::SIGFPE => "SIGFPE",
        libc::SIGILL => "SIGILL",
        libc::SIGKILL => "SIGKILL",
        libc::SIGSEGV => "SIGSEGV",
        _ => return format!("signal {signal}"),
    };
    name.to_owned()
}

/// Runs `work` in a child, and returns what it returned.
pub fn isolated<T>(timeouts: Timeouts, work: impl FnOnce() -> T) -> Result<T, ChildFailure>
where
    T: Serialize + DeserializeOwned,
{
    Child::fork(|parent| parent.send(&work()))?.receive(timeouts)
}

/// A forked process. Dropping it kills it.
pub struct Child {
    pid: libc::pid_t,
    port: Port,
    output: File,
    /// Set once it is reaped, from when `pid` may be another's.
    end: Option<ChildFailure>,
}

impl Child {
    /// Runs `body` in a new process, which then exits and drops nothing of its parent's.
    pub fn fork(body: impl FnOnce(&mut Port)) -> Result<Self, ChildFailure> {
        let not_started = |error: io::Error| ChildFailure::NotStarted(error.to_string());
        let (ours, theirs) = UnixStream::pair().map_err(not_started)?;
        let output = memfd_create("output", MemfdFlags::CLOEXEC);
        let output = File::from(output.map_err(|errno| not_started(errno.into()))?);
        let parent = std::process::id();
        // SAFETY: see the module's comment. The child never returns from here.
        match unsafe { libc::fork() } {
            -1 => Err(not_started(io::Error::last_os_error())),
            0 => {
                drop(ours);
                let run = AssertUnwindSafe(|| {
                    settle_in(parent, &output);
                    body(&mut Port::over(theirs));
                });
                let status = panic::catch_unwind(run).map_or(PANICKED, |()| 0);
                // SAFETY: it only ends this process. Exit handlers are the parent's to run.
                unsafe { libc::_exit(status) }
            }
            pid => Ok(Self {
                pid,
                port: Port::over(ours),
                output,
                end: None,
            }),
        }
    }

    /// Sends a message. If the child has gone, the next [`Child::receive`] says how.
    pub fn send(&mut self, message: &impl Serialize) {
        self.port.send(message);
    }

    /// The next message. After an error the child is gone, and the error stays the same.
    pub fn receive<T: DeserializeOwned>(&mut self, timeouts: Timeouts) -> Result<T, ChildFailure> {
        let mut clock = Clock::start();
        let (started, used) = (clock.look(), self.cpu_time());
        loop {
            if let Some(message) = self.poll(WATCH_INTERVAL)? {
                return Ok(message);
            }
            if clock.since(started) > timeouts.wall
                || self.cpu_time().saturating_sub(used) > timeouts.cpu
            {
                return Err(self.kill(ChildFailure::Hung));
            }
        }
    }

    /// The next message if it comes within about `time`, for a caller with several children.
    pub fn poll<T: DeserializeOwned>(&mut self, time: Duration) -> Result<Option<T>, ChildFailure> {
        let mut message = self.port.poll(time);
        self.drop_old_output();
        // Another process may hold its end of the port, so silence doesn't mean that it lives.
        if matches!(message, Ok(None)) && self.has_ended() {
            // It may have sent its last words since.
            while matches!(message, Ok(None)) && self.port.has_more() {
                message = self.port.poll(Duration::ZERO);
            }
        }
        match (message, &self.end) {
            (Err(problem), _) => Err(self.kill(ChildFailure::ProtocolError(problem))),
            (Ok(None), Some(end)) => Err(end.clone()),
            (Ok(message), _) => Ok(message),
        }
    }

    /// The end of what it has written to its standard output and error so far.
    pub fn output(&self) -> String {
        let mut bytes = vec![0; OUTPUT_BYTES as usize];
        let read = self.output.read_at(&mut bytes, self.old_output());
        String::from_utf8_lossy(&bytes[..read.unwrap_or(0)]).into_owned()
    }

    /// How many bytes of its output come before those that are kept.
    fn old_output(&self) -> u64 {
        let written = self.output.metadata().map_or(0, |file| file.len());
        written.saturating_sub(OUTPUT_BYTES)
    }

    /// Its writes must not fail in place of this: `eprintln!` would panic over that, and
    /// code that only logs a lot would be reported as a crash.
    fn drop_old_output(&self) {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if let old @ 1.. = self.old_output() {
            // A failure only costs memory, until the child is dropped.
            let _ = fallocate(&self.output, hole, 0, old);
        }
    }

    /// The processor time that it has used, or 0 once it has gone.
    fn cpu_time(&self) -> Duration {
        // SAFETY: zeroes are a valid `timespec`, and both pointers are to locals.
        unsafe {
            let (mut clock, mut time) = (0, std::mem::zeroed::<libc::timespec>());
            if self.end.is_none() && libc::clock_getcpuclockid(self.pid, &mut clock) == 0 {
                libc::clock_gettime(clock, &mut time);
            }
            Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
        }
    }

    /// Stops it for good, and says how it ended if it had, or was about to.
    pub(crate) fn freeze(&mut self) -> Option<ChildFailure> {
        if self.end.is_none() {
            // SAFETY: it is our child and not yet reaped, so the id is still its own.
            unsafe { libc::kill(self.pid, libc::SIGSTOP) };
        }
        // A thread that is deep in a driver may never stop.
        for _ in 0..5000 {
            if self.has_ended() || self.is_stopped() {
                break;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        self.end.clone()
    }

    fn is_stopped(&self) -> bool {
        let options = libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: zeroes are a valid `siginfo_t`, and the pointer is to a local.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.pid.cast_unsigned(), &mut info, options);
            info.si_pid() != 0
        }
    }

    fn has_ended(&mut self) -> bool {
        self.end = self.end.take().or_else(|| self.reap(libc::WNOHANG));
        self.end.is_some()
    }

    fn kill(&mut self, why: ChildFailure) -> ChildFailure {
        if self.end.is_none() {
            // SAFETY: it is our child and not yet reaped, so the id is still its own.
            unsafe { libc::kill(self.pid, libc::SIGKILL) };
            self.reap(0);
        }
        self.port.close();
        self.end.insert(why).clone()
    }

    fn reap(&self, options: i32) -> Option<ChildFailure> {
        let mut status = 0;
        loop {
            // SAFETY: `status` is a local.
            return match unsafe { libc::waitpid(self.pid, &mut status, options) } {
                0 => None,
                -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => continue,
                _ if libc::WIFSIGNALED(status) => {
                    Some(ChildFailure::Crashed(libc::WTERMSIG(status)))
                }
                _ => Some(ChildFailure::Exited(libc::WEXITSTATUS(status))),
            };
        }
    }
}

/// Readable when a message is on its way, or the child has gone.
impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.port.as_fd()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill(ChildFailure::Hung);
    }
}

/// The first thing that a child does.
fn settle_in(parent: u32, output: &File) {
    // SAFETY: plain system calls, on this process alone.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        if libc::getppid() as u32 != parent {
            libc::_exit(1);
        }
        // A crash is an expected result, and the core of a large library takes seconds.
        libc::setrlimit(libc::RLIMIT_CORE, &std::mem::zeroed());
        // Only the first process answers Ctrl-C.
        libc::signal(libc::SIGINT, libc::SIG_IGN);
        // Rust's handler for stack overflows would swallow a fault that is raised or sent.
        for signal in [libc::SIGTERM, libc::SIGSEGV, libc::SIGBUS] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::dup2(output.as_raw_fd(), libc::STDOUT_FILENO);
        libc::dup2(output.as_raw_fd(), libc::STDERR_FILENO);
    }
}
