//! Teams of worker processes, local and launched.
//!
//! Tests that fork are serial, since a child would inherit the locks of another test's thread.

mod fuzz;
mod launched;
mod local;

use std::time::Duration;

use ginproof_harness::process::{Child, Port};

/// For jobs that are not meant to hang.
const LONG: Duration = Duration::from_secs(60);

fn fork(body: impl FnOnce(&mut Port)) -> Child {
    Child::fork("a test", body).unwrap()
}

fn block() -> ! {
    loop {
        std::thread::park();
    }
}

/// Whether `pid` runs. An orphan stays a zombie until some other process reaps it.
fn is_running(pid: u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}
