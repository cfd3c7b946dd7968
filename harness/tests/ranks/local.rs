//! A team that one process forks.

use std::path::Path;
use std::time::{Duration, Instant};

use ginproof_harness::Error;
use ginproof_harness::process::{ChildFailure, Timeouts, isolated};
use ginproof_harness::ranks::{Cause, JobFailure, Team, Worker};
use rstest::rstest;
use serial_test::serial;

use crate::{LONG, block, fork, is_running};

/// Runs `act` on rank 1 of 3, while the others wait for it.
fn failure_of(limit: Duration, act: impl Fn(&Worker) -> Result<(), String>) -> JobFailure<String> {
    let job = Team::local(3).run(limit, |worker| {
        if worker.rank() == 1 {
            act(worker)?;
        }
        worker.barrier();
        Ok(())
    });
    job.unwrap_err()
}

fn raise(signal: i32) -> Result<(), String> {
    // SAFETY: it signals only this process.
    unsafe { libc::raise(signal) };
    block()
}

#[test]
#[serial]
fn ranks_gather_report_and_return_in_order() {
    let mut reports = Vec::new();
    let body = |worker: &Worker| {
        let names = worker.all_gather(&"x".repeat(100_000 * worker.rank() as usize));
        worker.report(&names[worker.rank() as usize].len());
        Ok::<_, ()>((worker.rank(), worker.size()))
    };
    let results = Team::local(3).run_with(LONG, body, |rank, n: usize| reports.push((rank, n)));
    assert_eq!(results.unwrap(), [(0, 3), (1, 3), (2, 3)]);
    reports.sort();
    assert_eq!(reports, [(0, 0), (1, 100_000), (2, 200_000)]);
}

#[test]
#[serial]
fn a_rank_keeps_working_while_it_waits() {
    let (from, to) = std::io::pipe().unwrap();
    let job = Team::local(2).run(LONG, |worker| {
        if worker.rank() == 0 {
            std::io::Read::read_exact(&mut &from, &mut [0]).unwrap();
        }
        let mut word = &b"!"[..];
        worker.barrier_while(|| std::io::copy(&mut word, &mut &to).map(drop).map_err(drop))
    });
    assert_eq!(job, Ok(vec![(), ()]));
}

#[test]
#[serial]
fn an_error_in_the_work_of_a_waiting_rank_fails_the_job() {
    let job = Team::local(2).run(LONG, |worker| match worker.rank() {
        0 => block(),
        _ => worker.barrier_while(|| Err("no good".to_owned())),
    });
    let failure = job.unwrap_err();
    assert_eq!(failure.to_string(), "rank 1: no good");
    assert!(!failure.is_hang() && failure.of_the_subject().is_ok());
}

#[test]
#[serial]
fn a_report_of_another_type_fails_the_job() {
    let body = |worker: &Worker| {
        worker.report(&"seven");
        Ok::<_, ()>(())
    };
    let job = Team::local(1).run_with(LONG, body, |_, _: u32| ());
    let cause = job.unwrap_err().cause;
    assert!(matches!(
        cause,
        Cause::Process(ChildFailure::ProtocolError(_))
    ));
}

#[test]
fn a_worker_that_could_not_be_started_is_no_finding() {
    let failure = JobFailure::<()> {
        rank: 0,
        cause: Cause::Process(ChildFailure::NotStarted("no memory".into())),
        snapshots: Vec::new(),
    };
    let error = Error::cannot_run("could not run a worker: no memory");
    assert_eq!(failure.of_the_subject(), Err(error));
}

#[test]
#[serial]
fn a_failure_ends_the_job_with_the_ranks_last_lines() {
    let failure = failure_of(LONG, |_| {
        let lines: String = (0..100).map(|line| format!("{line}\n")).collect();
        std::io::Write::write_all(&mut std::io::stderr(), lines.as_bytes()).unwrap();
        Err("no good".to_owned())
    });
    assert_eq!(failure.to_string(), "rank 1: no good");
    let last = Vec::from_iter((88..100).map(|line| line.to_string()));
    assert_eq!(failure.output(), last.join("\n"));
}

#[rstest]
#[case(libc::SIGSEGV, "rank 1 crashed with SIGSEGV in iput")]
#[case(libc::SIGKILL, "rank 1 crashed with SIGKILL in iput")]
#[serial]
fn a_death_names_the_rank_the_signal_and_the_call(#[case] signal: i32, #[case] text: &str) {
    let failure = failure_of(LONG, |worker| {
        let _outer = worker.tracker().enter("iput");
        drop(worker.tracker().enter("test"));
        raise(signal)
    });
    assert_eq!(failure.to_string(), text);
}

#[rstest]
#[serial]
fn an_exit_is_a_death_and_no_signal_with_any_status(#[values(0, 134, 139)] status: i32) {
    // SAFETY: it only ends this process.
    let failure = failure_of(LONG, |_| unsafe { libc::_exit(status) });
    assert_eq!(
        failure.to_string(),
        format!("rank 1 exited with status {status}")
    );
}

#[rstest]
#[serial]
fn a_stall_is_blamed_on_the_rank_that_the_others_wait_for(#[values(false, true)] stops: bool) {
    // On a busy machine the limit may pass before the workers have run at all.
    let is_blamed = |doublings: u32| {
        let failure = failure_of(Duration::from_millis(50 << doublings), |worker| {
            let _call = worker.tracker().enter("connect");
            if stops { raise(libc::SIGSTOP) } else { block() }
        });
        assert!(failure.is_hang(), "{failure}");
        failure.to_string() == "rank 1 hung in connect"
    };
    assert!((0..8).any(is_blamed));
}

#[test]
#[serial]
fn a_death_comes_before_the_failure_that_it_caused() {
    for _ in 0..5 {
        let job = Team::local(2).run(LONG, |worker| {
            let pids = worker.all_gather(&std::process::id());
            if worker.rank() == 1 {
                raise(libc::SIGSEGV)?;
            }
            while is_running(pids[1]) {
                std::thread::yield_now();
            }
            Err::<(), _>("my peer has gone".to_owned())
        });
        assert_eq!(job.unwrap_err().to_string(), "rank 1 crashed with SIGSEGV");
    }
}

#[test]
#[serial]
fn a_rank_that_skips_a_barrier_is_caught_at_once() {
    let job = Team::local(2).run(LONG, |worker| {
        if worker.rank() == 1 {
            worker.barrier();
        }
        Ok::<(), String>(())
    });
    let text = job.unwrap_err().to_string();
    assert!(text.ends_with("out of step with the others"), "{text}");
}

#[test]
#[serial]
fn a_failure_leaves_no_process_or_descriptor_and_the_next_job_runs() {
    // In a process of its own, where no other test opens files.
    let left = isolated("a test", Timeouts::DEFAULT, || {
        let descriptors = || Path::new("/proc/self/fd").read_dir().unwrap().count();
        let (before, mut team, mut pids) = (descriptors(), Team::local(3), Vec::new());
        let body = |worker: &Worker| {
            worker.report(&std::process::id());
            worker.barrier();
            if worker.rank() == 2 {
                raise(libc::SIGABRT)
            } else {
                block()
            }
        };
        team.run_with(LONG, body, |_, pid: u32| pids.push(pid))
            .unwrap_err();
        let exist = Vec::from_iter(
            pids.iter()
                .map(|it| Path::new(&format!("/proc/{it}")).exists()),
        );
        let next = team.run(LONG, |worker| Ok::<_, ()>(worker.rank())).unwrap();
        (exist, descriptors() - before, next)
    });
    assert_eq!(left, Ok((vec![false; 3], 0, vec![0, 1, 2])));
}

#[test]
#[serial]
fn workers_die_with_a_parent_that_is_killed() {
    let mut parent = fork(|test| {
        let body = |worker: &Worker| -> Result<(), ()> {
            worker.report(&std::process::id());
            block()
        };
        let _ = Team::local(2).run_with(LONG, body, |_, pid: u32| test.send(&pid));
    });
    let pids: [u32; 2] = [(); 2].map(|()| parent.receive(Timeouts::DEFAULT).unwrap());
    assert!(pids.into_iter().all(is_running));
    drop(parent);
    let killed = Instant::now();
    while pids.into_iter().any(is_running) {
        assert!(killed.elapsed() < LONG, "{pids:?} live on");
        std::thread::yield_now();
    }
}
