//! Giving memory back.

use ginproof_fakes::bootstrap::Barrier;

use crate::job::*;

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m6_a_second_suspend_is_refused(rig: Rig) {
    let rank = Rank::alone(&rig);
    assert_eq!(
        [rank.suspend(), rank.suspend()],
        [Ok(()), Err(Status::InvalidUsage)]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m6_nothing_is_touched_unless_every_gpu_is_idle(rig: Rig, #[values(true, false)] gpu: bool) {
    let job = Job::of(&rig, one_host(2));
    let _blocks = [0, 1].map(|rank| job.own(rank, FD, 1));
    let (_failing, error) = match gpu {
        true => (
            rig.on::<calls::DeviceSynchronize>().nth(2).fail(BROKEN),
            Status::Hip,
        ),
        false => (
            rig.on::<Barrier>().nth(2).fail(Status::Timeout),
            Status::Timeout,
        ),
    };
    let _untouched = rig.on::<calls::MemUnmap>().never();
    let results = job.each(Rank::suspend);
    assert!(
        results.contains(&Err(error)) && results.contains(&Err(Status::Remote)),
        "{results:?}"
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m7_imports_go_first_and_then_locals_each_newest_first(rig: Rig) {
    let rank = Rank::alone(&rig);
    let named = |name, block: ginproof_memory::Block| {
        rig.hip().rename(block.address(), name);
        block
    };
    let offload = named("offload", rank.block(Kind::Offload, 1));
    let shareable = rank.manager.export(&offload, 1).unwrap();
    let import = rank.import(shareable, origin(0, &offload), Kind::Offload);
    let import = named("import", import.unwrap());
    let scratch = named("scratch", rank.block(Kind::Scratch, 2));
    let _persist = rank.block(Kind::Persist, 4);

    let (_, calls) = rig.record(|| rank.suspend().unwrap());
    insta::allow_duplicates! {
        assert_snapshot!(calls.only(&["hip.device_s", "hip.mem", "hip.host", "hip.address", "os."]), @"
        hip.device_synchronize()
        hip.mem_unmap(import, 4096)
        hip.mem_release(import)
        hip.mem_unmap(scratch, 8192)
        hip.mem_release(scratch)
        hip.host_malloc(4096, 0x10000002) -> pin#0
        hip.memcpy(pin#0, offload, 4096, DeviceToHost)
        os.close(fd#0)
        hip.mem_unmap(offload, 4096)
        hip.mem_release(offload)
        ");
    }
    assert_eq!(
        rank.states(&[offload, import, scratch]),
        [EntryState::Released; 3]
    );
    assert_eq!(rig.hip().used_memory(0), 4 * PAGE);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m7_an_import_without_a_handle_is_only_unmapped(rig: Rig) {
    let (rank, (address, handles)) = (Rank::alone(&rig), map_segments(&rig, &[(PAGE, GPU)]));
    rig.hip().mem_release(handles[0]).unwrap();
    let (at, origin) = (at(address.0, PAGE), Origin { rank: 1, address });
    // SAFETY: the mapping is ours.
    unsafe { rank.manager.track_import(Kind::Scratch, at, origin) }.unwrap();
    let (_, calls) = rig.record(|| rank.suspend().unwrap());
    assert_eq!(vmm_calls(calls).names(), ["hip.mem_unmap"]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case("unmap", EntryState::Active)]
#[case("release", EntryState::Released)]
fn m8_m10_the_walk_goes_on_past_an_entry_and_a_retry_visits_what_is_active(
    rig: Rig,
    #[case] call: &str,
    #[case] state: EntryState,
) {
    let rank = Rank::alone(&rig);
    let blocks = [1; 3].map(|pages| rank.block(Kind::Scratch, pages));
    let _failing = match call {
        "unmap" => rig.on::<calls::MemUnmap>().nth(2).fail(BROKEN),
        _ => rig.on::<calls::MemRelease>().nth(2).fail(BROKEN),
    };
    assert_eq!(
        (rank.suspend(), rank.is_suspended()),
        (Err(Status::Hip), false)
    );
    let states = rank.states(&blocks);
    assert_eq!(states, [EntryState::Released, state, EntryState::Released]);
    let (retried, calls) = rig.record(|| rank.suspend());
    assert_eq!((retried, rank.is_suspended()), (Ok(()), true));
    assert_eq!(
        calls.of::<calls::MemUnmap>().len(),
        usize::from(state == EntryState::Active)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m9_a_failed_backup_stops_the_walk_and_keeps_no_buffer(
    rig: Rig,
    #[values(true, false)] copy: bool,
) {
    let rank = Rank::alone(&rig);
    let blocks = [Kind::Scratch, Kind::Offload, Kind::Scratch].map(|kind| rank.block(kind, 1));
    let _failing = match copy {
        true => rig.on::<calls::Memcpy>().fail(BROKEN),
        false => rig.on::<calls::HostMalloc>().fail(BROKEN),
    };
    assert_eq!(rank.suspend(), Err(Status::Hip));
    let states = rank.states(&blocks);
    assert_eq!(
        states,
        [EntryState::Active, EntryState::Active, EntryState::Released]
    );
    assert!(!rig.ledger().live().contains(&"pin#0".into()));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m9_an_empty_entry_cannot_be_offloaded(rig: Rig) {
    let rank = Rank::alone(&rig);
    let handle = ginproof_seams::hip::Handle(1);
    // SAFETY: the suspend stops before it unmaps anything.
    unsafe { rank.manager.track(Kind::Offload, at(8, 0), handle, FD) }.unwrap();
    assert_eq!(rank.suspend(), Err(Status::System));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn m10_no_rank_is_suspended_until_all_are(rig: Rig) {
    let job = Job::of(&rig, one_host(3));
    let _block = job.own(1, FD, 1);
    let _stuck = rig.on::<calls::MemUnmap>().once().fail(BROKEN);
    let results = job.each(|rank| (rank.manager.suspend(SUSPEND_MEM), rank.is_suspended()));
    assert_eq!([results[0], results[2]], [(Err(Error::Peer(1)), false); 2]);
    assert_eq!(job.each(Rank::suspend), [Ok(()); 3]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn b13_a_retried_suspend_has_one_backup_which_is_the_newer(rig: Rig) {
    let rank = Rank::alone(&rig);
    let block = rank.block(Kind::Offload, 1);
    let _stuck = rig.on::<calls::MemUnmap>().once().fail(BROKEN);
    assert_eq!(
        (rank.suspend(), rank.manager.totals().backups),
        (Err(Status::Hip), 0)
    );
    rig.write_device(block.address(), &[9]);
    assert_eq!(
        (rank.suspend(), rank.manager.totals().backups),
        (Ok(()), PAGE)
    );
    assert_eq!(
        (rank.resume(), rig.read_device(block.address(), 1)),
        (Ok(()), vec![9])
    );
}
