//! Teams, strides and switches.

use std::collections::BTreeSet;

use ginproof_fakes::bootstrap::Ranks;
use ginproof_memory::Communicator;
use ginproof_memory::windows::SingleProcess;

use crate::job::*;

const GIB: usize = 1 << 30;

fn on_hosts(hosts: &[u64]) -> Vec<Peer> {
    (0..)
        .zip(hosts)
        .map(|(rank, &host)| Peer::new(host, rank as u64, rank))
        .collect()
}

fn first_of(rig: &Rig, peers: &[Peer]) -> Communicator {
    let network = Ranks::new(rig, peers.len() as u32);
    rig.join(&rig.allocators(), &network, 0, peers)
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case(&[0, 0, 0, 0], "", 4)]
#[case(&[0, 0, 0, 0], "6", 2)]
#[case(&[0, 0, 0, 0], "-3", 4)]
#[case(&[0, 0, 0, 0, 1, 1], "", 2)]
#[case(&[0, 0, 0, 1, 1, 1], "", 3)]
#[case(&[0, 0, 1, 0, 0], "", 1)]
fn a_team_is_the_greatest_common_divisor(
    rig: Rig,
    #[case] hosts: &[u64],
    #[case] asked: &str,
    #[case] size: u32,
) {
    rig.set_param("NCCL_LSA_TEAM_SIZE", asked);
    let job = Job::local(&rig, on_hosts(hosts));
    for (rank, Rank { windows, .. }) in (0..).zip(&job.ranks) {
        assert_eq!(
            windows.team(),
            rank / size * size..rank / size * size + size
        );
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case("", [0, 0], 4)]
#[case("", [8 * GIB, GIB], 8)]
#[case("-1", [GIB, 8 * GIB + 1], 12)]
#[case("1", [GIB, 64 * GIB], 4)]
#[case("0x200000000", [GIB, 64 * GIB], 8)]
fn the_stride_is_asked_for_or_the_largest_gpu_in_steps_of_4_gib(
    rig: Rig,
    #[case] asked: &str,
    #[case] memories: [usize; 2],
    #[case] gib: usize,
) {
    rig.set_param("NCCL_WIN_STRIDE", asked);
    let mut peers = one_host(2);
    (peers[0].total_memory, peers[1].total_memory) = memories.into();
    assert_eq!(Job::local(&rig, peers).ranks[0].windows.stride(), gib * GIB);
}

#[test]
fn a_new_peer_claims_no_memory() {
    assert_eq!(Peer::new(1, 2, 3).total_memory, 0);
}

#[rstest]
#[case("NCCL_WIN_ENABLE", 1)]
#[case("NCCL_NUM_RMA_CTX", 1)]
#[case("NCCL_ELASTIC_BUFFER_REGISTER", 1)]
#[case("NCCL_SYM_REUSE_SYSMEM_HANDLES", 0)]
#[case("NCCL_DMABUF_ENABLE", 1)]
fn a_switch_that_is_no_number_gets_a_warning_and_the_default(
    rig: Rig,
    #[case] name: &str,
    #[case] default: i64,
) {
    rig.set_param(name, "on");
    let job = Job::networked(&rig, apart(2));
    assert!(job.ranks[0].windows.is_supported());
    let warning = format!(r#"{name}="on" is not a 64-bit integer; using {default}"#);
    let logs = rig.take_logs();
    assert_eq!(BTreeSet::from_iter(logs.warnings()), [&*warning].into());
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a_flat_range_that_overflows_is_refused(rig: Rig) {
    rig.set_param("NCCL_WIN_STRIDE", i64::MAX);
    let started = Windows::new(&first_of(&rig, &one_host(2)), Options::default());
    assert_eq!(status(started), Err(Status::InvalidArgument));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn without_support_a_window_is_null(
    rig: Rig,
    #[values("cumem", "windows", "p2p", "gin")] lacking: &str,
) {
    rig.set_param("NCCL_CUMEM_ENABLE", u8::from(lacking != "cumem"));
    rig.set_param("NCCL_WIN_ENABLE", u8::from(lacking != "windows"));
    let peers = if lacking == "gin" {
        apart(2)
    } else {
        one_host(2)
    };
    let mut options = Options::default();
    options.p2p = lacking != "p2p";
    let windows = Windows::new(&first_of(&rig, &peers), options).unwrap();
    let (window, calls) =
        rig.record(|| windows.register(region(DevicePtr(8), 8), Flags::default()));
    assert_eq!(
        (window.unwrap().window(), calls.names()),
        (Some(Window::NULL), vec![])
    );
    assert_eq!(
        status(windows.create_device_comm(0, false)),
        Err(Status::InvalidUsage)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w3_rma_takes_several_teams_contexts_and_every_rank(
    rig: Rig,
    #[values("nothing", "teams", "contexts", "a rank", "a back end")] lacking: &str,
) {
    rig.set_param(
        "NCCL_NUM_RMA_CTX",
        if lacking == "contexts" { "0" } else { "" },
    );
    let mut peers = if lacking == "teams" {
        one_host(2)
    } else {
        apart(2)
    };
    peers[1].rma = lacking != "a rank";
    let job = Job::with(&rig, peers, |options, backend| {
        options.rma = (lacking != "a back end").then(|| backend.clone());
        options.gin = Some(backend);
    });
    let window = job.windows(&[&[Gpu(1)]])[0];
    assert_eq!(
        job.ranks[0].info(window).rma.len(),
        usize::from(lacking == "nothing")
    );
}

/// Each case is the flag, whether two ranks share a process, and the three decisions.
#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case(0, false, [true, false, false])]
#[case(0, true, [false, false, true])]
#[case(1, false, [true, true, false])]
#[case(1, true, [true, true, false])]
fn w20_the_single_process_flag_decides_three_things(
    rig: Rig,
    #[case] flag: u8,
    #[case] shared_process: bool,
    #[case] expected: [bool; 3],
) {
    rig.set_param("NCCL_SINGLE_PROC_MEM_REG_ENABLE", flag);
    let peers = [
        Peer::new(0, 0, 0),
        Peer::new(1, 0, 0),
        Peer::new(1, (!shared_process).into(), 1),
    ];
    let policy = SingleProcess::new(&first_of(&rig, &peers));
    let decided = [
        policy.allows_nvls_registration(false),
        policy.prepares_tasks_in_jobs(),
        policy.forces_fallback(false),
    ];
    assert_eq!(decided, expected);
    assert!(!policy.allows_nvls_registration(true) && !policy.forces_fallback(true));
}

#[rstest]
fn w20_the_single_process_flag_is_off_by_default(rig: Rig) {
    let policy = SingleProcess::new(&rig.alone(&rig.allocators()));
    assert!(!policy.prepares_tasks_in_jobs());
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn w20_the_flag_changes_no_call_of_a_registration(version: u32) {
    let journal = |flag: u8| {
        let rig = rig_on(version);
        rig.set_param("NCCL_SINGLE_PROC_MEM_REG_ENABLE", flag);
        let job = Job::active(&rig, vec![Peer::new(0, 0, 0), Peer::new(0, 0, 1)]);
        rig.record(|| job.windows(&[&[Gpu(1)]])).1.names()
    };
    assert_eq!(journal(0), journal(1));
}
