//! The fake groups.

use ginproof_fakes::group::{Close, Enqueue, FakeGroup};
use ginproof_seams::Status;
use ginproof_seams::group::{Group, Queue};

use crate::{NONE, reported};

#[test]
fn a_group_that_is_left_open_or_was_never_opened_is_a_misuse() {
    let found = reported(|rig| {
        let group = rig.fake::<FakeGroup>();
        let queued = group.enqueue(Queue::Tasks, Box::new(|| Ok(())));
        assert_eq!(queued, Err(Status::InvalidUsage));
        group.open();
    });
    let never_closed = "misuse: a group was never closed";
    assert_eq!(found, ["misuse: no group is open", never_closed]);
}

#[test]
fn a_failed_group_keeps_its_first_error_and_runs_no_work() {
    let found = reported(|rig| {
        let group = rig.fake::<FakeGroup>();
        group.open();
        group
            .enqueue(Queue::Tasks, Box::new(|| panic!("it ran")))
            .unwrap();
        group.fail(Status::Remote);
        group.fail(Status::System);
        assert_eq!(group.close(), Err(Status::Remote));
    });
    assert_eq!(found, NONE);
}

#[test]
fn work_does_not_run_if_it_fails_to_join_or_its_group_fails_to_end() {
    let found = reported(|rig| {
        let group = rig.fake::<FakeGroup>();
        let _full = rig.on::<Enqueue>().once().fail(Status::System);
        let _broken = rig.on::<Close>().nth(2).fail(Status::Remote);
        let outcomes = [(); 2].map(|()| {
            group.open();
            let queued = group.enqueue(Queue::Tasks, Box::new(|| panic!("it ran")));
            (queued.err(), group.close().err())
        });
        assert_eq!(
            outcomes,
            [(Some(Status::System), None), (None, Some(Status::Remote))]
        );
    });
    assert_eq!(found, NONE);
}

#[test]
fn work_runs_in_the_order_of_its_queues() {
    let rig = ginproof_fakes::Rig::new();
    let group = rig.fake::<FakeGroup>();
    group.open();
    for (queue, status) in [
        (Queue::Tasks, Status::System),
        (Queue::Windows, Status::Remote),
    ] {
        group.enqueue(queue, Box::new(move || Err(status))).unwrap();
    }
    assert_eq!(group.close(), Err(Status::Remote));
}
