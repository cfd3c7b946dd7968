use ginproof_fakes::c_shim::{CShim, EntryPoint, ShimReply, on_behalf_of};
use ginproof_fakes::{Rig, Show};
use ginproof_seams::hip::{Access, Grant, Location};
use ginproof_seams::{DevicePtr, Status};
use insta::assert_snapshot;

use crate::locks::{Count, Echo, Locks, locks};
use crate::panic_of;

#[test]
fn a_line_says_who_answered_and_what() {
    let rig = Rig::new();
    let _failed = rig.on::<Echo>().nth(2).fail(Status::Remote);
    let _watched = rig.on::<Count>().with(|call, next| next(call) + 10);
    let locks = locks(&rig);
    let _ = (locks.take(4), locks.echo(1), locks.echo(2));
    let _ = (locks.count(), locks.give(4));
    assert_snapshot!(rig.journal(), @"
    locks.take(4)
    locks.echo(1) -> 1
    locks.echo(2) -> Remote (injected)
    locks.count() -> 11
    locks.give(4)
    ");
}

#[test]
fn a_record_has_only_its_own_calls_and_can_be_filtered() {
    let rig = Rig::new();
    let (locks, os) = (locks(&rig), rig.host().os);
    locks.count();
    let (_, calls) = rig.record(|| (locks.echo(5), os.page_size(), locks.echo(6)));
    let numbers: Vec<_> = calls.entries().iter().map(|entry| entry.number).collect();
    let echoed: Vec<_> = calls.of::<Echo>().iter().map(|call| call.number).collect();
    assert_eq!((numbers, echoed), (vec![2, 3, 4], vec![5, 6]));
    assert_eq!(calls.only(&["rma.", "os."]).names(), ["os.page_size"]);
}

#[test]
fn a_call_that_panicked_has_not_returned() {
    let rig = Rig::new();
    let _hook = rig.on::<Count>().with(|_, _| panic!("inside"));
    panic_of(|| locks(&rig).count());
    assert_eq!(
        rig.journal().to_string(),
        "locks.count() has not returned\n"
    );
}

#[test]
fn a_long_journal_forgets_its_start_and_then_refuses_to_show_it() {
    let rig = Rig::new();
    let (locks, inner) = (locks(&rig), locks(&rig));
    let poll = move |_, _: &dyn Fn(_) -> _| Ok((0..100_001).map(|_| inner.count() as u64).sum());
    let _polling = rig.on::<Echo>().once().with(poll);
    locks.echo(0).unwrap();
    assert!(panic_of(|| rig.journal()).contains("only the last 100000 calls"));
    let (_, calls) = rig.record(|| locks.echo(7));
    assert_eq!(calls.to_string(), "locks.echo(7) -> 7\n");
    assert_eq!(calls.entries()[0].number, 100_003);
}

#[test]
fn addresses_read_as_names() {
    let rig = Rig::new();
    let (ledger, buffer) = (rig.ledger(), rig.device_buffer("window", 64));
    let start = DevicePtr(buffer.region().address());
    let values = (Some(start.offset(8)), (DevicePtr::NULL, DevicePtr(5)));
    assert_eq!(values.show(ledger), "window+8, null, addr?0");
    assert_eq!(buffer.region().show(ledger), "window, 64");
    assert_eq!((None::<u8>, vec![start; 3]).show(ledger), "none, [3]");
}

fn entry(name: &'static str, answer: Option<ShimReply>) -> EntryPoint {
    EntryPoint {
        name,
        answer,
        ..EntryPoint::default()
    }
}

#[test]
fn a_c_shim_gives_one_call_its_own_name() {
    let rig = Rig::new();
    let (locks, shim) = (locks(&rig), CShim(rig.world().clone()));
    let seen = |made: ginproof_fakes::c_shim::Forwarded<_>| {
        let fallible = made.fallible.map(|call| (call.number, call.injected));
        (made.called, fallible)
    };
    shim.set_fault("once:5".parse().ok());
    let take = on_behalf_of(entry("lock", None), || {
        locks.take(1).and(locks.echo(1)).map(drop)
    });
    assert_eq!(seen(take), (true, Some((1, false))));
    assert_eq!(
        seen(on_behalf_of(entry("nothing", None), || Ok(()))),
        (false, None)
    );
    let count = on_behalf_of(entry("count", None), || {
        (locks.count() == 1).then_some(()).ok_or(Status::Hip)
    });
    assert_eq!(seen(count), (true, None));
    locks.echo(2).unwrap();
    let give = on_behalf_of(entry("unlock", None), || locks.give(1));
    assert_eq!(seen(give), (true, Some((5, true))));
    let names = ["lock", "locks.echo", "count", "locks.echo", "unlock"];
    assert_eq!(shim.calls_after(0).names(), names);
    assert_eq!(shim.call_count(), 5);
    assert!(shim.calls_after(6).entries().is_empty());
}

#[test]
fn a_call_that_the_c_shim_answered_is_only_recorded() {
    let rig = Rig::new();
    let (locks, shim) = (locks(&rig), CShim(rig.world().clone()));
    let answer = |text, is_failure| Some(ShimReply { text, is_failure });
    locks.take(1).unwrap();
    locks.give(2).unwrap_err();
    on_behalf_of(entry("unlock", answer("ok", false)), || locks.give(1));
    let counts = [
        shim.reported_after(0),
        shim.reported_after(1),
        shim.findings(),
    ];
    assert_eq!(counts.map(|findings| findings.len()), [1, 0, 2]);
    on_behalf_of(entry("unlock", answer("EBUSY", true)), || locks.give(1));
    let calls = "unlock(1) -> ok (injected)\nunlock(1) -> EBUSY (injected)\n";
    assert_eq!(shim.calls_after(2).to_string(), calls);
    assert_eq!(rig.finish().findings, shim.reported_after(0));
}

#[test]
fn blocks_descriptors_and_grants_read_as_names() {
    let found = crate::findings(|rig| {
        let (ledger, pinned) = (rig.ledger(), rig.host().allocator.pinned(8).unwrap());
        let fd = rig.fake::<ginproof_fakes::os::FakeOs>().open();
        assert_eq!((pinned, fd).show(ledger), "pin#0, fd#0");
        let grants = [Access::None, Access::Read, Access::ReadWrite].map(|access| Grant {
            location: Location::Host,
            access,
        });
        let shown = ginproof_fakes::hip::Grants(grants.into()).show(ledger);
        assert_eq!(shown, "Host none, Host r, Host rw");
    });
    assert_eq!(found.len(), 2, "{found:?}");
}
