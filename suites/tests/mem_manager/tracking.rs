//! Entries and totals, and how a block's free deals with its entry.

use ginproof_fakes::heap::Allocate;
use ginproof_memory::Fill;
use ginproof_memory::manager::{ByKind, Totals};
use ginproof_seams::hip::{Handle, Shareable};

use crate::job::*;

const ORIGIN: Origin = Origin {
    rank: 1,
    address: DevicePtr(8),
};

fn track(manager: &Manager, kind: Kind, at: Allocation) -> Result<(), Status> {
    // SAFETY: no test that calls this suspends.
    status(unsafe { manager.track(kind, at, Handle(1), FD) })
}

fn track_import(manager: &Manager, kind: Kind, at: Allocation) -> Result<(), Status> {
    // SAFETY: as in `track`.
    status(unsafe { manager.track_import(kind, at, ORIGIN) })
}

fn by_kind(persist: usize, scratch: usize, offload: usize) -> ByKind {
    ByKind {
        persist,
        scratch,
        offload,
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m1_a_disabled_manager_tracks_nothing_and_refuses_the_rest(rig: Rig) {
    rig.set_param("NCCL_DISABLE_MEM_MANAGER", 1);
    let rank = Rank::alone(&rig);
    let (manager, block) = (&rank.manager, rank.block(Kind::Offload, 1));
    assert_eq!(track(manager, Kind::Scratch, at(0, 1)), Ok(()));
    assert_eq!(manager.mark_exported(DevicePtr(8), 1), Ok(()));
    assert_eq!(untrack(manager, DevicePtr(8)).unwrap().kind, Kind::Persist);
    assert_eq!(
        (manager.state(block.address()), manager.totals()),
        (None, Totals::default())
    );
    let refused = [
        rank.suspend(),
        rank.resume(),
        status(manager.stat(Stat::Total)),
    ];
    assert_eq!(refused, [Err(Status::InvalidUsage); 3]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m2_each_kind_has_a_total_for_local_and_for_imported_memory(rig: Rig) {
    let manager = Rank::alone(&rig).manager;
    for (index, kind) in (1..).zip([Kind::Persist, Kind::Scratch, Kind::Offload, Kind::Offload]) {
        track(&manager, kind, at(index, index as usize)).unwrap();
        track_import(&manager, kind, at(10 + index, 10 * index as usize)).unwrap();
    }
    let totals = manager.totals();
    assert_eq!(
        (totals.local, totals.imported),
        (by_kind(1, 2, 7), by_kind(10, 20, 70))
    );
    assert_eq!(
        [1, 2].map(|address| manager.state(DevicePtr(address))),
        [None, Some(EntryState::Active)]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m2_a_refused_entry_changes_no_total(rig: Rig) {
    let manager = Rank::alone(&rig).manager;
    track(&manager, Kind::Scratch, at(8, 1)).unwrap();
    assert_eq!(
        track(&manager, Kind::Scratch, at(0, 2)),
        Err(Status::Internal)
    );
    assert_eq!(
        track(&manager, Kind::Scratch, at(8, 2)),
        Err(Status::Internal)
    );
    let _full = rig.on::<Allocate>().fail(Status::System);
    assert_eq!(
        track(&manager, Kind::Scratch, at(16, 2)),
        Err(Status::System)
    );
    assert_eq!(manager.totals().local, by_kind(0, 1, 0));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m3_only_a_local_entry_can_be_exported_and_to_each_peer_once(rig: Rig) {
    let manager = Rank::alone(&rig).manager;
    track(&manager, Kind::Scratch, at(8, 1)).unwrap();
    track_import(&manager, Kind::Scratch, at(16, 1)).unwrap();
    let mark = |(address, peer)| manager.mark_exported(DevicePtr(address), peer);
    assert_eq!([(8, 1), (8, 2)].map(mark), [Ok(()); 2]);
    let errors = [(8, 1), (16, 1), (24, 1)].map(|call| mark(call).unwrap_err());
    assert_eq!(errors.map(Error::status), [Status::Internal; 3]);
    insta::allow_duplicates! {
        assert_snapshot!(errors.map(|error| error.to_string()).join("\n"), @"
        0x8 is exported to that rank already
        0x10 is imported
        0x18 has no entry
        ");
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m4_untracking_reports_the_entry_and_lowers_its_total(rig: Rig) {
    let manager = Rank::alone(&rig).manager;
    track(&manager, Kind::Offload, at(8, 3))
        .and(track(&manager, Kind::Offload, at(16, 5)))
        .unwrap();
    track_import(&manager, Kind::Scratch, at(24, 7)).unwrap();
    let active = |kind, bytes| {
        Ok(Untracked {
            kind,
            state: EntryState::Active,
            bytes,
        })
    };
    assert_eq!(untrack(&manager, DevicePtr(8)), active(Kind::Offload, 3));
    assert_eq!(untrack(&manager, DevicePtr(24)), active(Kind::Scratch, 7));
    assert_eq!(untrack(&manager, DevicePtr(8)), active(Kind::Persist, 0));
    let totals = manager.totals();
    assert_eq!(
        (totals.local, totals.imported),
        (by_kind(0, 0, 5), ByKind::default())
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m4_untracking_a_released_entry_frees_its_backup(rig: Rig) {
    let (rank, (start, handles)) = (Rank::alone(&rig), map_segments(&rig, &[(PAGE, GPU)]));
    let _other = rank.block(Kind::Offload, 2);
    // SAFETY: the memory is ours.
    unsafe {
        rank.manager
            .track(Kind::Offload, at(start.0, PAGE), handles[0], FD)
    }
    .unwrap();
    rank.suspend().unwrap();
    let (untracked, calls) = rig.record(|| untrack(&rank.manager, start).unwrap());
    assert_eq!(
        (untracked.state, calls.only(&["hip."]).names()),
        (EntryState::Released, vec!["hip.host_free"])
    );
    assert_eq!(rank.manager.totals().backups, 2 * PAGE);
    rig.hip().address_free(start, PAGE).unwrap();
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m4_an_entry_has_one_descriptor_which_goes_with_it(rig: Rig) {
    let rank = Rank::alone(&rig);
    let block = rank.block(Kind::Scratch, 1);
    let [first, second] = [1, 2].map(|peer| rank.manager.export(&block, peer).unwrap());
    assert!(matches!(first, Shareable::Fd(_)) && first == second);
    assert!(rig.ledger().live().contains(&"fd#0".into()));
    drop(block);
    assert_eq!(rig.ledger().live(), [""; 0]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m5_the_last_owner_frees_backups_and_released_addresses(rig: Rig) {
    let rank = Rank::alone(&rig);
    let _ = [Kind::Offload, Kind::Scratch].map(|kind| rank.block(kind, 1).into_raw());
    rank.suspend().unwrap();
    let split = rank.manager.share(&rig.alone(&rank.process));
    assert!(rig.record(|| drop(rank)).1.names().is_empty());
    assert_eq!(split.stat(Stat::Suspendable), Ok(2 * PAGE));
    drop(split);
    assert_eq!(rig.ledger().live(), [""; 0]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m5_the_last_owner_closes_descriptors_and_leaves_active_memory(rig: Rig) {
    let Rank { process, manager } = Rank::alone(&rig);
    let block = process
        .device(1, Fill::Raw, Some(manager.tracking(Kind::Scratch)))
        .unwrap();
    manager.export(&block, 1).unwrap();
    let start = block.into_raw();
    assert_eq!(
        rig.record(|| drop(manager)).1.names(),
        ["os.close", "heap.free"]
    );
    // SAFETY: the memory is ours.
    unsafe { process.adopt(start, 1) }.free().unwrap();
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a17_a_free_lowers_the_total_of_its_kind(
    rig: Rig,
    #[values(Kind::Persist, Kind::Scratch, Kind::Offload)] kind: Kind,
) {
    let rank = Rank::alone(&rig);
    let (_kept, mut freed) = (rank.block(kind, 1), rank.block(kind, 3));
    assert_eq!(
        (freed.free(), rank.manager.stat(Stat::Total)),
        (Ok(()), Ok(PAGE))
    );
    assert_eq!(rig.hip().used_memory(0), PAGE);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a17_a_persistent_import_lowers_the_imported_total(rig: Rig) {
    let rank = Rank::alone(&rig);
    let own = rank.block(Kind::Scratch, 1);
    let shareable = rank.manager.export(&own, 1).unwrap();
    let import = rank.import(shareable, ORIGIN, Kind::Persist);
    assert_eq!(rank.manager.totals().imported, by_kind(PAGE, 0, 0));
    drop(import);
    assert_eq!(rank.manager.totals().imported, ByKind::default());
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a17_a_free_during_a_suspend_calls_nothing_and_is_not_resumed(rig: Rig) {
    let rank = Rank::alone(&rig);
    let mut block = rank.block(Kind::Offload, 1);
    rank.suspend().unwrap();
    let (freed, calls) = rig.record(|| block.free());
    assert_eq!((freed, vmm_calls(calls).names()), (Ok(()), vec![]));
    assert_eq!(
        (rank.manager.totals(), rank.process.usage(0)),
        Default::default()
    );
    assert_eq!((rank.resume(), rig.ledger().live()), (Ok(()), vec![]));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a17_memory_that_is_active_during_a_suspend_is_freed(
    rig: Rig,
    #[values(Kind::Persist, Kind::Scratch)] kind: Kind,
) {
    let rank = Rank::alone(&rig);
    rank.suspend().unwrap();
    drop(rank.block(kind, 1));
    assert_eq!(rig.ledger().live(), [""; 0]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a17_an_entry_that_a_failed_suspend_released_has_only_its_addresses(rig: Rig) {
    let rank = Rank::alone(&rig);
    let (mut released, _stuck) = (rank.block(Kind::Scratch, 2), rank.block(Kind::Scratch, 1));
    let _failing = rig.on::<calls::MemUnmap>().once().fail(BROKEN);
    assert_eq!(rank.suspend(), Err(Status::Hip));
    let (_, calls) = rig.record(|| released.free().unwrap());
    assert_eq!(
        vmm_calls(calls).to_string(),
        "hip.address_free(va#0, 8192)\n"
    );
    assert_eq!(rank.process.usage(0).bytes, 4096);
}
