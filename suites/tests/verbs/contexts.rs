//! Which queue pairs a set of contexts gets, and how they are connected.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, mpsc};

use ginproof_fakes::Rig;
use ginproof_fakes::verbs::{Card, CreateQp, DeallocPd, ModifyQp, RegMr};
use ginproof_seams::rma::{ContextConfig, Lane, Peers, Rma};
use ginproof_seams::verbs::{Errno, Path, Transition};
use insta::assert_snapshot;
use rstest::rstest;

use crate::cluster::*;
use crate::rig;

fn with_peers(peers: Peers) -> ContextConfig {
    let mut config = config(2);
    config.peers = peers;
    config
}

fn with_class(traffic_class: i32) -> ContextConfig {
    let mut config = config(1);
    config.traffic_class = traffic_class;
    config
}

fn reachable(bench: &Bench, ranks: u32) -> Vec<u32> {
    let reaches = |peer: &u32| {
        let put = bench.put_to(*peer, bench.transfer(0, 8, 8));
        put.and_then(|put| bench.test(put)) == Ok(true)
    };
    (0..ranks).filter(reaches).collect()
}

/// An InfiniBand card whose port needs a route.
fn virtual_function(name: &str, number: u8) -> Card {
    let mut card = Card::infiniband(name, number);
    card.ports[0].info.needs_route = true;
    card
}

/// The paths that the ranks' queue pairs are given.
fn paths(rig: &Rig, ranks: usize, config: ContextConfig) -> Vec<Path> {
    let (sender, paths) = mpsc::channel();
    let _watch = rig.on::<ModifyQp>().with(move |call, next| {
        if let Transition::ReadyToReceive { path, .. } = call.transition {
            sender.send(path).unwrap();
        }
        next(call)
    });
    let sets = Cluster::of(rig, ranks).create(config);
    assert!(sets.iter().all(Result::is_ok), "{sets:?}");
    paths.try_iter().collect()
}

#[rstest]
fn a_context_gets_a_connected_queue_pair_and_the_set_a_private_word(rig: Rig) {
    let cluster = Cluster::of(&rig, 1);
    let (_, calls) = rig.record(|| cluster.create(config(1)));
    assert_snapshot!(calls, @"
    ibv.create_cq(hca#1, 512) -> cq#0
    ibv.create_qp(pd#1, cq#0, 512) -> qp#0
    ibv.modify_qp(qp#0, Init { port: 1, pkey_index: 0 })
    ibv.modify_qp(qp#0, ReadyToReceive { peer: 8388614, path: Path { port: 1, lid: 0, mtu: 1024, service_level: 0, route: Some(Route { source: 3, destination: ::ffff:192.0.2.1, traffic_class: 0 }) }, reads: 16 })
    ibv.modify_qp(qp#0, ReadyToSend { timeout: 20, retries: 7, reads: 16 })
    ibv.reg_mr(pd#1, addr?1, 8, Access { remote: false, relaxed_ordering: false }) -> key#0
    ");
}

/// The card writes to it, so it must not go back to the heap.
#[rstest]
fn the_private_word_is_nobody_elses_while_its_set_lives(rig: Rig) {
    let (cluster, (sender, words)) = (Cluster::of(&rig, 1), mpsc::channel());
    let _watch = rig.on::<RegMr>().with(move |call, next| {
        sender.send(call.region.address()).unwrap();
        next(call)
    });
    (cluster.verbs.create_context(cluster.colls[0], config(1))).unwrap();
    let others = [(); 64].map(|()| Arc::new(AtomicU64::new(0)));
    let word = words.try_recv().unwrap();
    assert!(others.iter().all(|other| other.as_ptr() as u64 != word));
}

#[rstest]
fn a_create_fails_if_its_connection_is_closed_meanwhile(rig: Rig) {
    let Cluster { verbs, colls, .. } = Cluster::of(&rig, 1);
    let (verbs, coll) = (Arc::new(verbs), colls[0]);
    let _in_use = rig.on::<DeallocPd>().fail(Errno::BUSY);
    let closer = Arc::clone(&verbs);
    let _close = rig.on::<RegMr>().with(move |call, next| {
        let registered = next(call);
        assert_eq!(closer.close_coll(coll), Err(System));
        registered
    });
    assert_eq!(verbs.create_context(coll, config(1)), Err(InvalidArgument));
}

#[rstest]
fn the_variables_reach_the_queue_pair(rig: Rig) {
    rig.set_param("NCCL_IB_TIMEOUT", 31);
    rig.set_param("NCCL_IB_RETRY_CNT", 0);
    rig.set_param("NCCL_IB_PKEY", 2);
    rig.set_param("NCCL_IB_GID_INDEX", 1);
    let cluster = Cluster::of(&rig, 1);
    let calls = rig.record(|| cluster.create(config(1))).1.to_string();
    for setting in [
        "pkey_index: 2",
        "source: 1, destination: fe80::1",
        "timeout: 31, retries: 0",
    ] {
        assert!(calls.contains(setting), "no {setting} in\n{calls}");
    }
}

#[rstest]
fn unlike_cards_settle_on_what_both_can_do(
    rig: Rig,
    #[values(Card::roce, Card::infiniband)] card: fn(&str, u8) -> Card,
) {
    let mut modest = card("modest", 2);
    (modest.info.max_reads_sent, modest.info.max_reads_served) = (2, 4);
    modest.ports[0].info.mtu = 512;
    modest.ports.insert(0, card("modest", 3).ports.remove(0));
    modest.ports[0].info.active = false;
    cards(&rig, [card("able", 1), modest]);
    let bench = Bench::of(&rig, 2);
    bench.finish(bench.get(bench.transfer(0, 0, 64)));
    assert_eq!(bench.buffers[0].read(), initial(1));
}

#[rstest]
fn infiniband_takes_a_route_only_where_a_port_needs_one(rig: Rig) {
    cards(&rig, [Card::infiniband("pf", 1), virtual_function("vf", 2)]);
    let mut routed: Vec<_> = (paths(&rig, 2, config(1)).iter())
        .map(|path| (path.lid, path.route.is_some()))
        .collect();
    routed.sort_unstable();
    assert_eq!(routed, [(1, false), (1, true), (2, true), (2, true)]);
}

#[rstest]
#[case::unset(Card::roce, -1, None, (0, Some(0)))]
#[case::type_of_service(Card::roce, 255, None, (0, Some(255)))]
#[case::service_level(Card::infiniband, 15, None, (15, None))]
#[case::routed_service_level(virtual_function, 15, None, (15, Some(0)))]
#[case::overridden(Card::roce, 8, Some((3, 106)), (3, Some(106)))]
fn the_traffic_class_means_what_the_network_makes_of_it(
    rig: Rig,
    #[case] card: fn(&str, u8) -> Card,
    #[case] class: i32,
    #[case] variables: Option<(u8, u8)>,
    #[case] expected: (u8, Option<u8>),
) {
    cards(&rig, [card("card", 1)]);
    if let Some((level, class)) = variables {
        rig.set_param("NCCL_IB_SL", level);
        rig.set_param("NCCL_IB_TC", class);
    }
    let path = paths(&rig, 1, with_class(class))[0];
    let class = path.route.map(|route| route.traffic_class);
    assert_eq!((path.service_level, class), expected);
}

#[rstest]
#[case("96", "106", 96)]
#[case("0", "106", 0)]
#[case("96", "", 96)]
#[case("-1", "106", 106)]
#[case("-1", "-1", 8)]
fn gins_own_traffic_class_comes_before_ibs_and_the_hosts(
    rig: Rig,
    #[case] for_gin: &str,
    #[case] for_all: &str,
    #[case] expected: u8,
) {
    rig.set_param("NCCL_GIN_IB_TC", for_gin);
    rig.set_param("NCCL_IB_TC", for_all);
    let route = paths(&rig, 1, with_class(8))[0].route.unwrap();
    assert_eq!(route.traffic_class, expected);
}

#[rstest]
#[case(Card::roce, 256)]
#[case(Card::infiniband, 16)]
fn a_traffic_class_past_the_networks_is_refused(
    rig: Rig,
    #[case] card: fn(&str, u8) -> Card,
    #[case] class: i32,
) {
    cards(&rig, [card("card", 1)]);
    let refused = Cluster::of(&rig, 1).create(with_class(class));
    assert_eq!(refused, [Err(InvalidArgument)]);
    assert_warnings(&rig, [&format!("traffic class {class} is out of range")]);
}

/// R9.
#[rstest]
fn a_stride_connects_only_its_peers(rig: Rig) {
    let pairs = rig.on::<CreateQp>().with(|call, next| next(call));
    let bench = Bench::configured(&rig, 4, |_| with_peers(Peers::Stride(2)));
    assert_eq!(pairs.fired(), 4 * 2 * 2);
    assert_eq!(reachable(&bench, 4), [0, 2]);
    assert_eq!(warnings(&rig)[0], "context 1 has no queue pair to rank 1");
    let mut third = bench.lane(0);
    third.context = 2;
    assert_eq!(bench.verbs().put(third, bench.hinted(1)), Err(InvalidUsage));
}

/// R10.
#[rstest]
fn two_ranks_are_connected_if_either_lists_the_other(rig: Rig) {
    let lists = [vec![1], vec![], vec![3], vec![0]];
    let bench = Bench::configured(&rig, 4, |rank| with_peers(Peers::List(lists[rank].clone())));
    assert_eq!(reachable(&bench, 4), [0, 1, 3]);
}

#[rstest]
fn peers_that_make_no_sense_fail_every_rank_and_spoil_nothing(
    rig: Rig,
    #[values(Peers::Stride(0), Peers::Stride(3), Peers::List(vec![2]), Peers::List(vec![-1]))]
    peers: Peers,
) {
    let (cluster, configs) = (Cluster::of(&rig, 2), [with_peers(peers), config(2)]);
    let sets = cluster.each(|verbs, rank, coll| verbs.create_context(coll, configs[rank].clone()));
    assert_eq!(sets, [Err(Internal), Err(Remote)]);
    let why = "the peers or the stride do not fit 2 ranks";
    assert_warnings(&rig, ["the call failed on rank 0", why]);
    assert!(cluster.create(config(1)).iter().all(Result::is_ok));
}

#[rstest]
fn ranks_must_ask_for_as_many_contexts(rig: Rig) {
    let cluster = Cluster::of(&rig, 2);
    let _refused_before_any = rig.on::<CreateQp>().never();
    let sets =
        cluster.each(|verbs, rank, coll| verbs.create_context(coll, config(1 + rank as u32)));
    assert_eq!(sets, [Err(InvalidUsage); 2]);
}

#[rstest]
fn a_destroyed_set_takes_its_queue_pairs_and_requests_and_no_others(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    let before = rig.ledger().live();
    let sets = bench.cluster.create(config(1));
    let (set, context, peer) = (sets[0].unwrap(), 0, 1);
    let lane = Lane { set, context, peer };
    let doomed = bench.verbs().put(lane, bench.hinted(8)).unwrap();
    for set in sets {
        bench.verbs().destroy_context(set.unwrap()).unwrap();
    }
    assert_eq!(rig.ledger().live(), before);
    assert_eq!(bench.test(doomed), Err(InvalidArgument));
    assert_eq!(bench.verbs().destroy_context(set), Err(InvalidArgument));
    assert_eq!(reachable(&bench, 2), [0, 1]);
}

/// R30.
#[rstest]
fn one_thread_closes_ranks_in_turn_with_whatever_they_still_hold(rig: Rig) {
    let bench = Bench::of(&rig, 2);
    bench.put(bench.transfer(0, 0, 8));
    bench.close(0).unwrap();
    assert_eq!(bench.progress(), Err(InvalidArgument));
    assert_warnings(&rig, ["there is no such context"]);
    assert_eq!(bench.verbs().progress(bench.sets[1]), Ok(()));
    bench.close(1).unwrap();
    assert_eq!(rig.ledger().live(), ["buf0", "buf1"]);
}
