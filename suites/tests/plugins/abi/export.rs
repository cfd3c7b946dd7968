//! Our plugins behind the C tables. A process can export only one at a time.

use std::ptr::{self, null_mut};
use std::sync::Arc;

use ginproof_fakes::Rig;
use ginproof_fakes::rma::Connect;
use ginproof_plugins::Example;
use ginproof_seams::abi::export::ExportedRma;
use ginproof_seams::abi::load::{AnyTable, ContractViolation, Loaded, RawSignal};
use ginproof_seams::abi::tables::{Table, V17};
use ginproof_seams::hip::{DmaBufMapping, Hip};
use ginproof_seams::{DevicePtr, PointerType};
use mockall::predicate::eq;
use rstest::rstest;
use serial_test::serial;

use super::*;
use crate::{LANE, built, increment, rig};

/// Exports a plugin that has `calls` and a device, and fails the test on any call that `expect`
/// does not name.
fn export_mock(calls: OptionalCalls, expect: impl FnOnce(&mut MockRma)) -> ExportedRma {
    let mut rma = MockRma::new();
    expect(&mut rma);
    rma.expect_optional_calls().return_const(calls);
    rma.expect_devices().return_const(Ok(1));
    ExportedRma::new(Arc::new(rma)).unwrap()
}

/// Has the mock expect one call with these arguments, and give this answer.
macro_rules! expect_once {
    ($call:expr, ($($argument:expr),*) => $answer:expr) => {
        $call.once().with($(eq($argument)),*).return_const($answer)
    };
}
fn load(exported: &ExportedRma, version: u32) -> Loaded {
    // SAFETY: it is a table of that version.
    let table = unsafe { AnyTable::at(exported.table(version).unwrap(), version) };
    table.unwrap().init(1).unwrap()
}

fn table_17(exported: &ExportedRma) -> Table<V17> {
    // SAFETY: it is a table of that version.
    unsafe { *exported.table(17).unwrap().cast() }
}

/// The calls that reach the fake plugin and its answers, through the table of `version`
/// or else directly.
fn conversation(version: Option<u32>, peers: Peers) -> String {
    let rig = Rig::new();
    rig.nic().configure(|nic| {
        nic.completes_when_tested = true;
        nic.coll_properties.flushes_all_puts_on_any_signal = true;
    });
    let buffer = rig.device_buffer("buf", 4096);
    let start = DevicePtr(buffer.region().address());
    let fd = rig
        .hip()
        .export_dmabuf(start, 4096, DmaBufMapping::Default)
        .unwrap();
    let talk = |rma: &dyn Rma| rig.record(|| call_everything(rma, buffer.region(), fd, peers));
    let (answers, calls) = match version {
        Some(version) => talk(&load(&ExportedRma::new(rig.nic()).unwrap(), version)),
        None => talk(&*rig.nic()),
    };
    // SAFETY: the descriptor is ours.
    unsafe { rig.host().os.close(fd) }.unwrap();
    format!("{calls}{}", answers.unwrap())
}

#[rstest]
#[case(17, Peers::List(vec![1, 3]))]
#[case(16, Peers::Stride(2))]
#[serial]
fn the_newest_tables_lose_nothing_on_the_way(#[case] version: u32, #[case] peers: Peers) {
    assert_eq!(
        conversation(Some(version), peers.clone()),
        conversation(None, peers)
    );
}

#[test]
#[serial]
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
#[serial]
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

#[test]
#[serial]
fn absent_calls_are_null_slots() {
    let exported = export_mock(OptionalCalls::NONE, |rma| _ = rma.expect_progress().never());
    for plugin in [14, 15, 16, 17].map(|version| load(&exported, version)) {
        assert_eq!(plugin.optional_calls(), OptionalCalls::NONE);
        assert_eq!(plugin.progress(ContextSet(1)), Err(Status::InvalidUsage));
    }
    assert!(exported.table(13).is_none());
    assert!(ExportedRma::new(Arc::new(Example::default())).is_err());
}

/// The fake plugin takes only handles and offsets that make sense, which are all small.
#[rstest]
#[serial]
fn every_bit_of_an_operation_is_forwarded(#[values(14, 15, 16, 17)] version: u32) {
    let wide = |low: u64| 0xfedc_ba98_0000_0000 + low;
    let at = |low| Place {
        mr: Mr(wide(low)),
        offset: wide(low + 1),
    };
    let lane = Lane {
        set: ContextSet(wide(1)),
        context: i32::MAX as u32,
        peer: 1 << 30,
    };
    let transfer = Transfer::new(at(2), at(4), wide(6)).hinted(version > 14);
    let signal = Signal {
        place: at(7),
        op: SignalOp::Add,
        value: wide(9),
        strong: true,
    };
    let (coll, request) = (Coll(wide(10)), Request(wide(11).try_into().unwrap()));
    let exported = export_mock(OptionalCalls::ALL, |rma| {
        expect_once!(rma.expect_put(), (lane, transfer) => Ok(request));
        expect_once!(rma.expect_get(), (lane, transfer) => Ok(request));
        expect_once!(rma.expect_put_signal(), (lane, transfer, signal) => Ok(request));
        expect_once!(rma.expect_flush(), (lane, at(2).mr) => Ok(Some(request)));
        expect_once!(rma.expect_test(), (coll, request) => Ok(true));
    });
    let plugin = load(&exported, version);
    assert_eq!(plugin.put(lane, transfer), Ok(request));
    assert_eq!(plugin.get(lane, transfer), Ok(request));
    assert_eq!(plugin.put_signal(lane, transfer, signal), Ok(request));
    assert_eq!(plugin.flush(lane, at(2).mr), Ok(Some(request)));
    assert_eq!(plugin.test(coll, request), Ok(true));
}

#[test]
#[serial]
fn a_dmabuf_is_forwarded_with_its_offset() {
    // SAFETY: the mock touches no memory.
    let region = unsafe { Region::new(0xda7a, 64, PointerType::DEVICE) };
    let (offset, flags) = (5 << 32, MrFlags::NONE.force_strong_order(true));
    let exported = export_mock(OptionalCalls::ALL, |rma| {
        let call = rma.expect_register_dmabuf();
        expect_once!(call, (Coll(1), region, Fd(8), offset, flags) => Ok(Mr(2)));
    });
    let registered = load(&exported, 17).register_dmabuf(Coll(1), region, Fd(8), offset, flags);
    assert_eq!(registered, Ok(Mr(2)));
}

/// A call that reached the mock would panic, and that is another code.
#[test]
#[serial]
fn bad_arguments_never_reach_the_plugin() {
    let mut rma = MockRma::new();
    rma.expect_optional_calls().return_const(OptionalCalls::ALL);
    let exported = ExportedRma::new(Arc::new(rma)).unwrap();
    let (table, mut out, mut done) = (table_17(&exported), null_mut(), 0);
    let (null, some) = (null_mut(), ptr::dangling_mut());
    // SAFETY: each output is null or a local, and nothing else is followed.
    let codes = unsafe {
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
    };
    assert_eq!(codes.map(Status::check), [Err(Status::InvalidArgument); 8]);
}

/// The host frees its flag once the connection is closed, or could not be made.
#[rstest]
#[serial]
fn an_abort_flag_that_is_kept_too_long_reads_as_raised(
    rig: Rig,
    #[values(false, true)] fails: bool,
) {
    let exported = ExportedRma::new(rig.nic()).unwrap();
    let (plugin, hosts) = (load(&exported, 17), Abort::default());
    let _refused = fails.then(|| rig.on::<Connect>().fail(Status::Remote));
    let (listener, address) = plugin.listen(0).unwrap();
    let coll = plugin.connect(listener, &[address], 0, Some(hosts.clone()));
    let kept = rig.journal().of::<Connect>().remove(0).abort.unwrap();
    assert_eq!([kept == hosts, kept.is_raised()], [!fails, fails]);
    assert_eq!(
        coll.and_then(|coll| plugin.close_coll(coll)).is_err(),
        fails
    );
    assert!(kept.is_raised() && !hosts.is_raised());
    plugin.close_listener(listener).unwrap();
}

#[test]
#[serial]
fn a_panic_is_an_internal_error() {
    let exported = export_mock(OptionalCalls::ALL, |rma| {
        rma.expect_listen()
            .once()
            .returning(|_| panic!("in listen"));
    });
    assert_eq!(load(&exported, 17).listen(0), Err(Status::Internal));
}

#[test]
#[serial]
fn answers_that_the_contract_forbids_are_named() {
    let exported = export_mock(OptionalCalls::ALL, |rma| {
        let busy = Status::InProgress;
        rma.expect_put().once().return_const(Err(busy));
        rma.expect_test().once().return_const(Err(busy));
        rma.expect_put_signal().never();
    });
    let plugin = load(&exported, 17);
    assert_eq!(plugin.put(LANE, Transfer::default()), Err(Status::Internal));
    let busy = plugin.take_violation().unwrap();
    assert_eq!((busy, busy.rule()), (ContractViolation::Busy("iput"), 22));
    let request = Request(1.try_into().unwrap());
    assert_eq!(plugin.test(Coll(1), request), Err(Status::Internal));
    assert_eq!(plugin.take_violation().unwrap().rule(), 23);
    let signal = increment(Place::default(), false);
    let unknown = plugin.put_raw_signal(LANE, Transfer::default(), RawSignal { signal, op: 0 });
    assert_eq!(unknown, Err(Status::InvalidArgument));
    assert_eq!(plugin.take_violation(), None);
}

#[test]
#[serial]
fn a_null_slot_that_is_required_is_named() {
    let table = Table {
        close_listen: None,
        ..table_17(&export_mock(OptionalCalls::ALL, |_| ()))
    };
    // SAFETY: it is a table of that version.
    let table = unsafe { AnyTable::at(ptr::from_ref(&table).cast(), 17) };
    let refused = table.unwrap().init(1).err().unwrap();
    assert_eq!(refused.to_string(), "the table's closeListen is null");
}
