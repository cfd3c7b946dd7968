//! Arguments that are refused before anything is acquired.

use ginproof_fakes::rma::CreateContext;
use ginproof_seams::{PointerType, Region};
use ginproof_suites::proxy::prelude::*;
use rstest::rstest;

use crate::rig;

/// Whether `config` gets as far as the plugin. It goes no further, so it may be huge.
fn is_accepted(rig: &Rig, ranks: u32, config: Config) -> bool {
    let comm = rig.try_connect(ranks).unwrap();
    let (outcome, calls) = rig.record(|| comm.comm().create_context(&config).map(drop));
    match outcome {
        Err(Status::Remote) => true,
        Err(Status::InvalidArgument) if calls.names().is_empty() => false,
        other => panic!("{other:?} after\n{calls}"),
    }
}

#[rstest]
#[case::contexts(Config::contexts, 1, 1 << 16)]
#[case::signals(Config::signals, 0, 1 << 24)]
#[case::counters(Config::counters, 0, 1 << 23)]
fn each_count_has_a_range(
    rig: Rig,
    #[case] set: fn(Config, i32) -> Config,
    #[case] min: i32,
    #[case] max: i32,
) {
    let _stop = rig.on::<CreateContext>().fail(Status::Remote);
    let counts = [i32::MIN, min - 1, min, max, max + 1, i32::MAX];
    let accepted = counts.map(|count| is_accepted(&rig, RANKS, set(Config::default(), count)));
    assert_eq!(accepted, [false, false, true, true, false, false]);
}

#[rstest]
fn the_rings_may_take_64_gib_and_no_more(rig: Rig) {
    let _stop = rig.on::<CreateContext>().fail(Status::Remote);
    rig.nic().configure(|nic| nic.max_recvs = 1 << 12);
    let sizes = [(1024, 4), (1025, 4), (1024, 5)];
    let accepted =
        sizes.map(|(ranks, sets)| is_accepted(&rig, ranks, Config::default().contexts(sets)));
    assert_eq!(accepted, [true, false, false]);
}

#[rstest]
fn a_queue_that_overflows_32_bits_is_refused(rig: Rig) {
    rig.nic().configure(|nic| nic.max_recvs = i32::MAX);
    assert!(!is_accepted(&rig, 1, Config::default()));
}

/// G2.
#[rstest]
fn an_unknown_layout_is_refused_first(rig: Rig) {
    let comm = rig.connect();
    let (outcome, calls) = rig.record(|| comm.create(Config::default().layout(0)).map(drop));
    assert_eq!((outcome, calls.names()), (Err(Status::Internal), vec![]));
}

/// G4.
#[rstest]
fn a_plugin_with_no_receives_is_invalid_usage(rig: Rig, #[values(0, -1)] max_recvs: i32) {
    rig.nic().configure(|nic| nic.max_recvs = max_recvs);
    assert_eq!(
        rig.connect().create(Config::default()).err(),
        Some(Status::InvalidUsage)
    );
}

/// P6, G4: the limit itself is not rounded.
#[rstest]
#[case(96, 64)]
#[case(64, 64)]
#[case(32, 32)]
fn a_queue_size_is_a_power_of_two_under_any_limit(rig: Rig, #[case] asked: u32, #[case] size: u32) {
    rig.nic().configure(|nic| nic.max_recvs = 3);
    rig.set_param("NCCL_GIN_PROXY_QUEUE_SIZE", asked);
    assert_eq!(
        rig.context(Config::default()).gpu().published().queue_size,
        size
    );
}

#[rstest]
fn a_rank_must_be_among_the_addresses(rig: Rig) {
    let listener = rig.start().listen(0).unwrap();
    let (comm, calls) = rig.record(|| listener.connect(&[listener.address()], 1, None));
    assert_eq!(
        (comm.err(), calls.names()),
        (Some(Status::InvalidArgument), vec![])
    );
}

#[rstest]
fn a_region_that_overflows_when_rounded_to_pages_is_refused(rig: Rig) {
    // SAFETY: it is refused, so it is never registered.
    let region = unsafe { Region::new(4096, usize::MAX, PointerType::DEVICE) };
    let window = rig.connect().comm().register(region, MrFlags::NONE);
    assert_eq!(window.err(), Some(Status::InvalidArgument));
    let warning = "a region of 18446744073709551615 bytes is too large to export";
    assert_eq!(rig.take_logs().warnings(), [warning]);
}
