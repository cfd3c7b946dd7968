//! The choice of ports, GIDs and the interface. No socket is opened here.

use ginproof_fakes::Rig;
use ginproof_fakes::verbs::{Card, Devices, FakeIbv, ForkInit, Open, QueryGids, RegDmaBufMr};
use ginproof_plugins::Verbs;
use ginproof_seams::PointerType;
use ginproof_seams::rma::{DEVICE_TYPE_GIN_PROXY, OptionalCalls, Rma};
use ginproof_seams::verbs::{Errno, Gid, Interface};
use insta::assert_snapshot;
use rstest::rstest;

use crate::cluster::*;
use crate::rig;

fn two_ports(name: &str, number: u8) -> Card {
    let mut card = Card::infiniband(name, number);
    card.ports.extend(Card::roce(name, number + 1).ports);
    card
}

fn list_ports(rig: &Rig) -> Result<Vec<(String, bool, String)>, String> {
    let ports = Verbs::list_ports(&rig.fake::<FakeIbv>(), &*rig.host().params)?;
    let ports = ports.into_iter().map(|it| (it.name, it.usable, it.detail));
    Ok(ports.collect())
}

#[rstest]
fn each_usable_port_is_a_device(rig: Rig) {
    cards(&rig, [Card::roce("roce0", 1), two_ports("mlx5_1", 2)]);
    let verbs = start(&rig).unwrap();
    assert_eq!(verbs.devices(), Ok(3));
    assert_eq!(verbs.optional_calls(), OptionalCalls::ALL);
    let last = verbs.properties(2).unwrap();
    assert_eq!((&*last.name, last.port, last.guid), ("mlx5_1", 2, 0x1002));
    assert_eq!((last.speed, last.max_recvs), (200_000, 8));
    assert_eq!(last.device_type, DEVICE_TYPE_GIN_PROXY);
    let path = last.pci_path.unwrap();
    assert_eq!(path, "/sys/devices/pci0000:00/0000:00:02.0");
    assert_eq!(verbs.properties(3), Err(InvalidArgument));
    assert_eq!(verbs.listen(3), Err(InvalidArgument));
}

#[rstest]
fn the_log_says_why_a_port_is_not_used(rig: Rig) {
    let mut all =
        ["down", "plain", "bare", "locked", "odd", "unwanted"].map(|name| Card::roce(name, 1));
    all[0].ports[0].info.active = false;
    all[1].info.atomics = false;
    all[2].ports[0].gids.clear();
    cards(&rig, [&all[..], &[two_ports("good", 7)]].concat());
    rig.set_param("NCCL_IB_HCA", "^unwanted");
    let _locked = (rig.on::<Open>().when(|call| call.name == "locked")).fail(Errno::BUSY);
    let _odd = rig.on::<QueryGids>().nth(2).fail(Errno::INVALID);
    assert_eq!(start(&rig).unwrap().devices(), Ok(2));
    assert_snapshot!(rig.take_logs(), @"
    INFO RMA/Verbs: down:1: not used: it is down
    INFO RMA/Verbs: plain:1: not used: it has no atomics, which signals need
    INFO RMA/Verbs: bare:1: not used: it has no GID
    INFO RMA/Verbs: locked: not used: could not open the device: Device or resource busy (os error 16)
    INFO RMA/Verbs: odd:1: not used: could not query the port: Invalid argument (os error 22)
    INFO RMA/Verbs: unwanted:1: not used: NCCL_IB_HCA leaves it out
    INFO RMA/Verbs: good:1: InfiniBand, 200 Gb/s, GID 0 (fe80::7)
    INFO RMA/Verbs: good:2: RoCE, 200 Gb/s, GID 3 (192.0.2.8)
    INFO RMA/Verbs: ranks meet on lo (127.0.0.1)
    ");
}

#[rstest]
fn without_a_usable_port_the_plugin_does_not_start(rig: Rig) {
    first_card(&rig, |card| card.ports[0].info.active = false);
    assert_eq!(start(&rig).err(), Some(System));
    assert_warnings(&rig, ["no port is usable"]);
    let down = ("roce0:1".into(), false, "not used: it is down".into());
    assert_eq!(list_ports(&rig), Ok(vec![down]));
}

#[rstest]
fn the_list_of_ports_says_why_it_found_nothing(rig: Rig) {
    let _broken = rig.on::<Devices>().fail(Errno::NO_DEVICE);
    let why = "could not list the devices: No such device (os error 19)";
    assert_eq!(list_ports(&rig), Err(why.into()));
}

#[rstest]
#[case("", "mlx5_1:1 mlx5_1:2 mlx5_10:1 bnxt:1")]
#[case("mlx5_1", "mlx5_1:1 mlx5_1:2 mlx5_10:1")]
#[case("=mlx5_1", "mlx5_1:1 mlx5_1:2")]
#[case("mlx5:2,bnxt", "mlx5_1:2 bnxt:1")]
#[case("^mlx5", "bnxt:1")]
#[case("^=mlx5_1:1", "mlx5_1:2 mlx5_10:1 bnxt:1")]
#[case("=mlx5_1::0:1,mlx5_10:1:3", "mlx5_1:1 mlx5_1:2 mlx5_10:1")]
#[case(" =bnxt, mlx5_10,\r\n", "mlx5_10:1 bnxt:1")]
#[case("bnxt,", "bnxt:1")]
fn ports_are_chosen_as_nccl_chooses_them(rig: Rig, #[case] list: &str, #[case] chosen: &str) {
    let (second, third) = (Card::roce("mlx5_10", 3), Card::roce("bnxt", 4));
    cards(&rig, [two_ports("mlx5_1", 1), second, third]);
    rig.set_param("NCCL_IB_HCA", list);
    let ports = list_ports(&rig).unwrap();
    let usable = ports.into_iter().filter(|(_, usable, _)| *usable);
    let names: Vec<_> = usable.map(|(name, ..)| name).collect();
    assert_eq!(names.join(" "), chosen);
}

#[rstest]
#[case::routable_ipv4("NCCL_IB_GID_INDEX", "-1", "GID 3 (192.0.2.1)")]
#[case::ipv4("NCCL_IB_ADDR_FAMILY", "AF_INET", "GID 3 (192.0.2.1)")]
#[case::ipv6("NCCL_IB_ADDR_FAMILY", "AF_INET6", "GID 9 (2001:db8::1)")]
#[case::version_1("NCCL_IB_ROCE_VERSION_NUM", "1", "GID 2 (192.0.2.1)")]
#[case::version_2("NCCL_IB_ROCE_VERSION_NUM", "2", "GID 3 (192.0.2.1)")]
#[case::named("NCCL_IB_GID_INDEX", "0", "GID 0 (fe80::1)")]
#[case::named_past_a_gap("NCCL_IB_GID_INDEX", "9", "GID 9 (2001:db8::1)")]
#[case::missing(
    "NCCL_IB_GID_INDEX",
    "4",
    "it has no GID 4, which NCCL_IB_GID_INDEX names"
)]
fn the_gid_is_the_one_that_reaches_furthest_unless_one_is_named(
    rig: Rig,
    #[case] name: &str,
    #[case] value: &str,
    #[case] chosen: &str,
) {
    let global = Gid {
        index: 9,
        address: "2001:db8::1".parse().unwrap(),
        roce_v2: true,
    };
    configure(&rig, |machine| machine.cards[0].ports[0].gids.push(global));
    rig.set_param(name, value);
    let (_, _, detail) = list_ports(&rig).unwrap().remove(0);
    assert!(detail.ends_with(chosen), "{detail}");
}

/// Gives the first port two more networks of each family, and says which GID it then uses.
fn gid_among_many(rig: &Rig) -> String {
    let addresses = [
        "::ffff:198.51.100.7",
        "::ffff:203.0.113.7",
        "2001:db8:1::7",
        "2001:db8:2::7",
    ];
    let gids = (4..12).map(|index: u8| Gid {
        index,
        address: addresses[usize::from(index / 2 - 2)].parse().unwrap(),
        roce_v2: index % 2 == 1,
    });
    configure(rig, |machine| machine.cards[0].ports[0].gids.extend(gids));
    let (_, _, detail) = list_ports(rig).unwrap().remove(0);
    detail.split_once("GID ").unwrap().1.to_owned()
}

#[rstest]
#[case::blank(" ", ("", ""), "3 (192.0.2.1)")]
#[case::ipv4("203.0.113.0/24", ("", ""), "7 (203.0.113.7)")]
#[case::as_typed(" 198.51.100.200/24\r\n", ("", ""), "5 (198.51.100.7)")]
#[case::one_address("198.51.100.7/32", ("", ""), "5 (198.51.100.7)")]
#[case::all("0.0.0.0/0", ("", ""), "3 (192.0.2.1)")]
#[case::none_inside("198.51.100.128/25", ("", ""), "0 (fe80::1)")]
#[case::ipv6("2001:db8:2::/48", ("NCCL_IB_ADDR_FAMILY", "AF_INET6"), "11 (2001:db8:2::7)")]
#[case::version_1("203.0.113.0/24", ("NCCL_IB_ROCE_VERSION_NUM", "1"), "6 (203.0.113.7)")]
#[case::named("203.0.113.0/24", ("NCCL_IB_GID_INDEX", "4"), "4 (198.51.100.7)")]
fn the_address_range_narrows_the_gids(
    rig: Rig,
    #[case] range: &str,
    #[case] other: (&str, &str),
    #[case] chosen: &str,
) {
    rig.set_param("NCCL_IB_ADDR_RANGE", range);
    rig.set_param(other.0, other.1);
    assert_eq!(gid_among_many(&rig), chosen);
    assert_warnings(&rig, [""; 0]);
}

#[rstest]
fn a_range_that_nccl_ignores_is_ignored_with_a_warning(
    rig: Rig,
    #[values("203.0.113.7", "203.0.113.0/33", "203.0/16", "2001:db8:2::/48")] range: &str,
) {
    rig.set_param("NCCL_IB_ADDR_RANGE", range);
    assert_eq!(gid_among_many(&rig), "3 (192.0.2.1)");
    let why = "is not an ADDRESS/BITS of the family that NCCL_IB_ADDR_FAMILY names; ignored";
    assert_warnings(&rig, [&format!("NCCL_IB_ADDR_RANGE={range:?} {why}")]);
}

#[rstest]
fn the_address_range_is_only_for_roce(rig: Rig) {
    cards(&rig, [Card::infiniband("mlx5_0", 1)]);
    let unset = gid_among_many(&rig);
    rig.set_param("NCCL_IB_ADDR_RANGE", "203.0.113.0/24");
    assert_eq!(gid_among_many(&rig), unset);
}

#[rstest]
fn a_plugin_that_is_disabled_calls_no_verb_and_warns_of_nothing(
    rig: Rig,
    #[values(1, -1)] set: i32,
) {
    rig.set_param("NCCL_IB_DISABLE", set);
    rig.set_param("NCCL_IB_TIMEOUT", 99);
    assert_eq!(start(&rig).err(), Some(Internal));
    let logs =
        format!("INFO NCCL_IB_DISABLE is set to {set}\nINFO RMA/Verbs: NCCL_IB_DISABLE is set\n");
    assert_eq!(rig.take_logs().to_string(), logs);
    assert_eq!(list_ports(&rig), Err("NCCL_IB_DISABLE is set".into()));
    assert_eq!(rig.journal().only(&["ibv."]).names(), [""; 0]);
}

#[rstest]
fn forks_are_prepared_for_first_and_a_refusal_is_no_failure(rig: Rig) {
    let _too_late = rig.on::<ForkInit>().fail(Errno::INVALID);
    assert_eq!(start(&rig).unwrap().devices(), Ok(1));
    assert_eq!(rig.journal().only(&["ibv."]).names()[0], "ibv.fork_init");
}

#[rstest]
#[case(false, Errno::UNSUPPORTED, 1)]
#[case(true, Errno::UNKNOWN_TO_KERNEL, 1 + 2)]
#[case(false, Errno::BAD_FD, 1 + 4)]
#[case(true, Errno::INVALID, 1 + 2 + 4)]
fn only_memory_that_the_card_can_register_is_advertised(
    rig: Rig,
    #[case] peer_memory: bool,
    #[case] answer_to_the_probe: Errno,
    #[case] support: i32,
) {
    first_card(&rig, |card| card.info.peer_memory = peer_memory);
    let _probe = rig.on::<RegDmaBufMr>().fail(answer_to_the_probe);
    let properties = start(&rig).unwrap().properties(0).unwrap();
    assert_eq!(properties.pointer_support, PointerType(support));
}

/// A kernel that refused the range would not get as far as the card.
#[rstest]
fn only_the_descriptor_of_the_probe_is_wrong(rig: Rig) {
    let probe = rig.on::<RegDmaBufMr>().with(|call, next| {
        let range = (call.region.address(), call.region.size(), call.offset);
        assert_eq!((call.fd.0, range), (-1, (0, 0, 0)));
        next(call)
    });
    start(&rig).unwrap();
    assert_eq!(probe.fired(), 1);
}

fn interfaces(rig: &Rig) {
    let all = [
        ("lo", "127.0.0.1"),
        ("docker0", "192.0.2.2"),
        ("virbr0", "192.0.2.3"),
        ("eth0", "fe80::4"),
        ("eth0", "2001:db8::4"),
        ("eth0", "192.0.2.4"),
        ("ib0", "192.0.2.5"),
    ];
    let all = all.map(|(name, address)| Interface {
        name: name.into(),
        address: address.parse().unwrap(),
    });
    configure(rig, |machine| machine.interfaces = all.into());
}

#[rstest]
#[case("", "", "ib0 (192.0.2.5)")]
#[case("^ib", "", "eth0 (192.0.2.4)")]
#[case("^ib,eth", "", "docker0 (192.0.2.2)")]
#[case("=lo", "AF_INET", "lo (127.0.0.1)")]
#[case("", "AF_INET6", "eth0 (2001:db8::4)")]
fn the_interface_is_chosen_in_nccls_order(
    rig: Rig,
    #[case] names: &str,
    #[case] family: &str,
    #[case] chosen: &str,
) {
    interfaces(&rig);
    rig.set_param("NCCL_SOCKET_IFNAME", names);
    rig.set_param("NCCL_SOCKET_FAMILY", family);
    start(&rig).unwrap();
    let last = rig.take_logs().lines().last().unwrap().text.clone();
    assert_eq!(last, format!("RMA/Verbs: ranks meet on {chosen}"));
}

#[rstest]
fn no_other_interface_stands_in_for_one_that_is_named(rig: Rig) {
    interfaces(&rig);
    rig.set_param("NCCL_SOCKET_IFNAME", "=eth");
    assert_eq!(start(&rig).err(), Some(System));
    let why = "no interface that is up fits NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY";
    assert_warnings(&rig, [why]);
}

#[rstest]
#[case("NCCL_IB_TIMEOUT", "32", "from 0 to 31")]
#[case("NCCL_IB_RETRY_CNT", "8", "from 0 to 7")]
#[case("NCCL_IB_SL", "16", "from 0 to 15")]
#[case("NCCL_IB_TC", "256", "from 0 to 255")]
#[case("NCCL_GIN_IB_TC", "256", "from 0 to 255")]
#[case("NCCL_IB_ROCE_VERSION_NUM", "3", "1 or 2")]
#[case("NCCL_IB_PKEY", "-2", "from 0 to 255")]
#[case("NCCL_IB_GID_INDEX", "256", "from 0 to 255")]
#[case("NCCL_IB_HCA", "mlx5:one", "a list of NAME[:PORT]")]
#[case("NCCL_SOCKET_FAMILY", "inet", "AF_INET or AF_INET6")]
fn a_value_that_makes_no_sense_is_refused_by_name(
    rig: Rig,
    #[case] name: &str,
    #[case] value: &str,
    #[case] expected: &str,
) {
    rig.set_param(name, value);
    assert_eq!(start(&rig).err(), Some(InvalidUsage));
    assert_warnings(&rig, [&format!("{name}={value:?} is not {expected}")]);
}
