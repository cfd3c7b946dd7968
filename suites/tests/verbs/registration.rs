//! Registration: its ordering, DMA-BUFs, and ranks that differ.

use ginproof_fakes::memory::Buffer;
use ginproof_fakes::verbs::{RegDmaBufMr, RegMr};
use ginproof_fakes::{Calls, Finding, Rig};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{DmaBufMapping, Hip};
use ginproof_seams::os::Fd;
use ginproof_seams::rma::{Mr, MrFlags, Place, Rma, Transfer};
use ginproof_seams::verbs::Errno;
use ginproof_seams::{PointerType, Region, Status};
use insta::assert_snapshot;
use rstest::rstest;

use crate::cluster::*;
use crate::rig;

fn into(bench: &Bench, mr: Mr, size: u64) -> Transfer {
    let source = bench.transfer(0, 0, size).source;
    Transfer::new(source, Place { mr, offset: 0 }, size)
}

/// R17: a signal that overtook its put would announce data that is not there yet.
#[rstest]
#[case::by_default(false, "", true)]
#[case::forced_strong(true, "1", false)]
#[case::turned_off(false, "0", false)]
fn ordering_is_relaxed_unless_it_is_forced(
    rig: Rig,
    #[case] force_strong_order: bool,
    #[case] variable: &str,
    #[case] relaxed: bool,
) {
    rig.set_param("NCCL_IB_PCI_RELAXED_ORDERING", variable);
    let buffers = [rig.host_buffer("buf", 8)];
    let cluster = Cluster::of(&rig, 1);
    let flags = MrFlags::NONE.force_strong_order(force_strong_order);
    let (_, calls) = rig.record(|| cluster.register(&buffers, flags));
    let access = format!("Access {{ remote: true, relaxed_ordering: {relaxed} }}");
    let expected = format!("ibv.reg_mr(pd#1, buf, 8, {access}) -> key#0\n");
    assert_eq!(calls.to_string(), expected);
}

/// Two small buffers, and the DMA-BUF that holds them both.
fn sharing_a_dmabuf(rig: &Rig) -> ([Buffer; 2], Fd) {
    let buffers = ["first", "second"].map(|name| rig.device_buffer(name, 8));
    let start = DevicePtr(buffers[0].region().address());
    let fd = rig.hip().export_dmabuf(start, 8, DmaBufMapping::Default);
    (buffers, fd.unwrap())
}

/// Registers the second buffer at `offset` and puts to it. Gives the calls of the
/// registration, and which buffers were written.
fn written_through(rig: &Rig, offset: u64) -> Result<(Calls, [bool; 2]), Status> {
    let ((buffers, fd), bench) = (sharing_a_dmabuf(rig), Bench::of(rig, 1));
    let (verbs, coll) = (bench.verbs(), bench.cluster.colls[0]);
    let (mr, calls) =
        rig.record(|| verbs.register_dmabuf(coll, buffers[1].region(), fd, offset, MrFlags::NONE));
    // SAFETY: the test exported it.
    unsafe { rig.host().os.close(fd) }.unwrap();
    bench.finish(bench.put_to(0, into(&bench, mr?, 8)));
    let written = [0, 1].map(|at| buffers[at].read() == initial(0)[..8]);
    Ok((calls, written))
}

/// R8.
#[rstest]
fn a_dmabuf_is_registered_at_its_offset_and_stays_the_callers(rig: Rig) {
    let (calls, written) = written_through(&rig, 4096).unwrap();
    assert_eq!(written, [false, true]);
    assert_snapshot!(calls, @"ibv.reg_dmabuf_mr(pd#1, second, 8, fd#0, 4096, Access { remote: true, relaxed_ordering: true }) -> key#2");
}

#[rstest]
fn the_card_goes_by_the_offset_and_not_by_the_address(rig: Rig) {
    let message = "second was registered at offset 0 of fd#0, where other memory lies";
    rig.expect(Finding::misuse(message));
    assert_eq!(written_through(&rig, 0).unwrap().1, [true, false]);
}

#[rstest]
fn an_offset_must_agree_with_the_address_within_a_page(rig: Rig) {
    assert_eq!(written_through(&rig, 4104).err(), Some(System));
}

/// R8.
#[rstest]
fn a_refusal_on_one_rank_fails_all_so_that_all_retry_together(rig: Rig) {
    let ((buffers, fd), cluster) = (sharing_a_dmabuf(&rig), Cluster::of(&rig, 3));
    let _refuse =
        (rig.on::<RegDmaBufMr>().when(|call| call.offset != 0).once()).fail(Errno::INVALID);
    let register = || {
        cluster.each(|verbs, rank, coll| {
            let which = usize::from(rank == 1);
            let (region, offset) = (buffers[which].region(), 4096 * which as u64);
            (verbs.register_dmabuf(coll, region, fd, offset, MrFlags::NONE)).err()
        })
    };
    let before = rig.ledger().live();
    assert_eq!(register(), [Remote, System, Remote].map(Some));
    assert_eq!(rig.ledger().live(), before);
    let why = "could not register a DMA-BUF: Invalid argument (os error 22)";
    assert_eq!(warnings(&rig)[..2], [why, "the call failed on rank 1"]);
    assert_eq!(register(), [None; 3]);
    // SAFETY: the test opened it.
    unsafe { rig.host().os.close(fd) }.unwrap();
}

#[rstest]
fn gpu_memory_that_the_card_cannot_reach_is_refused(rig: Rig) {
    configure(&rig, |machine| machine.cards[0].info.peer_memory = false);
    let refused = Cluster::of(&rig, 1).register(&[rig.device_buffer("buf", 8)], MrFlags::NONE);
    assert_eq!(refused, [Err(System)]);
    assert_warnings(
        &rig,
        ["could not register memory: Bad address (os error 14)"],
    );
}

#[rstest]
fn each_ranks_share_has_its_own_size_and_may_be_empty(rig: Rig) {
    let buffer = rig.host_buffer("buf", 16);
    let bench = Bench::of(&rig, 2);
    // SAFETY: the range is empty.
    let shares = [
        unsafe { Region::new(0, 0, PointerType::HOST) },
        buffer.region(),
    ];
    let once = rig.on::<RegMr>().with(|call, next| next(call));
    let mrs =
        (bench.cluster).each(|verbs, rank, coll| verbs.register(coll, shares[rank], MrFlags::NONE));
    assert_eq!(once.fired(), 1);
    let put = |peer, size| bench.put_to(peer, into(&bench, mrs[0].unwrap(), size));
    bench.finish(put(1, 16));
    assert_eq!(buffer.read(), initial(0)[..16]);
    assert_eq!([put(1, 17), put(0, 1)], [Err(InvalidArgument); 2]);
    assert_eq!(bench.flush(0, mrs[0].unwrap()), Ok(None));
    let coll = bench.cluster.colls[0];
    assert_eq!(bench.verbs().deregister(coll, mrs[0].unwrap()), Ok(()));
}

#[rstest]
fn a_buffer_registered_twice_outlives_the_first_deregistration(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    let (verbs, coll, first) = (bench.verbs(), bench.cluster.colls[0], bench.windows[0]);
    let mr = bench.cluster.register(&bench.buffers, MrFlags::NONE)[0].unwrap();
    let (_, calls) = rig.record(|| verbs.deregister(coll, first).unwrap());
    let calls = calls.to_string();
    assert!(calls.starts_with("ibv.dereg_mr(key#"), "{calls}");
    assert_eq!(verbs.deregister(coll, first), Err(InvalidArgument));
    assert_eq!(bench.put_to(1, bench.hinted(8)), Err(InvalidArgument));
    let start = Place { mr, offset: 0 };
    bench.finish(bench.put_to(1, Transfer::new(start, start, 64)));
    assert_eq!(bench.buffers[1].read(), initial(0));
}

#[rstest]
fn a_window_belongs_to_its_connection(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    let foreign = bench.put_to(1, into(&bench, bench.windows[1], 8));
    assert_eq!(foreign, Err(InvalidArgument));
    assert_warnings(&rig, ["there is no such registration"]);
}
