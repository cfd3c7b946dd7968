//! How a process ended, and what it left.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::watchdog::Usage;

/// How a process ended. It displays as words that follow "the process".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// It exited with this status, which is 101 after a panic.
    Code(i32),
    /// This signal ended it.
    Signal(i32),
    /// It went over its budget, and the watchdog killed it.
    Hung,
}

impl Exit {
    /// Decodes the status that `waitpid` gave.
    pub(super) fn from_wait_status(status: i32) -> Self {
        match libc::WIFSIGNALED(status) {
            true => Self::Signal(libc::WTERMSIG(status)),
            false => Self::Code(libc::WEXITSTATUS(status)),
        }
    }

    pub fn success(self) -> bool {
        self == Self::Code(0)
    }

    pub fn code(self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(code),
            Self::Signal(_) | Self::Hung => None,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match *self {
            Self::Code(code) => return write!(f, "exited with status {code}"),
            Self::Hung => return write!(f, "hung, and was killed"),
            Self::Signal(libc::SIGABRT) => "SIGABRT",
            Self::Signal(libc::SIGBUS) => "SIGBUS",
            Self::Signal(libc::SIGFPE) => "SIGFPE",
            Self::Signal(libc::SIGILL) => "SIGILL",
            Self::Signal(libc::SIGKILL) => "SIGKILL",
            Self::Signal(libc::SIGPIPE) => "SIGPIPE",
            Self::Signal(libc::SIGSEGV) => "SIGSEGV",
            Self::Signal(signal) => &format!("signal {signal}"),
        };
        write!(f, "crashed with {name}")
    }
}

/// What a program left. All that it started is gone.
#[derive(Clone, Debug)]
pub struct Output {
    pub status: Exit,
    /// Its standard output, or the tail of that.
    pub stdout: Vec<u8>,
    /// Its standard error, or the tail of that.
    pub stderr: Vec<u8>,
    /// What it used, with all its children.
    pub usage: Usage,
}

impl Output {
    /// Its standard output and then its standard error, as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&[&*self.stdout, &*self.stderr].concat()).into_owned()
    }
}
