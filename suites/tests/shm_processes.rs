//! The `shm` plugin between processes.
//!
//! A fork inherits the locks and sockets of every test that is running. So these tests have a
//! binary of their own, in which all are serial.

#[path = "plugins/shm/lone_rank.rs"]
mod lone_rank;
#[path = "plugins/traced.rs"]
mod traced;

use ginproof_harness::process::{Child, Timeouts};
use ginproof_plugins::Shm;
use ginproof_seams::Status;
use ginproof_seams::rma::*;
use serial_test::serial;
use tracing_test::traced_test;

use crate::lone_rank::assert_set_up_ends;
use crate::traced::exactly;

#[test]
#[serial]
#[traced_test]
fn a_process_that_is_killed_is_noticed_and_had_no_file() {
    assert_set_up_ends();
    let mut peer = Child::fork(|test| {
        let shm = Shm::default();
        let (listener, address) = shm.listen(0).unwrap();
        test.send(&address.0.to_vec());
        let theirs: Vec<u8> = test.receive().unwrap();
        shm.connect(
            listener,
            &[Address(theirs.try_into().unwrap()), address],
            1,
            None,
        )
        .unwrap();
        let open = std::fs::read_dir("/proc/self/fd").unwrap();
        let open =
            open.filter_map(|fd| Some(fd.ok()?.path().read_link().ok()?.display().to_string()));
        let mapped = std::fs::read_to_string("/proc/self/maps").unwrap();
        // A mutation sweep maps a file of its own, to see what this test reaches.
        let shared = mapped
            .lines()
            .filter(|line| line.contains(" rw-s ") && !line.contains("/mutants.work/"));
        let files = open
            .filter(|name| name.contains("shm"))
            .chain(shared.map(String::from));
        test.send(&files.collect::<Vec<_>>());
        test.receive::<()>();
    })
    .unwrap();
    let shm = Shm::default();
    let (listener, address) = shm.listen(0).unwrap();
    peer.send(&address.0.to_vec());
    let theirs: Vec<u8> = peer.receive(Timeouts::DEFAULT).unwrap();
    let coll = shm
        .connect(
            listener,
            &[address, Address(theirs.try_into().unwrap())],
            0,
            None,
        )
        .unwrap();
    let set = shm
        .create_context(
            coll,
            ContextConfig::new(1, UNSET_TRAFFIC_CLASS, Peers::Stride(1)),
        )
        .unwrap();
    let files: Vec<String> = peer.receive(Timeouts::DEFAULT).unwrap();
    assert!(
        files.len() >= 4 && files.iter().all(|file| file.ends_with("(deleted)")),
        "{files:?}"
    );

    assert_eq!(shm.last_error(set), Ok(false));
    drop(peer);
    assert_eq!(shm.last_error(set), Ok(true));
    logs_assert(exactly(&["WARN RMA/Shm: rank 1 has died or failed"]));
}

#[test]
#[serial]
#[traced_test]
#[ignore = "only root can be another user; scripts/real/plugin-users.sh runs it"]
fn a_process_of_another_user_cannot_attach() {
    const NOBODY: u32 = 65534;
    let shm = Shm::default();
    let (listener, ours) = shm.listen(0).unwrap();
    let mut stranger = Child::fork(|test| {
        // SAFETY: it changes only this process.
        assert_eq!(unsafe { libc::setuid(NOBODY) }, 0);
        let (listener, address) = shm.listen(0).unwrap();
        let status = shm
            .connect(listener, &[ours, address], 1, Some(Abort::raised()))
            .map(drop);
        test.send(&(Status::code(status), address.0.to_vec()));
        test.receive::<()>();
    })
    .unwrap();
    let (code, theirs): (u32, Vec<u8>) = stranger.receive(Timeouts::DEFAULT).unwrap();
    assert_eq!(Status::check(code), Err(Status::InvalidUsage));
    let addresses = [ours, Address(theirs.try_into().unwrap())];
    let refused = shm.connect(listener, &addresses, 0, Some(Abort::raised()));
    assert_eq!(refused, Err(Status::InvalidUsage));
    logs_assert(exactly(&["WARN RMA/Shm: rank 1 belongs to another user"]));
}
