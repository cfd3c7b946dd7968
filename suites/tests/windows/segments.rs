//! Memory of several segments, and the slots of a registration.

use ginproof_fakes::bootstrap::{AllGather, FetchFd};
use ginproof_fakes::rma::Connect;
use ginproof_seams::PointerType;
use ginproof_seams::hip::Vendor;
use ginproof_seams::rma::Mr;

use crate::job::*;

const USAGE: Result<(), Status> = Err(Status::InvalidUsage);

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn a_team_maps_each_others_segments_however_many(version: u32) {
    let rig = rig_on(version);
    let job = Job::local(&rig, one_host(2));
    let buffers = job.buffers(&[
        &[Gpu(4)],
        &[Gpu(1), by_version(version, Gpu(2), Host(2)), Gpu(1)],
    ]);
    let windows = job.register(&buffers);
    let contents = [0, 1].map(|rank| {
        (0..4 * PAGE)
            .map(|at| (rank + at / PAGE * 2) as u8)
            .collect::<Vec<_>>()
    });
    (0..2).for_each(|rank| rig.write_device(buffers[rank].0, &contents[rank]));
    for (rank, window) in job.ranks.iter().zip(windows) {
        let team = rank.info(window.unwrap()).team;
        assert!([0, 1].map(|of| rig.read_device(team[of], 4 * PAGE)) == contents);
    }
}

/// Each case is the switch, rank 1's first segment, and the imports of rank 0, whose first
/// segment is a page of host memory. Its second is on the GPU, as is rank 1's.
#[rstest]
#[case(0, Host(1), 2)]
#[case(1, Host(1), 1)]
#[case(1, Host(2), 2)]
#[case(1, Gpu(1), 2)]
fn our_own_host_segment_can_stand_in_for_a_peers(
    rig: Rig,
    #[case] reuse: u8,
    #[case] theirs: Pages,
    #[case] imports: usize,
) {
    rig.set_param("NCCL_SYM_REUSE_SYSMEM_HANDLES", reuse);
    Job::local(&rig, one_host(2)).windows(&[&[Host(1), Gpu(1)], &[theirs, Gpu(1)]]);
    let owners = rig.journal().of::<FetchFd>();
    assert_eq!(
        [0, 1].map(|rank| owners.iter().filter(|call| call.owner == rank).count()),
        [imports; 2]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w7_device_memory_is_one_registration_and_must_be_one_segment(rig: Rig) {
    let job = Job::active(&rig, one_host(2));
    let window = job.windows(&[&[Gpu(1)], &[Gpu(2)]])[1];
    assert_eq!(job.ranks[1].info(window).gin.len(), 1);
    let _unregistered = rig.on::<Register>().never();
    assert_eq!(job.attempt(&[&[Gpu(2)], &[Gpu(1), Gpu(1)]]), [USAGE; 2]);
}

#[rstest]
fn w8_unequal_counts_are_refused_before_sizes_are_exchanged(rig: Rig) {
    let job = Job::active(&rig, one_host(2));
    let _no_sizes = rig
        .on::<AllGather>()
        .when(|call| matches!(call.bytes.len(), 8 | 16))
        .never();
    assert_eq!(job.attempt(&[&[Gpu(2)], &[Gpu(1), Host(1)]]), [USAGE; 2]);
}

#[rstest]
fn w8_a_host_segment_on_any_rank_needs_equal_sizes_on_all(rig: Rig) {
    let job = Job::active(&rig, apart(3));
    let (mixed, same): (&[_], &[_]) = (&[Gpu(1), Host(2)], &[Gpu(1), Gpu(2)]);
    assert_eq!(job.attempt(&[mixed, same, &[Gpu(2), Gpu(1)]]), [USAGE; 3]);
    assert_eq!(job.attempt(&[mixed, same, same]), [Ok(()); 3]);
}

#[rstest]
fn w9_w11_segments_register_in_order_on_each_connection_in_order(rig: Rig) {
    let job = Job::active(&rig, one_host(1));
    let (_, calls) = rig.record(|| job.windows(&[&[Gpu(1), Host(2), Gpu(3)]]));
    assert_snapshot!(calls.only(&["rma."]), @"
    rma.register(coll#0, buf0, 4096) -> mr#0
    rma.register(coll#1, buf0, 4096) -> mr#1
    rma.register(coll#0, buf0+4096, 8192) -> mr#2
    rma.register(coll#1, buf0+4096, 8192) -> mr#3
    rma.register(coll#0, buf0+12288, 12288) -> mr#4
    rma.register(coll#1, buf0+12288, 12288) -> mr#5
    ");
}

#[rstest]
#[case(Vendor::Hip, PointerType::DEVICE)]
#[case(Vendor::Cuda, PointerType::HOST)]
fn w9_only_cuda_passes_a_host_segment_as_host_memory(
    rig: Rig,
    #[case] vendor: Vendor,
    #[case] second: PointerType,
) {
    rig.hip().configure(|runtime| runtime.vendor = vendor);
    Job::active(&rig, one_host(1)).windows(&[&[Gpu(1), Host(1)]]);
    let types = rig
        .journal()
        .of::<Register>()
        .into_iter()
        .map(|call| call.region.pointer_type());
    assert_eq!(
        types.step_by(2).collect::<Vec<_>>(),
        [PointerType::DEVICE, second]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w9_a_numa_segment_is_listed_as_one(rig: Rig) {
    rig.hip().configure(|runtime| runtime.vendor = Vendor::Cuda);
    let job = Job::local(&rig, one_host(1));
    let rank = &job.ranks[0];
    let block = rank.process.host_vmm(8, FD).unwrap();
    let window = rank.register(block.address(), 8, Flags::default()).unwrap();
    assert_eq!(descriptor(&rig, window).segments, [([0; 4], 4096, 3)]);
}

#[rstest]
#[case(0, true, USAGE)]
#[case(1, false, Err(Status::InvalidArgument))]
fn w10_host_segments_need_dmabuf(
    rig: Rig,
    #[case] enabled: u8,
    #[case] supported: bool,
    #[case] result: Result<(), Status>,
) {
    rig.set_param("NCCL_DMABUF_ENABLE", enabled);
    let job = Job::with(&rig, one_host(1), |options, mut backend| {
        backend.dmabuf = supported;
        options.gin = Some(backend);
    });
    job.ranks[0].create_device_comm(0, true).unwrap();
    assert_eq!(job.attempt(&[&[Gpu(1)]]), [Ok(())]);
    let _unregistered = rig.on::<Register>().never();
    assert_eq!(job.attempt(&[&[Gpu(1), Host(1)]]), [result]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w11_w13_a_null_handle_is_a_failure_and_is_never_deregistered(rig: Rig) {
    let job = Job::active(&rig, one_host(1));
    let _null = rig.on::<Register>().nth(2).returns(Ok(Mr::NULL));
    let (results, calls) = rig.record(|| job.attempt(&[&[Gpu(1)]]));
    assert_eq!(results, [Err(Status::System)]);
    assert_eq!(
        calls.only(&["rma.dereg"]).to_string(),
        "rma.deregister(coll#0, mr#0)\n"
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w11_strict_ordering_is_passed_to_every_registration(
    rig: Rig,
    #[values(false, true)] strict_ordering: bool,
) {
    let job = Job::active(&rig, apart(2));
    let buffers = job.buffers(&[&[Gpu(1)]]);
    let flags = Flags {
        strict_ordering,
        ..Flags::default()
    };
    job.each(|rank| rank.register(buffers[rank.index].0, 8, flags).unwrap());
    let asked = rig.journal().of::<Register>().into_iter();
    let asked = asked.map(|call| (call.flags.force_strong_order, call.flags.signal_never_reset));
    assert_eq!(asked.collect::<Vec<_>>(), [(strict_ordering, false); 8]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn rma_connects_once_and_takes_only_memory_of_one_segment_on_every_rank(rig: Rig) {
    let job = Job::networked(&rig, apart(2));
    let slots = |shapes| job.ranks[0].info(job.windows(shapes)[0]).rma.len();
    assert_eq!(slots(&[&[Gpu(2)], &[Gpu(1), Gpu(1)]]), 0);
    assert_eq!(slots(&[&[Gpu(2)]]), 2);
    assert_eq!(rig.journal().of::<Connect>().len(), 4);
}
