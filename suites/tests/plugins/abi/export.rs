//! Our plugins behind the C tables.

use std::ptr::{self, null_mut};
use std::sync::Mutex;

use ginproof_fakes::Rig;
use ginproof_fakes::rma::{Devices, Put, Test};
use ginproof_seams::DevicePtr;
use ginproof_seams::abi::export::Lent;
use ginproof_seams::abi::load::{AnyTable, Breach, Loaded, RawSignal};
use ginproof_seams::abi::tables::{Table, V17};
use ginproof_seams::hip::{DmaBufMapping, Hip};
use rstest::rstest;

use super::*;
use crate::{built, rig};

/// Lends the rig's fake plugin to `body`. A process can lend only one at a time.
fn lending<T>(rig: &Rig, body: impl FnOnce(&Lent) -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    body(&Lent::new(rig.nic()).unwrap())
}

fn load(lent: &Lent, version: u32) -> Loaded {
    // SAFETY: it is a table of that version.
    let table = unsafe { AnyTable::at(lent.table(version).unwrap(), version) };
    table.unwrap().init(1).unwrap()
}

fn table_17(lent: &Lent) -> Table<V17> {
    // SAFETY: it is a table of that version.
    unsafe { *lent.table(17).unwrap().cast() }
}

/// The calls that reach the fake plugin and its answers, through the table of `version`
/// or else directly.
fn conversation(version: Option<u32>, peers: Peers) -> String {
    let rig = Rig::new();
    rig.nic().configure(|nic| nic.completes_when_tested = true);
    rig.nic()
        .configure(|nic| nic.coll_properties.flushes_all_puts_on_any_signal = true);
    let buffer = rig.device_buffer("buf", 4096);
    let start = DevicePtr(buffer.region().address());
    let fd = rig
        .hip()
        .export_dmabuf(start, 4096, DmaBufMapping::Default)
        .unwrap();
    let talk = |rma: &dyn Rma| rig.record(|| call_everything(rma, buffer.region(), fd, peers));
    let (answers, calls) = match version {
        Some(version) => lending(&rig, |lent| talk(&load(lent, version))),
        None => talk(&*rig.nic()),
    };
    // SAFETY: the descriptor is ours.
    unsafe { rig.host().os.close(fd) }.unwrap();
    format!("{calls}{}", answers.unwrap())
}

#[rstest]
#[case(17, Peers::List(vec![1, 3]))]
#[case(16, Peers::Stride(2))]
fn the_newest_tables_lose_nothing_on_the_way(#[case] version: u32, #[case] peers: Peers) {
    assert_eq!(
        conversation(Some(version), peers.clone()),
        conversation(None, peers)
    );
}

#[test]
fn version_15_loses_the_claim_and_14_the_hint_too() {
    let [v16, v15, v14] = [16, 15, 14].map(|version| conversation(Some(version), Peers::Stride(1)));
    let only_in = |newer: &str, older: &str| -> Vec<String> {
        let lines = newer
            .lines()
            .filter(|line| !older.lines().any(|old| old == *line));
        lines
            .map(|line| line.split(['(', ',']).next().unwrap().to_owned())
            .collect()
    };
    assert_eq!(only_in(&v16, &v15), ["rma.coll_properties", "2 devices"]);
    assert_eq!(
        only_in(&v15, &v14),
        ["rma.put", "rma.put_signal", "rma.get"]
    );
}

#[rstest]
#[case::nccl("nccl-host", None, 3)]
#[case::rccl("rccl-host", None, 4)]
#[case::unknown("host", None, 4)]
#[case::told("rccl-host", Some("nccl"), 3)]
fn a_c_host_uses_every_table_and_gets_logs_in_its_own_numbers(
    #[case] name: &str,
    #[case] variable: Option<&str>,
    #[case] info: u32,
) {
    let (_folder, host) = compile("host.c", name, &["-ldl"]);
    let mut host = Command::new(host);
    host.arg(built("example")).env_remove("GINPROOF_LOG_LEVELS");
    let output = host
        .envs(variable.map(|it| ("GINPROOF_LOG_LEVELS", it)))
        .output()
        .unwrap();
    let lines = [(14, 1, 0), (15, 2, 1), (16, 3, 1), (17, 4, 2)].map(|(version, all, hinted)| {
        format!(
            "Example v{version}: RMA Example, type 2, pointers 2, maxRecvs 1, 1 virtual, done 1\n\
             {info} 0x11 RMA/Example: {all} data ops, {hinted} aggregated\n"
        )
    });
    assert_eq!(String::from_utf8_lossy(&output.stdout), lines.concat());
}

#[rstest]
fn absent_calls_are_null_slots(rig: Rig) {
    let none = OptionalCalls::NONE;
    rig.nic().configure(|nic| nic.optional_calls = none);
    lending(&rig, |lent| {
        for plugin in [14, 15, 16, 17].map(|version| load(lent, version)) {
            assert_eq!(plugin.optional_calls(), none);
            assert_eq!(plugin.progress(ContextSet(1)), Err(Status::InvalidUsage));
        }
        assert!(lent.table(13).is_none() && Lent::new(rig.nic()).is_err());
    });
}

#[rstest]
fn bad_arguments_never_reach_the_plugin(rig: Rig) {
    let (codes, calls) = lending(&rig, |lent| {
        let (table, mut out, mut done) = (table_17(lent), null_mut(), 0);
        let (null, some) = (null_mut(), ptr::dangling_mut());
        // SAFETY: each output is null or a local, and nothing else is followed.
        rig.record(|| unsafe {
            [
                table.devices.unwrap()(null_mut()),
                table.listen.unwrap()(null, 0, null, &mut out),
                table.connect.unwrap()(null, ptr::null(), 2, 0, some, &mut out, null_mut()),
                table.connect.unwrap()(null, [null].as_ptr(), 1, 0, some, &mut out, null_mut()),
                table.create_context.unwrap()(some, null_mut(), &mut out),
                table.iput.unwrap()(some, -1, 0, some, 8, 0, some, 0, 0, &mut out),
                table.iput_signal.unwrap()(
                    some, 0, 0, null, 0, 0, null, 0, 0, some, 1, 3, true, 0, &mut out,
                ),
                table.test.unwrap()(some, null, &mut done),
            ]
        })
    });
    assert_eq!((codes, calls.to_string()), ([4; 8], String::new()));
}

#[rstest]
fn a_panic_is_an_internal_error(rig: Rig) {
    lending(&rig, |lent| {
        let plugin = load(lent, 17);
        let _panic = rig
            .on::<Devices>()
            .with(|_, _| std::panic::resume_unwind(Box::new(())));
        assert_eq!(plugin.devices(), Err(Status::Internal));
    });
}

#[rstest]
fn answers_that_the_contract_forbids_are_named(rig: Rig) {
    let lane = Lane {
        set: ContextSet(1),
        context: 0,
        peer: 0,
    };
    let _busy = rig.on::<Put>().fail(Status::InProgress);
    let _pending = rig.on::<Test>().fail(Status::InProgress);
    lending(&rig, |lent| {
        let plugin = load(lent, 17);
        assert_eq!(plugin.put(lane, Transfer::default()), Err(Status::Internal));
        assert_eq!(
            plugin.take_breach().map(|it| (it, it.rule())),
            Some((Breach::Busy("iput"), 22))
        );
        assert_eq!(
            plugin.test(Coll(1), Request(1.try_into().unwrap())),
            Err(Status::Internal)
        );
        assert_eq!(plugin.take_breach().map(Breach::rule), Some(23));

        let signal = Signal {
            place: Place::default(),
            op: SignalOp::Inc,
            value: 0,
            strong: false,
        };
        let unknown = plugin.put_raw_signal(lane, Transfer::default(), RawSignal { signal, op: 0 });
        assert_eq!(
            (unknown, plugin.take_breach()),
            (Err(Status::InvalidArgument), None)
        );
    });
}

#[rstest]
fn a_null_slot_that_is_required_is_named(rig: Rig) {
    let table = Table {
        close_listen: None,
        ..lending(&rig, table_17)
    };
    // SAFETY: it is a table of that version.
    let refused = unsafe { AnyTable::at(ptr::from_ref(&table).cast(), 17) }
        .unwrap()
        .init(1);
    assert_eq!(
        refused.err().unwrap().to_string(),
        "the table's closeListen is null"
    );
}
