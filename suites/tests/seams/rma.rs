//! The values that an RMA plugin or a GIN back end is given.

use ginproof_seams::PointerType;
use ginproof_seams::abi::records::AGGREGATE_REQUESTS;
use ginproof_seams::gin::{Config, Properties};
use ginproof_seams::rma::*;

use crate::assert_numbers;

#[test]
fn the_numbers_are_nccls() {
    assert_numbers! {
        MAX_REQUESTS => 32,
        DEVICE_TYPE_GIN_PROXY => 2,
        UNSET_TRAFFIC_CLASS => -0x8000_0000,
        AGGREGATE_REQUESTS => 1,
        SignalOp::Inc => 1,
        SignalOp::Add => 2,
        Mr::NULL.0 => 0,
    }
}

#[test]
fn each_option_of_a_registration_has_nccls_bit_and_other_bits_are_ignored() {
    for (bits, strong, never_reset) in [
        (0, false, false),
        (1, true, false),
        (2, false, true),
        (3, true, true),
    ] {
        let flags = MrFlags::NONE
            .force_strong_order(strong)
            .signal_never_reset(never_reset);
        assert_eq!(flags.bits(), bits);
        assert_eq!([bits, bits | !3].map(MrFlags::from_bits), [flags; 2]);
    }
    assert_eq!(MrFlags::NONE, MrFlags::default());
}

#[test]
fn the_sets_of_optional_calls_are_none_and_all() {
    let calls = |it: OptionalCalls| [it.get, it.flush, it.progress, it.last_error];
    assert_eq!(calls(OptionalCalls::NONE), [false; 4]);
    assert_eq!(calls(OptionalCalls::ALL), [true; 4]);
}

#[test]
fn a_new_device_is_for_the_proxy_and_has_100_gigabits() {
    let it = NetProperties::new("nic", PointerType::DEVICE, 8);
    assert_eq!(
        (&*it.name, it.pointer_support, it.max_recvs),
        ("nic", PointerType::DEVICE, 8)
    );
    assert_eq!((it.device_type, it.speed), (DEVICE_TYPE_GIN_PROXY, 100_000));
    assert_eq!((it.pci_path, it.guid, it.port), (None, 0, 0));
}

#[test]
fn a_connection_guarantees_only_what_is_set() {
    let flushes = |it: CollProperties| it.flushes_all_puts_on_any_signal;
    let plain = CollProperties::default();
    assert!(!flushes(plain) && flushes(plain.flushes_all_puts_on_any_signal(true)));
}

#[test]
fn a_transfer_is_hinted_only_on_request() {
    let [source, destination] = [1, 2].map(|offset| Place { mr: Mr(9), offset });
    let it = Transfer::new(source, destination, 3);
    assert_eq!(
        (it.source, it.destination, it.size),
        (source, destination, 3)
    );
    assert!(!it.more_follows && it.hinted(true).more_follows);
}

#[test]
fn a_stride_lists_the_ranks_at_its_multiples_from_ours() {
    assert_eq!(Peers::Stride(1).listed(1, 3), Some(vec![0, 1, 2]));
    assert_eq!(Peers::Stride(3).listed(4, 9), Some(vec![1, 4, 7]));
    assert_eq!(Peers::Stride(3).listed(0, 3), Some(vec![0]));
}

#[test]
fn a_stride_must_be_positive_and_divide_the_ranks() {
    let listed = [-2, 0, 3, 8].map(|stride| Peers::Stride(stride).listed(0, 4));
    assert_eq!(listed, [const { None }; 4]);
}

#[test]
fn a_list_of_peers_is_sorted() {
    assert_eq!(Peers::List(vec![3, 0, 2]).listed(1, 4), Some(vec![0, 2, 3]));
}

#[test]
fn by_default_there_is_one_context_for_every_rank_with_no_signal_or_counter() {
    let it = Config::default();
    assert_eq!(
        [it.contexts, it.signals, it.counters, it.layout],
        [1, 0, 0, 3]
    );
    assert_eq!((it.traffic_class, it.first_index), (UNSET_TRAFFIC_CLASS, 0));
    assert_eq!(it.peers, Peers::Stride(1));
}

#[test]
fn each_setting_of_the_contexts_changes_only_itself() {
    let it = Config::default()
        .contexts(4)
        .signals(5)
        .counters(6)
        .layout(7);
    let it = it.traffic_class(8).peers(Peers::Stride(9)).first_index(10);
    assert_eq!(
        [it.contexts, it.signals, it.counters, it.layout],
        [4, 5, 6, 7]
    );
    assert_eq!(
        (it.traffic_class, it.peers, it.first_index),
        (8, Peers::Stride(9), 10)
    );
}

#[test]
fn the_properties_of_a_back_end_name_strong_signals_first() {
    let it = Properties::new(true, false);
    assert!(it.strong_signals && !it.va_signals);
}

#[test]
fn clones_of_an_abort_flag_are_raised_and_lowered_together() {
    let abort = Abort::raised();
    let clone = abort.clone();
    assert!(clone.is_raised() && clone == abort);
    abort.lower();
    assert!(!clone.is_raised() && clone != Abort::default());
}
