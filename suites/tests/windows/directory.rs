//! A memory is in the directory before it is registered with any plugin.

use std::sync::Arc;

use ginproof_fakes::Hook;
use ginproof_fakes::rma::Connect;
use parking_lot::Mutex;

use crate::job::*;

type Found = Arc<Mutex<Vec<Option<DevicePtr>>>>;

/// Makes the plugin one that, like Anvil's, looks up its own address from inside its
/// register call and fails on null. It notes what it finds there, and in its deregister call.
fn looking_up<'a>(rig: &'a Rig, job: &Job) -> (Found, [Hook<'a>; 2]) {
    let directories: Vec<_> = job
        .ranks
        .iter()
        .map(|rank| rank.windows.directory())
        .collect();
    let found = Arc::new(Mutex::new(Vec::new()));
    let (notes, nic) = (found.clone(), rig.nic());
    let look_up = move |address| {
        let own = directories[running_rank().unwrap() as usize].own_address(DevicePtr(address));
        notes.lock().push(own);
        own.ok_or(Status::Internal)
    };
    let again = look_up.clone();
    let register = rig
        .on::<Register>()
        .with(move |call, next| look_up(call.region.address()).and_then(|_| next(call)));
    let deregister = rig.on::<Deregister>().with(move |call, next| {
        again(nic.registration(call.mr).unwrap().region.address()).and_then(|_| next(call))
    });
    (found, [register, deregister])
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w4_an_address_resolves_to_our_own_slice(rig: Rig) {
    let job = Job::local(&rig, one_host(2));
    let buffers = job.buffers(&[&[Gpu(1), Gpu(2)]]);
    let (rank, start) = (&job.ranks[1], buffers[1].0);
    let directory = rank.windows.directory();
    assert_eq!(directory.own_address(start), None);

    let window = job.register(&buffers)[1].unwrap();
    let [flat, slice] = rank.info(window).team[..] else {
        panic!("a team of two")
    };
    for offset in [0, PAGE - 1, PAGE, 3 * PAGE - 1] {
        assert_eq!(
            directory.own_address(start.offset(offset)),
            Some(slice.offset(offset))
        );
    }
    let end = flat.offset(2 * rank.windows.stride());
    for inside in [flat, DevicePtr(end.0 - 1)] {
        assert_eq!(directory.own_address(inside), Some(inside));
    }
    for outside in [
        DevicePtr(start.0 - 1),
        start.offset(3 * PAGE),
        buffers[0].0,
        end,
    ] {
        assert_eq!(directory.own_address(outside), None);
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w4_w19_each_window_has_its_own_memory_and_the_newest_answers(rig: Rig) {
    let job = Job::local(&rig, one_host(1));
    let (rank, start) = (&job.ranks[0], job.buffer(0, &[Gpu(1), Gpu(1)]));
    let second = start.offset(PAGE);
    let [whole, part] = [(start, 2 * PAGE), (second, 8)]
        .map(|(at, bytes)| rank.register(at, bytes, Flags::default()).unwrap());
    let own = |at| rank.windows.directory().own_address(at);
    let slice = |window| rank.info(window).team[0];
    assert_eq!(
        [own(start), own(second)],
        [Some(slice(whole)), Some(slice(part))]
    );
    rank.windows.deregister(part).unwrap();
    assert_eq!(own(second), Some(slice(whole).offset(PAGE)));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w5_w6_a_plugin_finds_the_memory_from_inside_its_calls(
    rig: Rig,
    #[values(true, false)] window_first: bool,
) {
    let job = Job::networked(&rig, apart(2));
    let (found, _plugin) = looking_up(&rig, &job);
    let activate = || job.each(|rank| rank.create_device_comm(0, true).unwrap());
    let _ = (!window_first).then(activate);
    let windows = job.windows(&[&[Gpu(1)]]);
    let _ = window_first.then(activate);
    let slices = job.each(|rank| rank.info(windows[rank.index]).team[0]);
    job.each(|rank| rank.windows.deregister(windows[rank.index]).unwrap());
    // Two GIN and two RMA connections, each registered and deregistered.
    let times = |slice| {
        found
            .lock()
            .iter()
            .filter(|&&own| own == Some(slice))
            .count()
    };
    assert_eq!(
        (times(slices[0]), times(slices[1]), found.lock().len()),
        (8, 8, 16)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w5_the_memory_is_still_in_the_directory_while_a_failure_is_undone(rig: Rig) {
    let job = Job::active(&rig, one_host(1));
    let _second_slot = rig.on::<Register>().nth(2).fail(Status::System);
    let (found, _plugin) = looking_up(&rig, &job);
    let buffers = job.buffers(&[&[Gpu(1)]]);
    assert_eq!(status(job.register(&buffers)[0]), Err(Status::System));
    assert_eq!(
        found.lock().iter().map(Option::is_some).collect::<Vec<_>>(),
        [true; 3]
    );
    assert_eq!(
        job.ranks[0].windows.directory().own_address(buffers[0].0),
        None
    );
}

#[rstest]
fn w6_gin_is_connected_once_and_then_registers_every_memory_newest_first(rig: Rig) {
    let job = Job::with(&rig, one_host(1), |options, backend| {
        options.gin = Some(backend)
    });
    let (rank, old) = (&job.ranks[0], job.windows(&[&[Gpu(1), Host(2)]])[0]);
    job.windows(&[&[Gpu(1)]]);
    assert_eq!(rank.create_device_comm(0, false), Ok(Window::NULL));
    let provisional = descriptor(&rig, old);
    assert_eq!((provisional.gin, provisional.segments.len()), ([0; 4], 1));

    let (_, calls) =
        rig.record(|| [8, 0].map(|bytes| rank.create_device_comm(bytes, true).unwrap()));
    assert_snapshot!(calls.only(&["rma.connect", "rma.register"]), @"
    rma.connect(listener#0, [1], 0, none) -> coll#0
    rma.register(coll#0, va#1+4194304, 2097152) -> mr#0
    rma.register(coll#0, buf1, 4096) -> mr#1
    rma.register(coll#0, buf0, 4096) -> mr#2
    rma.register(coll#0, buf0+4096, 8192) -> mr#3
    ");
    let slot = |segment: usize| [rank.info(old).gin[segment][0].0, 0, 0, 0];
    let refreshed = descriptor(&rig, old);
    assert_eq!(
        (refreshed.gin, refreshed.segments),
        (slot(0), vec![(slot(0), 4096, 1), (slot(1), 8192, 2)])
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn w6_a_connection_is_given_every_ranks_address(rig: Rig) {
    let _job = Job::active(&rig, apart(3));
    let connects = rig.journal().of::<Connect>();
    assert!(connects.len() == 6 && connects.iter().all(|call| call.addresses.len() == 3));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case(None, Err(Status::InvalidUsage))]
#[case(Some(0), Err(Status::InvalidArgument))]
#[case(Some(4), Ok(()))]
#[case(Some(5), Err(Status::InvalidArgument))]
fn w6_gin_takes_a_back_end_of_one_to_four_connections(
    rig: Rig,
    #[case] connections: Option<usize>,
    #[case] result: Result<(), Status>,
) {
    let job = Job::with(&rig, one_host(1), |options, mut backend| {
        backend.devices = vec![0; connections.unwrap_or(1)];
        options.gin = connections.map(|_| backend);
    });
    assert_eq!(status(job.ranks[0].create_device_comm(0, true)), result);
}
