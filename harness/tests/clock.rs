//! The watchdogs' clock: with times that are given to it, and with a system clock that leaps.
//!
//! Tests that fork are serial, since a child would inherit the locks of another test's thread.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ginproof_harness::clock::Clock;
use ginproof_harness::process::{Timeouts, isolated};
use ginproof_harness::ranks::{Team, Worker};
use rstest::rstest;
use serial_test::serial;

const DAY: Duration = Duration::from_secs(86_400);

thread_local! {
    /// Once set, the days that this thread's clock has leapt. Each reading adds one.
    static DAYS: Cell<Option<i64>> = const { Cell::new(None) };
}

/// Stands in for the C library's, so that a test can be stopped for days in no time.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> i32 {
    // SAFETY: the caller gives a `timespec` to fill.
    unsafe {
        let result = libc::syscall(libc::SYS_clock_gettime, clock, time);
        if let (libc::CLOCK_MONOTONIC, Some(days)) = (clock, DAYS.get()) {
            (*time).tv_sec += days * DAY.as_secs().cast_signed();
            DAYS.set(Some(days + 1));
        }
        result as i32
    }
}

#[test]
fn a_stop_just_before_the_start_does_not_count() {
    DAYS.set(Some(0));
    let then = Instant::now();
    assert!(Clock::start().since(then) < DAY / 2);
}

#[test]
#[serial]
fn a_child_is_not_hung_because_its_parent_was_stopped() {
    DAYS.set(Some(0));
    let timeouts = Timeouts {
        wall: DAY / 2,
        ..Timeouts::DEFAULT
    };
    // It takes several reads, and the watchdog looks between them.
    let received = isolated("a test", timeouts, || "x".repeat(200_000));
    assert_eq!(received.map(|text| text.len()), Ok(200_000));
}

#[test]
#[serial]
fn a_call_does_not_age_while_the_job_is_stopped() {
    let body = |worker: &Worker| {
        std::mem::forget(worker.tracker().enter("iput"));
        worker.report(&());
        worker.barrier();
        Err::<(), _>("no good".to_owned())
    };
    let failure = Team::local(1).run_with(DAY / 2, body, |_, (): ()| DAYS.set(Some(1)));
    let failure = failure.unwrap_err();
    assert_eq!(failure.to_string(), "rank 0: no good");
    let age = failure.snapshots[0].call.as_ref().unwrap().age;
    assert!(age < DAY / 2, "{failure:?}");
}

/// `looks` and `then` are in seconds, and a gap of more than 10 holds a stop.
#[rstest]
#[case::no_stop(&[10, 15, 25], 0, 25)]
#[case::a_stop_costs_one_gap(&[5, 1000, 1003], 0, 18)]
#[case::two_stops(&[1000, 2000], 0, 20)]
#[case::a_stop_before(&[1000, 1005, 1007], 1001, 6)]
#[case::between_stops(&[1000, 1005, 2000], 1003, 12)]
#[case::from_inside_a_stop(&[1000, 1004], 500, 4)]
#[case::from_the_future(&[5], 9, 0)]
fn only_time_in_which_we_ran_counts(#[case] looks: &[u64], #[case] then: u64, #[case] ran: u64) {
    let mut clock = Clock::with_longest_gap(Duration::from_secs(10));
    let start = clock.look();
    let at = |seconds| start + Duration::from_secs(seconds);
    looks.iter().for_each(|&look| clock.look_at(at(look)));
    assert_eq!(clock.run_after(at(then)), Duration::from_secs(ran));
}
