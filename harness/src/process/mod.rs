//! Runs processes so that nothing that they start outlives them, or us.
//!
//! There are three ways to start one: [`run`] for a `Command`, a [`ForkServer`] for many short
//! programs, and [`Child::fork`] for a closure. Each puts a supervisor process in between, which
//! kills the whole tree at the end. Each holds the process to a [`Budget`] under the same
//! watchdog, gives its [`Exit`], and shows in the debug log.

mod closed_loop;
mod command;
mod endless;
mod exit;
mod fork;
mod fork_server;
mod log;
mod pipe;
mod port;
mod supervised;
mod supervisor;
mod tree;
mod watchdog;

pub use command::{run, run_at_most, run_sampled};
pub use exit::{Exit, Output};
pub use fork::{Child, ChildFailure, isolated};
pub use fork_server::{ForkServer, Program};
pub use log::start_debug_log;
pub(crate) use pipe::wait_readable;
pub use port::Port;
pub use tree::Process;
pub(crate) use watchdog::wait_at_most;
pub use watchdog::{Budget, Meter, Timeouts, Usage};
