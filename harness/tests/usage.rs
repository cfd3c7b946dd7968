//! What a program is charged for. A figure that is too high turns a survivor into a timeout.

use std::ffi::OsStr;
use std::process::Command;
use std::time::Duration;

use ginproof_harness::process::{self, Budget, Exit, ForkServer, Output, Program, Usage};
use rstest::rstest;

const SOON: Duration = Duration::from_millis(200);
const MIB: u64 = 1 << 20;
const SPIN: &str = "while :; do :; done";
/// Holds 32 MiB until it is killed.
const HOLD: &str = "dd if=/dev/zero bs=32M count=1 | sleep 600";

fn serve(script: &str, budget: Budget) -> Output {
    let program = Program {
        dir: OsStr::new("/"),
        arguments: ["/bin/sh", "-c", script].map(OsStr::new).into(),
        variables: vec![OsStr::new("PATH=/usr/bin:/bin")],
        locks: 0,
    };
    ForkServer::start(0)
        .unwrap()
        .run(&program, &budget)
        .unwrap()
}

#[test]
fn a_spin_is_charged_for_the_processor_and_not_for_sleep() {
    let budget = Budget {
        cpu: SOON,
        ..Budget::UNLIMITED
    };
    let Output { status, usage, .. } = serve(SPIN, budget);
    assert_eq!((status, usage.asleep), (Exit::Hung, Duration::ZERO));
    assert!(usage.cpu > SOON && usage.cpu < 10 * SOON, "{usage:?}");
    assert_eq!(usage.busy_threads, 1);
}

#[test]
fn a_block_is_charged_for_sleep_and_not_for_the_processor() {
    let budget = Budget {
        asleep: SOON,
        ..Budget::UNLIMITED
    };
    let Output { status, usage, .. } = serve("sleep 600", budget);
    assert_eq!(status, Exit::Hung);
    assert!(usage.asleep > SOON && usage.cpu < SOON, "{usage:?}");
}

#[test]
fn memory_is_counted_in_bytes() {
    let budget = Budget {
        memory: 32 * MIB,
        ..Budget::UNLIMITED
    };
    let Output { status, usage, .. } = serve(HOLD, budget);
    assert_eq!(status, Exit::Hung);
    assert!((32..64).contains(&(usage.memory / MIB)), "{usage:?}");
}

/// Limits are multiples of these figures, and a quick test ends before it is sampled.
#[test]
fn a_program_that_has_ended_has_its_usage() {
    assert!(serve("exit 0", Budget::UNLIMITED).usage.cpu > Duration::ZERO);
    let mut copy = Command::new("dd");
    copy.args(["if=/dev/zero", "of=/dev/null", "bs=32M", "count=1"]);
    let usage = process::run(&mut copy).unwrap().usage;
    assert!(usage.cpu > Duration::ZERO, "{usage:?}");
    assert!((32..1024).contains(&(usage.memory / MIB)), "{usage:?}");
}

#[rstest]
#[case((|_| ()) as fn(&mut Usage), None)]
#[case(|it: &mut Usage| it.processes += 1, Some("stopped at over 3 processes"))]
#[case(|it: &mut Usage| it.memory += 1, Some("stopped at over 2 MiB of memory"))]
#[case(|it: &mut Usage| it.cpu *= 2, Some("stopped after 200.0ms of CPU time"))]
#[case(|it: &mut Usage| it.asleep *= 2, Some("stopped after 200.0ms asleep"))]
#[case(|it: &mut Usage| it.wall *= 2, Some("stopped after 200.0ms"))]
fn a_limit_may_be_reached_but_not_passed(#[case] add: fn(&mut Usage), #[case] why: Option<&str>) {
    let budget = Budget {
        wall: SOON,
        cpu: SOON,
        cpu_of_threads: SOON,
        asleep: SOON,
        memory: 2 * MIB,
        processes: 3,
    };
    let mut usage = Usage {
        wall: SOON,
        cpu: SOON,
        asleep: SOON,
        memory: 2 * MIB,
        processes: 3,
        busy_threads: 1,
    };
    add(&mut usage);
    assert_eq!(usage.excess(&budget).as_deref(), why);
}
