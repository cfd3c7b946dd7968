//! How kernels and the host find a window.

use crate::job::*;

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a_descriptor_says_where_the_window_is_for_the_team_and_the_network(rig: Rig) {
    rig.set_param("NCCL_LSA_TEAM_SIZE", 2);
    rig.set_param("NCCL_WIN_STRIDE", 12_u64 << 30);
    let job = Job::active(&rig, one_host(4));
    job.windows(&[&[Gpu(1)]]);
    let inside = job
        .buffers(&[&[Gpu(8)]])
        .into_iter()
        .map(|(start, _)| (start.offset(5 * PAGE), 8));
    let window = job.register(&inside.collect::<Vec<_>>())[3].unwrap();
    let info = job.ranks[3].info(window);
    let gin = [info.gin[0][0].0, info.gin[0][1].0, 0, 0];
    assert_eq!(
        descriptor(&rig, window),
        Descriptor {
            base: info.team[0],
            numbers: [1, 3, 3, 512 + 5, 5],
            gin,
            segments: vec![(gin, 8 * PAGE as u64, 1)],
        }
    );
    assert_eq!(rig.hip().pending_work(), 0);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn the_table_is_a_chain_of_blocks_whose_first_free_entry_is_taken(rig: Rig) {
    let job = Job::local(&rig, one_host(1));
    let (rank, start) = (&job.ranks[0], job.buffer(0, &[Gpu(1)]));
    assert!(table(&rig, rank).is_empty());
    let add = |bytes: usize| {
        let window = rank.register(start, bytes, Flags::default()).unwrap();
        [start.0, bytes as u64, window.0.0]
    };
    let mut expected: Vec<_> = (1..=65).map(add).collect();
    expected.resize(96, [0; 3]);
    assert_eq!(table(&rig, rank), expected);

    for index in [40, 3, 64] {
        rank.windows
            .deregister(Window(DevicePtr(expected[index][2])))
            .unwrap();
        expected[index] = [0; 3];
    }
    (expected[3], expected[40]) = (add(100), add(101));
    assert_eq!(table(&rig, rank), expected);
}

/// 17 segments and a block of the table have one size class, and so share pages.
#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a_new_block_is_empty_even_in_a_slot_that_was_used(rig: Rig) {
    let job = Job::local(&rig, one_host(1));
    let (rank, many) = (&job.ranks[0], job.windows(&[&[Gpu(1); 17]])[0]);
    rank.windows.deregister(many).unwrap();
    let start = job.buffer(0, &[Gpu(1)]);
    for _ in 0..33 {
        rank.register(start, 8, Flags::default()).unwrap();
    }
    assert_eq!(table(&rig, rank)[33..], [[0; 3]; 31]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a_block_that_cannot_be_chained_is_freed(rig: Rig) {
    let job = Job::local(&rig, one_host(1));
    let (rank, start) = (&job.ranks[0], job.buffer(0, &[Gpu(1)]));
    let register = || status(rank.register(start, 8, Flags::default()));
    (0..32).try_for_each(|_| register()).unwrap();
    let before = rig.ledger().live();
    let _failing = rig
        .on::<calls::MemcpyAsync>()
        .when(|call| call.bytes == 8)
        .once()
        .fail(BROKEN);
    assert_eq!(
        (register(), rig.ledger().live()),
        (Err(Status::Hip), before)
    );
    assert_eq!((register(), table(&rig, rank).len()), (Ok(()), 64));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn the_host_finds_a_window_by_an_address_in_it(rig: Rig) {
    let job = Job::local(&rig, one_host(1));
    let (rank, start) = (&job.ranks[0], job.buffer(0, &[Gpu(4)]));
    let [older, low, newer] =
        [(2 * PAGE, 100), (PAGE, 10), (2 * PAGE, 100)].map(|(offset, bytes)| {
            rank.register(start.offset(offset), bytes, Flags::default())
                .unwrap()
        });
    let find = |offset| rank.windows.find(start.offset(offset));
    assert_eq!(
        [PAGE - 1, PAGE, PAGE + 9, PAGE + 10].map(find),
        [None, Some(low), Some(low), None]
    );
    assert_eq!(find(2 * PAGE), Some(newer));
    rank.windows.deregister(newer).unwrap();
    assert_eq!(find(2 * PAGE), Some(older));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn the_process_knows_each_window_while_it_lives(rig: Rig) {
    let job = Job::local(&rig, one_host(1));
    let (rank, start) = (&job.ranks[0], job.buffer(0, &[Gpu(1)]));
    let window = rank.register(start, 8, Flags::default()).unwrap();
    assert_eq!(
        rank.process.window_range(window),
        Some(start..start.offset(8))
    );
    rank.windows.deregister(window).unwrap();
    assert_eq!(rank.process.window_range(window), None);
}
