//! A worker dies or stalls at each step of its life.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::time::Duration;

use ginproof_checks::testbed::Processes::{self, Multi, Single};
use ginproof_checks::testbed::Step::{self, *};
use ginproof_checks::testbed::{HookPoint, Options};
use ginproof_harness::CaseStatus::{Failed, NotRun, Passed};
use ginproof_harness::Report;
use ginproof_harness::process::{Child, Timeouts, isolated};
use rstest::rstest;
use serial_test::file_serial;

use crate::{LONG_TIMEOUT, findings, options, run_with, statuses};

const TIMEOUTS: Timeouts = Timeouts {
    cpu: LONG_TIMEOUT,
    wall: LONG_TIMEOUT.saturating_mul(2),
};

const STEPS: [Step; 11] = [
    Init, Allocate, Register, Record, Fill, Execute, Validate, Deregister, Free, Destroy, Stop,
];

/// Two batches of one case each, so that the first has every step. In its collective the
/// other ranks wait for rank 1.
fn two_batches(processes: Processes) -> Options {
    let cases = "AllGather.u8.n7.in-place.graph Broadcast.u8.n1.in-place.direct";
    options(3, processes, cases)
}

fn fail_rank_1_at(options: Options, step: Step, fault: fn()) -> Report {
    run_with(options, move |point| {
        if (point.step, point.rank) == (step, 1) && point.case.starts_with("AllGather") {
            fault();
        }
    })
}

fn kill() {
    // SAFETY: it signals only this worker.
    unsafe { libc::raise(libc::SIGKILL) };
}

fn crash() {
    // SAFETY: as above.
    unsafe { libc::raise(libc::SIGSEGV) };
}

fn exit() {
    // SAFETY: it ends only this worker.
    unsafe { libc::_exit(0) }
}

fn stall() {
    loop {
        std::thread::park();
    }
}

fn name(step: Step) -> String {
    format!("{step:?}").to_lowercase()
}

fn victim(processes: Processes) -> &'static str {
    match processes {
        Single => "the worker",
        Multi => "rank 1",
    }
}

/// The time limit is far off, so it can't be what ends the case.
#[rstest]
#[case(kill, "crashed with SIGKILL")]
#[case(crash, "crashed with SIGSEGV")]
#[case(exit, "exited with status 0")]
#[file_serial(path => "/proc/self/comm")]
fn a_death_at_any_step_fails_that_case_alone(
    #[case] fault: fn(),
    #[case] end: &str,
    #[values(Single, Multi)] processes: Processes,
) {
    for step in STEPS {
        let report = fail_rank_1_at(two_batches(processes), step, fault);
        let expected = format!("worker-died: {} {end} in {}", victim(processes), name(step));
        assert_eq!(findings(&report), [expected]);
        assert_eq!(statuses(&report), [Failed, Passed]);
        assert!(report.cases[0].seconds.unwrap() < LONG_TIMEOUT.as_secs_f64());
    }
}

/// A busy machine may miss a short limit by itself, so a wrong answer earns a longer one.
fn assert_stall_is_named(processes: Processes, step: Step) {
    let mut seen = Vec::new();
    for seconds in [0.5, 3.0, 30.0] {
        let mut options = two_batches(processes);
        options.timeout = Some(Duration::from_secs_f64(seconds));
        let report = fail_rank_1_at(options, step, stall);
        let (who, step) = (victim(processes), name(step));
        seen = findings(&report);
        let expected = format!("worker-hung: {who} hung in {step}: no progress for {seconds} s");
        if seen == [expected] {
            assert_eq!(statuses(&report), [Failed, Passed]);
            return assert!(report.cases[0].seconds.unwrap() >= seconds);
        }
    }
    panic!("{seen:?}");
}

#[rstest]
#[file_serial(path => "/proc/self/comm")]
fn a_stall_fails_that_case_at_its_limit(
    #[values(
        Init, Allocate, Register, Record, Fill, Execute, Validate, Deregister, Free, Destroy, Stop
    )]
    step: Step,
) {
    assert_stall_is_named(Multi, step);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn a_stall_of_the_only_worker_does_too() {
    assert_stall_is_named(Single, Execute);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn the_rest_of_a_batch_gets_fresh_workers() {
    let report = run_with(options(2, Multi, "AllGather.u8.n7"), |point| {
        if point.step == Execute && point.case.contains("out-of-place.graph") {
            crash();
        }
    });
    assert_eq!(statuses(&report), [Passed, Failed, Passed, Passed]);
}

#[test]
#[file_serial(path => "/proc/self/comm")]
fn too_many_failures_leave_the_rest_not_run() {
    let mut options = options(2, Multi, "AllGather.u8.n7");
    options.max_failures = Some(2);
    let report = fail_rank_1_at(options, Init, exit);
    assert_eq!(statuses(&report), [Failed, Failed, NotRun, NotRun]);
}

fn descriptors() -> BTreeSet<OsString> {
    let entries = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    entries.map(|entry| entry.file_name()).collect()
}

/// In a process of its own, where no other test has children or descriptors.
#[test]
#[file_serial(path => "/proc/self/comm")]
fn no_process_or_descriptor_is_left() {
    let left = isolated("a test", TIMEOUTS, || {
        let before = descriptors();
        for step in [Init, Register, Execute, Destroy] {
            let report = fail_rank_1_at(two_batches(Multi), step, kill);
            assert_eq!(statuses(&report), [Failed, Passed]);
        }
        // SAFETY: it takes a null status, and does not wait.
        let has_child = unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) } != -1;
        (has_child, descriptors() == before)
    });
    assert_eq!(left, Ok((false, true)));
}

/// Whether a line of `/proc/PID/maps` is shared memory that has a name, and would outlive us.
fn is_named_and_shared(line: &&str) -> bool {
    let access = line.split(' ').nth(1).unwrap_or_default();
    access.ends_with('s') && !line.ends_with("(deleted)")
}

/// Rank 1 stalls, and the others wait for it in the collective. Each holds the pipe until it ends.
#[test]
#[file_serial(path => "/proc/self/comm")]
fn workers_and_their_shared_memory_go_with_a_killed_parent() {
    let named = isolated("a test", TIMEOUTS, || {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let tell = move |point: &HookPoint| {
            if point.step == Execute {
                let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
                assert!(maps.contains("ginproof-shm"));
                let named = maps.lines().filter(is_named_and_shared).count();
                (&writer).write_all(&[named as u8]).unwrap();
                (point.rank == 1).then(stall);
            }
        };
        let parent = Child::fork("a test", |_| drop(run_with(two_batches(Multi), tell))).unwrap();
        let mut named = vec![0; 3];
        reader.read_exact(&mut named).unwrap();
        drop(parent);
        reader.read_to_end(&mut named).unwrap();
        named
    });
    assert_eq!(named, Ok(vec![0; 3]));
}
