//! How ranks find each other, on real sockets that never leave loopback.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use ginproof_fakes::Rig;
use ginproof_fakes::verbs::Card;
use ginproof_seams::rma::{Abort, Address, Coll, CollProperties, Listener, MrFlags, Rma};
use rstest::rstest;
use rustix::net::{AddressFamily, SocketType};

use crate::cluster::*;
use crate::rig;

fn interface(rig: &Rig, address: &str) {
    let address = address.parse().unwrap();
    configure(rig, |machine| machine.interfaces[0].address = address);
}

/// The token and the listener that an address names.
fn parse(address: &Address) -> (u128, SocketAddr) {
    let text = str::from_utf8(&address.0).unwrap().trim_end_matches('\0');
    let ["ginproof-verbs-1", token, target] = text.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{text:?} is not an address");
    };
    let token = u128::from_str_radix(token, 16).unwrap();
    (token, target.parse().unwrap())
}

fn address_of(text: &str) -> Address {
    let mut address = Address([0; 128]);
    address.0[..text.len()].copy_from_slice(text.as_bytes());
    address
}

fn handshake(token: u128, rank: u32) -> Vec<u8> {
    [&token.to_le_bytes()[..], &rank.to_le_bytes()].concat()
}

fn connect_and_send(target: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(target).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    socket.write_all(bytes).unwrap();
    socket
}

/// Once this returns, the listener has also read what earlier connections sent.
fn assert_refused(target: SocketAddr, bytes: &[u8]) {
    let read = connect_and_send(target, bytes).read(&mut [0]).unwrap();
    assert_eq!(read, 0, "it was answered");
}

#[rstest]
fn ranks_connect_over_either_family(
    rig: Rig,
    #[values("127.0.0.1", "::ffff:127.0.0.1")] address: &str,
) {
    interface(&rig, address);
    let cluster = Cluster::of(&rig, 4);
    let properties = cluster.verbs.coll_properties(cluster.colls[3]);
    assert_eq!(properties, Ok(CollProperties::default()));
    assert_eq!(rig.ledger().live().len(), 4 * ["hca", "pd"].len());
}

#[rstest]
fn a_listener_is_only_on_the_chosen_interface_and_has_a_token_of_its_own(rig: Rig) {
    interface(&rig, "127.0.0.2");
    let verbs = start(&rig).unwrap();
    let [(token, target), (other_token, _)] =
        [0, 0].map(|device| parse(&verbs.listen(device).unwrap().1));
    assert_eq!(target.ip(), Ipv4Addr::new(127, 0, 0, 2));
    // A listener on every interface would hold the port on this address too.
    TcpListener::bind(("127.0.0.3", target.port())).unwrap();
    assert!((token ^ other_token).count_ones() > 16);
}

#[rstest]
fn connections_without_the_token_are_refused_and_delay_no_rank(rig: Rig) {
    let (verbs, abort) = (start(&rig).unwrap(), Abort::default());
    let [(first, ours), (second, theirs)] = [0, 0].map(|device| verbs.listen(device).unwrap());
    let (token, target) = parse(&ours);
    let _silent = connect_and_send(target, b"");
    let colls = together(&rig, 2, &abort, |rank| {
        if rank == 1 {
            drop(connect_and_send(target, b"half a word"));
            assert_refused(target, &handshake(token ^ (1 << 127), 1));
            assert_refused(target, &handshake(token, 0));
            assert_refused(target, &handshake(token, 2));
        }
        let (listener, abort) = ([first, second][rank], Some(abort.clone()));
        verbs.connect(listener, &[ours, theirs], rank as u32, abort)
    });
    assert!(colls.iter().all(Result::is_ok), "{colls:?}");
    assert_warnings(&rig, ["closed a connection that is not from a peer"; 4]);
}

#[rstest]
fn a_handshake_may_come_in_pieces_and_is_not_read_past_its_end(rig: Rig) {
    let (verbs, abort) = (start(&rig).unwrap(), Abort::default());
    let [(listener, ours), (_, theirs)] = [0, 0].map(|device| verbs.listen(device).unwrap());
    let (token, target) = parse(&ours);
    let bytes = [handshake(token, 1), vec![0xff; 128]].concat();
    let peer = connect_and_send(target, &bytes[..7]);
    let connect = || verbs.connect(listener, &[ours, theirs], 0, Some(abort.clone()));
    let answers = together(&rig, 2, &abort, |rank| match rank {
        0 => connect().err(),
        _ => {
            assert_refused(target, &[0; 20]);
            (&peer).write_all(&bytes[7..]).map(|()| None).unwrap()
        }
    });
    assert_eq!(answers[0], Some(InvalidUsage));
    assert_eq!(warnings(&rig)[1], "rank 1 is making a different call");
}

#[rstest]
fn the_abort_flag_ends_the_wait_for_a_rank(rig: Rig) {
    let (verbs, abort) = (start(&rig).unwrap(), Abort::default());
    let [(listener, ours), (_, theirs)] = [0, 0].map(|device| verbs.listen(device).unwrap());
    let connect = || verbs.connect(listener, &[ours, theirs], 0, Some(abort.clone()));
    let answers = together(&rig, 2, &abort, |rank| match rank {
        0 => connect().err(),
        _ => {
            assert_refused(parse(&ours).1, &[0; 20]);
            abort.raise();
            None
        }
    });
    assert_eq!(answers[0], Some(Internal));
    assert_eq!(warnings(&rig)[1], "the communicator was aborted");
}

#[rstest]
fn a_call_that_was_aborted_ends_the_connection_for_every_rank(rig: Rig) {
    let buffers = [0, 1].map(|_| rig.host_buffer("buf", 8));
    let cluster = Cluster::of(&rig, 2);
    cluster.abort.raise();
    let aborted = (cluster.verbs).register(cluster.colls[0], buffers[0].region(), MrFlags::NONE);
    assert_eq!(aborted, Err(Internal));
    cluster.abort.lower();
    // Rank 1 still receives the frame that rank 0 sent, but nothing after it.
    assert_eq!(cluster.register(&buffers, MrFlags::NONE)[0], Err(Remote));
    assert_eq!(cluster.create(config(1)), [Err(Remote); 2]);
}

#[rstest]
fn a_rank_that_has_left_fails_the_next_collective_call(rig: Rig) {
    let cluster = Cluster::of(&rig, 3);
    cluster.verbs.close_coll(cluster.colls[2]).unwrap();
    let (remote, unknown) = (Err(Remote), Err(InvalidArgument));
    assert_eq!(cluster.create(config(1)), [remote, remote, unknown]);
    assert!(warnings(&rig)[0].starts_with("cannot reach rank 2: "));
}

#[rstest]
fn a_rank_that_is_not_listening_is_unreachable(rig: Rig) {
    // Bound, so that the port is nobody else's.
    let unlistening = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    rustix::net::bind(&unlistening, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
    let target = SocketAddr::try_from(rustix::net::getsockname(&unlistening).unwrap()).unwrap();
    let verbs = start(&rig).unwrap();
    let (listener, ours) = verbs.listen(0).unwrap();
    let addresses = [address_of(&format!("ginproof-verbs-1 0 {target}")), ours];
    let answer = connect_alone(&rig, &verbs, listener, &addresses, 1);
    assert_eq!(answer, Err(Remote));
    assert!(warnings(&rig)[0].starts_with("cannot reach rank 0: Connection refused"));
}

#[rstest]
fn an_address_of_another_plugin_or_version_is_refused(rig: Rig) {
    let verbs = start(&rig).unwrap();
    let (listener, ours) = verbs.listen(0).unwrap();
    let newer = address_of(&format!("ginproof-verbs-12 0 {}", parse(&ours).1));
    for foreign in [newer, Address([0xff; 128]), Address([0; 128])] {
        let answer = connect_alone(&rig, &verbs, listener, &[ours, foreign], 0);
        assert_eq!(answer, Err(InvalidArgument));
        let why = "the address of rank 1 is not from this version of the plugin";
        assert_warnings(&rig, [why]);
    }
}

#[rstest]
fn a_rank_must_find_its_own_address_at_its_number(rig: Rig, #[values(0, 2)] rank: u32) {
    let verbs = start(&rig).unwrap();
    let [(_, theirs), (listener, ours)] = [0, 0].map(|device| verbs.listen(device).unwrap());
    let answer = connect_alone(&rig, &verbs, listener, &[theirs, ours], rank);
    assert_eq!(answer, Err(InvalidArgument));
    let why = format!("the address of rank {rank} is not this listener's");
    assert_warnings(&rig, [&why]);
}

#[rstest]
fn infiniband_and_ethernet_do_not_connect(rig: Rig) {
    cards(&rig, [Card::roce("roce0", 1), Card::infiniband("ib0", 2)]);
    let answers = Cluster::try_of(&rig, 2).err().unwrap();
    assert_eq!(answers, [Err(InvalidUsage); 2]);
    let why = "the port of rank 1 is on another kind of network";
    assert_eq!(warnings(&rig)[1], why);
}

#[rstest]
fn handles_that_are_not_live_are_refused(rig: Rig) {
    let verbs = start(&rig).unwrap();
    let (listener, address) = verbs.listen(0).unwrap();
    verbs.close_listener(listener).unwrap();
    let refused = Some(InvalidArgument);
    assert_eq!(verbs.close_listener(listener).err(), refused);
    let connected = verbs.connect(Listener(9), &[address], 0, None);
    assert_eq!(connected.err(), refused);
    assert_eq!(verbs.coll_properties(Coll(9)).err(), refused);
    assert_eq!(verbs.close_coll(Coll(9)).err(), refused);
}
