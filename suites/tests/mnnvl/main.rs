//! The MNNVL check: its gates, the clique and the domain, and the export probe.

#[path = "../support/mod.rs"]
mod support;

use ginproof_fakes::bootstrap::Ranks;
use ginproof_fakes::heap::Allocate;
use ginproof_memory::manager::Manager;
use ginproof_memory::mnnvl::{Discovery, check};
use ginproof_memory::{Communicator, Fabric, FabricState, Peer};
use support::*;

/// A rank for each cluster and clique, each on a machine of its own.
fn peers(places: &[(u8, u32)]) -> Vec<Peer> {
    let peer = |(host, &(last, clique)): (u64, &(u8, u32))| {
        let (mut peer, mut cluster) = (Peer::new(host, 0, 0), [0; 16]);
        cluster[15] = last;
        peer.fabric = Some(Fabric {
            state: FabricState::Active,
            cluster,
            clique,
        });
        peer
    };
    (0..).zip(places).map(peer).collect()
}

fn pair() -> Vec<Peer> {
    peers(&[(1, 1), (1, 1)])
}

fn rank_of(rig: &Rig, process: &Allocators, rank: u32, peers: &[Peer]) -> Communicator {
    rig.hip().configure_devices(|device| device.fabric = true);
    rig.join(process, &Ranks::new(rig, peers.len() as u32), rank, peers)
}

/// Checks as `rank`. Only a success may change the process's handle type (V6).
fn checked(rig: &Rig, rank: u32, peers: &[Peer]) -> Result<Discovery, Error> {
    let process = rig.vmm_allocators();
    let found = check(&rank_of(rig, &process, rank, peers), None, true);
    let is_on = found.as_ref().is_ok_and(Discovery::enabled);
    assert_eq!(process.handle_type() == HandleType::Fabric, is_on);
    found
}

fn figures(found: Discovery) -> (bool, Vec<u32>, Option<usize>, usize) {
    (
        found.enabled(),
        found.clique(),
        found.clique_rank(),
        found.domain_size(),
    )
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case("", 2, true, true)]
#[case("", 1, true, false)]
#[case("", 2, false, false)]
#[case("1", 1, false, true)]
#[case("0", 2, true, false)]
fn it_runs_when_forced_or_across_machines_with_p2p(
    rig: Rig,
    #[case] enable: &str,
    #[case] hosts: u64,
    #[case] p2p: bool,
    #[case] runs: bool,
) {
    rig.set_param("NCCL_MNNVL_ENABLE", enable);
    let mut peers = pair();
    peers[1].host = hosts - 1;
    let comm = rank_of(&rig, &rig.vmm_allocators(), 0, &peers);
    assert_eq!(check(&comm, None, p2p).unwrap().enabled(), runs);
}

#[rstest]
fn a_switch_that_is_no_number_gets_a_warning_and_the_default(rig: Rig) {
    rig.set_param("NCCL_MNNVL_ENABLE", "no");
    assert!(checked(&rig, 0, &pair()).unwrap().enabled());
    let warning = r#"NCCL_MNNVL_ENABLE="no" is not a 64-bit integer; using 2"#;
    assert_eq!(rig.take_logs().warnings(), [warning]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn v1_it_is_off_without_cumem_or_fabric_handles_before_anything_is_asked(rig: Rig) {
    let _untouched = rig.on::<calls::TakeLastError>().never();
    let comm = rank_of(&rig, &rig.allocators(), 0, &pair());
    assert!(!check(&comm, None, true).unwrap().enabled());
    let mut peers = pair();
    peers[1].fabric = None;
    assert_eq!(
        figures(checked(&rig, 0, &peers).unwrap()),
        (false, vec![], None, 0)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case(FabricState::Unconfigured, false)]
#[case(FabricState::Configured, false)]
#[case(FabricState::Ready, true)]
#[case(FabricState::Active, true)]
#[case(FabricState::Failed, false)]
fn v1_every_fabric_must_be_up(rig: Rig, #[case] state: FabricState, #[case] on: bool) {
    let mut peers = pair();
    peers[1].fabric.as_mut().unwrap().state = state;
    assert_eq!(checked(&rig, 0, &peers).unwrap().enabled(), on);
    assert_eq!(rig.journal().of::<calls::TakeLastError>().len(), 1);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn v2_the_domain_is_our_cluster_and_the_clique_our_part_of_it(rig: Rig) {
    let peers = peers(&[(1, 7), (2, 7), (1, 8), (1, 7), (1, 7), (1, 7)]);
    assert_eq!(
        figures(checked(&rig, 4, &peers).unwrap()),
        (true, vec![0, 3, 4, 5], Some(2), 5)
    );
    insta::allow_duplicates! {
        assert_snapshot!(rig.take_logs(), @"
        INFO NCCL_CUMEM_ENABLE is set to 1
        INFO MNNVL is on: a clique of 4 in a domain of 5
        ");
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn v2_no_memory_for_the_list_is_a_system_error(rig: Rig) {
    let _full = rig.on::<Allocate>().fail(Status::System);
    assert_eq!(status(checked(&rig, 0, &pair())), Err(Status::System));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn v3_a_rank_without_a_cluster_ends_the_scan(rig: Rig) {
    let peers = peers(&[(1, 7), (1, 7), (0, 7), (1, 7)]);
    assert_eq!(
        figures(checked(&rig, 1, &peers).unwrap()),
        (false, vec![0, 1], Some(1), 2)
    );
    assert_eq!(
        figures(checked(&rig, 3, &peers).unwrap()),
        (false, vec![0, 1], None, 2)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn v4_it_takes_company_in_the_domain_and_the_fabric_api(rig: Rig) {
    let found = |places| figures(checked(&rig, 0, &peers(places)).unwrap());
    assert_eq!(found(&[(1, 7), (2, 7)]), (false, vec![0], Some(0), 1));
    assert_eq!(found(&[(1, 7), (1, 8)]), (true, vec![0], Some(0), 2));
    rig.hip().configure(|runtime| runtime.fabric_api = false);
    assert_eq!(found(&[(1, 7), (1, 7)]), (false, vec![0, 1], Some(0), 2));
}

#[rstest]
fn v5_the_probe_allocates_exports_and_frees(rig: Rig) {
    let comm = rank_of(&rig, &rig.vmm_allocators(), 0, &pair());
    let manager = std::sync::Arc::new(Manager::start(&comm));
    let tracker = manager.clone();
    let _tracked = rig.on::<calls::MemExport>().with(move |call, next| {
        assert_eq!(tracker.totals().local.offload, 2 << 20);
        next(call)
    });
    let (_found, calls) = rig.record(|| check(&comm, Some(&manager), true).unwrap());
    assert_snapshot!(vmm_calls(calls), @"
    hip.granularity(Device(0) Fabric uncached rdma, Minimum) -> 4096
    hip.mem_create(2097152, Device(0) Fabric uncached rdma) -> mem#0
    hip.address_reserve(2097152, 4096) -> va#0
    hip.mem_map(va#0, 2097152, mem#0)
    hip.mem_set_access(va#0, 2097152, Device(0) rw)
    hip.mem_retain(va#0) -> mem#0
    hip.mem_export(mem#0, Fabric) -> fabric
    hip.mem_release(mem#0)
    hip.mem_unmap(va#0, 2097152)
    hip.mem_release(mem#0)
    hip.address_free(va#0, 2097152)
    ");
    assert_eq!(manager.totals(), Default::default());
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn v5_a_failed_probe_warns_and_is_a_system_error(rig: Rig) {
    let _refused = rig
        .on::<calls::MemCreate>()
        .once()
        .fail(HipError::NOT_SUPPORTED);
    assert_eq!(
        checked(&rig, 0, &pair()).err(),
        Some(Error::Fabric("allocated"))
    );
    let _refused = rig.on::<calls::MemExport>().fail(HipError(12345));
    assert_eq!(status(checked(&rig, 0, &pair())), Err(Status::System));
    insta::allow_duplicates! {
        assert_snapshot!(rig.take_logs().warnings().join("\n"), @"
        MNNVL: could not create physical memory: HIP error 801 (operation not supported)
        MNNVL: could not export memory: HIP error 12345
        ");
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn v5_a_failed_free_wins_over_a_failed_export(rig: Rig) {
    let _refused = rig.on::<calls::MemExport>().fail(BROKEN);
    let _stuck = rig.on::<calls::AddressFree>().fail(BROKEN);
    assert_eq!(status(checked(&rig, 0, &pair())), Err(Status::Hip));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn v6_after_a_success_new_memory_has_fabric_handles(rig: Rig) {
    let process = rig.vmm_allocators();
    check(&rank_of(&rig, &process, 0, &pair()), None, true).unwrap();
    let block = process.device(1, ginproof_memory::Fill::Raw, None).unwrap();
    assert_eq!(status(block.export(HandleType::Fabric)), Ok(()));
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn a_failed_check_changes_nothing(version: u32) {
    let report = sweep_on(version, |rig| {
        let process = rig.vmm_allocators();
        let mut comm = rank_of(rig, &process, 0, &pair());
        let manager = Manager::start(&comm);
        let state = |_: &_| (rig.ledger().live(), process.handle_type(), manager.totals());
        let (found, first) = attempt(rig, &mut comm, state, |comm| {
            check(comm, Some(&manager), true)
        });
        assert!(found.enabled());
        first
    });
    let tolerated = [
        "hip.exchange_capture_mode",
        "hip.get_device",
        "hip.stream_priority_range",
    ];
    assert_eq!(absorbed(report), with_retain_release(version, &tolerated));
}
