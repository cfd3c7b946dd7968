//! Our proxy behind NCCL's GIN tables, driven as a library's is. A process exports one proxy at
//! a time, so every test is serial.

use std::ptr::null_mut;
use std::sync::Arc;

use ginproof_fakes::rma::{CloseListener, Connect, CreateContext, DestroyContext, Put};
use ginproof_seams::abi::gin::table::TableV15;
use ginproof_seams::abi::gin::{ExportedGin, Imported};
use ginproof_seams::abi::tables::{Out, Table, V13};
use ginproof_seams::abi::{Code, Opaque};
use ginproof_seams::gin::{
    DeviceHandle, Gin, MockComm, MockContext, MockGin, MockListener, MockWindow,
};
use ginproof_seams::rma::{Abort, Address, Mr, Peers};
use ginproof_seams::{DevicePtr, PointerType, Region};
use ginproof_suites::CaseOutcome;
use ginproof_suites::proxy::prelude::*;
use ginproof_suites::proxy::{Own, Subject};
use mockall::predicate::eq;
use rstest::rstest;
use serial_test::serial;

struct Exported(u32);

impl Subject for Exported {
    fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::PeerList | Feature::AbortFlag => self.0 >= 15,
            other => other != Feature::FirstIndex,
        }
    }

    fn start(&self, rig: &Rig) -> Box<dyn Gin> {
        Box::new(export(rig).imported(self.0).unwrap())
    }

    fn destroy_null_context(&self, rig: &Rig) -> Result<(), Status> {
        export(rig).imported(self.0).unwrap().destroy_null_context()
    }
}

fn export(rig: &Rig) -> ExportedGin {
    ExportedGin::new(Own.start(rig).into()).unwrap()
}

fn rig_on(version: u32) -> Rig {
    let rig = Rig::new();
    rig.set_subject(Arc::new(Exported(version)));
    rig
}

#[rstest]
#[serial]
fn every_case_holds_through_the_table(#[values((14, 3), (15, 1))] not_run_at: (u32, usize)) {
    let mut not_run = 0;
    for case in ginproof_suites::proxy::cases() {
        match case.run(None, || rig_on(not_run_at.0)) {
            CaseOutcome::Plain(verdict) => assert_eq!(verdict.findings, [], "{}", case.name),
            CaseOutcome::Sweep(report) => assert!(report.is_clean(), "{}\n{report}", case.name),
            CaseOutcome::NotRun(_) => not_run += 1,
        }
    }
    assert_eq!(not_run, not_run_at.1);
}

/// One that crossed `extern "C"` would abort this process.
#[rstest]
#[serial]
fn a_panic_is_an_internal_error(#[values(14, 15)] version: u32) {
    let mut seen = Vec::new();
    // What a panic cuts short may leak, so the verdict is not the point.
    let _ = rig_on(version).run(|rig| {
        let comm = rig.connect();
        let mut ctx = comm.create(rig.config()).unwrap();
        let _put = rig.on::<Put>().with(|_, _| panic!("in put"));
        let _create = rig.on::<CreateContext>().with(|_, _| panic!("in create"));
        let _destroy = rig
            .on::<DestroyContext>()
            .once()
            .with(|_, _| panic!("in destroy"));
        ctx.gpu().post(PEER, put(8));
        seen.extend([
            ctx.progress(),
            comm.create(rig.config()).map(drop),
            ctx.close(),
        ]);
        drop(comm);
        let _close = rig
            .on::<CloseListener>()
            .once()
            .with(|_, _| panic!("in close"));
        seen.push(rig.start().listen(0).unwrap().close());
    });
    assert_eq!(seen, [Err(Status::Internal); 4]);
}

/// Connects as rank 1 of 2 through the table of `version`, which must arrive at `comm`.
fn connect_to(comm: MockComm, version: u32) -> Box<dyn ginproof_seams::gin::Comm> {
    let (mut gin, mut listener) = (MockGin::new(), MockListener::new());
    let addresses = [Address([1; 128]), Address([2; 128])];
    listener.expect_address().return_const(addresses[1]);
    let connect = listener.expect_connect().once();
    connect
        .withf(move |all, rank, _| (all, *rank) == (&addresses, 1))
        .return_once(|_, _, _| Ok(Box::new(comm)));
    listener.expect_close().once().return_const(Ok(()));
    gin.expect_listen()
        .once()
        .with(eq(3))
        .return_once(|_| Ok(Box::new(listener)));
    let imported = ExportedGin::new(Arc::new(gin))
        .unwrap()
        .imported(version)
        .unwrap();
    let listener = imported.listen(3).unwrap();
    let comm = listener.connect(&[addresses[0], listener.address()], 1, None);
    listener.close().and(comm).unwrap()
}

#[rstest]
#[case(14, Peers::Stride(2))]
#[case(15, Peers::List(vec![1]))]
#[serial]
fn a_configuration_and_its_device_handle_are_forwarded_whole(
    #[case] version: u32,
    #[case] peers: Peers,
) {
    let config = Config::default()
        .contexts(2)
        .signals(3)
        .counters(4)
        .layout(5)
        .traffic_class(6)
        .peers(peers);
    let handle = DeviceHandle {
        device_type: 7,
        version: 8,
        contexts: DevicePtr(9 << 32),
        size: 10,
        needs_progress: true,
    };
    let (mut comm, mut context) = (MockComm::new(), MockContext::new());
    context.expect_device_handle().return_const(handle);
    context
        .expect_error_watch()
        .return_once(|| Box::new(|| Ok(true)));
    context
        .expect_progress()
        .once()
        .return_const(Err(Status::Remote));
    context
        .expect_close()
        .once()
        .return_const(Err(Status::Timeout));
    comm.expect_create_context()
        .once()
        .with(eq(config.clone()))
        .return_once(|_| Ok(Box::new(context)));
    comm.expect_close().once().return_const(Ok(()));

    let comm = connect_to(comm, version);
    let mut context = comm.create_context(&config).unwrap();
    assert_eq!(
        (context.device_handle(), context.last_error()),
        (handle, Ok(true))
    );
    assert_eq!(context.progress(), Err(Status::Remote));
    assert_eq!(
        (context.close(), comm.close()),
        (Err(Status::Timeout), Ok(()))
    );
}

#[rstest]
#[serial]
fn a_registration_and_its_handle_are_forwarded_whole(#[values(14, 15)] version: u32) {
    // SAFETY: the mock touches no memory.
    let region = unsafe { Region::new(1 << 40, 5 << 32, PointerType::DEVICE) };
    let (flags, mr) = (MrFlags::NONE.signal_never_reset(true), Mr(7 << 32));
    let (mut comm, mut window) = (MockComm::new(), MockWindow::new());
    window.expect_handle().return_const(mr);
    window
        .expect_close()
        .once()
        .return_const(Err(Status::Remote));
    comm.expect_register()
        .once()
        .with(eq(region), eq(flags))
        .return_once(|_, _| Ok(Box::new(window)));
    comm.expect_close().once().return_const(Ok(()));

    let comm = connect_to(comm, version);
    let window = comm.register(region, flags).unwrap();
    assert_eq!(window.handle(), mr);
    assert_eq!(
        (window.close(), comm.close()),
        (Err(Status::Remote), Ok(()))
    );
}

#[test]
#[serial]
fn an_abort_flag_that_outlives_its_connection_reads_as_raised() {
    let rig = rig_on(15);
    let listener = rig.start().listen(0).unwrap();
    // The table's side keeps the flag alive for the connection.
    let comm = listener.connect(&[listener.address()], 0, Some(Abort::default()));
    let kept = rig.journal().of::<Connect>().remove(0).abort.unwrap();
    assert!(!kept.is_raised());
    comm.unwrap().close().unwrap();
    assert!(kept.is_raised());
}

#[test]
#[serial]
fn null_handles_and_outputs_are_invalid_arguments() {
    let exported = ExportedGin::new(Arc::new(MockGin::new())).unwrap();
    let (null, mut out, mut described, mut flag) = (null_mut(), null_mut(), null_mut(), 0);
    // SAFETY: the table is there, and each argument is null or a local.
    let codes = unsafe {
        let table = &*exported.table(15).unwrap().cast::<TableV15>();
        [
            table.get_gin_properties.unwrap()(null_mut()),
            table.listen.unwrap()(null, 0, null, &mut out),
            table.connect.unwrap()(null, null_mut(), 1, 0, null, &mut out, null_mut()),
            table.create_context.unwrap()(null, null_mut(), &mut out, &mut described),
            table.reg_mr_sym.unwrap()(null, null, 8, 1, 0, &mut out, null_mut()),
            table.dereg_mr_sym.unwrap()(null, null),
            table.gin_progress.unwrap()(null),
            table.query_last_error.unwrap()(null, &mut flag),
            table.close_coll.unwrap()(null),
            table.close_listen.unwrap()(null),
        ]
    };
    assert_eq!(codes.map(Status::check), [Err(Status::InvalidArgument); 10]);
}

#[test]
#[serial]
fn one_proxy_is_exported_at_a_time_and_only_as_v14_or_v15() {
    let exported = ExportedGin::new(Arc::new(MockGin::new())).unwrap();
    let second = ExportedGin::new(Arc::new(MockGin::new()));
    assert_eq!(second.err(), Some(Status::InvalidUsage));
    assert_eq!([13, 16].map(|version| exported.table(version)), [None; 2]);
}

/// Its slots lie at other offsets than those of version 14.
#[test]
fn a_table_of_version_13_is_called_through_its_own_slots() {
    unsafe extern "C" fn listen(_: Opaque, device: i32, handle: Opaque, listener: Out) -> Code {
        // SAFETY: both outputs are the caller's.
        unsafe {
            handle.cast::<u8>().write(device as u8);
            listener.write(std::ptr::dangling_mut());
        }
        0
    }
    extern "C" fn close_listen(_: Opaque) -> Code {
        Status::Remote as Code
    }
    // SAFETY: every slot may be null.
    let mut table: Table<V13> = unsafe { std::mem::zeroed() };
    table.listen = Some(listen);
    table.close_listen = Some(close_listen);
    // SAFETY: it is a table of that version, and its code is this program's.
    let gin = unsafe { Imported::at((&raw const table).cast(), 13, ()) }.unwrap();
    let listener = gin.listen(7).unwrap();
    assert_eq!(listener.address().0[0], 7);
    assert_eq!(listener.close(), Err(Status::Remote));
}
