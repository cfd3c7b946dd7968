//! Owners, and the order in which they release.

use std::sync::Arc;

use ginproof_fakes::Rig;
use ginproof_seams::{Failed, Owner, Status};
use parking_lot::Mutex;

/// The names of the resources that have been released, oldest first.
#[derive(Clone, Default)]
struct Released(Arc<Mutex<Vec<&'static str>>>);

impl Released {
    fn owner(&self, name: &'static str, answer: Result<(), Status>) -> Owner {
        let released = self.clone();
        Owner::new(move || {
            released.0.lock().push(name);
            answer.map_err(Failed::to(name))
        })
    }

    fn names(&self) -> Vec<&'static str> {
        self.0.lock().clone()
    }
}

#[test]
fn closing_releases_once_and_reports_a_failure_without_logging_it() {
    let (rig, released) = (Rig::new(), Released::default());
    let failed = released
        .owner("free", Err(Status::Hip))
        .close()
        .unwrap_err();
    assert_eq!(failed.to_string(), "could not free: GPU runtime error");
    assert_eq!(released.names(), ["free"]);
    assert!(rig.take_logs().warnings().is_empty());
}

#[test]
fn dropping_releases_and_logs_only_a_failure() {
    let (rig, released) = (Rig::new(), Released::default());
    drop(released.owner("unmap", Ok(())));
    drop(released.owner("free", Err(Status::System)));
    assert_eq!(released.names(), ["unmap", "free"]);
    assert_eq!(rig.take_logs().warnings(), ["could not free: system error"]);
}

#[test]
fn what_is_beneath_is_released_last_and_its_failure_is_reported() {
    let released = Released::default();
    let memory = released.owner("free", Err(Status::Hip));
    let closed = released.owner("deregister", Ok(())).over(memory).close();
    assert_eq!(closed.unwrap_err().action, "free");
    assert_eq!(released.names(), ["deregister", "free"]);
}

#[test]
fn what_is_beneath_a_failed_release_is_leaked() {
    let released = Released::default();
    let registration = released.owner("deregister", Err(Status::Remote));
    let closed = registration.over(released.owner("free", Ok(()))).close();
    assert_eq!(closed.unwrap_err().status, Status::Remote);
    assert_eq!(released.names(), ["deregister"]);
}

#[test]
fn the_release_is_given_the_resource() {
    let owner = Owner::of(7, Err::<(), u32>);
    assert_eq!(owner.get(), 7);
    assert_eq!(owner.close(), Err(7));
}

#[test]
fn a_borrowed_resource_has_nothing_to_release() {
    let owner = Owner::<u32, Status>::borrowed(7);
    assert_eq!(owner.get(), 7);
    assert_eq!(owner.close(), Ok(()));
}

#[test]
fn a_resource_that_is_passed_on_is_not_released_but_what_was_captured_is() {
    let released = Released::default();
    let captured = released.owner("captured", Ok(()));
    let owner = Owner::of(7, move |_| {
        captured.leak();
        Err("the resource was released")
    });
    assert_eq!(
        (owner.into_inner(), released.names()),
        (7, vec!["captured"])
    );
}
