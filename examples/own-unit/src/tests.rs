//! The unit's microtests.

use ginproof_fakes::{FaultMode, Rig, sweep};
use ginproof_seams::Status;

use crate::Mailbox;
use crate::fake::{FakeDoorbells, Ring};

fn open(rig: &Rig) -> Result<Mailbox, Status> {
    Mailbox::open(rig.allocator(), rig.fake::<FakeDoorbells>())
}

#[test]
fn the_bell_goes_before_its_page() {
    let rig = Rig::new();
    let mailbox = open(&rig).unwrap();
    let (_, calls) = rig.record(|| mailbox.close().unwrap());
    let expected = "bells.detach(bell#0)\nalloc.free_pinned(pin#0)\n";
    assert_eq!(calls.to_string(), expected);
}

#[test]
fn a_message_may_fill_the_page_and_no_more() {
    let rig = Rig::new();
    let (mailbox, device) = (open(&rig).unwrap(), rig.fake::<FakeDoorbells>());
    assert_eq!(mailbox.send(&[7; 64]), Ok(()));
    assert_eq!(mailbox.send(&[8; 65]), Err(Status::InvalidArgument));
    assert_eq!(*device.received.lock().unwrap(), [[7; 64]]);
}

#[test]
fn a_busy_device_is_asked_once_more() {
    let rig = Rig::new();
    let mailbox = open(&rig).unwrap();
    let busy = rig.on::<Ring>().fail(Status::InProgress);
    assert_eq!(mailbox.send(b"hello"), Err(Status::InProgress));
    assert_eq!(busy.fired(), 2);
}

#[test]
fn no_failure_is_lost_or_leaves_anything_behind() {
    let report = sweep(|rig| {
        let mailbox = open(rig)?;
        mailbox.send(b"hello")?;
        mailbox.close()
    });
    report.assert_clean();
    assert!(report.absorbed(FaultMode::Once).is_empty());
}
