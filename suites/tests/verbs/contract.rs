//! What the plugin counts on, stated once and run on the fake and on a real device.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use ginproof_seams::verbs::*;
use ginproof_seams::{PointerType, Region};

use crate::cluster::TIMEOUT;

const DEPTH: u32 = 4;

type Done = (u64, Result<(), WorkError>);

const OPEN: Access = Access {
    remote: true,
    relaxed_ordering: true,
};

/// A queue pair on the first port, and four registered words: 1, 2, 3 and 4.
struct Endpoint<'a> {
    ibv: &'a dyn Ibv,
    context: Context,
    pd: Pd,
    cq: Cq,
    qp: Qp,
    mr: MemoryRegion,
    words: Box<[AtomicU64; 4]>,
}

impl<'a> Endpoint<'a> {
    fn unconnected(ibv: &'a dyn Ibv, access: Access) -> Self {
        let context = ibv.open(&ibv.devices().unwrap()[0]).unwrap();
        let pd = ibv.alloc_pd(context).unwrap();
        let cq = ibv.create_cq(context, 64).unwrap();
        let words = Box::new([1, 2, 3, 4].map(AtomicU64::new));
        let address = words.as_ptr().expose_provenance() as u64;
        // SAFETY: they are atomics, and `drop` deregisters them before they are freed.
        let region = unsafe { Region::new(address, 32, PointerType::HOST) };
        Self {
            ibv,
            context,
            pd,
            cq,
            qp: ibv.create_qp(pd, cq, DEPTH).unwrap(),
            mr: ibv.reg_mr(pd, region, access).unwrap(),
            words,
        }
    }

    /// Connected to itself.
    fn of(ibv: &'a dyn Ibv, access: Access) -> Self {
        let this = Self::unconnected(ibv, access);
        this.connect(this.qp.number, 20);
        this
    }

    /// Connected to each other. The second's words allow `access`.
    fn pair(ibv: &'a dyn Ibv, access: Access) -> (Self, Self) {
        let (ours, theirs) = (Self::unconnected(ibv, OPEN), Self::unconnected(ibv, access));
        ours.connect(theirs.qp.number, 20);
        theirs.connect(ours.qp.number, 20);
        (ours, theirs)
    }

    fn transitions(&self, peer: u32, timeout: u8) -> [Transition; 3] {
        let (port, info) = (1, self.ibv.query_port(self.context, 1).unwrap());
        let gids = self.ibv.query_gids(self.context, port).unwrap();
        let gid = gids.last().unwrap();
        let route = Route {
            source: gid.index,
            destination: gid.address,
            traffic_class: 0,
        };
        let path = Path {
            port,
            lid: info.lid,
            mtu: info.mtu,
            service_level: 0,
            route: Some(route),
        };
        // To Soft-RoCE, 7 retries are no limit at all.
        let (pkey_index, retries, reads) = (0, 6, 4);
        [
            Transition::Init { port, pkey_index },
            Transition::ReadyToReceive { peer, path, reads },
            Transition::ReadyToSend {
                timeout,
                retries,
                reads,
            },
        ]
    }

    fn connect(&self, peer: u32, timeout: u8) {
        for transition in self.transitions(peer, timeout) {
            self.ibv.modify_qp(self.qp, transition).unwrap();
        }
    }

    /// Eight bytes between two offsets, not signaled.
    fn work(&self, opcode: Opcode, local: u64, remote: u64) -> WorkRequest {
        let at = |offset, key| Target {
            address: self.words.as_ptr().addr() as u64 + offset,
            key,
        };
        WorkRequest {
            opcode,
            local: at(local, self.mr.local_key),
            remote: at(remote, self.mr.remote_key),
            length: 8,
            ..WorkRequest::default()
        }
    }

    /// Posts `chain`, numbered from 0 with its last signaled. Returns the completions
    /// up to that one's.
    fn run(&self, chain: &[WorkRequest]) -> Vec<Done> {
        self.try_run(chain).unwrap()
    }

    fn try_run(&self, chain: &[WorkRequest]) -> Result<Vec<Done>, Errno> {
        let (mut chain, last) = (chain.to_vec(), chain.len() as u64 - 1);
        for (id, request) in (0..).zip(&mut chain) {
            (request.id, request.signaled) = (id, id == last);
        }
        self.ibv.post_send(self.qp, &chain)?;
        let (started, mut done) = (Instant::now(), Vec::new());
        while done.last().is_none_or(|(id, _)| *id != last) {
            assert!(started.elapsed() < TIMEOUT, "only {done:?} completed");
            let polled = self.ibv.poll_cq(self.cq).unwrap();
            done.extend(polled.map(|done| (done.id, done.outcome)));
        }
        Ok(done)
    }

    fn words(&self) -> [u64; 4] {
        self.words.each_ref().map(|word| word.load(SeqCst))
    }
}

impl Drop for Endpoint<'_> {
    fn drop(&mut self) {
        let ibv = self.ibv;
        let released = (ibv.destroy_qp(self.qp).and(ibv.destroy_cq(self.cq)))
            .and(ibv.dereg_mr(self.mr))
            .and(ibv.dealloc_pd(self.pd))
            .and(ibv.close(self.context));
        assert!(std::thread::panicking() || released.is_ok(), "{released:?}");
    }
}

macro_rules! on_both {
    ($(fn $case:ident($ibv:ident) $body:block)*) => {
        $(fn $case($ibv: &dyn Ibv) $body)*

        mod fake {
            $(#[test]
            fn $case() {
                super::$case(&*ginproof_fakes::Rig::new().fake::<ginproof_fakes::verbs::FakeIbv>());
            })*
        }

        #[cfg(feature = "hw")]
        mod real {
            $(#[test]
            #[ignore = "needs a verbs device: scripts/real/verbs.sh"]
            fn $case() {
                // SAFETY: the cases pass only live handles.
                super::$case(&unsafe { super::RealIbv::load() }.unwrap());
            })*
        }
    };
}

on_both! {
    fn a_device_describes_itself(ibv) {
        let end = Endpoint::unconnected(ibv, OPEN);
        let card = ibv.query_device(end.context).unwrap();
        assert!(card.atomics && card.guid != 0 && card.max_reads_served >= 4, "{card:?}");
        assert!(card.max_work_requests >= 512 && card.max_completions >= 512, "{card:?}");
        let port = ibv.query_port(end.context, 1).unwrap();
        assert!(port.active && port.speed > 0 && port.max_message >= 1 << 20, "{port:?}");
        assert!([256, 512, 1024, 2048, 4096].contains(&port.mtu), "{port:?}");
        assert_eq!(ibv.query_port(end.context, card.ports + 1), Err(Errno::INVALID));
        assert_eq!(ibv.open("no such card"), Err(Errno::NO_DEVICE));
        let interfaces = ibv.interfaces().unwrap();
        assert!(interfaces.iter().any(|lo| lo.name == "lo" && lo.address.is_loopback()));
    }

    fn a_chain_is_carried_out_in_order_and_completes_once(ibv) {
        let end = Endpoint::of(ibv, OPEN);
        let chain = [
            end.work(Opcode::Write, 0, 8),
            WorkRequest::default(),
            end.work(Opcode::FetchAdd(1 << 40), 16, 8),
            end.work(Opcode::Read, 24, 8),
        ];
        assert_eq!(end.run(&chain), [(3, Ok(()))]);
        assert_eq!(end.words(), [1, 1 + (1 << 40), 1, 1 + (1 << 40)]);
        assert_eq!(ibv.poll_cq(end.cq), Ok(None));
    }

    fn a_completion_frees_the_places_of_its_whole_chain(ibv) {
        let end = Endpoint::of(ibv, OPEN);
        for _ in 0..8 {
            end.run(&[end.work(Opcode::FetchAdd(1), 0, 8); DEPTH as usize]);
        }
        assert_eq!(end.words()[1], 2 + 32);
    }

    fn two_ends_reach_each_others_memory(ibv) {
        let (ours, theirs) = Endpoint::pair(ibv, OPEN);
        let mut write = ours.work(Opcode::Write, 0, 0);
        write.remote = theirs.work(Opcode::Write, 0, 24).remote;
        assert_eq!(ours.run(&[write]), [(0, Ok(()))]);
        assert_eq!((ours.words(), theirs.words()), ([1, 2, 3, 4], [1, 2, 3, 1]));
    }

    fn a_failure_is_reported_unasked_and_flushes_what_follows(ibv) {
        let (ours, theirs) = Endpoint::pair(ibv, OPEN);
        let write = |to| WorkRequest {
            remote: theirs.work(Opcode::Write, 0, to).remote,
            ..ours.work(Opcode::Write, 0, 0)
        };
        let failures = [(1, Err(WorkError::REMOTE_ACCESS)), (2, Err(WorkError::FLUSHED))];
        assert_eq!(ours.run(&[write(8), write(25), write(16)]), failures);
        assert_eq!(theirs.words(), [1, 1, 3, 4]);
    }

    fn a_region_is_closed_to_peers_unless_it_is_opened(ibv) {
        let (ours, theirs) = Endpoint::pair(ibv, Access::default());
        let mut read = ours.work(Opcode::Read, 0, 0);
        read.remote = theirs.work(Opcode::Read, 0, 8).remote;
        assert_eq!(ours.run(&[read]), [(0, Err(WorkError::REMOTE_ACCESS))]);
    }

    fn a_misaligned_addition_is_refused(ibv) {
        let end = Endpoint::of(ibv, OPEN);
        // Soft-RoCE refuses to post it; other devices leave that to the other end.
        match end.try_run(&[end.work(Opcode::FetchAdd(1), 0, 12)]) {
            Ok(done) => assert_eq!(done, [(0, Err(WorkError::REMOTE_INVALID_REQUEST))]),
            Err(errno) => assert_eq!(errno, Errno::INVALID),
        }
        assert_eq!(end.words(), [1, 2, 3, 4]);
    }

    fn a_key_of_another_protection_domain_opens_nothing(ibv) {
        let (end, other) = (Endpoint::of(ibv, OPEN), Endpoint::unconnected(ibv, OPEN));
        let mut write = end.work(Opcode::Write, 0, 8);
        write.local = other.work(Opcode::Write, 0, 0).local;
        // The status depends on the device.
        assert!(end.run(&[write])[0].1.is_err());
        assert_eq!(end.words(), [1, 2, 3, 4]);
    }

    fn an_end_that_is_not_connected_back_never_answers(ibv) {
        let [ours, theirs] = [(); 2].map(|()| Endpoint::unconnected(ibv, OPEN));
        ours.connect(theirs.qp.number, 10);
        assert_eq!(ours.run(&[WorkRequest::default()]), [(0, Err(WorkError::RETRIES_EXCEEDED))]);
    }

    fn the_transitions_come_in_order(ibv) {
        let end = Endpoint::unconnected(ibv, OPEN);
        let [init, receive, send] = end.transitions(end.qp.number, 20);
        assert_eq!(ibv.modify_qp(end.qp, receive), Err(Errno::INVALID));
        ibv.modify_qp(end.qp, init).unwrap();
        assert_eq!(ibv.modify_qp(end.qp, send), Err(Errno::INVALID));
    }
}
