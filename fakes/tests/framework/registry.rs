//! The fake registration cache and multicast teams.

use ginproof_fakes::registry::FakeRegistry;
use ginproof_seams::registry::Registry;
use ginproof_seams::{DevicePtr, Status};

use crate::{reported, resources};

const REFUSED: Result<(), Status> = Err(Status::InvalidArgument);

#[test]
fn a_registration_or_a_binding_that_is_left_is_a_leak() {
    let found = reported(|rig| {
        let (registry, buffer) = (rig.fake::<FakeRegistry>(), rig.device_buffer("buf", 8));
        let start = DevicePtr(buffer.region().address());
        registry.register(start, 8).unwrap();
        registry.bind(start, 8).unwrap();
    });
    assert_eq!(resources(&found), ["local#0", "binding#0"]);
}

#[test]
fn a_registration_or_a_binding_is_undone_only_once() {
    let found = reported(|rig| {
        let (registry, buffer) = (rig.fake::<FakeRegistry>(), rig.device_buffer("buf", 8));
        let start = DevicePtr(buffer.region().address());
        let local = registry.register(start, 8).unwrap();
        registry.bind(start, 8).unwrap();
        assert_eq!(
            [local; 2].map(|it| registry.deregister(it)),
            [Ok(()), REFUSED]
        );
        assert_eq!([start; 2].map(|it| registry.unbind(it)), [Ok(()), REFUSED]);
    });
    assert_eq!(found, ["double free: local#0", "double free: binding#0"]);
}

#[test]
fn freed_memory_cannot_be_bound() {
    let found = reported(|rig| {
        let freed = DevicePtr(rig.device_buffer("freed", 8).region().address());
        assert_eq!(rig.fake::<FakeRegistry>().bind(freed, 8), REFUSED);
    });
    assert_eq!(found, ["use after free: freed"]);
}
