//! The C entry points, called as a host calls them. The plugin is a mock for each thread.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::ops::Deref;
use std::ptr::{self, null_mut};
use std::rc::Rc;
use std::sync::Arc;

use ginproof_seams::abi::export::{ExportedRma, Plugin, v14, v15, v16, v17};
use ginproof_seams::abi::records::{ConfigV14, ConfigV17, NetPropertiesV12};
use ginproof_seams::abi::tables::{Table, V17, Version};
use ginproof_seams::abi::{Opaque, to_handle};
use ginproof_seams::rma::*;
use ginproof_seams::{PointerType, Status};
use mockall::predicate::eq;

thread_local! {
    static MOCK: RefCell<Option<Rc<MockRma>>> = const { RefCell::new(None) };
    static FINALIZED: Cell<u32> = const { Cell::new(0) };
}

/// A plugin that can't start until it is given a mock.
struct Mocked;

impl Plugin for Mocked {
    const NAME: &'static CStr = c"Mocked";

    fn rma() -> Result<impl Deref<Target: Rma>, Status> {
        MOCK.with_borrow(Clone::clone).ok_or(Status::Timeout)
    }

    fn finalize() {
        FINALIZED.set(FINALIZED.get() + 1);
    }
}

const TABLE: Table<V17> = v17::<Mocked>(OptionalCalls::ALL);
const HANDLE: Opaque = ptr::without_provenance_mut(0x40);

/// Gives the plugin a mock, which fails any call that `expect` does not name.
fn mock<T>(expect: impl FnOnce(&mut MockRma) -> &mut T) {
    let mut rma = MockRma::new();
    expect(&mut rma);
    MOCK.set(Some(Rc::new(rma)));
}

/// Calls a slot of a table, and reads its result.
macro_rules! call {
    ($slot:expr, $($argument:expr),*) => {
        // SAFETY: each pointer that is followed is null, or to a local of the right type.
        Status::check(unsafe { $slot.unwrap()($($argument),*) })
    };
}

/// The record that the host gets for device 3, if the plugin describes it as `device`.
fn described(device: NetProperties) -> Result<NetPropertiesV12, Status> {
    mock(|rma| rma.expect_properties().with(eq(3)).return_const(Ok(device)));
    let mut record = NetPropertiesV12::default();
    call!(TABLE.get_properties, 3, &mut record).map(|()| record)
}

fn device(name: &str) -> NetProperties {
    NetProperties::new(name, PointerType(6), 8)
}

#[test]
fn the_host_learns_all_that_the_plugin_knows_of_a_device() {
    let mut known = device("nic");
    (known.pci_path, known.guid, known.speed, known.port) = (Some("/sys/nic".into()), 9, 10, 11);
    let it = described(known).unwrap();
    // SAFETY: the strings last for ever.
    let texts = [it.name, it.pci_path].map(|text| unsafe { CStr::from_ptr(text) });
    assert_eq!((texts, it.guid), ([c"nic", c"/sys/nic"], 9));
    assert_eq!(
        [
            it.ptr_support,
            it.max_recvs,
            it.speed,
            it.port,
            it.net_device_type
        ],
        [6, 8, 10, 11, 2]
    );
}

#[test]
fn a_device_stands_for_itself_alone_and_has_the_widest_limits() {
    let it = described(device("nic")).unwrap();
    assert_eq!(
        (it.virtual_ndevs, it.virtual_devs),
        (1, [3, 0, 0, 0, 0, 0, 0, 0])
    );
    assert_eq!([it.max_p2p_bytes, it.max_coll_bytes], [1 << 40; 2]);
    assert_eq!((it.max_comms, it.max_multi_request_size), (i32::MAX, 1));
    assert_eq!(
        (it.rail_id, it.plane_id, it.pci_path),
        (-1, -1, ptr::null())
    );
}

#[test]
fn r3_a_name_is_stored_once_however_often_it_is_asked_for() {
    let [first, other, again] =
        ["one", "two", "one"].map(|name| described(device(name)).unwrap().name);
    assert!(first == again && first != other);
}

#[test]
fn a_name_or_a_path_that_c_cannot_hold_is_an_internal_error() {
    let mut bad_path = device("nic");
    bad_path.pci_path = Some("a\0b".into());
    let refused = [device("a\0b"), bad_path].map(|it| described(it).err());
    assert_eq!(refused, [Some(Status::Internal); 2]);
}

#[test]
fn init_needs_no_logger_and_gives_a_null_context() {
    let mut ctx = HANDLE;
    mock(|rma| rma);
    assert_eq!(call!(TABLE.init, &mut ctx, 1, None), Ok(()));
    assert_eq!(to_handle(ctx), 0);
}

#[test]
fn finalize_tells_the_plugin_once() {
    assert_eq!(call!(TABLE.finalize, null_mut()), Ok(()));
    assert_eq!(FINALIZED.get(), 1);
}

#[test]
fn a_plugin_that_cannot_start_fails_init_and_leaves_the_output_alone() {
    let mut ctx = HANDLE;
    assert_eq!(call!(TABLE.init, &mut ctx, 1, None), Err(Status::Timeout));
    assert_eq!(ctx, HANDLE);
}

#[test]
fn a_plugin_that_cannot_start_fails_the_calls_that_have_no_output() {
    let slots = [
        TABLE.destroy_context,
        TABLE.close_coll,
        TABLE.close_listen,
        TABLE.rma_progress,
    ];
    assert_eq!(
        slots.map(|slot| call!(slot, HANDLE)),
        [Err(Status::Timeout); 4]
    );
    assert_eq!(
        call!(TABLE.dereg_mr_sym, HANDLE, HANDLE),
        Err(Status::Timeout)
    );
}

#[test]
fn only_the_first_bit_of_the_options_is_the_hint() {
    let (mut out, request) = (null_mut(), Request(7.try_into().unwrap()));
    for (options, hint) in [(0, false), (1, true), (!1, false), (!0, true)] {
        let is_expected = move |_: &Lane, it: &Transfer| it.more_follows == hint;
        mock(|rma| {
            rma.expect_put()
                .withf(is_expected)
                .return_const(Ok(request))
        });
        let put = call!(
            TABLE.iput, HANDLE, 0, 0, HANDLE, 8, 0, HANDLE, 1, options, &mut out
        );
        assert_eq!((put, to_handle(out)), (Ok(()), 7));
    }
}

#[test]
fn a_flush_that_is_done_already_gives_a_null_request() {
    let mut request = HANDLE;
    mock(|rma| rma.expect_flush().return_const(Ok(None)));
    assert_eq!(
        call!(TABLE.iflush, HANDLE, 0, HANDLE, 1, &mut request),
        Ok(())
    );
    assert!(request.is_null());
}

#[test]
fn the_last_error_is_a_c_bool() {
    for (has_failed, expected) in [(false, 0), (true, 1)] {
        let mut answer = 9;
        mock(|rma| {
            rma.expect_last_error()
                .with(eq(ContextSet(0x40)))
                .return_const(Ok(has_failed))
        });
        assert_eq!(call!(TABLE.query_last_error, HANDLE, &mut answer), Ok(()));
        assert_eq!(answer, expected);
    }
}

/// Creates contexts of traffic class 6 through version 17.
fn create(n_contexts: i32, peer_array: *const i32, peer_array_count: i32) -> Result<u64, Status> {
    let (traffic_class, mut set) = (6, null_mut());
    let mut config = ConfigV17 {
        n_contexts,
        traffic_class,
        peer_array,
        peer_array_count,
    };
    call!(TABLE.create_context, HANDLE, &mut config, &mut set).map(|()| to_handle(set))
}

#[test]
fn an_empty_list_of_peers_may_be_null() {
    let config = ContextConfig::new(5, 6, Peers::List(vec![]));
    mock(|rma| {
        rma.expect_create_context()
            .with(eq(Coll(0x40)), eq(config))
            .return_const(Ok(ContextSet(7)))
    });
    assert_eq!(create(5, ptr::null(), 0), Ok(7));
}

#[test]
fn a_negative_count_or_a_missing_list_of_peers_is_refused() {
    mock(|rma| rma);
    let refused = [
        create(-1, &0, 1),
        create(1, &0, -1),
        create(1, ptr::null(), 1),
    ];
    assert_eq!(refused, [Err(Status::InvalidArgument); 3]);
}

#[test]
fn older_tables_refuse_a_missing_configuration() {
    let (table, mut set) = (v14::<Mocked>(OptionalCalls::ALL), null_mut());
    let refused = call!(
        table.create_context,
        HANDLE,
        null_mut::<ConfigV14>(),
        &mut set
    );
    assert_eq!(refused, Err(Status::InvalidArgument));
}

#[test]
fn a_negative_device_or_rank_is_refused() {
    let (mut record, mut address, mut out) = (NetPropertiesV12::default(), [0_u8; 128], null_mut());
    let address: Opaque = address.as_mut_ptr().cast();
    mock(|rma| rma);
    let described = call!(TABLE.get_properties, -1, &mut record);
    let listened = call!(TABLE.listen, HANDLE, -1, address, &mut out);
    let connected = call!(
        TABLE.connect,
        HANDLE,
        &address,
        1,
        -1,
        HANDLE,
        &mut out,
        null_mut()
    );
    assert_eq!(
        [described, listened, connected],
        [Err(Status::InvalidArgument); 3]
    );
}

/// Which optional slots a clone of `table` has, in the order of [`OptionalCalls`].
fn optional_slots<V: Version<Transfer = Option<F>>, F>(table: &Table<V>) -> [bool; 4] {
    let it = Table::clone(table);
    [
        it.iget.is_some(),
        it.iflush.is_some(),
        it.rma_progress.is_some(),
        it.query_last_error.is_some(),
    ]
}

#[test]
fn each_optional_call_fills_its_own_slot_in_every_version() {
    for wanted in [0, 1, 2, 3].map(|only| [0, 1, 2, 3].map(|slot| slot == only)) {
        let mut calls = OptionalCalls::NONE;
        [calls.get, calls.flush, calls.progress, calls.last_error] = wanted;
        assert_eq!(optional_slots(&v14::<Mocked>(calls)), wanted);
        assert_eq!(optional_slots(&v15::<Mocked>(calls)), wanted);
        assert_eq!(optional_slots(&v16::<Mocked>(calls)), wanted);
        assert_eq!(optional_slots(&v17::<Mocked>(calls)), wanted);
    }
}

/// No other test of this binary may use [`ExportedRma`], which is the process's.
#[test]
fn a_table_that_outlasts_its_export_refuses_calls() {
    let mut rma = MockRma::new();
    rma.expect_optional_calls().return_const(OptionalCalls::ALL);
    let exported = ExportedRma::new(Arc::new(rma)).unwrap();
    assert_eq!([13, 18].map(|version| exported.table(version)), [None; 2]);
    drop(exported);
    let table = v17::<ExportedRma>(OptionalCalls::ALL);
    assert_eq!(call!(table.devices, &mut 0), Err(Status::InvalidUsage));
}
