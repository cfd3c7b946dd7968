//! A proof that a program can't end counts as a kill, so it must never be given for one that can.

// Only on x86-64 can a loop be proved.
#![cfg(target_arch = "x86_64")]

use std::ffi::OsStr;
use std::process::Command;
use std::time::Duration;

use ginproof_harness::process::{Budget, Exit, ForkServer, Program};
use rstest::rstest;

const HORIZON: Duration = Duration::from_secs(1000);

fn is_proved(name: &str) -> bool {
    proofs(name, 3) > 0
}

/// How many of these `probes` find a proof for the program of this name in `endless.c`.
fn proofs(name: &str, probes: usize) -> usize {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("endless");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/endless.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-pthread", source, "-o"]).arg(&path);
    assert!(compiler.status().unwrap().success());

    let program = Program {
        dir: folder.path().as_os_str(),
        arguments: vec![path.as_os_str(), OsStr::new(name)],
        variables: Vec::new(),
        locks: 0,
    };
    let soon = Duration::from_millis(30);
    let budget = Budget {
        cpu: soon,
        cpu_of_threads: soon,
        asleep: soon,
        ..Budget::UNLIMITED
    };
    let mut server = ForkServer::start(0).unwrap();
    let probe = |_: &usize| {
        let (output, is_endless) = server.probe(&program, &budget, HORIZON).unwrap();
        assert_eq!(output.status, Exit::Hung);
        is_endless
    };
    (0..probes).filter(probe).count()
}

#[test]
fn a_proof_does_not_depend_on_the_cores_that_the_loop_is_given() {
    assert_eq!(proofs("long loop", 20), 20);
}

#[rstest]
fn a_closed_loop_or_a_deadlock_is_proved(
    #[values(
        "loop",
        "deadlock",
        "waits for a loop",
        "far deadline",
        "usual handler"
    )]
    name: &str,
) {
    assert!(is_proved(name));
}

#[rstest]
fn a_loop_that_may_end_is_not(
    #[values(
        "counts in a register",
        "counts on the stack",
        "counts in memory",
        "counts in a vector",
        "reads the clock",
        "makes system calls",
        "two loops"
    )]
    name: &str,
) {
    assert!(!is_proved(name));
}

#[rstest]
fn a_wait_that_may_end_is_not(
    #[values(
        "sleeps",
        "polls",
        "timeout",
        "near deadline",
        "deadline by the wall",
        "handler",
        "shared memory",
        "child"
    )]
    name: &str,
) {
    assert!(!is_proved(name));
}
