//! Foreign code shares a worker's process, and may write anything to its port.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ginproof_harness::process::{ChildFailure, Exit, Timeouts};
use ginproof_harness::ranks::{Cause, Team, Worker};
use rustix::net::{SendFlags, send};
use serial_test::serial;

use crate::{LONG, fork};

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
        let is_long = rng.u8(..8) == 0;
        let times = if is_long { rng.usize(..3000) } else { 1 };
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
        // SAFETY: at worst it is not open, and the caller has closed all that it inherited.
        let mut files = (3..16).map(|fd| unsafe { BorrowedFd::borrow_raw(fd) });
        let is_sent = files.any(|fd| send(fd, &bytes, SendFlags::NOSIGNAL).is_ok());
        assert!(is_sent, "the port is open");
        Ok::<u32, String>(42)
    };
    match Team::local(1).run_with(LONG, body, |_, _: u32| {}) {
        Ok(results) => {
            let forged = bytes.windows(4).any(|word| word == b"Done");
            assert!(results == [42] || forged, "seed {seed}: {results:?}");
        }
        Err(failure) => match failure.cause {
            Cause::Failed(_) | Cause::Process(ChildFailure::ProtocolError(_)) => {}
            _ => panic!("seed {seed}: {failure}"),
        },
    }
}

/// `GINPROOF_FUZZ_SECONDS` makes it go on for that long, from a random seed.
#[test]
#[serial]
fn any_bytes_from_a_worker_give_a_result_or_a_clear_failure() {
    let seconds = std::env::var("GINPROOF_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let random = fastrand::u64(..u64::MAX / 2);
    let mut first = if seconds == 0 { 0 } else { random };
    let started = Instant::now();
    loop {
        let mut batch = fork(|_| {
            // SAFETY: this process uses no descriptor that it has inherited.
            unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
            (first..first + 100).for_each(survives);
            // SAFETY: it only ends this process, before anything is closed twice.
            unsafe { libc::_exit(0) }
        });
        let end = batch.receive::<()>(Timeouts::DEFAULT);
        let output = batch.output();
        assert_eq!(end, Err(Exit::Code(0).into()), "seed {first}: {output}");
        first += 100;
        if started.elapsed() >= Duration::from_secs(seconds) {
            break;
        }
    }
}
