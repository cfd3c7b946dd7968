//! Every call of every operation fails in turn.

use std::collections::VecDeque;
use std::sync::Arc;

use ginproof_fakes::SweepReport;
use ginproof_seams::group::{Group, Queue, Work};
use parking_lot::Mutex;

use crate::job::*;

/// Sweeps a suspend or a resume of three offloaded blocks, on a rank that is alone.
fn sweep_alone(version: u32, resuming: bool) -> SweepReport {
    sweep_on(version, |rig| {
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
        assert_eq!(first_bytes(rig, &blocks), [1, 2, 3]);
        assert_eq!(rank.manager.totals().backups, 0);
        first
    })
}

/// How many calls were failed when `call`, and each later one of its kind, was to fail.
fn injections(report: &SweepReport, call: &str) -> usize {
    let mut runs = report.runs.iter();
    let first = runs.find(|at| at.fault.mode == FaultMode::Kind && at.call == call);
    first.unwrap().run.injected.len()
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn a_suspend_goes_on_past_an_entry_and_stops_at_a_backup(version: u32) {
    let report = sweep_alone(version, false);
    let calls = [
        "hip.mem_unmap",
        "hip.mem_release",
        "hip.host_malloc",
        "hip.memcpy",
    ];
    assert_eq!(calls.map(|call| injections(&report, call)), [3, 3, 1, 1]);
    assert_eq!(
        absorbed(report),
        ["hip.exchange_capture_mode", "hip.set_device", "os.close"]
    );
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn a_resume_stops_at_the_first_entry_that_fails(version: u32) {
    let report = sweep_alone(version, true);
    let calls = [
        "hip.mem_create",
        "hip.mem_map",
        "hip.mem_set_access",
        "hip.memcpy",
    ];
    assert_eq!(calls.map(|call| injections(&report, call)), [1; 4]);
    assert_eq!(absorbed(report), ["hip.host_free", "hip.set_device"]);
}

/// Keeps each rank's queued work, so that the sweep fails only that work. A call that is refused
/// before it is queued never reaches the other ranks, who are right to wait for it (M19).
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

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
#[case(false, FD)]
#[case(true, FD)]
#[case(true, HandleType::Fabric)]
fn two_ranks_fail_together_and_then_succeed_together(
    version: u32,
    #[case] resuming: bool,
    #[case] handle_type: HandleType,
) {
    let report = sweep_on(version, |rig| {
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
        assert_eq!(first_bytes(rig, &imports), [1, 2]);
        first
    });
    report.assert_clean();
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn a_tracked_allocation_that_fails_changes_nothing(version: u32) {
    let report = sweep_on(version, |rig| {
        let mut rank = Rank::alone(rig);
        let own = rank.block(Kind::Scratch, 1);
        let shareable = rank.manager.export(&own, 1)?;
        let state = |rank: &Rank| {
            (
                rig.ledger().live(),
                rank.manager.totals(),
                rank.process.usage(0),
            )
        };
        let (_import, imported) = attempt(rig, &mut rank, state, |rank| {
            rank.import(shareable, origin(0, &own), Kind::Scratch)
        });
        let (block, allocated) = attempt(rig, &mut rank, state, |rank| {
            rank.try_block(Kind::Offload, 1)
        });
        let (_, exported) = attempt(rig, &mut rank, state, |rank| rank.manager.export(&block, 1));
        imported.and(allocated).and(exported)
    });
    let tolerated = with_retain_release(
        version,
        &["hip.exchange_capture_mode", "hip.stream_priority_range"],
    );
    assert_eq!(absorbed(report), tolerated);
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn a_tracked_free_that_fails_is_untracked_once(
    version: u32,
    #[values(Kind::Persist, Kind::Offload)] kind: Kind,
) {
    let report = sweep_on(version, |rig| {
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
