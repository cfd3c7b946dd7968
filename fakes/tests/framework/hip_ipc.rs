//! IPC handles, between two rigs.

use ginproof_fakes::hip::{Event, IpcHandle};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::*;

use crate::hip_blocks::{self, INVALID, peek};
use crate::hip_work::{cleanly, reported, set, streams};

/// `hipEventDisableTiming | hipEventInterprocess`.
const SHARED: u32 = 6;

#[test]
fn an_opened_block_is_the_whole_block_and_must_be_closed() {
    cleanly(|rig, owner| {
        let block = owner.malloc(4).unwrap();
        let handle = owner.ipc_memory_handle(block.offset(2)).unwrap();
        let found = hip_blocks::reported(|_, hip| {
            let [closed, _open] = [handle; 2].map(|it| hip.open_ipc_memory(it).unwrap());
            set(hip, Stream::NULL, closed, 7, 4);
            assert_eq!(hip.free(closed), INVALID);
            assert_eq!(hip.close_ipc_memory(DevicePtr::NULL), INVALID);
            hip.close_ipc_memory(closed).unwrap();
        });
        assert_eq!(crate::resources(&found[1..]), ["ipc#1"]);
        assert!(found[0].starts_with("wrong free: ipc#0"), "{found:?}");
        assert_eq!(peek(rig, block, 4), [7; 4]);
    });
}

#[test]
fn two_openings_of_one_block_race() {
    cleanly(|_, owner| {
        let handle = owner.ipc_memory_handle(owner.malloc(1).unwrap()).unwrap();
        let found = reported(|_, hip| {
            for stream in streams::<2>(hip) {
                set(hip, stream, hip.open_ipc_memory(handle).unwrap(), 0, 1);
            }
        });
        assert!(
            matches!(&found[..], [race] if race.starts_with("race: ipc#1")),
            "{found:?}"
        );
    });
}

#[test]
fn a_handle_that_is_stale_blank_or_of_the_other_kind_is_refused() {
    cleanly(|_, owner| {
        let (block, event) = (
            owner.malloc(1).unwrap(),
            owner.create_event(SHARED).unwrap(),
        );
        let of_block = owner.ipc_memory_handle(block).unwrap();
        let of_event = owner.ipc_event_handle(event).unwrap();
        owner.free(block).unwrap();
        assert_eq!(owner.ipc_memory_handle(block).map(drop), INVALID);
        assert_eq!(owner.ipc_event_handle(Event(0)).map(drop), INVALID);
        cleanly(|_, hip| {
            let open = |handle| hip.open_ipc_memory(handle).map(drop);
            assert_eq!(open(of_block), Err(HipError::INVALID_DEVICE_POINTER));
            assert_eq!([of_event, IpcHandle([0; 64])].map(open), [INVALID; 2]);
        });
    });
}

#[test]
fn either_process_waits_for_the_others_record_whenever_the_handle_was_made() {
    cleanly(|rig, owner| {
        let (block, event) = (
            owner.malloc(2).unwrap(),
            owner.create_event(SHARED).unwrap(),
        );
        set(owner, Stream::NULL, block, 1, 2);
        owner.record_event(event, Stream::NULL).unwrap();
        let handles = (
            owner.ipc_memory_handle(block),
            owner.ipc_event_handle(event),
        );
        cleanly(|_, hip| {
            let start = hip.open_ipc_memory(handles.0.unwrap()).unwrap();
            let opened = hip.open_ipc_event(handles.1.unwrap()).unwrap();
            hip.stream_wait_event(Stream::NULL, opened).unwrap();
            set(hip, Stream::NULL, start, 2, 1);
            hip.record_event(opened, Stream::NULL).unwrap();
            owner.synchronize_event(event).unwrap();
            assert_eq!(peek(rig, block, 2), [2, 1]);
        });
    });
}

#[test]
fn a_wait_for_a_shared_event_of_its_own_hides_no_race() {
    let found = reported(|_, hip| {
        let ([first, second, third], block) = (streams(hip), hip.malloc(1).unwrap());
        let event = hip.create_event(SHARED).unwrap();
        hip.ipc_event_handle(event).unwrap();
        set(hip, third, block, 0, 1);
        hip.record_event(event, first).unwrap();
        hip.stream_wait_event(second, event).unwrap();
        set(hip, second, block, 0, 1);
    });
    assert_eq!(crate::resources(&found), ["dev#0"]);
}
