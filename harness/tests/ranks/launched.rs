//! A team whose processes a launcher started, on loopback.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use ginproof_harness::process::{Child, Exit, Timeouts};
use ginproof_harness::ranks::{Rendezvous, Team, Worker};
use serial_test::serial;
use tempfile::tempdir;

use crate::{LONG, fork};

/// Starts one process of a launch, which sends back what `program` returns.
fn launch(folder: &Path, rank: u32, size: u32, program: impl Fn(Team) -> String) -> Child {
    let rendezvous = Rendezvous::new(rank, size, folder.join("rendezvous"));
    let run = || Team::join(&rendezvous).map_or_else(|error| error.to_string(), program);
    fork(|test| test.send(&run()))
}

fn results<const N: usize>(processes: [Child; N]) -> [String; N] {
    processes.map(|mut process| process.receive(Timeouts::DEFAULT).unwrap())
}

fn wait_for(file: &Path) {
    let started = std::time::Instant::now();
    while !file.exists() {
        assert!(started.elapsed() < LONG);
        std::thread::yield_now();
    }
}

/// Rank 0 of 2, which has been sent `signal` while it waited for the other.
fn signalled_coordinator(folder: &Path, signal: i32) -> Child {
    let rendezvous = Rendezvous::new(0, 2, folder.join("rendezvous"));
    let mut coordinator = fork(|test| {
        test.send(&std::process::id());
        test.send(&sum_of_ranks(Team::join(&rendezvous).unwrap()));
    });
    let pid = coordinator.receive(Timeouts::DEFAULT).unwrap();
    wait_for(&rendezvous.file);
    // SAFETY: it is our child, and is not yet reaped.
    unsafe { libc::kill(pid, signal) };
    coordinator
}

fn sum_of_ranks(mut team: Team) -> String {
    let body = |worker: &Worker| Ok::<u32, ()>(worker.all_gather(&worker.rank()).iter().sum());
    let sums = team.run(LONG, body).unwrap();
    format!("{sums:?} {}", team.is_coordinator())
}

/// Launches rank 1 of 2, and requires that it works with `coordinator`.
fn assert_joins(folder: &Path, coordinator: Child) {
    let both = [coordinator, launch(folder, 1, 2, sum_of_ranks)];
    assert_eq!(results(both), ["[1, 1] true", "[1, 1] false"]);
}

#[test]
#[serial]
fn every_process_gets_every_result_and_the_file_goes() {
    let folder = tempdir().unwrap();
    let processes = [2, 0, 1].map(|rank| launch(folder.path(), rank, 3, sum_of_ranks));
    assert_eq!(
        results(processes),
        ["[3, 3, 3] false", "[3, 3, 3] true", "[3, 3, 3] false"]
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
#[serial]
fn all_hear_of_a_crash_and_go_on_to_the_next_job() {
    let program = |mut team: Team| {
        let mut reports = Vec::new();
        let body = |worker: &Worker| {
            if worker.rank() == 2 {
                worker.report(&"last report");
                let _call = worker.tracker().enter("iget");
                std::process::abort();
            }
            worker.barrier();
            Ok::<(), String>(())
        };
        let failure = team.run_with(LONG, body, |rank, text: String| reports.push((rank, text)));
        let (failure, next) = (failure.unwrap_err(), sum_of_ranks(team));
        format!("{reports:?} {failure} {}", &next[..9])
    };
    let folder = tempdir().unwrap();
    let processes = [0, 1, 2].map(|rank| launch(folder.path(), rank, 3, program));
    let expected = r#"[(2, "last report")] rank 2 crashed with SIGABRT in iget [3, 3, 3]"#;
    assert_eq!(results(processes), [expected; 3]);
}

#[test]
#[serial]
fn a_launched_process_that_goes_ends_every_later_job() {
    let program = |mut team: Team| {
        let mut job = || team.run(LONG, |_| Ok::<(), String>(())).unwrap_err();
        let first = job();
        assert_eq!(job(), first);
        first.to_string()
    };
    let folder = tempdir().unwrap();
    let _leaver = launch(folder.path(), 2, 3, |_| String::new());
    let [coordinator, relay] = results([0, 1].map(|rank| launch(folder.path(), rank, 3, program)));
    assert!(coordinator.contains("lost the process launched as rank 2"));
    assert!(relay.contains("lost the process launched as rank 0"));
}

#[test]
#[serial]
fn a_peer_without_the_token_gets_no_rank() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("rendezvous");
    let coordinator = launch(folder.path(), 0, 2, sum_of_ranks);
    wait_for(&file);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let contents: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let call = || std::net::TcpStream::connect(format!("127.0.0.1:{}", contents["port"])).unwrap();
    let (_silent, mut wrong) = (call(), call());
    writeln!(wrong, r#"{{"token":[1,2],"rank":1,"terms":""}}"#).unwrap();
    assert_joins(folder.path(), coordinator);
}

#[test]
#[serial]
fn the_file_goes_with_a_rank_0_that_is_terminated() {
    let folder = tempdir().unwrap();
    let end = signalled_coordinator(folder.path(), libc::SIGTERM).receive::<()>(Timeouts::DEFAULT);
    assert_eq!(end, Err(Exit::Signal(libc::SIGTERM).into()));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

/// A child ignores Ctrl-C.
#[test]
#[serial]
fn a_signal_that_is_ignored_does_not_end_the_rendezvous() {
    let folder = tempdir().unwrap();
    let coordinator = signalled_coordinator(folder.path(), libc::SIGINT);
    assert_joins(folder.path(), coordinator);
}

#[test]
#[serial]
fn a_stale_file_is_waited_out() {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("rendezvous"), "{").unwrap();
    let processes = [1, 0].map(|rank| launch(folder.path(), rank, 2, sum_of_ranks));
    assert_eq!(results(processes), ["[1, 1] false", "[1, 1] true"]);
}

#[test]
#[serial]
fn processes_that_disagree_on_the_size_are_both_told() {
    let folder = tempdir().unwrap();
    let processes =
        [(0, 2), (1, 3)].map(|(rank, size)| launch(folder.path(), rank, size, sum_of_ranks));
    let [coordinator, relay] = results(processes);
    assert!(coordinator.contains("with 3 ranks, and rank 0 ginproof"));
    assert_eq!(coordinator, relay);
}

#[test]
#[serial]
fn a_rank_that_never_comes_is_named() {
    let folder = tempdir().unwrap();
    for (rank, missing) in [(0, "for rank 1;"), (1, "for rank 0 (No such file")] {
        let mut rendezvous = Rendezvous::new(rank, 2, folder.path().join("rendezvous"));
        rendezvous.timeout = Duration::ZERO;
        let error = Team::join(&rendezvous).err().unwrap().to_string();
        assert!(error.contains(missing), "{error}");
    }
}
