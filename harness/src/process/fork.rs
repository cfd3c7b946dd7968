//! Foreign code in a process of its own, under a watchdog.
//!
//! A child is a fork with no `exec`: it starts with all that its parent had loaded, and
//! costs about a millisecond. So no other thread of the parent may hold a lock that the
//! child needs. When the child ends, is dropped, or loses the thread that forked it, its
//! supervisor kills all that it has started.
//!
//! ```
//! use ginproof_harness::process::{Exit, Timeouts, isolated};
//!
//! assert_eq!(isolated("a product", Timeouts::DEFAULT, || 6 * 7), Ok(42));
//! let crashed = isolated::<()>("a crash", Timeouts::DEFAULT, || std::process::abort());
//! assert_eq!(crashed, Err(Exit::Signal(libc::SIGABRT).into()));
//! ```

use std::fmt::Display;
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

use super::exit::Exit;
use super::log::LogEntry;
use super::port::Port;
use super::supervised::Supervised;
use super::watchdog::{Budget, Timeouts, Usage, watch};
use super::{supervisor, tree};

/// How much of the end of a child's output is kept.
const OUTPUT_BYTES: u64 = 1 << 20;

/// The status of a child whose body panicked, as for any Rust program.
const PANICKED: i32 = 101;

/// Why no message came. It displays as words that follow "the process".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ChildFailure {
    /// It exited, crashed or hung.
    #[error("{0}")]
    Ended(Exit),
    /// What it sent is not the message that was due.
    #[error("sent a message that can't be read: {0}")]
    ProtocolError(String),
    /// The machine would not start it, which says nothing of the code under test.
    #[error("could not be started: {0}")]
    NotStarted(String),
}

impl From<Exit> for ChildFailure {
    fn from(exit: Exit) -> Self {
        Self::Ended(exit)
    }
}

impl From<io::Error> for ChildFailure {
    fn from(error: io::Error) -> Self {
        Self::NotStarted(error.to_string())
    }
}

/// Runs `work` in a child, and returns what it returned. `purpose` is for the debug log.
pub fn isolated<T: Serialize + DeserializeOwned>(
    purpose: impl Display,
    timeouts: Timeouts,
    work: impl FnOnce() -> T,
) -> Result<T, ChildFailure> {
    Child::fork(purpose, |parent| parent.send(&work()))?.receive(timeouts)
}

/// A forked process. Dropping it kills it, with all that it has started.
pub struct Child {
    supervised: Supervised,
    /// Only the supervisor's, until the child has sent its own.
    pid: libc::pid_t,
    port: Port,
    output: File,
    entry: LogEntry,
    /// Set once it is gone.
    failure: Option<ChildFailure>,
}

impl Child {
    /// Runs `body` in a new process, which then exits and drops nothing of its parent's.
    /// `purpose` is for the debug log.
    pub fn fork(purpose: impl Display, body: impl FnOnce(&mut Port)) -> Result<Self, ChildFailure> {
        let entry = LogEntry::start(|| format!("fork: {purpose}"));
        let (ours, theirs) = UnixStream::pair()?;
        let output = memfd_create("output", MemfdFlags::CLOEXEC).map_err(io::Error::from)?;
        let (output, parent) = (File::from(output), std::process::id().cast_signed());
        // SAFETY: see the module's comment. The child never returns from here.
        let pid = match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error().into()),
            0 => {
                drop(ours);
                let run = AssertUnwindSafe(|| run_child(parent, Port::over(theirs), &output, body));
                let status = panic::catch_unwind(run).map_or(PANICKED, |()| 0);
                // SAFETY: it only ends this process. Exit handlers are the parent's to run.
                unsafe { libc::_exit(status) }
            }
            pid => pid,
        };
        drop(theirs);
        let mut child = Self {
            supervised: Supervised::new(pid),
            pid,
            port: Port::over(ours),
            output,
            entry,
            failure: None,
        };
        child.pid = child.receive::<Started>(Timeouts::DEFAULT)??;
        Ok(child)
    }

    /// Sends a message. If the child has gone, the next [`Child::receive`] says how.
    pub fn send(&mut self, message: &impl Serialize) {
        self.port.send(message);
    }

    /// The next message. After an error the child is gone, and the error stays the same.
    pub fn receive<T: DeserializeOwned>(&mut self, timeouts: Timeouts) -> Result<T, ChildFailure> {
        let budget = Budget {
            cpu: timeouts.cpu,
            ..Budget::of_wall_time(timeouts.wall)
        };
        let (pid, before) = (self.pid, cpu_time(self.pid));
        let sample = |_| Usage {
            cpu: cpu_time(pid).saturating_sub(before),
            ..Usage::default()
        };
        let (message, _) = watch(&budget, |time| self.poll(time), sample)?;
        message.ok_or_else(|| self.kill(Exit::Hung.into()))
    }

    /// The next message if it comes within about `time`, for a caller with several children.
    pub(crate) fn poll<T: DeserializeOwned>(
        &mut self,
        time: Duration,
    ) -> Result<Option<T>, ChildFailure> {
        let mut message = self.port.poll(time);
        self.drop_old_output();
        // Another process may hold its end of the port, so silence doesn't mean that it lives.
        if matches!(message, Ok(None)) && self.has_ended() {
            // It may have sent a last message since.
            while matches!(message, Ok(None)) && self.port.has_more() {
                message = self.port.poll(Duration::ZERO);
            }
        }
        match (message, &self.failure) {
            (Err(problem), _) => Err(self.kill(ChildFailure::ProtocolError(problem))),
            (Ok(None), Some(failure)) => Err(failure.clone()),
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

    /// Frees the memory of old output. A limit on the file's size would make writes fail, so
    /// `eprintln!` would panic, and code that only logs a lot would be reported as a crash.
    fn drop_old_output(&self) {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if let old @ 1.. = self.old_output() {
            // A failure only costs memory, until the child is dropped.
            let _ = fallocate(&self.output, hole, 0, old);
        }
    }

    /// Stops it for good, and says how it ended if it had, or was about to.
    pub(crate) fn freeze(&mut self) -> Option<ChildFailure> {
        // A thread that is deep in a driver may never stop.
        for _ in 0..5000 {
            if self.has_ended() {
                break;
            }
            // SAFETY: sending a signal touches no memory.
            if unsafe { libc::kill(self.pid, libc::SIGSTOP) } != 0 {
                // It is gone, and its supervisor is about to say how.
                let _ = self.supervised.wait();
            } else if tree::is_stopped(self.pid) {
                break;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        self.failure.clone()
    }

    fn has_ended(&mut self) -> bool {
        if self.failure.is_none() {
            let exit = self.supervised.try_wait().transpose();
            self.failure = exit.map(|exit| exit.map_or_else(Into::into, Into::into));
            self.failure.iter().for_each(|it| self.entry.end(it));
        }
        self.failure.is_some()
    }

    fn kill(&mut self, why: ChildFailure) -> ChildFailure {
        // If it fails, there is no child left to kill.
        let _ = self.supervised.kill();
        self.port.close();
        self.entry.end(&why);
        self.failure.insert(why).clone()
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
        if !self.has_ended() {
            self.entry.end("no longer needed, and was killed");
        }
    }
}

/// A child's first message, with its process id.
type Started = Result<libc::pid_t, ChildFailure>;

/// Runs in the first fork, which becomes the supervisor of the child itself.
///
/// The child stays in our process group, so that Ctrl-Z stops it with us. Otherwise it would run
/// into its own deadlines while it waits for our answer.
fn run_child(parent: libc::pid_t, mut port: Port, output: &File, body: impl FnOnce(&mut Port)) {
    let mask = match supervisor::split(parent) {
        Ok(mask) => mask,
        Err(error) => return port.send(&Started::Err(error.into())),
    };
    // SAFETY: plain system calls, on this process alone.
    unsafe {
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
    supervisor::become_program(&mask);
    port.send(&Started::Ok(std::process::id().cast_signed()));
    body(&mut port);
}

/// The CPU time that a process has used itself, or 0 once it has gone.
fn cpu_time(pid: libc::pid_t) -> Duration {
    // SAFETY: zeroes are a valid `timespec`, and both pointers are to locals.
    unsafe {
        let (mut clock, mut time) = (0, std::mem::zeroed::<libc::timespec>());
        if libc::clock_getcpuclockid(pid, &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}
