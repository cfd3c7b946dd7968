//! Every call of every operation fails in turn.

use ginproof_fakes::SweepReport;

use crate::job::*;

/// What W14 says must be as before. Connections, and what the shadow pool has from the
/// runtime, may stay.
fn state(
    rig: &Rig,
    job: &Job,
    buffers: &[(DevicePtr, usize)],
) -> impl PartialEq + std::fmt::Debug + use<> {
    let may_stay = |name: &String| {
        ["coll#", "dev#", "pool#", "va#"]
            .iter()
            .any(|kind| name.starts_with(kind))
    };
    let mut live = rig.ledger().live();
    live.retain(|name| !may_stay(name));
    let ranks = job.ranks.iter().map(|rank| {
        let (windows, start) = (&rank.windows, buffers[rank.index].0);
        let mut listed = table(rig, rank);
        listed.retain(|entry| *entry != [0; 3]);
        let found = (windows.find(start), windows.directory().own_address(start));
        (
            windows.offsets(),
            found,
            listed,
            windows.gin_connections().len(),
        )
    });
    (live, ranks.collect::<Vec<_>>())
}

/// Sweeps a collective `operation`: the ranks fail together, are as before, and succeed on
/// a second try. The job has a window already, and each rank a buffer of `shape`.
fn swept(
    version: u32,
    job: impl Fn(&Rig) -> Job,
    shape: &[Pages],
    operation: impl Fn(&Rank, (DevicePtr, usize)) -> Result<Window, Error> + Sync,
) -> SweepReport {
    sweep_on(version, |rig| {
        let mut job = job(rig);
        rig.hip()
            .configure_devices(|device| device.recommended_granularity = PAGE);
        job.windows(&[shape]);
        let buffers = job.buffers(&[shape]);
        let on_every_rank = |job: &mut Job| {
            let results = job.each(|rank| operation(rank, buffers[rank.index]));
            let agrees = |result: &Result<_, _>| result.is_ok() == results[0].is_ok();
            assert!(results.iter().all(agrees), "{results:?}");
            results[0]
        };
        let state = |job: &Job| state(rig, job, &buffers);
        attempt(rig, &mut job, state, on_every_rank).1
    })
}

fn register(rank: &Rank, (start, bytes): (DevicePtr, usize)) -> Result<Window, Error> {
    let flags = Flags {
        symmetric_collectives: true,
        strict_ordering: false,
    };
    rank.register(start, bytes, flags)
}

#[test]
fn registering_several_segments_with_gin() {
    let report = swept(
        ROCM_7_12,
        |rig| Job::active(rig, one_host(1)),
        &[Gpu(1), Host(1)],
        register,
    );
    assert_eq!(absorbed(report), ["hip.set_device", "hip.stream_destroy"]);
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn registering_in_a_team(version: u32) {
    let report = swept(
        version,
        |rig| Job::local(rig, one_host(2)),
        &[Gpu(1)],
        register,
    );
    assert_eq!(
        absorbed(report),
        [
            "hip.mem_release",
            "hip.set_device",
            "hip.stream_destroy",
            "os.close"
        ]
    );
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn registering_with_gin_and_rma(version: u32) {
    let report = swept(
        version,
        |rig| Job::active(rig, apart(2)),
        &[Gpu(1)],
        register,
    );
    assert_eq!(absorbed(report), ["hip.set_device", "hip.stream_destroy"]);
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn creating_a_device_communicator(version: u32) {
    fn job(rig: &Rig) -> Job<'_> {
        Job::with(rig, apart(2), |options, backend| {
            options.gin = Some(backend)
        })
    }
    let report = swept(version, job, &[Gpu(1)], |rank, _| {
        rank.create_device_comm(8, true)
    });
    insta::allow_duplicates! {
        assert_snapshot!(absorbed(report).join(" "), @"hip.exchange_capture_mode hip.set_device hip.stream_destroy hip.stream_priority_range rma.close_listener");
    }
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn the_first_window_of_all(version: u32) {
    let report = sweep_on(version, |rig| {
        let mut job = Job::networked(rig, one_host(1));
        let buffers = job.buffers(&[&[Gpu(1)]]);
        let offsets = |job: &Job| job.ranks[0].windows.offsets();
        attempt(rig, &mut job, offsets, |job| {
            register(&job.ranks[0], buffers[0])
        })
        .1
    });
    assert_eq!(absorbed(report), ["hip.set_device", "hip.stream_destroy"]);
}

/// Either nothing has changed, and a second try works, or the window has gone.
#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn deregistering(version: u32) {
    let report = sweep_on(version, |rig| {
        let job = Job::active(rig, one_host(1));
        let shape: &[_] = by_version(version, &[Gpu(1)], &[Gpu(1), Host(1)]);
        let (windows, window) = (&job.ranks[0].windows, job.windows(&[shape])[0]);
        let before = (windows.info(window), rig.ledger().live());
        let first = rig.armed(|| windows.deregister(window));
        if windows.info(window).is_ok() {
            assert_eq!((windows.info(window), rig.ledger().live()), before);
            assert_eq!((first.is_err(), windows.deregister(window)), (true, Ok(())));
        }
        first
    });
    let others = [
        "hip.mem_unmap",
        "hip.set_device",
        "hip.stream_destroy",
        "registry.unbind",
    ];
    assert_eq!(absorbed(report), with_retain_release(version, &others));
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn closing(version: u32) {
    let report = sweep_on(version, |rig| {
        let mut job = Job::active(rig, one_host(1));
        job.windows(&[&[Gpu(1)]]);
        job.ranks[0].create_device_comm(8, true)?;
        let windows = job.ranks.remove(0).windows;
        rig.armed(|| windows.close())
    });
    insta::allow_duplicates! {
        assert_snapshot!(absorbed(report).join(" "), @"hip.device_properties hip.get_device hip.mem_release hip.mem_unmap registry.unbind rma.close_coll");
    }
}
