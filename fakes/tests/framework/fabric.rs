//! The fake fabric refuses what a real one would. If it didn't, a wrong path would pass.

use std::net::Ipv6Addr;

use ginproof_fakes::Rig;
use ginproof_fakes::verbs::{Card, FakeIbv};
use ginproof_seams::verbs::*;

/// How one end is set up. `End::towards` gives one that connects.
#[derive(Clone, Copy)]
struct End {
    port: u8,
    path: Path,
    peer_offset: u32,
    reads_served: u8,
    reads_sent: u8,
}

impl End {
    fn towards(lid: u16) -> Self {
        let path = Path {
            port: 1,
            lid,
            mtu: 4096,
            service_level: 15,
            route: None,
        };
        Self {
            port: 1,
            path,
            peer_offset: 0,
            reads_served: 16,
            reads_sent: 16,
        }
    }

    fn route(&mut self, source: u8, host: u16) {
        let destination = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, host);
        self.path.route = Some(Route {
            source,
            destination,
            traffic_class: 0,
        });
    }

    fn connect(self, ibv: &FakeIbv, qp: Qp, peer: Qp) -> Result<(), Errno> {
        let (Self { port, path, .. }, peer) = (self, peer.number + self.peer_offset);
        let (pkey_index, reads) = (0, self.reads_served);
        ibv.modify_qp(qp, Transition::Init { port, pkey_index })?;
        ibv.modify_qp(qp, Transition::ReadyToReceive { peer, path, reads })?;
        let ready = Transition::ReadyToSend {
            timeout: 14,
            retries: 7,
            reads: self.reads_sent,
        };
        ibv.modify_qp(qp, ready)
    }
}

type Change = fn(&mut [End; 2], &mut [Card]);

/// A read from the first of two cards. Its keys are null, so one that arrives fails on those.
fn read_after(change: Change) -> Result<WorkError, Errno> {
    let rig = Rig::new();
    let ibv = rig.fake::<FakeIbv>();
    let mut ends = [End::towards(2), End::towards(1)];
    ibv.configure(|machine| {
        machine.cards = vec![Card::infiniband("a", 1), Card::infiniband("b", 2)];
        change(&mut ends, &mut machine.cards);
    });
    let sides = ["a", "b"].map(|name| {
        let context = ibv.open(name).unwrap();
        let pd = ibv.alloc_pd(context).unwrap();
        let cq = ibv.create_cq(context, 1).unwrap();
        (context, pd, cq, ibv.create_qp(pd, cq, 1).unwrap())
    });
    let [(_, _, cq, ours), (.., theirs)] = sides;
    let read = || {
        ends[0].connect(&ibv, ours, theirs)?;
        ends[1].connect(&ibv, theirs, ours)?;
        let request = WorkRequest {
            opcode: Opcode::Read,
            ..WorkRequest::default()
        };
        ibv.post_send(ours, &[request])?;
        Ok(ibv.poll_cq(cq)?.unwrap().outcome.unwrap_err())
    };
    let outcome = read();
    for (context, pd, cq, qp) in sides {
        ibv.destroy_qp(qp).and(ibv.destroy_cq(cq)).unwrap();
        ibv.dealloc_pd(pd).and(ibv.close(context)).unwrap();
    }
    outcome
}

#[track_caller]
fn assert_each(changes: &[Change], expected: Result<WorkError, Errno>) {
    for (nth, &change) in changes.iter().enumerate() {
        assert_eq!(read_after(change), expected, "change {nth}");
    }
}

#[test]
fn a_request_arrives_by_lid_or_by_route() {
    let changes: &[Change] = &[|_, _| (), |ends, _| ends[0].route(0, 2)];
    assert_each(changes, Ok(WorkError::LOCAL_PROTECTION));
}

#[test]
fn a_card_refuses_a_state_that_it_cannot_take() {
    let changes: &[Change] = &[
        |ends, _| ends[0].port = 2,
        |ends, _| ends[0].path.port = 2,
        |ends, _| ends[0].path.mtu = 8192,
        |ends, _| ends[0].path.service_level = 16,
        |ends, _| ends[0].route(1, 2),
        |ends, _| ends[0].reads_served = 17,
        |ends, _| ends[0].reads_sent = 17,
        |_, cards| cards[0].ports[0].info.needs_route = true,
        |_, cards| cards[0].ports[0].info.link_layer = LinkLayer::Ethernet,
    ];
    assert_each(changes, Err(Errno::INVALID));
}

#[test]
fn nobody_answers_unless_both_ends_name_each_other() {
    let changes: &[Change] = &[
        |ends, _| ends[0].path.lid = 3,
        |ends, _| ends[1].path.lid = 3,
        |ends, _| ends[0].route(0, 3),
        |ends, _| ends[1].peer_offset = 9,
        |ends, _| ends[1].path.mtu = 2048,
        |_, cards| cards[1].ports[0].info.active = false,
    ];
    assert_each(changes, Ok(WorkError::RETRIES_EXCEEDED));
}

#[test]
fn a_read_needs_room_at_both_ends() {
    let changes: &[Change] = &[
        |ends, _| ends[0].reads_sent = 0,
        |ends, _| ends[1].reads_served = 15,
    ];
    assert_each(changes, Ok(WorkError::REMOTE_INVALID_REQUEST));
}
