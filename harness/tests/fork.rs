//! The child process and its watchdog.
//!
//! Tests that fork are serial, since a child would inherit the locks of another test's thread.

use std::time::Duration;

use ginproof_harness::process::{Child, ChildFailure, Timeouts, isolated};
use serial_test::serial;

const PATIENT: Timeouts = Timeouts::DEFAULT;
const SOON: Duration = Duration::from_millis(50);

fn block() {
    loop {
        std::thread::park();
    }
}

#[test]
#[serial]
fn messages_go_both_ways_and_outlast_the_child() {
    let mut child = Child::fork(|parent| {
        let size: usize = parent.receive().unwrap();
        parent.send(&"two\nlines".repeat(size));
        parent.send(&size);
    })
    .unwrap();
    child.send(&50_000);
    assert_eq!(child.receive(PATIENT), Ok("two\nlines".repeat(50_000)));
    assert_eq!(child.receive(PATIENT), Ok(50_000));
    assert_eq!(child.receive::<u32>(PATIENT), Err(ChildFailure::Exited(0)));
}

#[test]
#[serial]
fn a_crash_names_its_signal() {
    let lost = isolated::<()>(PATIENT, || std::process::abort()).unwrap_err();
    assert_eq!(lost.to_string(), "crashed with SIGABRT");
}

#[test]
#[serial]
fn a_panic_does_not_unwind_into_the_parents_code() {
    let lost = isolated::<()>(PATIENT, || std::panic::resume_unwind(Box::new(())));
    assert_eq!(lost, Err(ChildFailure::Exited(101)));
}

#[test]
#[serial]
fn a_spin_ends_by_processor_time_and_a_block_by_the_clock() {
    let (cpu, wall) = (Duration::MAX, Duration::MAX);
    let spin = || (0..u128::MAX).for_each(|turn| _ = std::hint::black_box(turn));
    assert_eq!(
        isolated(Timeouts { cpu: SOON, wall }, spin),
        Err(ChildFailure::Hung)
    );
    assert_eq!(
        isolated(Timeouts { cpu, wall: SOON }, block),
        Err(ChildFailure::Hung)
    );
}

#[test]
#[serial]
fn a_message_of_another_type_ends_the_child() {
    let mut child = Child::fork(|parent| {
        parent.send(&"seven");
        parent.send(&7);
        block();
    })
    .unwrap();
    let lost = child.receive::<u32>(PATIENT).unwrap_err();
    assert!(matches!(lost, ChildFailure::ProtocolError(_)), "{lost}");
    assert_eq!(child.receive::<u32>(PATIENT), Err(lost));
}

#[test]
#[serial]
fn no_write_fails_and_only_the_end_of_the_output_is_kept() {
    let mut child = Child::fork(|parent| {
        let line = [b'x'; 4096];
        // SAFETY: the pointer and the count describe `bytes`.
        let write = |bytes: &[u8]| unsafe { libc::write(2, bytes.as_ptr().cast(), bytes.len()) };
        parent.send(&((0..1000).map(|_| write(&line)).sum::<isize>() + write(b"end")));
        parent.receive::<()>();
        parent.send(&(512 * rustix::fs::fstat(std::io::stderr()).unwrap().st_blocks));
    })
    .unwrap();
    assert_eq!(child.receive(PATIENT), Ok(1000 * 4096 + 3));
    assert!(child.output() == "x".repeat((1 << 20) - 3) + "end");
    child.send(&());
    let held: u64 = child.receive(PATIENT).unwrap();
    assert!(held <= 2 << 20, "it still takes {held} bytes");
}

#[test]
#[serial]
fn a_dropped_child_is_gone() {
    let mut child = Child::fork(|parent| {
        parent.send(&std::process::id());
        block();
    })
    .unwrap();
    let pid: u32 = child.receive(PATIENT).unwrap();
    drop(child);
    assert!(!std::path::Path::new(&format!("/proc/{pid}")).exists());
}
