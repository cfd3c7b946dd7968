//! Foreign code shares a worker's process, and may write anything to its port.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ginproof_harness::process::{Child, ChildFailure, Exit, Timeouts};
use ginproof_harness::ranks::{Cause, Team, Worker};
use rustix::net::{SendFlags, send};
use serial_test::serial;

use crate::LONG;

const PIECES: [&str; 20] = [
    "{\"Gather\":1}\n",
    "{\"Gather\":null}\n",
    "{\"Report\":7}\n",
    "{\"Report\":\"x\"}\n",
    "{\"Done\":3}\n",
    "{\"Done\":[]}\n",
    "{\"Failed\":\"no\"}\n",
    "{\"Failed\":1e999}\n",
    "\"Heartbeat\"\n",
    "{\"Frozen\":{}}\n",
    "{\"Done\":",
    "{",
    "}",
    "[",
    "\"",
    "\\u",
    "\\ud800",
    "\n",
    "\r\n",
    "\0",
];

fn noise(rng: &mut Rng) -> Vec<u8> {
    let mut bytes = Vec::new();
    for _ in 0..rng.usize(..6) {
        let times = if rng.u8(..8) == 0 {
            rng.usize(..3000)
        } else {
            1
        };
        bytes.extend(PIECES[rng.usize(..PIECES.len())].repeat(times).bytes());
    }
    for _ in 0..rng.usize(..3) {
        bytes.insert(rng.usize(..=bytes.len()), rng.u8(..));
    }
    bytes
}

/// Runs one job whose only worker writes noise to its port and then returns 42.
fn survives(seed: u64) {
    let bytes = noise(&mut Rng::with_seed(seed));
    let body = |_: &Worker| {
        (3..16)
            .any(|fd| {
                // SAFETY: at worst it is not open, and the caller has closed all that it inherited.
                send(
                    unsafe { BorrowedFd::borrow_raw(fd) },
                    &bytes,
                    SendFlags::NOSIGNAL,
                )
                .is_ok()
            })
            .then_some(())
            .expect("the port is open");
        Ok::<u32, String>(42)
    };
    match Team::local(1).run_with(LONG, body, |_, _: u32| {}) {
        Ok(results) => {
            let forged = bytes.windows(4).any(|word| word == b"Done");
            assert!(results == [42] || forged, "seed {seed}: {results:?}");
        }
        Err(failure) => assert!(
            matches!(
                failure.cause,
                Cause::Failed(_) | Cause::Process(ChildFailure::ProtocolError(_))
            ),
            "seed {seed}: {failure}"
        ),
    }
}

/// `GINPROOF_FUZZ_SECONDS` makes it go on for that long, from a random seed.
#[test]
#[serial]
fn any_bytes_from_a_worker_give_a_result_or_a_clear_failure() {
    let seconds = std::env::var("GINPROOF_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let mut first = if seconds == 0 {
        0
    } else {
        fastrand::u64(..u64::MAX / 2)
    };
    let started = Instant::now();
    loop {
        let mut batch = Child::fork("a test", |_| {
            // SAFETY: this process uses no descriptor that it has inherited.
            unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
            (first..first + 100).for_each(survives);
            // SAFETY: it only ends this process, before anything is closed twice.
            unsafe { libc::_exit(0) }
        })
        .unwrap();
        let end = batch.receive::<()>(Timeouts::DEFAULT);
        assert_eq!(
            end,
            Err(ChildFailure::Ended(Exit::Code(0))),
            "from seed {first}: {}",
            batch.output()
        );
        first += 100;
        if started.elapsed() >= Duration::from_secs(seconds) {
            break;
        }
    }
}
