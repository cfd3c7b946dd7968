//! The plugin that only counts.

use ginproof_fakes::Rig;
use ginproof_plugins::Example;
use ginproof_seams::abi::export::Plugin;
use ginproof_seams::os::Fd;
use ginproof_seams::rma::*;
use ginproof_seams::{PointerType, Status};
use rstest::rstest;
use tracing_test::traced_test;

use crate::traced::exactly;
use crate::{LANE, increment, rig};

fn transfer(more_follows: bool) -> Transfer {
    Transfer::default().hinted(more_follows)
}

#[test]
fn it_has_one_proxy_device_for_gpu_memory() {
    let example = Example::default();
    assert_eq!(example.devices(), Ok(1));
    assert_eq!(
        example.properties(0),
        Ok(NetProperties::new("RMA Example", PointerType::DEVICE, 1))
    );
    assert_eq!(example.properties(0).unwrap().device_type, 2);
    assert_eq!(example.properties(1), Err(Status::InvalidArgument));
    assert_eq!(example.listen(1), Err(Status::InvalidArgument));
    assert_eq!(example.optional_calls(), OptionalCalls::ALL);
}

#[rstest]
fn set_up_gives_fresh_handles_and_contacts_nobody(rig: Rig) {
    let (example, buffer) = (Example::default(), rig.device_buffer("buf", 8));
    let (listener, _) = example.listen(0).unwrap();
    let coll = example
        .connect(listener, &[Address([7; 128]); 3], 0, None)
        .unwrap();
    let config = ContextConfig::new(1, 0, Peers::Stride(1));
    let set = example.create_context(coll, config).unwrap();
    let mr = example
        .register(coll, buffer.region(), MrFlags::NONE)
        .unwrap();
    let dmabuf = example.register_dmabuf(coll, buffer.region(), Fd(-1), 0, MrFlags::NONE);
    assert_eq!(
        [listener.0, coll.0, set.0, mr.0, dmabuf.unwrap().0],
        [1, 2, 3, 4, 5]
    );
    assert_eq!(example.coll_properties(coll), Ok(CollProperties::default()));
    assert_eq!(example.progress(set), Ok(()));
    assert_eq!(example.last_error(set), Ok(false));
    let closed = [
        example.deregister(coll, mr),
        example.destroy_context(set),
        example.close_coll(coll),
        example.close_listener(listener),
    ];
    assert_eq!(closed, [Ok(()); 4]);
}

#[test]
fn data_operations_are_counted_and_done_at_once() {
    let example = Example::default();
    let signal = increment(Place::default(), true);
    let requests = [
        example.put(LANE, transfer(true)).unwrap(),
        example.put_signal(LANE, transfer(true), signal).unwrap(),
        example.get(LANE, transfer(false)).unwrap(),
        example.flush(LANE, Mr::NULL).unwrap().unwrap(),
    ];
    assert_eq!(
        requests.map(|request| example.test(Coll(1), request)),
        [Ok(true); 4]
    );
    let counts = example.counts();
    assert_eq!((counts.operations, counts.hinted), (3, 2));
}

#[test]
#[traced_test]
fn each_finalize_logs_the_totals_of_the_process() {
    for hinted in [true, false] {
        Example::rma().unwrap().put(LANE, transfer(hinted)).unwrap();
        Example::finalize();
    }
    logs_assert(exactly(&[
        "INFO RMA/Example: 1 data ops, 1 aggregated",
        "INFO RMA/Example: 2 data ops, 1 aggregated",
    ]));
}
