//! Devices, connections, contexts and registrations.

use ginproof_fakes::Rig;
use ginproof_fakes::hip::{StreamCreate, StreamDestroy};
use ginproof_seams::abi::export::Plugin;
use ginproof_seams::hip::{HipError, StreamFlags};
use ginproof_seams::os::Fd;
use ginproof_seams::rma::*;
use rstest::rstest;
use serial_test::serial;
use tracing_test::traced_test;

use super::*;
use crate::rig;
use crate::traced::{exactly, messages};

#[rstest]
fn it_has_one_device_which_takes_gpu_memory_if_there_is_a_gpu(rig: Rig) {
    let (shm, device) = (Shm::default(), |mask| {
        Ok(NetProperties::new("shm", PointerType(mask), 8))
    });
    assert_eq!(
        (shm.devices(), shm.optional_calls()),
        (Ok(1), OptionalCalls::ALL)
    );
    assert_eq!(shm.properties(0), device(1));
    assert_eq!(
        refusal(&rig, shm.listen(1)),
        "InvalidArgument: there is no such device"
    );
    assert_eq!(shm.with_gpu(rig.hip()).properties(0), device(3));
}

#[test]
#[traced_test]
fn the_exported_plugin_says_why_it_has_no_gpu() {
    let mask = Shm::rma().unwrap().properties(0).unwrap().pointer_support;
    logs_assert(|lines| {
        let is_why = |it: &String| it.starts_with("INFO shm moves only host memory: ");
        let is_logged = messages(lines).iter().any(is_why);
        assert_eq!(is_logged, !mask.contains(PointerType::DEVICE));
        Ok(())
    });
}

#[test]
#[serial]
#[traced_test]
fn connect_checks_every_address() {
    let shm = Shm::default();
    let [(listener, ours), (closed, gone)] = [0, 1].map(|_| shm.listen(0).unwrap());
    shm.close_listener(closed).unwrap();
    let connect = |listener, other, rank| shm.connect(listener, &[other, ours], rank, None);
    let refusals = [
        connect(closed, gone, 0),
        connect(listener, gone, 0),
        connect(listener, gone, 2),
        connect(listener, Address([0; 128]), 1),
    ];
    assert_eq!(refusals, [Err(Status::InvalidArgument); 4]);
    assert_eq!(connect(listener, gone, 1), Err(Status::Remote));
    logs_assert(|lines| {
        insta::assert_snapshot!(messages(lines).join("\n"), @r"
        WARN RMA/Shm: there is no such listener
        WARN RMA/Shm: the address of rank 0 is not this listener's
        WARN RMA/Shm: the address of rank 2 is not this listener's
        WARN RMA/Shm: the address of rank 0 is not from this version of the plugin
        WARN RMA/Shm: cannot reach rank 0, which has gone or is on another machine: Connection refused (os error 111)
        ");
        Ok(())
    });
}

#[test]
#[traced_test]
fn a_rank_that_calls_twice_is_refused() {
    let shm = Shm::default();
    let (listener, ours) = shm.listen(0).unwrap();
    let twice = shm.connect(listener, &[ours, ours], 0, Some(Abort::raised()));
    assert_eq!(twice, Err(Status::InvalidUsage));
    logs_assert(|lines| {
        let why = "RMA/Shm: rank 0 connected twice, or is not one of ours";
        assert!(matches!(lines, [line] if line.contains(" WARN ") && line.ends_with(why)));
        Ok(())
    });
}

#[test]
#[traced_test]
fn the_abort_flag_ends_a_wait_for_a_peer() {
    let shm = Shm::default();
    let [(listener, ours), (_, absent)] = [0, 1].map(|_| shm.listen(0).unwrap());
    let aborted = shm.connect(listener, &[ours, absent], 0, Some(Abort::raised()));
    assert_eq!(aborted, Err(Status::Internal));
    logs_assert(exactly(&["WARN RMA/Shm: the communicator was aborted"]));
}

#[rstest]
fn a_flag_that_is_0_ends_nothing_and_later_ends_a_registration(rig: Rig) {
    let flag = Abort::default();
    assert_set_up_ends();
    let (shm, buffer) = (Shm::default(), rig.host_buffer("buf", 8));
    let listeners = [0, 1].map(|_| shm.listen(0).unwrap());
    let (addresses, abort) = (listeners.map(|(_, address)| address), Some(flag.clone()));
    let connect =
        |rank: usize| shm.connect(listeners[rank].0, &addresses, rank as u32, abort.clone());
    let [coll, _] = together(connect).map(Result::unwrap);
    flag.raise();
    let aborted = shm.register(coll, buffer.region(), MrFlags::NONE);
    assert_eq!(
        refusal(&rig, aborted),
        "Internal: the communicator was aborted"
    );
    assert_eq!(
        refusal(&rig, shm.deregister(coll, Mr(1))),
        "InvalidArgument: there is no such registration"
    );
}

#[rstest]
fn a_context_is_refused_only_for_peers_that_cannot_be(rig: Rig) {
    let [Rank { shm, coll, .. }, _, _, _] = connect(Shm::default);
    let create = |peers| shm.create_context(coll, config(1, peers));
    for peers in [Peers::Stride(2), Peers::Stride(4), Peers::List(vec![0, 3])] {
        create(peers).unwrap();
    }
    let bad = [
        Peers::Stride(3),
        Peers::Stride(0),
        Peers::List(vec![0, 4]),
        Peers::List(vec![-1]),
    ];
    insta::assert_snapshot!(bad.map(|peers| refusal(&rig, create(peers))).join("\n"), @r"
    Internal: a rank stride of 3 does not divide 4 ranks
    Internal: a rank stride of 0 does not divide 4 ranks
    InvalidArgument: there is no such rank
    InvalidArgument: there is no such rank
    ");
    assert_eq!(
        shm.coll_properties(coll),
        Ok(CollProperties::default().flushes_all_puts_on_any_signal(false))
    );
}

#[rstest]
fn closing_a_connection_ends_its_handles_and_no_others(rig: Rig) {
    let [Rank { shm, coll, set }] = connect(Shm::default);
    let (listener, address) = shm.listen(0).unwrap();
    let other = shm.connect(listener, &[address], 0, None).unwrap();
    let other_set = shm
        .create_context(other, config(1, Peers::Stride(1)))
        .unwrap();
    shm.close_coll(coll)
        .and(shm.close_listener(listener))
        .unwrap();
    let refusals = [
        refusal(&rig, shm.close_coll(coll)),
        refusal(&rig, shm.coll_properties(coll)),
        refusal(&rig, shm.progress(set)),
        refusal(&rig, shm.destroy_context(set)),
        refusal(&rig, shm.close_listener(listener)),
    ];
    let gone = ["connection", "connection", "context", "context", "listener"];
    assert_eq!(
        refusals,
        gone.map(|what| format!("InvalidArgument: there is no such {what}"))
    );
    assert_eq!(shm.destroy_context(other_set), Ok(()));
}

#[rstest]
fn gpu_memory_needs_a_gpu_and_a_dmabuf_is_refused(rig: Rig) {
    let ([end], buffer) = (connect(Shm::default), rig.device_buffer("buf", 8));
    assert_eq!(
        refusal(&rig, end.register(buffer.region())),
        "InvalidUsage: pointer type 2 is not supported"
    );
    let dmabuf = end
        .shm
        .register_dmabuf(end.coll, buffer.region(), Fd(-1), 0, MrFlags::NONE);
    assert_eq!(
        refusal(&rig, dmabuf),
        "InvalidUsage: pointer type 4 is not supported"
    );
}

#[rstest]
fn a_registration_fails_on_every_rank_or_on_none(rig: Rig) {
    let ends = connect::<2>(|| Shm::default().with_gpu(rig.hip()));
    let buffers = [rig.host_buffer("host", 8), rig.device_buffer("device", 8)];
    let regions = buffers.each_ref().map(Buffer::region);
    let _fail = rig
        .on::<StreamCreate>()
        .once()
        .fail(HipError::OUT_OF_MEMORY);
    let [ours, theirs] = together(|rank| ends[rank].register(regions[rank]));
    assert_eq!(
        refusal(&rig, ours),
        "Remote: rank 1 could not register its memory"
    );
    assert_eq!(theirs, Err(Status::Hip));
    assert_eq!(
        together(|rank| ends[rank].register(regions[rank])),
        [Ok(Mr(2)); 2]
    );
}

/// The default stream would wait for a kernel that is waiting for the copy.
#[rstest]
fn gpu_memory_is_copied_on_a_stream_that_waits_for_no_other(rig: Rig) {
    let _blocking = rig
        .on::<StreamCreate>()
        .when(|call| call.flags != StreamFlags::NonBlocking)
        .never();
    let pair = Pair::on_gpu(&rig, 8);
    let ((), calls) = rig.record(|| pair.finish(&pair.ours, pair.put(pair.transfer(0, 0, 8))));
    assert_eq!(
        calls.names(),
        ["hip.memcpy_async", "hip.stream_synchronize"].repeat(2)
    );

    let _stuck = rig
        .on::<StreamDestroy>()
        .once()
        .fail(HipError::INVALID_VALUE);
    assert_eq!(pair.ours.shm.deregister(pair.ours.coll, pair.mr), Ok(()));
    assert_eq!(
        rig.take_logs().warnings(),
        ["RMA/Shm: could not destroy a stream: HIP error 1"]
    );
}
