use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use ginproof_fakes::Rig;
use ginproof_fakes::os::{Close, FakeOs};
use ginproof_seams::Status;
use ginproof_seams::os::{Fd, Os};

use crate::{NONE, findings};

pub fn close(rig: &Rig, fd: Fd) -> Result<(), Status> {
    // SAFETY: the fake closes only descriptors that are still its own.
    unsafe { rig.fake::<FakeOs>().close(fd) }
}

/// A descriptor that the rig has handed out, and a way to tell whether it is still open.
fn watched(rig: &Rig) -> (Fd, impl Fn() -> bool + use<>) {
    let (given, kept) = UnixStream::pair().unwrap();
    // Another test's child process may hold a copy until it has started.
    let limit = std::time::Duration::from_secs(10);
    kept.set_read_timeout(Some(limit)).unwrap();
    let is_open = move || std::io::Read::read(&mut &kept, &mut [0]).is_err();
    (rig.fake::<FakeOs>().adopt(given.into()), is_open)
}

#[test]
fn a_descriptor_is_really_closed_and_only_once() {
    let found = findings(|rig| {
        let (fd, is_open) = watched(rig);
        assert!(rig.fake::<FakeOs>().require_open(fd));
        assert_eq!(close(rig, fd), Ok(()));
        assert!(!is_open());
        assert_eq!(close(rig, fd), Err(Status::System));
    });
    assert_eq!(found, ["double free: fd#0 in call 2, os.close"]);
}

#[test]
fn a_leaked_descriptor_is_a_finding_and_goes_with_the_rig() {
    let rig = Rig::new();
    let (_, is_open) = watched(&rig);
    assert_eq!(rig.finish().to_string(), "leak: fd#0 is still live\n");
    assert!(!is_open());
}

#[test]
fn a_failed_close_has_closed_all_the_same() {
    let found = findings(|rig| {
        let _failing = rig.on::<Close>().once().fail(Status::System);
        let fd = rig.fake::<FakeOs>().open().unwrap();
        close(rig, fd).or_else(|_| close(rig, fd)).unwrap_err();
    });
    assert_eq!(found, ["double free: fd#0 in call 2, os.close"]);
}

#[test]
fn a_close_behind_the_fakes_back_is_noticed() {
    let closed = |rig: &Rig| {
        let fd = rig.fake::<FakeOs>().open().unwrap();
        // SAFETY: the descriptor was handed to us to close.
        drop(unsafe { OwnedFd::from_raw_fd(fd.0) });
        fd
    };
    assert_eq!(findings(|rig| _ = [closed(rig), closed(rig)]), NONE);
    let found = findings(|rig| assert!(!rig.fake::<FakeOs>().require_open(closed(rig))));
    assert_eq!(found, ["use after free: fd#0"]);
}

#[test]
fn the_page_size_is_the_tests_choice() {
    let rig = Rig::new();
    let os = rig.fake::<FakeOs>();
    assert_eq!(os.page_size(), 4096);
    os.set_page_size(65536);
    assert_eq!(os.page_size(), 65536);
}

#[test]
fn a_close_after_one_behind_the_fakes_back_is_a_double_free() {
    let found = findings(|rig| {
        let fd = rig.fake::<FakeOs>().open().unwrap();
        // SAFETY: the descriptor was handed to us to close.
        drop(unsafe { OwnedFd::from_raw_fd(fd.0) });
        assert_eq!(close(rig, fd), Err(Status::System));
    });
    assert_eq!(found, ["double free: fd#0 in call 1, os.close"]);
}
