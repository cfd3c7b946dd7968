//! The child process and its watchdog.
//!
//! Tests that fork are serial, since a child would inherit the locks of another test's thread.

use std::process::Command;
use std::time::Duration;

use ginproof_harness::process::{Child, ChildFailure, Exit, Port, Timeouts, isolated};
use rstest::rstest;
use serial_test::serial;

const LONG: Timeouts = Timeouts::DEFAULT;
const SOON: Duration = Duration::from_millis(50);

fn fork(body: impl FnOnce(&mut Port)) -> Child {
    Child::fork("a test", body).unwrap()
}

fn exists(pid: u32) -> bool {
    std::path::Path::new(&format!("/proc/{pid}")).exists()
}

fn block() {
    loop {
        std::thread::park();
    }
}

#[test]
#[serial]
fn messages_go_both_ways_and_outlast_the_child() {
    let mut child = fork(|parent| {
        let size: usize = parent.receive().unwrap();
        parent.send(&"two\nlines".repeat(size));
        parent.send(&size);
    });
    child.send(&50_000);
    assert_eq!(child.receive(LONG), Ok("two\nlines".repeat(50_000)));
    assert_eq!(child.receive(LONG), Ok(50_000));
    assert_eq!(child.receive::<u32>(LONG), Err(Exit::Code(0).into()));
}

#[test]
#[serial]
fn a_crash_names_its_signal() {
    let failure = isolated::<()>("a test", LONG, || std::process::abort()).unwrap_err();
    assert_eq!(failure.to_string(), "crashed with SIGABRT");
}

#[test]
#[serial]
fn a_panic_does_not_unwind_into_the_parents_code() {
    let failure = isolated::<()>("a test", LONG, || std::panic::resume_unwind(Box::new(())));
    assert_eq!(failure, Err(Exit::Code(101).into()));
}

#[test]
#[serial]
fn a_spin_ends_by_processor_time_and_a_block_by_the_clock() {
    let (cpu, wall) = (Duration::MAX, Duration::MAX);
    let spin = || (0..u128::MAX).for_each(|turn| _ = std::hint::black_box(turn));
    let hung = Err(Exit::Hung.into());
    assert_eq!(isolated("spin", Timeouts { cpu: SOON, wall }, spin), hung);
    assert_eq!(isolated("wait", Timeouts { cpu, wall: SOON }, block), hung);
}

#[test]
#[serial]
fn a_message_of_another_type_ends_the_child() {
    let mut child = fork(|parent| {
        parent.send(&"seven");
        parent.send(&7);
        block();
    });
    let failure = child.receive::<u32>(LONG).unwrap_err();
    assert!(matches!(failure, ChildFailure::ProtocolError(_)));
    assert_eq!(child.receive::<u32>(LONG), Err(failure));
}

#[test]
#[serial]
fn no_write_fails_and_only_the_end_of_the_output_is_kept() {
    let mut child = fork(|parent| {
        let line = [b'x'; 4096];
        // SAFETY: the pointer and the count describe `bytes`.
        let write = |bytes: &[u8]| unsafe { libc::write(2, bytes.as_ptr().cast(), bytes.len()) };
        parent.send(&((0..1000).map(|_| write(&line)).sum::<isize>() + write(b"end")));
        parent.receive::<()>();
        parent.send(&(512 * rustix::fs::fstat(std::io::stderr()).unwrap().st_blocks));
    });
    assert_eq!(child.receive(LONG), Ok(1000 * 4096 + 3));
    assert!(child.output() == "x".repeat((1 << 20) - 3) + "end");
    child.send(&());
    let held: u64 = child.receive(LONG).unwrap();
    assert!(held <= 2 << 20, "it still takes {held} bytes");
}

#[test]
#[serial]
fn a_dropped_child_is_gone() {
    let mut child = fork(|parent| {
        parent.send(&std::process::id());
        block();
    });
    let pid: u32 = child.receive(LONG).unwrap();
    drop(child);
    assert!(!exists(pid));
}

/// Starts a process that leaves its session and loses its parent, and gives its id.
fn start_helper() -> u32 {
    let script = ["sh", "-c", "sleep 600 >&- 2>&- & echo $!"];
    let output = Command::new("setsid").args(script).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

/// A child with a helper, which calls `then` once it gets a message.
fn with_helper(then: fn()) -> (Child, u32) {
    let mut child = fork(|parent| {
        parent.send(&start_helper());
        parent.receive::<()>();
        then();
    });
    let helper = child.receive(LONG).unwrap();
    (child, helper)
}

#[rstest]
#[case::returns(|| (), Exit::Code(0))]
#[case::crashes(|| std::process::abort(), Exit::Signal(libc::SIGABRT))]
#[case::hangs(block, Exit::Hung)]
#[serial]
fn a_helper_ends_with_its_own_child_and_not_with_a_sibling(#[case] then: fn(), #[case] exit: Exit) {
    let [(mut child, helper), (sibling, other)] = [then, block].map(with_helper);
    let wall = if exit == Exit::Hung { SOON } else { LONG.wall };
    child.send(&());
    let failure = child.receive::<()>(Timeouts { wall, ..LONG });
    assert_eq!(failure, Err(exit.into()));
    assert_eq!([helper, other].map(exists), [false, true]);
    drop(sibling);
    assert!(!exists(other));
}

#[test]
#[serial]
fn a_helper_of_a_nested_child_ends_with_the_outer_one() {
    let mut outer = fork(|parent| {
        let (_inner, helper) = with_helper(block);
        parent.send(&helper);
        block();
    });
    let helper = outer.receive(LONG).unwrap();
    drop(outer);
    assert!(!exists(helper));
}

#[test]
#[serial]
fn a_child_stays_in_our_process_group_so_that_it_is_stopped_with_us() {
    let group = || rustix::process::getpgrp().as_raw_nonzero().get();
    assert_eq!(isolated("a test", LONG, group), Ok(group()));
}
