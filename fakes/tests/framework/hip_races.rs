//! What a race reads like, and what excuses one. `hip_model` checks which are found.

use ginproof_fakes::c_shim::CShim;
use ginproof_fakes::hip::{self, Command};
use ginproof_seams::hip::*;

use crate::hip_work::{as_call, cleanly, reported, set, streams, submit};

#[test]
fn a_race_names_both_calls_and_their_lines_even_through_the_trait_object() {
    let mut line = 0;
    let found = reported(|_, fake| {
        let ([first, second], hip): (_, &dyn Hip) = (streams(fake), fake);
        let [a, b] = [8; 2].map(|bytes| hip.malloc(bytes).unwrap());
        let (to, from, kind) = (b.into(), a.offset(4).into(), CopyKind::Default);
        line = line!();
        // SAFETY: the CPU can't reach the blocks.
        unsafe {
            fake.memset_async(a, 0, 8, first).unwrap();
            hip.memcpy_async(to, from, 4, kind, second).unwrap();
        }
    });
    let at = |lines, column| format!("{}:{}:{column}", file!(), line + lines);
    let race = format!(
        "race: dev#0+4 is written by call 3, hip.memset_async ({}) and read by call 4, \
         hip.memcpy_async ({}), with no order between them",
        at(3, 18),
        at(4, 17)
    );
    assert_eq!(found, [race]);
}

#[test]
fn a_free_that_does_not_wait_races_with_the_work_on_its_block() {
    let found = reported(|_, hip| {
        let ([first, second], block) = (streams(hip), hip.allocate_on(Stream::NULL, 1).unwrap());
        hip.settle();
        set(hip, first, block, 0, 1);
        as_call(hip, "free", || hip.free_async(block, second)).unwrap();
    });
    let start = "race: dev#0 is written by call 1, submit and freed by call 3, hip.free_async (";
    assert!(
        matches!(&found[..], [race] if race.starts_with(start)),
        "{found:?}"
    );
}

#[test]
fn time_that_passes_orders_nothing() {
    let found = reported(|_, hip| {
        let ([first, second], block) = (streams(hip), hip.malloc(1).unwrap());
        set(hip, first, block, 0, 1);
        hip.catch_up();
        assert_eq!(hip.pending_work(), 0);
        set(hip, second, block, 0, 1);
    });
    assert_eq!(crate::resources(&found), ["dev#0"]);
}

#[test]
fn two_reads_are_no_race() {
    cleanly(|_, hip| {
        let from = hip.malloc(1).unwrap().into();
        for stream in streams::<2>(hip) {
            let to = hip.malloc(1).unwrap().into();
            submit(hip, stream, Command::copy(to, from, 1, CopyKind::Default)).unwrap();
        }
    });
}

#[test]
fn a_failed_wait_excuses_the_work_before_it_and_no_later_work() {
    let found = reported(|rig, hip| {
        let ([first, second], block) = (streams(hip), hip.malloc(1).unwrap());
        let broken = Err(HipError::ILLEGAL_ADDRESS);
        let _hook = rig.on::<hip::StreamSynchronize>().returns(broken);
        set(hip, first, block, 0, 1);
        assert_eq!(hip.stream_synchronize(first), broken);
        set(hip, second, block, 0, 1);
        set(hip, first, block, 0, 1);
    });
    let race = "race: dev#0 is written by call 4, submit and written by call 5, submit, \
                with no order between them";
    assert_eq!(found, [race]);
}

#[test]
fn of_the_librarys_calls_only_a_failed_wait_excuses_anything() {
    let races = ["hipEventSynchronize", "hipStreamWaitEvent"].map(|name| {
        let found = reported(|rig, hip| {
            let ([first, second], block) = (streams(hip), hip.malloc(1).unwrap());
            CShim(rig.world().clone()).set_fault("once:3".parse().ok());
            set(hip, first, block, 0, 1);
            as_call(hip, name, || Ok(())).unwrap_err();
            set(hip, second, block, 0, 1);
        });
        found.len()
    });
    assert_eq!(races, [0, 1]);
}

#[test]
fn a_hand_over_orders_the_null_streams_of_two_devices() {
    cleanly(|_, hip| {
        hip.set_device_count(2);
        let block = hip.malloc(1).unwrap();
        set(hip, Stream::NULL, block, 1, 1);
        hip.hand_over_to(1);
        hip.set_device(1).unwrap();
        set(hip, Stream::NULL, block, 2, 1);
        hip.device_synchronize().unwrap();
        assert_eq!(hip.pending_work(), 0);
    });
}
