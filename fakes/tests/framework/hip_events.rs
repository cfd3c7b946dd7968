//! What the fake GPU runtime rejects of events. The contract has what they do.

use ginproof_fakes::hip::Event;
use ginproof_seams::hip::*;

use crate::hip_blocks::{self, INVALID};
use crate::hip_work::{cleanly, set, streams};

const BAD_HANDLE: Result<(), HipError> = Err(HipError::INVALID_HANDLE);

#[test]
fn an_event_is_destroyed_once_and_not_used_afterwards() {
    let found = hip_blocks::reported(|_, hip| {
        let [gone, _kept] = [0; 2].map(|flags| hip.create_event(flags).unwrap());
        hip.destroy_event(gone).unwrap();
        assert_eq!(hip.destroy_event(gone), Err(HipError::CONTEXT_DESTROYED));
        assert_eq!(hip.record_event(gone, Stream::NULL), BAD_HANDLE);
        assert_eq!(hip.destroy_event(Event(0)), BAD_HANDLE);
        assert_eq!(hip.query_event(Event(0)), BAD_HANDLE);
    });
    let leak = "leak: event#1 is still live";
    assert_eq!(
        found,
        ["double free: event#0", "use after free: event#0", leak]
    );
}

#[test]
fn an_event_takes_at_most_one_kind_of_fence() {
    cleanly(|_, hip| {
        let created = [0x4000_0001, 0xC000_0000].map(|flags| hip.create_event(flags).map(drop));
        assert_eq!(created, [Ok(()), INVALID]);
    });
}

#[test]
fn an_event_is_recorded_and_timed_only_on_its_own_device() {
    cleanly(|_, hip| {
        hip.set_device_count(2);
        let events = [0, 1].map(|device| {
            hip.set_device(device).unwrap();
            let event = hip.create_event(0).unwrap();
            hip.record_event(event, Stream::NULL)
                .map(|()| event)
                .unwrap()
        });
        assert_eq!(hip.record_event(events[0], Stream::NULL), BAD_HANDLE);
        assert_eq!(hip.elapsed_time(events[0], events[1]).map(drop), BAD_HANDLE);
        assert_eq!(hip.stream_wait_event(Stream::NULL, events[0]), Ok(()));
        hip.destroy_event(events[1]).unwrap();
    });
}

#[test]
fn the_time_is_not_ready_while_there_is_work_and_is_negative_backwards() {
    cleanly(|_, hip| {
        let [start, stop] = [0; 2].map(|flags| hip.create_event(flags).unwrap());
        hip.record_event(start, Stream::NULL).unwrap();
        set(hip, Stream::NULL, hip.malloc(1).unwrap(), 0, 1);
        hip.record_event(stop, Stream::NULL).unwrap();
        assert_eq!(hip.elapsed_time(start, stop), Err(HipError::NOT_READY));
        let time = hip.elapsed_time(start, stop).unwrap();
        assert!(time >= 0.0);
        assert_eq!(hip.elapsed_time(stop, start), Ok(-time));
    });
}

#[test]
fn a_destroyed_stream_waits_for_no_event() {
    let found = crate::hip_work::reported(|_, hip| {
        let ([stream], event) = (streams(hip), hip.create_event(0).unwrap());
        hip.stream_destroy(stream).unwrap();
        assert_eq!(hip.stream_wait_event(stream, event), BAD_HANDLE);
    });
    assert_eq!(found, ["use after free: stream#0"]);
}
