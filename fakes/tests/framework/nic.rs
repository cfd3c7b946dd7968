//! The fake RMA plugin.

use std::sync::Arc;

use ginproof_fakes::memory::Buffer;
use ginproof_fakes::os::FakeOs;
use ginproof_fakes::rma::{self, Action, FakeRma};
use ginproof_fakes::{Finding, Rig};
use ginproof_seams::hip::Hip;
use ginproof_seams::os::Os;
use ginproof_seams::rma::*;
use ginproof_seams::{PointerType, Region, Status};

use crate::{NONE, findings, panic_of, resources};

const REFUSED: Option<Status> = Some(Status::InvalidArgument);

/// Two ranks, one context and a window of 32 bytes, all closed on drop. Calls 1 to 4 make them.
pub struct Loopback {
    pub nic: Arc<FakeRma>,
    listener: Listener,
    pub coll: Coll,
    pub lane: Lane,
    mr: Mr,
    pub window: Buffer,
}

fn loopback(rig: &Rig) -> Loopback {
    let (nic, window) = (rig.nic(), rig.host_buffer("window", 32));
    let (listener, address) = nic.listen(1).unwrap();
    let addresses = [Address([0; _]), address];
    let coll = nic.connect(listener, &addresses, 1, None).unwrap();
    let config = ContextConfig::new(1, UNSET_TRAFFIC_CLASS, Peers::Stride(1));
    let (set, context, peer) = (nic.create_context(coll, config).unwrap(), 0, 1);
    let mr = nic.register(coll, window.region(), MrFlags::NONE).unwrap();
    let lane = Lane { set, context, peer };
    Loopback {
        nic,
        listener,
        coll,
        lane,
        mr,
        window,
    }
}

impl Loopback {
    pub fn at(&self, offset: u64) -> Place {
        let mr = self.mr;
        Place { mr, offset }
    }

    fn register(&self, region: Region) -> Result<Mr, Status> {
        self.nic.register(self.coll, region, MrFlags::NONE)
    }

    fn transfer(&self, from: u64, to: u64, size: u64) -> Transfer {
        Transfer::new(self.at(from), self.at(to), size)
    }

    fn put(&self, from: u64, to: u64, size: u64) -> Result<Request, Status> {
        self.nic.put(self.lane, self.transfer(from, to, size))
    }

    fn signal(&self, offset: u64, op: SignalOp) -> Result<Request, Status> {
        let (place, value, strong) = (self.at(offset), 5, true);
        let signal = Signal {
            place,
            op,
            value,
            strong,
        };
        self.nic.put_signal(self.lane, Transfer::default(), signal)
    }

    fn is_done(&self, request: Request) -> bool {
        self.nic.test(self.coll, request).unwrap()
    }

    /// The lane of a new context on the same connection.
    fn another_lane(&self) -> Lane {
        let config = ContextConfig::new(1, UNSET_TRAFFIC_CLASS, Peers::Stride(1));
        let set = self.nic.create_context(self.coll, config).unwrap();
        Lane { set, ..self.lane }
    }

    /// Puts `hi` at `there`, and returns what a get then finds.
    pub fn there_and_back(&self, there: Place) -> Vec<u8> {
        self.window.write(b"hi\0\0");
        self.nic
            .put(self.lane, Transfer::new(self.at(0), there, 2))
            .unwrap();
        self.nic
            .get(self.lane, Transfer::new(there, self.at(2), 2))
            .unwrap();
        self.drain();
        self.window.read()[2..4].to_vec()
    }

    pub fn drain(&self) {
        self.nic.complete_all();
        for request in self.nic.in_flight() {
            assert!(self.is_done(request));
        }
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        let _ = self.nic.destroy_context(self.lane.set);
        if self.nic.in_flight().is_empty() {
            let _ = self.nic.deregister(self.coll, self.mr);
            let _ = self.nic.close_coll(self.coll);
        }
        let _ = self.nic.close_listener(self.listener);
    }
}

pub fn reported(body: impl FnOnce(&Rig, &Loopback)) -> Vec<String> {
    crate::reported(|rig| body(rig, &loopback(rig)))
}

#[test]
fn bytes_move_when_the_test_completes_their_request_in_any_order() {
    let rig = Rig::new();
    let loopback = loopback(&rig);
    loopback.window.write(b"ab");
    let [older, newer] = [0, 1].map(|from| loopback.put(from, from + 2, 1).unwrap());
    loopback.nic.complete(newer);
    assert_eq!(loopback.window.read()[..4], *b"ab\0b");
    assert!(!loopback.is_done(older) && loopback.is_done(newer));
    assert!(loopback.nic.is_in_flight(older) && !loopback.nic.is_in_flight(newer));
    assert_eq!(
        panic_of(|| loopback.nic.complete(newer)),
        "request 2 is not in flight"
    );
    loopback.drain();
    assert_eq!(loopback.window.read()[..4], *b"abab");
}

#[test]
fn a_signal_is_applied_once() {
    let rig = Rig::new();
    let loopback = loopback(&rig);
    loopback
        .nic
        .complete(loopback.signal(24, SignalOp::Add).unwrap());
    assert_eq!(loopback.window.read()[24], 5);
    loopback.signal(24, SignalOp::Inc).unwrap();
    loopback.drain();
    assert_eq!(loopback.window.read()[24..], 6_u64.to_le_bytes());
}

#[test]
fn a_get_reaches_gpu_memory_and_may_finish_when_it_is_tested() {
    let rig = Rig::new();
    rig.nic().configure(|can| can.completes_when_tested = true);
    let (loopback, gpu) = (loopback(&rig), rig.device_buffer("gpu", 4));
    let mr = loopback.register(gpu.region()).unwrap();
    let (mut there, mut back) = (loopback.transfer(0, 0, 2), loopback.transfer(0, 8, 3));
    (there.destination, back.source) = (Place { mr, offset: 2 }, Place { mr, offset: 1 });
    loopback.window.write(b"ab");
    for transfer in [there, back] {
        assert!(loopback.is_done(loopback.nic.get(loopback.lane, transfer).unwrap()));
    }
    assert_eq!(gpu.read(), b"\0\0ab");
    assert_eq!(loopback.window.read()[8..11], *b"\0ab");
    loopback.nic.deregister(loopback.coll, mr).unwrap();
}

#[test]
fn operations_are_recorded_with_their_inline_value_and_their_hint() {
    let rig = Rig::new();
    let loopback = loopback(&rig);
    loopback.window.write(&[1, 2]);
    let mut hinted = loopback.transfer(0, 16, 9);
    hinted.more_follows = true;
    loopback.put(0, 16, 8).unwrap();
    loopback.nic.put(loopback.lane, hinted).unwrap();
    loopback.nic.flush(loopback.lane, loopback.mr).unwrap();
    rig.nic().configure(|can| can.flush_returns_request = false);
    assert_eq!(loopback.nic.flush(loopback.lane, loopback.mr), Ok(None));
    let ops = loopback.nic.take_ops();
    let seen = (ops.iter()).map(|op| (op.inline, op.is_hinted(), op.request.is_some()));
    let expected = [
        (Some(0x201), false, true),
        (None, true, true),
        (None, false, true),
        (None, false, false),
    ];
    assert_eq!(Vec::from_iter(seen), expected);
    assert_eq!(ops[3].action, Action::Flush(loopback.mr));
    assert!(loopback.nic.take_ops().is_empty());
    loopback.drain();
}

#[test]
fn an_inline_value_must_last_until_its_put_is_done() {
    for bytes in [4, 8] {
        let found = reported(|_, loopback| {
            loopback.put(0, 8, bytes).unwrap();
            loopback.window.write(&[1]);
            loopback.drain();
        });
        assert_eq!(
            found,
            ["misuse: an inline value changed while its put was in flight"],
            "{bytes} bytes"
        );
    }
}

#[test]
fn an_operation_stays_inside_its_windows_and_its_lanes() {
    let found = reported(|_, loopback| {
        let on = |context, peer| {
            let (nic, set) = (&loopback.nic, loopback.lane.set);
            nic.put(Lane { set, context, peer }, Transfer::default())
        };
        let null = Transfer::new(Place::default(), Place::default(), 1);
        let refused = [
            loopback.put(25, 0, 8),
            loopback.put(0, u64::MAX, 2),
            loopback.signal(25, SignalOp::Inc),
            loopback.nic.put(loopback.lane, null),
            on(1, 0),
            on(0, 2),
        ];
        assert_eq!(refused.map(Result::err), [REFUSED; 6]);
    });
    let expected = [
        "8 B at mr#0+25 overrun",
        "2 B at",
        "8 B at",
        "a null window",
        "there is no lane",
        "there is no lane",
    ];
    assert_eq!(found.len(), 6, "{found:#?}");
    for (found, expected) in found.iter().zip(expected) {
        assert!(found.starts_with(&format!("misuse: {expected}")), "{found}");
    }
}

#[test]
fn a_call_that_the_plugin_lacks_is_a_finding() {
    let found = reported(|rig, loopback| {
        let (nic, lane, window) = (&loopback.nic, loopback.lane, &loopback.window);
        assert_eq!(nic.progress(lane.set), Ok(()));
        assert_eq!(nic.last_error(lane.set), Ok(false));
        nic.configure(|can| {
            let calls = &mut can.optional_calls;
            [calls.get, calls.flush, calls.progress, calls.last_error] = [false; 4];
            can.dmabuf = false;
        });
        assert!(!nic.optional_calls().get);
        let fd = rig.fake::<FakeOs>().open().unwrap();
        let refused = [
            nic.get(lane, Transfer::default()).err(),
            nic.flush(lane, loopback.mr).err(),
            nic.progress(lane.set).err(),
            nic.last_error(lane.set).err(),
            nic.register_dmabuf(loopback.coll, window.region(), fd, 0, MrFlags::NONE)
                .err(),
        ];
        assert_eq!(refused, [REFUSED; 5]);
        rig.expect(Finding::leak("fd#0"));
    });
    let lacks = ["get", "flush", "progress", "last_error"]
        .map(|it| format!("misuse: this plugin has no {it}"));
    assert_eq!(found[..4], lacks);
    assert_eq!(found[4..], ["misuse: this device has no DMA-BUF"]);
}

#[test]
fn devices_are_as_configured() {
    let rig = Rig::new();
    let nic = rig.nic();
    assert_eq!(nic.properties(1).unwrap().pointer_support, PointerType(7));
    nic.configure(|can| (can.devices, can.max_recvs, can.dmabuf) = (3, 8, false));
    assert_eq!(
        nic.properties(2),
        Ok(NetProperties::new("fake2", PointerType(3), 8))
    );
    assert_eq!(nic.devices(), Ok(3));
    assert_eq!([nic.properties(3).err(), nic.listen(3).err()], [REFUSED; 2]);
}

#[test]
fn set_up_needs_its_own_address_live_memory_and_an_open_descriptor() {
    let found = reported(|rig, loopback| {
        let (nic, listener, coll) = (&loopback.nic, loopback.listener, loopback.coll);
        let (flags, os) = (MrFlags::NONE, rig.fake::<FakeOs>());
        let gpu = rig.device_buffer("gpu", 8);
        let fd = crate::dmabuf::export(rig, &gpu).fd;
        let mr = nic
            .register_dmabuf(coll, gpu.region(), fd, 0, flags)
            .unwrap();
        nic.deregister(coll, mr).unwrap();
        // SAFETY: the descriptor is ours.
        unsafe { os.close(fd) }.unwrap();
        let freed = rig.device_buffer("freed", 8).region();
        let refused = [
            nic.connect(listener, &[Address([0; _])], 0, None).err(),
            nic.register(coll, freed, flags).err(),
            nic.register(coll, gpu.region_as(PointerType::DMABUF), flags)
                .err(),
            nic.register_dmabuf(coll, gpu.region(), fd, 0, flags).err(),
            nic.deregister(coll, mr).err(),
            nic.coll_properties(Coll(1)).err(),
        ];
        assert_eq!(refused, [REFUSED; 6]);
    });
    let expected = [
        "misuse: the address of rank 0 is not this listener's",
        "misuse: (freed, 8) is not live memory of PointerType(2)",
        "misuse: (gpu, 8) is not live memory of PointerType(4)",
        "use after free: fd#0",
        "double free: mr#1",
        "misuse: coll?0 was never acquired",
    ];
    assert_eq!(found, expected);
}

#[test]
fn freed_host_memory_cannot_be_registered() {
    let found = reported(|rig, loopback| {
        let freed = rig.host_buffer("freed", 8).region();
        let mr = loopback.register(freed);
        assert_eq!(mr.err(), REFUSED);
    });
    let expected = "misuse: (freed, 8) is not live memory of PointerType(1)";
    assert_eq!(found, [expected]);
}

#[test]
fn a_context_must_not_be_destroyed_after_its_connection() {
    let found = findings(|rig| {
        let loopback = loopback(rig);
        loopback.nic.deregister(loopback.coll, loopback.mr).unwrap();
        loopback.nic.close_coll(loopback.coll).unwrap();
    });
    let expected = "use after free: coll#0 in call 7, rma.destroy_context";
    assert_eq!(found[0], expected);
}

#[test]
fn every_handle_that_is_left_open_is_a_leak() {
    let found = findings(|rig| std::mem::forget(loopback(rig)));
    let names = resources(&found);
    assert_eq!(names, ["window", "listener#0", "coll#0", "ctx#0", "mr#0"]);
}

#[test]
fn memory_outlives_its_registration_and_that_its_requests() {
    let found = reported(|rig, loopback| {
        let early = rig.host_buffer("early", 8);
        let mr = loopback.register(early.region()).unwrap();
        loopback.nic.flush(loopback.lane, mr).unwrap();
        drop(early);
        loopback.nic.deregister(loopback.coll, mr).unwrap();
        assert_eq!(loopback.nic.flush(loopback.lane, mr).err(), REFUSED);
        loopback.drain();
    });
    let expected = [
        "freed in use: early was still used by mr#1",
        "freed in use: mr#1 was still used by req#1",
        "use after free: mr#1",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_finished_request_must_not_be_tested_again() {
    let found = reported(|_, loopback| {
        let request = loopback.put(0, 0, 0).unwrap();
        loopback.drain();
        assert_eq!(loopback.nic.test(loopback.coll, request).err(), REFUSED);
    });
    assert_eq!(found, ["use after free: req#1"]);
}

#[test]
fn a_request_may_be_given_up_only_after_a_failure() {
    let abandon = |fail: fn(&Rig, &Loopback, Request)| {
        reported(|rig, loopback| fail(rig, loopback, loopback.put(0, 0, 0).unwrap()))
    };
    assert_eq!(
        abandon(|_, _, _| ()),
        ["leak: req#1 from call 5, rma.put, is still live"]
    );
    macro_rules! after_failed {
        ($($call:ident: |$loopback:ident, $request:pat_param| $make:expr;)*) => {$(
            let found = abandon(|rig, $loopback, $request| {
                let _failing = rig.on::<rma::$call>().fail(Status::Remote);
                $make.unwrap_err();
            });
            assert_eq!(found, NONE, stringify!($call));
        )*};
    }
    after_failed! {
        Put: |loopback, _| loopback.put(0, 0, 0);
        PutSignal: |loopback, _| loopback.signal(0, SignalOp::Inc);
        Get: |loopback, _| loopback.nic.get(loopback.lane, Transfer::default());
        Flush: |loopback, _| loopback.nic.flush(loopback.lane, loopback.mr);
        Test: |loopback, request| loopback.nic.test(loopback.coll, request);
    }
}

#[test]
fn what_cannot_be_closed_is_no_leak() {
    ginproof_fakes::sweep(|rig| {
        let loopback = loopback(rig);
        rig.armed(|| drop(loopback));
        Ok::<_, ()>(())
    })
    .assert_clean();
}

#[test]
fn a_context_that_will_not_end_keeps_what_its_requests_may_use() {
    let found = findings(|rig| {
        let _stuck = rig.on::<rma::DestroyContext>().fail(Status::Remote);
        loopback(rig).put(0, 0, 0).unwrap();
    });
    assert_eq!(found, NONE);
}

#[test]
fn a_stuck_context_with_nothing_in_flight_excuses_only_itself() {
    let found = findings(|rig| {
        let _stuck = rig.on::<rma::DestroyContext>().fail(Status::Remote);
        let _skipped = rig.on::<rma::CloseColl>().returns(Ok(()));
        drop(loopback(rig));
    });
    assert_eq!(
        found,
        ["leak: coll#0 from call 2, rma.connect, is still live"]
    );
}

#[test]
fn the_journal_shows_every_argument_by_name() {
    let rig = Rig::new();
    let loopback = loopback(&rig);
    loopback.nic.optional_calls();
    loopback.nic.properties(0).unwrap();
    loopback.nic.coll_properties(loopback.coll).unwrap();
    let _ = (loopback.put(0, 8, 4), loopback.signal(16, SignalOp::Add));
    insta::assert_snapshot!(rig.journal(), @"
    rma.listen(1) -> listener#0, address
    rma.connect(listener#0, [2], 1, none) -> coll#0
    rma.create_context(coll#0, 1 contexts, Stride(1)) -> ctx#0
    rma.register(coll#0, window, 32) -> mr#0
    rma.optional_calls() -> [get flush progress last_error]
    rma.properties(0) -> fake0
    rma.coll_properties(coll#0) -> []
    rma.put(ctx#0[0], peer 1, 4 B from mr#0+0 to mr#0+8) -> req#1
    rma.put_signal(ctx#0[0], peer 1, 0 B from null+0 to null+0, strong Add(5) at mr#0+16) -> req#2
    ");
    loopback.drain();
}

#[test]
fn a_closed_listener_or_connection_is_a_finding_to_use() {
    let found = reported(|rig, loopback| {
        let (nic, gpu, flags) = (&loopback.nic, rig.device_buffer("gpu", 8), MrFlags::NONE);
        let (listener, address) = nic.listen(0).unwrap();
        let coll = nic.connect(listener, &[address], 0, None).unwrap();
        nic.close_coll(coll)
            .and(nic.close_listener(listener))
            .unwrap();
        let (fd, request) = (
            crate::dmabuf::export(rig, &gpu).fd,
            loopback.put(0, 0, 0).unwrap(),
        );
        let config = ContextConfig::new(1, UNSET_TRAFFIC_CLASS, Peers::Stride(1));
        let refused = [
            nic.connect(listener, &[address], 0, None).err(),
            nic.create_context(coll, config).err(),
            nic.register(coll, gpu.region(), flags).err(),
            nic.register_dmabuf(coll, gpu.region(), fd, 0, flags).err(),
            nic.deregister(coll, loopback.mr).err(),
            nic.test(coll, request).err(),
        ];
        assert_eq!(refused, [REFUSED; 6]);
        crate::os::close(rig, fd).unwrap();
        loopback.drain();
    });
    assert_eq!(found[0], "use after free: listener#1");
    assert_eq!(found[1..], ["use after free: coll#1"; 5]);
}

#[test]
fn a_destroyed_context_and_its_requests_are_findings_to_use() {
    let found = reported(|_, loopback| {
        let (nic, lane) = (&loopback.nic, loopback.another_lane());
        let request = nic.put(lane, Transfer::default()).unwrap();
        nic.destroy_context(lane.set).unwrap();
        let refused = [
            nic.put(lane, Transfer::default()).err(),
            nic.test(loopback.coll, request).err(),
            nic.destroy_context(lane.set).err(),
        ];
        assert_eq!(refused, [REFUSED; 3]);
    });
    let expected = [
        "use after free: ctx#1",
        "misuse: req#1 was tested after its context ended",
        "double free: ctx#1",
        "leak: req#1 from call 6, rma.put, is still live",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_stuck_context_does_not_excuse_the_requests_of_another() {
    let found = reported(|rig, loopback| {
        let _stuck = rig.on::<rma::DestroyContext>().once().fail(Status::Remote);
        loopback.put(0, 0, 0).unwrap();
        loopback
            .nic
            .destroy_context(loopback.another_lane().set)
            .unwrap_err();
    });
    assert_eq!(found, ["leak: req#1 from call 5, rma.put, is still live"]);
}

#[test]
fn nothing_lands_in_a_window_after_it_was_deregistered() {
    let found = reported(|rig, loopback| {
        let gone = rig.host_buffer("gone", 1);
        let mr = loopback.register(gone.region()).unwrap();
        loopback.window.write(&[7]);
        let transfer = Transfer::new(loopback.at(0), Place { mr, offset: 0 }, 1);
        loopback.nic.put(loopback.lane, transfer).unwrap();
        loopback.nic.deregister(loopback.coll, mr).unwrap();
        loopback.drain();
        assert_eq!(gone.read(), [0]);
    });
    assert_eq!(found, ["freed in use: mr#1 was still used by req#1"]);
}

#[test]
fn a_window_of_one_byte_can_be_flushed() {
    let found = reported(|rig, loopback| {
        let byte = rig.host_buffer("byte", 1);
        let mr = loopback.register(byte.region()).unwrap();
        loopback.nic.flush(loopback.lane, mr).unwrap();
        loopback.drain();
        loopback.nic.deregister(loopback.coll, mr).unwrap();
    });
    assert_eq!(found, NONE);
}

#[test]
fn a_null_host_address_cannot_be_registered() {
    let found = reported(|_, loopback| {
        // SAFETY: the range is empty.
        let null = unsafe { Region::new(0, 0, PointerType::HOST) };
        assert_eq!(loopback.register(null).err(), REFUSED);
    });
    assert!(
        matches!(&found[..], [one] if one.contains("is not live memory")),
        "{found:?}"
    );
}

#[test]
fn bytes_reach_the_units_own_host_memory_and_the_runtimes_blocks() {
    let rig = Rig::new();
    let (loopback, block) = (loopback(&rig), rig.hip().malloc(4).unwrap());
    let mut own = [0_u8; 4];
    let host = own.as_mut_ptr().expose_provenance() as u64;
    for (address, pointer_type) in [(host, PointerType::HOST), (block.0, PointerType::DEVICE)] {
        // SAFETY: both ranges have 4 bytes, and nothing else uses them while they are registered.
        let mr = loopback
            .register(unsafe { Region::new(address, 4, pointer_type) })
            .unwrap();
        assert_eq!(loopback.there_and_back(Place { mr, offset: 2 }), b"hi");
        loopback.nic.deregister(loopback.coll, mr).unwrap();
    }
    assert_eq!(own, *b"\0\0hi");
    assert_eq!(crate::hip_blocks::peek(&rig, block.offset(2), 2), b"hi");
    rig.hip().free(block).unwrap();
}
