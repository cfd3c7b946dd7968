//! The `shm` plugin between processes.
//!
//! A fork inherits the locks and sockets of every test that is running. So these tests have a
//! binary of their own, in which all are serial.

#[path = "plugins/shm/lone_rank.rs"]
mod lone_rank;
#[path = "plugins/traced.rs"]
mod traced;

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use ginproof_plugins::Shm;
use ginproof_seams::Status;
use ginproof_seams::rma::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serial_test::serial;
use tracing_test::traced_test;

use crate::lone_rank::assert_set_up_ends;
use crate::traced::exactly;

/// One end of a connection between a test and its child, with a line of JSON for each message.
struct Port(BufReader<UnixStream>);

impl Port {
    fn send(&mut self, message: &impl Serialize) {
        let line = serde_json::to_string(message).unwrap();
        writeln!(self.0.get_ref(), "{line}").unwrap();
    }

    fn receive<T: DeserializeOwned>(&mut self) -> T {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the other process has not ended")
    }
}

/// A forked process, which is killed when this is dropped.
struct Child(libc::pid_t);

fn fork(body: impl FnOnce(&mut Port)) -> (Child, Port) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    // SAFETY: no other test is running, and the child never returns from here.
    unsafe {
        let pid = libc::fork();
        assert_ne!(pid, -1);
        if pid == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            drop(ours);
            let _ = catch_unwind(AssertUnwindSafe(|| body(&mut Port(BufReader::new(theirs)))));
            libc::_exit(1);
        }
        (Child(pid), Port(BufReader::new(ours)))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // SAFETY: it is our child and not yet reaped, so the id is still its own.
        unsafe {
            libc::kill(self.0, libc::SIGKILL);
            libc::waitpid(self.0, std::ptr::null_mut(), 0);
        }
    }
}

#[test]
#[serial]
#[traced_test]
fn a_process_that_is_killed_is_noticed_and_had_no_file() {
    assert_set_up_ends();
    let (child, mut peer) = fork(|test| {
        let shm = Shm::default();
        let (listener, address) = shm.listen(0).unwrap();
        test.send(&address.0.to_vec());
        let theirs: Vec<u8> = test.receive();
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
    });
    let shm = Shm::default();
    let (listener, address) = shm.listen(0).unwrap();
    peer.send(&address.0.to_vec());
    let theirs: Vec<u8> = peer.receive();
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
    let files: Vec<String> = peer.receive();
    assert!(
        files.len() >= 4 && files.iter().all(|file| file.ends_with("(deleted)")),
        "{files:?}"
    );

    assert_eq!(shm.last_error(set), Ok(false));
    drop(child);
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
    let (_child, mut stranger) = fork(|test| {
        // SAFETY: it changes only this process.
        assert_eq!(unsafe { libc::setuid(NOBODY) }, 0);
        let (listener, address) = shm.listen(0).unwrap();
        let status = shm
            .connect(listener, &[ours, address], 1, Some(Abort::raised()))
            .map(drop);
        test.send(&(Status::code(status), address.0.to_vec()));
        test.receive::<()>();
    });
    let (code, theirs): (u32, Vec<u8>) = stranger.receive();
    assert_eq!(Status::check(code), Err(Status::InvalidUsage));
    let addresses = [ours, Address(theirs.try_into().unwrap())];
    let refused = shm.connect(listener, &addresses, 0, Some(Abort::raised()));
    assert_eq!(refused, Err(Status::InvalidUsage));
    logs_assert(exactly(&["WARN RMA/Shm: rank 1 belongs to another user"]));
}
