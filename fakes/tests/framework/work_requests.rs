//! What the fake libibverbs does with work requests, and with the memory that they name.

use std::sync::Arc;

use ginproof_fakes::Rig;
use ginproof_fakes::memory::Buffer;
use ginproof_fakes::verbs::{Card, FakeIbv};
use ginproof_seams::os::Fd;
use ginproof_seams::verbs::*;
use ginproof_seams::{PointerType, Region};

use crate::dmabuf::export;
use crate::os::close;
use crate::{NONE, reported};

const DEPTH: u32 = 3;
const REMOTE: Access = Access {
    remote: true,
    relaxed_ordering: false,
};

/// Two connected queue pairs of one card, and a registered window of 32 bytes. Closed on drop.
struct Link {
    ibv: Arc<FakeIbv>,
    context: Context,
    pd: Pd,
    cq: Cq,
    pairs: Vec<Qp>,
    mr: MemoryRegion,
    window: Buffer,
}

impl Link {
    fn new(rig: &Rig) -> Self {
        let (ibv, window) = (rig.fake::<FakeIbv>(), rig.host_buffer("window", 32));
        ibv.configure(|machine| machine.cards = vec![Card::infiniband("ib0", 1)]);
        let context = ibv.open("ib0").unwrap();
        let (pd, cq) = (
            ibv.alloc_pd(context).unwrap(),
            ibv.create_cq(context, 2).unwrap(),
        );
        let pairs = Vec::from([DEPTH; 2].map(|depth| ibv.create_qp(pd, cq, depth).unwrap()));
        let mr = ibv.reg_mr(pd, window.region(), REMOTE).unwrap();
        let link = Self {
            ibv,
            context,
            pd,
            cq,
            pairs,
            mr,
            window,
        };
        link.connect(link.pairs[0], link.pairs[1]);
        link.connect(link.pairs[1], link.pairs[0]);
        link
    }

    fn connect(&self, qp: Qp, Qp { number: peer, .. }: Qp) {
        let (port, reads) = (1, 1);
        let path = Path {
            port,
            lid: 1,
            mtu: 4096,
            service_level: 0,
            route: None,
        };
        for transition in [
            Transition::Init {
                port,
                pkey_index: 0,
            },
            Transition::ReadyToReceive { peer, path, reads },
            Transition::ReadyToSend {
                timeout: 14,
                retries: 7,
                reads,
            },
        ] {
            self.ibv.modify_qp(qp, transition).unwrap();
        }
    }

    fn configure(&self, change: impl FnOnce(&mut Card)) {
        self.ibv.configure(|machine| change(&mut machine.cards[0]));
    }

    /// A signaled request between two offsets of the window.
    fn request(&self, opcode: Opcode, local: u64, remote: u64, length: u32) -> WorkRequest {
        let at = |offset, key| Target {
            address: self.window.region().address() + offset,
            key,
        };
        let (local, remote) = (at(local, self.mr.local_key), at(remote, self.mr.remote_key));
        WorkRequest {
            id: 0,
            opcode,
            local,
            remote,
            length,
            signaled: true,
        }
    }

    fn write(&self, id: u64, signaled: bool) -> WorkRequest {
        WorkRequest {
            id,
            signaled,
            ..self.request(Opcode::Write, 0, 8, 8)
        }
    }

    fn post(&self, chain: &[WorkRequest]) -> Result<(), Errno> {
        self.ibv.post_send(self.pairs[0], chain)
    }

    fn run(&self, request: WorkRequest) -> Result<(), WorkError> {
        self.post(&[request]).unwrap();
        self.ibv.poll_cq(self.cq).unwrap().unwrap().outcome
    }

    /// The ids of the requests that have completed.
    fn drain(&self) -> Vec<u64> {
        let completions = std::iter::from_fn(|| self.ibv.poll_cq(self.cq).unwrap());
        completions.map(|it| it.id).collect()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        for &qp in &self.pairs {
            let _ = self.ibv.destroy_qp(qp);
        }
        let _ = (self.ibv.dereg_mr(self.mr), self.ibv.destroy_cq(self.cq));
        let _ = (self.ibv.dealloc_pd(self.pd), self.ibv.close(self.context));
    }
}

/// The outcome of one request on a fresh link.
fn outcome_of(request: impl FnOnce(&Link) -> WorkRequest) -> Result<(), WorkError> {
    let rig = Rig::new();
    let link = Link::new(&rig);
    link.run(request(&link))
}

#[test]
fn a_write_and_a_read_move_bytes_in_opposite_directions() {
    let rig = Rig::new();
    let link = Link::new(&rig);
    link.window.write(b"ab");
    link.run(link.request(Opcode::Write, 0, 3, 2)).unwrap();
    link.run(link.request(Opcode::Read, 6, 3, 2)).unwrap();
    link.run(link.request(Opcode::Write, 1, 8, 1)).unwrap();
    assert_eq!(link.window.read()[..10], *b"ab\0ab\0abb\0");
}

#[test]
fn a_fetch_add_leaves_the_sum_there_and_brings_back_the_old_value() {
    let rig = Rig::new();
    let link = Link::new(&rig);
    link.window.write(&5_u64.to_ne_bytes());
    link.run(link.request(Opcode::FetchAdd(2), 8, 0, 8))
        .unwrap();
    assert_eq!(
        link.window.read()[..16],
        [7, 5].map(u64::to_ne_bytes).concat()
    );
}

#[test]
fn a_fetch_add_needs_one_aligned_word() {
    for (remote, length) in [(4, 8), (8, 4), (8, 16)] {
        let outcome = outcome_of(|link| link.request(Opcode::FetchAdd(1), 0, remote, length));
        assert_eq!(outcome, Err(WorkError::REMOTE_INVALID_REQUEST));
    }
}

#[test]
fn only_an_empty_write_needs_no_keys() {
    let keyless = |length| {
        outcome_of(|_| WorkRequest {
            length,
            signaled: true,
            ..WorkRequest::default()
        })
    };
    assert_eq!(
        [0, 1].map(keyless),
        [Ok(()), Err(WorkError::LOCAL_PROTECTION)]
    );
}

#[test]
fn a_request_stays_inside_both_registrations() {
    let write = |local, remote| outcome_of(|link| link.request(Opcode::Write, local, remote, 8));
    assert_eq!(write(24, 24), Ok(()));
    assert_eq!(write(25, 0), Err(WorkError::LOCAL_PROTECTION));
    assert_eq!(write(0, 25), Err(WorkError::REMOTE_ACCESS));
}

#[test]
fn a_message_is_no_longer_than_its_port_allows() {
    let write = |length| {
        outcome_of(|link| {
            link.configure(|card| card.ports[0].info.max_message = 4);
            link.request(Opcode::Write, 0, 8, length)
        })
    };
    assert_eq!([4, 5].map(write), [Ok(()), Err(WorkError::LOCAL_LENGTH)]);
}

#[test]
fn memory_without_remote_access_is_only_a_local_end() {
    let rig = Rig::new();
    let link = Link::new(&rig);
    let private = link
        .ibv
        .reg_mr(link.pd, link.window.region(), Access::default())
        .unwrap();
    let mut request = link.write(0, true);
    request.local.key = private.local_key;
    assert_eq!(link.run(request), Ok(()));
    request.remote.key = private.remote_key;
    assert_eq!(link.run(request), Err(WorkError::REMOTE_ACCESS));
    link.ibv.dereg_mr(private).unwrap();
}

#[test]
fn a_key_of_another_protection_domain_is_refused() {
    let rig = Rig::new();
    let link = Link::new(&rig);
    let other = link.ibv.alloc_pd(link.context).unwrap();
    let foreign = link
        .ibv
        .reg_mr(other, link.window.region(), REMOTE)
        .unwrap();
    let mut request = link.write(0, true);
    request.remote.key = foreign.remote_key;
    assert_eq!(link.run(request), Err(WorkError::REMOTE_ACCESS));
    link.ibv
        .dereg_mr(foreign)
        .and(link.ibv.dealloc_pd(other))
        .unwrap();
}

#[test]
fn a_key_ends_with_its_registration() {
    let outcome = outcome_of(|link| {
        let stale = link
            .ibv
            .reg_mr(link.pd, link.window.region(), REMOTE)
            .unwrap();
        link.ibv.dereg_mr(stale).unwrap();
        let mut request = link.write(0, true);
        request.remote.key = stale.remote_key;
        request
    });
    assert_eq!(outcome, Err(WorkError::REMOTE_ACCESS));
}

#[test]
fn a_destroyed_peer_does_not_answer_and_later_requests_are_flushed() {
    let rig = Rig::new();
    let mut link = Link::new(&rig);
    link.ibv.destroy_qp(link.pairs.pop().unwrap()).unwrap();
    assert_eq!(
        link.run(link.write(1, false)),
        Err(WorkError::RETRIES_EXCEEDED)
    );
    assert_eq!(link.run(link.write(2, false)), Err(WorkError::FLUSHED));
}

#[test]
fn a_slot_is_free_again_only_when_a_completion_at_or_after_it_is_polled() {
    let rig = Rig::new();
    let link = Link::new(&rig);
    let chain = [
        link.write(1, false),
        link.write(2, true),
        link.write(3, false),
    ];
    link.post(&chain).unwrap();
    assert_eq!(link.post(&chain[..1]), Err(Errno::NO_MEMORY));
    assert_eq!(link.drain(), [2]);
    let posts = [4, 5, 6].map(|id| link.post(&[link.write(id, false)]));
    assert_eq!(posts, [Ok(()), Ok(()), Err(Errno::NO_MEMORY)]);
    assert_eq!(link.ibv.take_chains()[0][..], chain);
}

#[test]
fn a_card_stalls_when_its_budget_of_requests_is_spent() {
    let rig = Rig::new();
    let link = Link::new(&rig);
    link.ibv
        .configure(|machine| machine.request_budget = Some(2));
    link.post(&[1, 2, 3].map(|id| link.write(id, true)))
        .unwrap();
    assert_eq!(link.drain(), [1, 2]);
}

#[test]
fn more_completions_than_a_queue_has_entries_are_a_finding() {
    let found_after = |count| {
        reported(|rig| {
            let link = Link::new(rig);
            link.post(&vec![link.write(0, true); count]).unwrap();
            assert_eq!(link.drain().len(), count);
        })
    };
    assert_eq!(found_after(2), NONE);
    assert_eq!(found_after(3), ["misuse: cq#0 overflowed"]);
}

#[test]
fn queue_pairs_are_served_in_the_order_that_they_were_made() {
    let rig = Rig::new();
    let link = Link::new(&rig);
    let cq = link.ibv.create_cq(link.context, 16).unwrap();
    let pairs = [1; 16].map(|depth| link.ibv.create_qp(link.pd, cq, depth).unwrap());
    for &qp in pairs.iter().rev() {
        link.connect(qp, qp);
        link.ibv
            .post_send(qp, &[link.write(qp.handle, true)])
            .unwrap();
    }
    let served = pairs.map(|_| link.ibv.poll_cq(cq).unwrap().unwrap().id);
    assert_eq!(served, pairs.map(|qp| qp.handle));
    assert_eq!(pairs.map(|qp| link.ibv.destroy_qp(qp)), [Ok(()); 16]);
    link.ibv.destroy_cq(cq).unwrap();
}

#[test]
fn a_card_refuses_queues_beyond_its_limits_and_a_port_that_it_lacks() {
    let rig = Rig::new();
    let link = Link::new(&rig);
    link.configure(|card| (card.info.max_completions, card.info.max_work_requests) = (4, 4));
    let ibv = &link.ibv;
    let cq = |entries| {
        ibv.create_cq(link.context, entries)
            .and_then(|cq| ibv.destroy_cq(cq))
    };
    let qp = |depth| ibv.create_qp(link.pd, link.cq, depth);
    assert_eq!(
        [0, 4, 5].map(cq),
        [Err(Errno::INVALID), Ok(()), Err(Errno::INVALID)]
    );
    assert_eq!(qp(5), Err(Errno::INVALID));
    let (deepest, init) = (
        qp(4).unwrap(),
        Transition::Init {
            port: 2,
            pkey_index: 0,
        },
    );
    assert_eq!(ibv.modify_qp(deepest, init), Err(Errno::INVALID));
    ibv.destroy_qp(deepest).unwrap();
}

#[test]
fn fork_support_must_be_asked_for_before_memory_is_registered() {
    let rig = Rig::new();
    assert_eq!(rig.fake::<FakeIbv>().fork_init(), Ok(()));
    assert_eq!(Link::new(&rig).ibv.fork_init(), Err(Errno::INVALID));
}

#[test]
fn a_registration_needs_a_byte_and_on_a_gpu_peer_memory() {
    let rig = Rig::new();
    let (link, gpu) = (Link::new(&rig), rig.device_buffer("gpu", 1));
    let (ibv, empty) = (&link.ibv, rig.host_buffer("empty", 0));
    let register = |it: &Buffer| ibv.dereg_mr(ibv.reg_mr(link.pd, it.region(), REMOTE)?);
    assert_eq!([&gpu, &empty].map(register), [Ok(()), Err(Errno::INVALID)]);
    link.configure(|card| card.info.peer_memory = false);
    assert_eq!(
        [&gpu, &link.window].map(register),
        [Err(Errno::FAULT), Ok(())]
    );
}

#[test]
fn a_dmabuf_needs_an_open_descriptor_a_matching_offset_and_a_card_that_has_it() {
    let found = reported(|rig| {
        let link = Link::new(rig);
        let buffers = ["first", "second"].map(|name| rig.device_buffer(name, 16));
        let (ibv, exported) = (&link.ibv, export(rig, &buffers[1]));
        let (fd, offset) = (exported.fd, exported.offset + 8);
        // SAFETY: this is the second half of a buffer that outlives its registration.
        let half =
            unsafe { Region::new(buffers[1].region().address() + 8, 8, PointerType::DEVICE) };
        let register = |fd, at| ibv.dereg_mr(ibv.reg_dmabuf_mr(link.pd, half, fd, at, REMOTE)?);
        assert_eq!(register(fd, offset), Ok(()));
        assert_eq!(register(fd, offset - 8), Err(Errno::INVALID));
        close(rig, fd).unwrap();
        assert_eq!(
            [fd, Fd(-1)].map(|fd| register(fd, offset)),
            [Err(Errno::BAD_FD); 2]
        );
        link.configure(|card| card.dmabuf = false);
        assert_eq!(register(Fd(-1), 0), Err(Errno::UNSUPPORTED));
    });
    assert_eq!(found, ["use after free: fd#0"]);
}
