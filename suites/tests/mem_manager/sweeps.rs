//! Every call of every operation fails in turn.

use std::collections::VecDeque;
use std::sync::Arc;

use ginproof_fakes::SweepReport;
use ginproof_seams::group::{Group, Queue, Work};
use parking_lot::Mutex;

use super::job::*;
use super::support::*;

/// Sweeps a suspend or a resume of three offloaded blocks, on a rank that is alone.
fn alone(resuming: bool) -> SweepReport {
    sweep(|rig| {
        let rank = Rank::alone(rig);
        let blocks = [1; 3].map(|pages| rank.block(Kind::Offload, pages));
        (1..)
            .zip(&blocks)
            .for_each(|(tag, block)| rig.write_device(block.address(), &[tag]));
        rank.manager.export(&blocks[0], 1).unwrap();
        let first = match resuming {
            false => rig.armed(|| rank.suspend()),
            true => rank.suspend().and_then(|()| rig.armed(|| rank.resume())),
        };
        if !resuming && !rank.is_suspended() {
            rank.suspend().expect("a second try works");
        }
        if rank.is_suspended() {
            rank.resume().expect("a second try works");
        }
        assert_eq!(
            blocks
                .each_ref()
                .map(|block| rig.read_device(block.address(), 1)[0]),
            [1, 2, 3]
        );
        assert_eq!(rank.manager.totals().backups, 0);
        first
    })
}

/// How many calls were failed when `call`, and each later one of its kind, was to fail.
fn strikes(report: &SweepReport, call: &str) -> usize {
    let mut runs = report.runs.iter();
    let first = runs.find(|at| at.fault.mode == FaultMode::Kind && at.call == call);
    first.unwrap().run.struck.len()
}

#[test]
fn a_suspend_goes_on_past_an_entry_and_stops_at_a_backup() {
    let report = alone(false);
    let calls = [
        "hip.mem_unmap",
        "hip.mem_release",
        "hip.host_malloc",
        "hip.memcpy",
    ];
    assert_eq!(calls.map(|call| strikes(&report, call)), [3, 3, 1, 1]);
    assert_eq!(
        absorbed(report),
        ["hip.exchange_capture_mode", "hip.set_device", "os.close"]
    );
}

#[test]
fn a_resume_stops_at_the_first_entry_that_fails() {
    let report = alone(true);
    let calls = [
        "hip.mem_create",
        "hip.mem_map",
        "hip.mem_set_access",
        "hip.memcpy",
    ];
    assert_eq!(calls.map(|call| strikes(&report, call)), [1; 4]);
    assert_eq!(absorbed(report), ["hip.host_free", "hip.set_device"]);
}

/// Keeps the work of every rank, so that it can be armed alone. A call that is refused
/// before it is queued has not joined the others, who rightly wait for it (M19).
#[derive(Default)]
struct Deferred(Mutex<VecDeque<Work>>);

impl Group for Deferred {
    fn open(&self) {}

    fn enqueue(&self, _: Queue, work: Work) -> Result<(), Status> {
        self.0.lock().push_back(work);
        Ok(())
    }

    fn fail(&self, _: Status) {}

    fn close(&self) -> Result<(), Status> {
        Ok(())
    }

    fn async_state(&self) -> Result<(), Status> {
        Ok(())
    }
}

#[rstest]
#[case(false, HandleType::PosixFd)]
#[case(true, HandleType::PosixFd)]
#[case(true, HandleType::Fabric)]
fn two_ranks_fail_together_and_then_succeed_together(
    #[case] resuming: bool,
    #[case] handle_type: HandleType,
) {
    let report = sweep(|rig| {
        let group = Arc::new(Deferred::default());
        let job = Job::in_group(rig, one_host(2), group.clone());
        let own = [0, 1].map(|rank| job.own(rank, handle_type, 1 + rank as u8));
        let imports = [job.share(&own[0], 0, 1), job.share(&own[1], 1, 0)];
        let run = || {
            job.each(|_| {
                let work = group.0.lock().pop_front().unwrap();
                work()
            })
        };
        let mut first = Ok(());
        for (call, suspends) in [Rank::suspend, Rank::resume].into_iter().zip([true, false]) {
            let queue = || job.ranks.iter().for_each(|rank| call(rank).unwrap());
            if suspends != resuming {
                queue();
                let results = rig.armed(run);
                assert_eq!(results[0].is_ok(), results[1].is_ok(), "{results:?}");
                first = results[0];
            }
            if job.ranks[0].is_suspended() != suspends {
                queue();
                assert_eq!(run(), [Ok(()); 2]);
            }
        }
        assert_eq!(
            imports
                .each_ref()
                .map(|block| rig.read_device(block.address(), 1)[0]),
            [1, 2]
        );
        first
    });
    report.assert_clean();
}

#[test]
fn a_tracked_allocation_that_fails_changes_nothing() {
    let report = sweep(|rig| {
        let mut rank = Rank::alone(rig);
        let own = rank.block(Kind::Scratch, 1);
        let (shareable, origin) = (
            rank.manager.export(&own, 1)?,
            Origin {
                rank: 0,
                address: own.address(),
            },
        );
        let state = |rank: &Rank| {
            (
                rig.ledger().live(),
                rank.manager.totals(),
                rank.process.usage(0),
            )
        };
        let (_import, imported) = attempt(rig, &mut rank, state, |rank| {
            rank.process
                .import(shareable, 1, origin, rank.manager.tracking(Kind::Scratch))
        });
        let (block, allocated) = attempt(rig, &mut rank, state, |rank| {
            rank.process.vmm(
                1,
                HandleType::PosixFd,
                Some(rank.manager.tracking(Kind::Offload)),
            )
        });
        let (_, exported) = attempt(rig, &mut rank, state, |rank| rank.manager.export(&block, 1));
        imported.and(allocated).and(exported)
    });
    let got_past =
        and_a_retains_release(&["hip.exchange_capture_mode", "hip.stream_priority_range"]);
    assert_eq!(absorbed(report), got_past);
}

#[rstest]
fn a_tracked_free_that_fails_is_untracked_once(#[values(Kind::Persist, Kind::Offload)] kind: Kind) {
    let report = sweep(|rig| {
        let rank = Rank::alone(rig);
        let (_, first) = attempt(rig, &mut rank.block(kind, 1), |_| (), |block| block.free());
        assert_eq!(
            (rank.manager.totals(), rank.process.usage(0)),
            Default::default()
        );
        first
    });
    assert_eq!(
        absorbed(report),
        ["hip.exchange_capture_mode", "hip.get_device"]
    );
}
